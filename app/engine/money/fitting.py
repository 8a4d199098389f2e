"""From observations to a model: successes of any kind become counts, and doubtful ones are set aside."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from app.engine.assessment import Learned
from app.engine.delay import estimate_delay, incomplete_periods
from app.engine.dispersion import Counts, as_counts, clicks_before
from app.engine.money import tracking
from app.engine.money.constants import (
    CLEAR_SDS,
    CLOSING_SD,
    FITTED,
    MEDIUM_DAYS,
    MOST_PERIODS,
    NOTICEABLE,
    ORDER_VALUE_SD,
    OVERCOUNT,
    SHORT_DAYS,
    SPLIT_TEST,
    UNFINISHED,
    Constants,
)
from app.engine.money.delivery import estimate_delivery
from app.engine.money.model import Model, fit_model
from app.engine.money.panel import TINY, WEEK, Panel, ratio
from app.engine.money.regression import shrunk
from app.engine.observations import Mark, Observations, timeline_of
from app.records.arrays import Flags, Floats, Ints


@dataclass(frozen=True, eq=False)
class Fit:
    model: Model
    set_aside: Ints  # periods × rows: 1 where successes were overcounted, -1 where they were lost, else 0
    trend: Floats  # rows: change in log rate per period against the other rows; 0 unless it is clear
    learned: Learned
    unfinished: bool  # whether the last period was left out


def fit(observations: Observations, constants: Constants | None = None) -> Fit:
    """Fit a goal that is counted per spend. Other constants are for benchmarks to try."""
    c = constants or (SPLIT_TEST if observations.split_test else FITTED)
    set_aside = np.zeros(observations.successes.shape, np.int64)
    budgets, periods = _budgets_now(observations), _finished_periods(observations)
    if not periods:
        return Fit(_prior(observations, budgets, c), set_aside, np.zeros(len(budgets)), Learned(), False)
    set_aside[:periods] = _set_aside(observations.during(slice(periods)))

    latest = slice(max(periods - MOST_PERIODS, 0), periods)
    seen, rows, places = _live(observations.during(latest))
    sound = set_aside[latest][:, rows] == 0
    timeline, exposure = timeline_of(seen), seen.exposure * sound
    counts = as_counts(_only(seen, sound), exposure)
    delay = estimate_delay(seen, exposure, counts, timeline)
    reported = sound * (delay.complete[:, None] if seen.judged is None else seen.judged)
    stage = _earlier_stage(seen, counts)
    panel = _panel(seen, *((counts.events, reported) if stage is None else stage))
    model = _in_successes(fit_model(panel, budgets[rows], c), panel, counts, reported)
    skipped = round(timeline_of(observations).ages[periods - 1])
    model = replace(
        _for_all_rows(model, places, budgets),
        weekday_ceilings=np.roll(model.weekday_ceilings.take(places, axis=-1), -skipped, axis=0),
        worth=np.ones(len(budgets)) if observations.worth is None else observations.worth,
    )
    learned = Learned(None, *incomplete_periods(delay), _doubling_gain(model))
    return Fit(model, set_aside, _trend(model), learned, bool(observations.exposure[periods:].any()))


def levels(observations: Observations) -> Floats:
    """The model's `level`, without the cost of a whole fit."""
    budgets, periods = _budgets_now(observations), _finished_periods(observations)
    if not (periods and np.isnan(budgets).any()):
        return np.nan_to_num(budgets)
    seen, _, places = _live(observations.during(slice(max(periods - MOST_PERIODS, 0), periods)))
    panel = _panel(seen, seen.successes, np.ones(1))
    recent = estimate_delivery(panel, FITTED).recent_spend * panel.lifts[-1]
    return np.where(np.isnan(budgets), recent[places], budgets)


