"""The last check: a reading is tested against all that its file says of itself, and against what is possible.

Whatever the layout, a reading that fails is not stored. It becomes a question, which `trust_rows` answers.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, combinations, product
from typing import NamedTuple

import numpy as np

from app.readers.cells import key, quoted
from app.readers.draft import Draft
from app.readers.numbers import FLOAT_NOISE, Figures, Sample, readings
from app.readers.reading import TRUST_ROWS, Meaning, MoneyUnit
from app.readers.totals import GROSS_EXCESS, agree, is_telling, slack, sum_by, sums_of, sums_of_neighbours
from app.readers.vocabulary import (
    WORDS,
    classify,
    headed_as,
    is_total_label,
    kinds_of,
    mentions,
    metric_of,
    unit_of,
)
from app.records.arrays import Flags, Floats
from app.records.errors import Refusal
from app.records.results import METRICS, Metric, Results

_MOST_PER_CLICK = 5  # conversions; some follow a mere view
_MOST_AS_MONEY = 2  # likewise, where they have decimals as money does
_MOST_PER_IMPRESSION = 0.2  # of Meta's results, which may be any kind of action
_MANY, _MANY_RESULTS = 50, 500  # fewer may be chance
_FEWEST_BARREN = 5  # rows without conversions
_MOST_PARTS = 8  # in a column that may say which of several reports a row is from
_FEWEST_RISES, _FEWEST_PERIODS = 8, 5  # fewer may be a campaign that is starting up
_MOSTLY = 0.8  # of the steps from one period to the next; an ad may be paused for some
_NEAR_MEAN = 0.05  # days with different numbers of ads put the mean of their means a little off
_LEAST_AGREEING = 0.85  # of the rows; a total row may work its rate out in another way
_MOST_BITS_IN_ROW, _BITS_OF_PROOF = 10, 16  # a match to one part in 2ⁿ is n bits
Findings = Iterator[str]  # sentences, each of which speaks against the reading
_TOTAL_AGREES = "Our sums agree with the file’s own total."
_LARGER_TOTAL = "The total may include ads that are deleted or filtered out."


class Rate(NamedTuple):
    """numerator / denominator × 10 ** power"""

    name: str  # as the preview says it
    numerator: Metric
    denominator: Metric
    powers: tuple[int, ...]  # a rate may be in per cent
    # Further powers that are no fault: an API has prices in cents or micros, and reach goes by the thousand.
    harmless_shifts: tuple[int, ...] = ()


# By the list under [cells.header] that holds the rate's usual headers.
RATES = {
    "ctr": Rate("CTR", Metric.CLICKS, Metric.IMPRESSIONS, (0, 2)),
    "cpc": Rate("CPC", Metric.SPEND, Metric.CLICKS, (0,), (2, 6)),
    "cpm": Rate("CPM", Metric.SPEND, Metric.IMPRESSIONS, (3,), (2, 6)),
    "cpa": Rate("cost per result", Metric.SPEND, Metric.CONVERSIONS, (0,), (2, 3, 6)),
    "cvr": Rate("conversion rate", Metric.CONVERSIONS, Metric.CLICKS, (0, 2)),
    "roas": Rate("ROAS", Metric.REVENUE, Metric.SPEND, (0, 2)),
}


def doubt(draft: Draft, *checks: Findings) -> None:
    """Asks whether the rows are right in spite of what the checks find."""
    are_assumed = draft.table.remarks.is_open("decimal_mark", "only_currency", "money_unit")
    for finding in chain(*checks):
        if draft.said.trust_rows:
            draft.note(finding)
        elif not are_assumed:
            draft.ask(finding, "trust_rows", TRUST_ROWS)


def cut_off(draft: Draft, asides: Flags) -> Findings:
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


def against_totals(
    draft: Draft, stated: Floats, *, are_proven: bool = False, is_scoped: bool = False
) -> Findings:
    """Compares the results with the file's total rows, as rows × METRICS. Subtotals may be proven already.

    A file may total the listed rows, the whole account and each kind of campaign, so it is enough that one
    of its totals agrees, or all together. A total that `is_scoped`, as "Total: Account" is, may be larger.
    """
    figures, stated = draft.figures, stated[~np.isnan(stated).all(axis=1)]
    if not len(stated):
        return
    ours = sums_of(figures, np.ones(len(figures), bool)).round(6)
    together = sum_by(np.zeros(len(stated), np.int64), stated, 1)[0]
    candidates = np.vstack([stated, together, np.fmax.reduce(stated)])
    agrees = agree(candidates, ours, slack(figures, len(figures)))
    if agrees.all(axis=1).any() and _TOTAL_AGREES not in draft.table.remarks.confirmations:
        draft.table.remarks.confirmations.append(_TOTAL_AGREES)
    if agrees.all(axis=1).any() or are_proven:
        return
    closest = int(np.nansum(np.abs(candidates - ours) / np.maximum(ours, 1), axis=1).argmin())
    total, headers = candidates[closest], [draft.metric_headers.get(metric, "") for metric in METRICS]
    differences = " and ".join(
        f"{ours[at]:,.15g} under {quoted(headers[at])}, where its total is {total[at]:,.15g}"
        for at in np.flatnonzero(~agrees[closest])[:2]
    )
    finding = f"The file’s rows come to {differences}."
    # A total counts people once, and has no sum for results of several kinds.
    adds_up = [not ("results" in kinds_of(each) or mentions("unique", each)) for each in headers]
    judged = ~agrees[closest] & adds_up
    if (ours > (together if is_scoped else total) * GROSS_EXCESS)[judged].any():
        yield f"{finding} Some may be in it twice, or the total may be out of date."
    elif (ours * GROSS_EXCESS < total)[judged].any() and not (is_scoped or draft.habit.has_larger_total):
        yield f"{finding} Rows may be missing. {_LARGER_TOTAL}"
    else:
        draft.note(f"{finding} {_LARGER_TOTAL}")


def against_summary(draft: Draft) -> Findings:
    """Compares the results with figures such as "Total spend, 36.75" above or below the table."""
    stated = np.full((1, len(METRICS)), np.nan)
    for (metric, header), (label, cell) in product(draft.metric_headers.items(), draft.table.summary):
        if metric_of(label) is metric and (is_total_label(label) or key(label) == key(header)):
            ours, values = np.nansum(draft.figure(metric)), filter(np.isfinite, readings(cell, True))
            stated[0, METRICS.index(metric)] = min(values, key=lambda each: abs(each - ours), default=np.nan)
    return against_totals(draft, stated)


def double_counting(draft: Draft) -> Findings:
    """Looks for a row that is the sum of others, and for two sets of rows that hold the same results."""
    for row in draft.table.numbers[sums_of_neighbours(draft.figures)][:1]:
        yield f"Row {row} equals the sum of the rows next to it. If it is a subtotal, delete such rows."
    for names in draft.keys.names[:1]:
        derived = names.where(lambda text: text.casefold() in WORDS["derived"])
        if derived.any() and not derived.all():
            own, others = (sums_of(draft.figures, rows) / rows.sum() for rows in (derived, ~derived))
            if np.allclose(own, others, rtol=_NEAR_MEAN, atol=0.5):
                row = draft.table.numbers[derived.argmax()]
                yield f"Row {row} is the average of the others. If it is no ad, delete such rows."
    for cells in (each for each in draft.keys.others if 1 < len(each.distinct) <= _MOST_PARTS):
        parts = np.nan_to_num(sum_by(cells.codes, draft.figures, len(cells.distinct)))
        sizes, allowed = np.bincount(cells.codes), slack(parts, len(draft.figures))
        for one, other in combinations(range(len(parts)), 2):
            are_equal = agree(parts[one], parts[other], allowed).all() and is_telling(parts[one])
            if are_equal and sizes[one] != sizes[other]:
                both = f"{quoted(cells.texts[one])} and {quoted(cells.texts[other])}"
                yield f"{both} under {quoted(cells.header)} come to the same figures, so may count twice."
                return


def running_totals(results: Results) -> Findings:
    """Finds figures that never fall but at a month's start, as totals to date do. Real days scatter."""
    if len(results.periods) < _FEWEST_PERIODS:
        return
    order = np.lexsort((results.period_index, results.ad_index))
    months = np.array([each.start.month if each.dated else 0 for each in results.periods])
    runs_on = (np.diff(results.ad_index[order]) == 0) & (np.diff(months[results.period_index[order]]) == 0)
    rising = 0
    for column in results.values.T[: len(METRICS)]:
        steps = np.diff(column[order])[runs_on]
        if (steps < 0).any():
            return
        rising += (steps > 0).sum() >= max(_FEWEST_RISES, _MOSTLY * len(steps))
    if rising > 1:
        yield "Every figure only ever rises, as running totals do. If so, give each period’s own figures."


