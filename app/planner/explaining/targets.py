"""A plan against the campaign's target cost per result or return on spend. Results count at their worth."""

from collections.abc import Iterator

import numpy as np

from app.engine.assessment import Ranges
from app.planner.allocating.estimates import Estimates
from app.planner.allocating.responses import SpendResponse
from app.planner.phrases import RATE_NAMES, rate_figure, roughly
from app.records.arrays import Flags, Floats
from app.records.messages import Text, say
from app.records.settings import Settings

BUDGETS = np.linspace(0.05, 1, 20)[:, None]  # as fractions of the planned one, which comes last


def target_rate(settings: Settings) -> float:
    """The successes per unit of budget that meet the target. Without a target, any rate does."""
    if not settings.target:
        return 0.0
    return float(1 / settings.target if settings.goal.is_cost else settings.target)


def missing_target(rates: Ranges, worth: Floats, settings: Settings) -> Flags:
    """The rows whose whole range falls short, which leaves them one chance in ten at most."""
    return rates.high * worth < target_rate(settings)


def target_alerts(estimates: Estimates, amounts: Floats, settings: Settings) -> Iterator[Text]:
    """One, if the plan as a whole is expected to miss the target."""
    response, target = estimates.response, target_rate(settings)
    if not (target and isinstance(response, SpendResponse) and estimates.sound.successes.any()):
        return
    budgets = BUDGETS * amounts * estimates.observed.comparable  # budgets × rows
    spend, expected = response.expected(budgets)
    successes = expected.estimate * estimates.worth
    if successes[-1].sum() >= target * spend[-1].sum():
        return
    miss = {
        "rate_name": RATE_NAMES[settings.goal],
        "rate": rate_figure(successes[-1].sum() / spend[-1].sum(), settings),
        "target": rate_figure(target, settings),
    }
    # A budget can shrink by giving every row less, by leaving out the worst rows, or both.
    best_first = np.argsort(-successes[-1] / np.where(spend[-1] > 0, spend[-1], 1))
    budgets, spend, successes = (each[:, best_first].cumsum(axis=1) for each in (budgets, spend, successes))
    if enough := budgets[successes >= target * spend].max(initial=0):
        yield say("alert.target_too_large", **miss, enough=roughly(enough + estimates.kept.sum(), settings))
    else:
        yield say("alert.target_out_of_reach", **miss)
