"""Keeps the rows that are results of the chosen platform campaigns, and reads their figures."""

import re
from dataclasses import replace

import numpy as np

from app.formats import count
from app.readers.cells import (
    Cells,
    Codes,
    anywhere,
    everywhere,
    grouped,
    has_digit,
    has_figure,
    is_blank,
    key,
    quoted,
    tells_apart,
)
from app.readers.dates import is_numbered, is_period, serial_stamps, stamps_in, without_time
from app.readers.draft import ONE_EACH, Draft, Findings
from app.readers.numbers import check_figures, read_figures, yes_or_no
from app.readers.reading import IDENTITY, DecimalMark, Habit, Meaning, NoResults, Repeats
from app.readers.sheets import Table
from app.readers.totals import check_sums, find_totals, splits_rows, without_headings, without_segments
from app.readers.vocabulary import (
    WORDS,
    Tier,
    is_placeholder,
    is_plain_total,
    is_total_label,
    metric_of,
    tier_of,
)
from app.records.arrays import Flags
from app.records.errors import Question, Refusal
from app.records.results import METRICS, Metric

_VISITORS_IN_RESULT = 3  # rows for each ad and day, at least, in a log that names no visitors
_WHICH = "Which campaigns are to be read?"
_NOTE = re.compile(r"^[#*©`]|: |\.$|.{80}").search


def result_rows(draft: Draft) -> Draft:
    """The rows of results, with their figures. They are checked before any is left out by choice."""
    if all(cells.blank.all() for cells in draft.figure_columns.values()):
        raise NoResults("The file has no results: there are no figures under its header.")
    if draft.is_ours:
        return _complete(_with_figures(draft, DecimalMark.POINT, blank=np.nan))
    asides = _asides(draft)
    draft.doubt(_cut_off(draft, asides))
    # A platform leaves a zero blank. In someone's own sheet, a blank has not been filled in.
    blank = 0.0 if draft.platform or draft.result_types else np.nan
    draft = _with_figures(_filled_down(draft.take(~asides)), draft.answers.decimal_mark, blank)
    totals, proven = find_totals(draft)
    results = without_segments(without_headings(_complete(draft.take(~totals))))
    unknown = np.isnan(results.figures[:, [METRICS.index(metric) for metric in draft.figure_columns]])
    if unknown.any() and not draft.table.sources:
        draft.note(f"{count(int(unknown.sum()), 'cell')} without a figure left missing, not zero.")
    check_sums(results, draft.take(totals), is_proven=bool(proven[totals].all()))
    return _without_placeholders(results)


def _cut_off(draft: Draft, asides: Flags) -> Findings:
    """Finds a last row that alone is short, as in a file that was cut off. `asides` are the notes."""
    table, keys = draft.table, draft.keys
    last = {cells: cells.text(-1) for cells in keys.all if not cells.blank[-1]}
    if not table.short[-1] or (table.short & ~asides)[:-1].any() or any(map(is_total_label, last.values())):
        return
    if asides[-1]:  # what is left of a row starts as the results do, and a footer does not
        pairs = ((text, each) for cells, text in last.items() for each in cells.take(~asides).texts)
        is_cut = any(text[:1].isdigit() or each.startswith(text) for text, each in pairs)
    else:  # in a typed list, an ad may have no figures yet
        has_figures = not all(cells.blank[-1] for cells in draft.figure_columns.values())
        is_cut = bool(keys.date or draft.platform or has_figures or len(last) > 1)
    cut = f"Row {table.numbers[-1]} has fewer cells than the header. The file may have been cut off"
    if is_cut and len(table) > 1 and draft.platform:
        raise Refusal(f"{cut}: download it again.")
    if is_cut and len(table) > 1:
        yield f"{cut}."


def _with_figures(draft: Draft, mark: DecimalMark | None, blank: float) -> Draft:
    figures, mark = read_figures(draft.table, draft.figure_columns, mark, blank)
    return replace(draft, figures=figures, decimal_mark=mark)


