"""Carrying out an update: the only place from which anything on a platform is changed.

A budget is written only while it still has the approved "before", so running this twice writes nothing twice.
Each step is stored before and after its write, and the first doubt stops all that follow. What no person
approved is checked here against the owner's leave and bounds, whatever decided on it.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal
from functools import partial

from app import formats
from app.connectors.connector import Connector, Throttled, retrying
from app.connectors.http import RemoteError, Unavailable
from app.features.budgets.service import entered, save_set
from app.features.sources.service import automatic
from app.features.sources.service.reviewing import (
    CLAIMED,
    Live,
    ad_sources,
    resumption_of,
    way_back,
    why_stale,
)
from app.features.sources.service.sources import ask_to_sync, using
from app.ingest.holders import updated_holder
from app.jobs import MAX_ATTEMPTS, Lease, Pool, job, report_progress, work_on
from app.planner.amounts import step_to
from app.records.ads import Ad, Budget, BudgetHolder, Delivery, Origin, account_key, payers_of
from app.records.errors import Refusal
from app.records.plans import Plan
from app.records.sources import Act, BudgetChange, LiveBudget, Progress, holder_key
from app.store import sources as store
from app.store.campaigns import Campaign, queue_for
from app.store.database import after_commit, db, transaction, utc_now
from app.store.plans import latest_plan, note_applied
from app.store.results import load_places
from app.store.sources import BudgetUpdate, Purpose, Source

APPROVAL_LASTS = timedelta(hours=1)  # a server that was down for longer must not wake up and move money
READ_BACK_SECONDS = (0, 2, 5)  # before each look, as a platform may take a moment to show a write
_DELIVERY_AFTER = {Act.PAUSE: Delivery.PAUSED, Act.RESUME: Delivery.ACTIVE}


class ChangedMeanwhile(Refusal):
    """Somebody has changed a budget since we set it or since it was approved, so we leave it to them."""


def start_update(update_id: int, team_id: int | None) -> None:
    after_commit(lambda: set_budgets.start(update_id, team_id=team_id, key=str(update_id)))


def carry_out(update_id: int) -> None:
    """Make an update's changes, unless it is finished or another worker has it."""
    work_on(BudgetUpdate, update_id, lambda update, lease: _Writer(update, lease).run())


@job(Pool.WAITING)
def set_budgets(update_id: int) -> None:
    carry_out(update_id)


