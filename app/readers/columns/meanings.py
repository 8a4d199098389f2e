"""Decides what each column means, from its header and, where that is not enough, its cells."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from app.readers.cells import Cells, grouped, has_digit, is_blank, quoted
from app.readers.dates import Stamp, is_period, period_number, serial_stamps, span, stamps_in
from app.readers.numbers import UNREADABLE, readings
from app.readers.reading import (
    ACCOUNT,
    FIGURES,
    IDENTITY,
    LEVELS,
    SEVERAL_COLUMNS,
    Answers,
    DateOrder,
    Meaning,
)
from app.readers.table.table import Table, holds_text, labelled_metrics
from app.readers.vocabulary import Tier, is_altered, key, kinds_of, split_unit
from app.records.errors import Question

Roles = dict[Meaning, str]  # the header of the column that has each meaning

_not_zero = re.compile(r"[1-9]").search
_CELLS_TO_JUDGE = 50
_RECURRING = 1.2  # dates for each ad; a few ads may merely share a name


def assign_meanings(
    table: Table, platform: str, stated: Sequence[Stamp], chosen: Mapping[str, Meaning]
) -> Roles:
    """`chosen` is what the user has said, and `stated` the range that the title or file name gives."""
    said = _by_header(table, chosen)
    roles: Roles = {meaning: header for header, meaning in said.items() if meaning not in SEVERAL_COLUMNS}
    offer = _Offer(table, platform, set(said))
    for meaning in (*IDENTITY, *FIGURES, Meaning.CURRENCY):
        if meaning not in roles:
            roles |= offer.take(meaning, _best(meaning, offer.of_kind(meaning)))
    roles |= _sales(offer, roles)
    roles |= _labelled(offer, roles)
    roles |= _value(offer, roles)
    if Meaning.IMPRESSIONS not in said.values() and _are_visits(table, roles):
        del roles[Meaning.IMPRESSIONS]
    roles |= _unknown_ad(offer, roles)
    for meaning in set(ACCOUNT) - set(roles):
        # A customer is an ad account to Google, and a visitor to everybody else.
        accounts = [
            cells for cells in offer.of_kind(meaning) if platform or "visitor" not in kinds_of(cells.header)
        ]
        roles |= offer.take(meaning, _best(meaning, accounts))
    if Meaning.DATE not in roles:
        roles = _dates(offer, roles, stated) | roles
    roles |= _unknown_date(offer, roles)
    return roles | _audience(offer, roles)


def budget_headers(table: Table, roles: Roles, answers: Answers) -> list[str]:
    """The columns of budgets. Without a column of spend, a known header may as well be that."""
    said = _by_header(table, answers.columns)
    kinds = ("group_budget", "campaign_budget", "budget") if Meaning.SPEND in roles else ()
    known = [cells.header for kind in kinds for cells in table.of_kind(kind)]
    return [header for header in said if said[header] is Meaning.BUDGET] + [
        header for header in known if header not in said and header not in roles.values()
    ]


def _by_header(table: Table, chosen: Mapping[str, Meaning]) -> dict[str, Meaning]:
    """The choices that are about this table's columns, however they spell the header."""
    headers = {key(header): header for header in table.columns} | {header: header for header in table.columns}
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


def has_figures(cells: Cells) -> bool:
    return any(_not_zero(str(cell)) for cell in cells.distinct)


def _is_filled(cells: Cells) -> bool:
    return not all(is_blank(str(cell)) for cell in cells.distinct)


def _best(meaning: Meaning, candidates: list[Cells]) -> Cells | None:
    filled = list(filter(_is_filled, candidates))
    if meaning not in FIGURES:
        return next(iter(filled), None)
    if meaning is Meaning.CONVERSIONS:
        # A lead campaign leaves Purchases at zero. But a 0 under Conversions is not overruled by All conv.
        usual = [cells for cells in filled if kinds_of(cells.header)[meaning].tier is Tier.USUAL]
        filled = list(filter(has_figures, usual or filled)) or filled
    return next(iter(filled or candidates), None)


def _labelled(offer: _Offer, roles: Roles) -> Roles:
    """Metrics that all have one label, as fb_spend and fb_clicks do, are those metrics."""
    found = labelled_metrics(offer.table.samples)
    labels = {label for label, _ in found.values()}
    if offer.platform or len(found) < 2 or len(labels) > 1 or is_altered(labels.pop()):
        return {}
    taken: Roles = {}
    for cells in offer.unknown():
        if cells.header in found and (meaning := Meaning(found[cells.header][1])) not in roles | taken:
            taken |= offer.take(meaning, cells)
    return taken


