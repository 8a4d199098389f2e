"""What the engine is told: a campaign's results, and the choice to be made."""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Self

import numpy as np

from app.records.arrays import Flags, Floats, Ints
from app.records.settings import Aim, Discount, Method

BY_PERIOD = (
    *("trials", "successes", "spend", "clicks", "orders", "earlier_stage", "judged"),
    *("lengths", "lifts", "budgets", "lost_share", "marks"),
)


class Mark(IntEnum):
    """What the user said about one result's tracking."""

    NONE = 0
    BROKEN = 1
    SOUND = 2


@dataclass(frozen=True, eq=False)
class Observations:
    """Results as periods × ads, oldest first. An ad that did not run has zeros.

    Time is counted in planned periods: days for a daily campaign, weeks for a weekly one.
    """

    trials: Floats  # with `spend` these are impressions, and all zero where they are not known
    successes: Floats
    spend: Floats | None = None  # makes the goal successes per spend
    clicks: Floats | None = None  # the step between spend and success; NaN where not known
    is_revenue: bool = False  # successes are money, not counts
    orders: Floats | None = None  # the conversions behind revenue; NaN where not known
    ages: Floats | None = None  # periods: from each one's end to the latest's end. None: no gaps
    lengths: Floats | None = None  # periods. None: all are one
    reported_ages: Floats | None = None  # periods: each one's age when last reported. None: `ages`
    # reports × 6: age, exposure and successes as first reported, then the same three as restated
    restatements: Floats | None = None
    period_days: float = 1.0  # in a planned period
    # Only the adaptive method on money reads the rest.
    budgets: Floats | None = None  # what was set for each whole period; NaN where not known
    levels: Floats | None = None  # ads: the budget that is set now, per planned period; NaN where not known
    lost_share: Floats | None = None  # impression share lost to budget, from 0 to 1; NaN where not known
    marks: Ints | None = None  # each a `Mark`
    worth: Floats | None = None  # ads: what one reported success counts for
    # A commoner outcome that leads to the successes, such as leads before sales; NaN where not known.
    earlier_stage: Floats | None = None
    judged: Floats | None = None  # the part of that stage whose success is known yet. None: as delays suggest
    lifts: Floats | None = None  # periods: the demand that was announced, over a usual period's. None: all 1
    split_test: bool = False  # every ad spends exactly what it is given, on the same audience

    def during(self, periods: slice) -> Self:
        """These periods alone, with ages counted from the last of them."""
        kept = {
            name: values[periods]
            for name in (*BY_PERIOD, "ages", "reported_ages")
            if (values := getattr(self, name)) is not None
        }
        if "ages" in kept:
            kept["ages"] = kept["ages"] - kept["ages"][-1:]
        return replace(self, **kept)

    def of_ads(self, ads: Ints) -> Self:
        """These ads alone."""
        tables = [name for name in (*BY_PERIOD, "levels", "worth") if name not in ("lengths", "lifts")]
        kept = {name: values[..., ads] for name in tables if (values := getattr(self, name)) is not None}
        return replace(self, **kept)

    @property
    def exposure(self) -> Floats:
        """What each ad used of the budget."""
        return self.trials if self.spend is None else self.spend

    @property
    def period_ages(self) -> Floats:
        return np.arange(len(self.trials), dtype=float)[::-1] if self.ages is None else self.ages

    @property
    def period_lengths(self) -> Floats:
        return np.ones(len(self.trials)) if self.lengths is None else self.lengths

    @property
    def period_lifts(self) -> Floats:
        return np.ones(len(self.trials)) if self.lifts is None else self.lifts

    def marked(self, mark: Mark) -> Flags:
        """Periods × ads: the results that have this mark."""
        return np.zeros(self.trials.shape, bool) if self.marks is None else self.marks == mark

    @property
    def recent_budget(self) -> float:
        """What the latest period with any exposure used, per planned period. One if there is none."""
        used = self.exposure.sum(1) / self.period_lengths
        return float(used[used > 0][-1]) if used.any() else 1.0


@dataclass(frozen=True, eq=False)
class Choice:
    """The split that is wanted, and the method to make it with."""

    active: Flags  # ads: those that may be given budget
    budget: float | None = None  # None: as much as a recent period used
    periods_left: int | None = None  # the planned one included. None: no end date
    method: Method = Method.ADAPTIVE
    aim: Aim = Aim.EARN
    prior: tuple[float, float] = (1.0, 1.0)
    discount: Discount = Discount.NONE
    cutoff: int = 14
    cut_level: float = 0.5
    epsilon: float = 0.1  # the part of the budget that epsilon-greedy splits evenly
    max_p: float = 0.05  # the p-value below which the split test and the hybrid act
    # Only the adaptive method on money reads the rest. With any of the first three, the budget is a most.
    value: float | None = None  # of one success: spend only while the next unit of spend pays
    target: float | None = None  # successes per spend that the whole plan must average
    hold_spend: bool = False  # the plan may not be expected to spend more than the present amounts do
    lift: float = 1.0  # the demand that is expected in the planned period, over a usual period's
    edit_every: float = 1.0  # periods until the amounts will next be changed
    lowest: Floats | None = None  # ads: the least amount for each. None: zero
    highest: Floats | None = None  # ads: the greatest. None: no bound