class _Writer:
    def __init__(self, update: BudgetUpdate, lease: Lease) -> None:
        self.update, self.lease, self.campaign = update, lease, update.campaign
        self.is_revert, self.purpose = update.is_revert, update.purpose
        self.changes = {each.key: each for each in update.changes}
        self.left_alone: dict[str, str] = {}  # by key: why a change is not put back
        self.connectors: dict[int, Connector] = {}  # by the source's ID
        self.live: Live = {}
        self.outdated: set[int] = set()  # the sources whose budgets are not as we have them on record

    @property
    def open(self) -> list[BudgetChange]:
        return [each for key, each in self.changes.items() if not each.is_made and key not in self.left_alone]

    @property
    def has_total_to_keep(self) -> bool:
        return self.purpose is not Purpose.APPROVED and any(each.raises for each in self.open)

    def run(self) -> None:
        stop = self.lease.attempt(self._make_all)
        db.session.rollback()
        _finish(self.lease, " ".join([*self.left_alone.values(), str(stop or "")]).strip(), not stop)
        ask_to_sync(self.outdated)

    def _make_all(self) -> None:
        update = self.update
        if update.attempts > MAX_ATTEMPTS or update.created_at < utc_now() - APPROVAL_LASTS:
            raise Refusal("It was interrupted for too long. Review what is left.")
        is_untouched = all(change.progress is Progress.NOT_MADE for change in update.changes)
        if update.follows_plan and is_untouched and (reason := why_stale(self.campaign, update.plan)):
            raise Refusal(reason)
        report_progress(0.05, "Checking the live budgets")
        self._each(_permitted)
        with ExitStack() as stack:
            for source in ad_sources(self.campaign):
                if self.has_total_to_keep or any(each.source_id == source.id for each in self.open):
                    self.connectors[source.id] = stack.enter_context(using(source))
                    self.connectors[source.id].before_call = self.lease.keep
            self._read_all()
            self._each(self._rehearse)
            self._check_bounds()
            self._claim()
            self._each(retrying(self._make, Throttled))

    def _each(self, step: Callable[[BudgetChange], object]) -> None:
        """Take a step for each open change. Putting back skips what somebody has changed since."""
        for change in self.open:
            try:
                step(change)
            except RemoteError as error:
                raise Refusal(f"{change.name}: {error}") from None
            except ChangedMeanwhile as refusal:
                self.outdated.add(change.source_id)
                if not self.is_revert:
                    raise
                self.left_alone[change.key] = f"{refusal} It was left so."

    def _read_all(self) -> None:
        self.live = {source_id: each.budgets() for source_id, each in self.connectors.items()}

    def _check_bounds(self) -> None:
        if self.purpose is Purpose.APPROVED:
            return
        automatic.leave_for(self.campaign, self.purpose)
        if self.purpose is Purpose.AUTOMATIC:
            automatic.check_steps(self.campaign, self.open, self.update)
        elif not self.is_revert and any(change.raises for change in self.open):
            raise Refusal("Protecting the month never raises a budget.")
        automatic.check_total(self.campaign, self.open, self.live)

    @transaction()
    def _claim(self) -> None:
        """Claim each budget for this campaign. Putting back needs no claim, as the amount is still ours."""
        for change in () if self.is_revert else self.open:
            budget = self.live[change.source_id][change.holder_key]
            if not store.claim(_permitted(change), budget, self.update):
                raise Refusal(f"{change.name}: {CLAIMED}")

    def _rehearse(self, change: BudgetChange) -> None:
        budget = self._as_approved(change, self.live[change.source_id].get(change.holder_key))
        if change.act is Act.SET and budget.latest != change.after:
            self.connectors[change.source_id].rehearse(budget, change.after)

    def _make(self, change: BudgetChange) -> None:
        change = self.changes[change.key]  # an earlier try may have made a part of it
        connector = self.connectors[change.source_id]
        report_progress(1 - 0.8 * len(self.open) / len(self.changes), f"Changing {change.name}")
        if change.raises and self.has_total_to_keep:
            self._read_all()
            found = self.live[change.source_id].get(change.holder_key)
        else:
            found = connector.reread(self.live[change.source_id][change.holder_key])
        budget = self._as_approved(change, found)
        _permitted(change)
        self._check_bounds()
        (self._set if change.act is Act.SET else self._switch)(change, connector, budget)
        self.live[change.source_id][budget.key] = change.made_to(budget)

    def _set(self, change: BudgetChange, connector: Connector, budget: LiveBudget) -> None:
        found = budget

        def has_changed() -> bool:
            nonlocal found
            found = connector.reread(budget) or found
            return found.latest != change.before

        if budget.latest != change.after:
            self._note(replace(change, progress=Progress.SENT))
            self._send(change, partial(connector.write, budget, change.after), has_changed)
        self._note(replace(change, progress=Progress.MADE, after=found.latest))
        if found.latest != change.after:
            asked, got = (formats.money(amount, change.currency) for amount in (change.after, found.latest))
            raise Refusal(f"{change.name} was set to {asked}, but its platform now shows {got}.")

    def _switch(self, approved: BudgetChange, connector: Connector, budget: LiveBudget) -> None:
        """Pause or resume. A pause notes just the places that we switch off, so no others are resumed."""
        change, on = approved, approved.act is Act.RESUME

        def stands(place: Ad, is_on: bool) -> bool:
            return connector.is_on(place) is is_on

        wanted = change.places if on or change.ad else budget.switches
        if not on and change.progress is Progress.NOT_MADE:
            change = replace(change, places=())
        for place in wanted:
            if stands(place, not on):
                unsent, places = change, tuple(dict.fromkeys((*change.places, place)))
                self._note(change := replace(change, progress=Progress.SENT, places=places))
                switch = partial(connector.switch, place, on)
                self._send(unsent if unsent.places else approved, switch, partial(stands, place, on))
        self._note(replace(change, progress=Progress.MADE))

    def _send(self, unsent: BudgetChange, write: Callable[[], None], is_shown: Callable[[], bool]) -> None:
        """Write, and return once the platform shows the write, even if its answer was lost."""
        cause = ""
        try:
            write()
        except RemoteError as error:
            if isinstance(error, Throttled) or not isinstance(error, Unavailable):
                self._note(unsent)
                raise
            cause = f" {error}"
        try:
            for seconds in READ_BACK_SECONDS:
                time.sleep(seconds)
                if is_shown():
                    return
        except RemoteError as error:
            cause = f" {error}"
        raise Refusal(
            f"The change to {unsent.name} was sent, but not confirmed.{cause} The next sync will tell."
        )

    def _as_approved(self, change: BudgetChange, budget: LiveBudget | None) -> LiveBudget:
        """Return the live budget if it is as the approver saw it, since `before` may later be put back."""
        if budget is None or (change.act is Act.SET and not budget.is_daily):
            raise ChangedMeanwhile(f"{change.name} no longer has its daily budget.")
        if budget.by_hand and not self.is_revert:
            raise Refusal(f"{change.name}: {budget.by_hand}")
        if change.ad or (self.is_revert and change.act is not Act.SET):
            return budget
        is_off = not budget.is_on and not resumption_of(change, self.changes.values())
        if change.act is Act.SET and is_off and not self.is_revert:
            raise ChangedMeanwhile(f"{change.name} has been switched off on the platform meanwhile.")
        expected = [change.before]
        if change.act is Act.RESUME:  # at the amount that was shown, or at the one that we set first
            expected = [
                each.after for each in reversed(self.changes.values()) if resumption_of(each, [change])
            ]
        elif change.progress is Progress.SENT or self.is_revert:
            expected.append(change.after)
        if budget.latest not in expected:
            old, new = (formats.money(amount, change.currency) for amount in (expected[0], budget.latest))
            raise ChangedMeanwhile(
                f"Somebody changed the budget of {change.name} meanwhile, from {old} to {new}."
            )
        return budget

    def _note(self, change: BudgetChange) -> None:
        self.changes[change.key] = change
        self.lease.save(changes=tuple(self.changes.values()))


