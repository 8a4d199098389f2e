"""A campaign's spend against its budget."""

from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from math import isnan
from typing import Annotated, Self

from flask import abort
from msgspec import Meta, Struct

from app.api.operations import CAMPAIGN, Blueprint
from app.api.wire import Input, Span, recast
from app.campaigns.pacing import pacing_of
from app.records import overview
from app.records.plans import Range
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
