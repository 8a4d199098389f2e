"""Which ads are running, which have stopped, and what each used of the budget lately.

Results arrive one ad account at a time, so each ad is judged against its own account's latest.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from app.planner.rows import ad_key
from app.records.ads import Ad, BudgetHolder, Delivery, Status, account_key
from app.records.arrays import Flags, Floats, Ints
from app.records.plans import Plan
from app.records.results import Metric, Results
from app.records.settings import Goal

# Days or numbered periods. Ads often miss one without anyone having stopped them, but seldom two.
STOPPED_AFTER = 2
WEEK = 7  # an ad that the platform calls active may stay idle for this long
# Days or numbered periods. Until then a channel's file is taken to be late, not its ads to have stopped.
CHANNEL_STOPPED_AFTER = 15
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
    """One entry for each ad. Time is in days, or in numbered periods."""

    states: tuple[State, ...]
    delivering: Flags  # whether it runs on the platform, whatever the user wants of it
    now: Floats  # what it lately used in a planned period, if it is delivering
    idle: Ints  # from its last delivery to its account's latest results; 0 if it never ran
    lag: Ints  # from its account's latest results to the campaign's
    end: int  # the last day on which anything ran
    is_all_off: bool  # on the platform, which is then ignored: there would be nothing to plan


def activity_of(
    results: Results, holders: Sequence[BudgetHolder | None], goal: Goal, span: int, previous: Plan | None
) -> Activity:
    """`holders` has each ad's, and `span` is the length of a planned period."""
    ads = results.ads
    accounts: dict[tuple[str, ...], int] = {}
    account = np.array([accounts.setdefault(account_key(ad), len(accounts)) for ad in ads], np.int64)
    ends = np.array([period.last for period in results.periods], np.int64)[results.period_index]
    delivered = _delivered(results, goal)
    last_listed = _latest(results.ad_index, ends, len(ads))
    last_ran = _latest(results.ad_index[delivered], ends[delivered], len(ads))
    ran = last_ran > NEVER
    # Periods in which nothing at all ran say nothing about which ads have stopped.
    end = last_ran.max() if ran.any() else ends.max(initial=NEVER)
    account_end = np.minimum(_latest(account, last_listed, len(ads))[account], end)
    idle = np.where(ran, account_end - last_ran, 0)
    lag = np.where(account_end > NEVER, end - account_end, 0)

    said = list(map(_delivery, ads, holders))
    is_on = np.array([each is Delivery.ACTIVE for each in said], bool)
    is_off = np.array([each in (Delivery.PAUSED, Delivery.ENDED) for each in said], bool)
    alive = lag < max(CHANNEL_STOPPED_AFTER, STOPPED_AFTER * span + 1)
    running = ran & alive & (idle < np.where(is_on, WEEK, max(STOPPED_AFTER, span)))
    new = ~ran & ((last_listed == NEVER) | _announced(results, ends) | (not ran.any()))
    is_all_off = bool(running.any() and is_off[running | new].all())
    if is_all_off:
        is_off &= ~running
    delivering = (running | new) & ~is_off
    ended = np.array([each is Delivery.ENDED for each in said], bool)
    live = delivering | (alive & ~ended & _waiting(ads, delivering, account_end, previous))
    states = tuple(map(_state, ads, live.tolist(), ran.tolist(), said))
    window = max(span, WEEK) if goal.is_money else span
    now = _used_a_day(results, goal.cost, window, account, account_end) * span * delivering
    return Activity(states, delivering, now, idle, lag, int(end), is_all_off)


def _delivery(ad: Ad, holder: BudgetHolder | None) -> Delivery:
    """An ad runs only while its holder does, but a holder's running says nothing about one ad in it."""
    return holder.delivery if holder and holder.delivery in (Delivery.PAUSED, Delivery.ENDED) else ad.delivery


def _state(ad: Ad, live: bool, ran: bool, delivery: Delivery) -> State:
    if ad.status is Status.PAUSED:
        return State.PAUSED
    if live or ad.status is Status.RUNNING:
        return State.ACTIVE
    unexplained = State.STOPPED if ran else State.NEVER_RAN
    return {Delivery.PAUSED: State.OFF, Delivery.ENDED: State.ENDED}.get(delivery, unexplained)


def _delivered(results: Results, goal: Goal) -> Flags:
    """Rows in which the ad was shown. Beside a cost of zero, successes prove nothing: they arrive late."""
    signs = [results.column(metric) > 0 for metric in (Metric.IMPRESSIONS, Metric.CLICKS, Metric.SPEND)]
    return np.any([*signs, np.isnan(results.column(goal.cost)) & (results.column(goal.success) > 0)], axis=0)


def _latest(owner: Ints, ends: Ints, owners: int) -> Ints:
    latest = np.full(owners, NEVER, np.int64)
    np.maximum.at(latest, owner, ends)
    return latest


def _announced(results: Results, ends: Ints) -> Flags:
    """Ads whose zeros a person wrote to announce them. Platforms list idle ads with zeros every day."""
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


def _used_a_day(results: Results, cost: Metric, window: int, account: Ints, account_end: Ints) -> Floats:
    """Each ad's mean over those of its account's last `window` days that have results."""
    bounds = np.array([(period.first, period.last) for period in results.periods], np.int64).reshape(-1, 2)
    recent = bounds[results.period_index, 1] > (account_end - window)[results.ad_index]
    recent &= ~np.isnan(results.column(cost))
    ad, (first, last) = results.ad_index[recent], bounds[results.period_index[recent]].T
    days = account_end[ad, None] - np.arange(window)  # recent rows × window
    covers = (first[:, None] <= days) & (days <= last[:, None])
    reported = np.zeros((len(results.ads), window), bool)  # accounts × window
    np.logical_or.at(reported, account[ad], covers)
    used = results.column(cost)[recent] * covers.sum(axis=1) / (last - first + 1)
    return np.bincount(ad, used, len(results.ads)) / np.maximum(reported.sum(axis=1), 1)[account]
