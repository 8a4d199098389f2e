"""Reviewing which budgets a plan would change on the platforms, and approving the changes."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal

from app import formats
from app.connectors.platforms import CONNECTORS
from app.exports.plans import daily_budget
from app.features.sources.service.connections import using
from app.records.ads import Ad, BudgetKind, Delivery, account_key
from app.records.errors import Conflict, Refusal
from app.records.plans import Basis, Plan, PlanRow
from app.records.sources import BudgetChange, LiveBudget, Progress, holder_key
from app.store.budget_updates import UNDER_WAY, BudgetUpdate, latest_update, updates_for_plan
from app.store.campaigns import Campaign, lock_campaign
from app.store.database import db, transaction
from app.store.plans import StoredPlan, latest_plan
from app.store.sources import Source, sources_of

LeftOut = list[tuple[PlanRow, str]]  # changes that must be made by hand, each with the reason

ROUNDING = Decimal("0.001")  # a budget that went to another currency and back may be off by so much
_KINDS_LEFT_ALONE = {
    BudgetKind.LIFETIME: "It has a lifetime budget.",
    BudgetKind.SHARED: "It shares its budget with other campaigns.",
}


@dataclass(frozen=True)
class Offer:
    """A change from the live budget, which the user can approve."""

    change: BudgetChange
    planned_from: Decimal  # the budget that the plan knew of, or that we have set since
    starts_tomorrow: bool
    rate: Decimal  # to the campaign's currency

    @property
    def has_drifted(self) -> bool:
        return self.change.before != self.planned_from

    @property
    def difference(self) -> Decimal:
        """In the campaign's currency."""
        return self.change.difference * self.rate


@dataclass(frozen=True)
class Review:
    stored: StoredPlan
    last_update_id: int  # at the time, or 0. It tells an approval that is sent again from a new one
    offers: list[Offer]  # in the order in which they would be written
    left_out: LeftOut

    @property
    def seen(self) -> dict[str, Decimal]:
        """The live budgets, by the key of each change."""
        return {offer.change.key: offer.change.before for offer in self.offers}

    @property
    def net_change(self) -> Decimal:
        """To the daily total."""
        return sum((offer.difference for offer in self.offers), Decimal(0))

    @property
    def overlap(self) -> Decimal:
        """What is added today while the decreases that pay for it wait for midnight."""
        later = [offer.difference for offer in self.offers if offer.starts_tomorrow]
        return max(self.net_change - sum(later), Decimal(0)) if min(later, default=0) < 0 else Decimal(0)


def can_apply(campaign: Campaign, stored: StoredPlan) -> bool:
    """Whether any of the plan's changes could be set from here. It asks no platform."""
    sources = sources_of([campaign])
    changes = planned_changes(stored.plan, sources)[0] if sources else []
    return any(_is_worth_making(change) for change in changes) and not why_stale(campaign, stored)


def _is_worth_making(change: BudgetChange) -> bool:
    return abs(change.difference) > ROUNDING * change.before


def why_stale(campaign: Campaign, stored: StoredPlan) -> str:
    if campaign.is_archived:
        return "This campaign is archived."
    if stored.id != latest_plan(campaign).id:
        return "A newer plan has been made since. Review that one."
    accounts = [source.selection.account for source in sources_of([campaign]) if source.selection]
    today = min([campaign.today(), *(account.today() for account in accounts)])
    if stored.period.dated and stored.period.end < today:
        return f"This plan was for {formats.period(stored.period)}. Bring the results up to date first."
    return ""


def review_plan(campaign: Campaign) -> Review:
    """The latest plan's changes, each from the budget that its platform has now."""
    stored, sources, last = latest_plan(campaign), sources_of([campaign]), latest_update(campaign)
    if reason := why_stale(campaign, stored):
        raise Refusal(reason)
    changes, left_out = planned_changes(stored.plan, sources)
    needed = {change.source_id for change in changes}
    live = {source.id: _live_budgets(source) for source in sources if source.id in needed}
    ours = {change.key: change.after for change in last.changes} if last else {}
    rows, offers = {row.key: row for row in stored.plan.rows}, []
    for change in changes:
        budget = live[change.source_id].get(change.holder_key)
        if budget is None or (budget.kind, budget.delivery) != (BudgetKind.DAILY, Delivery.ACTIVE):
            reason = "The platform no longer runs it on a daily budget of its own."
            left_out += [(rows[key], reason) for key in change.row_keys if not rows[key].holds]
        elif _is_worth_making(from_live := replace(change, before=budget.latest)):
            account = rows[change.row_keys[0]].account
            rate = account.rate if account and account.rate else Decimal(1)
            known = budget.latest if ours.get(change.key) == budget.latest else change.before
            offers.append(Offer(from_live, known, budget.changes_at_midnight, rate))
    offers.sort(key=lambda offer: offer.change.turn)
    return Review(stored, last.id if last else 0, offers, left_out)


def _live_budgets(source: Source) -> dict[str, LiveBudget]:
    connection, selection = source.on_platform()
    with using(connection) as connector:
        return {each.key: each for each in connector.budgets(selection.account, selection.campaign_ids)}


