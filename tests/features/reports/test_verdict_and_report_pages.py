import logging
import re
from io import BytesIO
from urllib.parse import urlsplit

import pytest
from PIL import Image
from sqlalchemy import select

from app.features.campaigns.service import create_campaign, delete_campaign
from app.http.logs import Formatter
from app.records.ads import Ad
from app.store.database import db
from app.store.reports import ReportLink, brand_of, links_of
from tests.browsers import assert_accessible, sign_in_as
from tests.campaigns import AUTHOR, USUAL_DAY, day, enter
from tests.features.outcomes.test_outcomes import started

SPAN = {"from": "2026-03-03", "to": "2026-03-04"}


def share(client, campaign):
    page = client.post(f"/campaigns/{campaign.id}/report/links", query_string=SPAN).text
    return urlsplit(re.search(r'id="new-link" value="([^"]+)"', page)[1]).path


def picture(kind="PNG", size=(1200, 300)):
    Image.new("L", size).save(saved := BytesIO(), kind)
    return saved.getvalue()


def set_brand(client, campaign, logo=b"", **fields):
    form = {"name": "North & <Co>", "logo": (BytesIO(logo), "logo.png")} | fields
    return client.post(f"/campaigns/{campaign.id}/report/brand", data=form)


def test_the_verdict_answers_first_and_keeps_the_tests_one_click_down(viewer, campaign):
    above, _, below = viewer.get(f"/campaigns/{campaign.id}/verdict?margin=0.1").text.partition("<details>")
    assert "Reviews is a safe choice" in above
    assert "Within 10% of the best" in above
    assert "p-value" not in above
    assert "Pearson’s χ²" in below


@pytest.mark.parametrize(
    ("tab", "words"), [("verdict", "Too early to tell"), ("report", "Nothing to report yet")]
)
def test_without_results_both_pages_say_what_to_do(owner, new_campaign, tab, words):
    page = owner.get(f"/campaigns/{new_campaign.id}/{tab}").text
    assert words in page
    assert "Add results" in page


@pytest.mark.parametrize("tab", ["verdict", "report"])
def test_a_backward_span_is_refused_and_kept(viewer, campaign, tab):
    response = viewer.get(f"/campaigns/{campaign.id}/{tab}?from=2026-03-04&to=2026-03-02")
    assert response.status_code == 400
    assert "the earlier one first" in response.text
    assert 'value="2026-03-04"' in response.text


def test_the_report_shows_the_change_on_the_span_before(viewer, campaign):
    enter(campaign, day(3), USUAL_DAY | {"Reviews": (10_000, 150, 33, 100, 720)})
    page = viewer.get(f"/campaigns/{campaign.id}/report?from=2026-03-04&to=2026-03-05").text
    assert "€600 brought 63 conversions" in page
    assert '<span class="good">▲<span class="visually-hidden"> Up</span> 50%</span> from 42' in page
    assert '<span class="good">▼<span class="visually-hidden"> Down</span> 33%</span> from €14.29' in page
    assert "Share a link" not in page


def test_a_link_shows_one_report_to_anybody_until_it_is_revoked(editor, anonymous, campaign):
    link = share(editor, campaign)
    response = anonymous.get(f"{link}?from=2026-03-02&to=2026-03-04")
    assert "€600 brought 42 conversions" in response.text
    assert "/campaigns/" not in response.text
    assert response.headers["Referrer-Policy"] == "no-referrer"
    assert "noindex" in response.headers["X-Robots-Tag"]
    assert anonymous.get(link[:-1]).status_code == 404

    editor.post(f"/campaigns/{campaign.id}/report/links/{links_of(campaign)[0].id}/revoke")
    assert anonymous.get(link).status_code == 404


def test_a_links_secret_is_neither_stored_nor_logged(editor, anonymous, campaign, caplog):
    link = share(editor, campaign)
    secret = link.rpartition("/")[2]
    with caplog.at_level(logging.INFO, "app.requests"):
        anonymous.get(link)
    logged = "".join(map(Formatter().format, caplog.records))
    assert "/reports/" in logged
    assert secret not in logged
    assert secret not in str(db.session.execute(select(ReportLink.__table__)).all())


def test_a_link_cannot_be_revoked_through_another_campaign(editor, anonymous, campaign, team):
    link = share(editor, campaign)
    other = create_campaign(team.id, AUTHOR, "Other", campaign.settings)
    editor.post(f"/campaigns/{other.id}/report/links/{links_of(campaign)[0].id}/revoke")
    assert anonymous.get(link).status_code == 200


def test_a_link_ends_with_its_campaign(editor, anonymous, campaign):
    link = share(editor, campaign)
    delete_campaign(campaign)
    assert anonymous.get(link).status_code == 404


