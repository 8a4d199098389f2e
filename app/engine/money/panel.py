"""An account's results as the model reads them. Arrays are periods × rows unless marked."""

import numpy as np

from app.engine import constants
from app.engine.counts import clicks_before
from app.engine.observations import Observations
from app.records.arrays import Floats

TINY = 1e-12
WEEK = 7
LARGEST_LOG = 7  # log amounts and log variances are cut off here, so that nothing overflows


class Panel:
    """Amounts are per planned period of usual demand: they are divided by the period's length and lift.

    Args:
        counts: The successes, scaled to scatter like a count.
        reported: The part of them that has been reported; 0 where they are set aside.
    """

    def __init__(self, observations: Observations, counts: Floats, reported: Floats) -> None:
        lengths, trials = observations.period_lengths, observations.trials
        self.period_days = observations.period_days  # in a planned period
        self.ages = observations.period_ages * self.period_days  # periods, in days
        self.days = lengths * self.period_days  # periods
        self.lifts = observations.period_lifts  # periods
        self.paid, self.ran = observations.exposure, observations.exposure > 0  # in each whole period
        self.days_run = self.days @ self.ran  # rows
        self.spend = self.paid / (lengths * self.lifts)[:, None]
        self.counts, self.reported, self.split_test = counts, reported, observations.split_test

        # The rest are NaN where they are not known.
        self.impressions = np.where(trials > 0, trials, np.nan) if trials.any() else None
        self.clicks = clicks_before(observations, counts)
        self.lost_share = observations.lost_share
        budgets = np.full(trials.shape, np.nan) if observations.budgets is None else observations.budgets
        budgets = budgets / lengths[:, None]
        if observations.levels is not None:
            # A budget that is known only as of now is taken to have held for the last few days.
            is_recent = (self.ages < constants.SHORT_DAYS)[:, None]
            budgets = np.where(is_recent & np.isnan(budgets[-1]), observations.levels, budgets)
        self.budgets = budgets / self.lifts[:, None]

    def memory(self, days: float) -> Floats:
        """Periods × 1: weights that fall exponentially with a period's age."""
        return np.exp(-self.ages / days)[:, None]

    def kernel(self, days: float) -> Floats:
        """Periods × periods: the weights of a two-sided exponential smoother."""
        return np.exp(-np.abs(self.ages[:, None] - self.ages) / max(days, self.period_days))
