"""Reviewing what a plan would change on the platforms, approving that, and asking to put it back."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

from app import formats
from app.connectors.connector import Connector
from app.exports.bulk import switched_ads
from app.exports.plans import daily_budget
from app.features.sources.service.sources import using
from app.records.ads import BudgetKind, Delivery, Key, account_key
from app.records.errors import Conflict, Refusal
from app.records.plans import Plan, PlanRow
from app.records.sources import Act, BudgetChange, LiveBudget, Progress, holder_key
from app.store import sources as store
from app.store.campaigns import Campaign, lock_campaign
from app.store.database import db, transaction
from app.store.plans import StoredPlan, latest_plan
from app.store.sources import BudgetUpdate, Purpose, Source

LeftOut = list[tuple[PlanRow, str]]  # changes that must be made by hand, each with the reason
Live = dict[int, dict[str, LiveBudget]]  # by the source's ID, and then by the holder's key

ROUNDING = Decimal("0.001")  # a budget that went to another currency and back may be off by so much
UPDATES_RECALLED = 200  # a pause from before so many is switched on by hand
CLAIMED = "Another campaign sets this budget. Only one can: remove it from that campaign’s source first."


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
        """The change's difference in the campaign's currency."""
        return self.change.difference * self.rate


@dataclass(frozen=True)
class Review:
    stored: StoredPlan
    last_update_id: int  # at the time, or 0. It tells an approval that is sent again from a new one
    offers: list[Offer]  # in the order in which they would be written
    left_out: LeftOut
    live: Live

    @property
    def seen(self) -> dict[str, Decimal]:
        """The live budgets, by the key of each change."""
        return {offer.change.key: offer.change.before for offer in self.offers}

    @property
    def net_change(self) -> Decimal:
        """By how much all the offers together change the daily total."""
        return sum((offer.difference for offer in self.offers), Decimal(0))

    @property
    def overlap(self) -> Decimal:
        """What is added today while the decreases that pay for it wait for midnight."""
        later = [offer.difference for offer in self.offers if offer.starts_tomorrow]
        return max(self.net_change - sum(later), Decimal(0)) if min(later, default=0) < 0 else Decimal(0)


def ad_sources(campaign: Campaign) -> list[Source]:
    """List the campaign's sources that are ad accounts."""
    return [each for each in store.sources_of([campaign]) if each.ad_account]


def live_budgets(source: Source, connector: Connector) -> dict[str, LiveBudget]:
    """Read a source's budgets by key. One that another campaign sets is marked to be changed by hand."""
    budgets = connector.budgets()
    for claim in store.claims_in(source):
        if claim.holder_key in budgets and claim.excludes(source):
            budgets[claim.holder_key] = replace(budgets[claim.holder_key], by_hand=CLAIMED)
    return budgets


def update_for(campaign: Campaign, stored: StoredPlan) -> BudgetUpdate | None:
    """Return the latest update if it was for this plan's period, even if a sync has made a newer plan."""
    update = store.latest_update(campaign)
    return update if update and update.plan.period == stored.period else None


def can_apply(campaign: Campaign, stored: StoredPlan) -> bool:
    """Whether any of the plan's open changes could be set from here. It asks no platform."""
    if not ad_sources(campaign):
        return False
    last, done = update_for(campaign, stored), stored.done
    paused = {each.key for each in last.changes if each.ad and not last.is_revert} if last else set()
    is_open = (
        change.key not in paused if change.ad else _is_worth_making(change) and not done & {*change.row_keys}
        for change in planned_changes(campaign, stored.plan)[0]
    )
    return any(is_open) and not why_stale(campaign, stored)


def _is_worth_making(change: BudgetChange) -> bool:
    return abs(change.difference) > ROUNDING * change.before


