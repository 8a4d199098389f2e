"""From a campaign's history to its verdict, in plain words."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from app import formats
from app.engine import verdict as engine
from app.engine.classic import chi_squared, gather, pairwise_z
from app.engine.observations import Choice, Observations
from app.planner.observing import Observed
from app.planner.phrases import period_noun
from app.planner.rows import rows_at
from app.planner.sums import comparable, cut, extent, positions
from app.records.ads import Level
from app.records.arrays import Floats, Ints
from app.records.errors import Refusal
from app.records.plans import Plan, Range
from app.records.reports import AdVerdict, Decision, PairTest, Standing, Verdict
from app.records.results import History, Period, Results
from app.records.settings import Aim, Settings

WORTH_SWITCHING = 0.7  # the part of the wait that must be left, at most, for another aim to be suggested
USUAL_MARGIN = 0.05
WIDEST_MARGIN = 0.5
UNLIKELY_CHANCE = 0.01  # of the leader's chance of being best
MOST_PAIRED_ADS = 8  # which make 28 pairs
# A test's totals, given without dates, are taken to cover this many days. Noise averages out over them.
DAYS_IN_TOTALS = 5
# A day that is judged once needs less caution than the first of many looks: a threefold lead will do.
DAYS_IN_LONE_DAY = 2


def is_test(settings: Settings, results: Results) -> bool:
    """Whether the campaign is after a winner: by its settings, or because its ads share a single budget."""
    return settings.seeks_winner or _has_one_budget(settings, results)


def as_judged(settings: Settings, results: Results) -> Settings:
    """Switch to the ad level if all the ads share one budget. Otherwise return the same settings object."""
    return replace(settings, level=Level.AD) if _has_one_budget(settings, results) else settings


def _has_one_budget(settings: Settings, results: Results) -> bool:
    return len(results.ads) > 1 and len(rows_at(results.ads, settings.level, results.holders)) == 1


def judge(
    history: History,
    settings: Settings,
    previous: Plan | None = None,
    *,
    margin: float = USUAL_MARGIN,
    span: Period | None = None,
) -> Verdict:
    """Compare the running ads, and any that did better than them, over `span` or else over all the results.

    The latest plan, as `previous`, tells an ad that was rested from one that has stopped.
    """
    if not 0 < margin <= WIDEST_MARGIN:
        raise Refusal(f"The margin must be above 0 and at most {WIDEST_MARGIN:g}.", "margin")
    observed = comparable(history, as_judged(settings, history.results), previous)
    if span is not None:
        observed = cut(observed, positions(observed.periods, span))
    return verdict_on(observed, settings, margin)


def days_in_each(periods: tuple[Period, ...]) -> int:
    """Over how many days a period's noise averages out. A single period is taken for a whole test."""
    if len(periods) != 1 or periods[0].length > 1:
        return 1
    return DAYS_IN_LONE_DAY if periods[0].dated else DAYS_IN_TOTALS


def verdict_on(observed: Observed, settings: Settings, margin: float = USUAL_MARGIN) -> Verdict:
    """The verdict on these rows. The settings are the campaign's own, whatever the level of the rows."""
    seen = observed.observations
    # Where all but one have been paused, the question is whether that one deserved to stay.
    among = observed.active if engine.can_judge(seen, observed.active) else np.ones_like(observed.active)
    if not engine.can_judge(seen, among):
        return Verdict(Decision.TOO_EARLY, "Too early to tell", _what_is_missing(seen, settings), margin)
    judgement = engine.judge(seen, among, margin, days_in_each(observed.periods))
    test, needed, outcome = judgement.test, judgement.periods_needed, _outcome(judgement, margin)
    rivals = np.flatnonzero(test.rivals)
    ranked = np.append(test.leader, rivals[np.argsort(-judgement.estimates.estimate[rivals], kind="stable")])
    ads = tuple(_ads(observed, judgement, ranked, settings))
    totals = gather(seen, Choice(test.contenders))
    successes, trials = totals.successes[ranked], totals.trials[ranked]
    overall = chi_squared(successes, trials)
    is_waiting = outcome in (Decision.OPEN, Decision.CLOSE_ENOUGH)
    # The platform divides a single budget, so no aim of ours can hasten the verdict on its ads.
    soonest = needed.at_this_split if _has_one_budget(settings, observed.results) else needed.at_best_split
    verdict = Verdict(
        outcome=outcome,
        headline="",
        advice="",
        margin=margin,
        span=extent(observed.periods),
        winner=ads[0].name if outcome is Decision.WINNER else None,
        leader=ads[0].name,
        challenger=None if judgement.challenger is None else observed.rows[judgement.challenger].name,
        value_remaining=judgement.risk.value_remaining,
        periods_needed=needed.at_this_split if is_waiting else None,
        periods_needed_seeking=soonest if is_waiting else None,
        noise=test.fitted.noise_variance.item() ** 0.5,
        chi2=float(overall.statistic),
        p_value=float(overall.p_value),
        ads=ads,
        pairs=tuple(_pair_tests(ads[:MOST_PAIRED_ADS], successes, trials)),
        left_out=tuple(observed.rows[at].name for at in np.flatnonzero(~test.contenders)),
    )
    return _explained(verdict, settings)


def _outcome(judgement: engine.Judgement, margin: float) -> Decision:
    if judgement.test.decided:
        return Decision.WINNER
    if judgement.test.overtakers.any():
        return Decision.OVERTAKEN
    is_safe = judgement.risk.value_remaining <= margin and judgement.challenger is None
    return Decision.CLOSE_ENOUGH if is_safe else Decision.OPEN


