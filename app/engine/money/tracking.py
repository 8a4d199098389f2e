"""Broken tracking: days on which a row counted far too many successes, or next to none.

Arrays are periods × rows, and any axes between the two hold separate accounts.
"""

import numpy as np

from app.engine.money.panel import along_first, ratio, sum_of_rows
from app.records.arrays import Flags, Floats

SPAN = 60  # periods that are judged against one usual rate
OVERCOUNT = 5.0  # times the usual count, and beyond its noise
OUTAGE = 0.12  # of the usual count, at most
OUTAGE_EVIDENCE = 9.0  # the log odds against so long a silence by chance
NOISE = 0.3**2  # of a row's rate in one period. Generous, since a false alarm costs trust
LONGEST_OUTAGE = 14  # days. A silence that still lasts after this is believed


def overcounts(counts: Floats, spend: Floats) -> Flags:
    """Counts far above the row's median rate, and raised ones beside them."""
    usual = np.empty(counts.shape)
    # The offset keeps the median of sparse counts above their mean.
    rates = np.where(spend > 0, ratio(counts + 0.7, spend + (spend <= 0)), np.inf)
    for end in range(len(counts), 0, -SPAN):
        start = max(end - SPAN, 0)
        ordered = np.sort(rates[start : start + SPAN], axis=0)
        running = np.isfinite(ordered).sum(0, keepdims=True)
        median = np.take_along_axis(ordered, np.maximum(running - 1, 0) // 2, 0)
        usual[start:end] = np.where(running >= 3, median, 1e100) * spend[start:end]
    margin = 3 * np.sqrt(usual)
    wild = (counts > OVERCOUNT * usual + margin + 2) & (spend > 0)
    if not wild.any():
        return wild
    raised = (counts > OVERCOUNT / 2 * usual + margin / 2) & (spend > 0)
    return raised & (_sum_over_runs(wild * 1.0, raised) > 0)


def outages(counts: Floats, exposure: Floats, ages: Floats) -> Flags:
    """Runs of periods in which a row, or the whole account, fell silent. `ages` are in days."""
    expected = np.empty(counts.shape)
    for end in range(len(counts), 0, -SPAN):
        start = max(end - SPAN, 0)
        span = slice(start, start + SPAN)
        # Less a standard error or two, so that an early burst does not make the rest an outage.
        total = counts[span].sum(0)
        expected[start:end] = exposure[start:end] * ratio(
            np.maximum(total - np.sqrt(total), 0), exposure[span].sum(0)
        )
    whole = _silences(sum_of_rows(counts), sum_of_rows(expected), ages)
    return (_silences(counts, expected, ages) | whole) & (exposure > 0)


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
