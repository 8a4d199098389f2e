"""Says which ad and account each row is about, and adds up the rows of one ad in one period."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cache, cached_property, partial
from zoneinfo import available_timezones

import numpy as np

from app.formats import count
from app.readers.cells import Cells, differing, grouped, is_blank, quoted, tidy
from app.readers.columns import is_breakdown
from app.readers.dates import Spans
from app.readers.draft import Draft
from app.readers.numbers import readings
from app.readers.reading import ACCOUNT, IDENTITY, LEVELS, MAX_FIGURE, MAX_NAME_LENGTH, Meaning, Repeats
from app.readers.sheets import SAMPLE_ROWS, holds_ids, holds_names
from app.readers.totals import sum_by
from app.readers.vocabulary import TIME_KINDS, classify, currencies_of, is_placeholder, kinds_of, mentions
from app.records.ads import Ad, AdAccount, account_key, accounts_of, channel_key, fold, identity, platform_of
from app.records.arrays import Flags, Floats, Ints, highest_by, numbered
from app.records.errors import Refusal
from app.records.results import METRICS, Metric, Period, Results

# Microsoft brackets its IDs, Meta's bulk editor prefixes them, and scripts make floats of them.
_WRAPPED_ID = re.compile(r"""(?:\[|="|'|(?:a|c|cg):)?(\d+)(?:\]|"|\.0)?""")
_IN_THOUSANDS = re.compile(r"\d{1,3}([,. ])\d{3}(?:\1\d{3}){2,}").fullmatch  # formatted as a number
_SCIENTIFIC = re.compile(r"\d(?:[.,]\d+)?[eE]\+\d+").fullmatch
_DIGITS_KEPT = 15  # by a spreadsheet, which turns the rest into zeros
_ESCAPED = re.compile(r"""(?:^|(?<=[;\t\r\n]))'(?=['"]*[=+@-])""")
_HEADLINES_SHOWN = 3  # as in a search result
_PLACE = (*IDENTITY, *ACCOUNT)
_OWN_CURRENCY = ("account_currency", "exchange_rate")
_time_zones = cache(available_timezones)
_WHOLE_ACCOUNT = "All ads"
_TIME_KINDS = TIME_KINDS | {"year"}
_SPLITTING_KINDS = _TIME_KINDS | {"breakdown"}
_DELIVERED = np.array([METRICS.index(each) for each in (Metric.IMPRESSIONS, Metric.CLICKS, Metric.SPEND)])
_ONCE_OR_ADDED = {Repeats.ONCE.value: "Count them once", Repeats.ADD.value: "Add them up"}
_BREAKDOWNS_NAMED = 3
_DECIMALS = 9  # drops the noise of adding floats, and nothing that a file holds
_TOO_LARGE_FOR_CHANCE = 100  # two breakdown rows may well both have 3 impressions and 1 click


@dataclass(frozen=True, eq=False)
class Placed:
    """The rows of results, each with its ad and its period."""

    draft: Draft
    ads: tuple[Ad, ...]
    ad_index: Ints  # rows
    spans: Spans

    @cached_property
    def latest(self) -> dict[int, int]:
        return self.latest_among(np.arange(len(self.ad_index)))

    def latest_among(self, rows: Ints) -> dict[int, int]:
        """Each ad's latest row."""
        latest = highest_by(self.ad_index[rows], self.spans.last[rows] << 32 | rows, len(self.ads))
        return {ad: each & 0xFFFFFFFF for ad, each in enumerate(latest.tolist()) if each >= 0}


def identify_ads(draft: Draft, spans: Spans) -> Placed:
    """Finds the ads, in order of appearance, and each row's ad.

    Ads are told apart by ID if they have one, and otherwise by their parents and their name.
    """
    columns, starts = _identity_columns(draft), spans.first
    texts = [cells.mapped(_unless_blank) for cells in draft.text_columns]
    pins = [cells.mapped(_unless_blank) for cells in draft.table.of_kind("pin") if texts]
    keys = (*columns.values(), *texts, *pins, *(draft.table.of_kind("currency") if draft.is_ours else ()))
    spelling, firsts = grouped([cells.codes for cells in keys], len(starts))
    spelled = [_ad(draft, columns, texts, row) for row in firsts.tolist()]
    for parts, empty in ((texts, ""), (pins, "-")) if texts else ():
        wordings = [[cells.text(row) or empty for cells in parts] for row in firsts.tolist()]
        spelled = _told_apart(spelled, wordings) if parts else spelled
    index = _index(spelled, spelling, starts)
    latest = highest_by(spelling, starts, len(spelled))
    newest_last = sorted(range(len(spelled)), key=lambda each: (latest[each], -each))
    ads = {index[each]: spelled[each] for each in newest_last}  # a renamed ad has its latest name
    return Placed(draft, tuple(ads[each] for each in sorted(ads)), index[spelling], spans)


