"""A holdout test: some rows are switched off on alternate weeks, and the business's sales are compared.

Weeks are the unit, since effects linger for days. The first days after each switch are left out, and the
weeks before the test show how much the shop's weeks differ by themselves. The verdict is taken only when
a week ends, against an O'Brien-Fleming boundary, so it may be looked at daily.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from app.engine.incrementality.baseline import Series, regress
from app.records.arrays import Floats

WEEK = 7
WASHOUT_DAYS = 2
FEWEST_WEEKS_BEFORE, MOST_WEEKS_BEFORE = 6, 26
FEWEST_DAYS_IN_A_WEEK = 4  # of the five that count
# The two-sided level of the last look. With the boundary, all the looks together stay under 5%.
FINAL_ALPHA = 0.025


@dataclass(frozen=True)
class Effect:
    """The sales that the rows cause in a day."""

    estimate: float
    margin: float  # either way. It holds at every look together, 19 times in 20


def holdout_effect(before: Floats, during: Floats, weeks: int) -> Effect | None:
    """None until there are enough weeks before, and a week with the rows off and one with them on.

    Args:
        before: Daily sales up to the test's first day. NaN is not known, or not to be counted.
        during: The same, from its first day on.
        weeks: The test's planned length.
    """
    earlier = _weekly(before[len(before) % WEEK :])[-MOST_WEEKS_BEFORE:]
    sales = np.r_[earlier, _weekly(during)[:weeks]]
    off = np.r_[np.zeros(len(earlier)), _weekly(schedule(len(during)))[:weeks]]
    is_sound, done = ~np.isnan(sales), len(sales) - len(earlier)
    if done < 2 or is_sound[: len(earlier)].sum() < FEWEST_WEEKS_BEFORE or not sales[is_sound].any():
        return None
    series = Series(np.nan_to_num(sales), WEEK * np.arange(len(sales), dtype=float), is_sound)
    usual = float(series.scale[-1])
    found = regress(series, -usual * off[:, None], np.zeros((len(sales), 0)))
    if off[is_sound].max() < 0.5 or (precision := found.precision.item()) <= 0:
        return None
    boundary = stdtrit(is_sound.sum() - 2, 1 - FINAL_ALPHA / 2) * np.sqrt(weeks / done)
    return Effect(usual * found.score.item() / precision, float(usual * boundary / np.sqrt(precision)))


def expected_margin(before: Floats, weeks: int) -> float | None:
    """The margin that a test of this length would end with, if the shop goes on as in its latest weeks."""
    known = _weekly(before[len(before) % WEEK :])
    repeated = np.resize(known[~np.isnan(known)][-weeks:], weeks).repeat(WEEK)
    effect = holdout_effect(before, repeated, weeks)
    return effect.margin if effect else None


def schedule(days: int) -> Floats:
    """One for each day on which the rows are off. A test starts with them off, and ends with them on."""
    return (np.arange(days) // WEEK % 2 == 0).astype(float)


def _weekly(daily: Floats) -> Floats:
    """Each whole week's mean, without its first days."""
    days = daily[: len(daily) // WEEK * WEEK].reshape(-1, WEEK)[:, WASHOUT_DAYS:]
    known = (~np.isnan(days)).sum(1)
    return np.where(known >= FEWEST_DAYS_IN_A_WEEK, np.nansum(days, 1) / np.maximum(known, 1), np.nan)
