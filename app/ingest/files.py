"""The files of one import: unpacked, read in turn, and compared with each other and with what is stored."""

import io
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from pathlib import PurePosixPath

import numpy as np

from app.ingest.matching import match_ads
from app.ingest.merging import Batch
from app.readers import finish, prepare
from app.readers.cells import tidy
from app.readers.reading import (
    MAX_BYTES,
    MAX_ROWS,
    MEGABYTE,
    UNPACKING,
    Answers,
    Column,
    Habit,
    NoChosenCampaign,
    NoResults,
    Reading,
)
from app.records.arrays import Floats, Ints
from app.records.errors import Question, Refusal
from app.records.results import METRICS, Metric, Results, shared_periods, shared_rows

_SAME_FIGURE = 1e-6
_RECENT_DAYS = 90
_TIMES_OFF = 20  # no change of bids, season or audience moves a whole account's price or rate this far
_ENOUGH = 30  # of a metric, on both sides
_FEWEST_DAYS = 7
_LEAST_FALL = 0.02  # platforms do take back a few invalid clicks
_RATIOS = {
    "cost per impression": (Metric.SPEND, Metric.IMPRESSIONS),
    "cost per click": (Metric.SPEND, Metric.CLICKS),
    "cost per conversion": (Metric.SPEND, Metric.CONVERSIONS),
    "click-through rate": (Metric.CLICKS, Metric.IMPRESSIONS),
    "conversion rate": (Metric.CONVERSIONS, Metric.CLICKS),
    "return on spend": (Metric.REVENUE, Metric.SPEND),
}


def disagree(one: Reading, other: Reading) -> bool:
    """Whether two files have different figures for one ad in one period."""
    names = {ad.name for ad in one.results.ads} & {ad.name for ad in other.results.ads}
    if not names or len({one.currencies, other.currencies} - {()}) > 1:
        return False
    old, new = _same_cells(*_on_same_ads(one.results, other.results))
    return bool((np.abs(old - new) > _SAME_FIGURE).any())


def against_history(stored: Results, reading: Reading, currency: str) -> str:
    """What speaks against a reading, given its ads' stored results in `currency`, or nothing."""
    converted = reading.results.accounts if reading.currencies else stored.accounts
    is_comparable = currency in (reading.currencies or [currency]) and not any(
        each.rate for each in converted
    )
    if reading.undated or not is_comparable:
        return ""
    old, new = _on_same_ads(stored, reading.results)
    if not (len(old) and len(new)):
        return ""
    ends = old.bounds()[1]
    old = old.rows(ends > ends.max() - _RECENT_DAYS)
    # Conversions go on arriving, so a file that stops short of the stored days may be older by those alone.
    for metric in (Metric.SPEND, Metric.CONVERSIONS)[: 1 + (new.bounds()[1].max() < ends.max())]:
        if reading.habits.platform and _has_less(old, new, metric):
            less = "less spend" if metric.is_money else "fewer conversions"
            return f"Its last day has {less} than that day’s stored results. It may be an older download."
    return next(_far_off(old, new), "")


def _on_same_ads(one: Results, other: Results) -> tuple[Results, Results]:
    """The rows of the ads that both have, numbered alike."""
    places = np.full(len(other.ads), -1)
    for theirs, ours in match_ads(one.ads, other.ads).items():
        places[theirs] = ours
    other = other.rows(places[other.ad_index] >= 0)
    return one.rows(np.isin(one.ad_index, places)), replace(
        other, ads=one.ads, ad_index=places[other.ad_index]
    )


def _same_cells(one: Results, other: Results) -> tuple[Floats, Floats]:
    """The figures of each for the ads and periods that both have, as rows × METRICS."""
    ours, theirs = shared_rows(*shared_periods(one, other))
    return one.values[ours, : len(METRICS)], other.values[theirs, : len(METRICS)]


def _has_less(old: Results, new: Results, metric: Metric) -> bool:
    """A download has only a part of its last day, so an older one has less there for most ads."""
    ends = new.bounds()[1]
    was, now = (each[:, METRICS.index(metric)] for each in _same_cells(old, new.rows(ends == ends.max())))
    fell, rose = now < was * (1 - _LEAST_FALL), now > was + _SAME_FIGURE
    return bool(2 * fell.sum() > (was > 0).sum() and not rose.any())


