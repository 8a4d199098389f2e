"""Decides which column holds each metric, and asks where the headers leave that open.

The file's own rates bear a choice out, as CTR is clicks over impressions. They are tested on a sample.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, filterfalse
from typing import NamedTuple

import numpy as np

from app.readers.cells import Cell, Cells, has_figure, key, quoted
from app.readers.numbers import BLANK, UNREADABLE, readings, yes_or_no
from app.readers.reading import Meaning
from app.readers.sheets import SAMPLE_ROWS, Table, holds_text
from app.readers.vocabulary import (
    WORDS,
    Tier,
    classify,
    is_altered,
    kinds_of,
    mentions,
    metric_of,
    split_metric,
    split_unit,
)
from app.records.arrays import Floats
from app.records.results import METRICS, Metric

_ROWS = 32
_MOST_DECIMALS = 8
_LARGEST = 1e15
_FLOAT_NOISE = 2e-6  # relative; some pipelines keep single precision
_WHOLE_ROUNDING = 0.005  # relative; an amount may be rounded to whole units, but a count is exact
_LEAST_AGREEING = 0.85  # of the rows; a total row may work its rate out in another way
_MOST_BITS_IN_ROW, _BITS_OF_PROOF = 10, 16  # a match to one part in 2ⁿ is n bits


class Rate(NamedTuple):
    """numerator / denominator × 10 ** power"""

    name: str  # as the preview says it
    numerator: Metric
    denominator: Metric
    powers: tuple[int, ...]  # a rate may be in per cent
    # Further powers that are no fault: an API has prices in cents or micros, and reach goes by the thousand.
    harmless_shifts: tuple[int, ...] = ()


# By the list under [cells.header] that holds the rate's usual headers.
RATES = {
    "ctr": Rate("CTR", Metric.CLICKS, Metric.IMPRESSIONS, (0, 2)),
    "cpc": Rate("CPC", Metric.SPEND, Metric.CLICKS, (0,), (2, 6)),
    "cpm": Rate("CPM", Metric.SPEND, Metric.IMPRESSIONS, (3,), (2, 6)),
    "cpa": Rate("cost per result", Metric.SPEND, Metric.CONVERSIONS, (0,), (2, 3, 6)),
    "cvr": Rate("conversion rate", Metric.CONVERSIONS, Metric.CLICKS, (0, 2)),
    "roas": Rate("ROAS", Metric.REVENUE, Metric.SPEND, (0, 2)),
}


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


Sample = Mapping[str, Figures]  # by header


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
        if metric_of(header) in (Metric.IMPRESSIONS, Metric.CLICKS):  # whole, so 1,234 is thousands
            column = np.where(np.isfinite(read[:, index]).all(axis=1), read[:, index].max(axis=1), column)
        values = np.where((np.abs(column) > 1 / _LARGEST) & (np.abs(column) < _LARGEST), column, 0)
        if values.any() and 2 * faults[index, mark] < (column != BLANK).sum():
            is_percent = any("%" in str(row[index]) for row in rows)
            found[header] = Figures(values, _step(values), is_percent)
    return found


def _step(values: Floats) -> float:
    shifted = np.abs(values) * 10.0 ** np.arange(_MOST_DECIMALS)[:, None]
    is_exact = (np.abs(shifted - shifted.round()) <= np.minimum(shifted * _FLOAT_NOISE, 1e-3)).all(axis=1)
    return float(10.0 ** -(is_exact.argmax() if is_exact.any() else _MOST_DECIMALS))


def headed_as(word: str, headers: Iterable[str]) -> list[str]:
    """The unknown headers that have a word for this metric or rate, plainest first."""
    unknown = filterfalse(kinds_of, headers)
    return sorted((header for header in unknown if classify("header", header) == word), key=len)


def fitting_rates(sample: Sample, chosen: Mapping[Metric, str]) -> dict[Rate, int]:
    """The file's rates that follow from these columns, each with the power of ten by which it is off."""
    found = {}
    for name, rate in RATES.items():
        top, bottom = (sample.get(chosen.get(each, "")) for each in (rate.numerator, rate.denominator))
        powers = [_power(sample[each], top, bottom) for each in headed_as(name, sample) if top and bottom]
        if shifts := [each - usual for each in powers if each is not None for usual in rate.powers]:
            found[rate] = min(shifts, key=abs)
    return found


