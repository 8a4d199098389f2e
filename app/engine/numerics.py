"""Numerical methods that the engine's models share: sums, quantiles, water-filling and quadrature."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import legendre
from scipy.special import gammaln, ndtr

from app.records.arrays import Flags, Floats, Ints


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


# Given some runs and points (runs × nodes), every ad's log density there (runs × ads × nodes).
LogDensity = Callable[[Ints, Floats], Floats]

ORDER = 32  # nodes in a panel: enough for one whole bell curve
MOST_PANELS = 512  # the long tails of the smallest prior need the most
TOLERANCE = 1e-5  # on two estimates of the error: a tenth of the error that is promised
MOST_CELLS = 1 << 15  # runs × ads × nodes at once, so that the work stays in the processor's cache
NO_DENSITY = -60.0  # a floor on log densities, because underflow is slow
NO_CHANCE = 1e-12  # a floor on distribution functions, which are divided by


def _panel_rule() -> tuple[Floats, Floats, Floats, Floats]:
    """Gauss–Legendre nodes and weights on [0, 1], and two matrices for the values at those nodes.

    One gives the integral from each node to the end, the other the last two Legendre coefficients.
    """
    nodes, weights = legendre.leggauss(ORDER)
    coefficients = np.linalg.inv(legendre.legvander(nodes, ORDER - 1))
    to_end = -legendre.legval(nodes, legendre.legint(coefficients, lbnd=1))
    return (nodes + 1) / 2, weights / 2, to_end / 2, coefficients[-2:].T / ORDER


NODES, WEIGHTS, TO_END, ROUGHNESS = _panel_rule()


def tail_depth(ads: int) -> float:
    """Bounds should leave out a chance of at most exp(-depth) on each side."""
    return 11 + float(np.log(ads))


def chance_of_largest(log_density: LogDensity, low: Floats, high: Floats, among: Flags) -> Floats:
    """Each ad's chance of being the largest, by Gauss–Legendre quadrature. All arrays are runs × ads.

    That chance is the integral of one ad's density times all the others' distribution functions. Nothing
    below the highest lower bound can win, and every contender's range holds that point. So nodes that
    start there, close together, and then spread out geometrically serve narrow and wide densities alike.
    Ads that are not `among` the contenders get zero.
    """
    start = np.where(among, low, -np.inf).max(-1, keepdims=True)
    contending = among & (high > start)
    reach = np.where(contending, high, -np.inf).max(-1, keepdims=True) - start
    finest = np.where(contending, high - low, np.inf).min(-1, keepdims=True)
    stretch = np.arcsinh(reach / finest)

    chances, errors = contending.astype(float), 1.0 * (contending.sum(-1) > 1)
    panels = 1
    while len(unsettled := np.flatnonzero(errors > TOLERANCE)) and panels <= MOST_PANELS:
        at_once = max(1, MOST_CELLS // (low.shape[-1] * panels * ORDER))
        for runs in np.split(unsettled, range(at_once, len(unsettled), at_once)):
            points, widths = _nodes(start[runs], finest[runs], stretch[runs], panels)
            masses = np.exp(np.maximum(log_density(runs, points), NO_DENSITY))
            masses *= widths[:, None, :]
            masses[~contending[runs]] = 0
            chances[runs], errors[runs] = _integrate(masses)
        panels *= 2
    chances = chances.round(11)  # so that equal ads tie exactly, wherever they stand
    return chances / chances.sum(-1, keepdims=True)


def _nodes(start: Floats, finest: Floats, stretch: Floats, panels: int) -> tuple[Floats, Floats]:
    """Points (runs × nodes), and the width that a panel would have at each one's spacing."""
    steps = stretch * ((np.arange(panels)[:, None] + NODES).ravel() / panels)
    return start + finest * np.sinh(steps), np.cosh(steps) * (finest * stretch / panels)


