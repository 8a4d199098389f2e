"""Turning a caller's lists and words into sound arrays and choices, or saying what is wrong."""

from enum import StrEnum
from numbers import Real
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from app.engine.observations import Choice, Observations
from app.records.arrays import Flags, Floats
from app.records.errors import Refusal
from app.records.settings import PRIOR_RANGE

LARGEST_VALUE = 1e18  # far above any count or amount, and far below where squares overflow
LIFT_RANGE = (0.01, 100)
RANGES = {
    **dict.fromkeys(("cut_level", "epsilon", "max_p"), (0, 1)),
    **dict.fromkeys(("budget", "value", "target"), (0, LARGEST_VALUE)),
    **dict.fromkeys(("cutoff", "edit_every", "periods_left"), (1, LARGEST_VALUE)),
    "lift": LIFT_RANGE,
}
WITH_GAPS = ("clicks", "orders", "budgets")  # in these, NaN stands for not known

Option = TypeVar("Option", bound=StrEnum)


def results(trials: ArrayLike, successes: ArrayLike, ads: int = 0, **more: ArrayLike | None) -> Observations:
    """Tables that all have the shape of `trials`. Where that is empty, there are so many `ads`."""
    first = table("trials", trials, ads)
    given = {"successes": successes} | {name: values for name, values in more.items() if values is not None}
    tables: dict = {name: table(name, values, first.shape[1], len(first)) for name, values in given.items()}
    return Observations(first, **tables)


def table(name: str, values: ArrayLike, ads: int, periods: int | None = None) -> Floats:
    """Numbers as periods × ads. A flat list is one period. The shape is checked if `periods` is given."""
    array = numbers(name, values)
    if array.ndim == 1:
        array = array[None, :] if array.size else np.zeros((0, ads))
    if array.ndim != 2:
        raise Refusal(f"{name} must have a row for each period and a column for each ad.", name)
    if periods is not None and array.shape != (periods, ads):
        found = " × ".join(map(str, array.shape))
        raise Refusal(f"{name} is {found} (periods × ads), but trials is {periods} × {ads}.", name)
    return array


def shaped(name: str, values: ArrayLike, shape: tuple[int, ...], wanted: str = "") -> Floats:
    """One number, or a list. `wanted` says so in words."""
    if (array := numbers(name, values)).shape != shape:
        raise Refusal(f"{name} must be {wanted or f'a list of {shape[0]} numbers'}.", name)
    return array


def ages(values: ArrayLike, periods: int) -> Floats:
    """Ages that count from the latest period."""
    array = numbers("ages", values)
    if array.shape != (periods,) or (np.diff(array) >= 0).any():
        raise Refusal(f"ages must have one number for each of the {periods} periods, oldest first.", "ages")
    return array - array[-1:]


def flags(values: ArrayLike, ads: int) -> Flags:
    array = numbers("active", values)
    if array.shape != (ads,) or ((array != 0) & (array != 1)).any():
        raise Refusal(f"active must be true or false for each of the {ads} ads.", "active")
    return array == 1


def option(kind: type[Option], word: str) -> Option:
    try:
        return kind(str(word).strip().lower().replace("-", "_"))
    except ValueError:
        name = kind.__name__.lower()
        raise Refusal(f"There is no {name} “{word}”. Choose from {', '.join(kind)}.", name) from None


def check_choice(choice: Choice) -> None:
    if not choice.active.any():
        raise Refusal("No ad is active, so there is nothing to split the budget between.", "active")
    for value in choice.prior:
        check_range("prior", value, *PRIOR_RANGE)
    for name, (least, most) in RANGES.items():
        if (value := getattr(choice, name)) is not getattr(Choice, name):
            check_range(name, value, least, most)


def check_range(name: str, value: float, least: float, most: float) -> None:
    if not (isinstance(value, Real) and least <= value <= most):
        wanted = f"of at least {least:g}" if most == LARGEST_VALUE else f"from {least:g} to {most:,.0f}"
        raise Refusal(f"The {name.replace('_', ' ')} must be a number {wanted}, not {value}.", name)


def numbers(name: str, values: ArrayLike) -> Floats:
    try:
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError, OverflowError):
        raise Refusal(f"{name} must hold only numbers, in rows of equal length.", name) from None
    sound = (array >= 0) & (array <= LARGEST_VALUE)
    if name in WITH_GAPS:
        sound |= np.isnan(array)
    if not sound.all():
        place = "".join(f"[{index}]" for index in np.argwhere(~sound)[0])
        value = array[~sound][0]
        fault = "cannot be negative" if value < 0 else f"must be a finite number up to {LARGEST_VALUE:g}"
        raise Refusal(f"{name}{place} is {value:g}, but {fault}.", name)
    return array