def confirmed_rates(sample: Sample, chosen: Mapping[Metric, str]) -> set[Rate]:
    return {rate for rate, shift in fitting_rates(sample, chosen).items() if not shift}


def _power(rate: Figures, numerator: Figures, denominator: Figures) -> int | None:
    """The n for which rate = numerator / denominator × 10ⁿ within the file's rounding, if there is one."""
    rows = (denominator.values > 0) & ((numerator.values > 0) | (rate.values > 0))
    stated, ratios = rate.values[rows], numerator.values[rows] / denominator.values[rows]
    if not (both := (stated > 0) & (ratios > 0)).any():
        return None
    power = round(float(np.median(np.log10(stated[both] / ratios[both]))))
    expected = ratios * 10.0**power
    # A whole step, as some platforms cut the digits off.
    allowed = rate.step + expected * (numerator.error[rows] + denominator.error[rows] + _FLOAT_NOISE)
    agrees = np.abs(stated - expected) <= allowed
    # A rate that recurs, or a division by one, proves nothing more.
    telling = np.flatnonzero(agrees & (denominator.values[rows] != 1))
    telling = telling[np.unique(stated[telling], return_index=True)[1]]
    bits = np.log2(np.clip(stated[telling] / allowed[telling], 1, 2**_MOST_BITS_IN_ROW)).sum()
    return power if agrees.mean() >= _LEAST_AGREEING and bits >= _BITS_OF_PROOF else None


Headers = dict[Metric, str]
IMPRESSIONS, CLICKS, CONVERSIONS = Metric.IMPRESSIONS, Metric.CLICKS, Metric.CONVERSIONS
SPEND, REVENUE = Metric.SPEND, Metric.REVENUE

_ASKED_FIRST = (SPEND, CONVERSIONS, CLICKS, IMPRESSIONS, REVENUE)
_MOST_NAMED = 3  # columns, in the sentence of a question
_MOST_WORDS_IN_RATE = 5
_ROWS_TO_JUDGE = 6
_STRAY = 0.5  # of the leads; fewer purchases have come by chance
_MOST_AMISS = 0.3  # of the rows
_MOST_COUNTED = 1e9  # more is an ID
_HIGHEST_CTR, _MANY_IMPRESSIONS = 0.3, 1_000
_WILDEST_ROAS = 1_000
_CHEAPEST_ORDER, _LEAST_CORRELATION = 5, 0.3


def choose_metrics(table: Table, sample: Sample, platform: str, said: Mapping[str, Meaning]) -> Headers:
    """What the user said comes first, then the headers with one sense, then those with two."""
    chosen = {Metric(meaning): header for header, meaning in said.items() if meaning in METRICS}

    def free(kind: str) -> list[Cells]:
        found = [cells for cells in table.of_kind(kind) if cells.header not in (*said, *chosen.values())]
        return [cells for cells in found if not (platform and _tier(cells.header, kind) is Tier.HOMEMADE)]

    for metric in (IMPRESSIONS, SPEND, CLICKS, CONVERSIONS, REVENUE):
        candidates = [cells for cells in free(metric) if metric.is_money or not _is_rate(cells, platform)]
        if metric not in chosen and candidates:
            chosen[metric] = _best(metric, candidates, chosen, sample, table)
    for cells in free("interactions")[:1] if CLICKS not in chosen and platform != "Meta" else ():
        if _include_views(cells, table, sample, chosen):
            table.remarks.notes.append(f"{quoted(cells.header)} includes views, so it is not read as clicks.")
        else:
            chosen[CLICKS] = cells.header
    for cells in free("sales")[:1]:
        metric = CONVERSIONS if _are_counts(cells, table, chosen) else REVENUE
        if metric not in chosen or (key(chosen[metric]) == "checkouts" and chosen[metric] not in said):
            chosen[metric] = cells.header  # a checkout comes before the sale
    for cells in (cells for cells in free("value") if cells.header in sample):
        # Beside a type of action it counts those. Otherwise it is revenue, where it cannot be what was spent.
        if table.of_kind("result_type"):
            chosen.setdefault(CONVERSIONS, cells.header)
        elif not platform and (
            SPEND in chosen or (CONVERSIONS in chosen and not _tier(cells.header, "value"))
        ):
            chosen.setdefault(REVENUE, cells.header)
    for cells in free("opens") if set(chosen) == {IMPRESSIONS} else ():  # a test of subject lines
        chosen.setdefault(CONVERSIONS, cells.header)
    if set(chosen) - {REVENUE} == {CONVERSIONS}:  # a test may give its trials as a total, or as failures
        is_test = key(chosen[CONVERSIONS]) in map(key, WORDS["successes"])
        totals = [each for each in table.columns if is_test and key(each) in WORDS["total"]]
        for header in [each for each in totals if each not in said] + [
            each.header for each in free("failures")
        ]:
            chosen.setdefault(IMPRESSIONS, header)
    others = _worded(table, sample, chosen)
    for cells in () if platform else free("budget"):  # nobody sets a new budget to the cent for every row
        figures = sample.get(cells.header)
        if figures and len(figures.values) >= _ROWS_TO_JUDGE and not (figures.is_whole or figures.is_setting):
            others.setdefault(SPEND, cells.header)
    for metric, header in others.items():
        if metric not in chosen and header not in (*said, *chosen.values()):
            chosen[metric] = header
            table.remarks.notes.append(f"The reader takes {quoted(header)} as {metric}.")
    if IMPRESSIONS in chosen and chosen[IMPRESSIONS] not in said and _are_visits(sample, chosen):
        del chosen[IMPRESSIONS]
    return chosen


