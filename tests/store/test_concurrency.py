"""Changes to one campaign that are made at the same time."""

from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest
from sqlalchemy import event

from app.features.campaigns import service as changes
from app.features.campaigns.service import create_campaign, delete_campaign, move_campaign, update_campaign
from app.records.ads import Ad
from app.records.errors import Conflict, Gone
from app.records.settings import Aim
from app.store.campaigns import advance_version, find_campaign
from app.store.database import db, transaction
from app.store.plans import latest_plan
from app.store.results import load_results
from app.store.teams import Team
from tests.campaigns import AUTHOR, USUAL_DAY, day, enter
from tests.ingest.tables import SHEET, import_into, table


def elsewhere(app, campaign_id, action):
    """As another request would."""
    with app.app_context():
        action(find_campaign(campaign_id))


def test_a_change_builds_on_settings_that_were_saved_while_it_waited(app, campaign):
    assert campaign.settings.budget == 300

    def raise_budget(same):
        update_campaign(same, AUTHOR, {"budget": Decimal(500)})

    elsewhere(app, campaign.id, raise_budget)
    update_campaign(campaign, AUTHOR, {"aim": Aim.FIND_WINNER})
    assert (campaign.settings.budget, campaign.settings.aim) == (500, Aim.FIND_WINNER)


def test_results_that_are_entered_at_once_are_all_stored_and_all_in_the_latest_plan(app, new_campaign):
    campaign_id = new_campaign.id
    db.session.commit()

    def enter_day(number):
        elsewhere(app, campaign_id, lambda same: enter(same, day(number), USUAL_DAY))

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(enter_day, range(8)))
    assert len(load_results(new_campaign)) == 8 * len(USUAL_DAY)
    assert latest_plan(new_campaign).period == day(8)


def while_planning(monkeypatch, action):
    """Has another request do this while the next change makes its plan."""
    plan = changes.draft_plan

    def interrupted(*arguments):
        monkeypatch.undo()
        with ThreadPoolExecutor(1) as thread:
            thread.submit(action).result(timeout=60)
        return plan(*arguments)

    monkeypatch.setattr(changes, "draft_plan", interrupted)


def test_another_campaign_can_be_changed_while_one_is_planned(app, team, campaign, monkeypatch):
    other = create_campaign(team.id, AUTHOR, "Other", campaign.settings, ads=[Ad("Reviews")]).id
    while_planning(
        monkeypatch, lambda: elsewhere(app, other, lambda same: enter(same, day(0), {"Reviews": (1,)}))
    )
    with transaction():
        import_into(campaign, table(SHEET, "New,10,1", days=[9]))
    assert (len(load_results(find_campaign(other))), len(load_results(campaign))) == (1, 10)


def test_a_change_that_loses_the_race_with_its_campaigns_deletion_is_not_found(
    app, campaign, writing_key, monkeypatch
):
    campaign_id = campaign.id
    while_planning(monkeypatch, lambda: elsewhere(app, campaign_id, delete_campaign))
    rows = [{"ad": "New", "start": "2026-03-09", "spend": 1}]
    assert writing_key.post(f"campaigns/{campaign_id}/results", json={"results": rows}).status_code == 404


@pytest.mark.parametrize("path", ["/api/v1/campaigns/{}/plans/latest", "/campaigns/{}"])
def test_a_read_that_loses_that_race_is_not_found_either(app, campaign, owner, writing_key, path):
    campaign_id, client = campaign.id, writing_key if "api" in path else owner
    db.session.commit()

    def delete_first(_connection, _cursor, statement, *_):
        if "FROM plans" in statement and not deleted:
            deleted.append(True)
            with ThreadPoolExecutor(1) as thread:
                thread.submit(elsewhere, app, campaign_id, delete_campaign).result()

    deleted = []
    event.listen(db.engine, "before_cursor_execute", delete_first)
    try:
        assert client.get(path.format(campaign_id).removeprefix("/api/v1/")).status_code == 404
    finally:
        event.remove(db.engine, "before_cursor_execute", delete_first)


def test_a_change_is_refused_if_the_campaign_was_changed_out_of_turn(app, campaign, monkeypatch):
    def change_out_of_turn(same):
        with transaction():
            advance_version(same)

    campaign_id = campaign.id
    while_planning(monkeypatch, lambda: elsewhere(app, campaign_id, change_out_of_turn))
    with pytest.raises(Conflict, match="same moment"):
        enter(campaign, day(9), USUAL_DAY)
    assert day(9) not in load_results(campaign).periods


def test_a_change_that_waited_while_its_campaign_was_moved_is_not_made(app, campaign):
    db.session.add(other := Team(name="Other"))
    db.session.commit()
    other_id, campaign_id = other.id, campaign.id
    elsewhere(app, campaign_id, lambda same: move_campaign(same, AUTHOR, db.session.get(Team, other_id)))
    with pytest.raises(Gone):
        update_campaign(campaign, AUTHOR, {"name": "Late"})
