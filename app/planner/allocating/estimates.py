"""What the method makes of the results, before any limit."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from app.engine import adaptive, assess, money, thompson
from app.engine.assessment import Assessment, Learned
from app.engine.evidence import gather
from app.engine.observations import Choice, Observations
from app.planner.allocating.fitting import Fitted, as_counted, evidence_of, marked_broken, without
from app.planner.allocating.pacing import Pace
from app.planner.allocating.responses import Response, SpendResponse, TrialResponse
from app.planner.observing.observe import Observed
from app.records.arrays import Flags, Floats, Ints
from app.records.results import Results
from app.records.settings import Aim, Method, Settings

# Rows with another objective keep their amounts, until the budget is less than this part of what all have.
KEPT_DOWN_TO = 0.9


@dataclass(frozen=True, eq=False)
class Estimates:
    """Arrays are rows, and amounts are for the planned period."""

    results: Results
    observed: Observed
    pace: Pace
    evidence: Observations  # of the rows that can be compared
    fit: money.Fit | None  # for money, whatever the method
    assessment: Assessment | None  # unless the method takes small steps, which depend on the locks
    response: Response
    now: Floats
    kept: Floats  # by the active rows that do not compete
    p_best: Floats
    classic_shares: Floats
    trend: Floats
    learned: Learned

    @cached_property
    def set_aside(self) -> Ints:
        """Periods × rows, as in `money.Fit`."""
        found = self.fit.set_aside if self.fit else 0
        return np.where(found, found, -1 * marked_broken(self.evidence))

    @cached_property
    def finished(self) -> int:
        """How many periods there are before any at the end that are empty or have only begun."""
        ran = np.flatnonzero(self.evidence.exposure.any(axis=1))
        return int(ran[: -1 if self.fit and self.fit.unfinished else None].max(initial=-1)) + 1

    @cached_property
    def sound(self) -> Observations:
        """The evidence of the finished periods, without broken tracking."""
        return without(self.evidence, self.set_aside != 0).during(slice(self.finished))

    @cached_property
    def tested(self) -> Flags:
        """Whether each has results. None has while all are set aside."""
        return (self.evidence.exposure.sum(axis=0) > 0) & self.sound.exposure.any()

    @property
    def one_success(self) -> float:
        """One, or the revenue that says about as much as one conversion would."""
        return self.response.success_size if self.evidence.is_revenue else 1.0

    @property
    def worth(self) -> Floats:
        return np.ones(len(self.now)) if self.evidence.worth is None else self.evidence.worth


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


def estimate(
    results: Results, observed: Observed, fitted: Fitted, pace: Pace, settings: Settings
) -> Estimates:
    """At least one row must be active."""
    part, budget = min(pace.period.length / observed.span, 1), float(pace.budget)
    now, competing, evidence = observed.now * part, observed.competing, evidence_of(observed)
    kept = _kept(now * observed.active, competing, budget)
    choice = choice_for(settings, competing, budget - kept.sum(), pace.periods_left)
    counted, fit = as_counted(evidence), fitted.for_money
    if fit and settings.takes_small_steps:
        assessment, p_best = None, money.chance_of_best(fit.model, competing)
        trend, learned = fit.trend, fit.learned
    else:
        bandit = fitted.for_trials
        assessment = adaptive.assess(counted, choice, bandit) if bandit else assess(counted, choice)
        p_best, trend, learned = assessment.p_best, assessment.trend, assessment.learned
        response: Response = TrialResponse(assessment.belief)
    if fit:
        response = SpendResponse(replace(fit.model, level=observed.now), part)
    is_classic = (settings.method, settings.aim) == (Method.THOMPSON, Aim.EARN)
    return Estimates(
        results=results,
        observed=observed,
        pace=pace,
        evidence=evidence,
        fit=fit,
        assessment=assessment,
        response=response,
        now=now,
        kept=kept,
        p_best=p_best,
        classic_shares=p_best if is_classic else thompson.shares(gather(counted, choice)),
        trend=trend,
        learned=learned,
    )


def _kept(now: Floats, competing: Flags, budget: float) -> Floats:
    """What the rows that do not compete get. It always leaves something for the others."""
    others = now * ~competing
    fits = others.sum() < budget and KEPT_DOWN_TO * now.sum() <= budget
    return others if fits or not others.any() else others * min(budget / now.sum(), KEPT_DOWN_TO)
