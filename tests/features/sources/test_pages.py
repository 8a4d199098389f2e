"""Connecting, choosing and applying, as people do it."""

import json
import re
from urllib.parse import parse_qs, urlsplit

import pytest

from app.features.sources.service.sources import answer_question
from app.features.sources.service.syncing import start_what_is_due
from app.readers import DateOrder
from app.records.sources import Platform
from app.store.encryption import decrypt
from app.store.sources import connections_of, sources_of
from app.store.teams import Role, memberships_of
from tests.connectors.fakes import world as fake
from tests.connectors.fakes.server import AD_PLATFORMS
from tests.features.imports.previews import Page
from tests.features.sources.connected import sync
from tests.features.sources.mornings import run_the_schedule


def consent_state(owner, shop, platform):
    away = owner.get(f"/teams/{shop.team_id}/connections/{platform}/consent?campaign={shop.id}")
    return parse_qs(urlsplit(away.location).query)["state"][0]


@pytest.mark.parametrize("platform", AD_PLATFORMS)
def test_signing_in_leads_to_the_account_and_its_first_pull(shop, owner, platform):
    back = {"state": consent_state(owner, shop, platform), "code": fake.CODE}
    choosing = owner.get("/connections/callback", query_string=back, follow_redirects=True)
    assert "The conversion that counts" in choosing.text
    owner.post(choosing.request.url, data={"scope": "some", "ids": ["11", "13"]})
    (source,) = sources_of([shop])
    assert (source.selection.campaign_ids, source.outcome[:14]) == (("11", "13"), "42 new results")
    assert not source.connection.can_apply
    assert fake.CLIENT_SECRET not in decrypt(source.connection.credentials)
    assert owner.get("/connections/callback", query_string=back).status_code == 400


def test_an_accounts_page_shows_what_was_chosen_and_keeps_a_refused_choice(shop, owner, connect):
    source = connect()
    address = f"/campaigns/{shop.id}/sources/account?connection={source.connection_id}"
    assert 'value="all" checked' in owner.get(address).text
    refused = owner.post(address, data={"conversion": "lead", "scope": "some"})
    assert (refused.status_code, "Tick at least one" in refused.text) == (400, True)
    assert 'value="some" checked' in refused.text
    assert "no such conversion" in owner.post(address, data={"conversion": "likes"}).text

    owner.post(address, data={"conversion": "lead", "scope": "some", "ids": ["12"]})
    page = owner.get(address).text
    assert re.findall(r'value="(\w+)" checked', page) == ["some", "12"]
    assert re.findall(r'<option selected value="(\w+)"', page) == ["lead"]
    owner.post(address, data={"conversion": "lead", "scope": "all", "ids": ["12"]})
    assert sources_of([shop])[0].selection.campaign_ids == ()


def test_a_rate_is_answered_on_the_page(shop, editor, connect, world):
    world.currency = "USD"
    address = f"/campaigns/{shop.id}/sources/{sync(connect()).id}/answer"
    for given, is_taken in (("", False), ("much", False), ("0.9", True)):
        editor.post(address, data={"answer": given})
        assert (sources_of([shop])[0].remedy is None) is is_taken


@pytest.mark.parametrize(
    "back", [{"state": "guessed", "code": fake.CODE}, {"error": "denied"}, {"code": "stale"}]
)
def test_a_sign_in_that_is_not_ours_or_is_refused_connects_nothing(shop, owner, back):
    query = {"state": consent_state(owner, shop, "google")} | back
    page = owner.get("/connections/callback", query_string=query, follow_redirects=True)
    assert (
        "Connect again" in page.text or "gave no permission" in page.text,
        connections_of(shop.team_id),
    ) == (True, [])


