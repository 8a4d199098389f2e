"""Results that should not be believed: broken tracking, and slips of the finger."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from app import formats
from app.engine.observations import Mark, Observations
from app.planner.activity import WEEK
from app.planner.estimates import Estimates, without
from app.planner.phrases import listed, quantity
from app.records.arrays import Flags, Floats
from app.records.messages import Text, number, say
from app.records.plans import Alert, Plan
from app.records.results import Metric, Period
from app.records.settings import Settings, TrackingMark

LATEST_PERIODS = 3  # older faults have been pointed out already
USUAL_PERIODS = 14  # before those, which say what is usual
HABIT = 2  # odd results among them, which make another no surprise
MOST_TOLD = 3
TOLD_FOR = 60  # days, after which a plan no longer mentions what it set aside
MOST_SET_ASIDE = 100  # runs of periods that a plan lists
# With this many expected, none at all is less than a 1 in 50 event even on a day that is 60% incomplete.
SURELY_SOME = 10
SLIP = 7.0  # times the usual. A digit is ten times, and ordinary days rarely reach three
SURE_COUNT = 25  # a gap of fewer counts may be luck
IMPRESSIONS_PER_COUNT = 40  # the price of less than a thousand impressions varies too much to judge


def tracking_alerts(estimates: Estimates, settings: Settings, previous: Plan | None) -> list[Text]:
    """About the latest periods, unless the user has said whether those can be believed."""
    marks = estimates.evidence.marks
    is_marked = np.zeros(estimates.set_aside.shape, bool) if marks is None else marks != Mark.NONE
    found = estimates.set_aside * ~is_marked
    if previous and previous.set_aside:  # it has told of the earlier ones
        found[: max(estimates.finished - LATEST_PERIODS, 0)] *= found[-LATEST_PERIODS:].any(axis=0)
    rest = without(estimates.sound, is_marked[: estimates.finished])
    return [
        *_set_aside_alerts(estimates, found > 0, settings),
        *_set_aside_alerts(estimates, found < 0, settings),
        *(list(_breaks(estimates, rest, settings)) or _typos(estimates, rest, settings)),
    ]


def set_aside_runs(estimates: Estimates, settings: Settings) -> tuple[TrackingMark, ...]:
    """The periods that the plan leaves out, the latest first. Where every row is, one mark stands for all."""
    cells, rows = estimates.set_aside != 0, estimates.observed.rows
    if not settings.takes_small_steps:
        cells &= estimates.evidence.marks == Mark.BROKEN
    ran = estimates.evidence.exposure > 0
    everywhere = (cells | ~ran).all(axis=1) & ((cells & ran).sum(axis=1) > 1)
    cells &= ran & ~everywhere[:, None]
    marks = [TrackingMark(settings.level, "", run, True) for run in _runs(estimates, everywhere)]
    for at in np.flatnonzero(cells.any(axis=0)):
        marks += [
            TrackingMark(rows[at].level, rows[at].key, run, True) for run in _runs(estimates, cells[:, at])
        ]
    return tuple(sorted(marks, key=lambda mark: (-mark.period.last, mark.key))[:MOST_SET_ASIDE])


def set_aside_lessons(estimates: Estimates, marks: tuple[TrackingMark, ...]) -> Iterator[Text]:
    names = {row.key: row.name for row in estimates.observed.rows}
    recent = [mark for mark in marks if mark.period.last > estimates.pace.period.first - TOLD_FOR]
    for period, same in groupby(recent[:MOST_TOLD], key=lambda mark: mark.period):
        named = [names.get(mark.key) or say("learned.every_row") for mark in same]
        yield say("learned.set_aside", names=listed(named), period=formats.period(period))


def _runs(estimates: Estimates, chosen: Flags) -> list[Period]:
    starts, ends = np.flatnonzero(np.diff(chosen, prepend=False, append=False)).reshape(-1, 2).T
    return [_extent(estimates, first, end - 1) for first, end in zip(starts, ends, strict=True)]


def _extent(estimates: Estimates, first: int, last: int) -> Period:
    periods = estimates.observed.periods
    return Period(periods[first].first, periods[last].last, periods[last].dated)


def _set_aside_alerts(estimates: Estimates, cells: Flags, settings: Settings) -> Iterator[Text]:
    """One for the rows with such cells in the latest periods or, failing that, in the last four weeks."""
    cells, sound = cells[: estimates.finished].copy(), estimates.sound
    cells[: -4 * WEEK] = False
    is_current = cells[-LATEST_PERIODS:].any(axis=0)
    cells &= is_current | ~is_current.any()
    if not cells.any():
        return
    reported, metric = estimates.evidence.during(slice(estimates.finished)), settings.success
    rates = sound.successes.sum(0) / np.maximum(sound.exposure.sum(0), 1e-9)
    first, last = np.flatnonzero(cells.any(axis=1))[[0, -1]]
    yield say(
        Alert.TRACKING_SET_ASIDE if is_current.any() else "alert.earlier_set_aside",
        names=listed([estimates.observed.rows[at].name for at in np.flatnonzero(cells.any(axis=0))]),
        successes=quantity(reported.successes[cells].sum(), metric, settings),
        period=formats.period(_extent(estimates, first, last)),
        usual=quantity(round((reported.exposure * cells).sum(0) @ rates), metric, settings),
        handling=say(
            "alert.left_out_as_broken" if settings.takes_small_steps else "alert.counted_though_broken"
        ),
    )


def _breaks(estimates: Estimates, results: Observations, settings: Settings) -> Iterator[Text]:
    """Successes have stopped everywhere or, failing that, on a whole channel."""
    channels = np.array([row.ad.channel for row in estimates.observed.rows])
    if everywhere := _silence(estimates, results, np.ones(len(channels), bool), "", settings):
        yield everywhere
        return
    for channel in filter(None, sorted(set(channels.tolist()))):
        where = say("alert.on_channel", channel=channel)
        if alert := _silence(estimates, results, channels == channel, where, settings):
            yield alert


def _silence(
    estimates: Estimates, results: Observations, rows: Flags, where: Text, settings: Settings
) -> Text:
    used, successes, goal = results.exposure @ rows, results.successes @ rows, settings.goal
    since = int(np.flatnonzero(successes).max(initial=-1)) + 1
    if not used[since - 1 : since].any() or not used[since:][-LATEST_PERIODS:].any():
        return ""
    before = slice(max(since - USUAL_PERIODS, 0), since)
    usual = used[since:].sum() * successes[before].sum() / used[before].sum()
    if usual < SURELY_SOME * estimates.one_success:
        return ""
    return say(
        Alert.TRACKING_BREAK,
        where=where,
        used=quantity(used[since:].sum(), goal.cost, settings),
        metric=str(settings.success),
        period=formats.period(_extent(estimates, *since + np.flatnonzero(used[since:])[[0, -1]])),
        usual=quantity(round(usual), settings.success, settings),
    )


def _typos(estimates: Estimates, results: Observations, settings: Settings) -> list[Text]:
    """A digit too many or too few."""
    goal, observed = settings.goal, estimates.observed
    checks = [(settings.success, results.successes, goal.cost, results.exposure, estimates.one_success)]
    if results.spend is not None:
        spend = np.where(results.trials > 0, results.spend, 0)
        checks.insert(0, (Metric.IMPRESSIONS, results.trials, Metric.SPEND, spend, IMPRESSIONS_PER_COUNT))
    alerts: dict[tuple[int, str], Text] = {}
    # Real rows differ widely. Only a home-made sheet's first period is judged by the other rows.
    is_new_sheet = len(results.successes) == 1 and not any(
        row.ad.campaign or row.ad.group for row in observed.rows
    )
    window = slice(-USUAL_PERIODS - LATEST_PERIODS, None)
    for metric, counts, base_metric, base, one_count in checks:
        usual, odd = _far_from_usual(counts[window], base[window], one_count)
        odd &= is_new_sheet | (np.count_nonzero(base[window], axis=0) > 1)
        if metric is Metric.IMPRESSIONS:  # their price may really jump, so the spend itself must be odd too
            odd &= _is_unusual(base[window])
        for age, row in np.argwhere(odd[::-1]).tolist():
            name, at = observed.rows[row].name, (-1 - age, row)
            alert = say(
                Alert.TYPO,
                name=name,
                period=formats.period(observed.periods[len(counts) - 1 - age]),
                counted=quantity(counts[at], metric, settings),
                base=quantity(base[at], base_metric, settings),
                usual=number(usual[at]),
            )
            alerts.setdefault((age, name), alert)
    return [alerts[key] for key in sorted(alerts)[:MOST_TOLD]]


def _is_unusual(spend: Floats) -> Flags:
    """For the latest periods × rows: whether it is far from the row's mean in its other periods."""
    others = (spend.sum(axis=0) - spend) / np.maximum((spend > 0).sum(axis=0) - 1, 1)
    return (np.maximum(spend, others) > SLIP / 2 * np.minimum(spend, others))[-LATEST_PERIODS:]


def _far_from_usual(counts: Floats, base: Floats, size: float) -> tuple[Floats, Flags]:
    """For the latest periods × rows: what the row's other periods suggest, and whether it is far off.

    A row starts from one count at the rate of all other results, so that a first period is checked too.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        overall = (counts.sum() - counts) / (base.sum() - base)
        usual = base * (counts.sum(axis=0) - counts + size) / (base.sum(axis=0) - base + size / overall)
    usual[~np.isfinite(usual)] = 0  # there is nothing to compare with
    high = counts > SLIP * np.maximum(usual, size)
    # One slip upwards makes the row's other periods look low.
    low = (counts * SLIP < usual) & ~high.any(axis=0)
    is_erratic = (high | low)[:-LATEST_PERIODS].sum(axis=0) >= HABIT
    odd = (high | low) & ~is_erratic & (np.abs(counts - usual) > SURE_COUNT * size) & (usual > 0)
    return usual[-LATEST_PERIODS:], odd[-LATEST_PERIODS:]
