"""Keys and links stop with their maker's role."""

import sqlite3
from contextlib import closing

import pytest

from app.features.reports.service import share_report
from app.features.teams.service.teams import create_key, create_team, set_role
from app.store.campaigns import changes_of
from app.store.teams import Role, grants_in, memberships_of
from tests.campaigns import day
from tests.clients import PASSWORD
from tests.programs import Program
from tests.released.opening import command
from tests.released.test_release_1_0 import FACTS, RELEASE


@pytest.fixture
def working(app, owner, editor, anonymous, team, campaign):
    """Whether the key and the link that a second owner has made still work."""
    set_role(team, editor.user.id, Role.OWNER)
    program = Program(app, create_key(team, editor.user, "Theirs", can_write=True))
    link = f"/reports/{share_report(campaign, day(0), editor.user)}"
    return lambda: (program.get("campaigns").status_code, anonymous.get(link).status_code)


def take_over_all(owner, team):
    references = [each.reference for each in grants_in(team.id)]
    return owner.post(f"/teams/{team.id}/access", data={"grant": references}, follow_redirects=True)


def test_the_page_says_what_will_stop_and_then_what_has(owner, editor, team, working):
    assert "This stops 1 API key, 1 report link." in owner.get(f"/teams/{team.id}").text
    assert working() == (200, 200)
    page = owner.post(f"/teams/{team.id}/members/{editor.user.id}/remove", follow_redirects=True)
    assert "Stopped: 1 API key, 1 report link." in page.text
    assert working() == (401, 404)


def test_they_stop_when_their_maker_leaves(editor, team, working):
    editor.post(f"/teams/{team.id}/leave")
    assert working() == (401, 404)


def test_they_stop_when_their_maker_deletes_the_account(editor, working):
    assert "1 API key, 1 report link" in editor.get("/account/delete").text
    editor.post("/account/delete", data={"current_password": PASSWORD})
    assert working() == (401, 404)


def test_each_stops_with_the_role_that_it_needs_and_does_not_return_with_it(editor, team, working):
    set_role(team, editor.user.id, Role.EDITOR)
    assert working() == (401, 200)
    set_role(team, editor.user.id, Role.VIEWER)
    set_role(team, editor.user.id, Role.OWNER)
    assert working() == (401, 404)


def test_an_owner_takes_them_over_beforehand(owner, editor, team, working):
    assert "Now in your name: 1 API key, 1 report link." in take_over_all(owner, team).text
    set_role(team, editor.user.id, None)
    assert working() == (200, 200)
    assert "Nothing changed" in take_over_all(owner, team).text


def test_or_afterwards(owner, editor, team, working):
    set_role(team, editor.user.id, None)
    take_over_all(owner, team)
    assert working() == (200, 200)


def test_what_has_stopped_can_be_revoked_for_good(owner, editor, team, working):
    set_role(team, editor.user.id, Role.EDITOR)
    references = [each.reference for each in grants_in(team.id)]
    owner.post(f"/teams/{team.id}/access", data={"grant": references, "revoke": "yes"})
    assert [each.kind for each in grants_in(team.id)] == ["report link"]


def test_another_teams_owner_cannot(outsider, editor, team, working):
    set_role(team, editor.user.id, None)
    references = [each.reference for each in grants_in(team.id)]
    outsider.post(f"/teams/{memberships_of(outsider.user.id)[0].team_id}/access", data={"grant": references})
    assert working() == (401, 404)


def test_a_campaign_that_moves_leaves_its_links_and_its_old_team_behind(editor, campaign, working):
    other = create_team(editor.user, "Client X")
    editor.post(f"/campaigns/{campaign.id}/settings/team", data={"team_id": other.id})
    history = repr([(change.author, change.summary) for change in changes_of(campaign, limit=100)])
    assert working()[1] == 404 and grants_in(other.id) == []
    assert "editor@" in history and not any(name in history for name in ("owner@", "Acme", "Client X"))


def test_what_release_1_0_kept_for_people_who_had_left_stops_at_the_upgrade(environment, make_app, tmp_path):
    (backup := tmp_path / "backup").write_bytes(RELEASE.unpacked("backup.sqlite3"))
    with closing(sqlite3.connect(backup)) as old, old:
        old.execute("UPDATE api_keys SET author = 'editor@example.com'")  # no longer an owner
        old.execute("UPDATE report_links SET author = 'A deleted account'")
    command(environment, "restore", backup)
    with (app := make_app()).app_context():
        assert Program(app, FACTS["key"]).get("campaigns").status_code == 401
        assert app.test_client().get(f"/reports/{FACTS['report_link']}").status_code == 404
