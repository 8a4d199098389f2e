"""A file whose columns have their meanings, but whose cells have not been read yet."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

from app.readers.cells import Cells, Progress, is_blank, quoted, tidy
from app.readers.columns.evidence import Evidence, weigh
from app.readers.columns.implied import action_lists, with_action_columns, with_implied_columns
from app.readers.columns.meanings import Roles, assign_meanings, budget_headers, by_header
from app.readers.columns.timestamps import with_unix_dates
from app.readers.dates import Stamp
from app.readers.habits import layout_of, recall, signature_of
from app.readers.limits import Limits
from app.readers.reading import IDENTITY, LEVELS, Answers, Column, FirstRows, Habit, Meaning
from app.readers.results.totals import is_plain_total
from app.readers.table.layout import find_table, showing
from app.readers.table.table import Source, Table
from app.readers.table.titles import stated_range
from app.readers.vocabulary import metric_of, platform_of
from app.records.arrays import Flags
from app.records.errors import Refusal
from app.records.results import METRICS, Metric

# The columns of `apportion read` and of the results export.
OUR_HEADERS = ("start", "end", "channel", "campaign", "group", "ad_id", "ad", *METRICS)
_OUR_MEANINGS = {"start": Meaning.DATE} | {meaning.value: meaning for meaning in Meaning}
_EXAMPLES = 3
_KINDS_OF_RESULT = 20


@dataclass(frozen=True, eq=False)
class Draft:
    table: Table
    roles: Roles
    evidence: Evidence
    said: Answers  # of this file
    habit: Habit  # from earlier files like it
    answers: Habit  # both together
    chosen_before: set[str]  # platform campaigns, in earlier files if none is like this one
    is_known_layout: bool
    layout: tuple[str, ...]
    sheet: str
    first_rows: FirstRows
    platform: str  # empty for a home-made sheet
    is_ours: bool  # written by this app, so that no rule for untidy files applies
    stated: tuple[Stamp, ...]  # the days that the title or the file's name gives

    @property
    def signature(self) -> str:
        return signature_of(self.layout)

    def column(self, meaning: Meaning) -> Cells | None:
        return self.table.columns[self.roles[meaning]] if meaning in self.roles else None

    def take(self, rows: Flags) -> "Draft":
        return replace(self, table=self.table.take(rows))

    @property
    def is_test(self) -> bool:
        """Whether the trials are implied by a row for each visitor, or by a column of failures."""
        trials = self.roles.get(Meaning.IMPRESSIONS)
        return trials is not None and trials not in self.table.samples

    @property
    def said_columns(self) -> dict[str, Meaning]:
        return by_header(self.table.samples, self.answers.columns)

    @property
    def metric_headers(self) -> dict[Metric, str]:
        return {metric: cells.header for metric, cells in self.figure_columns.items()}

    @property
    def figure_columns(self) -> dict[Metric, Cells]:
        return {metric: cells for metric in METRICS if (cells := self.column(Meaning(metric)))}

    @property
    def text_columns(self) -> list[Cells]:
        """A responsive ad's headlines, then the rest of its text."""
        headlines = self.table.of_kind("headline")
        texts = headlines + self.table.of_kind("ad_text") if headlines else []
        return [cells for cells in texts if self.answers.columns.get(cells.header) is not Meaning.IGNORE]

    @property
    def result_types(self) -> Cells | None:
        """What each row's results are. Meta writes "actions:lead" in every language."""
        by_cells = (
            cells
            for cells in self.table.columns.values()
            if any(str(cell).startswith("actions:") for cell in cells.distinct[:_KINDS_OF_RESULT])
        )
        return next(chain(self.table.of_kind("result_type"), by_cells), None)

    @property
    def budget_columns(self) -> list[Cells]:
        return [
            self.table.columns[header] for header in budget_headers(self.table, self.roles, self.said_columns)
        ]

    @property
    def name_columns(self) -> list[Cells]:
        """The columns that name the finest level in the file."""
        levels = [[cells for meaning in level if (cells := self.column(meaning))] for level in LEVELS]
        levels[0] += self.text_columns
        return next(filter(None, levels), list(filter(None, [self.column(Meaning.CHANNEL)])))

    @property
    def columns(self) -> tuple[Column, ...]:
        meanings = {header: meaning for meaning, header in self.roles.items()}
        meanings |= {cells.header: Meaning.BUDGET for cells in self.budget_columns}
        return tuple(
            Column(header, meanings.get(header, Meaning.IGNORE), _examples(cells))
            for header, cells in self.table.samples.items()
        )

    @property
    def campaigns(self) -> list[str]:
        """The platform campaigns in the file, to which it can be narrowed."""
        cells = self.column(Meaning.CAMPAIGN)
        names = (
            {text for text in cells.texts if not (is_blank(text) or is_plain_total(text))} if cells else set()
        )
        return sorted(names, key=str.casefold)


