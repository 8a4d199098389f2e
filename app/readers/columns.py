"""Decides which columns name the ads and the periods, from their headers or else their cells."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import pairwise

from app.readers.cells import Cells, Codes, grouped, has_digit, is_blank, quoted, tells_apart
from app.readers.dates import Stamp, is_period, period_number, serial_stamps, span, stamps_in, without_time
from app.readers.metrics import choose_metrics, is_filled
from app.readers.rates import Sample
from app.readers.reading import ACCOUNT, IDENTITY, LEVELS, SEVERAL_COLUMNS, DateOrder, Meaning
from app.readers.table import Table, holds_ids, holds_text
from app.readers.vocabulary import Tier, classify, key, kinds_of, mentions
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
    offer = _Offer(table, platform, {*said, *roles.values()})
    for meaning in (*IDENTITY, Meaning.CURRENCY):
        if meaning not in roles:
            filled = (cells for cells in offer.of_kind(meaning) if is_filled(cells))
            is_split = meaning is Meaning.CHANNEL and set(IDENTITY) & set(roles)
            roles |= offer.take(
                meaning, next((each for each in filled if not (is_split and _are_networks(each))), None)
            )
    roles |= _unknown_ad(offer, roles)
    for meaning in set(ACCOUNT) - set(roles):
        # A customer is an ad account to Google, and a visitor to everybody else.
        accounts = [
            cells
            for cells in offer.of_kind(meaning)
            if "visitor" not in kinds_of(cells.header)
            or (Meaning.SPEND in roles and _mostly(cells, _is_google_customer))
        ]
        roles |= offer.take(meaning, next(filter(is_filled, accounts), None))
    if Meaning.DATE not in roles:
        roles = _dates(offer, roles, stated) | roles
    roles |= _unknown_date(offer, roles)
    return roles | _audience(offer, roles)


def codes_of(table: Table, roles: Roles, meanings: Iterable[Meaning]) -> list[Codes]:
    return [table.columns[roles[meaning]].codes for meaning in meanings if meaning in roles]


def by_header(samples: Mapping[str, object], chosen: Mapping[str, Meaning]) -> dict[str, Meaning]:
    """The choices that are about this table's columns, however they spell the header."""
    headers = {key(header): header for header in samples} | {header: header for header in samples}
    said = {
        header: meaning
        for name, meaning in chosen.items()
        if (header := headers.get(name) or headers.get(key(name)))
    }
    for meaning in set(said.values()) - SEVERAL_COLUMNS:
        rivals = [header for header in said if said[header] is meaning]
        if len(rivals) > 1:
            raise Question(
                f"{quoted(rivals[0])} and {quoted(rivals[1])} cannot both be the {meaning} column.", "columns"
            )
    return said


class _Offer:
    """The columns that have no meaning yet."""

    def __init__(self, table: Table, platform: str, taken: set[str]) -> None:
        self.table = table
        self.taken = taken
        self.platform = platform

    def of_kind(self, kind: str, tier: Tier | None = None) -> list[Cells]:
        tiers = {tier} if tier is not None else set(Tier) - {Tier.HOMEMADE if self.platform else None}
        free = [cells for cells in self.table.of_kind(kind) if cells.header not in self.taken]
        return [cells for cells in free if kinds_of(cells.header)[kind].tier in tiers]

    def unknown(self) -> list[Cells]:
        columns = self.table.columns.values()
        return [cells for cells in columns if cells.header not in self.taken and not kinds_of(cells.header)]

    def take(self, meaning: Meaning, cells: Cells | None) -> Roles:
        if cells is None:
            return {}
        self.taken.add(cells.header)
        return {meaning: cells.header}


def _mostly(cells: Cells, test: Callable[[str], object]) -> bool:
    texts = [text for text in cells.texts[:_CELLS_TO_JUDGE] if not is_blank(text)]
    return 2 * sum(1 for text in texts if test(text)) >= len(texts) > 0


def _are_networks(cells: Cells) -> bool:
    """Whether a column that may hold channels has only the places where one platform shows its ads."""
    is_vague = kinds_of(cells.header)[Meaning.CHANNEL].tier is Tier.HOMEMADE
    places = {classify("network", text) for text in cells.texts[:_CELLS_TO_JUDGE] if not is_blank(text)} - {
        "any"
    }
    return (
        is_vague and "" not in places and len(places) == 1 and (len(cells.distinct) > 1 or places != {"meta"})
    )


def _is_date(text: str) -> bool:
    return bool(stamps_in(text) or serial_stamps(text))


def _first(candidates: Iterable[Cells], test: Callable[[str], object]) -> Cells | None:
    return next((cells for cells in candidates if _mostly(cells, test)), None)


def _dates(offer: _Offer, roles: Roles, stated: Sequence[Stamp]) -> Roles:
    """A day wins over the report's range, which wins over weeks, months and numbers."""
    days = offer.of_kind("date")
    longer = [cells for kind in ("week", "week_ending", "month", "period") for cells in offer.of_kind(kind)]
    if day := _first(days, _is_date):
        return offer.take(Meaning.DATE, day)
    if start := _first(offer.of_kind("start", Tier.USUAL), _is_date):
        return offer.take(Meaning.DATE, start) | offer.take(
            Meaning.END, _first(offer.of_kind("end", Tier.USUAL), _is_date)
        )
    day_number = _first(days, lambda text: period_number(text) is not None)
    if not day_number and (period := _first(longer, _is_date)):
        end = _first(offer.of_kind("end", Tier.USUAL), _is_date)
        return offer.take(Meaning.DATE, period) | offer.take(Meaning.END, end)
    if number := _first(
        [*offer.of_kind("date", Tier.USUAL), *longer, *days], lambda text: period_number(text) is not None
    ):
        return offer.take(Meaning.DATE, number)
    # A date column that cannot be read is still taken, so that its cells are reported and not added up.
    unreadable = filter(is_filled, [*offer.of_kind("date", Tier.USUAL), *longer])
    return _doubtful_range(offer, roles, stated) or offer.take(Meaning.DATE, next(unreadable, None))