@pytest.mark.parametrize(
    ("pasted", "words"),
    [
        ({"token": "wrong-token"}, "does not accept"),
        ({"token": "two words"}, "no spaces"),
        ({}, "Paste the token"),
    ],
)
def test_a_token_that_does_not_work_is_neither_kept_nor_shown(shop, owner, pasted, words):
    page = owner.post(f"/teams/{shop.team_id}/connections/meta", data=pasted)
    assert (page.status_code, words in page.text, connections_of(shop.team_id)) == (400, True, [])
    assert "wrong-token" not in page.text


def test_connecting_again_mends_the_source_but_another_owner_must_allow_applying_anew(
    shop, owner, editor, connect, world
):
    source = connect(can_apply=True)
    again = f"/teams/{shop.team_id}/connections/meta?connection={source.connection_id}"
    world.token = "renewed"
    assert sync(source).remedy
    owner.post(again, data={"token": " renewed\n"})
    assert (source.remedy, source.connection.can_apply) == (None, True)
    next(each for each in memberships_of(editor.user.id) if each.team_id == shop.team_id).role = Role.OWNER
    editor.post(again, data={"token": "renewed"})
    assert (source.connection.grantor_id, source.connection.can_apply) == (editor.user.id, False)


def test_a_removed_connection_takes_its_sources(shop, owner, connect):
    owner.post(f"/teams/{shop.team_id}/connections/{connect().connection_id}/remove")
    assert (connections_of(shop.team_id), sources_of([shop])) == ([], [])


def test_a_refused_address_stays_in_the_form(shop, editor):
    page = editor.post(f"/campaigns/{shop.id}/sources", data={"url": "http://example.com/a.csv"})
    assert (page.status_code, "must begin with https" in page.text, "example.com/a.csv" in page.text) == (
        400,
        True,
        True,
    )


def test_a_sheet_that_needs_a_choice_is_mended_by_importing_it_by_hand_once(shop, editor, sheet, address):
    sheet.text = "date,ad,spend,conversions\n01/02/2026,Reviews,100,12\n"
    sync(address)
    sources = f"/campaigns/{shop.id}/sources"
    assert "Import it by hand" in editor.get(sources).text
    preview = Page(editor, editor.post(f"{sources}/{address.id}/import", follow_redirects=True))
    preview.send(date_order=DateOrder.DAY_FIRST).confirm()
    assert "Failed" not in editor.get(sources).text
    start_what_is_due()
    assert "Synced" in editor.get(sources).text
    sheet.text += "02/02/2026,Reviews,100,9\n"
    assert (sync(address).remedy, str(address.covers_until)) == (None, "2026-02-02")


def test_a_sheet_shows_its_site_and_stops_when_whoever_added_it_leaves(shop, owner, editor, sheet):
    page = editor.post(
        f"/campaigns/{shop.id}/sources", data={"url": sheet.url, "name": "Mine"}, follow_redirects=True
    )
    assert ("From 127.0.0.1" in page.text, "secret-path" in page.text) == (True, False)
    (source,), team = sources_of([shop]), f"/teams/{shop.team_id}"
    assert "1 sheet" in owner.post(f"{team}/members/{editor.user.id}/remove", follow_redirects=True).text
    assert ("take it over" in sync(source).outcome, len(sheet.requests)) == (True, 1)
    owner.post(f"{team}/access", data={"grant": source.reference})
    run_the_schedule()
    assert (source.remedy, len(sheet.requests)) == (None, 2)


@pytest.mark.parametrize("platform", ["google", "microsoft"])
def test_a_platforms_own_simulation_is_drawn_beside_a_rows_curve(shop, viewer, connect, world, platform):
    world.currency = "USD"
    answer_question(source := sync(connect(Platform(platform))), "0.5")
    sync(source)
    page = viewer.get(f"/campaigns/{shop.id}").text
    charts = map(json.loads, re.findall("data-chart='(.*?)'", page))
    theirs = [each for chart in charts for each in chart["series"] if "estimate" in each["name"]]
    assert (len(theirs), theirs[0]["x"]) == (3, [25, 50, 100])
    assert {each["values"][1] for each in theirs} == {14, 3, 2}
