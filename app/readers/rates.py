"""Tests a file's own rates against its columns, as CTR is clicks over impressions. It works on a sample."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from app.readers.cells import Cell
from app.readers.numbers import BLANK, UNREADABLE, readings
from app.readers.vocabulary import classify, kinds_of, metric_of
from app.records.arrays import Floats
from app.records.results import Metric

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


def rate_headers(sample: Sample, name: str) -> list[str]:
    """The columns that are headed as one of `RATES`, plainest first."""
    return sorted(
        (each for each in sample if classify("header", each) == name and not kinds_of(each)), key=len
    )


def fitting_rates(sample: Sample, chosen: Mapping[Metric, str]) -> dict[Rate, int]:
    """The file's rates that follow from these columns, each with the power of ten by which it is off."""
    found = {}
    for name, rate in RATES.items():
        top, bottom = (sample.get(chosen.get(each, "")) for each in (rate.numerator, rate.denominator))
        powers = [
            _power(sample[header], top, bottom) for header in rate_headers(sample, name) if top and bottom
        ]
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