def _far_off(old: Results, new: Results) -> Iterator[str]:
    for name, (top, bottom) in _RATIOS.items():
        was, now = (_ratio(each.column(top), each.column(bottom)) for each in (old, new))
        if was and now and not 1 / _TIMES_OFF < now / was < _TIMES_OFF:
            times, way = max(now / was, was / now), "higher" if now > was else "lower"
            yield (
                f"Its {name} is {times:,.0f} times {way} than "
                "these ads’ so far. A column may be in another unit, or hold something else."
            )
    days = [last - first + 1 for first, last in (old.bounds(), new.bounds())]
    was, now = (
        _ratio(each.column(Metric.SPEND), length, 1) for each, length in zip((old, new), days, strict=True)
    )
    if was and now > _TIMES_OFF * was and np.ptp(old.bounds()[1]) >= _FEWEST_DAYS:
        yield f"It has {now / was:,.0f} times these ads’ usual spend for a day. It may cover more days."


def _ratio(top: Floats, bottom: Floats | Ints, enough: int = _ENOUGH) -> float:
    """The ratio of the sums over the rows that have both, or 0 if either is too small to go by."""
    both = ~np.isnan(top + bottom)
    sums = float(top.sum(where=both)), float(bottom.sum(where=both))
    return sums[0] / sums[1] if min(sums) >= enough else 0


MAX_FILES = 200  # a file a day for half a year
MAX_ZIP_ENTRIES = 5_000  # with folders and hidden files; a workbook has a few for each sheet
MAX_UNPACKED_BYTES = UNPACKING * MAX_BYTES
_LONGEST_NAME = 255
_LOADING = 0.8  # the part of a file's time that goes on loading its rows
_ZIP, _ZIP_ENTRY = b"PK\x03\x04", b"PK\x01\x02"
_SHEET_SUFFIXES = ("", ".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods", ".numbers", ".gz", ".json", ".xml")
_SHEET_PARTS = {"[Content_Types].xml", "mimetype"}  # show a ZIP file to be an Excel or OpenDocument sheet

Progress = Callable[[float, str], None]  # is told the fraction that is done, and what is being done


def no_progress(fraction: float, stage: str) -> None:
    """For work that nobody watches."""


@dataclass(frozen=True)
class File:
    content: bytes
    name: str = ""  # empty for pasted text
    answers: Answers = Answers()  # noqa: RUF009 (frozen). They go before those given for all the files

    @property
    def unpacked_size(self) -> int:
        """What the time to read it follows."""
        return sum(entry.file_size for entry in _entries(self)) or len(self.content)


@dataclass(frozen=True)
class Obstacle:
    """A refusal or a question, in a form that can be stored."""

    message: str
    field: str | None = None
    choices: dict[str, str] | None = None  # only a question has them
    others: tuple["Obstacle", ...] = ()  # questions of the same round

    @classmethod
    def of(cls, refusal: Refusal) -> "Obstacle":
        if isinstance(refusal, Question):
            return cls(str(refusal), refusal.field, refusal.choices, tuple(map(cls.of, refusal.others)))
        return cls(str(refusal), refusal.field)

    def as_error(self, filename: str = "") -> Refusal:
        message = f"{filename}: {self.message}" if filename else self.message
        if not self.field or self.choices is None:
            return Refusal(message, self.field)
        question = Question(message, self.field, self.choices)
        question.others = tuple(Question(each.message, str(each.field), each.choices) for each in self.others)
        return question


@dataclass(frozen=True, eq=False)
class Examined:
    """As much as is known of a file: its reading, or the obstacle to one."""

    name: str
    reading: Reading | None = None
    obstacle: Obstacle | None = None
    first_rows: tuple[tuple[str, ...], ...] = ()
    columns: tuple[Column, ...] = ()  # none if no table was found
    campaigns: tuple[str, ...] = ()  # the platform's, to which it can be narrowed
    answers: Habit = Habit()  # noqa: RUF009 (frozen). Those given, over those remembered
    platform: str = ""
    is_known_layout: bool = False
    undated: bool = False  # nothing says when its results are from
    is_empty: bool = False  # it has no results, or none of the chosen campaigns
    skipped: str = ""  # why, if it is empty and other files are not

    def asking(self, question: Obstacle) -> "Examined":
        """With one more question in its round."""
        earlier = self.obstacle
        return replace(
            self, obstacle=replace(earlier, others=(*earlier.others, question)) if earlier else question
        )

    @property
    def chosen_campaigns(self) -> tuple[str, ...]:
        """Empty if all are read."""
        return (self.reading.habits if self.reading else self.answers).campaigns or ()


