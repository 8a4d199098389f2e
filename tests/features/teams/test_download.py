"""A team downloads all its data, and another loads it."""

import gzip
import io
import json
import re
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import pytest
from sqlalchemy import select

from app.features.ads.service import Shared, add_ads, merge_ads, remove_ad, update_ad
from app.features.budgets.service import TypedBudget, mark_applied, set_budgets, update_account
from app.features.campaigns.service import undo, update_campaign
from app.features.outcomes.service import record_business_data
from app.features.plans.service import preview_plan
from app.features.reports.service import set_brand, set_comment
from app.features.teams.service import download as reading
from app.features.teams.service.download import write_download
from app.features.teams.service.loading import load_download
from app.ingest.files import File
from app.records.ads import Ad, Level
from app.records.errors import Refusal
from app.records.outcomes import BusinessData, Sale, Tally
from app.records.reports import Section
from app.records.results import Metric
from app.records.settings import Bound, Limit
from app.store.campaigns import Kind, campaigns_of, changes_of
from app.store.database import db
from app.store.plans import all_plans, latest_plan
from app.store.reports import save_options
from app.store.results import load_results
from app.store.schema import all_tables
from app.store.teams import memberships_of
from tests.campaigns import AUTHOR, ad_ids, day, import_files
from tests.ingest.tables import import_into, table
from tests.store.test_sources_and_outcomes import give

RESTATING = b"Day,Ad name,Ad set name,Purchases,Amount spent (EUR)\n" + b"".join(
    b"2026-03-0%d,%s,Broad,14,100.01\n" % (day, name) for day in (4, 5) for name in (b"Reviews", b"Video")
)
# Tables that hold nothing of a campaign's own: people, secrets, and what is only passing through.
NOT_CARRIED = {"users", "teams", "memberships", "invitations", "tokens", "secrets"}
NOT_CARRIED |= {
    "api_keys",
    "idempotency_keys",
    "report_links",
    "report_options",
    "uploads",
    "upload_parts",
    "summaries",
    "fits",
    "result_cache",
}
NOT_CARRIED |= {
    "connections",
    "sources",
    "budget_updates",
    "auto_applies",
    "budget_claims",
    "digests",
}
OUR_IDS = ("id", "campaign_id", "team_id", "ad_id", "holder_id", "row_key", "changed_from", "outline")


@pytest.fixture
def lived_in(campaign):
    """It has rows in every table that is carried, and past plans that name an ad which is gone."""
    ids = ad_ids(campaign)
    limits = tuple(
        Limit(Level.AD, str(ids[name]), Bound.MIN, Decimal(20)) for name in ("Reviews", "Carousel")
    )
    update_campaign(campaign, AUTHOR, {"limits": limits, "time_zone": "Asia/Tokyo"})
    remove_ad(campaign, AUTHOR, ids["Carousel"])
    update_ad(campaign, AUTHOR, ids["Winter sale"], {"name": "Soldes d’hiver \\u0000"})
    import_files(campaign, AUTHOR, [File(RESTATING, "meta.csv")])
    for profit in (5, -7):
        give(campaign, {("Reviews", 0): {"gross_profit": profit}, ("Twin", 9): {"spend": 1}})
    merge_ads(campaign, AUTHOR, ids["Reviews"], ad_ids(campaign)["Twin"])
    update_campaign(campaign, AUTHOR, {"level": Level.GROUP})
    set_budgets(campaign, AUTHOR, [TypedBudget(ids["Reviews"], amount=Decimal(90))])
    update_account(campaign, AUTHOR, ids["Reviews"], {"time_zone": "Asia/Tokyo"})
    first = day(0).first
    record_business_data(
        campaign, AUTHOR, BusinessData((Sale(first, 3, 90.5),), (Tally(first, "x", "New", 2),))
    )
    save_options(campaign, hidden=tuple(Section)[:1])
    set_brand(campaign.team_id, "Acme", None)
    set_comment(campaign, day(0), "A quiet week")
    mark_applied(campaign, AUTHOR, latest_plan(campaign))
    return campaign


@pytest.fixture
def download(lived_in, team):
    return b"".join(write_download(team.id))


@pytest.fixture
def other_team(outsider):
    return memberships_of(outsider.user.id)[0].team


def load(team, content):
    return load_download(team, AUTHOR, io.BytesIO(content))


