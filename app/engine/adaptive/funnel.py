"""A campaign as a chain of steps whose rates multiply: trials → successes, or trials → orders → revenue."""

from dataclasses import dataclass

import numpy as np

from app.engine.adaptive import hyperparameters
from app.engine.adaptive.fitting import Step, StepFit, fit_step
from app.engine.delay import Delay, estimate_delay
from app.engine.dispersion import as_counts
from app.engine.observations import Observations
from app.engine.timeline import Timeline, timeline_of
from app.records.arrays import Floats

NEGLIGIBLE = 1e-12  # of the reference amount; less counts as not having run


@dataclass(frozen=True, eq=False)
class Funnel:
    """Paths have a row after each period, and a last one for the planned period."""

    steps: list[StepFit]
    level: Floats  # periods + 1 × ads: the log of the mean successes per unit of budget
    level_var: Floats  # periods + 1 × ads
    reference: float  # the amount that counts as an exposure of one
    success_size: float  # as in `Belief`
    delay: Delay
    timeline: Timeline


def fit_funnel(observations: Observations) -> Funnel:
    """Successes that are still to be reported are allowed for by counting less of the exposure."""
    timeline = timeline_of(observations)
    reference = _reference(observations.exposure / timeline.lengths[:, None])
    exposure = observations.exposure / reference
    exposure[exposure < NEGLIGIBLE] = 0
    counts = as_counts(observations, exposure)
    delay = estimate_delay(observations, exposure, counts, timeline)
    steps = [Step(exposure * delay.complete[:, None], counts.events, hyperparameters.PER_TRIAL)]
    if counts.revenue is not None:
        steps.append(Step(counts.events, counts.revenue, hyperparameters.PER_ORDER))
    fits = [fit_step(step, timeline) for step in steps]
    level = np.sum([each.level for each in fits], 0) + np.log(counts.unit / reference)
    level_var = np.sum([each.level_var for each in fits], 0)
    return Funnel(fits, level, level_var, reference, counts.success_size, delay, timeline)


def _reference(pace: Floats) -> float:
    """An even share of the first budget of any size."""
    totals = pace.sum(1)
    first = pace[np.argmax(totals >= totals.max() / 10)]
    return float(first[first > 0].mean())
