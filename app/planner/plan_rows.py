"""Amounts become rows that say why, and add up to subtotals."""

from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal

import numpy as np

from app import formats
from app.engine.assessment import Ranges
from app.engine.money import Forecast, Move
from app.planner import reasons, recent
from app.planner.activity import State
from app.planner.alerts import missing_target
from app.planner.allocating import Allocated
from app.planner.amounts import Funding
from app.planner.estimates import Estimates, SpendResponse
from app.planner.reasons import advise
from app.planner.rows import FINEST_FIRST, rows_at
from app.planner.units import from_units, rounded
from app.records.arrays import Flags, Floats, Ints
from app.records.plans import Curve, Label, PlanRow, Range, Subtotal
from app.records.results import Period
from app.records.settings import Settings, TrackingMark

NO_FORECAST = Range(0.0, 0.0, 0.0)
NOTICEABLE = 0.05  # spend is often this far from its budget, so a smaller change from spend is none
TRIFLE = 0.01  # of an even share
FEW_SUCCESSES = 5  # with fewer, the rate could easily be half or double
FAIR_CHANCE = 0.5  # of an even chance of being best: enough to call a row a contender
UNDERSPENDING = 0.85  # of its budget
FAR_BEYOND = 2  # times the most that was seen
CURVE_POINTS = np.array([0, 0.2, 0.5, 1, 1.5, 2])[:, None]  # as multiples of the row's size


def explained_rows(
    estimates: Estimates,
    allocated: Allocated,
    forecast: Forecast | None,
    set_aside: tuple[TrackingMark, ...],
    settings: Settings,
) -> Iterator[PlanRow]:
    observed, response, amounts = estimates.observed, estimates.response, allocated.amounts
    rates, tested = response.rates(estimates.now), estimates.tested.tolist()
    seen = recent.most_seen(estimates)
    facts = list(_facts(estimates, allocated, rates, seen, settings))
    rate_ranges, forecasts = _ranges(rates), _ranges(forecast.rows) if forecast else None
    advice, recents = advise(estimates, set_aside, settings), recent.recents_of(estimates)
    marginal, curves = response.marginal(amounts).tolist(), _curves(estimates, amounts, seen)
    for at, (row, funding, state, known) in enumerate(
        zip(observed.rows, observed.funding, observed.states, facts, strict=True)
    ):
        active, comparable = state is State.ACTIVE, bool(observed.comparable[at])
        now, amount = rounded(known.now, settings), from_units(int(allocated.units[at]), settings)
        holder = funding.holder and replace(
            funding.holder, budgets=funding.holder.budgets[-1:], lost_shares=()
        )
        yield PlanRow(
            key=row.key,
            name=row.name,
            ad=row.ad,
            now=now,
            amount=amount,
            share=float(allocated.shares[at]),
            p_best=known.p_best,
            classic_share=float(estimates.classic_shares[at]),
            rate=rate_ranges[at] if tested[at] else None,
            forecast=forecasts[at] if forecasts and comparable else NO_FORECAST,
            label=reasons.label_of(known) if active else Label.PAUSE,
            reason=reasons.reason_for(known, settings) if active else reasons.inactive_reason(state),
            limit=known.set_by,
            ads=advice[at],
            active=active,
            misses_target=known.misses_target,
            level=row.level,
            basis=observed.bases[at],
            holder=holder,
            account=funding.account,
            account_amount=_in_account_currency(amount, funding, estimates.pace.period, settings),
            recent=recents[at],
            expected_spend=_expected_spend(forecast, at, known, settings),
            marginal=marginal[at] if tested[at] else None,
            curve=curves[at] if curves and tested[at] and active else None,
            beyond_seen=known.beyond_seen,
            has_budgets_inside=funding.has_budgets_inside,
            holds=not known.direction,
        )


def _expected_spend(
    forecast: Forecast | None, at: int, facts: reasons.Facts, settings: Settings
) -> float | None:
    if not (forecast and settings.goal.is_money):
        return None
    return facts.amount if facts.objectives else float(forecast.spend[at])


def _ranges(ranges: Ranges) -> list[Range]:
    return list(map(Range, ranges.estimate.tolist(), ranges.low.tolist(), ranges.high.tolist()))


def _in_account_currency(
    amount: Decimal, funding: Funding, period: Period, settings: Settings
) -> Decimal | None:
    """A budget that stays as it is comes back exactly, whatever was lost in rounding it."""
    if not (settings.goal.is_money and funding.account and funding.account.rate):
        return None
    was_set = funding.holder.amount if funding.holder and funding.is_holder else None
    if was_set and rounded(float(was_set * funding.rate) * period.length, settings) == amount:
        return was_set * period.length
    return round(amount / funding.rate, formats.budget_digits(funding.account.currency))


def _curves(estimates: Estimates, amounts: Floats, seen: Floats) -> list[Curve] | None:
    if not isinstance(estimates.response, SpendResponse):
        return None
    points = CURVE_POINTS * np.maximum(amounts, estimates.now)
    _, successes = estimates.response.expected(points)
    parts = (points, successes.estimate, successes.low, successes.high)
    return list(map(Curve, *(map(tuple, part.T.round(3).tolist()) for part in parts), seen.round(2).tolist()))