def why_stale(campaign: Campaign, stored: StoredPlan) -> str:
    if campaign.is_archived:
        return "This campaign is archived."
    if stored.id != latest_plan(campaign).id:
        return "A newer plan has been made since. Review that one."
    today = min([campaign.today(), *(each.account.today() for each in ad_sources(campaign))])
    if stored.period.dated and stored.period.end < today:
        return f"This plan was for {formats.period(stored.period)}. Bring the results up to date first."
    return ""


def review_plan(campaign: Campaign) -> Review:
    """List the latest plan's changes, each from the budget that its platform has now."""
    stored, last = latest_plan(campaign), store.latest_update(campaign)
    if reason := why_stale(campaign, stored):
        raise Refusal(reason)
    changes, left_out = planned_changes(campaign, stored.plan)
    live: Live = {}
    off = set()
    for source in ad_sources(campaign) if changes else ():
        with using(source) as connector:
            live[source.id] = live_budgets(source, connector)
            ads = [change for change in changes if change.ad and change.source_id == source.id]
            off |= {each.key for each in ads if not connector.is_on(each.places[0])}
    ours = {change.key: change.after for change in last.changes} if last else {}
    rows, offers = {row.key: row for row in stored.plan.rows}, []
    for change in (each for each in changes if each.key not in off):
        budget = live[change.source_id].get(change.holder_key)
        if change.act is (Act.RESUME if budget and budget.is_on else Act.PAUSE):
            continue
        if reason := _why_not(change, budget, resumption_of(change, changes)):
            told = {row.key for row, _ in left_out} | {key for key in change.row_keys if rows[key].holds}
            left_out += [(rows[key], reason) for key in change.row_keys if key not in told]
        elif change.ad:
            offers.append(Offer(change, change.before, False, Decimal(1)))
        elif budget:
            from_live = change if change.act is Act.RESUME else replace(change, before=budget.latest)
            account = rows[change.row_keys[0]].account
            known = from_live.before if ours.get(change.key) == from_live.before else change.before
            is_later = budget.changes_at_midnight and change.act is Act.SET
            if _is_worth_making(from_live):
                offers.append(Offer(from_live, known, is_later, (account and account.rate) or Decimal(1)))
    offers.sort(key=lambda offer: offer.change.turn)
    return Review(stored, last.id if last else 0, offers, left_out, live)


def resumption_of(change: BudgetChange, changes: Iterable[BudgetChange]) -> BudgetChange | None:
    """Find among `changes` the one that switches this change's budget on again."""
    holder = change.source_id, change.holder_key
    resuming = (each for each in changes if each.act is Act.RESUME and not each.ad)
    return next((each for each in resuming if (each.source_id, each.holder_key) == holder), None)


def _why_not(change: BudgetChange, budget: LiveBudget | None, resumption: BudgetChange | None) -> str:
    if budget is None or budget.delivery is Delivery.ENDED or not (budget.is_daily or change.ad):
        return "The platform no longer runs it on a daily budget."
    if not budget.is_on and not resumption:
        return "It is switched off on the platform, and was not paused from here."
    if not budget.is_on and resumption and resumption.after != budget.latest:
        return "Its budget has been changed since the plan was made. Sync, and review again."
    return budget.by_hand


def _our_pauses(campaign: Campaign) -> dict[str, BudgetChange]:
    """Return by key the pauses that we have made and not taken back."""
    updates = reversed(store.updates_of(campaign, limit=UPDATES_RECALLED))
    last = {each.key: each for update in updates for each in update.changes if each.is_made}
    return {key: each for key, each in last.items() if each.act is Act.PAUSE and each.places}


