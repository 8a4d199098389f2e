"""Which ads are running, which have stopped, and what each used of the budget lately.

Results arrive one ad account at a time, so each ad is judged against its own account's latest.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from app.planner.amounts import LONG_BREAK, Amounts
from app.planner.calendar import WEEK
from app.planner.rows import ad_key
from app.records.ads import Ad, BudgetHolder, Delivery, Status, account_key, holders_of
from app.records.arrays import Flags, Floats, Ints, highest_by, numbered
from app.records.plans import Plan
from app.records.results import Metric, Results, ends_of
from app.records.settings import Goal

# Days or numbered periods. Ads often miss one without anyone having stopped them, but seldom two.
STOPPED_AFTER = 2
# Days or numbered periods. Until then a channel's file is taken to be late, not its ads to have stopped.
CHANNEL_STOPPED_AFTER = 15
UNFINISHED = 0.5  # of the least that an account used on any day of the week before
# Of an even share. Nobody sets a budget this small, so an ad that was cut to less was given nothing.
NEXT_TO_NOTHING = 0.1
NEVER = np.iinfo(np.int32).min


class State(Enum):
    """Whether an ad may be given budget and, if not, why. A row has the first of its ads' states."""

    ACTIVE = auto()
    PAUSED = auto()  # by the user, here
    OFF = auto()  # on the platform
    STOPPED = auto()  # as its results show
    ENDED = auto()  # on the platform
    NEVER_RAN = auto()


@dataclass(frozen=True, eq=False)
class Activity:
    """Whether each ad runs, and what it used. Time is in days, or in numbered periods."""

    states: tuple[State, ...]
    delivering: Flags  # whether it runs on the platform, whatever the user wants of it
    now: Floats  # what it lately used in a planned period, if it is delivering
    idle: Ints  # from its last delivery to its account's latest results; 0 if it never ran
    lag: Ints  # from its account's latest results to the campaign's
    is_irregular: Flags  # its latest days say little of what it has: it rests each week, is late, or is back
    end: int  # the last day on which anything ran
    is_all_off: bool  # on the platform, which is then ignored: there would be nothing to plan