def _are_visits(table: Table, roles: Roles) -> bool:
    """Sessions or visitors are trials, unless they are fewer than the clicks, and so came after them."""
    trials, clicks = (
        table.columns.get(roles.get(each, "")) for each in (Meaning.IMPRESSIONS, Meaning.CLICKS)
    )
    rank = kinds_of(trials.header).get(Meaning.IMPRESSIONS) if trials else None
    return bool(
        trials and clicks and rank and rank.tier is Tier.HOMEMADE and _largest(trials) < _largest(clicks)
    )


def _sales(offer: _Offer, roles: Roles) -> Roles:
    """Sales are conversions if they are whole, bare and no more than the clicks. Otherwise they are money."""
    for sales in offer.of_kind("sales"):
        counts = _largest(sales)
        clicks = offer.table.columns.get(roles.get(Meaning.CLICKS, ""))
        is_count = not split_unit(sales.header)[1] and counts <= (_largest(clicks) if clicks else 1e9)
        for meaning in (Meaning.CONVERSIONS, Meaning.REVENUE) if is_count else (Meaning.REVENUE,):
            if meaning not in roles:
                return offer.take(meaning, sales)
    return {}


def _value(offer: _Offer, roles: Roles) -> Roles:
    """A bare "Value" is revenue where it cannot be what was spent."""
    if offer.platform or Meaning.REVENUE in roles or not {Meaning.SPEND, Meaning.CONVERSIONS} & set(roles):
        return {}
    values = offer.of_kind("value", None if Meaning.SPEND in roles else Tier.USUAL)
    return offer.take(Meaning.REVENUE, _first(values, lambda text: min(readings(text, True)) < UNREADABLE))


def _largest(cells: Cells) -> float:
    """A column's largest count, or infinity if it holds anything but counts."""
    wholes = ([value for value in readings(cell) if value == np.floor(value)] for cell in cells.distinct)
    return max((min(values) for values in wholes if values), default=0)


def _mostly(cells: Cells, test: Callable[[str], object]) -> bool:
    texts = [text for text in cells.texts[:_CELLS_TO_JUDGE] if not is_blank(text)]
    return 2 * sum(1 for text in texts if test(text)) >= len(texts) > 0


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
    unreadable = filter(_is_filled, [*offer.of_kind("date", Tier.USUAL), *longer])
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
    """In a sheet that names no ads in a known way, a lone column of words does."""
    if any(meaning in roles for meaning in IDENTITY if meaning is not Meaning.CHANNEL):
        if {Meaning.AD, Meaning.AD_ID} & set(roles) or offer.platform:
            return {}
        return offer.take(
            Meaning.AD, next((each for each in offer.of_kind("thing") if key(each.header) == "name"), None)
        )
    if offer.table.of_kind("headline"):
        return {}
    words = [
        cells for cells in offer.unknown() if holds_text(cells.distinct) and not _mostly(cells, is_period)
    ]
    lone = words if len(words) == 1 and Meaning.CHANNEL not in roles and not offer.platform else []
    accounts = [] if Meaning.CHANNEL in roles else offer.of_kind("account") + offer.of_kind("account_id")
    options = [*offer.of_kind("thing"), *lone, *(cells for cells in accounts if len(cells.distinct) > 1)]
    return offer.take(Meaning.AD, next(filter(_is_filled, options), None))


def _audience(offer: _Offer, roles: Roles) -> Roles:
    """Budgets are set by audience, so a campaign's audiences in one period are its groups."""
    audience = next(iter(offer.of_kind("audience")), None)
    if audience is None or offer.platform or {*LEVELS[0], *LEVELS[1]} & set(roles):
        return {}
    table, named = offer.table, ~audience.blank
    keys = [table.columns[roles[each]].codes[named] for each in (Meaning.DATE, *IDENTITY) if each in roles]
    mixed, apart = (grouped(each, named.sum())[1] for each in (keys, [*keys, audience.codes[named]]))
    return offer.take(Meaning.GROUP, audience if len(apart) > len(mixed) else None)


def _unknown_date(offer: _Offer, roles: Roles) -> Roles:
    """A column of dates under an unknown header is the period if ads recur under it."""
    if Meaning.DATE in roles:
        return {}
    dates = (cells for cells in offer.unknown() if _mostly(cells, stamps_in) and _mostly(cells, has_digit))
    return offer.take(
        Meaning.DATE, next((cells for cells in dates if _recur(offer.table, roles, cells)), None)
    )


def _recur(table: Table, roles: Roles, dates: Cells) -> bool:
    """Whether ads have rows under several of these dates, as they would not under the day they began."""
    identity = [table.columns[roles[meaning]].codes for meaning in IDENTITY if meaning in roles]
    ads, with_dates = (len(grouped(keys, len(table))[1]) for keys in (identity, [*identity, dates.codes]))
    return with_dates > _RECURRING * ads