def planned_changes(plan: Plan, sources: list[Source]) -> tuple[list[BudgetChange], LeftOut]:
    """Each is from the budget that the plan knew of.

    Those that are to stay as they are come too: an earlier plan for the same day may have moved them.
    """
    if not (plan.settings.goal.is_money and plan.period.dated):
        return [], [(row, "The plan does not split money by the day.") for row in plan.changes]
    by_account = {_account_of(source): source for source in sources if source.selection}
    by_holder = defaultdict(list)
    for row in plan.rows:
        place = row.holder.place if row.holder else row.ad
        by_holder[account_key(place), holder_key(place) if row.holder else row.key].append(row)
    changes, left_out = [], []
    for (account, _), rows in by_holder.items():
        if any(not row.holds or row.basis is not Basis.USED for row in rows):
            try:
                changes.append(_change(plan, rows, by_account.get(account)))
            except Refusal as reason:
                left_out += [(row, str(reason)) for row in rows if not row.holds]
    return changes, left_out


def _account_of(source: Source) -> object:
    connection, selection = source.on_platform()
    return account_key(Ad("", CONNECTORS[connection.platform].channel, account_id=selection.account.id))


def _change(plan: Plan, rows: list[PlanRow], source: Source | None) -> BudgetChange:
    holder = rows[0].holder
    if holder is None:
        raise Refusal("It has no budget of its own that we know of.")
    if not (source and source.selection and source.selection.includes(holder.place.campaign_id)):
        raise Refusal("No connected source pulls it.")
    connection, selection = source.on_platform()
    if not connection.may_apply:
        raise Refusal("Its connection may only read.")
    if holder.kind is not BudgetKind.DAILY or holder.amount is None:
        raise Refusal(_KINDS_LEFT_ALONE.get(holder.kind, "It has no daily budget."))
    account, real_currency = rows[0].account, selection.account.currency
    if (
        currency := account.currency if account and account.rate else plan.settings.currency
    ) != real_currency:
        raise Refusal(f"Its ad account is in {real_currency}, not {currency}. Correct that under Budget.")
    planned = daily_budget(rows, plan)
    if not (after := selection.account.settable(planned)):
        raise Refusal("It is to be paused, and only budgets are set from here.")
    return BudgetChange(
        source.id,
        holder_key(holder.place),
        rows[0].name if len(rows) == 1 else holder.place.name,
        tuple(row.key for row in rows),
        currency,
        planned,
        holder.amount,
        after,
    )


@transaction()
def approve(
    campaign: Campaign, author: str, stored: StoredPlan, last_update_id: int, seen: Mapping[str, Decimal]
) -> BudgetUpdate:
    """The last three are a `Review`'s, with only the approved changes in `seen`.

    Approving the same review again gives the same update.
    """
    if not seen:
        raise Refusal("Choose at least one change.", "changes")
    lock_campaign(campaign)
    if (last := latest_update(campaign)) and last.id != last_update_id:
        if last.plan_id == stored.id and not last.is_revert and seen == _befores(last):
            return last
        raise Conflict("Budgets have been set since this review. Review the plan again.")
    if reason := why_stale(campaign, stored):
        raise Conflict(reason)
    planned = {change.key: change for change in planned_changes(stored.plan, sources_of([campaign]))[0]}
    if seen.keys() - planned.keys():
        raise Conflict("One of those changes cannot be made from here any more. Review the plan again.")
    changes = (replace(planned[key], before=amount) for key, amount in seen.items())
    return _add_update(campaign, author, stored.id, changes)


def _befores(update: BudgetUpdate) -> dict[str, Decimal]:
    return {change.key: change.before for change in update.changes}


def can_revert(campaign: Campaign, update: BudgetUpdate) -> bool:
    return update is latest_update(campaign) and update.is_finished and bool(_way_back(update.plan_id))


@transaction()
def revert(campaign: Campaign, author: str, update: BudgetUpdate) -> BudgetUpdate:
    """Put back every budget that was changed for this update's plan. Asking again gives the same update."""
    lock_campaign(campaign)
    last = latest_update(campaign)
    if last and last is not update and last.is_revert and last.plan_id == update.plan_id:
        return last
    if not can_revert(campaign, update):
        raise Conflict("Only the latest budgets that were set can be put back.")
    return _add_update(campaign, author, update.plan_id, _way_back(update.plan_id), is_revert=True)


def _way_back(plan_id: int) -> list[BudgetChange]:
    """From the last amount that we set for the plan to the one from before the first."""
    back: dict[str, BudgetChange] = {}
    for update in updates_for_plan(plan_id):
        if not update.is_revert:
            for change in (each for each in update.changes if each.progress is not Progress.NOT_MADE):
                original = back[change.key].after if change.key in back else change.before
                back[change.key] = replace(change, before=change.after, after=original)
        elif update.is_finished and not update.problem:
            back.clear()
    return [replace(change, progress=Progress.NOT_MADE) for change in back.values()]


def _add_update(
    campaign: Campaign, author: str, plan_id: int, changes: Iterable[BudgetChange], is_revert: bool = False
) -> BudgetUpdate:
    if (last := latest_update(campaign)) and not last.is_finished:
        raise Conflict(UNDER_WAY)
    update = BudgetUpdate(campaign_id=campaign.id, plan_id=plan_id, author=author, is_revert=is_revert)
    update.changes = tuple(sorted(changes, key=lambda change: change.turn))
    db.session.add(update)
    return update
