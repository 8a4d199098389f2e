"""A campaign's results, and its history of changes."""

from datetime import datetime
from decimal import Decimal
from functools import cache
from math import isnan
from typing import Annotated, ClassVar

import numpy as np
from flask import abort
from msgspec import UNSET, Meta, Struct, UnsetType, field
from werkzeug import Response

from app.features.campaigns.service.changes import undo
from app.features.results.service import recording
from app.http import downloads
from app.http.api.access import caller
from app.http.api.operations import CAMPAIGN, Blueprint
from app.http.api.shapes import Between, Id, NewAd, Saved
from app.http.api.spelling import Amount, Input, Moment, exact, recast
from app.http.api.wire import Page, Paging, page_of
from app.ingest.answers import parse_period
from app.ingest.capacity import MAX_VALUE
from app.ingest.merging import MergeAnswers
from app.ingest.overlaps import Identity, Overlap
from app.planner.calendar import first_planned_period
from app.records.ads import Ad, BudgetKind, Level
from app.records.errors import Refusal
from app.records.results import METRICS, Metric, Period
from app.store import changes as store
from app.store.campaigns import Campaign
from app.store.results import page_of_results

blueprint = Blueprint("results", "One ad in one period. Missing is not zero.", f"{CAMPAIGN}/results")

Count = Annotated[float, Meta(ge=0, le=MAX_VALUE, multiple_of=1)]
Fractional = Annotated[float, Meta(ge=0, le=MAX_VALUE)]
End = Annotated[
    str, Meta(description="The last day. By default the period is a day or a week, as in the settings.")
]
START = {
    "name": "start",
    "in": "path",
    "required": True,
    "schema": {"type": "string"},
    "example": "2026-03-02",
}


class Result(Struct):
    ad: int
    start: Moment
    end: Moment
    impressions: float | None
    clicks: float | None
    conversions: float | None
    spend: Decimal | None
    revenue: Decimal | None


class Figures(Input, kw_only=True):
    impressions: Count | UnsetType | None = UNSET
    clicks: Count | UnsetType | None = UNSET
    conversions: Fractional | UnsetType | None = UNSET
    spend: Amount | UnsetType | None = UNSET
    revenue: Amount | UnsetType | None = UNSET


class AdFigures(Figures, kw_only=True):
    """A figure that is left out stays as it is stored. Null makes it missing."""

    ad: Id


class PeriodFigures(Input):
    EXAMPLE: ClassVar = {"results": [{"ad": 1, "conversions": 9, "spend": "100.00"}]}

    results: Annotated[list[AdFigures], Meta(min_length=1)]


class Row(Figures, kw_only=True):
    """`ad` is our ID, a name, or a description. A figure that is null or left out stays as it is stored."""

    ad: Id | str | NewAd
    start: Moment
    end: End = ""
    budget: Annotated[Amount | None, Meta(description="What was set for each of these days.")] = None
    budget_level: Annotated[
        Level | None, Meta(description="On what. By default where it is known to be set, or else on the ad.")
    ] = None
    budget_kind: BudgetKind = BudgetKind.DAILY


class Rows(Input):
    """`overlap`, `identity` and `rates` answer what a refusal asks, where its `field` is one of them."""

    EXAMPLE: ClassVar = {
        "results": [{"ad": "Reviews", "start": "2026-03-02", "conversions": 9, "spend": "100.00"}]
    }

    results: Annotated[list[Row], Meta(min_length=1)]
    currency: Annotated[
        str,
        Meta(
            pattern="^([A-Z]{3})?$", description="Of spend, revenue and budgets. By default the campaign’s."
        ),
    ] = ""
    overlap: Overlap | None = None
    identity: Identity | None = None
    rates: dict[str, float] = field(default_factory=dict)


class Which(Paging):
    start: Annotated[str, Meta(description="Only periods that overlap the days from here to `end`.")] = ""
    end: Annotated[str, Meta(description="By default the same as `start`.")] = ""
    ad: Id | UnsetType = UNSET


class Until(Input):
    end: End = ""


@blueprint.operation("GET")
def list_results(campaign: Campaign, query: Which) -> Page[Result]:
    """List results, by period and then by ad"""
    span = Between(query.start, query.end or query.start).span
    found = page_of_results(campaign, span, query.ad or None, **query.probe)
    return page_of(found, query, lambda row: _result(*row))


