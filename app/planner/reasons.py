"""A row's label, the one line that defends it, and what else is worth knowing about it."""

from dataclasses import dataclass
from datetime import date

from app import formats
from app.engine.money import Move
from app.planner.outcomes import RowWorth
from app.planner.phrases import RATE_NAMES, paragraph, quantity, rate_figure, roughly
from app.planner.recent import Record
from app.records.messages import Figure, Text, chance, say
from app.records.plans import Label
from app.records.settings import Aim, Method, Settings

TOKEN = 0.2  # of an even share: an amount that only keeps a row under watch
MOST_COMPARED = 5  # times: a rate that is further off rests on next to no successes
FEW = 10  # successes: a rate that rests on fewer could easily be half as high again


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
    step_rate: float  # estimated, on the spend that it gains or loses; NaN if its spend stays the same
    other_rate: float  # the same for the rows that move the other way, together
    is_new: bool  # it has only a few successes, and has not had the budget for more
    is_ahead: bool  # of the campaign's average
    p_best: float
    is_contender: bool
    is_favourite: bool  # no other is likelier to be the best
    trend: float
    worth: RowWorth
    set_by: Text
    ends_on: date | None  # if that is too soon for a change to pay
    bidding: Text  # the bid target that holds it back, and one to try
    objectives: tuple[str, str] | None  # its own and the campaign's, if they differ
    beyond_seen: bool
    misses_target: bool
    is_kept_by_default: bool  # it has long brought nothing, but no better row could spend its money

    @property
    def is_pushed(self) -> bool:
        """Whether other rows' limits, rather than the method, moved it."""
        return bool(self.direction) and (self.amount - self.wanted) / (self.amount - self.now) > 0.5

    @property
    def follows_total(self) -> bool:
        if self.move is Move.UNPROFITABLE:
            return False
        return self.move is Move.SCALED or abs(self.amount - self.now * self.growth) < 0.02 * self.amount

    @property
    def rises_to_learn(self) -> bool:
        if self.direction <= 0 or self.is_pushed or self.follows_total or self.objectives:
            return False
        if self.move is None:
            return self.is_new or not self.is_ahead
        return self.is_new or self.move in (Move.EXPLORING, Move.RETEST, Move.TRIAL)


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
    """One line: what was observed, then why the row gets its amount."""
    return paragraph(
        "" if facts.objectives else _observed(facts.record, settings),
        facts.worth.in_words,
        _why(facts, settings),
    )


def notes_on(facts: Facts, settings: Settings) -> Text:
    record, goal = facts.record, settings.goal
    few = record.successes if record and record.successes < FEW and not goal.success.is_money else 0
    dry = record and record.successes and record.dry_spell
    return paragraph(
        say("seen.few", successes=quantity(few, settings.success, settings)) if few else "",
        say("seen.dry_spell", metric=str(settings.success), length=dry) if dry else "",
        say("why.tiring") if label_of(facts) is Label.TIRING else "",
        say("why.beyond_seen") if facts.beyond_seen else "",
        say("why.misses_target") if facts.misses_target else "",
    )


def _observed(record: Record | None, settings: Settings) -> Text:
    if record is None:
        return say("seen.no_results")
    if not record.used:
        return say("seen.idle", when=record.when)
    if not record.successes:
        used, metric = roughly(record.used, settings), str(settings.success)
        return say("seen.no_successes", used=used, when=record.when, metric=metric)
    rate = rate_figure(record.successes / record.used, settings, observed=True)
    seen = say("seen.rate", rate_name=RATE_NAMES[settings.goal], rate=rate, when=record.when)
    if record.overall is None:
        return seen
    return say("seen.rate_against", **seen.args, overall=rate_figure(record.overall, settings, observed=True))