def planned_changes(campaign: Campaign, plan: Plan) -> tuple[list[BudgetChange], LeftOut]:
    """List a plan's changes from the budgets that it knew of, and the resumption of our own pauses."""
    if not (plan.settings.goal.is_money and plan.period.dated):
        return [], [(row, "The plan does not split money by the day.") for row in plan.changes]
    sources, by_holder = ad_sources(campaign), defaultdict(list)
    pauses = _our_pauses(campaign) if any(map(_is_revived, plan.rows)) else {}
    for row in plan.rows:
        by_holder[budget_key(row)].append(row)
    changes: list[BudgetChange] = []
    left_out: LeftOut = []
    for rows in by_holder.values():
        moving = [row for row in rows if row.change and not row.holds]
        try:
            source = _source_of(rows[0], sources)
            changes += _ads_to_pause(plan, rows, source)
            changes += [_change(plan, rows, source)] if moving else []
            if any(map(_is_revived, rows)):
                pause = replace(_change(plan, rows, source), act=Act.PAUSE, after=Decimal(0))
                if ours := pauses.get(pause.key):
                    changes.append(replace(pause.reversed(), places=ours.places))
        except Refusal as reason:
            left_out += [(row, str(reason)) for row in moving]
    return changes, left_out


def budget_key(row: PlanRow) -> tuple[Key, str]:
    """Return the row's ad account, and the key of the budget that pays for it, or else the row's key."""
    place = row.holder.place if row.holder else row.ad
    return account_key(place), holder_key(place) if row.holder else row.key


def _is_revived(row: PlanRow) -> bool:
    return bool(row.amount and row.holder and row.holder.delivery is Delivery.PAUSED)


def _source_of(row: PlanRow, sources: Sequence[Source]) -> Source:
    if not (holder := row.holder):
        raise Refusal("It has no budget of its own that we know of.")
    for source in (each for each in sources if each.ad_account == account_key(holder.place)):
        if holder.kind is BudgetKind.SHARED or source.includes(holder.place.campaign_id):
            if not source.may_apply:
                raise Refusal("Its connection may only read.")
            return source
    raise Refusal("No connected source pulls it.")


def _change(plan: Plan, rows: list[PlanRow], source: Source) -> BudgetChange:
    holder, account, real = rows[0].holder, rows[0].account, source.account
    if holder and holder.kind is BudgetKind.LIFETIME:
        raise Refusal("It has a lifetime budget.")
    if not holder or holder.kind not in (BudgetKind.DAILY, BudgetKind.SHARED) or holder.amount is None:
        raise Refusal("It has no daily budget.")
    currency = account.currency if account and account.rate else plan.settings.currency
    if currency != real.currency:
        raise Refusal(f"Its ad account is in {real.currency}, not {currency}. Correct that under Budget.")
    planned = daily_budget(rows, plan)
    after = real.settable(planned)
    name, keys = rows[0].name if len(rows) == 1 else holder.place.name, tuple(row.key for row in rows)
    change = BudgetChange(
        source.id, holder_key(holder.place), name, keys, currency, planned, holder.amount, after
    )
    return change if after else replace(change, act=Act.PAUSE)


def _ads_to_pause(plan: Plan, rows: list[PlanRow], source: Source) -> Iterator[BudgetChange]:
    """Pause the ads with IDs of their own that the plan switches off inside a budget that goes on."""
    if not (rows[0].holder and any(row.amount for row in rows)):
        return
    key, zero = holder_key(rows[0].holder.place), Decimal(0)
    for ad, runs in (switch for row in rows for switch in switched_ads(row)):
        if not runs and ad.ad_id not in ("", ad.group_id, ad.campaign_id):
            name = f"{ad.name} in {rows[0].holder.place.name}"
            unchanged = BudgetChange(source.id, key, name, (), plan.settings.currency, zero, zero, zero)
            yield replace(unchanged, act=Act.PAUSE, places=(ad,), ad=f"{ad.group_id}-{ad.ad_id}")


