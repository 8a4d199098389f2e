"""Notes what is set: typed budgets and ad accounts, and a plan's rows that are ticked as applied.

A budget or an account is named by any one of its ads. Nothing here changes anything on a platform. The last
two functions load what the planner needs to project the month, and to price other budgets.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from functools import reduce
from typing import Annotated, Any, NamedTuple

from babel.numbers import is_currency
from msgspec import UNSET, UnsetType

from app import formats
from app.features.ads.service import position
from app.features.campaigns.service import changing, checked_time_zone
from app.features.plans.service import fitted_campaign
from app.ingest.accounts import described_accounts, in_use, moved_to
from app.ingest.answers import parse_period
from app.ingest.checks import MAX_TEXT_LENGTH, check_holder, check_period, check_rate, tidy_name
from app.ingest.holders import holder_above, key_of, laid_over, overlaid, says_the_same, updated_holder
from app.planner.amounts import DAILY_KINDS, Funding, funding_of, with_applied
from app.planner.pacing import had_budget
from app.planner.projection import PacingDay, pacing_on
from app.planner.rows import rows_at
from app.planner.settings import check_amount
from app.planner.spending import Account, account_at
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
from app.records.declaring import About
from app.records.errors import Conflict, Refusal, blaming
from app.records.plans import Basis, Plan
from app.records.reports import Pacing
from app.records.results import History, Period, Results
from app.records.settings import Settings
from app.store.ads import save_accounts_and_holders
from app.store.campaigns import Campaign, Kind, add_change, advance_version, queue_for
from app.store.database import db, transaction
from app.store.plans import (
    StoredPlan,
    applied_plans_for,
    drop_summary,
    latest_plan,
    note_applied,
    settings_by_month,
)
from app.store.results import load_history, load_places

Ticks = Mapping[str, Decimal | None]  # by the row's key: what it was set to, or None to take that back


class Held(NamedTuple):
    """A budget holder, with the ads that it pays for."""

    holder: BudgetHolder
    account: AdAccount
    ads: list[Ad]
    noted: BudgetHolder | None = None  # where its row's ticks are kept


@dataclass(frozen=True)
class AccountWithAds:
    account: AdAccount
    ads: list[int | None]  # their IDs


@dataclass(frozen=True)
class TypedBudget:
    """What a user says of one budget. Whatever they leave out stays as it is stored."""

    ad: Annotated[int, About("Ad", "The ID of any ad that it pays for.")]
    amount: Annotated[
        Decimal | UnsetType | None,
        About("Amount", "In the ad account’s currency. Null forgets all its amounts."),
    ] = UNSET
    level: Annotated[Level | None, About("Level", "Where it is set. By default as listed.")] = None
    kind: BudgetKind = BudgetKind.UNKNOWN
    delivery: Delivery = Delivery.UNKNOWN
    start: Annotated[str, About("Start", "The first day on which it was set. By default today.")] = ""
    end: Annotated[str, About("End", "The last. By default the same as `start`.")] = ""


def accounts_in(results: Results) -> list[AccountWithAds]:
    """The ad accounts. Every ad is in one, even if no more is known of it than its channel."""
    accounts: dict[Key, AccountWithAds] = {}
    for ad, account in zip(results.ads, described_accounts(results), strict=True):
        accounts.setdefault(account_key(ad), AccountWithAds(account, [])).ads.append(ad.id)
    return list(accounts.values())


def budgets_of(results: Results, settings: Settings, level: Level | None = None) -> list[Held]:
    """The budget holders. An ad that has none, or none at `level`, is listed under a blank one."""
    if level:
        results = replace(results, holders=tuple(each for each in results.holders if each.level is level))
    held: dict[Key, Held] = {}
    payers = payers_of(results.ads, results.holders)
    for ad, payer, account in zip(results.ads, payers, described_accounts(results), strict=True):
        holder = payer or _blank_holder(ad, level or settings.level)
        held.setdefault(key_of(holder), Held(holder, account, [])).ads.append(ad)
    rows = rows_at(results.ads, settings.level, results.holders) if settings.goal.is_money else ()
    noted = {
        tuple(results.ads[at].id for at in row.members): funding
        for row, funding in zip(rows, funding_of(results, rows, settings), strict=True)
        if funding.noted
    }
    return [_with_ticks(each, noted.get(tuple(ad.id for ad in each.ads)), settings) for each in held.values()]


def _with_ticks(held: Held, funding: Funding | None, settings: Settings) -> Held:
    """A holder that is a plan's row shows that row's whole record, as it could be typed on the platform."""
    budgets, digits = held.holder.budgets, formats.minor_digits(held.account.currency or settings.currency)
    if funding and funding.noted and held.holder.kind in DAILY_KINDS:
        ticks = [each.times(1 / funding.rate) for each in funding.noted.budgets]
        budgets, held = tuple(overlaid(ticks, budgets)), held._replace(noted=funding.noted)
    typable = (
        replace(each, amount=round(each.amount, digits)) if each.origin is Origin.TICKED else each
        for each in budgets
    )
    return held._replace(holder=replace(held.holder, budgets=tuple(typable)))


def _blank_holder(ad: Ad, level: Level) -> BudgetHolder:
    parents = [Level.CAMPAIGN, Level.GROUP] if level is Level.CAMPAIGN else [Level.GROUP, Level.CAMPAIGN]
    named = [each for each in parents if place_of(ad, each).name and level is not Level.AD]
    return holder_above(ad, named[0] if named else level_of(ad))


def set_budgets(
    campaign: Campaign,
    author: str,
    typed: Sequence[TypedBudget],
    check: Callable[[Results], None] = lambda _: None,
) -> int | None:
    """Note what is set on the platforms. Return the change's number, if anything changed.

    `check` is shown what is stored once no other change can come between, and may refuse.
    """
    with changing(campaign, author, Kind.BUDGETS) as edit:
        check(table := edit.results)
        listed = {ad.id: (ad, held) for held in budgets_of(table, campaign.settings) for ad in held.ads}
        told: dict[Key, list[BudgetHolder]] = defaultdict(list)
        forgotten, today = set[Key](), _today(campaign, table)
        for at, each in enumerate(typed):
            try:
                if each.ad not in listed:
                    raise Refusal(f"This campaign has no ad with the ID {each.ad}.", "ad")
                ad, held = listed[each.ad]
                holders = _holders(campaign, each, ad, held, today)
            except Refusal as refusal:
                raise Refusal(str(refusal), f"budgets[{at}].{refusal.field}") from None
            for holder in holders:
                told[key_of(holder)].append(holder)
            if each.amount is None:
                forgotten.update(key_of(holder) for holder in (*holders, held.noted) if holder)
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
    with blaming("start"):
        period = parse_period(typed.start, typed.end) if typed.start or typed.end else None
        check_period(period or today, campaign.settings.cadence, campaign.today())
    # What is typed now is the newest, even if tomorrow's plan has been ticked already.
    day = max(today.last, known.budgets[-1].last if known.budgets and known.budgets[-1].planned_for else 0)
    days = (period.first, period.last) if period else (day, day)
    budgets = (
        () if typed.amount is None or typed.amount is UNSET else (Budget(*days, typed.amount, Origin.TYPED),)
    )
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
        if account_key(new.place) in {account_key(ad) for ad in table.ads} - {home}:
            raise Refusal("Another of this campaign’s ad accounts could not be told from it.", "account_id")
        moved = moved_to(table, [new if account_key(ad) == home else None for ad in table.ads])
        edit.save(in_use(replace(moved, accounts=(*(each for each in table.accounts if each != old), new))))
        name = new.name or new.account_id or new.channel or "without a name"
        edit.summary = f"Edited the ad account “{name}”"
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
    account_id = tidy_name(account.account_id, "account_id", MAX_TEXT_LENGTH)
    if account.time_zone not in ("", old.time_zone):
        checked_time_zone(account.time_zone)
    return replace(
        account, account_id=account_id, currency=currency, rate=account.rate if is_foreign else None
    )


def mark_applied(
    campaign: Campaign,
    author: str,
    stored: StoredPlan,
    applied: bool = True,
    amounts: Mapping[str, Decimal] | None = None,
) -> bool:
    """Tick every row, or none. `amounts` has what was really set, where that differs from the plan."""
    if amounts and not applied:
        raise Refusal("A plan that is not applied has no applied amounts.", "amounts")
    if not applied:
        return tick(campaign, author, stored, dict.fromkeys(stored.applied_amounts))
    planned = {row.key: row.amount for row in stored.plan.changes}
    ticks = _holding(stored.plan) | planned | stored.applied_amounts | dict(amounts or {})
    return tick(campaign, author, stored, ticks)


def tick(campaign: Campaign, author: str, stored: StoredPlan, ticks: Ticks) -> bool:
    """Enter some rows in the record. Returns whether the plan was out of date, so that a new one was made."""
    names = {row.key: row.name for row in stored.plan.rows}
    for key, amount in ticks.items():
        if key not in names:
            raise Refusal(f"The plan has no row with the key “{key[:100]}”.", "amounts")
        if amount is not None:
            check_amount(amount, f"The amount for {names[key]}", f"amounts.{key}", stored.plan.settings)
    with transaction(), db.session.no_autoflush:
        queue_for(campaign)
        db.session.refresh(stored, ["applied_at", "applied_amounts"])
        plan, latest = stored.plan, latest_plan(campaign)
        if plan.settings.goal.is_money and plan.settings.currency != campaign.settings.currency:
            raise Conflict(f"That plan is in {plan.settings.currency}, and the campaign no longer is.")
        applied = {key: each for key, each in {**stored.applied_amounts, **ticks}.items() if each is not None}
        if applied and all(applied.get(row.key, row.now) != row.now for row in plan.changes):
            applied = _holding(plan) | applied
        if applied != stored.applied_amounts:
            _save_applied(campaign, author, stored, latest, applied)
    return latest is not stored


def _save_applied(
    campaign: Campaign, author: str, stored: StoredPlan, latest: StoredPlan, applied: dict[str, Decimal]
) -> None:
    plan, was = stored.plan, stored.applied_amounts
    differing = {key: applied.get(key) for key in was | applied if applied.get(key) != was.get(key)}
    summary = _noted(stored, applied)
    # A plan that took over a tick from an earlier one has started from it.
    copies = [each for each in applied_plans_for(campaign, plan.period) if each is not stored]
    unticked = was.keys() - applied.keys()
    held = unticked - stored.changed_from.keys()
    taken_back = {key for key in held if any(each.applied_amounts.get(key) == was[key] for each in copies)}
    for copy in copies if taken_back else ():
        note_applied(copy, {key: each for key, each in copy.applied_amounts.items() if key not in taken_back})
    places, is_coming = load_places(campaign), plan.period.first >= latest.period.first
    known = (row for row in plan.rows if row.basis is not Basis.USED and latest is stored)
    had = {row.key: row.now for row in known if row.key in unticked - taken_back}
    holders = entered(places, plan, differing, is_coming=is_coming, had=had)
    plans_again = latest is not stored or bool(taken_back)
    save_set(campaign, author, summary, replace(places, holders=holders), plans_again)


def save_set(campaign: Campaign, author: str, summary: str, places: Results, plans_again: bool) -> None:
    """Store the holders. The latest plan stays while its own changes are made, one by one."""
    if plans_again:
        with changing(campaign, author, Kind.APPLIED, summary) as edit:
            edit.save(replace(edit.results, holders=places.holders))
    else:
        advance_version(campaign)
        save_accounts_and_holders(campaign.id, places.accounts, places.holders)
        add_change(campaign, author, Kind.APPLIED, summary)
        drop_summary(campaign)  # the month's projection follows what is set


def entered(
    places: Results,
    plan: Plan,
    ticks: Ticks,
    origin: Origin = Origin.TICKED,
    is_coming: bool = True,
    had: Mapping[str, Decimal] | None = None,
) -> tuple[BudgetHolder, ...]:
    """Enter the ticks in the holders' budgets. One that was read and stays as it is needs no entry."""
    stays = {row.key: row.now for row in plan.rows if row.basis is Basis.BUDGET and row.holds}
    news = {key: amount for key, amount in ticks.items() if amount is None or amount != stays.get(key)}
    rows = rows_at(places.ads, plan.settings.level, places.holders)
    return with_applied(places, rows, plan.settings, plan.period, news, origin, is_coming, had)


