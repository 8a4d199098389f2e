"""From observations to a model: successes of any kind become counts, and doubtful ones are set aside."""

from dataclasses import dataclass, replace

import numpy as np

from app.engine.assessment import Learned
from app.engine.delay import estimate_delay, incomplete_periods
from app.engine.dispersion import Counts, as_counts, clicks_before
from app.engine.money import tracking
from app.engine.money.delivery import recent_spend
from app.engine.money.model import Model, fit_model
from app.engine.money.panel import WEEK, Panel, ratio
from app.engine.observations import Mark, Observations
from app.engine.timeline import Timeline, timeline_of
from app.records.arrays import Flags, Floats, Ints

MOST_PERIODS = 180  # older results say next to nothing about the next period
UNFINISHED = 0.5  # a last period that spent less than this part of the week's least has only begun
ORDER_VALUE_SD = 0.3  # between rows, on the log scale
TREND_DAYS = 14
TREND_SDS = 2.0
NOTICEABLE_CHANGE = 0.15  # in the log rate
NOTICEABLE_ELASTICITY = 0.95


@dataclass(frozen=True, eq=False)
class Fit:
    model: Model
    set_aside: Ints  # periods × rows: 1 where successes were overcounted, -1 where they were lost, else 0
    trend: Floats  # rows: change in log rate per period against the other rows; 0 unless it is clear
    learned: Learned
    unfinished: bool  # whether the last period was left out


def fit(observations: Observations) -> Fit:
    """Fit a goal that is counted per spend."""
    set_aside = np.zeros(observations.successes.shape, np.int64)
    levels = _budgets_now(observations)
    periods = _finished_periods(observations)
    unfinished = bool(observations.exposure[periods:].any())
    if not periods:
        return Fit(_without_results(observations, levels), set_aside, np.zeros(len(levels)), Learned(), False)
    observations = observations.during(slice(periods))
    set_aside[:periods] = _set_aside(observations)

    latest = slice(max(periods - MOST_PERIODS, 0), periods)
    observations, sound = observations.during(latest), set_aside[latest] == 0
    timeline, exposure = timeline_of(observations), observations.exposure * sound
    counts = as_counts(_only(observations, sound), exposure)
    delay = estimate_delay(observations, exposure, counts, timeline)
    panel = _panel(observations, timeline, counts, sound * delay.complete[:, None])
    model = _in_successes(fit_model(panel, levels), counts, observations)
    learned = Learned(None, *incomplete_periods(delay), _doubling_gain(model))
    return Fit(model, set_aside, _trend(model), learned, unfinished)


def levels(observations: Observations) -> Floats:
    """The model's `level`, without the cost of a fit."""
    budgets, periods = _budgets_now(observations), _finished_periods(observations)
    if not periods:
        return np.nan_to_num(budgets)
    finished = observations.during(slice(max(periods - MOST_PERIODS, 0), periods))
    panel = _panel(finished, timeline_of(finished), Counts(finished.successes), np.ones(1))
    return np.where(np.isnan(budgets), recent_spend(panel), budgets)


def _budgets_now(observations: Observations) -> Floats:
    """The budgets that are set now: those given as such, or else the last period's."""
    last = np.full(observations.successes.shape[1], np.nan)
    if observations.budgets is not None and len(observations.budgets):
        last = observations.budgets[-1] / timeline_of(observations).lengths[-1]
    return (
        last
        if observations.levels is None
        else np.where(np.isnan(observations.levels), last, observations.levels)
    )


def _finished_periods(observations: Observations) -> int:
    """How many periods are left without the empty ones at the end, and without one that has only begun."""
    running = np.flatnonzero(observations.exposure.any(1))[-WEEK - 1 :]
    if len(running) < 3:
        return int(running.max(initial=-1)) + 1
    spend = observations.exposure[running].sum(1)
    paces = [spend / timeline_of(observations).lengths[running]]
    if (
        observations.budgets is not None
        and (budgets := np.nansum(observations.budgets[running], axis=1)).all()
    ):
        paces.append(spend / budgets)
    only_begun = all(pace[-1] < UNFINISHED * pace[:-1].min() for pace in paces)
    return int(running[-2 if only_begun else -1]) + 1


