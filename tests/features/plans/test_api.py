import pytest

from tests.campaigns import ad_ids


def latest(key, campaign):
    return key.get(f"campaigns/{campaign.id}/plans/latest").json


def change(key, campaign, **settings):
    return key.patch(f"campaigns/{campaign.id}", json={"settings": settings})


def test_a_plan_has_text_for_people_and_codes_for_programs(campaign, writing_key):
    change(writing_key, campaign, budget=100)
    issued = latest(writing_key, campaign)
    plan = issued["plan"]
    assert issued["headline"] == plan["headline"] and plan["headline"].startswith("Take €")
    assert plan["rows"][0]["reason"].startswith("Its CPA was €8.33")
    assert (plan["alert_codes"], plan["suggested_budget"]) == (["raise_budget"], "300.00")
    assert plan["recent_period"] == {"start": "2026-03-02", "end": "2026-03-04"}


def test_applied_amounts_are_kept_and_can_be_corrected(campaign, writing_key):
    issued, key = latest(writing_key, campaign), str(ad_ids(campaign)["Reviews"])
    planned = {row["key"]: row["amount"] for row in issued["plan"]["rows"]}
    address = f"campaigns/{campaign.id}/plans/{issued['id']}"
    assert writing_key.patch(address, json={"applied": True}).json["applied_amounts"] == planned
    corrected = writing_key.patch(address, json={"applied": True, "amounts": {key: "111.5"}})
    assert corrected.json["applied_amounts"] == planned | {key: "111.5"}
    assert writing_key.patch(address, json={"applied": False}).json["applied_amounts"] == {}


@pytest.mark.parametrize(
    ("applied", "key", "amount", "cause"),
    [
        (True, "nobody", 5, "no row with the key"),
        (True, None, "0.001", "2 decimal places"),
        (False, None, 5, "not applied"),
    ],
)
def test_wrong_applied_amounts_are_refused(campaign, writing_key, applied, key, amount, cause):
    body = {"applied": applied, "amounts": {key or str(ad_ids(campaign)["Reviews"]): amount}}
    answer = writing_key.patch(
        f"campaigns/{campaign.id}/plans/{latest(writing_key, campaign)['id']}", json=body
    )
    assert answer.status_code == 400 and cause in str(answer.json)
    assert latest(writing_key, campaign)["applied_at"] is None


def test_pacing_adjustments_and_marks_are_settings_that_can_be_sent_back(campaign, writing_key):
    key = str(ad_ids(campaign)["Reviews"])
    mark = {"start": "2026-03-03", "end": "2026-03-03", "is_broken": True, "level": "ad", "key": key}
    sent = {
        "budget": "9000",
        "monthly": {"carry_over_from": None, "months": [{"month": "2026-04-01", "amount": "5000"}]},
        "day_weights": [{"first": "2026-03-20", "last": "2026-03-21", "weight": 2.0}],
        "adjustments": [{"level": "ad", "key": key, "multiplier": 0.5, "role": "brand"}],
        "tracking_marks": [mark],
    }
    changed = change(writing_key, campaign, **sent).json
    sent["day_weights"][0]["weekdays"], sent["adjustments"][0]["margin"] = [], None  # the defaults
    assert {name: changed["settings"][name] for name in sent} == sent
    assert change(writing_key, campaign, **changed["settings"]).json == changed
    assert latest(writing_key, campaign)["plan"]["set_aside"] == [mark]


def test_a_mark_without_a_real_date_is_refused_at_its_field(campaign, writing_key):
    answer = change(writing_key, campaign, tracking_marks=[{"start": "soon"}])
    assert answer.status_code == 400 and "settings.tracking_marks" in str(answer.json)


def test_a_plan_stays_applied_when_an_ad_is_renamed(campaign, writing_key):
    address = f"campaigns/{campaign.id}"
    before = writing_key.patch(
        f"{address}/plans/{latest(writing_key, campaign)['id']}", json={"applied": True}
    )
    writing_key.patch(f"{address}/ads/{ad_ids(campaign)['Reviews']}", json={"name": "Praise"})
    after = latest(writing_key, campaign)
    assert after["plan"]["rows"][0]["name"] == "Praise"
    assert after["applied_at"] == before.json["applied_at"] is not None