def unpack(files: Iterable[File]) -> list[File]:
    """The files, with each ZIP file's own in its place. Sizes are checked before anything is unpacked."""
    found: list[File] = []
    size = unpacked_size = 0
    for file in files:
        entries = _tables_in(file)
        size += sum(entry.file_size for entry in entries) if entries else len(file.content)
        if size > MAX_BYTES:
            raise _too_much(f"{MAX_BYTES // MEGABYTE} MB")
        if len(found) + (len(entries) or 1) > MAX_FILES:
            raise _too_much(f"{MAX_FILES} files")
        for each in _extracted(file, entries) if entries else [file]:
            if _tables_in(each):
                raise Refusal(f"“{each.name}” is a ZIP file inside a ZIP file. Unpack the outer one first.")
            if (unpacked_size := unpacked_size + each.unpacked_size) > MAX_UNPACKED_BYTES:
                raise _too_much(f"{MAX_UNPACKED_BYTES // MEGABYTE} MB once workbooks are unpacked")
            name = tidy(each.name)[-_LONGEST_NAME:]
            is_taken = name and any(name == earlier.name for earlier in found)  # answers go by name
            found.append(replace(each, name=f"{len(found) + 1}/{name}" if is_taken else name))
    return found


def _too_much(limit: str) -> Refusal:
    return Refusal(f"An import takes up to {limit}. Export fewer days or columns at a time.", "file")


def _entries(file: File) -> list[zipfile.ZipInfo]:
    if not file.content.startswith(_ZIP):
        return []
    if file.content.count(_ZIP_ENTRY) > MAX_ZIP_ENTRIES:  # listing them takes ten times their bytes
        raise _too_much(f"{MAX_FILES} files")
    with _opened(file) as archive:
        return archive.infolist()


def _tables_in(file: File) -> list[zipfile.ZipInfo]:
    """What a ZIP file holds, less what a file manager has added. Nothing for any other file."""
    entries = _entries(file)
    if any(entry.filename in _SHEET_PARTS for entry in entries):
        return []
    return sorted((entry for entry in entries if not _is_clutter(entry)), key=lambda entry: entry.filename)


def _is_clutter(entry: zipfile.ZipInfo) -> bool:
    name = PurePosixPath(entry.filename).name
    return (
        entry.filename.endswith("/") or name.startswith((".", "~$")) or name in ("Thumbs.db", "desktop.ini")
    )


def _extracted(file: File, entries: Sequence[zipfile.ZipInfo]) -> Iterator[File]:
    with _opened(file) as archive:
        for entry in entries:
            # The other methods unpack without a bound, whatever size the entry states.
            if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise Refusal(f"“{file.name}” is packed in an unusual way. Unpack it first.", "file")
            with archive.open(entry) as member:
                yield replace(file, content=member.read(entry.file_size + 1), name=entry.filename)


@contextmanager
def _opened(file: File) -> Iterator[zipfile.ZipFile]:
    try:
        yield zipfile.ZipFile(io.BytesIO(file.content))
    except Refusal:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        message = f"“{file.name}” is damaged or has a password, and cannot be unpacked. Download it again."
        raise Refusal(message, "file") from error


def with_own_answers(files: Sequence[File], own: Mapping[str, Answers]) -> list[File]:
    """`own` holds the answers that are for one file only, by its name."""
    return [replace(file, answers=own.get(file.name, file.answers)) for file in files]


def check_named(own: Mapping[str, Answers], files: Sequence[Examined]) -> None:
    if unknown := own.keys() - {file.name for file in files}:
        raise Refusal(f"There are answers for “{min(unknown)}”, but no file of that name.", "files")


def examine(
    files: list[File],
    answers: Answers,
    habits: dict[str, Habit],
    needs: Collection[Metric] = (),
    progress: Progress = no_progress,
    currency: str = "",
) -> list[Examined]:
    """Takes each file out of the list, since the reader needs its memory once the rows are loaded.

    Each that is read adds to `habits`, for the later ones.
    `currency` is taken for that of a file which names none, to judge whether its prices are plausible.
    """
    examined: list[Examined] = []
    count, rows = len(files), 0
    while files:
        loading = partial(_report, progress, files[0].name, len(examined), count)
        examined.append(_examine(files.pop(0), answers, habits, needs, currency, loading))
        if not (reading := examined[-1].reading):
            continue
        if (rows := rows + len(reading.results)) > MAX_ROWS:
            raise _too_much(f"{MAX_ROWS:,} results")
        habits.pop(reading.signature, None)  # the latest goes last
        habits[reading.signature] = reading.habits
    return examined


