"""What the method has learned about the campaign, in plain words."""

from collections.abc import Iterator

from app.engine.assessment import Learned
from app.planner.phrases import period_noun
from app.records.messages import Figure, Text, count, percent, say
from app.records.settings import Settings


def lessons(learned: Learned, noun: str, settings: Settings) -> Iterator[Text]:
    """A sentence for each finding. The method gives none that the data does not support."""
    period, metric = period_noun(settings), str(settings.goal.success)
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