@blueprint.operation("POST")
def submit_rows(campaign: Campaign, body: Rows) -> Saved:
    """Send results for any periods, adding the ads that are new

    A row replaces the stored figures of its ad and period, so sending it again changes nothing.
    """
    period_of, rows = cache(lambda start, end: _period(campaign, start, end)), body.results
    periods = []
    for at, row in enumerate(rows):
        try:
            periods.append(period_of(row.start, row.end))
        except Refusal as refusal:
            raise Refusal(str(refusal), f"results[{at}].start") from None
    figures = [(row.impressions, row.clicks, row.conversions, row.spend, row.revenue) for row in rows]
    values = np.array([[None if each is UNSET else each for each in row] for row in figures], float)
    budgets = {
        at: recording.RowBudget(row.budget, row.budget_level, row.budget_kind)
        for at, row in enumerate(rows)
        if row.budget is not None
    }
    sent = recording.Rows([_named(row.ad) for row in rows], periods, values, budgets, body.currency)
    answers = MergeAnswers(body.overlap, body.identity, body.rates)
    return Saved.of(campaign, recording.submit_results(campaign, caller().author, sent, answers))


@blueprint.operation("GET", "/file")
def download_results(campaign: Campaign) -> Response:
    """Download all the results as a CSV file that can be imported again"""
    return downloads.results_file(campaign)


@blueprint.operation("PUT", "/periods/<start>", parameters=[START])
def put_period(campaign: Campaign, start: str, query: Until, body: PeriodFigures) -> Saved:
    """Enter or correct one period’s results

    Ads that are left out stay as they are.
    """
    cells: dict[recording.Cell, float | None] = {}
    for at, row in enumerate(body.results):
        for name, value in row.given().items():
            if name in METRICS:
                if (row.ad, Metric(name)) in cells:
                    raise Refusal(f"An earlier row already gives this ad’s {name}.", f"results[{at}].{name}")
                cells[row.ad, Metric(name)] = None if value is None else float(value)
    period = _period(campaign, start, query.end)
    return Saved.of(campaign, recording.enter_results(campaign, caller().author, period, cells))


@blueprint.operation("DELETE", "/periods/<start>", parameters=[START])
def delete_period(campaign: Campaign, start: str, query: Until) -> Saved:
    """Delete one period’s results"""
    period = _period(campaign, start, query.end)
    return Saved.of(campaign, recording.delete_results(campaign, caller().author, period))


def _period(campaign: Campaign, start: str, end: str) -> Period:
    period, cadence = parse_period(start, end), campaign.settings.cadence
    is_open_ended = period.dated and not end and cadence.is_dated
    return first_planned_period(cadence, period.start) if is_open_ended else period


def _named(ad: int | str | NewAd) -> recording.Named:
    if isinstance(ad, NewAd):
        return ad.as_ad()
    return Ad(ad) if isinstance(ad, str) else ad


def _result(period: Period, ad: int, figures: list[float]) -> Result:
    (start, end), (impressions, clicks, conversions, spend, revenue) = period.as_text(), figures
    return Result(
        ad, start, end, _count(impressions), _count(clicks), _count(conversions), exact(spend), exact(revenue)
    )


def _count(value: float) -> float | None:
    if isnan(value):
        return None
    return int(value) if value.is_integer() else value


changes_api = Blueprint("changes", "Who changed what, and undoing it.", f"{CAMPAIGN}/changes")


class Change(Struct):
    number: int
    kind: store.Kind
    summary: str
    author: str
    created_at: datetime
    is_undone: bool
    can_be_undone: bool


@changes_api.operation("GET")
def list_changes(campaign: Campaign, query: Paging) -> Page[Change]:
    """List the changes, newest first"""
    return page_of(store.changes_of(campaign, **query.probe), query, lambda each: recast(each, Change))


@changes_api.operation("POST", "/<int:number>/undo")
def undo_change(campaign: Campaign, number: int) -> Change:
    """Undo an import, an entry, a deletion of results, a merge or typed budgets

    Undoing it again does nothing. If a later change built on it, the answer is 409.
    """
    change = store.find_change(campaign, number) or abort(404)
    undo(campaign, caller().author, change)
    return recast(change, Change)
