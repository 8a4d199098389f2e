"""Decides which columns name the ads and the periods, from their headers or else their cells."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from app.readers.cells import Cells, Codes, grouped, has_digit, is_blank, key, mostly, quoted, tells_apart
from app.readers.dates import (
    Stamp,
    is_numbered,
    is_period,
    serial_stamps,
    span,
    stamps_in,
    without_time,
)
from app.readers.metrics import Sample, choose_metrics
from app.readers.reading import ACCOUNT, IDENTITY, LEVELS, SEVERAL_COLUMNS, DateOrder, Meaning
from app.readers.sheets import Table, holds_ids, holds_text
from app.readers.vocabulary import Tier, classify, kinds_of, mentions
from app.records.errors import Question

Roles = dict[Meaning, str]  # the header of the column that has each meaning

_is_google_customer = re.compile(r"\d{3}-?\d{3}-?\d{4}").fullmatch
_CELLS_TO_JUDGE = 50
_RECURRING = 1.2  # dates for each ad; a few ads may merely share a name


def assign_meanings(
    table: Table, sample: Sample, platform: str, stated: Sequence[Stamp], said: Mapping[str, Meaning]
) -> Roles:
    """`said` is what the user has said, and `stated` the range that the title or file name gives."""
    roles: Roles = {meaning: header for header, meaning in said.items() if meaning not in SEVERAL_COLUMNS}
    roles |= {Meaning(each): header for each, header in choose_metrics(table, sample, platform, said).items()}
    free = _FreeColumns(table, platform, roles, said)
    for meaning in (*IDENTITY, Meaning.CURRENCY):
        is_split = meaning is Meaning.CHANNEL and set(IDENTITY) & set(roles)
        free.give(meaning, (each for each in free.of_kind(meaning) if not (is_split and _are_networks(each))))
    free.give(Meaning.AD, _unknown_ads(free))
    for meaning in ACCOUNT:
        # A customer is an ad account to Google, and a visitor to everybody else.
        google = _that_are(_is_google_customer, free.of_kind(meaning)) if Meaning.SPEND in roles else []
        others = [cells for cells in free.of_kind(meaning) if "visitor" not in kinds_of(cells.header)]
        free.give(meaning, others + google)
    if Meaning.DATE not in roles:
        starts, ends = next((pair for pair in _dates(free, stated) if pair[0]), ([], []))
        free.give(Meaning.DATE, starts)
        free.give(Meaning.END, ends)
    if not (platform or {*LEVELS[0], *LEVELS[1]} & set(roles)):
        # Budgets are set by audience, so a campaign's audiences in one period are its groups.
        keys = codes_of(table, roles, (Meaning.DATE, *IDENTITY))
        audiences = free.of_kind("audience")[:1]
        free.give(Meaning.GROUP, (each for each in audiences if tells_apart(each.codes, keys, ~each.blank)))
    return roles


@dataclass(frozen=True)
class _FreeColumns:
    """The columns that have something in them, and no meaning yet."""

    table: Table
    platform: str
    roles: Roles
    said: Collection[str]

    def of_kind(self, kind: str, tier: Tier | None = None) -> list[Cells]:
        tiers = {tier} if tier is not None else set(Tier) - {Tier.HOMEMADE if self.platform else None}
        columns = self._free(self.table.of_kind(kind))
        return [cells for cells in columns if kinds_of(cells.header)[kind].tier in tiers]

    def unknown(self) -> list[Cells]:
        return self._free(cells for cells in self.table.columns.values() if not kinds_of(cells.header))

    def give(self, meaning: Meaning, candidates: Iterable[Cells]) -> None:
        """Gives the meaning to the first candidate, unless a column has it already."""
        for cells in candidates:
            self.roles.setdefault(meaning, cells.header)

    def _free(self, columns: Iterable[Cells]) -> list[Cells]:
        taken = {*self.said, *self.roles.values()}
        return [cells for cells in columns if cells.header not in taken and not cells.blank.all()]


def _that_are(test: Callable[[str], object], columns: Iterable[Cells]) -> list[Cells]:
    return [cells for cells in columns if _mostly(cells, test)]


def _are_networks(cells: Cells) -> bool:
    """Whether a column that may hold channels has only the places where one platform shows its ads."""
    is_vague = kinds_of(cells.header)[Meaning.CHANNEL].tier is Tier.HOMEMADE
    texts = [text for text in cells.texts[:_CELLS_TO_JUDGE] if not is_blank(text)]
    places = {classify("network", text) for text in texts} - {"any"}
    return is_vague and (places == {"search"} or (places == {"meta"} and len(texts) > 1))


def _unknown_ads(free: _FreeColumns) -> list[Cells]:
    """The columns that may hold the ads of a sheet which names them in no known way."""
    named = set(IDENTITY) & set(free.roles)
    if named - {Meaning.CHANNEL}:
        is_open = Meaning.AD_ID not in named and not free.platform
        return [cells for cells in free.of_kind("thing") if is_open and key(cells.header) == "name"]
    if free.table.of_kind("headline") or named or free.of_kind("thing"):
        return [] if free.table.of_kind("headline") else free.of_kind("thing")
    # A lone column of words will do, or the only one that is no breakdown.
    unknown = [cells for cells in free.unknown() if not (free.platform or _mostly(cells, is_period))]
    words = [cells for cells in unknown if holds_text(cells.distinct)]
    names = words if len(words) == 1 else [cells for cells in words if not is_breakdown(cells)]
    ids = [cells for cells in unknown if cells not in names and holds_ids(cells.header, cells.distinct)]
    if len(names) == 1 and not ids:
        return names
    return [cells for kind in ACCOUNT for cells in free.of_kind(kind) if len(cells.distinct) > 1]


def _dates(free: _FreeColumns, stated: Sequence[Stamp]) -> Iterator[tuple[list[Cells], list[Cells]]]:
    """Columns that may start and end the periods, likeliest first: days, ranges, weeks, months, numbers."""
    days, usual_days = free.of_kind("date"), free.of_kind("date", Tier.USUAL)
    longer = [cells for kind in ("week", "week_ending", "month", "period") for cells in free.of_kind(kind)]
    ends = _that_are(_is_date, free.of_kind("end", Tier.USUAL))
    yield _that_are(_is_date, days), []
    yield _that_are(_is_date, free.of_kind("start", Tier.USUAL)), ends
    if not _that_are(is_numbered, days):
        yield _that_are(_is_date, longer), ends
    yield _that_are(is_numbered, [*usual_days, *longer, *days]), []
    # Start and End are the results' own, unless they show themselves to be the campaign's.
    starts = _that_are(has_digit, free.of_kind("start", Tier.FALLBACK))[:1]
    ends = [cells for cells in free.table.of_kind("end") if cells.header not in free.said][:1]
    if starts and _are_periods(free, starts[0], ends, stated):
        yield starts, ends
    # A date column that cannot be read is still taken, so that its cells are reported and not added up.
    yield [*usual_days, *longer], []
    # Under an unknown header, dates are the periods if the ads recur under them, or two are the file's range.
    dates = _that_are(has_digit, _that_are(stamps_in, free.unknown()))
    is_range = len(dates) > 1 and len(dates[0].distinct) == 1 and _ends_periods(*dates[:2])
    starts = [cells for cells in dates if _recur(free, cells)] or dates[:is_range]
    if starts:
        yield starts, [cells for cells in dates if cells is not starts[0] and _ends_periods(starts[0], cells)]


def _are_periods(free: _FreeColumns, start: Cells, ends: list[Cells], stated: Sequence[Stamp]) -> bool:
    if ends and (start.where(_is_date) & ~ends[0].where(has_digit)).any():
        return False
    if not ends and len(start.distinct) > 1 and not _recur(free, start):
        return False
    stamps = [stamps_in(text) for cells in (start, *ends) for text in cells.texts]
    for order in DateOrder:
        whole, days = span(stated, order), [day.first for each in stamps if (day := span(each, order))]
        if whole and all(whole.first <= day <= whole.last + 1 for day in days):  # it may end at midnight
            return True
    return len(stated) != 2


def lone_date(table: Table, roles: Roles, said: Collection[str]) -> Cells | None:
    """An unread column with one date throughout. It may be the results' day, or that of the download."""
    unknown = (cells.mapped(without_time) for cells in _FreeColumns(table, "", roles, said).unknown())
    return next((cells for cells in unknown if len(cells.distinct) == 1 and _is_stamp(cells.texts[0])), None)


