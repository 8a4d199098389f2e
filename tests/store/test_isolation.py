"""Campaigns share their tables and number their changes alike, yet never see or touch each other's rows."""

import gzip
from dataclasses import replace
from decimal import Decimal

import numpy as np

from app.features.campaigns.service import changing, create_campaign, undo
from app.features.teams.service.download import write_download
from app.records.ads import Ad
from app.records.settings import Goal, Method, Settings
from app.store.campaigns import Kind, changes_of
from app.store.database import db
from app.store.plans import planned_shares
from app.store.results import load_history, load_results, periods_with_results
from app.store.teams import Team
from tests.campaigns import AUTHOR, day
from tests.store.test_results import table

SETTINGS = Settings(Goal.CLICKS_PER_IMPRESSION, Decimal(1000), method=Method.THOMPSON)
# For each import, the clicks of each day so far. Ours only adds days; theirs also restates them.
OURS = [[5], [5, 6], [5, 6, 7]]
THEIRS = [[1], [2, 2], [3, 3, 3, 3]]


def campaign_after(name, imports):
    """In a team of its own. Each import also renames an ad, and adds one that has no results."""
    db.session.add(team := Team(name=name))
    db.session.flush()
    campaign = create_campaign(team.id, AUTHOR, name, SETTINGS, ads=[Ad("First")])
    for number, clicks in enumerate(imports):
        rows = {(0, day(at)): (100, each, 0, 0, 0) for at, each in enumerate(clicks)}
        with changing(campaign, AUTHOR, Kind.IMPORT, "Imported") as edit:
            first, *others = edit.results.ads
            ads = [replace(first, name=f"{name} {number}"), *others, Ad(f"Spare {number}")]
            edit.save(table(ads, rows), np.ones(len(rows), bool))
    return campaign


def all_about(campaign):
    history, changes = load_history(campaign), changes_of(campaign, limit=99)
    return {
        "download": gzip.decompress(b"".join(write_download(campaign.team_id))).splitlines()[1:],
        "reports": (history.restatements, history.reported_ages),
        "periods": periods_with_results(campaign),
        "shares": planned_shares(campaign, history.results.periods),
        "changes": [(change.number, change.can_be_undone, change.repeats) for change in changes],
    }


def test_what_is_read_of_a_campaign_is_the_same_in_company(app):
    ours = campaign_after("Ours", OURS)
    alone = all_about(ours)
    theirs = campaign_after("Theirs", THEIRS)
    assert all_about(ours) == alone
    assert len(load_results(ours, ad_id=load_results(theirs).ads[0].id)) == 0


def test_undoing_everything_leaves_another_campaign_alone(app):
    ours, theirs = campaign_after("Ours", THEIRS), campaign_after("Theirs", THEIRS)
    before = all_about(theirs)
    for change in changes_of(ours, limit=len(THEIRS)):
        undo(ours, AUTHOR, change)
    assert [ad.name for ad in load_results(ours).ads] == ["First"]
    assert all_about(theirs) == before
