"""The period to plan for, and its budget. Time comes from the results, never from the clock.

A monthly or total budget gives one steady daily amount, at which the account's weekday pattern would use
what is left. A budget that followed the pattern itself would need changing every day.
"""

from calendar import monthrange
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from math import ceil

import numpy as np

from app import formats
from app.planner.activity import CHANNEL_STOPPED_AFTER
from app.planner.amounts import Funding, from_units, rounded
from app.planner.calendar import WEEK, gaps, weights_of
from app.planner.observing import Observed
from app.planner.phrases import exactly, roughly
from app.records.ads import BudgetKind
from app.records.arrays import Flags, Floats, Ints, numbered
from app.records.messages import Text, count, say
from app.records.plans import PlanRow
from app.records.results import History, Period
from app.records.settings import Cadence, Event, MonthBudget, Monthly, Settings

PATTERN_WEEKS = 8
FAR_BEHIND = 14  # days
KEPT_MONTHS = 120
LEAST_WEEKDAY = 0.02  # of the median one, so that any run of days has some weight
STEADY_WITHIN = 0.05  # a smaller correction waits until it has grown
SHORTFALL = 0.01  # of the whole budget: leaving this unspent is better than a jump on the last days
MOST_CATCH_UP = 2  # times a month's usual day: what is left beyond that would be spent badly
LEAST_DELIVERY = 0.8  # more headroom than this would only go to rows that cannot spend it either
UNSEEN_START = 0.1  # of a lifetime budget


@dataclass(frozen=True, eq=False)
class DailySpend:
    """Each day's spend, from the first results to the latest. For a goal in trials, spend is trials."""

    first: int  # an ordinal; 0 without results
    amounts: Floats  # days, estimates included
    estimated: Floats  # days: the part that stands in for missing results
    weekdays: Floats  # by ordinal modulo 7: the usual spend, as a multiple of the median weekday's
    events: tuple[Event, ...]
    known_until: Ints  # ads: the latest day, or the last with results if their account is estimated since

    @property
    def days(self) -> Period:
        return Period(self.first, self.first + len(self.amounts) - 1)

    def within(self, period: Period) -> slice:
        return slice(max(period.first - self.first, 0), max(period.last - self.first + 1, 0))

    def total(self, period: Period) -> float:
        return float(self.amounts[self.within(period)].sum())

    def profile(self, period: Period) -> Floats:
        """For each day, the spend that is expected at a steady budget of one.

        An event's day spends its own budget, unless its weekday usually lacks the demand for that. So an
        event on days that already spend more does not count their pattern twice.
        """
        usual = self.weekdays[np.arange(period.first, period.last + 1) % WEEK]
        lifts = weights_of(self.events, period)
        return np.where(lifts == 1, usual, np.minimum(lifts, usual * np.maximum(lifts, 1)))


def daily_spend(history: History, settings: Settings) -> DailySpend:
    """Add up dated results by day. Missing is not zero: such a day is put at the rate of those around it."""
    results, events = history.results, settings.day_weights
    if not results.periods:
        return DailySpend(0, np.zeros(0), np.zeros(0), np.ones(WEEK), events, np.zeros(0, np.int64))
    days = Period(results.periods[0].first, max(period.last for period in results.periods))
    accounts = numbered((ad.channel, ad.account_id or ad.account) for ad in results.ads)
    # Each ad account has files of its own, so each is filled in by itself.
    own = (results.rows(accounts[results.ad_index] == each) for each in range(accounts.max() + 1))
    by_account = np.column_stack([each.by_day(settings.goal.cost, days) for each in own])
    spend, reported = np.nan_to_num(by_account), ~np.isnan(by_account)
    latest = days.length - 1 - reported[::-1].argmax(0)
    # An account that falls silent while it spends counts to the end of the month, or of a total's run.
    began = month_of(days.last).first
    if settings.budget_is_total:
        began = (settings.start_date or days.start).toordinal()
    was_spending = spend[latest, np.arange(len(latest))] > 0
    is_awaited = was_spending & (days.first + latest + CHANNEL_STOPPED_AFTER >= began)
    missing = _missing(reported, is_awaited) & ~_paused(history, days)[:, None]
    complete = np.where(missing.any(1), np.nan, spend.sum(1) / weights_of(events, days))
    weekdays = np.roll(_seasonal_indices(complete), days.last + 1)
    is_silent = (missing & (np.arange(days.length)[:, None] > latest)).any(0)
    known_until = np.where(is_silent, days.first + latest, days.last)[accounts]
    found = DailySpend(days.first, spend.sum(1), np.zeros(days.length), weekdays, events, known_until)
    profile = found.profile(days)
    for account in np.flatnonzero(missing.any(0)):
        lacking, known = np.flatnonzero(missing[:, account]), np.flatnonzero(reported[:, account])
        found.estimated[lacking] += profile[lacking] * _rate_around(
            lacking, known, spend[:, account], profile
        )
    return replace(found, amounts=found.amounts + found.estimated)


