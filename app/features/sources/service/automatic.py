"""What an owner can let a campaign do unasked: apply its plans within bounds, and protect the month's budget.

Any doubt leaves the matter for a person. The writer checks the leave and the bounds again before each write.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import NamedTuple
from zoneinfo import ZoneInfo

from app import formats
from app.connectors.connector import AccessEnded
from app.features.campaigns.service import update_campaign
from app.features.sources.service.reviewing import (
    Live,
    Review,
    ad_sources,
    add_update,
    approve,
    budget_key,
    live_budgets,
    revert,
    review_plan,
)
from app.features.sources.service.sources import using
from app.planner.amounts import funding_of
from app.planner.pacing import month_of
from app.planner.projection import pacing_on
from app.planner.rows import rows_at
from app.records.ads import BudgetKind, Level, account_key
from app.records.errors import Refusal
from app.records.messages import code_of
from app.records.plans import Plan, PlanRow
from app.records.results import Results
from app.records.settings import Settings
from app.records.sources import Act, BudgetChange, LiveBudget
from app.store import sources as store
from app.store.ads import load_accounts_and_holders
from app.store.campaigns import Campaign, Kind, add_change, lock_campaign
from app.store.database import db, transaction, utc_now
from app.store.plans import latest_plan, previous_plan
from app.store.results import load_history
from app.store.sources import AutoApply, BudgetUpdate, Purpose, Source
from app.store.teams import User, grant
from app.wording import words

AUTHOR, PROTECTOR = "Automatic apply", "Month protection"
FRESH_FOR = timedelta(days=1)
LARGEST_TOTAL = Decimal(10**12)
LEAST_PART = Decimal("0.05")  # of a budget: less than this would buy nothing, so it is paused
PUT_BACK_TRIES, PUT_BACK_WAIT = 6, timedelta(hours=1)
PUT_BACK_WITHIN = timedelta(minutes=10)  # after that, Home says that it has not happened


@transaction()
def allow_auto_apply(
    campaign: Campaign,
    user: User,
    max_change: Decimal | None,
    max_daily_total: Decimal | None,
    protects_month: bool = False,
) -> bool:
    """Store an owner's leave, which holds from the next pull, and return whether anything changed.

    Without bounds no plan applies by itself. With them, the plans' own change cap is tightened to the bound,
    or most plans would pass it and wait.
    """
    applies_plans, settings = max_change is not None or max_daily_total is not None, campaign.settings
    if not (applies_plans or protects_month):
        return stop_auto_apply(campaign, user.email)
    if applies_plans and not (max_change and 0 < max_change <= 1):
        raise Refusal("The largest change must be above 0% and at most 100%.", "max_change")
    if applies_plans and not (max_daily_total and 0 < max_daily_total <= LARGEST_TOTAL):
        raise Refusal("The highest daily total must be an amount above zero.", "max_daily_total")
    if protects_month and not (settings.monthly and settings.goal.is_money):
        raise Refusal("Give the campaign a budget for each month first, under Budget.", "protects_month")
    if max_change and (settings.max_change is None or settings.max_change > float(max_change)):
        update_campaign(campaign, user.email, {"max_change": float(max_change)})
    lock_campaign(campaign)
    leave = store.find_auto_apply(campaign) or AutoApply(team_id=campaign.team_id, campaign_id=campaign.id)
    leave.max_change = max_change
    leave.max_daily_total = max_daily_total
    leave.protects_month = protects_month
    leave.currency, leave.held_back = settings.currency, ""
    grant(leave, user)
    db.session.add(leave)
    allowed = ["the campaign protect its month"] if protects_month else []
    if max_change and max_daily_total:
        share, total = formats.percent(float(max_change)), formats.money(max_daily_total, leave.currency)
        allowed.append(f"plans apply by themselves, up to {share} a budget and {total} a day")
    add_change(campaign, user.email, Kind.SETTINGS, f"Let {', and '.join(allowed)}")
    return True


@transaction()
def stop_auto_apply(campaign: Campaign, author: str) -> bool:
    """Withdraw the leave, and return whether there was one."""
    if leave := store.find_auto_apply(campaign):
        lock_campaign(campaign)
        db.session.delete(leave)
        add_change(campaign, author, Kind.SETTINGS, "Stopped the campaign from changing budgets by itself")
    return leave is not None


def approve_by_itself(campaign: Campaign) -> int | None:
    """Return the ID of the update to carry out after a sync, or else store why there is none."""
    leave = store.find_auto_apply(campaign)
    if not leave or leave.is_stopped or campaign.is_archived:
        return None
    steps = [_put_back, _protect] if leave.protects_month else []
    if leave.applies_plans:
        steps.insert(1, _apply_plan)
    update, reasons = None, []
    for step in steps:
        try:
            update = update or step(campaign)
        except Refusal as reason:
            reasons.append(str(reason))
    with transaction():
        if (leave := store.find_auto_apply(campaign)) and not leave.is_stopped:
            leave.held_back = "" if update else " ".join(dict.fromkeys(reasons))
    return update.id if update else None


def put_back_by_itself(campaign: Campaign) -> None:
    """Ask to end last month's protection, if that is due and allowed. The overview tells where it is not."""
    with suppress(Refusal):
        _put_back(campaign)


