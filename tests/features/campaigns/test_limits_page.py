from decimal import Decimal

import pytest

from app.features.campaigns.service import update_campaign
from app.records.ads import Level
from app.records.settings import Bound, Limit
from app.store.plans import latest_plan
from tests.browsers import assert_accessible, sign_in_as
from tests.campaigns import AUTHOR, ad_ids


@pytest.fixture
def address(campaign):
    return f"/campaigns/{campaign.id}/settings/limits"


def planned(campaign):
    return {row.name: row.amount for row in latest_plan(campaign).plan.rows}


def test_saved_limits_make_a_new_plan_that_keeps_them(editor, campaign, address):
    typed = {f"ad:lock:{ad_ids(campaign)['Carousel']}": "€40", "ad:max:": "50 %", "min_amount": "5"}
    assert editor.post(address, data=typed).status_code == 302
    assert planned(campaign) == {"Reviews": 150, "Winter sale": 110, "Carousel": 40}
    assert 'value="50%"' in editor.get(address.removesuffix("/limits")).text


def test_numbers_are_read_as_the_user_writes_them(editor, campaign, address):
    editor.post(address, data={"ad:min:": "12,5", "max_change": "12,5"}, headers={"Accept-Language": "de"})
    assert campaign.settings.limits == (Limit(Level.AD, "", Bound.MIN, Decimal("12.5")),)
    assert campaign.settings.max_change == 0.125


@pytest.mark.parametrize(
    ("field", "text", "message"),
    [
        ("ad:max:", "lots", "not a number"),
        ("ad:max:", "140%", "0% to 100%"),
        ("max_change", "0.3", "from 1%"),
    ],
)
def test_a_mistake_is_marked_and_nothing_typed_is_lost(editor, campaign, address, field, text, message):
    response = editor.post(address, data={field: text, "ad:min:": "17"})
    assert response.status_code == 400
    assert all(part in response.text for part in (message, f'value="{text}"', 'value="17"', "aria-invalid"))
    assert campaign.settings.limits == ()


def test_a_stale_form_does_not_overwrite_a_teammates_limits(editor, campaign, address):
    seen = campaign.revision
    update_campaign(campaign, AUTHOR, {"max_change": 0.5})
    response = editor.post(address, data={"seen": seen, "max_change": "10"})
    assert (response.status_code, campaign.settings.max_change) == (409, 0.5)
    assert campaign.revision in response.text


def test_a_limit_whose_ad_has_gone_can_be_removed(editor, campaign, address):
    update_campaign(campaign, AUTHOR, {"limits": (Limit(Level.GROUP, "group:gone", Bound.MIN, Decimal(9)),)})
    assert "No longer in this campaign" in editor.get(address.removesuffix("/limits")).text
    editor.post(address, data={"group:min:group:gone": ""})
    assert campaign.settings.limits == ()


def test_a_limit_is_set_in_the_browser(page, editor, campaign):
    sign_in_as(page, editor)
    page.goto(f"/campaigns/{campaign.id}/limits")
    assert_accessible(page)
    page.get_by_label("Reviews: at most").fill("40%")
    page.get_by_role("button", name="Save limits").click()
    page.locator(f"#row-{ad_ids(campaign)['Reviews']} summary").click()
    page.get_by_text("the maximum of 40% for Reviews").first.wait_for()
