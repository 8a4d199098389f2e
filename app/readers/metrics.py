"""Decides which column holds each metric, and asks where the headers leave that open."""

from collections.abc import Collection, Mapping, Sequence
from itertools import chain

import numpy as np

from app.readers.cells import Cells, has_figure, is_blank, quoted
from app.readers.numbers import readings
from app.readers.rates import Figures, Sample, confirmed_rates
from app.readers.reading import Meaning
from app.readers.sheets import SAMPLE_ROWS, Table, holds_text
from app.readers.vocabulary import (
    WORDS,
    Tier,
    classify,
    is_altered,
    is_yes_or_no,
    key,
    kinds_of,
    mentions,
    split_metric,
    split_unit,
)
from app.records.results import METRICS, Metric

Headers = dict[Metric, str]
IMPRESSIONS, CLICKS, CONVERSIONS = Metric.IMPRESSIONS, Metric.CLICKS, Metric.CONVERSIONS
SPEND, REVENUE = Metric.SPEND, Metric.REVENUE

_ASKED_FIRST = (SPEND, CONVERSIONS, CLICKS, IMPRESSIONS, REVENUE)
_MOST_NAMED = 3  # columns, in the sentence of a question
_MOST_WORDS_IN_RATE = 5
_ROWS_TO_JUDGE = 6
_NEARLY_EMPTY = 0.1  # of a rival's total
_STRAY = 0.5  # likewise, for the purchases that come by chance to a campaign for leads
_MOST_AMISS = 0.3  # of the rows
_MOST_COUNTED = 1e9  # more is an ID
_HIGHEST_CTR, _MANY_IMPRESSIONS = 0.3, 1_000
_WILDEST_ROAS = 1_000
_CHEAPEST_ORDER = 5
_LEAST_CORRELATION = 0.3


def has_figures(cells: Cells) -> bool:
    return any(has_figure(str(cell)) for cell in cells.distinct)


def is_filled(cells: Cells) -> bool:
    return not all(is_blank(str(cell)) for cell in cells.distinct)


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
        metric = CONVERSIONS if _are_counts(cells, table, chosen, sample) else REVENUE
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
    return _is_percent(cells) or (may_be_rate and has_figures(cells) and all(below_one))


def _is_percent(cells: Cells) -> bool:
    return has_figures(cells) and all("%" in str(cell) for cell in cells.distinct if has_figure(str(cell)))


def _best(metric: Metric, candidates: list[Cells], chosen: Headers, sample: Sample, table: Table) -> str:
    """The best header, unless its column is next to empty and the file itself goes by another."""
    filled = list(filter(is_filled, candidates))
    rivals = [cells.header for cells in candidates if _is_confirmed(metric, cells.header, chosen, sample)]
    if metric in (CONVERSIONS, REVENUE):
        # A lead campaign leaves Purchases at zero. But a 0 under Conversions is not overruled by All conv.
        usual = [cells for cells in filled if _tier(cells.header, metric) is Tier.USUAL]
        filled = list(filter(has_figures, usual or filled)) or filled
    best, least = (filled or candidates)[0].header, _NEARLY_EMPTY
    if metric is CONVERSIONS:
        rivals, least = _aimed_at([cells.header for cells in candidates], table), _STRAY
    totals = {header: figures.total for header, figures in sample.items()}
    return next((each for each in rivals if totals.get(best, 0) < least * totals.get(each, 0)), best)


def _aimed_at(headers: list[str], table: Table) -> list[str]:
    """Those that count leads, or messages, in a file whose campaigns all aim at that."""
    columns = (table.of_kind("result_type") or table.of_kind("objective"))[:1]
    aims = {classify("objective", text) for cells in columns for text in cells.texts} - {""}
    fitting = [each for each in headers if classify("objective", each) in aims or "results" in kinds_of(each)]
    return fitting if aims in ({"leads"}, {"messages"}) else []


def _is_confirmed(metric: Metric, header: str, chosen: Headers, sample: Sample) -> bool:
    rates = confirmed_rates(sample, chosen | {metric: header})
    return any(metric in (rate.numerator, rate.denominator) for rate in rates)


