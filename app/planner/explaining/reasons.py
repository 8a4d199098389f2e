"""Each row's label, and the reason that defends it: first what was observed, then what follows."""

from dataclasses import dataclass
from typing import NamedTuple

from app.engine.money import Move
from app.planner.explaining.recent import Record
from app.planner.observing.activity import State
from app.planner.observing.budgets import BY_HAND_KINDS
from app.planner.phrases import RATE_NAMES, paragraph, quantity, rate_figure, roughly
from app.records.ads import BudgetKind
from app.records.messages import Text, chance, percent, say
from app.records.plans import Label
from app.records.settings import Aim, Method, Settings

CLEARLY = 0.1  # better or worse than the others
TOKEN = 0.2  # of an even share: an amount that only keeps a row under watch


class Rival(NamedTuple):
    """The row that gives most to this one, or takes most from it."""

    name: str
    step_rate: float
    underspends: bool


@dataclass(frozen=True)
class Facts:
    """What is known about one active row. Amounts are in the budget's unit, and rates are per unit."""

    now: float
    amount: float
    wanted: float  # by the method, before limits
    even: float  # an even share of the budget
    growth: float  # the whole budget, as a multiple of what the rows have now
    direction: int  # up, down, or zero where it holds
    move: Move | None  # where the method takes small steps
    record: Record | None  # None without results
    spends: float | None  # what it spends of `now`, if that is a budget and it clearly spends less
    step_rate: float  # estimated, on what it gains or loses, or else on one more unit
    rival: Rival | None
    is_new: bool  # has only a few successes, and has not had the budget for more
    is_ahead: bool  # of the campaign's average
    p_best: float
    is_contender: bool
    is_favourite: bool  # no other is likelier to be the best
    trend: float
    worth: float
    set_by: Text
    budget_kind: BudgetKind
    objectives: tuple[str, str] | None  # its own and the campaign's, if they differ
    beyond_seen: bool
    misses_target: bool

    @property
    def is_pushed(self) -> bool:
        """Whether other rows' limits, rather than the method, moved it."""
        return bool(self.direction) and (self.amount - self.wanted) / (self.amount - self.now) > 0.5

    @property
    def follows_total(self) -> bool:
        return self.move is Move.SCALED or abs(self.amount - self.now * self.growth) < 0.02 * self.amount

    @property
    def goes_against_record(self) -> bool:
        """Whether it rises though it did worse than the others, or falls though it did better."""
        if not (self.record and self.record.overall):
            return False
        usual = self.record.overall * self.record.used
        return self.direction * (usual - self.record.successes) > CLEARLY * usual

    @property
    def rises_to_learn(self) -> bool:
        if self.direction <= 0 or self.is_pushed or self.follows_total or self.objectives:
            return False
        if self.move is None:
            return self.is_new or not self.is_ahead
        return self.is_new or self.move in (Move.EXPLORING, Move.RETEST, Move.TRIAL)


def inactive_reason(state: State) -> Text:
    return say(f"inactive.{state.name.lower()}")


def label_of(facts: Facts) -> Label:
    """Scale rises, Reduce falls and Hold does neither. Learning never falls, and Tiring never rises."""
    if not facts.amount:
        return Label.PAUSE
    if facts.direction > 0:
        return Label.LEARNING if facts.rises_to_learn or not facts.now else Label.SCALE
    if facts.trend < 0:
        return Label.TIRING
    if facts.direction < 0:
        return Label.REDUCE
    return Label.LEARNING if facts.is_new and not facts.objectives else Label.HOLD


def reason_for(facts: Facts, settings: Settings) -> Text:
    dry = facts.record and facts.record.dry_spell
    is_by_hand = facts.direction and facts.budget_kind in BY_HAND_KINDS
    return paragraph(
        "" if facts.objectives else _observed(facts.record, settings),
        say("seen.dry_spell", metric=str(settings.goal.success), length=dry) if dry else "",
        _why(facts, settings),
        say(f"why.change_{facts.budget_kind}") if is_by_hand else "",
        say("why.tiring") if label_of(facts) is Label.TIRING else "",
        say("why.adjusted", multiplier=percent(facts.worth)) if round(facts.worth, 2) != 1 else "",
        say("why.beyond_seen") if facts.beyond_seen else "",
        say("why.misses_target") if facts.misses_target else "",
    )


