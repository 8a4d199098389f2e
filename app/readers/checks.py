"""The last check: a reading is tested against all that its file says of itself, and against what is possible.

Whatever the layout, a reading that fails is not stored. It becomes a question, which `trust_rows` answers.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from app.readers.cells import quoted
from app.readers.draft import Draft
from app.readers.numbers import readings
from app.readers.rates import RATES, confirmed_rates, fitting_rates
from app.readers.reading import TRUST_ROWS, MoneyUnit
from app.readers.totals import (
    GROSS_EXCESS,
    agree,
    is_telling,
    slack,
    sum_by,
    sums_of,
    sums_of_neighbours,
)
from app.readers.vocabulary import classify, is_total_label, key, kinds_of, mentions, metric_of, unit_of
from app.records.arrays import Flags, Floats
from app.records.errors import Refusal
from app.records.results import METRICS, Metric

_MOST_PER_CLICK = 5  # conversions; some follow a mere view
_MOST_PER_CLICK_WITH_CENTS = 2
_MOST_PER_IMPRESSION = 0.2  # of Meta's results, which may be any kind of action
_MANY, _MANY_RESULTS = 50, 500  # fewer may be chance
_FEWEST_BARREN = 5  # rows without conversions
_MOST_PARTS = 8  # in a column that may say which of several reports a row is from
_LARGER_TOTAL = "The total may include ads that are deleted or filtered out."


def doubt(draft: Draft, finding: str) -> None:
    """Asks whether the rows are right all the same."""
    remarks = draft.remarks
    if draft.said.trust_rows:
        remarks.notes.append(finding)
    elif not remarks.is_open("decimal_mark", "only_currency", "money_unit"):  # else the figures are assumed
        remarks.ask(finding, "trust_rows", TRUST_ROWS)


def check_last_row(draft: Draft, asides: Flags) -> None:
    """A file whose last row alone is short has been cut off, or was typed. `asides` are notes."""
    table, keys = draft.table, draft.keys
    is_total = any(is_total_label(cells.text(-1)) for cells in keys.all)
    if len(table) < 2 or not table.short[-1] or (table.short & ~asides)[:-1].any() or is_total:
        return
    # What is left of a row starts as the results do, and a footer does not.
    starts = ((cells.text(-1), cells.take(~asides).texts) for cells in keys.all if not cells.blank[-1])
    is_result = not asides[-1] or any(
        text[:1].isdigit() or each.startswith(text) for text, texts in starts for each in texts
    )
    is_new_name = (
        not keys.date and all(cells.blank[-1] for cells in draft.figure_columns.values()) and not asides[-1]
    )
    cut = f"Row {table.numbers[-1]} has fewer cells than the header. The file may have been cut off"
    if is_result and draft.platform:
        raise Refusal(f"{cut}: download it again.")
    if is_result and not is_new_name:
        doubt(draft, f"{cut}.")


def check_totals(draft: Draft, stated: Floats, proven: Flags, *, is_scoped: bool = False) -> None:
    """Compares the results with the file's total rows, as rows × METRICS. Some are `proven` subtotals.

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
    if agrees.all(axis=1).any():
        draft.remarks.confirmations.append("Our sums agree with the file’s own total.")
    if agrees.all(axis=1).any() or proven.all():
        return
    closest = int(np.nansum(np.abs(candidates - ours) / np.maximum(ours, 1), axis=1).argmin())
    total, headers = candidates[closest], draft.metric_headers
    differences = " and ".join(
        f"{ours[at]:,.15g} under {quoted(headers[METRICS[at]])}, where its total is {total[at]:,.15g}"
        for at in np.flatnonzero(~agrees[closest])[:2]
    )
    finding = f"The file’s rows come to {differences}."
    adds_up = np.array([_adds_up(headers.get(metric, "")) for metric in METRICS]) & ~agrees[closest]
    if (ours > (together if is_scoped else total) * GROSS_EXCESS)[adds_up].any():
        doubt(draft, f"{finding} Some may be in it twice, or the total may be out of date.")
    elif (ours * GROSS_EXCESS < total)[adds_up].any() and not (is_scoped or draft.habit.has_larger_total):
        doubt(draft, f"{finding} Rows may be missing. {_LARGER_TOTAL}")
    else:
        draft.note(f"{finding} {_LARGER_TOTAL}")


def _adds_up(header: str) -> bool:
    """A total counts people once, and has no sum for results of several kinds."""
    return not ("results" in kinds_of(header) or mentions("unique", header))


def check_summary(draft: Draft) -> None:
    """Compares the results with figures such as "Total spend, 36.75" above or below the table."""
    stated = np.full((len(draft.table.summary), len(METRICS)), np.nan)
    for at, (label, cell) in enumerate(draft.table.summary):
        metric = metric_of(label)
        if (
            metric
            and (header := draft.metric_headers.get(metric))
            and (is_total_label(label) or key(label) == key(header))
        ):
            values = [value for value in readings(cell, True) if np.isfinite(value)] or [np.nan]
            ours = np.nansum(draft.figures[:, METRICS.index(metric)])
            stated[at, METRICS.index(metric)] = min(values, key=lambda value: abs(value - ours))
    if len(stated):
        check_totals(draft, np.fmax.reduce(stated)[None], np.zeros(1, bool))


