"""What is believed about an account: all that plans and forecasts need, with no results in it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit

from app.engine.money.constants import LONG_DAYS, RELEARNING_STEP, SHORT_DAYS, Constants
from app.engine.money.curves import estimate_curves
from app.engine.money.delivery import estimate_delivery, spend_at
from app.engine.money.panel import TINY, Panel, leading, ratio, weighted_sum
from app.records.arrays import Flags, Floats


@dataclass(frozen=True, eq=False)
class Model:
    """Arrays are rows, or one value for the account, unless marked. Amounts are per planned period.

    The fields from `anchor` to `event_gain` are those of `Curves`, and the next five those of `Delivery`.
    """

    level: Floats  # the budget if it is known, and otherwise `recent_spend`
    is_budget: Flags  # whether `level` is a known budget
    changed: Floats  # one for a budget that was just changed, fading to zero within days
    days_run: Floats
    least_seen: Floats  # the range of spend that the curve rests on; zero for a row that never ran
    most_seen: Floats
    worth: Floats  # of one success

    anchor: Floats
    successes: Floats
    variance: Floats
    knee: Floats
    saturation: Floats
    saturation_variance: Floats
    centre: Floats
    demand_part: Floats
    noise: Floats
    move: Floats
    shared_variance: Floats
    swing: Floats
    shared_swing: Floats
    event_gain: Floats

    recent_spend: Floats
    ceilings: Floats
    chances: Floats
    fill: Floats
    weekday_ceilings: Floats

    constants: Constants
    period_days: float = 1.0
    success_size: float = 1.0  # the counting variance per unit of success: 1 for counts, more for revenue

    @property
    def elasticity(self) -> Floats:
        """The percent more successes for one percent more spend, at the anchor."""
        return 1 - self.saturation * self.anchor / (self.anchor + self.knee)

    @property
    def held(self) -> Flags:
        """Whether demand, not budget, most likely limits the row."""
        return self.chance_of_spending(self.level) < 1 / 2

    @property
    def ceiling(self) -> Floats:
        """What a held row can spend on a full day. It is infinite for the others."""
        chances = self.chances * (self.ceilings < self.level * (1 + RELEARNING_STEP))
        return np.where(self.held, ratio(weighted_sum(chances, self.ceilings), chances.sum(0)), np.inf)

    def position(self, spend: Floats) -> Floats:
        """The x of the curve, from the anchor."""
        return np.log((spend + self.knee) / (self.anchor + self.knee))

    def response(self, spend: Floats) -> Floats:
        """The successes that this spend is expected to bring."""
        return self.successes / self.anchor * spend * np.exp(-self.saturation * self.position(spend))

    def slope(self, spend: Floats) -> Floats:
        """The successes that one more unit of spend is expected to bring."""
        elasticity = 1 - self.saturation * spend / (spend + self.knee)
        return self.successes / self.anchor * elasticity * np.exp(-self.saturation * self.position(spend))

    def spends(self, amounts: Floats) -> tuple[Floats, Floats]:
        """Ceilings × amounts: a full day's spend under each ceiling, and the chance of that ceiling."""
        aims, ceilings, chances = self._against_ceilings(amounts)
        spends = self.anchor * np.exp(spend_at(aims, ceilings, self.constants.sharpness))
        return spends * (amounts > 0), chances

    def chance_of_spending(self, amounts: Floats) -> Floats:
        """The chance that demand does not stop one more unit of budget from being spent."""
        aims, ceilings, chances = self._against_ceilings(amounts)
        return weighted_sum(chances, expit(self.constants.sharpness * (ceilings - aims)))

    def delivered(self, spend: Floats) -> Floats:
        """The next seven days × spend: the part of a full day's spend that each day reaches."""
        return self._room(spend) ** (1 / self.constants.quiet_sharpness)

    def chance_over_a_week(self, amounts: Floats) -> Floats:
        """`chance_of_spending`, as a mean over the weekdays on which the row runs: one budget serves all."""
        room = ratio(self._room(self.fill * amounts).sum(0), (self.weekday_ceilings > 0).sum(0))
        return self.chance_of_spending(amounts) * room

    def lifted(self, lift: float) -> Self:
        """The same account in a period with so many times the usual demand."""
        stretched = ("anchor", "knee", "ceilings", "weekday_ceilings", "least_seen", "most_seen")
        return replace(
            self,
            successes=self.successes * lift ** (1 + self.event_gain),
            **{name: getattr(self, name) * lift for name in stretched},
        )

    def adjusted(self) -> Self:
        """The same account, with each row's successes counted at their worth."""
        return replace(self, successes=self.successes * self.worth, worth=np.ones(self.worth.shape))

    def _room(self, spend: Floats) -> Floats:
        """The next seven days × spend: the chance that the weekday leaves room for more."""
        ceilings = np.expand_dims(self.weekday_ceilings, tuple(range(1, spend.ndim)))
        return (ceilings > 0) / (1 + (spend / (ceilings + TINY)) ** self.constants.quiet_sharpness)

    def _against_ceilings(self, amounts: Floats) -> tuple[Floats, Floats, Floats]:
        shape = (len(self.ceilings), *[1] * (amounts.ndim - self.level.ndim), *self.level.shape)
        aims = np.log(self.fill * amounts / self.anchor + TINY)
        return aims, np.log(self.ceilings / self.anchor).reshape(shape), self.chances.reshape(shape)


def fit_model(panel: Panel, levels: Floats, c: Constants) -> Model:
    """Fit a panel's counts. `levels` are the budgets that are set now, NaN where not known."""
    delivery = estimate_delivery(panel, c)
    seen = panel.spend[panel.ages < max(LONG_DAYS, panel.period_days)]
    # The last step is to the budget that is set now.
    budgets = np.concatenate([panel.budgets * panel.by_period(panel.lifts), levels[None]])
    steps = np.nan_to_num(np.abs(np.diff(budgets, axis=0)) / (budgets[:-1] + TINY) * (budgets[:-1] > 0))
    fading = np.exp(-leading(panel.ages, levels) / SHORT_DAYS)
    return Model(
        level=np.where(np.isnan(levels), delivery.recent_spend * panel.lifts[-1], levels),
        is_budget=~np.isnan(levels),
        changed=(np.minimum(2 * steps / RELEARNING_STEP, 1) * fading).max(0),
        days_run=panel.days_run,
        least_seen=np.where(seen > 0, seen, seen.max(0)).min(0),
        most_seen=seen.max(0),
        worth=np.ones(levels.shape),
        **estimate_curves(panel, delivery, c)._asdict(),
        recent_spend=delivery.recent_spend,
        ceilings=delivery.ceilings,
        chances=delivery.chances,
        fill=delivery.fill,
        weekday_ceilings=delivery.weekday_ceilings,
        constants=c,
        period_days=panel.period_days,
    )
