"""What deserves a marketer's attention in a plan and its results, such as broken tracking or a typo."""

from collections.abc import Iterator
from decimal import Decimal
from itertools import groupby

import numpy as np

from app import formats
from app.engine.assessment import Learned
from app.engine.observations import Mark, Observations
from app.planner.activity import WEEK, State
from app.planner.bidding import bid_advice
from app.planner.calendar import weights_of
from app.planner.estimates import Estimates, SpendResponse, without
from app.planner.observing import Observed, complete_rows
from app.planner.phrases import (
    RATE_NAMES,
    exactly,
    listed,
    noun_for,
    period_noun,
    quantity,
    rate_figure,
    roughly,
)
from app.planner.recent import most_seen, newly_idle
from app.planner.rows import for_rows
from app.planner.settings import steady_budget, usable_budget
from app.records.arrays import Flags, Floats
from app.records.messages import Figure, Text, count, number, percent, say
from app.records.plans import Alert, Label, Plan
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
MATTERS = 0.15  # of a period's total: small rows of real accounts often stray by less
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
        odd &= abs(counts[-LATEST_PERIODS:] - usual) > MATTERS * _totals(counts, usual, odd)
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


def _totals(counts: Floats, usual: Floats, odd: Flags) -> Floats:
    """For the latest periods: all rows' counts, with the usual in place of those that are odd."""
    return np.where(odd, usual, counts[-LATEST_PERIODS:]).sum(axis=1, keepdims=True)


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


ENOUGH_PER_ROW = 10  # successes: with fewer, even an ad that is twice as good is hard to spot
CLEAR_LEADER = 0.8  # chance of being best
WELL_ABOVE = 1.15  # times the budget
FAR_ABOVE = 1.6  # times what was seen
MUCH_UNSPENT = Decimal("0.1")  # of the budget
SMALL_ROW = Decimal("0.02")  # of the budget
LATE_PERIODS = 3
SURELY_SHORT = 3  # standard deviations of a count


def suggested_budget(observed: Observed, planned: Period, settings: Settings) -> Decimal | None:
    """The rows' steady level, if a budget for one period would cut their spend sharply."""
    is_plain = settings.goal.is_money and not (settings.budget_is_total or settings.monthly)
    # Around a heavier or lighter day, what the rows have is no guide to the usual budget.
    is_usual = (weights_of(settings.day_weights, Period(planned.first - WEEK, planned.last)) == 1).all()
    cuts = is_plain and is_usual and usable_budget(observed) > WELL_ABOVE * float(settings.budget)
    return steady_budget(observed, settings) if cuts else None


def budget_alerts(estimates: Estimates, plan: Plan) -> Iterator[Text]:
    """The budget as a whole is too small or too large for the rows."""
    settings, active = plan.settings, estimates.observed.active
    noun, budget = noun_for(plan.rows), exactly(plan.budget, settings)
    if estimates.lift != estimates.observed.lift and not any(each.weekdays for each in settings.day_weights):
        code = "alert.event_over" if estimates.lift == 1 else "alert.event"
        yield say(code, lift=number(estimates.lift, 1))
    if plan.suggested_budget:
        now, budget = exactly(plan.suggested_budget, settings), exactly(settings.budget, settings)
        yield say(Alert.RAISE_BUDGET, noun=noun, now=now, budget=budget, period=period_noun(settings))
    seen = most_seen(estimates) * active
    planned = float(sum(plan.amounts.values()))
    if settings.goal.is_money and seen.any() and FAR_ABOVE * np.maximum(seen, estimates.now).sum() < planned:
        yield say(Alert.BEYOND_SEEN, noun=noun, budget=budget, seen=roughly(seen.sum(), settings))
    if plan.unspent > MUCH_UNSPENT * plan.budget and not settings.budget_is_guessed:
        left = {row.name: float(row.amount) - (row.expected_spend or 0) for row in plan.rows}
        most = sorted(
            (name for name in left if left[name] > max(left.values()) / 5), key=lambda name: -left[name]
        )
        yield say(Alert.UNSPENT, unspent=roughly(plan.unspent, settings), budget=budget, names=listed(most))


def setting_alerts(settings: Settings) -> Iterator[Text]:
    """The user has a choice to make, or has made one that the method cannot follow."""
    if settings.takes_small_steps and settings.target and settings.target_moves_money is None:
        yield say(Alert.ASK_TARGET, target=rate_figure(settings.target_rate, settings, observed=True))
    if settings.value and not settings.takes_small_steps:
        yield say("alert.value_unused")