def fitting_rates(sample: Sample, chosen: Mapping[Metric, str]) -> dict[Rate, int]:
    """The file's rates that follow from these columns, each with the power of ten by which it is off."""
    found = {}
    for name, rate in RATES.items():
        top, bottom = (sample.get(chosen.get(each, "")) for each in (rate.numerator, rate.denominator))
        powers = [_power(sample[each], top, bottom) for each in headed_as(name, sample) if top and bottom]
        if shifts := [each - usual for each in powers if each is not None for usual in rate.powers]:
            found[rate] = min(shifts, key=abs)
    return found


def confirmed_rates(sample: Sample, chosen: Mapping[Metric, str]) -> set[Rate]:
    return {rate for rate, shift in fitting_rates(sample, chosen).items() if not shift}


def _power(rate: Figures, numerator: Figures, denominator: Figures) -> int | None:
    """The n for which rate = numerator / denominator × 10ⁿ within the file's rounding, if there is one."""
    rows = (denominator.values > 0) & ((numerator.values > 0) | (rate.values > 0))
    stated, ratios = rate.values[rows], numerator.values[rows] / denominator.values[rows]
    if not (both := (stated > 0) & (ratios > 0)).any():
        return None
    power = round(float(np.median(np.log10(stated[both] / ratios[both]))))
    expected = ratios * 10.0**power
    # A whole step, as some platforms cut the digits off.
    allowed = rate.step + expected * (numerator.error[rows] + denominator.error[rows] + FLOAT_NOISE)
    agrees = np.abs(stated - expected) <= allowed
    # A rate that recurs, or a division by one, proves nothing more.
    telling = np.flatnonzero(agrees & (denominator.values[rows] != 1))
    telling = telling[np.unique(stated[telling], return_index=True)[1]]
    bits = np.log2(np.clip(stated[telling] / allowed[telling], 1, 2**_MOST_BITS_IN_ROW)).sum()
    return power if agrees.mean() >= _LEAST_AGREEING and bits >= _BITS_OF_PROOF else None


