"""Creating a campaign, and changing what it is for."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from decimal import Decimal
from functools import cache
from typing import Any
from zoneinfo import available_timezones

from babel.numbers import is_currency

from app import formats
from app.features.ads.service.ads import add_to
from app.features.campaigns.service.changes import Edit, changing
from app.ingest.accounts import results_in, settings_in
from app.ingest.checks import check_rate, tidy_name
from app.planner.pacing import keep_past_months
from app.planner.settings import check_outcome, check_settings, with_implied
from app.records.ads import Ad
from app.records.declaring import Unit, Value, declared, values_in
from app.records.errors import Conflict, Question, Refusal
from app.records.settings import Settings
from app.records.stages import with_tallies_placed
from app.store.campaigns import (
    MAX_NAME_LENGTH,
    Campaign,
    Kind,
    add_change,
    count_campaigns,
    drop_campaign,
    lock_campaign,
)
from app.store.database import transaction
from app.store.imports import drop_uploads
from app.store.plans import settings_by_month
from app.store.reports import drop_links
from app.store.sources import check_nothing_to_put_back, drop_platform_access
from app.store.teams import Team, forget_outsiders

MAX_CAMPAIGNS_PER_TEAM = 2000
MOVED = "Moved the campaign to another team"


@cache
def time_zones() -> list[str]:
    return sorted(available_timezones() - {"localtime", "Factory"})


def starting_settings(**chosen: Any) -> Settings:
    """What the user chose, and what that implies."""
    return Settings(**with_implied(chosen))


def create_campaign(
    team_id: int, author: str, name: str, settings: Settings, time_zone: str = "UTC", ads: Sequence[Ad] = ()
) -> Campaign:
    with creating(team_id, author, name, settings, time_zone) as edit:
        add_to(edit, ads)
    return edit.campaign


@contextmanager
def creating(
    team_id: int | None,
    author: str,
    name: str,
    settings: Settings,
    time_zone: str = "UTC",
    kind: Kind = Kind.SETTINGS,
) -> Iterator[Edit]:
    """A new campaign's first change. It has no ID until the block ends, and none if that fails."""
    check_room(team_id)
    campaign = new_campaign(team_id, name, settings, time_zone)
    with changing(campaign, author, kind, "Created the campaign") as edit:
        yield edit


def new_campaign(team_id: int | None, name: str, settings: Settings, time_zone: str) -> Campaign:
    """Return a campaign that is checked, but not stored."""
    check_settings(settings)
    details = {"name": _name(name), "time_zone": checked_time_zone(time_zone), "settings": settings}
    return Campaign(team_id=team_id, version=0, stored_bytes=0, **details)


@transaction()
def move_campaign(campaign: Campaign, author: str, team: Team) -> None:
    """The plan stays as it is. Each team's members can read the history, so it names neither team."""
    check_room(team.id)
    lock_campaign(campaign)
    campaign.team_id = team.id
    drop_links(campaign)
    drop_platform_access(campaign)
    drop_uploads(campaign)
    forget_outsiders(campaign.id, team)
    add_change(campaign, author, Kind.SETTINGS, MOVED)


@transaction()
def delete_campaign(campaign: Campaign) -> None:
    check_nothing_to_put_back(campaign)
    drop_campaign(campaign)


def check_room(team_id: int | None, more: int = 1) -> None:
    if count_campaigns(team_id) + more > MAX_CAMPAIGNS_PER_TEAM:
        raise Refusal(f"A team holds up to {MAX_CAMPAIGNS_PER_TEAM:,} campaigns. Delete some first.")


def update_campaign(
    campaign: Campaign, author: str, changes: Mapping[str, Any], seen: str = ""
) -> int | None:
    """Return the change's number, if anything changed.

    `changes` may hold `name`, `time_zone`, `is_archived`, any field of `Settings`, and with a new currency
    its `rate`: how many of it one unit of the old currency is worth.
    """
    with changing(campaign, author, Kind.SETTINGS) as edit:
        is_stale = seen and seen != campaign.revision
        done = _apply_details(campaign, changes) + _apply_settings(edit, changes)
        if done and is_stale:
            raise Conflict(
                "Someone changed this campaign’s settings after you opened this page. "
                "See the history for what they did, or save again to replace it."
            )
        summary = "; ".join(done)
        edit.summary = summary[:1].upper() + summary[1:]
    return edit.number