def _include_views(interactions: Cells, table: Table, sample: Sample, chosen: Headers) -> bool:
    """Google's interactions are clicks on a text ad, but views of a video."""
    busy = interactions.where(has_figure)
    videos = (cells.where(lambda text: mentions("video", text)) for cells in table.of_kind("campaign_type"))
    if any((rows & busy).any() for rows in videos) or any(mentions("cpv", header) for header in sample):
        return True
    acted, shown = sample.get(interactions.header), sample.get(chosen.get(IMPRESSIONS, ""))
    return bool(
        acted
        and shown
        and (acted.values > _HIGHEST_CTR * shown.values)[shown.values > _MANY_IMPRESSIONS].any()
    )


def _worded(table: Table, sample: Sample, chosen: Headers) -> Headers:
    """The only unknown header with a word for a missing metric, where something else bears it out."""
    sole: Headers = {}
    for metric in (each for each in METRICS if each not in chosen):
        headers = [each for each in sample if classify("header", each) == metric and not kinds_of(each)]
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


def _are_counts(sales: Cells, table: Table, chosen: Headers, sample: Sample) -> bool:
    """Sales are money unless they are whole, bare, and few beside the leads or else the clicks."""
    if split_unit(sales.header)[1] or _is_confirmed(REVENUE, sales.header, chosen, sample):
        return False
    if CONVERSIONS in chosen:
        return 0 < _largest(sales) <= _largest(table.columns[chosen[CONVERSIONS]]) < np.inf
    return _largest(sales) <= (
        _largest(table.columns[chosen[CLICKS]]) / 2 if CLICKS in chosen else _MOST_COUNTED
    )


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
        if outcomes := [header for header in unread if is_yes_or_no(map(str, table.samples[header]))]:
            _ask_which_column(table, CONVERSIONS, None, outcomes)
            return {CONVERSIONS}
    asked: dict[Metric, list[str]] = {}
    for metric in (each for each in _ASKED_FIRST if each in doubted):
        header = chosen.get(metric)
        if header in said or (header and has_figures(table.columns[header])):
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
        message = f"No {metric} column was found. Is it {_either(rivals)}?"
        choices[f"{metric}={Meaning.IGNORE}"] = "None of these"
    table.remarks.ask(message, "columns", choices)


def _rivals(metric: Metric, table: Table, sample: Sample, chosen: Headers, platform: str) -> list[str]:
    """The unread columns that may hold a metric, likeliest first."""
    known = [
        cells.header
        for cells in table.of_kind(metric)
        if has_figures(cells)
        and not _is_percent(cells)
        and not (metric is IMPRESSIONS and _tier(cells.header, metric) is Tier.HOMEMADE)  # views, or visits
    ]
    # A rare kind of conversion may have no figure in the sample.
    rare = [
        header
        for header, cells in table.columns.items()
        if header not in sample
        and classify("header", header) == metric
        and not kinds_of(header)
        and has_figures(cells)
        and not holds_text(cells.distinct[:SAMPLE_ROWS])
    ]
    others = {
        each: sample[header] for each, header in chosen.items() if header in sample and each is not metric
    }
    likely = [
        header
        for header, figures in sample.items()
        if _may_be_headed(metric, header, figures, platform)
        and _has_shape(metric, figures, others)
        and (
            mentions(metric, header)
            or (metric not in chosen and _needs_no_word(metric, figures, others, platform))
        )
    ]
    likely.sort(key=lambda each: (not mentions(metric, each), sample[each].is_whole == metric.is_money))
    return list(dict.fromkeys(known + rare + likely))


def _may_be_headed(metric: Metric, header: str, figures: Figures, platform: str) -> bool:
    if kinds := kinds_of(header):  # people do call what they spent their budget
        return ("value" in kinds and metric.is_money) or (
            "budget" in kinds and metric is SPEND and not platform
        )
    word = classify("header", header)
    if word == "rate":  # "por" also means "by", as in "Conversas por mensagem"
        is_count = metric is CONVERSIONS and figures.is_whole
        is_value = (
            metric is REVENUE and len(header.split()) > _MOST_WORDS_IN_RATE and mentions(CONVERSIONS, header)
        )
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
    if (
        column.total < _CHEAPEST_ORDER * conversions.total
        or column.values[barren].sum() > _MOST_AMISS * column.total
    ):
        return False
    if len(barren) < _ROWS_TO_JUDGE or not (np.ptp(conversions.values) and np.ptp(column.values)):
        return True
    return bool(np.corrcoef(column.values, conversions.values)[0, 1] >= _LEAST_CORRELATION)


def _either(headers: Sequence[str]) -> str:
    return " or ".join(map(quoted, headers[:_MOST_NAMED])) + ", or another" * (len(headers) > _MOST_NAMED)