def _report(progress: Progress, name: str, done: int, files: int, loaded: float) -> None:
    progress((done + _LOADING * loaded) / files, f"Reading {name or 'the table'}")


def _examine(
    file: File,
    answers: Answers,
    habits: Mapping[str, Habit],
    needs: Collection[Metric],
    currency: str,
    loading: Callable[[float], None],
) -> Examined:
    known = Examined(file.name)
    try:
        draft = prepare(file.content, file.name, file.answers.over(answers), habits, progress=loading)
        del file
        known = replace(
            known,
            first_rows=draft.first_rows,
            columns=draft.columns,
            campaigns=tuple(draft.campaigns),
            answers=draft.answers,
            platform=draft.platform,
            is_known_layout=draft.is_known_layout,
            undated=draft.is_undated,
        )
        reading = finish(draft, needs, currency)
        return replace(known, reading=reading, undated=reading.undated)
    except Refusal as refusal:
        figures = "".join(text for each in known.columns if each.meaning in METRICS for text in each.examples)
        is_no_sheet = (
            not any(map(str.isdigit, figures))
            and PurePosixPath(known.name).suffix.lower() not in _SHEET_SUFFIXES
        )
        return replace(
            known,
            obstacle=Obstacle.of(refusal),
            first_rows=refusal.rows if isinstance(refusal, Question) else known.first_rows,
            is_empty=is_no_sheet or isinstance(refusal, NoResults | NoChosenCampaign),
        )


def skipping_empty(files: Sequence[Examined]) -> list[Examined]:
    """A file with nothing to import, such as a readme, holds up no other."""
    if all(file.is_empty for file in files):
        return list(files)
    return [
        replace(file, obstacle=None, skipped=_why_skipped(file)) if file.is_empty else file for file in files
    ]


def _why_skipped(file: Examined) -> str:
    is_unchosen = file.obstacle and file.obstacle.field == "campaigns"
    return (
        f"“{file.name}” is skipped: it has {'none of the chosen campaigns' if is_unchosen else 'no results'}."
    )


def asking_for_periods(files: Sequence[Examined]) -> list[Examined]:
    """For where a file that does not say when its results are from cannot stand in period 1."""
    question = Obstacle("The file does not say which period its results are from.", "period", {})
    return [
        file.asking(question)
        if file.undated and not file.is_empty and (not file.obstacle or file.obstacle.choices is not None)
        else file
        for file in files
    ]


def readings_of(files: Sequence[Examined], *, named: bool = False) -> list[Reading]:
    """Raises the first obstacle, which is `named` after its file where there are several."""
    for file in files:
        if file.obstacle:
            raise file.obstacle.as_error(file.name if named or len(files) > 1 else "")
    return [file.reading for file in files if file.reading]


def oldest_first(files: Sequence[Examined], newer: Sequence[str] = ()) -> list[Reading]:
    """The readings in the order in which they replace each other.

    The file that reaches furthest was exported last. Of two that end together and disagree, nothing shows
    which was, so `newer` must name it. A name that stands later there wins.
    """
    readings_of(files)
    ranked = [
        (
            max(period.last for period in file.reading.results.periods),
            {name: at for at, name in enumerate(newer)}.get(file.name, -1),
            file,
        )
        for file in files
        if file.reading
    ]
    for (*rank, one), (*other_rank, other) in combinations(ranked, 2):
        if rank == other_rank and one.reading and other.reading and disagree(one.reading, other.reading):
            raise Question(
                f"“{one.name}” and “{other.name}” end on the same day, but have different figures for the "
                "same ads. Which was downloaded later?",
                "newer",
                {file.name: file.name for file in (one, other)},
            )
    return readings_of([file for *_, file in sorted(ranked, key=lambda each: each[:2])])


def batches_of(readings: Iterable[Reading]) -> list[Batch]:
    return [Batch(reading.results, reading.currencies) for reading in readings]