def _paused(history: History, days: Period) -> Flags:
    """Find the days without results inside one export. A platform writes no rows for a pause."""
    results, paused = history.results, np.zeros(days.length, bool)
    if all(ad.channel or ad.campaign or ad.group or ad.ad_id for ad in results.ads):
        ages = history.reported_ages or [days.length] * len(results.periods)
        age_at = dict(zip((period.last for period in results.periods), ages, strict=True))
        for gap in gaps(results.periods):
            paused[gap.first - days.first : gap.last - days.first + 1] = age_at[gap.first - 1] > gap.length
    return paused


def _missing(reported: Flags, is_awaited: Flags) -> Flags:
    """Find the days × accounts that lack results, leaving out an account's days off and its long pauses."""
    day = np.arange(len(reported))[:, None]
    before = np.maximum.accumulate(np.where(reported, day, -1))
    after = np.minimum.accumulate(np.where(reported, day, len(day))[::-1])[::-1]
    goes_on = (after - before <= CHANNEL_STOPPED_AFTER) | (is_awaited & (after == len(day)))
    is_everywhere = ~reported.any(1, keepdims=True) & (after < len(day))
    ever_runs = np.array([reported[weekday::WEEK].any(0) for weekday in range(WEEK)])
    # Two whole weeks of the same days off are a schedule. Fewer, or nearly all days off, are gaps.
    has_schedule = reported.sum(0) >= 2 * np.maximum(ever_runs.sum(0), 4)
    is_day_off = (has_schedule & ~ever_runs)[day[:, 0] % WEEK]
    return ~reported & (before >= 0) & (goes_on | is_everywhere) & ~is_day_off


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


def _rate_around(lacking: Ints, known: Ints, spend: Floats, profile: Floats) -> Floats:
    """For each day in `lacking`: the spend for each unit of the profile, in the known week on either side."""
    place = known.searchsorted(lacking)
    start, stop = np.maximum(place - WEEK, 0), np.minimum(place + WEEK, len(known))
    used, due = (np.append(0, each[known].cumsum()) for each in (spend, profile))
    return (used[stop] - used[start]) / (due[stop] - due[start])


@dataclass(frozen=True)
class Window:
    period: Period
    budget: float  # with what was carried over
    carried_over: float = 0.0  # below zero where the months before overspent


def month_of(day: int) -> Period:
    start = date.fromordinal(day).replace(day=1)
    return Period.of_days(start, start.replace(day=monthrange(start.year, start.month)[1]))


def months_in(period: Period) -> list[Period]:
    months, day = [], period.first
    while day <= period.last:
        months.append(month_of(day))
        day = months[-1].last + 1
    return months


def window_on(day: int, spend: DailySpend, settings: Settings) -> Window:
    """The month or the run that holds this day, with its budget. The months before it must be over."""
    if settings.budget_is_total and settings.end_date:
        first = settings.start_date.toordinal() if settings.start_date else spend.first or day
        return Window(Period(first, settings.end_date.toordinal()), float(settings.budget))
    window = month_window(month_of(day), spend.first or day, settings)
    since = settings.monthly.carry_over_from if settings.monthly else None
    if since is None or not spend.first:
        return window
    earlier = months_in(Period(max(since.toordinal(), spend.first), month_of(day).first - 1))
    closed = [month_window(month, spend.first, settings) for month in earlier]
    carried_over = sum(each.budget - spend.total(each.period) for each in closed)
    return Window(window.period, window.budget + carried_over, carried_over)


def month_window(month: Period, first_day: int, settings: Settings) -> Window:
    """A month's days and budget. One in which the campaign starts or ends gets its part of the amount."""
    first = max(month.first, first_day, (settings.start_date or date.min).toordinal())
    days = Period(first, max(min(month.last, (settings.end_date or date.max).toordinal()), first - 1))
    if settings.monthly is None:
        daily = float(settings.budget) / (WEEK if settings.cadence is Cadence.WEEK else 1)
        return Window(days, daily * weights_of(settings.day_weights, days).sum())
    own = [each.amount for each in settings.monthly.months if each.month == month.start and days.length]
    return Window(days, float(own[0] if own else settings.budget * days.length / month.length))


