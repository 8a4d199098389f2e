"""What each row was observed to do lately, with nothing estimated."""

from itertools import repeat
from math import isnan
from typing import NamedTuple

import numpy as np

from app.planner.activity import WEEK
from app.planner.estimates import Estimates, SpendResponse
from app.planner.sums import results_in, summed
from app.records.arrays import Flags, Floats
from app.records.messages import Figure, Text, count, say
from app.records.plans import Recent
from app.records.results import METRICS, Period
from app.records.settings import Settings

SERIES_PERIODS = 28
WINDOWS = (WEEK, 2 * WEEK, 4 * WEEK)  # a plan quotes the shortest in which the rows have enough successes
ENOUGH_SUCCESSES = 15  # for each row, on average: its rate is then good to about a quarter
SURPRISING = 4  # successes: with so many to expect, none at all is a 1 in 50 event
SEVERAL = 2
SEEN_PERIODS = 90
UNDERSPENDING = 0.85  # of its budget
# A row that spent this part of its amount in each of so many periods does not miss one by chance.
STEADY_PART, STEADY_RUN = 0.3, 5


class Record(NamedTuple):
    """A row's results in the time that its reason quotes, without broken tracking."""

    when: Text
    used: float
    successes: float
    overall: float | None  # the rate of all rows in that time; None if there are no others, or no successes
    dry_spell: Figure | None  # how long it has had no successes, if that is surprisingly long


def records_of(estimates: Estimates, settings: Settings) -> list[Record | None]:
    """For each row. Small steps go by recent results, and the other methods by all."""
    if not estimates.finished:
        return [None] * len(estimates.now)
    inside, period = _lately(estimates) if settings.takes_small_steps else _last(estimates, np.inf)
    used, successes = estimates.sound.exposure[inside].sum(0), estimates.sound.successes[inside].sum(0)
    overall = float(successes.sum() / used.sum()) if np.count_nonzero(used) > 1 and successes.any() else None
    unit = "day" if period.dated else "period"
    length = count(period.length, unit)
    lately = say("seen.lately" if inside[-1] else "seen.lately_judged", length=length)
    when = say("seen.so_far") if inside.all() else lately
    set_aside = estimates.set_aside[: estimates.finished][inside] != 0
    whens = [say("seen.while_sound", when=when) if gaps.any() else when for gaps in set_aside.T]
    dry_spells = _dry_spells(estimates, successes / np.where(used > 0, used, np.inf), unit)
    records = map(Record, whens, used.tolist(), successes.tolist(), repeat(overall), dry_spells)
    return [record if tested else None for record, tested in zip(records, estimates.tested, strict=True)]


def recent_period(estimates: Estimates) -> Period | None:
    return _lately(estimates)[1] if estimates.finished else None


def series_periods(estimates: Estimates) -> tuple[Period, ...]:
    return estimates.observed.periods[: estimates.finished][-SERIES_PERIODS:]


def recents_of(estimates: Estimates, settings: Settings) -> list[Recent | None]:
    """For each row, as reported, and with the rate that its reason quotes where that is another."""
    observed, sound = estimates.observed, estimates.sound
    if not estimates.finished:
        return [None] * len(observed.rows)
    days, lately = _lately(estimates)
    results = results_in(estimates.results, lately)
    sums = summed(results, settings, observed.row_of_ad[results.ad_index], len(observed.rows))
    names = [*map(str, METRICS), *(each.noun for each in results.outcomes)]
    series = observed.observations.during(slice(estimates.finished)).during(slice(-SERIES_PERIODS, None))
    used, successes = (each.T.round(2).tolist() for each in (series.exposure, series.successes))
    has_gaps = np.count_nonzero(estimates.set_aside[: estimates.finished][days], axis=0)
    sound_used, sound_won = sound.exposure[days].sum(0), sound.successes[days].sum(0)
    return [
        Recent(
            {name: total for name, total in zip(names, totals, strict=True) if not isnan(total)},
            tuple(used[row]),
            tuple(successes[row]),
            float(sound_won[row] / sound_used[row]) if has_gaps[row] and sound_used[row] else None,
        )
        for row, totals in enumerate(sums.values.round(2).tolist())
    ]


