"""Each row's label, and the reason that defends it: first what was observed, then what follows."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from app.engine.creatives import WORTH_PAUSING, Standings, standings
from app.engine.money import Move
from app.planner.activity import State
from app.planner.amounts import BY_HAND_KINDS
from app.planner.estimates import Estimates, marked_broken, without
from app.planner.observing import Observed, latest_by_ad
from app.planner.phrases import RATE_NAMES, paragraph, quantity, rate_figure, roughly
from app.planner.recent import Record
from app.planner.rows import row_of_ads, rows_at
from app.records.ads import BudgetKind, Level
from app.records.messages import Text, chance, percent, say
from app.records.plans import AdAdvice, Label
from app.records.results import Results
from app.records.settings import Aim, Method, Settings, TrackingMark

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


WINDOW = 28  # days, or numbered periods


def advise(
    estimates: Estimates, set_aside: tuple[TrackingMark, ...], settings: Settings
) -> list[tuple[AdAdvice, ...]]:
    """For each row above the ad level, its ads that may run or still do."""
    results, observed = estimates.results, estimates.observed
    if all(row.level is Level.AD for row in observed.rows):
        return [()] * len(observed.rows)
    states, running = observed.activity.states, observed.activity.delivering.tolist()
    found = ad_standings(results, observed, replace(settings, tracking_marks=set_aside))

    def advice(ad: int) -> AdAdvice:
        if states[ad] is State.PAUSED:
            return AdAdvice(results.ads[ad], True, False, inactive_reason(State.PAUSED))
        return AdAdvice(results.ads[ad], running[ad], *_verdict(ad, running[ad], found, settings))

    shown = [state is State.ACTIVE or runs for state, runs in zip(states, running, strict=True)]
    return [
        tuple(advice(ad) for ad in row.members if shown[ad] and row.level is not Level.AD)
        for row in observed.rows
    ]


def ad_standings(results: Results, observed: Observed, settings: Settings) -> Standings:
    """Each ad against those that share both its budget and its ad set, and so its audience."""
    ads, states = results.ads, observed.activity.states
    holders = observed.rows if settings.level is Level.HOLDER else rows_at(ads, Level.HOLDER, results.holders)
    groups = rows_at(ads, Level.GROUP)
    group_numbers = np.array([at if group.level is Level.GROUP else -1 for at, group in enumerate(groups)])
    places = row_of_ads(holders) * (len(groups) + 1) + group_numbers[row_of_ads(groups)]
    compared = [
        state is State.ACTIVE and ad.objective in ("", observed.objective)
        for ad, state in zip(ads, states, strict=True)
    ]
    latest = latest_by_ad(results, settings, WINDOW)
    return standings(
        without(latest, marked_broken(latest)), np.unique(places, return_inverse=True)[1], np.array(compared)
    )


def _verdict(ad: int, is_running: bool, found: Standings, settings: Settings) -> tuple[bool, Text]:
    """Whether the ad should run, and why. It takes less to keep one off, so that none flickers."""
    if not found.has_rivals[ad]:
        return True, say("advice.alone")
    if settings.method is Method.EVEN:
        return True, say("advice.even")
    if found.should_pause[ad] or (not is_running and found.ratio[ad] < WORTH_PAUSING):
        return False, say("advice.behind", shortfall=percent(1 - found.ratio[ad]))
    if not is_running:
        return True, say("advice.revive")
    return True, say("advice.untried" if found.is_untried[ad] else "advice.keep")
