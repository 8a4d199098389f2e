"""What the method makes of the results, before any limit."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from app.engine import assess, thompson
from app.engine.assessment import Assessment, Ranges
from app.engine.evidence import gather
from app.engine.forecast import rates
from app.engine.observations import Choice
from app.planner.allocating.pacing import Pace
from app.planner.observing.observe import Observed, observe
from app.records.ads import Level
from app.records.arrays import Flags, Floats
from app.records.plans import Plan
from app.records.results import History, Results
from app.records.settings import Method, Settings

# Of an even share. Diminishing returns would make any ad look cheap on a few cents.
LEAST_QUOTED = 0.25


@dataclass(frozen=True, eq=False)
class Outlook:
    results: Results
    observed: Observed
    pace: Pace
    assessment: Assessment  # of the rows
    classic_shares: Floats  # rows
    ad_by_ad: "Outlook | None" = None  # where rows hold several ads

    @cached_property
    def used(self) -> Floats:
        """Rows: the budget behind all their results."""
        return self.observed.observations.exposure.sum(axis=0)

    @cached_property
    def successes(self) -> Floats:
        return self.observed.observations.successes.sum(axis=0)

    @cached_property
    def tested(self) -> Flags:
        return self.used > 0

    @property
    def one_success(self) -> float:
        """One, or the revenue that says about as much as one conversion would."""
        return self.assessment.belief.success_size if self.observed.observations.is_revenue else 1.0

    @cached_property
    def now(self) -> Floats:
        """Rows: last period's actual amounts, scaled to a last period that the end date cuts short."""
        return self.observed.now * min(self.pace.period.length / self.observed.span, 1)

    def rates_at(self, amounts: Floats) -> Ranges:
        """Rows: successes per unit of budget. One given nothing is quoted at an even share."""
        belief = self.assessment.belief
        return rates(belief, np.maximum(amounts, LEAST_QUOTED * belief.reference) * (amounts > 0))


def choice_for(
    settings: Settings, active: Flags, budget: float | None = None, periods_left: int | None = None
) -> Choice:
    return Choice(
        active=active,
        budget=budget,
        periods_left=periods_left,
        method=settings.method,
        aim=settings.aim,
        prior=settings.prior,
        discount=settings.discount,
        cutoff=settings.cutoff,
        cut_level=settings.cut_level,
    )


def look_ahead(
    history: History, settings: Settings, previous: Plan | None, observed: Observed, pace: Pace
) -> Outlook:
    """At least one row must be active."""
    choice = choice_for(settings, observed.active, float(pace.budget), pace.periods_left)
    assessment = assess(observed.observations, choice)
    if (settings.method, settings.aim) == (Method.THOMPSON, Settings.aim):
        classic_shares = assessment.shares
    else:
        classic_shares = thompson.shares(gather(observed.observations, choice))
    outlook = Outlook(history.results, observed, pace, assessment, classic_shares)
    if settings.level is Level.AD:
        return outlook
    by_ad = replace(settings, level=Level.AD)
    ads = observe(history, by_ad, previous)
    return replace(outlook, ad_by_ad=look_ahead(history, by_ad, previous, ads, pace))
