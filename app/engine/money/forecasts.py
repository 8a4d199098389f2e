"""What a model expects of given amounts. Amounts are rows, or anything × rows, per planned period."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from app.engine.assessment import Belief, Ranges
from app.engine.best import normal_chance_of_best
from app.engine.forecast import count_ranges, rate_ranges
from app.engine.money.model import Model
from app.engine.money.panel import TINY, along_first, ratio
from app.records.arrays import Flags, Floats

PARTS = np.linspace(0, 1, 25)  # of an amount: the spends over which demand is integrated
ROW_NOISE = 0.2**2  # one row on one day, beyond counting noise
DAY_NOISE = 0.15**2  # all rows together on one day
SHARED_ELASTICITY_SD = 0.08  # the error that all curves have in common
BEST_DAYS = 28  # of drift, in the chance of being best
UNSEEN_SD = 0.2  # for each e-fold beyond the spend that was seen: the curve's very shape may be wrong


@dataclass(frozen=True, eq=False)
class Forecast:
    spend: Floats  # rows
    rows: Ranges  # of successes
    total: Ranges


class Moments(NamedTuple):
    """Of each row's successes in one period, without noise."""

    spend: Floats
    mean: Floats
    distance: Floats  # the log of the spend over the anchor
    unseen: Floats  # the e-folds beyond the spend that was seen
    delivery_variance: Floats  # from not knowing how much will be spent, over the squared mean


def expected(model: Model, amounts: Floats) -> Forecast:
    """One period's expected successes, with 80% ranges for that expectation."""
    return _no_worse_than_seen(partial(_expected, model), model, amounts)


def forecast(model: Model, amounts: Floats, periods: int = 1, *, spent: bool = False) -> Forecast:
    """The successes that will be counted over so many periods. With `spent`, the amounts are sure to be."""
    return _no_worse_than_seen(partial(_counted, model, periods, spent), model, amounts)


def rates(model: Model, amounts: Floats) -> Ranges:
    """Each row's successes per spend. A row given nothing is quoted at its anchor."""
    moments = _moments(model, np.where(amounts > 0, amounts, model.anchor))
    return rate_ranges(ratio(moments.mean, moments.spend), np.sqrt(_curve_variance(model, moments)))


def marginal_returns(model: Model, amounts: Floats) -> Floats:
    """Each row's successes from one more unit of budget, allowing for the chance that it goes unspent."""
    return model.slope(amounts) * model.chance_of_spending(amounts)


def chance_of_best(model: Model, active: Flags) -> Floats:
    """That each row will have the most successes per spend in the coming weeks, at its present spend."""
    variance = model.variance + model.drift * BEST_DAYS / model.period_days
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
        noise_sd=ROW_NOISE**0.5,
        shared_sd=DAY_NOISE**0.5,
        success_size=model.success_size,
    )


def difference(model: Model, amounts: Floats, other: Floats) -> tuple[float, float]:
    """The mean and standard deviation of what `amounts` bring over `other`, summed over any periods."""
    first, second = (_moments(model, each) for each in np.broadcast_arrays(amounts, other))

    def change(of_first: Floats | float, of_second: Floats | float) -> Floats:
        return (first.mean * of_first - second.mean * of_second).reshape(-1, len(model.level)).sum(0)

    gains, bends = change(1, 1), change(first.distance, second.distance)
    delivery = change(np.sqrt(first.delivery_variance), np.sqrt(second.delivery_variance))
    own = gains**2 @ model.variance + bends**2 @ model.elasticity_variance + delivery @ delivery
    own += UNSEEN_SD**2 * (change(first.unseen, second.unseen) ** 2).sum()
    shared = gains.sum() ** 2 * model.shared_variance.item() + (SHARED_ELASTICITY_SD * bends.sum()) ** 2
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


def _expected(model: Model, amounts: Floats) -> Forecast:
    moments = _moments(model, amounts)
    own, shared, total = _variances(model, moments, 0, 0)
    return Forecast(
        moments.spend,
        rate_ranges(moments.mean, np.sqrt(own + shared)),
        rate_ranges(moments.mean.sum(-1), np.sqrt(total)),
    )


def _counted(model: Model, periods: int, spent: bool, amounts: Floats) -> Forecast:
    moments = _moments(model, amounts, spent)
    days = periods * model.period_days
    own, shared, total = _variances(
        model,
        moments,
        ROW_NOISE / days + model.drift * periods / 3,
        DAY_NOISE / days + model.shared_drift.item() * (periods + 3 / model.period_days) / 2,
    )
    mean = moments.mean * periods
    clumping = (model.dispersion - 1) * model.success_size * mean  # a variance
    return Forecast(
        moments.spend * periods,
        count_ranges(mean, np.expm1(own + shared) + ratio(clumping, mean**2), model.success_size),
        count_ranges(
            mean.sum(-1), np.expm1(total) + ratio(clumping.sum(-1), mean.sum(-1) ** 2), model.success_size
        ),
    )


def _moments(model: Model, amounts: Floats, spent: bool = False) -> Moments:
    spends = along_first(PARTS[-1:] if spent else PARTS, amounts.ndim) * amounts
    beyond = model.chance_of_spending((spends[1:] + spends[:-1]) / 2)
    chances = -np.diff(beyond, axis=0, prepend=1, append=0)
    successes = model.response(spends)
    spend, mean = (chances * spends).sum(0), (chances * successes).sum(0)
    distance = np.log(spend / model.anchor + TINY).clip(-3, None)
    most, least = np.maximum(model.most_seen, model.anchor), np.minimum(model.least_seen, model.anchor)
    unseen = np.log(np.maximum(np.maximum(spend / most, least / (spend + 0.1 * least + TINY)), 1))
    return Moments(spend, mean, distance, unseen, ratio((chances * (successes - mean) ** 2).sum(0), mean**2))


def _curve_variance(model: Model, moments: Moments) -> Floats:
    return (
        model.variance + model.elasticity_variance * moments.distance**2 + (UNSEEN_SD * moments.unseen) ** 2
    )


def _variances(
    model: Model, moments: Moments, own_noise: Floats | float, shared_noise: float
) -> tuple[Floats, Floats, Floats]:
    """Log variances: each row's own, what it shares with the others, and that of the total."""
    own = _curve_variance(model, moments) + np.log1p(moments.delivery_variance) + own_noise
    level = model.shared_variance.item() + shared_noise
    parts = ratio(moments.mean, moments.mean.sum(-1, keepdims=True))
    bend = (SHARED_ELASTICITY_SD * (parts * moments.distance).sum(-1)) ** 2
    bend += (UNSEEN_SD * (parts * moments.unseen).sum(-1)) ** 2
    total = np.log1p((parts**2 * np.expm1(own)).sum(-1)) + level + bend
    return own, level + (SHARED_ELASTICITY_SD * moments.distance) ** 2, total
