"""Budgets and ad accounts as the user types them. Each is named by any one of its ads."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import reduce
from typing import Any, NamedTuple

from babel.numbers import is_currency

from app import formats
from app.features.ads.service.ads import position
from app.features.campaigns.service.changes import changing
from app.features.campaigns.service.settings import checked_time_zone
from app.ingest.accounts import described_accounts, in_use, moved_to
from app.ingest.checks import MAX_TEXT_LENGTH, check_holder, check_period, check_rate, tidy_name
from app.ingest.holders import holder_above, key_of, laid_over, overlaid, says_the_same, updated_holder
from app.planner.amounts import DAILY_KINDS, Funding, funding_of
from app.planner.rows import rows_at
from app.records.ads import (
    Ad,
    AdAccount,
    Budget,
    BudgetHolder,
    BudgetKind,
    Delivery,
    Key,
    Level,
    Origin,
    account_key,
    level_of,
    payers_of,
    place_of,
)
from app.records.errors import Refusal
from app.records.results import Period, Results
from app.records.settings import Settings
from app.store.campaigns import Campaign, Kind

_FIELDS: dict[str | None, str] = {"period": "start"}  # as the API calls them


class Held(NamedTuple):
    holder: BudgetHolder
    account: AdAccount
    ads: list[Ad]
    noted: BudgetHolder | None = None  # where its row's ticks are kept


class Account(NamedTuple):
    account: AdAccount
    ads: list[Ad]


@dataclass(frozen=True)
class TypedBudget:
    """What is unknown leaves what is stored."""

    ad_id: int
    level: Level | None = None  # by default, as `budgets_of` lists it
    amount: Decimal | None = None  # in the ad account's currency
    kind: BudgetKind = BudgetKind.UNKNOWN
    delivery: Delivery = Delivery.UNKNOWN
    period: Period | None = None  # by default today, or the next numbered period
    forgets: bool = False  # the amounts that are stored


def accounts_in(results: Results) -> list[Account]:
    """Every ad is in one, even if no more is known of it than its channel."""
    accounts: dict[Key, Account] = {}
    for ad, account in zip(results.ads, described_accounts(results), strict=True):
        accounts.setdefault(account_key(ad), Account(account, [])).ads.append(ad)
    return list(accounts.values())


def budgets_of(results: Results, settings: Settings, level: Level | None = None) -> list[Held]:
    """Every ad is under one. Where none is known, or none at `level`, it is a blank one near it."""
    if level:
        results = replace(results, holders=tuple(each for each in results.holders if each.level is level))
    held: dict[Key, Held] = {}
    holders = _each_holder(results, level or settings.level)
    for ad, holder, account in zip(results.ads, holders, described_accounts(results), strict=True):
        held.setdefault(key_of(holder), Held(holder, account, [])).ads.append(ad)
    rows = rows_at(results.ads, settings.level, results.holders) if settings.goal.is_money else ()
    noted = {
        tuple(results.ads[at].id for at in row.members): funding
        for row, funding in zip(rows, funding_of(results, rows, settings), strict=True)
        if funding.noted
    }
    return [
        _with_ticks(each, noted.get(tuple(ad.id for ad in each.ads)), settings.currency)
        for each in held.values()
    ]


def _with_ticks(held: Held, funding: Funding | None, currency: str) -> Held:
    """A holder that is a plan's row shows that row's whole record, as it could be typed on the platform."""
    holder, digits = held.holder, formats.minor_digits(held.account.currency or currency)
    noted = funding.noted if funding and holder.kind in DAILY_KINDS else None
    ticks = [each.times(1 / funding.rate) for each in noted.budgets] if funding and noted else []
    budgets = (
        replace(each, amount=round(each.amount, digits)) if each.origin is Origin.TICKED else each
        for each in (overlaid(ticks, holder.budgets) if ticks else holder.budgets)
    )
    return held._replace(holder=replace(holder, budgets=tuple(budgets)), noted=noted)


def _each_holder(results: Results, level: Level) -> list[BudgetHolder]:
    nearest = {Level.AD: [], Level.CAMPAIGN: [Level.CAMPAIGN, Level.GROUP]}.get(
        level, [Level.GROUP, Level.CAMPAIGN]
    )

    def blank(ad: Ad) -> BudgetHolder:
        return holder_above(ad, next((each for each in nearest if place_of(ad, each).name), level_of(ad)))

    known = zip(results.ads, payers_of(results.ads, results.holders), strict=True)
    return [holder or blank(ad) for ad, holder in known]


def set_budgets(campaign: Campaign, author: str, typed: Sequence[TypedBudget]) -> int | None:
    """Note what is set on the platforms. Return the change's number, if anything changed."""
    with changing(campaign, author, Kind.BUDGETS) as edit:
        table = edit.results
        listed = {ad.id: (ad, held) for held in budgets_of(table, campaign.settings) for ad in held.ads}
        told: dict[Key, list[BudgetHolder]] = defaultdict(list)
        forgotten, today = set(), _today(campaign, table)
        for at, each in enumerate(typed):
            try:
                if each.ad_id not in listed:
                    raise Refusal(f"This campaign has no ad with the ID {each.ad_id}.", "ad")
                ad, held = listed[each.ad_id]
                holders = _holders(campaign, each, ad, held, today)
            except Refusal as refusal:
                raise Refusal(
                    str(refusal), f"budgets[{at}].{_FIELDS.get(refusal.field, refusal.field)}"
                ) from None
            for holder in holders:
                told[key_of(holder)].append(holder)
            forgotten |= set(map(key_of, filter(None, (*holders, held.noted)))) if each.forgets else set()
        stored = [replace(each, budgets=()) if key_of(each) in forgotten else each for each in table.holders]
        new = [reduce(updated_holder, holders) for holders in told.values()]
        after = in_use(replace(table, holders=tuple(laid_over(stored, new, table.ads))))
        if not says_the_same(table.holders, after.holders):
            edit.save(after)
        which = f"“{new[0].place.name}”" if len(new) == 1 else formats.count(len(new), "budget holder")
        edit.summary = f"Noted the budget of {which}"
    return edit.number


