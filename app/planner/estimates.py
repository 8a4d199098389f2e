"""Fits the engine's model, and says what given amounts would bring and gain over changing nothing.

Amounts are rows, or anything × rows, for the planned period.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from hashlib import sha256
from typing import Any

import numpy as np

from app.engine import adaptive, assess, forecast, money, thompson
from app.engine.assessment import Assessment, Belief, Learned, Ranges
from app.engine.money import Move
from app.engine.observations import Choice, Mark, Observations
from app.engine.thompson import gather
from app.planner.activity import WEEK
from app.planner.calendar import lifts_of
from app.planner.observing import Observed
from app.planner.pacing import Pace
from app.records.arrays import Flags, Floats, Ints
from app.records.plans import Range
from app.records.results import Results
from app.records.settings import Aim, Cadence, Method, Settings

ENGINE_VERSION = "3"  # raised whenever the same results and settings would give another split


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
    digest = _digest(evidence)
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
    """For the methods that know nothing of marks and multipliers."""
    sound = without(evidence, marked_broken(evidence))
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


def marked_broken(observations: Observations) -> Flags:
    """Periods × rows."""
    marks = observations.marks
    return np.zeros(observations.successes.shape, bool) if marks is None else marks == Mark.BROKEN


def _digest(observations: Observations) -> str:
    digest = sha256(ENGINE_VERSION.encode())
    for field in fields(observations):
        value = getattr(observations, field.name)
        digest.update(f"{field.name}{np.shape(value)}".encode())
        digest.update(b"" if value is None else np.ascontiguousarray(value).data)
    return digest.hexdigest()


@dataclass(frozen=True, eq=False)
class SpendResponse:
    """For money, which has diminishing returns and may go unspent."""

    model: money.Model
    part: float  # of a whole planned period; less than one where the end date cuts a week short

    @property
    def success_size(self) -> float:
        return self.model.success_size

    def forecast(self, amounts: Floats) -> money.Forecast:
        return money.forecast(self.model, amounts / self.part, self.part)

    def expected(self, amounts: Floats) -> tuple[Floats, Ranges]:
        """The spend, and the successes without the noise of counting them."""
        whole = money.expected(self.model, amounts / self.part)
        successes = (self.part * each for each in (whole.rows.estimate, whole.rows.low, whole.rows.high))
        return whole.spend * self.part, Ranges(*successes)

    def mean(self, amounts: Floats) -> Floats:
        return self.expected(amounts)[1].estimate

    def rates(self, amounts: Floats) -> Ranges:
        return money.rates(self.model, amounts / self.part)

    def spend(self, amounts: Floats) -> Floats:
        return self.expected(amounts)[0]

    def slope(self, spend: Floats) -> Floats:
        """The successes from one more unit spent, at this spend."""
        return self.model.slope(np.where(spend > 0, spend / self.part, self.model.anchor))

    def next_rates(self, amounts: Floats) -> Floats:
        """The successes from one more unit spent, at what these amounts are expected to spend."""
        return self.slope(self.spend(amounts))

    def marginal(self, amounts: Floats) -> Floats:
        """The successes from one more unit of budget, which may go unspent."""
        return money.marginal_returns(self.model, amounts / self.part)

    def difference(self, amounts: Floats, other: Floats) -> tuple[float, float]:
        """The mean and standard deviation of the adjusted successes that `amounts` bring over `other`."""
        mean, sd = money.difference(self.model.adjusted(), amounts / self.part, other / self.part)
        return mean * self.part, sd * self.part


@dataclass(frozen=True, eq=False)
class TrialResponse:
    """For trials, which are all used, and each as good as the last."""

    belief: Belief

    @property
    def success_size(self) -> float:
        return self.belief.success_size

    def forecast(self, amounts: Floats) -> money.Forecast:
        rows, total = forecast.forecast(self.belief, amounts), forecast.total_forecast(self.belief, amounts)
        return money.Forecast(amounts, rows, total)

    def mean(self, amounts: Floats) -> Floats:
        return forecast.expected(self.belief, amounts)

    def rates(self, amounts: Floats) -> Ranges:
        return forecast.rates(self.belief, amounts)

    def spend(self, amounts: Floats) -> Floats:
        return amounts

    def slope(self, amounts: Floats) -> Floats:
        return self.rates(amounts).estimate

    next_rates = marginal = slope

    def difference(self, amounts: Floats, other: Floats) -> tuple[float, float]:
        gains = self.mean(amounts) - self.mean(other)
        return float(gains.sum()), float(np.sqrt(gains**2 @ np.expm1(self.belief.log_rate_sd**2)))


Response = SpendResponse | TrialResponse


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
    lift: float  # the demand that is expected in the planned period, over a usual one's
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
        """Whether each has results. None has while all are set aside."""
        return (self.evidence.exposure.sum(axis=0) > 0) & self.sound.exposure.any()

    @property
    def one_success(self) -> float:
        """One, or the revenue that says about as much as one conversion would."""
        return self.response.success_size if self.evidence.is_revenue else 1.0

    @property
    def worth(self) -> Floats:
        return np.ones(len(self.now)) if self.evidence.worth is None else self.evidence.worth

    def missing_target(self, amounts: Floats, settings: Settings) -> Flags:
        """The rows whose whole range falls short at these amounts, which leaves them one chance in ten."""
        is_short = self.response.rates(amounts).high * self.worth < settings.target_rate
        return is_short & self.observed.competing & self.tested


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


def estimate(
    results: Results, observed: Observed, fitted: Fitted, pace: Pace, settings: Settings
) -> Estimates:
    """At least one row must be active."""
    part, budget = min(pace.period.length / observed.span, 1), float(pace.budget)
    now, competing, evidence = observed.now * part, observed.competing, evidence_of(observed)
    lift = float(lifts_of(settings.day_weights, [pace.period])[0])
    fixed = (
        now if observed.held_out is None else np.where(np.isnan(observed.held_out), now, observed.held_out)
    )
    kept = _kept(fixed * observed.active, competing, budget)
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
        response = SpendResponse(replace(fit.model.lifted(lift), level=observed.now), part)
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
        lift=lift,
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


NOTICEABLE = 0.05  # spend is often this far from its budget, so a smaller change from spend is none
TRIFLE = 0.01  # of an even share
SPENT_PART = 0.1  # of a change in budget: where less of it reaches spend, no rate is quoted for it
EIGHTY_PERCENT = 1.2816  # standard deviations


@dataclass(frozen=True, eq=False)
class Gains:
    """Arrays are rows. Successes are adjusted, and rates are successes per unit spent."""

    directions: Ints  # 1 for a rise, -1 for a fall, and 0 where the difference is too small to act on
    step_rates: Floats  # on the spend that a change adds or removes; NaN where there is none
    other_rates: Floats  # the same for all the rows that move the other way
    worths: Floats  # in the budget's unit
    total: Range  # of successes
    more_spend: float  # in an average period


def gains_of(estimates: Estimates, amounts: Floats, moves: Ints | None, settings: Settings) -> Gains:
    response, now, comparable = estimates.response, estimates.now, estimates.observed.comparable
    directions = _directions(estimates, amounts, moves)
    obeyed = np.where(directions != 0, amounts, now)
    more_spend, more_successes = _differences(estimates, obeyed)
    is_spent = comparable & (abs(more_spend) > SPENT_PART * abs(obeyed - now))
    sides = is_spent & (directions > 0), is_spent & (directions < 0)
    rising, falling = (_rate(more_successes @ side, more_spend @ side) for side in sides)
    mean, sd = response.difference(obeyed * comparable, now * comparable)
    if worth := estimates.observed.worth:
        sd = (sd**2 + worth.variance_of(more_successes)) ** 0.5
    return Gains(
        directions=directions,
        step_rates=np.divide(more_successes, more_spend, out=np.full(len(now), np.nan), where=is_spent),
        other_rates=np.where(directions > 0, falling, rising),
        worths=worths_of(estimates, obeyed, settings),
        total=Range(mean, mean - EIGHTY_PERCENT * sd, mean + EIGHTY_PERCENT * sd),
        more_spend=float(more_spend.sum()),
    )


def worths_of(estimates: Estimates, amounts: Floats, settings: Settings) -> Floats:
    """Rows: the successes that each change adds, less those that its budget would bring elsewhere, as money.

    In a move, elsewhere is the rate halfway between the worst rise and the best cut. Money that is added or
    left unspent is weighed against the value or the target, or else against the going marginal rate.
    """
    response, now, comparable = estimates.response, estimates.now, estimates.observed.comparable
    more_spend, more_successes = _differences(estimates, amounts)
    changes, spend = (amounts - now) * comparable, response.spend(now) * comparable
    if abs(changes.sum()) < abs(changes).sum() / 3:
        sides = (way * changes > SPENT_PART * (way * changes).max() for way in (1, -1))
        rising, falling = (more_successes[side] / changes[side] for side in sides)
        is_apart = rising.min() > falling.max()  # not where a rise is made to learn
        rise, cut = (rising.min(), falling.max()) if is_apart else (np.median(rising), np.median(falling))
        elsewhere = changes * (rise + cut) / 2
    elif settings.value:
        elsewhere = more_spend * comparable / float(settings.value)
    else:
        going = _rate(response.next_rates(now) * estimates.worth @ spend, spend.sum())
        is_for_target = settings.target_moves_money and changes.sum() < 0
        elsewhere = more_spend * comparable * max(going, settings.target_rate if is_for_target else 0)
    successes = response.mean(now) * estimates.worth @ comparable
    price = float(settings.value or 0) or _rate(spend.sum(), successes)
    # Where successes are next to none their price has no bound, but a cut saves no more than it cuts.
    most = np.where((changes < 0) | (not settings.value), abs(changes), np.inf)
    return np.nan_to_num(price * (more_successes - elsewhere)).clip(0, most)


def _differences(estimates: Estimates, amounts: Floats) -> tuple[Floats, Floats]:
    """Rows: the spend and the adjusted successes that these amounts add to the present ones'."""
    response, comparable = estimates.response, estimates.observed.comparable
    both = np.array([estimates.now, amounts])
    spend, successes = np.where(comparable, response.spend(both), both), response.mean(both)
    return spend[1] - spend[0], (successes[1] - successes[0]) * estimates.worth * comparable


def _rate(numerator: Floats | float, denominator: Floats | float) -> float:
    return float(numerator / denominator) if denominator else np.nan


def _directions(estimates: Estimates, amounts: Floats, moves: Ints | None) -> Ints:
    """Any change to a known budget counts, unless it only follows a slight change in the total."""
    now, observed = estimates.now, estimates.observed
    is_exact = observed.is_set if moves is None else observed.is_set & (moves != Move.SCALED)
    trifle = TRIFLE * float(estimates.pace.budget) / observed.active.sum()
    least = np.where(is_exact, 1e-4, np.maximum(NOTICEABLE * now, trifle * (amounts * now > 0)))
    changes = amounts - now
    directions = np.sign(changes).astype(np.int64) * (abs(changes) > least)
    # A move within the same total has two ends, however small it is for the larger row.
    way = int(np.sign(directions.sum()))
    if way and not (directions == -way).any() and abs(changes.sum()) < abs(changes @ directions) / 2:
        directions[np.argmin(way * changes)] = -way
    return directions
