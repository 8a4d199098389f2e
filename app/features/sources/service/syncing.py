"""Pulls one source, and stores all of what it gave as one change, or only why it could not.

That change also takes back the figures that the source no longer gives. The schedule, which starts each pull
and each budget update when it is due, is here too.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import date, timedelta
from functools import partial
from itertools import dropwhile
from math import inf
from typing import Any

import numpy as np

from app import formats
from app.connectors.connector import AccessEnded, Client, Connector, SalesConnector, Throttled
from app.connectors.http import RemoteError, Unavailable
from app.connectors.pulling import pull, pull_simulations
from app.features.campaigns.service import changing
from app.features.imports.service import Import, examine_files, remember
from app.features.outcomes.service import described, prepared, record_business_data, set_apart
from app.features.results.service import record
from app.features.sources.service.automatic import approve_by_itself, put_back_by_itself
from app.features.sources.service.sources import STOPPED_SHEET, answers_of, calling, file_at
from app.features.sources.service.writing import finished_update_id, settle, start_update
from app.ingest.accounts import RateQuestion
from app.ingest.files import batches_in, unpack
from app.ingest.merging import Batch, Feed, Merge, figures_of, without_figures
from app.ingest.overlaps import Identity, Overlap
from app.jobs import (
    MAX_ATTEMPTS,
    Lease,
    LeaseLost,
    Pool,
    job,
    next_morning,
    periodic,
    report_progress,
    work_on,
)
from app.records.ads import BudgetHolder, Delivery, account_key, bare_account_id, holders_of
from app.records.errors import Conflict, Question, Refusal
from app.records.outcomes import BusinessData
from app.records.results import METRICS, Period, Results, shared_periods, shared_rows
from app.records.sources import OpenQuestion
from app.store import sources as store
from app.store.ads import load_accounts_and_holders, load_ads
from app.store.campaigns import Kind
from app.store.database import after_commit, transaction, utc_now
from app.store.encryption import WrongKey, decrypt
from app.store.results import load_results
from app.store.sources import Remedy, Source

AUTHOR = "Sync"
NOTHING_NEW = "Nothing new."
# A source that loses more than both of these of its figures may be broken.
USUAL_LOSS, USUAL_SHARE_LOST = 10, 0.25
STRAY_DAYS = 14  # a date so far before all the others may be misspelt
_LOSS_CHOICES = {"take_back": "Remove them here too", "keep": "Keep them"}


def feed(
    source: Source, batches: Sequence[Batch], days: Period | None, answers: dict[str, Any]
) -> tuple[str, Merge, int | None]:
    """Store ads' results, and return a summary, the merge and the change's number. A sheet has no `days`.

    It notes in `answers` up to which day the user wants lost figures kept.
    """
    with changing(source.campaign, AUTHOR, Kind.IMPORT) as edit:
        stored = edit.results
        own = stored.rows(np.flatnonzero(figures_of(stored, source.id, None).any(axis=1)))
        last_given = int(own.bounds()[1].max(initial=0))
        if answers.get("loss") == "keep":
            answers["kept_until"] = last_given
        covers = days or _days_of_sheet(own, batches)
        covers = replace(covers, first=max(covers.first, answers.get("kept_until", 0) + 1))
        if days and not (len(own) or any(len(each.results) for each in batches)):
            batches = []
        elif days:
            batches = [_ending_the_rest(each, own) for each in batches]
        batches = [_without_zeros(each, answers.get("kept_until", 0)) for each in batches]
        given = [each._replace(feed=Feed(source.id, source.name, covers)) for each in batches]
        merge = record(edit, given, answers_of(answers))
        # An account whose campaigns have just been chosen anew is meant to lose the others.
        if "loss" not in answers and (source.covers_until or not days):
            _ask_about_loss(source, stored, merge.results, replace(covers, last=last_given))
        summary = _summary(merge, own)
        edit.summary = f"Pulled from “{source.name}”: {summary}"
    if days and not batches:
        return f"No results in the last {days.length} days.", merge, None
    return f"{summary}." if edit.number else NOTHING_NEW, merge, edit.number


def feed_business(source: Source, data: BusinessData, answers: dict[str, Any]) -> str:
    """Store sales or leads, and return what was found. Sales that turn to zero are a loss."""
    found = described(data, source.campaign)
    sold = {each.day for each in load_results(source.campaign).sales if each.orders or each.revenue}
    again = [each for each in data.sales if each.day in sold and each.day > answers.get("kept_until", 0)]
    lost = sum(not (each.orders or each.revenue) for each in again)
    if (answer := answers.pop("loss", None)) == "keep":
        answers["kept_until"] = max(sold, default=0)
    elif not answer:
        _check_loss(len(again), lost, is_emptied=lost == len(again) > 1)
    kept = {day for day in sold if day <= answers.get("kept_until", 0)}
    data = replace(
        data, sales=tuple(each for each in data.sales if each.orders or each.revenue or each.day not in kept)
    )
    change = record_business_data(source.campaign, AUTHOR, data, f"Pulled from “{source.name}”: {found}")
    return " ".join([f"{found[0].upper()}{found[1:]}." if change else NOTHING_NEW, *data.notes])


def _days_of_sheet(own: Results, batches: Sequence[Batch]) -> Period:
    """Return the days from a sheet's first on, or all if an earlier, stray date has just been mended."""
    first = min(
        (period.first for each in batches for period in each.results.periods), default=date.max.toordinal()
    )
    earlier = own.rows(own.bounds()[1] < first)
    if len(earlier) and earlier.bounds()[1].max() < first - STRAY_DAYS:
        given = {figures for each in batches for figures in _figures(each.results)}
        first = 0 if given >= _figures(earlier) else first
    return Period(first, date.max.toordinal())