def _budgets_now(observations: Observations) -> Floats:
    """The budgets that are set now: those given as such, or else the last period's."""
    last = np.full(observations.successes.shape[1], np.nan)
    if observations.budgets is not None and len(observations.budgets):
        last = observations.budgets[-1] / timeline_of(observations).lengths[-1]
    levels = observations.levels
    return last if levels is None else np.where(np.isnan(levels), last, levels)


def _finished_periods(observations: Observations) -> int:
    """How many periods are left without the empty ones at the end, and without one that has only begun."""
    running = np.flatnonzero(observations.exposure.any(1))[-WEEK - 1 :]
    if len(running) <= 2:
        return int(running.max(initial=-1)) + 1
    spend = observations.exposure[running].sum(1)
    paces = [spend / timeline_of(observations).lengths[running]]
    if observations.lifts is not None:
        paces.append(paces[0] / observations.lifts[running])
    if observations.budgets is not None and (budgets := np.nansum(observations.budgets[running], 1)).all():
        paces.append(spend / budgets)
    only_begun = all(pace[-1] < UNFINISHED * pace[:-1].min() for pace in paces)
    return int(running[-2 if only_begun else -1]) + 1


def _live(observations: Observations) -> tuple[Observations, Ints, Ints]:
    """Keep the rows that ran, and one that did not to stand for all such.

    Returns those rows' observations, their positions, and the place among them that stands for each row.
    """
    ran = observations.exposure.any(0)
    rows = np.append(np.flatnonzero(ran), np.flatnonzero(~ran)[:1])
    return observations.of_ads(rows), rows, np.where(ran, ran.cumsum() - 1, len(rows) - 1)


def _for_all_rows(model: Model, places: Ints, budgets: Floats) -> Model:
    arrays: dict[str, Any] = {
        name: values.take(places, axis=-1, mode="clip")
        for name, values in vars(model).items()
        if isinstance(values, np.ndarray)
    }
    is_budget = ~np.isnan(budgets)
    level = np.where(is_budget, budgets, arrays["level"] * ~arrays["is_budget"])
    arrays.update(level=level, is_budget=is_budget)
    return replace(model, **arrays)


def _set_aside(observations: Observations) -> Ints:
    spend, timeline = observations.exposure, timeline_of(observations)
    marks = np.zeros(spend.shape) if observations.marks is None else observations.marks
    counts = as_counts(observations, spend)
    events = _untrimmed(observations, counts) if counts.revenue is None else counts.events
    too_many = tracking.overcounts(events, spend, observations.clicks)
    exposure = spend * ~too_many * (marks != Mark.BROKEN)
    events = events * (exposure > 0)
    complete = estimate_delay(observations, exposure, replace(counts, events=events), timeline).complete
    reported = complete[:, None] if observations.judged is None else observations.judged
    too_few = tracking.outages(events, exposure * reported, timeline.ages * observations.period_days)
    usual = spend * ratio((observations.successes * (exposure > 0)).sum(0), exposure.sum(0))
    marked = np.where(observations.successes > usual, 1, -1)
    return np.select([marks == Mark.SOUND, marks == Mark.BROKEN], [0, marked], 1 * too_many - too_few)


def _untrimmed(observations: Observations, counts: Counts) -> Floats:
    """Successes as counts, outliers and all. Overcounts inflate the dispersion, so the median bounds it."""
    results = observations.successes[observations.exposure > 0]
    if not results.any():
        return observations.successes
    bound = np.median(results[results > 0]) * (1 / OVERCOUNT + OVERCOUNT * np.mean(results == 0))
    return observations.successes / min(counts.unit, bound if observations.is_revenue else max(bound, 1))


def _only(observations: Observations, sound: Flags) -> Observations:
    orders = None if observations.orders is None else observations.orders * sound
    return replace(observations, successes=observations.successes * sound, orders=orders)


