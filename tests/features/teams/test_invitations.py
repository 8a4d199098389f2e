import re
from datetime import timedelta

import pytest
from sqlalchemy import update

from app.store.database import db, utc_now
from app.store.teams import Invitation, Role, find_user, invitations_to, members_of
from tests.clients import is_signed_in, sign_in
from tests.mailboxes import PUBLIC_URL
from tests.servers import free_port


def invite(owner, team, role="EDITOR", email=""):
    return owner.post(f"/teams/{team.id}/invitations", data={"role": role, "email": email})


def path_in(page):
    return re.search(r"/join/[\w-]+", page.text)[0]


def role_of(team, email):
    return next((member.role for member in members_of(team) if member.user.email == email), None)


@pytest.mark.parametrize("role", [Role.EDITOR, Role.VIEWER])
def test_a_link_lets_one_person_join_in_its_role(owner, outsider, anonymous, team, role):
    link = path_in(invite(owner, team, role.name))
    assert "Join Acme" in outsider.get(link).text
    assert role_of(team, "outsider@example.com") is None
    outsider.post(link)
    assert role_of(team, "outsider@example.com") is role
    assert sign_in(anonymous, "second@example.com", address=link).status_code == 404


def test_a_guest_opens_an_account_even_where_sign_up_is_closed(owner, anonymous, team, configure):
    configure(APPORTION_SIGN_UP="closed")
    link = path_in(invite(owner, team, "VIEWER", "mia@example.com"))
    assert 'value="mia@example.com"' in anonymous.get(link).text
    assert sign_in(anonymous, "mia@example.com", "password", link).status_code == 400
    assert find_user("mia@example.com") is None
    sign_in(anonymous, "mia@example.com", address=link)
    assert is_signed_in(anonymous) and role_of(team, "mia@example.com") is Role.VIEWER


def test_an_invitation_is_mailed_where_mail_is_set_up(owner, team, mailbox):
    page = invite(owner, team, email="Mia@example.com")
    assert "Invitation sent" in page.text and mailbox[0]["To"] == "mia@example.com"
    assert mailbox.latest_link().startswith(PUBLIC_URL + path_in(page))


def test_when_the_mail_fails_the_owner_is_told_and_has_the_link(owner, outsider, team, configure):
    configure(APPORTION_URL=PUBLIC_URL, APPORTION_SMTP_URL=f"smtp://127.0.0.1:{free_port()}")
    page = invite(owner, team, email="mia@example.com")
    assert "could not be sent" in page.text and outsider.get(path_in(page)).status_code == 200


@pytest.mark.parametrize(
    ("role", "email"), [("OWNER", ""), ("EDITOR", "mia"), ("EDITOR", "owner@example.com")]
)
def test_an_invitation_that_makes_no_sense_is_refused(owner, team, role, email):
    assert invite(owner, team, role, email).status_code == 400
    assert invitations_to(team) == []


def test_a_member_who_follows_a_link_keeps_their_role_and_leaves_it_unused(owner, team):
    owner.post(path_in(invite(owner, team, "VIEWER")))
    assert role_of(team, "owner@example.com") is Role.OWNER and len(invitations_to(team)) == 1


def test_a_withdrawn_link_stops_working(owner, outsider, team):
    link = path_in(invite(owner, team))
    owner.post(f"/teams/{team.id}/invitations/{invitations_to(team)[0].id}/withdraw")
    assert outsider.post(link).status_code == 404


def test_withdrawing_an_invitation_that_was_used_says_so(owner, outsider, team):
    link, withdraw = (
        path_in(invite(owner, team)),
        f"/teams/{team.id}/invitations/{invitations_to(team)[0].id}",
    )
    outsider.post(link)
    page = owner.post(f"{withdraw}/withdraw", follow_redirects=True)
    assert "Already used" in page.text and "is withdrawn" not in page.text


@pytest.mark.parametrize("email", ["=?utf-8?q?bob?=@example.com", "a=?utf-8?q?a=0ab?=@example.com"])
def test_an_address_that_mail_would_read_as_another_is_refused(owner, team, mailbox, email):
    assert "would misread" in invite(owner, team, email=email).text
    assert mailbox == [] and invitations_to(team) == []


def test_a_link_expires(owner, outsider, team):
    link = path_in(invite(owner, team))
    db.session.execute(update(Invitation).values(expires_at=utc_now() - timedelta(seconds=1)))
    assert "This invitation has expired" in outsider.post(link).text


def test_a_removed_owner_cannot_come_back_by_a_link_that_they_kept(owner, editor, team):
    owner.post(f"/teams/{team.id}/members/{editor.user.id}/role", data={"role": "OWNER"})
    link = path_in(invite(editor, team))
    owner.post(f"/teams/{team.id}/members/{editor.user.id}/remove")
    assert editor.post(link).status_code == 404


@pytest.mark.parametrize("email", ["outsider@example.com", "their.other.address@example.com"])
def test_a_second_invitation_does_not_let_a_removed_member_back_in(owner, outsider, team, email):
    first, second = (path_in(invite(owner, team, email=email)) for _ in range(2))
    outsider.post(first)
    owner.post(f"/teams/{team.id}/members/{outsider.user.id}/remove")
    assert outsider.post(second).status_code == 404 and role_of(team, outsider.user.email) is None
