"""From a campaign's history to its verdict, in plain words."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from app import formats
from app.engine import verdict as engine
from app.engine.classic import chi_squared, pairwise_z
from app.engine.observations import Choice, Observations
from app.engine.thompson import gather
from app.planner.observing import Observed
from app.planner.phrases import period_noun
from app.planner.rows import rows_at
from app.planner.sums import comparable, cut, extent, positions
from app.records.ads import Level
from app.records.arrays import Flags, Ints
from app.records.errors import Refusal
from app.records.plans import Plan, Range
from app.records.reports import AdVerdict, Decision, PairTest, Standing, Verdict
from app.records.results import History, Period, Results
from app.records.settings import Aim, Settings
from app.store.campaigns import Campaign
from app.store.plans import previous_plan
from app.store.results import load_history

WORTH_SWITCHING = 0.7  # the part of the wait that must be left, at most, for another aim to be suggested


def explained(verdict: Verdict, settings: Settings) -> Verdict:
    """The verdict with its headline and its advice."""
    headline, advice = _by_outcome(verdict, settings)
    if verdict.challenger and verdict.outcome is not Decision.OVERTAKEN:
        advice += f" In the latest {period_noun(settings)}s, though, {verdict.challenger} has done better."
    if not verdict.ads[0].is_running:
        advice += f" {verdict.leader} is not running now."
    return replace(verdict, headline=headline, advice=advice)


def _by_outcome(verdict: Verdict, settings: Settings) -> tuple[str, str]:
    match verdict.outcome:
        case Decision.WINNER:
            advice = f"{_lead(verdict, settings)} That is more than luck can explain."
            return f"{verdict.leader} is the winner", advice
        case Decision.OVERTAKEN:
            advice = f"{verdict.leader} did best overall, but another has clearly beaten it lately."
            return "No winner: the lead has changed hands", f"{advice} Judge the latest results alone."
        case Decision.CLOSE_ENOUGH:
            advice = f"No other is likely to beat it by more than {formats.percent(verdict.margin)}"
            headline = f"No winner yet, but {verdict.leader} is a safe choice"
            return headline, f"{advice}, so waiting for proof would gain little."
    return "No winner yet", f"{_state_of_play(verdict)} {_outlook(verdict, settings)}"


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
    noun = period_noun(settings)
    if settings.aim is Aim.FIND_WINNER or now is None or seeking <= WORTH_SWITCHING * now:
        wait = f"about {formats.count(seeking, f'more {noun}')}"
        if settings.aim is Aim.FIND_WINNER:
            return f"A verdict should take {wait}."
        return f"A verdict would come sooner with the aim set to finding the winner: in {wait}."
    return f"At the present split, a verdict should take about {formats.count(now, f'more {noun}')}."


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
    return settings.seeks_winner or _has_one_row(settings, results)


def as_judged(settings: Settings, results: Results) -> Settings:
    """Where all the ads share one budget, it is they that are compared."""
    return replace(settings, level=Level.AD) if _has_one_row(settings, results) else settings


def _has_one_row(settings: Settings, results: Results) -> bool:
    return len(results.ads) > 1 and len(rows_at(results.ads, settings.level, results.holders)) == 1


def verdict_of(campaign: Campaign, span: Period | None, margin: float) -> Verdict:
    history = load_history(campaign, span)
    results = history.results  # retired ads that were gathered into one are no contender
    contenders = results.rows(np.array([ad.id is not None for ad in results.ads], bool)[results.ad_index])
    return judge(
        replace(history, results=contenders),
        campaign.settings,
        previous_plan(campaign),
        margin=margin,
        span=span,
    )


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
    is_one_budget, settings = _has_one_row(settings, history.results), as_judged(settings, history.results)
    observed = comparable(history, settings, previous)
    if span is not None:
        observed = cut(observed, positions(observed.periods, span))
    verdict = verdict_on(observed, settings, margin)
    if is_one_budget and verdict.ads:
        # The platform divides that budget, so no aim of ours can hasten the verdict.
        verdict = explained(replace(verdict, periods_needed_seeking=verdict.periods_needed), settings)
    return verdict


def days_in_each(periods: tuple[Period, ...]) -> int:
    """Over how many days a period's noise averages out. A single period is taken for a whole test."""
    if len(periods) != 1 or periods[0].length > 1:
        return 1
    return DAYS_IN_LONE_DAY if periods[0].dated else DAYS_IN_TOTALS


def verdict_on(observed: Observed, settings: Settings, margin: float = USUAL_MARGIN) -> Verdict:
    observations, days = observed.observations, days_in_each(observed.periods)
    # Where all but one have been paused, the question is whether that one deserved to stay.
    for among in (observed.active, np.ones_like(observed.active)):
        if engine.can_judge(observations, among):
            return _verdict(observed, engine.judge(observations, among, margin, days), settings, margin)
    return Verdict(Decision.TOO_EARLY, "Too early to tell", _what_is_missing(observations, settings), margin)


