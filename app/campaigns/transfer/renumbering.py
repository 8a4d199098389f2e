"""Gives the ads that plans and limits name the IDs that they have in this installation."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from msgspec import structs

from app.campaigns.transfer.lines import ChangeRow, PlanLine
from app.records.ads import Ad, Level
from app.records.plans import PlanRow
from app.records.settings import Settings

NewId = Callable[[int], int]
_ID = re.compile(r"[1-9][0-9]{0,9}")


def renumbered_line(line: PlanLine, new_id: NewId) -> PlanLine:
    plan = line.plan
    rows = tuple(_row(row, new_id) for row in plan.rows)
    keys = {old.key: new.key for old, new in zip(plan.rows, rows, strict=True)}
    settings, set_aside = renumbered_settings(plan.settings, new_id), _keyed(plan.set_aside, new_id)
    return structs.replace(
        line,
        plan=replace(plan, settings=settings, rows=rows, set_aside=set_aside),
        applied_amounts={keys[key]: amount for key, amount in line.applied_amounts.items() if key in keys},
    )


def renumbered_change(change: ChangeRow, new_id: NewId) -> ChangeRow:
    if not change.revisions.settings:
        return change
    before, after = (renumbered_settings(each, new_id) for each in change.revisions.settings)
    return structs.replace(change, revisions=replace(change.revisions, settings=(before, after)))


def renumbered_settings(settings: Settings, new_id: NewId) -> Settings:
    return replace(
        settings,
        limits=_keyed(settings.limits, new_id),
        adjustments=_keyed(settings.adjustments, new_id),
        tracking_marks=_keyed(settings.tracking_marks, new_id),
    )


def _keyed(items: tuple[Any, ...], new_id: NewId) -> tuple[Any, ...]:
    return tuple(replace(item, key=_key(item.level, item.key, new_id)) for item in items)


def _row(row: PlanRow, new_id: NewId) -> PlanRow:
    ads = tuple(replace(advice, ad=_ad(advice.ad, new_id)) for advice in row.ads)
    return replace(row, key=_key(row.level, row.key, new_id), ad=_ad(row.ad, new_id), ads=ads)


def _ad(ad: Ad, new_id: NewId) -> Ad:
    return ad if ad.id is None else replace(ad, id=new_id(ad.id))


def _key(level: Level, key: str, new_id: NewId) -> str:
    """An ad's key is its ID. Those of its parents are made of names and the platform's IDs."""
    return str(new_id(int(key))) if level is Level.AD and _ID.fullmatch(key) else key
