"""Sales, a CRM's stages, multipliers and holdout tests."""

from datetime import date
from typing import Annotated, ClassVar

from msgspec import Meta, Struct

from app.features.outcomes import service
from app.http.api.operations import CAMPAIGN, Blueprint, caller
from app.http.api.shapes import Saved
from app.http.api.spelling import Input
from app.records.errors import Refusal
from app.records.outcomes import Adjustment, BusinessData, Holdout, Role, Sale
from app.store.campaigns import Campaign
from app.store.results import load_results

MOST = 1e12

blueprint = Blueprint("adjustments", "What the client really gets, beside what platforms report.", CAMPAIGN)


class NewAdjustments(Input):
    EXAMPLE: ClassVar[dict] = {"adjustments": []}

    adjustments: list[Adjustment]


class DaySales(Input):
    day: date
    orders: Annotated[float, Meta(ge=0, le=MOST)] | None = None
    revenue: Annotated[float, Meta(ge=-MOST, le=MOST, description="In the campaign’s currency.")] | None = (
        None
    )


class NewSales(Input):
    EXAMPLE: ClassVar[dict] = {"items": [{"day": "2026-03-02", "orders": 41, "revenue": 3280.5}]}

    items: Annotated[list[DaySales], Meta(min_length=1, max_length=10_000)]


class Sales(Struct):
    items: list[DaySales]


class HoldoutChoice(Input):
    EXAMPLE: ClassVar[dict] = {"role": "brand"}

    role: Role


@blueprint.operation("GET", "/adjustments")
def read_adjustments(campaign: Campaign) -> service.Adjusted:
    """Read reported and adjusted figures, for each channel and row

    They are for the last four weeks. A `suggested_role` counts for nothing until it is set.
    """
    return service.adjusted_figures_of(campaign)


@blueprint.operation("PUT", "/adjustments")
def replace_adjustments(campaign: Campaign, body: NewAdjustments) -> service.Adjusted:
    """Replace all the roles, multipliers and margins

    Each names a `level` and a `key` as the lines do. A change makes a new plan.
    """
    service.set_adjustments(campaign, caller().author, body.adjustments)
    return service.adjusted_figures_of(campaign)


@blueprint.operation("GET", "/business")
def read_business(campaign: Campaign) -> service.Business:
    """Read the claims beside the sales, a CRM’s open questions, and the holdout tests

    The questions are answered in the settings `tag_matches` and `stages`.
    """
    return service.business_of(campaign)


@blueprint.operation("GET", "/sales")
def list_sales(campaign: Campaign) -> Sales:
    """Read the business’s daily sales"""
    sales = load_results(campaign).sales
    return Sales([DaySales(date.fromordinal(each.day), each.orders, each.revenue) for each in sales])


@blueprint.operation("POST", "/sales")
def submit_sales(campaign: Campaign, body: NewSales) -> Saved:
    """Send the business’s sales from all causes

    They replace those of the same days. Send a day without a sale as zero: one that is left out is unknown.
    """
    sales = tuple(Sale(each.day.toordinal(), each.orders, each.revenue) for each in body.items)
    if len({each.day for each in sales}) < len(sales):
        raise Refusal("A day is given twice.", "items")
    return Saved.of(campaign, service.record_business_data(campaign, caller().author, BusinessData(sales)))


@blueprint.operation("POST", "/holdouts", 201)
def start_holdout(campaign: Campaign, body: HoldoutChoice) -> Holdout:
    """Start a test that is on offer"""
    return service.start_holdout(campaign, caller().author, body.role)


@blueprint.operation("DELETE", "/holdouts/running", 204)
def stop_holdout(campaign: Campaign) -> None:
    """Stop the running test"""
    service.stop_holdout(campaign, caller().author)
