"""Reads a shop's or a CRM's file into daily sums.

Such files hold customers' names and addresses. Only the columns named here are ever loaded, so nothing
else can reach a message, a log or the database.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from enum import IntEnum
from itertools import chain, compress, groupby, islice, repeat
from math import fsum, isnan
from typing import Any

import numpy as np

from app.formats import count
from app.readers.cells import Progress, Row, folded, has_digit, key, quoted, tidy
from app.readers.dates import read_periods
from app.readers.numbers import UNREADABLE, read_figures, split_amount
from app.readers.reading import MAX_NAME_LENGTH, NO_ANSWERS, Answers, Habit, Limits, Remarks
from app.readers.sheets import HEAD_ROWS, Table, load_table, open_sheets
from app.readers.vocabulary import TIME_KINDS, currencies_of, is_total_label, kinds_of, metric_of, split_unit
from app.records.arrays import Floats, Ints
from app.records.errors import Refusal
from app.records.outcomes import TAG_SEPARATOR, BusinessData, Sale, Tally
from app.records.results import METRICS, Metric

MOST_DAYS = 20 * 366
MOST_TALLIES = 50_000
# A sale's day, or a tally's day, tag, stage and `is_column`; and then a count and an amount. A figure
# is None where the file has no column for it, and NaN where a blank leaves its sum unknown.
# A record for each of a large file's orders would take longer than reading the file.
Entry = tuple[Any, ...]


# Headers, the best first.
_DAY = "Create Date", "Created at", "Created Date", "Date created", "Created time", "Created", "Nth day"
_ORDERS = "Orders", "Ecommerce purchases", "Purchases", "Transactions", "Key events", "Conversions"
_NET = "Total sales", "Net sales", "Purchase revenue", "Total revenue", "Revenue"
_REVENUE = *_NET, "Gross sales", "Sales", "Turnover"
_STAGE = "Deal Stage", "Stage", "Lifecycle Stage", "Pipeline stage", "Lead Status", "Status"
_AMOUNT = "Amount in company currency", "Amount", "Deal value", "Value", "Revenue"
_RECORD = "Record ID", "Deal ID", "Lead ID", "Opportunity ID", "Contact ID"
_PERSON = "Email", "Email address", "Phone", "Phone number", "Last name", "Full name", "Deal Name"
_UTM = "utm_campaign", "utm_id", "utm_content", "Campaign source", "Primary Campaign Source"
_SOURCE = "Original Traffic Source", "Original Source", "Original Source Type"
_DRILL_DOWNS = [[f"{source} Drill-Down {n}" for source in _SOURCE] for n in "12"]
_NO_TAGS = "Name", "ID", "Title", *_RECORD
_NAMES = "campaign", "campaign_id", "group", "group_id", "ad", "ad_id"
_SHOPIFY = "Name", "Financial Status", "Total", "Cancelled at", "Refunded Amount"

_is_later_stage = re.compile(
    r"(?<!dis)(?<!un)qualif|\b[ms]qls?\b|opportunit|\bdeals?\b|\bwon\b|appointment|booked|\bdemos?\b|customers"
    r"|profit|margin|pipeline"
).search
_is_money = re.compile(r"profit|margin|pipeline|value|amount|revenue").search
_is_ratio = re.compile(r"%|/|\brate\b|\bper\b|\bavg\b|average").search
_START_DATE = re.compile(r"#\s*Start date:\s*(\d{8})").match
_NEVER_SOLD = ("voided", "refunded", "expired")


class Accept(IntEnum):
    """Which files count as the business's. Each includes those before it."""

    LISTS = 1  # of orders or leads
    DAILY = 2  # daily figures whose headers say that they are sales or later stages
    ANY = 3  # whatever can be read so, because the user has said that it is


def read_business_files(
    files: Sequence[bytes],
    answers: Answers = NO_ANSWERS,
    accept: Accept = Accept.DAILY,
    progress: Progress = lambda _: None,
) -> tuple[BusinessData | None, list[int]]:
    """What the business's files hold, as the parts of one export, and the positions of the other files."""
    found = [list(_parts_of(raw, answers, accept, progress)) for raw in files]
    others = [at for at, parts in enumerate(found) if not parts]
    if others and accept is Accept.ANY:
        raise Refusal(
            "No table of sales or leads was found. Sales need a date, and orders or revenue. "
            "Leads need a date, a campaign or UTM tag, and a stage or a column of counts."
        )
    return _together([part for parts in found for part in parts]) if any(found) else None, others


