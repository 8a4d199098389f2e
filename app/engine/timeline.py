"""When a campaign's periods lie, with gaps and unequal lengths made explicit."""

from dataclasses import dataclass

import numpy as np

from app.engine.observations import Observations
from app.records.arrays import Floats


@dataclass(frozen=True, eq=False)
class Timeline:
    """One value per period, counted in planned periods."""

    ages: Floats
    reported_ages: Floats
    lengths: Floats
    waits: Floats  # from its middle to the middle of the next one, or of the planned one


def timeline_of(observations: Observations) -> Timeline:
    periods = len(observations.successes)
    ages = np.arange(periods, dtype=float)[::-1] if observations.ages is None else observations.ages
    reported_ages = ages if observations.reported_ages is None else observations.reported_ages
    lengths = np.ones(periods) if observations.lengths is None else observations.lengths
    middles = np.append(-ages - lengths / 2, 0.5)
    return Timeline(ages, reported_ages, lengths, np.maximum(np.diff(middles), 0))