def _tier(header: str, kind: str) -> Tier | None:
    return rank.tier if (rank := kinds_of(header).get(kind)) else None


def _is_rate(cells: Cells, platform: str) -> bool:
    """People write "Conversion" over a rate too."""
    below_one = (str(cell).startswith(("0.", "0,")) for cell in cells.distinct if has_figure(str(cell)))
    may_be_rate = not platform and key(cells.header) in map(key, WORDS["count_or_rate"])
    return _is_percent(cells) or (may_be_rate and cells.has_figures and all(below_one))


def _is_percent(cells: Cells) -> bool:
    return cells.has_figures and all("%" in str(cell) for cell in cells.distinct if has_figure(str(cell)))


def _best(metric: Metric, candidates: list[Cells], chosen: Headers, sample: Sample, table: Table) -> str:
    """The best header with something under it. Campaigns that aim at leads count those, not stray sales."""
    filled = [cells for cells in candidates if not cells.blank.all()]
    if metric in (CONVERSIONS, REVENUE):
        # A lead campaign leaves Purchases at zero. But a 0 under Conversions is not overruled by All conv.
        usual = [cells for cells in filled if _tier(cells.header, metric) is Tier.USUAL]
        filled = [cells for cells in usual or filled if cells.has_figures] or filled
    elif filled and not filled[0].has_figures:  # zeros are true, unless the file's rates go by another
        rated = [(each, confirmed_rates(sample, chosen | {metric: each.header})) for each in filled]
        filled = [each for each, rates in rated if any(metric in rate for rate in rates)] or filled
    best, totals = (filled or candidates)[0].header, {each: sample[each].total for each in sample}
    aimed_at = _aimed_at([cells.header for cells in candidates], table) if metric is CONVERSIONS else []
    return next((each for each in aimed_at if totals.get(best, 0) < _STRAY * totals.get(each, 0)), best)


def _aimed_at(headers: list[str], table: Table) -> list[str]:
    """Those that count leads, or messages, in a file whose campaigns all aim at that."""
    columns = (table.of_kind("result_type") or table.of_kind("objective"))[:1]
    aims = {classify("objective", text) for cells in columns for text in cells.texts} - {""}
    fitting = [each for each in headers if classify("objective", each) in aims or "results" in kinds_of(each)]
    return fitting if aims in ({"leads"}, {"messages"}) else []


def _include_views(interactions: Cells, table: Table, sample: Sample, chosen: Headers) -> bool:
    """Google's interactions are clicks on a text ad, but views of a video."""
    busy = interactions.where(has_figure)
    videos = (cells.where(lambda text: mentions("video", text)) for cells in table.of_kind("campaign_type"))
    if any((rows & busy).any() for rows in videos) or any(mentions("cpv", header) for header in sample):
        return True
    acted, shown = sample.get(interactions.header), sample.get(chosen.get(IMPRESSIONS, ""))
    if not (acted and shown):
        return False
    return bool((acted.values > _HIGHEST_CTR * shown.values)[shown.values > _MANY_IMPRESSIONS].any())


