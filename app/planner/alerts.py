"""What deserves a marketer's attention in a plan and its results, such as broken tracking or a typo."""

from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal

import numpy as np

from app import formats
from app.engine.assessment import Learned
from app.engine.observations import Mark, Observations
from app.planner.activity import State
from app.planner.allocating import Allocated
from app.planner.calendar import WEEK, weights_of
from app.planner.estimates import Estimates
from app.planner.observing import Observed, complete_rows, without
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
from app.planner.rows import for_rows
from app.planner.settings import steady_budget, usable_budget
from app.records.arrays import Flags, Floats
from app.records.messages import Figure, Text, count, number, percent, say
from app.records.plans import Label, Plan
from app.records.results import Metric, Period
from app.records.settings import Settings, TrackingMark

LATEST_PERIODS = 3  # older faults have been pointed out already
USUAL_PERIODS = 14  # before those, which say what is usual
HABIT = 2  # odd results among them, which make another no surprise
MOST_TOLD = 3
MOST_SET_ASIDE = 100  # runs of periods that a plan lists
# With this many expected, none at all is less than a 1 in 50 event even on a day that is 60% incomplete.
SURELY_SOME = 10
SLIP = 7.0  # times the usual. A digit is ten times, and ordinary days rarely reach three
MATTERS = 0.15  # of a period's total: small rows of real accounts often stray by less
SURE_COUNT = 25  # a gap of fewer counts may be luck
IMPRESSIONS_PER_COUNT = 40  # the price of less than a thousand impressions varies too much to judge
ENOUGH_PER_ROW = 10  # successes: with fewer, even an ad that is twice as good is hard to spot
CLEAR_LEADER = 0.8  # chance of being best
WELL_ABOVE = 1.15  # times the budget
FAR_ABOVE = 1.6  # times what was seen
MUCH_UNSPENT = Decimal("0.1")  # of the budget
SMALL_ROW = Decimal("0.02")  # of the budget
LATE_PERIODS = 3
SURELY_SHORT = 3  # standard deviations of a count
NEARLY = 0.97  # of the target: no forecast is finer than that
BUDGETS = np.linspace(0.05, 1, 20)[:, None]  # as fractions of the planned one, which comes last


def alerts_for(plan: Plan, estimates: Estimates, allocated: Allocated) -> Iterator[Text]:
    """The plan's alerts, the most urgent first."""
    settings = plan.settings
    yield from _tracking_alerts(estimates)
    if settings.takes_small_steps and settings.target and settings.target_moves_money is None:
        yield say("alert.ask_target", target=rate_figure(settings.target_rate, settings, observed=True))
    if settings.value and not settings.takes_small_steps:
        yield say("alert.value_unused")
    yield from _budget_alerts(estimates, plan)
    yield from estimates.pace.alerts
    yield from allocated.unapplied
    yield from _target_alerts(estimates, allocated.amounts)
    yield from _missing_results(estimates)
    yield from _row_alerts(estimates, plan)
    yield from _too_few(estimates)


def _tracking_alerts(estimates: Estimates) -> Iterator[Text]:
    """Doubts about the latest periods, unless the user has said whether those can be believed."""
    evidence, previous = estimates.evidence, estimates.observed.previous
    is_marked = evidence.marked(Mark.BROKEN) | evidence.marked(Mark.SOUND)
    found = estimates.set_aside * ~is_marked
    if previous and previous.set_aside:  # it has told of the earlier ones
        found[: max(estimates.finished - LATEST_PERIODS, 0)] *= found[-LATEST_PERIODS:].any(axis=0)
    yield from _set_aside_alerts(estimates, found > 0)
    yield from _set_aside_alerts(estimates, found < 0)
    # Successes have stopped everywhere, or else on whole channels, or else single figures may be typos.
    rest = without(estimates.sound, is_marked[: estimates.finished])
    channels = sorted({row.ad.channel for row in estimates.observed.rows} - {""})
    everywhere = list(_silence(estimates, rest, ""))
    breaks = everywhere or [alert for each in channels for alert in _silence(estimates, rest, each)]
    yield from breaks or _typos(estimates, rest)