def _apply_details(campaign: Campaign, changes: Mapping[str, Any]) -> list[str]:
    done = []
    if (name := _name(changes.get("name", campaign.name))) != campaign.name:
        campaign.name = name
        done.append(f"renamed the campaign to “{name}”")
    if (zone := checked_time_zone(changes.get("time_zone", campaign.time_zone))) != campaign.time_zone:
        campaign.time_zone = zone
        done.append(f"set the time zone to {zone}")
    if (is_archived := changes.get("is_archived", campaign.is_archived)) != campaign.is_archived:
        if is_archived:
            check_nothing_to_put_back(campaign)
        campaign.is_archived = is_archived
        done.append("archived the campaign" if is_archived else "restored the campaign")
    return done


def _apply_settings(edit: Edit, changes: Mapping[str, Any]) -> list[str]:
    old = edit.campaign.settings
    given = [name for name in declared(Settings) if name in changes]
    differing = {name: changes[name] for name in given if changes[name] != getattr(old, name)}
    if not differing:
        return []
    if (currency := differing.get("currency")) and is_currency(currency):
        old = _in_currency(edit, currency, changes.get("rate"))
    new = replace(old, **with_implied(differing, old))
    if new.monthly:
        planned = settings_by_month(edit.campaign)
        new = keep_past_months(old, new, edit.results.periods, edit.campaign.today(), planned)
    check_settings(new)
    _check_fit(edit, old, new)
    edit.campaign.settings = new
    return [_describe(name, new) for name in differing]


def _in_currency(edit: Edit, currency: str, rate: Decimal | float | None) -> Settings:
    """Converts all that is stored, and returns the settings. What past changes replaced is dropped."""
    old, results = edit.campaign.settings, edit.results
    has_money = results.has_money or any(holder.budgets for holder in results.holders)
    has_amounts = any(old.is_in_currency(each.about.unit) for each in _chosen_amounts(old))
    if rate is None and (has_money or has_amounts or any(account.rate for account in results.accounts)):
        raise Question(
            f"This campaign has amounts in {old.currency}. How many {currency} is 1 {old.currency} worth? "
            f"Give 1 if they were in {currency} all along.",
            "rate",
        )
    edit.is_final = True
    if rate is None:
        return old
    check_rate(rate, "rate")
    edit.save(results_in(results, old.currency, currency, exact := Decimal(str(rate))))
    return settings_in(old, currency, exact)


def _chosen_amounts(settings: Settings) -> list[Value]:
    """The amounts that are set, but for the budget, which is typed beside a new currency or goal."""
    return [
        each for each in values_in(settings) if each.about.unit and each.value and each.setting != "budget"
    ]


def _check_fit(edit: Edit, old: Settings, new: Settings) -> None:
    """Refuse settings under which what is stored would take on another meaning."""
    if not new.cadence.fits(edit.results.periods):
        kind = "numbers" if new.cadence.is_dated else "dates"
        raise Refusal(f"This campaign’s results have {kind}, so its periods must too.", "cadence")
    if new.outcome and (new.outcome, new.goal) != (old.outcome, old.goal):
        check_outcome(with_tallies_placed(edit.results, new), new)
    for setting, about, _ in _chosen_amounts(new):
        name = _label(setting)
        if about.unit is Unit.BUDGET and new.goal.cost != old.goal.cost:
            raise Refusal(f"There are amounts of {old.goal.cost} in the {name}. Remove them first.", "goal")
        is_kept = getattr(new, setting) == getattr(old, setting)
        if about.unit is Unit.PER_RESULT and new.success != old.success and is_kept:
            raise Refusal(f"The {name} was set for the old goal. Remove it first.", "goal")
    if new.goal.cost != old.goal.cost and new.budget == old.budget:
        was, now = (each.currency if each.goal.is_money else each.goal.cost for each in (old, new))
        budget = formats.amount(old.budget, old)
        raise Refusal(
            f"The budget of {budget} is in {was}. With this goal, give a new one in {now}.", "budget"
        )


def _describe(name: str, settings: Settings) -> str:
    value = getattr(settings, name)
    if name == "budget":
        return f"set the budget to {formats.amount(value, settings)}"
    if isinstance(value, str):
        return f"set the {name} to {value.replace('_', ' ')}"
    return f"changed the {_label(name)}"


def _label(setting: str) -> str:
    about = declared(Settings)[setting].about
    return about.label.lower() if about else setting


def _name(text: str) -> str:
    return tidy_name(text, "name", MAX_NAME_LENGTH, required=True)


def checked_time_zone(name: str) -> str:
    if name not in time_zones():
        raise Refusal(f"“{name[:40]}” is not a time zone. One looks like Europe/Berlin.", "time_zone")
    return name
