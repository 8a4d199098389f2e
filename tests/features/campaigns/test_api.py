"""Campaigns, ads, plans, verdicts and changes through the API."""

from decimal import Decimal

import pytest

from app.store.plans import latest_plan
from tests.campaigns import ad_ids

SETTINGS = {"goal": "conversions_per_spend", "budget": "300.10", "currency": "EUR"}


def at(campaign, path=""):
    return f"campaigns/{campaign.id}{path}"


def test_a_campaign_is_created_with_its_ads_and_a_first_plan(writing_key):
    body = {"name": "Shop", "settings": SETTINGS, "ads": [{"name": "A"}, {"name": "B"}]}
    made = writing_key.post("campaigns", json=body)
    assert made.status_code == 201
    assert writing_key.get("campaigns").json == {"items": [made.json], "next": None}
    plan = writing_key.get(f"campaigns/{made.json['id']}/plans/latest").json["plan"]
    assert [(row["name"], row["amount"]) for row in plan["rows"]] == [("A", "150.05"), ("B", "150.05")]


def test_a_campaigns_own_settings_can_be_sent_back_and_change_nothing(writing_key, campaign):
    before = writing_key.get(at(campaign)).json
    assert writing_key.patch(at(campaign), json={"settings": before["settings"]}).json == before


@pytest.mark.parametrize("spelt", ['"999999999999.99"', "999999999999.99", "99999999999999e-2"])
def test_money_keeps_every_cent_as_text_or_as_a_number(writing_key, campaign, spelt):
    body = f'{{"settings": {{"budget": {spelt}}}}}'
    answer = writing_key.patch(at(campaign), data=body, content_type="application/json")
    assert answer.json["settings"]["budget"] == "999999999999.99"


def test_a_floats_rounding_error_is_not_taken_for_a_fraction_of_a_cent(writing_key, campaign):
    answer = writing_key.patch(at(campaign), json={"settings": {"budget": 0.1 + 0.2}})
    assert answer.json["settings"]["budget"] == "0.3"


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"settings": SETTINGS}, "name"),
        ({"name": " ", "settings": SETTINGS}, "name"),
        ({"name": "A", "settings": SETTINGS, "time_zone": "Mars"}, "time_zone"),
        ({"name": "A", "settings": {"budget": 1}}, "settings.goal"),
        ({"name": "A", "settings": SETTINGS | {"budgit": 1}}, "settings.budgit"),
        ({"name": "A", "settings": SETTINGS | {"budget": "NaN"}}, "settings.budget"),
        ({"name": "A", "settings": SETTINGS | {"budget": True}}, "settings.budget"),
        ({"name": "A", "settings": SETTINGS | {"budget": "1.005"}}, "settings.budget"),
        ({"name": "A", "settings": SETTINGS | {"limits": [{"level": "x"}]}}, "settings.limits[0].level"),
        (
            {"name": "A", "settings": SETTINGS | {"tracking_marks": [{"start": "x"}]}},
            "settings.tracking_marks[0]",
        ),
        ({"name": "A", "settings": SETTINGS, "ads": [{"name": "B"}, {"ad_id": 7}]}, "ads[1].ad_id"),
    ],
)
def test_a_refusal_names_the_field_and_stores_nothing(writing_key, body, field):
    answer = writing_key.post("campaigns", json=body)
    assert (answer.status_code, answer.json["field"]) == (400, field)
    assert writing_key.get("campaigns").json["items"] == []


def test_a_limit_binds_the_next_plan(writing_key, campaign):
    lock = {"level": "ad", "key": str(ad_ids(campaign)["Carousel"]), "bound": "lock", "value": "77.70"}
    writing_key.patch(at(campaign), json={"settings": {"limits": [lock]}})
    amounts = {row.name: row.amount for row in latest_plan(campaign).plan.rows}
    assert (amounts["Carousel"], sum(amounts.values())) == (Decimal("77.70"), 300)


def test_a_stale_revision_is_a_conflict(writing_key, campaign):
    revision = writing_key.get(at(campaign)).json["revision"]
    assert writing_key.patch(at(campaign), json={"name": "One", "revision": revision}).status_code == 200
    assert writing_key.patch(at(campaign), json={"name": "Two", "revision": revision}).status_code == 409
    assert campaign.name == "One"


