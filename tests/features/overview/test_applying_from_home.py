"""A connected plan is reviewed, applied and put back without leaving Home."""

from playwright.sync_api import expect

from tests.browsers import assert_accessible, sign_in_as
from tests.features.sources.connected import connect, gateway, lock, shop, sync  # noqa: F401
from tests.features.sources.test_served import server, settings  # noqa: F401


def test_a_plan_is_approved_and_put_back_in_the_queue(page, shop, owner, connect, world):  # noqa: F811
    sync(connect(can_apply=True))
    lock(shop, reviews=130, winter=90, carousel=80)
    before = dict(world.amounts)
    sign_in_as(page, owner)
    page.goto("/campaigns")
    page.get_by_text("3 changes", exact=True).click()
    page.get_by_role("link", name="Review and apply").click()
    page.get_by_role("link", name="Cancel").click()
    page.get_by_role("link", name="Review and apply").click()
    page.locator(".applying").get_by_label("Carousel").uncheck()
    expect(page.locator("[data-net-change]")).to_have_text("The daily total rises by €20.00.")
    page.locator(".applying").get_by_label("Carousel").check()
    assert_accessible(page)
    assert world.amounts == before
    page.get_by_role("button", name="Apply these changes").click()
    page.get_by_role("heading", name="3 budgets set").wait_for()
    assert world.amounts == {"Reviews": 130, "Winter sale": 90, "Carousel": 80}
    page.get_by_role("button", name="Put the earlier budgets back").click()
    page.get_by_role("heading", name="3 budgets put back").wait_for()
    assert (world.amounts, page.url.endswith("/campaigns")) == (before, True)
