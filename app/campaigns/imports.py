"""Importing a file into a campaign: first as a preview, then for good."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date

import msgspec
import numpy as np

from app import formats
from app.campaigns.changes import Edit, changing
from app.ingest.answers import ImportAnswers
from app.ingest.capacity import check_capacity
from app.ingest.merging import Merge, in_currency, merge
from app.readers import Answers, Column, Meaning, Question, Reading, finish, prepare, read
from app.records.errors import Refusal
from app.records.results import Metric, Period, Results
from app.records.settings import Cadence, Settings
from app.store.campaigns import Campaign
from app.store.changes import Kind
from app.store.database import db
from app.store.imports import load_layouts, save_layout
from app.store.results import load_results

_LONGEST_FILENAME = 80  # in the history
_PLAIN_NOUNS = ("purchases", "leads", "orders", "installs", "successes", "results", "sales")


@dataclass(frozen=True)
class File:
    content: bytes
    name: str = ""  # empty for pasted text
    answers: ImportAnswers = ImportAnswers()  # noqa: RUF009 (frozen)
    is_fresh: bool = False  # to be read without what the campaign remembers of its layout


@dataclass(frozen=True, eq=False)
class Outcome:
    """What an import does, or would do."""

    reading: Reading
    results: Results  # the file's, in `currency`
    currency: str  # empty if neither a campaign nor the file says
    merge: Merge
    warnings: tuple[str, ...]
    change: int | None = None  # its number in the history, once it is stored

    def total(self, metric: Metric) -> float:
        return float(np.nansum(self.results.column(metric)))

    @property
    def span(self) -> Period | None:
        periods = self.results.periods
        if self.reading.undated or not periods:
            return None
        return replace(periods[0], last=max(period.last for period in periods))

    def summary(self, locale: str = formats.ENGLISH) -> str:
        """Such as "168 rows, 12 ads, 18–31 Dec 2026, €5,600.00, 212 purchases"."""
        metrics = self.results.metrics
        parts = [
            formats.count(self.reading.rows, "row", locale),
            formats.count(len(self.results.ads), "ad", locale),
        ]
        if self.span:
            parts.append(formats.period(self.span, year=True))
        if Metric.SPEND in metrics:
            spend = self.total(Metric.SPEND)
            known = self.currency and formats.money(spend, self.currency, locale)
            parts.append(known or f"{formats.number(spend, locale)} spent")
        if counted := next((each for each in (Metric.CONVERSIONS, Metric.CLICKS) if each in metrics), None):
            header = self.reading.header_of(Meaning(counted)).casefold()
            noun = next((noun for noun in _PLAIN_NOUNS if noun in header), counted.value)
            parts.append(f"{formats.number(self.total(counted), locale)} {noun}")
        return ", ".join(parts)


@dataclass(frozen=True, eq=False)
class Preview:
    """As much as is known of a file: its outcome, or else the problem that stands in the way."""

    outcome: Outcome | None = None
    problem: Refusal | None = None
    columns: tuple[Column, ...] = ()  # none if no table was found
    campaigns: tuple[str, ...] = ()  # the platform's, to which it can be narrowed
    answers: Answers = Answers()  # noqa: RUF009 (frozen)
    platform: str = ""
    is_known_layout: bool = False


def preview_file(campaign: Campaign | None, file: File) -> Preview:
    """Stores nothing. Without a campaign, it is the preview of a new one."""
    preview = Preview()
    try:
        habits = _habits(campaign, file)
        draft = prepare(file.content, file.name, file.answers, habits)
        preview = Preview(
            columns=draft.columns,
            campaigns=tuple(draft.campaigns),
            answers=draft.answers,
            platform=draft.platform,
            is_known_layout=draft.signature in habits,
        )
        reading = finish(draft)
        del draft  # a large table's memory is needed for the merge
        stored = load_results(campaign) if campaign else Results.empty()
        return replace(preview, outcome=_outcome(campaign, stored, reading, file.answers))
    except Refusal as problem:
        return replace(preview, problem=problem)


def import_file(campaign: Campaign, author: str, file: File) -> Outcome:
    """All or nothing. A file that changes nothing leaves no trace, so sending one twice is safe."""
    reading = read_file(campaign, file)  # before the lock, as it is the slow part
    file = replace(file, content=b"")  # its memory is needed for storing and planning
    with changing(campaign, author, Kind.IMPORT) as edit:
        outcome = store_reading(edit, reading, file)
        edit.is_void = not outcome.merge.changes_anything
    if edit.is_void:
        _remember(campaign, reading)
        db.session.commit()
    return replace(outcome, change=edit.number)


def read_file(campaign: Campaign | None, file: File) -> Reading:
    return read(file.content, file.name, file.answers, _habits(campaign, file))


def store_reading(edit: Edit, reading: Reading, file: File) -> Outcome:
    campaign = edit.campaign
    outcome = _outcome(campaign, edit.results, reading, file.answers)
    if outcome.currency != campaign.settings.currency:
        campaign.settings = replace(campaign.settings, currency=outcome.currency)
    edit.save(outcome.merge.results, outcome.merge.reported)
    source = f"“{file.name[-_LONGEST_FILENAME:]}”" if file.name else "a pasted table"
    edit.change.summary = f"Imported {source}: {outcome.summary()}"
    _remember(campaign, reading)
    return outcome


def _habits(campaign: Campaign | None, file: File) -> Mapping[str, Answers]:
    if campaign is None or file.is_fresh:
        return {}
    return msgspec.convert(load_layouts(campaign), dict[str, Answers])


def _remember(campaign: Campaign, reading: Reading) -> None:
    save_layout(campaign, reading.signature, msgspec.to_builtins(reading.habits))


def _outcome(campaign: Campaign | None, stored: Results, reading: Reading, answers: ImportAnswers) -> Outcome:
    settings = campaign.settings if campaign else None
    _check_periods(settings, stored, reading)
    _check_not_ahead(reading.results, campaign.today() if campaign else date.today())
    currency = _currency(settings, stored, reading)
    results = in_currency(reading, currency, answers.rates)
    merged = merge(stored, results, answers.overlap)
    check_capacity(merged.results)
    warnings = [*reading.warnings, *_doubts(results, settings)]
    if results is not reading.results:
        warnings.append(
            f"Amounts are converted at 1 {reading.currency} = {answers.rates[reading.currency]:g} {currency}."
        )
    return Outcome(reading, results, currency, merged, tuple(warnings))


def _check_periods(settings: Settings | None, stored: Results, reading: Reading) -> None:
    is_numbered = (
        settings.cadence is Cadence.NUMBER if settings else Metric.SPEND not in reading.results.metrics
    )
    # Only a campaign's first numbered period goes without saying.
    if reading.undated and (stored.periods or not is_numbered):
        raise Question("The file does not say which period its results are from.", "period")
    if settings and not settings.cadence.fits(reading.results.periods):
        theirs, ours = ("dates", "numbered") if is_numbered else ("numbered periods", "days or weeks")
        raise Refusal(f"The file has {theirs}, but this campaign’s periods are {ours}. See its settings.")


def _currency(settings: Settings | None, stored: Results, reading: Reading) -> str:
    """The campaign's, unless it has had nothing to do with money so far."""
    if settings is None:
        return reading.currency
    is_settled = settings.goal.is_money or any(metric.is_money for metric in stored.metrics)
    fits = not reading.currencies or settings.currency in reading.currencies
    return settings.currency if is_settled or fits else reading.currency


def _check_not_ahead(results: Results, today: date) -> None:
    """One mistyped year would make every other ad look as if it had stopped."""
    latest = max(results.periods, default=None)
    # A day's grace, for an ad account in a time zone further east.
    if latest and latest.dated and latest.first > today.toordinal() + 1:
        when = formats.period(latest, year=True)
        raise Refusal(f"Some results are dated {when}, which is in the future. Mend or delete those rows.")


def _doubts(results: Results, settings: Settings | None) -> list[str]:
    needed = (settings.goal.success, settings.goal.cost) if settings else ()
    lacking = [metric for metric in needed if metric not in results.metrics]
    return (
        [f"The file has no {' and no '.join(lacking)}, which this campaign’s goal needs."] if lacking else []
    )
