"""What a campaign used of its budget on each day, with its weekday pattern and the days without results."""

from dataclasses import dataclass

import numpy as np

from app.planner.observing.activity import CHANNEL_STOPPED_AFTER
from app.records.arrays import Flags, Floats, Ints
from app.records.pacing import DayWeight
from app.records.results import Period, Results
from app.records.settings import Settings

WEEK = 7
PATTERN_WEEKS = 8
LEAST_WEEKDAY = 0.02  # of the median one, so that any run of days has some weight


@dataclass(frozen=True, eq=False)
class DailySpend:
    """From the first day with results to the latest. For a goal counted in trials, spend is trials."""

    first: int  # an ordinal; 0 without results
    amounts: Floats  # days, estimates included
    estimated: Floats  # days: the part that stands in for missing results
    weekdays: Floats  # by ordinal modulo 7: the usual spend, as a multiple of the median weekday's
    day_weights: tuple[DayWeight, ...]

    @property
    def days(self) -> Period:
        return Period(self.first, self.first + len(self.amounts) - 1)

    def within(self, period: Period) -> slice:
        return slice(max(period.first - self.first, 0), max(period.last - self.first + 1, 0))

    def total(self, period: Period) -> float:
        return float(self.amounts[self.within(period)].sum())

    def profile(self, period: Period) -> Floats:
        """For each day, the spend that is expected at a steady budget of one."""
        return self.weekdays[_ordinals(period) % WEEK] * weights_of(self.day_weights, period)


def weights_of(day_weights: tuple[DayWeight, ...], period: Period) -> Floats:
    """For each day. Where two of the user's marks overlap, the later one in the list counts."""
    days, weights = _ordinals(period), np.ones(max(period.length, 0))
    for marked in day_weights:
        weights[(marked.first.toordinal() <= days) & (days <= marked.last.toordinal())] = marked.weight
    return weights


def daily_spend(results: Results, settings: Settings) -> DailySpend:
    """The periods must be dated. Missing is not zero: such a day is put at the rate of those around it."""
    if not results.periods:
        return DailySpend(0, np.zeros(0), np.zeros(0), np.ones(WEEK), settings.day_weights)
    days = Period(results.periods[0].first, max(period.last for period in results.periods))
    spend, reported = _by_account(results, settings, days)
    missing = _missing(reported)
    weights = weights_of(settings.day_weights, days)
    complete = np.where(missing.any(1), np.nan, spend.sum(1) / weights)
    weekdays = np.roll(_seasonal_indices(complete), days.last + 1)
    profile = weekdays[_ordinals(days) % WEEK] * weights
    estimated = np.zeros(days.length)
    for account in np.flatnonzero(missing.any(0)):
        gaps, known = np.flatnonzero(missing[:, account]), np.flatnonzero(reported[:, account])
        estimated[gaps] += profile[gaps] * _rate_around(gaps, known, spend[:, account], profile)
    return DailySpend(days.first, spend.sum(1) + estimated, estimated, weekdays, settings.day_weights)


def _ordinals(period: Period) -> Ints:
    return np.arange(period.first, period.last + 1)


def _by_account(results: Results, settings: Settings, days: Period) -> tuple[Floats, Flags]:
    """Days × ad accounts, as each has files of its own. A longer period is spread evenly over its days."""
    places: dict[tuple[str, str], int] = {}
    accounts = [
        places.setdefault((ad.channel, ad.account_id or ad.account), len(places)) for ad in results.ads
    ]
    cells = results.period_index * len(places) + np.array(accounts)[results.ad_index]
    cost = results.column(settings.goal.cost)
    shape = (len(results.periods), len(places))
    sums, counts = (
        np.bincount(cells, each, shape[0] * shape[1]).reshape(shape)
        for each in (np.nan_to_num(cost), ~np.isnan(cost))
    )
    spend, reported = np.zeros((days.length, len(places))), np.zeros((days.length, len(places)), bool)
    for period, used, listed in zip(results.periods, sums, counts > 0, strict=True):
        covered = slice(period.first - days.first, period.last - days.first + 1)
        spend[covered] += used / period.length
        reported[covered] |= listed
    return spend, reported


def _missing(reported: Flags) -> Flags:
    """Days × accounts without results, but for a weekday on which an account never runs, and a long pause."""
    day = np.arange(len(reported))[:, None]
    before = np.maximum.accumulate(np.where(reported, day, -1))
    after = np.minimum.accumulate(np.where(reported, day, len(day))[::-1])[::-1]
    is_short = after - before <= CHANNEL_STOPPED_AFTER
    is_everywhere = ~reported.any(1, keepdims=True) & (after < len(day))
    ever_runs = np.array([reported[weekday::WEEK].any(0) for weekday in range(WEEK)])
    # Two whole weeks of the same days off are a schedule. Fewer, or nearly all days off, are gaps.
    has_schedule = reported.sum(0) >= 2 * np.maximum(ever_runs.sum(0), 4)
    is_day_off = (has_schedule & ~ever_runs)[day[:, 0] % WEEK]
    return ~reported & (before >= 0) & (is_short | is_everywhere) & ~is_day_off


def _seasonal_indices(amounts: Floats) -> Floats:
    """For the latest seven days: each weekday's ratio to its week's mean, shrunk by how much it scatters.

    The shrinkage is James and Stein's, so noise alone gives a flat week. Days that are NaN do not count.
    """
    weeks = min(len(amounts) // WEEK, PATTERN_WEEKS)
    table = amounts[len(amounts) - weeks * WEEK :].reshape(weeks, WEEK)
    table = table[table.sum(1) > 0]
    if len(table) < 2:
        return np.ones(WEEK)
    ratios = table / table.mean(1, keepdims=True)
    indices = ratios.mean(0)
    noise = ratios.var(0, ddof=1).mean() / len(ratios)
    indices = 1 + (indices - 1) * max(1 - noise / max(indices.var(), 1e-12), 0)
    indices = np.maximum(indices, LEAST_WEEKDAY)
    return indices / np.median(indices[indices > LEAST_WEEKDAY])


def _rate_around(gaps: Ints, known: Ints, spend: Floats, profile: Floats) -> Floats:
    """For each of `gaps`: the spend for each unit of the profile, in the known week on either side."""
    place = known.searchsorted(gaps)
    start, stop = np.maximum(place - WEEK, 0), np.minimum(place + WEEK, len(known))
    used, due = (np.append(0, each[known].cumsum()) for each in (spend, profile))
    return (used[stop] - used[start]) / (due[stop] - due[start])