@dataclass
class Standing:
    """What Home and the digest say about a campaign's changes on the platforms."""

    trouble: str = ""  # the change, made or not made, that needs a person's attention
    held_back: str = ""  # why a plan that may apply by itself has not
    done: str = ""  # what was changed unasked in the last day
    is_paused: bool = False  # whether protecting the month has paused a budget


def standings_of(campaigns: Sequence[Campaign]) -> dict[int, Standing]:
    """Return each campaign's standing by its ID."""
    now, standings = utc_now(), {campaign.id: Standing() for campaign in campaigns}
    for leave in store.auto_applies_of(campaigns):
        standings[leave.campaign_id] = Standing(leave.held_back if leave.is_stopped else "", leave.held_back)
    for update in store.protections_of(campaigns):
        standing = standings[update.campaign_id]
        standing.is_paused |= any(each.act is Act.PAUSE and each.is_made for each in update.changes)
        if update.lasts_until and update.lasts_until < now - PUT_BACK_WITHIN:
            standing.trouble = "The budgets that protected last month have not been put back."
        elif update.created_at > now - timedelta(days=1):
            standing.trouble = "Budgets were lowered or paused to protect the month’s budget."
    recent = store.updates_since(campaigns, now - timedelta(days=1))
    latest = {update.campaign_id: update for update in recent}
    for update in recent:
        standing, made = standings[update.campaign_id], {each.name for each in update.changes if each.is_made}
        if made and update.author in (AUTHOR, PROTECTOR):
            how = "lowered or paused" if update.purpose is Purpose.PROTECTION else "changed"
            text = f"{formats.count(len(made), 'budget')} {'put back' if update.is_revert else how}"
            standing.done = f"{standing.done} {text} automatically in the last day.".lstrip()
        if update.problem and update is latest[update.campaign_id]:
            what = "Not every budget was put back" if update.is_revert else "Setting the budgets stopped"
            standing.trouble = f"{what}. {update.problem}"
    return standings


def _apply_plan(campaign: Campaign) -> BudgetUpdate | None:
    stored = latest_plan(campaign)
    plan = stored.plan
    if stored.applied_at or not (plan.changes or plan.problem) or _had_its_turn(campaign, plan):
        return None
    if store.protections_of([campaign]):
        raise Refusal("Budgets have been lowered to protect the month, and stay so until they are put back.")
    _check_results(plan, store.sources_of([campaign]))
    review = review_plan(campaign)
    if review.stored is not stored:
        raise Refusal("A newer plan was made meanwhile.")
    with transaction():
        lock_campaign(campaign)
        if _had_its_turn(campaign, plan):
            return None
        review = replace(review, offers=[each for each in review.offers if not each.change.ad])
        _check_review(campaign, review)
        if not review.offers:
            return None
        return approve(campaign, AUTHOR, stored, review.last_update_id, review.seen, Purpose.AUTOMATIC)