def _integrate(masses: Floats) -> tuple[Floats, Floats]:
    """From densities times widths (runs × ads × nodes), the chances and each run's likely error."""
    runs, ads, _ = masses.shape
    by_panel = masses.reshape(-1, ORDER)
    totals = (by_panel @ WEIGHTS).reshape(runs * ads, -1)
    in_later_panels = totals.sum(-1, keepdims=True) - totals.cumsum(-1)
    below = (1 - in_later_panels).reshape(-1, 1) - by_panel @ TO_END
    below = np.maximum(below, NO_CHANCE, out=below).reshape(masses.shape)
    all_below = (below.prod(1).reshape(-1, ORDER) * WEIGHTS).reshape(runs, -1, 1)
    chances = ((masses / below) @ all_below)[..., 0]
    roughness = np.abs(by_panel @ ROUGHNESS).reshape(runs, -1).max(-1)
    return chances, roughness + np.abs(chances.sum(-1) - 1)


LOG_ROOT_TWO_PI = 0.5 * float(np.log(2 * np.pi))
MOST_EVENTS = 1e9  # of the rarer outcome. More would fix a rate more finely than floats can follow
LEAST_SD = 1e-9  # stands in for certainty
STIRLING_FROM = 30.0  # from here, one term of Stirling's series is good to 1e-7


def beta_chance_of_best(alpha: Floats, beta: Floats, among: Flags | bool = True) -> Floats:
    """The chance that each Beta(alpha, beta) is the largest of those `among` the contenders."""
    a, b, contenders = _as_rows(alpha, beta, among)
    shrink = np.minimum(1, MOST_EVENTS / np.minimum(a, b))
    a, b = a * shrink, b * shrink
    terms = np.stack([a, b, -log_beta(a, b)], -1)

    def log_density(runs: Ints, log_odds: Floats) -> Floats:
        shared = np.log1p(np.exp(-np.abs(log_odds)))
        log_rate, log_rest, _ = basis = np.ones((3, *log_odds.shape))
        np.subtract(np.minimum(log_odds, 0), shared, out=log_rate)
        np.subtract(np.minimum(-log_odds, 0), shared, out=log_rest)
        return terms[runs] @ basis.swapaxes(0, 1)

    low, high = _log_odds_bounds(a, b)
    return chance_of_largest(log_density, low, high, contenders).reshape(np.shape(alpha))


def normal_chance_of_best(mean: Floats, sd: Floats, among: Flags | bool = True) -> Floats:
    """The chance that each independent normal is the largest of those `among` the contenders."""
    centre, spread, contenders = _as_rows(mean, np.maximum(sd, LEAST_SD), among)
    centre = centre - np.where(contenders, centre, -np.inf).max(-1, keepdims=True)
    log_peak = -np.log(spread) - LOG_ROOT_TWO_PI

    def log_density(runs: Ints, points: Floats) -> Floats:
        scores = (points[:, None, :] - centre[runs, :, None]) / spread[runs, :, None]
        return log_peak[runs, :, None] - 0.5 * scores * scores

    reach = spread * np.sqrt(2 * tail_depth(centre.shape[-1]))
    return chance_of_largest(log_density, centre - reach, centre + reach, contenders).reshape(np.shape(mean))


def log_beta(a: Floats, b: Floats) -> Floats:
    """The log of the Beta function. SciPy's loses its decimals once an argument is in the billions."""
    sizes = np.stack([a, b, a + b])
    small = np.minimum(sizes, STIRLING_FROM)
    exact = gammaln(small) - (small - 0.5) * np.log(small) + small - LOG_ROOT_TWO_PI
    rest = np.where(sizes < STIRLING_FROM, exact, 1 / (12 * sizes)) - 0.5 * np.log(sizes)
    return LOG_ROOT_TWO_PI - a * np.log1p(b / a) - b * np.log1p(a / b) + rest[0] + rest[1] - rest[2]


def _log_odds_bounds(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """A Beta's log odds are the difference of two log Gammas, whose Chernoff bounds are combined."""
    depth = tail_depth(a.shape[-1]) / np.stack([a, b])
    loose = np.sqrt(2 * depth) + depth
    # One step towards each exact bound, from the safe side.
    down = loose + (loose + np.expm1(-loose) - depth) / np.expm1(-loose)
    up = np.log1p(depth + np.log1p(loose))
    mode = np.log(a / b)
    return mode - np.hypot(down[0], up[1]), mode + np.hypot(up[0], down[1])


def _as_rows(*arrays: Floats | Flags | bool) -> list[np.ndarray]:
    """The arrays, broadcast to one shape and flattened to runs × ads."""
    return [each.reshape(-1, each.shape[-1]) for each in np.broadcast_arrays(*arrays)]
