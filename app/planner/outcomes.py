"""What a reported result is really worth: each row's multiplier and margin."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from app.engine.assessment import Ranges
from app.engine.incrementality import Measurement, Multipliers, estimate_multipliers
from app.engine.observations import Observations
from app.planner.rows import Row, for_rows, nearest_adjusted, row_of_ads, subjects_of
from app.records.ads import Level, channel_key
from app.records.arrays import Flags, Floats
from app.records.outcomes import Role
from app.records.plans import Range
from app.records.results import Metric, Period, Results, ends_of
from app.records.settings import Settings

_ROLE_WORDS = {
    Role.RETARGETING: r"re ?(target|market)\w*|rmkt?|rtg|rlsa|abandon\w*|(web)?site visitors",
    Role.BRAND: r"(brand(ed)?|trademark|marke|marca|marque)(?! (awareness|lift|video|new|reach)\b)",
}
_DENIED = r"\b(non?|not|ex|excl\w*|without|ohne|sin|hors) (re )?\w+"


@dataclass(frozen=True, eq=False)
class Worth:
    """What the reported results count for. Arrays are rows."""

    multipliers: Ranges  # the user's own have no width
    is_learned: Flags
    belief: Multipliers | None  # where any is learned
    margins: Floats | None  # where some differ from the campaign's

    def of_row(self, at: int) -> tuple[float, Range | None, float | None]:
        """The row's multiplier, its range if it was learned, and the row's margin."""
        found = Range(*(float(each[at]) for each in vars(self.multipliers).values()))
        margin = None if self.margins is None else float(self.margins[at])
        return found.estimate, found if self.is_learned[at] else None, margin

    def factors(self, settings: Settings) -> Floats:
        """What one reported result counts for, against one that is real and has the campaign's margin."""
        margins = 1 if self.margins is None else self.margins / float(settings.value or 1)
        return self.multipliers.estimate * margins


def worth_of(
    results: Results, settings: Settings, rows: Sequence[Row], periods: Sequence[Period], claims: Observations
) -> Worth:
    """Weigh each row's ads by their successes, and learn the multipliers that the user has not given.

    `claims` has what the platforms report in the unit of the sales, and the budgets with their zeros.
    """
    row_of_ad = row_of_ads(rows)
    reported = np.nan_to_num(results.column(settings.goal.success))
    won = np.bincount(results.ad_index, reported, len(results.ads)) + 1e-9
    weights = won / np.bincount(row_of_ad, won)[row_of_ad]

    def by_row(of_ads: Any) -> Floats:
        return np.bincount(row_of_ad, weights * of_ads, len(rows)).astype(float)

    own, roles, margins = (
        nearest_adjusted(results, settings.adjustments, name) for name in ("multiplier", "role", "margin")
    )
    given, open_part = by_row([each or 0 for each in own]), by_row([each is None for each in own])
    learned, belief = Ranges(*np.ones((3, len(rows)))), None
    if settings.lift_tests or any(role and not each for role, each in zip(roles, own, strict=True)):
        parts = [by_row([(each or Role.PROSPECTING) is role for each in roles]) for role in Role]
        measured = [
            Measurement(np.isin(np.arange(len(rows)), row_of_ad[list(subject.members)]), test.low, test.high)
            for test, subject in zip(
                settings.lift_tests, subjects_of(results, settings.lift_tests), strict=True
            )
            if subject
        ]
        belief = estimate_multipliers(
            _with_tests(claims, rows, periods, settings),
            [list(Role)[at] for at in np.argmax(parts, axis=0)],
            sales_in(results, settings, periods),
            [channel_key(row.ad.channel) for row in rows],
            measured,
        )
        learned = belief.of(np.eye(len(rows), dtype=bool))
    has_margins = any(margins) and settings.goal.success is Metric.REVENUE and not settings.outcome
    return Worth(
        Ranges(*(given + open_part * each for each in (learned.estimate, learned.low, learned.high))),
        (belief is not None) & (open_part > 0.5),
        belief,
        by_row([each or float(settings.value or 1) for each in margins]) if has_margins else None,
    )


def _with_tests(
    claims: Observations, rows: Sequence[Row], periods: Sequence[Period], settings: Settings
) -> Observations:
    """A row that was paused for a holdout had no budget, whatever amount the platform went on showing."""
    if not settings.holdouts or claims.budgets is None:
        return claims
    budgets, days = claims.budgets.copy(), ends_of(periods)[:, 0]
    for test in settings.holdouts:
        amounts = np.array(for_rows(rows, {each.key: float(each.amount) for each in test.rows}), float)
        is_near = (days >= test.start.toordinal() - 1) & (days < test.end.toordinal())
        tested = np.where(claims.exposure > 0, amounts * claims.period_days, 0 * amounts)
        budgets = np.where(is_near[:, None] & ~np.isnan(amounts), tested, budgets)
    return replace(claims, budgets=budgets)


def sold_as(results: Results, settings: Settings) -> Metric | None:
    """The reported metric that the business's sales can be set beside: the goal's own, if they allow it."""
    known = {
        Metric.CONVERSIONS: any(each.orders is not None for each in results.sales),
        Metric.REVENUE: any(each.revenue is not None for each in results.sales),
    }
    possible = [metric for metric in known if known[metric] and metric in results.metrics]
    return settings.goal.success if settings.goal.success in possible else next(iter(possible), None)


def daily_sales(results: Results, metric: Metric, days: Period) -> Floats:
    """The business's orders or revenue on each day, with NaN where they are not known."""
    found = np.full(days.length, np.nan)
    for each in results.sales:
        if days.first <= each.day <= days.last:
            found[each.day - days.first] = each.revenue if metric.is_money else each.orders
    return found


def sales_in(results: Results, settings: Settings, periods: Sequence[Period]) -> Floats | None:
    metric = sold_as(results, settings)
    if not (metric and periods and periods[0].dated):
        return None
    daily = daily_sales(results, metric, Period(periods[0].first, periods[-1].last))
    return np.array([daily[first : last + 1].sum() for first, last in ends_of(periods) - periods[0].first])


def is_profit(outcome: str) -> bool:
    """Whether an outcome in money is already what is left of revenue, so that a unit of it is worth one."""
    return bool(re.search(r"profit|margin|contribution", outcome.casefold()))


def suggested_role(row: Row) -> Role | None:
    names = (row.ad.name, row.ad.group, row.ad.campaign)
    return None if row.level is Level.CHANNEL else next(filter(None, map(role_in, names)), None)


def role_in(name: str) -> Role | None:
    """`Search_Brand_DE` is brand search; `Non-brand` and `Brand awareness` are not."""
    words = " ".join(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()))
    words = re.sub(_DENIED, "", words)
    named = (role for role, pattern in _ROLE_WORDS.items() if re.search(rf"\b({pattern})\b", words))
    return next(named, None)
