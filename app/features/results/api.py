"""A campaign's results, and its history of changes."""

from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from functools import partial
from math import isnan
from typing import Annotated, Any, ClassVar

from flask import abort
from msgspec import UNSET, Meta, Struct, UnsetType, defstruct, field
from werkzeug import Response

from app.features.campaigns.service import undo
from app.features.results import service
from app.http import downloads
from app.http.api.operations import CAMPAIGN, Blueprint, caller
from app.http.api.shapes import Between, Id, NewAd, Saved
from app.http.api.spelling import Amount, Input, Moment, exact, recast
from app.http.api.wire import Page, Paging, page_among, page_of
from app.ingest.answers import parse_period
from app.ingest.checks import MAX_OUTCOMES, MAX_VALUE, check_period
from app.ingest.merging import MergeAnswers
from app.ingest.overlaps import Identity, Overlap
from app.planner.calendar import first_planned_period
from app.records.ads import BudgetKind, Level
from app.records.errors import Refusal, blaming
from app.records.results import METRICS, Outcome, Period, Results, outcome_key
from app.store import campaigns as store
from app.store.campaigns import Campaign
from app.store.results import load_places, load_results

blueprint = Blueprint("results", "One ad in one period. Missing is not zero.", f"{CAMPAIGN}/results")

Count = Annotated[float, Meta(ge=0, le=MAX_VALUE, multiple_of=1)]
Fractional = Annotated[float, Meta(ge=0, le=MAX_VALUE)]
Signed = float | Annotated[str, Meta(pattern=r"^-?[0-9]{1,14}(\.[0-9]{1,20})?$")]
End = Annotated[
    str, Meta(description="The last day. By default the period is a day or a week, as in the settings.")
]

_SHOWN = [(each.value, (Decimal if each.is_money else float) | None) for each in METRICS]
_SENT = [
    (
        each.value,
        (Amount if each.is_money else Count if each.is_whole else Fractional) | UnsetType | None,
        UNSET,
    )
    for each in METRICS
]
_Shown: Any = defstruct("Shown", [("ad", int), ("start", Moment), ("end", Moment), *_SHOWN])
_Sent: Any = defstruct("Sent", _SENT, kw_only=True)


class Result(_Shown):
    outcomes: Annotated[dict[str, Decimal], Meta(description="The campaign’s own, by key.")]
    sources: Annotated[dict[str, int], Meta(description="The ID of the source of each figure that has one.")]


class OwnOutcome(Struct):
    key: str
    name: str
    is_money: bool


class NewOutcome(Input):
    name: str
    is_money: bool = False


class Figures(_Sent, Input, kw_only=True):
    outcomes: Annotated[dict[str, Signed | None], Meta(description="The campaign’s own, by key or name.")] = (
        field(default_factory=dict)
    )

    def by_key(self) -> dict[str, Any]:
        """Return the figures that were sent, of metrics and outcomes alike."""
        own = {outcome_key(name): value and float(value) for name, value in self.outcomes.items()}
        return own | {name: value for name in METRICS if (value := getattr(self, name)) is not UNSET}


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
    outcomes: Annotated[
        list[NewOutcome],
        Meta(max_length=MAX_OUTCOMES, description="Those that the campaign may not have yet."),
    ] = field(default_factory=list)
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
    table = load_results(campaign, during=span, ad_id=query.ad or None)
    return page_among(range(len(table)), query, partial(_result, table, table.column_keys))


@blueprint.operation("GET", "/outcomes")
def list_outcomes(campaign: Campaign, query: Paging) -> Page[OwnOutcome]:
    """List the outcomes that the campaign has beside the five metrics"""
    return page_among(load_places(campaign).outcomes, query, lambda each: recast(each, OwnOutcome))


@blueprint.operation("POST")
def submit_rows(campaign: Campaign, body: Rows) -> Saved:
    """Send results for any periods, adding the ads that are new

    A row replaces the stored figures of its ad and period, so sending it again changes nothing.
    """
    rows = []
    periods: dict[tuple[str, str], Period] = {}
    for at, row in enumerate(body.results):
        if (ends := (row.start, row.end)) not in periods:
            with blaming(f"results[{at}].start"):
                periods[ends] = _period(campaign, *ends)
                check_period(periods[ends], campaign.settings.cadence, campaign.today())
        ad = row.ad.as_ad() if isinstance(row.ad, NewAd) else row.ad
        budget = row.budget, row.budget_level, row.budget_kind
        rows.append(service.Row(ad, periods[ends], row.by_key(), *budget))
    answers = MergeAnswers(body.overlap, body.identity, body.rates)
    author, new = caller().author, [Outcome(**each.given()) for each in body.outcomes]
    return Saved.of(campaign, service.submit_results(campaign, author, rows, new, body.currency, answers))


@blueprint.operation("GET", "/file")
def download_results(campaign: Campaign) -> Response:
    """Download all the results as a CSV file that can be imported again"""
    return downloads.results_file(campaign)


@blueprint.operation("PUT", "/periods/<start>")
def put_period(campaign: Campaign, start: str, query: Until, body: PeriodFigures) -> Saved:
    """Enter or correct one period’s results

    `start` is an ISO date, or a period’s number. Ads that are left out stay as they are.
    """
    cells: dict[service.Cell, float | None] = {}
    for at, row in enumerate(body.results):
        for name, value in row.by_key().items():
            if (row.ad, name) in cells:
                raise Refusal(f"An earlier row already gives this ad’s {name}.", f"results[{at}].{name}")
            cells[row.ad, name] = None if value is None else float(value)
    period = _period(campaign, start, query.end)
    return Saved.of(campaign, service.enter_results(campaign, caller().author, period, cells))


@blueprint.operation("DELETE", "/periods/<start>")
def delete_period(campaign: Campaign, start: str, query: Until) -> Saved:
    """Delete one period’s results"""
    period = _period(campaign, start, query.end)
    return Saved.of(campaign, service.delete_results(campaign, caller().author, period))


def _period(campaign: Campaign, start: str, end: str) -> Period:
    period, cadence = parse_period(start, end), campaign.settings.cadence
    is_open_ended = period.dated and not end and cadence.is_dated
    return first_planned_period(cadence, period.start) if is_open_ended else period


def _result(table: Results, keys: Sequence[str], row: int) -> Result:
    values = dict(zip(map(str, keys), table.values[row].tolist(), strict=True))
    sources = dict(zip(values, table.source_ids[row].tolist(), strict=True))
    metrics: dict[str, Any] = {
        each: (exact if each.is_money else _count)(values.pop(each)) for each in METRICS
    }
    return Result(
        table.ads[table.ad_index[row]].id or 0,
        *table.periods[table.period_index[row]].as_text(),
        outcomes={key: amount for key, value in values.items() if (amount := exact(value)) is not None},
        sources={key: source for key, source in sources.items() if source},
        **metrics,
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
