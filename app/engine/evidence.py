"""Results of any goal, discounted by age and summed to successes out of trials for the classic methods.

Money has no trials of its own. It is cut into pieces so small that each is very unlikely to bring a
success. The Beta distribution is then the Gamma that suits a count per spend, whatever the currency.
"""

from dataclasses import dataclass

import numpy as np

from app.engine.observations import Choice, Observations
from app.records.arrays import Flags, Floats
from app.records.settings import Discount

PIECES_PER_SUCCESS = 1e7  # of money, at the campaign's own rate
USUAL_ORDER_VARIANCE = 1.0  # of one order's value, as a multiple of the mean squared
USUAL_ORDER_WEIGHT = 4  # how many results that assumption is worth


@dataclass(frozen=True, eq=False)
class Evidence:
    """Totals for each ad. Ads are the last axis, and any axes before it hold separate campaigns."""

    successes: Floats
    trials: Floats
    active: Flags
    prior: tuple[float, float]
    unit: Floats | float = 1.0  # turns successes per trial back into the goal's own rate
    success_size: float = 1.0  # the revenue that counts as one success

    @property
    def alpha(self) -> Floats:
        return self.prior[0] + self.successes

    @property
    def beta(self) -> Floats:
        return self.prior[1] + (self.trials - self.successes)

    @property
    def tested(self) -> Flags:
        """The active ads that have results."""
        return self.active & (self.trials > 0)

    @property
    def rates(self) -> Floats:
        return self.successes / np.where(self.trials > 0, self.trials, 1)


def gather(observations: Observations, choice: Choice) -> Evidence:
    """Add up the periods, each with the weight that the choice's discount gives it.

    The results may have axes for separate campaigns between those for periods and for ads.
    """
    periods = len(observations.successes)
    ages = np.arange(periods, dtype=np.float64)[::-1] if observations.ages is None else observations.ages
    weights = discount_weights(ages, choice.discount, choice.cutoff, choice.cut_level)
    size = revenue_size(observations) if observations.is_revenue else 1.0
    exposure = np.einsum("p,p...", weights, observations.exposure)
    successes = np.einsum("p,p...", weights / size, observations.successes) * (exposure > 0)
    active = np.broadcast_to(choice.active, exposure.shape)
    if observations.spend is None and not observations.is_revenue and (successes <= exposure)[active].all():
        return Evidence(successes, np.maximum(exposure, successes), active, choice.prior)
    return _in_pieces(successes, exposure, active, choice.prior[0], size)


def _in_pieces(successes: Floats, exposure: Floats, active: Flags, prior: float, size: float) -> Evidence:
    """Every ad starts with `prior` successes, on the exposure that they cost across the campaign."""
    counted = active & (exposure > 0)
    total = (exposure * counted).sum(-1, keepdims=True)
    expected = np.maximum(((successes + prior) * counted).sum(-1, keepdims=True), prior)
    pieces = PIECES_PER_SUCCESS * expected / np.where(total > 0, total, 1)
    trials = np.maximum(exposure * pieces, successes)
    return Evidence(successes, trials, active, (prior, prior * PIECES_PER_SUCCESS), pieces * size, size)


def revenue_size(observations: Observations) -> float:
    """The variance of revenue over its mean: dividing by it leaves something as noisy as a count."""
    revenue = observations.successes
    if not revenue.any():
        return 1.0
    if observations.orders is not None and (known := (observations.orders > 0) & (revenue > 0)).any():
        return _size_from_orders(revenue[known], observations.orders[known])
    return _size_from_scatter(revenue, observations.exposure)


def _size_from_orders(revenue: Floats, orders: Floats) -> float:
    mean = revenue.sum() / orders.sum()
    scatter = ((revenue / mean - orders) ** 2 / np.maximum(orders, 1)).sum()
    variance = (scatter + USUAL_ORDER_WEIGHT * USUAL_ORDER_VARIANCE) / (len(orders) - 1 + USUAL_ORDER_WEIGHT)
    return float(mean * (1 + variance))


def _size_from_scatter(revenue: Floats, exposure: Floats) -> float:
    """Pearson's dispersion around each ad's own rate, starting from the smallest revenue as one order."""
    totals = exposure.sum(0)
    expected = exposure * revenue.sum(0) / np.where(totals > 0, totals, 1)
    cells = expected > 0
    scatter = ((revenue - expected)[cells] ** 2 / expected[cells]).sum()
    return float((scatter + revenue[revenue > 0].min()) / (cells.sum() - cells.any(0).sum() + 1))


# The power of age / cutoff with which the weight falls from one to the cut level.
POWERS = {Discount.LINEAR: 1.0, Discount.DEGRESSIVE: 0.5, Discount.PROGRESSIVE: 2.0}


def discount_weights(ages: Floats, discount: Discount, cutoff: int, cut_level: float) -> Floats:
    """A weight for each age. The latest period has age zero."""
    if discount is Discount.NONE:
        return np.ones(len(ages))
    fall = (1 - cut_level) * (ages / cutoff) ** POWERS[discount] if discount in POWERS else 0.0
    return np.where(ages < cutoff, 1 - fall, 0.0)
