"""The method's split becomes amounts that keep the campaign's limits, and are round enough to type."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import ceil, inf

import numpy as np

from app.engine import money
from app.engine.limits import (
    CHANGE_CAP,
    SMALLEST_AMOUNT,
    SMALLEST_CHANGE,
    Constraint,
    Infeasible,
    Limits,
    Split,
    Target,
    change_constraints,
    constrain,
    keeps,
    merit,
    own_bounds,
)
from app.planner.amounts import WHOLE_FROM, Funding, from_units, to_units, unit_digits
from app.planner.estimates import KEPT_DOWN_TO, Estimates, choice_for
from app.planner.phrases import LEVEL_NOUNS, exactly, listed, noun_for, paragraph, roughly
from app.planner.rows import Row, subjects
from app.records.ads import PER_DOLLAR, Level, platform_of
from app.records.arrays import Flags, Floats, Ints
from app.records.messages import Text, percent, say
from app.records.results import Results
from app.records.settings import Bound, Limit, Method, Settings

# 1 / (1 - elasticity), at a typical 0.75: shares in this power of the marginal returns make those equal.
SURPLUS_POWER = 4
LAST_RESORT = 50  # of merit, below every other row's
SAME_SPEND = 1.01  # times what is spent now: a rise that no bill would show
SLIGHT = 0.05  # of an amount or a budget
LEAST_WORTH = (0.003, 0.05)  # of an even share: an edit must be worth a dollar a day, kept within these
# Past a few edits, each must be worth this part of an even share, as if there were at least so many rows.
FEW_EDITS, FURTHER_WORTH, USUAL_ROWS = 3, 0.125, 25
LEAST_RETURN = 0.02  # of the money that an edit moves
AMPLE_ROOM = 0.7  # of its budget: a row that spends less has no use for more
MOST_ROUNDS = 3  # of holding rows, since that leaves less for the other edits to gain
DUST = 1e-6
NOTICEABLE = 0.05  # spend is often this far from its budget, so a smaller change from spend is none
TRIFLE = 0.01  # of an even share
SAME_STEP = 0.03  # of what was set: not worth a second edit in one period
SPEND_OVER = 0.02  # of what rows are only seen to spend: by so much it may pass the budget unremarked
ROUND_AMOUNTS = np.array([each * 10**power for power in range(14) for each in (1, 5)])
WITHIN = 0.05  # of an amount: the largest step to round it to
MOST_TRIES = 10
MOST_NAMES_IN_A_CONFLICT = 6
MOST_CONFLICTS_TOLD = 3

# The lowest daily budget in US dollars, for where no connection has read the account's own.
PLATFORM_MINIMUMS = {
    ("Meta", Level.GROUP): 1,
    ("Meta", Level.CAMPAIGN): 1,
    ("TikTok", Level.GROUP): 20,
    ("TikTok", Level.CAMPAIGN): 50,
}

Bounds = tuple[Floats, Floats]  # the least and the most for each row, in the budget's unit


@dataclass(frozen=True, eq=False)
class Allocated:
    """The budget as it was placed. Arrays are rows."""

    wanted: Floats  # by the method; within the limits on single rows, where it takes small steps
    moves: Ints  # each a `money.Move`, where the method takes small steps
    amounts: Floats  # in whole trials or minor units
    steps: Ints  # 1 for a rise from `Estimates.now`, -1 for a fall, and 0 for a difference too small to count
    edits: Ints  # the same for what the user is to do, starting from `Estimates.present`
    obeyed: Floats  # the amounts that the rows have once the changes are made
    shares: Floats
    set_by: list[Text]  # the limit that set the amount
    problem: Text
    budget_jumped: bool
    unapplied: tuple[Text, ...]


def allocate(estimates: Estimates) -> Allocated:
    observed, settings, now = estimates.observed, estimates.settings, estimates.now
    scale, total = 10 ** unit_digits(settings), to_units(estimates.pace.budget, settings)
    # In order of key, so that the order of the ads cannot decide a tie.
    at = sorted(np.flatnonzero(observed.active).tolist(), key=lambda row: observed.rows[row].key)
    found = constraints_on(observed.results, [observed.rows[row] for row in at], settings, total)
    constraints = [each._replace(ads=tuple(at[ad] for ad in each.ads)) for each in found.constraints]
    limits = _limits_on(at, found.constraints, estimates, scale)
    wanted, moves = propose(estimates, *_row_bounds(estimates, constraints, scale))
    target, split = _placed(wanted[at] * scale, _merit(estimates, wanted)[at], total, limits)
    units, shares = np.zeros(len(now), np.int64), np.zeros(len(now))
    units[at], shares[at] = split.amounts, split.exact / total
    if settings.takes_small_steps:
        caps = change_constraints(target, limits, now[at] * scale) if limits.max_change else ()
        limits = replace(limits, constraints=(*limits.constraints, *caps))
        split = _with_bounds_named(split, limits.constraints, now[at] * scale)
    if settings.takes_small_steps and now.any():  # a first split stays exactly even
        days = np.array([estimates.pace.period.length if each.own else 1 for each in observed.funding])
        is_judged = (moves != money.Move.SCALED) & (now > 0)
        multiples = [each[at] for each in _typing_steps(units, (now * scale).round(), scale, days, is_judged)]
        is_a_most = target.total < total or (settings.budget_is_guessed and total % scale > 0)
        units[at] = _round_amounts(split, limits, multiples, scale, observed.is_set[at], is_a_most)

    set_by: list[Text] = [""] * len(now)
    for row, name, least in zip(at, split.set_by, np.ravel(limits.smallest_amount).tolist(), strict=True):
        is_floor = name == SMALLEST_AMOUNT and least > to_units(settings.min_amount, settings)
        floor = say("limit.lowest_budget", value=exactly(least / scale, settings)) if is_floor else ""
        if np.isnan(observed.held_out[row]):  # a test's lock is none of the user's limits
            set_by[row] = floor or found.names.get(name, "")
    steps = _steps(estimates, units / scale, moves)
    edits = _edits(estimates, units, steps, constraints, scale)
    return Allocated(
        wanted=wanted,
        moves=moves,
        amounts=units / scale,
        steps=steps,
        edits=edits,
        obeyed=np.where(steps | edits, units / scale, now),
        shares=shares,
        set_by=set_by,
        problem=_conflicts_told(split.conflicts, found.names, estimates),
        budget_jumped={frozenset(each.names) for each in split.conflicts} == {frozenset([CHANGE_CAP])},
        unapplied=found.unapplied,
    )


def _limits_on(
    at: list[int], constraints: tuple[Constraint, ...], estimates: Estimates, scale: int
) -> Limits:
    """All the limits on the rows at these positions, in whole units."""
    settings, now, exposure = estimates.settings, estimates.now, estimates.observed.observations.exposure
    floors, smallest = (_floors(estimates) * scale).round(), to_units(settings.min_amount, settings)
    ran = np.vstack([exposure[::-1] > 0, np.ones(len(now), bool)])  # the latest first
    return Limits(
        constraints,
        now=now[at] * scale,
        max_change=settings.max_change,
        smallest_amount=np.maximum(floors[at], smallest).astype(np.int64),
        smallest_change=to_units(settings.min_change, settings) if now.any() else 0,
        waited=ran.argmax(axis=0)[at].astype(float),
    )


def propose(estimates: Estimates, *limits: Bounds) -> tuple[Floats, Ints]:
    """Ask the method for its amounts and moves. One that takes small steps is told the rows' bounds.

    Bounds that the budget cannot meet are left out here, for `constrain` to settle and to report.
    """
    settings, model, now, kept = estimates.settings, estimates.model, estimates.now, estimates.kept
    free, budget = estimates.observed.competing, float(estimates.pace.budget) - kept.sum()
    if estimates.assessment:
        return kept + estimates.assessment.shares * budget, np.full(len(now), money.Move.HOLDS)
    assert model
    choice = choice_for(settings, free, budget, estimates.pace.periods_left)
    holds_spend = settings.budget_is_guessed and estimates.lift <= estimates.observed.lift
    is_a_most = bool(choice.value or choice.target or holds_spend)

    def fits(low: Floats, high: Floats) -> bool:
        return bool(low[free].sum() <= budget + DUST and (is_a_most or budget <= high[free].sum() + DUST))

    def advised(low: Floats, high: Floats) -> tuple[Floats, Ints]:
        bounded = replace(choice, lowest=low, highest=high)
        advice = money.advise(model, bounded)
        if holds_spend and advice.spend > SAME_SPEND * advice.spend_now > 0:
            advice = money.advise(model, replace(bounded, hold_spend=True))
        return kept + advice.amounts, advice.moves

    low, high = np.zeros(len(now)), np.full(len(now), np.inf)
    for bounds in (*limits, *_cautions(estimates, budget)):
        least, most = np.clip(bounds, low, high)
        if fits(least, most):
            low, high = least, most
    amounts, moves = advised(low, high)
    for _ in range(MOST_ROUNDS if (amounts != now).any() else 0):
        stays = _not_worth_changing(estimates, amounts, budget) & (low <= now) & (now <= high)
        low, high = np.where(stays, now, low), np.where(stays, now, high)
        if (amounts == now)[stays].all() or not fits(low, high):
            break
        amounts, moves = advised(low, high)
    # Only a row that keeps its share merely follows the total.
    keeps_share = np.isclose(amounts * (now @ free), now * (amounts @ free), rtol=SLIGHT)
    return amounts, np.where((moves == money.Move.SCALED) & ~keeps_share, money.Move.GAIN, moves)


def _not_worth_changing(estimates: Estimates, amounts: Floats, budget: float) -> Flags:
    """The running rows whose edits would not repay the time that they take, unless a new total needs them."""
    settings, now, free = estimates.settings, estimates.now, estimates.observed.competing
    total_now, total, worths = float(now @ free), float(amounts @ free), estimates.worths_of(amounts)
    a_dollar = PER_DOLLAR.get(settings.currency, 1) * estimates.pace.period.length
    least = np.clip(a_dollar, *np.multiply(LEAST_WORTH, budget / free.sum()))

    # The best rise and the best cut come first, as each needs the other.
    is_best = np.zeros(len(now), bool)
    is_best[[np.argmax(worths * side) for side in (amounts > now, amounts < now)]] = True
    is_further = np.argsort(np.lexsort((-worths, ~is_best))) >= FEW_EDITS
    has_aim = settings.value or (settings.target and settings.target_moves_money)
    if has_aim and SAME_SPEND * total < min(total_now, budget):
        is_further &= amounts >= now  # every cut that saves money counts
    further = is_further * FURTHER_WORTH * budget / max(free.sum(), USUAL_ROWS)
    is_plain_waste = estimates.long_dry & (amounts < now)
    least = np.maximum(least, np.maximum(further, LEAST_RETURN * abs(amounts - now)) * ~is_plain_waste)

    is_trifle = free & (now > 0) & (worths < least)
    if total - total_now > SLIGHT * budget:
        return is_trifle & (amounts < now)
    if total_now > (1 + SLIGHT) * budget:
        return is_trifle & (amounts > now)
    if not np.isclose(total_now, budget) and not (free & ~is_trifle).any():
        is_trifle[np.argmax((amounts - now) * (budget - total_now))] = False  # it makes up the total
    return is_trifle


def _row_bounds(estimates: Estimates, constraints: Iterable[Constraint], scale: int) -> tuple[Bounds, Bounds]:
    """The limits on single rows, and the change cap, which binds neither a locked row nor an empty one."""
    now, cap = estimates.now, estimates.settings.max_change or 0
    low, high = own_bounds(constraints, len(now)) / scale
    step = np.where((now > 0) & (low < high) & (cap > 0), cap * now, np.inf)
    return (np.minimum(low, high), high), (now - step, now + step)


def _cautions(estimates: Estimates, budget: float) -> Iterator[Bounds]:
    """The bounds that rows get whatever the model hopes of them, the most important first."""
    settings, now, free = estimates.settings, estimates.now, estimates.observed.competing
    nothing, bids, rows = np.zeros(len(now)), estimates.bids, np.arange(len(now))
    yield nothing, np.where(estimates.newly_idle, now, np.inf)

    # Rows that end soon stay as they are. So do those that are to try a looser bid target, if nobody has
    # asked for their spare budget to be used.
    to_try = [row for row in bids if bids[row].target and settings.budget_is_guessed]
    held = (estimates.ending_soon | np.isin(rows, to_try)) & free & (now > 0)
    if (free & ~held).any() and KEPT_DOWN_TO * (now @ free) <= budget:
        yield now * held, np.where(held, now, np.inf)

    # Rows get no more if a bid target or demand holds them back, they have long been dry, or miss the target.
    barred = np.isin(rows, list(bids)) | (estimates.underspending < AMPLE_ROOM * now)
    barred |= estimates.long_dry
    if settings.target_moves_money:
        barred |= estimates.missing_target(now)
    yield (
        nothing,
        np.where(barred & (now > 0), now * max(estimates.lift / estimates.observed.lift, 1), np.inf),
    )


def _placed(wanted: Floats, merits: Floats, budget: int, limits: Limits) -> tuple[Target, Split]:
    """Keep every limit. What the method leaves unspent stays so, unless a limit needs it."""
    if wanted.sum() < budget - 1:
        fitted = wanted + 1e-9
        for each in limits.constraints:
            inside = list(each.ads)
            # A part that is never quite zero can still be scaled, and still has shares.
            together = fitted[inside].sum()
            fitted[inside] *= max(np.clip(together, each.low, each.high), 1e-12) / together
        # Neither rounding nor a row's smallest amount may take the total below what the rows can run on.
        running = np.maximum(fitted, limits.smallest_amount).sum()
        for total in (ceil(fitted.sum() - 1e-3), ceil(running) + len(wanted)):
            target = Target(fitted / fitted.sum(), merits, min(total, budget))
            if not (split := constrain(target, limits)).conflicts:
                return target, split
    target = Target((wanted + 1e-9) / (wanted + 1e-9).sum(), merits, budget)
    return target, constrain(target, limits)


def _with_bounds_named(split: Split, constraints: Iterable[Constraint], now: Floats) -> Split:
    """Name the limit that set each amount also where the method itself stopped at it."""
    names, amounts = list(split.set_by), split.amounts
    for each in constraints:
        row = each.ads[0]
        is_reached = any(bound and abs(amounts[row] - bound) <= 1 for bound in (each.low, each.high))
        if len(each.ads) == 1 and is_reached and abs(amounts[row] - now[row]) > 1:
            names[row] = names[row] or each.name
    return replace(split, set_by=tuple(names))


def _floors(estimates: Estimates) -> Floats:
    """Rows: the least that each can run on. A row that already runs on less has shown that it can."""
    observed, settings, now = estimates.observed, estimates.settings, estimates.now
    daily = [_platform_minimum(*pair, settings) for pair in zip(observed.rows, observed.funding, strict=True)]
    floors = np.maximum(np.array(daily) * estimates.pace.period.length, float(settings.takes_small_steps))
    return np.where(now > 0, np.minimum(floors, now), floors)


def _merit(estimates: Estimates, amounts: Floats) -> Floats:
    """Score each row's claim on budget that a limit frees. An even split stays as even as it can."""
    competing = estimates.observed.competing
    if not estimates.assessment:
        assert estimates.model
        returns = estimates.worth * estimates.model.marginal_returns(amounts)
        claims = np.log(amounts + 1e-9) + SURPLUS_POWER * np.log(returns / (returns.max() or 1) + 1e-9)
        if (amounts > estimates.now).any():  # a row that changes anyway takes it without a further edit
            claims -= LAST_RESORT / 2 * (amounts <= estimates.now)
    elif estimates.settings.method in (Method.EVEN, Method.SPLIT) and amounts[competing].all():
        claims = np.zeros(len(amounts))
    else:
        claims = merit(estimates.assessment.belief)
    return np.where(competing, claims, claims[competing].min() - LAST_RESORT)


