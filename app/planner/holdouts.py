"""Holdout tests: which is worth running, what plans must do while one runs, and what it showed."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from app.engine import incrementality
from app.planner.amounts import rounded
from app.planner.calendar import WEEK, weights_of
from app.planner.outcomes import daily_sales, sold_as
from app.planner.rows import nearest_adjusted, subjects_of
from app.records.arrays import Floats
from app.records.declaring import ForRow
from app.records.outcomes import HeldOut, Holdout, Role
from app.records.plans import Plan, Range
from app.records.results import Metric, Period, Results
from app.records.settings import Settings

LENGTHS = (6, 8, 12)  # weeks
USUAL_DAYS = 28
DAYS_BEFORE = incrementality.MOST_WEEKS_BEFORE * WEEK
DAYS_IN_A_MONTH = 30.4
# Of what the rows report. With a wider margin, a test could not tell all of that from none of it.
TELLING_MARGIN = 0.7
FRESH_FOR = 180  # days, in which a role that was tested is not offered again


@dataclass(frozen=True)
class Offer:
    """A test of one role. Sales are counted in `metric`."""

    role: Role
    metric: Metric
    rows: tuple[HeldOut, ...]
    weeks: int | None  # None: no test of up to twelve weeks could tell
    cost: float  # the sales that it is expected to lose
    monthly_spend: float  # which is freed if the role turns out not to pay
    has_history: bool  # enough weeks of sales to judge by


class Conclusion(StrEnum):
    TOO_EARLY = "too_early"
    NOT_FOLLOWED = "not_followed"  # the rows went on spending, or the sales of those weeks are missing
    UNDECIDED = "undecided"
    CAUSES_SALES = "causes_sales"
    CAUSES_SOME = "causes_some"  # more than nothing, and less than is reported
    OVERCLAIMED = "overclaimed"  # less than is reported, and perhaps nothing


@dataclass(frozen=True)
class HoldoutVerdict:
    holdout: Holdout
    is_over: bool
    conclusion: Conclusion
    metric: Metric | None = None
    reported: float | None = None  # by its rows in a week, before the test
    caused: Range | None = None  # in a week. This range holds 19 times in 20, however often it is looked at


def offers(results: Results, plan: Plan, settings: Settings) -> list[Offer]:
    """Offer tests of brand search and retargeting, the dearest first. There are none while a test runs."""
    metric, start = sold_as(results, settings), plan.period.first
    if not (metric and plan.period.dated) or any(each.end.toordinal() > start for each in settings.holdouts):
        return []
    fresh = [each for each in settings.holdouts if each.end.toordinal() > start - FRESH_FOR]
    roles = nearest_adjusted(results, settings.adjustments, "role")
    own = nearest_adjusted(results, settings.adjustments, "multiplier")
    before = _usual_sales(results, settings, metric, Period(start - DAYS_BEFORE, start - 1))
    margins = {weeks: incrementality.expected_margin(before, weeks) for weeks in LENGTHS}
    known = subjects_of(results, [ForRow(row.level, row.key) for row in plan.rows])
    running = [(row, subject) for row, subject in zip(plan.rows, known, strict=True) if row.now and subject]
    usual, days, found = Period(start - USUAL_DAYS, start - 1), plan.period.length, []
    for role in {Role.BRAND, Role.RETARGETING} - {each.role for each in fresh if not each.stopped}:
        ads = {ad for ad, each in enumerate(roles) if each is role and not own[ad]}
        rows = [row for row, subject in running if ads.issuperset(subject.members)]
        held = tuple(HeldOut(row.level, row.key, rounded(row.now / days, settings)) for row in rows)
        reported, spend = _daily(results, held, metric, usual).mean(1).tolist()
        if reported and len(rows) < len(running):
            widest, monthly = TELLING_MARGIN * reported, spend * DAYS_IN_A_MONTH
            weeks = next((each for each, margin in margins.items() if margin and margin < widest), None)
            caused = np.average([row.multiplier for row in rows], weights=[float(row.now) for row in rows])
            cost = float(caused * reported * WEEK * (weeks or 0) / 2)
            found.append(Offer(role, metric, held, weeks, cost, monthly, any(margins.values())))
    return sorted(found, key=lambda each: (-each.monthly_spend, each.role))


def verdict_on(holdout: Holdout, results: Results, settings: Settings) -> HoldoutVerdict:
    start, end, metric = holdout.start.toordinal(), holdout.end.toordinal(), sold_as(results, settings)
    latest = min(results.periods[-1].last, results.sales[-1].day) if metric and results.periods else 0
    days, is_over = Period(start, min(latest, end - 1)), latest >= end - 1
    if not metric or days.length < 2 * WEEK:
        return HoldoutVerdict(holdout, is_over, Conclusion.TOO_EARLY)
    usual = Period(start - USUAL_DAYS, start - 1)
    reported, usual_spend = _daily(results, holdout.rows, metric, usual).mean(1)
    # Only the schedule says when the rows are off, since their spend also follows demand.
    is_quiet = _daily(results, holdout.rows, metric, days)[1] <= usual_spend / 10
    schedule = incrementality.schedule(days.length)
    during = np.where(is_quiet == schedule, _usual_sales(results, settings, metric, days), np.nan)
    before = _usual_sales(results, settings, metric, Period(start - DAYS_BEFORE, start - 1))
    if not (effect := incrementality.holdout_effect(before, during, holdout.weeks)):
        return HoldoutVerdict(holdout, is_over, Conclusion.NOT_FOLLOWED)
    low, high = effect.estimate - effect.margin, effect.estimate + effect.margin
    conclusion = {
        (True, False): Conclusion.CAUSES_SALES,
        (True, True): Conclusion.CAUSES_SOME,
        (False, True): Conclusion.OVERCLAIMED,
    }.get((low > 0, high < reported), Conclusion.UNDECIDED)
    caused = Range(*(WEEK * each for each in (effect.estimate, low, high)))
    return HoldoutVerdict(holdout, is_over, conclusion, metric, float(WEEK * reported), caused)


def _daily(results: Results, rows: tuple[HeldOut, ...], metric: Metric, days: Period) -> Floats:
    """What these rows reported of the metric, and what they spent, as 2 × days."""
    ads = [ad for subject in subjects_of(results, rows) if subject for ad in subject.members]
    theirs = results.rows(np.isin(results.ad_index, ads))
    return np.nan_to_num([theirs.by_day(metric, days), theirs.by_day(Metric.SPEND, days)])


def _usual_sales(results: Results, settings: Settings, metric: Metric, days: Period) -> Floats:
    """The daily sales, with NaN on the days of an event that does not come every week."""
    events = tuple(each for each in settings.day_weights if not each.weekdays)
    return np.where(weights_of(events, days) == 1, daily_sales(results, metric, days), np.nan)