def _without_placeholders(draft: Draft) -> Draft:
    """Leaves out "(not set)" rows, except those that spend under a named parent: campaigns without ads."""
    keys, rows = draft.keys, len(draft.table)
    unset = {cells: cells.where(is_placeholder) for cells in (*keys.names, *keys.parents)}
    no_ad = everywhere([unset[cells] | cells.blank for cells in keys.names], rows)
    no_ad &= anywhere([unset[cells] for cells in keys.names], rows)
    parents = (cells for cells in keys.parents if cells is not draft.column(Meaning.CHANNEL))
    no_ad &= ~(
        anywhere([~(unset[each] | each.blank) for each in parents], rows) & (draft.figure(Metric.SPEND) > 0)
    )
    if no_ad.all():
        raise NoResults("The file has results, but none of them belongs to an ad or a campaign.")
    if no_ad.any():
        draft.note(f"{count(int(no_ad.sum()), 'row')} left out: “(not set)” and the like are no ads.")
    return draft.take(~no_ad)


def _asides(draft: Draft) -> Flags:
    """The rows that are neither results nor totals: footers, notes, averages and rows of units."""
    table, keys = draft.table, draft.keys
    empty = ~np.any([cells.where(has_digit) for cells in draft.figure_columns.values()], axis=0)
    if keys.date:
        placed = keys.date.where(_is_when) if empty.any() else ~empty
        asides = empty & (~placed | keys.unnamed)
    else:
        after_gap = np.diff(table.numbers, prepend=table.numbers[0]) > 1
        notes = anywhere([cells.where(_NOTE) for cells in keys.names[:2]], keys.rows)
        at_foot = np.logical_and.accumulate(empty[::-1])[::-1]
        footer = at_foot & (notes | np.logical_or.accumulate(after_gap & at_foot))
        asides = empty & keys.unnamed | footer
    _refuse_second_table(draft.take(asides))
    # An average or a difference is labelled where the date should be, or stands at the table's foot.
    labels = [cells.where(lambda text: key(text) in WORDS["derived"]) for cells in keys.all[:2]]
    is_apart = keys.undated if keys.date else np.arange(keys.rows) >= max(2, keys.rows - 2)
    asides |= anywhere(labels, keys.rows) & is_apart
    if asides.all():
        raise NoResults("The file has a header, but no results under it.")
    if asides.any() and not table.sources:
        draft.note(f"{count(int(asides.sum()), 'row')} without results skipped.")
    return asides


def _refuse_second_table(asides: Draft) -> None:
    """Refuses a later header that puts another metric over a column."""
    for metric, cells in asides.figure_columns.items():
        others = {text for text in cells.texts if metric_of(text) not in (None, metric)}
        for row in asides.table.numbers[cells.where(others.__contains__)]:
            raise Refusal(f"Row {row} starts a second table, with other columns. Import one table at a time.")


def _is_when(text: str) -> bool:
    return ": " not in text and bool(is_period(text) or serial_stamps(text) or is_numbered(text))


def _filled_down(draft: Draft) -> Draft:
    """Repeats a date or a name that is written once for a block of rows, as merged cells are."""
    keys, headers, rows = draft.keys, list(draft.table.columns), len(draft.table)
    figures_start = min(map(headers.index, draft.metric_headers.values()))
    # A platform may repeat the report's range after the figures, in its total row too.
    levels = [
        cells
        for at, cells in enumerate(draft.table.columns.values())
        if cells in keys.all
        and not (cells is keys.date and draft.platform and at > figures_start)
        and (
            cells not in keys.others
            or cells.header in draft.roles.values()
            or (at < figures_start and splits_rows(cells))
        )
    ]
    if not any(cells.blank.any() for cells in levels):
        return draft
    labelled = anywhere([cells.where(is_total_label) for cells in keys.all], rows)
    results = ~labelled & anywhere([~cells.blank for cells in levels], rows)
    inherited = None  # the rows that took the level before from above
    for at, cells in enumerate(levels):
        has_finer = results & cells.blank & anywhere([~each.blank for each in levels[at + 1 :]], rows)
        # Left of its campaign, a blank ad is a campaign without ads, and no part of an outline.
        is_inside_out = cells in keys.names and any(each in keys.parents for each in levels[at + 1 :])
        if cells.header in draft.roles.values() and _heads_blocks(cells, results):
            inherited = results & cells.blank
        elif inherited is not None or (not is_inside_out and _is_outline(cells, levels[at + 1 :], results)):
            inherited = has_finer if inherited is None else has_finer & inherited
        else:
            continue
        above = np.maximum.accumulate(np.where(inherited | ~results, 0, np.arange(rows)))
        codes = np.where(inherited, cells.codes[above], cells.codes)
        draft = draft.with_column(replace(cells, codes=codes).take(np.ones(rows, bool)))
    return draft


