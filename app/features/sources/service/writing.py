"""Carrying out an approved update: the only place from which a platform's budgets are changed.

A budget is written only while it still has the approved "before", so running this twice writes nothing twice.
Each step is stored before and after its write, and the first doubt stops all that follow.
"""

import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from decimal import Decimal

from app import formats
from app.connectors.connector import Connector, Throttled, retrying
from app.connectors.http import RemoteError, Unavailable
from app.features.budgets.service.ticking import entered, save_set
from app.features.sources.service.connections import using
from app.features.sources.service.reviewing import why_stale
from app.features.sources.service.schedule import Lease, LeaseLost, Report, leasing
from app.jobs import MAX_ATTEMPTS, OUR_FAULT
from app.records.ads import BudgetKind, Origin
from app.records.errors import Refusal
from app.records.sources import BudgetChange, LiveBudget, PlatformAccount, Progress
from app.store.budget_updates import BudgetUpdate, find_update, latest_update
from app.store.campaigns import Campaign, queue_for
from app.store.database import db, transaction, utc_now
from app.store.plans import StoredPlan, latest_plan, note_applied
from app.store.results import load_places
from app.store.sources import Source, find_source

APPROVAL_LASTS = timedelta(hours=1)  # a server that was down for longer must not wake up and move money
READ_BACK_SECONDS = (0, 2, 5)  # before each look, as a platform may take a moment to show a write

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Link:
    connector: Connector
    account: PlatformAccount
    budgets: dict[str, LiveBudget]  # as they were at the start


def carry_out(update_id: int, job_id: str | None = None, report: Report = lambda *_: None) -> None:
    """Does nothing if the update is finished, or another worker has it."""
    with leasing(BudgetUpdate, update_id, job_id) as lease:
        if lease and (update := find_update(update_id)):
            writer, problem = _Writer(update, lease, report), ""
            try:
                writer.run()
            except LeaseLost:
                raise
            except Refusal as refusal:
                problem = str(refusal)
            except Exception:
                log.exception("Budget update %d failed", update_id)
                problem = OUR_FAULT
            db.session.rollback()
            _finish(update_id, lease, problem)


class _Writer:
    def __init__(self, update: BudgetUpdate, lease: Lease, report: Report) -> None:
        self.update, self.lease, self.report = update, lease, report
        self.changes, self.is_revert = list(update.changes), update.is_revert
        self.links: dict[int, _Link] = {}

    def run(self) -> None:
        self._check_still_wanted()
        open_steps = [at for at, change in enumerate(self.changes) if change.progress is not Progress.MADE]
        with ExitStack() as stack:
            self.report(0.05, "Checking the live budgets")
            for source_id in {self.changes[at].source_id for at in open_steps}:
                self.links[source_id] = self._link(source_id, stack)
            for at in open_steps:
                with _naming(self.changes[at]):
                    self._rehearse(self.changes[at])
            for at in open_steps:
                change = self.changes[at]
                self.report(0.2 + 0.8 * at / len(self.changes), f"Setting the budget of {change.name}")
                with _naming(change):
                    retrying(self._make, Throttled)(at)

    def _check_still_wanted(self) -> None:
        update = self.update
        if update.attempts > MAX_ATTEMPTS or update.created_at < utc_now() - APPROVAL_LASTS:
            raise Refusal("It was interrupted for too long. Review what is left.")
        if not update.is_revert and all(change.progress is Progress.NOT_MADE for change in self.changes):
            campaign, stored = _campaign_and_plan(update)
            if reason := why_stale(campaign, stored):
                raise Refusal(reason)

    def _link(self, source_id: int, stack: ExitStack) -> _Link:
        connection, selection = _permitted(source_id).on_platform()
        connector = stack.enter_context(using(connection, self.lease.keep))
        budgets = connector.budgets(selection.account, selection.campaign_ids)
        return _Link(connector, selection.account, {budget.key: budget for budget in budgets})

    def _rehearse(self, change: BudgetChange) -> None:
        link = self.links[change.source_id]
        budget = self._as_approved(change, link.budgets.get(change.holder_key))
        if budget.latest != change.after:
            link.connector.rehearse(link.account, budget, change.after)

    def _make(self, at: int) -> None:
        change = self.changes[at]
        link = self.links[change.source_id]
        live = link.connector.reread(link.account, link.budgets[change.holder_key])
        budget = self._as_approved(change, live)
        found = budget.latest
        if found != change.after:
            _permitted(change.source_id)
            self._note(at, progress=Progress.SENT)
            found = self._write(at, link, budget)
        self._note(at, progress=Progress.MADE, after=found)
        if found != change.after:
            asked, got = (formats.money(amount, change.currency) for amount in (change.after, found))
            raise Refusal(f"{change.name} was set to {asked}, but its platform now shows {got}.")

    def _write(self, at: int, link: _Link, budget: LiveBudget) -> Decimal:
        """Returns the amount that the platform shows afterwards, once that is a new one."""
        change, cause = self.changes[at], ""
        try:
            link.connector.write(link.account, budget, change.after)
        except RemoteError as error:
            if isinstance(error, Throttled) or not isinstance(error, Unavailable):
                self._note(at, progress=Progress.NOT_MADE)
                raise
            cause = f" {error}"
        try:
            for seconds in READ_BACK_SECONDS:
                time.sleep(seconds)
                if (found := link.connector.reread(link.account, budget)) and found.latest != change.before:
                    return found.latest
        except RemoteError as error:
            cause = f" {error}"
        raise Refusal(
            f"The change to {change.name} was sent, but not confirmed.{cause} The next sync will tell."
        )

    def _as_approved(self, change: BudgetChange, budget: LiveBudget | None) -> LiveBudget:
        """`before` is the approver's word and may later be put back, so the platform must confirm it."""
        if budget is None or budget.kind is not BudgetKind.DAILY:
            raise Refusal(f"{change.name} no longer has a daily budget of its own.")
        may_be_made = change.progress is Progress.SENT or self.is_revert
        if budget.latest != change.before and not (may_be_made and budget.latest == change.after):
            old, new = (formats.money(amount, change.currency) for amount in (change.before, budget.latest))
            raise Refusal(f"Somebody changed the budget of {change.name} meanwhile, from {old} to {new}.")
        return budget

    def _note(self, at: int, progress: Progress, after: Decimal | None = None) -> None:
        change = self.changes[at]
        self.changes[at] = replace(change, progress=progress, after=change.after if after is None else after)
        self.lease.save(changes=tuple(self.changes))


