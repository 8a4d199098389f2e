"""Adds the columns that a table implies but does not have."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from app.formats import count
from app.readers.cells import Cell, Cells, grouped, has_digit, has_figure, quoted, tells_apart
from app.readers.columns.meanings import Roles, codes_of
from app.readers.dates import is_period, stamps_in, without_time
from app.readers.numbers import readings
from app.readers.reading import FIGURES, IDENTITY, Meaning, Repeats
from app.readers.table.table import SAMPLE_ROWS, Table
from app.readers.vocabulary import WORDS, Tier, is_yes_or_no, key, kinds_of, metric_of
from app.records.arrays import Flags
from app.records.errors import Question, Refusal
from app.records.results import Metric

_OUTCOMES = (Meaning.CLICKS, Meaning.CONVERSIONS)
_VISITORS_IN_RESULT = 3  # rows for each ad and day, at least, in a log that names no visitors
_ACTION = re.compile(r"\{[^{}]*\}").findall
_FIELDS = re.compile(r"""['"](action_type|value)['"]: ?['"]?([\w.]+)""").findall


def action_lists(samples: Mapping[str, Sequence[Cell]]) -> list[str]:
    """The columns in which Meta's API lists a row's actions, or their values, as JSON."""
    lists = (header for header in samples if key(header) in ("actions", "actionvalues"))
    return [header for header in lists if any("action_type" in str(cell) for cell in samples[header])]


def with_action_columns(table: Table, chosen: Collection[str]) -> Table:
    """Gives each kind of conversion in such a list a column, such as "actions.purchase".

    One that was `chosen` before has its column even on a day without any.
    """
    columns, samples = dict(table.columns), dict(table.samples)
    for header in action_lists(table.samples):
        cells = columns.pop(header)
        actions = [[dict(_FIELDS(action)) for action in _ACTION(text)] for text in cells.texts]
        values = [
            {f"{header}.{each.get('action_type')}": each.get("value", "0") for each in row} for row in actions
        ]
        for name in sorted(
            {name for row in (*values, chosen) for name in row if name.startswith(f"{header}.")}
        ):
            if metric_of(name) in (Metric.CONVERSIONS, Metric.REVENUE):
                columns[name] = Cells(name, [row.get(name, "0") for row in values], cells.codes).mapped(str)
                samples[name] = list(columns[name].distinct[:SAMPLE_ROWS])
    return replace(table, columns=columns, samples=samples)


def with_implied_columns(table: Table, roles: Roles, repeats: Repeats | None) -> tuple[Table, Roles]:
    return _with_trials(*_with_visitors(*_with_headings(table, roles), repeats))


def _added(table: Table, roles: Roles, meaning: Meaning, cells: Cells) -> tuple[Table, Roles]:
    return replace(table, columns=table.columns | {cells.header: cells}), roles | {meaning: cells.header}


def _with_visitors(table: Table, roles: Roles, repeats: Repeats | None) -> tuple[Table, Roles]:
    """Where each row is a visitor who did or did not act, each row is one trial."""
    outcomes = {each: table.columns[roles[each]] for each in _OUTCOMES if each in roles}
    if Meaning.SPEND in roles or not _is_log(table, roles, list(outcomes.values())):
        return table, roles
    for meaning, cells in outcomes.items():
        counted = cells.mapped(lambda text: str(int(text.casefold() in WORDS["yes"])))
        table, roles = _added(table, roles, meaning, counted)
    if repeats is not Repeats.ADD and (visitors := table.of_kind("visitor")):
        table = _one_row_each(table, roles, visitors[0], repeats)
    trials = Cells("One for each row", ["1"], np.zeros(len(table), np.int32))
    return _added(table, roles, Meaning.IMPRESSIONS, trials)


def _is_log(table: Table, roles: Roles, outcomes: list[Cells]) -> bool:
    if not all(is_yes_or_no(cells.texts) for cells in outcomes):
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


def _with_trials(table: Table, roles: Roles) -> tuple[Table, Roles]:
    """A test's table may give its trials as a total, or give the failures instead."""
    if set(roles) & set(FIGURES) - {Meaning.REVENUE} != {Meaning.CONVERSIONS}:
        return table, roles
    successes = table.columns[roles[Meaning.CONVERSIONS]]
    totals = [header for header in table.columns if key(header) in WORDS["total"]]
    if totals and key(successes.header) in map(key, WORDS["successes"]) and totals[0] not in roles.values():
        return table, roles | {Meaning.IMPRESSIONS: totals[0]}
    failures = next(iter(table.of_kind("failures")), None)
    if failures is None:
        return table, roles
    codes, firsts = grouped([successes.codes, failures.codes], len(table))
    sums = [_count_of_both(successes.text(row), failures.text(row)) for row in firsts.tolist()]
    trials = Cells(f"{successes.header} + {failures.header}", sums, codes)
    table.remarks.notes.append(f"The trials are {quoted(trials.header)}.")
    table = replace(
        table, columns={name: each for name, each in table.columns.items() if each is not failures}
    )
    return _added(table, roles, Meaning.IMPRESSIONS, trials)


def _count_of_both(*texts: str) -> str:
    """Their sum, or else the first that is no count, for the usual rules to deal with."""
    total = 0
    for text in texts:
        counts = [int(value) for value in readings(text) if value >= 0 and value.is_integer()]
        if not counts:
            return text
        total += max(counts)
    return str(total)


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
    times = lone.where(_names_a_time if Meaning.DATE in roles else _is_only_a_time)
    among_names = Meaning.DATE not in roles and not times.any() and _stand_out(table, heads)
    # Among dates, a heading is what is not one. Among names, it is a date, or stands out.
    heads[heads] = ~times if Meaning.DATE in roles or among_names else times
    if not heads.any() or not (alone[: heads.argmax()].all() or table.titles):
        return table, roles
    sections = _sections(table, first, heads).take(~alone)
    body = table.take(~alone)
    if meaning := _meaning_of(sections, body, roles):
        return _added(body, roles, meaning, sections)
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


def _names_a_time(text: str) -> bool:
    return is_period(text) or bool(stamps_in(text))


def _sections(table: Table, first: Cells, heads: Flags) -> Cells:
    """Each row's heading. The first section's may stand above the header."""
    headings = [*(table.titles[-1:] or [""]), *map(first.text, np.flatnonzero(heads).tolist())]
    return Cells("Heading", headings, np.cumsum(heads)).mapped(str)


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
