"""Which ads are running, which have stopped, and what each used of the budget lately."""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from app.planner.observing.rows import ad_key
from app.records.ads import Ad, Status
from app.records.arrays import Flags, Floats, Ints
from app.records.plans import Plan
from app.records.results import Metric, Results

# Days or numbered periods. Ads often miss one without anyone having stopped them, but seldom two.
STOPPED_AFTER = 2
# Days or numbered periods. Until then a channel's file is taken to be late, not its ads to have stopped.
CHANNEL_STOPPED_AFTER = 15
# Of an even share. Nobody sets a budget this small, so an ad that was given less was given nothing.
NEXT_TO_NOTHING = 0.1
NEVER = np.iinfo(np.int32).min


class State(Enum):
    """Whether an ad may be given budget and, if not, why. A row has the first of its ads' states."""

    ACTIVE = auto()
    PAUSED = auto()
    STOPPED = auto()
    NEVER_RAN = auto()


@dataclass(frozen=True, eq=False)
class Activity:
    """One entry for each ad. Time is in days, or in numbered periods."""

    states: tuple[State, ...]
    now: Floats  # what it used in its channel's latest planned period
    idle: Ints  # from its last delivery to its channel's latest results; 0 if it never ran
    lag: Ints  # from its channel's latest results to the campaign's


def activity_of(results: Results, cost: Metric, span: int, previous: Plan | None) -> Activity:
    """`span` is the length of a planned period."""
    ads = results.ads
    channel = np.unique([ad.channel for ad in ads], return_inverse=True)[1]
    ends = np.array([period.last for period in results.periods], np.int64)[results.period_index]
    delivered = _delivered(results)
    last_listed = _latest(results.ad_index, ends, len(ads))
    last_ran = _latest(results.ad_index[delivered], ends[delivered], len(ads))
    channel_end = _latest(channel, last_listed, len(ads))[channel]
    ran = last_ran > NEVER
    idle = np.where(ran, channel_end - last_ran, 0)
    lag = np.where(channel_end > NEVER, ends.max(initial=NEVER) - channel_end, 0)

    channel_alive = lag < max(CHANNEL_STOPPED_AFTER, STOPPED_AFTER * span + 1)
    running = ran & (idle < max(STOPPED_AFTER, span))
    new = ~ran & ((last_listed == NEVER) | _typed_as_new(results, ends) | (not ran.any()))
    live = new | (channel_alive & (running | _waiting(ads, channel_end, previous)))
    states = tuple(map(_state, ads, live.tolist(), ran.tolist()))
    now = _used_lately(results, cost, span, channel, channel_end) * channel_alive
    return Activity(states, now, idle, lag)


def _state(ad: Ad, live: bool, ran: bool) -> State:
    if ad.status is Status.PAUSED:
        return State.PAUSED
    if live or ad.status is Status.RUNNING:
        return State.ACTIVE
    return State.STOPPED if ran else State.NEVER_RAN


def _delivered(results: Results) -> Flags:
    """Rows in which the ad was shown. Conversions alone prove nothing: they arrive late."""
    signs = (Metric.IMPRESSIONS, Metric.CLICKS, Metric.SPEND)
    return np.any([results.column(metric) > 0 for metric in signs], axis=0)


def _latest(owner: Ints, ends: Ints, owners: int) -> Ints:
    latest = np.full(owners, NEVER, np.int64)
    np.maximum.at(latest, owner, ends)
    return latest


def _typed_as_new(results: Results, ends: Ints) -> Flags:
    """Ads whose zeros a person wrote to announce them. Platforms list idle ads with zeros every day."""
    if not results.periods or not results.periods[0].dated:
        return np.ones(len(results.ads), bool)
    first_listed = -_latest(results.ad_index, -ends, len(results.ads))
    bare = np.array([not (ad.ad_id or ad.group or ad.campaign) for ad in results.ads], bool)
    return bare & (first_listed == ends.max(initial=NEVER)) & (len(results.periods) > 1)


def _waiting(ads: tuple[Ad, ...], channel_end: Ints, previous: Plan | None) -> Flags:
    """Ads that the previous plan rested, or revived for a period that has no results yet."""
    if previous is None:
        return np.zeros(len(ads), bool)
    rows = [row for row in previous.rows if row.active]
    little = NEXT_TO_NOTHING * float(previous.budget) / max(len(rows), 1)
    rested, known = set(), set()
    for row in rows:
        for ad, run in [(advice.ad, advice.run) for advice in row.ads] or [(row.ad, True)]:
            if not run or row.amount <= little:
                rested.add(ad_key(ad))
            elif row.rate is not None:
                known.add(ad_key(ad))
    keys = [ad_key(ad) for ad in ads]
    due = np.array([key in known for key in keys], bool) & (previous.period.first > channel_end)
    return due | np.array([key in rested for key in keys], bool)


def _used_lately(results: Results, cost: Metric, span: int, channel: Ints, channel_end: Ints) -> Floats:
    """What each ad used in the `span` days up to its channel's latest, made up for days not reported."""
    bounds = np.array([(period.first, period.last) for period in results.periods], np.int64).reshape(-1, 2)
    recent = bounds[results.period_index, 1] > channel_end[results.ad_index] - span
    recent &= ~np.isnan(results.column(cost))
    ad, (first, last) = results.ad_index[recent], bounds[results.period_index[recent]].T
    days = channel_end[ad, None] - np.arange(span)  # recent rows × span
    covers = (first[:, None] <= days) & (days <= last[:, None])
    reported = np.zeros((len(results.ads), span), bool)  # channels × span
    np.logical_or.at(reported, channel[ad], covers)
    used = results.column(cost)[recent] * covers.sum(axis=1) / (last - first + 1)
    return np.bincount(ad, used, len(results.ads)) * span / np.maximum(reported.sum(axis=1), 1)[channel]
