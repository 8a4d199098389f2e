"""Says which ad and account each row is about, and keeps the rows of the chosen platform campaigns."""

import hashlib
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import cache
from zoneinfo import available_timezones

import numpy as np

from app.formats import count
from app.readers import limits
from app.readers.cells import Cells, grouped, is_blank, quoted, tidy
from app.readers.draft import Draft
from app.readers.numbers import readings
from app.readers.reading import ACCOUNT, IDENTITY, LEVELS, Habit, Meaning, NoChosenCampaign
from app.readers.vocabulary import currencies_of
from app.records.ads import Ad, AdAccount, Key, account_key, accounts_of, identity, platform_of
from app.records.arrays import Flags, Ints
from app.records.errors import Refusal
from app.records.results import Results

# Microsoft brackets its IDs, Meta's bulk editor prefixes them, and scripts make floats of them.
_WRAPPED_ID = re.compile(r"""(?:\[|="|'|(?:a|c|cg):)?(\d+)(?:\]|"|\.0)?""")
_IN_THOUSANDS = re.compile(r"\d{1,3}([,. ])\d{3}(?:\1\d{3}){2,}").fullmatch  # formatted as a number
_SCIENTIFIC = re.compile(r"\d(?:[.,]\d+)?[eE]\+\d+").fullmatch
_DIGITS_KEPT = 15  # by a spreadsheet, which turns the rest into zeros
_ESCAPED = re.compile(r"""(?:^|(?<=[;\t\r\n]))'(?=['"]*[=+@-])""")
_HEADLINES_SHOWN = 3  # as in a search result
_PLACE = (*IDENTITY, *ACCOUNT)
_WHICH = "Which campaigns are to be read?"
_OWN_CURRENCY = ("account_currency", "exchange_rate")
_time_zones = cache(available_timezones)
WHOLE_ACCOUNT = "All ads"


def identify_ads(draft: Draft, starts: Ints) -> tuple[tuple[Ad, ...], Ints]:
    """The ads in order of appearance, and each row's ad. `starts` is when each row's period starts.

    Ads are told apart by ID if they have one, and otherwise by their parents and their name.
    """
    columns = _identity_columns(draft)
    texts = [cells.mapped(_unless_blank) for cells in draft.text_columns]
    pins = [cells.mapped(_unless_blank) for cells in draft.table.of_kind("pin") if texts]
    currencies = [
        cells for header, cells in draft.table.columns.items() if draft.is_ours and header in _OWN_CURRENCY
    ]
    spelling, firsts = grouped(
        [cells.codes for cells in (*columns.values(), *texts, *pins, *currencies)], len(starts)
    )
    spelled = [_ad(draft, columns, texts, row) for row in firsts.tolist()]
    if texts:
        spelled = _told_apart(spelled, [[cells.text(row) for cells in texts] for row in firsts.tolist()])
    if pins:
        spelled = _told_apart(
            spelled, [[cells.text(row) or "-" for cells in pins] for row in firsts.tolist()]
        )
    index = _index(spelled, _reused_ids(spelled, spelling, starts))
    latest = np.full(len(spelled), -1)
    np.maximum.at(latest, spelling, starts)
    newest_last = sorted(range(len(spelled)), key=lambda each: (latest[each], -each))
    ads = {index[each]: spelled[each] for each in newest_last}  # a renamed ad has its latest name
    return tuple(ads[each] for each in sorted(ads)), np.array(index, np.int64)[spelling]


def list_accounts(
    draft: Draft, ads: Sequence[Ad], rows: Mapping[int, int], currencies: Sequence[str]
) -> tuple[AdAccount, ...]:
    """The ads' accounts, each as one of their `rows` has it. A platform's export always is of an account."""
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
    """In our own download, an account's currency and its worth in the file's, where they differ."""
    columns = draft.table.columns if draft.is_ours else {}
    currency, rate = (columns[header].text(row) if header in columns else "" for header in _OWN_CURRENCY)
    if not (currency or rate):
        return "", None
    if currencies_of(currency) != (currency,) or not 0 < readings(rate)[0] < limits.MAX_FIGURE:
        raise Refusal(
            f"Row {draft.table.numbers[row]} needs a currency’s code and its exchange rate, or neither."
        )
    return currency, Decimal(f"{readings(rate)[0]:.15g}")


