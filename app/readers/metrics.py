"""Decides which column holds each metric, and asks where the evidence leaves that open.

What the user said comes first, then the vocabulary, then the file's own arithmetic.
"""

from collections.abc import Collection, Iterable, Mapping

import numpy as np

from app.readers.cells import Cells, has_figure, is_blank, quoted
from app.readers.numbers import readings
from app.readers.rates import (
    CLICKS,
    CONVERSIONS,
    IMPRESSIONS,
    REVENUE,
    SPEND,
    Evidence,
    Figures,
    has_shape,
    sample_figures,
)
from app.readers.reading import Meaning, Remarks
from app.readers.table import Table, labelled_metrics
from app.readers.vocabulary import (
    WORDS,
    Tier,
    classify,
    is_altered,
    is_yes_or_no,
    key,
    kinds_of,
    mentions,
    split_unit,
)
from app.records.errors import Question
from app.records.results import METRICS, Metric

Headers = dict[Metric, str]

_MOST_RIVALS = 3  # that are asked about
_ROWS_TO_JUDGE = 6
_LEAST_CORRELATION = 0.3
_NEARLY_EMPTY = 0.1  # of a rival's total
_ASKED_FIRST = (SPEND, CONVERSIONS, CLICKS, IMPRESSIONS, REVENUE)


def has_figures(cells: Cells) -> bool:
    return any(has_figure(str(cell)) for cell in cells.distinct)


def is_filled(cells: Cells) -> bool:
    return not all(is_blank(str(cell)) for cell in cells.distinct)


def choose_metrics(table: Table, evidence: Evidence, platform: str, said: Mapping[str, Meaning]) -> Headers:
    chosen = {Metric(meaning): header for header, meaning in said.items() if meaning in METRICS}

    def free(kind: str) -> list[Cells]:
        found = [cells for cells in table.of_kind(kind) if cells.header not in (*said, *chosen.values())]
        return [cells for cells in found if not (platform and _tier(cells, kind) is Tier.HOMEMADE)]

    for metric in METRICS:
        candidates = [cells for cells in free(metric) if metric.is_money or not _is_rate(cells, platform)]
        if metric not in chosen and candidates:
            chosen[metric] = _best(metric, candidates, evidence, table)
    for cells in free("sales")[:1]:
        chosen.setdefault(
            CONVERSIONS if _are_counts(cells, table, chosen, evidence) else REVENUE, cells.header
        )
    for cells in (cells for cells in free("value") if cells.header in evidence.columns):
        # Beside a type of action it counts those. Otherwise it is revenue, where it cannot be what was spent.
        if table.of_kind("result_type"):
            chosen.setdefault(CONVERSIONS, cells.header)
        elif not platform and (SPEND in chosen or (CONVERSIONS in chosen and not _tier(cells, "value"))):
            chosen.setdefault(REVENUE, cells.header)
    others = {} if platform else _labelled(table)
    for cells in () if platform else free("budget"):  # nobody sets a new budget to the cent for every row
        figures = evidence.columns.get(cells.header)
        if figures and len(figures.values) >= _ROWS_TO_JUDGE and not (figures.is_whole or figures.is_setting):
            others.setdefault(SPEND, cells.header)
    others |= {Metric(role): header for role, header in evidence.named.items() if role in METRICS}
    chosen = {
        each: header for each, header in others.items() if header not in (*said, *chosen.values())
    } | chosen
    if chosen.get(IMPRESSIONS) not in said and _are_visits(table, chosen):
        del chosen[IMPRESSIONS]
    return chosen


def _tier(cells: Cells, kind: str) -> Tier | None:
    rank = kinds_of(cells.header).get(kind)
    return rank.tier if rank else None


def _is_rate(cells: Cells, platform: str) -> bool:
    """People write "Conversion" over a rate too."""
    below_one = (str(cell).startswith(("0.", "0,")) for cell in cells.distinct if has_figure(str(cell)))
    may_be_rate = not platform and key(cells.header) in map(key, WORDS["count_or_rate"])
    return _is_percent(cells) or (may_be_rate and has_figures(cells) and all(below_one))


def _is_percent(cells: Cells) -> bool:
    return has_figures(cells) and all("%" in str(cell) for cell in cells.distinct if has_figure(str(cell)))