@dataclass(frozen=True)
class _Header:
    names: Sequence[str]

    def find(self, *wanted: str) -> str:
        """The first of these that the file has, as it spells it."""
        by_key = {key(split_unit(name)[0]): name for name in reversed(self.names)}
        return next(filter(None, map(by_key.get, map(key, wanted))), "")

    def of_kind(self, kinds: Iterable[str]) -> list[str]:
        """The best header of each kind."""
        ranked = ([(kinds_of(each)[of], each) for each in self.names if of in kinds_of(each)] for of in kinds)
        return list(dict.fromkeys(min(found)[1] for found in ranked if found))

    @property
    def is_orders(self) -> bool:
        return bool(self.find("Financial Status") and self.find("Total"))

    @property
    def is_about_ads(self) -> bool:
        """Whether this is a report on ads. Beside people's details, that takes spend and another metric."""
        metrics = {metric_of(name) for name in self.names if key(name) not in map(key, _AMOUNT)}
        metrics -= {Metric.REVENUE, None}
        if self.find(*_PERSON):
            return Metric.SPEND in metrics and len(metrics) > 1 and not self.find(*_RECORD)
        return bool(metrics - {Metric.CONVERSIONS})

    @property
    def day(self) -> str:
        return self.find(*_DAY) or next(iter(self.of_kind(["date", *sorted(TIME_KINDS)])), "")

    @property
    def tags(self) -> list[str]:
        """The headers that name a campaign, group or ad. A bare “Name” is a person's or an order's."""
        named = [name for name in self.of_kind(_NAMES) if key(name) not in map(key, _NO_TAGS)]
        return list(dict.fromkeys(filter(None, [*map(self.find, _UTM), *named])))


@dataclass(frozen=True, eq=False)
class _Sheet:
    """The columns of a table that are worth loading."""

    table: Table
    days: Ints  # rows
    answers: Answers

    @property
    def span(self) -> set[int]:
        return set(range(int(self.days.min()), int(self.days.max()) + 1))

    def texts(self, header: str) -> list[str]:
        cells = self.table.columns.get(header)
        return [cells.texts[code] for code in cells.codes.tolist()] if cells else [""] * len(self.days)

    def figures(self, header: str, blank: float = 0.0, *, are_counts: bool = False) -> Floats:
        cells = self.table.columns[header]
        figures, _ = read_figures(self.table, {Metric.REVENUE: cells}, self.answers.decimal_mark, blank)
        self.table.remarks.check()
        column = figures[:, METRICS.index(Metric.REVENUE)]
        self.table.refuse(cells, column == UNREADABLE, "is not a number")
        self.table.refuse(cells, (column < 0) & are_counts, "cannot be negative")
        return np.where(np.isnan(column), blank, column)

    def currency(self, header: str) -> str:
        """The currency that a column, the header or the amounts name. A bare $ names none."""
        amounts = self.table.columns[header].texts if header else []
        units = {*self.texts("Currency"), *(split_amount(text)[1] for text in amounts)} - {""}
        codes = {each[0] for each in (split_unit(header)[1], *map(currencies_of, units)) if len(each) == 1}
        if len(codes) > 1:
            raise Refusal(f"The file has amounts in {' and '.join(sorted(codes))}. Export one currency.")
        return "".join(codes)


@dataclass(frozen=True)
class _Part:
    """What one table gave. Where parts overlap, entries with the same identity count once."""

    sales: dict[object, Entry]
    tallies: dict[object, Entry]
    days: set[int]  # that it speaks for
    currency: str
    notes: tuple[str, ...] = ()


