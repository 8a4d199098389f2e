"""What a plan's changes are expected to gain over changing nothing, together and one by one."""

from dataclasses import dataclass

import numpy as np

from app.engine.money import Move
from app.planner.estimates import Estimates
from app.records.arrays import Floats, Ints
from app.records.plans import Range
from app.records.settings import Settings

NOTICEABLE = 0.05  # spend is often this far from its budget, so a smaller change from spend is none
TRIFLE = 0.01  # of an even share
SPENT_PART = 0.1  # of a change in budget: where less of it reaches spend, no rate is quoted for it
EIGHTY_PERCENT = 1.2816  # standard deviations


@dataclass(frozen=True, eq=False)
class Gains:
    """Arrays are rows. Successes are adjusted, and rates are successes per unit spent."""

    directions: Ints  # 1 for a rise, -1 for a fall, and 0 where the difference is too small to act on
    step_rates: Floats  # on the spend that a change adds or removes; NaN where there is none
    other_rates: Floats  # the same for all the rows that move the other way
    worths: Floats  # in the budget's unit
    total: Range  # of successes
    more_spend: float  # in an average period


def gains_of(estimates: Estimates, amounts: Floats, moves: Ints | None, settings: Settings) -> Gains:
    response, now, comparable = estimates.response, estimates.now, estimates.observed.comparable
    directions = _directions(estimates, amounts, moves)
    obeyed = np.where(directions != 0, amounts, now)
    more_spend, more_successes = _differences(estimates, obeyed)
    is_spent = comparable & (abs(more_spend) > SPENT_PART * abs(obeyed - now))
    sides = is_spent & (directions > 0), is_spent & (directions < 0)
    rising, falling = (_rate(more_successes @ side, more_spend @ side) for side in sides)
    mean, sd = response.difference(obeyed * comparable, now * comparable)
    return Gains(
        directions=directions,
        step_rates=np.divide(more_successes, more_spend, out=np.full(len(now), np.nan), where=is_spent),
        other_rates=np.where(directions > 0, falling, rising),
        worths=worths_of(estimates, obeyed, settings),
        total=Range(mean, mean - EIGHTY_PERCENT * sd, mean + EIGHTY_PERCENT * sd),
        more_spend=float(more_spend.sum()),
    )


def worths_of(estimates: Estimates, amounts: Floats, settings: Settings) -> Floats:
    """Rows: the successes that each change adds, less those that its budget would bring elsewhere, as money.

    In a move, elsewhere is the rate halfway between the worst rise and the best cut. Money that is added or
    left unspent is weighed against the value or the target, or else against the going marginal rate.
    """
    response, now, comparable = estimates.response, estimates.now, estimates.observed.comparable
    more_spend, more_successes = _differences(estimates, amounts)
    changes, spend = (amounts - now) * comparable, response.spend(now) * comparable
    if abs(changes.sum()) < abs(changes).sum() / 3:
        sides = (way * changes > SPENT_PART * (way * changes).max() for way in (1, -1))
        rising, falling = (more_successes[side] / changes[side] for side in sides)
        is_apart = rising.min() > falling.max()  # not where a rise is made to learn
        rise, cut = (rising.min(), falling.max()) if is_apart else (np.median(rising), np.median(falling))
        elsewhere = changes * (rise + cut) / 2
    elif settings.value:
        elsewhere = more_spend * comparable / float(settings.value)
    else:
        going = _rate(response.next_rates(now) * estimates.worth @ spend, spend.sum())
        is_for_target = settings.target_moves_money and changes.sum() < 0
        elsewhere = more_spend * comparable * max(going, settings.target_rate if is_for_target else 0)
    successes = response.mean(now) * estimates.worth @ comparable
    price = float(settings.value or 0) or _rate(spend.sum(), successes)
    # Where successes are next to none their price has no bound, but a cut saves no more than it cuts.
    most = np.where((changes < 0) | (not settings.value), abs(changes), np.inf)
    return np.nan_to_num(price * (more_successes - elsewhere)).clip(0, most)


def _differences(estimates: Estimates, amounts: Floats) -> tuple[Floats, Floats]:
    """Rows: the spend and the adjusted successes that these amounts add to the present ones'."""
    response, comparable = estimates.response, estimates.observed.comparable
    both = np.array([estimates.now, amounts])
    spend, successes = np.where(comparable, response.spend(both), both), response.mean(both)
    return spend[1] - spend[0], (successes[1] - successes[0]) * estimates.worth * comparable


def _rate(numerator: float, denominator: float) -> float:
    return float(numerator / denominator) if denominator else np.nan


def _directions(estimates: Estimates, amounts: Floats, moves: Ints | None) -> Ints:
    """Any change to a known budget counts, unless it only follows a slight change in the total."""
    now, observed = estimates.now, estimates.observed
    is_exact = observed.is_set if moves is None else observed.is_set & (moves != Move.SCALED)
    trifle = TRIFLE * float(estimates.pace.budget) / observed.active.sum()
    least = np.where(is_exact, 1e-4, np.maximum(NOTICEABLE * now, trifle * (amounts * now > 0)))
    changes = amounts - now
    directions = np.sign(changes).astype(np.int64) * (abs(changes) > least)
    # A move within the same total has two ends, however small it is for the larger row.
    way = int(np.sign(directions.sum()))
    if way and not (directions == -way).any() and abs(changes.sum()) < abs(changes @ directions) / 2:
        directions[np.argmin(way * changes)] = -way
    return directions
