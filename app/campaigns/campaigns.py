"""Creating a campaign, and changing what it is for."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from functools import cache
from hashlib import sha256
from typing import Any
from zoneinfo import available_timezones

from app import formats
from app.campaigns.ads import add_to
from app.campaigns.changes import Edit, changing
from app.ingest.names import tidy_name
from app.planner.checking import check_settings
from app.planner.suggestions import DEFAULT_MIN_AMOUNT, starting_limits
from app.records.ads import Ad
from app.records.errors import Conflict, Refusal
from app.records.settings import Settings
from app.store.campaigns import (
    MAX_NAME_LENGTH,
    Campaign,
    add_campaign,
    count_campaigns,
    drop_campaign,
    lock_campaign,
)
from app.store.changes import Kind, add_change
from app.store.database import transaction
from app.store.teams import Team

MAX_CAMPAIGNS_PER_TEAM = 2000


@cache
def time_zones() -> list[str]:
    return sorted(available_timezones() - {"localtime", "Factory"})


def starting_settings(**chosen: Any) -> Settings:
    """What the user chose, and the limits that a new campaign starts with unless they chose otherwise."""
    return Settings(**starting_limits(chosen["goal"]) | chosen)


def create_campaign(
    team_id: int, author: str, name: str, settings: Settings, time_zone: str = "UTC", ads: Sequence[Ad] = ()
) -> Campaign:
    with creating(team_id, author, name, settings, time_zone) as edit:
        add_to(edit, ads)
    return edit.campaign


@contextmanager
def creating(
    team_id: int | None, author: str, name: str, settings: Settings, time_zone: str = "UTC"
) -> Iterator[Edit]:
    """A new campaign's first change. If the block fails, there is no campaign."""
    with transaction():
        campaign = new_campaign(team_id, name, settings, time_zone)
        with changing(campaign, author, Kind.SETTINGS, "Created the campaign") as edit:
            yield edit


def new_campaign(team_id: int | None, name: str, settings: Settings, time_zone: str) -> Campaign:
    """Checked and added, but not committed: it has no change or plan yet."""
    check_settings(settings)
    campaign = Campaign(team_id=team_id, name=_name(name), time_zone=_time_zone(time_zone), settings=settings)
    _check_room(team_id)
    add_campaign(campaign)
    return campaign


@transaction()
def move_campaign(campaign: Campaign, author: str, team: Team) -> None:
    """The plan stays as it is."""
    _check_room(team.id)
    lock_campaign(campaign)
    campaign.team_id = team.id
    add_change(campaign, author, Kind.SETTINGS, f"Moved the campaign to {team.name}")


@transaction()
def delete_campaign(campaign: Campaign) -> None:
    drop_campaign(campaign)


def _check_room(team_id: int | None) -> None:
    if count_campaigns(team_id) >= MAX_CAMPAIGNS_PER_TEAM:
        raise Refusal(f"A team holds up to {MAX_CAMPAIGNS_PER_TEAM:,} campaigns. Delete some first.")


def fingerprint(campaign: Campaign) -> str:
    """Differs after any change to the campaign's settings. A form carries it, to tell when it is stale."""
    return sha256(repr((campaign.name, campaign.time_zone, campaign.settings)).encode()).hexdigest()[:16]


def update_campaign(campaign: Campaign, author: str, changes: Mapping[str, Any], seen: str = "") -> None:
    """`changes` may hold `name`, `time_zone`, `is_archived` and any field of `Settings`."""
    with changing(campaign, author, Kind.SETTINGS) as edit:
        is_stale = seen and seen != fingerprint(campaign)
        done = _apply_details(campaign, changes) + _apply_settings(edit, changes)
        if done and is_stale:
            raise Conflict(
                "Someone changed this campaign’s settings after you opened this page. "
                "See the history for what they did, or save again to replace it."
            )
        edit.is_void = not done
        summary = "; ".join(done)
        edit.change.summary = summary[:1].upper() + summary[1:]


def _apply_details(campaign: Campaign, changes: Mapping[str, Any]) -> list[str]:
    done = []
    if (name := _name(changes.get("name", campaign.name))) != campaign.name:
        campaign.name = name
        done.append(f"renamed the campaign to “{name}”")
    if (zone := _time_zone(changes.get("time_zone", campaign.time_zone))) != campaign.time_zone:
        campaign.time_zone = zone
        done.append(f"set the time zone to {zone}")
    if (is_archived := changes.get("is_archived", campaign.is_archived)) != campaign.is_archived:
        campaign.is_archived = is_archived
        done.append("archived the campaign" if is_archived else "restored the campaign")
    return done


def _apply_settings(edit: Edit, changes: Mapping[str, Any]) -> list[str]:
    old = edit.campaign.settings
    names = [field.name for field in fields(Settings)]
    differing = {
        name: changes[name] for name in names if name in changes and changes[name] != getattr(old, name)
    }
    if not differing:
        return []
    new = replace(old, **differing)
    if old.goal.is_money and not new.goal.is_money and new.min_amount == DEFAULT_MIN_AMOUNT:
        new = replace(new, min_amount=None)  # nobody chose it, so it must not stand in the way
    check_settings(new)
    _check_fit(edit, old, new)
    edit.campaign.settings = new
    return [_describe(name, new) for name in differing]


def _check_fit(edit: Edit, old: Settings, new: Settings) -> None:
    """Refuse settings under which what is stored would take on another meaning."""
    if not new.cadence.fits(edit.results.periods):
        kind = "numbers" if new.cadence.is_dated else "dates"
        raise Refusal(f"This campaign’s results have {kind}, so its periods must too.", "cadence")
    amounts = any(not limit.is_share for limit in new.limits) or new.min_amount or new.min_change
    if new.goal.cost != old.goal.cost and amounts:
        raise Refusal(f"Some limits are amounts of {old.goal.cost}. Remove them first, under Limits.", "goal")
    if new.goal != old.goal and new.target is not None and new.target == old.target:
        raise Refusal("The target was set for the old goal. Remove it first, under Limits.", "goal")


def _describe(name: str, settings: Settings) -> str:
    value = getattr(settings, name)
    if name == "budget":
        return f"set the budget to {formats.amount(value, settings)}"
    if isinstance(value, str):
        return f"set the {name} to {value.replace('_', ' ')}"
    return f"changed the {_WORDS.get(name, name.replace('_', ' '))}"


_WORDS = {
    "budget_is_total": "kind of budget",
    "max_change": "cap on changes",
    "min_amount": "smallest useful amount",
    "min_change": "smallest change",
}


def _name(text: str) -> str:
    return tidy_name(text, "name", MAX_NAME_LENGTH, required=True)


def _time_zone(name: str) -> str:
    if name not in time_zones():
        raise Refusal(f"“{name[:40]}” is not a time zone. One looks like Europe/Berlin.", "time_zone")
    return name