def result_alerts(estimates: Estimates, plan: Plan, previous: Plan | None) -> list[Text]:
    observed, settings = estimates.observed, plan.settings
    return [
        *_not_running(estimates),
        *_left_out(estimates, settings),
        *_late_channels(estimates),
        *_newly_idle(estimates, plan),
        *_newly_stopped(observed, previous),
        *_other_objectives(observed),
        *_perhaps_late(estimates, plan),
        *_bid_targets(estimates, plan),
        *_tiring(plan),
        *_too_few(estimates, settings),
    ]


def _names(observed: Observed, which: Flags) -> Text:
    """The largest first."""
    rows = sorted(np.flatnonzero(which).tolist(), key=lambda at: (-observed.now[at], observed.rows[at].name))
    return listed([observed.rows[at].name for at in rows])


def _not_running(estimates: Estimates) -> Iterator[Text]:
    observed = estimates.observed
    ran = np.flatnonzero(estimates.evidence.exposure.any(axis=1))
    if observed.activity.is_all_off:
        yield say("alert.all_off")
    elif len(ran) and ran[-1] >= estimates.finished:
        yield say("alert.unfinished", period=formats.period(observed.periods[ran[-1]]))
    elif len(ran) and observed.activity.end < observed.periods[-1].last:
        yield say("alert.nothing_ran", period=formats.period(observed.periods[ran[-1]]))


def _left_out(estimates: Estimates, settings: Settings) -> Iterator[Text]:
    results, goal = estimates.results, settings.goal
    lacking = ~complete_rows(results, settings)
    lacking &= (results.column(goal.cost) > 0) | (results.column(settings.success) > 0)
    lacking &= estimates.observed.comparable[estimates.observed.row_of_ad][results.ad_index]
    if how_many := int(lacking.sum()):
        names = listed(sorted({results.ads[ad].name for ad in np.unique(results.ad_index[lacking])}))
        about = {"success": str(settings.success), "cost": str(goal.cost)}
        yield say("alert.blanks", results=count(how_many, "result"), names=names, **about)


def _late_channels(estimates: Estimates) -> Iterator[Text]:
    activity, periods = estimates.observed.activity, estimates.observed.periods
    ads = zip(estimates.results.ads, activity.lag.tolist(), activity.states, strict=True)
    late = {(ad.channel, ad.account, lag) for ad, lag, state in ads if lag and state is State.ACTIVE}
    for channel, account, lag in sorted(late):
        last = formats.period(Period(activity.end - lag, activity.end - lag, periods[-1].dated))
        where = f"{channel} {account}".strip() or say("alert.no_channel")
        yield say(Alert.LATE_CHANNEL, channel=where, period=last)


def _newly_idle(estimates: Estimates, plan: Plan) -> Iterator[Text]:
    """A limit, or a method that takes no small steps, may raise such a row all the same."""
    observed, idle = estimates.observed, newly_idle(estimates)
    rises = np.array([row.change > 0 and not row.holds for row in plan.rows], bool)
    for code, rows in (("alert.idle", idle & ~rises), ("alert.idle_rises", idle & rises)):
        if names := _names(observed, rows):
            yield say(code, names=names, period=formats.period(observed.periods[-1]))


def _newly_stopped(observed: Observed, previous: Plan | None) -> Iterator[Text]:
    if previous and not observed.active.all():
        funded = for_rows(observed.rows, previous.amounts)
        stopped = [
            bool(amount) and state is not State.PAUSED
            for amount, state in zip(funded, observed.states, strict=True)
        ]
        if names := _names(observed, ~observed.active & stopped):
            yield say("alert.stopped", names=names)


def _other_objectives(observed: Observed) -> Iterator[Text]:
    if names := _names(observed, observed.active & ~observed.comparable):
        yield say("alert.objectives", noun=noun_for(observed.rows), main=observed.objective, names=names)


def _perhaps_late(estimates: Estimates, plan: Plan) -> Iterator[Text]:
    """Rows that are cut after a shortfall that deepens day by day. One export cannot show if it will fill."""
    results, settings = estimates.sound, plan.settings
    is_known = results.restatements is not None or estimates.learned.incomplete_periods
    if is_known or settings.success is Metric.CLICKS or len(results.successes) < LATE_PERIODS + WEEK:
        return
    before, latest = slice(-LATE_PERIODS - 4 * WEEK, -LATE_PERIODS), slice(-LATE_PERIODS, None)
    rates = results.successes[before].sum(0) / np.maximum(results.exposure[before].sum(0), 1e-9)
    usual, counted = results.exposure[latest] * rates, results.successes[latest]
    deepens = (np.diff(counted / np.maximum(usual, 1e-9), axis=0) < 0).all(axis=0)
    due = usual.sum(0)
    is_sure = due - counted.sum(0) > np.maximum(SURELY_SHORT * np.sqrt(due * estimates.one_success), due / 3)
    is_cut = np.array([row.change < 0 and not row.holds for row in plan.rows], bool)
    if names := _names(estimates.observed, deepens & is_sure & is_cut & estimates.observed.active):
        yield say("alert.perhaps_late", names=names, metric=str(settings.success))


