"""Pulling sources: what is stored, when, and what happens when it goes wrong."""

import gzip
import json
import logging
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from app.features.campaigns.service import delete_campaign, move_campaign, undo, update_campaign
from app.features.sources.service import syncing
from app.features.sources.service.sources import (
    accounts_in,
    answer_question,
    choices_in,
    choose_account,
    connect_by_token,
    remove_source,
    source_troubles,
)
from app.features.sources.service.syncing import start_what_is_due, sync_source
from app.features.teams.service.teams import delete_team
from app.ingest.files import File
from app.ingest.overlaps import Overlap
from app.jobs import MAX_ATTEMPTS, Lease, LeaseLost, Pool, _run, next_morning
from app.records.errors import Refusal
from app.records.results import Metric
from app.records.sources import Platform
from app.store.campaigns import changes_of
from app.store.database import db, transaction, utc_now
from app.store.jobs import claim_oldest, take_lease
from app.store.plans import latest_plan
from app.store.results import load_results
from app.store.sources import Remedy, Source, find_connection, find_source, sources_of
from app.store.teams import add_team
from tests.campaigns import AUTHOR, import_files
from tests.connectors.fakes import world as fake
from tests.connectors.fakes.server import AD_PLATFORMS
from tests.features.sources.connected import CREDENTIALS, SECRETS, as_job, sync
from tests.http.routes import stored_rows


def spend(campaign):
    return round(float(np.nansum(load_results(campaign).column(Metric.SPEND))), 2)


def tick():
    db.session.commit()
    start_what_is_due()


def test_a_sheet_is_imported_and_can_be_undone(shop, address):
    source = sync(address)
    assert (spend(shop), source.remedy, str(source.covers_until)) == (200, None, "2026-03-02")
    undo(shop, AUTHOR, changes_of(shop, limit=1)[0])
    assert spend(shop) == 0


@pytest.mark.parametrize("platform", AD_PLATFORMS)
def test_a_platform_gives_results_budgets_and_a_plan_for_today(shop, connect, world, platform):
    source = sync(connect(platform))
    plan = latest_plan(shop).plan
    assert (source.remedy, spend(shop), source.covers_until) == (None, 14 * 300, world.today() - timedelta(1))
    assert plan.period.start == world.today()
    assert {row.name: row.now for row in plan.rows} == {"Reviews": 100, "Winter sale": 100, "Carousel": 100}


def test_nothing_new_makes_no_new_plan(shop, connect, address, sheet, world):
    sheet.text = f"date,ad,spend,conversions\n{world.today() - timedelta(1)},Flyer,10,1\n"
    sources = [sync(connect()), sync(address)]
    plan_id, history = latest_plan(shop).id, len(changes_of(shop, limit=99))
    assert [sync(source).outcome for source in sources] == ["Nothing new."] * 2
    assert (latest_plan(shop).id, len(changes_of(shop, limit=99))) == (plan_id, history)


def test_the_first_pull_goes_back_90_days_and_later_ones_as_far_as_is_restated(shop, connect, world):
    world.days = 200
    source = sync(connect())
    assert spend(shop) == 90 * 300
    for ago in (28, 29):
        world.restated["121", world.today() - timedelta(ago)] = fake.Figures(
            1, 1, 0, Decimal(100 + ago), Decimal(0)
        )
    assert (sync(source).outcome, spend(shop)) == ("1 restated result.", 90 * 300 + 28)


def test_a_first_pull_that_was_undone_is_made_again_in_full(shop, connect, world):
    world.days = 90
    source = sync(connect())
    undo(shop, AUTHOR, changes_of(shop, limit=1)[0])
    sync(source)
    assert spend(shop) == 90 * 300


def test_the_days_missed_during_a_long_failure_are_caught_up(shop, connect, world):
    source = sync(connect())
    world.days, source.covers_until = 100, world.today() - timedelta(60)
    sync(source)
    assert spend(shop) == (60 + 27) * 300


def test_an_account_without_results_succeeds_and_says_so(shop, connect, world):
    world.days, source, plan_id = 0, connect(), latest_plan(shop).id
    sync(source)
    assert (source.remedy, source.outcome) == (None, "No results in the last 90 days.")
    assert latest_plan(shop).id == plan_id


