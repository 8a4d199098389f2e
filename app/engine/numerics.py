"""Array arithmetic that several of the engine's models use."""

import numpy as np
from scipy.special import ndtr

from app.records.arrays import Flags, Floats


def ratio(top: Floats | float, bottom: Floats | float) -> Floats:
    """Divide, and give zero where the bottom is zero."""
    return top / np.where(bottom > 0, bottom, np.inf)


def weighted_sum(weights: Floats | Flags, values: Floats | Flags) -> Floats:
    """Sum over the first axis."""
    return np.einsum("t...,t...->...", weights, values, dtype=float)


def sum_of_rows(values: Floats | Flags) -> Floats:
    """Sum over the last axis, and keep that axis."""
    return np.einsum("...r->...", values, dtype=float)[..., None]


def mean_of_rows(values: Floats, weights: Floats | Flags) -> float:
    return float(ratio(values @ weights, weights.sum()))


def mixture_quantiles(levels: Floats | float, chances: Floats, means: Floats, sds: Floats) -> Floats:
    """Quantiles of mixtures of normals, by bisection. `means` and `sds` are components × mixtures."""
    low, high = (means - 3 * sds).min(0), (means + 3 * sds).max(0)
    for _ in range(20):
        middle = (low + high) / 2
        is_below = chances @ ndtr((middle - means) / sds) < levels
        low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
    return (low + high) / 2


def water_fill(grid: Floats, worth: Floats) -> Floats:
    """The shares that add up to one, and at which one more unit is worth the same to every ad.

    `grid` is a column of shares that rises to one. `worth` is grid × ads, and falls with the share.
    """
    worth = worth - worth[-1].max()  # the level lies above this, where one ad would take everything
    slices, drops = np.diff(grid, axis=0), -np.diff(worth, axis=0)
    # As the level falls through a slice's worth, the slice fills at a steady pace.
    levels = np.maximum(worth, 0).ravel()
    turns = np.diff(slices / drops, axis=0, prepend=0, append=0).ravel()
    order = np.argsort(-levels, kind="stable")
    filled = np.append(0, (turns[order].cumsum()[:-1] * -np.diff(levels[order])).cumsum())
    level = np.interp(1, filled, levels[order])
    shares = (slices * np.clip((worth[:-1] - level) / drops, 0, 1)).sum(0)
    return shares / shares.sum()
