"""Finds the columns that are one column divided by another, as CTR is clicks over impressions."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from app.readers.cells import Cell
from app.readers.numbers import BLANK, UNREADABLE, readings
from app.readers.reading import Meaning, MoneyUnit
from app.readers.table import holds_ids
from app.readers.vocabulary import classify, is_altered, key, kinds_of
from app.records.arrays import Floats
from app.records.results import METRICS, Metric

_ROWS = 32
_MOST_COLUMNS = 100  # the search takes the cube of this
_MOST_DECIMALS = 8
_LARGEST = 1e15
_FLOAT_NOISE = 2e-6  # relative; some pipelines keep single precision
_WHOLE_ROUNDING = 0.005  # relative; an amount may be rounded to whole units, but a count is exact
_ROWS_SCREENED = 3
_LEAST_AGREEING = 0.85  # of the rows; a total row may work its rate out in another way
_MOST_BITS_IN_ROW, _BITS_OF_PROOF = 10, 16  # a match to one part in 2ⁿ is n bits
IMPRESSIONS, CLICKS, CONVERSIONS, SPEND, REVENUE = METRICS
_REACH = "reach"  # no metric of ours, but the one most easily taken for impressions
_ROLES = (*METRICS, _REACH)
_ENOUGH = 2  # pieces of evidence to name a column: identities, and words in its header or a rate's
_MOST_TRIES = 50_000
_LIKE_SIZE = 30  # times as many, or as few
_MOST_AMISS = 0.3  # of the rows
_MOST_COUNTED = 1e9  # more is an ID
_WILDEST_ROAS = 1_000
_UNITS = {0: MoneyUnit.WHOLE, -2: MoneyUnit.CENTS, -6: MoneyUnit.MICROS}  # by the power of ten that each adds


@dataclass(frozen=True, eq=False)
class Figures:
    """A column's figures in the sampled rows."""

    values: Floats  # rows; a blank is zero
    step: float  # a unit of the last digit that is written
    is_percent: bool

    @property
    def is_whole(self) -> bool:
        return self.step == 1 and not self.is_percent

    @property
    def is_setting(self) -> bool:
        """Whether it has the same few figures in every row."""
        return bool(self.values.all()) and len(set(self.values.tolist())) <= 2 * len(self.values) / 3

    @property
    def total(self) -> float:
        return float(self.values.sum())

    @property
    def error(self) -> Floats:
        """How far rounding may have moved each figure, as a fraction of it."""
        relative = self.step / 2 / np.maximum(self.values, self.step)
        return np.minimum(relative, _WHOLE_ROUNDING) if self.step == 1 else relative


class Ratio(NamedTuple):
    """rate = numerator / denominator × 10 ** power, by their headers."""

    rate: str
    numerator: str
    denominator: str
    power: int


def sample_figures(samples: Mapping[str, Sequence[Cell]]) -> dict[str, Figures]:
    """The columns that hold figures other than zero, in the rows that have most different cells."""
    rows = sorted(dict.fromkeys(zip(*samples.values(), strict=True)), key=lambda row: -len(set(row)))[:_ROWS]
    both = cache(lambda cell: readings(cell.rstrip("% \xa0") if isinstance(cell, str) else cell, True))
    read = np.array([[both(cell) for cell in row] for row in rows])  # rows × columns × decimal marks
    faults = (read == UNREADABLE).sum(axis=0)
    usual = faults.sum(axis=0).argmin()
    found = {}
    for index, header in enumerate(samples):
        mark = usual if faults[index, usual] == faults[index].min() else 1 - usual
        column = read[:, index, mark]
        values = np.where((np.abs(column) > 1 / _LARGEST) & (np.abs(column) < _LARGEST), column, 0)
        if values.any() and 2 * faults[index, mark] < (column != BLANK).sum():
            is_percent = any("%" in str(row[index]) for row in rows)
            found[header] = Figures(values, _step(values), is_percent)
    return found


def _step(values: Floats) -> float:
    shifted = np.abs(values) * 10.0 ** np.arange(_MOST_DECIMALS)[:, None]
    is_exact = (np.abs(shifted - shifted.round()) <= np.minimum(shifted * _FLOAT_NOISE, 1e-3)).all(axis=1)
    return float(10.0 ** -(is_exact.argmax() if is_exact.any() else _MOST_DECIMALS))