@pytest.mark.parametrize(
    ("fault", "remedy", "words"),
    [
        ("revoked", Remedy.RECONNECT, "Connect again"),
        ("gateway", Remedy.WAIT, "tried again by itself"),
        ("refused", Remedy.CHECK, "Meta refused"),
    ],
)
def test_a_pull_that_fails_halfway_stores_nothing_and_says_why(shop, connect, world, fault, remedy, words):
    source, plan_id = connect(), latest_plan(shop).id
    world.days = 90
    world.on("results", fault, skip=2, times=4)
    assert sync(source).remedy is remedy
    assert (len(load_results(shop)), latest_plan(shop).id) == (0, plan_id)
    assert words in source_troubles([shop])[shop.id][0]
    is_soon = abs(source.due_at - utc_now() - timedelta(hours=1)) < timedelta(minutes=5)
    assert is_soon if remedy is Remedy.WAIT else source.due_at == next_morning(6, "Europe/Berlin")
    world.script.clear()
    assert (sync(source).remedy, spend(shop), source_troubles([shop])) == (None, 90 * 300, {})


@pytest.mark.parametrize(
    ("pages_read", "limits", "waits_taken", "is_pulled"),
    [(20, 2, 2, True), (2, 1, 0, False), (20, 13, 12, False)],
    ids=["large", "small", "for over an hour"],
)
def test_a_large_pull_sits_out_a_long_rate_limit(
    shop, connect, world, monkeypatch, pages_read, limits, waits_taken, is_pulled
):
    source, slept = connect(), []
    monkeypatch.setattr(Lease, "sleep", lambda _, seconds: slept.append(seconds))
    world.page_size = 2
    world.on("results", "blocked", skip=pages_read, times=limits)
    assert sync(source).remedy is (None if is_pulled else Remedy.WAIT)
    assert (slept, spend(shop)) == ([300] * waits_taken, 14 * 300 if is_pulled else 0)


def test_a_pull_stops_waiting_once_its_source_is_removed(address, monkeypatch):
    with pytest.raises(LeaseLost), transaction():
        lease = Lease(Source, address.id, take_lease(Source, address.id, None))
        monkeypatch.setattr("time.sleep", lambda _: remove_source(address, AUTHOR))
        lease.sleep(300)


@pytest.mark.parametrize(
    ("text", "status", "remedy"),
    [("", 200, Remedy.IMPORT), ("<html>Sign in", 200, Remedy.CHECK), ("", 503, Remedy.WAIT)],
)
def test_a_sheet_that_goes_bad_leaves_its_results(shop, address, sheet, text, status, remedy):
    sync(address)
    sheet.text, sheet.status = text, status
    assert (sync(address).remedy, spend(shop)) == (remedy, 200)


@pytest.mark.parametrize("days_behind", [1, 10])
@pytest.mark.parametrize("other", [Platform.GOOGLE, Platform.META])
def test_a_failed_sources_budgets_do_not_go_to_the_one_that_works(
    shop, owner, connect, world, monkeypatch, days_behind, other
):
    update_campaign(shop, AUTHOR, {"budget": Decimal(600)})
    earlier = world.today() - timedelta(days_behind + 1)
    with monkeypatch.context() as patched:
        patched.setattr(world, "today", lambda: earlier)
        sync(connect())
    monkeypatch.setattr("tests.connectors.fakes.meta.ACCOUNT_ID", "5550002")
    connection = connect_by_token(shop.team_id, owner.user, other, CREDENTIALS)
    world.campaigns = [
        replace(each, id=f"2{each.id}", ads={f"2{ad}": day for ad, day in each.ads.items()})
        for each in world.campaigns
    ]
    selection = choices_in(connection, accounts_in(connection)[0].id).select()
    sync(choose_account(shop, AUTHOR, connection, selection))
    rows = latest_plan(shop).plan.rows
    assert [(row.active, row.now) for row in rows] == [(True, 100)] * 6


def test_a_fault_of_ours_is_logged_and_tried_again(address, monkeypatch, caplog):
    monkeypatch.setattr("app.features.sources.service.syncing.feed", None)
    assert (sync(address).remedy, "TypeError" in caplog.text) == (Remedy.WAIT, True)


def test_an_account_in_another_currency_asks_for_the_rate_once(shop, connect, world):
    world.currency = "JPY"
    source = sync(connect())
    assert (source.question.currency, spend(shop)) == ("JPY", 0)
    with pytest.raises(Refusal):
        answer_question(source, "0")
    answer_question(source, "0.01")
    assert (sync(source).remedy, spend(shop)) == (None, 14 * 3)
    assert (sync(source).outcome, source.answers) == ("Nothing new.", {})