def _figures(results: Results) -> set[tuple[float, ...]]:
    return set(map(tuple, np.nan_to_num(results.values[:, : len(METRICS)]).tolist()))


def _ending_the_rest(batch: Batch, own: Results) -> Batch:
    """Mark as ended the holders that a pull no longer lists: they were unticked, archived or deleted."""
    ads, pulled = [own.ads[at] for at in np.unique(own.ad_index)], batch.results
    gone: dict[int, BudgetHolder] = {
        id(old): BudgetHolder(old.level, old.place, delivery=Delivery.ENDED)
        for old, new in zip(holders_of(ads, own.holders), holders_of(ads, pulled.holders), strict=True)
        if old and not new and old.delivery is not Delivery.ENDED
    }
    return batch._replace(results=replace(pulled, holders=(*pulled.holders, *gone.values())))


def _without_zeros(batch: Batch, until: int) -> Batch:
    """Drop the zeros up to a day, so that they do not replace the figures that the user wants kept."""
    zeros = (batch.results.values == 0) & (batch.results.bounds()[1] <= until)[:, None]
    return batch._replace(results=without_figures(batch.results, zeros)[0]) if zeros.any() else batch


def _ask_about_loss(source: Source, before: Results, after: Results, days: Period) -> None:
    """Ask if the source has lost many figures. A zero counts as lost, as when a formula breaks."""
    old, new = ((figures_of(each, source.id, days) & (each.values != 0)).sum(0) for each in (before, after))
    emptied = int(old[: len(METRICS)] @ (new[: len(METRICS)] == 0))  # in columns that have nothing left
    lost = max(int(old.sum() - new.sum()), emptied)
    _check_loss(int(old.sum()), lost, emptied > USUAL_LOSS or bool(lost and not new.any()))


def _check_loss(had: int, lost: int, is_emptied: bool) -> None:
    if is_emptied or lost > max(USUAL_LOSS, USUAL_SHARE_LOST * had):
        raise Question(
            f"It has nothing or zero for {lost:,} of the {had:,} figures that it gave for these dates. "
            "If it is broken or filtered, mend it and sync again. Otherwise, what should become of them?",
            "loss",
            _LOSS_CHOICES,
        )


def _summary(merge: Merge, own: Results) -> str:
    """Say what a merge changed. `own` has the results that the source had given before."""
    taken_back = len(own) - len(shared_rows(*shared_periods(own, merge.results))[0])
    counts = {
        "new result": merge.added,
        "restated result": merge.updated,
        "replaced result": merge.removed - taken_back,
        "new budget": len(merge.budget_changes),
    }
    parts = [formats.count(count, noun) for noun, count in counts.items() if count]
    parts += [f"{formats.count(taken_back, 'result')} taken back"] if taken_back else []
    return ", ".join(parts) or ("Results that were there already" if merge.adopted else "Names or statuses")


MORNING_HOUR = 6  # the platforms need about three hours to finish counting a day
RETRY_AFTER = timedelta(hours=1)
CALLS_WORTH_KEEPING = 20  # a pull that has made fewer simply starts again after a long rate limit
PATIENCE_SECONDS = 3_600  # for all of one pull's long rate limits

_ASKED_HERE = ("overlap", "identity", "loss")