@transaction()
def approve(
    campaign: Campaign,
    author: str,
    stored: StoredPlan,
    last_update_id: int,
    seen: Mapping[str, Decimal],
    purpose: Purpose = Purpose.APPROVED,
) -> BudgetUpdate:
    """Queue the changes of a `Review` that are in `seen`, each with the live budget that was shown.

    Approving the same review again gives the same update.
    """
    if not seen:
        raise Refusal("Choose at least one change.", "changes")
    lock_campaign(campaign)
    if (last := store.latest_update(campaign)) and last.id != last_update_id:
        befores = {change.key: change.before for change in last.changes}
        if last.plan_id == stored.id and not last.is_revert and seen == befores:
            return last
        raise Conflict("Budgets have been set since this review. Review the plan again.")
    if reason := why_stale(campaign, stored):
        raise Conflict(reason)
    planned = {change.key: change for change in planned_changes(campaign, stored.plan)[0]}
    if seen.keys() - planned.keys():
        raise Conflict("One of those changes cannot be made from here any more. Review the plan again.")
    changes = (
        replace(planned[key], before=each) if planned[key].before else planned[key]
        for key, each in seen.items()
    )
    return add_update(campaign, author, stored.id, changes, purpose)


def can_revert(campaign: Campaign, update: BudgetUpdate) -> bool:
    """Whether it can be put back: a month's protection while it lasts, a plan until the next is set."""
    last = store.latest_update(campaign)
    is_current = update.lasts_until is not None or (
        update is last and update.purpose is not Purpose.PROTECTION
    )
    return is_current and bool(last and last.is_finished and way_back(update))


@transaction()
def revert(campaign: Campaign, author: str, update: BudgetUpdate, by_itself: bool = False) -> BudgetUpdate:
    """Put back all that was changed for this update's plan or month. Asking again gives the same update."""
    lock_campaign(campaign)
    last = store.latest_update(campaign)
    if last and last is not update and last.is_revert and last.plan_id == update.plan_id and not last.problem:
        return last
    if not can_revert(campaign, update):
        raise Conflict("Only the latest budgets that were set can be put back.")
    purpose = Purpose.PROTECTION if by_itself else Purpose.APPROVED
    back = add_update(campaign, author, update.plan_id, way_back(update), purpose)
    back.is_revert, back.lasts_until = True, update.lasts_until
    return back


def way_back(update: BudgetUpdate) -> list[BudgetChange]:
    """List the changes that undo a plan's or a month's updates, back to before the first of them.

    A plan that is applied while a month is protected ends that for the budgets which it brings back up.
    """
    back: dict[str, BudgetChange] = {}
    for each in store.updates_put_back_with(update):
        for change in each.changes:
            reverse, earlier = change.reversed(), back.get(change.key)
            if each.lasts_until != update.lasts_until:
                if earlier and change.is_made and earlier.before == change.before:
                    back[change.key] = replace(earlier, before=change.after)
                    if change.after >= earlier.after or change.act is Act.RESUME:
                        del back[change.key]
            elif each.is_revert and change.is_made:
                back.pop(change.key, None)
            elif not each.is_revert and change.progress is not Progress.NOT_MADE:
                if earlier and change.act is Act.PAUSE:
                    reverse = replace(reverse, places=tuple(dict.fromkeys((*earlier.places, *change.places))))
                elif earlier and earlier.before == change.before:
                    reverse = replace(reverse, after=earlier.after)
                back[change.key] = reverse
    return [each for each in back.values() if (each.places if each.act is Act.RESUME else each.difference)]


def add_update(
    campaign: Campaign, author: str, plan_id: int, changes: Iterable[BudgetChange], purpose: Purpose
) -> BudgetUpdate:
    """Queue changes, decreases first. The caller must have locked the campaign."""
    store.check_none_under_way(campaign)
    if (leave := store.find_auto_apply(campaign)) and not leave.is_stopped:
        leave.held_back = ""
    update = BudgetUpdate(campaign_id=campaign.id, plan_id=plan_id, author=author, purpose=purpose)
    update.changes = tuple(sorted(changes, key=lambda change: change.turn))
    db.session.add(update)
    return update
