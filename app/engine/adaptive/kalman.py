"""Every ad's rate under every candidate, brought up to date one period at a time.

This is a Kalman filter for counts. Arrays are ads × candidates unless marked, and rates are logs.
"""

from math import exp

import numpy as np

from app.engine.adaptive.day import Day, estimate_day
from app.engine.adaptive.hyperparameters import Hyperparameters
from app.engine.adaptive.residuals import Residuals
from app.records.arrays import Flags, Floats, Ints

FIRST_VARIANCE = 1.0  # variance of the shared level before any data
MOST_VARIANCE = 1.5  # however long an ad goes unseen
TREND_LIFE = 60.0  # periods in which an ad's own trend fades to a third
EVIDENCE_LIFE = 150.0  # the same for the evidence, so that a campaign may change its nature
EVIDENCE_WEIGHT = 0.75  # tempers the likelihood: no candidate is exactly right, so none should win too soon
# However calm the funded ads are, a neglected one may have changed: by this part of the spread a period.
UNSEEN_CHANGE = 0.011
WIDE_SPREAD = 0.2  # a larger variance between ads comes from a rare outstanding ad, not from change
SURPRISE_SDS = 2.5
STANDOUT_SDS = 10.0  # a first result this far out needs no second to be believed
NEWCOMER_WALK = 0.01**2  # variance per period of what a typical new ad is worth

Rows = Ints | slice


