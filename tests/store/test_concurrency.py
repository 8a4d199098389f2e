"""Changes to one campaign that are made at the same time."""

from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

from app.campaigns.campaigns import update_campaign
from app.records.settings import Aim
from app.store.campaigns import find_campaign
from app.store.database import db
from app.store.plans import latest_plan
from app.store.results import load_results
from tests.campaigns import AUTHOR, USUAL_DAY, day, enter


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