def activity_of(
    results: Results, row_of_ad: Ints, amounts: Amounts, goal: Goal, span: int, previous: Plan | None
) -> Activity:
    """Judge each ad by its results, its platform's word and its row's record. A period has `span` days."""
    ads, holders = results.ads, holders_of(results.ads, results.holders)
    account = numbered(map(account_key, ads))
    ends = results.bounds()[1]
    delivered = _delivered(results, goal)
    last_listed = _latest(results.ad_index, ends, len(ads))
    last_ran = _latest(results.ad_index[delivered], ends[delivered], len(ads))
    ran = last_ran > NEVER
    # Periods in which nothing at all ran say nothing about which ads have stopped.
    end = last_ran.max() if ran.any() else ends.max(initial=NEVER)
    account_end = np.minimum(_latest(account, last_listed, len(ads))[account], end)
    lag = np.where(account_end > NEVER, end - account_end, 0)
    used = _used_by_day(results, results.column(goal.cost), account, account_end, max(span, 3 * WEEK))
    if goal.is_money and (unfinished := _unfinished_days(used, account)).any():
        account_end = account_end - unfinished
        used = _used_by_day(results, results.column(goal.cost), account, account_end, used.shape[1])
    idle = np.where(ran, np.maximum(account_end - last_ran, 0), 0)
    is_dated = bool(results.periods) and results.periods[0].dated
    rests = _rest_days(used, account_end) & is_dated
    missed = idle - (rests & (np.arange(WEEK) < idle[:, None])).sum(axis=1)

    # An ad runs only while its holder does, but a holder's running says nothing about one ad in it.
    said = [
        (holder if holder and holder.delivery.is_off else ad).delivery
        for ad, holder in zip(ads, holders, strict=True)
    ]
    is_off = np.array([each.is_off for each in said], bool)
    is_on = _is_funded(holders, row_of_ad, amounts, last_ran)
    is_on |= np.array([each is Delivery.ACTIVE for each in said], bool)
    alive = lag < max(CHANNEL_STOPPED_AFTER, STOPPED_AFTER * span + 1)
    resumed_on = np.array([(each and each.resumed_on) or NEVER for each in holders], np.int64)
    # An ad that the platform calls active may stay idle for a week.
    is_recent = np.minimum(idle, account_end + 1 - resumed_on) < max(WEEK, span)
    running = ran & alive & is_recent & (is_on | (missed < max(STOPPED_AFTER, span)))
    new = ~ran & ((last_listed == NEVER) | _announced(results, ends) | (not ran.any()))
    ended = np.array([each is Delivery.ENDED for each in said], bool)
    is_all_off = bool((running & ~ended).any() and is_off[running | new].all())
    if is_all_off:
        is_off &= ~running | ended
    delivering = (running | new) & ~is_off
    live = delivering | (alive & ~ended & _waiting(ads, delivering, account_end, previous))
    states = list(map(_state, ads, live.tolist(), ran.tolist(), said))

    # The record has the last word on rows that were set to nothing, or have just been given something.
    delivering &= (amounts.start != 0)[row_of_ad]
    has_active_ad = np.bincount(row_of_ad, [state is State.ACTIVE for state in states]) > 0
    for ad in np.flatnonzero((amounts.is_stepped & (amounts.now > 0) & ~has_active_ad)[row_of_ad]):
        if states[ad] in (State.STOPPED, State.NEVER_RAN):
            states[ad] = State.ACTIVE

    rests_weekly = (rests.sum(axis=1) > 0) & (span == 1) & goal.is_money
    window = max(span, WEEK) if goal.is_money else span
    now = _daily_mean(used[:, :window], rests & rests_weekly[:, None]) * span * delivering
    days, week = np.unique(ends[delivered]), max(span, WEEK)
    is_after_break = (np.diff(days)[days[1:] > end - week] > LONG_BREAK + week).any()
    is_irregular = rests_weekly | (lag > 0) | is_after_break
    return Activity(tuple(states), delivering, now, idle, lag, is_irregular, int(end), is_all_off)


def _is_funded(
    holders: Sequence[BudgetHolder | None], row_of_ad: Ints, amounts: Amounts, last_ran: Ints
) -> Flags:
    """The ads that a budget last paid for, if the record or the platform says that it is still live."""
    is_live = (amounts.is_current & (amounts.start > 0))[row_of_ad]
    is_live |= np.array([each and each.delivery is Delivery.ACTIVE for each in holders], bool)
    payer = numbered(id(holder) if holder else -row for holder, row in zip(holders, row_of_ad, strict=True))
    return is_live & (last_ran == _latest(payer, last_ran, len(holders))[payer])


def _daily_mean(used: Floats, rests: Flags) -> Floats:
    """What each ad used on a day that has results and is not one of its rest days."""
    counted = ~np.isnan(used)
    counted[:, :WEEK] &= ~rests[:, : used.shape[1]]
    return used.sum(axis=1, where=counted) / np.maximum(counted.sum(axis=1), 1)


def _state(ad: Ad, live: bool, ran: bool, delivery: Delivery) -> State:
    if ad.status is Status.PAUSED:
        return State.PAUSED
    if live or ad.status is Status.RUNNING:
        return State.ACTIVE
    unexplained = State.STOPPED if ran else State.NEVER_RAN
    return {Delivery.PAUSED: State.OFF, Delivery.ENDED: State.ENDED}.get(delivery, unexplained)


def _delivered(results: Results, goal: Goal) -> Flags:
    """Find the results in which the ad was shown. Successes beside a cost of zero may just be late ones."""
    signs = [results.column(metric) > 0 for metric in (Metric.IMPRESSIONS, Metric.CLICKS, Metric.SPEND)]
    return np.any([*signs, np.isnan(results.column(goal.cost)) & (results.column(goal.success) > 0)], axis=0)


def _latest(owner: Ints, ends: Ints, owners: int) -> Ints:
    return highest_by(owner, ends, owners, NEVER)