def in_own_currencies(results: Results) -> Results:
    """With each ad's money as its account has it, where our download has converted that."""
    if not any(account.rate for account in results.accounts):
        return results
    rates = [float(each.rate or 1) if each else 1 for each in accounts_of(results.ads, results.accounts)]
    divisors = np.where(results.is_money, np.array(rates)[results.ad_index, None], 1)
    return replace(results, values=results.values / divisors)


def _unless_blank(text: str) -> str:
    return "" if is_blank(text) else text


def _bare_id(text: str) -> str:
    found = _WRAPPED_ID.fullmatch(text.replace(marked[1], "") if (marked := _IN_THOUSANDS(text)) else text)
    return found[1] if found else _unless_blank(text)


def _unescaped(text: str) -> str:
    return _ESCAPED.sub("", text)


def _our_id(text: str) -> str:
    return _bare_id(text) if text.startswith("[") else _unescaped(text)


def _identity_columns(draft: Draft) -> dict[Meaning, Cells]:
    ids = {identifier: name for name, identifier in (*LEVELS, ACCOUNT)}
    columns = {}
    for meaning in _PLACE:
        if cells := draft.column(meaning):
            longest = max(cells.texts, key=len)
            if len(longest) > limits.MAX_NAME_LENGTH:
                place = draft.table.place(cells, cells.first_row(cells.texts.index(longest)))
                raise Refusal(f"{place} is longer than {limits.MAX_NAME_LENGTH:,} characters.")
            if meaning in ids and _lost_digits(cells, draft):
                _do_without(cells, draft, ids[meaning])
            else:
                tidied = _bare_id if meaning in ids else _unless_blank
                ours = _our_id if meaning in ids else _unescaped
                spelled = (tidy(cell, is_name=meaning not in ids) for cell in cells.distinct)
                columns[meaning] = replace(
                    cells, distinct=list(map(ours if draft.is_ours else tidied, spelled))
                )
    return columns


def _lost_digits(cells: Cells, draft: Draft) -> bool:
    tails = [text[_DIGITS_KEPT:] for text in cells.texts if text.isdecimal() and len(text) > _DIGITS_KEPT + 1]
    zeroed = bool(tails) and not "".join(tails).strip("0") and not draft.is_ours
    return zeroed or any(map(_SCIENTIFIC, cells.texts))


def _do_without(ids: Cells, draft: Draft, name: Meaning) -> None:
    example = next(filter(_SCIENTIFIC, ids.texts), max(ids.texts, key=len))
    damage = (
        f"The IDs under {quoted(ids.header)}, such as {quoted(example)}, have lost their last digits: "
        "Excel rounds long numbers and writes them in scientific notation."
    )
    if name not in draft.roles and draft.name_columns == [ids]:
        raise Refusal(
            f"{damage} The ads cannot be told apart. Export the file again and do not save it in Excel, "
            "or export it with the ads’ names."
        )
    draft.remarks.warnings.append(f"{damage} Names are used instead.")


def _ad(draft: Draft, columns: Mapping[Meaning, Cells], texts: list[Cells], row: int) -> Ad:
    cell = dict.fromkeys(_PLACE, "")
    cell |= {meaning: str(cells.distinct[cells.codes[row]]) for meaning, cells in columns.items()}
    wording = [text for cells in texts if (text := cells.text(row))]
    cell[Meaning.AD] = cell[Meaning.AD] or " | ".join(wording[:_HEADLINES_SHOWN])
    channel = cell[Meaning.CHANNEL] or draft.answers.channel or draft.platform
    # In a report on groups or campaigns, those are the ads.
    levels = ((cell[name], cell[identifier]) for name, identifier in LEVELS)
    name, identifier = next(filter(any, levels), (cell[Meaning.CHANNEL] or WHOLE_ACCOUNT, ""))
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
    codes = [
        hashlib.sha256("\n".join(filter(None, wording)).encode()).hexdigest()[:4] for wording in wordings
    ]
    return [
        replace(ad, name=f"{ad.name} ({code})") if times[ad] > 1 and not ad.ad_id else ad
        for ad, code in zip(ads, codes, strict=True)
    ]