def _doubtful_range(offer: _Offer, roles: Roles, stated: Sequence[Stamp]) -> Roles:
    """Start and End are the results' own, unless they show themselves to be the campaign's."""
    start = _first(offer.of_kind("start", Tier.FALLBACK), has_digit)
    ends = offer.of_kind("end")
    if start is None or (ends and (~start.blank & ~ends[0].where(has_digit)).any()):
        return {}
    columns = [start, *ends[:1]]
    if not ends and len(start.distinct) > 1 and not _recur(offer.table, roles, start):
        return {}
    if len(stated) == 2 and not any(_inside(columns, stated, order) for order in DateOrder):
        return {}
    return offer.take(Meaning.DATE, start) | offer.take(Meaning.END, ends[0] if ends else None)


def _inside(columns: list[Cells], stated: Sequence[Stamp], order: DateOrder) -> bool:
    whole = span(stated, order)
    periods = [span(stamps_in(text), order) for cells in columns for text in cells.texts]
    # The last end may be the next midnight.
    return bool(whole and all(whole.first <= each.first <= whole.last + 1 for each in periods if each))


def _unknown_ad(offer: _Offer, roles: Roles) -> Roles:
    """The ads of a sheet that names them in no known way."""
    if any(meaning in roles for meaning in IDENTITY if meaning is not Meaning.CHANNEL):
        if {Meaning.AD, Meaning.AD_ID} & set(roles) or offer.platform:
            return {}
        return offer.take(
            Meaning.AD, next((each for each in offer.of_kind("thing") if key(each.header) == "name"), None)
        )
    if offer.table.of_kind("headline"):
        return {}
    if thing := next(filter(is_filled, offer.of_kind("thing")), None):
        return offer.take(Meaning.AD, thing)
    if Meaning.CHANNEL in roles:
        return {}
    accounts = (cells for kind in ACCOUNT for cells in offer.of_kind(kind) if len(cells.distinct) > 1)
    return offer.take(Meaning.AD, (None if offer.platform else _only_names(offer)) or next(accounts, None))


def _only_names(offer: _Offer) -> Cells | None:
    """A lone column of words, or the only one that is no breakdown."""
    unknown = [cells for cells in offer.unknown() if is_filled(cells) and not _mostly(cells, is_period)]
    words = [cells for cells in unknown if holds_text(cells.distinct)]
    names = words if len(words) == 1 else [cells for cells in words if not is_breakdown(cells)]
    has_ids = any(holds_ids(cells.header, cells.distinct) for cells in unknown if cells not in names)
    return names[0] if len(names) == 1 and not has_ids else None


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


def _audience(offer: _Offer, roles: Roles) -> Roles:
    """Budgets are set by audience, so a campaign's audiences in one period are its groups."""
    audience = next(iter(offer.of_kind("audience")), None)
    if audience is None or offer.platform or {*LEVELS[0], *LEVELS[1]} & set(roles):
        return {}
    keys = codes_of(offer.table, roles, (Meaning.DATE, *IDENTITY))
    return offer.take(Meaning.GROUP, audience if tells_apart(audience.codes, keys, ~audience.blank) else None)


def _unknown_date(offer: _Offer, roles: Roles) -> Roles:
    """A column of dates under an unknown header is the period if ads recur under it."""
    if Meaning.DATE in roles:
        return {}
    dates = [cells for cells in offer.unknown() if _mostly(cells, stamps_in) and _mostly(cells, has_digit)]
    start = next((cells for cells in dates if _recur(offer.table, roles, cells)), None)
    once = [cells for cells in dates if len(cells.distinct) == 1]
    come_first = len(once) > 2 and [cells.header for cells in once[:2]] == [*offer.table.samples][:2]
    if start is None and (len(once) == 2 or come_first):
        start = once[0] if _ends_periods(*once[:2]) else None  # one range for the whole report
    ends = (cells for cells in dates if start and cells is not start and _ends_periods(start, cells))
    return offer.take(Meaning.DATE, start) | offer.take(Meaning.END, next(ends, None))


def lone_date(table: Table, roles: Roles, said: Collection[str]) -> Cells | None:
    """An unread column with one date throughout. It may be the results' day, or that of the download."""
    unknown = _Offer(table, "", {*said, *roles.values()}).unknown()
    return next(
        (
            cells
            for cells in unknown
            if len(cells.mapped(without_time).distinct) == 1 and _is_stamp(without_time(cells.texts[0]))
        ),
        None,
    )


def _ends_periods(start: Cells, end: Cells) -> bool:
    """Whether each start has one end, which comes no later than the next start."""
    rows = grouped([start.codes, end.codes], len(start.codes))[1][: 2 * _CELLS_TO_JUDGE].tolist()
    pairs = [
        stamps_in(start.text(row)) + stamps_in(end.text(row)) for row in rows if has_digit(start.text(row))
    ]
    for order in DateOrder:
        periods = sorted(filter(None, (span(pair, order) for pair in pairs if len(pair) == 2)))
        if len(periods) == len(pairs) and all(one.last <= other.first for one, other in pairwise(periods)):
            return True
    return False


def _recur(table: Table, roles: Roles, dates: Cells) -> bool:
    """Whether ads have rows under several of these dates, as they would not under the day they began."""
    identity = codes_of(table, roles, IDENTITY)
    ads, with_dates = (len(grouped(keys, len(table))[1]) for keys in (identity, [*identity, dates.codes]))
    return with_dates > _RECURRING * ads
