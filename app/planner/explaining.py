"""Amounts become rows that say why, and add up to subtotals."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from decimal import Decimal

import numpy as np

from app import formats
from app.engine.assessment import Ranges
from app.engine.money import Forecast, Move
from app.planner import reasons, recent
from app.planner.allocating import Allocated, ending_soon
from app.planner.amounts import Funding
from app.planner.bidding import BidAdvice, bid_advice
from app.planner.creatives import advise
from app.planner.estimates import NOTICEABLE, Estimates, Gains, SpendResponse
from app.planner.outcomes import RowWorth
from app.planner.rounding import from_units, rounded
from app.planner.rows import FINEST_FIRST, rows_at
from app.records.arrays import Floats
from app.records.messages import say
from app.records.plans import Curve, Label, PlanRow, Range, Subtotal
from app.records.results import Period
from app.records.settings import Settings, TrackingMark

NO_FORECAST = Range(0.0, 0.0, 0.0)
FEW_SUCCESSES = 5  # with fewer, the rate could easily be half or double
FAIR_CHANCE = 0.5  # of an even chance of being best: enough to call a row a contender
FAR_BEYOND = 2  # times the most that was seen
CURVE_POINTS = np.array([0, 0.2, 0.5, 1, 1.5, 2])[:, None]  # as multiples of the row's size


def explained_rows(
    estimates: Estimates,
    allocated: Allocated,
    gains: Gains,
    forecast: Forecast | None,
    set_aside: tuple[TrackingMark, ...],
    settings: Settings,
) -> Iterator[PlanRow]:
    observed, response, amounts = estimates.observed, estimates.response, allocated.amounts
    rates, tested = response.rates(estimates.now), estimates.tested.tolist()
    seen, bids = recent.most_seen(estimates), bid_advice(estimates, settings)
    facts = list(_facts(estimates, allocated, gains, rates, bids, settings))
    rate_ranges, forecasts = _ranges(rates), _ranges(forecast.rows) if forecast else None
    advice, recents = advise(estimates, set_aside, settings), recent.recents_of(estimates, settings)
    marginal, curves = response.next_rates(amounts).tolist(), _curves(estimates, amounts, seen)
    for at, (row, funding, state, known) in enumerate(
        zip(observed.rows, observed.funding, observed.states, facts, strict=True)
    ):
        active, comparable = bool(observed.active[at]), bool(observed.comparable[at])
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
            reason=reasons.reason_for(known, settings) if active else say(f"inactive.{state.name.lower()}"),
            notes=reasons.notes_on(known, settings) if active else "",
            limit=known.set_by,
            ads=advice[at],
            active=active,
            # A row that must take more all the same says so in its notes, and is not flagged as well.
            misses_target=known.misses_target and known.direction <= 0,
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
            worth=float(gains.worths[at]) if forecast else 0.0,
            bid_target=bids[at].target if at in bids and not known.direction else None,
            spends=known.spends,
            multiplier=known.worth.multiplier,
            multiplier_range=known.worth.learned,
            margin=known.worth.margin,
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
    estimates: Estimates,
    allocated: Allocated,
    gains: Gains,
    rates: Ranges,
    bids: dict[int, BidAdvice],
    settings: Settings,
) -> Iterator[reasons.Facts]:
    observed, now, amounts = estimates.observed, estimates.now, allocated.amounts
    active, tested, budget = observed.active, estimates.tested, float(estimates.pace.budget)
    even, growth = budget / active.sum(), budget / (now[active].sum() or budget)
    used, successes = estimates.evidence.exposure.sum(0), estimates.evidence.successes.sum(0)
    weights = now * tested if (now * tested).any() else used
    average = rates.estimate @ weights / (weights.sum() or 1)
    is_new = np.maximum(successes, used * average) < FEW_SUCCESSES * estimates.one_success
    spends, underspends = recent.usual_spend(estimates), recent.underspends(estimates)
    misses = estimates.missing_target(np.where(now > 0, now, amounts), settings)
    dry = recent.long_dry(estimates) & settings.takes_small_steps
    others_are_full = (dry | underspends)[observed.competing].all()
    ending, moves = ending_soon(estimates), allocated.proposal.moves
    beyond = tested & (gains.directions > 0) & (amounts > FAR_BEYOND * recent.most_seen(estimates))
    records, p_best = recent.records_of(estimates, settings), estimates.p_best
    fair_chance, best_chance, worth = FAIR_CHANCE / active.sum(), p_best.max(), estimates.observed.worth
    for at, row in enumerate(observed.rows):
        own = "" if observed.comparable[at] else _objective_of(estimates, row.members)
        yield reasons.Facts(
            now=float(now[at]),
            amount=float(amounts[at]),
            wanted=float(allocated.proposal.amounts[at]),
            even=even,
            growth=growth,
            direction=int(gains.directions[at]),
            move=None if moves is None else Move(moves[at]),
            record=records[at],
            spends=float(spends[at]) if underspends[at] else None,
            step_rate=float(gains.step_rates[at]),
            other_rate=float(gains.other_rates[at]),
            is_new=bool(is_new[at]),
            is_ahead=bool(rates.estimate[at] > (1 - NOTICEABLE) * average),
            p_best=float(p_best[at]),
            is_contender=bool(p_best[at] > fair_chance),
            is_favourite=bool(p_best[at] == best_chance),
            trend=float(estimates.trend[at]),
            worth=worth.of_row(at) if worth else RowWorth(),
            set_by=allocated.set_by[at],
            ends_on=date.fromordinal(ending[at]) if at in ending else None,
            bidding=bids[at].text if at in bids else "",
            objectives=(own, observed.objective) if own else None,
            beyond_seen=bool(beyond[at]) and settings.goal.is_money,
            misses_target=bool(misses[at]),
            is_kept_by_default=bool(dry[at] and others_are_full),
        )


def _objective_of(estimates: Estimates, members: tuple[int, ...]) -> str:
    objectives = {estimates.results.ads[ad].objective for ad in members}
    return min(objectives - {"", estimates.observed.objective})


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
