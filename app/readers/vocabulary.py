"""Looks words up in vocabulary.toml: headers, platforms and currencies."""

import re
import tomllib
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from enum import IntEnum
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from app.readers.cells import folded, key
from app.readers.reading import MoneyUnit
from app.records.results import METRICS, Metric

_TABLE = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
WORDS: Mapping[str, list[str]] = _TABLE["words"]
TIME_KINDS = {"date", "week", "month", "period"}
BUDGET_KINDS = ("group_budget", "campaign_budget", "budget")
STATUS_KINDS = ("ad_status", "group_status", "campaign_status", "status")

_LONGEST_HEADER = 120
_MONEY_KINDS = {"spend", "revenue", "sales", "value", "money_outcome", *BUDGET_KINDS}
_FIGURE_KINDS = {*METRICS, "results", "sales", "failures"}
_LAST = 1000  # a place after every header in a list
_LISTED = re.compile(r"[^|\s][^|\n]*").findall
_NAME = re.compile(r"[ _]name$", re.I)
_QUALIFIED = re.compile(r"([^(\[,]+)([(\[][^()\[\]]+[)\]]|, .+)")
is_rate = re.compile(rf"%|/|\b(?:{'|'.join(WORDS['rate'])})\b", re.I).search
_is_scaled = re.compile(rf"000|\b(?:{'|'.join(WORDS['scale'])})\b", re.I).search
_API_PREFIX = re.compile(r"^(?:metrics?|dimensions?|segments)[._]+|^ad_group_ad[._](?=ad[._])", re.I)
_FILLER = re.compile(
    r"^(?:(?:#|no\.?|number|num|sum|count)[ _]+(?:of[ _]+)?|total[ _]*|[总總총] ?|合計|实际)"
    r"|[ _](?:total|count|sum|всего)$",
    re.I,
)
_WORD_SEAM = re.compile(r"(?<=[a-z])(?=[A-Z])|[¹²³]")  # in camelCase, or before the mark of a footnote
_NEUTRAL = "|".join(WORDS["neutral"])
_NEUTRAL_ENDS = re.compile(
    rf"^(?:(?:{_NEUTRAL})[ _.:,]+)+|(?:[ _.]+(?:{_NEUTRAL})|[ _]?\d+d)+$"
)  # as in sales7d
_WORTH = re.compile("^(?:{0}) | (?:{0})$".format("|".join(WORDS["worth"])))
_LINKING = re.compile(rf"(?<= )(?:{'|'.join(WORDS['linking'])}) ")
_UNIT = re.compile(r"(.+?)[ _,.]*?(?:[ _(\[]in)?(?:[ _.(\[]([^\s_.()\[\]]{1,3}\$?)|([$€£]))[)\]_.]{0,2}")
_SMALL_UNIT = re.compile(r"[ _(\[]+(?:in[ _])?(?:(micros?)|cents?)[)\]]?$|(micro)(?!soft)", re.I)
WORD_BREAK = re.compile(r"[\s_:|()\[\]–—-]+")
_TOTAL = "|".join(map(folded, WORDS["total"]))
_ONLY_TOTAL = re.compile(rf"\W*(?:{_TOTAL})(?: (?:of|de|von|des?) \d+ \w+| \(.*\))?\W*").fullmatch
_TOTAL_OF = re.compile(rf"(?:{_TOTAL}) ?:").match  # "Total: Account", or an ad of that name
_SOME_TOTAL = re.compile(rf"^(?:{_TOTAL})\b|\b(?:{_TOTAL})\W*$")
_LONGEST_METRIC = 4  # words


class Tier(IntEnum):
    USUAL = 0
    FALLBACK = 1
    HOMEMADE = 2


class Rank(NamedTuple):
    """Lower wins."""

    tier: Tier
    place: int
    trimmed: bool = False  # "Total impressions" gives way to "Impressions"


def _keys_listed(header: str) -> set[str]:
    """The keys of a listed header: also without linking words, and with accents as Excel garbles them."""
    keys = {plain := key(header)}
    if plain.isascii() and not header.isascii():
        keys.add(key(header.encode().decode("cp1252", "replace")))
    if plain.isascii() and header.count(" ") > 1:
        keys.add(key(_unlinked(header)))
    return keys


