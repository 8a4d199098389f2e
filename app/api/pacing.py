"""A campaign's spend against its budget, and how that budget is spread."""

from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from math import isnan
from typing import Annotated, ClassVar, Literal, Self

from flask import abort
from msgspec import Meta, Struct, field

from app.api.access import caller
from app.api.operations import CAMPAIGN, Blueprint
from app.api.wire import Amount, Input, Span, recast
from app.campaigns.campaigns import update_campaign
from app.campaigns.pacing import pacing_of
from app.planner.allocating.pacing import MOST_MARKS, WEIGHT_RANGE
from app.records import overview
from app.records.errors import Refusal
from app.records.pacing import DayWeight, MonthBudget, Monthly
from app.records.plans import Range
from app.records.settings import Settings
from app.store.campaigns import Campaign
from app.store.plans import latest_plan

blueprint = Blueprint("pacing", "Spend against a daily, monthly or total budget.", CAMPAIGN)


@dataclass(frozen=True)
class Pacing(overview.Pacing):
    """`due` would have been spent by now, exactly on pace. `projected` is the end at the present rate."""

    period: Span  # type: ignore[assignment]

    @classmethod
    def of(cls, pacing: overview.Pacing) -> Self:
        return recast(pacing, cls, period=Span.of(pacing.period))


class PacingDay(Struct):
    """Running totals, at the end of the day."""

    date: date
    due: float
    spent: float | None
    projected: Range | None


@dataclass(frozen=True)
class PacingByDay(Pacing):
    """`planned` is the latest plan's budget."""

    planned: Decimal
    days: list[PacingDay]


class InMonth(Input):
    month: Annotated[date, Meta(description="Any day of it. By default, the latest plan’s month.")] | None = (
        None
    )


class NewMonthBudget(Input):
    month: Annotated[date, Meta(description="Its first day.")]
    amount: Amount


class NewDayWeight(Input):
    """These days get so many times as much as their weekdays usually do."""

    first: date
    last: date
    weight: Annotated[float, Meta(ge=WEIGHT_RANGE[0], le=WEIGHT_RANGE[1])]


class NewPacing(Input):
    """`months` and `carry_over_from`, a month’s first day, are for a budget per month."""

    EXAMPLE: ClassVar = {"budget": "9000.00", "per": "month"}

    budget: Amount
    per: Literal["period", "month", "total"]
    start_date: date | None = None
    end_date: date | None = None
    carry_over_from: date | None = None
    months: Annotated[list[NewMonthBudget], Meta(max_length=MOST_MARKS)] = field(default_factory=list)
    day_weights: Annotated[list[NewDayWeight], Meta(max_length=MOST_MARKS)] = field(default_factory=list)


@blueprint.operation("GET", "/pacing")
def read_pacing(campaign: Campaign, query: InMonth) -> PacingByDay:
    """Read a month’s pacing, or a total budget’s

    The answer is 404 for numbered periods, and for a month in which the campaign did not run.
    """
    plan = latest_plan(campaign).plan
    pacing, curves = pacing_of(campaign, plan, query.month) or abort(
        404, "The campaign has no days to pace then."
    )
    days = [
        PacingDay(
            date.fromordinal(day),
            due,
            None if isnan(spent) else spent,
            None if isnan(end[0]) else Range(*end),
        )
        for day, due, spent, end in zip(
            curves.days.tolist(),
            curves.due.tolist(),
            curves.spent.tolist(),
            curves.projected.tolist(),
            strict=True,
        )
    ]
    return recast(Pacing.of(pacing), PacingByDay, planned=plan.budget, days=days)


@blueprint.operation("PUT", "/pacing")
def set_pacing(campaign: Campaign, body: NewPacing) -> Settings:
    """Set the budget, and how it is spread

    This replaces the budget, its dates, and any months and days that differ. A change makes a new plan.
    """
    if body.per != "month" and (body.months or body.carry_over_from):
        raise Refusal("Only a budget per month has `months` and `carry_over_from`.", "per")
    months = tuple(MonthBudget(**each.given()) for each in body.months)
    changes = body.given() | {
        "budget_is_total": body.per == "total",
        "monthly": Monthly(body.carry_over_from, months) if body.per == "month" else None,
        "day_weights": tuple(DayWeight(**each.given()) for each in body.day_weights),
    }
    update_campaign(campaign, caller().author, changes)
    return campaign.settings