def _had_its_turn(campaign: Campaign, plan: Plan) -> bool:
    """Whether budgets were already set in this period. A second step would compound the bounds."""
    return store.has_update_since(campaign, plan.period, period_began(campaign))


def _check_results(plan: Plan, sources: list[Source]) -> None:
    if plan.has_tracking_alert:
        raise Refusal("The plan has a tracking alert.")
    if plan.budget_jumped:
        raise Refusal("The plan changes the total by more than the change cap, which a person must approve.")
    if plan.problem:
        raise Refusal(words(plan.problem))
    if any(code_of(alert) == "alert.late_channel" for alert in plan.alerts):
        raise Refusal("A channel’s results are missing.")
    for source in filter(_gives_ads, sources):
        is_recent = source.synced_at and source.synced_at > utc_now() - FRESH_FOR and not source.remedy
        if not (
            is_recent and source.covers_until and source.covers_until.toordinal() >= plan.period.first - 1
        ):
            raise Refusal(f"The source “{source.name}” is not up to date.")


def _gives_ads(source: Source) -> bool:
    """Whether a plan waits for this source. Sales and leads come late by nature, and hold none up."""
    if source.connection:
        return source.connection.platform.has_ads
    return bool(source.covers_until or not source.synced_at)


def _check_review(campaign: Campaign, review: Review) -> None:
    """Refuse a review's changes to budgets unless all of them can be made unasked.

    What is left to a person holds them up only if they are paid for by it, or if there are no others.
    """
    changes = [offer.change for offer in review.offers]
    if review.left_out and (not changes or sum(row.change for row, _ in review.left_out) < 0):
        row, reason = min(review.left_out, key=lambda each: each[0].change)
        raise Refusal(f"{row.name} must be changed by hand. {reason}")
    if review.overlap:
        raise Refusal("An increase would start today, and the decrease that pays for it only at midnight.")
    if drifted := [offer.change.name for offer in review.offers if offer.has_drifted]:
        raise Refusal(f"Somebody has changed the budget of {drifted[0]} since the plan was made.")
    check_total(campaign, changes, review.live)
    check_steps(campaign, changes)


# The bounds are about the live budgets, not about our plan.


class Running(NamedTuple):
    """A budget that is switched on."""

    source: Source
    budget: LiveBudget
    rate: Decimal  # to the campaign's currency
    now: Decimal  # what the plan's rows that it pays for have for a day, in that currency
    favour: tuple[Decimal, float]  # see `_favour`


def daily_total(running: Collection[Running]) -> Decimal:
    """Sum the budgets in the campaign's currency: today's or, if that is more, tomorrow's.

    A budget that is not for a day, such as a lifetime one, counts with what it spends.
    """
    daily = [each for each in running if each.budget.is_daily]
    today = sum((each.budget.amount * each.rate for each in daily), Decimal(0))
    tomorrow = sum((each.budget.latest * each.rate for each in daily), Decimal(0))
    return max(today, tomorrow) + sum(each.now for each in running if not each.budget.is_daily)


def midnight(day: date, time_zone: str) -> datetime:
    """Return the moment in UTC at which the day begins in that time zone."""
    return datetime.combine(day, time(), ZoneInfo(time_zone)).astimezone(UTC).replace(tzinfo=None)


def period_began(campaign: Campaign) -> datetime:
    """Return when a period as long as the plan's began, if today is its last day."""
    return midnight(campaign.today() - timedelta(latest_plan(campaign).period.length - 1), campaign.time_zone)