def _ads(
    observed: Observed, judgement: engine.Judgement, ranked: Ints, settings: Settings
) -> Iterator[AdVerdict]:
    """`ranked` has the leader's position, and then its rivals' from best to worst."""
    test, risk, seen, estimates = judgement.test, judgement.risk, observed.observations, judgement.estimates
    # Where every success is one of the trials, no rate is above one.
    is_bounded = not settings.goal.is_money and (seen.successes <= seen.trials).all()
    rates = np.stack([estimates.estimate, estimates.low, estimates.high], 1).clip(
        0, 1 if is_bounded else None
    )
    beaten, overtakers = test.beaten, test.overtakers
    exposure, successes = seen.exposure.sum(0), seen.successes.sum(0)
    for at, contender in zip(ranked, test.contenders.cumsum()[ranked] - 1, strict=True):
        is_unlikely = risk.p_best[contender] < UNLIKELY_CHANCE * risk.p_best.max() and not overtakers[at]
        standing = Standing.BEATEN if beaten[at] else Standing.UNLIKELY if is_unlikely else Standing.UNDECIDED
        if at == ranked[0]:
            standing = Standing.WINNER if test.decided else Standing.LEADING
        yield AdVerdict(
            key=observed.rows[at].key,
            name=observed.rows[at].name,
            standing=standing,
            exposure=float(exposure[at]),
            successes=float(successes[at]),
            rate=Range(*rates[at].tolist()),
            p_best=float(risk.p_best[contender]),
            p_close=float(risk.p_close[contender]),
            expected_loss=float(risk.loss[contender]),
            is_running=bool(observed.active[at]),
        )


def _pair_tests(ads: Sequence[AdVerdict], successes: Floats, trials: Floats) -> Iterator[PairTest]:
    scores, p_values = pairwise_z(successes[: len(ads)], trials[: len(ads)])
    for one, other in combinations(range(len(ads)), 2):
        yield PairTest(ads[one].name, ads[other].name, float(scores[one, other]), float(p_values[one, other]))


def _what_is_missing(observations: Observations, settings: Settings) -> str:
    if ((observations.exposure > 0).sum(1) > 1).any():
        return f"No ad has brought any {settings.success} yet."
    return "A verdict needs results for at least two ads that ran at the same time."


def _explained(verdict: Verdict, settings: Settings) -> Verdict:
    """The verdict with its headline and its advice."""
    leader = verdict.leader
    match verdict.outcome:
        case Decision.WINNER:
            headline = f"{leader} is the winner"
            advice = f"{_lead(verdict, settings)} That is more than luck can explain."
        case Decision.OVERTAKEN:
            headline = "No winner: the lead has changed hands"
            advice = f"{leader} did best overall, but another has clearly beaten it lately. "
            advice += "Judge the latest results alone."
        case Decision.CLOSE_ENOUGH:
            headline = f"No winner yet, but {leader} is a safe choice"
            advice = f"No other is likely to beat it by more than {formats.percent(verdict.margin)}, "
            advice += "so waiting for proof would gain little."
        case _:
            headline, advice = "No winner yet", f"{_state_of_play(verdict)} {_outlook(verdict, settings)}"
    if verdict.challenger and verdict.outcome is not Decision.OVERTAKEN:
        advice += f" In the latest {period_noun(settings)}s, though, {verdict.challenger} has done better."
    if not verdict.ads[0].is_running:
        advice += f" {leader} is not running now."
    return replace(verdict, headline=headline, advice=advice)


def _lead(verdict: Verdict, settings: Settings) -> str:
    leader, runner_up = verdict.ads[:2]
    goal, ratio = settings.goal, leader.rate.estimate / runner_up.rate.estimate
    unit = "for the money" if goal.is_money else f"per {goal.cost.removesuffix('s')}"
    rival = f"{runner_up.name}, the next best" if len(verdict.ads) > 2 else runner_up.name
    if ratio >= 2.8:
        return f"It does about {round(ratio)} times as well as {rival}."
    more = formats.percent(max(ratio - 1, 0.01))
    return f"It brings about {more} more {settings.success} {unit} than {rival}."


def _state_of_play(verdict: Verdict) -> str:
    leader, runner_up = verdict.ads[:2]
    if leader.rate.estimate < runner_up.rate.estimate * 1.005:
        return f"{leader.name} and {runner_up.name} are level."
    open_rivals = [ad.name for ad in verdict.ads if ad.standing is Standing.UNDECIDED] or [runner_up.name]
    rivals = " or ".join(open_rivals) if len(open_rivals) <= 2 else f"any of {len(open_rivals)} others"
    return f"{leader.name} is ahead, but {rivals} could still be better."


def _outlook(verdict: Verdict, settings: Settings) -> str:
    now, seeking = verdict.periods_needed, verdict.periods_needed_seeking
    if seeking is None:
        return "On this budget, no verdict is in sight."
    more = f"more {period_noun(settings)}"
    if settings.aim is Aim.FIND_WINNER:
        return f"A verdict should take about {formats.count(seeking, more)}."
    if now is None or seeking <= WORTH_SWITCHING * now:
        wait = formats.count(seeking, more)
        return f"A verdict would come sooner with the aim set to finding the winner: in about {wait}."
    return f"At the present split, a verdict should take about {formats.count(now, more)}."
