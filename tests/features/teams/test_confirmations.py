"""Where mail is set up, an address is proved before it is used, and no answer tells who has an account."""

import re

from app.store.teams import find_user, members_of
from tests.clients import PASSWORD, Client, is_signed_in, sign_in
from tests.mailboxes import PUBLIC_URL


def link_in(mailbox):
    return mailbox.latest_link().removeprefix(PUBLIC_URL)


def what_shows(client, response, email):
    response = client.get(response.location)
    with client.session_transaction() as session:
        return (
            response.status_code,
            re.sub(r'value="[^"]*"', "", response.text.replace(email, "")),
            set(session),
        )


def test_an_account_opens_only_when_its_link_is_confirmed(anonymous, mailbox):
    page = sign_in(anonymous, "mia@example.com", address="/register?next=/teams", follow_redirects=True)
    assert "written to <strong>mia@example.com" in page.text
    link = link_in(mailbox)
    assert "mia@example.com" in anonymous.get(link).text and find_user("mia@example.com") is None
    assert anonymous.post(link).location == "/teams" and is_signed_in(anonymous)
    assert anonymous.get(link).status_code == 404


def test_another_browser_must_know_the_password_that_was_chosen(app, anonymous, mailbox):
    sign_in(anonymous, "mia@example.com", address="/register")
    phone, link = Client(app, app.response_class), link_in(mailbox)
    assert (
        phone.post(link).status_code == phone.post(link, data={"current_password": "no"}).status_code == 400
    )
    phone.post(link, data={"current_password": PASSWORD})
    assert is_signed_in(phone)


def test_signing_up_shows_the_same_for_a_taken_address(app, owner, mailbox):
    shown = []
    for email in ("owner@example.com", "mia@example.com"):
        visitor = Client(app, app.response_class)
        shown.append(what_shows(visitor, sign_in(visitor, email, address="/register"), email))
    assert shown[0] == shown[1]
    assert "has one already" in mailbox[0].get_content() and "/confirm/" not in mailbox[0].get_content()


def test_so_does_changing_to_one(owner, editor, mailbox):
    def change_to(email):
        form = {"email": email, "current_password": PASSWORD}
        return what_shows(owner, owner.post("/account/email", data=form), email)

    assert change_to("editor@example.com") == change_to("mia@example.com")


def test_a_change_of_address_is_for_its_account_and_ends_with_the_password(owner, editor, mailbox):
    owner.post("/account/email", data={"email": "mia@example.com", "current_password": PASSWORD})
    link = link_in(mailbox)
    assert editor.post(link).status_code == 400
    owner.post(
        "/account/password", data={"current_password": PASSWORD, "password": "quiet orange ferry dances"}
    )
    assert owner.post(link).status_code == 400 and find_user("mia@example.com") is None


def test_a_mailed_invitation_proves_its_own_address(owner, anonymous, team, mailbox):
    owner.post(f"/teams/{team.id}/invitations", data={"role": "VIEWER", "email": "mia@example.com"})
    invitation = link_in(mailbox)
    assert sign_in(anonymous, "bo@example.com", address=invitation).location == "/confirm"
    sign_in(anonymous, "mia@example.com", address=invitation)
    assert is_signed_in(anonymous)


def test_the_link_that_the_inviter_sees_proves_nothing(owner, anonymous, team, mailbox):
    page = owner.post(f"/teams/{team.id}/invitations", data={"role": "VIEWER", "email": "mia@example.com"})
    sign_in(anonymous, "mia@example.com", address=re.search(r'/join/[^<"]+', page.text)[0])
    assert not is_signed_in(anonymous)
    anonymous.post(link_in(mailbox))
    assert "mia@example.com" in [member.user.email for member in members_of(team)]


def test_an_account_from_before_there_was_mail_still_signs_in(owner, anonymous, mailbox):
    assert sign_in(anonymous, "owner@example.com").location == "/campaigns"