@contextmanager
def _naming(change: BudgetChange) -> Iterator[None]:
    try:
        yield
    except RemoteError as error:
        raise Refusal(f"{change.name}: {error}") from None


def _permitted(source_id: int) -> Source:
    """Asked again before each write, so that turning it off takes effect at once."""
    source = find_source(source_id)
    if not (source and source.connection and source.connection.may_apply):
        raise Refusal("The source has been removed, or its connection may no longer change budgets.")
    return source


def _campaign_and_plan(update: BudgetUpdate) -> tuple[Campaign, StoredPlan]:
    return db.session.get_one(Campaign, update.campaign_id), db.session.get_one(StoredPlan, update.plan_id)


@transaction()
def _finish(update_id: int, lease: Lease, problem: str) -> None:
    if update := find_update(update_id):
        _record(update, update.changes)
        lease.release(due_at=None, problem=problem)


def finished_update_id(campaign: Campaign) -> int | None:
    update = latest_update(campaign)
    return update.id if update and update.is_finished else None


def settle(source: Source, update_id: int | None, budgets: Iterable[LiveBudget]) -> None:
    """Decides the writes that could not be confirmed, by budgets that were read after their update ended."""
    update = latest_update(source.campaign)
    if not (update and update.id == update_id):
        return
    live, decided = {budget.key: budget.latest for budget in budgets}, {}
    for change in update.changes:
        if change.progress is Progress.SENT and change.source_id == source.id:
            is_made = live.get(change.holder_key) == change.after
            decided[change.key] = replace(change, progress=Progress.MADE if is_made else Progress.NOT_MADE)
    if decided:
        with transaction():
            update.changes = tuple(decided.get(change.key, change) for change in update.changes)
            _record(update, decided.values())


def _record(update: BudgetUpdate, changes: Iterable[BudgetChange]) -> None:
    """Those that were made, as the plan's applied amounts. Any other row counts at what it has."""
    if not (made := [change for change in changes if change.progress is Progress.MADE]):
        return
    campaign, stored = _campaign_and_plan(update)
    queue_for(campaign)
    db.session.refresh(stored)
    plan, places = stored.plan, load_places(campaign)
    planned, digits = plan.amounts, formats.minor_digits(plan.settings.currency)
    amounts = {
        key: planned[key] * change.after / change.planned for change in made for key in change.row_keys
    }
    applied = stored.applied_amounts | {key: round(amount, digits) for key, amount in amounts.items()}
    note_applied(
        stored, {key: each for key, each in applied.items() if not (update.is_revert and key in amounts)}
    )
    count, period = formats.count(len(made), "budget"), formats.period(plan.period)
    what = f"Put back {count} from before" if update.is_revert else f"Set {count} according to"
    places = replace(places, holders=entered(places, plan, amounts, Origin.WRITTEN))
    save_set(
        campaign, update.author, f"{what} the plan for {period}", places, latest_plan(campaign) is not stored
    )