def _reused_ids(ads: list[Ad], spelling: Ints, starts: Ints) -> set[tuple[str, str]]:
    """The IDs that stand under different parents in one period, and so do not name one ad."""
    places: dict[tuple[str, str], set[tuple[str, str]]] = {}
    for ad in ads:
        places.setdefault((ad.channel, ad.ad_id), set()).add((ad.campaign, ad.group))
    moved = np.array([bool(ad.ad_id) and len(places[ad.channel, ad.ad_id]) > 1 for ad in ads])[spelling]
    seen: dict[tuple[str, str, int], tuple[str, str]] = {}
    reused = set()
    for each, start in set(zip(spelling[moved].tolist(), starts[moved].tolist(), strict=True)):
        ad = ads[each]
        if seen.setdefault((ad.channel, ad.ad_id, start), (ad.campaign, ad.group)) != (ad.campaign, ad.group):
            reused.add((ad.channel, ad.ad_id))
    return reused


def _index(ads: list[Ad], reused: set[tuple[str, str]]) -> list[int]:
    """Numbers the spellings so that those of one ad share a number. An ID outlasts its parents' names."""
    numbers: dict[Key, int] = {}
    bare = (
        replace(ad, campaign="", group="") if ad.ad_id and (ad.channel, ad.ad_id) not in reused else ad
        for ad in ads
    )
    return [numbers.setdefault(identity(ad), len(numbers)) for ad in bare]


def narrow(draft: Draft) -> tuple[Flags, Habit]:
    """The rows of the chosen platform campaigns, and the habit that remembers the choice.

    The choice is a list. Only the user adds to it, or a rename that an ID proves.
    """
    habit, said, names = draft.habit, draft.said.campaigns, set(draft.campaigns)
    cells, ids = draft.column(Meaning.CAMPAIGN), draft.column(Meaning.CAMPAIGN_ID)
    wanted, choices = set(draft.answers.campaigns or ()), {name: name for name in draft.campaigns}
    if said is None and wanted and not cells and habit.layout != draft.layout:
        message = "Earlier files were narrowed to some platform campaigns, but this one names none."
        draft.ask(message, "campaigns", {"all": "Read the whole file"})
    if said is None and not wanted and (earlier := names & draft.chosen_before):
        draft.ask(f"An earlier file was narrowed to {quoted(min(earlier))}. {_WHICH}", "campaigns", choices)
    if not (cells and wanted):
        return np.ones(len(draft.table), bool), Habit(campaigns=said) if cells and said == () else habit
    kept = cells.where(wanted.__contains__)
    if ids and said is None:
        kept |= ids.where(set(habit.campaign_ids).__contains__)
    if not (chosen := set(cells.take(kept).texts)):
        message = f"The file has no chosen campaign, such as {quoted(min(wanted))}. {_WHICH}"
        raise NoChosenCampaign(message, "campaigns", choices)
    seen = set(habit.seen_campaigns)
    gone, new = (wanted - chosen) & seen, names - chosen - seen
    if said is None and new and gone and not (ids and habit.campaign_ids):
        cause = f"{quoted(min(gone))} is no longer in the file, and {quoted(min(new))} is new."
        draft.ask(f"{cause} {_WHICH}", "campaigns", choices)
    if said is None and new and seen:
        draft.remarks.warnings.append(f"{quoted(min(new))} is new in the file, and has not been chosen.")
    if left_out := len(names - chosen):
        draft.note(f"{count(left_out, 'other campaign')} in the file left out.")
    # A chosen campaign that is idle today, or in another account's file, stays chosen.
    chosen |= wanted | set(habit.campaigns or ()) - names
    chosen_ids = (
        set(habit.campaign_ids) - set(ids.texts) | set(ids.take(kept).texts) if ids else habit.campaign_ids
    )
    return kept, Habit(
        campaigns=tuple(sorted(chosen)),
        seen_campaigns=tuple(sorted(names | seen)),
        campaign_ids=tuple(sorted(filter(None, chosen_ids))),
    )