def with_earlier_ticks(places: Results, plans: Iterable[tuple[Plan, Ticks]]) -> Results:
    """Enter the ticks of a team download of 1.0 or 2.0, which kept them only beside their plans."""
    if not any(budget.planned_for for holder in places.holders for budget in holder.budgets):
        for plan, ticks in plans:
            places = replace(places, holders=entered(places, plan, ticks, is_coming=False))
    return places


def _holding(plan: Plan) -> dict[str, Decimal]:
    """The amounts of the rows that hold. They count as applied once all the changes are made."""
    changing_keys = {row.key for row in plan.changes}
    return {row.key: row.now for row in plan.rows if row.active and row.key not in changing_keys}


def _noted(stored: StoredPlan, applied: dict[str, Decimal]) -> str:
    """Note the applied rows on the plan, and return a line for the history."""
    plan, was_applied = f"the plan for {formats.period(stored.period)}", stored.applied_at
    note_applied(stored, applied)
    if was_applied and stored.applied_at:
        return f"Corrected the applied amounts of {plan}"
    if stored.applied_at or not stored.done:
        return f"Marked {plan} as {'applied' if stored.applied_at else 'not applied'}"
    return f"Marked {len(stored.done)} of {formats.count(stored.change_count, 'change')} in {plan} as made"


