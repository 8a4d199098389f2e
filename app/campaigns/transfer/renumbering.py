"""Gives the ads that plans and limits name the IDs that they have in this installation."""

import re
from collections.abc import Callable
from dataclasses import replace

from app.records.ads import Ad, Level
from app.records.plans import Plan, PlanRow
from app.records.settings import Settings

NewId = Callable[[int], int]
_ID = re.compile(r"[1-9][0-9]{0,9}")


def renumbered_plan(plan: Plan, new_id: NewId) -> Plan:
    rows = tuple(_row(row, new_id) for row in plan.rows)
    return replace(plan, settings=renumbered_settings(plan.settings, new_id), rows=rows)


def renumbered_settings(settings: Settings, new_id: NewId) -> Settings:
    limits = tuple(replace(limit, key=_key(limit.level, limit.key, new_id)) for limit in settings.limits)
    return replace(settings, limits=limits)


def _row(row: PlanRow, new_id: NewId) -> PlanRow:
    ads = tuple(replace(advice, ad=_ad(advice.ad, new_id)) for advice in row.ads)
    return replace(row, key=_key(row.level, row.key, new_id), ad=_ad(row.ad, new_id), ads=ads)


def _ad(ad: Ad, new_id: NewId) -> Ad:
    return ad if ad.id is None else replace(ad, id=new_id(ad.id))


def _key(level: Level, key: str, new_id: NewId) -> str:
    """An ad's key is its ID. Those of its parents are made of names and the platform's IDs."""
    return str(new_id(int(key))) if level is Level.AD and _ID.fullmatch(key) else key
