"""The posterior risk of choosing an ad now, by quadrature. This takes one campaign, with no leading axes."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr, ndtr

from app.engine.best import normal_chance_of_best
from app.engine.comparison.rates import Rates
from app.records.arrays import Flags, Floats

POINTS = 96
SCORES = np.linspace(-5, 5, 41)
LEADS = np.append(0, np.geomspace(1e-3, 10, 80))  # of another ad over the leader, on the log scale
# The value remaining is the lead that another ad exceeds with this chance.
REMAINING_CHANCE = 0.05


@dataclass(frozen=True, eq=False)
class Risk:
    """Each array has the contenders alone."""

    p_best: Floats
    p_close: Floats  # the chance of being within the margin of the best
    loss: Floats  # the expected shortfall from the best, as a fraction of it
    value_remaining: float  # by how much another ad may yet beat the leader, as a fraction of it


def risk_of_choosing(rates: Rates, contenders: Flags, leader: int, margin: float) -> Risk:
    """Averages over the likely spreads between the ads. There must be two or more contenders."""
    probabilities, means, sds = rates.independent(contenders)
    place = int(contenders[:leader].sum())
    parts = [_at_one_spread(mean, sd, place, margin) for mean, sd in zip(means, sds, strict=True)]
    p_far, loss, p_beaten = (probabilities @ np.array(part) for part in zip(*parts, strict=True))
    p_best = probabilities @ normal_chance_of_best(means, sds)
    remaining = np.expm1(np.interp(-REMAINING_CHANCE, -p_beaten, LEADS))
    return Risk(p_best, np.clip(1 - p_far, p_best, 1), loss.clip(0, 1), float(remaining))


def _at_one_spread(mean: Floats, sd: Floats, leader: int, margin: float) -> tuple[Floats, Floats, Floats]:
    """Each ad's chance of being far behind, its loss, and the leader's chance of losing by each of LEADS.

    All are sums over the slices in which the best of the other ads may lie.
    """
    edges = _edges(mean, sd)
    mean, sd = mean[:, None], sd[:, None]
    log_below = log_ndtr((edges - mean) / sd)
    best_other = np.diff(np.exp(log_below.sum(0) - log_below))  # ads × slices
    gaps = (edges[1:] + edges[:-1]) / 2 - mean
    p_far = ndtr((gaps + np.log1p(-margin)) / sd)
    shortfall = ndtr(gaps / sd) - np.exp(sd**2 / 2 - gaps + log_ndtr(gaps / sd - sd))
    p_beaten = ndtr((gaps[leader] - LEADS[:, None]) / sd[leader]) @ best_other[leader]
    return (best_other * p_far).sum(1), (best_other * shortfall).sum(1), p_beaten


def _edges(mean: Floats, sd: Floats) -> Floats:
    """Dense wherever an ad that might be best or second has weight, however narrow its posterior."""
    floor = np.sort(mean + SCORES[0] * sd)[-2]
    points = (mean[:, None] + sd[:, None] * SCORES).ravel()
    points = np.sort(np.append(points[points > floor], floor))
    dense = np.interp(np.linspace(0, len(points) - 1, POINTS), np.arange(len(points)), points)
    return np.union1d(dense, np.linspace(floor, points[-1], POINTS))