def _why(facts: Facts, settings: Settings) -> Text:
    if facts.set_by:
        return say(_limit_code(facts), limit=facts.set_by)
    if facts.objectives:
        return say("why.other_objective", own=facts.objectives[0], main=facts.objectives[1])
    if not facts.direction and facts.ends_on:
        return say("why.ends", day=formats.day(facts.ends_on))
    if facts.bidding and not facts.direction:
        return facts.bidding
    if facts.is_pushed:
        return say("why.takes_freed" if facts.direction > 0 else "why.gives_to_limits")
    if settings.method is Method.EVEN:
        return say("why.even")
    if facts.direction > 0 and (facts.record is None or facts.move is Move.TRIAL):
        return say("why.trial" if facts.record is None else "why.another_trial")
    if facts.is_kept_by_default and not facts.direction and not (settings.value or settings.target):
        return say("why.nowhere_better")
    if facts.spends is not None and facts.amount >= facts.spends:
        return _underspending(facts, facts.spends, settings)
    if facts.direction and facts.follows_total:
        return say("why.follows_total")
    if facts.is_new and facts.direction >= 0 and facts.amount:
        return say("why.too_early_more" if facts.direction else "why.too_early")
    return _by_chances(facts, settings) if facts.move is None else _by_returns(facts, settings)


def _limit_code(facts: Facts) -> str:
    if not facts.amount:
        return "why.limit_nothing"
    is_as_wanted = abs(facts.amount - facts.wanted) < 0.01 * facts.amount
    if is_as_wanted or (facts.amount > facts.wanted and facts.direction > 0):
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
    """Why a method that compares what the next unit of spend earns moved a row, or did not."""
    if not facts.direction:
        return say("why.no_change_pays")
    amount = roughly(abs(facts.amount - facts.now), settings)
    if facts.rises_to_learn:
        return say("why.retests" if facts.move is Move.RETEST else "why.explores", amount=amount)
    brought_nothing = facts.record and facts.record.used and not facts.record.successes
    if facts.direction < 0 and brought_nothing:
        return say("why.brings_little")
    if not facts.step_rate > 0:
        return say("why.retests" if facts.direction > 0 else "why.hardly_spent", amount=amount)
    code = "why.extra_spend" if facts.direction > 0 else "why.last_spend"
    # Where margins differ, only what is left after them can be compared.
    margin = float(settings.value or 1) if facts.worth.margin else 1
    name = say("figure.after_margin") if facts.worth.margin else RATE_NAMES[settings.goal]
    rate = rate_figure(margin * facts.step_rate, settings)
    other = rate_figure(margin * facts.other_rate, settings) if facts.other_rate > 0 else rate
    own = say("figure.adjusted", rate=rate) if settings.is_adjusted else rate
    about: dict[str, Text | Figure] = {"amount": amount, "rate_name": name, "rate": own}
    if facts.move is Move.UNPROFITABLE:
        if settings.value and facts.step_rate * float(settings.value) < 1:
            return say("why.last_spend_unprofitable", **about)
        if facts.step_rate < settings.target_rate:
            return say("why.last_spend_off_target", **about)
    if other != rate and 1 < (facts.step_rate / facts.other_rate) ** facts.direction < MOST_COMPARED:
        return say(f"{code}_against", **about, other=other)
    return say(code, **about)


def _by_chances(facts: Facts, settings: Settings) -> Text:
    """The same for a method that goes by each row's chance of being the best."""
    if facts.direction > 0:
        to_earn = facts.is_ahead and settings.aim is Aim.EARN
        if not (facts.is_contender or to_earn):
            return say("why.another_look")
        return say("why.likely_best" if to_earn else "why.learns", chance=chance(facts.p_best))
    if facts.amount and not facts.direction:
        is_token = facts.amount < TOKEN * facts.even and not facts.is_ahead
        return say("why.token" if is_token else "why.about_right")
    if not (facts.is_contender and facts.amount):
        return say("why.others_better")
    if facts.is_favourite:
        return say("why.room_to_prove")
    return say("why.unlikely_best", chance=chance(facts.p_best))