# Many pulls wait on HTTP at once, but reading and planning take a core and much memory.
_turn_to_compute = threading.Lock()
# A pull that waits keeps its worker, and most of those must stay free for other teams.
_sitting_out = threading.BoundedSemaphore(3)


@periodic(timedelta(minutes=1))
def start_what_is_due() -> None:
    with transaction():
        store.erase_stopped_credentials()
    for campaign in store.campaigns_to_put_back():
        put_back_by_itself(campaign)
    for update_id, team_id in store.updates_to_carry_out():
        start_update(update_id, team_id)
    for source_id, team_id in store.active_sources(only_due=True):
        start_sync(source_id, team_id)


def start_sync(source_id: int, team_id: int | None) -> None:
    after_commit(lambda: sync.start(source_id, team_id=team_id, key=str(source_id)))


@job(Pool.WAITING)
def sync(source_id: int) -> None:
    if sync_source(source_id) and (source := store.find_source(source_id)):
        team_id = source.campaign.team_id
        if update_id := approve_by_itself(source.campaign):  # a month is protected after a failed pull too
            start_update(update_id, team_id)


def sync_source(source_id: int) -> bool:
    """Pull a source if it is due and nobody else is pulling it. Return whether a pull was tried."""
    return work_on(Source, source_id, lambda source, lease: _Sync(source, lease).run())