def _facts(
    estimates: Estimates, allocated: Allocated, rates: Ranges, seen: Floats, settings: Settings
) -> Iterator[reasons.Facts]:
    observed, now, amounts, moves = (
        estimates.observed,
        estimates.now,
        allocated.amounts,
        allocated.proposal.moves,
    )
    active, tested, budget = observed.active, estimates.tested, float(estimates.pace.budget)
    even, growth = budget / active.sum(), budget / (now[active].sum() or budget)
    used, successes = estimates.evidence.exposure.sum(0), estimates.evidence.successes.sum(0)
    weights = now * tested if (now * tested).any() else used
    average = rates.estimate @ weights / (weights.sum() or 1)
    is_new = np.maximum(successes, used * average) < FEW_SUCCESSES * estimates.one_success
    is_set = observed.is_set
    directions = _directions(now, amounts, is_set if moves is None else is_set & (moves != Move.SCALED), even)

    spends = recent.usual_spend(estimates)
    underspends = is_set & (spends > 0) & (spends < UNDERSPENDING * now) & _is_held(estimates)
    step_rates = _step_rates(estimates, amounts, directions)
    rivals = _rivals(estimates, directions * abs(amounts - now), step_rates, underspends)
    planned = estimates.response.rates(np.where(amounts > 0, amounts, now))
    misses = missing_target(planned, estimates.worth, settings) & active & tested
    beyond = tested & (directions > 0) & (amounts > FAR_BEYOND * seen) & settings.goal.is_money
    records, p_best, worth = recent.records_of(estimates, settings), estimates.p_best, estimates.worth
    fair_chance, best_chance = FAIR_CHANCE / active.sum(), p_best.max()
    for at, row in enumerate(observed.rows):
        own = "" if observed.comparable[at] else _objective_of(estimates, row.members)
        yield reasons.Facts(
            now=float(now[at]),
            amount=float(amounts[at]),
            wanted=float(allocated.proposal.amounts[at]),
            even=even,
            growth=growth,
            direction=int(directions[at]),
            move=None if moves is None else Move(moves[at]),
            record=records[at],
            spends=float(spends[at]) if underspends[at] else None,
            step_rate=float(step_rates[at]),
            rival=rivals[at],
            is_new=bool(is_new[at]),
            is_ahead=bool(rates.estimate[at] > (1 - NOTICEABLE) * average),
            p_best=float(p_best[at]),
            is_contender=bool(p_best[at] > fair_chance),
            is_favourite=bool(p_best[at] == best_chance),
            trend=float(estimates.trend[at]),
            worth=float(worth[at]),
            set_by=allocated.set_by[at],
            budget_kind=observed.funding[at].kind,
            objectives=(own, observed.objective) if own else None,
            beyond_seen=bool(beyond[at]),
            misses_target=bool(misses[at]),
        )


def _objective_of(estimates: Estimates, members: tuple[int, ...]) -> str:
    objectives = {estimates.results.ads[ad].objective for ad in members}
    return min(objectives - {"", estimates.observed.objective})


def _is_held(estimates: Estimates) -> Flags | bool:
    """Rows: whether demand limits their spend. Low spend alone may only mean a newly raised budget."""
    return isinstance(estimates.response, SpendResponse) and estimates.response.model.held


def _directions(now: Floats, amounts: Floats, is_exact: Flags, even: float) -> Ints:
    """Rows: 1 for a rise, -1 for a fall, and 0 where the difference is too small to act on."""
    least = np.where(is_exact, 1e-4, np.maximum(NOTICEABLE * now, TRIFLE * even * (amounts * now > 0)))
    changes = amounts - now
    directions = np.sign(changes).astype(np.int64) * (abs(changes) > least)
    # A move within the same total has two ends, however small it is for the larger row.
    way = int(np.sign(directions.sum()))
    if way and not (directions == -way).any() and abs(changes.sum()) < abs(changes @ directions) / 2:
        directions[np.argmin(way * changes)] = -way
    return directions


def _step_rates(estimates: Estimates, amounts: Floats, directions: Ints) -> Floats:
    """Rows: successes per unit of budget between `now` and the amount or, if it holds, on the next unit."""
    response, now = estimates.response, estimates.now
    before, after = response.mean(np.array([now, amounts]))
    return (
        np.divide(after - before, amounts - now, out=response.marginal(now), where=directions != 0)
        * estimates.worth
    )


def _rivals(
    estimates: Estimates, changes: Floats, step_rates: Floats, underspends: Flags
) -> list[reasons.Rival | None]:
    """For each row that rises, the largest faller with a worse rate; for one that falls, the reverse."""
    order = np.argsort(-abs(changes), kind="stable")
    order = order[(changes * estimates.tested)[order] != 0]
    rows, rivals = estimates.observed.rows, dict[int, reasons.Rival]()
    for way in (1, -1):
        movers, others = np.flatnonzero(way * changes > 0), order[way * changes[order] < 0]
        # The first such row is where the running extreme of their rates passes its own.
        extremes = np.maximum.accumulate(-way * step_rates[others])
        firsts = extremes.searchsorted(-way * step_rates[movers], "right")
        is_found = firsts < len(others)
        for at, other in zip(movers[is_found].tolist(), others[firsts[is_found]].tolist(), strict=True):
            rivals[at] = reasons.Rival(rows[other].name, float(step_rates[other]), bool(underspends[other]))
    return [rivals.get(at) for at in range(len(rows))]


def subtotals_of(rows: tuple[PlanRow, ...]) -> Iterator[Subtotal]:
    """For each wider level that divides the rows further, its parts that hold more than one."""
    shown = [row for row in rows if row.active or row.now]
    parts_above = 1
    for wider in reversed(FINEST_FIRST[1 + min(FINEST_FIRST.index(row.level) for row in rows) :]):
        parents = [parent for parent in rows_at([row.ad for row in shown], wider) if parent.level is wider]
        for parent in parents if len(parents) > parts_above else ():
            if len(inside := [shown[at] for at in parent.members]) > 1:
                now = sum((row.now for row in inside), Decimal(0))
                amount = sum((row.amount for row in inside), Decimal(0))
                yield Subtotal(wider, parent.key, parent.name, now, amount, sum(row.share for row in inside))
        parts_above = max(parts_above, len(parents))