def list_accounts(placed: Placed, currencies: Sequence[str]) -> tuple[AdAccount, ...]:
    """The ads' accounts. A platform's export is of an account even where it names none."""
    draft, ads, rows = placed.draft, placed.ads, placed.latest
    accounts = {}
    for ad, row in {account_key(ads[at]): (ads[at], row) for at, row in rows.items()}.values():
        zones = (cells.text(row) for cells in draft.table.of_kind("time_zone"))
        zone = next((each for each in zones if each in _time_zones()), "")
        own, rate = _own_currency(draft, row)
        if platform_of(ad.channel) or ad.account or ad.account_id or own:
            currency = own or (currencies[0] if len(currencies) == 1 else "")
            accounts[account_key(ad)] = AdAccount(ad.channel, ad.account_id, ad.account, currency, zone, rate)
    return tuple(accounts.values())


def _own_currency(draft: Draft, row: int) -> tuple[str, Decimal | None]:
    """The account's own currency and its exchange rate, which our download gives if it converted them."""
    columns = draft.table.columns if draft.is_ours else {}
    currency, rate = (columns[header].text(row) if header in columns else "" for header in _OWN_CURRENCY)
    if not (currency or rate):
        return "", None
    if currencies_of(currency) != (currency,) or not 0 < readings(rate)[0] < MAX_FIGURE:
        raise Refusal(f"Row {draft.table.numbers[row]} needs a currency and its exchange rate, or neither.")
    return currency, Decimal(f"{readings(rate)[0]:.15g}")


def in_own_currencies(results: Results) -> Results:
    """Converts each ad's money back into its account's currency, where our download converted it."""
    if not any(account.rate for account in results.accounts):
        return results
    rates = [float(each.rate or 1) if each else 1 for each in accounts_of(results.ads, results.accounts)]
    divisors = np.where(results.is_money, np.array(rates)[results.ad_index, None], 1)
    return replace(results, values=results.values / divisors)


def _unless_blank(text: str) -> str:
    return "" if is_blank(text) or is_placeholder(text) else text


def _bare_id(text: str) -> str:
    text = unicodedata.normalize("NFKC", text)
    found = _WRAPPED_ID.fullmatch(text.replace(marked[1], "") if (marked := _IN_THOUSANDS(text)) else text)
    return found[1] if found else _unless_blank(text)


def _unescaped(text: str) -> str:
    return _ESCAPED.sub("", text)


def _our_id(text: str) -> str:
    return _bare_id(text) if text.startswith("[") else _unescaped(text)


def _identity_columns(draft: Draft) -> dict[Meaning, Cells]:
    ids = {identifier: name for name, identifier in (*LEVELS, ACCOUNT)}
    of_name, of_id = (_unescaped, _our_id) if draft.is_ours else (_unless_blank, _bare_id)
    columns = {}
    for meaning, cells in ((each, found) for each in _PLACE if (found := draft.column(each))):
        too_long = cells.where(lambda text: len(text) > MAX_NAME_LENGTH)
        draft.table.refuse(cells, too_long, f"is longer than {MAX_NAME_LENGTH:,} characters")
        if meaning is Meaning.CHANNEL and not draft.is_ours:
            cells = cells.mapped(partial(unicodedata.normalize, "NFKC"))
        if meaning not in ids:
            names = [of_name(tidy(each, is_name=True)) for each in cells.distinct]
            columns[meaning] = replace(cells, distinct=names)
        elif damage := _lost_digits(cells, draft):
            if ids[meaning] not in draft.roles and draft.name_columns == [cells]:
                raise Refusal(f"{damage} Export the file again with names, and do not save it in Excel.")
            draft.warn(f"{damage} Names are used instead.")
        else:
            columns[meaning] = cells.mapped(of_id)
    return columns