def set_aside_runs(estimates: Estimates) -> tuple[TrackingMark, ...]:
    """The periods that the plan leaves out, the latest first. Where every row is, one mark stands for all."""
    cells, observed = estimates.set_aside != 0, estimates.observed
    if not estimates.settings.takes_small_steps:
        cells &= estimates.evidence.marked(Mark.BROKEN)
    ran = estimates.evidence.exposure > 0
    everywhere = (cells | ~ran).all(axis=1) & ((cells & ran).sum(axis=1) > 1)
    cells = np.vstack([everywhere, (cells & ran).T & ~everywhere])  # all rows and then each × periods
    subjects = [(estimates.settings.level, ""), *((row.level, row.key) for row in observed.rows)]
    runs = np.argwhere(np.diff(cells, prepend=False, append=False)).reshape(-1, 4).tolist()
    marks = [
        TrackingMark(*subjects[at], _extent(observed, start, stop - 1), True) for at, start, _, stop in runs
    ]
    return tuple(sorted(marks, key=lambda mark: (-mark.period.last, mark.key))[:MOST_SET_ASIDE])


def _extent(observed: Observed, first: int, last: int) -> Period:
    return replace(observed.periods[first], last=observed.periods[last].last)


def _set_aside_alerts(estimates: Estimates, cells: Flags) -> Iterator[Text]:
    """One alert for the rows with such cells in the latest periods, or else in the last four weeks."""
    cells, sound, settings = cells[: estimates.finished].copy(), estimates.sound, estimates.settings
    cells[: -4 * WEEK] = False
    is_current = cells[-LATEST_PERIODS:].any(axis=0)
    cells &= is_current | ~is_current.any()
    if not cells.any():
        return
    reported, metric = estimates.evidence.during(slice(estimates.finished)), settings.success
    rates = sound.successes.sum(0) / np.maximum(sound.exposure.sum(0), 1e-9)
    first, last = np.flatnonzero(cells.any(axis=1))[[0, -1]]
    handling = "alert.left_out_as_broken" if settings.takes_small_steps else "alert.counted_though_broken"
    yield say(
        "alert.tracking_set_aside" if is_current.any() else "alert.earlier_set_aside",
        names=listed([estimates.observed.rows[at].name for at in np.flatnonzero(cells.any(axis=0))]),
        successes=quantity(reported.successes[cells].sum(), metric, settings),
        period=formats.period(_extent(estimates.observed, first, last)),
        usual=quantity(round((reported.exposure * cells).sum(0) @ rates), metric, settings),
        handling=say(handling),
    )


def _silence(estimates: Estimates, results: Observations, channel: str) -> Iterator[Text]:
    """One alert if spend goes on without successes, on this channel or, if it is empty, on all."""
    rows = np.array([channel in ("", row.ad.channel) for row in estimates.observed.rows])
    used, successes, settings = results.exposure @ rows, results.successes @ rows, estimates.settings
    since = int(np.flatnonzero(successes).max(initial=-1)) + 1
    if not used[since - 1 : since].any() or not used[since:][-LATEST_PERIODS:].any():
        return
    before = slice(max(since - USUAL_PERIODS, 0), since)
    usual = used[since:].sum() * successes[before].sum() / used[before].sum()
    if usual < SURELY_SOME * estimates.one_success:
        return
    yield say(
        "alert.tracking_break",
        where=say("alert.on_channel", channel=channel) if channel else "",
        used=quantity(used[since:].sum(), settings.goal.cost, settings),
        metric=str(settings.success),
        period=formats.period(_extent(estimates.observed, *since + np.flatnonzero(used[since:])[[0, -1]])),
        usual=quantity(round(usual), settings.success, settings),
    )


