"""Periods, and the ads' results in them."""

from dataclasses import dataclass, replace
from datetime import date
from enum import StrEnum
from itertools import compress

import numpy as np

from app.records.ads import Ad, AdAccount, BudgetHolder
from app.records.arrays import Flags, Floats, Ints


class Metric(StrEnum):
    IMPRESSIONS = "impressions"
    CLICKS = "clicks"
    CONVERSIONS = "conversions"
    SPEND = "spend"
    REVENUE = "revenue"

    @property
    def is_money(self) -> bool:
        return self in (Metric.SPEND, Metric.REVENUE)


METRICS = tuple(Metric)


@dataclass(frozen=True, order=True)
class Period:
    """A run of days, as ordinals, or a plain number. Both ends are inclusive."""

    first: int
    last: int
    dated: bool = True

    @classmethod
    def of_days(cls, start: date, end: date | None = None) -> "Period":
        return cls(start.toordinal(), (end or start).toordinal())

    @classmethod
    def numbered(cls, number: int) -> "Period":
        return cls(number, number, dated=False)

    @property
    def start(self) -> date:
        return date.fromordinal(self.first)

    @property
    def end(self) -> date:
        return date.fromordinal(self.last)

    @property
    def length(self) -> int:
        return self.last - self.first + 1

    def overlaps(self, other: "Period") -> bool:
        return self.first <= other.last and other.first <= self.last

    def as_text(self) -> tuple[str, str]:
        """Both ends as files and the API spell them: ISO dates, or numbers."""
        if self.dated:
            return self.start.isoformat(), self.end.isoformat()
        return str(self.first), str(self.last)


@dataclass(frozen=True, eq=False)
class Results:
    """A long table with at most one row for each ad in each period.

    An ad may have no rows. One ad's periods never overlap, but different ads' may.
    """

    ads: tuple[Ad, ...]
    periods: tuple[Period, ...]  # sorted
    ad_index: Ints  # rows
    period_index: Ints  # rows
    values: Floats  # rows × METRICS; NaN is missing, which is not zero
    accounts: tuple[AdAccount, ...] = ()
    holders: tuple[BudgetHolder, ...] = ()

    @classmethod
    def empty(cls, ads: tuple[Ad, ...] = ()) -> "Results":
        no_rows = np.zeros(0, np.int64)
        return cls(ads, (), no_rows, no_rows, np.zeros((0, len(METRICS))))

    def __len__(self) -> int:
        return len(self.values)

    def column(self, metric: Metric) -> Floats:
        return self.values[:, METRICS.index(metric)]

    @property
    def metrics(self) -> tuple[Metric, ...]:
        """The metrics for which any row has a value."""
        return tuple(metric for metric in METRICS if not np.isnan(self.column(metric)).all())

    def grid(self, metric: Metric) -> Floats:
        """One metric as periods × ads, NaN where it is missing."""
        grid = np.full((len(self.periods), len(self.ads)), np.nan)
        grid[self.period_index, self.ad_index] = self.column(metric)
        return grid

    def only(self, rows: Flags) -> "Results":
        """The same ads, with just these rows."""
        kept = replace(
            self, ad_index=self.ad_index[rows], period_index=self.period_index[rows], values=self.values[rows]
        )
        return kept.without_empty_periods()

    def without_empty_periods(self) -> "Results":
        used = np.bincount(self.period_index, minlength=len(self.periods)) > 0
        periods = tuple(compress(self.periods, used))
        return replace(self, periods=periods, period_index=(used.cumsum() - 1)[self.period_index])


@dataclass(frozen=True)
class Restatement:
    """The same results as they were reported twice, summed.

    An age is the number of days (or numbered periods) from the end of the results' period to the
    end of the campaign's latest period at the time of the report.
    """

    age_before: int
    age_after: int
    before: tuple[float, ...]  # METRICS
    after: tuple[float, ...]  # METRICS


@dataclass(frozen=True, eq=False)
class History:
    """All that a campaign knows."""

    results: Results
    restatements: tuple[Restatement, ...] = ()
    # For each period, its age when it was last reported. None: all were reported with the latest.
    reported_ages: tuple[int, ...] | None = None