def _holders(campaign: Campaign, typed: TypedBudget, ad: Ad, held: Held, today: Period) -> list[BudgetHolder]:
    """What was typed, as one holder or, for a shared budget, as each of its platform campaigns."""
    listed = held.holder
    known = listed if typed.level in (None, listed.level) else holder_above(ad, typed.level or listed.level)
    check_period(typed.period or today, campaign.settings.cadence, campaign.today())
    # What is typed now is the newest, even if tomorrow's plan has been ticked already.
    day = max(today.last, known.budgets[-1].last if known.budgets and known.budgets[-1].planned_for else 0)
    period = typed.period or Period(day, day)
    budgets = () if typed.amount is None else (Budget(period.first, period.last, typed.amount, Origin.TYPED),)
    kind = known.kind if typed.kind is BudgetKind.UNKNOWN else typed.kind
    if budgets and kind in (BudgetKind.UNKNOWN, BudgetKind.ELSEWHERE):
        kind = BudgetKind.DAILY
    holder = BudgetHolder(known.level, known.place, kind, typed.delivery, budgets)
    check_holder(holder)
    if known.kind is not BudgetKind.SHARED:
        return [holder]
    places = dict.fromkeys(place_of(each, known.level) for each in held.ads)
    delivery = Delivery.UNKNOWN if typed.delivery is known.delivery else typed.delivery
    return [replace(holder, place=place, delivery=delivery) for place in places]


def _today(campaign: Campaign, results: Results) -> Period:
    if campaign.settings.cadence.is_dated:
        return Period.of_days(campaign.today())
    return Period.numbered(max((period.last for period in results.periods), default=0) + 1)


def update_account(campaign: Campaign, author: str, ad_id: int, changes: Mapping[str, Any]) -> int | None:
    """`changes` may hold `account_id`, `currency`, `rate` and `time_zone`. Stored results do not change."""
    with changing(campaign, author, Kind.BUDGETS) as edit:
        table = edit.results
        old, home = described_accounts(table)[at := position(table.ads, ad_id)], account_key(table.ads[at])
        new = _checked(replace(old, **changes), old, campaign.settings.currency)
        if new == old:
            return None
        others = {account_key(ad) for ad in table.ads} - {home}
        if account_key(new.place) in others:
            raise Refusal(
                "Another of this campaign’s ad accounts could not be told from this one.", "account_id"
            )
        moved = moved_to(table, [new if account_key(ad) == home else None for ad in table.ads])
        edit.save(in_use(replace(moved, accounts=(*(each for each in table.accounts if each != old), new))))
        edit.summary = (
            f"Edited the ad account “{new.name or new.account_id or new.channel or 'without a name'}”"
        )
    return edit.number


def _checked(account: AdAccount, old: AdAccount, campaign_currency: str) -> AdAccount:
    currency = account.currency.strip().upper()
    if currency and not is_currency(currency):
        raise Refusal(f"“{currency[:20]}” is not a currency code, such as EUR or USD.", "currency")
    is_foreign = currency not in ("", campaign_currency)
    if is_foreign and (account.rate is None or (currency != old.currency and account.rate == old.rate)):
        raise Refusal(f"Say how many {campaign_currency} 1 {currency} is worth.", "rate")
    if is_foreign and account.rate is not None:
        check_rate(account.rate, "rate")
    return replace(
        account,
        account_id=tidy_name(account.account_id, "account_id", MAX_TEXT_LENGTH),
        currency=currency,
        rate=account.rate if is_foreign else None,
        time_zone=account.time_zone
        if account.time_zone in ("", old.time_zone)
        else checked_time_zone(account.time_zone),
    )
