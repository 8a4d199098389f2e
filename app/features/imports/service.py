"""Importing files: they are examined once, then previewed, then stored as one change.

An upload keeps its files until the preview is confirmed, and with them what they were read as, so that they
are only read again when an answer changes. Large ones are read and stored by jobs.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from functools import cached_property
from hashlib import sha256
from pathlib import PurePath
from typing import Any

import msgspec
import numpy as np
from werkzeug.datastructures import FileStorage

from app import formats
from app.features.campaigns.service import Edit, changing, creating
from app.features.results.service import merged_into, record
from app.ingest.answers import ImportAnswers
from app.ingest.files import File, against_history, batches_in, examine_each, settle_together, unpack
from app.ingest.merging import Merge, merge_batches
from app.jobs import Pool, job, periodic, report_progress
from app.planner.phrases import LEVEL_NOUNS
from app.planner.settings import natural_level, suggest_settings, with_implied
from app.readers.reading import TRUST_ROWS, Answers, Habit, Meaning, Reading
from app.records.ads import Ad, Level, level_of
from app.records.arrays import decode_array, encode_array
from app.records.errors import Conflict, Gone, Refusal
from app.records.results import METRICS, Metric, Period, Results
from app.records.settings import Goal, Settings
from app.store import imports as store
from app.store.campaigns import MAX_NAME_LENGTH, Campaign, Kind
from app.store.database import delete_rows, transaction
from app.store.imports import AlreadyImported, Upload, check_quota, load_layouts, lock_upload, save_layout
from app.store.results import load_results, periods_with_results
from app.store.sources import retry_unread_sheets
from app.store.tables import pack

NO_ANSWERS = ImportAnswers()
_LONGEST_FILENAME = 80  # in the history
_PLAIN_NOUNS = ("purchases", "leads", "orders", "installs", "successes", "results", "sales")


@dataclass(frozen=True)
class NewCampaign:
    """The campaign that files are to start. They suggest whatever is left out."""

    team_id: int
    name: str = ""
    time_zone: str = "UTC"
    settings: Mapping[str, Any] = field(default_factory=dict)  # some fields of `Settings`


@dataclass(frozen=True, eq=False)
class Import:
    """What an import does, or would do."""

    files: Sequence[Reading]
    merge: Merge
    change: int | None = None  # its number in the history, once it is stored

    @property
    def imported(self) -> list[Reading]:
        return [file for file in self.files if not file.skipped]

    @cached_property
    def results(self) -> Results:
        """The files' own, in the campaign's currency. A day that several of them hold counts once."""
        incoming = self.merge.incoming
        return incoming[0] if len(incoming) == 1 else self.merge.results.only(self.merge.reported)

    @cached_property
    def totals(self) -> dict[Metric, float]:
        held = {metric for results in self.merge.incoming for metric in results.metrics}
        return {metric: float(np.nansum(self.results.column(metric))) for metric in METRICS if metric in held}

    @property
    def span(self) -> Period | None:
        periods = self.results.periods
        if self.imported[0].undated or not periods:
            return None
        return replace(periods[0], last=max(period.last for period in periods))

    @property
    def noun(self) -> str:
        return noun_of(ad for results in self.merge.incoming for ad in results.ads)

    @property
    def warnings(self) -> list[str]:
        held = sum(map(len, self.merge.incoming)) - self.merge.skipped
        if len(self.imported) == 1 or not (twice := held - len(self.results)):
            return self.remarks("warnings")
        repeated = (
            f"More than one file has {formats.count(twice, 'result')} for the same ad and period. "
            "They are not added up: the newer file counts."
        )
        return [*self.remarks("warnings"), repeated]

    def remarks(self, kind: str) -> list[str]:
        """The readings' `notes`, `confirmations` or `warnings`, with the files' names unless all agree."""
        said: dict[str, list[str]] = {}
        for file in self.imported:
            for remark in getattr(file, kind):
                said.setdefault(remark, []).append(file.name)
        skipped = [file.skipped for file in self.files if file.skipped and kind == "notes"]
        return skipped + [
            remark if len(names) >= len(self.imported) else f"{_some_of(names)}: {remark}"
            for remark, names in said.items()
        ]

    def summary(self, locale: str = formats.ENGLISH) -> str:
        """Such as "168 rows, 12 ads, 18–31 Dec 2026, €5,600.00, 212 purchases"."""
        totals, currency = self.totals, self.merge.currency
        ads = len(self.results.ads if len(self.imported) == 1 else np.unique(self.results.ad_index))
        parts = [
            formats.count(sum(reading.rows for reading in self.imported), "row", locale),
            formats.count(ads, self.noun, locale),
        ]
        if self.span:
            parts.append(formats.period(self.span, year=True))
        if (spend := totals.get(Metric.SPEND)) is not None:
            spent = f"{formats.number(spend, locale)} spent"
            parts.append(formats.money(spend, currency, locale) if currency else spent)
        if counted := next((each for each in (Metric.CONVERSIONS, Metric.CLICKS) if each in totals), None):
            headers = [reading.header_of(Meaning(counted)).casefold() for reading in self.imported]
            nouns = (noun for noun in _PLAIN_NOUNS if all(noun in header for header in headers))
            parts.append(f"{formats.number(totals[counted], locale)} {next(nouns, counted.value)}")
        return ", ".join(parts)

    @property
    def history_line(self) -> str:
        names = [
            f"“{file.name[-_LONGEST_FILENAME:]}”" if file.name else "a pasted table" for file in self.imported
        ]
        return f"Imported {_some_of(names)}: {self.summary()}"

    @property
    def suggested_name(self) -> str:
        """The platform campaign's if there is just one, else the channel's or the first file's."""
        ads = self.results.ads
        campaigns, channels = {ad.campaign for ad in ads}, {ad.channel for ad in ads}
        names = (
            campaigns.pop() if len(campaigns) == 1 else "",
            f"{' and '.join(sorted(channels))} ads" if len(channels) <= 2 and all(channels) else "",
            PurePath(self.imported[0].name).stem.replace("_", " "),
        )
        return next(filter(None, names), "My ads")[:MAX_NAME_LENGTH]