def _observed(record: Record | None, settings: Settings) -> Text:
    goal = settings.goal
    if record is None:
        return say("seen.no_results")
    if not record.used:
        return say("seen.idle", when=record.when)
    if not record.successes:
        return say(
            "seen.no_successes",
            used=roughly(record.used, settings),
            when=record.when,
            metric=str(goal.success),
        )
    seen = say(
        "seen.rate",
        rate_name=RATE_NAMES[goal],
        rate=rate_figure(record.successes / record.used, settings, observed=True),
        when=record.when,
        successes=quantity(record.successes, goal.success, settings),
    )
    if record.overall is None:
        return seen
    return say("seen.rate_against", **seen.args, overall=rate_figure(record.overall, settings, observed=True))


def _why(facts: Facts, settings: Settings) -> Text:
    if facts.set_by:
        return say(_limit_code(facts), limit=facts.set_by)
    if facts.objectives:
        return say("why.other_objective", own=facts.objectives[0], main=facts.objectives[1])
    if facts.budget_kind in BY_HAND_KINDS and not facts.direction:
        return say(f"why.holds_{facts.budget_kind}")
    if facts.is_pushed:
        return say("why.takes_freed" if facts.direction > 0 else "why.gives_to_limits")
    if settings.method is Method.EVEN:
        return say("why.even")
    if facts.direction > 0 and (facts.record is None or facts.move is Move.TRIAL):
        return say("why.trial" if facts.record is None else "why.another_trial")
    if facts.spends is not None:
        return _underspending(facts, facts.spends, settings)
    if facts.direction and facts.follows_total:
        return say("why.follows_total")
    if facts.is_new and facts.direction >= 0 and facts.amount:
        return say("why.too_early_more" if facts.direction else "why.too_early")
    return _by_chances(facts, settings) if facts.move is None else _by_returns(facts, settings)


def _limit_code(facts: Facts) -> str:
    if not facts.amount:
        return "why.limit_nothing"
    if facts.amount >= facts.wanted and (facts.direction > 0 or facts.amount == round(facts.wanted, 3)):
        return "why.limit_sets"
    return "why.limit_less" if facts.amount > facts.wanted else "why.limit_more"


def _underspending(facts: Facts, spends: float, settings: Settings) -> Text:
    about = {"spent": roughly(spends, settings), "budget": roughly(facts.now, settings)}
    if facts.direction < 0:
        return say("why.underspends_less", **about, amount=roughly(facts.now - facts.amount, settings))
    if facts.direction > 0:
        return say("why.underspends_retest" if facts.rises_to_learn else "why.underspends_anyway", **about)
    return say("why.underspends", **about)


def _by_returns(facts: Facts, settings: Settings) -> Text:
    """Why a method that compares what the next unit of budget earns moved a row, or did not."""
    own = {"rate_name": RATE_NAMES[settings.goal], "rate": rate_figure(facts.step_rate, settings)}
    amount, rival, rises = roughly(abs(facts.amount - facts.now), settings), facts.rival, facts.direction > 0
    if not facts.direction:
        return say("why.holds", **own)
    if facts.rises_to_learn:
        return say("why.retests" if facts.move is Move.RETEST else "why.explores", amount=amount)
    if rival and rises and rival.underspends:
        return say("why.takes_unspent", **own, amount=amount, rival=rival.name)
    if rival:
        code = f"why.buys_{'more' if rises else 'less'}{'_even_so' if facts.goes_against_record else ''}"
        return say(code, **own, amount=amount, rival=rival.name, other=rate_figure(rival.step_rate, settings))
    return say("why.gets_more" if rises else "why.makes_room", **own, amount=amount)


def _by_chances(facts: Facts, settings: Settings) -> Text:
    """The same for a method that goes by each row's chance of being the best."""
    if facts.direction > 0:
        to_earn = facts.is_ahead and settings.aim is Aim.EARN
        if not (facts.is_contender or to_earn):
            return say("why.another_look")
        return say("why.likely_best" if to_earn else "why.learns", chance=chance(facts.p_best))
    if facts.amount and not facts.direction:
        return say(
            "why.token" if facts.amount < TOKEN * facts.even and not facts.is_ahead else "why.about_right"
        )
    if not (facts.is_contender and facts.amount):
        return say("why.others_better")
    return (
        say("why.room_to_prove")
        if facts.is_favourite
        else say("why.unlikely_best", chance=chance(facts.p_best))
    )
