"""Broken tracking: days on which a row counted far too many successes, or next to none.

Arrays are periods × rows, and any axes between the two hold separate accounts.
"""

from collections.abc import Iterator

import numpy as np

from app.engine.money.panel import along_first, ratio, sum_of_rows
from app.records.arrays import Flags, Floats

SPAN = 60  # periods that are judged against one usual rate
OVERCOUNT = 5.0  # times the usual count, and beyond its noise
ESTABLISHED = 14  # periods. Until then, a row's usual rate is at most
NEWCOMER = 4.0  # times that of the established rows
OUTAGE = 0.12  # of the usual count, at most
OUTAGE_EVIDENCE = 9.0  # the log odds against so long a silence by chance
NOISE = 0.3**2  # of a row's rate in one period. Generous, since a false alarm costs trust
LONGEST_OUTAGE = 14  # days. A silence that still lasts after this is believed


def overcounts(counts: Floats, spend: Floats) -> Flags:
    """Counts far above the row's median rate, and raised ones beside them."""
    usual = np.empty(counts.shape)
    # The offset keeps the median of sparse counts above their mean.
    rates = np.where(spend > 0, ratio(counts + 0.7, spend + (spend <= 0)), np.inf)
    for judged, around in _spans(len(counts)):
        own, periods = _median(rates[around], 0), (spend[around] > 0).sum(0)
        others = _median(np.where(periods >= ESTABLISHED, own, np.inf), -1)
        own = np.where(periods >= 3, own, np.inf)
        rate = np.where(periods >= ESTABLISHED, own, np.minimum(own, NEWCOMER * others))
        usual[judged] = np.minimum(rate, 1e100) * spend[judged]
    margin = 3 * np.sqrt(usual)
    wild = (counts > OVERCOUNT * usual + margin + 2) & (spend > 0)
    if not wild.any():
        return wild
    raised = (counts > OVERCOUNT / 2 * usual + margin / 2) & (spend > 0)
    return raised & (_sum_over_runs(wild * 1.0, raised) > 0)


def outages(counts: Floats, exposure: Floats, ages: Floats) -> Flags:
    """Runs of periods in which a row, or the whole account, fell silent. `ages` are in days."""
    expected = np.empty(counts.shape)
    for judged, around in _spans(len(counts)):
        rate = ratio(counts[around].sum(0), exposure[around].sum(0))
        # Bursts are trimmed and a standard error is taken off, so that a quiet spell is not an outage.
        total = np.minimum(counts[around], 2 * rate * exposure[around] + 1).sum(0)
        rate = ratio(np.maximum(total - np.sqrt(total), 0), exposure[around].sum(0))
        expected[judged] = rate * exposure[judged]
    whole = _silences(sum_of_rows(counts), sum_of_rows(expected), ages)
    return (_silences(counts, expected, ages) | whole) & (exposure > 0)


def _spans(periods: int) -> Iterator[tuple[slice, slice]]:
    """Stretches of the history, latest first, each with the wider one that it is judged against."""
    for end in range(periods, 0, -SPAN):
        start = max(end - SPAN, 0)
        yield slice(start, end), slice(max(start - SPAN // 3, 0), end + SPAN // 3)


def _median(values: Floats, axis: int) -> Floats:
    """The lower median of the finite values, or infinity if there are none."""
    middle = np.maximum(np.isfinite(values).sum(axis, keepdims=True) - 1, 0) // 2
    return np.take_along_axis(np.sort(values, axis), middle, axis)


def _silences(counts: Floats, expected: Floats, ages: Floats) -> Flags:
    silent = counts <= OUTAGE * expected
    evidence = _sum_over_runs(np.log1p(NOISE * expected) / NOISE - 2 * counts, silent)
    lasting = np.logical_and.accumulate(silent[::-1])[::-1]
    too_long = (lasting & (along_first(ages, counts.ndim - 1) >= LONGEST_OUTAGE) & (expected > 0)).any(0)
    from_the_start = counts.cumsum(0) == 0
    return silent & (evidence > OUTAGE_EVIDENCE) & ~(lasting & too_long) & ~from_the_start


def _sum_over_runs(values: Floats, within: Flags) -> Floats:
    """For each period in an unbroken run, the sum of the values over that run."""
    totals = (np.maximum(values, 0) * within).cumsum(0)
    before = np.maximum.accumulate(totals * ~within)
    after = np.minimum.accumulate(np.where(within, totals[-1], totals)[::-1])[::-1]
    return after - before
