"""What deserves a marketer's attention in the results behind a plan."""

from collections.abc import Iterator

import numpy as np

from app import formats
from app.planner.allocating.estimates import Outlook
from app.planner.explaining.typos import typo_alerts
from app.planner.observing.activity import State
from app.planner.observing.observe import Observed, complete_rows
from app.planner.phrases import LEVEL_NOUNS, listed, quantity
from app.records.arrays import Flags
from app.records.plans import Plan
from app.records.results import Period
from app.records.settings import Settings

# With this many expected, none at all is less than a 1 in 50 event even on a day that is 60% incomplete.
SURELY_SOME = 10
ENOUGH_PER_ROW = 10  # successes: with fewer, even an ad that is twice as good is hard to spot
CLEAR_LEADER = 0.8  # chance of being best


def alerts_for(outlook: Outlook, settings: Settings, previous: Plan | None) -> list[str]:
    breaks = list(_tracking_breaks(outlook, settings))
    return [
        *(breaks or typo_alerts(outlook, settings)),
        *_left_out(outlook, settings),
        *_late_channels(outlook),
        *_newly_stopped(outlook.observed, previous),
        *_tiring(outlook),
        *_too_few(outlook, settings),
    ]


def _names(observed: Observed, which: Flags) -> list[str]:
    return sorted(observed.rows[at].name for at in np.flatnonzero(which))


def _tracking_breaks(outlook: Outlook, settings: Settings) -> Iterator[str]:
    """Successes have stopped everywhere or, failing that, on a whole channel."""
    channels = np.array([row.ad.channel for row in outlook.observed.rows])
    if everywhere := _silence(outlook, np.ones(len(channels), bool), "", settings):
        yield everywhere
        return
    for channel in filter(None, sorted(set(channels.tolist()))):
        if alert := _silence(outlook, channels == channel, f" on {channel}", settings):
            yield alert


def _silence(outlook: Outlook, rows: Flags, where: str, settings: Settings) -> str:
    observations, goal = outlook.observed.observations, settings.goal
    used, successes = observations.exposure @ rows, observations.successes @ rows
    since = int(np.flatnonzero(successes).max(initial=-1)) + 1
    if not used[:since].any() or not used[since:].any():
        return ""
    usual = used[since:].sum() * successes.sum() / used[:since].sum()
    if usual < SURELY_SOME * outlook.one_success:
        return ""
    first, last = (outlook.observed.periods[since + at] for at in np.flatnonzero(used[since:])[[0, -1]])
    return (
        f"Check your tracking{where}: {quantity(used[since:].sum(), goal.cost, settings)} brought no "
        f"{goal.success} for {formats.period(Period(first.first, last.last, last.dated))}, where about "
        f"{quantity(round(usual), goal.success, settings)} would be usual."
    )


def _left_out(outlook: Outlook, settings: Settings) -> Iterator[str]:
    results, goal = outlook.results, settings.goal
    lacking = ~complete_rows(results, goal)
    lacking &= (results.column(goal.cost) > 0) | (results.column(goal.success) > 0)
    if count := int(lacking.sum()):
        names = sorted({results.ads[ad].name for ad in np.unique(results.ad_index[lacking])})
        yield (
            f"The plan leaves out {formats.count(count, 'result')} of {listed(names)}, with {goal.success} "
            f"or {goal.cost} blank. If there were none, enter 0."
        )


def _late_channels(outlook: Outlook) -> Iterator[str]:
    activity = outlook.observed.activity
    ads = zip(outlook.results.ads, activity.lag.tolist(), activity.states, strict=True)
    for channel, lag in sorted(
        {(ad.channel, lag) for ad, lag, state in ads if lag and state is State.ACTIVE}
    ):
        latest = outlook.observed.periods[-1]
        last = formats.period(Period(latest.last - lag, latest.last - lag, latest.dated))
        yield f"Results for {channel or 'ads without a channel'} end at {last}, so the plan uses older ones."


def _newly_stopped(observed: Observed, previous: Plan | None) -> Iterator[str]:
    funded = {row.key for row in previous.rows if row.amount} if previous else set()
    rows = zip(observed.rows, observed.states, strict=True)
    if names := sorted(row.name for row, state in rows if state is State.STOPPED and row.key in funded):
        yield f"{listed(names)} seem{'s' * (len(names) == 1)} to have stopped running, and got no budget."


def _tiring(outlook: Outlook) -> Iterator[str]:
    running = outlook.observed.active & (outlook.now > 0)
    if names := _names(outlook.observed, running & (outlook.assessment.trend < 0)):
        yield f"{listed(names)} {'is' if len(names) == 1 else 'are'} tiring. Have something fresh ready."


def _too_few(outlook: Outlook, settings: Settings) -> Iterator[str]:
    rivals = outlook.observed.active & outlook.tested
    successes, count = outlook.successes[rivals].sum(), int(rivals.sum())
    enough = ENOUGH_PER_ROW * count * outlook.one_success
    if count > 1 and successes < enough and outlook.assessment.p_best.max() < CLEAR_LEADER:
        so_far = quantity(successes, settings.goal.success, settings)
        rows = formats.count(count, LEVEL_NOUNS[settings.level])
        yield f"With {so_far} so far, it is too early to tell {rows} apart. Expect the split to keep moving."