def _typos(estimates: Estimates, results: Observations) -> list[Text]:
    """Alerts for the latest figures that seem to have a digit too many or too few."""
    settings, goal, observed = estimates.settings, estimates.settings.goal, estimates.observed
    checks = [(settings.success, results.successes, goal.cost, results.exposure, estimates.one_success)]
    if results.spend is not None:
        spend = np.where(results.trials > 0, results.spend, 0)
        checks.insert(0, (Metric.IMPRESSIONS, results.trials, Metric.SPEND, spend, IMPRESSIONS_PER_COUNT))
    alerts: dict[tuple[int, str], Text] = {}
    # Real rows differ widely. Only a home-made sheet's first period is judged by the other rows.
    is_sheet = not any(row.ad.campaign or row.ad.group for row in observed.rows)
    window = slice(-USUAL_PERIODS - LATEST_PERIODS, None)
    for metric, counts, base_metric, base, one_count in checks:
        usual, odd = _far_from_usual(counts[window], base[window], one_count)
        totals = np.where(odd, usual, counts[-LATEST_PERIODS:]).sum(axis=1, keepdims=True)
        odd &= abs(counts[-LATEST_PERIODS:] - usual) > MATTERS * totals
        odd &= (is_sheet and len(counts) == 1) | (np.count_nonzero(base[window], axis=0) > 1)
        if metric is Metric.IMPRESSIONS:  # their price may really jump, so the spend itself must be odd too
            odd &= _is_unusual(base[window])
        for age, row in np.argwhere(odd[::-1]).tolist():
            name, at = observed.rows[row].name, (-1 - age, row)
            alert = say(
                "alert.typo",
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


def suggested_budget(estimates: Estimates) -> Decimal | None:
    """The rows' steady level, if a budget for one period would cut their spend sharply."""
    observed, settings, planned = estimates.observed, estimates.settings, estimates.pace.period
    is_plain = settings.goal.is_money and not (settings.budget_is_total or settings.monthly)
    # Around a heavier or lighter day, what the rows have is no guide to the usual budget.
    is_usual = (weights_of(settings.day_weights, Period(planned.first - WEEK, planned.last)) == 1).all()
    cuts = is_plain and is_usual and usable_budget(observed) > WELL_ABOVE * float(settings.budget)
    return steady_budget(observed, settings) if cuts else None


def _budget_alerts(estimates: Estimates, plan: Plan) -> Iterator[Text]:
    """Alerts about events, and about a budget that is too small or too large for the rows."""
    settings, active = plan.settings, estimates.observed.active
    noun, budget = noun_for(plan.rows), exactly(plan.budget, settings)
    if estimates.lift != estimates.observed.lift and not any(each.weekdays for each in settings.day_weights):
        code = "alert.event_over" if estimates.lift == 1 else "alert.event"
        yield say(code, lift=number(estimates.lift, 1))
    if plan.suggested_budget:
        now, budget = exactly(plan.suggested_budget, settings), exactly(settings.budget, settings)
        yield say("alert.raise_budget", noun=noun, now=now, budget=budget, period=period_noun(settings))
    seen = estimates.most_seen * active
    planned = float(sum(plan.amounts.values()))
    if settings.goal.is_money and seen.any() and FAR_ABOVE * np.maximum(seen, estimates.now).sum() < planned:
        yield say("alert.beyond_seen", noun=noun, budget=budget, seen=roughly(seen.sum(), settings))
    if plan.unspent > MUCH_UNSPENT * plan.budget and not settings.budget_is_guessed:
        left = {row.name: float(row.amount) - (row.expected_spend or 0) for row in plan.rows}
        largest = max(left.values())
        most = sorted((name for name in left if left[name] > largest / 5), key=lambda name: -left[name])
        yield say("alert.unspent", unspent=roughly(plan.unspent, settings), budget=budget, names=listed(most))


def _missing_results(estimates: Estimates) -> Iterator[Text]:
    """Alerts about results that are unfinished, blank or late, or about nothing running at all."""
    observed, settings = estimates.observed, estimates.settings
    results, activity, cost = observed.results, observed.activity, settings.goal.cost
    ran = np.flatnonzero(estimates.evidence.exposure.any(axis=1))
    if activity.is_all_off:
        yield say("alert.all_off")
    elif len(ran) and ran[-1] >= estimates.finished:
        yield say("alert.unfinished", period=formats.period(observed.periods[ran[-1]]))
    elif len(ran) and activity.end < observed.periods[-1].last:
        yield say("alert.nothing_ran", period=formats.period(observed.periods[ran[-1]]))

    lacking = ~complete_rows(results, settings) & observed.comparable[observed.row_of_ad][results.ad_index]
    lacking &= (results.column(cost) > 0) | (results.column(settings.success) > 0)
    if lacking.any():
        names = listed(sorted({results.ads[ad].name for ad in np.unique(results.ad_index[lacking])}))
        about = {"success": str(settings.success), "cost": str(cost)}
        yield say("alert.blanks", results=count(lacking.sum(), "result"), names=names, **about)

    ads = zip(results.ads, activity.lag.tolist(), activity.states, strict=True)
    late = {(ad.channel, ad.account, lag) for ad, lag, state in ads if lag and state is State.ACTIVE}
    for channel, account, lag in sorted(late):
        last = formats.period(Period(activity.end - lag, activity.end - lag, observed.periods[-1].dated))
        where = f"{channel} {account}".strip() or say("alert.no_channel")
        yield say("alert.late_channel", channel=where, period=last)


def _row_alerts(estimates: Estimates, plan: Plan) -> Iterator[Text]:
    """Alerts that name rows, the largest first."""
    observed, rows = estimates.observed, plan.rows
    largest_first = sorted(range(len(rows)), key=lambda at: (-observed.now[at], rows[at].name))

    def naming(which: Flags, code: str, **about: Text) -> Iterator[Text]:
        if which.any():
            yield say(code, names=listed([rows[at].name for at in largest_first if which[at]]), **about)

    changes = np.array([0 if row.holds else row.change for row in rows], float)
    if (idle := estimates.newly_idle).any():
        period = formats.period(observed.periods[-1])
        yield from naming(idle & (changes <= 0), "alert.idle", period=period)
        # A limit, or a method that takes no small steps, may raise such a row all the same.
        yield from naming(idle & (changes > 0), "alert.idle_rises", period=period)
    if observed.previous and not observed.active.all():
        was_funded = np.array(for_rows(observed.rows, observed.previous.amounts), bool)
        is_stopped = [each not in (State.ACTIVE, State.PAUSED) for each in observed.states]
        yield from naming(was_funded & is_stopped, "alert.stopped")
    has_another_aim = observed.active & ~observed.comparable
    yield from naming(has_another_aim, "alert.objectives", noun=noun_for(rows), main=observed.objective)
    is_late = _perhaps_late(estimates) & (changes < 0) & observed.active
    yield from naming(is_late, "alert.perhaps_late", metric=str(plan.settings.success))
    # A row that holds is folded away, so its advice is said here too.
    for at in [at for at in largest_first if rows[at].bid_target][:MOST_TOLD]:
        yield say("alert.bid_target", name=rows[at].name, advice=estimates.bids[at].text)
    is_tiring = [row.label is Label.TIRING and row.now > SMALL_ROW * plan.budget for row in rows]
    yield from naming(np.array(is_tiring), "alert.tiring")


def _perhaps_late(estimates: Estimates) -> Flags:
    """The rows with a shortfall that deepens day by day. One export cannot show whether it will fill."""
    results, counts_clicks = estimates.sound, estimates.settings.success is Metric.CLICKS
    is_known = results.restatements is not None or estimates.learned.incomplete_periods
    if is_known or counts_clicks or len(results.successes) < LATE_PERIODS + WEEK:
        return np.zeros(len(estimates.now), bool)
    used, won = estimates.sound_totals(slice(-LATE_PERIODS - 4 * WEEK, -LATE_PERIODS))
    usual = results.exposure[-LATE_PERIODS:] * (won / np.maximum(used, 1e-9))
    counted, due = results.successes[-LATE_PERIODS:], usual.sum(0)
    deepens = (np.diff(counted / np.maximum(usual, 1e-9), axis=0) < 0).all(axis=0)
    luck = SURELY_SHORT * np.sqrt(due * estimates.one_success)
    return deepens & (due - counted.sum(0) > np.maximum(luck, due / 3))


def _too_few(estimates: Estimates) -> Iterator[Text]:
    settings, rivals = estimates.settings, estimates.observed.competing & estimates.tested
    successes, rows = estimates.evidence.successes.sum(axis=0) @ rivals, int(rivals.sum())
    enough = ENOUGH_PER_ROW * rows * estimates.one_success
    if rows and not successes:
        used = quantity(estimates.evidence.exposure.sum(axis=0) @ rivals, settings.goal.cost, settings)
        yield say("alert.none_yet", used=used, metric=str(settings.success))
    elif rows > 1 and successes < enough and estimates.p_best.max() < CLEAR_LEADER:
        so_far = quantity(successes, settings.success, settings)
        yield say("alert.too_few", successes=so_far, rows=count(rows, noun_for(estimates.observed.rows)))


def _target_alerts(estimates: Estimates, amounts: Floats) -> Iterator[Text]:
    """One alert, if the plan as a whole is expected to miss the target."""
    settings, target = estimates.settings, estimates.settings.target_rate
    if not (target and estimates.sound.successes.any()):
        return
    budgets = BUDGETS * amounts * estimates.observed.comparable  # budgets × rows
    spend, reported = estimates.response.means(budgets)
    successes = reported * estimates.worth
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