def _verdict(observed: Observed, judgement: engine.Judgement, settings: Settings, margin: float) -> Verdict:
    test = judgement.test
    ranked = _rank(judgement)
    ads = _ads(observed, judgement, ranked, settings)
    outcome = _outcome(judgement, margin)
    waiting = outcome in (Decision.OPEN, Decision.CLOSE_ENOUGH)
    chi2, p_value, pairs = _classic_tests(observed, test.contenders, ranked)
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
        periods_needed=judgement.periods_needed.at_this_split if waiting else None,
        periods_needed_seeking=judgement.periods_needed.at_best_split if waiting else None,
        noise=test.fitted.noise_variance.item() ** 0.5,
        chi2=chi2,
        p_value=p_value,
        ads=ads,
        pairs=pairs,
        left_out=tuple(observed.rows[at].name for at in np.flatnonzero(~test.contenders)),
    )
    return explained(verdict, settings)


def _outcome(judgement: engine.Judgement, margin: float) -> Decision:
    if judgement.test.decided:
        return Decision.WINNER
    if judgement.test.overtakers.any():
        return Decision.OVERTAKEN
    is_safe = judgement.risk.value_remaining <= margin and judgement.challenger is None
    return Decision.CLOSE_ENOUGH if is_safe else Decision.OPEN


def _rank(judgement: engine.Judgement) -> Ints:
    """The leader's position, then its rivals' from best to worst."""
    rivals = np.flatnonzero(judgement.test.rivals)
    order = np.argsort(-judgement.estimates.estimate[rivals], kind="stable")
    return np.append(judgement.test.leader, rivals[order])


def _ads(
    observed: Observed, judgement: engine.Judgement, ranked: Ints, settings: Settings
) -> tuple[AdVerdict, ...]:
    test, risk = judgement.test, judgement.risk
    exposure, successes = observed.observations.exposure.sum(0), observed.observations.successes.sum(0)
    standings = _standings(judgement)
    rates = _rate_ranges(observed, judgement, settings)
    among_contenders = test.contenders.cumsum() - 1
    return tuple(
        AdVerdict(
            key=observed.rows[at].key,
            name=observed.rows[at].name,
            standing=standings[place],
            exposure=float(exposure[at]),
            successes=float(successes[at]),
            rate=rates[at],
            p_best=float(risk.p_best[place]),
            p_close=float(risk.p_close[place]),
            expected_loss=float(risk.loss[place]),
            is_running=bool(observed.active[at]),
        )
        for at, place in zip(ranked, among_contenders[ranked], strict=True)
    )


def _standings(judgement: engine.Judgement) -> list[Standing]:
    """Each contender's standing."""
    test, p_best = judgement.test, judgement.risk.p_best
    beaten, rivals = test.beaten[test.contenders], test.rivals[test.contenders]
    unlikely = (p_best < UNLIKELY_CHANCE * p_best.max()) & ~test.overtakers[test.contenders]
    standings = np.select(
        [~rivals & test.decided, ~rivals, beaten, unlikely],
        [Standing.WINNER, Standing.LEADING, Standing.BEATEN, Standing.UNLIKELY],
        Standing.UNDECIDED,
    )
    return [Standing(text) for text in standings.tolist()]


def _rate_ranges(observed: Observed, judgement: engine.Judgement, settings: Settings) -> list[Range]:
    """Each row's rate. Where every success is one of the trials, no rate is above one."""
    observations, estimates = observed.observations, judgement.estimates
    bounded = not settings.goal.is_money and (observations.successes <= observations.trials).all()
    table = np.stack([estimates.estimate, estimates.low, estimates.high], 1)
    return [Range(*row) for row in table.clip(0, 1 if bounded else None).tolist()]


def _classic_tests(
    observed: Observed, contenders: Flags, ranked: Ints
) -> tuple[float, float, tuple[PairTest, ...]]:
    totals = gather(observed.observations, Choice(contenders))
    overall = chi_squared(totals.successes[ranked], totals.trials[ranked])
    paired = ranked[:MOST_PAIRED_ADS]
    scores, p_values = pairwise_z(totals.successes[paired], totals.trials[paired])
    names = [observed.rows[at].name for at in paired]
    pairs = tuple(
        PairTest(names[first], names[second], float(scores[first, second]), float(p_values[first, second]))
        for first, second in combinations(range(len(paired)), 2)
    )
    return float(overall.statistic), float(overall.p_value), pairs


def _what_is_missing(observations: Observations, settings: Settings) -> str:
    if ((observations.exposure > 0).sum(1) > 1).any():
        return f"No ad has brought any {settings.success} yet."
    return "A verdict needs results for at least two ads that ran at the same time."
