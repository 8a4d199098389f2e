"""The specs that `static/charts.js` draws, for a simulation."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from app.http.charts import Spec, points
from app.lab.accounts.comparison import Score
from app.lab.playing import Figure, Path, Tally
from app.lab.scenario import PARAMETERS, Scenario, write_number
from app.lab.summary import Summary
from app.records.arrays import Floats

VISITOR_STEPS = 20
GREY = -1
PERCENT = {"format": "percent"}
WHOLE_SHARE = PERCENT | {"min": 0, "max": 1}


class Chart(NamedTuple):
    title: str
    note: str
    spec: Spec


def charts_of(scenario: Scenario, rows: list[Summary], tally: Tally) -> list[Chart]:
    means = tally.paths / tally.runs  # rows × Path × periods
    if scenario.sweep:
        return _of_a_sweep(scenario, rows, means)
    if scenario.by_visitor:
        return [_trade_off(scenario, rows), _significance(scenario, rows)]
    looks = [_look(row, rows) for row in rows]
    return [
        _over_time(
            "Successes so far", "The mean of all runs.", looks, means[:, Path.SUCCESSES].cumsum(-1), {}
        ),
        _over_time("Against the optimum", "Expected successes so far.", looks, _relative(means), PERCENT),
        _over_time(
            "The split",
            "The share given to the ad that is truly best.",
            looks,
            means[:, Path.BEST_SHARE],
            WHOLE_SHARE,
        ),
        *([_trade_off(scenario, rows)] if _tested(rows) else []),
    ]


def gain_chart(scores: list[Score]) -> Spec:
    """Against the first of the scores, which is the chart's zero."""
    *policies, optimum = scores[1:]
    series: list[Spec] = [{"name": each.title, "values": points(each.path)} for each in policies]
    series.append({"name": optimum.title, "values": points(optimum.path), "colour": GREY, "dashed": True})
    labels = [str(day + 1) for day in range(len(optimum.path))]
    return {"labels": labels, "series": series, "x": {"title": "Day"}, "y": PERCENT}


def _over_time(title: str, note: str, looks: list[Spec], lines: Floats, axis: Spec) -> Chart:
    series = [look | {"values": points(line)} for look, line in zip(looks, lines, strict=True)]
    labels = [str(period + 1) for period in range(lines.shape[-1])]
    return Chart(title, note, {"labels": labels, "series": series, "x": {"title": "Period"}, "y": axis})


def _trade_off(scenario: Scenario, rows: list[Summary]) -> Chart:
    series = [
        _look(row, rows) | {"x": points([row.wait]), "values": points([row.relative.estimate])}
        for row in _tested(rows)
    ]
    axes = {"x": {"title": _time_title(scenario), "min": 0}, "y": PERCENT | {"title": "Of the optimum"}}
    note = "Higher and further left is better. A run without a decision counts in full."
    return Chart("Earning against learning", note, {"type": "scatter", "series": series, **axes})


def _significance(scenario: Scenario, rows: list[Summary]) -> Chart:
    longest = max(row.figures[Figure.TRIALS].max() for row in rows)
    step = np.ceil(longest / VISITOR_STEPS / 10) * 10
    visitors = step * np.arange(1, np.ceil(longest / step) + 1)
    series = [
        _look(row, rows) | {"values": points((row.figures[Figure.TIME, :, None] <= visitors).mean(0))}
        for row in rows
    ]
    axes = {"labels": [f"{count:.0f}" for count in visitors], "x": {"title": "Visitors"}, "y": WHOLE_SHARE}
    return Chart("Significance", "The part of the runs that have reached it.", {"series": series, **axes})


def _of_a_sweep(scenario: Scenario, rows: list[Summary], means: Floats) -> list[Chart]:
    parameter = PARAMETERS[scenario.sweep]
    labels = [write_number(parameter, value) for value in scenario.values]
    places: dict[str, list[int]] = defaultdict(list)
    for place, row in enumerate(rows):
        places[row.variant.name].append(place)

    def across(figures: list[float], axis: Spec) -> Spec:
        series = []
        for own in places.values():
            by_value = {rows[place].variant.value: figures[place] for place in own}
            values = points(by_value.get(value, np.nan) for value in scenario.values)
            series.append(_look(rows[own[0]], rows) | {"values": values})
        return {"labels": labels, "series": series, "x": {"title": parameter.label}, "y": axis}

    earned = across([row.relative.estimate for row in rows], PERCENT)
    waited = across([np.nan if row.variant.strategy.knows_truth else row.wait for row in rows], {"min": 0})
    charts = [
        Chart("Against the optimum", "Expected successes in the whole run.", earned),
        Chart(_time_title(scenario), "A run without a decision counts in full.", waited),
    ]
    for name, own in places.items():
        if name not in ("optimum", "even") and not scenario.by_visitor:
            looks = [{"name": write_number(parameter, rows[place].variant.value)} for place in own]
            note = "Expected successes so far against the optimum, at each value."
            charts.append(
                _over_time(rows[own[0]].variant.strategy.title, note, looks, _relative(means[own]), PERCENT)
            )
    return charts


def _relative(means: Floats) -> Floats:
    expected, possible = (means[:, path].cumsum(-1) for path in (Path.EXPECTED, Path.POSSIBLE))
    return np.divide(expected, possible, out=np.full(possible.shape, np.nan), where=possible > 0)


def _look(row: Summary, rows: list[Summary]) -> Spec:
    """A strategy has one colour in every chart. The optimum is grey, and limits are dashed."""
    variant = row.variant
    if variant.strategy.knows_truth:
        return {"name": variant.strategy.title, "colour": GREY, "dashed": True}
    names = list(dict.fromkeys(each.variant.name for each in _tested(rows)))
    return {"name": variant.strategy.title, "colour": names.index(variant.name), "dashed": variant.is_limited}


def _tested(rows: list[Summary]) -> list[Summary]:
    return [row for row in rows if not row.variant.strategy.knows_truth]


def _time_title(scenario: Scenario) -> str:
    return "Visitors to significance" if scenario.by_visitor else "Periods to a decision"
