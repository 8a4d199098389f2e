"""What the method has learned about the campaign, in plain words."""

from app import formats
from app.engine.assessment import Learned
from app.planner.phrases import LEVEL_NOUNS, period_noun
from app.records.settings import Settings


def lessons(learned: Learned, settings: Settings) -> tuple[str, ...]:
    """A sentence for each finding. The method gives none that the data does not support."""
    period, successes = period_noun(settings), settings.goal.success
    sentences = []
    if learned.half_life is not None:
        age = formats.count(max(round(learned.half_life), 1), period)
        sentences.append(f"Performance changes over time, so results about {age} old count half.")
    if learned.incomplete_periods and learned.incomplete_share is not None:
        count = learned.incomplete_periods
        latest = f"The last {period} is" if count == 1 else f"The last {count} {period}s are"
        share = _round_percent(learned.incomplete_share)
        sentences.append(f"{latest} about {share} incomplete, as {successes} can be reported late.")
    if learned.doubling_gain is not None:
        gain, noun = _round_percent(learned.doubling_gain), LEVEL_NOUNS[settings.level]
        sentences.append(f"Doubling one {noun}’s budget brings about {gain} more {successes}.")
    return tuple(sentences)


def _round_percent(fraction: float) -> str:
    """To the nearest five points: the estimates are no finer than that."""
    return formats.percent(max(round(fraction * 20), 1) / 20)
