"""What is believed about an account, and what it expects of given amounts.

Amounts are rows, or anything × rows, per planned period.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from app.engine import constants
from app.engine.assessment import Belief, Forecast, Ranges, count_ranges, rate_ranges
from app.engine.constants import LARGEST_LOG, TINY, WEEK
from app.engine.money.curves import Curves
from app.engine.money.delivery import Delivery
from app.engine.numerics import normal_chance_of_best, ratio, weighted_sum
from app.records.arrays import Flags, Floats


class Moments(NamedTuple):
    """Each row's outcome in one period, without noise."""

    spend: Floats
    mean: Floats
    distance: Floats  # the x of the curve, from where it is best known
    unseen: Floats  # the e-folds beyond the spend that was seen
    delivery_variance: Floats  # from not knowing how much will be spent, over the squared mean


@dataclass(frozen=True, eq=False)
class Model(Curves, Delivery):
    """All that plans and forecasts need, with no results in it. Arrays are rows."""

    level: Floats  # the budget if it is known, and otherwise `recent_spend`
    changed: Floats  # one for a budget that was just changed, fading to zero within days
    days_run: Floats
    least_seen: Floats  # the range of spend that the curve rests on; zero for a row that never ran
    most_seen: Floats
    worth: Floats  # of one success
    period_days: float
    success_size: float = 1.0  # as in `Belief`

    @property
    def held(self) -> Flags:
        """Whether demand, not budget, most likely limits the row."""
        return self.chance_of_spending(self.level) < 1 / 2

    def lifted(self, lift: float) -> Self:
        """The same account in a period with so many times the usual demand."""
        return self._stretched(lift, successes=self.successes * lift ** (1 + self.event_gain))

    def shortened(self, part: float) -> Self:
        """The same account in a part of a planned period, such as a week that the end date cuts short."""
        scaled = {name: getattr(self, name) * part for name in ("successes", "level", "period_days")}
        return self._stretched(part, **scaled, noise=self.noise / part)

    def _stretched(self, factor: float, **others: Any) -> Self:
        amounts = ("anchor", "knee", "ceilings", "weekday_ceilings", "least_seen", "most_seen")
        return replace(self, **{name: getattr(self, name) * factor for name in amounts}, **others)

    def adjusted(self) -> Self:
        """The same account, with each row's successes counted at their worth."""
        return replace(self, successes=self.successes * self.worth, worth=np.ones(self.worth.shape))

    def moments(self, amounts: Floats, days: int | None = WEEK) -> Moments:
        """The outcome of these budgets in the mean of the next days or, with None, on a full day."""
        spends, chances = self.spends(amounts)
        successes = spends * self.rate(spends)
        spend, mean = weighted_sum(chances, spends), weighted_sum(chances, successes)
        delivery_variance = ratio(weighted_sum(chances, (successes - mean) ** 2), mean**2)
        part = (self.room(spend)[:days] ** (1 / self.constants.quiet_sharpness)).mean(0) if days else 1
        return Moments(spend * part, mean * part, *self._distances(spend), delivery_variance)

    def means(self, amounts: Floats) -> tuple[Floats, Floats]:
        """Each row's mean spend and mean successes in an average period."""
        moments = self.moments(amounts)
        return moments.spend, moments.mean

    def expected(self, amounts: Floats) -> Forecast:
        """The expected successes of an average period, with 80% ranges for that expectation."""

        def predict(amounts: Floats) -> Forecast:
            moments = self.moments(amounts)
            own, total = map(np.sqrt, self._variances(moments, 0, 0))
            rows = rate_ranges(moments.mean, own)
            return Forecast(moments.spend, rows, rate_ranges(moments.mean.sum(-1), total))

        return self._no_worse_than_seen(predict, amounts)

    def forecast(self, amounts: Floats, periods: float = 1, *, spent: bool = False) -> Forecast:
        """The successes that will be counted over the next periods. With `spent`, the amounts are spend."""
        days = periods * self.period_days
        swings = 1 + days / max(WEEK, self.period_days)  # since the results that place the rate, and from now
        own_noise = self.noise / periods + swings * self.swing
        shared_noise = self.constants.success_noise**2 / days + swings * self.shared_swing

        def predict(amounts: Floats) -> Forecast:
            if spent:
                given = self.successes_given_spend(amounts)
                moments = Moments(amounts, given, *self._distances(amounts), 0 * amounts)
            else:
                moments = self.moments(amounts, int(np.ceil(periods)))
            own, total = map(np.expm1, self._variances(moments, own_noise, shared_noise))
            mean, size = moments.mean * periods, self.success_size
            rows = count_ranges(mean, own, size)
            return Forecast(moments.spend * periods, rows, count_ranges(mean.sum(-1), total, size))

        return self._no_worse_than_seen(predict, amounts)

    def rates(self, amounts: Floats) -> Ranges:
        """Each row's successes per spend. A row given nothing is quoted at its anchor."""
        moments = self.moments(np.where(amounts > 0, amounts, self.anchor), None)
        return rate_ranges(ratio(moments.mean, moments.spend), np.sqrt(self._curve_variance(moments)))

    def marginal_rates(self, spend: Floats) -> Floats:
        """The successes from one more unit spent. A row that spends nothing is quoted at its anchor."""
        return self.slope(np.where(spend > 0, spend, self.anchor))

    def marginal_returns(self, amounts: Floats) -> Floats:
        """Each row's successes from one more unit of budget, allowing for the chance that it goes unspent."""
        return self.fill * self.slope(self.fill * amounts) * self.chance_over_a_week(amounts)

    def difference(self, amounts: Floats, other: Floats) -> tuple[float, float]:
        """The mean and standard deviation of what `amounts` bring over `other`, summed over any periods."""
        first, second = map(self.moments, np.broadcast_arrays(amounts, other))

        def change(of_first: Floats | float, of_second: Floats | float) -> Floats:
            changes = first.mean * of_first - second.mean * of_second
            return changes.reshape(-1, len(self.level)).sum(0)

        gains, bends = change(1, 1), change(first.distance, second.distance)
        delivery = change(np.sqrt(first.delivery_variance), np.sqrt(second.delivery_variance))
        own = gains**2 @ self.variance + bends**2 @ self.saturation_variance + delivery @ delivery
        own += constants.UNSEEN_SD**2 * (change(first.unseen, second.unseen) ** 2).sum()
        shared = gains.sum() ** 2 * self.shared_variance
        shared += (self.constants.account_saturation_sd * bends.sum()) ** 2
        return float(gains.sum()), float(np.sqrt(own + shared))

    def chance_of_best(self, active: Flags) -> Floats:
        """The chance that each row has the most successes per spend in the coming weeks, at its anchor."""
        variance = self.variance + self.constants.month_sd**2
        log_rate = np.log(self.worth * self.successes / self.anchor + 1e-300) - variance / 2
        return normal_chance_of_best(log_rate, np.sqrt(variance), active)

    def as_belief(self) -> Belief:
        """The curves as power laws without ceilings, in the form that every method shares."""
        reference, elasticity = float(self.anchor.mean()), self.elasticity(self.anchor)
        rate = self.successes * (reference / self.anchor) ** elasticity / reference
        log_rate, shared_sd = np.log(rate + 1e-100) - self.variance / 2, self.constants.success_noise
        sd, noise_sd = np.sqrt(self.variance), self.noise**0.5
        return Belief(log_rate, sd, reference, elasticity, noise_sd, shared_sd, self.success_size)

    def _no_worse_than_seen(self, predict: Callable[[Floats], Forecast], amounts: Floats) -> Forecast:
        """However little is known of larger amounts, they bring no less than those that were seen."""
        whole, known = predict(amounts), np.minimum(amounts, np.maximum(self.most_seen, self.anchor))
        floor = whole if (known == amounts).all() else predict(known)
        rows = replace(whole.rows, low=np.maximum(whole.rows.low, floor.rows.low))
        total = replace(whole.total, low=np.maximum(whole.total.low, floor.total.low))
        return Forecast(whole.spend, rows, total)

    def _distances(self, spend: Floats) -> tuple[Floats, Floats]:
        """The `distance` and `unseen` of `Moments`."""
        most, least = np.maximum(self.most_seen, self.anchor), np.minimum(self.least_seen, self.anchor)
        unseen = np.log(np.maximum(np.maximum(spend / most, least / (spend + self.knee + TINY)), 1))
        return self.position(spend) - self.centre, unseen

    def _curve_variance(self, moments: Moments) -> Floats:
        bend = self.saturation_variance * moments.distance**2
        return self.variance + bend + (constants.UNSEEN_SD * moments.unseen) ** 2

    def _variances(self, moments: Moments, own_noise: float, shared_noise: float) -> tuple[Floats, Floats]:
        """The log variance of each row, and that of the total, in which the rows' own errors average out."""
        own = self._curve_variance(moments) + np.log1p(moments.delivery_variance) + own_noise
        own, shared = np.minimum(own, LARGEST_LOG), self.shared_variance + shared_noise
        parts = ratio(moments.mean, moments.mean.sum(-1, keepdims=True))
        bend = (self.constants.account_saturation_sd * (parts * moments.distance).sum(-1)) ** 2
        bend += (constants.UNSEEN_SD * (parts * moments.unseen).sum(-1)) ** 2
        return own + shared, np.log1p((parts**2 * np.expm1(own)).sum(-1)) + shared + bend
