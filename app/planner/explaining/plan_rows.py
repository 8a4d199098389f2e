"""Amounts become rows that say why, and add up to subtotals."""

from collections.abc import Iterator
from decimal import Decimal

import numpy as np

from app.engine import forecast
from app.engine.assessment import Ranges
from app.planner.allocating.allocation import Placed
from app.planner.allocating.estimates import Outlook
from app.planner.explaining import reasons
from app.planner.explaining.advice import advise
from app.planner.explaining.targets import missing_target
from app.planner.observing.rows import FINEST_FIRST, rows_at
from app.planner.units import from_units, rounded
from app.records.plans import Label, PlanRow, Range, Subtotal
from app.records.settings import Settings

NO_FORECAST = Range(0.0, 0.0, 0.0)


def explained_rows(outlook: Outlook, placed: Placed, settings: Settings) -> Iterator[PlanRow]:
    observed, belief = outlook.observed, outlook.assessment.belief
    rates = outlook.rates_at(outlook.now)
    forecasts = forecast.forecast(belief, placed.amounts) if outlook.tested.any() else None
    advice = advise(observed.rows, outlook.ad_by_ad, settings) if outlook.ad_by_ad else None
    for at, (row, facts) in enumerate(
        zip(observed.rows, _facts(outlook, placed, rates, settings), strict=True)
    ):
        label = reasons.label_of(facts)
        inactive = reasons.INACTIVE_REASONS.get(observed.states[at])
        yield PlanRow(
            key=row.key,
            name=row.name,
            ad=row.ad,
            now=rounded(facts.now, settings),
            amount=from_units(int(placed.units[at]), settings),
            share=float(placed.shares[at]),
            p_best=facts.p_best,
            classic_share=float(outlook.classic_shares[at]),
            rate=range_at(rates, at) if outlook.tested[at] else None,
            forecast=range_at(forecasts, at) if forecasts else NO_FORECAST,
            label=Label.PAUSE if inactive else label,
            reason=inactive or reasons.reason_for(label, facts, settings),
            limit=facts.set_by,
            ads=advice[at] if advice else (),
            active=not inactive,
            misses_target=facts.misses_target,
            level=row.level,
        )


def range_at(ranges: Ranges, at: int | tuple[()] = ()) -> Range:
    return Range(*(float(np.asarray(part)[at]) for part in (ranges.estimate, ranges.low, ranges.high)))


def _facts(outlook: Outlook, placed: Placed, rates: Ranges, settings: Settings) -> Iterator[reasons.Facts]:
    assessment, active, now = outlook.assessment, outlook.observed.active, outlook.now
    budget = float(outlook.pace.budget)
    weights = now * outlook.tested if (now * outlook.tested).any() else outlook.used
    average = float(rates.estimate @ weights / (weights.sum() or 1))
    few = reasons.FEW_SUCCESSES * outlook.one_success
    is_new = np.maximum(outlook.successes, outlook.used * average) < few
    planned = outlook.rates_at(np.where(placed.amounts > 0, placed.amounts, now))
    misses = missing_target(planned, settings) & active & outlook.tested
    growth, fair_chance = budget / (now.sum() or budget), reasons.FAIR_CHANCE / active.sum()
    trifle, best_chance = reasons.TRIFLE * budget / active.sum(), assessment.p_best.max()
    for at in range(len(now)):
        yield reasons.Facts(
            now=float(now[at]),
            amount=float(placed.amounts[at]),
            wanted=float(assessment.shares[at] * budget),
            growth=growth,
            trifle=trifle,
            saturates=bool(assessment.belief.elasticity[at] < 1 - reasons.NOTICEABLE),
            rate=float(rates.estimate[at]) if outlook.tested[at] else None,
            average_rate=average,
            used=float(outlook.used[at]),
            successes=float(outlook.successes[at]),
            is_new=bool(is_new[at]),
            p_best=float(assessment.p_best[at]),
            is_contender=bool(assessment.p_best[at] > fair_chance),
            is_favourite=bool(assessment.p_best[at] == best_chance),
            trend=float(assessment.trend[at]),
            set_by=placed.set_by[at],
            misses_target=bool(misses[at]),
        )


def subtotals_of(rows: tuple[PlanRow, ...]) -> Iterator[Subtotal]:
    """For each wider level, unless it divides the rows no further than the one above it."""
    shown = [row for row in rows if row.active or row.now]
    parts_above = 1
    for wider in reversed(FINEST_FIRST[1 + min(FINEST_FIRST.index(row.level) for row in rows) :]):
        parents = [parent for parent in rows_at([row.ad for row in shown], wider) if parent.level is wider]
        for parent in parents if len(parents) > parts_above else ():
            inside = [shown[at] for at in parent.members]
            now = sum((row.now for row in inside), Decimal(0))
            amount = sum((row.amount for row in inside), Decimal(0))
            yield Subtotal(wider, parent.key, parent.name, now, amount, sum(row.share for row in inside))
        parts_above = max(parts_above, len(parents))
