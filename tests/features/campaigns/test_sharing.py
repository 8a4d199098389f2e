import pytest

from app.store.plans import latest_plan


@pytest.fixture
def url(campaign):
    return f"/campaigns/{campaign.id}"


def make_team(client):
    return int(client.post("/teams", data={"name": "Client"}).location.rsplit("/", 1)[1])


def test_a_moved_campaign_leaves_its_old_team_and_keeps_its_plan(owner, viewer, campaign, url):
    plan_id, team_id = latest_plan(campaign).id, make_team(owner)
    page = owner.post(f"{url}/settings/team", data={"team_id": team_id}, follow_redirects=True)
    assert "is now in Client" in page.text
    assert (campaign.team_id, latest_plan(campaign).id) == (team_id, plan_id)
    assert viewer.get(url).status_code == 404


def test_a_campaign_cannot_be_moved_into_a_strangers_team(owner, outsider, team, campaign, url):
    assert owner.post(f"{url}/settings/team", data={"team_id": make_team(outsider)}).status_code == 404
    assert campaign.team_id == team.id
