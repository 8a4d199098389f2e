"""The specs that `static/charts.js` draws."""

from collections.abc import Iterable, Sequence
from dataclasses import astuple
from math import isfinite, nan
from typing import Any

from app import formats
from app.http import vocabulary
from app.planner.projection import PacingDay
from app.planner.spending import BudgetCurve
from app.planner.sums import Sums
from app.planner.trends import OTHERS, BetaCurves, RatePaths, Splits
from app.records.arrays import Floats
from app.records.plans import PlanRow, Range
from app.records.reports import Pacing, PastPlan, Report, Totals
from app.records.results import Metric, Period, Success
from app.records.settings import Settings
from app.records.sources import PlatformCurve

Spec = dict[str, Any]

MOST_BARS = 90
MOST_FOR_OTHERS = 0.7  # of a bar
GAP = Range(nan, nan, nan)
PLAIN, DASHED, GREY, BLUE = {"plain": True}, {"dashed": True}, {"colour": -1}, {"colour": 2}


def metric_chart(periods: Sequence[Period], sums: Sums, metric: Success, settings: Settings) -> Spec:
    series = _series(metric.capitalize(), values=sums.of(metric)[-MOST_BARS:])
    axis = _axis(metric, settings)
    return {"type": "bar", "labels": _labels(periods[-MOST_BARS:]), "series": [series], "y": axis}


def report_chart(report: Report, metric: Metric, with_before: bool) -> Spec:
    """Each period's figure, and that of the period which lies as far into the span before."""

    def figure(totals: Totals | None) -> float | None:
        """Successes that are not known yet leave a gap, since a zero would say that there were none."""
        if totals is None or metric is report.settings.goal.cost:
            return totals.exposure if totals else None
        return None if totals.exposure_alone and totals.rate is None else totals.successes

    span, periods = report.totals.period, [each.period for each in report.periods]
    series = [_series(formats.period(span), PLAIN, values=map(figure, report.periods))]
    if with_before and report.before:
        earlier = report.before.period
        by_offset = {each.period.first - earlier.first: each for each in report.periods_before}
        if any(matched := [by_offset.get(period.first - span.first) for period in periods]):
            series.append(
                _series(formats.period(earlier), PLAIN | GREY | DASHED, values=map(figure, matched))
            )
    return {"labels": _labels(periods), "series": series, "y": _axis(metric, report.settings, min=0)}


def pace_chart(pacing: Pacing, days: Sequence[PacingDay], settings: Settings) -> Spec:
    """The running total, where it will end at the present rate, and where it would be on pace."""
    name = "Spent" if settings.goal.is_money else "Used"
    series = [_series(name, PLAIN, values=[day.spent for day in days])]
    if pacing.days_left and pacing.projected:
        values, low, high = zip(*(astuple(day.projected or GAP) for day in days), strict=True)
        series.append(_series("At this rate", PLAIN | BLUE | DASHED, values=values, low=low, high=high))
    if pacing.budget is not None:
        series.append(_series("On pace", PLAIN | GREY, values=[day.due for day in days]))
    labels = [formats.day(day.date) for day in days]
    return {"labels": labels, "series": series, "y": _axis(settings.cost, settings, min=0)}


def budget_chart(curve: BudgetCurve, settings: Settings) -> Spec:
    """The expected successes against the total budget, from the origin."""
    name = settings.success.capitalize()
    table = [(0, 0, 0, 0), *((point.budget, point.results, point.low, point.high) for point in curve.points)]
    budgets, values, low, high = zip(*table, strict=True)
    return {
        "series": [_series(name, PLAIN, x=budgets, values=values, low=low, high=high)],
        "marks": [{"x": curve.present.budget, "text": "Now"}, {"x": curve.data_ends_at, "text": "Data ends"}],
        "x": _axis(settings.cost, settings, title="Total budget", min=0, max=budgets[-1]),
        "y": _axis(settings.success, settings, title=name, min=0),
    }


