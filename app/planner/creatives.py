"""Which of the ads inside a row should run."""

from dataclasses import replace

import numpy as np

from app.engine.creatives import WORTH_PAUSING, Standings, standings
from app.engine.observations import Mark
from app.planner.activity import State
from app.planner.estimates import Estimates, without
from app.planner.observing import Observed, latest_by_ad
from app.planner.rows import row_of_ads, rows_at
from app.records.ads import Level, level_of
from app.records.messages import Text, percent, say
from app.records.plans import AdAdvice
from app.records.results import Results
from app.records.settings import Method, Settings, TrackingMark

WINDOW = 28  # days, or numbered periods


def advise(estimates: Estimates, set_aside: tuple[TrackingMark, ...]) -> list[tuple[AdAdvice, ...]]:
    """For each row above the ad level, its ads that may run or still do."""
    results, observed, settings = estimates.observed.results, estimates.observed, estimates.settings
    if all(row.level is Level.AD for row in observed.rows):
        return [()] * len(observed.rows)
    states, running = observed.activity.states, observed.activity.delivering.tolist()
    found = ad_standings(results, observed, replace(settings, tracking_marks=set_aside))

    def advice(ad: int) -> AdAdvice:
        if states[ad] is State.PAUSED:
            return AdAdvice(results.ads[ad], True, False, say("inactive.paused"))
        return AdAdvice(results.ads[ad], running[ad], *_verdict(ad, running[ad], found, settings))

    shown = [state is State.ACTIVE or runs for state, runs in zip(states, running, strict=True)]
    return [
        tuple(advice(ad) for ad in row.members if shown[ad] and row.level is not Level.AD)
        for row in observed.rows
    ]


def ad_standings(results: Results, observed: Observed, settings: Settings) -> Standings:
    """Each ad against those that share both its budget and its ad set, and so its audience."""
    ads, states = results.ads, observed.activity.states
    holders = observed.rows if settings.level is Level.HOLDER else rows_at(ads, Level.HOLDER, results.holders)
    groups = rows_at(ads, Level.GROUP)
    group_numbers = np.array([at if group.level is Level.GROUP else -1 for at, group in enumerate(groups)])
    places = row_of_ads(holders) * (len(groups) + 1) + group_numbers[row_of_ads(groups)]
    compared = [
        state is State.ACTIVE and ad.objective in ("", observed.objective) and level_of(ad) is Level.AD
        for ad, state in zip(ads, states, strict=True)
    ]
    latest = latest_by_ad(results, settings, WINDOW)
    sound = without(latest, latest.marked(Mark.BROKEN))
    return standings(sound, np.unique(places, return_inverse=True)[1], np.array(compared))


def _verdict(ad: int, is_running: bool, found: Standings, settings: Settings) -> tuple[bool, Text]:
    """Whether the ad should run, and why. It takes less to keep one off, so that none flickers."""
    if not found.has_rivals[ad]:
        return True, say("advice.alone")
    if settings.method is Method.EVEN:
        return True, say("advice.even")
    if found.should_pause[ad] or (not is_running and found.ratio[ad] < WORTH_PAUSING):
        return False, say("advice.behind", shortfall=percent(1 - found.ratio[ad]))
    if not is_running:
        return True, say("advice.revive")
    return True, say("advice.untried" if found.is_untried[ad] else "advice.keep")