class _Sync:
    def __init__(self, source: Source, lease: Lease) -> None:
        self.source, self.lease = source, lease
        self.time_zone, self.currency = source.time_zone, source.campaign.settings.currency
        self.answers = dict(source.answers) if source.answers.get("rates_in") in (None, self.currency) else {}
        self.is_address, self.seconds_waited = source.address is not None, 0.0
        self.corrects_at: int | None = None
        self.has_ads = True  # or else sales or leads, for which only the source itself remembers answers

    def run(self) -> None:
        if refusal := self.lease.attempt(self._pull):
            self._fail(refusal)

    def _pull(self) -> None:
        source = self.source
        if source.attempts > MAX_ATTEMPTS:
            raise RemoteError(f"The pull was interrupted {MAX_ATTEMPTS} times. It may be too large.")
        if source.connection:
            with calling(source.connection, source.selection) as client:
                self._pull_platform(client, _covered(source))
        elif source.is_stopped:
            raise RemoteError(STOPPED_SHEET)
        else:
            self._pull_address(decrypt(str(source.address)), source.name)

    def _pull_address(self, url: str, name: str) -> None:
        report_progress(0.1, "Fetching the file")
        self.lease.keep()
        file = file_at(url, name)
        with self._computing() as source:
            self.has_ads, answers = False, answers_of(self.answers)
            business, others = set_apart(source.campaign, unpack([file]), answers)
            if business:
                with transaction():
                    return self._succeed(feed_business(source, business, self.answers), None)
            self.has_ads = True
            files = examine_files(source.campaign, others, answers)
            with transaction():
                found, merge, change = feed(source, batches_in(files, answers), None, self.answers)
                remember(source.campaign, files, change)
                span = Import(files, merge).span
                return self._succeed(found, span.end if span and span.dated else None)

    def _pull_platform(self, client: Client, covered: date | None) -> None:
        def before_call() -> None:
            self.lease.keep()
            report_progress(_progress_of(client), f"Reading from {client.name}")

        client.before_call, client.sit_out = before_call, partial(self._sit_out, client)
        self.corrects_at, days = client.corrects_at, client.latest(client.first_days)
        if covered:
            days = Period(min(covered.toordinal(), days.last) - client.restated_days + 1, days.last)
        if isinstance(client, Connector):
            self._pull_ads(client, days)
        if isinstance(client, SalesConnector):
            self._pull_sales(client, days, covered)

    def _pull_sales(self, connector: SalesConnector, days: Period, covered: date | None) -> None:
        self.has_ads, sales = False, connector.sales(days)
        # Before its first order the shop may not have existed or been tracked, so only new zeros count.
        known = (covered or days.end).toordinal()
        if not (sales := list(dropwhile(lambda sale: sale.day <= known and not sale.orders, sales))):
            return self._succeed(f"No sales in the last {days.length} days.", covered)
        data = BusinessData(tuple(sales), currency=connector.account.currency, notes=tuple(connector.notes))
        with self._computing() as source:
            data = prepared(source.campaign, data, answers_of(self.answers).rates)
            with transaction():
                return self._succeed(feed_business(source, data, self.answers), days.end)

    def _pull_ads(self, connector: Connector, days: Period) -> None:
        update_id, budgets = finished_update_id(self.source.campaign), connector.budgets()
        results = pull(connector, budgets.values(), days, _was_off(self.source, days))
        simulations = pull_simulations(connector, budgets.values())
        with self._computing() as source:
            settle(source, update_id, budgets)
            with transaction():
                found = feed(source, [Batch(results)], days, self.answers)[0]
                found = " ".join([found, *dict.fromkeys(connector.notes)])
                self._succeed(found, days.end, simulations=tuple(simulations))

    def _sit_out(self, client: Client, limit: Throttled) -> bool:
        """Wait out a long rate limit in a large pull, which would never finish if it started again."""
        seconds = limit.wait or inf
        self.seconds_waited += seconds
        is_worth_it = client.calls >= CALLS_WORTH_KEEPING and self.seconds_waited <= PATIENCE_SECONDS
        if not (is_worth_it and _sitting_out.acquire(blocking=False)):
            return False
        try:
            report_progress(_progress_of(client), str(limit))
            self.lease.sleep(seconds)
        finally:
            _sitting_out.release()
        return True

    @contextmanager
    def _computing(self) -> Iterator[Source]:
        """Wait for the turn to compute, and yield the source as it is by then."""
        report_progress(0.8, "Making the plan")
        with _turn_to_compute:
            self.lease.keep()
            if not (source := store.find_source(self.lease.row_id)):
                raise LeaseLost
            yield source

    def _succeed(self, outcome: str, covers_until: date | None, **more: Any) -> None:
        """Release the source. Call it in the transaction that stores the results, in case it is gone."""
        # What was left out comes again tomorrow. Any other answer is remembered, or was for this once.
        lasting = {"overlap": Overlap.KEEP, "kept_until": self.answers.get("kept_until")}
        if len(store.sources_of([self.source.campaign])) > 1:
            lasting["identity"] = Identity.SAME
        answers = {name: given for name, given in self.answers.items() if given == lasting.get(name)}
        due_at = next_morning(MORNING_HOUR, self.time_zone)
        self.lease.release(
            outcome=outcome,
            remedy=None,
            question=None,
            answers=answers if self.has_ads else self.answers | {"rates_in": self.currency},
            synced_at=utc_now(),
            covers_until=covers_until,
            due_at=min(due_at, next_morning(self.corrects_at, "UTC")) if self.corrects_at else due_at,
            **more,
        )

    def _fail(self, error: Refusal) -> None:
        remedy, question, due_at = Remedy.CHECK, None, next_morning(MORNING_HOUR, self.time_zone)
        # Other questions about ads are answered by importing the file by hand.
        is_asked_here = error.field in _ASKED_HERE or not self.has_ads
        if isinstance(error, RateQuestion):
            remedy, question = Remedy.ANSWER, OpenQuestion("rates", {}, error.currency)
        elif isinstance(error, Question) and error.choices and error.field and is_asked_here:
            remedy, question = Remedy.ANSWER, OpenQuestion(error.field, error.choices)
        elif isinstance(error, AccessEnded):
            remedy = Remedy.RECONNECT
        elif isinstance(error, Unavailable | Conflict):
            asked = timedelta(seconds=min(getattr(error, "wait", None) or 0, 86_400))
            remedy, due_at = Remedy.WAIT, utc_now() + max(asked, RETRY_AFTER)
        elif self.is_address and self.has_ads and not isinstance(error, RemoteError | WrongKey):
            remedy = Remedy.IMPORT
        self.lease.release(
            outcome=str(error), remedy=remedy, question=question, due_at=due_at, answers=self.answers
        )


def _was_off(source: Source, days: Period) -> bool:
    """Whether each of its budgets was off until today, as far as the last pull and our own writes tell."""
    holders = load_accounts_and_holders(source.campaign_id)[1]
    own = [each for each in holders if account_key(each.place) == source.ad_account]
    return bool(own) and all(each.delivery.is_off or (each.resumed_on or 0) > days.last for each in own)


def _progress_of(client: Client) -> float:
    """Return a share that only approaches the start of planning, since the pages are not counted."""
    return 0.8 * client.calls / (client.calls + 8)


def _covered(source: Source) -> date | None:
    """Return the last day that was pulled, or None if the results have been undone and must come again."""
    if source.ad_account:
        is_stored = source.account.id in {
            bare_account_id(ad.account_id) for ad in load_ads(source.campaign_id)
        }
    else:
        is_stored = bool(load_results(source.campaign).sales)
    return source.covers_until if is_stored else None