def usual_spend(estimates: Estimates) -> Floats:
    """Rows: what each spent lately, on average over the days that it ran, for the planned period."""
    if not estimates.finished:
        return np.zeros(len(estimates.now))
    inside, _ = _last(estimates, WEEK)
    spend = estimates.evidence.exposure[: estimates.finished][inside]
    lengths, budgets = _lengths(estimates)[: estimates.finished][inside], estimates.evidence.budgets
    if budgets is not None:  # what it spent under a smaller budget says little about the present one
        daily = budgets[: estimates.finished][inside] / lengths[:, None]
        spend = np.where(daily < UNDERSPENDING * estimates.now / estimates.pace.period.length, 0, spend)
    days = lengths @ (spend > 0)
    return spend.sum(0) / np.maximum(days, 1) * estimates.pace.period.length


def underspends(estimates: Estimates) -> Flags:
    """Rows: whether demand keeps each well below its budget. Low spend alone may only mean a new budget."""
    spends, response = usual_spend(estimates), estimates.response
    is_held = isinstance(response, SpendResponse) and response.model.held
    return estimates.observed.is_set & (spends > 0) & (spends < UNDERSPENDING * estimates.now) & is_held


def long_dry(estimates: Estimates) -> Flags:
    """Rows: those with no success in four weeks, on spend that brought the others several."""
    if not estimates.finished:
        return np.zeros(len(estimates.now), bool)
    inside, _ = _last(estimates, WINDOWS[-1])
    used, successes = estimates.sound.exposure[inside].sum(0), estimates.sound.successes[inside].sum(0)
    return (successes == 0) & (used * successes.sum() > SEVERAL * estimates.one_success * used.sum())


def most_seen(estimates: Estimates) -> Floats:
    """Rows: the most that each has lately used, for as long as the planned period."""
    used = estimates.observed.observations.exposure[-SEEN_PERIODS:]
    a_day = used / _lengths(estimates)[-SEEN_PERIODS:, None]
    return a_day.max(axis=0, initial=0) * estimates.pace.period.length


def _lengths(estimates: Estimates) -> Floats:
    return np.array([period.length for period in estimates.observed.periods], float)


def _dry_spells(estimates: Estimates, rates: Floats, unit: str) -> list[Figure | None]:
    latest = slice(max(estimates.judged - SERIES_PERIODS, 0), estimates.judged)
    sound = estimates.sound.during(latest)
    is_dry = np.logical_and.accumulate(sound.successes[::-1] == 0)[::-1] & (sound.exposure > 0)
    lengths = _lengths(estimates)[latest] @ is_dry
    surprising = (sound.exposure * is_dry).sum(axis=0) * rates > SURPRISING * estimates.one_success
    return [count(length, unit) if odd else None for length, odd in zip(lengths, surprising, strict=True)]


def _lately(estimates: Estimates) -> tuple[Flags, Period]:
    enough = ENOUGH_SUCCESSES * estimates.one_success * estimates.observed.competing.sum()
    successes = estimates.sound.successes.sum(axis=1)
    windows = [_last(estimates, days) for days in WINDOWS]
    return next((window for window in windows if successes[window[0]].sum() >= enough), windows[-1])


def _last(estimates: Estimates, days: float) -> tuple[Flags, Period]:
    """Which of the finished periods end in the last so many judged days, and the time that those cover."""
    periods = estimates.observed.periods[: estimates.finished]
    end = periods[estimates.judged - 1].last
    inside = np.array([end - days < period.last <= end for period in periods])
    return inside, Period(periods[inside.argmax()].first, end, periods[-1].dated)


def newly_idle(estimates: Estimates) -> Flags:
    """Rows that have missed the last period: too soon to take their budget, but they may have finished."""
    observed, spend = estimates.observed, estimates.evidence.spend
    if spend is None or len(spend) <= STEADY_RUN or estimates.finished < len(spend):
        return np.zeros(len(observed.rows), bool)
    ran = observed.activity.delivering & (observed.activity.idle == 0)
    still_runs = np.bincount(observed.row_of_ad, ran, spend.shape[1]) > 0
    steady = spend[-STEADY_RUN - 1 : -1].min(axis=0) > STEADY_PART * observed.now
    return observed.active & (observed.now > 0) & steady & ~still_runs
