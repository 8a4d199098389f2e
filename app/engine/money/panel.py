"""An account's results as the model reads them, and the array helpers that all its parts use.

Arrays are periods × rows. Any axes between the two hold separate accounts, as in a simulation.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from app.records.arrays import Flags, Floats

TINY = 1e-12
WEEK = 7


@dataclass(frozen=True, eq=False)
class Panel:
    """Amounts are per planned period of usual demand: they are divided by the period's length and lift."""

    ages: Floats  # periods: the days from each one's end to the latest's end
    days: Floats  # periods: each one's length in days
    lifts: Floats  # periods: the announced demand over the usual
    period_days: float  # in a planned period
    spend: Floats
    budgets: Floats  # NaN where not known
    counts: Floats  # successes, scaled to scatter like a count
    reported: Floats  # the part of the successes that has been reported; 0 where they are set aside
    impressions: Floats | None = None  # NaN where not known, as are the next two
    clicks: Floats | None = None
    lost_share: Floats | None = None  # of impressions, for lack of budget
    split_test: bool = False

    @cached_property
    def ran(self) -> Flags:
        return self.spend > 0

    @cached_property
    def paid(self) -> Floats:
        """What was really spent in each whole period."""
        return self.spend * self.by_period(self.lifts * self.days / self.period_days)

    @property
    def days_run(self) -> Floats:
        return weighted_sum(self.by_period(self.days), self.ran)

    def by_period(self, values: ArrayLike) -> Floats:
        """Shape one value for each period to broadcast against the results."""
        return leading(values, self.spend[0])

    def memory(self, days: float) -> Floats:
        """Weights that fall exponentially with a period's age."""
        return np.exp(-self.by_period(self.ages) / days)

    def kernel(self, days: float) -> Floats:
        """Periods × periods: the weights of a two-sided exponential smoother."""
        return np.exp(-np.abs(self.ages[:, None] - self.ages) / max(days, self.period_days))


def leading(values: ArrayLike, like: Floats) -> Floats:
    """Shape a grid of values as a new first axis in front of an array's own."""
    return np.reshape(values, np.shape(values) + (1,) * like.ndim)


def matrix_times(matrix: Floats, values: Floats | Flags) -> Floats:
    """Multiply the first axis of the values by a matrix."""
    return (matrix @ values.reshape(len(values), -1)).reshape(len(matrix), *values.shape[1:])


def weighted_sum(weights: Floats | Flags, values: Floats | Flags) -> Floats:
    """Sum over the first axis."""
    return np.einsum("t...,t...->...", weights, values, dtype=float)


def sum_of_rows(values: Floats | Flags) -> Floats:
    return np.einsum("...r->...", values, dtype=float)[..., None]


def mean_of_rows(values: Floats, weights: Floats | Flags) -> Floats:
    return ratio(sum_of_rows(values * weights), sum_of_rows(weights))


def ratio(top: Floats, bottom: Floats) -> Floats:
    """Divide, and give zero where the bottom is zero."""
    return top / np.where(bottom > 0, bottom, np.inf)


def normalised(log_weights: Floats) -> Floats:
    """The softmax over the first axis."""
    weights = np.exp(log_weights - log_weights.max(0))
    return weights / weights.sum(0)