def _heads_blocks(cells: Cells, results: Flags) -> bool:
    """Whether each cell is written once, and mostly has blanks under it."""
    blank = cells.blank[results]
    written = cells.codes[results][~blank]
    if len(written) < 2 or blank[0] or not blank.any():
        return False
    followed_by_blank = np.append(blank[1:], False)[~blank]
    return len(set(written.tolist())) == len(written) and 2 * followed_by_blank.sum() > len(written)


def _is_outline(cells: Cells, finer: list[Cells], results: Flags) -> bool:
    """Whether a column names each block once, while the finer columns tell the block's rows apart."""
    blank, codes = cells.blank[results], cells.codes[results]
    if not finer or not blank.any() or blank[0] or (np.diff(codes[~blank]) == 0).any():
        return False
    if any(each.blank[results].any() for each in finer):  # which are then written once too
        return True
    blocks: list[Codes] = [np.cumsum(~blank), *(each.codes[results] for each in finer)]
    return len(grouped(blocks, len(blank))[1]) == len(blank)


def _complete(draft: Draft) -> Draft:
    """Refuses a row whose figures belong to no ad or to no period, or are no figures."""
    table = draft.table
    if not len(table):
        raise NoResults("The file has totals, but no rows of results.")
    keys = draft.keys
    unnamed = keys.unnamed & (not draft.is_ours)
    if keys.parents and unnamed.any():  # some kinds of campaign have no ads of their own
        parent = grouped([cells.codes for cells in keys.parents], len(table))[0]
        has_ads = np.isin(parent, parent[~unnamed]) & (not draft.platform)
        unnamed &= has_ads | np.all([cells.blank for cells in keys.parents], axis=0)
    for cells in filter(None, [*keys.names[:1], keys.date]):
        if (lacking := cells.blank if cells is keys.date else unnamed).any():
            raise Refusal(
                f"Row {table.numbers[lacking.argmax()]} has figures, but nothing in column "
                f"{quoted(cells.header)}, and is not the sum of other rows. Fill it in, or delete the row."
            )
    check_figures(table, draft.figure_columns, draft.figures)
    return draft


def campaigns_in(draft: Draft) -> tuple[str, ...]:
    """The platform campaigns in the file, to which it can be narrowed."""
    texts = set(cells.texts) if (cells := draft.column(Meaning.CAMPAIGN)) else ()
    names = (each for each in texts if not (is_blank(each) or is_plain_total(each) or is_placeholder(each)))
    return tuple(sorted(names, key=str.casefold))


