"""Finds what the user chose for earlier files like this one."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from app.readers.reading import Habit
from app.readers.vocabulary import key

_NO_DIGITS = str.maketrans("", "", "0123456789")
_LEAST_SHARED = 0.6  # of two layouts' headers together (Jaccard index), for them to be one report


def layout_of(headers: Sequence[str]) -> tuple[str, ...]:
    """Digits are left out, as a sheet with a column per day has new ones each time."""
    return tuple(sorted({key(header).translate(_NO_DIGITS) for header in headers}))


def signature_of(layout: Sequence[str]) -> str:
    return hashlib.sha256("\n".join(layout).encode()).hexdigest()[:32]


def recall(habits: Mapping[str, Habit], layout: tuple[str, ...], platform: str) -> Habit | None:
    """The habit of this layout, or else of the latest like it. `habits` are by signature, oldest first.

    A choice of campaigns is about the ad account, so it holds for any report from the same platform.
    """
    near = {signature_of(layout)}
    if not all(habit.layout for habit in habits.values()):
        # Some habits have only their signature, which still shows when one column has been added.
        near.update(signature_of(layout[:index] + layout[index + 1 :]) for index in range(len(layout)))
    alike = {
        signature: habit
        for signature, habit in habits.items()
        if signature in near or (habit.platform in ("", platform) and _overlap(habit.layout, layout))
    }
    related = [habit for each, habit in habits.items() if each in alike or habit.platform == platform != ""]
    if not related:
        return None
    latest = related[-1]
    return replace(
        alike.get(signature_of(layout)) or next(reversed(alike.values()), Habit()),
        campaigns=latest.campaigns,
        seen_campaigns=latest.seen_campaigns,
        campaign_ids=latest.campaign_ids,
    )


def _overlap(earlier: Collection[str], layout: Collection[str]) -> bool:
    shared = len({*earlier} & {*layout})
    return shared >= _LEAST_SHARED * len({*earlier, *layout}) or 0 < shared == len(earlier)