def _announced(results: Results, ends: Ints) -> Flags:
    """Find the new ads that a person listed with zeros, as opposed to idle ones that a platform lists."""
    if not results.periods or not results.periods[0].dated:
        return np.ones(len(results.ads), bool)
    first_listed = -_latest(results.ad_index, -ends, len(results.ads))
    bare = np.array([not (ad.ad_id or ad.group or ad.campaign) for ad in results.ads], bool)
    return bare & (first_listed == ends.max(initial=NEVER)) & (len(results.periods) > 1)


def _waiting(ads: tuple[Ad, ...], delivering: Flags, account_end: Ints, previous: Plan | None) -> Flags:
    """Ads that the previous plan rested, or revived for a period that has no results yet."""
    waiting = np.zeros(len(ads), bool)
    if previous is None or delivering.all():
        return waiting
    position = {ad_key(ad): at for at, ad in enumerate(ads)}
    rows = [row for row in previous.rows if row.active]
    even = float(previous.budget) / max(len(rows), 1)
    little = 0 if previous.settings.takes_small_steps else NEXT_TO_NOTHING * even
    for row in rows:
        advised = [(each.ad, each.running, each.run) for each in row.ads] or [(row.ad, bool(row.now), True)]
        inside = [(position[key], *said) for ad, *said in advised if (key := ad_key(ad)) in position]
        goes_on = any(delivering[at] for at, _, _ in inside)
        for at, was_running, run in inside:
            revived = run and not was_running and row.rate and previous.period.first > account_end[at]
            waiting[at] = row.amount <= little or bool(revived) or (goes_on and not run)
    return waiting


def _used_by_day(results: Results, cost: Floats, account: Ints, account_end: Ints, window: int) -> Floats:
    """Ads × the days back from their account's end. NaN on a day for which the account has no results."""
    bounds = ends_of(results.periods)
    recent = (bounds[results.period_index, 1] > (account_end - window)[results.ad_index]) & ~np.isnan(cost)
    ad, (first, last) = results.ad_index[recent], bounds[results.period_index[recent]].T
    days = account_end[ad, None] - np.arange(window)  # recent results × window
    result, back = np.nonzero((first[:, None] <= days) & (days <= last[:, None]))
    used, is_reported = np.zeros((len(account), window)), np.zeros((len(account), window), bool)
    used[ad[result], back] = (cost[recent] / (last - first + 1))[result]
    is_reported[account[ad[result]], back] = True
    return np.where(is_reported[account], used, np.nan)


def _unfinished_days(used: Floats, account: Ints) -> Ints:
    """Ads: how far back their account's last whole day is, if the latest has only begun. Otherwise zero."""
    totals = np.zeros((account.max(initial=-1) + 1, WEEK + 1))
    np.add.at(totals, account, np.nan_to_num(used[:, : WEEK + 1]))
    ran = totals[:, 1:] > 0
    least = np.where(ran, totals[:, 1:], np.inf).min(axis=1)
    has_only_begun = (ran.sum(axis=1) > 1) & (totals[:, 0] > 0) & (totals[:, 0] < UNFINISHED * least)
    return np.where(has_only_begun, 1 + ran.argmax(axis=1), 0)[account]


def _rest_days(used: Floats, account_end: Ints) -> Flags:
    """Ads × the last week's days, latest first: those on which an ad rests by its own weekly schedule.

    It was idle on that weekday a week earlier too, and came back. In its first week, only a weekend counts.
    """
    ran = used > 0
    has_begun = np.logical_or.accumulate(ran[:, ::-1], axis=1)[:, ::-1]
    came_back = np.logical_or.accumulate(ran, axis=1)
    week, before = slice(WEEK), slice(WEEK, 2 * WEEK)
    is_weekend = (account_end[:, None] - np.arange(WEEK) - 1) % WEEK >= 5  # day 1 was a Monday
    has_worked_a_week = ran.sum(axis=1, keepdims=True) >= 5
    is_usual = np.where(has_begun[:, before], (~ran & came_back)[:, before], is_weekend & has_worked_a_week)
    return (used[:, week] == 0) & has_begun[:, week] & is_usual
