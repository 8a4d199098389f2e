"""A span of a campaign's periods: reading one, and cutting the results down to it."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import replace

from app.ingest.answers import parse_period
from app.planner.allocating.fitting import evidence_of, marked_broken, without
from app.planner.observing.observe import Observed, join_overlaps, observe
from app.records.errors import Refusal
from app.records.plans import Plan
from app.records.results import History, Period
from app.records.settings import Settings

LATELY = 7  # periods. At the end of a past span, the ads that ran in these were the running ones


def parse_span(first: str, last: str) -> Period | None:
    """Two ISO dates or two numbers. None if both are empty."""
    if not (first.strip() or last.strip()):
        return None
    start, end = parse_period(first), parse_period(last)
    if start.dated != end.dated or start.first > end.last:
        raise Refusal("The span must be two dates or two numbers, the earlier one first.", "period")
    return Period(start.first, end.last, start.dated)


def extent(periods: Sequence[Period]) -> Period | None:
    """From the first period to the last. They must be in order, and not overlap."""
    return Period(periods[0].first, periods[-1].last, periods[0].dated) if periods else None


def joined(periods: Sequence[Period]) -> list[Period]:
    """In order and apart: those that overlap become one."""
    return list(join_overlaps(tuple(periods))[0])


def positions(periods: Sequence[Period], span: Period) -> slice:
    """The periods that end in the span, so that neighbouring spans count each one once."""
    ends = [period.last for period in periods if period.dated == span.dated]
    return slice(bisect_left(ends, span.first), bisect_right(ends, span.last))


def reporting(settings: Settings, previous: Plan | None) -> Settings:
    """With what the latest plan set aside as broken tracking."""
    found = previous.set_aside if previous else ()
    return replace(settings, tracking_marks=found + settings.tracking_marks)


def comparable(history: History, settings: Settings, previous: Plan | None) -> Observed:
    """The results on which ads can be compared: with sound tracking, and of the goal's own objective."""
    observed = observe(history, reporting(settings, previous), previous)
    evidence = evidence_of(observed)
    return replace(observed, observations=without(evidence, marked_broken(evidence)))


def cut(observed: Observed, kept: slice) -> Observed:
    """Those periods alone, with the ads that were running at their end."""
    whole = observed.observations
    is_past = kept.stop < len(observed.periods)
    active = whole.exposure[: kept.stop][-LATELY:].sum(0) > 0 if is_past else observed.active
    return replace(observed, periods=observed.periods[kept], observations=whole.during(kept), active=active)