def find_ratios(
    columns: Mapping[str, Figures], rates: Collection[str], terms: Sequence[str]
) -> Iterator[Ratio]:
    """Every way in which one of `rates` is the ratio of two of `terms`, within the file's rounding."""
    terms = terms[:_MOST_COLUMNS]
    if len(terms) < 2:
        return
    values = np.array([columns[header].values for header in terms]).T
    logs = np.log10(np.where(values > 0, values, np.nan))
    errors = np.array([columns[header].error for header in terms]).T
    for header in list(rates)[:_MOST_COLUMNS]:
        rate = columns[header]
        # A few rows rule out nearly all pairs. The largest rates have most digits.
        rows = np.argsort(-rate.values)[: min(_ROWS_SCREENED, (rate.values > 0).sum())]
        shown = rate.values[rows, None, None]
        powers = np.log10(shown) - logs[rows, :, None] + logs[rows, None, :]
        allowed = (rate.step / shown + errors[rows, :, None] + errors[rows, None, :]) / 2 + _FLOAT_NOISE
        close = np.abs(powers - powers.round()) <= allowed
        for top, bottom in np.argwhere(close.sum(axis=0) >= 2).tolist():
            power = round(powers[close[:, top, bottom].argmax(), top, bottom])
            is_new = len({header, terms[top], terms[bottom]}) == 3
            if is_new and _holds(rate, columns[terms[top]], columns[terms[bottom]], power):
                yield Ratio(header, terms[top], terms[bottom], power)


def _holds(rate: Figures, numerator: Figures, denominator: Figures, power: int) -> bool:
    rows = (denominator.values > 0) & ((numerator.values > 0) | (rate.values > 0))
    stated, expected = rate.values[rows], numerator.values[rows] / denominator.values[rows] * 10.0**power
    # A whole step, as some platforms cut the digits off.
    allowed = rate.step + expected * (numerator.error[rows] + denominator.error[rows] + _FLOAT_NOISE)
    agrees = np.abs(stated - expected) <= allowed
    # A rate that recurs, or a division by one, proves nothing more.
    telling = np.flatnonzero(agrees & (denominator.values[rows] != 1))
    telling = telling[np.unique(stated[telling], return_index=True)[1]]
    bits = np.log2(np.clip(stated[telling] / allowed[telling], 1, 2**_MOST_BITS_IN_ROW)).sum()
    return bool(agrees.mean() >= _LEAST_AGREEING and bits >= _BITS_OF_PROOF)


class Identity(NamedTuple):
    name: str  # as the preview says it
    numerator: str
    denominator: str
    powers: tuple[int, ...]  # of ten: a rate may be in per cent
    usual: tuple[float, float] = (0, math.inf)  # the ratio lies between these
    is_telling: bool = False  # it is enough to name its numerator


# By the list under [cells.header] that holds the rate's usual headers.
IDENTITIES = {
    "ctr": Identity("CTR", CLICKS, IMPRESSIONS, (0, 2), (0.002, 0.3)),
    "cpc": Identity("CPC", SPEND, CLICKS, (0,)),
    "cpm": Identity("CPM", SPEND, IMPRESSIONS, (3,), is_telling=True),  # little else is by the thousand
    "cpa": Identity("cost per result", SPEND, CONVERSIONS, (0,)),
    "cvr": Identity("conversion rate", CONVERSIONS, CLICKS, (0, 2), (0, 0.5)),
    "roas": Identity("ROAS", REVENUE, SPEND, (0, 2), (0.2, 50), is_telling=True),  # or divided by spend
    "frequency": Identity("frequency", IMPRESSIONS, _REACH, (0,), (1, 10)),
}
_RATES = {*IDENTITIES, "rate"}


class Link(NamedTuple):
    """A ratio in the file, taken as one of the identities."""

    identity: Identity
    ratio: Ratio
    is_named: bool  # the rate's header says so too
    unit: MoneyUnit  # of the spend

    def fits(self, columns: Mapping[str, str]) -> bool:
        """`columns` are headers, by role."""
        found = columns.get(self.identity.numerator), columns.get(self.identity.denominator)
        return found == (self.ratio.numerator, self.ratio.denominator)


@dataclass(frozen=True, eq=False)
class Evidence:
    columns: dict[str, Figures]
    unknown: list[str]  # the columns of figures of which nothing says that they are no metric
    ratios: list[Ratio]
    links: list[Link]
    named: dict[str, str]  # the unknown column that the evidence gives each role beyond doubt

    def roles_with(self, chosen: Mapping[Metric, str]) -> dict[str, str]:
        return self.named | {metric.value: header for metric, header in chosen.items()}

    def links_of(self, chosen: Mapping[Metric, str]) -> list[Link]:
        """The identities that hold if these columns are these metrics, each once."""
        columns = self.roles_with(chosen)
        return list({link.identity: link for link in self.links if link.fits(columns)}.values())

    def rates_of(self, headers: Collection[str]) -> set[str]:
        """The columns that are one of these divided by a count, or by another of these."""
        return {
            ratio.rate
            for ratio in self.ratios
            if ratio.numerator in headers
            and not self.columns[ratio.rate].is_whole
            and (ratio.denominator in headers or self.columns[ratio.denominator].is_whole)
        }

    def is_linked(self, header: str, role: str) -> bool:
        return any((role, header) in _ends(link) for link in self.links)

    @property
    def roas(self) -> str | None:
        return min(
            (each for each in self.columns if classify("header", each) == "roas"), key=len, default=None
        )