def _parts_of(raw: bytes, answers: Answers, accept: Accept, progress: Progress) -> Iterator[_Part]:
    try:
        sheets = [(row for row in sheet.rows if any(row[1])) for sheet in open_sheets(raw, progress=progress)]
        heads = [list(islice(rows, HEAD_ROWS)) for rows in sheets]
    except Refusal:
        if accept is Accept.ANY:
            raise
        return  # the reader of reports says why, with the file's name
    for head, rows in zip(heads, sheets, strict=True):
        if accept >= Accept.DAILY and any(_START_DATE(tidy(cells[0])) for _, cells in head):
            yield from _analytics_tables(chain(head, rows), answers)
            return
        for at, (_, cells) in enumerate(head):
            header = _Header(list(map(tidy, cells)))
            if header.is_about_ads and not header.is_orders:
                return
            if header.day and (part := _read(header, chain(head[at + 1 :], rows), answers, accept)):
                yield part
                return


def _read(header: _Header, rows: Iterator[Row], answers: Answers, accept: Accept) -> _Part | None:
    is_certain = accept is Accept.ANY
    if header.is_orders:
        return _orders(header, rows, answers)
    # Unless the user says so, a table is the business's only if it cannot be a sheet of the ads' results.
    has_counts = Metric.CONVERSIONS in map(metric_of, header.names) and not header.find(*_RECORD, *_PERSON)
    has_stage = header.find(*_STAGE) if is_certain else header.find(*_STAGE[:-1]) and not has_counts
    if has_stage or (header.tags and header.find(*_RECORD, *_PERSON)):
        return _leads(header, rows, answers)
    if accept < Accept.DAILY:
        return None
    if header.tags:
        figures = [name for name in header.names if name and not _is_ratio(folded(name))]
        outcomes = [name for name in figures if _is_later_stage(folded(name).replace("_", " "))]
        unknown = [name for name in figures if not (kinds_of(name) or name in (*outcomes, *header.tags))]
        if is_certain and not outcomes:
            outcomes = [name for name in figures if metric_of(name) or name in unknown]
        elif unknown and not is_certain:  # one may be the spend
            return None
        return _daily_outcomes(header, outcomes, rows, answers) if outcomes else None
    is_split = header.of_kind(["thing", "audience", "ad", "channel"])
    says_sales = header.find(*_ORDERS[:-2], *_REVENUE) and not is_split
    is_sales = header.find(*_ORDERS, *_REVENUE) if is_certain else says_sales
    return _daily_sales(header, rows, answers) if is_sales else None


def _load(header: _Header, wanted: Iterable[str], rows: Iterable[Row], answers: Answers) -> _Sheet:
    """Loads the day and the wanted columns, without rows that have no date, such as totals and notes."""
    names = [name for name in dict.fromkeys([header.day, *wanted, header.find("Currency")]) if name]
    places = [header.names.index(name) for name in names]
    names = ["Currency" if key(name) == "currency" else name for name in names]
    cut = ((number, [cells[at] if at < len(cells) else "" for at in places]) for number, cells in rows)
    dated = (row for row in cut if has_digit(day := tidy(row[1][0])) and not is_total_label(day))
    table = load_table(names, dated, names, Limits(), Remarks())
    spans = read_periods(table, table.columns[header.day], None, (), answers.over(Habit()))
    table.remarks.check()
    if not spans.dated or (spans.first != spans.last).any():
        raise Refusal(f"The rows under {quoted(header.day)} are not single days. Export the figures by day.")
    if np.ptp(spans.first) > MOST_DAYS:
        raise Refusal(f"The dates under {quoted(header.day)} span over 20 years. One may be mistyped.")
    return _Sheet(table, spans.first, answers)


def _orders(header: _Header, rows: Iterator[Row], answers: Answers) -> _Part:
    """Reads Shopify's orders. Each line item has a row, and only the order's first has its total."""
    name, status, total, cancelled, refunded = map(header.find, _SHOPIFY)
    sheet = _load(header, [name, status, total, cancelled, refunded], rows, answers)
    statuses, totals = [folded(text) for text in sheet.texts(status)], sheet.figures(total, np.nan)
    if not any(statuses):
        raise Refusal("No row has a financial status, so these are abandoned checkouts. Export the orders.")
    amounts = totals - (sheet.figures(refunded) if refunded else 0)
    is_sold = (amounts > 0) & ~np.isin(statuses, _NEVER_SOLD) & (np.array(sheet.texts(cancelled)) == "")
    orders = compress(zip(sheet.texts(name), sheet.days.tolist(), amounts.tolist(), strict=True), is_sold)
    sales = {order or object(): (day, 1, amount) for order, day, amount in orders}
    left_out = int((~np.isnan(totals) & ~is_sold).sum())
    notes = [f"Left out {count(left_out, 'order')}: cancelled, refunded or free."] if left_out else []
    return _Part(sales, {}, sheet.span, sheet.currency(total), tuple(notes))


