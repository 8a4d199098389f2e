"""Periods, and the ads' results in them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from enum import StrEnum
from itertools import compress
from operator import attrgetter

import numpy as np

from app.records.ads import Ad, AdAccount, Alias, BudgetHolder, fold
from app.records.arrays import Flags, Floats, Ints, positions
from app.records.outcomes import Sale, Tally


class Metric(StrEnum):
    IMPRESSIONS = "impressions"
    CLICKS = "clicks"
    CONVERSIONS = "conversions"
    SPEND = "spend"
    REVENUE = "revenue"

    @property
    def is_money(self) -> bool:
        return self in (Metric.SPEND, Metric.REVENUE)

    @property
    def is_whole(self) -> bool:
        """Conversions are not, since platforms share one among several ads."""
        return self in (Metric.IMPRESSIONS, Metric.CLICKS)


METRICS = tuple(Metric)
BY_HAND = 0  # in place of a source's ID, for a figure that was typed or imported


@dataclass(frozen=True)
class Outcome:
    """A thing that a campaign counts or values beside the five metrics, such as qualified leads."""

    name: str
    is_money: bool = False  # it is then in the campaign's currency, and may be negative, as profit is
    number: int = field(default=0, compare=False)  # within its campaign, once it is stored

    @property
    def key(self) -> str:
        """What settings, SQL and the API call it: `qualified_leads`."""
        return outcome_key(self.name)

    @property
    def noun(self) -> str:
        """The name as it stands inside a sentence: `qualified leads`, but `SQLs`."""
        return self.name if self.name[1:2].isupper() else self.name[:1].lower() + self.name[1:]


class OwnSuccess(str):
    """An outcome's noun, which stands for the goal's `Metric`: in sentences, and to pick a column."""

    is_money: bool

    @classmethod
    def of(cls, outcome: Outcome) -> "OwnSuccess":
        success = cls(outcome.noun)
        success.is_money = outcome.is_money
        return success


Success = Metric | OwnSuccess


def outcome_key(name: str) -> str:
    return re.sub(r"[\s_]+", "_", fold(name))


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


def ends_of(periods: Iterable[Period]) -> Ints:
    """The first and last day of each period, as periods × 2."""
    return np.array([(period.first, period.last) for period in periods], np.int64).reshape(-1, 2)


@dataclass(frozen=True, eq=False)
class Results:
    """A long table with at most one row for each ad in each period.

    An ad may have no rows. One ad's periods never overlap, but different ads' may.
    """

    ads: tuple[Ad, ...]
    periods: tuple[Period, ...]  # sorted
    ad_index: Ints  # rows
    period_index: Ints  # rows
    values: Floats  # rows × `columns`; NaN is missing, which is not zero
    accounts: tuple[AdAccount, ...] = ()
    holders: tuple[BudgetHolder, ...] = ()
    outcomes: tuple[Outcome, ...] = ()
    sources: Ints | None = None  # rows × `columns`: the ID of each figure's source. None if all are BY_HAND
    aliases: tuple[Alias, ...] = ()
    sales: tuple[Sale, ...] = ()  # the business's own, which belong to no ad
    tallies: tuple[Tally, ...] = ()  # a CRM's, from which `stages` works out outcomes

    @classmethod
    def empty(cls, ads: tuple[Ad, ...] = ()) -> "Results":
        no_rows = np.zeros(0, np.int64)
        return cls(ads, (), no_rows, no_rows, np.zeros((0, len(METRICS))))

    def __len__(self) -> int:
        return len(self.values)

    @property
    def columns(self) -> tuple[Metric | Outcome, ...]:
        return *METRICS, *self.outcomes

    @property
    def column_keys(self) -> tuple[str, ...]:
        return *METRICS, *(outcome.key for outcome in self.outcomes)

    @property
    def is_money(self) -> list[bool]:
        """Whether each column is money."""
        return [column.is_money for column in self.columns]

    @property
    def source_ids(self) -> Ints:
        """`sources`, also where that is None. It may be read-only."""
        return np.broadcast_to(BY_HAND, self.values.shape) if self.sources is None else self.sources

    def column(self, which: Outcome | str) -> Floats:
        """The figures of a metric, an outcome or an outcome's key. All are missing for an unknown one."""
        key, keys = which.key if isinstance(which, Outcome) else outcome_key(which), self.column_keys
        return self.values[:, keys.index(key)] if key in keys else np.full(len(self), np.nan)

    @property
    def metrics(self) -> tuple[Metric, ...]:
        """The metrics for which any row has a value."""
        return tuple(metric for metric in METRICS if not np.isnan(self.column(metric)).all())

    def grid(self, metric: Metric) -> Floats:
        """One metric as periods × ads, NaN where it is missing."""
        grid = np.full((len(self.periods), len(self.ads)), np.nan)
        grid[self.period_index, self.ad_index] = self.column(metric)
        return grid

    def by_day(self, metric: Metric, days: Period) -> Floats:
        """All ads' figures together, each spread evenly over its period. NaN on a day without any."""
        figures, found, is_covered = self.column(metric), np.zeros(days.length), np.zeros(days.length, bool)
        is_known = ~np.isnan(figures)
        sums = np.bincount(self.period_index[is_known], figures[is_known], len(self.periods))
        for at in np.unique(self.period_index[is_known]).tolist():
            if (period := self.periods[at]).overlaps(days):
                covered = slice(max(period.first - days.first, 0), period.last - days.first + 1)
                found[covered] += sums[at] / period.length
                is_covered[covered] = True
        return np.where(is_covered, found, np.nan)

    @property
    def has_money(self) -> bool:
        return bool((self.values[:, self.is_money] > 0).any())

    def bounds(self) -> tuple[Ints, Ints]:
        """Each row's first and last day."""
        days = ends_of(self.periods)
        return days[self.period_index, 0], days[self.period_index, 1]

    def keys(self) -> Ints:
        """For each row, one number that stands for its period and its ad, and sorts by them."""
        return self.period_index << 32 | self.ad_index

    def find(self, keys: Ints) -> Ints:
        """The row that has each key, or -1."""
        return positions(keys, self.keys())

    def rows(self, rows: Flags | Ints) -> "Results":
        """The same ads and periods, with just these rows."""
        return replace(
            self,
            ad_index=self.ad_index[rows],
            period_index=self.period_index[rows],
            values=self.values[rows],
            sources=None if self.sources is None else self.sources[rows],
        )

    def only(self, rows: Flags) -> "Results":
        """The same ads, with just these rows and their periods."""
        return self.rows(rows).without_empty_periods()

    def of_ad(self, ad_id: int | None) -> "Results":
        """The same ads, with just one's rows and their periods."""
        return self.only(np.array([ad.id == ad_id for ad in self.ads], bool)[self.ad_index])

    def plus(self, other: "Results") -> "Results":
        """These rows and those of a table that has the same ads, periods and outcomes."""
        has_sources = self.sources is not None or other.sources is not None
        return replace(
            self,
            ad_index=np.r_[self.ad_index, other.ad_index],
            period_index=np.r_[self.period_index, other.period_index],
            values=np.vstack([self.values, other.values]),
            sources=np.vstack([self.source_ids, other.source_ids]) if has_sources else None,
        )

    def on_outcomes(self, outcomes: Sequence[Outcome]) -> "Results":
        """The same rows, with a column for each of these outcomes and for no other."""
        if tuple(outcomes) == self.outcomes:
            return self
        keys = self.column_keys
        wanted = (*METRICS, *(outcome.key for outcome in outcomes))
        places = np.array([keys.index(key) if key in keys else -1 for key in wanted])
        return replace(
            self,
            outcomes=tuple(outcomes),
            values=np.where(places < 0, np.nan, self.values[:, places]),
            sources=None if self.sources is None else np.where(places < 0, BY_HAND, self.sources[:, places]),
        )

    def on_ads(self, ads: tuple[Ad, ...]) -> "Results":
        """The same rows, numbered by other stored ads, which include theirs."""
        numbers = {ad.id: number for number, ad in enumerate(ads)}
        places = np.array([numbers.get(ad.id, -1) for ad in self.ads], np.int64)
        return replace(self, ads=ads, ad_index=places[self.ad_index])

    def on_periods(self, periods: tuple[Period, ...]) -> "Results":
        """The same rows, numbered by other periods, which include theirs."""
        if periods == self.periods:
            return self
        numbers = {period: number for number, period in enumerate(periods)}
        places = np.array([numbers[period] for period in self.periods], np.int64)
        return replace(self, periods=periods, period_index=places[self.period_index])

    def without_empty_periods(self) -> "Results":
        used = np.bincount(self.period_index, minlength=len(self.periods)) > 0
        if used.all():
            return self
        periods = tuple(compress(self.periods, used))
        return replace(self, periods=periods, period_index=(used.cumsum() - 1)[self.period_index])


def shared_periods(one: Results, other: Results) -> tuple[Results, Results]:
    """Both tables, numbered by the periods of either."""
    periods = tuple(sorted({*one.periods, *other.periods}, key=attrgetter("first", "last", "dated")))
    return one.on_periods(periods), other.on_periods(periods)


def shared_rows(one: Results, other: Results) -> tuple[Ints, Ints]:
    """The rows of each table that are about the same ad and period. Both must number those alike."""
    found = one.find(other.keys())
    return found[found >= 0], np.flatnonzero(found >= 0)


@dataclass(frozen=True)
class Restatement:
    """The same results as they were reported twice, summed.

    An age is the number of days (or numbered periods) from the end of the results' period to the
    end of the campaign's latest period at the time of the report.
    """

    age_before: int
    age_after: int
    before: tuple[float, ...]  # `Results.columns`
    after: tuple[float, ...]  # likewise


@dataclass(frozen=True, eq=False)
class History:
    """All that a campaign knows."""

    results: Results
    restatements: tuple[Restatement, ...] = ()
    # For each period, its age when it was last reported. None: all were reported with the latest.
    reported_ages: tuple[int, ...] | None = None