def _best(metric: Metric, candidates: list[Cells], evidence: Evidence, table: Table) -> str:
    """The best header, unless its column is next to empty and the file itself goes by another."""
    filled = list(filter(is_filled, candidates))
    rivals = [cells.header for cells in candidates if evidence.is_linked(cells.header, metric)]
    if metric is CONVERSIONS:
        # A lead campaign leaves Purchases at zero. But a 0 under Conversions is not overruled by All conv.
        usual = [cells for cells in filled if _tier(cells, metric) is Tier.USUAL]
        filled = list(filter(has_figures, usual or filled)) or filled
        aims = {classify("objective", text) for cells in table.of_kind("result_type") for text in cells.texts}
        is_one_aim = aims - {""} in ({"leads"}, {"messages"})
        rivals = [cells.header for cells in candidates if is_one_aim and "results" in kinds_of(cells.header)]
    best = (filled or candidates)[0].header
    totals = {header: figures.total for header, figures in evidence.columns.items()}
    return next((each for each in rivals if totals.get(best, 0) < _NEARLY_EMPTY * totals.get(each, 0)), best)


def _labelled(table: Table) -> Headers:
    """Metrics that all have one label, as fb_spend and fb_clicks do, are those metrics."""
    found = labelled_metrics(table.samples)
    labels = {label for label, _ in found.values()}
    if len(found) < 2 or len(labels) > 1 or is_altered(labels.pop()):
        return {}
    return {metric: header for header, (_, metric) in reversed(found.items())}


def _are_visits(table: Table, chosen: Headers) -> bool:
    """Sessions or visitors are trials, unless they are fewer than the clicks, and so came after them."""
    trials, clicks = (table.columns.get(chosen.get(each, "")) for each in (IMPRESSIONS, CLICKS))
    is_homemade = trials and _tier(trials, IMPRESSIONS) is Tier.HOMEMADE
    return bool(trials and clicks and is_homemade and _largest(trials) < _largest(clicks))


def _are_counts(sales: Cells, table: Table, chosen: Headers, evidence: Evidence) -> bool:
    """Sales are money unless they are whole, bare, and few beside the leads or else the clicks."""
    if split_unit(sales.header)[1] or evidence.is_linked(sales.header, REVENUE):
        return False
    if CONVERSIONS in chosen:
        return 0 < _largest(sales) <= _largest(table.columns[chosen[CONVERSIONS]]) < np.inf
    return _largest(sales) <= (_largest(table.columns[chosen[CLICKS]]) / 2 if CLICKS in chosen else 1e9)


def _largest(cells: Cells) -> float:
    """A column's largest count, or infinity if it holds anything but counts."""
    wholes = ([value for value in readings(cell) if value == np.floor(value)] for cell in cells.distinct)
    return max((min(values) for values in wholes if values), default=0)


def confirm(evidence: Evidence, chosen: Headers, remarks: Remarks) -> None:
    """Says what the file's own rates bear out, and which columns are known by them alone."""
    for link in evidence.links_of(chosen):
        first, second = sorted(link.identity[1:3], key=[*METRICS, "reach"].index)
        remarks.confirmations.append(
            f"{first.capitalize()} and {second} agree with the file’s own {link.identity.name}."
        )
    inferred = {
        f"{quoted(header)} as {metric}": evidence.is_linked(header, metric)
        for metric, header in chosen.items()
        if evidence.named.get(metric) == header or "budget" in kinds_of(header)
    }
    if inferred:
        signs = "own rates" if all(inferred.values()) else "figures"
        remarks.notes.append(f"The file’s {signs} show how to read {', '.join(inferred)}.")


def ask_about_metrics(
    table: Table,
    evidence: Evidence,
    chosen: Headers,
    said: Mapping[str, Meaning],
    needs: Collection[Metric],
    from_platform: bool,
) -> None:
    """Asks about a metric that is missing or empty while another column may hold it."""
    if CONVERSIONS in needs and set(chosen) <= {REVENUE}:  # as in a log of visitors
        unread = (header for header in table.samples if not (kinds_of(header) or header in said))
        if outcomes := [header for header in unread if is_yes_or_no(map(str, table.samples[header]))]:
            raise _which_column(CONVERSIONS, None, outcomes[:_MOST_RIVALS])
    for metric in _ASKED_FIRST:
        header = chosen.get(metric)
        if metric in needs and header not in said and not (header and has_figures(table.columns[header])):
            known = [
                cells.header
                for cells in table.of_kind(metric)
                if has_figures(cells)
                and not _is_percent(cells)
                and not (metric is IMPRESSIONS and _tier(cells, metric) is Tier.HOMEMADE)  # views, or visits
            ]
            suspects = _suspects(metric, evidence, chosen, from_platform)
            rivals = [each for each in dict.fromkeys(known + suspects) if each not in chosen.values()]
            if open_rivals := [each for each in rivals[:_MOST_RIVALS] if each not in said]:
                raise _which_column(metric, header, open_rivals)


