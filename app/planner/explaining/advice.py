"""Inside a row that holds several ads: which of them to pause, and which to revive."""

from math import hypot

from app.planner.allocating.estimates import Outlook
from app.planner.observing.activity import State
from app.planner.observing.rows import Row
from app.planner.phrases import performance
from app.records.ads import Level
from app.records.arrays import Floats
from app.records.plans import AdAdvice
from app.records.settings import Method, Settings

# In standard deviations behind the row's best ad. The gap between them stops ads flickering on and off.
PAUSE_BEHIND = 2.0
REVIVE_BEHIND = 1.0
WORTH_PAUSING = 0.9  # of the best ad's rate: with millions of results, a trifling gap is certain too


def advise(rows: tuple[Row, ...], ads: Outlook, settings: Settings) -> list[tuple[AdAdvice, ...]]:
    """For each row, its ads that may run or still do. `ads` has a row for each of the campaign's ads."""
    rate = ads.rates_at(ads.now * 0).estimate  # on equal budgets
    return [_within(row, ads, rate, settings) if row.level is not Level.AD else () for row in rows]


def _within(row: Row, ads: Outlook, rate: Floats, settings: Settings) -> tuple[AdAdvice, ...]:
    observed, belief = ads.observed, ads.assessment.belief
    rivals = [ad for ad in row.members if observed.active[ad] and ads.tested[ad]]
    # The one that is surely good, not the one with a lucky start.
    best = max(rivals, key=lambda ad: belief.log_rate[ad] - belief.log_rate_sd[ad], default=0)
    return tuple(
        AdAdvice(observed.rows[ad].ad, bool(ads.now[ad]), *_verdict(ad, best, ads, rate, settings))
        for ad in row.members
        if observed.active[ad] or (ads.now[ad] and observed.states[ad] is State.PAUSED)
    )


def _verdict(ad: int, best: int, ads: Outlook, rate: Floats, settings: Settings) -> tuple[bool, str]:
    """Whether the ad should run, and why."""
    if not ads.observed.active[ad]:
        return False, "You have paused it."
    if not ads.tested[ad]:
        return True, "It has no results yet, so it gets a fair trial."
    standing = f"Expect {performance(rate[ad], settings)}"
    if settings.method is Method.EVEN:
        return True, f"{standing}; in an even split every ad keeps running."
    if rate[ad] >= rate[best]:
        return True, f"{standing}, as good as any ad here."
    mean, sd = ads.assessment.belief.log_rate, ads.assessment.belief.log_rate_sd
    allowed = (PAUSE_BEHIND if ads.now[ad] else REVIVE_BEHIND) * hypot(sd[ad], sd[best])
    rival = ads.observed.rows[best].name
    if mean[best] - mean[ad] > allowed and rate[ad] < WORTH_PAUSING * rate[best]:
        return False, f"{standing}, against {performance(rate[best], settings)} for {rival}."
    return True, f"{standing}; it is not clearly behind {rival}."