def covered(campaign: Campaign, live: Live) -> tuple[list[Running], Decimal]:
    """Return each live budget once, delivering or not, and what the plan's other rows have for a day."""
    plan, rows = previous_plan(campaign), defaultdict(list)
    for row in plan.rows if plan else ():
        rows[budget_key(row)].append(row)
    days = Decimal(plan.period.length if plan else 1)
    rates = {account_key(each.place): each.rate for each in load_accounts_and_holders(campaign.id)[0]}
    running, read = {}, [each for each in ad_sources(campaign) if each.id in live]
    for source in read:
        account, currency = source.ad_account, source.account.currency
        rate = Decimal(1) if currency == campaign.settings.currency else rates.get(account)
        if rate is None:
            raise Refusal(f"The budgets of “{source.name}” are not known in {campaign.settings.currency}.")
        for key, budget in live[source.id].items():
            if budget.is_on:
                own = rows[account, key]
                now = sum(row.now for row in own) / days
                running[account, key] = Running(source, budget, rate, now, _favour(own))

    def is_read_live(row: PlanRow) -> bool:
        is_shared = row.holder and row.holder.kind is BudgetKind.SHARED
        own = (each for each in read if each.ad_account == account_key(row.ad))
        return any(is_shared or each.includes(row.ad.campaign_id) for each in own)

    others = sum(row.now for each in rows.values() for row in each if not is_read_live(row))
    return list(running.values()), others / days


def _favour(rows: Sequence[PlanRow]) -> tuple[Decimal, float]:
    """Rank a budget by the share of its money that the plan leaves it, and then by results for the money.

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
    """Refuse any change but one bounded step for each budget in a period, counting all campaigns."""
    leave, since = leave_for(campaign, Purpose.AUTOMATIC), period_began(campaign)
    written = {
        (source.id, claim.holder_key)
        for source in ad_sources(campaign)
        for claim in store.claims_in(source)
        if claim.written_at >= since and not (update and claim.update_id == update.id)
    }
    most = leave.max_change or Decimal(0)
    for change in changes:
        if change.act is not Act.SET:
            switched = "paused" if change.act is Act.PAUSE else "switched on"
            raise Refusal(f"{change.name} would be {switched}, which a person must approve.")
        if (change.source_id, change.holder_key) in written:
            raise Refusal(f"The budget of {change.name} has been changed from here already in this period.")
        if abs(change.difference) > most * change.before:
            raise Refusal(f"{change.name} would change by more than {formats.percent(float(most))}.")


def check_total(campaign: Campaign, changes: Sequence[BudgetChange], live: Live) -> None:
    """Refuse to raise a budget unasked if all that the campaign covers would then exceed the bound."""
    leave = store.find_auto_apply(campaign)
    if not (leave and leave.max_daily_total and any(change.raises for change in changes)):
        return
    if leave.currency != campaign.settings.currency:
        raise Refusal(f"The bounds were set in {leave.currency}. An owner must set them again.")
    if unread := [each.name for each in ad_sources(campaign) if each.id not in live]:
        raise Refusal(f"The budgets of “{unread[0]}” have not been read.")
    after = {source_id: dict(budgets) for source_id, budgets in live.items()}
    for change in changes:
        if budget := after.get(change.source_id, {}).get(change.holder_key):
            after[change.source_id][change.holder_key] = change.made_to(budget)
    running, others = covered(campaign, after)
    total = daily_total(running) + others
    if round(total, formats.minor_digits(leave.currency)) > leave.max_daily_total:
        live_total, bound = (formats.money(each, leave.currency) for each in (total, leave.max_daily_total))
        raise Refusal(f"The live budgets would come to {live_total}, which is more than {bound} a day.")


def _protect(campaign: Campaign) -> BudgetUpdate | None:
    """Lower the live budgets so that what is left of the month's lasts to its end, or pause them."""
    today, settings = campaign.today(), campaign.settings
    if not (settings.monthly and settings.goal.is_money and settings.cadence.is_dated):
        return None
    history = load_history(campaign)
    pacing, _ = pacing_on(today.toordinal(), history, settings) or (None, None)
    if not pacing or pacing.left is None:
        return None
    days = max(min(pacing.days_left, pacing.period.last - today.toordinal() + 1), 1)
    rate = Decimal(pacing.rate)
    left = pacing.left - rate * max(pacing.days_left - days, 0)  # some days may lack results
    cannot_wait = pacing.is_overrun_by(_unseen_rise(history.results, settings), left, 1)
    if not (cannot_wait or pacing.is_overrun_by(rate, left, days)):
        return None
    if any(each.lasts_until and each.lasts_until <= utc_now() for each in store.protections_of([campaign])):
        raise Refusal("Last month’s budgets have not been put back yet.")
    running, others = covered(campaign, _read_live(campaign))
    ours = [each for each in running if _can_lower(each.source, each.budget)]
    others += daily_total([each for each in running if each not in ours])
    total = daily_total(ours) + others
    if not pacing.is_overrun_by(total, left, days):
        return None
    is_urgent = left < total
    if not is_urgent and any(each.budget.changes_at_midnight for each in ours):
        left, days = left - total, days - 1  # today is spent as it is set
    if not (changes := list(_lowered(ours, left / days - others, is_urgent))):
        raise Refusal("The month’s budget is running out, and no budget can be lowered from here.")
    with transaction():
        lock_campaign(campaign)
        update = add_update(campaign, PROTECTOR, latest_plan(campaign).id, changes, Purpose.PROTECTION)
        next_month = month_of(today.toordinal()).end + timedelta(1)
        zones = {campaign.time_zone, *(each.time_zone for each in ad_sources(campaign))}
        update.lasts_until = max(midnight(next_month, zone) for zone in zones)
    return update