def carried_rows():
    """Each carried table's rows, without what holds one of our IDs."""
    rows = {}
    for name, stored in all_tables().tables.items():
        holds_ids = (
            *OUR_IDS,
            "settings",
            "document",
            "shares",
            "version",
            "packed",
            "stored_bytes",
            "applied_amounts",
            "revisions",
            "learned_in",
        )
        if name not in NOT_CARRIED:
            found = db.session.execute(
                select(*(column for column in stored.c if column.name not in holds_ids))
            )
            rows[name] = sorted(repr(row) for row in found if "from a download" not in repr(row))
    return rows


def with_names(campaign, value):
    """Settings or a plan as text, with each ad's name in place of its ID. Any other ID is of a removed ad."""
    names = {its_id: name for name, its_id in ad_ids(campaign).items()}
    return re.sub(r"(?<=key=')\d+|(?<= id=)\d+", lambda found: names.get(int(found[0]), "gone"), repr(value))


def test_every_row_of_every_table_comes_along(download, other_team):
    before = carried_rows()
    assert [name for name in before if not before[name]] == [], "carry a new table, or list it as not carried"
    load(other_team, download)
    assert carried_rows() == {name: sorted(rows * 2) for name, rows in before.items()}


def test_plans_and_limits_name_the_same_ads_under_their_new_ids(download, lived_in, other_team):
    load(other_team, download)
    (copy,) = campaigns_of([other_team.id])
    add_ads(copy, AUTHOR, [Ad("Newcomer")])  # which must not take the ID of the ad that is gone
    assert not set(ad_ids(copy).values()) & set(ad_ids(lived_in).values())
    assert with_names(copy, copy.settings) == with_names(lived_in, lived_in.settings)
    plans = [[with_names(each, stored.plan) for stored in list(all_plans(each))] for each in (lived_in, copy)]
    assert plans[0] == plans[1][:-1]
    assert "gone" in plans[0][0]


def test_the_copy_plans_alike_and_its_import_can_still_be_undone(download, lived_in, other_team):
    load(other_team, download)
    states = []
    for campaign in (lived_in, *campaigns_of([other_team.id])):
        plan = preview_plan(campaign, replace(campaign.settings, level=Level.AD))
        for change in [
            each for each in changes_of(campaign, limit=20) if each.kind in (Kind.MERGE, Kind.IMPORT)
        ]:
            undo(campaign, AUTHOR, change)
        results = load_results(campaign)
        ads = [replace(ad, id=None) for ad in results.ads]
        states.append(([row.amount for row in plan.rows], ads, sorted(map(repr, results.values.tolist()))))
    assert states[0] == states[1]


def test_accounts_budgets_and_a_merge_that_can_be_undone_come_along(new_campaign, team, other_team):
    header = "Day,Account name,Campaign,Currency code,Cost,Conversions,Budget"
    import_into(new_campaign, table(header, "US,Old,USD,40,5,50", "US,New,USD,55,4,60"), rates={"USD": 0.5})
    before, ids = load_results(new_campaign), ad_ids(new_campaign)
    merge_ads(new_campaign, AUTHOR, ids["Old"], ids["New"], Shared.ADD)
    load(other_team, b"".join(write_download(team.id)))
    (copy,) = campaigns_of([other_team.id])
    undo(copy, AUTHOR, changes_of(copy, limit=2)[1])
    after = load_results(copy)
    assert (after.accounts, set(after.holders)) == (before.accounts, set(before.holders))
    assert after.grid(Metric.SPEND)[0, 3:].tolist() == [20, 27.5]


def test_loading_it_again_adds_nothing(download, other_team):
    assert load(other_team, download).summary.startswith(
        "Loaded 1 campaign. Sources and connections stay behind"
    )
    assert load(other_team, download).summary == "Loaded 0 campaigns. Left out 1 that the team already has."


def test_the_pages_download_and_load_it(lived_in, owner, team, outsider, other_team):
    content = owner.get(f"/teams/{team.id}/download").data
    address = f"/teams/{other_team.id}/load"
    refused = outsider.post(address, data={"file": (io.BytesIO(content[:-9]), "team.jsonl.gz")})
    assert (refused.status_code, "Nothing was loaded" in refused.text) == (400, True)
    file = (io.BytesIO(gzip.decompress(content)), "team.jsonl")
    loaded = outsider.post(address, data={"file": file}, follow_redirects=True).text
    assert "Sources and connections stay behind" in loaded and "until you add them again" in loaded
    (copy,) = campaigns_of([other_team.id])
    for page in ("", "/results", "/results/trends", "/results/changes", "/settings", "/verdict", "/report"):
        assert outsider.get(f"/campaigns/{copy.id}{page}").status_code == 200


