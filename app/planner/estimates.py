"""Fits the engine's model, and says what each row did lately and what given amounts would bring.

Amounts are rows, or anything × rows, for the planned period.
"""

from bisect import bisect_right
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from functools import cached_property
from hashlib import sha256
from typing import NamedTuple

import numpy as np

from app.engine import adaptive, assess, classic, money
from app.engine.assessment import Assessment, Belief
from app.engine.classic import gather
from app.engine.numerics import mean_of_rows, ratio
from app.engine.observations import Choice, Mark, Observations
from app.planner.activity import State
from app.planner.amounts import Funding
from app.planner.calendar import WEEK, lifts_of
from app.planner.observing import Observed, without, without_broken
from app.planner.pacing import Pace
from app.records import messages
from app.records.ads import Bidding, BidStrategy
from app.records.arrays import Flags, Floats, Ints
from app.records.messages import Figure, Text, number, say
from app.records.settings import Aim, Cadence, Method, Settings

ENGINE_VERSION = "3"  # raised whenever the same results and settings would give another split
# Rows with another objective keep their amounts, until the budget is less than this part of what all have.
KEPT_DOWN_TO = 0.9
SPENT_PART = 0.1  # of a change in budget: where less of it reaches spend, no rate is quoted for it

SERIES_PERIODS = 28
WINDOWS = (WEEK, 2 * WEEK, 4 * WEEK)  # a plan quotes the shortest in which the rows have enough successes
ENOUGH_SUCCESSES = 15  # for each row, on average: its rate is then good to about a quarter
SEVERAL = 2
SEEN_PERIODS = 90
UNDERSPENDING = 0.85  # of its budget
# A row that spent this part of its amount in each of so many periods does not miss one by chance.
STEADY_PART, STEADY_RUN = 0.3, 5
ENDS_SOON = 2  # days after the planned period

BID_TARGETS = {BidStrategy.TARGET_CPA: "CPA", BidStrategy.TARGET_ROAS: "ROAS"}
BID_STEP = Decimal("1.15")  # a larger change of target makes a platform's bidding learn afresh
RISE = 1.15  # in spend, that such a step is taken to bring
WITHIN_TARGET = 1.3  # a row that does worse than this many times its target will not be helped by one step


@dataclass(frozen=True, eq=False)
class Fitted:
    digest: str  # of all that it was fitted to
    for_money: money.Fit | None = None  # whatever the method, since forecasts rest on it too
    for_trials: adaptive.Fit | None = None


def fit(observed: Observed, settings: Settings, earlier: Fitted | None = None) -> Fitted:
    """Fit the model to the results, unless the `earlier` fit was made from the very same ones."""
    is_bandit = (settings.method, settings.aim) == (Method.ADAPTIVE, Aim.EARN)
    if not (observed.rows and (settings.goal.is_money or is_bandit)):
        return Fitted("")
    evidence, hashed = observed.evidence, sha256(ENGINE_VERSION.encode())
    for name, value in vars(evidence).items():
        hashed.update(f"{name}{np.shape(value)}".encode())
        hashed.update(b"" if value is None else np.ascontiguousarray(value).data)
    digest = hashed.hexdigest()
    if earlier and earlier.digest == digest:
        return earlier
    counted = _as_counted(evidence)
    if not settings.goal.is_money:
        return Fitted(digest, for_trials=adaptive.fit(counted))
    # Broken periods still show what was spent, unless there are no others.
    return Fitted(digest, for_money=money.fit(evidence if counted.exposure.any() else counted))


def _as_counted(evidence: Observations) -> Observations:
    """Apply the marks and multipliers to the evidence, for the methods that know nothing of those."""
    sound = without_broken(evidence)
    if evidence.worth is None:
        return sound
    return replace(sound, successes=sound.successes * evidence.worth, worth=None)


class BidAdvice(NamedTuple):
    text: Text
    target: Decimal | None = None  # to try, in the ad account's currency


