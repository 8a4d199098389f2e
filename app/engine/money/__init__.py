"""The adaptive method for goals counted per spend. `docs/adaptive.md` gives the model.

`fit` turns results into a `Model`: successes of any kind become counts, and doubtful ones are set aside.
The model can be stored, and plans and forecasts need nothing else.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from app.engine import constants
from app.engine.assessment import Learned
from app.engine.constants import TINY, WEEK, Constants
from app.engine.counts import Counts, as_counts, broken_tracking, estimate_delay
from app.engine.money.curves import estimate_curves, shrunk
from app.engine.money.decision import Move, advise, best_split
from app.engine.money.delivery import Panel, estimate_delivery
from app.engine.money.model import Model
from app.engine.numerics import mean_of_rows
from app.engine.observations import Mark, Observations
from app.records.arrays import Floats, Ints

__all__ = ["Fit", "Model", "Move", "advise", "best_split", "fit", "levels"]


@dataclass(frozen=True, eq=False)
class Fit:
    model: Model
    set_aside: Ints  # periods × rows: 1 where successes were overcounted, -1 where they were lost, else 0
    trend: Floats  # rows: change in log rate per period against the other rows; 0 unless it is clear
    learned: Learned
    unfinished: bool  # whether the last period was left out


def fit(observations: Observations, c: Constants | None = None) -> Fit:
    """Fit a goal that is counted per spend. Other constants are for benchmarks to try."""
    c = c or (constants.SPLIT_TEST if observations.split_test else constants.FITTED)
    set_aside = np.zeros(observations.successes.shape, np.int64)
    budgets, latest = _budgets_now(observations), _finished_periods(observations)
    if not (periods := latest.stop):
        return Fit(_prior(observations, budgets, c), set_aside, np.zeros(len(budgets)), Learned(), False)
    set_aside[:periods] = broken_tracking(observations.during(slice(periods)))

    seen, rows, places = _live(observations.during(latest))
    sound = set_aside[latest][:, rows] == 0
    exposure, orders = seen.exposure * sound, None if seen.orders is None else seen.orders * sound
    counts = as_counts(replace(seen, successes=seen.successes * sound, orders=orders), exposure)
    delay = estimate_delay(seen, exposure, counts)
    reported = sound * (delay.complete[:, None] if seen.judged is None else seen.judged)
    model = _for_all_rows(_fit_funnel(seen, counts, reported, budgets[rows], c), places)
    model = replace(
        model,
        level=np.where(np.isnan(budgets), model.recent_spend * seen.period_lifts[-1], budgets),
        weekday_ceilings=np.roll(model.weekday_ceilings, -round(observations.period_ages[periods - 1]), 0),
        worth=model.worth if observations.worth is None else observations.worth,
    )
    learned = Learned(None, *delay.incomplete_periods(), _doubling_gain(model))
    return Fit(model, set_aside, _trend(model), learned, bool(observations.exposure[periods:].any()))


def levels(observations: Observations) -> Floats:
    """The model's `level`, without the cost of a whole fit."""
    budgets, latest = _budgets_now(observations), _finished_periods(observations)
    if not (latest.stop and np.isnan(budgets).any()):
        return np.nan_to_num(budgets)
    seen, _, places = _live(observations.during(latest))
    delivery, *_ = estimate_delivery(Panel(seen, seen.successes, np.ones(1)), constants.FITTED)
    return np.where(np.isnan(budgets), delivery.recent_spend[places] * seen.period_lifts[-1], budgets)


def _budgets_now(observations: Observations) -> Floats:
    """The budgets that are set now: those given as such, or else the last period's."""
    last = np.full(observations.successes.shape[1], np.nan)
    if observations.budgets is not None and len(observations.budgets):
        last = observations.budgets[-1] / observations.period_lengths[-1]
    levels = observations.levels
    return last if levels is None else np.where(np.isnan(levels), last, levels)


def _finished_periods(observations: Observations) -> slice:
    """The periods to read: the latest, without empty ones at the end, or one that has only begun."""
    running = np.flatnonzero(observations.exposure.any(1))[-WEEK - 1 :]
    spend = observations.exposure[running].sum(1)
    pace = spend / observations.period_lengths[running]
    paces = [pace, pace / observations.period_lifts[running]]
    if observations.budgets is not None and (budgets := np.nansum(observations.budgets[running], 1)).all():
        paces.append(spend / budgets)
    if len(running) > 2 and all(pace[-1] < constants.UNFINISHED * pace[:-1].min() for pace in paces):
        running = running[:-1]
    end = int(running.max(initial=-1)) + 1
    return slice(max(end - constants.MOST_PERIODS, 0), end)


def _live(observations: Observations) -> tuple[Observations, Ints, Ints]:
    """Keep the rows that ran, and one that did not to stand for all such.

    Returns those rows' observations, their positions, and the place among them that stands for each row.
    """
    ran = observations.exposure.any(0)
    rows = np.append(np.flatnonzero(ran), np.flatnonzero(~ran)[:1])
    return observations.of_ads(rows), rows, np.where(ran, ran.cumsum() - 1, len(rows) - 1)


