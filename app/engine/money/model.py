"""What is believed about an account: all that plans and forecasts need, with no results in it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit

from app.engine.money import curve
from app.engine.money.constants import FITTED, Constants
from app.engine.money.delivery import estimate_ceilings, recent_spend, suspect_ceilings
from app.engine.money.elasticity import estimate_elasticities
from app.engine.money.panel import TINY, Panel, mean_of_rows, ratio
from app.engine.money.rates import estimate_curves, failing_rows
from app.records.arrays import Flags, Floats

NEAR_BUDGET = 0.88
SEEN_DAYS = 90  # older amounts no longer vouch for a curve


@dataclass(frozen=True, eq=False)
class Model:
    """Arrays are rows, amounts are per planned period, and variances are on the log scale."""

    level: Floats  # the budget if it is known, and otherwise `recent_spend`
    is_budget: Flags  # whether `level` is a known budget
    recent_spend: Floats  # over about a week
    running: Floats  # the part of that week in which the row ran
    recent_peak: Floats  # the most that it spent in one period of it
    days_run: Floats
    is_failing: Flags  # it lately brought next to nothing, on spend that should have brought much
    least_seen: Floats  # the range of spend that the curve rests on; zero for a row that never ran
    most_seen: Floats

    anchor: Floats  # the spend at which the curve is best known
    successes: Floats  # expected at the anchor
    variance: Floats  # of `successes`, leaving out what all rows share
    drift: Floats  # what `variance` grows by in a period
    elasticity: Floats  # at the anchor
    elasticity_variance: Floats
    dispersion: Floats  # how much more than a count the row's successes scatter
    change: Floats  # of the log rate against the row's long-run rate, leaving out what all rows share
    worth: Floats  # of one success, for splitting a budget

    # Full and quiet days × rows, as in `Ceilings`.
    ceiling_chance: Floats
    ceiling_median: Floats
    ceiling_scale: Floats

    # One value for all rows.
    quiet_part: Floats  # of the week
    exactness: Floats  # as in `Panel`
    shared_variance: Floats
    shared_drift: Floats  # what `shared_variance` grows by in a period
    period_days: float = 1.0
    success_size: float = 1.0  # the counting variance per unit of success: 1 for counts, more for revenue

    @property
    def held(self) -> Flags:
        """Whether demand, not budget, most likely limits the row on a full day."""
        return (
            self.ceiling_chance[0] * _below(self.level, self.ceiling_median[0], self.ceiling_scale[0]) > 0.5
        )

    @property
    def has_room(self) -> Flags:
        """Whether the row has a known budget, and came nowhere near it on any day of the last week."""
        return self.is_budget & (self.recent_peak < NEAR_BUDGET * self.level)

    @property
    def ceiling(self) -> Floats:
        """What a held row can spend on a full day. Infinite for the others."""
        return np.where(self.held, self.ceiling_median[0], np.inf)

    def response(self, spend: Floats) -> Floats:
        """The successes that this spend is expected to bring."""
        return self.successes * curve.response(spend / self.anchor, self.elasticity)

    def slope(self, spend: Floats) -> Floats:
        """The successes that one more unit of spend is expected to bring."""
        return self.successes / self.anchor * curve.slope(spend / self.anchor, self.elasticity)

    def chance_of_spending(self, amounts: Floats, constants: Constants = FITTED) -> Floats:
        """That demand is above these amounts, on a day of the week picked at random."""
        seen = np.maximum(self.most_seen, self.anchor)
        unseen = np.maximum(amounts / seen, 1) ** (-constants.unseen_hazard * (1 - 0.9 * self.exactness))
        ceilings = zip(self.ceiling_chance, self.ceiling_median, self.ceiling_scale, strict=True)
        full, quiet = (
            chance * (1 - _below(amounts, median, scale)) + (1 - chance) * unseen
            for chance, median, scale in ceilings
        )
        return full + self.quiet_part * (quiet - full)

    def adjusted(self) -> Self:
        """The same account, with each row's successes counted at their worth."""
        return replace(self, successes=self.successes * self.worth, worth=np.ones(self.worth.shape))


def fit_model(panel: Panel, levels: Floats, constants: Constants = FITTED) -> Model:
    """The model of a panel's counts. `levels` are the budgets that are set now, NaN where not known."""
    ceilings = estimate_ceilings(panel, constants)
    recent, is_budget = recent_spend(panel), ~np.isnan(levels)
    level = np.where(is_budget, levels, recent)
    seen = panel.spend[panel.ages < max(SEEN_DAYS, 8 * panel.period_days)]
    held = ceilings.chance[0] * _below(1.5 * recent, ceilings.median[0], ceilings.scale[0])
    elasticities = estimate_elasticities(panel, held, constants)
    curves = estimate_curves(panel, elasticities, held, constants)
    marginal = curves.counts / curves.anchor * curves.elasticity
    ceilings = suspect_ceilings(panel, ceilings, ratio(marginal, mean_of_rows(marginal, recent)), constants)
    return Model(
        level=level,
        is_budget=is_budget,
        recent_spend=recent,
        recent_peak=panel.spend[panel.last_week].max(0),
        days_run=panel.duration.sum(0) * panel.period_days,
        is_failing=failing_rows(panel),
        running=panel.ran[panel.last_week].mean(0),
        least_seen=np.where(seen > 0, seen, seen.max(0)).min(0),
        most_seen=seen.max(0),
        anchor=curves.anchor,
        successes=curves.counts,
        variance=curves.variance,
        drift=curves.drift * panel.period_days,
        elasticity=curves.elasticity,
        elasticity_variance=curves.elasticity_variance,
        dispersion=elasticities.dispersion,
        change=curves.change,
        worth=np.ones(level.shape),
        ceiling_chance=ceilings.chance,
        ceiling_median=ceilings.median,
        ceiling_scale=ceilings.scale,
        quiet_part=ceilings.quiet_part,
        exactness=panel.exactness,
        shared_drift=curves.shared_drift * panel.period_days,
        shared_variance=curves.shared_variance,
        period_days=panel.period_days,
    )


def _below(amounts: Floats, median: Floats, scale: Floats) -> Floats:
    """The chance that a log-logistic ceiling is below these amounts."""
    return expit(np.log(amounts / median + TINY) / scale)