def test_ads_that_were_imported_from_a_file_are_the_same_ads(shop, connect, world):
    header = "Reporting starts,Reporting ends,Campaign name,Campaign ID,Ad set name,Ad set ID,Ad name,Ad ID"
    day = world.today() - timedelta(1)
    line = f"{day},{day},Carousel,13,Carousel set,130,Ad 131,131,90,2"
    import_files(
        shop, AUTHOR, [File(f"{header},Amount spent (EUR),Purchases\n{line}\n".encode(), "meta.csv")]
    )
    assert sync(connect()).question is None
    assert (len(load_results(shop).ads), spend(shop)) == (4, 14 * 300)


@pytest.mark.parametrize(("choice", "extra"), [(Overlap.REPLACE, 0), (Overlap.KEEP, 0), (Overlap.BOTH, 700)])
def test_a_report_on_whole_weeks_is_asked_about_once(shop, connect, world, choice, extra):
    first, last = (world.today() - timedelta(ago) for ago in (14, 8))
    header = (
        "Reporting starts,Reporting ends,Account ID,Campaign name,Campaign ID,Amount spent (EUR),Purchases"
    )
    text = f"{header}\n{first},{last},{fake.ACCOUNT_ID},Carousel,13,700,14\n"
    import_files(shop, AUTHOR, [File(text.encode(), "meta.csv")])
    source = sync(connect())
    assert (source.question.field, spend(shop)) == ("overlap", 700)
    answer_question(source, choice)
    assert (sync(source).remedy, spend(shop)) == (None, 14 * 300 + extra)
    assert ("1 replaced result" in source.outcome) == (choice is Overlap.REPLACE)
    assert ("taken back" in source.outcome, sync(source).outcome) == (False, "Nothing new.")


def test_an_account_whose_time_zone_we_do_not_know_cannot_be_chosen(connect, world):
    world.time_zone = "Mars/Olympus"
    with pytest.raises(Refusal, match="Mars/Olympus"):
        connect()


def test_each_source_is_next_due_on_its_accounts_morning(connect, world):
    world.time_zone = "Pacific/Auckland"
    due = sync(connect()).due_at.replace(tzinfo=UTC)
    assert f"{due.astimezone(ZoneInfo('Pacific/Auckland')):%H:%M}" == "06:00"
    assert timedelta(0) < due - datetime.now(UTC) <= timedelta(hours=25)


@pytest.mark.parametrize(
    ("now", "due"),
    [("2026-03-28 04:59", "2026-03-28 05:00"), ("2026-03-28 05:00", "2026-03-29 04:00")],
    ids=["just before", "the clocks go forward"],
)
def test_morning_follows_the_local_clock(monkeypatch, now, due):
    monkeypatch.setattr("app.jobs.utc_now", lambda: datetime.fromisoformat(now))
    assert next_morning(6, "Europe/Berlin") == datetime.fromisoformat(due)


def test_the_schedule_pulls_what_is_due_once_and_leaves_archived_campaigns(shop, address, sheet):
    update_campaign(shop, AUTHOR, {"is_archived": True})
    tick()
    assert sheet.requests == []
    update_campaign(shop, AUTHOR, {"is_archived": False})
    tick()
    tick()
    assert len(sheet.requests) == 1


def test_a_source_that_is_being_pulled_is_not_pulled_again(app, address, sheet):
    source_id, others = address.id, []

    def pull_elsewhere():
        with app.app_context():
            others.append(sync_source(source_id))

    sheet.on_request = pull_elsewhere
    assert (sync(address).remedy, others, len(sheet.requests)) == (None, [False], 1)


def test_a_killed_workers_pull_is_taken_up_by_its_job_or_when_its_lease_ends(address, sheet):
    def killed():
        with transaction():
            address.due_at = utc_now()
            assert take_lease(Source, address.id, "the job")

    killed()
    with as_job("another job"):
        assert not sync_source(address.id)
    with as_job("the job"):
        assert sync_source(address.id)
    killed()
    address.leased_until = utc_now() - timedelta(seconds=1)
    tick()
    assert len(sheet.requests) == 2


def test_a_pull_that_keeps_killing_its_worker_is_given_up(address, sheet):
    address.attempts = MAX_ATTEMPTS
    assert ("interrupted" in sync(address).outcome, sheet.requests) == (True, [])


@pytest.mark.parametrize("what", ["source", "campaign"])
def test_what_is_removed_during_a_pull_gets_nothing_from_it(app, shop, address, sheet, what):
    source_id = address.id

    def remove():
        with app.app_context():
            source = find_source(source_id)
            remove_source(source, AUTHOR) if what == "source" else delete_campaign(source.campaign)

    sheet.on_request = remove
    assert sync(address) is None
    assert stored_rows()["ads"] == set()