def _suspects(metric: Metric, evidence: Evidence, chosen: Headers, from_platform: bool) -> list[str]:
    """The unread columns that may hold a metric, likeliest first."""
    columns = evidence.roles_with(chosen)
    shapes = {
        role: evidence.columns[header] for role, header in columns.items() if header in evidence.columns
    }
    explained = {*columns.values(), *evidence.rates_of(chosen.values())}
    explained.update(link.ratio.rate for link in evidence.links_of(chosen))

    def is_like(header: str) -> bool:
        if kinds := kinds_of(header):  # people do call what they spent their budget
            return ("value" in kinds and metric.is_money) or (
                "budget" in kinds and metric is SPEND and not from_platform
            )
        if header in evidence.unknown:
            return classify("header", header) in ("", metric)
        word, is_whole = classify("header", header), evidence.columns[header].is_whole
        if word == "rate":  # but not with whole figures, as in "Conversas por mensagem"
            return metric is CONVERSIONS and is_whole and mentions(metric, header) and "%" not in header
        # Such as "Social spend". A platform has many such figures, beside its plain ones.
        return (
            word == "other" and mentions(metric, header) and not (mentions("rate", header) or from_platform)
        )

    signs = {
        header: 2 * mentions(metric, header) + evidence.is_linked(header, metric)
        for header, figures in evidence.columns.items()
        if header not in explained and is_like(header) and has_shape(metric, figures, shapes)
    }

    def needs_a_sign(figures: Figures) -> bool:
        """To doubt an empty column takes one, as does taking a likely budget or bid for an amount."""
        if metric is REVENUE and kinds_of(chosen.get(CONVERSIONS, "")):  # most files have no revenue
            return from_platform or figures.is_setting or not _rise_together(figures, shapes.get(CONVERSIONS))
        return metric in chosen or (metric.is_money and figures.is_setting)

    found = (header for header in signs if signs[header] or not needs_a_sign(evidence.columns[header]))
    return sorted(found, key=lambda each: (-signs[each], evidence.columns[each].is_whole == metric.is_money))


def _rise_together(revenue: Figures, conversions: Figures | None) -> bool:
    """Or may do so, where the rows are too few or too alike to tell."""
    if conversions is None or revenue.total <= conversions.total:
        return False
    if len(revenue.values) < _ROWS_TO_JUDGE or not (np.ptp(conversions.values) and np.ptp(revenue.values)):
        return True
    return bool(np.corrcoef(revenue.values, conversions.values)[0, 1] >= _LEAST_CORRELATION)


def _which_column(metric: Metric, empty: str | None, rivals: list[str]) -> Question:
    choices = {f"{header}={metric}": quoted(header) for header in rivals}
    if empty:
        message = f"{quoted(empty)} has no figures, but {quoted(rivals[0])} has. Which holds the {metric}?"
        return Question(message, "columns", choices | {f"{empty}={metric}": f"{quoted(empty)}: none so far"})
    message = f"No {metric} column was found. Is it {_either(rivals)}?"
    return Question(message, "columns", choices | {f"{rivals[0]}=ignore": f"Not {quoted(rivals[0])}"})


def _either(headers: Iterable[str]) -> str:
    return " or ".join(map(quoted, headers))


def mention_left_out(table: Table, chosen: Headers, remarks: Remarks) -> None:
    """A wide sheet's other columns cannot be given a meaning, so the user must rename them."""
    unread = [
        header
        for header, cells in table.left_out.items()
        if classify("header", header) in ("", *METRICS) and sample_figures({header: cells})
    ]
    if unread and (missing := [metric for metric in _ASKED_FIRST if metric not in chosen]):
        remarks.warnings.append(
            f"No {missing[0]} column was found. If it is {_either(unread[:_MOST_RIVALS])}, rename it."
        )
