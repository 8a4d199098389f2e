"""One period's counts against what was expected of them, as negative binomials."""

from typing import Self

import numpy as np

from app.records.arrays import Flags, Floats

BELIEVED_SDS = 3.5  # a count further out moves beliefs as if it were this far
SKEW_ALLOWANCE = 1.5  # small counts overshoot by more than their sd suggests
WORST_MISFIT = 10.0  # the most log likelihood that one outlying count can cost a candidate


class Residuals:
    """Arrays are ads × candidates; `counts` is ads × 1."""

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
        return np.divide(
            score**2, self.raw_score, out=score, where=(score != self.raw_score) & has_past[:, None]
        )

    def log_ratio(self) -> Floats:
        """The log of the ad's rate in this period, as the count suggests it, over the expected one."""
        return np.log((1 + self.relative_variance * self.counts) * self.shrinkage)

    def log_likelihood(self) -> Floats:
        """One per candidate. By Stirling's formula, and less what is the same for all candidates."""
        widening = 1 + self.relative_variance * self.counts
        fit = (self.counts + 1 / self.relative_variance) * np.log(widening * self.shrinkage)
        fit += self.counts * np.log(self.expected / (self.counts + (self.counts == 0)))
        return (np.maximum(fit, -WORST_MISFIT) - np.log(widening) / 2).sum(0)

    def surprise(self, sds: float) -> Floats:
        """The log of each count over what was expected, or zero where the count is unremarkable."""
        far = self.raw_score**2 > sds**2 * self.information + np.maximum(self.raw_score, 0)
        return np.log((self.counts + 1) / (self.expected + 1)) * far
