"""Results of any goal as counts of rare events, which is what both adaptive methods model.

Revenue and high rates scatter more or less than a Poisson count. Dividing by their dispersion, the
variance over the mean, evens that out (quasi-Poisson). Arrays are periods × ads.
"""

from dataclasses import dataclass

import numpy as np

from app.engine.observations import Observations
from app.records.arrays import Floats

MOST_BYPASSED = 0.2  # clicks or orders are ignored if more than this part of the successes had none
HIGHEST_RATE = 0.95
REVENUE_DISPERSION = 3.0  # successes that scatter more than this are money, even if nobody said so
ORDERS_PER_RESULT = 10  # a first guess, where no result is zero
USUAL_NOISE = 0.15**2  # of an ad's rate in one period; scatter beyond it is put down to the size of orders
OUTLIER_SDS = 4.0  # revenue further above the ad's usual holds an outlying order
PRIOR_COUNT = 3.0  # an ad's own rate needs this many to outweigh the campaign's
GUESS_WEIGHT = 2.0  # how many results the first guess at the dispersion is worth
ROUNDS = 4  # of trimming and estimating; each finds the outliers that a larger one hid


@dataclass(frozen=True, eq=False)
class Counts:
    events: Floats  # the successes, scaled; or the orders, where revenue comes with them
    unit: float = 1.0  # the successes that one of `revenue`, or else of `events`, stands for
    success_size: float = 1.0  # as in `Belief`
    revenue: Floats | None = None  # scaled, where `events` are orders


def as_counts(observations: Observations, exposure: Floats) -> Counts:
    successes = _credited(observations.successes, exposure)
    if not successes.any():
        return Counts(successes)
    if (orders := _orders(observations, successes)) is not None:
        order_value = float(successes.sum() / orders.sum())
        unit = _dispersion(orders, successes, order_value)
        return Counts(orders, unit, order_value + unit, _winsorised(orders, successes, unit))
    if unit := _revenue_dispersion(observations, exposure, successes):
        return Counts(_winsorised(exposure, successes, unit), unit, unit)
    unit = _binomial_dispersion(observations)
    return Counts(successes / unit, unit, unit)


def clicks_before(observations: Observations, events: Floats) -> Floats | None:
    """The clicks, NaN where not known, if most of the events pass through them."""
    clicks = observations.clicks
    if clicks is None or not np.nansum(clicks):
        return None
    if events[events >= clicks].sum() > MOST_BYPASSED * events.sum():
        return None
    return np.maximum(clicks, events)


def _credited(successes: Floats, exposure: Floats) -> Floats:
    """Successes on no budget came late, so they go to the last period in which the ad had some."""
    if not successes[exposure == 0].any():
        return successes
    periods, ads = np.indices(exposure.shape)
    latest = np.maximum.accumulate(np.where(exposure > 0, periods, 0))
    moved = np.zeros(exposure.shape)
    np.add.at(moved, (latest, ads), successes)
    return moved * (exposure > 0)


def _binomial_dispersion(observations: Observations) -> float:
    """Successes at a rate of p scatter by only 1 - p of what rare events would."""
    if observations.spend is not None:
        return 1.0
    rate = float(observations.successes.sum() / observations.trials.sum())
    return 1 - min(rate, HIGHEST_RATE) if rate <= 1 else 1.0


def _revenue_dispersion(observations: Observations, exposure: Floats, successes: Floats) -> float:
    """Zero unless the successes are money."""
    if not (observations.is_revenue or _could_be_money(observations, successes)):
        return 0.0
    has_zeros = (successes[exposure > 0] == 0).mean() > 1 / ORDERS_PER_RESULT
    typical = float(np.median(successes[successes > 0]))
    dispersion = _dispersion(exposure, successes, typical if has_zeros else typical / ORDERS_PER_RESULT)
    return dispersion if observations.is_revenue or dispersion > REVENUE_DISPERSION else 0.0


def _could_be_money(observations: Observations, successes: Floats) -> bool:
    """Amounts of money are rarely small. They have cents, outnumber the clicks, or are all or nothing."""
    some = successes[successes > 0]
    if observations.spend is None or np.quantile(some, 0.1) <= 2 * REVENUE_DISPERSION:
        return False
    clicks = 0 if observations.clicks is None else np.nansum(observations.clicks)
    has_cents = not np.allclose(some, some.round(), rtol=1e-9)
    return bool(has_cents or 0 < clicks < some.sum() or len(some) < np.count_nonzero(observations.spend))


def _orders(observations: Observations, revenue: Floats) -> Floats | None:
    """The orders, with gaps filled at the usual value, if most revenue comes with them."""
    if observations.orders is None or not observations.is_revenue:
        return None
    orders = _credited(np.nan_to_num(observations.orders), observations.exposure)
    bypassed = (orders == 0) & (revenue > 0)
    if revenue[bypassed].sum() > MOST_BYPASSED * revenue.sum():
        return None
    return np.where(bypassed, revenue * orders.sum() / revenue.sum(), orders)


def _dispersion(exposure: Floats, revenue: Floats, guess: float) -> float:
    """Pearson's estimate of the variance of revenue over its mean, outlying orders aside."""
    ran = exposure > 0
    freedom = ran.sum() - ran.any(0).sum()
    dispersion, trimmed = float(np.median(revenue[revenue > 0])), revenue
    for _ in range(ROUNDS):
        trimmed = np.minimum(revenue, _highest(_usual(exposure, trimmed, dispersion), dispersion))
        usual = _usual(exposure, trimmed, dispersion)[ran]
        scatter = ((trimmed[ran] - usual) ** 2 / usual).sum() * (freedom > 0)
        from_orders = max(scatter - USUAL_NOISE * usual.sum(), scatter / 4)
        dispersion = float((from_orders + GUESS_WEIGHT * guess) / (freedom + GUESS_WEIGHT))
    return dispersion


def _winsorised(exposure: Floats, revenue: Floats, dispersion: float) -> Floats:
    """Revenue as a count. An outlying order's excess is spread over all ads, since any might have won it."""
    trimmed = revenue
    for _ in range(ROUNDS):
        trimmed = np.minimum(revenue, _highest(_usual(exposure, trimmed, dispersion), dispersion))
    return trimmed * (revenue.sum() / trimmed.sum() / dispersion)


def _usual(exposure: Floats, revenue: Floats, dispersion: float) -> Floats:
    prior = PRIOR_COUNT * dispersion
    return exposure * ((prior + revenue.sum(0)) / (prior * exposure.sum() / revenue.sum() + exposure.sum(0)))


def _highest(usual: Floats, dispersion: float) -> Floats:
    return usual + OUTLIER_SDS * np.sqrt(usual * (dispersion + USUAL_NOISE * usual)) + dispersion
