"""Pulling one source. It stores all of what it found, or only why it could not."""

import logging
import threading
from datetime import date, timedelta
from functools import partial
from math import inf
from typing import Any

from app import formats
from app.connectors.connector import AccessEnded, Connector, Throttled
from app.connectors.http import RemoteError, Unavailable
from app.connectors.pulling import pull
from app.features.imports.service import examine_files, store_import
from app.features.results.service.recording import record_results
from app.features.sources.service.connections import using
from app.features.sources.service.schedule import (
    Lease,
    LeaseLost,
    Report,
    leasing,
    next_morning,
)
from app.features.sources.service.sources import answers_of, file_at
from app.features.sources.service.writing import finished_update_id, settle
from app.ingest.files import unpack
from app.ingest.merging import Batch, Merge, RateQuestion
from app.ingest.overlaps import Overlap
from app.jobs import MAX_ATTEMPTS, OUR_FAULT
from app.records.ads import bare_account_id
from app.records.errors import Conflict, Question, Refusal
from app.records.results import Period
from app.records.sources import OpenQuestion, Selection
from app.store.ads import load_ads
from app.store.database import db, transaction, utc_now
from app.store.encryption import WrongKey, decrypt
from app.store.sources import Connection, Remedy, Source, find_source

MORNING_HOUR = 6  # the platforms need about three hours to finish counting a day
FIRST_DAYS = 90
RETRY_AFTER = timedelta(hours=1)
CALLS_WORTH_KEEPING = 20  # a pull that has made fewer simply starts again after a long rate limit
PATIENCE_SECONDS = 3_600  # for all of one pull's long rate limits
AUTHOR = "Sync"
NOTHING_NEW = "Nothing new."

# Many pulls wait on HTTP at once, but reading and planning take a core and much memory.
_computing = threading.Lock()
# A pull that waits keeps its worker, and most of those must stay free for other teams.
_sitting_out = threading.BoundedSemaphore(3)

log = logging.getLogger(__name__)


def sync_source(source_id: int, job_id: str | None = None, report: Report = lambda *_: None) -> bool:
    """Whether it was pulled with success. Does nothing unless it is due and nobody else is pulling it."""
    with leasing(Source, source_id, job_id) as lease:
        if lease and (source := find_source(source_id)):
            return _Sync(source, lease, report).run()
    return False


