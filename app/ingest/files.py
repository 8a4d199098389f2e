"""The files of one import: unpacked, read in turn, and compared with each other and with what is stored."""

import io
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from pathlib import PurePosixPath
from typing import IO

import numpy as np

from app.ingest.answers import ImportAnswers
from app.ingest.matching import match_ads, renumbered
from app.ingest.merging import SAME_FIGURE, Batch
from app.readers import examine
from app.readers.cells import tidy
from app.readers.reading import MAX_BYTES, MAX_ROWS, MEGABYTE, UNPACKING, Habit, Reading
from app.readers.values import RATES
from app.records.arrays import Floats, Ints
from app.records.errors import Question, Refusal
from app.records.results import METRICS, Metric, Results, shared_periods, shared_rows

MAX_FILES = 200  # a file a day for half a year
MAX_ZIP_ENTRIES = 5_000  # with folders and hidden files; a workbook has a few for each sheet
MAX_UNPACKED_BYTES = UNPACKING * MAX_BYTES
_LONGEST_NAME = 255
_LOADING = 0.8  # the part of a file's time that goes on loading its rows
_ZIP, _ZIP_ENTRY = b"PK\x03\x04", b"PK\x01\x02"
_SHEET_SUFFIXES = ("", ".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods", ".numbers", ".gz", ".json", ".xml")
_SHEET_PARTS = {"[Content_Types].xml", "mimetype"}  # show a ZIP file to be an Excel or OpenDocument sheet


@dataclass(frozen=True)
class File:
    content: bytes
    name: str = ""  # empty for pasted text

    @classmethod
    def read(cls, stream: IO[bytes], name: str | None) -> "File":
        """Read a stream up to one byte past the limit, so that `unpack` refuses one that is too long."""
        return cls(stream.read(MAX_BYTES + 1), name or "")

    @property
    def unpacked_size(self) -> int:
        """The size to which the time for reading it is proportional."""
        return sum(entry.file_size for entry in _entries(self)) or len(self.content)


def unpack(files: Iterable[File]) -> list[File]:
    """Replace each ZIP file with the files in it. Sizes are checked before anything is unpacked."""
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
            found.append(File(each.content, f"{len(found) + 1}/{name}" if is_taken else name))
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
    """List what a ZIP file holds, less what a file manager has added. A workbook counts as no ZIP file."""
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
                yield File(member.read(entry.file_size + 1), entry.filename)


@contextmanager
def _opened(file: File) -> Iterator[zipfile.ZipFile]:
    try:
        yield zipfile.ZipFile(io.BytesIO(file.content))
    except Refusal:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        message = f"“{file.name}” is damaged or has a password, and cannot be unpacked. Download it again."
        raise Refusal(message, "file") from error


def examine_each(
    files: list[File],
    answers: ImportAnswers,
    habits: dict[str, Habit],
    needs: Collection[Metric] = (),
    progress: Callable[[float, str], None] = lambda fraction, stage: None,
    currency: str = "",
) -> list[Reading]:
    """Read each file, taking it out of the list since the reader needs its memory once the rows are loaded.

    Each that is read adds to `habits`, for the later ones. `progress` is told the fraction that is done.
    """

    def report(at: int, loaded: float) -> None:
        progress((at + _LOADING * loaded) / len(names), f"Reading {names[at] or 'the table'}")

    names, readings = [file.name for file in files], list[Reading]()
    remembers = bool(habits)
    for at, name in enumerate(names):
        own, loading = answers.for_file(name), partial(report, at)
        reading = examine(
            files.pop(0).content, name, own, habits, needs=needs, currency=currency, progress=loading
        )
        reading.is_known_layout &= remembers  # and not just from the file before
        readings.append(reading)
        if sum(len(each.results) for each in readings) > MAX_ROWS:
            raise _too_much(f"{MAX_ROWS:,} results")
        if not reading.obstacles:
            habits.pop(reading.signature, None)  # the latest goes last
            habits[reading.signature] = reading.habits
        elif not (reading.skipped or _may_be_sheet(reading)):
            reading.skip()
    return readings


def _may_be_sheet(file: Reading) -> bool:
    figures = "".join(text for each in file.columns if each.meaning in METRICS for text in each.examples)
    return any(map(str.isdigit, figures)) or PurePosixPath(file.name).suffix.lower() in _SHEET_SUFFIXES