class Estimates:
    """What is known and expected of the rows before the budget is placed. At least one must be active."""

    response: money.Model | Belief  # what amounts would bring
    model: money.Model | None = None  # the same, for a goal per spend

    def __init__(self, observed: Observed, fitted: Fitted, pace: Pace, settings: Settings) -> None:
        self.observed, self.pace, self.settings = observed, pace, settings
        self.evidence = evidence = observed.evidence
        self.fit = fit = fitted.for_money
        part, competing = min(pace.period.length / observed.span, 1), observed.competing
        self.now = observed.now * part  # where the plan's one step starts
        # A row's step may have been made already, and the plan must ask for changes from what it has since.
        is_off = [each in (State.OFF, State.ENDED) for each in observed.states]
        self.is_stepped = np.where(is_off, False, observed.amounts.is_stepped)
        self.present = np.where(self.is_stepped, observed.amounts.now * pace.period.length, self.now)
        self.kept = self._kept()
        # The demand that is expected in the planned period, over a usual one's.
        self.lift = float(lifts_of(settings.day_weights, [pace.period])[0])
        self.worth = np.ones(len(self.now)) if evidence.worth is None else evidence.worth
        # One, or the revenue that says about as much as one conversion would.
        self.one_success = fit.model.success_size if fit and evidence.is_revenue else 1.0

        choice = choice_for(settings, competing, float(pace.budget) - self.kept.sum(), pace.periods_left)
        counted, bandit = _as_counted(evidence), fitted.for_trials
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
        observed, budget = self.observed, float(self.pace.budget)
        now = np.where(np.isnan(observed.held_out), self.now, observed.held_out)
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

    @cached_property
    def lately(self) -> slice:
        """The periods that a plan quotes: the last week or, where successes are few, two or four."""
        enough = ENOUGH_SUCCESSES * self.one_success * self.observed.competing.sum()
        windows = [self.last_days(days) for days in WINDOWS]
        return next((each for each in windows if self.sound.successes[each].sum() >= enough), windows[-1])

    @property
    def series(self) -> slice:
        """The periods that a row's small chart shows."""
        return slice(max(self.finished - SERIES_PERIODS, 0), self.finished)

    def last_days(self, days: int) -> slice:
        """The periods that end in the last so many judged days."""
        ends = [period.last for period in self.observed.periods[: self.judged]]
        return slice(bisect_right(ends, max(ends, default=0) - days), self.judged)

    def sound_totals(self, periods: slice) -> tuple[Floats, Floats]:
        """What each row used and brought in these periods, without broken tracking."""
        return self.sound.exposure[periods].sum(0), self.sound.successes[periods].sum(0)

    @cached_property
    def underspending(self) -> Floats:
        """What each row spends on the days that it runs, if demand keeps that well below its budget, or NaN.

        Low spend alone may only mean a new budget, so the model must agree.
        """
        week, budgets, days = self.last_days(WEEK), self.evidence.budgets, self.pace.period.length
        spend, lengths = self.evidence.exposure[week], self.observed.lengths[week]
        if budgets is not None:  # what it spent under a smaller budget says little about the present one
            spend = np.where(budgets[week] / lengths[:, None] < UNDERSPENDING * self.now / days, 0, spend)
        usual = spend.sum(0) / np.maximum(lengths @ (spend > 0), 1) * days
        is_low = self.observed.is_set & (usual > 0) & (usual < UNDERSPENDING * self.now)
        return np.where(is_low & (self.model.held if self.model else False), usual, np.nan)

    @cached_property
    def long_dry(self) -> Flags:
        """The rows with no success in four weeks, on spend that brought the others several."""
        used, successes = self.sound_totals(self.last_days(WINDOWS[-1]))
        return (successes == 0) & (used * successes.sum() > SEVERAL * self.one_success * used.sum())

    @cached_property
    def most_seen(self) -> Floats:
        """The most that each row has lately used, for as long as the planned period."""
        a_day = self.observed.observations.exposure / self.observed.lengths[:, None]
        return a_day[-SEEN_PERIODS:].max(axis=0, initial=0) * self.pace.period.length

    @cached_property
    def newly_idle(self) -> Flags:
        """The rows that have missed the last period: they may have finished, but it is too soon to say."""
        observed, spend = self.observed, self.evidence.spend
        if spend is None or len(spend) <= STEADY_RUN or self.finished < len(spend):
            return np.zeros(len(observed.rows), bool)
        ran = observed.activity.delivering & (observed.activity.idle == 0)
        still_runs = np.bincount(observed.row_of_ad, ran, spend.shape[1]) > 0
        steady = spend[-STEADY_RUN - 1 : -1].min(axis=0) > STEADY_PART * observed.now
        return observed.active & (observed.now > 0) & steady & ~still_runs

    @cached_property
    def ending_soon(self) -> Flags:
        """The rows that end too soon for a change to pay."""
        period, ends = self.pace.period, self.observed.ends
        return (period.first <= ends) & (ends <= period.last + ENDS_SOON) & period.dated

    @cached_property
    def bids(self) -> dict[int, BidAdvice]:
        """Advise the rows whose bid target the platform calls limiting, or leaves their budget unspent."""
        settings, funding, competing, held = self.settings, self.observed.funding, self.observed.competing, {}
        for row in np.flatnonzero(competing).tolist():
            bidding = own.bidding if (own := funding[row].own) else None
            has_target = bidding and bidding.target and bidding.strategy in BID_TARGETS
            if bidding and has_target and (bidding.is_limited or self.underspending[row] > 0):
                held[row] = bidding
        if not held:
            return {}
        spend, rates = self.response.means(self.now)[0], self.response.rates(self.now).estimate
        others = spend * competing
        others[list(held)] = 0
        if settings.value:
            needed = 1 / float(settings.value)
        elif others.any():  # the money would have to come from them
            needed = mean_of_rows(self.response.marginal_rates(spend) * self.worth, others)
        else:
            needed = settings.target_rate or np.inf
        pays = self.response.marginal_rates(spend * RISE) * self.worth > needed
        return {row: _bid_advice(held[row], funding[row], rates[row], pays[row], settings) for row in held}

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
            going = mean_of_rows(self.response.marginal_rates(spend) * self.worth, spend)
            is_for_target = settings.target_moves_money and changes.sum() < 0
            elsewhere = more_spend * comparable * max(going, settings.target_rate if is_for_target else 0)
        price = value or ratio(spend.sum(), successes * self.worth @ comparable)
        # Where successes are next to none their price has no bound, but a cut saves no more than it cuts.
        most = np.where((changes < 0) | (not value), abs(changes), np.inf)
        return np.nan_to_num(price * (more_successes - elsewhere)).clip(0, most)