def against_rates(draft: Draft, unit: MoneyUnit | None) -> Findings:
    """Notes the file's rates that bear the columns out, and finds those that fit other units or columns."""
    chosen, sample = draft.metric_headers, draft.sample
    is_in_whole_units = {unit, *map(unit_of, chosen.values())} <= {None, MoneyUnit.WHOLE}
    confirmed = confirmed_rates(sample, chosen)
    sure = {metric for rate in confirmed for metric in (rate.numerator, rate.denominator)}
    for rate, shift in fitting_rates(sample, chosen).items():
        one, other = sorted((rate.numerator, rate.denominator), key=METRICS.index)
        own = f"the file’s own {rate.name}"
        if not shift:
            draft.table.remarks.confirmations.append(f"{one.capitalize()} and {other} agree with {own}.")
        elif is_in_whole_units and not (shift in rate.harmless_shifts or {one, other} <= sure):
            both = f"{quoted(chosen[one])} and {quoted(chosen[other])}"
            yield f"{both} are {10 ** abs(shift):,} times off {own}. One of them may be in another unit."
    for one, other in combinations(chosen, 2):
        swapped = chosen | {one: chosen[other], other: chosen[one]}
        funnel = [sample[header].total for each in METRICS[:3] if (header := swapped.get(each, "")) in sample]
        gained = confirmed_rates(sample, swapped) if funnel == sorted(funnel, reverse=True) else set()
        if gained > confirmed:
            swap = f"{quoted(chosen[one])} holds the {other} and {quoted(chosen[other])} the {one}"
            yield f"The file’s own {min(gained - confirmed).name} fits only if {swap}. If so, say that."
            return