def _worded(table: Table, sample: Sample, chosen: Headers) -> Headers:
    """The only unknown header with a word for a missing metric, where something else bears it out."""
    sole: Headers = {}
    for metric in (each for each in METRICS if each not in chosen):
        headers = headed_as(metric, sample)
        if len(headers) == 1 and headers[0] in table.columns and not is_altered(headers[0].replace("_", " ")):
            sole[metric] = headers[0]
    if len(sole) > 1 and len({(split_metric(each) or [each])[0].casefold() for each in sole.values()}) == 1:
        return sole  # they share a label, as fb_spend and fb_clicks do
    totals = {metric: sample[header].total for metric, header in chosen.items() if header in sample}
    most = totals.get(CLICKS, totals.get(IMPRESSIONS, 0) * _HIGHEST_CTR)
    return {
        metric: header
        for metric, header in sole.items()
        if (metric is CONVERSIONS and sample[header].is_whole and sample[header].total <= most)
        or (metric is REVENUE and totals and mentions(CONVERSIONS, header))
    }


def _are_visits(sample: Sample, chosen: Headers) -> bool:
    """Visitors are a test's trials. Where ads are paid for, they come after the clicks, and are far fewer."""
    header = chosen[IMPRESSIONS]
    trials, clicks = sample.get(header), sample.get(chosen.get(CLICKS, ""))
    if not trials or _tier(header, IMPRESSIONS) is not Tier.HOMEMADE:
        return False
    if SPEND in chosen and mentions("visits", header):
        return not clicks or bool((_HIGHEST_CTR * trials.values < clicks.values).any())
    return bool(clicks and trials.total < clicks.total)


def _are_counts(sales: Cells, table: Table, chosen: Headers) -> bool:
    """Sales are money unless they are whole, bare, and few beside the leads or else the clicks."""
    most = {each: _largest(table.columns[chosen[each]]) for each in (CLICKS, CONVERSIONS) if each in chosen}
    if split_unit(sales.header)[1]:
        return False
    if CONVERSIONS in most:
        return 0 < _largest(sales) <= most[CONVERSIONS] < np.inf
    return _largest(sales) <= most.get(CLICKS, 2 * _MOST_COUNTED) / 2


def _largest(cells: Cells) -> float:
    """A column's largest count, or infinity if it holds anything but counts."""
    wholes = ([value for value in readings(cell) if value == np.floor(value)] for cell in cells.distinct)
    return max((min(values) for values in wholes if values), default=0)


def ask_about_metrics(
    table: Table,
    sample: Sample,
    chosen: Headers,
    said: Mapping[str, Meaning],
    doubted: Collection[Metric],
    platform: str,
) -> set[Metric]:
    """Asks about each metric that is missing or empty while another column may hold it, and returns those."""
    if CONVERSIONS in doubted and set(chosen) <= {REVENUE}:  # as in a log of visitors
        unread = (header for header in table.samples if not (kinds_of(header) or header in said))
        if outcomes := [header for header in unread if all(map(yes_or_no, map(str, table.samples[header])))]:
            _ask_which_column(table, CONVERSIONS, None, outcomes)
            return {CONVERSIONS}
    asked: dict[Metric, list[str]] = {}
    for metric in (each for each in _ASKED_FIRST if each in doubted):
        header = chosen.get(metric)
        if header in said or (header and table.columns[header].has_figures):
            continue
        rivals = _rivals(metric, table, sample, chosen, platform)
        if rivals := [each for each in rivals if each not in (*said, *chosen.values())]:
            asked[metric] = rivals
    if len(lone := {*chain(*asked.values())}) == 1 < len(asked) and chosen.keys().isdisjoint(asked):
        header = lone.pop()
        meanings = {f"{header}={each}": each.capitalize() for each in asked}
        message = f"No {next(iter(asked))} column was found. What does {quoted(header)} hold?"
        table.remarks.ask(message, "columns", meanings | {f"{header}={Meaning.IGNORE}": "Something else"})
    else:
        for metric, rivals in asked.items():
            _ask_which_column(table, metric, chosen.get(metric), rivals)
    return set(asked)


def _ask_which_column(table: Table, metric: Metric, empty: str | None, rivals: list[str]) -> None:
    choices = {f"{header}={metric}": quoted(header) for header in rivals}
    if empty:
        message = f"{quoted(empty)} has no figures, but {quoted(rivals[0])} has. Which holds the {metric}?"
        choices[f"{empty}={metric}"] = f"{quoted(empty)}: none so far"
    else:
        named = " or ".join(map(quoted, rivals[:_MOST_NAMED])) + ", or another" * (len(rivals) > _MOST_NAMED)
        message = f"No {metric} column was found. Is it {named}?"
        choices[f"{metric}={Meaning.IGNORE}"] = "None of these"
    table.remarks.ask(message, "columns", choices)


