"""A verdict as a headline and a piece of advice, with no statistical term."""

from app import formats
from app.planner.phrases import period_noun
from app.records.settings import Aim, Settings
from app.records.verdicts import Outcome, Standing, Verdict

WORTH_SWITCHING = 0.7  # the part of the wait that must be left, at most, for another aim to be suggested


def explain(verdict: Verdict, settings: Settings) -> tuple[str, str]:
    headline, advice = _by_outcome(verdict, settings)
    if verdict.challenger and verdict.outcome is not Outcome.OVERTAKEN:
        advice += f" In the latest {period_noun(settings)}s, though, {verdict.challenger} has done better."
    return headline, advice if verdict.ads[0].is_running else f"{advice} {verdict.leader} is not running now."


def _by_outcome(verdict: Verdict, settings: Settings) -> tuple[str, str]:
    match verdict.outcome:
        case Outcome.WINNER:
            advice = f"{_lead(verdict, settings)} That is more than luck can explain."
            return f"{verdict.leader} is the winner", advice
        case Outcome.OVERTAKEN:
            advice = f"{verdict.leader} did best overall, but another has clearly beaten it lately."
            return "No winner: the lead has changed hands", f"{advice} Judge the latest results alone."
        case Outcome.CLOSE_ENOUGH:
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
    return f"It brings about {formats.percent(max(ratio - 1, 0.01))} more {goal.success} {unit} than {rival}."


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
