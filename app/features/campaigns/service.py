"""Creates campaigns, changes their settings, and stores or undoes any change to one.

Every change goes through `changing`: all or nothing, and ending in a new plan. Changes to one campaign take
turns. Each reads, works and plans in memory, and only then takes the database's write lock, to check that
the campaign is as it was read and to write.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from decimal import Decimal
from functools import cache, cached_property
from typing import Any
from zoneinfo import available_timezones

import msgspec
import numpy as np
from babel.numbers import is_currency

from app import formats
from app.features.plans.service import draft_plan, issue_plan
from app.ingest.accounts import in_use, results_in, settings_in, without_ads
from app.ingest.checks import check_capacity, check_rate, distinct_ads, tidy_name
from app.ingest.holders import reverted, revisions
from app.ingest.matching import match_ads, updated_ad
from app.ingest.overlaps import clashes
from app.planner.pacing import keep_past_months
from app.planner.settings import check_outcome, check_settings, with_implied
from app.planner.summary import summarise
from app.records.ads import Ad
from app.records.arrays import Flags, Ints
from app.records.declaring import Unit, Value, declared, values_in
from app.records.errors import Conflict, Question, Refusal
from app.records.results import Results, shared_periods
from app.records.settings import Settings
from app.records.stages import with_tallies_placed
from app.store import saving
from app.store.ads import ads_before, dated_ads
from app.store.campaigns import (
    MAX_NAME_LENGTH,
    Campaign,
    Change,
    Kind,
    add_campaign,
    add_change,
    advance_version,
    count_campaigns,
    drop_campaign,
    later_changes_relying_on,
    lock_campaign,
    new_change,
    queue_for,
)
from app.store.database import db, transaction
from app.store.imports import check_quota, drop_uploads
from app.store.plans import save_summary, settings_by_month
from app.store.reports import drop_links
from app.store.results import Stored, load_stored, replaced_after, replaced_in
from app.store.sources import check_nothing_to_put_back, drop_platform_access
from app.store.tables import RECORD_TABLES
from app.store.teams import Team, forget_outsiders

MAX_CAMPAIGNS_PER_TEAM = 2000
MOVED = "Moved the campaign to another team"


class Edit:
    """A change that is being made. Set the campaign's attributes, or `save` results; write nothing else."""

    def __init__(self, campaign: Campaign, kind: Kind, summary: str) -> None:
        self.campaign, self.kind, self.summary = campaign, kind, summary
        self.number: int | None = None  # once it is stored. One that changes nothing leaves no trace
        self.report: saving.Report | None = None
        self.undone: tuple[Change, Ints] | None = None  # and the change that first wrote each row
        self.is_final = False  # set if no earlier change can be undone after it

    @cached_property
    def stored(self) -> Stored:
        return load_stored(self.campaign)

    @cached_property
    def results(self) -> Results:
        """All of the campaign's ads and results. New ads have their IDs once the change is stored."""
        return self.stored.results

    def save(self, after: Results, reported: Flags | None = None, *, restates: bool = True) -> None:
        """Put `after` in place of `results`. The other arguments are those of `saving.Report`."""
        check_capacity(after)
        self.results, self.report = after, None if reported is None else saving.Report(reported, restates)

    def add_ads(self, ads: Sequence[Ad]) -> list[int]:
        """Add the ads that are new, and return where each of the given ones is among all the ads."""
        (distinct, numbers), all_ads, places = distinct_ads(ads), list(self.results.ads), []
        matches = match_ads(all_ads, distinct)
        for at, ad in enumerate(distinct):
            # “Video” on Meta is a new ad to whoever types it beside a bare “Video”.
            if at in matches and updated_ad(known := all_ads[matches[at]], ad, is_newer=False) == known:
                places.append(matches[at])
            else:
                places.append(len(all_ads))
                all_ads.append(ad)
        self.save(replace(self.results, ads=tuple(all_ads)))
        return [places[number] for number in numbers]


@contextmanager
def changing(campaign: Campaign, author: str, kind: Kind, summary: str = "") -> Iterator[Edit]:
    """Stores the edit when the block ends, together with the plan that follows. The campaign may be new."""
    with transaction(), db.session.no_autoflush:
        if campaign.id:
            queue_for(campaign)
        edit, settings = Edit(campaign, kind, summary), campaign.settings
        yield edit
        _store(edit, author, settings)


