"""A file on its way to a reading: its columns have their meanings, and the rest follows step by step."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, filterfalse, islice

import numpy as np

from app.formats import count
from app.readers.cells import (
    Cell,
    Cells,
    Keys,
    Progress,
    everywhere,
    grouped,
    has_digit,
    has_figure,
    is_blank,
    key,
    quoted,
    tells_apart,
    tidy,
)
from app.readers.columns import Roles, assign_meanings, by_header, codes_of, lone_date
from app.readers.dates import Stamp, is_period, stamps_in, stated_range, with_instants_as_dates, without_time
from app.readers.layouts import find_table, showing
from app.readers.metrics import Sample, headed_as, sample_figures
from app.readers.numbers import read_amounts, read_figures, yes_or_no
from app.readers.reading import (
    ACCOUNT,
    FIGURES,
    IDENTITY,
    LEVELS,
    LIMITS,
    OUTCOMES,
    Answers,
    Column,
    DecimalMark,
    FirstRows,
    Habit,
    Limits,
    Meaning,
    Remarks,
    Repeats,
    layout_of,
    recall,
)
from app.readers.sheets import SAMPLE_ROWS, Table, holds_ids, holds_text
from app.readers.vocabulary import (
    STATUS_KINDS,
    Tier,
    is_placeholder,
    is_plain_total,
    kinds_of,
    metric_of,
    platform_of,
    split_unit,
)
from app.records.arrays import Flags, Floats
from app.records.errors import Question, Refusal
from app.records.results import METRICS, Metric, Outcome, outcome_key

# The columns of `apportion read` and of the results export.
OUR_HEADERS = ("start", "end", "channel", "campaign", "group", "ad_id", "ad", *METRICS)
_DIMENSIONS = {*ACCOUNT, *STATUS_KINDS, "breakdown", "audience", "channel", "thing", "ad", "objective"}
_ONE_EACH = "One for each row"  # the header of the trials in a log of visitors
_EXAMPLES = 3
_KINDS_OF_RESULT = 20
_VISITORS_IN_RESULT = 3  # rows for each ad and day, at least, in a log that names no visitors
_ACTION = re.compile(r"\{[^{}]*\}").findall
_FIELDS = re.compile(r"""['"](action_type|value)['"]: ?['"]?([\w.]+)""").findall


@dataclass(frozen=True, eq=False)
class Draft:
    table: Table
    roles: Roles
    sample: Sample  # of the columns of figures
    said: Answers  # of this file
    habit: Habit  # from earlier files like it
    answers: Habit  # both together, with this file's layout and sheet
    chosen_before: set[str]  # platform campaigns, in earlier files if none is like this one
    is_known_layout: bool  # or one like it
    first_rows: FirstRows
    platform: str  # empty for a home-made sheet
    is_ours: bool  # written by this app, so that no rule for untidy files applies
    stated: tuple[Stamp, ...]  # the days that the title or the file's name gives
    figures: Floats  # rows × METRICS, once they have been read
    decimal_mark: DecimalMark | None = None  # likewise

    @property
    def remarks(self) -> Remarks:
        return self.table.remarks

    def note(self, text: str) -> None:
        self.remarks.notes.append(text)

    def ask(self, message: str, answer: str, choices: Mapping[str, str] | None = None) -> None:
        self.remarks.ask(message, answer, choices)

    @property
    def declined(self) -> set[Metric]:
        """The metrics that, by the user's word, the file does not have."""
        ignored = {each for each in METRICS if self.answers.columns.get(each) is Meaning.IGNORE}
        return {*(self.answers.without or ()), *(ignored - set(self.table.samples))}

    def column(self, meaning: Meaning) -> Cells | None:
        return self.table.columns[self.roles[meaning]] if meaning in self.roles else None

    def figure(self, metric: Metric) -> Floats:
        """One metric's figures, as a view through which they can be changed."""
        return self.figures[:, METRICS.index(metric)]

    def with_figures(self, mark: DecimalMark | None, blank: float) -> "Draft":
        figures, mark = read_figures(self.table, self.figure_columns, mark, blank)
        return replace(self, figures=figures, decimal_mark=mark)

    def take(self, rows: Flags) -> "Draft":
        return self if rows.all() else replace(self, table=self.table.take(rows), figures=self.figures[rows])

    @property
    def is_undated(self) -> bool:
        """Whether neither the file nor the user gives a period, and no column may be the date."""
        return not (Meaning.DATE in self.roles or self.stated or self.answers.period or self.possible_date)

    @property
    def possible_date(self) -> Cells | None:
        return None if self.platform else lone_date(self.table, self.roles, self.said_columns)

    @property
    def has_failures(self) -> bool:
        """Whether the column for the trials holds a test's failures, to which the successes must be added."""
        return "failures" in kinds_of(self.roles.get(Meaning.IMPRESSIONS, ""))

    @property
    def is_test(self) -> bool:
        """Whether the trials are implied by a row for each visitor, or by a column of failures."""
        return self.has_failures or self.roles.get(Meaning.IMPRESSIONS) == _ONE_EACH

    @property
    def said_columns(self) -> dict[str, Meaning]:
        return by_header(self.table.samples, self.answers.columns)

    @property
    def metric_headers(self) -> dict[Metric, str]:
        return {metric: self.roles[Meaning(metric)] for metric in METRICS if Meaning(metric) in self.roles}

    @cached_property
    def budget_columns(self) -> list[Cells]:
        known = self.table.of_kind("group_budget", "campaign_budget", "budget")
        return self._columns_for(Meaning.BUDGET, known)

    @cached_property
    def outcome_columns(self) -> dict[Outcome, Cells]:
        """Outcomes beside the five metrics."""
        found: dict[str, tuple[Outcome, Cells]] = {}
        for meaning in OUTCOMES:
            for cells in self._columns_for(meaning, filter(_holds_amounts, self.table.of_kind(meaning))):
                name = cells.header.partition("outcome: ")[2] or split_unit(cells.header)[0]
                found.setdefault(outcome_key(name), (Outcome(name, meaning is Meaning.MONEY_OUTCOME), cells))
        return dict(pair for each, pair in found.items() if each not in METRICS)

    def _columns_for(self, meaning: Meaning, known: Iterable[Cells]) -> list[Cells]:
        """The columns that the user gave a meaning, and the known ones that have no other.

        Without a column of spend, a known header may as well be that.
        """
        said = self.said_columns
        free = [cells for cells in known if cells.header not in (*said, *self.roles.values())]
        named = [self.table.columns[header] for header in said if said[header] is meaning]
        return named + free if Meaning.SPEND in self.roles else named

    @property
    def figure_columns(self) -> dict[Metric, Cells]:
        return {metric: cells for metric in METRICS if (cells := self.column(Meaning(metric)))}

    def of_kind(self, *kinds: str) -> list[Cells]:
        """As `Table.of_kind`, without the columns that the user has said are not used."""
        said = self.answers.columns
        return [cells for cells in self.table.of_kind(*kinds) if said.get(cells.header) is not Meaning.IGNORE]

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
        levels = [[cells for meaning in level if (cells := self.column(meaning))] for level in LEVELS]
        levels[0] += self.text_columns
        return next(filter(None, levels), list(filter(None, [self.column(Meaning.CHANNEL)])))

    @cached_property
    def keys(self) -> Keys:
        names = self.name_columns
        parents = [cells for meaning in IDENTITY if (cells := self.column(meaning)) and cells not in names]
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
        return Keys(self.column(Meaning.DATE), names, parents, others)

    @property
    def columns(self) -> tuple[Column, ...]:
        meanings = {header: meaning for meaning, header in self.roles.items()}
        meanings |= {cells.header: Meaning.BUDGET for cells in self.budget_columns}
        meanings |= {cells.header: OUTCOMES[each.is_money] for each, cells in self.outcome_columns.items()}
        columns = []
        for header, cells in self.table.samples.items():
            examples = islice(filterfalse(is_blank, map(tidy, dict.fromkeys(cells))), _EXAMPLES)
            columns.append(Column(header, meanings.get(header, Meaning.IGNORE), tuple(examples)))
        return tuple(columns)

    @property
    def campaigns(self) -> list[str]:
        """The platform campaigns in the file, to which it can be narrowed."""
        texts = cells.texts if (cells := self.column(Meaning.CAMPAIGN)) else ()
        names = {
            each for each in texts if not (is_blank(each) or is_plain_total(each) or is_placeholder(each))
        }
        return sorted(names, key=str.casefold)