def _steps(estimates: Estimates, amounts: Floats, moves: Ints) -> Ints:
    """Say which way each row moves. Any change to a known budget counts, unless it only follows the total."""
    now, observed = estimates.now, estimates.observed
    trifle = TRIFLE * float(estimates.pace.budget) / observed.active.sum()
    noticeable = np.maximum(NOTICEABLE * now, trifle * (amounts * now > 0))
    changes, least = amounts - now, np.where(observed.is_set & (moves != money.Move.SCALED), 1e-4, noticeable)
    directions = np.sign(changes).astype(np.int64) * (abs(changes) > least)
    # A move within the same total has two ends, however small it is for the larger row.
    way = int(np.sign(directions.sum()))
    if way and not (directions == -way).any() and abs(changes.sum()) < abs(changes @ directions) / 2:
        directions[np.argmin(way * changes)] = -way
    return directions


def _edits(estimates: Estimates, planned: Ints, steps: Ints, limits: list[Constraint], scale: int) -> Ints:
    """Which way the user must change each row, so that obeying the plan keeps the limits and the budget."""
    now, present = (estimates.now * scale).round(), (estimates.present * scale).round()
    has_moved = estimates.is_stepped & ((steps != 0) | (present != now))
    holds = np.where(has_moved, abs(planned - present) <= SAME_STEP * present, steps == 0)
    obeyed = np.where(holds, present, planned)
    leeway = SPEND_OVER * (obeyed @ ~estimates.observed.is_set)
    most = max(float(estimates.pace.budget * scale), planned.sum()) + leeway
    while (obeyed != planned).any():
        broken = (each for each in limits if not each.low <= obeyed[list(each.ads)].sum() <= each.high)
        wrong = [row for each in broken for row in each.ads if obeyed[row] != planned[row]]
        if not wrong and obeyed.sum() > most:
            wrong = np.flatnonzero(obeyed > planned).tolist()
        if not wrong:
            break
        obeyed[wrong] = planned[wrong]
    return np.sign(obeyed - present).astype(np.int64)


