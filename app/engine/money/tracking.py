"""Broken tracking: periods in which a row counted far too many successes, or next to none.

Arrays are periods × rows.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from app.engine import constants
from app.engine.counts import Counts, as_counts, estimate_delay
from app.engine.numerics import ratio, sum_of_rows
from app.engine.observations import Mark, Observations
from app.records.arrays import Flags, Floats, Ints

SPAN = int(constants.LONG_DAYS) // 2  # periods that are judged against one usual rate


def broken_tracking(observations: Observations) -> Ints:
    """1 where successes were overcounted, -1 where they were lost, and else 0. The user's marks overrule."""
    spend, is_marked = observations.exposure, observations.marked(Mark.BROKEN)
    counts = as_counts(observations, spend)
    events = _untrimmed(observations, counts) if counts.revenue is None else counts.events
    too_many = _overcounts(events, spend, observations.clicks)
    exposure = spend * ~(too_many | is_marked)
    events = events * (exposure > 0)
    complete = estimate_delay(observations, exposure, replace(counts, events=events)).complete
    reported = complete[:, None] if observations.judged is None else observations.judged
    too_few = _outages(events, exposure * reported, observations.period_ages * observations.period_days)
    usual = spend * ratio((observations.successes * (exposure > 0)).sum(0), exposure.sum(0))
    marked = np.where(observations.successes > usual, 1, -1)
    return np.select([observations.marked(Mark.SOUND), is_marked], [0, marked], 1 * too_many - too_few)


def _untrimmed(observations: Observations, counts: Counts) -> Floats:
    """Successes as counts, outliers and all. Overcounts inflate the dispersion, so the median bounds it."""
    results = observations.successes[observations.exposure > 0]
    if not results.any():
        return observations.successes
    bound = np.median(results[results > 0]) * (
        1 / constants.OVERCOUNT + constants.OVERCOUNT * np.mean(results == 0)
    )
    return observations.successes / min(counts.unit, bound if observations.is_revenue else max(bound, 1))


def _overcounts(counts: Floats, spend: Floats, clicks: Floats | None) -> Flags:
    """Counts far above the row's median, for its spend and for its clicks alike, and raised ones beside them.

    A new row has no past to be judged by. It may well be far cheaper than the others, so it is allowed
    several times their rate. Rows share their tag, so where most of the spend overcounts, all rows do.
    """
    usual = np.full(counts.shape, np.inf)
    exposures = np.stack([spend] if clicks is None else [spend, np.nan_to_num(clicks)], 1)
    for judged, around, live in _spans(spend):
        own, others = _usual_rates(counts[around, None][..., live], exposures[around][..., live])
        due, as_others = ((each * exposures[judged][..., live]).max(1) for each in (own, others))
        usual[judged, live] = due * _shared_lift(counts[judged, live], due)
        if clicks is not None:
            usual[judged, live] = np.minimum(usual[judged, live], constants.OVERCOUNT * as_others)
    margin = constants.OUTLIER_SDS * np.sqrt(usual)
    wild = (counts > constants.OVERCOUNT * usual + margin + 2) & (spend > 0)
    if not wild.any():
        return wild
    raised = (counts > (constants.OVERCOUNT * usual + margin) / 2) & (spend > 0)
    wild = raised & (_sum_over_runs(wild * 1.0, raised) > 0)
    is_shared = (sum_of_rows(wild) > 1) & (sum_of_rows(wild * spend) > sum_of_rows(spend) / 2)
    return wild | (is_shared & (spend > 0))


def _outages(counts: Floats, exposure: Floats, ages: Floats) -> Flags:
    """Runs of periods in which a row, or the whole account, fell silent. `ages` are in days."""
    expected = np.zeros(counts.shape)
    for judged, around, live in _spans(exposure):
        seen, exposed = counts[around, live], exposure[around, live]
        # Bursts are trimmed and a standard error is taken off, so that a quiet spell is not an outage.
        total = np.minimum(seen, 2 * ratio(seen.sum(0), exposed.sum(0)) * exposed + 1).sum(0)
        rate = ratio(np.maximum(total - np.sqrt(total), 0), exposed.sum(0))
        expected[judged, live] = rate * exposure[judged, live]
    whole = _silences(sum_of_rows(counts), sum_of_rows(expected), ages)
    return (_silences(counts, expected, ages) | whole) & (exposure > 0)


def _spans(spend: Floats) -> Iterator[tuple[slice, slice, Flags]]:
    """Stretches of the history, each with the wider one that it is judged against and the rows that ran."""
    for end in range(len(spend), 0, -SPAN):
        start = max(end - SPAN, 0)
        around = slice(max(start - constants.SETTLED_DAYS, 0), end + constants.SETTLED_DAYS)
        if (live := spend[around].sum(0) > 0).any():
            yield slice(start, end), around, live


def _shared_lift(counts: Floats, due: Floats) -> Floats:
    """Periods × 1: how far most rows rose together, as in a sale. No sale explains more than an overcount."""
    lifts = _median(np.where(due > 0, (counts + 1) / (due + 1), np.inf).T)
    return np.clip(lifts, 1, constants.OVERCOUNT)[:, None]


def _usual_rates(counts: Floats, exposure: Floats) -> tuple[Floats, Floats]:
    """Exposures × rows: each row's median rate; and for a new row, the median of the settled rows'.

    Either is huge where nothing is known.
    """
    periods = (exposure > 0).sum(0)
    # The offset keeps the median of sparse counts above their mean.
    own = _median(np.where(exposure > 0, ratio(counts + np.log(2), exposure), np.inf))
    others = _median(np.where(periods >= constants.SETTLED_DAYS, own, np.inf).T)[:, None]
    own = np.where(periods > 2, own, np.inf)
    others = np.where(periods < constants.SETTLED_DAYS, others, np.inf)
    return np.minimum(own, 1e100), np.minimum(others, 1e100)


def _median(values: Floats) -> Floats:
    """The lower median of the finite values along the first axis, or infinity if there are none."""
    middle = np.maximum(np.isfinite(values).sum(0, keepdims=True) - 1, 0) // 2
    return np.take_along_axis(np.sort(values, 0), middle, 0)[0]


def _silences(counts: Floats, expected: Floats, ages: Floats) -> Flags:
    silent, noise = counts <= constants.OUTAGE * expected, constants.TRACKING_NOISE**2
    evidence = _sum_over_runs(np.log1p(noise * expected) / noise - 2 * counts, silent)
    lasting = np.logical_and.accumulate(silent[::-1])[::-1]
    too_long = (lasting & (ages[:, None] >= constants.SETTLED_DAYS) & (expected > 0)).any(0)
    from_the_start = counts.cumsum(0) == 0
    return silent & (evidence > constants.OUTAGE_EVIDENCE) & ~(lasting & too_long) & ~from_the_start


def _sum_over_runs(values: Floats, within: Flags) -> Floats:
    """For each period in an unbroken run, the sum of the values over that run."""
    totals = (np.maximum(values, 0) * within).cumsum(0)
    before = np.maximum.accumulate(totals * ~within)
    after = np.minimum.accumulate(np.where(within, totals[-1], totals)[::-1])[::-1]
    return after - before
