"""The method's shares become amounts that keep the campaign's limits."""

from dataclasses import dataclass

import numpy as np

from app.engine.limits import constrain, merit
from app.engine.limits.problem import CHANGE_CAP, SMALLEST_AMOUNT, SMALLEST_CHANGE, Infeasible, Limits, Target
from app.planner.allocating.constraints import as_percent, constraints_on
from app.planner.allocating.estimates import Outlook
from app.planner.phrases import LEVEL_NOUNS, exactly, listed, period_noun, roughly, sentence
from app.planner.units import from_units, to_units, unit_digits
from app.records.arrays import Floats, Ints
from app.records.settings import Method, Settings

MOST_NAMES_IN_A_CLASH = 6
MOST_CLASHES_TOLD = 3


@dataclass(frozen=True, eq=False)
class Placed:
    units: Ints  # rows: whole trials or minor units
    amounts: Floats  # rows: the same in the budget's own unit
    shares: Floats  # rows
    set_by: list[str]  # rows: the limit that set the amount, in words
    problem: str
    budget_jumped: bool
    unapplied: tuple[str, ...]


def place_budget(outlook: Outlook, settings: Settings) -> Placed:
    observed, scale = outlook.observed, 10 ** unit_digits(settings)
    # In order of key, so that the order of the ads cannot decide a tie.
    at = sorted(np.flatnonzero(observed.active).tolist(), key=lambda row: observed.rows[row].key)
    total = to_units(outlook.pace.budget, settings)
    fencing = constraints_on(outlook.results.ads, [observed.rows[row] for row in at], settings, total)
    limits = Limits(
        fencing.constraints,
        now=outlook.now[at] * scale,
        max_change=settings.max_change,
        smallest_amount=to_units(settings.min_amount, settings),
        smallest_change=to_units(settings.min_change, settings) if outlook.now.any() else 0,
        waited=_waited(outlook)[at],
    )
    wanted = outlook.assessment.shares[at]
    allocation = constrain(Target(wanted / wanted.sum(), _merit(outlook, settings)[at], total), limits)

    words = _threshold_words(settings)
    rows = len(observed.rows)
    units, shares, set_by = np.zeros(rows, np.int64), np.zeros(rows), [""] * rows
    units[at], shares[at] = allocation.amounts, allocation.shares
    for row, name in zip(at, allocation.set_by, strict=True):
        set_by[row] = words.get(name, name)
    conflicts = [_explained(conflict, outlook, settings) for conflict in _most_telling(allocation.conflicts)]
    jumped = {frozenset(conflict.names) for conflict in allocation.conflicts} == {frozenset([CHANGE_CAP])}
    problem = " ".join(dict.fromkeys(conflicts))
    return Placed(units, units / scale, shares, set_by, problem, jumped, fencing.unapplied)


def _merit(outlook: Outlook, settings: Settings) -> Floats:
    """An even split stays as even as the limits let it."""
    assessment = outlook.assessment
    is_even = (
        settings.method in (Method.EVEN, Method.SPLIT) and assessment.shares[outlook.observed.active].all()
    )
    return np.zeros(len(assessment.shares)) if is_even else merit(assessment.belief)


def _waited(outlook: Outlook) -> Floats:
    """Rows: the periods since each last ran."""
    ran = outlook.observed.observations.exposure > 0
    return (ran[::-1].cumsum(axis=0) == 0).sum(axis=0).astype(float)


def _threshold_words(settings: Settings) -> dict[str, str]:
    return {
        CHANGE_CAP: f"the change cap of {as_percent(settings.max_change or 0)}",
        SMALLEST_AMOUNT: f"the smallest amount of {exactly(settings.min_amount or 0, settings)}",
        SMALLEST_CHANGE: f"the smallest change of {exactly(settings.min_change or 0, settings)}",
    }


def _most_telling(conflicts: tuple[Infeasible, ...]) -> tuple[Infeasible, ...]:
    """The first few, and the last, which is the one that says what cannot be placed."""
    return conflicts[: MOST_CLASHES_TOLD - 1] + conflicts[MOST_CLASHES_TOLD - 1 :][-1:]


def _explained(conflict: Infeasible, outlook: Outlook, settings: Settings) -> str:
    words = _threshold_words(settings)
    budget = exactly(outlook.pace.budget, settings)

    def named(names: set[str]) -> str:
        return listed(sorted(words.get(name, name) for name in names), MOST_NAMES_IN_A_CLASH)

    if not conflict.is_certain:
        return (
            f"No split was found in time that keeps {named(conflict.names)} together with the other limits."
        )
    if CHANGE_CAP in conflict.names:
        return _cap_explained(named(conflict.names - {CHANGE_CAP}), outlook, settings)
    if not conflict.minimums:
        left = exactly(outlook.pace.budget - from_units(conflict.room, settings), settings)
        return f"{left} of the budget of {budget} cannot be placed, because of {named(conflict.maximums)}."
    dropped = {SMALLEST_AMOUNT} & conflict.minimums or conflict.minimums
    others = named(conflict.names - dropped)
    obstacle = f"together with {others}" if others else f"within the budget of {budget}"
    return sentence(f"{named(dropped)} cannot be met {obstacle}, so this plan gives less")


def _cap_explained(others: str, outlook: Outlook, settings: Settings) -> str:
    cap, noun = _threshold_words(settings)[CHANGE_CAP], LEVEL_NOUNS[settings.level]
    if others:
        return sentence(f"{cap} conflicts with {others}, so some {noun}s change by more than the cap")
    budget, used = outlook.pace.budget, outlook.now[outlook.observed.active].sum()
    return (
        f"The budget of {exactly(budget, settings)} is well {'above' if float(budget) > used else 'below'} "
        f"the {roughly(used, settings)} that these {noun}s used the {period_noun(settings)} before, "
        f"so {cap} applies to their shares instead of their amounts."
    )
