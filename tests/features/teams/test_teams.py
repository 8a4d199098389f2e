from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from app.features.teams.service.teams import set_role
from app.records.errors import Refusal
from app.store.campaigns import find_campaign
from app.store.database import db
from app.store.teams import Role, Team, members_of, memberships_of


def roles_in(team):
    return {member.user.email.partition("@")[0]: member.role for member in members_of(team)}


def give_role(client, team, member, role):
    return client.post(f"/teams/{team.id}/members/{member.user.id}/role", data={"role": role})


def test_a_user_can_be_in_several_teams(editor):
    page = editor.post("/teams", data={"name": "  <b>Client</b>  \0 one "}, follow_redirects=True)
    assert "<h1>&lt;b&gt;Client&lt;/b&gt; one</h1>" in page.text
    assert [each.role for each in memberships_of(editor.user.id)] == [Role.EDITOR, Role.OWNER]


@pytest.mark.parametrize("name", ["   ", "x" * 101])
def test_a_team_needs_a_name_that_fits(owner, team, name):
    assert "a name of up to 100" in owner.post(f"/teams/{team.id}/name", data={"name": name}).text
    assert team.name == "Acme"


def test_a_team_can_be_renamed(owner, team):
    owner.post(f"/teams/{team.id}/name", data={"name": "Acme Ltd"})
    assert team.name == "Acme Ltd"


def test_saving_what_is_there_already_says_that_nothing_changed(owner, editor, team):
    owner.post(f"/teams/{team.id}/name", data={"name": " Acme "})
    give_role(owner, team, editor, "EDITOR")
    assert owner.get(f"/teams/{team.id}").text.count("Nothing changed.") == 2


def test_an_owner_sees_how_much_the_team_stores(owner, team, campaign):
    assert "It stores 1 MB of the 5,000 MB that it may." in owner.get(f"/teams/{team.id}").text


def test_a_user_can_own_only_so_many_teams(owner, monkeypatch):
    monkeypatch.setattr("app.features.teams.service.teams.MAX_TEAMS_OWNED", 2)
    assert [owner.post("/teams", data={"name": "New"}).status_code for _ in range(2)] == [302, 400]


def test_a_new_role_applies_at_once(owner, editor, team, new_campaign):
    give_role(owner, team, editor, "VIEWER")
    assert editor.post(f"/campaigns/{new_campaign.id}/results").status_code == 403


def test_a_removed_member_loses_access_at_once_and_gets_a_team_of_their_own(
    owner, editor, team, new_campaign
):
    owner.post(f"/teams/{team.id}/members/{editor.user.id}/remove")
    assert editor.get(f"/campaigns/{new_campaign.id}").status_code == 404
    assert [each.team.name for each in memberships_of(editor.user.id)] == ["editor’s team"]


def test_the_only_owner_can_neither_leave_nor_step_down(owner, editor, team):
    for page in (
        owner.post(f"/teams/{team.id}/leave"),
        owner.post(f"/teams/{team.id}/members/{owner.user.id}/remove"),
        give_role(owner, team, owner, "EDITOR"),
    ):
        assert page.status_code == 400 and "A team needs an owner" in page.text
    assert roles_in(team) == {"owner": Role.OWNER, "editor": Role.EDITOR}


def test_an_owner_can_hand_over_and_leave(owner, editor, team):
    give_role(owner, team, editor, "OWNER")
    owner.post(f"/teams/{team.id}/leave")
    assert roles_in(team) == {"editor": Role.OWNER}


def test_of_two_owners_who_leave_at_once_one_stays(app, owner, editor, team):
    give_role(owner, team, editor, "OWNER")
    together, team_id = Barrier(2), team.id

    def leave(user_id):
        with app.app_context():
            their_team = memberships_of(user_id)[0].team
            together.wait()
            try:
                set_role(their_team, user_id, None)
            except Refusal:
                return "refused"
            return "left"

    with ThreadPoolExecutor() as threads:
        assert sorted(threads.map(leave, [owner.user.id, editor.user.id])) == ["left", "refused"]
    assert list(roles_in(db.session.get(Team, team_id)).values()) == [Role.OWNER]


def test_deleting_a_team_needs_its_name_and_takes_its_campaigns(owner, editor, team, campaign):
    address, campaign_id = f"/teams/{team.id}/delete", campaign.id
    assert "Type the team’s name" in owner.post(address, data={"confirmation": "Acne"}).text
    assert find_campaign(campaign_id)
    assert owner.post(address, data={"confirmation": "Acme"}).location == "/teams"
    assert find_campaign(campaign_id) is None
    assert [each.team.name for each in memberships_of(editor.user.id)] == ["editor’s team"]
