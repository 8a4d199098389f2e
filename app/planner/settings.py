"""Checks a campaign's settings, and suggests them from its results. Pages, API and commands all ask here."""

from collections import Counter
from dataclasses import replace
from datetime import date
from decimal import ROUND_CEILING, Context, Decimal
from statistics import median_low
from typing import Any

import numpy as np
from babel.numbers import is_currency

from app import formats
from app.planner.amounts import from_units, rounded
from app.planner.calendar import WEEK
from app.planner.observing import Observed, complete_rows, observe
from app.records.ads import Level
from app.records.declaring import About, Unit, values_in
from app.records.errors import Refusal
from app.records.results import METRICS, History, Metric, Results, outcome_key
from app.records.retired import with_retired_gathered
from app.records.settings import Cadence, Goal, Monthly, Settings

MOST_UNITS = 10**14  # whole units stay exact in floating point, with room to spare
LAST_DAY = date(2500, 1, 1).toordinal()
YEARS = range(1990, 2101)  # of a month's budget
MOST_NATURAL_FIRST = (
    Goal.CONVERSIONS_PER_SPEND,
    Goal.REVENUE_PER_SPEND,
    Goal.CLICKS_PER_SPEND,
    Goal.CONVERSIONS_PER_IMPRESSION,
    Goal.CONVERSIONS_PER_CLICK,
    Goal.CLICKS_PER_IMPRESSION,
)
RECENT_PERIODS = 7
PARTIAL_PERIOD = 0.7  # of a usual one: a latest period that used less was probably exported before its end
# Times its usual spend: room for a row's busy days. Any more is not money that its owner is spending.
HEADROOM = 1.3
MOST_OF_A_WEEK = 5  # days
ALIKE = 0.05  # of the mean spend
BUDGET_WITHOUT_RESULTS = Decimal(1000)
NEARLY_ALL = Decimal("0.995")  # so that 301 is suggested as 300, and not as 310


def check_settings(settings: Settings) -> None:
    """Raise a `Refusal` whose `field` is the setting at fault."""
    if not is_currency(settings.currency):
        raise Refusal(f"“{settings.currency}” is not a currency code, such as EUR or USD.", "currency")
    check_declared(settings, settings)
    if not settings.budget:
        raise Refusal("The budget must be more than zero.", "budget")
    _check_dates(settings)
    _check_rows(settings)
    for name in ("target", "value", "adjustments", "outcome", "lift_tests", "holdouts"):
        if getattr(settings, name) and not settings.goal.is_money:
            subject = f"The {name.replace('_', ' ')}"
            raise Refusal(f"{subject} can only go with a goal that is counted against spend.", name)
    if settings.value and settings.goal.success.is_money and settings.value > 1:
        raise Refusal("For revenue, the value is the margin on it, up to 1: 0.4 is 40%.", "value")


def _check_dates(settings: Settings) -> None:
    is_dated, monthly = settings.cadence.is_dated, settings.monthly or Monthly()
    if settings.end_date and not is_dated:
        raise Refusal("A campaign with numbered periods has no dates, so it cannot end on one.", "end_date")
    if settings.budget_is_total and not settings.end_date:
        raise Refusal("A total budget needs an end date to be spread to.", "end_date")
    if settings.start_date and settings.end_date and settings.start_date > settings.end_date:
        raise Refusal("The end date is before the start date.", "end_date")
    if (settings.monthly or settings.day_weights) and not is_dated:
        raise Refusal("Numbered periods have no months or days. Remove those first, under Budget.", "cadence")
    if settings.monthly and settings.budget_is_total:
        raise Refusal(
            "A budget is either for each month or a total. Choose one, under Budget.", "budget_is_total"
        )
    for event in settings.day_weights:
        if event.first > event.last:
            raise Refusal(f"The days from {formats.day(event.first)} end before they begin.", "day_weights")
        if not set(event.weekdays) <= set(range(WEEK)):
            raise Refusal("Weekdays are numbered from 0 for Monday to 6 for Sunday.", "day_weights")
    months = [each.month for each in monthly.months]
    if len(set(months)) < len(months):
        raise Refusal("A month is listed twice.", "months")
    if any(
        month.day != 1 or month.year not in YEARS for month in [*months, monthly.carry_over_from] if month
    ):
        raise Refusal(f"A month is given by its first day, from {YEARS[0]} to {YEARS[-1]}.", "months")


