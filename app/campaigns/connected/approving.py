"""From a plan to an approved update of the platforms' budgets. Nothing here writes to a platform."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal

from app import formats
from app.campaigns.connected.connections import using
from app.connectors.platforms import CONNECTORS
from app.exports.plans import daily_budget
from app.records.ads import Ad, BudgetKind, Delivery, account_key
from app.records.errors import Conflict, Refusal
from app.records.plans import Plan, PlanRow
from app.records.sources import BudgetChange, LiveBudget, Progress, holder_key
from app.store.budget_updates import UNDER_WAY, BudgetUpdate, latest_update, updates_for_plan
from app.store.campaigns import Campaign, lock_campaign
from app.store.database import db, transaction
from app.store.plans import StoredPlan, latest_plan
from app.store.sources import Source, sources_of

_KINDS_LEFT_ALONE = {
    BudgetKind.LIFETIME: "It has a lifetime budget.",
    BudgetKind.SHARED: "It shares its budget with other campaigns.",
}


@dataclass(frozen=True)
class Offer:
    """A change from the live budget, which the user can approve."""

    change: BudgetChange
    planned_from: Decimal  # the budget that the plan knew of
    starts_tomorrow: bool
    rate: Decimal  # to the campaign's currency

    @property
    def has_drifted(self) -> bool:
        return self.change.before != self.planned_from


@dataclass(frozen=True)
class Review:
    stored: StoredPlan
    offers: list[Offer]  # in the order in which they would be written
    left_out: list[tuple[PlanRow, str]]  # changes that must be made by hand, each with the reason

    @property
    def net_change(self) -> Decimal:
        """To the daily total, in the campaign's currency."""
        return sum((offer.change.difference * offer.rate for offer in self.offers), Decimal(0))

    @property
    def overlap(self) -> Decimal:
        """What is added today while the decreases that pay for it wait for midnight."""
        if not any(offer.starts_tomorrow and offer.change.difference < 0 for offer in self.offers):
            return Decimal(0)
        at_once = (offer.change.difference * offer.rate for offer in self.offers if not offer.starts_tomorrow)
        return max(sum(at_once, Decimal(0)), Decimal(0))


def can_apply(campaign: Campaign, stored: StoredPlan) -> bool:
    """Whether any of the plan's changes could be set from here. It asks no platform."""
    sources = sources_of([campaign])
    return bool(sources and _wanted(stored.plan, sources)[0]) and not why_stale(campaign, stored)


def why_stale(campaign: Campaign, stored: StoredPlan) -> str:
    if campaign.is_archived:
        return "This campaign is archived."
    if stored.id != latest_plan(campaign).id:
        return "A newer plan has been made since. Review that one."
    accounts = [source.selection.account for source in sources_of([campaign]) if source.selection]
    today = min([campaign.today(), *(account.today() for account in accounts)])
    if stored.period.last < today.toordinal() and stored.period.dated:
        return f"This plan was for {formats.period(stored.period)}. Bring the results up to date first."
    return ""


def review_plan(campaign: Campaign) -> Review:
    """The latest plan's changes, each from the budget that its platform has now."""
    stored, sources = latest_plan(campaign), sources_of([campaign])
    if reason := why_stale(campaign, stored):
        raise Refusal(reason)
    wanted, left_out = _wanted(stored.plan, sources)
    rows, live = {row.key: row for row in stored.plan.rows}, _live_budgets(sources, wanted)
    offers = []
    for change in wanted:
        budget, row = live.get((change.source_id, change.holder_key)), rows[change.row_keys[0]]
        if budget is None or budget.kind is not BudgetKind.DAILY or budget.delivery is not Delivery.ACTIVE:
            reason = "The platform no longer runs it on a daily budget of its own."
            left_out += [(rows[key], reason) for key in change.row_keys if rows[key].change]
        elif budget.latest != change.after:
            rate = row.account.rate if row.account and row.account.rate else Decimal(1)
            offers.append(
                Offer(replace(change, before=budget.latest), change.before, budget.changes_at_midnight, rate)
            )
    return Review(stored, sorted(offers, key=lambda offer: _order(offer.change)), left_out)


def _live_budgets(sources: list[Source], wanted: list[BudgetChange]) -> dict[tuple[int, str], LiveBudget]:
    live: dict[tuple[int, str], LiveBudget] = {}
    needed = {change.source_id for change in wanted}
    for source in sources:
        if source.id in needed and source.connection and (selection := source.selection):
            with using(source.connection) as connector:
                budgets = connector.budgets(selection.account, selection.campaign_ids)
            live |= {(source.id, budget.key): budget for budget in budgets}
    return live


