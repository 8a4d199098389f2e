"""Compares a file with another of its import, and with the results that its campaign has stored."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from app.ingest.matching import match_ads
from app.readers import Reading
from app.records.arrays import Floats, Ints
from app.records.results import METRICS, Metric, Results, shared_periods, shared_rows

_SAME_FIGURE = 1e-6
_RECENT_DAYS = 90
_TIMES_OFF = 20  # no change of bids, season or audience moves a whole account's price or rate this far
_ENOUGH = 30  # of a metric, on both sides
_FEWEST_DAYS = 7
_LEAST_FALL = 0.02  # platforms do take back a few invalid clicks
_RATIOS = {
    "cost per impression": (Metric.SPEND, Metric.IMPRESSIONS),
    "cost per click": (Metric.SPEND, Metric.CLICKS),
    "cost per conversion": (Metric.SPEND, Metric.CONVERSIONS),
    "click-through rate": (Metric.CLICKS, Metric.IMPRESSIONS),
    "conversion rate": (Metric.CONVERSIONS, Metric.CLICKS),
    "return on spend": (Metric.REVENUE, Metric.SPEND),
}


def disagree(one: Reading, other: Reading) -> bool:
    """Whether two files have different figures for one ad in one period."""
    if one.currencies != other.currencies or {ad.name for ad in one.results.ads}.isdisjoint(
        ad.name for ad in other.results.ads
    ):
        return False
    old, new = _same_cells(*_on_same_ads(one.results, other.results))
    return bool((np.abs(old - new) > _SAME_FIGURE).any())


def against_history(stored: Results, reading: Reading, currency: str) -> str:
    """What speaks against a reading, given its ads' stored results in `currency`, or nothing."""
    converted = reading.results.accounts if reading.currencies else stored.accounts
    is_comparable = currency in (reading.currencies or [currency]) and not any(
        each.rate for each in converted
    )
    if reading.undated or not is_comparable:
        return ""
    old, new = _on_same_ads(stored, reading.results)
    if not (len(old) and len(new)):
        return ""
    ends = old.bounds()[1]
    old = old.rows(ends > ends.max() - _RECENT_DAYS)
    if reading.platform and _is_older(old, new):
        return "Its last day has less spend than is already stored for that day. It may be an older download."
    return next(_far_off(old, new), "")


def _on_same_ads(one: Results, other: Results) -> tuple[Results, Results]:
    """The rows of the ads that both have, numbered alike."""
    places = np.full(len(other.ads), -1)
    for theirs, ours in match_ads(one.ads, other.ads).items():
        places[theirs] = ours
    other = other.rows(places[other.ad_index] >= 0)
    return one.rows(np.isin(one.ad_index, places)), replace(
        other, ads=one.ads, ad_index=places[other.ad_index]
    )


def _same_cells(one: Results, other: Results) -> tuple[Floats, Floats]:
    """The figures of each for the ads and periods that both have, as rows × METRICS."""
    ours, theirs = shared_rows(*shared_periods(one, other))
    return one.values[ours, : len(METRICS)], other.values[theirs, : len(METRICS)]


def _is_older(old: Results, new: Results) -> bool:
    """A download has only a part of its last day, so an older one has less there for most ads."""
    ends = new.bounds()[1]
    was, now = (
        each[:, METRICS.index(Metric.SPEND)] for each in _same_cells(old, new.rows(ends == ends.max()))
    )
    fell, rose = now < was * (1 - _LEAST_FALL), now > was + _SAME_FIGURE
    return bool(2 * fell.sum() > (was > 0).sum() and not rose.any())


def _far_off(old: Results, new: Results) -> Iterator[str]:
    for name, (top, bottom) in _RATIOS.items():
        was, now = (_ratio(each.column(top), each.column(bottom)) for each in (old, new))
        if was and now and not 1 / _TIMES_OFF < now / was < _TIMES_OFF:
            times, way = max(now / was, was / now), "higher" if now > was else "lower"
            yield (
                f"Its {name} is {times:,.0f} times {way} than "
                "these ads’ so far. A column may be in another unit, or hold something else."
            )
    days = [last - first + 1 for first, last in (old.bounds(), new.bounds())]
    was, now = (
        _ratio(each.column(Metric.SPEND), length, 1) for each, length in zip((old, new), days, strict=True)
    )
    if was and now > _TIMES_OFF * was and np.ptp(old.bounds()[1]) >= _FEWEST_DAYS:
        yield f"It has {now / was:,.0f} times these ads’ usual spend for a day. It may cover more days."


def _ratio(top: Floats, bottom: Floats | Ints, enough: int = _ENOUGH) -> float:
    """The ratio of the sums over the rows that have both, or 0 if either is too small to go by."""
    both = ~np.isnan(top + bottom)
    sums = float(top.sum(where=both)), float(bottom.sum(where=both))
    return sums[0] / sums[1] if min(sums) >= enough else 0