def track_chart(items: Sequence[PastPlan], settings: Settings) -> Spec:
    """The forecasts that can be judged, oldest first, and what happened."""
    judged = [each for each in reversed(items) if each.forecast and each.actual is not None]
    values, low, high = zip(*(astuple(each.forecast or GAP) for each in judged), strict=True)
    series = [
        _series("Reported", PLAIN, values=[each.actual for each in judged]),
        _series("Forecast", PLAIN | BLUE | DASHED, values=values, low=low, high=high),
    ]
    axis = _axis(settings.success, settings, min=0)
    return {"labels": _labels([each.period for each in judged]), "series": series, "y": axis}


def rates_chart(paths: RatePaths, settings: Settings) -> Spec:
    def shown(rates: Floats) -> list[float]:
        return [vocabulary.shown_rate(rate, settings.goal) for rate in rates.tolist()]

    lines = zip(paths.names, paths.rates.estimate.T, paths.rates.low.T, paths.rates.high.T, strict=True)
    series = [
        _series(name, values=shown(mid), low=shown(low), high=shown(high)) for name, mid, low, high in lines
    ]
    axis: Spec = {"title": vocabulary.rate_title(settings.goal)}
    if settings.goal.is_cost:
        # One dear ad would otherwise squash the lines of all the others.
        axis |= _axis(Metric.SPEND, settings, log=len(series) > 1)
    elif not settings.goal.is_money:
        axis["format"] = "percent"
    return {"labels": _labels(paths.periods), "series": series, "y": axis}


def split_chart(splits: Splits, shares: Floats) -> Spec:
    series = [_series(name, values=column) for name, column in zip(splits.names, shares.T, strict=True)]
    axis = {"format": "percent", "min": 0, "max": 1}
    if others_dwarf(splits):
        del series[-1], axis["max"]
    elif splits.names[-1:] == [OTHERS]:
        series[-1] |= GREY
    return {"type": "stacked", "labels": _labels(splits.periods), "series": series, "y": axis}


def others_dwarf(splits: Splits) -> bool:
    """Whether the rest together would leave the named rows only slivers of every bar."""
    return splits.names[-1:] == [OTHERS] and not (splits.actual[:, -1] < MOST_FOR_OTHERS).any()


def curves_chart(beta: BetaCurves, settings: Settings) -> Spec:
    goal, densities = settings.goal, zip(beta.names, beta.curves.densities, strict=True)
    series = [_series(name, x=beta.curves.rates, values=density) for name, density in densities]
    per = settings.currency if goal.is_money else goal.cost.removesuffix("s")
    axis = {
        "title": f"{settings.success.capitalize()} per {per}",
        "format": None if goal.is_money else "percent",
    }
    return {"series": series, "x": axis, "y": {"hidden": True, "min": 0}}


def response_chart(row: PlanRow, settings: Settings, theirs: PlatformCurve | None = None) -> Spec:
    """A row's response curve, which it must have, and the platform's own if there is one."""
    assert row.curve
    curve, name = row.curve, f"Expected {settings.success}"
    marked = {"Planned": float(row.amount), "Most spent": curve.seen}
    marks = [{"x": x, "text": text} for text, x in marked.items() if x <= curve.amounts[-1]]
    series = [_series(name, PLAIN, x=curve.amounts, values=curve.estimate, low=curve.low, high=curve.high)]
    if theirs:
        series.append(_series(theirs.name, DASHED, x=theirs.spends, values=theirs.successes))
    return {
        "series": series,
        "x": _axis(settings.cost, settings, title="Budget", min=0),
        "y": _axis(settings.success, settings, title=None if theirs else name, min=0),
        "marks": marks,
    }


def _series(name: str, style: Spec | None = None, **columns: Iterable[float | None]) -> Spec:
    return {"name": name} | (style or {}) | {key: points(column) for key, column in columns.items()}


def _axis(metric: Success, settings: Settings, **options: object) -> Spec:
    return ({"format": "money", "currency": settings.currency} if metric.is_money else {}) | options


def _labels(periods: Sequence[Period]) -> list[str]:
    return [formats.period(period) for period in periods]


def points(values: Iterable[float | None]) -> list[float | None]:
    return [_shortened(value) if value is not None and isfinite(value) else None for value in values]


def _shortened(value: float) -> float:
    """Six significant digits, but no less than whole units, since tables and tooltips show those."""
    return float(f"{value:.6g}" if abs(value) < 1e6 else round(value))
