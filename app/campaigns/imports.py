"""Importing files into a campaign: they are examined once, then previewed, then stored as one change."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from pathlib import PurePath
from typing import Any

import msgspec
import numpy as np

from app import formats
from app.campaigns.campaigns import creating, starting_settings
from app.campaigns.recording import preview_results, record, record_results
from app.ingest.answers import ImportAnswers
from app.ingest.files import (
    Examined,
    File,
    Progress,
    asking_for_periods,
    batches_of,
    examine,
    no_progress,
    oldest_first,
    readings_of,
    unpack,
)
from app.ingest.merging import Batch, Merge, MergeAnswers
from app.planner.phrases import LEVEL_NOUNS
from app.planner.suggestions import natural_level, suggest_settings
from app.readers import Habit, Meaning, Reading
from app.records.ads import Ad, Level, accounts_of, level_of
from app.records.errors import Refusal
from app.records.results import METRICS, Metric, Period, Results
from app.records.settings import Goal, Settings
from app.store.campaigns import MAX_NAME_LENGTH, Campaign
from app.store.changes import Kind
from app.store.database import transaction
from app.store.imports import load_layouts, save_layout
from app.store.results import periods_with_results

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
class Outcome:
    """What an import does, or would do."""

    files: Sequence[Examined]
    merge: Merge
    change: int | None = None  # its number in the history, once it is stored

    @property
    def readings(self) -> list[Reading]:
        return readings_of(self.files)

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
        if len(self.files) == 1 or not (twice := held - len(self.results)):
            return self.remarks("warnings")
        repeated = (
            f"More than one file has {formats.count(twice, 'result')} for the same ad and period. "
            "They are not added up: the file whose dates reach further counts, or else the later one."
        )
        return [*self.remarks("warnings"), repeated]

    def remarks(self, kind: str) -> list[str]:
        """The readings' `notes`, `confirmations` or `warnings`, with the files' names unless all agree."""
        said: dict[str, list[str]] = {}
        for file in self.files:
            for remark in getattr(file.reading, kind):
                said.setdefault(remark, []).append(file.name)
        return [
            remark if len(names) >= len(self.files) else f"{_some_of(names)}: {remark}"
            for remark, names in said.items()
        ]

    def budget_changes(self, locale: str) -> list[tuple[str, ...]]:
        """Each holder's name, and its amount before and after in its account's currency. Unknown is empty."""
        changes = self.merge.budget_changes
        accounts = accounts_of([holder.place for holder, _, _ in changes], self.merge.results.accounts)
        return [
            (
                holder.place.name,
                *(_amount(each, currency, locale) if each is not None else "" for each in (old, new)),
            )
            for (holder, old, new), account in zip(changes, accounts, strict=True)
            for currency in [account.currency if account and account.currency else self.merge.currency]
        ]

    def summary(self, locale: str = formats.ENGLISH) -> str:
        """Such as "168 rows, 12 ads, 18–31 Dec 2026, €5,600.00, 212 purchases"."""
        totals, currency = self.totals, self.merge.currency
        ads = len(self.results.ads if len(self.files) == 1 else np.unique(self.results.ad_index))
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
            f"“{file.name[-_LONGEST_FILENAME:]}”" if file.name else "a pasted table" for file in self.files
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
            PurePath(self.files[0].name).stem.replace("_", " "),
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
    examined = examine(files, answers, habits, needs, progress, currency)
    return examined if _goes_without_a_period(campaign, examined) else asking_for_periods(examined)


def preview_import(campaign: Campaign | None, files: Sequence[Examined], answers: MergeAnswers) -> Outcome:
    """Stores nothing. Without a campaign, it is the preview of a new one."""
    return Outcome(files, preview_results(campaign, _batches(files), answers))


def store_import(
    campaign: Campaign,
    author: str,
    files: Sequence[Examined],
    answers: MergeAnswers,
    progress: Progress = no_progress,
) -> Outcome:
    """All or nothing. Files that change nothing leave no trace, so sending them twice is safe."""
    batches = _batches(files)
    progress(*_MATCHING)

    def describe(merge: Merge) -> str:
        progress(*_PLANNING)
        return Outcome(files, merge).history_line

    with transaction():
        recorded = record_results(campaign, author, batches, answers, describe)
        _remember(campaign, files, recorded.change)
    return Outcome(files, recorded.merge, recorded.change)


def import_files(
    campaign: Campaign, author: str, files: Sequence[File], answers: ImportAnswers = NO_ANSWERS
) -> Outcome:
    """Both steps, for where nobody looks at a preview."""
    return store_import(campaign, author, examine_files(campaign, unpack(files), answers), answers)


def start_campaign(
    new: NewCampaign,
    author: str,
    files: Sequence[Examined],
    answers: MergeAnswers,
    progress: Progress = no_progress,
) -> Campaign:
    """A campaign whose first change is the import, so that it can be undone like any other."""
    batches = _batches(files)
    progress(*_MATCHING)
    suggested = Outcome(files, preview_results(None, batches, answers, new.settings.get("currency", "")))
    name, settings = new.name or suggested.suggested_name, _settings_for(suggested.merge, new.settings)
    del suggested  # a large import's memory is needed for storing and planning
    with transaction():
        with creating(new.team_id, author, name, settings, new.time_zone, kind=Kind.IMPORT) as edit:
            edit.summary = Outcome(files, record(edit, batches, answers)).history_line
            progress(*_PLANNING)
        _remember(edit.campaign, files, edit.number)
    return edit.campaign


def _batches(files: Sequence[Examined]) -> list[Batch]:
    return batches_of(oldest_first(readings_of(files)))


def _settings_for(merge: Merge, chosen: Mapping[str, Any]) -> Settings:
    suggested = suggest_settings(merge.results, merge.currency or Settings.currency)
    goal = chosen.get("goal", suggested.goal)
    if "budget" not in chosen and goal.cost is not suggested.goal.cost:
        raise Refusal("That goal needs a budget.", "budget")
    defaults = {name: getattr(suggested, name) for name in ("goal", "budget", "currency", "cadence")}
    return starting_settings(**{**defaults, "level": natural_level(merge.results, goal), **chosen})


def _goes_without_a_period(campaign: Campaign | None, files: Sequence[Examined]) -> bool:
    """Only a first numbered period does, as when a test's counts start a campaign."""
    readings = [file.reading for file in files if file.reading]
    if not all(reading.undated for reading in readings):
        return False
    if campaign is None:
        return not any(Metric.SPEND in reading.results.metrics for reading in readings)
    return not campaign.settings.cadence.is_dated and not periods_with_results(campaign)


def _habits(campaign: Campaign) -> dict[str, Habit]:
    return msgspec.convert(load_layouts(campaign), dict[str, Habit])


def _remember(campaign: Campaign, files: Sequence[Examined], change: int | None) -> None:
    """With no change to be undone with, a habit is only kept if it holds a new choice."""
    known = _habits(campaign) if change is None else {}
    for signature, habit in {each.signature: each.habits for each in readings_of(files)}.items():
        if signature not in known or habit != replace(known[signature], latest_day=habit.latest_day):
            save_layout(campaign, signature, msgspec.to_builtins(habit), change)
