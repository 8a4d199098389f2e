"""Spend so far against the budget, and where it will end at the present rate."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date

import numpy as np
from scipy.special import stdtrit

from app.planner.amounts import funding_of, rounded
from app.planner.calendar import WEEK
from app.planner.pacing import DailySpend, daily_spend, window_on
from app.planner.rows import rows_at
from app.records.ads import Ad, Budget, BudgetHolder, Delivery, Level, Status, holders_of, level_of
from app.records.arrays import Floats, Ints
from app.records.plans import Range
from app.records.reports import PaceStatus, Pacing
from app.records.results import History, Period, Results
from app.records.settings import Settings

DECAY = 0.7  # of a day's weight in the present rate, for each day of its age
SMOOTHING: Floats = np.float64(DECAY) ** np.arange(2 * WEEK)
BACKTEST_DAYS = 90
LONGEST_BACKTEST = 2 * WEEK  # days ahead; longer forecasts leave too few errors to measure
# Student's t, since neighbouring errors overlap, and a quarter holds only about four independent ones.
RANGE_SCORE = float(stdtrit(4, 0.9))
# The error on the log scale that is assumed of a new account, and the days of its own that this is worth.
PRIOR_ERROR, PRIOR_DAYS = 0.2, 7
LARGEST_ERROR = 0.7  # a pause or a launch counts as no more than a doubling
MOST_POINTS = 400
# Parts of the budget. Overspending costs a client's trust, so it is called sooner.
OVER_BY, UNDER_BY, SURELY_UNDER_BY = 0.05, 0.1, 0.05


@dataclass(frozen=True)
class PacingDay:
    """Running totals, at the end of the day."""

    date: date
    due: float | None  # None without a budget
    spent: float | None  # None after the latest results
    projected: Range | None  # None before the latest results, and without any


def pacing_on(day: int, history: History, settings: Settings) -> tuple[Pacing, list[PacingDay]] | None:
    """The pacing of this day's month, or of a total budget. None if the campaign does not run then.

    With it comes each day of the period or, in a long one, evenly spaced days.
    """
    spend = daily_spend(history, settings)
    window = window_on(day, spend, settings)
    period, is_stated = window.period, not settings.budget_is_guessed
    if period.length < 1:
        return None
    profile = spend.profile(period)
    due = (window.budget * profile.cumsum() / profile.sum()).tolist()
    gone = int(np.clip(spend.days.last - period.first + 1, 0, period.length))
    known = spend.amounts[spend.within(period)]
    spent, so_far = np.append(np.zeros(gone - len(known)), known).cumsum().tolist(), float(known.sum())
    projected: dict[int, Range] = {}
    if len(spend.amounts):
        rate, error = _present_rate(spend, period.length - gone)
        coming = np.arange(period.first + gone, period.last + 1)
        ahead = (_rates_ahead(rate, coming, history.results, spend, settings) * profile[gone:]).cumsum()
        totals = so_far + np.outer(np.append(0, ahead), np.exp([0, -error, error]))
        projected = {at: Range(*each) for at, each in enumerate(totals.tolist(), gone - 1)}
    end, has_started = projected.get(period.length - 1), period.first <= spend.days.last + 1
    status = _status(end, window.budget) if end and has_started else PaceStatus.NOT_STARTED
    pacing = Pacing(
        period=period,
        status=status if is_stated else PaceStatus.NO_BUDGET,
        budget=rounded(window.budget, settings) if is_stated else None,
        carried_over=rounded(window.carried_over, settings),
        spent=rounded(so_far, settings),
        estimated=rounded(spend.estimated[spend.within(period)].sum(), settings),
        due=rounded(due[gone - 1] if gone else 0, settings) if is_stated else None,
        days_left=period.length - gone,
        projected=end,
    )
    if has_started and pacing.runs_out_in is not None:
        pacing = replace(pacing, status=PaceStatus.OVER)

    def totals_on(at: int) -> PacingDay:
        on = date.fromordinal(period.first + at)
        return PacingDay(
            on, due[at] if is_stated else None, spent[at] if at < gone else None, projected.get(at)
        )

    shown = np.union1d(np.linspace(0, period.length - 1, MOST_POINTS).astype(int), max(gone - 1, 0))
    return pacing, list(map(totals_on, shown.tolist()))


def _present_rate(spend: DailySpend, horizon: int) -> tuple[float, float]:
    """The spend for each unit of the profile, by exponential smoothing, and half of its 80% range in logs.

    The range comes from a backtest: the errors of the same forecast on the account's recent days.
    """
    days = Period(max(spend.first, spend.days.last - BACKTEST_DAYS + 1), spend.days.last)
    amounts, profile = spend.amounts[spend.within(days)], spend.profile(days)
    rates = _smoothed(amounts, SMOOTHING) / _smoothed(profile, SMOOTHING)
    ahead = np.ones(np.clip(horizon, 1, LONGEST_BACKTEST))
    actual = _smoothed(amounts, ahead)[len(ahead) :]
    forecast = rates[: len(actual)] * _smoothed(profile, ahead)[len(ahead) :]
    ran = (actual > 0) & (forecast > 0)
    errors = np.log(actual[ran] / forecast[ran]).clip(-LARGEST_ERROR, LARGEST_ERROR)
    variance = (errors @ errors + PRIOR_DAYS * PRIOR_ERROR**2) / (len(errors) + PRIOR_DAYS)
    return float(rates[-1]), float(RANGE_SCORE * np.sqrt(variance))


def _rates_ahead(rate: float, days: Ints, results: Results, spend: DailySpend, settings: Settings) -> Floats:
    """For each coming day, the present rate without the budgets that are off or have ended."""
    last_days = np.array(list(map(_last_day, results.ads, holders_of(results.ads, results.holders))))
    first, last = results.bounds()
    cost, age = np.nan_to_num(results.column(settings.goal.cost)), spend.known_until[results.ad_index] - last
    smoothed, latest = (
        np.bincount(results.ad_index, part, len(results.ads)).astype(float)
        for part in (cost * DECAY**age, cost * (age == 0) / (last - first + 1))
    )
    order = np.argsort(last_days)
    stopped = last_days[order].searchsorted(days)
    smoothed_left, latest_left = (
        np.append(each[order][::-1].cumsum()[::-1], 0)[stopped] for each in (smoothed, latest)
    )
    # What has taken the place of a stopped ad is still light in the smoothing, but the latest day shows it.
    replaced = latest_left / spend.profile(Period(spend.days.last, spend.days.last))[0]
    rates = np.maximum(np.minimum(replaced, rate), rate * smoothed_left / (smoothed.sum() or 1))
    if not any(_is_set_since(holder.budgets, spend) for holder in results.holders):
        return rates
    # A row can spend no more than a budget that was set since the results, and the others keep their rates.
    by_ad, runs = rate * smoothed / (smoothed.sum() or 1), last_days[:, None] >= days
    rows, most = rows_at(results.ads, settings.level, results.holders), np.zeros(len(days))
    for row, funding in zip(rows, funding_of(results, rows, settings), strict=True):
        is_new, ads = _is_set_since(funding.budgets, spend), list(row.members)
        most += runs[ads].any(0) * (float(funding.budgets[-1].amount) if is_new else by_ad[ads].sum())
    return np.minimum(rates, most)


def _is_set_since(budgets: Sequence[Budget], spend: DailySpend) -> bool:
    return bool(budgets) and budgets[-1].last > spend.days.last


def _last_day(ad: Ad, holder: BudgetHolder | None) -> float:
    """Find an ad's last day of spend. One that is off inside a larger budget leaves its money to others."""
    is_shared_out = holder is not None and level_of(ad) is Level.AD and holder.level is not Level.AD
    said = {holder and holder.delivery, None if is_shared_out else ad.delivery}
    if said & {Delivery.PAUSED, Delivery.ENDED} and ad.status is not Status.RUNNING:
        return -np.inf
    return holder.ends_on if holder and holder.ends_on else np.inf


def _smoothed(values: Floats, weights: Floats) -> Floats:
    """For each day, the weighted sum of it and the days before."""
    return np.convolve(values, weights)[: len(values)]


def _status(end: Range, budget: float) -> PaceStatus:
    if end.estimate > (1 + OVER_BY) * budget:
        return PaceStatus.OVER
    leeway = SURELY_UNDER_BY if end.high < budget else UNDER_BY
    return PaceStatus.UNDER if end.estimate < (1 - leeway) * budget else PaceStatus.ON_PACE