def _wanted(plan: Plan, sources: list[Source]) -> tuple[list[BudgetChange], list[tuple[PlanRow, str]]]:
    """The changes, from the budgets that the plan knew of, and the rows that cannot be changed from here."""
    if not (plan.settings.goal.is_money and plan.period.dated):
        return [], [(row, "The plan does not split money by the day.") for row in plan.changes]
    by_account = {
        account_key(
            Ad("", CONNECTORS[each.connection.platform].channel, account_id=each.selection.account.id)
        ): each
        for each in sources
        if each.connection and each.selection
    }
    by_holder = defaultdict(list)
    for row in plan.rows:
        place = row.holder.place if row.holder else None
        by_holder[
            (account_key(place), holder_key(place)) if place else (account_key(row.ad), row.key)
        ].append(row)
    changes, left_out = [], []
    for (account, _), rows in by_holder.items():
        if sum(row.change for row in rows):
            try:
                changes.append(_change(plan, rows, by_account.get(account)))
            except Refusal as reason:
                left_out += [(row, str(reason)) for row in rows if row.change]
    return changes, left_out


def _change(plan: Plan, rows: list[PlanRow], source: Source | None) -> BudgetChange:
    holder = rows[0].holder
    if holder is None:
        raise Refusal("It has no budget of its own that we know of.")
    if not (source and source.connection and source.selection and holder.place.campaign_id):
        raise Refusal("No connected source pulls it.")
    if not source.connection.may_apply:
        raise Refusal("Its connection may only read.")
    if holder.kind is not BudgetKind.DAILY or holder.amount is None:
        raise Refusal(_KINDS_LEFT_ALONE.get(holder.kind, "It has no daily budget."))
    account, planned = source.selection.account, daily_budget(rows, plan)
    if not (after := account.settable(planned)):
        raise Refusal("It is to be paused, and only budgets are set from here.")
    name = rows[0].name if len(rows) == 1 else holder.place.name
    keys = tuple(row.key for row in rows)
    return BudgetChange(
        source.id, holder_key(holder.place), name, keys, account.currency, planned, holder.amount, after
    )


def _order(change: BudgetChange) -> tuple[bool, str]:
    """Decreases first, so that stopping halfway never spends more than was planned."""
    return change.difference > 0, change.name


def approve(campaign: Campaign, author: str, stored: StoredPlan, seen: Mapping[str, Decimal]) -> BudgetUpdate:
    """`seen` has the live budget that the user was shown, by the key of each change that they approve.

    Approving the same again gives the same update.
    """
    wanted = {change.key: change for change in _wanted(stored.plan, sources_of([campaign]))[0]}
    if not seen:
        raise Refusal("Choose at least one change.", "changes")
    if seen.keys() - wanted.keys():
        raise Conflict("One of those changes cannot be made from here any more. Review the plan again.")
    changes = [replace(wanted[key], before=amount) for key, amount in seen.items()]
    with transaction():
        lock_campaign(campaign)
        if repeated := _repeated(campaign, stored.id, changes):
            return repeated
        if reason := why_stale(campaign, stored):
            raise Conflict(reason)
        return _add_update(campaign, author, stored.id, changes)


def can_revert(campaign: Campaign, update: BudgetUpdate) -> bool:
    """Only the latest, and not once all has been put back."""
    is_open = update is latest_update(campaign) and update.is_finished
    return is_open and not (update.is_revert and not update.problem) and bool(_way_back(update.plan_id))


def revert(campaign: Campaign, author: str, update: BudgetUpdate) -> BudgetUpdate:
    """Put back every budget that was changed for this update's plan."""
    with transaction():
        lock_campaign(campaign)
        changes = _way_back(update.plan_id)
        if repeated := _repeated(campaign, update.plan_id, changes):
            return repeated
        if not can_revert(campaign, update):
            raise Conflict("Only the latest budgets that were set can be put back.")
        return _add_update(campaign, author, update.plan_id, changes, is_revert=True)


def _way_back(plan_id: int) -> list[BudgetChange]:
    """From the last amount that we set for the plan to the one from before the first."""
    back: dict[str, BudgetChange] = {}
    is_put_back = False
    for update in updates_for_plan(plan_id):
        if update.is_revert:
            is_put_back = update.is_finished and not update.problem
            continue
        if is_put_back:
            back, is_put_back = {}, False
        for change in update.changes:
            if change.progress is not Progress.NOT_MADE:
                original = back[change.key].after if change.key in back else change.before
                back[change.key] = replace(
                    change, before=change.after, after=original, progress=Progress.NOT_MADE
                )
    return list(back.values())


def _repeated(campaign: Campaign, plan_id: int, changes: Iterable[BudgetChange]) -> BudgetUpdate | None:
    def amounts(changes: Iterable[BudgetChange]) -> set[tuple[str, Decimal, Decimal]]:
        return {(change.key, change.before, change.after) for change in changes}

    last = latest_update(campaign)
    is_same = (
        last and not last.problem and last.plan_id == plan_id and amounts(last.changes) == amounts(changes)
    )
    return last if is_same else None


def _add_update(
    campaign: Campaign, author: str, plan_id: int, changes: list[BudgetChange], is_revert: bool = False
) -> BudgetUpdate:
    if (last := latest_update(campaign)) and not last.is_finished:
        raise Conflict(UNDER_WAY)
    ordered = tuple(sorted(changes, key=_order))
    update = BudgetUpdate(
        campaign_id=campaign.id, plan_id=plan_id, author=author, changes=ordered, is_revert=is_revert
    )
    db.session.add(update)
    return update