def _bid_targets(estimates: Estimates, plan: Plan) -> Iterator[Text]:
    """A row that holds is folded away, so its advice is said here too."""
    advised = [at for at, row in enumerate(plan.rows) if row.bid_target]
    advice = bid_advice(estimates, plan.settings) if advised else {}
    for at in sorted(advised, key=lambda at: -plan.rows[at].now)[:MOST_TOLD]:
        yield say(Alert.BID_TARGET, name=plan.rows[at].name, advice=advice[at].text)


def _tiring(plan: Plan) -> Iterator[Text]:
    large = sorted((row for row in plan.rows if row.now > SMALL_ROW * plan.budget), key=lambda row: -row.now)
    if names := listed([row.name for row in large if row.label is Label.TIRING]):
        yield say("alert.tiring", names=names)


def _too_few(estimates: Estimates, settings: Settings) -> Iterator[Text]:
    rivals = estimates.observed.competing & estimates.tested
    successes, rows = estimates.evidence.successes.sum(axis=0) @ rivals, int(rivals.sum())
    enough = ENOUGH_PER_ROW * rows * estimates.one_success
    if rows and not successes:
        used = quantity(estimates.evidence.exposure.sum(axis=0) @ rivals, settings.goal.cost, settings)
        yield say("alert.none_yet", used=used, metric=str(settings.success))
    elif rows > 1 and successes < enough and estimates.p_best.max() < CLEAR_LEADER:
        so_far = quantity(successes, settings.success, settings)
        yield say("alert.too_few", successes=so_far, rows=count(rows, noun_for(estimates.observed.rows)))


NEARLY = 0.97  # of the target: no forecast is finer than that
BUDGETS = np.linspace(0.05, 1, 20)[:, None]  # as fractions of the planned one, which comes last


def target_alerts(estimates: Estimates, amounts: Floats, settings: Settings) -> Iterator[Text]:
    """One, if the plan as a whole is expected to miss the target."""
    response, target = estimates.response, settings.target_rate
    if not (target and isinstance(response, SpendResponse) and estimates.sound.successes.any()):
        return
    budgets = BUDGETS * amounts * estimates.observed.comparable  # budgets × rows
    spend, expected = response.expected(budgets)
    successes = expected.estimate * estimates.worth
    if successes[-1].sum() >= NEARLY * target * spend[-1].sum():
        return
    miss = {
        "rate_name": RATE_NAMES[settings.goal],
        "rate": rate_figure(successes[-1].sum() / spend[-1].sum(), settings),
        "target": rate_figure(target, settings),
    }
    # A budget can shrink by giving every row less, by leaving out the worst rows, or both.
    best_first = np.argsort(-successes[-1] / np.where(spend[-1] > 0, spend[-1], 1))
    budgets, spend, successes = (each[:, best_first].cumsum(axis=1) for each in (budgets, spend, successes))
    if enough := budgets[successes >= target * spend].max(initial=0):
        is_on_its_way = settings.takes_small_steps and settings.target_moves_money
        code = "alert.target_not_yet" if is_on_its_way else "alert.target_too_large"
        yield say(code, **miss, enough=roughly(enough + estimates.kept.sum(), settings))
    else:
        yield say("alert.target_out_of_reach", **miss)


def lessons(learned: Learned, noun: str, settings: Settings) -> Iterator[Text]:
    """A sentence for each finding. The method gives none that the data does not support."""
    period, metric = period_noun(settings), str(settings.success)
    if learned.half_life is not None:
        yield say("learned.half_life", age=count(max(round(learned.half_life), 1), period))
    if learned.incomplete_periods and learned.incomplete_share is not None:
        share, periods = _round_percent(learned.incomplete_share), learned.incomplete_periods
        if periods == 1:
            yield say("learned.last_incomplete", period=period, share=share, metric=metric)
        else:
            yield say("learned.latest_incomplete", periods=count(periods, period), share=share, metric=metric)
    if learned.doubling_gain is not None:
        yield say("learned.doubling", noun=noun, gain=_round_percent(learned.doubling_gain), metric=metric)


def _round_percent(fraction: float) -> Figure:
    """To the nearest five points: the estimates are no finer than that."""
    return percent(max(round(fraction * 20), 1) / 20)