def _set_aside(observations: Observations) -> Ints:
    spend, timeline = observations.exposure, timeline_of(observations)
    marks = np.zeros(spend.shape) if observations.marks is None else observations.marks
    counts = as_counts(observations, spend)
    events = _untrimmed(observations, counts) if counts.revenue is None else counts.events
    too_many = tracking.overcounts(events, spend)
    exposure = spend * ~too_many * (marks != Mark.BROKEN)
    events = events * (exposure > 0)
    complete = estimate_delay(observations, exposure, replace(counts, events=events), timeline).complete
    too_few = tracking.outages(events, exposure * complete[:, None], timeline.ages * observations.period_days)
    above = observations.successes > spend * ratio(
        (observations.successes * (exposure > 0)).sum(0), exposure.sum(0)
    )
    return np.select([marks == Mark.SOUND, marks == Mark.BROKEN], [0, 2 * above - 1], 1 * too_many - too_few)


def _untrimmed(observations: Observations, counts: Counts) -> Floats:
    """Successes as counts, outliers and all. Overcounts inflate the dispersion, so the median bounds it."""
    results = observations.successes[observations.exposure > 0]
    if not results.any():
        return observations.successes
    bound = np.median(results[results > 0]) * (0.2 + 5 * np.mean(results == 0))
    return observations.successes / min(counts.unit, bound if observations.is_revenue else max(bound, 1))


def _only(observations: Observations, sound: Flags) -> Observations:
    orders = None if observations.orders is None else observations.orders * sound
    return replace(observations, successes=observations.successes * sound, orders=orders)


def _panel(observations: Observations, timeline: Timeline, counts: Counts, reported: Floats) -> Panel:
    """A budget that is known only as of now is taken to have held for the last period."""
    lengths, spend = timeline.lengths[:, None], observations.exposure
    budgets = np.full(spend.shape, np.nan) if observations.budgets is None else observations.budgets
    if observations.levels is not None:
        last = np.where(
            np.isnan(budgets[-1]) & (spend[-1] > 0), observations.levels * lengths[-1], budgets[-1]
        )
        budgets = np.vstack([budgets[:-1], last])
    impressions = np.where(observations.trials > 0, observations.trials, np.nan)
    return Panel(
        ages=timeline.ages * observations.period_days,
        lengths=timeline.lengths,
        period_days=observations.period_days,
        spend=spend / lengths,
        budgets=budgets / lengths,
        counts=counts.events,
        reported=reported,
        impressions=impressions if observations.trials.any() else None,
        clicks=clicks_before(observations, counts.events),
        lost_share=observations.lost_share,
    )


def _in_successes(model: Model, counts: Counts, observations: Observations) -> Model:
    """The model of counts, in the goal's own unit. Each row's order value is shrunk to the account's."""
    value, variance = np.float64(counts.unit), np.float64(0)
    if counts.revenue is not None:
        usual, prior = counts.revenue.sum() / counts.events.sum(), ORDER_VALUE_SD**-2
        revenue = counts.revenue.sum(0) + prior
        value, variance = value * revenue / (counts.events.sum(0) + prior / usual), 1 / revenue
    return replace(
        model,
        successes=model.successes * value,
        variance=model.variance + variance,
        worth=model.worth if observations.worth is None else observations.worth,
        success_size=counts.success_size,
    )


def _without_results(observations: Observations, levels: Floats) -> Model:
    """The prior, as one period in which every row spent one unit and nothing was reported."""
    ones = np.ones((1, len(levels)))
    panel = Panel(
        np.zeros(1), np.ones(1), observations.period_days, ones, ones * np.nan, 0 * ones, 0 * ones + 1e-9
    )
    zeros = np.zeros(len(levels))
    return replace(
        fit_model(panel, levels),
        level=np.nan_to_num(levels),
        recent_spend=zeros,
        least_seen=zeros,
        most_seen=zeros,
        successes=zeros,
    )


def _trend(model: Model) -> Floats:
    clear = np.abs(model.change) > np.maximum(TREND_SDS * np.sqrt(model.variance), NOTICEABLE_CHANGE)
    return np.where(clear & (model.recent_spend > 0), model.change * model.period_days / TREND_DAYS, 0)


def _doubling_gain(model: Model) -> float | None:
    """Claimed only once the results, rather than the prior, have placed the curves."""
    weights = model.recent_spend / model.recent_spend.sum()
    sd = float(weights @ np.sqrt(model.elasticity_variance))
    if weights @ model.elasticity + 2 * sd > NOTICEABLE_ELASTICITY or sd > 0.1:
        return None
    return float(model.response(2 * model.recent_spend).sum() / model.response(model.recent_spend).sum() - 1)