def test_figures_are_written_in_the_order_of_their_keys(download):
    lines = map(json.loads, gzip.decompress(download).splitlines())
    (rows,) = (line["rows"] for line in lines if line.get("table") == "figures")
    keys = [row[:2] for row in rows]
    assert keys == sorted(keys)


def test_a_download_of_the_first_release_still_loads(team):
    load(team, (Path(__file__).parent / "samples" / "version-1.jsonl").read_bytes())
    (campaign,) = campaigns_of([team.id])
    assert list(ad_ids(campaign)) == ["Reviews", "Soldes d’hiver \\u0000", "Video"]
    assert (len(load_results(campaign)), len(list(all_plans(campaign)))) == (9, 9)


def setting(path, value):
    """Changes the first line of a kind, as in `ads.rows.0.0.name`."""

    def spoil(lines):
        kind, *steps, last = (int(step) if step.isdecimal() else step for step in path.split("."))
        place = next(line for line in lines if line.get("table", line.get("line", "team")) == kind)
        for step in steps:
            place = place[step]
        place[last] = value(place[last]) if callable(value) else value
        return lines

    return spoil


def without(kind):
    return lambda lines: [line for line in lines if line.get("line") != kind]


SPOILT = [
    ("not a team’s download", setting("team.format", "other")),
    ("later release", setting("team.version", 4)),
    ("cut short", without("end")),
    ("after the file’s end", lambda lines: lines + lines[1:]),
    ("no campaign", without("campaign")),
    ("has no plan", without("plan")),
    ("does not have", setting("figures.rows.0.0", 999_999)),
    ("does not have", setting("figures.table", "users")),
    ("does not have", setting("aliases.rows.0.ad_id", 999_999)),
    ("other columns", setting("figures.columns.0", "id")),
    ("same record twice", setting("figures.rows", lambda rows: rows * 2)),
    ("same record twice", setting("outcomes.rows", lambda rows: rows * 2)),
    ("same ID", setting("ads.rows", lambda rows: rows * 2)),
    ("must be between", setting("figures.rows.0.8", -5)),
    ("is damaged", setting("figures.rows.0.8", 2**70)),
    ("is damaged", setting("figures.rows.0.1", None)),
    ("is damaged", setting("outcomes.rows.0.name", 7)),
    ("do not fit together", setting("outcome_figures.rows.0.2", 99)),
    ("after its last", setting("figures.rows.0.4", 999)),
    ("after its last", setting("campaign.last_change", 1)),
    ("two results", setting("figures.rows.0.2", lambda day: day + 1)),
    ("out of range", setting("figures.rows.0.1", 1)),
    ("budget must be between", setting("holders.rows.0.budgets.0.amount", "sNaN")),
    ("two budgets for one day", setting("holders.rows.0.budgets", lambda budgets: budgets * 2)),
    ("is set on an ad", setting("holders.rows.0.level", "channel")),
    ("no greater", setting("restatements.rows.0.4", 99)),
    ("same record twice", setting("restatements.rows", lambda rows: rows * 2)),
    ("not a time zone", setting("campaign.time_zone", "../../etc")),
    ("budget must be", setting("campaign.settings.budget", "NaN")),
    ("time is out of range", setting("campaign.created_at", "0001-01-01T00:00:00")),
    ("more than 10,000", setting("ads.rows.0.0.name", "a" * 10_001)),
    ("out of range", setting("plan.plan.rows.0.amount", "1e999999")),
    ("out of range", setting("plan.plan.period.last", 10**9)),
]


def test_a_spoilt_file_is_refused_whole_and_says_why(download, other_team):
    before = carried_rows()
    for message, spoil in SPOILT:
        lines = spoil([json.loads(line) for line in gzip.decompress(download).splitlines()])
        with pytest.raises(Refusal, match=message):
            load(other_team, "\n".join(map(json.dumps, lines)).encode())
        assert carried_rows() == before, message


@pytest.mark.parametrize(
    "content", [b"", b"Day,Ad\n", b"\x1f\x8b junk", b"\xff" * 99, b'{"x":' * 10**5], ids=len
)
def test_another_kind_of_file_is_refused(team, content):
    with pytest.raises(Refusal, match=r"not a team’s download|damaged"):
        load(team, content)


@pytest.mark.parametrize("limit", ["MAX_LINE_BYTES", "MAX_UNPACKED_BYTES", "MAX_SECONDS"])
def test_a_file_past_a_limit_is_refused(download, other_team, monkeypatch, limit):
    monkeypatch.setattr(reading, limit, -1 if limit == "MAX_SECONDS" else 1000)
    with pytest.raises(Refusal, match=r"more than|too large"):
        load(other_team, download)
    assert campaigns_of([other_team.id]) == []