@pytest.mark.parametrize("width", [390, 1280])
def test_no_headline_figure_of_the_report_is_broken_across_lines(page, owner, campaign, team, width):
    campaign = create_campaign(team.id, AUTHOR, "Large", campaign.settings, ads=[Ad("A")])
    enter(campaign, day(0), {"A": (9000, 900, 123_456_789, 987_654_321_000)})
    sign_in_as(page, owner)
    page.set_viewport_size({"width": width, "height": 900})
    page.goto(f"/campaigns/{campaign.id}/report?from=2026-03-02&to=2026-03-04")
    lines = """figures => figures.map(figure => {
        const text = document.createRange();
        text.selectNodeContents(figure.firstChild);
        return text.getClientRects().length;
    })"""
    assert set(page.locator(".sheet .stat dd").evaluate_all(lines)) == {1}
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_both_pages_are_accessible_and_a_crowded_report_prints_on_one_sheet(page, owner, campaign, team):
    names = [f"Autumn range, carousel with reviews, version {number}" for number in range(30)]
    crowded = create_campaign(team.id, AUTHOR, "Shop", campaign.settings, ads=[Ad(name) for name in names])
    for number in range(4):
        enter(
            crowded, day(number), {name: (9000, 900, 20 + 4 * at, 50 + at) for at, name in enumerate(names)}
        )
    sign_in_as(page, owner)
    page.goto(f"/campaigns/{crowded.id}/verdict")
    page.get_by_text("The classic tests").click()
    assert_accessible(page)

    page.goto(f"/campaigns/{crowded.id}/report?from=2026-03-04&to=2026-03-05")
    assert len(re.findall(rb"/Type /Page\b", page.pdf(format="Letter"))) == 1
    page.get_by_label("Your comment").fill(
        "\n".join(["Reviews did well, and we will try more like it. " * 2 + "More words follow here."] * 4)
    )
    page.get_by_role("button", name="Save the comment").click()
    page.get_by_text("Name and logo", exact=True).click()
    page.get_by_label("Your name").fill("Northwind Media")
    page.get_by_label("Logo").set_input_files({"name": "a.png", "mimeType": "image/png", "buffer": picture()})
    page.get_by_role("button", name="Save name and logo").click()
    page.get_by_role("button", name="Share a link").click()
    link = page.locator("#new-link").input_value()
    assert_accessible(page)
    for paper in ("A4", "Letter"):
        assert len(re.findall(rb"/Type /Page\b", page.pdf(format=paper))) == 1

    page.context.clear_cookies()
    page.goto(link)
    assert page.get_by_text("others").count() == 1
    assert page.locator(".signature img").evaluate("logo => logo.naturalWidth") == 600
    assert_accessible(page)


def test_the_verdicts_chance_has_another_name_than_the_plans(viewer, campaign):
    page = viewer.get(f"/campaigns/{campaign.id}/verdict").text
    assert "Chance it has been best" in page
    assert "Chance of being best" not in page


def test_a_comment_shows_as_text_on_its_own_span_only(editor, anonymous, campaign):
    editor.post(
        f"/campaigns/{campaign.id}/report/comment", query_string=SPAN, data={"text": "A <b>good</b> week"}
    )
    link = share(editor, campaign)
    assert "<p>A &lt;b&gt;good&lt;/b&gt; week</p>" in anonymous.get(link).text
    assert "good&lt;" not in editor.get(f"/campaigns/{campaign.id}/report").text
    editor.post(f"/campaigns/{campaign.id}/report/comment", query_string=SPAN, data={"text": " "})
    assert "good&lt;" not in anonymous.get(link).text


def test_a_comment_that_would_not_fit_is_refused_and_kept(editor, campaign):
    response = editor.post(
        f"/campaigns/{campaign.id}/report/comment", query_string=SPAN, data={"text": "word " * 200}
    )
    assert response.status_code == 400
    assert "word " * 200 in response.text


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "WEBP"])
def test_a_logo_is_stored_as_a_small_png_until_it_is_removed(editor, anonymous, campaign, team, kind):
    set_brand(editor, campaign, picture(kind) + b"trailing bytes")
    set_brand(editor, campaign)
    logo = brand_of(team.id).logo
    assert (Image.open(BytesIO(logo)).size, logo[1:4]) == ((600, 150), b"PNG")
    assert b"trailing" not in logo
    assert "North &amp; &lt;Co&gt;" in anonymous.get(share(editor, campaign)).text
    set_brand(editor, campaign, remove_logo="on")
    assert brand_of(team.id).logo is None


@pytest.mark.parametrize(
    ("logo", "cause"),
    [
        (b"<svg xmlns='http://www.w3.org/2000/svg'/>", "not a whole PNG"),
        (picture()[:200], "not a whole PNG"),
        (picture() + bytes(2_000_000), "up to 2 MB"),
        (picture(size=(5000, 4000)), "megapixels"),
    ],
    ids=["svg", "cut short", "heavy", "huge"],
)
def test_an_unfit_logo_is_refused(editor, campaign, team, logo, cause):
    response = set_brand(editor, campaign, logo)
    assert (response.status_code, brand_of(team.id)) == (400, None)
    assert cause in response.text


def test_a_blank_is_not_shown_as_zero(viewer, new_campaign):
    enter(new_campaign, day(0), {"Reviews": (None, None, 5, 100), "Carousel": (None, None, None, 100)})
    page = viewer.get(f"/campaigns/{new_campaign.id}/report").text
    assert re.findall(r'data-label="Conversions">([^<]*)', page) == ["5", "–"]


def test_broken_tracking_earns_no_arrow(viewer, new_campaign):
    for number in range(14):
        broken = {"Reviews": (10_000, 150, 1200, 100, 720)} if number > 10 else {}
        enter(new_campaign, day(number), USUAL_DAY | broken)
    page = viewer.get(f"/campaigns/{new_campaign.id}/report?from=2026-03-09&to=2026-03-15").text
    assert "Tracking seems to have been broken" in page
    assert "▲" not in page
    assert "▼" not in page


def test_the_report_says_what_the_earlier_rate_leaves_out(editor, team):
    lines = (f"{day(at).start},{ad},100,{5 if at > 1 else ''}" for at in range(14) for ad in "AB")
    campaign = started(team, "\n".join(["Date,Ad,Spend,Conversions", *lines]))
    span = {"from": day(7).start, "to": day(13).start}
    sheet = editor.get(f"/campaigns/{campaign.id}/report", query_string=span).text
    assert "Its rate leaves out €400 that has no figure for conversions." in sheet
