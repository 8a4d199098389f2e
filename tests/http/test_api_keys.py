"""Keys, their page, and the shape of errors."""

import re

import pytest
from sqlalchemy import select

from app.store.database import db
from app.store.teams import ApiKey, keys_of
from tests.browsers import assert_accessible, sign_in_as
from tests.programs import Program


def test_a_key_is_shown_once_stored_hashed_and_revoked(app, owner, team):
    page = f"/teams/{team.id}/keys"
    made = owner.post(page, data={"name": "Sync", "access": "read"})
    secret = re.search(r'id="api-key">(.+?)<', made.text)[1]
    assert secret not in owner.get(page).text
    assert secret[10:-4] not in str(db.session.execute(select(ApiKey.__table__)).all())
    assert "never used" in owner.get(page).text

    assert Program(app, secret).get("campaigns").status_code == 200
    assert Program(app, secret).post("campaigns", json={}).status_code == 403
    assert "last used on" in owner.get(page).text
    owner.post(f"{page}/{keys_of(team)[0].id}/revoke")
    assert Program(app, secret).get("campaigns").status_code == 401


def test_an_owner_cannot_revoke_another_teams_key(owner, team, foreign_key):
    owner.post(f"/teams/{team.id}/keys/{db.session.scalar(select(ApiKey.id))}/revoke")
    assert foreign_key.get("campaigns").status_code == 200


@pytest.mark.parametrize("name", ["", "x" * 61, "a\0b", "Dashboard"])
def test_a_key_needs_a_name_of_its_own(owner, team, reading_key, name):
    assert owner.post(f"/teams/{team.id}/keys", data={"name": name, "access": "read"}).status_code == 400
    assert len(keys_of(team)) == 1


def test_a_key_lists_only_its_own_teams_campaigns(foreign_key, campaign):
    assert foreign_key.get("campaigns").json["items"] == []


def test_each_key_has_its_own_rate_limit(configure, reading_key, writing_key):
    configure(APPORTION_LIMIT_API="2")
    answers = [reading_key.get("campaigns") for _ in range(3)]
    assert [answer.status_code for answer in answers] == [200, 200, 429]
    assert int(answers[-1].headers["Retry-After"]) > 0
    assert writing_key.get("campaigns").status_code == 200


@pytest.mark.parametrize(
    ("status", "method", "path", "options"),
    [
        (400, "GET", "campaigns?limit=0", {}),
        (400, "GET", "campaigns?limt=5", {}),
        (400, "POST", "campaigns", {"data": "{", "content_type": "application/json"}),
        (400, "POST", "campaigns", {"data": b'{"name": "\xff"}', "content_type": "application/json"}),
        (
            400,
            "POST",
            "campaigns",
            {"data": '{"settings": {"budget": ' + "[" * 10**5, "mimetype": "application/json"},
        ),
        (401, "GET", "campaigns", {"headers": {"Authorization": "Bearer wrong"}}),
        (404, "GET", "campaigns/99999999999999", {}),
        (404, "GET", "nothing", {}),
        (405, "PUT", "campaigns", {}),
        (413, "POST", "campaigns", {"data": " " * 21 * 2**20, "content_type": "application/json"}),
        (415, "POST", "campaigns", {"data": {"name": "A"}}),
    ],
    ids=lambda value: value if isinstance(value, int) else "",
)
def test_every_error_has_one_shape(writing_key, status, method, path, options):
    if "headers" in options:
        del writing_key.environ_base["HTTP_AUTHORIZATION"]
    answer = writing_key.open(path, method=method, **options)
    assert (answer.status_code, set(answer.json)) == (status, {"message", "field", "choices"})


def test_a_page_that_is_missing_is_still_a_page(anonymous):
    assert anonymous.get("/nothing").mimetype == "text/html"


def test_a_key_made_in_the_browser_works_in_the_reference(page, owner, team, campaign):
    sign_in_as(page, owner)
    page.goto(f"/teams/{team.id}/keys")
    page.get_by_label("Name").fill("Trial")
    page.get_by_role("button", name="Make the key").click()
    secret = page.locator("#api-key").inner_text()
    page.get_by_role("link", name="Back to the keys").click()
    assert_accessible(page)

    page.goto("/api/v1/#/campaigns/list-campaigns")
    page.get_by_role("button", name="Authorize", exact=True).click()
    page.locator("#auth-bearer-value").fill(secret)
    page.get_by_role("button", name="Apply credentials").first.click()
    page.locator(".close-modal").click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    assert "Bike shop" in page.locator(".live-responses-table").inner_text()


def test_a_wrong_method_is_explained_for_a_program(writing_key):
    refused = writing_key.put("campaigns")
    assert "Allow header" in refused.json["message"]
    assert "POST" in refused.headers["Allow"]
