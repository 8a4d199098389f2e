"""Connecting, choosing and applying, as people do it."""

from urllib.parse import parse_qs, urlsplit

import pytest

from app.features.imports.service import import_files
from app.features.sources.service.sources import TIME_TO_IMPORT, add_address
from app.ingest.answers import ImportAnswers
from app.ingest.files import File
from app.readers import DateOrder
from app.records.sources import Platform
from app.store.database import utc_now
from app.store.encryption import decrypt
from app.store.sources import connections_of, sources_of
from app.store.teams import Role, memberships_of
from tests.campaigns import AUTHOR
from tests.connectors.fakes import world as fake
from tests.features.sources.connected import sync


def consent_state(owner, shop, platform):
    away = owner.get(f"/teams/{shop.team_id}/connections/{platform}/consent?campaign={shop.id}")
    return parse_qs(urlsplit(away.location).query)["state"][0]


@pytest.mark.parametrize("platform", Platform)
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


def test_a_sheet_that_needs_a_choice_is_imported_by_hand_once(shop, editor, sheet):
    sheet.text = "date,ad,spend,conversions\n01/02/2026,Reviews,100,12\n"
    source = sync(add_address(shop, AUTHOR, sheet.url))
    assert "Import it by hand" in editor.get(f"/campaigns/{shop.id}/sources").text
    preview = editor.post(f"/campaigns/{shop.id}/sources/{source.id}/import", follow_redirects=True)
    assert "01/02/2026" in preview.text
    assert source.due_at <= utc_now() + TIME_TO_IMPORT
    import_files(shop, AUTHOR, [File(sheet.text.encode())], ImportAnswers(date_order=DateOrder.DAY_FIRST))
    sheet.text += "02/02/2026,Reviews,100,9\n"
    assert (sync(source).remedy, str(source.covers_until)) == (None, "2026-02-02")