def _lost_digits(ids: Cells, draft: Draft) -> str:
    """The sentence that reports IDs which a spreadsheet has rounded, or nothing if they are whole."""
    tails = [text[_DIGITS_KEPT:] for text in ids.texts if text.isdecimal() and len(text) > _DIGITS_KEPT + 1]
    zeroed = max(ids.texts, key=len) if tails and not "".join(tails).strip("0") and not draft.is_ours else ""
    example = next(filter(_SCIENTIFIC, ids.texts), zeroed)
    return example and (
        f"The IDs under {quoted(ids.header)}, such as {quoted(example)}, have lost their last digits: "
        "Excel rounds long numbers and writes them in scientific notation."
    )


def _ad(draft: Draft, columns: Mapping[Meaning, Cells], texts: list[Cells], row: int) -> Ad:
    cell = dict.fromkeys(_PLACE, "")
    cell |= {meaning: str(cells.distinct[cells.codes[row]]) for meaning, cells in columns.items()}
    wording = [text for cells in texts if (text := cells.text(row))]
    cell[Meaning.AD] = cell[Meaning.AD] or " | ".join(wording[:_HEADLINES_SHOWN])
    channel = cell[Meaning.CHANNEL] or draft.answers.channel or draft.platform
    # In a report on groups or campaigns, those are the ads.
    levels = ((cell[name], cell[identifier]) for name, identifier in LEVELS)
    name, identifier = next(filter(any, levels), (cell[Meaning.CHANNEL] or _WHOLE_ACCOUNT, ""))
    return Ad(
        name=name or identifier,
        channel=channel,
        campaign=cell[Meaning.CAMPAIGN],
        group=cell[Meaning.GROUP],
        ad_id=identifier,
        group_id=cell[Meaning.GROUP_ID],
        campaign_id=cell[Meaning.CAMPAIGN_ID],
        account=cell[Meaning.ACCOUNT],
        account_id=cell[Meaning.ACCOUNT_ID],
        currency="" if cell[Meaning.ACCOUNT] or cell[Meaning.ACCOUNT_ID] else _own_currency(draft, row)[0],
    )


def _told_apart(ads: list[Ad], wordings: list[list[str]]) -> list[Ad]:
    """Marks responsive ads that begin alike with a code for their text, the same in every file."""
    times = Counter(ads)
    codes = [hashlib.sha256("\n".join(filter(None, each)).encode()).hexdigest()[:4] for each in wordings]
    return [
        replace(ad, name=f"{ad.name} ({code})") if times[ad] > 1 and not ad.ad_id else ad
        for ad, code in zip(ads, codes, strict=True)
    ]


def _index(ads: list[Ad], spelling: Ints, starts: Ints) -> Ints:
    """Numbers the spellings so that those of one ad share a number. `spelling` is each row's.

    An ID outlasts its parents' names, unless it stands under different parents in one period.
    """
    ids = numbered((channel_key(ad.channel), ad.ad_id) if ad.ad_id else ad for ad in ads)
    parents = numbered((fold(ad.campaign), fold(ad.group)) for ad in ads)
    rows = (np.bincount(ids)[ids] > 1)[spelling]  # those of an ID that has several spellings
    reused = ids[spelling[rows][differing(parents[spelling[rows]], [ids[spelling[rows]], starts[rows]])]]
    is_bare = ~np.isin(ids, reused) & [bool(ad.ad_id) for ad in ads]
    bare = (replace(ad, campaign="", group="") if flag else ad for ad, flag in zip(ads, is_bare, strict=True))
    return numbered(map(identity, bare))


