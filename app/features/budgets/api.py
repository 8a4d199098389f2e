"""The budgets that are set on the platforms, pacing, and what other totals would bring."""

from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Annotated, ClassVar, Literal, Self

from flask import abort
from msgspec import Meta, Struct

from app.features.budgets import service
from app.http.access import ad_in
from app.http.api.operations import CAMPAIGN, Blueprint, caller
from app.http.api.shapes import Saved
from app.http.api.spelling import Input, Moment, SomeFields, recast
from app.http.api.wire import MAX_AMOUNT, Page, Paging, page_among
from app.ingest.checks import MAX_ADS
from app.planner import spending
from app.planner.projection import PacingDay
from app.records.ads import Ad, AdAccount, BudgetKind, Delivery, Level, Origin
from app.records.reports import Pacing
from app.records.results import Period
from app.store.campaigns import Campaign
from app.store.plans import latest_plan
from app.store.results import load_places

blueprint = Blueprint(
    "budgets", "What is set on the platforms, pacing, and what other totals bring.", CAMPAIGN
)

Positive = Annotated[float, Meta(gt=0, le=MAX_AMOUNT)]


class PastBudget(Struct):
    start: Moment
    end: Moment
    amount: Decimal
    origin: Origin


class KnownBudget(Struct):
    level: Level
    place: Annotated[Ad, Meta(description="Its name, and what its ads share.")]
    kind: BudgetKind
    delivery: Delivery
    amount: Annotated[Decimal | None, Meta(description="The latest that is known.")]
    currency: str
    history: list[PastBudget]
    ads: list[int | None]

    @classmethod
    def of(cls, held: service.Held, campaign: Campaign) -> Self:
        holder, dated = held.holder, campaign.settings.cadence.is_dated
        history = [
            PastBudget(*Period(each.first, each.last, dated).as_text(), each.amount, each.origin)
            for each in holder.budgets
        ]
        currency, ads = held.account.currency or campaign.settings.currency, [ad.id for ad in held.ads]
        return recast(holder, cls, currency=currency, history=history, ads=ads)


class NewBudgets(Input):
    EXAMPLE: ClassVar = {"budgets": [{"ad": 1, "amount": "60.00"}]}

    budgets: Annotated[list[service.TypedBudget], Meta(min_length=1, max_length=MAX_ADS)]


class AccountChanges(SomeFields):
    """`rate` is what a unit of its currency is worth in the campaign’s."""

    RECORD = AdAccount
    ONLY = ("account_id", "currency", "rate", "time_zone")
    EXAMPLE: ClassVar = {"currency": "USD", "rate": "0.92"}


@blueprint.operation("GET", "/budgets")
def list_budgets(campaign: Campaign, query: Paging) -> Page[KnownBudget]:
    """List the budget holders

    Every ad is under one. Where none is known, it is listed without an amount.
    """
    held = service.budgets_of(load_places(campaign), campaign.settings)
    return page_among(held, query, lambda each: KnownBudget.of(each, campaign))


@blueprint.operation("POST", "/budgets")
def set_budgets(campaign: Campaign, body: NewBudgets) -> Saved:
    """Say which budgets are set, which changes nothing on a platform"""
    return Saved.of(campaign, service.set_budgets(campaign, caller().author, body.budgets))


@blueprint.operation("GET", "/accounts")
def list_accounts(campaign: Campaign, query: Paging) -> Page[service.AccountWithAds]:
    """List the ad accounts"""
    return page_among(service.accounts_in(load_places(campaign)), query)


@blueprint.operation("PATCH", "/ads/<int:id>/account")
def update_account(campaign: Campaign, id: int, body: AccountChanges) -> Saved:
    """Edit the ad account that an ad is in

    A new rate is for the results that come in from now on.
    """
    ad_in(campaign, id)
    return Saved.of(campaign, service.update_account(campaign, caller().author, id, body))


@dataclass(frozen=True)
class PacingByDay(Pacing):
    """`due` would have been spent by now, exactly on pace. `planned` is the latest plan’s budget."""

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
    pacing, days = service.pacing_of(campaign, plan, query.month) or abort(
        404, "There are no days to pace then."
    )
    return recast(pacing, PacingByDay, planned=plan.budget, days=days)


class CurveQuestions(Input):
    more: Annotated[Positive, Meta(description="An extra budget to price.")] | None = None
    target: (
        Annotated[Positive, Meta(description="A CPA, CPC or ROAS. By default, the campaign’s.")] | None
    ) = None
    per: Annotated[Literal["period", "month"], Meta(description="What all amounts are for.")] = "period"
    adjusted: Annotated[bool, Meta(description="Count results after the multipliers.")] = False


@blueprint.operation("GET", "/curve")
def read_curve(campaign: Campaign, query: CurveQuestions) -> spending.BudgetCurve:
    """Read expected results against the total budget

    It passes through the latest plan, and has an 80% range. The answer is 404 until a
    campaign with a goal per spend has results and a plan.
    """
    plan = latest_plan(campaign).plan
    account = service.account_of(campaign, plan, per_month=query.per == "month", adjusted=query.adjusted)
    if not account:
        abort(404, "A curve needs a goal per spend, some results, and rows that are running.")
    more = spending.checked_more(account, query.more)
    return spending.budget_curve(account, more, spending.checked_target(campaign.settings, query.target))
