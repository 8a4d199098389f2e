"""The answer to “do we have a winner?”."""

from dataclasses import dataclass
from enum import StrEnum

from app.records.plans import Range
from app.records.results import Period


class Outcome(StrEnum):
    WINNER = "winner"
    CLOSE_ENOUGH = "close_enough"  # no winner, but no ad is likely to beat the leader by the margin
    OVERTAKEN = "overtaken"  # the leader over all the periods is clearly behind in the latest ones
    OPEN = "open"
    TOO_EARLY = "too_early"  # there is nothing to compare yet


class Standing(StrEnum):
    WINNER = "Winner"
    LEADING = "Leading"
    UNDECIDED = "Undecided"
    UNLIKELY = "Unlikely"  # not beaten by the verdict's standard, but with next to no chance
    BEATEN = "Beaten"


@dataclass(frozen=True)
class AdVerdict:
    """One ad, group, platform campaign or channel."""

    key: str  # as in `PlanRow.key`
    name: str
    standing: Standing
    exposure: float  # the trials or the spend that it had
    successes: float
    rate: Range  # successes per unit of budget, in an average period and allowing for luck
    p_best: float  # of having been the best over the whole span; a plan's looks ahead
    p_close: float  # the chance of being within the margin of the best
    expected_loss: float  # from choosing it now, as a fraction of what the best ad would bring
    is_running: bool = True


@dataclass(frozen=True)
class PairTest:
    """A two-tailed z-test on two ads' totals. The score is positive where the first is ahead."""

    first: str
    second: str
    z: float
    p_value: float


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    headline: str
    advice: str
    margin: float
    span: Period | None = None  # the periods that were judged
    winner: str | None = None
    leader: str | None = None
    challenger: str | None = None  # it has likely done better than the leader in the last seven periods
    value_remaining: float | None = None  # another ad is unlikely (1 in 20) to beat the leader by more
    periods_needed: int | None = None  # at the present split. None: decided, or more than 365
    periods_needed_seeking: int | None = None  # with the aim of finding the winner
    noise: float | None = None  # one ad in one period, beyond counting noise, as a fraction of its rate
    chi2: float = 0.0  # Pearson's test on the totals, which holds for one look only
    p_value: float = 1.0
    ads: tuple[AdVerdict, ...] = ()  # the leader first
    pairs: tuple[PairTest, ...] = ()  # among the first few ads
    left_out: tuple[str, ...] = ()  # ads without results, and stopped ones that did no better