def _for_all_rows(model: Model, places: Ints) -> Model:
    arrays = {name: values for name, values in vars(model).items() if isinstance(values, np.ndarray)}
    taken: dict[str, Any] = {name: values.take(places, axis=-1) for name, values in arrays.items()}
    return replace(model, **taken)


def _fit_funnel(seen: Observations, counts: Counts, reported: Floats, budgets: Floats, c: Constants) -> Model:
    """Fit curves to the commonest outcome, and carry them to the goal by each later step's shrunk ratio."""
    first, is_reported, steps = counts.events, reported, []
    if (leads := _earlier_stage(seen, counts.events)) is not None:
        first, is_reported = np.nan_to_num(leads), 1.0 * ~np.isnan(leads)
        steps.append((first * reported, counts.events * is_reported * (reported > 0), constants.CLOSING_SD))
    if counts.revenue is not None:
        steps.append((counts.events, counts.revenue, constants.ORDER_VALUE_SD))
    model = _fit_panel(Panel(seen, first, is_reported), budgets, c)
    successes, variance = model.successes * counts.unit, model.variance
    for before, after, sd in steps:
        # A step that nothing has passed yet counts half a success, as a rate does: it is low, but not zero.
        usual = (after.sum() or 1 / 2) / (before.sum() or 1)
        factor, factor_variance = shrunk(after.sum(0), usual * before.sum(0), sd, c.tail_weight)
        successes, variance = successes * usual * factor, variance + factor_variance
    return replace(model, successes=successes, variance=variance, success_size=counts.success_size)


def _earlier_stage(seen: Observations, events: Floats) -> Floats | None:
    """Counts of the earlier stage, if they outnumber the events and are known for most. NaN is not known."""
    if seen.earlier_stage is None:
        return None
    leads = np.where((seen.exposure > 0) & ~seen.marked(Mark.BROKEN), seen.earlier_stage, np.nan)
    is_bypassed = events[np.isnan(leads)].sum() > constants.MOST_BYPASSED * events.sum()
    return None if is_bypassed or np.nansum(leads) <= events.sum() else leads


def _fit_panel(panel: Panel, budgets: Floats, c: Constants) -> Model:
    """Fit the delivery, then the curves. `budgets` are those that are set now, NaN where not known."""
    delivery, intended, experiment = estimate_delivery(panel, c)
    seen = panel.spend[panel.ages < max(constants.LONG_DAYS, panel.period_days)]
    history = np.vstack([panel.budgets * panel.lifts[:, None], budgets])
    steps = np.nan_to_num(np.abs(np.diff(history, axis=0)) / (history[:-1] + TINY) * (history[:-1] > 0))
    recency = panel.memory(constants.SHORT_DAYS)
    return Model(
        **vars(delivery),
        **vars(estimate_curves(panel, delivery.recent_spend, intended, experiment, c)),
        level=np.nan_to_num(budgets),
        changed=(np.minimum(2 * steps / constants.RELEARNING_STEP, 1) * recency).max(0),
        days_run=panel.days_run,
        least_seen=np.where(seen > 0, seen, seen.max(0)).min(0),
        most_seen=seen.max(0),
        worth=np.ones(len(budgets)),
        period_days=panel.period_days,
    )


def _prior(observations: Observations, budgets: Floats, c: Constants) -> Model:
    """The model before any results: as if every row had spent one unit once, and nothing was reported."""
    ones, zeros = np.ones((1, len(budgets))), np.zeros(len(budgets))
    blank = Observations(0 * ones, 0 * ones, ones, period_days=observations.period_days, split_test=True)
    model = _fit_panel(Panel(blank, 0 * ones, TINY**0.5 * ones), budgets, c)
    return replace(model, recent_spend=zeros, least_seen=zeros, most_seen=zeros, successes=zeros)


def _trend(model: Model) -> Floats:
    least = np.maximum(constants.CLEAR_SDS * np.sqrt(model.variance), constants.NOTICEABLE)
    is_clear = (np.abs(model.move) > least) & (model.recent_spend > 0)
    return np.where(is_clear, model.move * model.period_days / constants.MEDIUM_DAYS, 0)


def _doubling_gain(model: Model) -> float | None:
    """The gain is claimed only once the results, rather than the prior, have placed the curves."""
    spend = model.recent_spend
    sd = mean_of_rows(np.sqrt(model.saturation_variance), spend)
    is_clear = mean_of_rows(model.saturation, spend) > constants.CLEAR_SDS * sd + constants.NOTICEABLE
    if sd > model.constants.saturation_sd / 2 or not is_clear:
        return None
    return float(2 * (spend @ model.rate(2 * spend)) / (spend @ model.rate(spend)) - 1)
