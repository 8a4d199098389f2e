"""What a model expects of given amounts. Amounts are rows, or anything × rows, per planned period."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from app.engine.assessment import Belief, Ranges
from app.engine.best import normal_chance_of_best
from app.engine.forecast import count_ranges, rate_ranges
from app.engine.money.constants import UNSEEN_SD
from app.engine.money.model import Model
from app.engine.money.panel import TINY, WEEK, ratio, weighted_sum
from app.records.arrays import Flags, Floats


@dataclass(frozen=True, eq=False)
class Forecast:
    spend: Floats  # rows
    rows: Ranges  # of successes
    total: Ranges


class Moments(NamedTuple):
    """Each row's outcome in one period, without noise."""

    spend: Floats
    mean: Floats
    distance: Floats  # the x of the curve, from where it is best known
    unseen: Floats  # the e-folds beyond the spend that was seen
    delivery_variance: Floats  # from not knowing how much will be spent, over the squared mean


def expected(model: Model, amounts: Floats) -> Forecast:
    """The expected successes of an average period, with 80% ranges for that expectation."""
    return _no_worse_than_seen(partial(_expected, model), model, amounts)


def forecast(model: Model, amounts: Floats, periods: float = 1, *, spent: bool = False) -> Forecast:
    """The successes that will be counted over the next periods. With `spent`, the amounts are spend."""
    return _no_worse_than_seen(partial(_counted, model, periods, spent), model, amounts)


def successes_given_spend(model: Model, spend: Floats) -> Floats:
    """What spend is expected to bring if it was observed, not set. A part of its move is then demand."""
    demand = (spend / model.anchor + TINY) ** model.demand_part
    return demand * model.response(spend / demand)


def rates(model: Model, amounts: Floats) -> Ranges:
    """Each row's successes per spend. A row given nothing is quoted at its anchor."""
    moments = _moments(model, np.where(amounts > 0, amounts, model.anchor))
    return rate_ranges(ratio(moments.mean, moments.spend), np.sqrt(_curve_variance(model, moments)))


def marginal_returns(model: Model, amounts: Floats) -> Floats:
    """Each row's successes from one more unit of budget, allowing for the chance that it goes unspent."""
    return model.fill * model.slope(model.fill * amounts) * model.chance_over_a_week(amounts)


def chance_of_best(model: Model, active: Flags) -> Floats:
    """The chance that each row has the most successes per spend in the coming weeks, at its present spend."""
    variance = model.variance + model.constants.month_sd**2
    log_rate = np.log(model.worth * model.successes / model.anchor + 1e-300) - variance / 2
    return normal_chance_of_best(log_rate, np.sqrt(variance), active)


def as_belief(model: Model) -> Belief:
    """The curves as power laws without ceilings, in the form that every method shares."""
    reference = float(model.anchor.mean())
    rate = model.successes * (reference / model.anchor) ** model.elasticity / reference
    return Belief(
        log_rate=np.log(rate + 1e-100) - model.variance / 2,
        log_rate_sd=np.sqrt(model.variance),
        reference=reference,
        elasticity=model.elasticity,
        noise_sd=float(np.sqrt(model.noise.mean())),
        shared_sd=model.constants.success_noise,
        success_size=model.success_size,
    )


def difference(model: Model, amounts: Floats, other: Floats) -> tuple[float, float]:
    """The mean and standard deviation of what `amounts` bring over `other`, summed over any periods."""
    first, second = (_over_days(model, _moments(model, each)) for each in np.broadcast_arrays(amounts, other))

    def change(of_first: Floats | float, of_second: Floats | float) -> Floats:
        changes = first.mean * of_first - second.mean * of_second
        return changes.reshape(-1, len(model.level)).sum(0)

    gains, bends = change(1, 1), change(first.distance, second.distance)
    delivery = change(np.sqrt(first.delivery_variance), np.sqrt(second.delivery_variance))
    own = gains**2 @ model.variance + bends**2 @ model.saturation_variance + delivery @ delivery
    own += UNSEEN_SD**2 * (change(first.unseen, second.unseen) ** 2).sum()
    shared = gains.sum() ** 2 * model.shared_variance.mean()
    shared += (model.constants.account_saturation_sd * bends.sum()) ** 2
    return float(gains.sum()), float(np.sqrt(own + shared))


