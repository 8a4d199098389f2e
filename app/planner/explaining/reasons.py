"""Each row's label, and the one sentence that defends it."""

from dataclasses import dataclass
from math import expm1

from app import formats
from app.planner.observing.activity import State
from app.planner.phrases import LEVEL_NOUNS, performance, period_noun, quantity, sentence
from app.records.plans import Label
from app.records.settings import Aim, Method, Settings

NOTICEABLE = 0.05  # a smaller change of budget, or gap to the average, is not worth a word
TRIFLE = 0.05  # of an even share
TOKEN = 4  # trifles: an amount that only keeps a row under watch
FEW_SUCCESSES = 5  # with fewer, the rate could easily be half or double
FAIR_CHANCE = 0.5  # of an even chance of being best: enough to call an ad a contender

INACTIVE_REASONS = {
    State.PAUSED: "You have paused it.",
    State.STOPPED: "It has stopped running; resume it to give it budget again.",
    State.NEVER_RAN: "It is listed in the results but has never run; resume it to try it.",
}


@dataclass(frozen=True)
class Facts:
    """What is known about one active row. Amounts are in the budget's unit."""

    now: float
    amount: float
    wanted: float  # by the method, before limits
    growth: float  # the whole budget, as a multiple of last period's
    trifle: float  # a change too small to deserve a label
    saturates: bool  # each further unit of budget brings less
    rate: float | None  # at about `now`
    average_rate: float  # of the campaign, as its budget is split now
    used: float
    successes: float
    is_new: bool  # has only a few successes, and has not had the budget for more
    p_best: float
    is_contender: bool
    is_favourite: bool  # no other is likelier to be the best
    trend: float
    set_by: str
    misses_target: bool


def label_of(facts: Facts) -> Label:
    if not facts.amount:
        return Label.PAUSE
    if facts.rate is None:
        return Label.LEARNING
    if facts.trend < 0:
        return Label.TIRING
    # Against both its amount and its share, so that a larger budget does not make every ad a winner.
    low, high = sorted([facts.now, facts.now * facts.growth])
    if low - facts.amount > max(NOTICEABLE * low, facts.trifle):
        return Label.REDUCE
    if facts.is_new:
        return Label.LEARNING
    rises = facts.amount - high > max(NOTICEABLE * high, facts.trifle)
    is_wanted = facts.wanted > high  # rather than just given what a limit frees
    if rises and is_wanted and facts.rate < (1 - NOTICEABLE) * facts.average_rate:
        return Label.LEARNING  # it gets more to be tried again, not because it does well
    return Label.SCALE if rises and (is_wanted or facts.rate >= facts.average_rate) else Label.HOLD


def reason_for(label: Label, facts: Facts, settings: Settings) -> str:
    if facts.rate is None:
        return f"It has no results yet, {_first_trial(facts)}."
    if label is Label.LEARNING and facts.is_new:
        successes = quantity(facts.successes, settings.goal.success, settings)
        used = quantity(facts.used, settings.goal.cost, settings)
        rises = facts.amount > max(facts.now, facts.now * facts.growth) + facts.trifle
        then = ", so it gets more" if rises else ""
        return f"With {successes} from {used}, it is too early to judge{then}."
    standing = f"{'running at' if facts.now else 'expect'} {performance(facts.rate, settings)}"
    comparison = _against_average(facts, facts.rate, settings)
    consequence = _consequence(label, facts, facts.rate > facts.average_rate, settings)
    target = ", and it will probably miss your target" if facts.misses_target else ""
    return sentence(f"{standing}, {comparison}; {consequence}{target}")


def _first_trial(facts: Facts) -> str:
    if not facts.amount:
        return "and has to wait for room in the budget"
    return f"and {facts.set_by} sets its first trial" if facts.set_by else "so it gets a fair trial"


def _against_average(facts: Facts, rate: float, settings: Settings) -> str:
    ratio = facts.average_rate / rate if settings.goal.is_cost else rate / facts.average_rate
    if abs(ratio - 1) < NOTICEABLE:
        return "about average"
    if ratio >= 2:
        times = formats.significant(ratio, digits=2)
        return f"{'twice' if times == '2' else f'{times} times'} the average"
    is_better = rate > facts.average_rate
    return f"{formats.percent(abs(ratio - 1))} {'better' if is_better else 'worse'} than average"


def _consequence(label: Label, facts: Facts, is_ahead: bool, settings: Settings) -> str:
    others = f"other {LEVEL_NOUNS[settings.level]}s"
    if label is Label.TIRING:
        return f"it is falling behind the {others} by {_fall(facts.trend)} a {period_noun(settings)}"
    if facts.set_by:
        return _limited(facts)
    if label is not Label.REDUCE and facts.amount > facts.wanted + facts.trifle:
        return f"it holds budget that your limits keep from {others}"
    if settings.method is Method.EVEN:
        return "the budget is split evenly whatever the results"
    if label in (Label.SCALE, Label.LEARNING):
        return _why_more(facts, is_ahead and settings.aim is Aim.EARN)
    if label is not Label.HOLD:
        return _why_less(facts, is_ahead, others)
    is_token = facts.amount < TOKEN * facts.trifle and not is_ahead
    return "it keeps a little, in case it improves" if is_token else "its share is about right"


def _why_more(facts: Facts, to_earn: bool) -> str:
    if not facts.is_contender:
        return "it should make good use of more" if to_earn else "it is worth another look"
    chance = f"its chance of being the best is {formats.chance(facts.p_best)}"
    return chance if to_earn else f"more results will show how good it is, and {chance}"


def _why_less(facts: Facts, is_ahead: bool, others: str) -> str:
    if not (facts.is_contender and facts.amount):
        return f"{others} should do {'better still' if is_ahead else 'better'} with the budget"
    if facts.saturates:
        return f"at this size extra budget brings less, so some should do better on {others}"
    if facts.is_favourite:
        return f"{others} need room to prove themselves"
    return f"its chance of being the best is only {formats.chance(facts.p_best)}"


def _limited(facts: Facts) -> str:
    if not facts.amount:
        return f"it gets nothing because of {facts.set_by}"
    if facts.amount > max(facts.wanted, facts.now, facts.now * facts.growth):
        return f"it rises to {facts.set_by}"
    return f"it would get {'less' if facts.amount > facts.wanted else 'more'} but for {facts.set_by}"


def _fall(trend: float) -> str:
    return f"about {formats.significant(-100 * expm1(trend), digits=1)}%"
