import logging
import re
from urllib.parse import urlsplit

import pytest
from sqlalchemy import select

from app.campaigns.campaigns import create_campaign
from app.records.ads import Ad
from app.store.campaigns import delete_campaign
from app.store.database import db
from app.store.report_links import ReportLink, links_of
from app.web.logs import Formatter
from tests.browsers import assert_accessible, sign_in_as
from tests.campaigns import AUTHOR, USUAL_DAY, day, enter

SPAN = {"from": "2026-03-03", "to": "2026-03-04"}


def share(client, campaign):
    page = client.post(f"/campaigns/{campaign.id}/report/links", data=SPAN).text
    return urlsplit(re.search(r'id="new-link" value="([^"]+)"', page)[1]).path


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
    assert '<span class="good">▲ Up 50%</span> from 42' in page
    assert '<span class="good">▼ Down 33%</span> from €14.29' in page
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
    page.get_by_role("button", name="Share a link").click()
    link = page.locator("#new-link").input_value()
    assert_accessible(page)
    for paper in ("A4", "Letter"):
        assert len(re.findall(rb"/Type /Page\b", page.pdf(format=paper))) == 1

    page.context.clear_cookies()
    page.goto(link)
    assert page.get_by_text("others").count() >= 2
    assert_accessible(page)