def add_up(placed: Placed, figures: Floats) -> Results:
    """Makes one result of the rows of each ad and period. `figures` is rows × `Results.columns`."""
    draft, ads, ad_index, spans = placed.draft, placed.ads, placed.ad_index, placed.spans
    counted = np.asarray(~np.isnan(figures).all(axis=1))
    if not np.diff(np.sort(spans.first * len(ads) + ad_index)).all():
        counted &= ~_copies(draft, figures)
    spans, rows = _without_overlaps(draft, ad_index, spans, counted), np.flatnonzero(counted)
    pairs = spans.first * len(ads) + ad_index  # in the order of the results: by period, then by ad
    _, firsts, group = np.unique(pairs[rows], return_index=True, return_inverse=True)
    has_repeats = len(firsts) < len(group)
    values = figures[rows if has_repeats else rows[firsts]]
    if has_repeats and not draft.table.sources:
        values = _explained(draft.take(counted), group, firsts, values, spans.dated)
    values, rows = sum_by(group, values, len(firsts)) if has_repeats else values, rows[firsts]
    ends = spans.first[rows] << 32 | spans.last[rows]
    packed = np.unique(ends)
    periods = tuple(Period(each >> 32, each & 0xFFFFFFFF, spans.dated) for each in packed.tolist())
    values, outcomes = values.round(_DECIMALS, out=values), (*draft.outcome_columns,)
    return Results(ads, periods, ad_index[rows], packed.searchsorted(ends), values, outcomes=outcomes)


def _copies(draft: Draft, figures: Floats) -> Flags:
    """The rows that repeat an earlier one in every cell, if they are to count once."""
    table = draft.table
    group, firsts = grouped([cells.codes for cells in table.columns.values()], len(table))
    telling = ((figures > 0).sum(axis=1) > 1) & (figures >= _TOO_LARGE_FOR_CHANCE).any(axis=1)
    repeated = firsts[group] != np.arange(len(table))
    if draft.answers.repeats is Repeats.ADD or not (repeated & telling).any():
        return np.zeros(len(table), bool)
    if draft.answers.repeats is None:
        row = int((repeated & telling).argmax())
        later, earlier = table.numbers[[row, firsts[group[row]]]]
        same = f"Row {later} repeats row {earlier}, with the same ad, period and figures."
        draft.ask(f"{same} Should repeated rows count once, or be added up?", "repeats", _ONCE_OR_ADDED)
    draft.note(f"{count(int(repeated.sum()), 'repeated row')} skipped.")
    return repeated


def _without_overlaps(draft: Draft, ad_index: Ints, spans: Spans, counted: Flags) -> Spans:
    """Refuses an ad whose periods overlap, unless each ends as the next begins or is about another part."""
    earlier, later = _overlapping(ad_index, spans, counted)
    if not len(earlier):
        return spans
    if (spans.last > spans.first)[counted].all() and (spans.first[later] == spans.last[earlier]).all():
        return replace(spans, last=spans.last - 1)
    # Amazon gives each search term the first and the last day on which it had a click.
    splits = [each for name, each in draft.table.columns.items() if classify("header", name) == "breakdown"]
    parts = grouped([ad_index, *(cells.codes for cells in splits)], len(ad_index))[0]
    if not len(_overlapping(parts, spans, counted)[0]):
        draft.note("The parts of an ad have overlapping dates, so the file is read as one period.")
        whole = Period(int(spans.first.min()), int(spans.last.max()), spans.dated)
        return Spans.throughout(whole, len(parts))
    one, other = sorted(draft.table.numbers[[earlier[0], later[0]]])
    raise Refusal(
        f"Rows {one} and {other} are about the same ad, and their dates overlap, so some days would count "
        "twice. Delete one of them."
    )


def _overlapping(ad_index: Ints, spans: Spans, counted: Flags) -> tuple[Ints, Ints]:
    """The earlier and the later row of each pair that has the same ad and overlapping periods."""
    order = np.lexsort((spans.last, spans.first, ad_index))
    order = order[counted[order]]
    earlier, later = order[:-1], order[1:]
    differ = (spans.first[earlier] != spans.first[later]) | (spans.last[earlier] != spans.last[later])
    found = (ad_index[earlier] == ad_index[later]) & differ & (spans.first[later] <= spans.last[earlier])
    return earlier[found], later[found]


