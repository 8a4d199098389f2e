"""An owner's bounds on what happens unasked. They are about the live budgets, not about our plan."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import NamedTuple
from zoneinfo import ZoneInfo

from app import formats
from app.features.sources.service.reviewing import Live, account_of, ad_sources, budget_key
from app.records.ads import BudgetKind, Delivery, account_key
from app.records.errors import Refusal
from app.records.plans import PlanRow
from app.records.sources import Act, BudgetChange, LiveBudget
from app.store import sources as store
from app.store.ads import load_accounts_and_holders
from app.store.campaigns import Campaign
from app.store.plans import latest_plan, previous_plan
from app.store.sources import AutoApply, BudgetUpdate, Purpose, Source


class Running(NamedTuple):
    """A budget that is switched on."""

    source: Source
    budget: LiveBudget
    rate: Decimal  # to the campaign's currency
    now: Decimal  # what the plan's rows that it pays for have for a day, in that currency
    favour: tuple[Decimal, float]  # see `_favour`


def daily_total(running: Collection[Running]) -> Decimal:
    """The sum in the campaign's currency: today's or, if changes at midnight raise it, tomorrow's.

    A budget that is not for a day, such as a lifetime one, counts with what it spends.
    """
    daily = [each for each in running if each.budget.is_daily]
    today = sum((each.budget.amount * each.rate for each in daily), Decimal(0))
    tomorrow = sum((each.budget.latest * each.rate for each in daily), Decimal(0))
    return max(today, tomorrow) + sum(each.now for each in running if not each.budget.is_daily)


def midnight(day: date, campaign: Campaign) -> datetime:
    """When that day begins for the campaign, in UTC."""
    return datetime.combine(day, time(), ZoneInfo(campaign.time_zone)).astimezone(UTC).replace(tzinfo=None)


def period_began(campaign: Campaign) -> datetime:
    """The start of the planned period's length of days that ends today."""
    return midnight(campaign.today() - timedelta(latest_plan(campaign).period.length - 1), campaign)


def covered(campaign: Campaign, live: Live) -> tuple[list[Running], Decimal]:
    """Returns each live budget once, delivering or not, and what the plan's other rows have for a day."""
    plan, rows = previous_plan(campaign), defaultdict(list)
    for row in plan.rows if plan else ():
        rows[budget_key(row)].append(row)
    days = Decimal(plan.period.length if plan else 1)
    rates = {account_key(each.place): each.rate for each in load_accounts_and_holders(campaign.id)[0]}
    running = {}
    for source in ad_sources(campaign):
        account, currency = account_of(source), source.on_platform()[1].account.currency
        rate = Decimal(1) if currency == campaign.settings.currency else rates.get(account)
        if rate is None or source.id not in live:
            raise Refusal(f"The budgets of “{source.name}” are not known in {campaign.settings.currency}.")
        for key, budget in live[source.id].items():
            if budget.delivery is Delivery.ACTIVE:
                own = rows[account, key]
                now = sum(row.now for row in own) / days
                running[account, key] = Running(source, budget, rate, now, _favour(own))
    chosen = [(account_of(each), each.on_platform()[1]) for each in ad_sources(campaign)]

    def is_read_live(row: PlanRow) -> bool:
        is_shared = row.holder and row.holder.kind is BudgetKind.SHARED
        return any(
            account == account_key(row.ad) and (is_shared or selection.includes(row.ad.campaign_id))
            for account, selection in chosen
        )

    others = sum(row.now for each in rows.values() for row in each if not is_read_live(row))
    return list(running.values()), others / days


def _favour(rows: Sequence[PlanRow]) -> tuple[Decimal, float]:
    """Roughly the part of their amount that the plan leaves them, and then their results for the money.

    A plan that cuts everything to almost nothing differs between rows only by rounding.
    """
    now = sum((row.now for row in rows), Decimal(0)) or Decimal(1)
    results = sum(row.rate.estimate * float(row.now) for row in rows if row.rate)
    return round(sum(row.amount for row in rows) / now, 1), results / float(now)


def leave_for(campaign: Campaign, purpose: Purpose) -> AutoApply:
    leave = store.find_auto_apply(campaign)
    is_given = leave and (leave.protects_month if purpose is Purpose.PROTECTION else leave.applies_plans)
    if not (leave and is_given) or leave.is_stopped or campaign.is_archived:
        raise Refusal("No owner allows this campaign to do that by itself any more.")
    return leave


def check_steps(
    campaign: Campaign, changes: Sequence[BudgetChange], update: BudgetUpdate | None = None
) -> None:
    """A plan that applies by itself takes one bounded step for each budget in a period, in all campaigns."""
    leave, since = leave_for(campaign, Purpose.AUTOMATIC), period_began(campaign)
    written = {each.id: store.written_since(account_of(each), since, update) for each in ad_sources(campaign)}
    most = leave.max_change or Decimal(0)
    for change in changes:
        if change.act is not Act.SET:
            switched = "paused" if change.act is Act.PAUSE else "switched on"
            raise Refusal(f"{change.name} would be {switched}, which a person must approve.")
        if change.holder_key in written.get(change.source_id, ()):
            raise Refusal(f"The budget of {change.name} has been changed from here already in this period.")
        if abs(change.difference) > most * change.before:
            raise Refusal(f"{change.name} would change by more than {formats.percent(float(most))}.")


def check_total(campaign: Campaign, changes: Sequence[BudgetChange], live: Live) -> None:
    """Nothing is raised unasked if all that the campaign covers would then come to more than the bound."""
    leave = store.find_auto_apply(campaign)
    if not (leave and leave.max_daily_total and any(change.raises for change in changes)):
        return
    if leave.currency != campaign.settings.currency:
        raise Refusal(f"The bounds were set in {leave.currency}. An owner must set them again.")
    after = {source_id: dict(budgets) for source_id, budgets in live.items()}
    for change in changes:
        if budget := after.get(change.source_id, {}).get(change.holder_key):
            after[change.source_id][change.holder_key] = change.made_to(budget)
    running, others = covered(campaign, after)
    total = daily_total(running) + others
    if round(total, formats.minor_digits(leave.currency)) > leave.max_daily_total:
        live_total, bound = (formats.money(each, leave.currency) for each in (total, leave.max_daily_total))
        raise Refusal(f"The live budgets would come to {live_total}, which is more than {bound} a day.")