def check_double_counting(draft: Draft) -> None:
    """Looks for a row that is the sum of others, and for two sets of rows that hold the same results."""
    if (sums := sums_of_neighbours(draft.figures)).any():
        row = draft.table.numbers[sums.argmax()]
        doubt(
            draft, f"Row {row} equals the sum of the rows next to it. If it is a subtotal, delete such rows."
        )
    for cells in (each for each in draft.keys.others if 1 < len(each.distinct) <= _MOST_PARTS):
        parts = np.nan_to_num(sum_by(cells.codes, draft.figures, len(cells.distinct)))
        sizes = np.bincount(cells.codes)
        for one, other in combinations(range(len(parts)), 2):
            are_equal = agree(parts[one], parts[other], slack(parts, len(draft.figures))).all()
            if are_equal and sizes[one] != sizes[other] and is_telling(parts[one]):
                both = " and ".join(
                    quoted(cells.texts[code]) if cells.texts[code] else "nothing" for code in (one, other)
                )
                return doubt(
                    draft,
                    f"The rows with {both} under {quoted(cells.header)} come to the same figures. "
                    "If they are two views of the same results, delete one.",
                )
    return None


def check_needs(draft: Draft, needs: set[Metric]) -> None:
    empty = [
        metric for metric, column in zip(METRICS, draft.figures.T, strict=True) if np.isnan(column).all()
    ]
    if lacking := {metric.value: f"Import it without {metric}" for metric in empty if metric in needs}:
        draft.ask(f"The file has no {' or '.join(lacking)}, which the goal needs.", "without", lacking)


def check_rates(draft: Draft, unit: MoneyUnit | None) -> None:
    """Says which of the file's rates bear the columns out, and asks if they fit other columns or units."""
    chosen, sample = draft.metric_headers, draft.sample
    is_in_whole_units = {unit, *map(unit_of, chosen.values())} <= {None, MoneyUnit.WHOLE}
    confirmed = confirmed_rates(sample, chosen)
    sure = {metric for rate in confirmed for metric in (rate.numerator, rate.denominator)}
    for rate, shift in fitting_rates(sample, chosen).items():
        one, other = sorted((rate.numerator, rate.denominator), key=METRICS.index)
        # An API gives its prices in cents or micros, and Meta prices reach by the thousand.
        is_usual = rate.numerator is Metric.SPEND and (
            shift in (2, 6) or (rate is RATES["cpa"] and shift == 3)
        )
        if not shift:
            draft.remarks.confirmations.append(
                f"{one.capitalize()} and {other} agree with the file’s own {rate.name}."
            )
        elif is_in_whole_units and not (is_usual or {one, other} <= sure):
            doubt(
                draft,
                f"The file’s own {rate.name} is {10 ** abs(shift):,} times off what {quoted(chosen[one])} "
                f"and {quoted(chosen[other])} give. One of them may be in another unit.",
            )
    for one, other in combinations(chosen, 2):
        swapped = chosen | {one: chosen[other], other: chosen[one]}
        funnel = [sample[header].total for each in METRICS[:3] if (header := swapped.get(each, "")) in sample]
        if (
            funnel == sorted(funnel, reverse=True)
            and (gained := confirmed_rates(sample, swapped)) > confirmed
        ):
            return doubt(
                draft,
                f"The file’s own {min(gained - confirmed).name} fits only if {quoted(chosen[one])} "
                f"holds the {other} and {quoted(chosen[other])} the {one}. If so, say what each holds.",
            )
    return None


def check_sizes(draft: Draft) -> None:
    """Asks about clicks that outnumber the impressions, and spend that follows the conversions."""
    headers = {
        metric: quoted(each)
        for metric, each in draft.metric_headers.items()
        if each not in draft.said_columns
    }
    impressions, clicks, conversions, spend, revenue = draft.figures.T
    if Metric.CLICKS in headers and (excess := _excess(clicks, impressions, 1, _MANY)):
        doubt(draft, f"{headers[Metric.CLICKS]} comes to {excess} impressions. Two columns may be swapped.")
    barren = conversions == 0
    if (
        Metric.SPEND in headers
        and barren.sum() >= _FEWEST_BARREN
        and ((spend == 0) & (revenue > 0))[barren].all()
    ):
        doubt(draft, f"{headers[Metric.SPEND]} is zero wherever nothing converts, as revenue would be.")


def check_conversions(draft: Draft, kinds: Sequence[str] | None) -> None:
    """Reach, views and money pass for conversions by their header. `kinds` are those that the file names."""
    headers = draft.metric_headers
    header = headers.get(Metric.CONVERSIONS)
    follow_clicks = {classify("objective", kind) for kind in kinds or ()} <= {"purchases", "leads"}
    if header is None or header in draft.said_columns or not follow_clicks:
        return
    impressions, clicks, conversions, spend, _ = draft.figures.T
    is_vague = "results" in kinds_of(header) and not kinds
    # An account may count several actions for a click, so a platform's header is trusted further.
    may_be_money = (conversions % 1 > 0).any() and not (draft.platform or Metric.REVENUE in headers)
    has_rate = any(Metric.CONVERSIONS in rate for rate in confirmed_rates(draft.sample, headers))
    as_reach = _excess(conversions, impressions, _MOST_PER_IMPRESSION if is_vague else 1, _MANY_RESULTS)
    too_many = _excess(
        conversions, clicks, _MOST_PER_CLICK_WITH_CENTS if may_be_money else _MOST_PER_CLICK, _MANY
    )
    if as_reach and (np.nansum(spend) or not is_vague) and np.nansum(conversions) > np.nansum(clicks):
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