def _explained(draft: Draft, group: Ints, firsts: Ints, figures: Floats, dated: bool) -> Floats:
    """Finds out, or asks, why an ad has several rows in one period, and returns the figures to add up."""
    varying = [
        cells
        for header, cells in draft.table.columns.items()
        if (header not in draft.roles.values() or (dated and cells is draft.column(Meaning.DATE)))
        and (holds_names(header, cells.distinct[:SAMPLE_ROWS]) or _SPLITTING_KINDS & set(kinds_of(header)))
        and (cells.alike != cells.alike[firsts][group]).any()
    ]
    if not dated and (times := [cells for cells in varying if _TIME_KINDS & set(kinds_of(cells.header))]):
        raise Refusal(
            f"The period numbers start again with each {quoted(times[0].header)}. Add a column of dates."
        )
    if _count_once(draft, varying, figures, firsts[group]):
        draft.note(f"The figures that repeat for each {quoted(varying[0].header)} count once.")
        figures[np.ix_(firsts[group] != np.arange(len(group)), _DELIVERED)] = np.nan
        return figures
    breakdowns = [cells for cells in varying if cells.header in draft.said_columns or is_breakdown(cells)]
    segment, segments = grouped([group, *(cells.alike for cells in breakdowns)], len(group))
    telling = [cells for cells in varying if (cells.alike != cells.alike[segments][segment]).any()]
    if draft.platform and draft.name_columns:  # a platform's other columns only split or describe its ads
        telling = [cells for cells in telling if _may_name_ads(draft, cells)]
    if not draft.name_columns and (telling or not (draft.platform and len(segments) == len(group))):
        choices = {f"{cells.header}=ad": quoted(cells.header) for cells in telling or varying}
        message = "No column names the ads, so the rows cannot be told apart. Say which one does."
        draft.ask(message, "columns", choices)
    elif telling and Meaning.AD_ID not in draft.roles and not draft.is_test:
        _ask_what_it_holds(draft, max(telling, key=lambda cells: len(cells.distinct)))
    summed = f"{count(len(group), 'row')} are added up into {count(len(firsts), 'result')}"
    # Rows that differ only in a ranking or a link are ads of one name.
    across = [each.header for each in varying if "result_type" not in kinds_of(each.header)]
    if across := [header for header in across if not mentions("trait", header)]:
        draft.note(f"{summed}, across {', '.join(map(quoted, across[:_BREAKDOWNS_NAMED]))}.")
    else:
        draft.warn(
            f"{summed}, because they have the same ad and period. If they are different ads, export the "
            "file with ad IDs."
        )
    return figures


def _count_once(draft: Draft, varying: list[Cells], figures: Floats, first_rows: Ints) -> bool:
    """Whether an ad's rows repeat its impressions, clicks and spend, as with a row for each action."""
    later = np.flatnonzero(first_rows != np.arange(len(first_rows)))
    delivered, first = (np.nan_to_num(figures[rows][:, _DELIVERED]) for rows in (later, first_rows[later]))
    is_telling = (delivered >= _TOO_LARGE_FOR_CHANCE).any() or (delivered % 1).any()
    if not (varying and is_telling and (delivered == first).all()):
        return False
    if any("result_type" in kinds_of(cells.header) for cells in varying):
        return True
    if draft.answers.repeats is None and not any("breakdown" in kinds_of(cells.header) for cells in varying):
        same = f"An ad’s impressions, clicks and spend are the same for each {quoted(varying[0].header)}."
        draft.ask(f"{same} Should they count once, or be added up?", "repeats", _ONCE_OR_ADDED)
    return draft.answers.repeats is Repeats.ONCE


def _may_name_ads(draft: Draft, cells: Cells) -> bool:
    is_name = mentions("naming", cells.header) and Meaning.AD not in draft.roles
    return (is_name or holds_ids(cells.header, cells.distinct)) and not cells.header.startswith("_")


def _ask_what_it_holds(draft: Draft, cells: Cells) -> None:
    are_ids = holds_ids(cells.header, cells.distinct)
    levels = [level[are_ids] for level in LEVELS if level[are_ids] not in draft.roles] or [Meaning.AD_ID]
    choices = {f"{cells.header}={each}": f"It is the {each.replace('_id', ' ID')}" for each in levels}
    choices[f"{cells.header}=ignore"] = "Parts of one ad: add them up"
    facts = f"Some rows have the same ad and period, but differ under {quoted(cells.header)}."
    draft.ask(f"{facts} What does that column hold?", "columns", choices)