def _no_worse_than_seen(predict: Callable[[Floats], Forecast], model: Model, amounts: Floats) -> Forecast:
    """However little is known of larger amounts, they bring no less than those that were seen."""
    whole, known = predict(amounts), np.minimum(amounts, np.maximum(model.most_seen, model.anchor))
    if (known == amounts).all():
        return whole
    floor = predict(known)
    rows, total = (
        replace(ranges, low=np.maximum(ranges.low, least.low))
        for ranges, least in ((whole.rows, floor.rows), (whole.total, floor.total))
    )
    return Forecast(whole.spend, rows, total)


def mean_outcome(model: Model, amounts: Floats) -> tuple[Floats, Floats]:
    """Each row's expected spend and successes in an average period."""
    moments = _over_days(model, _moments(model, amounts))
    return moments.spend, moments.mean


def _expected(model: Model, amounts: Floats) -> Forecast:
    moments = _over_days(model, _moments(model, amounts))
    (own, total), mean = _variances(model, moments, 0, 0), moments.mean
    return Forecast(moments.spend, rate_ranges(mean, np.sqrt(own)), rate_ranges(mean.sum(-1), np.sqrt(total)))


def _counted(model: Model, periods: float, spent: bool, amounts: Floats) -> Forecast:
    c, moments = model.constants, _moments(model, amounts, spent)
    if not spent:
        moments = _over_days(model, moments, int(np.ceil(periods)))
    days = periods * model.period_days
    swings = 1 + days / max(WEEK, model.period_days)  # since the results that place the rate, and from now on
    shared_noise = c.success_noise**2 / days + swings * model.shared_swing.mean()
    own, total = _variances(model, moments, model.noise / periods + swings * model.swing, shared_noise)
    mean = moments.mean * periods
    return Forecast(
        moments.spend * periods,
        count_ranges(mean, np.expm1(own), model.success_size),
        count_ranges(mean.sum(-1), np.expm1(total), model.success_size),
    )


def _moments(model: Model, amounts: Floats, spent: bool = False) -> Moments:
    if spent:
        spend, mean, delivery_variance = amounts, successes_given_spend(model, amounts), 0 * amounts
    else:
        spends, chances = model.spends(amounts)
        successes = model.response(spends)
        spend, mean = weighted_sum(chances, spends), weighted_sum(chances, successes)
        delivery_variance = ratio(weighted_sum(chances, (successes - mean) ** 2), mean**2)
    most, least = np.maximum(model.most_seen, model.anchor), np.minimum(model.least_seen, model.anchor)
    unseen = np.log(np.maximum(np.maximum(spend / most, least / (spend + model.knee + TINY)), 1))
    return Moments(spend, mean, model.position(spend) - model.centre, unseen, delivery_variance)


def _over_days(model: Model, moments: Moments, days: int = WEEK) -> Moments:
    """From a full day to the mean of the next days."""
    part = model.delivered(moments.spend)[:days].mean(0)
    return moments._replace(spend=moments.spend * part, mean=moments.mean * part)


def _curve_variance(model: Model, moments: Moments) -> Floats:
    bend = model.saturation_variance * moments.distance**2
    return model.variance + bend + (UNSEEN_SD * moments.unseen) ** 2


def _variances(
    model: Model, moments: Moments, own_noise: Floats | float, shared_noise: float
) -> tuple[Floats, Floats]:
    """The log variance of each row, and that of the total, in which the rows' own errors average out."""
    own = _curve_variance(model, moments) + np.log1p(moments.delivery_variance) + own_noise
    shared, account_sd = model.shared_variance.mean() + shared_noise, model.constants.account_saturation_sd
    parts = ratio(moments.mean, moments.mean.sum(-1, keepdims=True))
    bend = (account_sd * (parts * moments.distance).sum(-1)) ** 2
    bend += (UNSEEN_SD * (parts * moments.unseen).sum(-1)) ** 2
    own = np.minimum(own, WEEK)
    return own + shared, np.log1p((parts**2 * np.expm1(own)).sum(-1)) + shared + bend
