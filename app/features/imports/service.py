"""Importing files: they are examined once, then previewed, then stored as one change.

An upload keeps its files until the preview is confirmed, and with them what they were read as, so that they
are only read again when an answer changes. Large ones are read and stored by jobs.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta
from decimal import Decimal
from functools import cached_property
from hashlib import sha256
from pathlib import PurePath
from typing import Any

import msgspec
import numpy as np

from app import formats
from app.features.campaigns.service.settings import creating, starting_settings
from app.features.results.service.recording import preview_results, record, record_results
from app.ingest.answers import ImportAnswers
from app.ingest.files import (
    Examined,
    File,
    Obstacle,
    Progress,
    against_history,
    asking_for_periods,
    batches_of,
    examine,
    no_progress,
    oldest_first,
    readings_of,
    skipping_empty,
)
from app.ingest.merging import Batch, Merge
from app.jobs import Pool, job, periodic, report_progress
from app.planner.phrases import LEVEL_NOUNS
from app.planner.settings import natural_level, suggest_settings
from app.readers.reading import TRUST_ROWS, Answers, Habit, Meaning, Reading
from app.records.ads import Ad, BudgetKind, Level, accounts_of, level_of
from app.records.arrays import decode_array, encode_array
from app.records.errors import Conflict, Gone, Refusal
from app.records.results import METRICS, Metric, Period, Results
from app.records.settings import Goal, Settings
from app.store import imports as store
from app.store.campaigns import MAX_NAME_LENGTH, Campaign, Kind, find_campaign
from app.store.database import transaction
from app.store.imports import Upload, check_quota, load_layouts, save_layout
from app.store.results import load_results, periods_with_results
from app.store.sources import retry_unread_sheets
from app.store.tables import pack

NO_ANSWERS = ImportAnswers()
_MATCHING, _PLANNING = (0.15, "Matching the ads"), (0.45, "Making the plan and storing the results")
_LONGEST_FILENAME = 80  # in the history
_PLAIN_NOUNS = ("purchases", "leads", "orders", "installs", "successes", "results", "sales")


@dataclass(frozen=True)
class NewCampaign:
    """What is left out is suggested by the files."""

    team_id: int
    name: str = ""
    time_zone: str = "UTC"
    settings: Mapping[str, Any] = field(default_factory=dict)  # some fields of `Settings`


@dataclass(frozen=True, eq=False)
class Import:
    """What an import does, or would do."""

    files: Sequence[Examined]
    merge: Merge
    change: int | None = None  # its number in the history, once it is stored

    @property
    def readings(self) -> list[Reading]:
        return readings_of(self.files)

    @property
    def imported(self) -> list[Examined]:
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
        if self.readings[0].undated or not periods:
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
            for remark in getattr(file.reading, kind):
                said.setdefault(remark, []).append(file.name)
        skipped = [file.skipped for file in self.files if file.skipped and kind == "notes"]
        return skipped + [
            remark if len(names) >= len(self.imported) else f"{_some_of(names)}: {remark}"
            for remark, names in said.items()
        ]

    def budget_changes(self, locale: str) -> list[tuple[str, ...]]:
        """Each budget's title, and its amount before and after in its own currency. Unknown is empty."""
        changes, found = self.merge.budget_changes, []
        accounts = accounts_of([holder.place for holder, _, _ in changes], self.merge.results.accounts)
        for (holder, *amounts), account in zip(changes, accounts, strict=True):
            currency = (account and account.currency) or self.merge.currency
            kind = "Lifetime budget" if holder.kind is BudgetKind.LIFETIME else "Budget"
            title = f"{kind} of {holder.place.name}"
            if holder.kind is BudgetKind.SHARED and holder.budget_name:
                title = f"Shared budget {holder.budget_name}"
            found.append(
                (title, *("" if each is None else _amount(each, currency, locale) for each in amounts))
            )
        return list(dict.fromkeys(found))

    def summary(self, locale: str = formats.ENGLISH) -> str:
        """Such as "168 rows, 12 ads, 18–31 Dec 2026, €5,600.00, 212 purchases"."""
        totals, currency = self.totals, self.merge.currency
        ads = len(self.results.ads if len(self.imported) == 1 else np.unique(self.results.ad_index))
        parts = [
            formats.count(sum(reading.rows for reading in self.readings), "row", locale),
            formats.count(ads, self.noun, locale),
        ]
        if self.span:
            parts.append(formats.period(self.span, year=True))
        if (spend := totals.get(Metric.SPEND)) is not None:
            parts.append(_amount(spend, currency, locale) + ("" if currency else " spent"))
        if counted := next((each for each in (Metric.CONVERSIONS, Metric.CLICKS) if each in totals), None):
            headers = [reading.header_of(Meaning(counted)).casefold() for reading in self.readings]
            nouns = (noun for noun in _PLAIN_NOUNS if all(noun in header for header in headers))
            parts.append(f"{formats.number(totals[counted], locale)} {next(nouns, counted.value)}")
        return ", ".join(parts)

    def message(self, locale: str) -> str:
        return f"Imported {self.summary(locale)}." if self.change else "There was nothing new to import."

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


