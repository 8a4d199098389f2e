import pytest

from app.features.campaigns.service import update_campaign
from app.store.plans import latest_plan, plans_of
from tests.campaigns import AUTHOR


def plan_address(campaign, kind):
    return f"/campaigns/{campaign.id}/download/plan/{latest_plan(campaign).id}/{kind}"


@pytest.mark.parametrize(
    ("kind", "ending", "start"),
    [
        ("csv", ".csv", b"\xef\xbb\xbfad,share"),
        ("xlsx", ".xlsx", b"PK"),
        ("status", "-status.csv", b"\xef\xbb\xbfchannel"),
    ],
)
def test_a_plan_downloads_under_the_campaigns_name_and_its_date(viewer, campaign, kind, ending, start):
    response = viewer.get(plan_address(campaign, kind))
    assert (
        response.headers["Content-Disposition"] == f"attachment; filename=bike-shop-plan-2026-03-05{ending}"
    )
    assert response.data.startswith(start)


def test_any_campaign_name_gives_a_plain_file_name(viewer, campaign):
    update_campaign(campaign, AUTHOR, {"name": '自転車"; x'})
    response = viewer.get(f"/campaigns/{campaign.id}/download/results")
    assert response.headers["Content-Disposition"] == "attachment; filename=x-results.csv"
    assert len(response.text.splitlines()) == 1 + 3 * 3


def test_all_plans_download_oldest_first(viewer, campaign):
    lines = viewer.get(f"/campaigns/{campaign.id}/download/plans").text.splitlines()[1:]
    assert [int(line.partition(",")[0]) for line in lines[::3]] == [1, 2, 3, 4]
    assert len(lines) == 3 * len(plans_of(campaign, limit=99))


def test_a_bulk_file_that_cannot_be_made_says_why_on_the_plan_page(viewer, campaign):
    assert (
        "for any Google campaign" in viewer.get(plan_address(campaign, "google"), follow_redirects=True).text
    )


def test_an_unknown_kind_of_file_is_not_found(viewer, campaign):
    assert viewer.get(plan_address(campaign, "pdf")).status_code == 404