def _check_rows(settings: Settings) -> None:
    """Check the settings that are about single rows: limits, tests, adjustments and marks."""
    for (level, key, bound), count in Counter(
        (each.level, each.key, each.bound) for each in settings.limits
    ).items():
        if count > 1:
            raise Refusal(f"There are {count} “{bound}” limits for {level} “{key or 'each'}”.", "limits")
    if any(each.low >= each.high for each in settings.lift_tests):
        raise Refusal("A lift test’s range must go from its low end up to its high end.", "lift_tests")
    if any(each.weeks % 2 or not settings.cadence.is_dated for each in settings.holdouts):
        raise Refusal("A holdout test needs dates, and an even number of weeks.", "holdouts")
    if any(each.start.toordinal() >= LAST_DAY for each in settings.holdouts):
        raise Refusal("A holdout test’s start is out of range.", "holdouts")
    if any(each.level is Level.HOLDER or not each.key for each in settings.adjustments):
        raise Refusal("An adjustment needs the level and the key of a row or a subtotal.", "adjustments")
    if len({(each.level, each.key) for each in settings.adjustments}) < len(settings.adjustments):
        raise Refusal("A row has two adjustments.", "adjustments")
    for period in (mark.period for mark in settings.tracking_marks):
        if not int(period.dated) <= period.first <= period.last < LAST_DAY:
            raise Refusal("A marked period is out of range, or ends before it starts.", "tracking_marks")


def check_declared(record: Any, settings: Settings) -> None:
    """Hold each value of the settings, or of one record for them, to its `About`."""
    for field, about, value in values_in(record):
        name = about.label.lower()
        if about.most and len(value) > about.most:
            too_many = f"at most {about.most:,} {name}" if isinstance(value, tuple) else f"no {name} so long"
            raise Refusal(f"A campaign can have {too_many}.", field)
        if about.range:
            least, most = about.range
            if not all(least <= float(each) <= most for each in (value if type(value) is tuple else [value])):
                raise Refusal(f"The {name} must be {_range_in_words(about, least, most)}.", field)
        elif about.unit is Unit.BUDGET:
            check_amount(value, f"The {name}", field, settings)


def _range_in_words(about: About, least: float, most: float) -> str:
    if about.unit is Unit.FRACTION:
        return f"from {least:.0%} to {most:,.0%}"
    if 0 < least < 1e-6:
        return f"more than zero, and at most {most:,.0f}"
    return f"from {least:,g} to {most:,.12g}"


def check_amount(amount: Decimal, subject: str, field: str, settings: Settings) -> None:
    digits = formats.minor_digits(settings.currency) if settings.goal.is_money else 0
    most = Decimal(MOST_UNITS).scaleb(-digits)
    if not (amount.is_finite() and 0 <= amount <= most):
        raise Refusal(f"{subject} must be from 0 to {formats.number(most)}.", field)
    if amount != round(amount, digits):
        unit = settings.currency if settings.goal.is_money else settings.goal.cost
        wanted = f"have at most {digits} decimal places in" if digits else "be a whole number of"
        raise Refusal(f"{subject} must {wanted} {unit}.", field)


def check_outcome(results: Results, settings: Settings) -> None:
    """The own outcome that is to be planned for must be there, and be of the goal's kind."""
    known = {each.key: each for each in results.outcomes}
    if not (outcome := known.get(outcome_key(settings.outcome))):
        names = ", ".join(each.name for each in known.values())
        others = f"It has {names}." if known else "Import a CRM’s file first."
        raise Refusal(f"The campaign has no outcome “{settings.outcome}”. {others}", "outcome")
    if settings.goal is not (goal := Goal.of(outcome)):
        raise Refusal(f"To plan for {outcome.noun}, the goal must be {goal}.", "goal")
    figures, spend = results.column(outcome), results.column(Metric.SPEND)
    if ((spend > 0) & np.isclose(figures, -spend)).sum() > 1:
        raise Refusal(
            f"The ad spend has been taken off the {outcome.noun}. Give it before ad spend.", "outcome"
        )


def settings_for(
    results: Results, currency: str, goal: Goal | None = None, level: Level | None = None, **chosen: Any
) -> Settings:
    """What was chosen, and otherwise what is natural for the results. Refuses a goal that they lack."""
    if goal and goal not in (possible := possible_goals(results)):
        others = f" They allow {', '.join(possible)}." if possible else ""
        raise Refusal(f"That goal needs both {goal.success} and {goal.cost} in the results.{others}", "goal")
    goal = goal or natural_goal(results)
    natural = Settings(goal, BUDGET_WITHOUT_RESULTS, currency=currency, cadence=natural_cadence(results))
    return replace(natural, level=level or natural_level(results, goal), **chosen)