def _unseen_rise(results: Results, settings: Settings) -> Decimal:
    """Return by how much the daily budgets have been raised since the latest results."""
    end, rise = max((period.last for period in results.periods), default=0), Decimal(0)
    for funding in funding_of(results, rows_at(results.ads, Level.HOLDER, results.holders), settings):
        if seen := [each for each in funding.budgets if each.first <= end]:
            rise += funding.budgets[-1].amount - seen[-1].amount
    return rise


def _can_lower(source: Source, budget: LiveBudget) -> bool:
    return bool(source.may_apply and budget.switches and not budget.by_hand)


def _read_live(campaign: Campaign) -> Live:
    """Read the budgets with today's minimums, leaving out an account to which access has ended."""
    live: Live = {}
    for source in ad_sources(campaign):
        with suppress(AccessEnded), using(source) as connector:
            live[source.id] = {
                key: replace(each, minimum=connector.lowest(each)) if _can_lower(source, each) else each
                for key, each in live_budgets(source, connector).items()
            }
    return live


def _lowered(running: list[Running], a_day: Decimal, is_urgent: bool) -> Iterator[BudgetChange]:
    """Lower the daily budgets in proportion, so that all come to `a_day`.

    While that cannot be done, one more budget is paused, and the others share its money. It is one that
    cannot go so low, or not in time, and of those the one that the plan favours least.
    """
    kept = sorted(running, key=lambda each: (each.budget.is_daily, each.favour))
    while kept:
        daily = [each for each in kept if each.budget.is_daily]
        room = a_day - daily_total([each for each in kept if not each.budget.is_daily])
        part = room / (sum(each.budget.latest * each.rate for each in daily) or 1)
        changes = [(each, _changed(each, each.budget.latest * part)) for each in daily if part < 1]
        stuck = [
            each
            for each, change in changes
            if change.after < (each.budget.minimum or 0) or (is_urgent and each.budget.changes_at_midnight)
        ]
        if not (stuck := kept if part < LEAST_PART else stuck):
            yield from (change for _, change in changes)
            return
        yield replace(_changed(stuck[0], Decimal(0)), act=Act.PAUSE)
        kept.remove(stuck[0])


def _changed(running: Running, amount: Decimal) -> BudgetChange:
    source, budget, account = running.source, running.budget, running.source.account
    after = account.settable(amount)
    return BudgetChange(
        source.id, budget.key, budget.place.name, (), account.currency, after, budget.latest, after
    )


def _put_back(campaign: Campaign) -> BudgetUpdate | None:
    """End last month's protection when it is due. After a failure, try again each hour, a few times."""
    now = utc_now()
    due = [each for each in store.protections_of([campaign]) if each.lasts_until and each.lasts_until <= now]
    tries = [each for each in due if each.is_revert and each.purpose is Purpose.PROTECTION]
    if not due or len(tries) >= PUT_BACK_TRIES or (tries and tries[-1].created_at > now - PUT_BACK_WAIT):
        return None
    leave_for(campaign, Purpose.PROTECTION)
    return revert(campaign, PROTECTOR, due[-1], by_itself=True)