def _permitted(change: BudgetChange) -> Source:
    """Return a change's source if it may still write. This is asked before each write."""
    if not (source := store.find_source(change.source_id)):
        raise ChangedMeanwhile(f"The source of {change.name} has been removed.")
    if not source.may_apply:
        raise Refusal(f"The connection of {change.name} may no longer change budgets.")
    return source


@transaction()
def _finish(lease: Lease, problem: str, is_settled: bool) -> None:
    if update := store.find_update(lease.row_id):
        _record(update, update.changes)
        if update.lasts_until and update.is_revert and is_settled:
            store.end_protection(update)
        standing = store.protections_of([update.campaign])
        if standing and not way_back(standing[-1]):
            store.end_protection(standing[-1])
        lease.release(due_at=None, problem=problem)


def finished_update_id(campaign: Campaign) -> int | None:
    update = store.latest_update(campaign)
    return update.id if update and update.is_finished else None


def settle(source: Source, update_id: int | None, budgets: Mapping[str, LiveBudget]) -> None:
    """Decide the writes that could not be confirmed, by budgets that were read after their update ended.

    A switch stays in doubt, which is safe: putting it back first asks the platform how it stands.
    """
    update = store.latest_update(source.campaign)
    if not (update and update.id == update_id):
        return
    live, decided = {key: budget.latest for key, budget in budgets.items()}, {}
    for change in update.changes:
        if (change.progress, change.act, change.source_id) == (Progress.SENT, Act.SET, source.id):
            is_made = live.get(change.holder_key) == change.after
            decided[change.key] = replace(change, progress=Progress.MADE if is_made else Progress.NOT_MADE)
    if decided:
        with transaction():
            update.changes = tuple(decided.get(change.key, change) for change in update.changes)
            _record(update, decided.values())