def _bid_advice(bidding: Bidding, funding: Funding, rate: float, pays: bool, settings: Settings) -> BidAdvice:
    """Suggest a target one step looser, to two digits, if that `pays` and the row keeps to its target."""
    assert bidding.target
    target, kind = bidding.target, BID_TARGETS[bidding.strategy]
    is_cost = bidding.strategy is BidStrategy.TARGET_CPA
    currency = funding.account.currency if funding.account and funding.account.rate else settings.currency

    def figure(value: Decimal) -> Text | Figure:
        return messages.money(value, currency) if is_cost else say("figure.times", number=number(value, 2))

    target_rate = 1 / float(target * funding.rate) if is_cost else float(target)
    # A goal that counts something else than the target does cannot be compared with it.
    if not pays or (is_cost == settings.goal.is_cost and WITHIN_TARGET * rate < target_rate):
        return BidAdvice(say("why.held_by_bid_target", kind=kind, now=figure(target)))
    exact = target * BID_STEP if is_cost else target / BID_STEP
    step = Decimal(10) ** (exact.adjusted() - 1)
    looser = step * (exact / step).to_integral_value(ROUND_FLOOR if is_cost else ROUND_CEILING)
    return BidAdvice(say("why.try_bid_target", kind=kind, now=figure(target), looser=figure(looser)), looser)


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