def impossible_sizes(draft: Draft) -> Findings:
    """Finds more clicks than impressions, and amounts that look like the conversions or their revenue."""
    impressions, clicks, conversions, spend, revenue = draft.figures.T
    if excess := _excess(clicks, impressions, 1, _MANY):
        yield f"{quoted(draft.roles[Meaning.CLICKS])} comes to {excess} impressions. It may be swapped."
    for meaning, amounts in ((Meaning.SPEND, spend), (Meaning.REVENUE, revenue)):
        are_like_counts = 0 < np.nansum(amounts) < np.nansum(conversions) and not np.nansum(amounts % 1)
        if are_like_counts and np.nansum(conversions % 1):
            money, counts = (quoted(draft.roles[each]) for each in (meaning, Meaning.CONVERSIONS))
            yield f"{counts} has decimals, while {money} has none and is smaller. They may be swapped."
    barren = conversions == 0
    if barren.sum() >= _FEWEST_BARREN and ((spend == 0) & (revenue > 0))[barren].all():
        yield f"{quoted(draft.roles[Meaning.SPEND])} is zero wherever nothing converts, as revenue would be."


def ask_about_needs(draft: Draft, needs: set[Metric]) -> None:
    if lacking := [metric for metric in METRICS if metric in needs and np.isnan(draft.figure(metric)).all()]:
        choices = {metric.value: f"Import it without {metric}" for metric in lacking}
        draft.ask(f"The file has no {' or '.join(lacking)}, which the goal needs.", "without", choices)


def ask_about_conversions(draft: Draft, kinds: Sequence[str] | None) -> None:
    """Asks about conversions that look like reach, views or money. `kinds` are those that the file names."""
    headers = draft.metric_headers
    header = headers.get(Metric.CONVERSIONS)
    follow_clicks = {classify("objective", kind) for kind in kinds or ()} <= {"purchases", "leads"}
    if header is None or header in draft.said_columns or not follow_clicks:
        return
    impressions, clicks, conversions, spend, _ = draft.figures.T
    is_vague = "results" in kinds_of(header) and not kinds
    # An account may count several actions for a click, so a platform's header is trusted further.
    is_trusted = (draft.platform or Metric.REVENUE in headers) and not kinds
    may_be_money = (conversions % 1 > 0).any() and not is_trusted
    has_rate = any(Metric.CONVERSIONS in rate for rate in confirmed_rates(draft.sample, headers))
    # Each campaign has its own kind of result, so one that counts reach may hide among the others.
    most = _MOST_PER_IMPRESSION if is_vague else 1
    rows = conversions > (most * impressions if is_vague else -1)
    as_reach = _excess(conversions[rows], impressions[rows], most, _MANY_RESULTS)
    too_many = _excess(conversions, clicks, _MOST_AS_MONEY if may_be_money else _MOST_PER_CLICK, _MANY)
    if as_reach and (np.nansum(spend) or not is_vague) and conversions[rows].sum() > np.nansum(clicks[rows]):
        finding = f"{as_reach} impressions, as reach or views would"
    elif too_many and not (is_vague or has_rate):
        finding = f"{too_many} clicks" + (", and has decimals, as money would" if may_be_money else "")
    else:
        return
    choices = {f"{header}=conversions": "Yes", f"{header}=ignore": "No: leave it out"}
    if Metric.REVENUE not in headers:
        choices[f"{header}=revenue"] = "No: it is revenue"
    draft.ask(f"{quoted(header)} comes to {finding}. Does it hold conversions?", "columns", choices)


def _excess(counts: Floats, bases: Floats, most_each: float, fewest: int) -> str:
    """Both sums in words, if there are too many of the one for each of the other."""
    both = ~np.isnan(counts + bases)
    total, base = counts.sum(where=both), bases.sum(where=both)
    return f"{total:,.0f} on {base:,.0f}" if base and total > max(most_each * base, fewest) else ""