def _unlinked(header: str) -> str:
    """Drops linking words, so that "Valeur conv." matches "Valeur de conv."."""
    return _LINKING.sub("", folded(header))


@cache
def _index() -> dict[str, dict[str, Rank]]:
    """The kinds of each key."""
    index: dict[str, dict[str, Rank]] = defaultdict(dict)
    for kind, tiers in _TABLE["headers"].items():
        for name, listed in tiers.items():
            tier = Tier[name.upper()]
            for place, header in enumerate(map(str.strip, _LISTED(listed))):
                for each in _keys_listed(header):
                    index[each].setdefault(kind, Rank(tier, place))
    for kinds in index.values():
        if "results" in kinds:
            kinds[Metric.CONVERSIONS] = Rank(Tier.FALLBACK, -1)
    return dict(index)


_SYMBOLS = {symbol.casefold(): tuple(codes) for symbol, codes in _TABLE["symbols"].items()}


@lru_cache(maxsize=1024)
def currencies_of(unit: str) -> tuple[str, ...]:
    """The currencies that a symbol or a code may stand for."""
    unit = unicodedata.normalize("NFKC", unit).strip(" .")
    if unit.casefold() in _SYMBOLS:
        return _SYMBOLS[unit.casefold()]
    unit = unit.removesuffix("$")
    # In lower case, "all" and "top" are words.
    if len(unit) != 3 or unit in ("all", "All", "top", "Top"):
        return ()
    from babel.numbers import is_currency

    return (unit.upper(),) if is_currency(unit.upper()) else ()


def split_unit(header: str) -> tuple[str, tuple[str, ...]]:
    """A header without the currency at its end, and what that currency may be."""
    found = _UNIT.fullmatch(unicodedata.normalize("NFKC", header)[:_LONGEST_HEADER].strip())
    currencies = currencies_of(found[2] or found[3]) if found else ()
    return (found[1], currencies) if found and currencies else (header, ())


def unit_of(header: str) -> MoneyUnit:
    found = _SMALL_UNIT.search(header)
    return MoneyUnit.WHOLE if not found else MoneyUnit.MICROS if any(found.groups()) else MoneyUnit.CENTS


def is_altered(text: str) -> bool:
    """Whether these words make a metric something other than its plain figure."""
    return bool(is_rate(text) or _is_scaled(text))


def is_placeholder(text: str) -> bool:
    """Whether Google Analytics wrote this for no ad, as it does "(not set)" and "(direct) / (none)"."""
    return text.startswith("(") and all(part in WORDS["placeholders"] for part in text.lower().split(" / "))


def _keys(header: str) -> tuple[str, str]:
    return key(header), re.sub(r"\d+", "{n}", key(header))


def _ranks(header: str, among: Collection[str] | None = None) -> dict[str, Rank]:
    ranks = next(filter(None, map(_index().get, _keys(header))), {})
    return {kind: rank for kind, rank in ranks.items() if among is None or kind in among}


def _figure_ranks(header: str) -> dict[str, Rank]:
    return _ranks(header, _FIGURE_KINDS) or _ranks(split_unit(header)[0], _MONEY_KINDS)


def _as_last_resort(ranks: dict[str, Rank]) -> dict[str, Rank]:
    return {kind: Rank(max(rank.tier, Tier.FALLBACK), _LAST + rank.place) for kind, rank in ranks.items()}


def _lookups(header: str) -> Iterator[dict[str, Rank]]:
    """The header as it is, and then with less and less of what people add to it."""
    header = _API_PREFIX.sub("", unicodedata.normalize("NFKC", header))
    yield _ranks(header) or _ranks(split_unit(header)[0], _MONEY_KINDS)
    yield _ranks(_unlinked(header)) or _ranks(_SMALL_UNIT.sub("", header), _MONEY_KINDS)
    bare = _FILLER.sub("", header)
    trimmed = _figure_ranks(bare) or _ranks(_NAME.sub("", header), ("ad", "thing", "channel"))
    yield {kind: rank._replace(trimmed=True) for kind, rank in trimmed.items()}
    qualified = _QUALIFIED.fullmatch(bare)
    if qualified and not is_altered(qualified[2]):
        yield _as_last_resort(_ranks(qualified[1]))
    name, currencies = split_unit(bare)
    words = _NEUTRAL_ENDS.sub("", folded(_WORD_SEAM.sub(" ", name)).strip())
    yield _as_last_resort(_ranks(words, _MONEY_KINDS) if currencies else _figure_ranks(words))
    counted, is_worth = _WORTH.subn("", _unlinked(words.replace("_", " ")))
    if is_worth and (rank := _ranks(counted).get(Metric.CONVERSIONS)):
        yield _as_last_resort({Metric.REVENUE: rank})