def test_a_platform_is_asked_no_more_once_its_source_is_removed(app, connect, world, platforms, monkeypatch):
    source, calls = connect(), []
    source_id, world.page_size = source.id, 2

    def remove():
        with app.app_context():
            remove_source(find_source(source_id), AUTHOR)
        calls.append(len(platforms.exchanges) + 1)

    monkeypatch.setattr("app.jobs.RENEW_SECONDS", 0)
    world.on("results", remove)
    assert (sync(source), [len(platforms.exchanges)], stored_rows()["ads"]) == (None, calls, set())


def test_a_moved_campaign_takes_no_access_along(shop, owner, connect, address):
    sync(connect(can_apply=True))
    move_campaign(shop, AUTHOR, add_team("Client", owner.user))
    assert (sources_of([shop]), spend(shop)) == ([], 14 * 300)


def test_a_deleted_team_leaves_no_token(team, owner, connect, address):
    connect()
    delete_team(team, team.name)
    assert stored_rows()["connections"] == stored_rows()["sources"] == set()


def test_a_connection_stops_and_its_token_is_erased_when_its_maker_leaves(shop, connect, platforms):
    source = connect()
    source.connection.grantor_id, calls = None, len(platforms.exchanges)
    tick()
    assert (find_source(source.id).remedy, len(platforms.exchanges)) == (Remedy.RECONNECT, calls)
    assert find_connection(source.connection_id).credentials is None


def test_a_rotated_refresh_token_is_kept_even_if_the_pull_fails(connect, world):
    source = connect(Platform.MICROSOFT)
    world.on("granted", lambda: setattr(world, "token", "rotated"))
    world.on("results", "refused")
    assert (sync(source).remedy, sync(source).remedy) == (Remedy.CHECK, None)


def test_an_expiring_token_and_a_stalled_schedule_are_reported(shop, connect):
    source = sync(connect())
    source.connection.expires_at = utc_now() + timedelta(days=3)
    assert "expires on" in source_troubles([shop])[shop.id][0]
    source.due_at = utc_now() - timedelta(days=1)
    assert "not pulled when it was due" in source_troubles([shop])[shop.id][0]


def test_no_secret_is_stored_in_clear_shown_logged_or_downloaded(
    shop, owner, writing_key, connect, address, world, caplog
):
    caplog.set_level(logging.DEBUG)
    sources = [address, *map(connect, AD_PLATFORMS)]
    world.on("results", "refused", times=4)  # each quotes the token
    assert [sync(source).remedy for source in sources] == [None, *[Remedy.CHECK] * 4]
    pages = ["/campaigns", f"/campaigns/{shop.id}/sources", f"/teams/{shop.team_id}/connections", "/digest"]
    answers = ["overview", "connections", f"campaigns/{shop.id}/sources", f"campaigns/{shop.id}/changes"]
    download = owner.get(f"/teams/{shop.team_id}/download")
    everything = [
        *(owner.get(page).text for page in pages),
        *(json.dumps(writing_key.get(path).json["items"]) for path in answers),
        gzip.decompress(download.data).decode(),
        str(stored_rows()),
        *(str(vars(record)) for record in caplog.records),
    ]
    assert "Not allowed with" in everything[0]
    assert [secret for secret in SECRETS if secret in "".join(everything)] == []


@pytest.mark.parametrize(("now", "due"), [("05:00", "03-02 12:00"), ("12:01", "03-03 05:00")])
def test_tiktok_is_pulled_again_once_it_has_corrected_yesterday(connect, monkeypatch, now, due):
    moment = datetime.fromisoformat(f"2036-03-02 {now}")
    monkeypatch.setattr("app.jobs.utc_now", lambda: moment)
    assert sync(connect(Platform.TIKTOK)).due_at == datetime.fromisoformat(f"2036-{due}")


def test_what_a_platform_did_not_let_us_read_is_said(connect, world):
    source = connect(Platform.TIKTOK)
    world.on("shops", "no permission", times=10)
    assert sync(source).outcome.count("GMV Max") == 1


def test_a_sync_that_is_asked_for_as_the_last_one_ends_gets_a_job_of_its_own(app, address, monkeypatch):
    def ask_again(*_):
        started.append(syncing.sync.start(address_id, team_id=None, key=str(address_id)))

    address_id, started = address.id, []
    db.session.commit()
    monkeypatch.setitem(app.extensions, "jobs", SimpleNamespace(wake=lambda: None))
    monkeypatch.setattr(syncing, "approve_by_itself", ask_again)
    ask_again()
    _run(claim_oldest(Pool.WAITING, None, 30))
    assert len(set(started)) == 2