def noun_of(ads: Iterable[Ad]) -> str:
    """What to call them: in a report on whole groups or platform campaigns, those stand as the ads."""
    levels = set(map(level_of, ads))
    return LEVEL_NOUNS[levels.pop() if len(levels) == 1 else Level.AD]


def _some_of(names: Sequence[str]) -> str:
    return " and ".join(names) if len(names) <= 2 else f"{names[0]} and {len(names) - 1} other files"


def examine_files(
    campaign: Campaign | None,
    files: list[File],
    answers: ImportAnswers = NO_ANSWERS,
    *,
    goal: Goal | None = None,
    progress: Callable[[float, str], None] = report_progress,
) -> list[Reading]:
    """Read the files, which uses them up. Without a campaign, they are to start one with `goal`."""
    goal = campaign.settings.goal if campaign else goal
    habits = _habits(campaign) if campaign and not answers.afresh else {}
    needs = (goal.success, goal.cost) if goal else ()
    currency = campaign.settings.currency if campaign and campaign.settings.goal.is_money else ""
    examined = examine_each(files, answers, habits, needs, progress, currency)
    # Undated results may stand in period 1 where they are a test's counts, and there are no others yet.
    if campaign is None:
        is_first = not any(column.meaning is Meaning.SPEND for file in examined for column in file.columns)
    else:
        is_first = not campaign.settings.cadence.is_dated and not periods_with_results(campaign)
        _ask_about_history(campaign, examined, answers)
    settle_together(examined, answers, may_be_undated=is_first)
    return examined


def _ask_about_history(campaign: Campaign, files: Sequence[Reading], answers: ImportAnswers) -> None:
    files = [file for file in files if not (file.obstacles or answers.for_file(file.name).trust_rows)]
    stored = load_results(campaign) if files else Results.empty()
    for file in files:
        if finding := against_history(stored, file, campaign.settings.currency):
            file.ask(f"The file does not fit the stored results. {finding}", "trust_rows", TRUST_ROWS)


def preview_import(
    campaign: Campaign | None, files: Sequence[Reading], answers: ImportAnswers, currency: str = ""
) -> Import:
    """What importing would do. Without a campaign, it is the preview of a new one in `currency`."""
    batches = batches_in(files, answers)
    if campaign is None:
        return Import(files, merge_batches(Results.empty(), batches, answers, currency, today=date.today()))
    return Import(files, merged_into(campaign, load_results(campaign), batches, answers))