def _names_actions(cells: Cells) -> bool:
    return any(str(cell).startswith("actions:") for cell in cells.distinct[:_KINDS_OF_RESULT])


def _holds_amounts(cells: Cells) -> bool:
    """Whether every figure can be read, and they are more than a margin's fractions."""
    amounts = read_amounts(cells, None)
    return bool((np.abs(amounts) >= 1).any() and not (np.isnan(amounts) & cells.where(has_digit)).any())


def prepare(
    raw: bytes,
    filename: str,
    answers: Answers,
    habits: Mapping[str, Habit],
    *,
    header: Sequence[str] = (),
    limits: Limits = LIMITS,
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
        figures = {each: cells for each, cells in source.samples.items() if not _are_labels(each, cells)}
        sample, lists = sample_figures(figures), _action_lists(source.samples)
        wanted = [*merged.columns, *headed_as("roas", sample)[:1], *lists, *names * is_ours]
        table = with_instants_as_dates(source.load(wanted, limits))
        table = _with_action_columns(table, lists, merged.columns)
        stated = () if is_ours else stated_range(table.titles, filename)
        platform = "" if table.sources or is_ours else platform
        if is_ours:
            merged = merged.over(Habit(columns=_our_columns(table)))
        roles = assign_meanings(table, sample, platform, stated, by_header(table.columns, merged.columns))
        if not is_ours:
            table, roles = _with_visitors(*_with_headings(table, roles), merged.repeats)
    if any(len(table.columns[roles[each]].distinct) > limits.names for each in IDENTITY if each in roles):
        raise Refusal(f"The file has more than {limits.names:,} different names or IDs in one column.")
    unplaced = [each for each in habits.values() if not (habit or (each.platform and platform))]
    return Draft(
        table=table,
        roles=roles,
        sample=sample,
        said=answers,
        habit=habit or Habit(),
        answers=replace(
            merged, layout=layout, sheet=found.sheet.name if found.sheet.name in sheets else None
        ),
        chosen_before=set() if is_ours else {name for each in unplaced for name in each.campaigns or ()},
        is_known_layout=habit is not None,
        first_rows=found.first_rows,
        platform=platform,
        is_ours=is_ours,
        stated=stated,
        figures=np.empty((len(table), 0)),
    )


def _are_labels(header: str, cells: Sequence[Cell]) -> bool:
    """IDs, or the rows' numbers."""
    are_numbered = len(cells) > 1 and list(map(str, cells[:5])) == list("12345")[: len(cells)]
    return not metric_of(header) and (are_numbered or holds_ids(header, cells))


def _our_columns(table: Table) -> dict[str, Meaning]:
    """An undated file comes out with its dates empty. An outcome's header is "money outcome: Profit"."""
    kinds = {header: header.partition(":")[0].replace(" ", "_") for header in table.columns}
    meanings = {header: Meaning(kind) for header, kind in kinds.items() if kind in set(Meaning)}
    undated = dict.fromkeys(("start", "end"), Meaning.IGNORE)
    return meanings | (undated if table.columns["start"].blank.all() else {"start": Meaning.DATE})


def _action_lists(samples: Mapping[str, Sequence[Cell]]) -> list[str]:
    """The columns in which Meta's API lists a row's actions, or their values, as JSON."""
    lists = (header for header in samples if key(header) in ("actions", "actionvalues"))
    return [header for header in lists if any("action_type" in str(cell) for cell in samples[header])]


def _with_action_columns(table: Table, lists: list[str], chosen: Collection[str]) -> Table:
    """Gives each kind of conversion in such a list a column, such as "actions.purchase".

    One that was `chosen` before has its column even on a day without any.
    """
    columns, samples = dict(table.columns), dict(table.samples)
    for header in lists:
        cells = columns.pop(header)
        rows = (map(dict, map(_FIELDS, _ACTION(text))) for text in cells.texts)
        values = [{f"{header}.{of.get('action_type')}": of.get("value", "0") for of in row} for row in rows]
        names = {name for row in (*values, chosen) for name in row if name.startswith(f"{header}.")}
        for name in sorted(names):
            if metric_of(name) in (Metric.CONVERSIONS, Metric.REVENUE):
                columns[name] = Cells(name, [row.get(name, "0") for row in values], cells.codes).mapped(str)
                samples[name] = list(columns[name].distinct[:SAMPLE_ROWS])
    return replace(table, columns=columns, samples=samples)


def _with_visitors(table: Table, roles: Roles, repeats: Repeats | None) -> tuple[Table, Roles]:
    """Where each row is a visitor who did or did not act, each row is one trial."""
    if Meaning.SPEND in roles:
        return table, roles
    names = [table.columns[roles[each]] for each in IDENTITY if each in roles]
    is_visit = ~everywhere([cells.blank | cells.where(is_plain_total) for cells in names], len(table))
    log = table.take(is_visit) if is_visit.any() and not is_visit.all() else table
    outcomes = [log.columns[roles[each]] for each in (Meaning.CLICKS, Meaning.CONVERSIONS) if each in roles]
    if not _is_log(log, roles, outcomes):
        return table, roles
    if unnamed := len(table) - len(log):
        table.remarks.notes.append(f"Left out: {count(unnamed, 'row')} without a variant.")
    table = log.with_columns(*(cells.mapped(yes_or_no) for cells in outcomes))
    if repeats is not Repeats.ADD and (visitors := table.of_kind("visitor")):
        table = _one_row_each(table, roles, visitors[0].mapped(str), repeats)
    trials = Cells(_ONE_EACH, ["1"], np.zeros(len(table), np.int32))
    return table.with_columns(trials), roles | {Meaning.IMPRESSIONS: _ONE_EACH}


def _is_log(table: Table, roles: Roles, outcomes: list[Cells]) -> bool:
    if not all(yes_or_no(text) for cells in outcomes for text in cells.texts):
        return False
    has_visitors = bool(table.of_kind("visitor"))
    if Meaning.IMPRESSIONS in roles:  # the pages that one visitor viewed are no trials
        rank = kinds_of(roles[Meaning.IMPRESSIONS]).get(Meaning.IMPRESSIONS)
        return bool(has_visitors and outcomes and rank and rank.tier is Tier.HOMEMADE)
    if has_visitors or not outcomes:
        return has_visitors and bool(outcomes or Meaning.REVENUE in roles)
    days = [table.columns[roles[Meaning.DATE]].mapped(without_time).codes] if Meaning.DATE in roles else []
    results = len(grouped([*days, *codes_of(table, roles, IDENTITY)], len(table))[1])
    return key(outcomes[-1].header).endswith("converted") or len(table) >= _VISITORS_IN_RESULT * results


def _one_row_each(table: Table, roles: Roles, visitors: Cells, repeats: Repeats | None) -> Table:
    """Trials must be independent: a visitor counts once, and not at all if they saw several variants."""
    known = ~visitors.blank
    visitor = np.where(known, visitors.codes, len(visitors.distinct) + np.arange(len(table)))
    repeated = int((np.bincount(visitor) > 1).sum())
    if not repeated:
        return table
    variants = codes_of(table, roles, IDENTITY)
    in_several = np.bincount(visitor[grouped([visitor, *variants], len(table))[1]]) > 1
    facts = f"Under {quoted(visitors.header)}, {count(repeated, 'visitor')} came more than once"
    facts += f", and {in_several.sum():,} saw both variants, or several" if in_several.any() else ""
    if repeats is None:
        once = "Count each visitor once"
        once += ", and leave out those in several variants" if in_several.any() else ""
        choices = {Repeats.ONCE.value: once, Repeats.ADD.value: "Count each row"}
        raise Question(f"{facts}. Is a trial a visitor, or a row?", "repeats", choices)
    table.remarks.notes.append(f"{facts}. Each counts once, or not at all if in several variants.")
    acted = [table.columns[roles[each]].where(has_figure) for each in FIGURES[1:] if each in roles]
    converted_first = np.lexsort([~each for each in acted])
    kept = np.zeros(len(table), bool)
    kept[converted_first[np.unique(visitor[converted_first], return_index=True)[1]]] = True
    if not (kept := kept & ~in_several[visitor]).any():
        raise Refusal(f"{facts}. No visitor is left to compare.")
    return table.take(kept)


def _with_headings(table: Table, roles: Roles) -> tuple[Table, Roles]:
    """Where rows come in sections, the line over each may give their date, their ad or their campaign."""
    first, *others = table.columns.values()
    if table.sources or not others:
        return table, roles
    alone = np.all([cells.blank for cells in others], axis=0)
    heads = alone & ~first.blank & ~np.r_[alone[1:], True]
    if not heads.any() or roles.get(Meaning.DATE, first.header) != first.header:
        return table, roles
    lone = first.take(heads)
    times = lone.where(lambda text: _is_only_a_time(text) or (Meaning.DATE in roles and stamps_in(text)))
    among_names = Meaning.DATE not in roles and not times.any() and _stand_out(table, heads)
    # Among dates, a heading is what is not one. Among names, it is a date, or stands out.
    heads[heads] = ~times if Meaning.DATE in roles or among_names else times
    if not heads.any() or not (alone[: heads.argmax()].all() or table.titles):
        return table, roles
    headings = [*(table.titles[-1:] or [""]), *map(first.text, np.flatnonzero(heads).tolist())]
    sections = Cells("Heading", headings, np.cumsum(heads)).mapped(str).take(~alone)
    body = table.take(~alone)
    if meaning := _meaning_of(sections, body, roles):
        return body.with_columns(sections), roles | {meaning: sections.header}
    if among_names:
        table.remarks.notes.append(f"{count(int(heads.sum()), 'heading')} between the rows skipped.")
    return table.take(~(heads & among_names)), roles


def _stand_out(table: Table, heads: Flags) -> bool:
    """Whether lone names are headings, rather than ads that have no figures yet."""
    follows_gap = np.diff(table.numbers, prepend=table.numbers[0]) > 1
    set_apart = follows_gap | np.r_[follows_gap[1:], False] | table.short
    return bool((heads[0] and heads.sum() > 1) or set_apart[heads].all())


def _is_only_a_time(text: str) -> bool:
    return is_period(text) or bool(stamps_in(text) and not has_digit(text))


def _meaning_of(sections: Cells, body: Table, roles: Roles) -> Meaning | None:
    """A heading may be a mere remark. It counts only if the sections would be mixed up without it."""
    dates = body.columns.get(roles.get(Meaning.DATE, ""))
    results = dates.where(has_digit) if dates else np.ones(len(body), bool)
    if not tells_apart(sections.codes, codes_of(body, roles, (Meaning.DATE, *IDENTITY)), results):
        return None
    if dates is None and any(times := list(map(_is_only_a_time, sections.texts))):
        return Meaning.DATE if all(times) else None
    options = (Meaning.CAMPAIGN, Meaning.CHANNEL) if set(IDENTITY) & set(roles) else (Meaning.AD,)
    return next((meaning for meaning in options if meaning not in roles), None)
