"""The whole loop, in Chromium against gunicorn."""

import csv
from datetime import date, timedelta

from playwright.sync_api import expect

from app.features.campaigns.service import create_campaign
from app.records.ads import Ad
from tests.browsers import assert_accessible, sign_in_as
from tests.campaigns import AUTHOR, ad_ids
from tests.clients import PASSWORD
from tests.histories import money_settings

PASTE = """([input, text]) => {
  const clipboardData = new DataTransfer();
  clipboardData.setData("text/plain", text);
  input.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true, cancelable: true }));
}"""


def paste(page, label, text):
    page.evaluate(PASTE, [page.get_by_label(label).element_handle(), text])


def test_a_new_user_types_three_days_and_downloads_tomorrows_split(page):
    page.goto("/")
    assert_accessible(page)
    page.get_by_role("link", name="Sign up").click()
    page.get_by_label("Email").fill("new@example.com")
    page.get_by_label("Password", exact=True).fill(PASSWORD)
    page.get_by_role("button", name="Create account").click()

    page.get_by_role("link", name="New campaign by hand").click()
    assert_accessible(page)
    page.get_by_label("Name", exact=True).fill("Headlines")
    page.get_by_label("Ads", exact=True).fill("Plain\n=Bold")
    page.get_by_label("Goal").select_option("clicks_per_impression")
    page.get_by_label("Budget", exact=True).fill("2,000")
    page.get_by_role("button", name="Create campaign").click()
    assert_accessible(page)

    for age in (2, 1, 0):
        page.get_by_label("Plain: impressions").fill("1,000")
        page.get_by_label("Plain: clicks").fill("10")
        paste(page, "=Bold: impressions", "1000\t22\r\n")
        page.get_by_label("Day", exact=True).fill(str(date.today() - timedelta(age)))
        page.get_by_role("button", name="add another" if age else "see the plan").click()
        expect(page.get_by_role("status")).to_contain_text("Saved the results")

    expect(page.locator(".headline")).to_contain_text("from Plain to =Bold")
    assert_accessible(page)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download CSV").click()
    with download.value.path().open(encoding="utf-8-sig") as file:
        amounts = {row["name"]: int(row["amount"]) for row in csv.DictReader(file)}
    assert amounts["'=Bold"] > 1500
    assert sum(amounts.values()) == 2000


def test_a_pasted_block_goes_by_its_names_and_header(page, owner, campaign):
    sign_in_as(page, owner)
    page.goto(f"/campaigns/{campaign.id}/results")
    paste(
        page, "Reviews: impressions", "Ad\tSpend\tConversions\ncarousel\t30\t3\nReviews\t10\t1\nOther\t5\t0"
    )
    expect(page.get_by_label("Carousel: spend")).to_have_value("30")
    expect(page.get_by_label("Reviews: conversions")).to_have_value("1")
    expect(page.get_by_label("Reviews: impressions")).to_have_value("")
    expect(page.get_by_role("alert")).to_contain_text("Other")


def test_typing_a_lock_previews_the_split_without_leaving_the_field(page, owner, campaign):
    sign_in_as(page, owner)
    page.goto(f"/campaigns/{campaign.id}")
    page.locator(f"#row-{ad_ids(campaign)['Carousel']} summary").click()
    page.get_by_label("Lock Carousel at").fill("12x")
    expect(page.get_by_label("Lock Carousel at")).to_have_attribute("aria-invalid", "true", timeout=30_000)
    page.get_by_label("Lock Carousel at").fill("123")
    expect(page.locator(".plan li", has=page.get_by_label("Lock Carousel at"))).to_contain_text(
        "€123.00", timeout=30_000
    )
    expect(page.get_by_label("Lock Carousel at")).to_be_focused()
    expect(page.locator("[aria-invalid]")).to_have_count(0)
    page.get_by_role("button", name="Save as the plan").click()
    expect(page.get_by_role("status")).to_contain_text("Saved")