def test_a_campaign_is_archived_and_deleted(writing_key, campaign):
    address = at(campaign)
    assert writing_key.patch(address, json={"is_archived": True}).json["is_archived"]
    assert writing_key.delete(address).status_code == 204
    assert writing_key.get(address).status_code == 404


def test_adding_an_ad_twice_adds_it_once(writing_key, campaign):
    body = {"ads": [{"name": "Video", "ad_id": "120210000000000001"}, {"name": "Reviews"}]}
    first, second = (writing_key.post(at(campaign, "/ads"), json=body).json for _ in range(2))
    assert first == second
    assert list(ad_ids(campaign)) == ["Reviews", "Winter sale", "Carousel", "Video"]


def test_ads_are_paused_merged_and_removed(writing_key, campaign):
    reviews, winter, carousel = ad_ids(campaign).values()
    assert writing_key.patch(at(campaign, f"/ads/{carousel}"), json={"status": "paused"}).status_code == 200
    assert {row.name: row.amount for row in latest_plan(campaign).plan.rows}["Carousel"] == 0
    writing_key.post(at(campaign, f"/ads/{reviews}/merge"), json={"merged_id": winter, "overlap": "keep"})
    writing_key.delete(at(campaign, f"/ads/{carousel}"))
    assert [ad["name"] for ad in writing_key.get(at(campaign, "/ads")).json["items"]] == ["Reviews"]
    assert writing_key.patch(at(campaign, f"/ads/{winter}"), json={}).status_code == 404


@pytest.mark.parametrize(("listed", "count"), [("ads", 3), ("results", 9), ("plans", 4), ("changes", 4)])
def test_following_next_gives_each_item_once(reading_key, campaign, listed, count):
    items, link = [], f"/api/v1/{at(campaign)}/{listed}?limit=2"
    while link:
        page = reading_key.get(link).json
        assert 0 < len(page["items"]) <= 2
        items, link = items + page["items"], page["next"]
    assert items == reading_key.get(at(campaign, f"/{listed}")).json["items"]
    assert len(items) == count


def test_a_plan_is_read_downloaded_and_marked_as_applied(writing_key, campaign):
    latest = writing_key.get(at(campaign, "/plans/latest")).json
    assert latest["period"] == latest["plan"]["period"] == {"start": "2026-03-05", "end": "2026-03-05"}
    address = at(campaign, f"/plans/{latest['id']}")
    assert writing_key.get(address).json == latest
    assert all(writing_key.get(f"{address}/files/{kind}").status_code == 200 for kind in latest["files"])
    assert latest["plan"]["rows"][0]["amount"] in writing_key.get(f"{address}/files/csv").text
    assert writing_key.get(f"{address}/files/meta").status_code == 400
    assert "Reviews" in writing_key.get(at(campaign, "/plans/file")).text
    assert writing_key.patch(address, json={"applied": True}).json["applied_at"].endswith("Z")


def test_a_preview_stores_nothing_and_is_what_saving_gives(writing_key, reading_key, campaign):
    before = latest_plan(campaign).id
    preview = reading_key.post(at(campaign, "/plans/preview"), json={"budget": 360}).json
    assert latest_plan(campaign).id == before
    writing_key.patch(at(campaign), json={"settings": {"budget": 360}})
    assert writing_key.get(at(campaign, "/plans/latest")).json["plan"] == preview


def test_the_verdict_and_the_report_cover_the_span_asked_for(reading_key, campaign):
    span = {"start": "2026-03-03", "end": "2026-03-04"}
    verdict = reading_key.get(at(campaign, "/verdict"), query_string=span).json
    assert (verdict["leader"], verdict["span"]) == ("Reviews", span)
    totals = reading_key.get(at(campaign, "/report"), query_string=span).json["totals"]
    assert (totals["period"], totals["spend"], totals["successes"]) == (span, "600", 42)
    assert reading_key.get(at(campaign, "/report?start=2026-03-03")).json["field"] == "end"
    assert reading_key.get(at(campaign, "/report?start=2020-01-01&end=2020-01-02")).status_code == 404


def test_the_history_names_the_key(writing_key, campaign):
    writing_key.patch(at(campaign), json={"name": "Bikes"})
    change = writing_key.get(at(campaign, "/changes?limit=1")).json["items"][0]
    assert change["author"] == "API key “Nightly sync”"