def codes_of(table: Table, roles: Roles, meanings: Iterable[Meaning]) -> list[Codes]:
    return [table.columns[roles[meaning]].alike for meaning in meanings if meaning in roles]


def by_header(samples: Mapping[str, object], chosen: Mapping[str, Meaning]) -> dict[str, Meaning]:
    """The choices that are about this table's columns, however they spell the header."""
    headers = {key(header): header for header in samples} | {header: header for header in samples}
    found = ((headers.get(name) or headers.get(key(name)), meaning) for name, meaning in chosen.items())
    said = {header: meaning for header, meaning in found if header}
    for meaning in set(said.values()) - SEVERAL_COLUMNS:
        rivals = [quoted(header) for header in said if said[header] is meaning]
        if len(rivals) > 1:
            raise Question(f"{rivals[0]} and {rivals[1]} cannot both be the {meaning} column.", "columns")
    return said


def _mostly(cells: Cells, test: Callable[[str], object]) -> bool:
    return mostly(cells.texts[:_CELLS_TO_JUDGE], test)


def _is_date(text: str) -> bool:
    return bool(stamps_in(text) or serial_stamps(text))


def _is_stamp(text: str) -> bool:
    return bool(has_digit(text) and stamps_in(text) and is_period(text))


def is_breakdown(cells: Cells) -> bool:
    """Whether a column's header or cells show that it splits or describes an ad, and names none."""
    return (
        mentions("breakdown", cells.header)
        or classify("header", cells.header) not in ("", "id", "name")
        or mentions("trait", cells.header)
        or not set(kinds_of(cells.header)) <= {"thing", "ad"}
        or _mostly(cells, lambda text: classify("segment", text) or _is_stamp(text))
    )


def _ends_periods(start: Cells, end: Cells) -> bool:
    """Whether each start has an end of its own, and the first row's lies no earlier."""
    pairs = len(grouped([start.codes, end.codes], len(start.codes))[1])
    first_row = stamps_in(start.text(0)) + stamps_in(end.text(0))
    is_in_order = any(span(first_row, order) for order in DateOrder)
    return is_in_order and pairs == len(start.distinct) == len(end.distinct)


def _recur(free: _FreeColumns, dates: Cells) -> bool:
    """Whether ads have rows under several of these dates, as they would not under the day they began."""
    identity, rows = codes_of(free.table, free.roles, IDENTITY), len(free.table)
    return len(grouped([*identity, dates.codes], rows)[1]) > _RECURRING * len(grouped(identity, rows)[1])