def _examples(cells: Sequence[object]) -> tuple[str, ...]:
    texts = (tidy(str(cell)) for cell in dict.fromkeys(cells))
    return tuple(islice((text for text in texts if not is_blank(text)), _EXAMPLES))


def prepare(
    raw: bytes,
    filename: str,
    answers: Answers,
    habits: Mapping[str, Habit],
    *,
    header: Sequence[str] = (),
    limits: Limits = Limits(),  # noqa: B008 (frozen)
    progress: Progress = lambda _: None,
) -> Draft:
    """Opens a file and gives its columns their meanings. The arguments are those of `read`."""
    sheets = [each.sheet for each in (answers, *reversed([*habits.values()])) if each.sheet]
    found = find_table(raw, sheets, header, limits, progress)
    if answers.sheet and found.sheet.name not in ("", answers.sheet):
        raise Refusal(f"The workbook has no table on a sheet called {quoted(answers.sheet)}.", "sheet")
    names = found.header.names
    layout, platform, is_ours = layout_of(names), platform_of(names), set(OUR_HEADERS) <= set(names)
    habit = recall(habits, layout, platform)
    merged = answers.over(habit or Habit())
    with showing(found.first_rows):
        source = found.source(merged, limits)
        evidence = weigh(source.samples, merged.columns)
        wanted = [
            *merged.columns,
            *evidence.named.values(),
            evidence.roas or "",
            *action_lists(source.samples),
        ]
        table = with_action_columns(
            with_unix_dates(source.load(wanted, _amounts_and_trials(source, merged), limits)), merged.columns
        )
        stated = () if is_ours else stated_range(table.titles, filename)
        platform = "" if table.sources or is_ours else platform
        if is_ours:
            merged = merged.over(Habit(columns=_our_columns(table)))
        roles = assign_meanings(table, evidence, platform, stated, by_header(table.columns, merged.columns))
        if not is_ours:
            table, roles = with_implied_columns(table, roles, merged.repeats)
    if any(len(table.columns[roles[each]].distinct) > limits.names for each in IDENTITY if each in roles):
        raise Refusal(f"The file has more than {limits.names:,} different names or IDs in one column.")
    unplaced = [each for each in habits.values() if not (habit or (each.platform and platform))]
    return Draft(
        table=table,
        roles=roles,
        evidence=evidence,
        said=answers,
        habit=habit or Habit(),
        answers=merged,
        chosen_before={name for each in unplaced for name in each.campaigns or ()},
        is_known_layout=habit is not None,
        layout=layout,
        sheet=found.sheet.name if found.sheet.name in sheets else "",
        first_rows=found.first_rows,
        platform=platform,
        is_ours=is_ours,
        stated=stated,
    )


def _amounts_and_trials(source: Source, answers: Answers) -> list[str]:
    """The columns that can have as many different figures as rows."""
    said = by_header(source.samples, answers.columns)
    large = {Metric.IMPRESSIONS, Metric.SPEND, Metric.REVENUE}
    return [header for header in source.samples if said.get(header, metric_of(header)) in large]


def _our_columns(table: Table) -> dict[str, Meaning]:
    """An undated file comes out with its dates empty."""
    meanings = {header: _OUR_MEANINGS[header] for header in table.columns if header in _OUR_MEANINGS}
    undated = table.columns["start"].blank.all()
    return meanings | dict.fromkeys(("start", "end") if undated else (), Meaning.IGNORE)