def had_budget(month: date, settings: Settings, planned: Mapping[date, Settings] | None) -> bool:
    """Whether these settings say what a month had. A budget that was typed later says nothing of it.

    `planned` has the settings that each month was last planned with. Without it, these always held.
    """
    monthly = settings.monthly or Monthly()
    is_named = any(each.month == month for each in monthly.months)
    if planned is None or is_named or (monthly.carry_over_from or date.max) <= month:
        return not settings.budget_is_guessed
    then = planned.get(max((each for each in planned if each <= month), default=month))
    if then is None or then.budget_is_guessed or then.budget_is_total:
        return False
    return bool(then.monthly) == bool(settings.monthly)


def keep_past_months(
    old: Settings,
    new: Settings,
    periods: Sequence[Period],
    today: date,
    planned: Mapping[date, Settings] | None = None,
) -> Settings:
    """Give the past months the amounts that they had, unless `new` names another for one.

    For a campaign whose results are far behind the calendar, this month is the one that it plans for.
    """
    if old.budget_is_total or not (new.monthly and periods and periods[0].dated):
        return new
    first, following = periods[0].first, max(period.last for period in periods) + 1
    now = following if today.toordinal() - following > FAR_BEHIND else today.toordinal()
    months = months_in(Period(first, month_of(now).first - 1))[-KEPT_MONTHS:]
    if old.monthly and old.budget == new.budget:  # the other months go on having the usual amount
        months = [month for month in months if any(each.month == month.start for each in old.monthly.months)]
    past = {
        month.start: rounded(month_window(month, first, old).budget, old)
        for month in months
        if had_budget(month.start, old, planned)
    }
    return _with_months(new, past | {each.month: each.amount for each in new.monthly.months})


def with_month_budget(settings: Settings, month: date, amount: Decimal) -> Settings:
    """Set one month's amount. A daily or weekly budget becomes a monthly one of that amount."""
    if not settings.monthly:
        return _with_months(replace(settings, budget=amount), {month: amount})
    own = {each.month: each.amount for each in settings.monthly.months}
    return _with_months(settings, own | {month: amount})


def _with_months(settings: Settings, amounts: dict[date, Decimal]) -> Settings:
    months = tuple(MonthBudget(month, amount) for month, amount in sorted(amounts.items()))
    return replace(settings, monthly=replace(settings.monthly or Monthly(), months=months))


@dataclass(frozen=True)
class Pace:
    period: Period
    budget: Decimal
    periods_left: int | None = None  # the planned one included
    note: Text = ""  # how a monthly or total budget gave this period's
    problem: Text = ""  # why there is nothing to split
    alerts: tuple[Text, ...] = ()


def pace_of(observed: Observed, settings: Settings, first_period: Period | None = None) -> Pace:
    """The period after the latest, or `first_period` if there are no results yet, and its budget."""
    period = first_period or Period.numbered(1)
    if observed.periods:
        latest = observed.periods[-1]
        period = Period(latest.last + 1, latest.last + observed.span, latest.dated)
    if not period.dated:
        return Pace(period, rounded(float(settings.budget), settings))
    wait = max((settings.start_date or date.min).toordinal() - period.first, 0)
    period, periods_left = Period(period.first + wait, period.last + wait), None
    if settings.end_date:
        days_left = settings.end_date.toordinal() - period.first + 1
        if days_left < 1:
            ended = say("pacing.ended", end=formats.day(settings.end_date, year=True))
            return Pace(period, Decimal(0), problem=ended)
        period = replace(period, last=min(period.last, settings.end_date.toordinal()))
        periods_left = ceil(days_left / observed.span)
    if settings.monthly or settings.budget_is_total:
        return replace(_spread(period, observed, settings), periods_left=periods_left)
    part = weights_of(settings.day_weights, period).sum() / max(observed.span, period.length)
    whole = float(settings.budget) * part
    budget = rounded(max(whole - _saved_by_test(observed, period, settings), whole / 2), settings)
    return Pace(period, max(budget, from_units(1, settings)), periods_left)


def _saved_by_test(observed: Observed, days: Period, settings: Settings) -> float:
    """What a holdout test leaves unspent in those days. To give it to other rows would blur the test."""
    if not settings.holdouts:
        return 0.0
    test = settings.holdouts[-1]
    days_off = sum(test.is_off(date.fromordinal(day)) for day in range(days.first, days.last + 1))
    return days_off * float(np.nansum(observed.amounts_in(test)))