def _platform_minimum(row: Row, funding: Funding, settings: Settings) -> float:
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


def constraints_on(results: Results, open_rows: Sequence[Row], settings: Settings, total: int) -> Constraints:
    """The limits over the `open_rows`, which may be given budget. `total` is the budget in whole units."""
    position = {member: at for at, row in enumerate(open_rows) for member in row.members}
    levels = {limit.level for limit in settings.limits}
    by_level = {level: subjects(results.ads, level, results.holders) for level in levels}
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
    """List the rows that a limit for each one binds: those without a lock or a like bound of their own."""
    own = {
        known[limit.key].key
        for limit in settings.limits
        if limit.level is general.level and limit.key in known and limit.bound in (general.bound, Bound.LOCK)
    }
    return [row for key, row in known.items() if key == row.key and key not in own]


def _whole_rows(subject: Row, position: dict[int, int], open_rows: Sequence[Row]) -> tuple[int, ...] | None:
    """Find the open rows that make up a limit's subject. Return None if it is only a part of one."""
    inside = Counter(position[member] for member in subject.members if member in position)
    is_whole = all(count == len(open_rows[at].members) for at, count in inside.items())
    return tuple(sorted(inside)) if is_whole else None


def _name(limit: Limit, subject: Text, settings: Settings) -> Text:
    value = percent(limit.value, places=2) if limit.is_share else exactly(limit.value, settings)
    return say(f"limit.{limit.bound}", value=value, subject=subject)