def pacing_of(
    campaign: Campaign, plan: Plan, month: date | None = None, history: History | None = None
) -> tuple[Pacing, list[PacingDay]] | None:
    """The pacing of that month, or else of the plan's. None for numbered periods, or if it does not run."""
    settings = campaign.settings
    if not plan.period.dated:
        return None
    planned = min(plan.period.start, settings.end_date or date.max)
    day = min(month or planned, planned)
    first = day.replace(day=1)
    is_past = settings.monthly and first < planned.replace(day=1)
    if is_past and not had_budget(first, settings, settings_by_month(campaign)):
        settings = replace(settings, budget_is_guessed=True)
    return pacing_on(day.toordinal(), history or load_history(campaign), settings)


def account_of(
    campaign: Campaign,
    plan: Plan,
    history: History | None = None,
    *,
    per_month: bool = False,
    adjusted: bool = False,
) -> Account | None:
    """The campaign's model at its planned amounts. None unless it splits money and has had successes."""
    settings = campaign.settings
    if per_month and not settings.cadence.is_dated:
        raise Refusal("Numbered periods have no months.", "per")
    if not settings.goal.is_money:
        return None
    observed, fitted = fitted_campaign(campaign, history or load_history(campaign), settings)
    if not fitted.for_money:
        return None
    return account_at(
        plan, observed, fitted.for_money.model, settings, per_month=per_month, adjusted=adjusted
    )