def test_on_a_phone_the_first_change_shows_without_scrolling_and_ticks_are_counted(page, owner, campaign):
    sign_in_as(page, owner)
    page.set_viewport_size({"width": 375, "height": 667})
    page.goto(f"/campaigns/{campaign.id}")
    expect(page.locator(".plan li").first).to_be_in_viewport(ratio=1)
    assert page.locator(".plan li .name").first.bounding_box()["width"] > 200
    expect(page.locator(".plan li .amounts").first.get_by_text("€100.00")).to_be_visible()
    page.get_by_label("Done: Reviews").check()
    expect(page.locator(".changes h2")).to_contain_text("1 of")
    page.locator(f"#row-{ad_ids(campaign)['Reviews']} summary").click()
    assert_accessible(page)


def test_quick_ticks_are_all_saved_and_one_can_be_taken_back(page, owner, campaign):
    sign_in_as(page, owner)
    page.goto(f"/campaigns/{campaign.id}")
    boxes = page.locator("[name=done]")
    total = boxes.count()
    boxes.evaluate_all("boxes => boxes.forEach((box) => box.click())")
    expect(page.locator(".changes h2")).to_contain_text(f"{total} of {total}", timeout=30_000)
    expect(page.locator(".summary")).to_contain_text("Applied")
    boxes.first.uncheck()
    expect(page.locator(".changes h2")).to_contain_text(f"{total - 1} of {total}", timeout=30_000)
    assert total > 1


def test_the_history_is_accessible_on_a_dark_phone(page, owner, campaign):
    sign_in_as(page, owner)
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    for path in (
        "",
        "/results",
        "/results/trends",
        "/results/changes",
        "/budget",
        "/settings",
        "/ads",
    ):
        page.goto(f"/campaigns/{campaign.id}{path}")
        assert_accessible(page)
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), path


def test_a_table_sorts_by_the_column_that_is_chosen(page, viewer, campaign):
    sign_in_as(page, viewer)
    page.goto(f"/campaigns/{campaign.id}/ads")
    page.get_by_role("button", name="CPA").click()
    expect(page.get_by_role("rowheader")).to_have_text(["Carousel", "Winter sale", "Reviews"])


def test_a_long_table_shows_its_first_rows_and_filters_them_all(page, owner, team):
    ads = [Ad(f"Ad {number}") for number in range(60)]
    campaign = create_campaign(team.id, AUTHOR, "Many", money_settings(), ads=ads)
    sign_in_as(page, owner)
    page.goto(f"/campaigns/{campaign.id}/ads")
    expect(page.get_by_role("rowheader")).to_have_count(50)
    page.get_by_label("Filter").fill("ad 59")
    expect(page.get_by_role("rowheader")).to_have_text(["Ad 59"])
    page.get_by_label("Filter").fill("")
    page.get_by_role("button", name="Show all 60").click()
    expect(page.get_by_role("rowheader")).to_have_count(60)


def test_a_visitor_has_a_plan_from_a_file_in_four_clicks(page):
    table = b"date,ad,spend,conversions\n2026-03-02,A,100,30\n2026-03-02,B,100,2\n"
    page.goto("/")
    page.get_by_role("link", name="Start with your export").click()
    page.get_by_label("Email").fill("new@example.com")
    page.get_by_label("Password", exact=True).fill(PASSWORD)
    page.get_by_role("button", name="Create account").click()
    page.wait_for_url(lambda url: "register" not in url)
    page.get_by_label("Drop exports").set_input_files({"name": "a.csv", "mimeType": "", "buffer": table})
    page.get_by_role("button", name="Make the first plan").click()
    expect(page.locator(".headline")).to_contain_text("from B to A", timeout=30_000)


def test_the_api_reference_is_a_click_away_and_accessible(page):
    page.goto("/")
    page.get_by_role("link", name="API reference").click()
    page.get_by_role("heading", name="Operations").wait_for()
    assert_accessible(page)
