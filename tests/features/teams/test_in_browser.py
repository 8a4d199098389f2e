import pyotp

from app.features.teams.service.teams import create_key, set_role
from app.store.teams import Role
from tests.browsers import assert_accessible, sign_in_as
from tests.clients import PASSWORD


def press(page, name):
    """Presses a button or link, and checks the page that it leads to."""
    main = page.get_by_role("main")
    with page.expect_navigation():
        main.get_by_role("button", name=name).or_(main.get_by_role("link", name=name)).first.click()
    assert_accessible(page)


def test_an_owner_invites_a_client_who_joins_and_turns_on_two_factor(page, owner, team):
    sign_in_as(page, owner)
    page.goto("/teams")
    press(page, "Acme")
    page.get_by_label("Role", exact=True).select_option("Viewer")
    press(page, "Invite")
    link = page.inner_text("#invitation-link")

    page.context.clear_cookies()
    page.goto(link)
    page.get_by_label("Email").fill("mia@example.com")
    page.get_by_label("Password").fill("password1")
    press(page, "Create account and join")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Show").click()
    assert page.get_by_label("Password").get_attribute("type") == "text"
    press(page, "Create account and join")
    assert page.get_by_role("status").inner_text() == "You are now in Acme."

    page.goto("/account")
    press(page, "Turn on")
    page.get_by_label("Code").fill(pyotp.TOTP(page.inner_text("figure code").replace(" ", "")).now())
    page.get_by_label("Your password").fill(PASSWORD)
    press(page, "Turn on")
    assert page.locator(".recovery-codes li").count() == 8


def test_an_owner_takes_over_a_key_before_removing_its_maker(page, owner, editor, team):
    set_role(team, editor.user.id, Role.OWNER)
    create_key(team, editor.user, "Nightly sync", can_write=True)
    sign_in_as(page, owner)
    page.goto(f"/teams/{team.id}")
    press(page, "Take over")
    page.get_by_label("Nightly sync").check()
    press(page, "Take over")
    assert page.get_by_role("status").inner_text() == "Now in your name: 1 API key."


def test_what_was_typed_survives_a_session_that_has_ended(page, owner):
    sign_in_as(page, owner)
    page.goto("/teams")
    page.get_by_label("Team name").fill("Typed with care")
    page.context.clear_cookies()
    press(page, "Create team")

    with page.context.expect_page() as opened:
        page.get_by_role("link", name="Sign in, in a new tab").click()
    opened.value.get_by_label("Email").fill("owner@example.com")
    opened.value.get_by_label("Password").fill(PASSWORD)
    press(opened.value, "Sign in")

    press(page, "Send it again")
    assert page.inner_text("h1") == "Typed with care"
