"""The method's split becomes amounts that keep the campaign's limits."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import inf

import numpy as np

from app.engine import money
from app.engine.limits import constrain, merit
from app.engine.limits.problem import (
    CHANGE_CAP,
    SMALLEST_AMOUNT,
    SMALLEST_CHANGE,
    Constraint,
    Infeasible,
    Limits,
    Target,
)
from app.planner.amounts import BY_HAND_KINDS
from app.planner.estimates import KEPT_DOWN_TO, Estimates, SpendResponse
from app.planner.phrases import LEVEL_NOUNS, exactly, listed, noun_for, paragraph, roughly
from app.planner.rows import Row, subjects
from app.planner.units import from_units, to_units, unit_digits
from app.records.ads import Ad, BudgetHolder
from app.records.arrays import Flags, Floats, Ints
from app.records.messages import Text, percent, say
from app.records.settings import Bound, Limit, Method, Settings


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
    """`open_rows` are those that may be given budget, and `total` is the budget in whole units."""
    position = {member: at for at, row in enumerate(open_rows) for member in row.members}
    levels = {limit.level for limit in settings.limits}
    by_level = {level: subjects(ads, level, holders) for level in levels}
    constraints, names, unapplied = [], _threshold_names(settings), []
    for number, limit in enumerate(settings.limits):
        known, noun = by_level[limit.level], LEVEL_NOUNS[limit.level]
        if limit.key and limit.key not in known:
            unapplied.append(
                say("alert.limit_gone", limit=_name(limit, say("limit.gone", noun=noun), settings))
            )
            continue
        covered = [known[limit.key]] if limit.key else _without_own_limit(known, limit, settings)
        subject = covered[0].name if limit.key else say("limit.each", noun=noun)
        name = names[str(number)] = _name(limit, subject, settings)
        sets = [_whole_rows(row, position, open_rows) for row in covered]
        if None in sets:
            unapplied.append(say("alert.limit_too_fine", limit=name, noun=noun_for(open_rows)))
        elif limit.key and sets == [()] and limit.bound is not Bound.MAX and limit.value:
            unapplied.append(say("alert.limit_inactive", limit=name))
        constraints += [
            Constraint(str(number), rows, *_bounds(limit, settings, total)) for rows in sets if rows
        ]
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
    inside: dict[int, int] = defaultdict(int)
    for member in subject.members:
        if member in position:
            inside[position[member]] += 1
    whole = all(count == len(open_rows[at].members) for at, count in inside.items())
    return tuple(sorted(inside)) if whole else None


def _bounds(limit: Limit, settings: Settings, total: int) -> tuple[float, float]:
    units = float(limit.value * total if limit.is_share else limit.value.scaleb(unit_digits(settings)))
    return 0 if limit.bound is Bound.MAX else units, inf if limit.bound is Bound.MIN else units


def _name(limit: Limit, subject: Text, settings: Settings) -> Text:
    value = percent(limit.value, places=2) if limit.is_share else exactly(limit.value, settings)
    return say(f"limit.{limit.bound}", value=value, subject=subject)


def _threshold_names(settings: Settings) -> dict[str, Text]:
    return {
        CHANGE_CAP: say("limit.change_cap", value=percent(settings.max_change or 0, places=2)),
        SMALLEST_AMOUNT: say("limit.smallest_amount", value=exactly(settings.min_amount or 0, settings)),
        SMALLEST_CHANGE: say("limit.smallest_change", value=exactly(settings.min_change or 0, settings)),
    }


MOST_NAMES_IN_A_CONFLICT = 6
MOST_CONFLICTS_TOLD = 3
# 1 / (1 - elasticity), at a typical 0.75: shares in this power of the marginal returns make those equal.
SURPLUS_POWER = 4
WHOLE_FROM = 10  # a smaller amount would change too much by being rounded
LAST_RESORT = 50  # of merit, below every other row's


@dataclass(frozen=True, eq=False)
class Proposal:
    """What the method would give each row."""

    amounts: Floats
    moves: Ints | None  # each a `money.Move`, where the method takes small steps


@dataclass(frozen=True, eq=False)
class Allocated:
    """Arrays are rows."""

    proposal: Proposal  # around any locks, but before the other limits
    units: Ints  # whole trials or minor units
    amounts: Floats  # the same in the budget's own unit
    shares: Floats
    set_by: list[Text]  # the limit that set the amount
    problem: Text
    budget_jumped: bool
    unapplied: tuple[Text, ...]


def allocate_budget(estimates: Estimates, settings: Settings) -> Allocated:
    observed, scale, rows = estimates.observed, 10 ** unit_digits(settings), len(estimates.now)
    # In order of key, so that the order of the ads cannot decide a tie.
    at = sorted(np.flatnonzero(observed.active).tolist(), key=lambda row: observed.rows[row].key)
    total = to_units(estimates.pace.budget, settings)
    results, open_rows = estimates.results, [observed.rows[row] for row in at]
    found = constraints_on(results.ads, open_rows, settings, total, results.holders)
    limits = Limits(
        found.constraints,
        now=estimates.now[at] * scale,
        max_change=settings.max_change,
        smallest_amount=to_units(settings.min_amount, settings),
        smallest_change=to_units(settings.min_change, settings) if estimates.now.any() else 0,
        waited=_waited(estimates)[at],
    )
    proposal = propose(estimates, {at[row]: units / scale for row, units in _locks(found.constraints)})
    wanted = proposal.amounts[at]
    allocation = constrain(
        Target(wanted / wanted.sum(), _merit(estimates, proposal, settings)[at], total), limits
    )

    units, shares = np.zeros(rows, np.int64), np.zeros(rows)
    units[at], shares[at] = allocation.amounts, allocation.shares
    set_by = dict(zip(at, allocation.set_by, strict=True))
    told = [
        _explained(each, found.names, estimates, settings) for each in _most_telling(allocation.conflicts)
    ]
    return Allocated(
        proposal=proposal,
        units=units,
        amounts=units / scale,
        shares=shares,
        set_by=[found.names.get(set_by.get(row, ""), "") for row in range(rows)],
        problem=paragraph(*(text for index, text in enumerate(told) if text not in told[:index])),
        budget_jumped={frozenset(each.names) for each in allocation.conflicts} == {frozenset([CHANGE_CAP])},
        unapplied=found.unapplied,
    )


def propose(estimates: Estimates, locks: dict[int, float]) -> Proposal:
    """Small steps are taken around the locked rows, so that no other row moves for one that cannot."""
    free, fixed = estimates.observed.competing, estimates.kept.copy()
    budget, response = float(estimates.pace.budget), estimates.response
    if estimates.assessment:
        return Proposal(fixed + estimates.assessment.shares * (budget - fixed.sum()), None)
    assert isinstance(response, SpendResponse)
    free[list(locks)], fixed[list(locks)] = False, list(locks.values())
    if locks and not (free.any() and fixed.sum() < budget):
        return propose(estimates, {})
    held = _held(estimates, free, budget - fixed.sum())
    free, fixed = free & ~held, fixed + estimates.now * held
    rest = (budget - fixed.sum()) / response.part
    advice = money.advise(response.model, free, rest, estimates.pace.periods_left)
    return Proposal(_kept_whole(fixed + advice.amounts * response.part, free, estimates), advice.moves)


def _held(estimates: Estimates, free: Flags, budget: float) -> Flags:
    """The rows whose budgets take no daily amount, if the other rows can do with the rest of `budget`."""
    now, funding = estimates.now, estimates.observed.funding
    held = free & (now > 0) & np.array([each.kind in BY_HAND_KINDS for each in funding], bool)
    has_room = (free & ~held).any() and now @ held < budget and KEPT_DOWN_TO * (now @ free) <= budget
    return held & has_room


def _kept_whole(amounts: Floats, free: Flags, estimates: Estimates) -> Floats:
    """A budget that was set in whole euros changes to whole euros.

    One row takes the cents that are left: if possible, one that has cents anyway.
    """
    now, observed = estimates.now, estimates.observed
    moving = free & (amounts != now) & (amounts >= WHOLE_FROM)
    chosen = moving & observed.is_set & (now % 1 == 0)
    remainders = (amounts % 1).round(6)
    at = sorted(np.flatnonzero(chosen).tolist(), key=lambda row: (-remainders[row], observed.rows[row].key))
    whole, left = amounts.copy(), (amounts[at] % 1).sum()
    if with_cents := np.flatnonzero(moving & ~chosen).tolist():
        whole[min(with_cents, key=lambda row: observed.rows[row].key)] += left - round(left)
        left = round(left)
    whole[at] = np.floor(amounts[at]) + np.clip(left - np.arange(len(at)), 0, 1)
    return whole


def _locks(constraints: Iterable[Constraint]) -> list[tuple[int, float]]:
    return [(each.ads[0], each.low) for each in constraints if len(each.ads) == 1 and each.low == each.high]


def _merit(estimates: Estimates, proposal: Proposal, settings: Settings) -> Floats:
    """Rows: their claim on what a limit frees. An even split stays as even as the limits let it."""
    competing, amounts = estimates.observed.competing, proposal.amounts
    if not estimates.assessment:
        returns = estimates.worth * estimates.response.marginal(amounts)
        claims = np.log(amounts + 1e-9) + SURPLUS_POWER * np.log(returns / (returns.max() or 1) + 1e-9)
    elif settings.method in (Method.EVEN, Method.SPLIT) and amounts[competing].all():
        claims = np.zeros(len(amounts))
    else:
        claims = merit(estimates.assessment.belief)
    return np.where(competing, claims, claims[competing].min() - LAST_RESORT)


def _waited(estimates: Estimates) -> Floats:
    """Rows: the periods since each last ran."""
    ran = estimates.observed.observations.exposure[::-1] > 0
    return np.vstack([ran, np.ones(ran.shape[1], bool)]).argmax(axis=0).astype(float)


def _most_telling(conflicts: tuple[Infeasible, ...]) -> tuple[Infeasible, ...]:
    """The first few, and the last, which is the one that says what cannot be placed."""
    return conflicts[: MOST_CONFLICTS_TOLD - 1] + conflicts[MOST_CONFLICTS_TOLD - 1 :][-1:]


def _explained(
    conflict: Infeasible, names: dict[str, Text], estimates: Estimates, settings: Settings
) -> Text:
    observed, budget = estimates.observed, estimates.pace.budget

    def named(chosen: set[str]) -> Text:
        return listed([text for name, text in names.items() if name in chosen], MOST_NAMES_IN_A_CONFLICT)

    if not conflict.is_certain:
        return say("problem.out_of_time", limits=named(conflict.names))
    if CHANGE_CAP in conflict.names:
        cap, noun, now = names[CHANGE_CAP], noun_for(observed.rows), estimates.now[observed.active].sum()
        if others := named(conflict.names - {CHANGE_CAP}):
            return say("problem.cap_conflict", cap=cap, noun=noun, others=others)
        code = "problem.far_above" if float(budget) > now else "problem.far_below"
        return say(code, cap=cap, noun=noun, budget=exactly(budget, settings), now=roughly(now, settings))
    if not conflict.minimums:
        left = exactly(budget - from_units(conflict.room, settings), settings)
        return say(
            "problem.no_room", left=left, budget=exactly(budget, settings), limits=named(conflict.maximums)
        )
    lowered = {SMALLEST_AMOUNT} & conflict.minimums or conflict.minimums
    if others := named(conflict.names - lowered):
        return say("problem.conflict", limits=named(lowered), others=others)
    return say("problem.over_budget", limits=named(lowered), budget=exactly(budget, settings))