class KalmanFilter:
    def __init__(self, candidates: Hyperparameters, ads: int, first_level: float) -> None:
        count = len(candidates.log_prior)
        self.candidates = candidates
        self.started = np.zeros(ads, bool)  # ads
        self.evidence = np.zeros(count)  # candidates: log likelihood of the results so far
        self.shared = np.full(count, first_level)  # candidates: the level that all ads stand on
        self.shared_var = np.full(count, FIRST_VARIANCE)
        self.newcomer_var = np.zeros(count)  # candidates: variance of the level at which new ads start
        self.level = np.zeros((ads, count))  # the ad's mean rate, above the shared level
        self.level_var = np.tile(candidates.spread, (ads, 1))
        self.unseen_var = np.zeros((ads, count))  # the part of `level_var` that comes of neglect
        self.slope = np.tile(-candidates.fatigue, (ads, 1))  # change in level per period
        self.slope_var = np.tile(candidates.trend, (ads, 1))
        self.covariance = np.zeros((ads, count))  # of level and slope
        self.surprise = np.zeros((ads, count))  # how far out the ad's last result was; 0 if it was not

    def scores(self) -> Floats:
        """Each candidate's log odds."""
        return self.candidates.log_prior + EVIDENCE_WEIGHT * self.evidence

    def weights(self) -> Floats:
        """How probable each candidate is."""
        scores = self.scores()
        odds = np.exp(scores - scores.max())
        return odds / odds.sum()

    def keep(self, kept: Ints) -> None:
        """Forget all other candidates."""
        self.candidates = self.candidates.only(kept)
        for name, values in vars(self).items():
            if name not in ("candidates", "started"):
                setattr(self, name, values.take(kept, axis=-1))

    def advance(self, periods: float, neglect: Floats) -> None:
        """Let time pass. `neglect` is, for each ad, from 0 if it had budget to 1 if it had none."""
        candidates, ads = self.candidates, _rows(self.started)
        unseen = periods * UNSEEN_CHANGE * neglect[ads, None] * np.minimum(candidates.spread, WIDE_SPREAD)
        grown = self.level_var[ads] + periods * candidates.walk + unseen + self._follow_trends(ads, periods)
        self.level_var[ads] = grown
        self.unseen_var[ads] += unseen
        if grown.max(initial=0) > MOST_VARIANCE:
            for part in (self.level_var, self.unseen_var, self.covariance):
                part[ads] *= np.minimum(MOST_VARIANCE / grown, 1)
        self.shared_var = np.minimum(self.shared_var + periods * candidates.season, FIRST_VARIANCE)
        self.newcomer_var += periods * NEWCOMER_WALK
        self.evidence *= exp(-periods / EVIDENCE_LIFE)

    def _follow_trends(self, ads: Rows, periods: float) -> Floats:
        """Move each ad along its slope, which fades to the usual one. Returns the variance that this adds."""
        fade = exp(-periods / TREND_LIFE)
        reach = TREND_LIFE * (1 - fade)
        moved = self.covariance[ads] + reach * self.slope_var[ads]
        added = reach * (self.covariance[ads] + moved)
        self.level[ads] += reach * self.slope[ads]
        self.covariance[ads] = fade * moved
        self.slope[ads] = fade * self.slope[ads] - (1 - fade) * self.candidates.fatigue
        self.slope_var[ads] = fade**2 * self.slope_var[ads] + (1 - fade**2) * self.candidates.trend
        return added

    def observe(self, exposure: Floats, counts: Floats, length: float) -> None:
        """Learn from one period's results. The arrays have one value per ad."""
        ran = exposure > 0
        if not ran.any():
            return
        candidates, ads = self.candidates, _rows(ran)
        noise, day_var = candidates.noise / max(length, 1), candidates.day / max(length, 1)
        rate = np.exp(self.level[ads] + self.shared)
        residuals = Residuals(
            counts[ads, None], exposure[ads, None] * rate, self._relative_variance(ads, noise)
        )
        day = estimate_day(residuals, self.shared_var, day_var)
        residuals = residuals.lifted(day.lift)
        self.evidence += day.log_likelihood + residuals.log_likelihood()
        has_past = self.started[ran]
        if self._allow_jumps(ads, residuals, has_past):
            residuals = Residuals(residuals.counts, residuals.expected, self._relative_variance(ads, noise))
        gain = self._update_ads(ads, residuals, residuals.redescending_score(has_past), noise)
        if not has_past.all():
            self.started |= ran
            self._learn_of_newcomers(residuals, ~has_past)
        self._update_shared(ads, gain, day)

    def _relative_variance(self, ads: Rows, noise: Floats) -> Floats:
        """Of each ad's rate in one period: that of its level, compounded with the noise."""
        return self.level_var[ads] * (1 + noise) + noise

    def _allow_jumps(self, ads: Rows, residuals: Residuals, has_past: Flags) -> bool:
        """One surprise may be an outlier. A second on the same side is a jump, so the variance grows."""
        surprise = residuals.surprise(SURPRISE_SDS)
        jump = surprise * self.surprise[ads]
        if not has_past.all():
            jump += residuals.surprise(STANDOUT_SDS) ** 2 * ~has_past[:, None]
        self.surprise[ads] = surprise
        if jumped := bool(jump.max() > 0):
            self.level_var[ads] += np.clip(jump, 0, MOST_VARIANCE)
        return jumped

    def _learn_of_newcomers(self, residuals: Residuals, new: Flags) -> None:
        """An ad's first result also says what the ads still to come will be like."""
        self.newcomer_var /= 1 + self.newcomer_var * residuals.information[new].sum(0)
        self.level[~self.started] += self.newcomer_var * residuals.score()[new].sum(0)

    def _update_ads(self, ads: Rows, residuals: Residuals, score: Floats, noise: Floats) -> Floats:
        """Move each ad towards its result. Returns the gain: the part of its variance that this removed."""
        level_var, covariance = self.level_var[ads], self.covariance[ads]
        believed_count = np.maximum(residuals.expected + score / residuals.shrinkage, 0)
        kept = 1 / (1 + level_var * believed_count / (1 + noise * residuals.expected))
        step, gain, leverage = np.log1p(level_var * score), 1 - kept, covariance / level_var
        self.level[ads] += step
        self.slope[ads] += leverage * step
        self.slope_var[ads] -= leverage * covariance * gain
        self.covariance[ads] *= kept
        self.level_var[ads] *= kept
        self.unseen_var[ads] *= kept**2
        return gain

    def _update_shared(self, ads: Rows, gain: Floats, day: Day) -> None:
        """Pass on the uncertainty of the day's lift.

        An error in the day's lift shifts each ad by its gain. What shifts all alike is shared variance;
        the rest is variance of the differences. So an ad that runs alone says little about the others.
        """
        shift = np.zeros_like(self.level)
        shift[ads] = gain
        anchor = self.started[:, None] / self.level_var
        anchor /= anchor.sum(0)
        common = (anchor * shift).sum(0)
        apart = (shift - common) ** 2 * day.lift_var / (1 + 1e-9 - anchor)
        self.level_var += apart * self.started[:, None]
        self.shared += day.lasting * day.lift
        self.shared_var = day.lasting_var + (day.lasting - common) ** 2 * day.lift_var


def _rows(chosen: Flags) -> Rows:
    """An index for the chosen ads. A slice spares NumPy a copy."""
    return slice(None) if chosen.all() else np.flatnonzero(chosen)
