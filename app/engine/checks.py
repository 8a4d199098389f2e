"""Turning a caller's lists and words into sound arrays and choices, or saying what is wrong."""

from enum import StrEnum
from numbers import Real
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from app.engine.observations import Choice
from app.records.arrays import Flags, Floats
from app.records.errors import Refusal
from app.records.settings import PRIOR_RANGE

LARGEST_VALUE = 1e18  # far above any count or amount, and far below where squares overflow
LIFT_RANGE = (0.01, 100)

Option = TypeVar("Option", bound=StrEnum)


def shape_of(trials: ArrayLike, active: ArrayLike | None) -> tuple[int, int]:
    """Periods × ads. An empty list is no periods, and then only `active` can say how many ads there are."""
    ads = 0 if active is None else _numbers("active", active).size
    periods, ads = _rows("trials", _numbers("trials", trials), ads).shape
    return periods, ads


def table(name: str, values: ArrayLike, shape: tuple[int | None, int], *, gaps: bool = False) -> Floats:
    """Numbers as periods (None: any) × ads. With `gaps`, NaN stands for not known."""
    array = _rows(name, _numbers(name, values, gaps), shape[1])
    shape = (len(array) if shape[0] is None else shape[0], shape[1])
    if array.shape != shape:
        found, wanted = (" × ".join(map(str, each)) for each in (array.shape, shape))
        raise Refusal(f"{name} is {found} (periods × ads), but trials is {wanted}.", name)
    return array


def _rows(name: str, array: Floats, ads: int) -> Floats:
    """A flat list is one period."""
    if array.ndim == 1:
        return array[None, :] if array.size else np.zeros((0, ads))
    if array.ndim != 2:
        raise Refusal(f"{name} must have a row for each period and a column for each ad.", name)
    return array


def number(name: str, value: ArrayLike) -> float:
    array = _numbers(name, value)
    if array.ndim:
        raise Refusal(f"{name} must be one number.", name)
    return float(array)


def vector(
    name: str, values: ArrayLike, size: int, bounds: tuple[float, float] = (0, LARGEST_VALUE)
) -> Floats:
    array = _numbers(name, values)
    if array.shape != (size,):
        raise Refusal(f"{name} must be a list of {size} numbers.", name)
    for value in array:
        _check_range(name, value, *bounds)
    return array


def ages(values: ArrayLike, periods: int) -> Floats:
    """Ages that count from the latest period."""
    array = _numbers("ages", values)
    if array.shape != (periods,) or (np.diff(array) >= 0).any():
        raise Refusal(f"ages must have one number for each of the {periods} periods, oldest first.", "ages")
    return array - array[-1:]


def flags(values: ArrayLike, ads: int) -> Flags:
    array = _numbers("active", values)
    if array.shape != (ads,) or ((array != 0) & (array != 1)).any():
        raise Refusal(f"active must be true or false for each of the {ads} ads.", "active")
    return array == 1


def option(kind: type[Option], word: str) -> Option:
    try:
        return kind(str(word).strip().lower().replace("-", "_"))
    except ValueError:
        name = kind.__name__.lower()
        raise Refusal(f"There is no {name} “{word}”. Choose from {', '.join(kind)}.", name) from None


def prior(values: ArrayLike) -> tuple[float, float]:
    array = _numbers("prior", values)
    if array.shape != (2,):
        raise Refusal("The prior must be two numbers: successes and failures.", "prior")
    return float(array[0]), float(array[1])


def check_choice(choice: Choice) -> None:
    if not choice.active.any():
        raise Refusal("No ad is active, so there is nothing to split the budget between.", "active")
    for value in choice.prior:
        _check_range("prior", value, *PRIOR_RANGE)
    _check_range("cutoff", choice.cutoff, 1, LARGEST_VALUE)
    for name in ("cut_level", "epsilon", "max_p"):
        _check_range(name, getattr(choice, name), 0, 1)
    _check_range("lift", choice.lift, *LIFT_RANGE)
    _check_range("edit_every", choice.edit_every, 1, LARGEST_VALUE)
    for name in ("budget", "value", "target"):
        if getattr(choice, name) is not None:
            _check_range(name, getattr(choice, name), 0, LARGEST_VALUE)
    if choice.periods_left is not None:
        _check_range("periods_left", choice.periods_left, 1, LARGEST_VALUE)


def _check_range(name: str, value: float, least: float, most: float) -> None:
    if not (isinstance(value, Real) and least <= value <= most):
        wanted = f"of at least {least:g}" if most == LARGEST_VALUE else f"from {least:g} to {most:,.0f}"
        raise Refusal(f"The {name.replace('_', ' ')} must be a number {wanted}, not {value}.", name)


def _numbers(name: str, values: ArrayLike, gaps: bool = False) -> Floats:
    try:
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError, OverflowError):
        raise Refusal(f"{name} must hold only numbers, in rows of equal length.", name) from None
    sound = (array >= 0) & (array <= LARGEST_VALUE)
    if gaps:
        sound |= np.isnan(array)
    if not sound.all():
        place = "".join(f"[{index}]" for index in np.argwhere(~sound)[0])
        value = array[~sound][0]
        fault = "cannot be negative" if value < 0 else f"must be a finite number up to {LARGEST_VALUE:g}"
        raise Refusal(f"{name}{place} is {value:g}, but {fault}.", name)
    return array