def _conflicts_told(conflicts: Sequence[Infeasible], names: dict[str, Text], estimates: Estimates) -> Text:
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


def _typing_steps(amounts: Ints, now: Ints, euro: int, days: Ints, is_judged: Flags) -> tuple[Ints, Ints]:
    """What to round each amount to a multiple of: such as €5 or €50 a day, and failing that whole euros.

    `euro` is the minor units in one of the currency. Only a row that `is_judged` on its own merit gets a
    large step, since rows that merely follow the total stay in proportion.
    """
    is_large = (np.maximum(amounts, now) >= WHOLE_FROM * euro * days) & (amounts >= euro * days)
    whole = np.where(is_large, euro, 1)
    largest = np.minimum(WITHIN * amounts, abs(amounts - now) / 2) / days * is_judged
    coarse = ROUND_AMOUNTS[(ROUND_AMOUNTS.searchsorted(largest, "right") - 1).clip(0)]
    return np.maximum(coarse, whole) * days, whole * days


def _round_amounts(
    split: Split, limits: Limits, steps: Iterable[Ints], euro: int, is_set: Flags, is_a_most: bool
) -> Ints:
    """Round the changes by the first steps that keep the limits, which include the change cap's bounds.

    The total does not rise, and falls only if it `is_a_most`: one row that changes anyway makes it up.
    """
    assert limits.now is not None
    amounts, now = split.amounts, limits.now.round().astype(np.int64)
    kept = tuple(each for each in limits.constraints if keeps(amounts, (each,)))
    way, set_by = np.sign(amounts - now), np.array(split.set_by)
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
