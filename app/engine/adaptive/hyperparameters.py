"""The grid of hyperparameters that the method averages over. All sizes are on the log scale."""

from dataclasses import dataclass, fields
from itertools import product
from typing import Self

import numpy as np

from app.records.arrays import Floats, Ints

TREND_PERIODS = 10  # over which a trend is likened to a walk

# Each option is followed by its odds before any data is seen.
Options = dict[tuple[float, ...], float]


@dataclass(frozen=True, eq=False)
class Hyperparameters:
    """One value of each per candidate. Candidates with the same motion lie together, in equal blocks."""

    motions: int
    log_prior: Floats
    walk: Floats  # variance of an ad's own step, per period
    trend: Floats  # variance between ads of their change per period
    fatigue: Floats  # what the average ad loses per period of its age
    spread: Floats  # variance between new ads
    noise: Floats  # variance of one ad in one period, beyond counting noise
    day: Floats  # variance of what lifts all ads for one period
    season: Floats  # variance of the step that all ads take together, per period

    @property
    def drift(self) -> Floats:
        """The variance per period of a walk that would stray as far as walk and trend together."""
        return self.walk + TREND_PERIODS * self.trend

    def only(self, kept: Ints) -> Self:
        return type(self)(self.motions, *(getattr(self, each.name)[kept] for each in fields(self)[1:]))


def combine(motion: Options, spread: Options, noise: Options, shared: Options) -> Hyperparameters:
    """Every combination of the options. They give standard deviations, which become variances."""
    axes = (motion, spread, noise, shared)
    columns = np.array([sum(values, ()) for values in product(*axes)]).T.copy()
    walk, trend, fatigue, spreads, noises, day, season = columns
    log_prior = np.log(list(product(*(axis.values() for axis in axes)))).sum(1)
    return Hyperparameters(
        len(motion), log_prior, walk**2, trend**2, fatigue, spreads**2, noises**2, day**2, season**2
    )


# walk, trend, fatigue
MOTION: Options = {
    (0.001, 0.0, 0.0): 5,  # steady
    (0.012, 0.0, 0.0): 2,  # wandering, ever faster
    (0.025, 0.0, 0.0): 2,
    (0.05, 0.0, 0.0): 1,
    (0.11, 0.0, 0.0): 0.3,
    (0.005, 0.007, 0.0): 0.8,  # each ad on a course of its own
    (0.015, 0.025, 0.0): 0.6,
    (0.012, 0.008, 0.012): 1.5,  # tiring
    (0.02, 0.02, 0.035): 0.3,
}

PER_TRIAL = combine(
    MOTION,
    spread={(0.08,): 1, (0.2,): 3, (0.38,): 3, (0.8,): 1},
    noise={(0.015,): 2, (0.11,): 3.5, (0.22,): 3, (0.48,): 2},
    shared={(0.005, 0.002): 1, (0.11, 0.025): 1},  # day, season
)
PER_ORDER = combine(
    motion={(0.005, 0.0, 0.0): 1},
    spread={(0.05,): 2, (0.2,): 2, (0.6,): 1},
    noise={(0.05,): 2, (0.3,): 1},
    shared={(0.08, 0.018): 1},
)
