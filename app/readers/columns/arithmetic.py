"""Finds the columns that are one column divided by another, as CTR is clicks over impressions."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from app.readers.cells import Cell
from app.readers.numbers import BLANK, UNREADABLE, readings
from app.records.arrays import Floats

_ROWS = 32
_MOST_COLUMNS = 100  # the search takes the cube of this
_MOST_DECIMALS = 8
_LARGEST = 1e15
_FLOAT_NOISE = 2e-6  # relative; some pipelines keep single precision
_WHOLE_ROUNDING = 0.005  # relative; an amount may be rounded to whole units, but a count is exact
_ROWS_SCREENED = 3
_LEAST_AGREEING = 0.85  # of the rows; a total row may work its rate out in another way
_MOST_BITS_IN_ROW, _BITS_OF_PROOF = 10, 16  # a match to one part in 2ⁿ is n bits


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
