"""The budgets that are set on the platforms, and the ad accounts that they are set in."""

from decimal import Decimal
from typing import Annotated, ClassVar, Self

from msgspec import UNSET, Meta, Struct, UnsetType

from app.api.access import caller
from app.api.ads import Text, read_ad
from app.api.operations import CAMPAIGN, Blueprint
from app.api.paging import Page, Paging, page_among
from app.api.results import Saved
from app.api.wire import Amount, Id, Input, Moment
from app.campaigns import budgets
from app.ingest.answers import parse_period
from app.ingest.capacity import MAX_ADS
from app.records.ads import Ad, AdAccount, BudgetKind, Delivery, Level
from app.records.errors import Refusal
from app.records.results import Period
from app.store.campaigns import Campaign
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
    def of(cls, held: budgets.Held, campaign: Campaign) -> Self:
        holder, dated = held.holder, campaign.settings.cadence.is_dated
        history = [
            PastBudget(*Period(each.first, each.last, dated).as_text(), each.amount)
            for each in holder.budgets
        ]
        currency, ads = held.account.currency or campaign.settings.currency, [ad.id for ad in held.ads]
        return cls(
            holder.level, holder.place, holder.kind, holder.delivery, holder.amount, currency, history, ads
        )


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

    def typed(self) -> budgets.TypedBudget:
        amount = Decimal(self.amount) if isinstance(self.amount, Amount) else None
        period = parse_period(self.start, self.end) if self.start or self.end else None
        return budgets.TypedBudget(
            self.ad, self.level, amount, self.kind, self.delivery, period, self.amount is None
        )


class NewBudgets(Input):
    EXAMPLE: ClassVar = {"budgets": [{"ad": 1, "amount": "60.00"}]}

    budgets: Annotated[list[NewBudget], Meta(min_length=1, max_length=MAX_ADS)]


class AccountChanges(Input):
    EXAMPLE: ClassVar = {"currency": "USD", "rate": "0.92"}

    account_id: Text | UnsetType = UNSET
    currency: Text | UnsetType = UNSET
    rate: Annotated[Amount | UnsetType, Meta(description="What a unit of it is worth in the campaign’s.")] = (
        UNSET
    )
    time_zone: Text | UnsetType = UNSET


@blueprint.operation("GET", "/budgets")
def list_budgets(campaign: Campaign, query: Paging) -> Page[KnownBudget]:
    """List the budget holders

    Every ad is under one. Where none is known, it is listed without an amount.
    """
    held = budgets.budgets_of(load_places(campaign), campaign.settings.level)
    return page_among(held, query, lambda each: KnownBudget.of(each, campaign))


@blueprint.operation("POST", "/budgets")
def set_budgets(campaign: Campaign, body: NewBudgets) -> Saved:
    """Say which budgets are set"""
    typed = []
    for at, budget in enumerate(body.budgets):
        try:
            typed.append(budget.typed())
        except Refusal as refusal:
            raise Refusal(str(refusal), f"budgets[{at}].start") from None
    return Saved.of(campaign, budgets.set_budgets(campaign, caller().author, typed))


@blueprint.operation("GET", "/accounts")
def list_accounts(campaign: Campaign, query: Paging) -> Page[AccountWithAds]:
    """List the ad accounts"""
    found = budgets.accounts_in(load_places(campaign))
    return page_among(found, query, lambda each: AccountWithAds(each.account, [ad.id for ad in each.ads]))


@blueprint.operation("PATCH", "/ads/<int:id>/account")
def update_account(campaign: Campaign, id: int, body: AccountChanges) -> Saved:
    """Edit the ad account that an ad is in

    A new rate is for the results that come in from now on.
    """
    read_ad(campaign, id)
    return Saved.of(campaign, budgets.update_account(campaign, caller().author, id, body.given()))