def _daily_sales(header: _Header, rows: Iterable[Row], answers: Answers) -> _Part:
    orders, revenue, notes = header.find(*_ORDERS), header.find(*_REVENUE), []
    if key(revenue) == "sales" and not orders:
        raise Refusal("“Sales” may be a count or an amount. Head the column “Orders” or “Revenue”.")
    if orders and any(key(name).startswith(("product", "item")) for name in header.names):
        split = "The file is split by product, which counts an order once for each"
        if not revenue:
            raise Refusal(f"{split}. Export it by day.")
        orders, notes = "", [f"{split}, so orders are left out."]
    sheet, read = _load(header, [orders, revenue], rows, answers), list(filter(None, (orders, revenue)))
    blanks = [sheet.table.columns[name].blank for name in read]
    if empty := next(compress(read, map(all, blanks)), None):
        raise Refusal(f"The column {quoted(empty)} is empty. Fill it in, or delete it.")
    # A row that has only its date is still to be filled in.
    unfilled = set(sheet.days.tolist()) - set(sheet.days[~np.all(blanks, axis=0)].tolist())
    figures = np.array([sheet.figures(name, np.nan, are_counts=name == orders) for name in read])
    # A blank is zero, unless the figure beside it shows that something was sold. Then it is not known.
    figures = np.where((figures > 0).any(axis=0), figures, np.nan_to_num(figures))
    counts = figures[0].tolist() if orders else repeat(None)
    amounts = figures[-1].tolist() if revenue else repeat(None)
    sums = _summed(zip(sheet.days.tolist(), counts, amounts, strict=False))
    sales: dict[object, Entry] = {(day, *read): (day, *sold) for day, *sold in sums if day not in unfilled}
    notes.append(f"Read {' and '.join(map(quoted, read))}.")
    return _Part(sales, {}, sheet.span - unfilled, sheet.currency(revenue), tuple(notes))


def _analytics_tables(rows: Iterator[Row], answers: Answers) -> Iterator[_Part]:
    """Reads GA4's file, which has several tables, each under lines that start with #."""
    start, taken = date.min, set[str]()
    for is_remark, lines in groupby(rows, lambda row: tidy(row[1][0]).startswith("#")):
        (_, names), *body = block = list(lines)
        if is_remark:
            stated = filter(None, (_START_DATE(tidy(cells[0])) for _, cells in block))
            start = next((date.fromisoformat(found[1]) for found in stated), start)
            continue
        # Of the tables that hold a measure, only the first is sure to be for the report's own range.
        header = _Header(["" if key(name) in taken else name for name in map(tidy, names)])
        if key(header.names[0]) == key("Nth day"):
            body = [(number, [_nth_day(start, tidy(cells[0])), *cells[1:]]) for number, cells in body]
        if header.day and body and (kinds := [kind for kind in (_ORDERS, _REVENUE) if header.find(*kind)]):
            taken.update(map(key, chain(*kinds)))
            yield _daily_sales(header, body, answers)


def _nth_day(start: date, offset: str) -> str:
    return str(start + timedelta(int(offset))) if offset.isdecimal() and len(offset) < 5 else ""


def _tags(sheet: _Sheet, header: _Header) -> list[str]:
    """Each row's campaign. HubSpot has it in the first drill-down for search, and the second for social."""
    first, second = (sheet.texts(header.find(*keys)) for keys in _DRILL_DOWNS)
    sources = map(key, sheet.texts(header.find(*_SOURCE)))
    drilled = [
        {"paidsearch": one, "paidsocial": two}.get(source, "")
        for source, one, two in zip(sources, first, second, strict=True)
    ]
    parts = zip(drilled, *map(sheet.texts, header.tags), strict=True)
    return [TAG_SEPARATOR.join(dict.fromkeys(filter(None, each)))[:MAX_NAME_LENGTH] for each in parts]


