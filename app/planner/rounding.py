"""Amounts as the whole units that the engine places, such as cents, and as figures that are quick to type."""

from collections.abc import Iterable
from decimal import Decimal

import numpy as np

from app import formats
from app.engine.limits import keeps
from app.engine.limits.nesting import CHANGE_CAP, SMALLEST_CHANGE, Allocation, Limits
from app.records.arrays import Flags, Ints
from app.records.settings import Settings

STEPS = np.array([each * 10**power for power in range(14) for each in (1, 5)])
WITHIN = 0.05  # of an amount: the largest step to round it to
WHOLE_FROM = 5  # euros: a smaller amount would change too much by being rounded to whole ones
MOST_TRIES = 10


def unit_digits(settings: Settings) -> int:
    return formats.budget_digits(settings.currency) if settings.goal.is_money else 0


def to_units(amount: Decimal | None, settings: Settings) -> int:
    return round((amount or Decimal(0)).scaleb(unit_digits(settings)))


def from_units(units: int, settings: Settings) -> Decimal:
    return Decimal(units).scaleb(-unit_digits(settings))


def rounded(amount: float | Decimal, settings: Settings) -> Decimal:
    """To the nearest whole unit."""
    return from_units(to_units(Decimal(amount), settings), settings)


def typing_steps(amounts: Ints, now: Ints, euro: int, days: Ints, is_judged: Flags) -> tuple[Ints, Ints]:
    """What to round each amount to a multiple of: such as €5 or €50 a day, and failing that whole euros.

    `euro` is the minor units in one of the currency. Only a row that `is_judged` on its own merit gets a
    large step, since rows that merely follow the total stay in proportion.
    """
    is_large = (np.maximum(amounts, now) >= WHOLE_FROM * euro * days) & (amounts >= euro * days)
    whole = np.where(is_large, euro, 1)
    largest = np.minimum(WITHIN * amounts, abs(amounts - now) / 2) / days * is_judged
    coarse = STEPS[(STEPS.searchsorted(largest, "right") - 1).clip(0)]
    return np.maximum(coarse, whole) * days, whole * days


def round_amounts(
    allocation: Allocation, limits: Limits, steps: Iterable[Ints], euro: int, is_set: Flags, is_a_most: bool
) -> Ints:
    """Round the changes by the first steps that keep the limits, which include the change cap's bounds.

    The total does not rise, and falls only if it `is_a_most`: one row that changes anyway makes it up.
    """
    assert limits.now is not None
    amounts, now = allocation.amounts, limits.now.round().astype(np.int64)
    kept = tuple(each for each in limits.constraints if keeps(amounts, (each,)))
    way, set_by = np.sign(amounts - now), np.array(allocation.set_by)
    is_free = np.isin(set_by, ("", CHANGE_CAP, SMALLEST_CHANGE))
    is_moving = is_free & (way != 0) & (amounts > 0)

    def is_allowed(others: Ints) -> bool:
        moved = (way * (others - now))[is_moving & (others != amounts)]
        is_enough = ((moved == 0) | (moved >= max(limits.smallest_change, 1))).all()
        runs = (np.sign(others) == np.sign(amounts)).all()
        return bool(is_enough and runs and keeps(others, kept, np.minimum(limits.smallest_amount, amounts)))

    for step in steps:
        towards_now = np.where(way > 0, np.floor(amounts / step), np.ceil(amounts / step))
        nearest = step * np.where(set_by == CHANGE_CAP, towards_now, np.round(amounts / step))
        rounded = np.select([~is_moving, way * (nearest - now) < 0], [amounts, now], nearest).astype(np.int64)
        # Cents go where nobody has to type them: to a row that holds an amount which is only an estimate.
        estimated = amounts * (is_free & ~is_moving & ~is_set)
        if not is_a_most and estimated.max() > euro / WITHIN:
            left = amounts.sum() - rounded.sum()
            rounded[estimated.argmax()] += left - round(left / euro) * euro
        takers = np.lexsort((-abs(amounts - now), rounded % euro == 0, is_set))
        for row in takers[is_moving[takers]][:MOST_TRIES]:
            balanced, left = rounded.copy(), amounts.sum() - rounded.sum()
            balanced[row] += min(left // step[row] * step[row], 0) if is_a_most else left
            if is_allowed(balanced):
                return balanced
    return amounts