def weigh(samples: Mapping[str, Sequence[Cell]], said: Mapping[str, Meaning]) -> Evidence:
    """`said` is what the user has said of some columns."""
    meanings = {key(header): meaning for header, meaning in said.items()}
    kinds = {
        header: [meanings[key(header)]] if key(header) in meanings else kinds_of(header) for header in samples
    }
    rates = [header for header in samples if not kinds[header] and not _are_labels(header, samples[header])]
    known = {role: [header for header in samples if role in kinds[header]] for role in _ROLES}
    vague = [header for header in samples if {"sales", "value", "budget"} & set(kinds[header])]
    headed = list(dict.fromkeys(header for each in (*known.values(), vague) for header in each))
    if not (rates or vague or any(len(each) > 1 for each in known.values())):
        return Evidence({}, [], [], [], {})
    columns = sample_figures({header: samples[header] for header in headed + rates})
    rates = [each for each in rates if each in columns and classify("header", each) != "other"]
    unknown = [
        each for each in rates if classify("header", each) not in _RATES and not columns[each].is_percent
    ]
    terms = [header for header in headed if header in columns] + unknown
    pools = {
        role: [each for each in known[role] if each in columns]
        or [each for each in unknown if not known[role] and classify("header", each) in ("", role)]
        for role in _ROLES
    }
    pools[REVENUE] += [each for each in vague if each in columns and "sales" in kinds[each]]
    ratios = list(find_ratios(columns, rates, terms))
    links = [link for ratio in ratios for link in _as_links(ratio, columns, pools)]
    open_roles = [role for role in _ROLES if not known[role]]
    counts = {header: columns[header] for header in pools[CLICKS] if columns[header].is_whole}
    named = _named(links, open_roles, counts)
    if CONVERSIONS in open_roles:
        funnel = {
            role: pools[role][0] for role in (IMPRESSIONS, CLICKS) if known[role] and pools[role]
        } | named
        free = {header: columns[header] for header in unknown if header not in named.values()}
        named = _only_conversions(free, {role: columns[header] for role, header in funnel.items()}) | named
    return Evidence(columns, unknown, ratios, links, named)


def _only_conversions(free: Mapping[str, Figures], others: Mapping[str, Figures]) -> dict[str, str]:
    """Orders and leads go by many names, so the only header with such a word needs just a count to match."""
    worded = [header for header in free if classify("header", header) == CONVERSIONS]
    if len(worded) != 1 or is_altered(worded[0].replace("_", " ")) or not {IMPRESSIONS, CLICKS} & set(others):
        return {}
    most = (
        others[CLICKS].total if CLICKS in others else others[IMPRESSIONS].total * IDENTITIES["ctr"].usual[1]
    )
    figures = free[worded[0]]
    return {CONVERSIONS: worded[0]} if figures.is_whole and 0 < figures.total <= most else {}


def _are_labels(header: str, cells: Sequence[Cell]) -> bool:
    """IDs, or the rows' numbers."""
    first = list(map(str, cells[:5]))
    return holds_ids(header, cells) or (len(first) > 1 and first == list("12345")[: len(first)])


def _as_links(ratio: Ratio, columns: Mapping[str, Figures], pools: Mapping[str, list[str]]) -> Iterator[Link]:
    word = classify("header", ratio.rate)
    rate, numerator, denominator = (columns[header] for header in ratio[:3])
    for name, identity in IDENTITIES.items():
        shapes = {identity.numerator: numerator, identity.denominator: denominator}
        # Any count can have a rate and a cost. With no word to go by, the rate must be of the usual size.
        is_usual = (
            identity.usual[0] * denominator.total <= numerator.total <= identity.usual[1] * denominator.total
        )
        # Spend over CPC is the clicks, but those are no rate.
        is_likely = is_usual and word not in IDENTITIES and (denominator.is_whole or not rate.is_whole)
        fits = (
            ratio.numerator in pools[identity.numerator] and ratio.denominator in pools[identity.denominator]
        )
        if (word == name or is_likely) and fits and all(has_shape(*each, shapes) for each in shapes.items()):
            in_small_units = identity.numerator == SPEND and numerator.is_whole
            for shift, unit in _UNITS.items():
                # A hundredfold may as well be a rate in per cent, unless the rate's header says what it is.
                is_possible = not shift or (in_small_units and (word == name or unit is MoneyUnit.MICROS))
                if is_possible and ratio.power - shift in identity.powers:
                    yield Link(identity, ratio, word == name, unit)