def _leads(header: _Header, rows: Iterator[Row], answers: Answers) -> _Part:
    stage, amount, record = header.find(*_STAGE), header.find(*_AMOUNT), header.find(*_RECORD)
    drilled = [header.find(*keys) for keys in (_SOURCE, *_DRILL_DOWNS)]
    sheet = _load(header, [stage, amount, record, *drilled, *header.tags], rows, answers)
    tags = _tags(sheet, header)
    if not any(tags):
        raise Refusal("No lead names its campaign. Export them with the campaign, ad set or UTM tag.")
    amounts = sheet.figures(amount).tolist() if amount else [None] * len(tags)
    stages = [text[:MAX_NAME_LENGTH] or "No stage" for text in sheet.texts(stage)]
    leads = zip(sheet.days.tolist(), tags, stages, repeat(False), repeat(1.0), amounts, strict=False)
    tallies = {each or object(): lead for each, lead in zip(sheet.texts(record), leads, strict=True)}
    return _Part({}, tallies, sheet.span, sheet.currency(amount))


def _daily_outcomes(header: _Header, outcomes: list[str], rows: Iterator[Row], answers: Answers) -> _Part:
    sheet = _load(header, [*outcomes, *header.tags], rows, answers)
    days, tags, tallies, currency = sheet.days.tolist(), _tags(sheet, header), list[Entry](), ""
    rows_of_ads = [not is_total_label(tag) for tag in tags]
    for name in outcomes:
        title, units = split_unit(name)
        if is_money := units or _is_money(folded(name)):
            currency = sheet.currency(name) or currency
        counts = repeat(None) if is_money else sheet.figures(name, are_counts=True).tolist()
        amounts = sheet.figures(name).tolist() if is_money else repeat(None)
        entries = zip(days, tags, repeat(title.strip()), repeat(True), counts, amounts, strict=False)
        tallies += compress(entries, rows_of_ads)
    return _Part({}, {each[:-2]: each for each in _summed(tallies)}, sheet.span, currency)


def _together(parts: list[_Part]) -> BusinessData:
    """Adds the parts up. A day without a row, between a part's first and last, had no sale."""
    if len(currencies := {part.currency for part in parts} - {""}) > 1:
        raise Refusal(f"The files have amounts in {' and '.join(sorted(currencies))}. Import one currency.")
    sold = {identity: sale for part in parts for identity, sale in part.sales.items()}.values()
    zeros = [0.0 if any(each[figure] is not None for each in sold) else None for figure in (-2, -1)]
    spanned = ((day, *zeros) for part in parts if part.sales for day in part.days)
    sales = [Sale(day, *map(_if_known, figures)) for day, *figures in _summed(chain(sold, spanned))]
    counted = {identity: each for part in parts for identity, each in part.tallies.items()}
    tallies = [
        Tally(day, tag, stage, number, amount, is_column)
        for day, tag, stage, is_column, number, amount in _summed(counted.values())
    ]
    if len(tallies) > MOST_TALLIES:
        raise Refusal(f"The file has over {MOST_TALLIES:,} sums by day, tag and stage. Export fewer days.")
    if not sales and not tallies:
        raise Refusal("The file has no order that was paid for.")
    notes = dict.fromkeys(note for part in parts for note in part.notes)
    return BusinessData(tuple(sales), tuple(tallies), "".join(currencies), tuple(notes))


def _summed(entries: Iterable[Entry]) -> list[Entry]:
    """Add up the entries that differ only in their figures, and sort them. A sum of no figures is None."""
    alike = defaultdict(list)
    for entry in entries:
        alike[entry[:-2]].append(entry[-2:])
    return [(*about, *map(_sum_of, zip(*alike[about], strict=True))) for about in sorted(alike)]


def _if_known(figure: float | None) -> float | None:
    return None if figure is None or isnan(figure) else figure


def _sum_of(figures: Iterable[float | None]) -> float | None:
    known = [each for each in figures if each is not None]
    return round(fsum(known), 6) if known else None
