"""From a campaign's history to the report on a span of it."""

import numpy as np

from app import formats
from app.analysis.spans import cut, extent, positions
from app.analysis.verdicts import verdict_on
from app.engine.gain import estimate_gain
from app.engine.verdict import can_judge, scores_against_average
from app.planner import phrases
from app.planner.observing.observe import Observed, observe
from app.records.arrays import Floats
from app.records.plans import Plan
from app.records.reports import Gain, Grade, Report, ReportRow, Totals
from app.records.results import History, Metric, Period, Results
from app.records.settings import Cadence, Settings
from app.records.verdicts import Verdict

USUAL_LENGTHS = {Cadence.DAY: 30, Cadence.WEEK: 28, Cadence.NUMBER: 10}
CLEAR_SCORE = 1.96  # 97.5% sure, on rates that already allow for luck


def make_report(
    history: History, settings: Settings, previous: Plan | None = None, *, span: Period | None = None
) -> Report | None:
    """None if the span has no results. By default it is the latest month or so.

    The latest plan, as `previous`, tells an ad that was rested from one that has stopped.
    """
    observed = observe(history, settings, previous)
    span = span or _usual_span(observed, settings)
    if span is None:
        return None
    each = _each_period(history.results, observed)
    totals = _total(each, span)
    if totals is None:
        return None
    kept = positions(observed.periods, span)
    inside = cut(observed, kept)
    verdict, gain = verdict_on(inside, settings), _gain(observed, inside, kept)
    return Report(
        settings=settings,
        headline=_headline(totals, settings),
        totals=totals,
        before=_total(each, Period(span.first - span.length, span.first - 1, span.dated)),
        periods=each[kept],
        rows=_rows(inside, verdict),
        gain=gain,
        gain_summary=_gain_summary(gain, totals, settings),
        verdict=verdict,
    )


def _usual_span(observed: Observed, settings: Settings) -> Period | None:
    whole = extent(observed.periods)
    if whole is None:
        return None
    first = max(whole.first, whole.last - USUAL_LENGTHS[settings.cadence] + 1)
    return extent(observed.periods[positions(observed.periods, Period(first, whole.last, whole.dated))])


def _each_period(results: Results, observed: Observed) -> tuple[Totals, ...]:
    observations = observed.observations
    spend = _spend(results, observed) if observations.spend is None else observations.spend.sum(1)
    columns = np.stack([observations.exposure.sum(1), observations.successes.sum(1), spend], 1).tolist()
    return tuple(
        Totals(period, period.length, used, won, None if np.isnan(spent) else spent)
        for period, (used, won, spent) in zip(observed.periods, columns, strict=True)
    )


def _spend(results: Results, observed: Observed) -> Floats:
    """For each period of a campaign whose goal is not about money. NaN where it is not known."""
    ends = [period.last for period in observed.periods]
    holder = np.searchsorted(ends, [period.last for period in results.periods])[results.period_index]
    spend = results.column(Metric.SPEND)
    known = np.bincount(holder, ~np.isnan(spend), len(ends)) > 0
    return np.where(known, np.bincount(holder, np.nan_to_num(spend), len(ends)), np.nan)


def _total(each: tuple[Totals, ...], span: Period) -> Totals | None:
    parts = each[positions([part.period for part in each], span)]
    if not any(part.exposure for part in parts):
        return None
    spends = [part.spend for part in parts if part.spend is not None]
    return Totals(
        # A week that ends in the span counts whole, and the report must not pass it off as less.
        period=Period(min(span.first, parts[0].period.first), span.last, span.dated),
        length=sum(part.length for part in parts),
        exposure=sum(part.exposure for part in parts),
        successes=sum(part.successes for part in parts),
        spend=sum(spends) if len(spends) == len(parts) else None,
    )


def _gain(observed: Observed, inside: Observed, kept: slice) -> Gain | None:
    so_far = cut(observed, slice(kept.stop))
    if not inside.observations.successes.any() or not can_judge(
        so_far.observations, np.ones_like(so_far.active)
    ):
        return None
    return estimate_gain(so_far.observations, so_far.active, since=kept.start)


def _rows(inside: Observed, verdict: Verdict) -> tuple[ReportRow, ...]:
    exposure, successes = inside.observations.exposure.sum(0), inside.observations.successes.sum(0)
    scores = scores_against_average(inside.observations)
    if np.count_nonzero(exposure) == 2:
        # One is above their average only if it beats the other, which is the verdict's to say.
        scores = np.sign(scores) * CLEAR_SCORE * (verdict.winner is not None)
    rows = [
        ReportRow(row.key, row.name, _grade(score, row.name == verdict.winner), used, won)
        for row, score, used, won in zip(
            inside.rows, scores.tolist(), exposure.tolist(), successes.tolist(), strict=True
        )
        if used or won
    ]
    return tuple(sorted(rows, key=lambda row: (list(Grade).index(row.grade), -row.successes, row.name)))


def _grade(score: float, has_won: bool) -> Grade:
    if score <= -CLEAR_SCORE:
        return Grade.LOSER
    return Grade.WINNER if has_won or score >= CLEAR_SCORE else Grade.UNDECIDED


def _headline(totals: Totals, settings: Settings) -> str:
    used = phrases.roughly(totals.exposure, settings)
    if not totals.successes:
        return f"{used} brought no {settings.goal.success}."
    won = phrases.quantity(totals.successes, settings.goal.success, settings)
    return f"{used} brought {won}, at {phrases.performance(totals.successes / totals.exposure, settings)}."


def _gain_summary(gain: Gain | None, totals: Totals, settings: Settings) -> str:
    if gain is None:
        return "There is nothing to compare yet. That needs results from two or more that ran together."
    if gain.low == gain.high == 0:
        return "The budget was split evenly, so there is no difference."
    size = abs(gain.estimate)
    amount = phrases.quantity(round(size) if size >= 10 else size, settings.goal.success, settings)
    even = totals.successes - gain.estimate
    part = f" ({formats.percent(size / even)})" if even > 0 else ""
    if gain.low > 0:
        return f"Moving the budget gained about {amount}{part}."
    if gain.high < 0:
        return f"An even split would have done better: the split lost about {amount}{part}."
    return "It is too soon to say whether moving the budget has paid."