def _record(update: BudgetUpdate, changes: Iterable[BudgetChange]) -> None:
    """Enter the changes that were made in the record of what is set, and tick their rows on the plan."""
    if not (made := [change for change in changes if change.is_made]):
        return
    made.sort(key=lambda change: (change.act is not Act.RESUME, change.act is Act.PAUSE))  # the last counts
    campaign, stored = update.campaign, update.plan
    queue_for(campaign)
    db.session.refresh(stored)
    places, plan = load_places(campaign), stored.plan
    if amounts := _row_amounts(plan, made, update.is_revert):
        ticked = {
            key: round(each, formats.minor_digits(plan.settings.currency)) for key, each in amounts.items()
        }
        kept = {key: each for key, each in stored.applied_amounts.items() if key not in amounts}
        note_applied(stored, kept if update.is_revert else kept | ticked)
        places = replace(places, holders=entered(places, plan, amounts, Origin.WRITTEN))
    places = replace(places, holders=tuple(_with_written(campaign, places.holders, made, plan)))
    plans_again = latest_plan(campaign) is not stored or update.lasts_until is not None
    save_set(campaign, update.author, _summary(update, len(made)), places, plans_again)


def _row_amounts(plan: Plan, made: Sequence[BudgetChange], is_revert: bool) -> dict[str, Decimal]:
    """Split each change among its rows as the plan did. Putting a pause back restores their amounts."""
    rows = {row.key: row for row in plan.rows}
    return {
        key: rows[key].now
        if is_revert and change.act is Act.RESUME
        else rows[key].amount * change.after / (change.planned or 1)
        for change in made
        for key in change.row_keys
    }


def _with_written(
    campaign: Campaign, holders: Sequence[BudgetHolder], made: Sequence[BudgetChange], plan: Plan
) -> Iterator[BudgetHolder]:
    """Yield the holders, each with exactly the amount or the status that its platform now has."""
    sources = {source.id: source for source in ad_sources(campaign)}
    by_holder: dict[object, list[BudgetChange]] = {}
    for change in (each for each in made if not each.ad and each.source_id in sources):
        by_holder.setdefault((sources[change.source_id].ad_account, change.holder_key), []).append(change)
    for holder, payer in zip(holders, payers_of([each.place for each in holders], holders), strict=True):
        for change in by_holder.get((account_key(payer.place), holder_key(payer.place)), ()) if payer else ():
            today = sources[change.source_id].account.today().toordinal()
            day = max(today, holder.budgets[-1].last if holder.budgets else 0)
            entry = Budget(day, day, change.after or change.before, Origin.WRITTEN)
            if change.row_keys and plan.period.last >= today:
                entry = replace(
                    step_to(entry.amount, holder.budgets, plan.period, entry.origin), first=day, last=day
                )
            delivery = holder.delivery
            if holder_key(holder.place) in map(holder_key, change.places):
                delivery = _DELIVERY_AFTER.get(change.act, delivery)
            holder = updated_holder(holder, replace(holder, budgets=(entry,), delivery=delivery))
        yield holder


def _summary(update: BudgetUpdate, made: int) -> str:
    count = formats.count(made, "change")
    if update.lasts_until and update.is_revert:
        return f"Put back {count} that protected the month"
    if update.lasts_until:
        return f"Made {count} to protect the month"
    what = f"Put back {count} from" if update.is_revert else f"Made {count} according to"
    return f"{what} the plan for {formats.period(update.plan.period)}"