def _amount(value: float | Decimal, currency: str, locale: str) -> str:
    return formats.money(value, currency, locale) if currency else formats.number(value, locale)


def _some_of(names: Sequence[str]) -> str:
    return " and ".join(names) if len(names) <= 2 else f"{names[0]} and {len(names) - 1} other files"


def examine_files(
    campaign: Campaign | None,
    files: list[File],
    answers: ImportAnswers = NO_ANSWERS,
    *,
    afresh: bool = False,
    goal: Goal | None = None,
    progress: Progress = no_progress,
) -> list[Examined]:
    """The slow part. It uses up `files`, and stores nothing.

    `afresh` leaves aside what the campaign remembers. Without one, the files are to start one with `goal`.
    """
    goal = campaign.settings.goal if campaign else goal
    habits = _habits(campaign) if campaign and not afresh else {}
    needs = (goal.success, goal.cost) if goal else ()
    currency = campaign.settings.currency if campaign and campaign.settings.goal.is_money else ""
    trusted = [file.answers.over(answers).trust_rows for file in files]
    examined = skipping_empty(examine(files, answers, habits, needs, progress, currency))
    if campaign and not all(trusted):
        stored = load_results(campaign)
        for at, file in enumerate(examined):
            if (
                file.reading
                and not trusted[at]
                and (finding := against_history(stored, file.reading, campaign.settings.currency))
            ):
                examined[at] = file.asking(
                    Obstacle(f"The file does not fit the stored results. {finding}", "trust_rows", TRUST_ROWS)
                )
    return examined if _goes_without_a_period(campaign, examined) else asking_for_periods(examined)


def preview_import(campaign: Campaign | None, files: Sequence[Examined], answers: ImportAnswers) -> Import:
    """Stores nothing. Without a campaign, it is the preview of a new one."""
    return Import(files, preview_results(campaign, batches_in(files, answers), answers))


def store_import(
    campaign: Campaign, author: str, files: Sequence[Examined], answers: ImportAnswers
) -> Import:
    """All or nothing. Files that change nothing leave no trace, so sending them twice is safe."""
    batches = batches_in(files, answers)
    report_progress(*_MATCHING)

    def describe(merge: Merge) -> str:
        report_progress(*_PLANNING)
        return Import(files, merge).history_line

    with transaction():
        recorded = record_results(campaign, author, batches, answers, describe)
        remember(campaign, files, recorded.change)
    return Import(files, recorded.merge, recorded.change)


def start_campaign(
    new: NewCampaign, author: str, files: Sequence[Examined], answers: ImportAnswers
) -> Campaign:
    """A campaign whose first change is the import, so that it can be undone like any other."""
    batches = batches_in(files, answers)
    report_progress(*_MATCHING)
    suggested = Import(files, preview_results(None, batches, answers, new.settings.get("currency", "")))
    name, settings = new.name or suggested.suggested_name, _settings_for(suggested.merge, new.settings)
    del suggested  # a large import's memory is needed for storing and planning
    with transaction():
        with creating(new.team_id, author, name, settings, new.time_zone, kind=Kind.IMPORT) as edit:
            edit.summary = Import(files, record(edit, batches, answers)).history_line
            report_progress(*_PLANNING)
        remember(edit.campaign, files, edit.number)
    return edit.campaign