def settle_together(files: Sequence[Reading], answers: ImportAnswers, *, may_be_undated: bool) -> None:
    """Decide what depends on all the files: which are skipped, and which must be given a period.

    A file with nothing to import, such as a readme, is skipped if another has something.
    With `may_be_undated`, the results stand in period 1 if no file says when they are from.
    """
    if unknown := set(answers.files or ()) - {file.name for file in files}:
        raise Refusal(f"There are answers for “{min(unknown)}”, but no file of that name.", "files")
    wanted = [file for file in files if not file.skipped]
    needs_period = not (may_be_undated and all(file.undated for file in wanted))
    for file in files:
        if not wanted:
            file.skipped = ""
        elif file.skipped:
            file.obstacles = []
        elif needs_period and file.undated and not file.is_refused:
            file.ask("The file does not say which period its results are from.", "period")


def batches_in(files: Sequence[Reading], answers: ImportAnswers) -> list[Batch]:
    """Put the files' results in the order in which they replace each other, or raise the first obstacle.

    The file that reaches furthest was exported last. Of two that end together and disagree, nothing shows
    which was, so `answers.newer` must name it. A name that stands later there wins.
    """
    for file in files:
        file.check(named=len(files) > 1)
    newer = {name: at for at, name in enumerate(answers.newer)}
    ranks = {
        file: (max(period.last for period in file.results.periods), newer.get(file.name, -1))
        for file in files
        if not file.skipped
    }
    for one, other in combinations(ranks, 2):
        if ranks[one] == ranks[other] and _disagree(one, other):
            raise Question(
                f"“{one.name}” and “{other.name}” end on the same day, but have different figures for the "
                "same ads. Which was downloaded later?",
                "newer",
                {file.name: file.name for file in (one, other)},
            )
    return [Batch(file.results, file.currencies) for file in sorted(ranks, key=ranks.__getitem__)]


_RECENT_DAYS = 90
_TIMES_OFF = 20  # no change of bids, season or audience moves a whole account's price or rate this far
_ENOUGH = 30  # of a metric, on both sides
_FEWEST_DAYS = 7
_LEAST_FALL = 0.02  # platforms do take back a few invalid clicks


def _disagree(one: Reading, other: Reading) -> bool:
    """Whether two files have different figures for one ad in one period."""
    names = {ad.name for ad in one.results.ads} & {ad.name for ad in other.results.ads}
    if not names or len({one.currencies, other.currencies} - {()}) > 1:
        return False
    old, new = _same_cells(*_on_same_ads(one.results, other.results))
    return bool((np.abs(old - new) > SAME_FIGURE).any())


def against_history(stored: Results, reading: Reading, currency: str) -> str:
    """Say how a reading contradicts its ads' stored results, which are in `currency`. Empty if it fits."""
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
        if reading.platform and _has_less(old, new, metric):
            less = "less spend" if metric.is_money else "fewer conversions"
            return f"Its last day has {less} than that day’s stored results. It may be an older download."
    return next(_far_off(old, new), "")


def _on_same_ads(one: Results, other: Results) -> tuple[Results, Results]:
    """Keep the rows of the ads that both tables have, and number those ads alike."""
    other = renumbered(other, match_ads(one.ads, other.ads))
    return one.rows(np.isin(one.ad_index, other.ad_index)), other.rows(other.ad_index >= 0)


def _same_cells(one: Results, other: Results) -> tuple[Floats, Floats]:
    """Return each table's figures for the ads and periods that both have, as rows × METRICS."""
    ours, theirs = shared_rows(*shared_periods(one, other))
    return one.values[ours, : len(METRICS)], other.values[theirs, : len(METRICS)]


def _has_less(old: Results, new: Results, metric: Metric) -> bool:
    """A download has only a part of its last day, so an older one has less there for most ads."""
    ends = new.bounds()[1]
    was, now = (each[:, METRICS.index(metric)] for each in _same_cells(old, new.rows(ends == ends.max())))
    fell, rose = now < was * (1 - _LEAST_FALL), now > was + SAME_FIGURE
    return bool(2 * fell.sum() > (was > 0).sum() and not rose.any())


def _far_off(old: Results, new: Results) -> Iterator[str]:
    for name, top, bottom, *_ in RATES.values():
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
    """Divide the sums over the rows that have both, or return 0 if either is too small to go by."""
    both = ~np.isnan(top + bottom)
    sums = float(top.sum(where=both)), float(bottom.sum(where=both))
    return sums[0] / sums[1] if min(sums) >= enough else 0
