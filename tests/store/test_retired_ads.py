"""Cost follows the results, and not the ads that ever ran."""

from decimal import Decimal

import numpy as np
import pytest

from app.features.ads.service import update_ad
from app.features.campaigns.service import creating
from app.ingest import checks
from app.planner.plans import make_plan
from app.records.ads import Level, Status
from app.records.errors import Refusal
from app.records.results import History
from app.records.retired import with_retired_gathered
from app.records.settings import Goal, Settings
from app.store.ads import load_ads
from app.store.plans import latest_plan
from benchmarks.inputs import replaced_weekly, shop_results
from tests.campaigns import AUTHOR

RUNNING = 10
RESULTS = replaced_weekly(shop_results(RUNNING, 120))
SETTINGS = Settings(Goal.CONVERSIONS_PER_SPEND, Decimal(330), currency="EUR")


@pytest.fixture
def old_campaign(team):
    with creating(team.id, AUTHOR, "Shop", SETTINGS) as edit:
        edit.save(RESULTS)
    return edit.campaign


def plans(level):
    settings = Settings(SETTINGS.goal, SETTINGS.budget, level=level)
    both = RESULTS, with_retired_gathered(RESULTS, settings)
    return [
        {row.name: float(row.amount) for row in make_plan(History(each), settings).rows if row.active}
        for each in both
    ]


def test_gathering_retired_ads_leaves_their_groups_plan_as_it_was():
    whole, gathered = plans(Level.GROUP)
    assert gathered == whole


def test_gathering_retired_ads_funds_the_same_ads_much_alike():
    whole, gathered = plans(Level.AD)
    assert gathered.keys() == whole.keys()
    assert np.abs(np.subtract([*gathered.values()], [*whole.values()])).sum() < 0.15 * sum(whole.values())


def test_a_plan_lists_no_retired_ad_until_one_is_resumed(old_campaign):
    ads = load_ads(old_campaign.id)
    assert len(ads) > 17 * RUNNING and len(latest_plan(old_campaign).plan.rows) < 3 * RUNNING
    update_ad(old_campaign, AUTHOR, ads[0].id, {"status": Status.RUNNING})
    assert ads[0].name in [row.name for row in latest_plan(old_campaign).plan.rows if row.active]


def test_pages_leave_retired_ads_out_until_they_are_asked_for(old_campaign, owner):
    first, address = load_ads(old_campaign.id)[0], f"/campaigns/{old_campaign.id}"
    assert f'/ads/{first.id}"' not in owner.get(f"{address}/ads").text
    assert f'/ads/{first.id}"' in owner.get(f"{address}/ads?all=1").text
    assert f'name="spend-{first.id}"' in owner.get(f"{address}/results?start={RESULTS.periods[0].start}").text
    assert owner.get(f"{address}/ads/{first.id}").status_code == 200


def test_retired_ads_count_towards_no_limit(monkeypatch):
    monkeypatch.setattr(checks, "MAX_ADS", 3 * RUNNING)
    monkeypatch.setattr(checks, "MAX_CELLS", 3 * len(RESULTS))
    checks.check_capacity(RESULTS)
    with pytest.raises(Refusal, match="ads at a time"):
        checks.check_capacity(shop_results(4 * RUNNING, 2))