def batches_in(files: Sequence[Examined], answers: ImportAnswers) -> list[Batch]:
    return batches_of(oldest_first(files, answers.newer))


def _settings_for(merge: Merge, chosen: Mapping[str, Any]) -> Settings:
    suggested = suggest_settings(merge.results, merge.currency or Settings.currency)
    goal = chosen.get("goal", suggested.goal)
    if "budget" not in chosen and goal.cost is not suggested.goal.cost:
        raise Refusal("That goal needs a budget.", "budget")
    defaults = {name: getattr(suggested, name) for name in ("goal", "budget", "currency", "cadence")}
    defaults["budget_is_guessed"] = "budget" not in chosen
    return starting_settings(**{**defaults, "level": natural_level(merge.results, goal), **chosen})


def _goes_without_a_period(campaign: Campaign | None, files: Sequence[Examined]) -> bool:
    """Whether undated files may stand as period 1, as when a test's counts start a campaign."""
    if not all(file.undated for file in files if not file.skipped):
        return False
    if campaign is None:
        return not any(column.meaning is Meaning.SPEND for file in files for column in file.columns)
    return not campaign.settings.cadence.is_dated and not periods_with_results(campaign)


def _habits(campaign: Campaign) -> dict[str, Habit]:
    return msgspec.convert(load_layouts(campaign), dict[str, Habit])


def remember(campaign: Campaign, files: Sequence[Examined], change: int | None) -> None:
    """Keep the files' habits. Without a change to be undone with, only those with a new choice are kept."""
    known = _habits(campaign) if change is None else {}
    for signature, habit in {each.signature: each.habits for each in readings_of(files)}.items():
        if signature not in known or habit != replace(known[signature], latest_day=habit.latest_day):
            save_layout(campaign, signature, msgspec.to_builtins(habit), change)


# More than these would keep a request waiting for over three seconds or so, and is left to a job.
MOST_BYTES_AT_ONCE = 50_000_000  # unpacked
MOST_RESULTS_AT_ONCE = 200_000


@dataclass(frozen=True)
class Choices:
    """What the user has said in the preview."""

    answers: ImportAnswers = NO_ANSWERS  # for all the files
    own: dict[int, ImportAnswers] = field(default_factory=dict)  # for one file, by its position
    is_fresh: bool = False  # what the campaign remembers is left aside

    @property
    def for_reading(self) -> tuple[object, ...]:
        return self.answers.over(Answers()), self.own, self.is_fresh

    @property
    def fingerprint(self) -> str:
        """A preview carries it, to tell when another tab or a teammate has changed the choices since."""
        return sha256(msgspec.json.encode(self)).hexdigest()[:16]


@dataclass(frozen=True)
class Confirmation:
    author: str
    new_campaign: NewCampaign | None = None


class AlreadyImported(Conflict):
    """The same confirmation came twice."""


def keep_files(team_id: int, campaign: Campaign | None, files: list[File]) -> Upload:
    """Reads them too, unless that is work for a job. Files that no answer could mend are not kept."""
    check_quota(team_id)
    if not any(file.content or file.name for file in files):
        raise Refusal("Choose a file, or paste a table.")
    packed = [(file.name, pack(file.content)) for file in files]
    readings = _packed_readings(campaign, files, Choices()) if _is_quick(files) else None
    check_quota(team_id, adding=sum(len(content) for _, content in packed) + len(readings or b""))
    with transaction():
        upload = store.add_upload(team_id, campaign.id if campaign else None, packed)
        store.save_readings(upload, readings)
    return upload


def choices_of(upload: Upload) -> Choices:
    return msgspec.convert(upload.choices, Choices, str_keys=True)


def choose(upload: Upload, choices: Choices) -> None:
    """Reads the files again if the choices bear on that, unless that is work for a job."""
    is_read_alike = choices.for_reading == choices_of(upload).for_reading
    files = [] if is_read_alike else _files_of(upload, choices)
    readings = _packed_readings(_campaign_of(upload), files, choices) if files and _is_quick(files) else None
    with transaction():
        _lock(upload)
        upload.choices = msgspec.to_builtins(choices)
        if not is_read_alike:
            store.save_readings(upload, readings)


