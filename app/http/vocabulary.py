"""What the pages call each setting, and how they show a campaign's rates."""

from decimal import Decimal
from math import inf, isnan

from app import formats
from app.planner.phrases import LEVEL_NOUNS, RATE_NAMES, noun_for
from app.records.ads import Level
from app.records.plans import Basis
from app.records.results import Metric
from app.records.settings import Aim, Cadence, Discount, Goal, Method, Settings

GOALS = {
    Goal.CONVERSIONS_PER_SPEND: "Most conversions for the money",
    Goal.REVENUE_PER_SPEND: "Most revenue for the money",
    Goal.CLICKS_PER_SPEND: "Most clicks for the money",
    Goal.CLICKS_PER_IMPRESSION: "Most clicks from the impressions",
    Goal.CONVERSIONS_PER_CLICK: "Most conversions from the clicks",
    Goal.CONVERSIONS_PER_IMPRESSION: "Most conversions from the impressions",
}
METHODS = {
    Method.ADAPTIVE: "Adaptive (recommended)",
    Method.THOMPSON: "Classic Thompson bandit",
    Method.SPLIT: "Split test",
    Method.HYBRID: "Hybrid of bandit and split test",
    Method.EPSILON_GREEDY: "Epsilon-greedy",
    Method.EVEN: "Always even",
}
DISCOUNTS = {
    Discount.NONE: "None: all results count in full",
    Discount.CONSTANT: "Constant, up to the cutoff",
    Discount.LINEAR: "Linear",
    Discount.DEGRESSIVE: "Degressive: fades fast at first",
    Discount.PROGRESSIVE: "Progressive: fades slowly at first",
}
AIMS = {Aim.EARN: "Earn the most", Aim.FIND_WINNER: "Find the winner soonest"}
LEVELS = {
    Level.HOLDER: "Ad sets and campaigns",
    Level.AD: "Ads",
    Level.GROUP: "Ad sets",
    Level.CAMPAIGN: "Platform campaigns",
    Level.CHANNEL: "Channels",
}
NOUNS = LEVEL_NOUNS
BASES = {
    Basis.BUDGET: "Its budget is now {}.",
    Basis.APPLIED: "The last plan that was applied gave it {}.",
    Basis.USED: "Its budget is not known, so the plan starts from what it has been spending: {}.",
}
CADENCES = {Cadence.DAY: "Days", Cadence.WEEK: "Weeks", Cadence.NUMBER: "Numbered rounds"}
row_noun = noun_for


def goal_title(settings: Settings) -> str:
    if settings.plans_for_profit:
        return "Most profit"
    return f"Most {settings.success} for the money" if settings.outcome else GOALS[settings.goal]


def budget_title(settings: Settings) -> str:
    if settings.monthly:
        return "Monthly budget"
    return "Total budget" if settings.budget_is_total else "Budget"


def rough_amount(value: float | Decimal | None, settings: Settings, locale: str) -> str:
    """An amount of the budget, without cents if it is large."""
    if settings.goal.is_money and value is not None:
        return formats.money(value, settings.currency, locale, whole=value >= 10)
    return formats.amount(value, settings, locale)


def target_text(target: Decimal, settings: Settings, locale: str) -> str:
    return rate_text(shown_rate(float(target), settings.goal), settings, locale)


def rate_noun(goal: Goal) -> str:
    return RATE_NAMES[goal]


def rate_title(goal: Goal) -> str:
    return RATE_NAMES[goal][0].upper() + RATE_NAMES[goal][1:]


def shown_rate(rate: float, goal: Goal) -> float:
    """Successes per unit of budget, as the figure that `rate_title` names."""
    if not goal.is_cost:
        return rate
    return 1 / rate if rate else inf


def rate_text(rate: float, settings: Settings, locale: str) -> str:
    value = shown_rate(rate, settings.goal)
    if settings.goal.is_cost:
        return formats.money(value, settings.currency, locale)
    if settings.goal.is_money:
        return formats.MISSING if isnan(value) else f"{formats.number(value, locale)}×"
    return formats.percent(value, locale, places=3 if value < 0.001 else 2)


def rate_range_text(low: float, high: float, settings: Settings, locale: str) -> str:
    ends = (high, low) if settings.goal.is_cost else (low, high)
    return " to ".join(rate_text(end, settings, locale) for end in ends)


def metric_text(value: float, metric: Metric, settings: Settings, locale: str) -> str:
    if metric.is_money:
        return formats.money(value, settings.currency, locale)
    return formats.number(value, locale, places=1)
