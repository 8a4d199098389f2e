"""A campaign over time, cut down to the few rows that a chart can show."""

from dataclasses import dataclass

import numpy as np

from app.engine import classic
from app.engine.adaptive import rate_paths
from app.engine.assessment import Ranges
from app.planner.estimates import choice_for
from app.planner.observing import Observed
from app.records.arrays import Floats, Ints
from app.records.results import Period
from app.records.settings import Settings

MOST_ROWS = 6  # more lines than this cannot be followed
MOST_PERIODS = 60
RECENT_PERIODS = 14  # the rows shown are those that used the most in these
OTHERS = "All others"


@dataclass(frozen=True, eq=False)
class RatePaths:
    names: list[str]
    periods: tuple[Period, ...]
    rates: Ranges  # periods × names: successes per unit of budget


@dataclass(frozen=True, eq=False)
class Splits:
    names: list[str]
    periods: tuple[Period, ...]
    planned: Floats  # periods × names: shares; NaN where there was no plan
    actual: Floats


@dataclass(frozen=True, eq=False)
class BetaCurves:
    names: list[str]
    curves: classic.Curves
    successes: Floats  # names: discounted, as the curves count them
    used: Floats  # names: of the budget, likewise


def paths_of(observed: Observed, ad_id: int | None = None) -> RatePaths:
    """The estimated rates over time of one ad, or else of the leading rows."""
    shown = np.flatnonzero([row.ad.id == ad_id for row in observed.rows]) if ad_id else _leaders(observed)
    paths = rate_paths(observed.observations)
    rates = Ranges(*(path[-MOST_PERIODS:, shown] for path in (paths.estimate, paths.low, paths.high)))
    return RatePaths(_names(observed, shown), observed.periods[-MOST_PERIODS:], rates)


def splits(observed: Observed, plans: dict[Period, dict[str, float]]) -> Splits:
    shown, periods = _leaders(observed), observed.periods[-MOST_PERIODS:]
    planned = np.array(
        [[plans.get(period, {}).get(row.key, 0.0) for row in observed.rows] for period in periods]
    ).reshape(len(periods), len(observed.rows))
    actual = observed.observations.exposure[-MOST_PERIODS:]
    names = _names(observed, shown) + [OTHERS] * (len(shown) < len(observed.rows))
    return Splits(
        names, periods, *(_shares(amounts, shown)[:, : len(names)] for amounts in (planned, actual))
    )


def beta_curves(observed: Observed, settings: Settings, shown: Ints | None = None) -> BetaCurves | None:
    """The classic bandit's curves for the rows at these positions, or else for the leading rows."""
    shown = _leaders(observed) if shown is None else shown
    if not (len(shown) and observed.observations.exposure.any()):
        return None
    results, among = observed.observations, np.isin(np.arange(len(observed.rows)), shown)
    rates, densities = classic.curves(results, choice_for(settings, among))
    weights = classic.discount_weights(
        results.period_ages, settings.discount, settings.cutoff, settings.cut_level
    )
    totals = (weights @ grid[:, shown] for grid in (results.successes, results.exposure))
    return BetaCurves(_names(observed, shown), classic.Curves(rates, densities[shown]), *totals)


def _leaders(observed: Observed) -> Ints:
    recent = observed.observations.exposure[-RECENT_PERIODS:].sum(axis=0)
    return np.argsort(-recent, kind="stable")[:MOST_ROWS]


def _names(observed: Observed, shown: Ints) -> list[str]:
    return [observed.rows[at].name for at in shown]


def _shares(amounts: Floats, shown: Ints) -> Floats:
    """Shares, as periods × the shown rows and then the rest together."""
    grouped = np.column_stack([amounts[:, shown], np.delete(amounts, shown, axis=1).sum(axis=1)])
    total = grouped.sum(axis=1, keepdims=True)
    return np.divide(grouped, total, out=np.full(grouped.shape, np.nan), where=total > 0)