def _earlier_stage(observations: Observations, counts: Counts) -> tuple[Floats, Floats] | None:
    """The earlier stage's counts and where they are known, if it is commoner than the successes."""
    stage = observations.earlier_stage
    if stage is None or np.nansum(stage) <= counts.events.sum():
        return None
    is_known = ~np.isnan(stage) & (observations.exposure > 0)
    if observations.marks is not None:
        is_known &= observations.marks != Mark.BROKEN
    return np.where(is_known, stage, 0), is_known.astype(float)


def _panel(observations: Observations, counts: Floats, reported: Floats) -> Panel:
    """A budget that is known only as of now is taken to have held for the last few days."""
    timeline, spend, days = timeline_of(observations), observations.exposure, observations.period_days
    lifts = np.ones(len(spend)) if observations.lifts is None else observations.lifts
    budgets = np.full(spend.shape, np.nan) if observations.budgets is None else observations.budgets
    budgets = budgets / timeline.lengths[:, None]
    if observations.levels is not None:
        is_recent = (timeline.ages * days < SHORT_DAYS)[:, None]
        budgets = np.where(is_recent & np.isnan(budgets[-1]), observations.levels, budgets)
    return Panel(
        ages=timeline.ages * days,
        days=timeline.lengths * days,
        lifts=lifts,
        period_days=days,
        spend=spend / (timeline.lengths * lifts)[:, None],
        budgets=budgets / lifts[:, None],
        counts=counts,
        reported=reported,
        impressions=np.where(observations.trials > 0, observations.trials, np.nan)
        if observations.trials.any()
        else None,
        clicks=clicks_before(observations, counts),
        lost_share=observations.lost_share,
        split_test=observations.split_test,
    )


def _in_successes(model: Model, panel: Panel, counts: Counts, reported: Floats) -> Model:
    """Turn a model of the panel's counts into one of the goal, through each later step's shrunk ratio."""
    steps = []
    if panel.counts is not counts.events:
        steps.append((panel.counts * reported, counts.events * panel.reported * (reported > 0), CLOSING_SD))
    if counts.revenue is not None:
        steps.append((counts.events, counts.revenue, ORDER_VALUE_SD))
    successes, variance, c = model.successes * counts.unit, model.variance, model.constants
    for before, after, sd in steps:
        usual = (after.sum() + TINY) / (before.sum() + TINY)
        factor, factor_variance = shrunk(after.sum(0), usual * before.sum(0), sd, c.tail_weight)
        successes, variance = successes * usual * factor, variance + factor_variance
    return replace(model, successes=successes, variance=variance, success_size=counts.success_size)


def _prior(observations: Observations, budgets: Floats, c: Constants) -> Model:
    """The model before any results: as if every row had spent one unit once, and nothing was reported."""
    ones = np.ones((1, len(budgets)))
    blank = Observations(0 * ones, 0 * ones, ones, period_days=observations.period_days, split_test=True)
    model = fit_model(_panel(blank, 0 * ones, TINY**0.5 * ones), budgets, c)
    zeros = dict.fromkeys(("recent_spend", "least_seen", "most_seen", "successes"), 0 * ones[0])
    model = replace(model, level=np.nan_to_num(budgets), **zeros)
    return _for_all_rows(model, np.arange(len(budgets)), budgets)


def _trend(model: Model) -> Floats:
    is_clear = np.abs(model.move) > np.maximum(CLEAR_SDS * np.sqrt(model.variance), NOTICEABLE)
    return np.where(is_clear & (model.recent_spend > 0), model.move * model.period_days / MEDIUM_DAYS, 0)


def _doubling_gain(model: Model) -> float | None:
    """The gain is claimed only once the results, rather than the prior, have placed the curves."""
    weights = ratio(model.recent_spend, model.recent_spend.sum())
    sd = float(weights @ np.sqrt(model.saturation_variance))
    if sd > model.constants.saturation_sd / 2 or weights @ model.saturation <= CLEAR_SDS * sd + NOTICEABLE:
        return None
    return float(model.response(2 * model.recent_spend).sum() / model.response(model.recent_spend).sum() - 1)