def narrow(draft: Draft) -> tuple[Flags, Habit]:
    """The rows of the chosen platform campaigns, and the habit that remembers the choice.

    The choice is a list. Only the user adds to it, or a rename that an ID proves.
    """
    habit, said, names = draft.habit, draft.said.campaigns, set(campaigns_in(draft))
    cells, ids = draft.column(Meaning.CAMPAIGN), draft.column(Meaning.CAMPAIGN_ID)
    wanted, choices = set(draft.answers.campaigns or ()), {name: name for name in campaigns_in(draft)}
    if said is None and wanted and not cells and habit.layout != draft.answers.layout:
        message = "Earlier files were narrowed to some platform campaigns, but this one names none."
        draft.ask(message, "campaigns", {"all": "Read the whole file"})
    if said is None and not wanted and (earlier := names & draft.chosen_before):
        draft.ask(f"An earlier file was narrowed to {quoted(min(earlier))}. {_WHICH}", "campaigns", choices)
    if not (cells and wanted):
        choice = Habit(campaigns=said) if cells and said == () else habit
        return np.ones(len(draft.table), bool), draft.answers.with_campaigns_of(choice)
    kept = cells.where(wanted.__contains__)
    if ids and said is None:
        kept |= ids.where(set(habit.campaign_ids).__contains__)
    if not (chosen := set(cells.take(kept).texts)):
        message = f"The file has no chosen campaign, such as {quoted(min(wanted))}. {_WHICH}"
        raise Question(message, "campaigns", choices)
    seen = set(habit.seen_campaigns)
    gone, new = (wanted - chosen) & seen, names - chosen - seen
    if said is None and new and gone and not (ids and habit.campaign_ids):
        cause = f"{quoted(min(gone))} is no longer in the file, and {quoted(min(new))} is new."
        draft.ask(f"{cause} {_WHICH}", "campaigns", choices)
    if said is None and new and seen:
        draft.warn(f"{quoted(min(new))} is new in the file, and has not been chosen.")
    if left_out := len(names - chosen):
        draft.note(f"{count(left_out, 'other campaign')} in the file left out.")
    # A chosen campaign that is idle today, or in another account's file, stays chosen.
    chosen |= wanted | set(habit.campaigns or ()) - names
    listed_ids, kept_ids = (ids.texts, ids.take(kept).texts) if ids else ([], [])
    return kept, replace(
        draft.answers,
        campaigns=tuple(sorted(chosen)),
        seen_campaigns=tuple(sorted(names | seen)),
        campaign_ids=tuple(sorted(filter(None, set(habit.campaign_ids) - set(listed_ids) | set(kept_ids)))),
    )


def with_visitors(draft: Draft) -> Draft:
    """Gives each row one trial, if the file is a log of visitors who did or did not act."""
    if Meaning.SPEND in draft.roles:
        return draft
    unnamed = [cells.blank | cells.where(is_plain_total) for cells in draft.columns_for(*IDENTITY)]
    is_visit = ~everywhere(unnamed, len(draft.table))
    log = draft.take(is_visit) if is_visit.any() else draft
    outcomes = log.columns_for(Meaning.CLICKS, Meaning.CONVERSIONS)
    if not _is_log(log, outcomes):
        return draft
    if left_out := len(draft.table) - len(log.table):
        draft.note(f"Left out: {count(left_out, 'row')} without a variant.")
    for cells in outcomes:
        log = log.with_column(cells.mapped(yes_or_no))
    if draft.answers.repeats is not Repeats.ADD and (visitors := log.table.of_kind("visitor")):
        log = _one_row_each(log, visitors[0].mapped(str))
    return log.with_column(Cells(ONE_EACH, ["1"], np.zeros(len(log.table), np.int32)), Meaning.IMPRESSIONS)


def _is_log(draft: Draft, outcomes: list[Cells]) -> bool:
    if not all(yes_or_no(text) for cells in outcomes for text in cells.texts):
        return False
    has_visitors, rows = bool(draft.table.of_kind("visitor")), len(draft.table)
    if trials := draft.roles.get(Meaning.IMPRESSIONS):  # the pages that one visitor viewed are no trials
        return bool(has_visitors and outcomes and tier_of(trials, Meaning.IMPRESSIONS) is Tier.HOMEMADE)
    if has_visitors or not outcomes:
        return has_visitors and bool(outcomes or Meaning.REVENUE in draft.roles)
    days = [cells.mapped(without_time).codes for cells in draft.columns_for(Meaning.DATE)]
    results = len(grouped([*days, *(cells.alike for cells in draft.columns_for(*IDENTITY))], rows)[1])
    return key(outcomes[-1].header).endswith("converted") or rows >= _VISITORS_IN_RESULT * results