class _Sync:
    def __init__(self, source: Source, lease: Lease, report: Report) -> None:
        self.source, self.lease, self.report = source, lease, report
        self.name, self.time_zone, self.answers = source.name, source.time_zone, source.answers
        self.is_address, self.seconds_waited = source.address is not None, 0.0

    def run(self) -> bool:
        source = self.source
        try:
            if source.attempts > MAX_ATTEMPTS:
                raise RemoteError(f"The pull was interrupted {MAX_ATTEMPTS} times. It may be too large.")
            if source.connection and source.selection:
                self._pull_account(source.connection, source.selection, _covered(source))
            else:
                self._pull_address(decrypt(str(source.address)))
        except LeaseLost:
            raise
        except Exception as error:
            db.session.rollback()
            self.lease.release(**self._failure(error))
            return False
        return True

    def _pull_address(self, url: str) -> None:
        self.report(0.1, "Fetching the file")
        self.lease.keep()
        file = file_at(url, self.name)
        self.report(0.5, "Reading the file")
        with _computing:
            campaign, answers = self._still_there().campaign, answers_of(self.answers)
            files = examine_files(campaign, unpack([file]), answers)
            self.report(0.8, "Making the plan")
            with transaction():
                outcome = store_import(campaign, AUTHOR, files, answers)
                last_day = outcome.span.end if outcome.span and outcome.span.dated else None
                self._succeed(f"{outcome.summary()}." if outcome.change else NOTHING_NEW, last_day)

    def _pull_account(self, connection: Connection, selection: Selection, covered: date | None) -> None:
        def before_call() -> None:
            self.lease.keep()
            self.report(0.8 * _share_read(connector), f"Reading from {connector.name}")

        update_id = finished_update_id(self.source.campaign)
        with using(connection, before_call) as connector:
            connector.sit_out = partial(self._sit_out, connector)
            last = selection.account.today() - timedelta(1)  # today's figures are only a part of a day
            days = connector.restated_days if covered else FIRST_DAYS
            first = min(covered or last, last) - timedelta(days - 1)
            budgets = connector.budgets(selection.account, selection.campaign_ids)
            results = pull(connector, selection, budgets, Period.of_days(first, last))
        self.report(0.8, "Making the plan")
        with _computing:
            source = self._still_there()
            settle(source, update_id, budgets)
            with transaction():
                found = NOTHING_NEW if covered else f"No results in the last {FIRST_DAYS} days."
                if len(results):
                    batches, answers = [Batch(results)], answers_of(self.answers)
                    merge, change = record_results(source.campaign, AUTHOR, batches, answers, self._describe)
                    found = f"{_summary(merge)}." if change else NOTHING_NEW
                self._succeed(found, last)

    def _sit_out(self, connector: Connector, limit: Throttled) -> bool:
        """A large account needs more calls than a limit allows, so starting again would never finish."""
        seconds = limit.wait or inf
        self.seconds_waited += seconds
        is_worth_it = connector.calls >= CALLS_WORTH_KEEPING and self.seconds_waited <= PATIENCE_SECONDS
        if not (is_worth_it and _sitting_out.acquire(blocking=False)):
            return False
        try:
            self.report(0.8 * _share_read(connector), str(limit))
            self.lease.sleep(seconds)
        finally:
            _sitting_out.release()
        return True

    def _describe(self, merge: Merge) -> str:
        return f"Pulled from “{self.name}”: {_summary(merge)}"

    def _still_there(self) -> Source:
        self.lease.keep()
        if source := find_source(self.lease.row_id):
            return source
        raise LeaseLost

    def _succeed(self, outcome: str, covers_until: date | None) -> None:
        """In the transaction that stores the results, so that a source removed meanwhile stores none."""
        # What was left out comes again tomorrow. Any other answer is remembered, or was for this once.
        answers = {"overlap": Overlap.KEEP} if self.answers.get("overlap") == Overlap.KEEP else {}
        self.lease.release(
            outcome=outcome,
            remedy=None,
            question=None,
            answers=answers,
            synced_at=utc_now(),
            covers_until=covers_until,
            due_at=next_morning(MORNING_HOUR, self.time_zone),
        )

    def _failure(self, error: Exception) -> dict[str, Any]:
        remedy, question, message = self._remedy(error), _question(error), str(error)
        if not isinstance(error, Refusal):
            log.error("Source %d could not be pulled", self.lease.row_id, exc_info=error)
            message = OUR_FAULT
        due_at = next_morning(MORNING_HOUR, self.time_zone)
        if remedy is Remedy.WAIT:
            asked = timedelta(seconds=min(getattr(error, "wait", None) or 0, 86_400))
            due_at = utc_now() + max(asked, RETRY_AFTER)
        return {"outcome": message, "remedy": remedy, "question": question, "due_at": due_at}

    def _remedy(self, error: Exception) -> Remedy:
        if _question(error):
            return Remedy.ANSWER
        if isinstance(error, AccessEnded):
            return Remedy.RECONNECT
        if isinstance(error, Unavailable | Conflict) or not isinstance(error, Refusal):
            return Remedy.WAIT
        is_unreadable = self.is_address and not isinstance(error, RemoteError | WrongKey)
        return Remedy.IMPORT if is_unreadable else Remedy.CHECK


def _share_read(connector: Connector) -> float:
    """How many pages there are is not known, so this only approaches 1."""
    return connector.calls / (connector.calls + 8)


def _covered(source: Source) -> date | None:
    """None also if its results have been undone, so that they are pulled from the beginning again."""
    account_id = source.on_platform()[1].account.id
    is_stored = any(bare_account_id(ad.account_id) == account_id for ad in load_ads(source.campaign_id))
    return source.covers_until if is_stored else None


def _question(error: Exception) -> OpenQuestion | None:
    if isinstance(error, RateQuestion):
        return OpenQuestion("rates", {}, error.currency)
    if isinstance(error, Question) and error.choices and error.field in ("overlap", "identity"):
        return OpenQuestion(error.field, error.choices)
    return None


def _summary(merge: Merge) -> str:
    counts = {
        "new result": merge.added,
        "restated result": merge.updated,
        "new budget": len(merge.budget_changes),
    }
    return (
        ", ".join(formats.count(count, noun) for noun, count in counts.items() if count)
        or "Names or statuses"
    )
