"""The adaptive method for goals counted in trials: a bandit that learns its own prior and discount.

A Kalman filter estimates the rates. It runs at once for every candidate in a grid of hyperparameters, which
are averaged by how well each has predicted (Bayesian model averaging). Its arrays are ads × candidates unless
marked, and rates and their changes are on the log scale. Revenue that comes with its orders has two rates
that multiply: orders per trial, and revenue per order.

Each slice of the budget then goes to the ad where it is worth most: its expected log return, plus a bonus
for what it would teach. The bonus falls as an ad gets more, so the split is where all worths are equal
(water-filling). Arrays of worth are shares × ads.
"""

from dataclasses import dataclass
from itertools import product
from math import exp
from typing import NamedTuple, Self

import numpy as np

from app.engine.assessment import Assessment, Belief, Learned, Ranges, rate_ranges
from app.engine.constants import SURE
from app.engine.counts import Counts, Delay, as_counts, estimate_delay
from app.engine.numerics import normal_chance_of_best, water_fill
from app.engine.observations import Choice, Observations
from app.records.arrays import Flags, Floats, Ints

TREND_PERIODS = 10  # over which a trend is likened to a walk


class Hyperparameters(NamedTuple):
    """One value of each per candidate. Candidates with the same motion lie together, in equal blocks."""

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


def _combinations(motions: dict, spreads: dict, noises: dict, shared: dict) -> Hyperparameters:
    """Each argument has options, as standard deviations, with their odds before any data is seen."""
    odds = product(motions.values(), spreads.values(), noises.values(), shared.values())
    values = [
        (walk**2, trend**2, fatigue, spread**2, noise**2, day**2, season**2)
        for (walk, trend, fatigue), spread, noise, (day, season) in product(motions, spreads, noises, shared)
    ]
    return Hyperparameters(np.log(list(odds)).sum(1), *np.array(values).T.copy())


