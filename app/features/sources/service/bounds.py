"""An owner's bounds on what happens unasked. They are about the live budgets, not about our plan."""

from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import NamedTuple
from zoneinfo import ZoneInfo

from app import formats
from app.features.sources.service.reviewing import Live, account_of, ad_sources
from app.records.ads import BudgetKind, Delivery, account_key
from app.records.errors import Refusal
from app.records.plans import PlanRow
from app.records.sources import Act, BudgetChange, LiveBudget
from app.store.ads import load_accounts_and_holders
from app.store.campaigns import Campaign
from app.store.plans import latest_plan, previous_plan
from app.store.sources import (
    AutoApply,
    BudgetUpdate,
    Purpose,
    Source,
    find_auto_apply,
    written_since,
)


class Running(NamedTuple):
    """A budget that is switched on."""

    source: Source
    budget: LiveBudget
    rate: Decimal  # to the campaign's currency

    @property
    def a_day(self) -> Decimal:
        """In the campaign's currency. A decrease that waits for midnight does not count yet."""
        return max(self.budget.amount, self.budget.latest) * self.rate if self.budget.is_daily else Decimal(0)


def midnight(day: date, campaign: Campaign) -> datetime:
    """When that day begins for the campaign, in UTC."""
    return datetime.combine(day, time(), ZoneInfo(campaign.time_zone)).astimezone(UTC).replace(tzinfo=None)


def period_began(campaign: Campaign) -> datetime:
    """The start of the planned period's length of days that ends today."""
    return midnight(campaign.today() - timedelta(latest_plan(campaign).period.length - 1), campaign)


def running_budgets(campaign: Campaign, live: Live) -> list[Running]:
    """Each once, whether or not it has delivered lately."""
    rates = {account_key(each.place): each.rate for each in load_accounts_and_holders(campaign.id)[0]}
    found = {}
    for source in ad_sources(campaign):
        account, currency = account_of(source), source.on_platform()[1].account.currency
        rate = Decimal(1) if currency == campaign.settings.currency else rates.get(account)
        if rate is None or source.id not in live:
            raise Refusal(f"The budgets of “{source.name}” are not known in {campaign.settings.currency}.")
        for key, budget in live[source.id].items():
            if budget.delivery is Delivery.ACTIVE:
                found[account, key] = Running(source, budget, rate)
    return list(found.values())


def unconnected_total(campaign: Campaign) -> Decimal:
    """What the rows have for a day whose daily budget no connection can read, as our record has it."""
    sources = [(account_of(each), each.on_platform()[1]) for each in ad_sources(campaign)]

    def is_read_live(row: PlanRow) -> bool:
        kind = row.holder.kind if row.holder else BudgetKind.UNKNOWN
        return kind is not BudgetKind.LIFETIME and any(
            account == account_key(row.ad)
            and (kind is BudgetKind.SHARED or selection.includes(row.ad.campaign_id))
            for account, selection in sources
        )

    plan = previous_plan(campaign)
    return (
        sum((row.now for row in plan.rows if not is_read_live(row)), Decimal(0)) / plan.period.length
        if plan
        else Decimal(0)
    )


def leave_for(campaign: Campaign, purpose: Purpose) -> AutoApply:
    leave = find_auto_apply(campaign)
    is_given = leave and (leave.protects_month if purpose is Purpose.PROTECTION else leave.applies_plans)
    if not (leave and is_given) or leave.is_stopped or campaign.is_archived:
        raise Refusal("No owner allows this campaign to do that by itself any more.")
    return leave


def check_steps(
    campaign: Campaign, changes: Sequence[BudgetChange], update: BudgetUpdate | None = None
) -> None:
    """A plan that applies by itself takes one bounded step for each budget in a period, in all campaigns."""
    leave, since = leave_for(campaign, Purpose.AUTOMATIC), period_began(campaign)
    written = {each.id: written_since(account_of(each), since, update) for each in ad_sources(campaign)}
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
    leave = find_auto_apply(campaign)
    if not (leave and leave.max_daily_total and any(change.raises for change in changes)):
        return
    if leave.currency != campaign.settings.currency:
        raise Refusal(f"The bounds were set in {leave.currency}. An owner must set them again.")
    after = {source_id: dict(budgets) for source_id, budgets in live.items()}
    for change in changes:
        if budget := after.get(change.source_id, {}).get(change.holder_key):
            after[change.source_id][change.holder_key] = change.made_to(budget)
    total = unconnected_total(campaign) + sum(each.a_day for each in running_budgets(campaign, after))
    if round(total, formats.minor_digits(leave.currency)) > leave.max_daily_total:
        live_total, bound = (formats.money(each, leave.currency) for each in (total, leave.max_daily_total))
        raise Refusal(f"The live budgets would come to {live_total}, which is more than {bound} a day.")
