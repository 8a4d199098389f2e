"""The budgets that are set on the platforms, pacing, and what other totals would bring."""

from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from math import isnan
from typing import Annotated, ClassVar, Literal, Self

from flask import abort
from msgspec import UNSET, Meta, Struct, UnsetType

from app.features.budgets.service import amounts
from app.features.budgets.service.pacing import pacing_of
from app.features.budgets.service.spending import (
    BudgetCurve,
    account_of,
    budget_curve,
    checked_more,
    checked_target,
)
from app.http.access import ad_in
from app.http.api.operations import CAMPAIGN, Blueprint, caller
from app.http.api.shapes import Id, Name, Saved
from app.http.api.spelling import Amount, Input, Moment, recast
from app.http.api.wire import MAX_AMOUNT, Page, Paging, page_among
from app.ingest.answers import parse_period
from app.ingest.checks import MAX_ADS
from app.records.ads import Ad, AdAccount, BudgetKind, Delivery, Level, Origin
from app.records.errors import blaming
from app.records.plans import Range
from app.records.reports import Pacing
from app.records.results import Period
from app.store.campaigns import Campaign
from app.store.plans import latest_plan
from app.store.results import load_places

blueprint = Blueprint(
    "budgets",
    "What is set on the platforms. Nothing here changes it there. Any one of its ads names each.",
    CAMPAIGN,
)


class AccountWithAds(Struct):
    account: AdAccount
    ads: list[int | None]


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
    def of(cls, held: amounts.Held, campaign: Campaign) -> Self:
        holder, dated = held.holder, campaign.settings.cadence.is_dated
        history = [
            PastBudget(*Period(each.first, each.last, dated).as_text(), each.amount, each.origin)
            for each in holder.budgets
        ]
        currency, ads = held.account.currency or campaign.settings.currency, [ad.id for ad in held.ads]
        return recast(holder, cls, currency=currency, history=history, ads=ads)


class NewBudget(Input):
    """What is left out stays as it is stored."""

    ad: Id
    amount: Annotated[
        Amount | UnsetType | None,
        Meta(description="In the ad account’s currency. Null forgets all its amounts."),
    ] = UNSET
    level: Annotated[
        Level | None, Meta(description="The ad, its group or its campaign. By default as listed.")
    ] = None
    kind: BudgetKind = BudgetKind.UNKNOWN
    delivery: Delivery = Delivery.UNKNOWN
    start: Annotated[str, Meta(description="The first day on which it was set. By default today.")] = ""
    end: Annotated[str, Meta(description="The last. By default the same as `start`.")] = ""

    def typed(self) -> amounts.TypedBudget:
        amount = None if self.amount is UNSET else self.amount
        period = parse_period(self.start, self.end) if self.start or self.end else None
        return amounts.TypedBudget(
            self.ad, self.level, amount, self.kind, self.delivery, period, self.amount is None
        )


class NewBudgets(Input):
    EXAMPLE: ClassVar = {"budgets": [{"ad": 1, "amount": "60.00"}]}

    budgets: Annotated[list[NewBudget], Meta(min_length=1, max_length=MAX_ADS)]


class AccountChanges(Input):
    EXAMPLE: ClassVar = {"currency": "USD", "rate": "0.92"}

    account_id: Name | UnsetType = UNSET
    currency: Name | UnsetType = UNSET
    rate: Annotated[Amount | UnsetType, Meta(description="What a unit of it is worth in the campaign’s.")] = (
        UNSET
    )
    time_zone: Name | UnsetType = UNSET


@blueprint.operation("GET", "/budgets")
def list_budgets(campaign: Campaign, query: Paging) -> Page[KnownBudget]:
    """List the budget holders

    Every ad is under one. Where none is known, it is listed without an amount.
    """
    held = amounts.budgets_of(load_places(campaign), campaign.settings)
    return page_among(held, query, lambda each: KnownBudget.of(each, campaign))


@blueprint.operation("POST", "/budgets")
def set_budgets(campaign: Campaign, body: NewBudgets) -> Saved:
    """Say which budgets are set"""
    typed = []
    for at, budget in enumerate(body.budgets):
        with blaming(f"budgets[{at}].start"):
            typed.append(budget.typed())
    return Saved.of(campaign, amounts.set_budgets(campaign, caller().author, typed))


@blueprint.operation("GET", "/accounts")
def list_accounts(campaign: Campaign, query: Paging) -> Page[AccountWithAds]:
    """List the ad accounts"""
    found = amounts.accounts_in(load_places(campaign))
    return page_among(found, query, lambda each: AccountWithAds(each.account, [ad.id for ad in each.ads]))


@blueprint.operation("PATCH", "/ads/<int:id>/account")
def update_account(campaign: Campaign, id: int, body: AccountChanges) -> Saved:
    """Edit the ad account that an ad is in

    A new rate is for the results that come in from now on.
    """
    ad_in(campaign, id)
    return Saved.of(campaign, amounts.update_account(campaign, caller().author, id, body.given()))


pacing_api = Blueprint("pacing", "Spend against a daily, monthly or total budget.", CAMPAIGN)


class PacingDay(Struct):
    """Running totals, at the end of the day."""

    date: date
    due: float | None
    spent: float | None
    projected: Range | None


@dataclass(frozen=True)
class PacingByDay(Pacing):
    """`due` would have been spent by now, exactly on pace. `planned` is the latest plan’s budget."""

    planned: Decimal
    days: list[PacingDay]


class InMonth(Input):
    month: Annotated[date, Meta(description="Any day of it. By default, the latest plan’s month.")] | None = (
        None
    )


@pacing_api.operation("GET", "/pacing")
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
            None if isnan(due) else due,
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
    return recast(pacing, PacingByDay, planned=plan.budget, days=days)


spending_api = Blueprint("spending", "What other total budgets would bring.", CAMPAIGN)


class CurveQuestions(Input):
    more: Annotated[float, Meta(gt=0, le=MAX_AMOUNT, description="An extra budget to price.")] | None = None
    target: (
        Annotated[
            float, Meta(gt=0, le=MAX_AMOUNT, description="A CPA, CPC or ROAS. By default, the campaign’s.")
        ]
        | None
    ) = None
    per: Annotated[Literal["period", "month"], Meta(description="What all amounts are for.")] = "period"
    adjusted: Annotated[bool, Meta(description="Count results after the multipliers.")] = False


@spending_api.operation("GET", "/curve")
def read_curve(campaign: Campaign, query: CurveQuestions) -> BudgetCurve:
    """Read expected results against the total budget

    It passes through the latest plan, and has an 80% range. The answer is 404 until a
    campaign with a goal per spend has results and a plan.
    """
    more, target = (None if value is None else Decimal(value) for value in (query.more, query.target))
    account = account_of(campaign, per_month=query.per == "month", adjusted=query.adjusted) or abort(
        404, "A curve needs a goal per spend, some results, and rows that are running."
    )
    return budget_curve(account, checked_more(account, more), checked_target(campaign.settings, target))
