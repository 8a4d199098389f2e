"""What a plan's changes are expected to gain over changing nothing, together and one by one."""

from dataclasses import dataclass

import numpy as np

from app.engine.money import Move
from app.planner.allocating import Allocated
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
    spend: float
    spend_now: float


def gains_of(estimates: Estimates, allocated: Allocated, settings: Settings) -> Gains:
    """A change is worth the successes that it adds, less those that its money would bring elsewhere.

    Elsewhere is the rate at which a success just pays, if it has a value, or else the going marginal rate.
    """
    response, now, comparable = estimates.response, estimates.now, estimates.observed.comparable
    directions = _directions(estimates, allocated)
    both = np.array([now, np.where(directions != 0, allocated.amounts, now)])
    spend = np.where(comparable, response.spend(both), both)
    successes = response.mean(both) * estimates.worth * comparable
    more_spend, more_successes = (spend[1] - spend[0]) * comparable, successes[1] - successes[0]
    is_spent = abs(more_spend) > SPENT_PART * abs(both[1] - both[0])
    sides = is_spent & (directions > 0), is_spent & (directions < 0)
    rising, falling = (_rate(more_successes @ side, more_spend @ side) for side in sides)
    compared = spend[0] * comparable
    if settings.value:
        going_rate = 1 / float(settings.value)
    elif np.isnan(going_rate := (rising + falling) / 2):
        going_rate = _rate(response.next_rates(now) * estimates.worth @ compared, compared.sum())
    price = float(settings.value or 0) or _rate(compared.sum(), successes[0].sum())
    mean, sd = response.difference(*both[::-1] * comparable)
    return Gains(
        directions=directions,
        step_rates=np.divide(more_successes, more_spend, out=np.full(len(now), np.nan), where=is_spent),
        other_rates=np.where(directions > 0, falling, rising),
        worths=np.nan_to_num(price * (more_successes - going_rate * more_spend)).clip(0),
        total=Range(mean, mean - EIGHTY_PERCENT * sd, mean + EIGHTY_PERCENT * sd),
        spend=float(spend[1].sum()),
        spend_now=float(spend[0].sum()),
    )


def _rate(numerator: float, denominator: float) -> float:
    return float(numerator / denominator) if denominator else np.nan


def _directions(estimates: Estimates, allocated: Allocated) -> Ints:
    """Any change to a known budget counts, unless it only follows a slight change in the total."""
    now, amounts, moves = estimates.now, allocated.amounts, allocated.proposal.moves
    observed = estimates.observed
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