def _spread(period: Period, observed: Observed, settings: Settings) -> Pace:
    """The period's part of what is left of a monthly or total budget."""
    spend, previous = daily_spend(observed.history, settings), observed.previous
    window = window_on(period.first, spend, settings)
    saved = _saved_by_test(observed, replace(window.period, last=period.first - 1), settings)
    windows = [replace(window, budget=window.budget - saved)]
    if settings.monthly:  # a week may reach into the next month
        windows += [month_window(month, period.first, settings) for month in months_in(period)[1:]]
    left, days_left = window.budget - spend.total(window.period), window.period.last - period.first + 1
    needed = sum(_part_for(period, each, spend, _delivery(observed, spend), settings) for each in windows)
    if needed:  # a row that ends early needs nothing for the days after, so the others need not make room
        days = observed.ends - period.first + 1
        is_ending = observed.active & (days > 0) & (days < days_left)
        freed = float(observed.now[is_ending] @ (1 - days[is_ending] / days_left))
        needed = min(needed + freed * period.length / observed.span, max(needed, left))
    needed = max(needed - _saved_by_test(observed, period, settings), needed / 2)
    if previous and previous.settings == settings:
        slight, harmless = STEADY_WITHIN * needed, SHORTFALL * window.budget * period.length / days_left
        if -slight <= needed - float(previous.budget) <= max(slight, harmless):
            needed = min(float(previous.budget), max(left, needed))

    budget, alerts = rounded(needed, settings), tuple(_gap_alerts(spend, window.period, settings))
    kind = "month" if settings.monthly else "total"
    whole = exactly(rounded(window.budget, settings), settings)
    end, shown = formats.day(window.period.end, year=True), exactly(rounded(max(left, 0), settings), settings)
    if budget <= 0:
        return Pace(
            period, Decimal(0), problem=say(f"pacing.{kind}_used_up", budget=whole, end=end), alerts=alerts
        )
    note = say(f"pacing.{kind}_left", left=shown, days=count(days_left, "day"), budget=whole, end=end)
    return Pace(period, budget, note=note, alerts=alerts)


def _part_for(
    period: Period, window: Window, spend: DailySpend, delivery: float, settings: Settings
) -> float:
    """The budget for those of the period's days that lie in the window."""
    left = window.budget - spend.total(window.period)
    rest = replace(window.period, first=max(period.first, window.period.first))
    daily = left / spend.profile(rest).sum()
    if settings.monthly:
        daily = min(daily, MOST_CATCH_UP * window.budget / spend.profile(window.period).sum())
    days = weights_of(settings.day_weights, replace(rest, last=min(period.last, rest.last))).sum()
    return max(float(min(daily * days / delivery, left)), 0.0)


def _delivery(observed: Observed, spend: DailySpend) -> float:
    """The part of their budgets that the rows spent in the last week, beyond what the weekdays explain."""
    budgets = observed.observations.budgets
    if budgets is None:
        return 1.0
    recent = [period for period in observed.periods[-WEEK:] if period.last > spend.days.last - WEEK]
    budgets, used = budgets[-len(recent) :], observed.observations.exposure[-len(recent) :]
    weekdays = [spend.weekdays[np.arange(each.first, each.last + 1) % WEEK].mean() for each in recent]
    expected = np.where(np.isnan(budgets), used, budgets * np.array(weekdays)[:, None]).sum()
    return float(np.clip(used.sum() / expected, LEAST_DELIVERY, 1)) if expected else 1.0


def _gap_alerts(spend: DailySpend, window: Period, settings: Settings) -> Iterator[Text]:
    counted = spend.within(window)
    if days := (np.flatnonzero(spend.estimated[counted]) + spend.first + counted.start).tolist():
        amount = roughly(rounded(spend.estimated[counted].sum(), settings), settings)
        yield say(
            "alert.gap",
            days=count(len(days), "day"),
            period=formats.period(Period(days[0], days[-1])),
            amount=amount,
        )


def lifetime_amount(
    row: PlanRow, funding: Funding, spend: Floats, period: Period, settings: Settings
) -> Decimal | None:
    """The lifetime budget at which a row spends its amount until its end. `spend` is by period."""
    holder = funding.own
    if row.holds or not (holder and holder.kind is BudgetKind.LIFETIME and holder.amount):
        return None
    end = holder.ends_on or (settings.end_date or date.min).toordinal()
    if not (settings.goal.is_money and period.dated and row.amount and end >= period.first):
        return None
    periods_left, total = (end - period.first + 1) / period.length, float(holder.amount * funding.rate)
    spent, implied = float(spend.sum()), total - float(row.now) * periods_left
    # It may have spent before the first results. Its pace then shows how much.
    if spend[:1].any() and implied - spent > UNSEEN_START * total:
        spent = implied
    needed = Decimal(ceil((spent + float(row.amount) * periods_left) / float(funding.rate)))
    # A row that is behind its pace may rise within the total that it has.
    return max(needed, holder.amount) if row.change > 0 else min(needed, holder.amount)