def has_shape(role: str, column: Figures, others: Mapping[str, Figures]) -> bool:
    """Whether a column's figures could be this metric, beside the columns of the others."""
    totals = {each: figures.total for each, figures in others.items() if each != role}
    if (column.values < 0).any() or (role in (IMPRESSIONS, CLICKS, _REACH) and not column.is_whole):
        return False
    if role == IMPRESSIONS:
        return column.total >= max(totals.get(each, 0) for each in (CLICKS, CONVERSIONS, _REACH))
    if role in (CLICKS, CONVERSIONS, _REACH):
        clicks = totals.get(CLICKS, math.inf) if role == CONVERSIONS else math.inf
        # Conversions after a mere view may outnumber the clicks, but not by far.
        return column.total <= min(totals.get(IMPRESSIONS, _MOST_COUNTED), 3 * clicks)
    if role == SPEND:  # clicks are paid for
        clicked = others.get(CLICKS, column).values > 0
        return bool((column.values[clicked] == 0).sum() <= _MOST_AMISS * clicked.sum())
    barren = others.get(CONVERSIONS, column).values == 0  # and revenue comes with conversions
    spent = totals.get(SPEND, column.total)
    is_in_proportion = spent / _WILDEST_ROAS <= column.total <= spent * _WILDEST_ROAS
    return is_in_proportion and bool((column.values[barren] > 0).sum() <= _MOST_AMISS * barren.sum())


def _ends(link: Link) -> tuple[tuple[str, str], ...]:
    identity, ratio = link.identity, link.ratio
    return (identity.numerator, ratio.numerator), (identity.denominator, ratio.denominator)


def _explanations(links: list[Link]) -> list[list[Link]]:
    """The largest sets of identities that can hold together, with each column in one role."""
    found: list[tuple[dict[str, str], list[Link]]] = [({}, [])]
    for identity in IDENTITIES.values():
        options = [link for link in links if link.identity is identity]
        if len(found) * len(options) > _MOST_TRIES:
            return [[]]
        for (roles, used), link in product(found, options):
            more = roles | dict(_ends(link)) | {identity.name: link.ratio.rate}
            if roles.items() <= more.items() and len(set(more.values())) == len(more):
                found.append((more, [*used, link]))
    scores = [sum(1 + link.is_named for link in used) for _, used in found]
    most = max(scores)
    return [used for (_, used), score in zip(found, scores, strict=True) if score == most]


def _support(links: Sequence[Link]) -> Counter[tuple[str, str]]:
    """The pieces of evidence for each column in each role."""
    support: Counter[tuple[str, str]] = Counter()
    for link in links:
        numerator, denominator = _ends(link)
        support[numerator] += 1 + link.is_named + link.identity.is_telling
        # At the top of a funnel that holds throughout, CTR can only be over impressions.
        support[denominator] += 1 + (link.is_named or (denominator[0] == IMPRESSIONS and _is_funnel(links)))
    support.update((role, header) for role, header in list(support) if classify("header", header) == role)
    return support


def _is_funnel(links: Sequence[Link]) -> bool:
    return {IDENTITIES[name] for name in ("ctr", "cpc", "cvr")} <= {link.identity for link in links}


def _named(links: list[Link], open_roles: list[str], counts: Mapping[str, Figures]) -> dict[str, str]:
    """What all the best explanations of the file's arithmetic agree on. `counts` are the unknown ones."""
    best = (
        _explanations(links) if any(role in open_roles for link in links for role, _ in _ends(link)) else [[]]
    )
    supports = list(map(_support, best))
    named = {
        role: header
        for role, header in supports[0]
        if role in open_roles
        and all(each[role, header] >= (_ENOUGH if role in METRICS else 1) for each in supports)
    }
    if CLICKS in named and _may_be_another_count(named[CLICKS], best[0], counts):
        del named[CLICKS]
    return named


def _may_be_another_count(header: str, links: list[Link], counts: Mapping[str, Figures]) -> bool:
    """The rate and cost of views or results look like CTR and CPC, while the real clicks stand by unused."""
    own = [link for link in links if (CLICKS, header) in _ends(link)]
    if classify("header", header) or any(link.is_named for link in own) or _is_funnel(links):
        return False
    used, total = {each for link in links for each in link.ratio[:3]}, counts[header].total
    return any(total / _LIKE_SIZE < counts[each].total < total * _LIKE_SIZE for each in set(counts) - used)
