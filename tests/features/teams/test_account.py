from urllib.parse import urlsplit

from app.features.teams.service.teams import create_team, invite, set_role
from app.features.teams.service.users import DELETED_AUTHOR, start_reset
from app.records.sources import Platform
from app.store.campaigns import changes_of
from app.store.database import db, transaction
from app.store.schema import all_tables
from app.store.sources import Connection
from app.store.teams import Role, find_user, memberships_of
from tests.clients import PASSWORD, is_signed_in, sign_in, signed_in


def delete_account(client, password=PASSWORD):
    return client.post("/account/delete", data={"current_password": password})


def change_email(client, email, password=PASSWORD):
    return client.post("/account/email", data={"email": email, "current_password": password})


def everything_stored():
    return {name: db.session.execute(table.select()).all() for name, table in all_tables().tables.items()}


def authors(campaign):
    return {change.author for change in changes_of(campaign, limit=100)}


def test_deleting_a_teams_only_member_leaves_nothing_behind(app, owner, team, campaign):
    phone = signed_in(app, owner.user)
    invite(team, owner.user, Role.VIEWER, None)
    assert delete_account(owner).location == "/"
    assert [name for name, rows in everything_stored().items() if rows] == ["secrets"]
    assert not is_signed_in(phone)


def test_a_shared_team_keeps_its_history_without_the_name(owner, editor, team, campaign):
    set_role(team, editor.user.id, Role.OWNER)
    invite(create_team(editor.user, "Other"), editor.user, Role.VIEWER, owner.user.email)
    label = f"Meta, by {owner.user.email}"
    with transaction():
        db.session.add(Connection(team_id=team.id, platform=Platform.META, label=label, is_pasted=True))
    delete_account(owner)
    assert authors(campaign) == {DELETED_AUTHOR}
    assert "owner@example.com" not in repr(everything_stored())


def test_the_only_owner_of_a_shared_team_must_hand_it_over_and_loses_nothing_meanwhile(owner, editor):
    team = create_team(editor.user, "Shared")
    create_team(editor.user, "Private")
    invitation = invite(team, editor.user, Role.VIEWER, None)[1]
    owner.post(f"/join/{invitation}")
    assert "You are the only owner of “Shared”" in delete_account(editor).text
    assert len(memberships_of(editor.user.id)) == 3


def test_deleting_an_account_needs_its_password(owner):
    assert delete_account(owner, "a guess").status_code == 400
    assert find_user("owner@example.com")


def test_a_new_email_signs_in_and_takes_over_the_history(owner, anonymous, campaign, mailbox):
    token = start_reset(owner.user)
    change_email(owner, "Mia@example.com")
    assert owner.user.email == "owner@example.com"
    owner.post(urlsplit(mailbox.latest_link()).path)
    assert authors(campaign) == {"mia@example.com"}
    assert [mail["To"] for mail in mailbox] == ["mia@example.com", "owner@example.com"]
    assert anonymous.get(f"/reset/{token}").location == "/reset"
    assert sign_in(anonymous, "mia@example.com").status_code == 302


def test_changing_the_email_needs_the_password_and_a_free_address(owner, editor):
    assert "not your current password" in change_email(owner, "mia@example.com", "a guess").text
    assert "already an account" in change_email(owner, "editor@example.com").text
    assert owner.user.email == "owner@example.com"
