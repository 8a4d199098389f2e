"""Fits the engine's model, and says what given amounts would bring and be worth.

Amounts are rows, or anything × rows, for the planned period.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from typing import Any

import numpy as np

from app.engine import adaptive, assess, classic, money
from app.engine.assessment import Assessment, Belief
from app.engine.classic import gather
from app.engine.observations import Choice, Mark, Observations
from app.planner.calendar import WEEK, lifts_of
from app.planner.observing import Observed
from app.planner.pacing import Pace
from app.records.arrays import Flags, Floats, Ints
from app.records.settings import Aim, Cadence, Method, Settings

ENGINE_VERSION = "3"  # raised whenever the same results and settings would give another split
# Rows with another objective keep their amounts, until the budget is less than this part of what all have.
KEPT_DOWN_TO = 0.9
SPENT_PART = 0.1  # of a change in budget: where less of it reaches spend, no rate is quoted for it


@dataclass(frozen=True, eq=False)
class Fitted:
    digest: str  # of all that it was fitted to
    for_money: money.Fit | None = None  # whatever the method, since forecasts rest on it too
    for_trials: adaptive.Fit | None = None


def fit(observed: Observed, settings: Settings, earlier: Fitted | None = None) -> Fitted:
    """The earlier fit if it is of these very results, and otherwise a new one."""
    is_bandit = (settings.method, settings.aim) == (Method.ADAPTIVE, Aim.EARN)
    if not (observed.rows and (settings.goal.is_money or is_bandit)):
        return Fitted("")
    evidence = evidence_of(observed)
    hashed = sha256(ENGINE_VERSION.encode())
    for name, value in vars(evidence).items():
        hashed.update(f"{name}{np.shape(value)}".encode())
        hashed.update(b"" if value is None else np.ascontiguousarray(value).data)
    digest = hashed.hexdigest()
    if earlier and earlier.digest == digest:
        return earlier
    counted = as_counted(evidence)
    if not settings.goal.is_money:
        return Fitted(digest, for_trials=adaptive.fit(counted))
    # Broken periods still show what was spent, unless there are no others.
    return Fitted(digest, for_money=money.fit(evidence if counted.exposure.any() else counted))


def evidence_of(observed: Observed) -> Observations:
    """The results that can be compared: those of other objectives count other things."""
    reported = observed.observations
    if observed.other_successes is None:
        return reported
    own = replace(reported, successes=np.maximum(reported.successes - observed.other_successes, 0))
    return without(own, ~observed.comparable)


def as_counted(evidence: Observations) -> Observations:
    """The evidence with its marks and multipliers applied, for the methods that know nothing of those."""
    sound = without(evidence, evidence.marked(Mark.BROKEN))
    if evidence.worth is None:
        return sound
    return replace(sound, successes=sound.successes * evidence.worth, worth=None)


def without(observations: Observations, cells: Flags) -> Observations:
    """As if the rows had not run in these cells, which are periods × rows, or whole rows."""
    if not cells.any():
        return observations
    blanks = dict.fromkeys(("trials", "successes", "spend", "clicks", "orders"), 0.0) | {"budgets": np.nan}
    kept: dict[str, Any] = {
        name: np.where(cells, blank, values)
        for name, blank in blanks.items()
        if (values := getattr(observations, name)) is not None
    }
    return replace(observations, **kept)


class Estimates:
    """What is known and expected of the rows before the budget is placed. At least one must be active."""

    response: money.Model | Belief  # what amounts would bring
    model: money.Model | None = None  # the same, for a goal per spend

    def __init__(self, observed: Observed, fitted: Fitted, pace: Pace, settings: Settings) -> None:
        self.observed, self.pace, self.settings = observed, pace, settings
        self.evidence = evidence = evidence_of(observed)
        self.fit = fit = fitted.for_money
        part, competing = min(pace.period.length / observed.span, 1), observed.competing
        self.now = observed.now * part
        self.kept = self._kept()
        # The demand that is expected in the planned period, over a usual one's.
        self.lift = float(lifts_of(settings.day_weights, [pace.period])[0])
        self.worth = np.ones(len(self.now)) if evidence.worth is None else evidence.worth
        # One, or the revenue that says about as much as one conversion would.
        self.one_success = fit.model.success_size if fit and evidence.is_revenue else 1.0

        choice = choice_for(settings, competing, float(pace.budget) - self.kept.sum(), pace.periods_left)
        counted, bandit = as_counted(evidence), fitted.for_trials
        found: money.Fit | Assessment
        if fit and settings.takes_small_steps:  # those depend on the limits, so they are taken later
            found, self.assessment, self.p_best = fit, None, fit.model.chance_of_best(competing)
        else:
            found = adaptive.assess(counted, choice, bandit) if bandit else assess(counted, choice)
            self.assessment, self.p_best, self.response = found, found.p_best, found.belief
        self.trend, self.learned = found.trend, found.learned
        if fit:
            model = replace(fit.model, level=observed.now)
            self.response = self.model = model.lifted(self.lift).shortened(part)
        is_classic = (settings.method, settings.aim) == (Method.THOMPSON, Aim.EARN)
        self.classic_shares = self.p_best if is_classic else classic.thompson(gather(counted, choice))

    def _kept(self) -> Floats:
        """What the active rows that do not compete get. It always leaves something for the others."""
        observed, budget, now = self.observed, float(self.pace.budget), self.now
        if observed.held_out is not None:
            now = np.where(np.isnan(observed.held_out), now, observed.held_out)
        total, others = (now * observed.active).sum(), now * observed.active * ~observed.competing
        fits = others.sum() < budget and KEPT_DOWN_TO * total <= budget
        return others if fits or not others.any() else others * min(budget / total, KEPT_DOWN_TO)

    @cached_property
    def set_aside(self) -> Ints:
        """Periods × rows, as in `money.Fit`."""
        found = self.fit.set_aside if self.fit else 0
        return np.where(found, found, -1 * self.evidence.marked(Mark.BROKEN))

    @cached_property
    def finished(self) -> int:
        """How many periods there are before any at the end that are empty or have only begun."""
        ran = np.flatnonzero(self.evidence.exposure.any(axis=1))
        return int(ran[: -1 if self.fit and self.fit.unfinished else None].max(initial=-1)) + 1

    @cached_property
    def judged(self) -> int:
        """How many of the finished periods are old enough for most of their leads to have been judged."""
        parts = self.evidence.judged
        mature = [] if parts is None else np.flatnonzero(parts[: self.finished].max(axis=1) > 0.5).tolist()
        return mature[-1] + 1 if mature else self.finished

    @cached_property
    def sound(self) -> Observations:
        """The evidence of the finished periods, without broken tracking."""
        return without(self.evidence, self.set_aside != 0).during(slice(self.finished))

    @cached_property
    def tested(self) -> Flags:
        """Whether each row has results. None has while all are set aside."""
        return (self.evidence.exposure.sum(axis=0) > 0) & self.sound.exposure.any()

    def missing_target(self, amounts: Floats) -> Flags:
        """The rows whose whole range falls short at these amounts, which leaves them one chance in ten."""
        is_short = self.response.rates(amounts).high * self.worth < self.settings.target_rate
        return is_short & self.observed.competing & self.tested

    def added_by(self, amounts: Floats) -> tuple[Floats, Floats]:
        """The spend and the adjusted successes that these amounts add to those of the present ones."""
        both, comparable = np.array([self.now, amounts]), self.observed.comparable
        spend, successes = self.response.means(both)
        spend = np.where(comparable, spend, both)
        return spend[1] - spend[0], (successes[1] - successes[0]) * self.worth * comparable

    def worths_of(self, amounts: Floats) -> Floats:
        """The successes that each change adds, less those that its budget would bring elsewhere, as money.

        In a move, elsewhere is the rate halfway between the worst rise and the best cut. Money that is added
        or left unspent is weighed against the value or the target, or else against the going marginal rate.
        """
        settings, comparable, value = self.settings, self.observed.comparable, float(self.settings.value or 0)
        more_spend, more_successes = self.added_by(amounts)
        spend, successes = self.response.means(self.now)
        changes, spend = (amounts - self.now) * comparable, spend * comparable
        if abs(changes.sum()) < abs(changes).sum() / 3:
            sides = (way * changes > SPENT_PART * (way * changes).max() for way in (1, -1))
            rising, falling = (more_successes[side] / changes[side] for side in sides)
            is_apart = rising.min() > falling.max()  # not where a rise is made to learn
            rise, cut = (rising.min(), falling.max()) if is_apart else (np.median(rising), np.median(falling))
            elsewhere = changes * (rise + cut) / 2
        elif value:
            elsewhere = more_spend * comparable / value
        else:
            going = ratio(self.response.marginal_rates(spend) * self.worth @ spend, spend.sum())
            is_for_target = settings.target_moves_money and changes.sum() < 0
            elsewhere = more_spend * comparable * max(going, settings.target_rate if is_for_target else 0)
        price = value or ratio(spend.sum(), successes * self.worth @ comparable)
        # Where successes are next to none their price has no bound, but a cut saves no more than it cuts.
        most = np.where((changes < 0) | (not value), abs(changes), np.inf)
        return np.nan_to_num(price * (more_successes - elsewhere)).clip(0, most)


def ratio(numerator: Floats | float, denominator: Floats | float) -> float:
    return float(numerator / denominator) if denominator else np.nan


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
        value=float(settings.value) if settings.value else None,
        target=settings.target_rate if settings.target and settings.target_moves_money else None,
        edit_every=WEEK if settings.edits_weekly and settings.cadence is Cadence.DAY else 1,
    )