@lru_cache(maxsize=4096)
def _kinds_of(header: str) -> Mapping[str, Rank]:
    return next(filter(None, _lookups(header)), {})


def kinds_of(header: str) -> Mapping[str, Rank]:
    """The lists under [headers] that hold this header, and its rank in each."""
    return _kinds_of(header) if 0 < len(header) <= _LONGEST_HEADER else {}


def tier_of(header: str, kind: str) -> Tier | None:
    return rank.tier if (rank := kinds_of(header).get(kind)) else None


def headed_as(word: str, headers: Iterable[str]) -> list[str]:
    """The unknown headers that have a word for this metric or rate, plainest first."""
    unknown = (each for each in headers if not kinds_of(each))
    return sorted((each for each in unknown if classify("header", each) == word), key=len)


def metric_of(header: str) -> Metric | None:
    return next((Metric(kind) for kind in kinds_of(header) if kind in METRICS), None)


@lru_cache(maxsize=4096)
def classify(subject: str, text: str) -> str:
    """The first list under [cells.subject] with a pattern that is found in the text, or nothing."""
    plain = _plain(text)
    return next((name for name, pattern in _patterns(subject).items() if pattern.search(plain)), "")


def mentions(name: str, header: str) -> bool:
    """Whether a header has a word from one list under [cells.header] or [cells.words]."""
    subject = "header" if name in _TABLE["cells"]["header"] else "words"
    return bool(_patterns(subject)[name].search(_plain(header)))


def _plain(text: str) -> str:
    return folded(_WORD_SEAM.sub(" ", text[:_LONGEST_HEADER])).replace("_", " ")


@cache
def _patterns(subject: str) -> dict[str, re.Pattern[str]]:
    lists = _TABLE["cells"][subject]
    return {name: re.compile("|".join(map(folded, patterns))) for name, patterns in lists.items()}


def split_metric(header: str) -> tuple[str, str] | None:
    """The "Blue" and the "clicks" of "Blue clicks", taking the longest metric at either end."""
    name, currencies = split_unit(header)
    unit = header[len(name) :] if currencies else ""
    breaks = list(WORD_BREAK.finditer(name))
    cuts = [(name[: gap.start()], name[gap.end() :]) for gap in breaks[-_LONGEST_METRIC:]]
    cuts += [(name[gap.end() :], name[: gap.start()]) for gap in reversed(breaks[:_LONGEST_METRIC])]
    for label, metric in cuts:
        if label.strip("()[] ") and metric_of(metric + unit):
            return label.strip("()[] "), metric.strip("()[] ") + unit
    return None


def platform_of(headers: Sequence[str]) -> str:
    """The platform whose export has these headers, or nothing for a home-made sheet."""
    present = {each for header in headers if kinds_of(header) for each in _keys(split_unit(header)[0])}
    present |= {key(header[:_LONGEST_HEADER]) for header in headers}
    for platform, signs in _TABLE["platforms"].items():
        if any(all(key(header) in present for header in sign) for sign in signs):
            return str(platform)
    return ""


def is_total_label(text: str) -> bool:
    return bool(_SOME_TOTAL.search(folded(text[:200])))


def is_plain_total(text: str, *, alone: bool = False) -> bool:
    """Whether a label can only mean a total: "Total" or, unless it must stand `alone`, "Account total"."""
    label = folded(text[:200])
    scope, is_labelled = _SOME_TOTAL.subn("", label)
    has_scope = _TOTAL_OF(label) or (is_labelled and _ranks(scope, ("account", "campaign")))
    return bool(_ONLY_TOTAL(label) or (has_scope and not alone))