MOTIONS = {  # walk, trend, fatigue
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
PER_TRIAL = _combinations(
    MOTIONS,
    spreads={0.08: 1, 0.2: 3, 0.38: 3, 0.8: 1},
    noises={0.015: 2, 0.11: 3.5, 0.22: 3, 0.48: 2},
    shared={(0.005, 0.002): 1, (0.11, 0.025): 1},  # day, season
)
# For the value of an ad's orders, which hardly moves.
PER_ORDER = _combinations(
    motions={(0.005, 0.0, 0.0): 1},
    spreads={0.05: 2, 0.2: 2, 0.6: 1},
    noises={0.05: 2, 0.3: 1},
    shared={(0.08, 0.018): 1},
)

BELIEVED_SDS = 3.5  # a count further out moves beliefs as if it were this far
SKEW_ALLOWANCE = 1.5  # small counts overshoot by more than their sd suggests
WORST_MISFIT = 10.0  # the most log likelihood that one outlying count can cost a candidate


class Residuals:
    """One period's counts (ads × 1) against what was expected of them, as negative binomials."""

    def __init__(self, counts: Floats, expected: Floats, relative_variance: Floats) -> None:
        self.counts = counts
        self.expected = expected
        self.relative_variance = relative_variance  # of the ad's rate in this period
        self.shrinkage = 1 / (1 + relative_variance * expected)  # counting noise over the count's variance
        self.information = expected * self.shrinkage  # Fisher's, about the log rate
        self.raw_score = (counts - expected) * self.shrinkage  # the slope of its log likelihood

    def lifted(self, lift: Floats) -> Self:
        return type(self)(self.counts, self.expected * np.exp(lift), self.relative_variance)

    def score(self) -> Floats:
        """The slope of the log likelihood, capped as Huber's is, so that an outlier counts for less."""
        limit = BELIEVED_SDS * np.sqrt(self.information)
        return np.minimum(np.maximum(self.raw_score, -limit), limit + SKEW_ALLOWANCE)

    def redescending_score(self, has_past: Flags) -> Floats:
        """Against an ad's own past, a count beyond the cap pulls the less the wilder it is."""
        score = self.score()
        is_capped = (score != self.raw_score) & has_past[:, None]
        return np.divide(score**2, self.raw_score, out=score, where=is_capped)

    def log_ratio(self) -> Floats:
        """The log of the ad's rate in this period, as the count suggests it, over the expected one."""
        return np.log((1 + self.relative_variance * self.counts) * self.shrinkage)

    def log_likelihood(self) -> Floats:
        """Each candidate's log likelihood by Stirling's formula, less what is the same for all candidates."""
        widening = 1 + self.relative_variance * self.counts
        fit = (self.counts + 1 / self.relative_variance) * np.log(widening * self.shrinkage)
        fit += self.counts * np.log(self.expected / (self.counts + (self.counts == 0)))
        return (np.maximum(fit, -WORST_MISFIT) - np.log(widening) / 2).sum(0)

    def surprise(self, sds: float) -> Floats:
        """The log of each count over what was expected, or zero where the count is unremarkable."""
        far = self.raw_score**2 > sds**2 * self.information + np.maximum(self.raw_score, 0)
        return np.log((self.counts + 1) / (self.expected + 1)) * far


SHOCK_SDS = 3.0  # a lift further out is a shock
AGREEMENT_SDS = 2.0  # and the ads must agree on it by this many standard errors
LASTING_SHOCK = 0.5  # the part of a shock that is expected to stay


class Day:
    """The lift that all ads share in one period, such as a good weekend. One value per candidate."""

    def __init__(self, residuals: Residuals, shared_var: Floats, day_var: Floats) -> None:
        shock = _shock(residuals, shared_var + day_var)
        prior_var = shared_var + day_var + shock
        self.lift, self.lift_var = _likeliest_lift(residuals, 1 / prior_var)  # above the shared level
        self.lasting = (shared_var + LASTING_SHOCK * shock) / prior_var  # the part of the lift that stays
        self.lasting_var = self.lasting * (1 - self.lasting) * prior_var  # of that level, were the lift known
        misfit = (self.lift**2 + SHOCK_SDS**2 * shock) / prior_var - np.log(self.lift_var / prior_var)
        self.log_likelihood = -misfit / 2


def _shock(residuals: Residuals, usual_var: Floats) -> Floats:
    """Extra variance for a period far out of the ordinary, unless a single ad accounts for it."""
    seen, due = residuals.counts * residuals.shrinkage, residuals.information
    all_seen, all_due = seen.sum(0), due.sum(0)
    lift = np.log((all_seen + 1) / (all_due + 1))
    shock = np.maximum(lift**2 - SHOCK_SDS**2 * (usual_var + 1 / (all_due + 1)), 0)
    if not shock.any():
        return shock
    without_each = np.log((all_seen - seen + 1) / (all_due - due + 1))
    return np.maximum(shock - AGREEMENT_SDS**2 * ((without_each - lift) ** 2).sum(0), 0)


def _likeliest_lift(residuals: Residuals, prior: Floats) -> tuple[Floats, Floats]:
    """The lift and its variance: a rough value, then one of Newton's steps. `prior` is a precision.

    An average of logs overstates a fall to zero, and a ratio of totals one ad's outlying rise,
    so the rough value is the lower of the two.
    """
    precision = residuals.information.sum(0) + prior
    by_logs = (residuals.log_ratio() / residuals.relative_variance).sum(0) / precision
    by_totals = np.log((residuals.counts[:, 0] @ residuals.shrinkage + prior) / precision)
    rough = np.minimum(by_logs, by_totals)
    residuals = residuals.lifted(rough)
    variance = 1 / (residuals.information.sum(0) + prior)
    return rough + np.tanh(variance * (residuals.score().sum(0) - rough * prior)), variance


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
MOST_KEPT = {2: 18, 4: 12, 8: 8, 16: 6, 32: 4, 64: 3}  # candidates for each motion, by periods seen
FEWEST_KEPT = 2
HOPELESS = 7.0  # log odds behind the motion's best candidate

Rows = Ints | slice


class KalmanFilter:
    def __init__(self, candidates: Hyperparameters, ads: int, first_level: float) -> None:
        count = len(candidates.log_prior)
        self.candidates = candidates
        self.motions = len(set(zip(candidates.walk, candidates.trend, candidates.fatigue, strict=True)))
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

    def mean(self, values: Floats) -> Floats:
        """Average over the last axis, which is candidates."""
        return values @ self.weights()

    def estimates(self) -> tuple[Floats, Floats, Floats]:
        """The ads' levels and their variances, and the shared level. `unseen_var` only prompts exploring."""
        weights = self.weights()
        return self.level @ weights, (self.level_var - self.unseen_var) @ weights, self.shared @ weights

    def disagreement(self) -> Floats:
        """The variance between candidates of each ad's level, leaving out what moves all ads alike."""
        level = self.level - np.average(self.level, axis=0, weights=1 / self.mean(self.level_var))
        return self.mean((level - self.mean(level)[:, None]) ** 2)

    def prune(self, most: int) -> None:
        """Drop the worst candidates, for speed. Every motion stays, since a calm campaign may stir later."""
        scores = self.scores().round(6).reshape(self.motions, -1)  # rounded, so that ties stay ties
        hopeful = (scores > scores.max(1, keepdims=True) - HOPELESS).sum(1).max()
        best = np.argsort(-scores, axis=1, kind="stable")[:, : np.clip(hopeful, FEWEST_KEPT, most)]
        kept = np.take_along_axis(np.arange(scores.size).reshape(scores.shape), best, 1).ravel()
        self.candidates = Hyperparameters(*(values[kept] for values in self.candidates))
        for name, values in vars(self).items():
            if name not in ("candidates", "motions", "started"):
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
        expected = exposure[ads, None] * np.exp(self.level[ads] + self.shared)
        residuals = Residuals(counts[ads, None], expected, self._relative_variance(ads, noise))
        day = Day(residuals, self.shared_var, day_var)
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
        """The relative variance of each ad's rate in one period: its level's, compounded with the noise."""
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


ENOUGH_TO_START = 10.0  # successes that place the first shared level
NEGLECTED = 0.1  # of an even share
MANY_RESULTS = 8  # a period with fewer results says too little to count in full towards pruning
SPIKE, SPIKE_WITNESSES = 3.0, 5  # a first result this many times the next so many is an outlier


class Track:
    """Filters counts that have some exposure, both periods × ads. The observations date the periods."""

    def __init__(
        self, observations: Observations, exposure: Floats, counts: Floats, candidates: Hyperparameters
    ) -> None:
        first = min(int(np.searchsorted(counts.sum(1).cumsum(), ENOUGH_TO_START)) + 1, len(counts))
        first_level = np.log((counts[:first].sum() + 0.5) / (exposure[:first].sum() or 1.0))
        kalman = KalmanFilter(candidates, counts.shape[1], first_level)
        # Neglect is near one for an ad with next to nothing, and near zero for one with a fair share.
        even = exposure.sum(1, keepdims=True) / np.maximum((exposure > 0).sum(1, keepdims=True), 1)
        neglect = np.exp(-exposure / (NEGLECTED * np.where(even > 0, even, 1)))
        believed = exposure * ~_launch_spikes(exposure, counts)
        seen = np.minimum((believed > 0).sum(1) / MANY_RESULTS, 1).cumsum()
        pruning = {int(np.searchsorted(seen, after)): most for after, most in MOST_KEPT.items()}
        lengths, path = observations.period_lengths, []
        middles = np.append(-observations.period_ages - lengths / 2, 0.5)
        for period, wait in enumerate(np.maximum(np.diff(middles), 0)):
            kalman.observe(believed[period], counts[period], lengths[period])
            if period in pruning:
                kalman.prune(pruning[period])
            path.append(kalman.estimates())
            kalman.advance(wait, neglect[period])
        self.exposure, self.counts = exposure, counts
        self.kalman = kalman  # as it stands for the planned period
        # These have a row after each period, and one for the planned period.
        self.own, self.level_var, shared = map(np.array, zip(*path, kalman.estimates(), strict=True))
        self.level = self.own + shared[:, None]  # the log of each ad's mean count per unit of exposure
        self.level_var[-1] += kalman.disagreement()


def _launch_spikes(exposure: Floats, counts: Floats) -> Flags:
    """The first results that the following ones show to be outliers.

    The filter knows an outlier by what came before, and nothing comes before a first result.
    """
    number = (exposure > 0).cumsum(0) * (exposure > 0)
    following = (number > 1) & (number <= 1 + SPIKE_WITNESSES)
    later_counts, later_exposure = (counts * following).sum(0), (exposure * following).sum(0)
    highest = SPIKE * (later_counts + 2 * np.sqrt(later_counts) + 3) * exposure
    is_high = (counts - 2 * np.sqrt(counts)) * later_exposure > highest
    return (number == 1) & (following.sum(0) > 1) & is_high


NEGLIGIBLE = 1e-12  # of the largest exposure; less counts as not having run
LOG_SHARES = np.linspace(np.log(1e-5), 0, 47)[:, None]  # where worth is worked out
SHARES = np.exp(LOG_SHARES)
OPEN_HORIZON = 45  # periods that a campaign with no end date is taken to have left
LEAST_TRIAL = 0.4  # of an even share
MOST_TRIAL = 0.4  # of the budget
FIRMNESS = 100.0  # worth per e-fold of share outside those bounds: more than any return

# These were fitted by simulation.
BONUS, BONUS_POWER = 0.76, 0.55  # the bonus, in standard deviations, and how it grows with the information
RIVALRY = 0.06  # among many ads, what is learned of one is less likely to be used
INFORMATION = 0.19  # scales what a slice teaches
OBSOLESCENCE = 0.42  # drift puts what was learned out of date
NOISE_BLUR = 0.65  # daily noise hides part of the variance for good
NOISE_CROWDING, VARIANCE_CROWDING, CROWDING_POWER = 0.65, 1.15, 4  # how soon a larger share stops teaching
HEDGE = 0.07  # standard deviations per e-fold of share, so that near ties are split

DRIFTING = 0.015  # own change per period from which a candidate counts as drifting
TREND_WINDOW = 14  # periods over which a trend is measured
SETTLING = 3  # an ad's first results move its estimate without its having changed
TREND_SDS = 2.0
NOTICEABLE_CHANGE = 0.12  # in log rate, over the window


@dataclass(frozen=True, eq=False)
class Step:
    """One of the rates that multiply, in the planned period and on the log scale. Arrays are ads."""

    level: Floats
    variance: Floats  # with what comes of having had next to no budget
    noise: float  # the variance of one period, beyond counting noise
    drift: float  # the variance that it gains in a period


@dataclass(frozen=True, eq=False)
class Fit:
    """All that a split needs. It can be stored, so that another budget needs no new fit. Arrays are ads."""

    belief: Belief
    trend: Floats
    learned: Learned
    untried: Flags
    steps: tuple[Step, ...]  # none before there are results


def fit(observations: Observations) -> Fit:
    if not observations.exposure.any():
        zeros = np.zeros(observations.successes.shape[1])
        return Fit(Belief(zeros, zeros + 1), zeros, Learned(), zeros == 0, ())
    tracks, counts, delay = _tracks(observations)
    steps, ages = tuple(map(_latest, tracks)), observations.period_ages
    variance = np.sum([each.level_var[-1] for each in tracks], 0)
    filters = [each.kalman for each in tracks]
    belief = Belief(
        log_rate=sum(step.level for step in steps) + np.log(counts.unit) - variance / 2,
        log_rate_sd=np.sqrt(variance),
        noise_sd=sum(step.noise for step in steps) ** 0.5,
        shared_sd=sum(float(each.mean(each.candidates.day + each.shared_var)) for each in filters) ** 0.5,
        success_size=counts.success_size,
    )
    learned = Learned(_half_life(tracks, steps, ages[0]), *delay.incomplete_periods())
    return Fit(belief, _trend(tracks, ages), learned, tracks[0].exposure.sum(0) == 0, steps)


def _tracks(observations: Observations) -> tuple[list[Track], Counts, Delay]:
    """Filter each step. Late successes are allowed for by counting less of the exposure."""
    exposure = observations.exposure * (observations.exposure > NEGLIGIBLE * observations.exposure.max())
    counts = as_counts(observations, exposure)
    delay = estimate_delay(observations, exposure, counts)
    tracks = [Track(observations, exposure * delay.complete[:, None], counts.events, PER_TRIAL)]
    if counts.revenue is not None:
        tracks.append(Track(observations, counts.events, counts.revenue, PER_ORDER))
    return tracks, counts, delay


def _latest(found: Track) -> Step:
    mean, candidates = found.kalman.mean, found.kalman.candidates
    variance = found.level_var[-1] + mean(found.kalman.unseen_var)
    return Step(found.level[-1], variance, float(mean(candidates.noise)), float(mean(candidates.drift)))


def assess(observations: Observations, choice: Choice, fitted: Fit | None = None) -> Assessment:
    fitted = fitted or fit(observations)
    belief, active = fitted.belief, choice.active
    shares = active / active.sum()
    if fitted.steps:
        # Each step's counts, were an ad given the whole budget.
        rates = np.exp(np.cumsum([step.level[active] for step in fitted.steps], 0))
        counts = (choice.budget or observations.recent_budget) * rates
        bonuses = [_bonus(step, each, choice) for step, each in zip(fitted.steps, counts, strict=True)]
        worth = np.log(counts[-1]) + np.hypot.reduce(bonuses) + _fair_trial(fitted.untried[active])
        shares[active] = water_fill(SHARES, worth - HEDGE * belief.log_rate_sd[active] * LOG_SHARES)
    p_best = normal_chance_of_best(belief.log_rate, belief.log_rate_sd, active)
    return Assessment(shares, p_best, belief, fitted.trend, fitted.learned)


def _bonus(step: Step, counts: Floats, choice: Choice) -> Floats:
    """The worth of what one more slice teaches about this step.

    It grows with the variance, and with the periods in which it can be used. It falls once the
    share is so large that more would only measure the period's noise, or settle nothing new.
    """
    later_periods = OPEN_HORIZON if choice.periods_left is None else choice.periods_left - 1
    variance, noise = step.variance[choice.active], step.noise
    useful_periods = later_periods / (1 + later_periods * OBSOLESCENCE * step.drift / variance)
    learnable_sd = variance * np.sqrt(useful_periods / (useful_periods * variance + NOISE_BLUR * noise))
    crowding = 1 + SHARES * counts * (NOISE_CROWDING * noise + VARIANCE_CROWDING * variance)
    information = INFORMATION * useful_periods * variance * counts / crowding**CROWDING_POWER
    return BONUS * len(variance) ** -RIVALRY * learnable_sd * np.log1p(information) ** BONUS_POWER


def _fair_trial(untried: Flags) -> Floats:
    """Worth that keeps a new ad's share large enough to be delivered, and well short of the whole budget."""
    even = 1 / len(untried)
    least, most = np.log([LEAST_TRIAL * even, max(MOST_TRIAL, even)])
    return untried * FIRMNESS * (np.clip(LOG_SHARES, least, most) - LOG_SHARES)


def rate_paths(observations: Observations) -> Ranges:
    """Periods × ads: each ad's rate as it was estimated after each period. NaN before the ad started."""
    started = np.maximum.accumulate(observations.exposure > 0)
    if not started.any():
        return Ranges(*np.full((3, *started.shape), np.nan))
    tracks, counts, _ = _tracks(observations)
    level, variance = np.sum([(each.level[:-1], each.level_var[:-1]) for each in tracks], 0)
    return rate_ranges(np.where(started, counts.unit * np.exp(level), np.nan), np.sqrt(variance))


def _trend(tracks: list[Track], ages: Floats) -> Floats:
    """Each ad's recent change per period against the others, if its range then and now are well apart."""
    ran = tracks[0].exposure > 0
    ads, now = np.arange(ran.shape[1]), len(ages) - 1
    comparable = (ran.cumsum(0) >= SETTLING) & (ages <= TREND_WINDOW)[:, None]
    then = comparable.argmax(0)
    judged = (ran & comparable).any(0) & (ages[then] >= SETTLING)
    if judged.sum() < 2:
        return np.zeros(len(ads))
    own, level_var = np.sum([(each.own, each.level_var) for each in tracks], 0)
    variance = level_var[now] + level_var[then, ads]
    change, weight = own[now] - own[then, ads], judged / variance
    # The change against the others' mean counts only as far as it is the ad's own: a rival's fall is no rise.
    relative = change - (weight @ change - weight * change) / (weight.sum() - weight)
    change = np.clip(relative, np.minimum(change, 0), np.maximum(change, 0))
    clear = judged & (np.abs(change) > np.maximum(TREND_SDS * np.sqrt(variance), NOTICEABLE_CHANGE))
    return np.where(clear, change / np.maximum(ages[then], 1), 0)


def _half_life(tracks: list[Track], steps: tuple[Step, ...], oldest: float) -> float | None:
    """The age at which a result counts half in the filter's steady state, for an ad of typical size."""
    kalman = tracks[0].kalman
    if kalman.weights() @ (kalman.candidates.drift >= DRIFTING**2) < SURE:
        return None
    counting = sum(1 / (np.average(each.counts, weights=each.exposure) + 0.1) for each in tracks)
    signal_to_noise = sum(step.drift for step in steps) / (sum(step.noise for step in steps) + counting)
    gain = (np.sqrt(signal_to_noise**2 + 4 * signal_to_noise) - signal_to_noise) / 2
    half_life = float(np.log(0.5) / np.log1p(-gain))
    return half_life if half_life < oldest else None
