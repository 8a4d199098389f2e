"""A file on its way to a reading: its table, what its columns mean, and what the user has said of it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, filterfalse, islice

import numpy as np

from app.readers.cells import Cells, everywhere, has_digit, is_blank, tidy
from app.readers.dates import Stamp, is_stamp, without_time
from app.readers.numbers import Sample, read_amounts
from app.readers.reading import (
    ACCOUNT,
    IDENTITY,
    LEVELS,
    OUTCOMES,
    TRUST_ROWS,
    Answers,
    Column,
    DecimalMark,
    Habit,
    Meaning,
)
from app.readers.sheets import SAMPLE_ROWS, Table, holds_text
from app.readers.vocabulary import BUDGET_KINDS, STATUS_KINDS, Tier, kinds_of, split_unit, tier_of
from app.records.arrays import Flags, Floats
from app.records.results import METRICS, Metric, Outcome, outcome_key

ONE_EACH = "One for each row"  # the header of the trials in a log of visitors
_DIMENSIONS = {*ACCOUNT, *STATUS_KINDS, "breakdown", "audience", "channel", "thing", "ad", "objective"}
_EXAMPLES = 3
_KINDS_OF_RESULT = 20
Findings = Iterator[str]  # sentences, each of which speaks against the reading


@dataclass(frozen=True, eq=False)
class Keys:
    """The columns that say what a row is about."""

    rows: int
    date: Cells | None
    names: Sequence[Cells]  # at the finest level: name, ID or text
    parents: Sequence[Cells]
    others: Sequence[Cells]  # breakdowns, statuses and the like

    @property
    def all(self) -> list[Cells]:
        return [*filter(None, [self.date]), *self.names, *self.parents, *self.others]

    @cached_property
    def unnamed(self) -> Flags:
        return everywhere([cells.blank for cells in self.names], self.rows) & bool(self.names)

    @cached_property
    def undated(self) -> Flags:
        return ~self.date.where(has_digit) if self.date else np.zeros(self.rows, bool)


@dataclass(frozen=True, eq=False)
class Draft:
    table: Table
    sample: Sample  # of the columns of figures
    said: Answers  # of this file
    habit: Habit  # from earlier files like it
    answers: Habit  # both together, with this file's layout and sheet
    chosen_before: set[str]  # platform campaigns, in earlier files if none is like this one
    platform: str  # empty for a home-made sheet
    is_ours: bool  # written by this app, so that no rule for untidy files applies
    stated: tuple[Stamp, ...]  # the days that the title or the file's name gives
    figures: Floats  # rows × METRICS, once they have been read
    decimal_mark: DecimalMark | None = None  # likewise
    said_columns: dict[str, Meaning] = field(default_factory=dict)  # by this file's spelling of the header
    roles: dict[Meaning | Metric, str] = field(default_factory=dict)  # the header that has each meaning

    def note(self, text: str) -> None:
        self.table.remarks.notes.append(text)

    def warn(self, text: str) -> None:
        self.table.remarks.warnings.append(text)

    def ask(self, message: str, answer: str, choices: Mapping[str, str] | None = None) -> None:
        self.table.remarks.ask(message, answer, choices)

    def doubt(self, *checks: Findings) -> None:
        """Asks whether the rows are right in spite of what the checks find, as no such reading is stored."""
        are_assumed = self.table.remarks.is_open("decimal_mark", "only_currency", "money_unit")
        for finding in chain(*checks):
            if self.said.trust_rows:
                self.note(finding)
            elif not are_assumed:
                self.ask(finding, "trust_rows", TRUST_ROWS)

    def take(self, rows: Flags) -> "Draft":
        return self if rows.all() else replace(self, table=self.table.take(rows), figures=self.figures[rows])

    def with_column(self, cells: Cells, meaning: Meaning | None = None) -> "Draft":
        """The column is added, or replaces the one that has its header."""
        roles = self.roles | {meaning: cells.header} if meaning else self.roles
        return replace(self, table=self.table.with_columns(cells), roles=roles)

    def column(self, meaning: Meaning | Metric) -> Cells | None:
        return self.table.columns[self.roles[meaning]] if meaning in self.roles else None

    def columns_for(self, *meanings: Meaning | Metric) -> list[Cells]:
        return list(filter(None, map(self.column, meanings)))

    def figure(self, metric: Metric) -> Floats:
        """One metric's figures, as a view through which they can be changed."""
        return self.figures[:, METRICS.index(metric)]

    def is_free(self, header: str) -> bool:
        """Whether a column has no meaning yet, from the user or from the reader."""
        return header not in self.said_columns and header not in self.roles.values()

    def free(self, kind: str) -> list[Cells]:
        """The free columns of a kind, best first. A home-made header means something else to a platform."""
        found = (cells for cells in self.table.of_kind(kind) if self.is_free(cells.header))
        return [each for each in found if not (self.platform and tier_of(each.header, kind) is Tier.HOMEMADE)]

    def of_kind(self, *kinds: str) -> list[Cells]:
        """As `Table.of_kind`, without the columns that the user has said are not used."""
        said = self.answers.columns
        return [cells for cells in self.table.of_kind(*kinds) if said.get(cells.header) is not Meaning.IGNORE]

    @property
    def unknown_columns(self) -> list[Cells]:
        """The free columns whose header is in no list, if they have something in them."""
        unknown = (cells for cells in self.table.columns.values() if not kinds_of(cells.header))
        return [cells for cells in unknown if self.is_free(cells.header) and not cells.blank.all()]

    @property
    def possible_date(self) -> Cells | None:
        """An unread column with one date throughout. It may be the results' day, or that of the download."""
        unknown = (cells.mapped(without_time) for cells in self.unknown_columns if not self.platform)
        return next((each for each in unknown if len(each.distinct) == 1 and is_stamp(each.texts[0])), None)

    @property
    def is_undated(self) -> bool:
        """Whether neither the file nor the user gives a period, and no column may be the date."""
        return not (Meaning.DATE in self.roles or self.stated or self.answers.period or self.possible_date)

    @property
    def has_failures(self) -> bool:
        """Whether the column for the trials holds a test's failures, to which the successes must be added."""
        return "failures" in kinds_of(self.roles.get(Meaning.IMPRESSIONS, ""))

    @property
    def is_test(self) -> bool:
        """Whether the trials are implied by a row for each visitor, or by a column of failures."""
        return self.has_failures or self.roles.get(Meaning.IMPRESSIONS) == ONE_EACH

    @property
    def metric_headers(self) -> dict[Metric, str]:
        return {metric: self.roles[metric] for metric in METRICS if metric in self.roles}

    @property
    def figure_columns(self) -> dict[Metric, Cells]:
        return {metric: cells for metric in METRICS if (cells := self.column(metric))}

    @cached_property
    def budget_columns(self) -> list[Cells]:
        return self._said_or_known(Meaning.BUDGET, self.table.of_kind(*BUDGET_KINDS))

    @cached_property
    def outcome_columns(self) -> dict[Outcome, Cells]:
        """Outcomes beside the five metrics."""
        found: dict[str, tuple[Outcome, Cells]] = {}
        for meaning in OUTCOMES:
            for cells in self._said_or_known(meaning, filter(_holds_amounts, self.table.of_kind(meaning))):
                name = cells.header.partition("outcome: ")[2] or split_unit(cells.header)[0]
                found.setdefault(outcome_key(name), (Outcome(name, meaning is Meaning.MONEY_OUTCOME), cells))
        return dict(pair for each, pair in found.items() if each not in METRICS)

    def _said_or_known(self, meaning: Meaning, known: Iterable[Cells]) -> list[Cells]:
        """The columns that the user gave a meaning, and the known ones that have no other.

        Without a column of spend, a known header may as well be that.
        """
        free = [cells for cells in known if self.is_free(cells.header)]
        named = [self.table.columns[header] for header, said in self.said_columns.items() if said is meaning]
        return named + free if Meaning.SPEND in self.roles else named

    @property
    def text_columns(self) -> list[Cells]:
        """A responsive ad's headlines, then the rest of its text."""
        return self.of_kind("headline", "ad_text") if self.table.of_kind("headline") else []

    @property
    def result_types(self) -> Cells | None:
        """What each row's results are. Meta writes "actions:lead" in every language."""
        by_cells = filter(_names_actions, self.table.columns.values())
        return next(chain(self.table.of_kind("result_type"), by_cells), None)

    @property
    def aims(self) -> Cells | None:
        """What each row is optimised for: its kind of result or, less exactly, its campaign's objective."""
        return self.result_types or next(iter(self.table.of_kind("objective")), None)

    @property
    def name_columns(self) -> list[Cells]:
        """The columns that name the finest level in the file."""
        ads, *others = (self.columns_for(*level) for level in (*LEVELS, [Meaning.CHANNEL]))
        return next(filter(None, [ads + self.text_columns, *others]), [])

    @cached_property
    def keys(self) -> Keys:
        names = self.name_columns
        parents = [cells for cells in self.columns_for(*IDENTITY) if cells not in names]
        first = next(iter(self.table.columns.values()))
        taken = {header for meaning, header in self.roles.items() if meaning not in ACCOUNT}
        others = [
            cells
            for cells in self.table.columns.values()
            if cells.header not in taken
            and cells not in names
            and (cells is first or set(kinds_of(cells.header)) <= _DIMENSIONS)
            and holds_text(cells.distinct[:SAMPLE_ROWS])
        ]
        return Keys(len(self.table), self.column(Meaning.DATE), names, parents, others)

    @property
    def columns(self) -> tuple[Column, ...]:
        meanings = {header: Meaning(meaning) for meaning, header in self.roles.items()}
        meanings |= {cells.header: Meaning.BUDGET for cells in self.budget_columns}
        meanings |= {cells.header: OUTCOMES[each.is_money] for each, cells in self.outcome_columns.items()}
        columns = []
        for header, cells in self.table.samples.items():
            examples = islice(filterfalse(is_blank, map(tidy, dict.fromkeys(cells))), _EXAMPLES)
            columns.append(Column(header, meanings.get(header, Meaning.IGNORE), tuple(examples)))
        return tuple(columns)


def _names_actions(cells: Cells) -> bool:
    return any(str(cell).startswith("actions:") for cell in cells.distinct[:_KINDS_OF_RESULT])


def _holds_amounts(cells: Cells) -> bool:
    """Whether every figure can be read, and they are more than a margin's fractions."""
    amounts = read_amounts(cells, None)
    return bool((np.abs(amounts) >= 1).any() and not (np.isnan(amounts) & cells.where(has_digit)).any())