@transaction()
def store_import(campaign: Campaign, author: str, files: Sequence[Reading], answers: ImportAnswers) -> Import:
    """All or nothing. Files that change nothing leave no trace, so sending them twice is safe."""
    with changing(campaign, author, Kind.IMPORT) as edit:
        merge = _record(edit, files, answers)
    remember(campaign, files, edit.number)
    return Import(files, merge, edit.number)


@transaction()
def start_campaign(
    new: NewCampaign, author: str, files: Sequence[Reading], answers: ImportAnswers
) -> Campaign:
    """Create a campaign whose first change is the import, so that it can be undone like any other."""
    suggested = preview_import(None, files, answers, new.settings.get("currency", ""))
    name, settings = new.name or suggested.suggested_name, _settings_for(suggested.merge, new.settings)
    del suggested  # a large import's memory is needed for storing and planning
    with creating(new.team_id, author, name, settings, new.time_zone, kind=Kind.IMPORT) as edit:
        _record(edit, files, answers)
    remember(edit.campaign, files, edit.number)
    return edit.campaign


def _record(edit: Edit, files: Sequence[Reading], answers: ImportAnswers) -> Merge:
    report_progress(0.15, "Matching the ads")
    merge = record(edit, batches_in(files, answers), answers)
    edit.summary = Import(files, merge).history_line
    report_progress(0.45, "Making the plan and storing the results")
    return merge


def _settings_for(merge: Merge, chosen: Mapping[str, Any]) -> Settings:
    suggested = suggest_settings(merge.results, merge.currency or Settings.currency)
    goal = chosen.get("goal", suggested.goal)
    if "budget" not in chosen and goal.cost is not suggested.goal.cost:
        raise Refusal("That goal needs a budget.", "budget")
    natural = {"level": natural_level(merge.results, goal), "budget_is_guessed": "budget" not in chosen}
    return replace(suggested, **with_implied(natural | dict(chosen)))


def _habits(campaign: Campaign) -> dict[str, Habit]:
    return msgspec.convert(load_layouts(campaign), dict[str, Habit])


def remember(campaign: Campaign, files: Sequence[Reading], change: int | None) -> None:
    """Keep the files' habits. Without a change to be undone with, only those with a new choice are kept."""
    known = _habits(campaign) if change is None else {}
    habits = {file.signature: file.habits for file in files if not file.skipped}
    for signature, habit in habits.items():
        if signature not in known or habit != replace(known[signature], latest_day=habit.latest_day):
            save_layout(campaign, signature, msgspec.to_builtins(habit), change)


# More than these would keep a request waiting for over three seconds or so, and is left to a job.
MOST_BYTES_AT_ONCE = 50_000_000  # unpacked
MOST_RESULTS_AT_ONCE = 200_000
_FORMAT = 3  # of kept readings. Raise it when their meaning changes, so that files are read again


def files_sent(uploads: Iterable[FileStorage], text: str) -> list[File]:
    """Unpack the uploaded files. Without any, the pasted text is the one file."""
    files = unpack(File.read(each.stream, each.filename) for each in uploads)
    return files or unpack([File(text.encode())])


def keep_files(team_id: int, campaign: Campaign | None, files: list[File]) -> Upload:
    """Keep the files, and read them unless that is work for a job. What no answer could mend is refused."""
    check_quota(team_id)
    if not any(file.content or file.name for file in files):
        raise Refusal("Choose a file, or paste a table.")
    packed = [(file.name, pack(file.content)) for file in files]
    readings = _packed_readings(campaign, files, NO_ANSWERS) if _is_quick(files) else None
    check_quota(team_id, adding=sum(len(content) for _, content in packed) + len(readings or b""))
    with transaction():
        upload = store.add_upload(team_id, campaign.id if campaign else None, packed)
        store.save_readings(upload, readings)
    return upload


def answers_to(upload: Upload) -> ImportAnswers:
    return msgspec.convert(upload.choices, ImportAnswers)


def fingerprint(answers: ImportAnswers) -> str:
    """A preview carries it, to tell when another tab or a teammate has changed the answers since."""
    return sha256(msgspec.json.encode(answers)).hexdigest()[:16]


