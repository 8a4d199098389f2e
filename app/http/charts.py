"""The specs that `static/charts.js` draws."""

from collections.abc import Iterable, Sequence
from math import isfinite
from typing import Any

from app import formats
from app.http import vocabulary
from app.planner.sums import Sums
from app.planner.trends import OTHERS, BetaCurves, RatePaths, Splits
from app.records.arrays import Floats
from app.records.plans import PlanRow
from app.records.reports import PastPlan, Report, Totals
from app.records.results import Metric, Period, Success
from app.records.settings import Settings
from app.records.sources import PlatformCurve

Spec = dict[str, Any]

MOST_BARS = 90
MOST_FOR_OTHERS = 0.7  # of a bar


def metric_chart(periods: Sequence[Period], sums: Sums, metric: Success, settings: Settings) -> Spec:
    series = {"name": metric.capitalize(), "values": points(sums.of(metric)[-MOST_BARS:])}
    axis = axis_of(metric, settings)
    return {"type": "bar", "labels": _labels(periods[-MOST_BARS:]), "series": [series], "y": axis}


def report_chart(report: Report, metric: Metric, with_before: bool) -> Spec:
    """Each period's figure, and that of the period which lies as far into the span before."""

    def figure(totals: Totals | None) -> float | None:
        """Successes that are not known yet leave a gap, since a zero would say that there were none."""
        if totals is None or metric is report.settings.goal.cost:
            return totals.exposure if totals else None
        return None if totals.exposure_alone and totals.rate is None else totals.successes

    shown: dict[str, Sequence[Totals | None]] = {formats.period(report.totals.period): report.periods}
    if with_before and report.before:
        first, earlier = report.totals.period.first, report.before.period
        by_offset = {each.period.first - earlier.first: each for each in report.periods_before}
        matched = [by_offset.get(each.period.first - first) for each in report.periods]
        shown |= {formats.period(earlier): matched} if any(matched) else {}
    series: list[Spec] = [
        {"name": title, "values": list(map(figure, totals)), "plain": True}
        | ({"colour": -1, "dashed": True} if at else {})
        for at, (title, totals) in enumerate(shown.items())
    ]
    axis = axis_of(metric, report.settings, min=0)
    return {"labels": _labels([each.period for each in report.periods]), "series": series, "y": axis}


def track_chart(items: Sequence[PastPlan], settings: Settings) -> Spec:
    """The forecasts that can be judged, oldest first, and what happened."""
    judged = [(each, each.forecast) for each in reversed(items) if each.forecast and each.actual is not None]
    ranges = {
        key: points(getattr(forecast, name) for _, forecast in judged)
        for key, name in (("values", "estimate"), ("low", "low"), ("high", "high"))
    }
    series = [
        {"name": "Reported", "values": [each.actual for each, _ in judged], "plain": True},
        {"name": "Forecast", "colour": 2, "dashed": True, "plain": True} | ranges,
    ]
    axis = axis_of(settings.success, settings, min=0)
    return {"labels": _labels([each.period for each, _ in judged]), "series": series, "y": axis}


def rates_chart(paths: RatePaths, settings: Settings) -> Spec:
    def shown(rates: Floats) -> list[float | None]:
        return points(vocabulary.shown_rate(rate, settings.goal) for rate in rates.tolist())

    series = [
        {"name": name, "values": shown(estimate), "low": shown(low), "high": shown(high)}
        for name, estimate, low, high in zip(
            paths.names, paths.rates.estimate.T, paths.rates.low.T, paths.rates.high.T, strict=True
        )
    ]
    axis: Spec = {"title": vocabulary.rate_title(settings.goal)}
    if settings.goal.is_cost:
        # One dear ad would otherwise squash the lines of all the others.
        axis |= axis_of(Metric.SPEND, settings, log=len(series) > 1)
    elif not settings.goal.is_money:
        axis["format"] = "percent"
    return {"labels": _labels(paths.periods), "series": series, "y": axis}


def split_chart(splits: Splits, shares: Floats) -> Spec:
    series: list[Spec] = [
        {"name": name, "values": points(column)} for name, column in zip(splits.names, shares.T, strict=True)
    ]
    axis = {"format": "percent", "min": 0, "max": 1}
    if others_dwarf(splits):
        del series[-1], axis["max"]
    elif splits.names[-1:] == [OTHERS]:
        series[-1]["colour"] = -1
    return {"type": "stacked", "labels": _labels(splits.periods), "series": series, "y": axis}


def others_dwarf(splits: Splits) -> bool:
    """Whether the rest together would leave the named rows only slivers of every bar."""
    return splits.names[-1:] == [OTHERS] and not (splits.actual[:, -1] < MOST_FOR_OTHERS).any()


def curves_chart(beta: BetaCurves, settings: Settings) -> Spec:
    goal, rates = settings.goal, points(beta.curves.rates)
    series = [
        {"name": name, "x": rates, "values": points(density)}
        for name, density in zip(beta.names, beta.curves.densities, strict=True)
    ]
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
    values = {"x": curve.amounts, "values": curve.estimate, "low": curve.low, "high": curve.high}
    marked = {"Planned": float(row.amount), "Most spent": curve.seen}
    marks = [{"x": x, "text": text} for text, x in marked.items() if x <= curve.amounts[-1]]
    series = [{"name": name, "plain": True} | {key: points(each) for key, each in values.items()}]
    if theirs:
        series.append(
            {
                "name": theirs.name,
                "dashed": True,
                "x": points(theirs.spends),
                "values": points(theirs.successes),
            }
        )
    return {
        "series": series,
        "x": axis_of(settings.cost, settings, title="Budget", min=0),
        "y": axis_of(settings.success, settings, title=None if theirs else name, min=0),
        "marks": marks,
    }


def axis_of(metric: Success, settings: Settings, **options: object) -> Spec:
    return ({"format": "money", "currency": settings.currency} if metric.is_money else {}) | options


def _labels(periods: Sequence[Period]) -> list[str]:
    return [formats.period(period) for period in periods]


def points(values: Iterable[float]) -> list[float | None]:
    return [float(f"{value:.6g}") if isfinite(value) else None for value in values]