def _store(edit: Edit, author: str, old_settings: Settings) -> None:
    campaign = edit.campaign
    change = new_change(campaign.version + 1, author, edit.kind, edit.summary)
    found = saving.Difference(campaign, change, edit.stored, edit.results, edit.report, edit.undone)
    if not (found or not campaign.version or db.session.is_modified(campaign)):
        return
    check_quota(campaign.team_id, with_reserve=edit.kind not in (Kind.IMPORT, Kind.ENTRY))
    if change.is_reversible:
        revised = revisions(edit.stored.results, found.results, old_settings, campaign.settings)
        change.revisions = replace(revised, rows=msgspec.to_builtins(found.records))
    edit.results, edit.number = found.results, change.number
    del edit.stored  # its memory is needed for planning
    history = found.reports.history(with_tallies_placed(edit.results, campaign.settings), campaign.settings)
    draft = draft_plan(campaign, history)
    summary = summarise(history, draft.stored.plan, campaign.settings)
    size = len(draft.stored.document) + len(msgspec.json.encode(change.revisions))
    found.keep_ahead()

    # Others wait from here on.
    if not campaign.id:
        add_campaign(campaign)
    advance_version(campaign)
    change.campaign_id = campaign.id
    campaign.stored_bytes += size
    found.write()
    if edit.is_final:
        saving.forget_all_changes(campaign)
    issue_plan(campaign, draft)
    save_summary(campaign, summary)


def undo(campaign: Campaign, author: str, change: Change) -> bool:
    """Put back what a change replaced. False if it had been undone already."""
    with changing(campaign, author, Kind.UNDO, f"Undid “{change.summary}”") as edit:
        db.session.refresh(change)
        if change.is_undone:
            return False
        if not change.is_reversible:
            raise Refusal(
                "Only merges, and typed, imported or deleted results and budgets, can be undone; "
                "and not once the campaign’s amounts have been converted to another currency."
            )
        results, written_in = _before(campaign, change, edit.stored)
        results, campaign.settings = reverted(results, campaign.settings, change.revisions)
        edit.save(in_use(results))
        edit.undone = change, written_in
        if not (cadence := campaign.settings.cadence).fits(results.periods):
            kind = "numbered rounds" if cadence.is_dated else "days"
            raise Conflict(f"Those results are for {kind}. Set the campaign’s periods back to that first.")
    return True


def _before(campaign: Campaign, change: Change, stored: Stored) -> Stored:
    """Put the change's ads, rows and records back among the stored ones, unless another is in the way."""
    dated, edited = dated_ads(campaign.id), {ad.id: ad for ad in ads_before(change)}
    ads = tuple(edited.get(ad.id, ad) for ad, _, merged_in in dated if merged_in in (None, change.number))
    stays = stored.written_in != change.number
    kept = stored.results.rows(stays).on_ads(ads)
    earlier, later = replaced_in(campaign, change.number, kept), replaced_after(campaign, change.number)
    kept, back = shared_periods(kept, earlier.results)

    in_the_way, _ = clashes(kept, kept.ad_index, back, back.ad_index)
    obstacles = {
        *stored.written_in[stays][in_the_way].tolist(),
        *later.over_it,
        *later_changes_relying_on(change),
    }
    if obstacles:
        raise Conflict(_why_not(change, db.session.get_one(Change, (campaign.id, max(obstacles)))))

    # An ad or an outcome that the change added stays if others have used it since.
    added = {ad.id for ad, added_in, _ in dated if added_in == change.number}
    unused = added - {ads[at].id for at in np.unique(kept.ad_index)} - later.ad_ids
    results = kept.plus(back)
    journals = change.revisions.rows.items()
    records: dict[str, Any] = {
        name: RECORD_TABLES[name].reverted(getattr(results, name), pairs) for name, pairs in journals
    }
    earlier_outcomes = {outcome.number: outcome for outcome in records.pop("outcomes", results.outcomes)}
    outcomes = [
        outcome
        for outcome in results.outcomes
        if outcome.number in {*earlier_outcomes, *later.outcomes}
        or not np.isnan(results.column(outcome)).all()
    ]
    results = without_ads(replace(results.on_outcomes(outcomes), **records), unused).without_empty_periods()
    return Stored(results, np.r_[stored.written_in[stays], earlier.written_in])


def _why_not(change: Change, other: Change) -> str:
    advice = "Undo that first." if other.can_be_undone else "Correct the results instead."
    if other.number > change.number:
        return f"A later change built on this one: “{other.summary}”. {advice}"
    return f"The results of “{other.summary}” are back, so those days would count twice. {advice}"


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
        edit.add_ads(ads)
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
