"""Applying a plan without being asked, within an owner's bounds. Any doubt leaves it for a person."""

from datetime import timedelta
from decimal import Decimal

from app import formats
from app.features.sources.service.reviewing import Review, approve, review_plan
from app.records.errors import Refusal
from app.records.messages import code_of
from app.records.plans import Alert, Plan
from app.store.budget_updates import AutoApply, drop_auto_apply, find_auto_apply, has_update_since
from app.store.campaigns import Campaign, lock_campaign
from app.store.changes import Kind, add_change
from app.store.database import db, transaction, utc_now
from app.store.plans import latest_plan
from app.store.sources import Source, sources_of
from app.store.teams import grant
from app.store.users import User

AUTHOR = "Automatic apply"
FRESH_FOR = timedelta(days=1)
LARGEST_TOTAL = Decimal(10**12)


@transaction()
def allow_auto_apply(campaign: Campaign, user: User, max_change: Decimal, max_daily_total: Decimal) -> None:
    """It begins with the next pull."""
    if not 0 < max_change <= 1:
        raise Refusal("The largest change must be above 0% and at most 100%.", "max_change")
    if not 0 < max_daily_total <= LARGEST_TOTAL:
        raise Refusal("The highest daily total must be an amount above zero.", "max_daily_total")
    lock_campaign(campaign)
    bounds = find_auto_apply(campaign) or AutoApply(team_id=campaign.team_id, campaign_id=campaign.id)
    bounds.max_change, bounds.max_daily_total = max_change, max_daily_total
    bounds.currency, bounds.held_back = campaign.settings.currency, ""
    grant(bounds, user)
    db.session.add(bounds)
    total = formats.money(max_daily_total, bounds.currency)
    share = formats.percent(float(max_change))
    summary = f"Let plans apply by themselves, up to {share} a budget and {total} a day"
    add_change(campaign, user.email, Kind.SETTINGS, summary)


@transaction()
def stop_auto_apply(campaign: Campaign, author: str) -> bool:
    """Whether it was on."""
    if was_on := find_auto_apply(campaign) is not None:
        lock_campaign(campaign)
        drop_auto_apply(campaign)
        add_change(campaign, author, Kind.SETTINGS, "Stopped plans from applying by themselves")
    return was_on


def approve_by_itself(campaign: Campaign) -> int | None:
    """The ID of the update to carry out, if any. Only one a period, or the bounds would compound."""
    if _bounds_in_force(campaign) is None:
        return None
    update_id, held_back = None, ""
    try:
        update_id = _approve(campaign)
    except Refusal as reason:
        held_back = str(reason)
    with transaction():
        if bounds := find_auto_apply(campaign):
            bounds.held_back = held_back
    return update_id


def _bounds_in_force(campaign: Campaign) -> AutoApply | None:
    bounds = find_auto_apply(campaign)
    return bounds if bounds and not bounds.is_stopped else None


def _approve(campaign: Campaign) -> int | None:
    stored = latest_plan(campaign)
    plan = stored.plan
    if not plan.changes or stored.applied_at or _had_its_turn(campaign, plan):
        return None
    _check_results(plan, sources_of([campaign]))
    review = review_plan(campaign)
    if review.stored is not stored:
        raise Refusal("A newer plan was made meanwhile.")
    with transaction():
        lock_campaign(campaign)
        bounds = _bounds_in_force(campaign)  # as they are now that the platforms have answered
        if bounds is None or _had_its_turn(campaign, plan):
            return None
        _check_changes(review, bounds)
        if not review.offers:
            return None
        update = approve(campaign, AUTHOR, stored, review.last_update_id, review.seen)
    return update.id


def _had_its_turn(campaign: Campaign, plan: Plan) -> bool:
    return has_update_since(campaign, plan.period, utc_now() - timedelta(days=plan.period.length - 1))


def _check_results(plan: Plan, sources: list[Source]) -> None:
    if plan.has_tracking_alert:
        raise Refusal("The plan has a tracking alert.")
    if plan.problem or any(code_of(alert) == Alert.LATE_CHANNEL for alert in plan.alerts):
        raise Refusal("The plan cannot keep to its limits, or a channel’s results are missing.")
    for source in sources:
        is_recent = source.synced_at and source.synced_at > utc_now() - FRESH_FOR and not source.remedy
        if not (
            is_recent and source.covers_until and source.covers_until.toordinal() >= plan.period.first - 1
        ):
            raise Refusal(f"The source “{source.name}” is not up to date.")


def _check_changes(review: Review, bounds: AutoApply) -> None:
    plan = review.stored.plan
    if review.left_out:
        row, reason = review.left_out[0]
        raise Refusal(f"{row.name} must be changed by hand. {reason}")
    if bounds.currency != plan.settings.currency:
        raise Refusal(f"The bounds were set in {bounds.currency}. An owner must set them again.")
    if sum(plan.amounts.values()) > bounds.max_daily_total * plan.period.length:
        total = formats.money(bounds.max_daily_total, bounds.currency)
        raise Refusal(f"The budgets would come to more than {total} a day.")
    if review.overlap:
        raise Refusal("An increase would start today, and the decrease that pays for it only at midnight.")
    for offer in review.offers:
        change = offer.change
        if offer.has_drifted:
            raise Refusal(f"Somebody has changed the budget of {change.name} since the plan was made.")
        if abs(change.difference) > bounds.max_change * change.before:
            raise Refusal(
                f"{change.name} would change by more than {formats.percent(float(bounds.max_change))}."
            )