def answer(upload: Upload, answers: ImportAnswers) -> None:
    """Keep the answers, and read the files again if they bear on that, unless it is work for a job."""
    old, new = ((each.over(Answers()), each.files, each.afresh) for each in (answers_to(upload), answers))
    files = [] if old == new else files_of(upload)
    readings = _packed_readings(upload.campaign, files, answers) if files and _is_quick(files) else None
    with transaction():
        lock_upload(upload)
        upload.choices = msgspec.to_builtins(answers)
        if old != new:
            store.save_readings(upload, readings)


@job(Pool.COMPUTING)
def read_upload(upload_id: str) -> None:
    """Read an upload that has no readings. What a changed answer makes unreadable is kept, to be mended."""
    upload = _upload(upload_id)
    answers = answers_to(upload)
    try:
        readings = _packed_readings(upload.campaign, files_of(upload), answers, answers == NO_ANSWERS)
    except Refusal:
        discard(upload)
        raise
    with transaction():
        lock_upload(upload)
        if answers == answers_to(upload):
            store.save_readings(upload, readings)


def examined_files(upload: Upload) -> list[Reading] | None:
    """What the upload's files were read as. None until this version has read them."""
    with suppress(msgspec.DecodeError):
        kept = store.load_readings(upload) or b""
        version, files = msgspec.msgpack.decode(kept, type=tuple[int, list[Reading]], dec_hook=decode_array)
        return files if version == _FORMAT else None
    return None


def files_of(upload: Upload) -> list[File]:
    return [File(content, name) for name, content in store.load_files(upload)]


def confirm(
    upload: Upload, author: str, new: NewCampaign | None, files: Sequence[Reading], locale: str
) -> str | None:
    """Import the files as they were previewed, and return what to tell the user, if anything."""
    answers, campaign, message = answers_to(upload), upload.campaign, None
    with suppress(AlreadyImported), transaction():
        if campaign:
            outcome = store_import(campaign, author, files, answers)
            retry_unread_sheets(campaign)
            summary = outcome.summary(locale)
            message = f"Imported {summary}." if outcome.change else "There was nothing new to import."
        else:
            assert new
            campaign = start_campaign(new, author, files, answers)
        lock_upload(upload)
        store.close_upload(upload, campaign)
        return message
    return None


def is_quick_to_store(files: Sequence[Reading]) -> bool:
    return sum(len(file.results) for file in files) <= MOST_RESULTS_AT_ONCE


@job(Pool.COMPUTING)
def store_upload(upload_id: str, seen: str, author: str, new_as_json: str, locale: str) -> str | None:
    """Do the work of `confirm` for large files. `seen` is the preview's fingerprint."""
    if (upload := _upload(upload_id)).is_imported:
        return None
    report_progress(0.05, "Opening the figures")
    if seen != fingerprint(answers_to(upload)) or (files := examined_files(upload)) is None:
        raise Conflict("An answer was changed meanwhile. Look at the preview again.")
    if new := msgspec.json.decode(new_as_json, type=NewCampaign | None):
        settings = msgspec.convert(new.settings, Settings)  # which gives each of the chosen its type again
        new = replace(new, settings={name: getattr(settings, name) for name in new.settings})
    return confirm(upload, author, new, files, locale)


@periodic(timedelta(hours=1))
@transaction()
def discard_old_uploads() -> None:
    delete_rows(Upload, Upload.created_at < store.oldest_kept())


@transaction()
def discard(upload: Upload) -> None:
    delete_rows(Upload, id=upload.id, is_imported=False)


def _upload(upload_id: str) -> Upload:
    if upload := store.find_upload(upload_id):
        return upload
    raise Gone("The upload has been cancelled.")


def _is_quick(files: Sequence[File]) -> bool:
    return sum(file.unpacked_size for file in files) <= MOST_BYTES_AT_ONCE


def _packed_readings(
    campaign: Campaign | None, files: list[File], answers: ImportAnswers, refuses: bool = True
) -> bytes:
    examined = examine_files(campaign, files, answers)
    for file in examined:
        if refuses and file.is_refused and not file.columns:  # nothing is left to choose
            file.check(named=len(examined) > 1)
    return pack(msgspec.msgpack.encode((_FORMAT, examined), enc_hook=encode_array))