def suggest_settings(results: Results, currency: str) -> Settings:
    """The natural settings, with a budget that is round enough to offer."""
    settings = settings_for(results, currency)
    observed = observe(History(with_retired_gathered(results, settings)), settings)
    budget = steady_budget(observed, settings)
    if not observed.is_set.any():  # budgets that are set must add up exactly, to stay as they are
        # It is rounded up, since a budget that is rounded down would ask for cuts.
        budget = rounded(Context(2, ROUND_CEILING).plus(budget * NEARLY_ALL), settings)
    return replace(settings, budget=budget)


def with_implied(chosen: dict[str, Any], old: Settings | None = None) -> dict[str, Any]:
    """Add the settings that a choice implies: a new target moves money, and a typed budget is no guess."""
    implied: dict[str, Any] = {}
    if chosen.get("target") and not (old and old.target):
        implied["target_moves_money"] = True
    if chosen.keys() & {"budget", "monthly", "budget_is_total"}:
        implied["budget_is_guessed"] = False
    return implied | chosen


def possible_goals(results: Results) -> list[Goal]:
    """The goals for which some result has both numbers, the most natural first."""
    return [goal for goal in MOST_NATURAL_FIRST if complete_rows(results, goal).any()]


def natural_goal(results: Results) -> Goal:
    """The goal nearest to money, among those with something to go on."""
    goals = possible_goals(results) if len(results) else [MOST_NATURAL_FIRST[0]]
    if not goals:
        raise Refusal(
            f"The results have only {' and '.join(results.metrics) or 'names'}. A plan needs what the ads "
            "used (spend, impressions or clicks) and what they brought (clicks, conversions or revenue).",
            "goal",
        )
    seen = {metric for metric in METRICS if (results.column(metric) > 0).any()}
    return max(goals, key=lambda goal: (goal.cost in seen, goal.success in seen))


def natural_cadence(results: Results) -> Cadence:
    if not results.periods:
        return Cadence.DAY
    if not results.periods[0].dated:
        return Cadence.NUMBER
    usual_length = median_low(period.length for period in results.periods[-RECENT_PERIODS:])
    return Cadence.WEEK if usual_length == WEEK else Cadence.DAY


def natural_level(results: Results, goal: Goal) -> Level:
    """Budgets are set on a platform's ad sets and campaigns. A sheet or a split test is about its ads."""
    on_platform = any(holder.level is not Level.AD for holder in results.holders)
    return Level.HOLDER if goal.is_money and on_platform else Level.AD


def looks_like_split_test(results: Results, settings: Settings) -> bool:
    """Whether the ads spent alike in every period. It is only a reason to ask."""
    if settings.level is not Level.AD or not settings.goal.is_money or len(results.ads) < 2:
        return False
    spend, periods = results.column(Metric.SPEND), results.period_index
    means = np.bincount(periods, spend) / np.maximum(np.bincount(periods), 1)
    return bool(len(spend) > len(means) and np.allclose(spend, means[periods], rtol=ALIKE))


def recent_budget(results: Results, settings: Settings) -> Decimal:
    return steady_budget(observe(History(with_retired_gathered(results, settings)), settings), settings)


def steady_budget(observed: Observed, settings: Settings) -> Decimal:
    """What the running rows have for a usual period. For trials, the latest whole period's.

    Budget that goes unspent counts only for a method that will not pass it on to other rows.
    """
    results = observed.observations
    per_period = results.exposure.sum(axis=1) / results.lengths
    recent = per_period[(per_period > 0) & (results.period_lifts == 1)][-RECENT_PERIODS:]
    usual = float(np.median(recent) if len(recent) else BUDGET_WITHOUT_RESULTS)
    now = usable_budget(observed, np.inf if settings.takes_small_steps else HEADROOM)
    if observed.lift != 1:  # budgets that are known may or may not have followed the event
        followed = per_period[-1] / usual if len(recent) and observed.is_set.any() else observed.lift
        now /= min(max(followed, min(observed.lift, 1)), max(observed.lift, 1))
    is_sound = now > (0 if settings.goal.is_money else PARTIAL_PERIOD * usual)
    return max(rounded(now if is_sound else usual, settings), from_units(1, settings))


def usable_budget(observed: Observed, headroom: float = 1.0) -> float:
    """What the running rows have now, but of a budget no more than so many times what they spend of it."""
    now, results = observed.now * observed.active, observed.observations
    if results.budgets is None or headroom == np.inf:
        return float(now.sum())
    lengths = observed.lengths
    week = lengths[::-1].cumsum()[::-1] - lengths < WEEK
    budgets = np.nan_to_num(results.budgets[week])
    is_known = lengths[week] @ (budgets > 0) >= MOST_OF_A_WEEK
    spent = (results.exposure[week] * (budgets > 0)).sum(axis=0) / np.where(is_known, budgets.sum(axis=0), 1)
    return float(now @ np.where(is_known, np.minimum(headroom * spent, 1), 1))
