"""A campaign's limits as constraints, their conflicts as sentences, and round amounts that keep them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import inf

import numpy as np

from app.engine.limits import (
    CHANGE_CAP,
    SMALLEST_AMOUNT,
    SMALLEST_CHANGE,
    Allocation,
    Constraint,
    Infeasible,
    Limits,
    keeps,
)
from app.planner.amounts import WHOLE_FROM, Funding, from_units, unit_digits
from app.planner.estimates import Estimates
from app.planner.phrases import LEVEL_NOUNS, exactly, listed, noun_for, paragraph, roughly
from app.planner.rows import Row, subjects
from app.records.ads import PER_DOLLAR, Ad, BudgetHolder, Level, platform_of
from app.records.arrays import Flags, Ints
from app.records.messages import Text, percent, say
from app.records.settings import Bound, Limit, Settings

MOST_NAMES_IN_A_CONFLICT = 6
MOST_CONFLICTS_TOLD = 3

# The lowest daily budget in US dollars, for where no connection has read the account's own.
PLATFORM_MINIMUMS = {
    ("Meta", Level.GROUP): 1,
    ("Meta", Level.CAMPAIGN): 1,
    ("TikTok", Level.GROUP): 20,
    ("TikTok", Level.CAMPAIGN): 50,
}


def platform_minimum(row: Row, funding: Funding, settings: Settings) -> float:
    """The lowest daily budget that the row's platform takes, in the campaign's currency. Zero if unknown."""
    if not (settings.goal.is_money and funding.own):
        return 0.0
    if funding.own.minimum:
        return float(funding.own.minimum * funding.rate)
    dollars = PLATFORM_MINIMUMS.get((platform_of(row.ad.channel), funding.own.level), 0)
    return float(dollars * PER_DOLLAR.get(settings.currency, 1))


@dataclass(frozen=True)
class Constraints:
    constraints: tuple[Constraint, ...]  # over the positions of the rows that may be given budget
    names: dict[str, Text]  # by the engine's name for a limit
    unapplied: tuple[Text, ...]  # an alert for each limit that could not be applied


def constraints_on(
    ads: Sequence[Ad],
    open_rows: Sequence[Row],
    settings: Settings,
    total: int,
    holders: Sequence[BudgetHolder] = (),
) -> Constraints:
    """The limits over the `open_rows`, which may be given budget. `total` is the budget in whole units."""
    position = {member: at for at, row in enumerate(open_rows) for member in row.members}
    levels = {limit.level for limit in settings.limits}
    by_level = {level: subjects(ads, level, holders) for level in levels}
    smallest = say("limit.smallest_amount", value=exactly(settings.min_amount or 0, settings))
    names: dict[str, Text] = {
        CHANGE_CAP: say("limit.change_cap", value=percent(settings.max_change or 0, places=2)),
        SMALLEST_AMOUNT: smallest if settings.min_amount else say("limit.platform_minimum"),
        SMALLEST_CHANGE: say("limit.smallest_change", value=exactly(settings.min_change or 0, settings)),
    }
    constraints, unapplied = [], []
    for number, limit in enumerate(settings.limits):
        known, noun = by_level[limit.level], LEVEL_NOUNS[limit.level]
        if limit.key and limit.key not in known:
            name = _name(limit, say("limit.gone", noun=noun), settings)
            unapplied.append(say("alert.limit_gone", limit=name))
            continue
        covered = [known[limit.key]] if limit.key else _without_own_limit(known, limit, settings)
        subject = covered[0].name if limit.key else say("limit.each", noun=noun)
        name = names[str(number)] = _name(limit, subject, settings)
        sets = [_whole_rows(row, position, open_rows) for row in covered]
        if None in sets:
            unapplied.append(say("alert.limit_too_fine", limit=name, noun=noun_for(open_rows)))
        elif limit.key and sets == [()] and limit.bound is not Bound.MAX and limit.value:
            unapplied.append(say("alert.limit_inactive", limit=name))
        units = float(limit.value * total if limit.is_share else limit.value.scaleb(unit_digits(settings)))
        low, high = 0 if limit.bound is Bound.MAX else units, inf if limit.bound is Bound.MIN else units
        constraints += [Constraint(str(number), rows, low, high) for rows in sets if rows]
    return Constraints(tuple(constraints), names, tuple(unapplied))


def _without_own_limit(known: dict[str, Row], general: Limit, settings: Settings) -> list[Row]:
    """A limit for each one gives way to a lock, or to a bound of the same kind, on a particular one."""
    own = {
        known[limit.key].key
        for limit in settings.limits
        if limit.level is general.level and limit.key in known and limit.bound in (general.bound, Bound.LOCK)
    }
    return [row for key, row in known.items() if key == row.key and key not in own]


def _whole_rows(subject: Row, position: dict[int, int], open_rows: Sequence[Row]) -> tuple[int, ...] | None:
    """The open rows that make up a limit's subject. None if it is only a part of one."""
    inside = Counter(position[member] for member in subject.members if member in position)
    is_whole = all(count == len(open_rows[at].members) for at, count in inside.items())
    return tuple(sorted(inside)) if is_whole else None


def _name(limit: Limit, subject: Text, settings: Settings) -> Text:
    value = percent(limit.value, places=2) if limit.is_share else exactly(limit.value, settings)
    return say(f"limit.{limit.bound}", value=value, subject=subject)


def conflicts_told(conflicts: Sequence[Infeasible], names: dict[str, Text], estimates: Estimates) -> Text:
    """Say what gave way, for the first few conflicts and the last, which says what cannot be placed."""
    settings, budget, observed = estimates.settings, estimates.pace.budget, estimates.observed
    total, now = exactly(budget, settings), float(estimates.now @ observed.active)

    def named(chosen: set[str]) -> Text:
        return listed([text for name, text in names.items() if name in chosen], MOST_NAMES_IN_A_CONFLICT)

    def told(conflict: Infeasible) -> Text:
        if not conflict.is_certain:
            return say("problem.out_of_time", limits=named(conflict.names))
        if CHANGE_CAP in conflict.names:
            cap, noun = names[CHANGE_CAP], noun_for(observed.rows)
            if others := named(conflict.names - {CHANGE_CAP}):
                return say("problem.cap_conflict", cap=cap, noun=noun, others=others)
            code = "problem.far_above" if float(budget) > now else "problem.far_below"
            return say(code, cap=cap, noun=noun, budget=total, now=roughly(now, settings))
        if not conflict.minimums:
            left = exactly(budget - from_units(conflict.room, settings), settings)
            return say("problem.no_room", left=left, budget=total, limits=named(conflict.maximums))
        lowered = {SMALLEST_AMOUNT} & conflict.minimums or conflict.minimums
        if others := named(conflict.names - lowered):
            return say("problem.conflict", limits=named(lowered), others=others)
        has_locks = any(limit.bound is Bound.LOCK for limit in settings.limits)
        code = "problem.too_little_left" if has_locks else "problem.over_budget"
        return say(code, limits=named(lowered), budget=total)

    first, rest = conflicts[: MOST_CONFLICTS_TOLD - 1], conflicts[MOST_CONFLICTS_TOLD - 1 :]
    texts = [told(conflict) for conflict in (*first, *rest[-1:])]
    return paragraph(*(text for at, text in enumerate(texts) if text not in texts[:at]))


STEPS = np.array([each * 10**power for power in range(14) for each in (1, 5)])
WITHIN = 0.05  # of an amount: the largest step to round it to
MOST_TRIES = 10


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