def _rivals(metric: Metric, table: Table, sample: Sample, chosen: Headers, platform: str) -> list[str]:
    """The unread columns that may hold a metric, likeliest first."""
    # Known headers come first. A rare kind of conversion may have no figure in the sample.
    usual = [each for each in table.of_kind(metric) if _tier(each.header, IMPRESSIONS) is not Tier.HOMEMADE]
    unseen = (table.columns[each] for each in headed_as(metric, table.columns) if each not in sample)
    rare = [cells for cells in unseen if not holds_text(cells.distinct[:SAMPLE_ROWS])]
    known = [cells.header for cells in usual + rare if cells.has_figures and not _is_percent(cells)]
    others = {each: sample[chosen[each]] for each in chosen.keys() - {metric} if chosen[each] in sample}
    likely = [
        header
        for header, figures in sample.items()
        if _may_be_headed(metric, header, figures, platform) and _has_shape(metric, figures, others)
        if mentions(metric, header)
        or (metric not in chosen and _needs_no_word(metric, figures, others, platform))
    ]
    likely.sort(key=lambda each: (not mentions(metric, each), sample[each].is_whole == metric.is_money))
    return list(dict.fromkeys(known + likely))


def _may_be_headed(metric: Metric, header: str, figures: Figures, platform: str) -> bool:
    if kinds := kinds_of(header):  # people do call what they spent their budget
        return metric.is_money if "value" in kinds else "budget" in kinds and metric is SPEND and not platform
    word = classify("header", header)
    if word == "rate":  # "por" also means "by", as in "Conversas por mensagem"
        is_count = metric is CONVERSIONS and figures.is_whole
        is_long = len(header.split()) > _MOST_WORDS_IN_RATE
        is_value = metric is REVENUE and is_long and mentions(CONVERSIONS, header)
        return (is_count or is_value) and mentions(metric, header) and not {"%", "/"} & set(header)
    if word == "other":  # such as "Social spend". A platform has many such figures, beside its plain ones
        return mentions(metric, header) and not (mentions("rate", header) or platform)
    return word in ("", metric) and not figures.is_percent


def _has_shape(metric: Metric, column: Figures, others: Mapping[Metric, Figures]) -> bool:
    """Whether a column's figures could be this metric, beside the columns of the others."""
    totals = {each: figures.total for each, figures in others.items()}
    if (column.values < 0).any() or (metric in (IMPRESSIONS, CLICKS) and not column.is_whole):
        return False
    if metric is IMPRESSIONS:
        return column.total >= max(totals.get(CLICKS, 0), totals.get(CONVERSIONS, 0))
    if metric is SPEND:  # clicks are paid for
        clicked = others.get(CLICKS, column).values > 0
        return bool((column.values[clicked] == 0).sum() <= _MOST_AMISS * clicked.sum())
    if metric is REVENUE:
        spent = totals.get(SPEND, column.total)
        return spent / _WILDEST_ROAS <= column.total <= spent * _WILDEST_ROAS
    # Conversions after a mere view may outnumber the clicks, but not by far.
    clicks = totals.get(CLICKS, np.inf)
    return column.total <= min(totals.get(IMPRESSIONS, _MOST_COUNTED), 3 * clicks)


def _needs_no_word(metric: Metric, column: Figures, others: Mapping[Metric, Figures], platform: str) -> bool:
    """Whether the figures alone are reason to ask. Most files have no revenue, so that takes the most."""
    if (metric.is_money and column.is_setting) or (platform and metric not in (SPEND, CONVERSIONS)):
        return False
    if metric is not REVENUE:
        return True
    if (conversions := others.get(CONVERSIONS)) is None:
        return SPEND not in others
    barren = conversions.values == 0
    can_vary = len(barren) >= _ROWS_TO_JUDGE and np.ptp(conversions.values) and np.ptp(column.values)
    rises = not can_vary or np.corrcoef(column.values, conversions.values)[0, 1] >= _LEAST_CORRELATION
    is_idle_too = column.values[barren].sum() <= _MOST_AMISS * column.total
    return bool(rises and is_idle_too and column.total >= _CHEAPEST_ORDER * conversions.total)