def _one_row_each(draft: Draft, visitors: Cells) -> Draft:
    """Trials must be independent: a visitor counts once, and not at all if they saw several variants."""
    rows = np.arange(len(draft.table))
    visitor = np.where(visitors.blank, len(visitors.distinct) + rows, visitors.codes)
    if not (repeated := int((np.bincount(visitor) > 1).sum())):
        return draft
    variants = [cells.alike for cells in draft.columns_for(*IDENTITY)]
    in_several = np.bincount(visitor[grouped([visitor, *variants], len(rows))[1]]) > 1
    facts = f"Under {quoted(visitors.header)}, {count(repeated, 'visitor')} came more than once"
    facts += f", and {in_several.sum():,} saw both variants, or several" if in_several.any() else ""
    if draft.answers.repeats is None:
        once = "Count each visitor once"
        once += ", and leave out those in several variants" if in_several.any() else ""
        choices = {Repeats.ONCE.value: once, Repeats.ADD.value: "Count each row"}
        raise Question(f"{facts}. Is a trial a visitor, or a row?", "repeats", choices)
    draft.note(f"{facts}. Each counts once, or not at all if in several variants.")
    converted_first = np.lexsort([~cells.where(has_figure) for cells in draft.columns_for(*METRICS[1:])])
    kept = np.isin(rows, converted_first[np.unique(visitor[converted_first], return_index=True)[1]])
    if not (kept := kept & ~in_several[visitor]).any():
        raise Refusal(f"{facts}. No visitor is left to compare.")
    return draft.take(kept)


def with_sections(draft: Draft) -> Draft:
    """Makes a column of the headings over sections of rows, where they give a date, an ad or a campaign."""
    table, date = draft.table, draft.column(Meaning.DATE)
    first, *others = table.columns.values()
    alone = everywhere([cells.blank for cells in others], len(table))
    heads = alone & ~first.blank & ~np.r_[alone[1:], True]
    if table.sources or not heads.any() or date not in (None, first):
        return draft
    times = first.take(heads).where(lambda text: _is_only_a_time(text) or (date and stamps_in(text)))
    among_names = not date and not times.any() and _stand_out(table, heads)
    # Among dates, a heading is what is not one. Among names, it is a date, or stands out.
    heads[heads] = ~times if date or among_names else times
    if not heads.any() or not (alone[: heads.argmax()].all() or table.titles):
        return draft
    headings = [*(table.titles[-1:] or [""]), *map(first.text, np.flatnonzero(heads).tolist())]
    sections, body = Cells("Heading", headings, np.cumsum(heads)).mapped(str).take(~alone), draft.take(~alone)
    if meaning := _meaning_of(sections, body):
        return body.with_column(sections, meaning)
    if among_names:
        draft.note(f"{count(int(heads.sum()), 'heading')} between the rows skipped.")
    return draft.take(~(heads & among_names))


def _stand_out(table: Table, heads: Flags) -> bool:
    """Whether lone names are headings, rather than ads that have no figures yet."""
    follows_gap = np.diff(table.numbers, prepend=table.numbers[0]) > 1
    set_apart = follows_gap | np.r_[follows_gap[1:], False] | table.short
    return bool((heads[0] and heads.sum() > 1) or set_apart[heads].all())


def _is_only_a_time(text: str) -> bool:
    return is_period(text) or bool(stamps_in(text) and not has_digit(text))


def _meaning_of(sections: Cells, body: Draft) -> Meaning | None:
    """The meaning of the headings, or None if the rows can be told apart without them."""
    keys = [cells.alike for cells in body.columns_for(Meaning.DATE, *IDENTITY)]
    if not tells_apart(sections.codes, keys, ~body.keys.undated):
        return None
    if not body.keys.date and any(times := list(map(_is_only_a_time, sections.texts))):
        return Meaning.DATE if all(times) else None
    options = (Meaning.CAMPAIGN, Meaning.CHANNEL) if body.columns_for(*IDENTITY) else (Meaning.AD,)
    return next((meaning for meaning in options if meaning not in body.roles), None)
