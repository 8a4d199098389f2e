"""An account's results as the model reads them, and the sums and averages that all its parts use.

Arrays are periods × rows. Any axes between the two hold separate accounts, as in a simulation.
"""

from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np

from app.records.arrays import Flags, Floats

TINY = 1e-12
WEEK = 7
CHOSEN_SPREAD = 0.25  # between rows' sizes, on the log scale
EXACT = 0.0002  # of the total


@dataclass(frozen=True, eq=False)
class Panel:
    ages: Floats  # periods: the days from each one's end to the latest's end
    lengths: Floats  # periods: in planned periods
    period_days: float  # in a planned period
    spend: Floats  # per planned period, as are budgets
    budgets: Floats  # NaN where not known
    counts: Floats  # successes, scaled to scatter like a count
    reported: Floats  # the part of the successes that has been reported; 0 where they are set aside
    impressions: Floats | None = None
    clicks: Floats | None = None
    lost_share: Floats | None = None  # of impressions, for lack of budget; NaN where not known

    @cached_property
    def ran(self) -> Flags:
        return self.spend > 0

    @cached_property
    def last_week(self) -> Flags:
        """Periods."""
        return self.ages < max(WEEK, self.period_days)

    @cached_property
    def usual_spend(self) -> Floats:
        """Rows: the mean while running. A row that never ran is like the others."""
        own = ratio(self.spend.sum(0), self.ran.sum(0))
        return np.where(own > 0, own, np.maximum(mean_of_rows(own, own > 0), TINY))

    @cached_property
    def first_spend(self) -> Floats:
        """Rows: the mean over the first periods in which each ran, before any plan can have moved it."""
        first = self.ran & (self.ran.cumsum(0) <= 4 * WEEK)
        return np.where(first.any(0), ratio((self.spend * first).sum(0), first.sum(0)), self.usual_spend)

    @cached_property
    def relative_spend(self) -> Floats:
        """Spend over the row's usual spend, and one where it did not run."""
        return np.where(self.ran, self.spend / self.usual_spend, 1)

    @cached_property
    def duration(self) -> Floats:
        """Each period's length where the row ran, and zero elsewhere."""
        return self.ran * self.by_period(self.lengths)

    @cached_property
    def exactness(self) -> Floats:
        """One where rows spend exactly what is set, as in a split test; zero where a platform paces them.

        The sign is that money moves between rows while the total stays the same to the cent.
        """
        spend = self.spend[-2 * WEEK :]
        if len(spend) < 2:
            return np.zeros((*spend.shape[1:-1], 1))
        steps, totals = np.diff(spend, axis=0), sum_of_rows(spend[1:] + spend[:-1])
        strays = ratio(np.abs(sum_of_rows(steps)), totals)
        stray = np.maximum(strays[-1], np.sort(strays, axis=0)[len(strays) * 2 // 3])
        moved = ratio(sum_of_rows(np.abs(steps)), totals) * (strays < EXACT)
        return 1.0 * ((stray < EXACT) & (moved.max(0) > 20 * EXACT))

    @cached_property
    def deliberateness(self) -> Floats:
        """From zero if the rows began with equal budgets, to one if somebody clearly chose their sizes."""
        spread = np.log(self.first_spend).std(-1, keepdims=True)
        return np.minimum(spread / CHOSEN_SPREAD, 1) * (1 - self.exactness)

    def by_period(self, values: Floats) -> Floats:
        """One value for each period, shaped to broadcast against the results."""
        return along_first(values, self.spend.ndim - 1)

    def discounts(self, days: float) -> Floats:
        return np.exp(-self.ages / days)

    def kernel(self, days: float) -> Floats:
        """Periods × periods: the weights of a two-sided exponential smoother."""
        return np.exp(-np.abs(self.ages[:, None] - self.ages) / max(days, 2 * self.period_days))


def along_first(values: Floats, axes: int) -> Floats:
    """The values with so many axes of length one added at the end."""
    return values.reshape(values.shape + (1,) * axes)


def weighted_sum(weights: Floats, values: Floats | Flags) -> Floats:
    """A matrix or vector times the first axis of the values."""
    return (weights @ values.reshape(len(values), prod(values.shape[1:]))).reshape(
        weights.shape[:-1] + values.shape[1:]
    )


def sum_of_rows(values: Floats | Flags) -> Floats:
    return np.einsum("...r->...", values, dtype=float)[..., None]


def mean_of_rows(values: Floats, weights: Floats | Flags) -> Floats:
    return ratio(sum_of_rows(values * weights), sum_of_rows(weights))


def ratio(top: Floats, bottom: Floats) -> Floats:
    """Zero where the bottom is."""
    return top / np.where(bottom > 0, bottom, np.inf)


def normalised(log_weights: Floats) -> Floats:
    """The softmax over the first axis."""
    weights = np.exp(log_weights - log_weights.max(0))
    return weights / weights.sum(0)


def pooled_prior(log_likelihood: Floats, priors: Floats, odds: Floats) -> Floats:
    """Each row's prior over a grid, given what the other rows say about the kind of account.

    Args:
        log_likelihood: Grid × rows.
        priors: Kinds of account × grid.
        odds: Of each kind, before any evidence.
    """
    priors = priors / priors.sum(1, keepdims=True)
    evidence = np.log(weighted_sum(priors, normalised(log_likelihood)))
    others = sum_of_rows(evidence) - evidence + along_first(np.log(odds), evidence.ndim - 1)
    return weighted_sum(priors.T, normalised(others))