@job(Pool.COMPUTING)
def read_upload(upload_id: str) -> None:
    """Read an upload of which `examined_files` has no reading yet."""
    upload = _upload(upload_id)
    choices = choices_of(upload)
    try:
        readings = _packed_readings(_campaign_of(upload), _files_of(upload, choices), choices)
    except Refusal:
        discard(upload)
        raise
    with transaction():
        _lock(upload)
        if choices == choices_of(upload):
            store.save_readings(upload, readings)


def examined_files(upload: Upload) -> list[Examined] | None:
    """What the upload's files were read as. None until this version of the reader has read them."""
    with suppress(msgspec.DecodeError):
        return msgspec.msgpack.decode(
            store.load_readings(upload) or b"", type=list[Examined], dec_hook=decode_array
        )
    return None


def pasted_text(upload: Upload) -> str:
    return store.load_files(upload)[0][1].decode(errors="replace")


def confirm(upload: Upload, confirmation: Confirmation, files: Sequence[Examined], locale: str) -> str | None:
    """Import the files as they were previewed, and return what to tell the user, if anything."""
    author, answers = confirmation.author, choices_of(upload).answers
    campaign, message = _campaign_of(upload), None
    with suppress(AlreadyImported), transaction():
        if campaign:
            outcome = store_import(campaign, author, files, answers)
            retry_unread_sheets(campaign)
        else:
            assert confirmation.new_campaign
            campaign, outcome = start_campaign(confirmation.new_campaign, author, files, answers), None
        _lock(upload)
        store.close_upload(upload, campaign)
        message = outcome.message(locale) if outcome else None
    return message


def is_quick_to_store(files: Sequence[Examined]) -> bool:
    return sum(len(reading.results) for reading in readings_of(files)) <= MOST_RESULTS_AT_ONCE


def confirm_later(upload: Upload, confirmation: Confirmation) -> None:
    """Leave the confirmation for `store_upload`."""
    with suppress(AlreadyImported), transaction():
        _lock(upload)
        upload.confirmation = msgspec.to_builtins(confirmation)


@job(Pool.COMPUTING)
def store_upload(upload_id: str, locale: str) -> str | None:
    if (upload := _upload(upload_id)).is_imported:
        return None
    report_progress(0.05, "Opening the figures")
    if (files := examined_files(upload)) is None:
        raise Conflict("An answer was changed meanwhile. Look at the preview again.")
    confirmation = msgspec.convert(upload.confirmation, Confirmation)
    if new := confirmation.new_campaign:
        settings = msgspec.convert(new.settings, Settings)  # which gives each of the chosen its type again
        new = replace(new, settings={name: getattr(settings, name) for name in new.settings})
    return confirm(upload, Confirmation(confirmation.author, new), files, locale)


@periodic(timedelta(hours=1))
@transaction()
def discard_old_uploads() -> None:
    store.delete_old_uploads()


@transaction()
def discard(upload: Upload) -> None:
    store.delete_upload(upload)


def _upload(upload_id: str) -> Upload:
    if upload := store.find_upload(upload_id):
        return upload
    raise Gone("The upload has been cancelled.")


def _lock(upload: Upload) -> None:
    if not store.lock_upload(upload):
        raise AlreadyImported("These files have already been imported or cancelled.")


def _campaign_of(upload: Upload) -> Campaign | None:
    campaign = find_campaign(upload.campaign_id) if upload.campaign_id else None
    if upload.campaign_id and campaign is None:
        raise Gone("This campaign has been deleted.")
    return campaign


def _files_of(upload: Upload, choices: Choices) -> list[File]:
    return [
        File(content, name, choices.own.get(at, Answers()))
        for at, (name, content) in enumerate(store.load_files(upload))
    ]


def _is_quick(files: Sequence[File]) -> bool:
    return sum(file.unpacked_size for file in files) <= MOST_BYTES_AT_ONCE


def _packed_readings(campaign: Campaign | None, files: list[File], choices: Choices) -> bytes:
    examined = examine_files(
        campaign, files, choices.answers, afresh=choices.is_fresh, progress=report_progress
    )
    for file in examined:
        if file.obstacle and file.obstacle.choices is None and not file.columns:  # nothing left to choose
            raise file.obstacle.as_error(file.name if len(examined) > 1 else "")
    return pack(msgspec.msgpack.encode(examined, enc_hook=encode_array))
