"""Budgets and ad accounts, typed on their page or sent to the API."""

from decimal import Decimal

import pytest

from app.records.ads import BudgetKind, Delivery, Level
from app.store.plans import latest_plan
from app.store.results import load_results
from tests.browsers import assert_accessible, sign_in_as
from tests.campaigns import ad_ids
from tests.ingest.tables import import_into, table
from tests.pages import fields, marked
from tests.readers.reading import totals

META_ADS = "Day,Campaign name,Ad set name,Ad name,Amount spent (EUR),Purchases"


@pytest.fixture
def address(campaign):
    return f"/campaigns/{campaign.id}/budget"


@pytest.fixture
def on_meta(campaign):
    import_into(
        campaign, table(META_ADS, "Shoes,Broad,A,60,3", "Shoes,Broad,B,41,2", "Shoes,Warm,C,20,2", days=[4])
    )
    return ad_ids(campaign)


def known(campaign):
    return {holder.place.name: holder for holder in load_results(campaign).holders if holder.budgets}


def save(client, address, **edits):
    typed = {name.replace("_", "-"): value for name, value in edits.items()}
    return client.post(
        address.replace("budget", "budget/set"),
        data=fields(client.get(address)) | typed,
        follow_redirects=True,
    )


def test_a_typed_budget_is_where_the_plan_starts_and_can_be_undone(editor, campaign, address, writing_key):
    ids = ad_ids(campaign)
    assert "Saved." in save(editor, address, **{f"amount_{id}": "110,50" for id in ids.values()}).text
    assert {holder.kind for holder in known(campaign).values()} == {BudgetKind.DAILY}
    assert {row.now for row in latest_plan(campaign).plan.rows} == {Decimal("110.5")}
    assert "Nothing changed." in save(editor, address).text
    writing_key.post(f"campaigns/{campaign.id}/changes/{campaign.version}/undo")
    assert load_results(campaign).holders == ()


def test_a_page_that_was_left_open_saves_only_what_was_edited_on_it(editor, campaign, address):
    reviews, winter, _ = ad_ids(campaign).values()
    stale = fields(editor.get(address))
    save(editor, address, **{f"amount_{reviews}": "70"})
    editor.post(f"{address}/set", data=stale | {f"amount-{winter}": "80", f"delivery-{winter}": "paused"})
    holders = known(campaign)
    assert (holders["Reviews"].amount, holders["Winter sale"].delivery) == (70, Delivery.PAUSED)


def test_a_bad_amount_is_marked_and_the_others_stay_typed(editor, campaign, address):
    reviews, winter, _ = ad_ids(campaign).values()
    page = save(editor, address, **{f"amount_{reviews}": "lots", f"amount_{winter}": "80"})
    assert (page.status_code, marked(page), fields(page)[f"amount-{winter}"]) == (
        400,
        {f"amount-{reviews}"},
        "80",
    )
    assert known(campaign) == {}


def test_an_emptied_amount_is_forgotten(editor, campaign, address):
    reviews = ad_ids(campaign)["Reviews"]
    for amount in ("70", ""):
        save(editor, address, **{f"amount_{reviews}": amount})
    assert known(campaign) == {}


def test_a_budget_can_be_put_on_the_campaign_in_place_of_its_ad_sets(editor, campaign, address, on_meta):
    save(editor, f"{address}?level=campaign", **{f"amount_{on_meta['A']}": "150"})
    assert [(each.level, each.amount) for each in load_results(campaign).holders] == [(Level.CAMPAIGN, 150)]


def test_an_account_gets_its_currency_only_with_a_rate(editor, campaign, address, on_meta):
    ad, before = on_meta["A"], totals(load_results(campaign))
    refused = editor.post(f"{address}/accounts/{ad}", data={f"{ad}-currency": "usd", f"{ad}-rate": ""})
    assert marked(refused) == {f"{ad}-rate"}
    editor.post(f"{address}/accounts/{ad}", data={f"{ad}-currency": "usd", f"{ad}-rate": "0.9"})
    stored = load_results(campaign)
    assert [(each.currency, each.rate) for each in stored.accounts] == [("USD", Decimal("0.9"))]
    assert (totals(stored), len(stored.holders)) == (before, 2)
    assert "1 USD = 0.9 EUR" in editor.get(address).text


def test_a_viewer_sees_the_amounts_and_no_fields(editor, viewer, campaign, address):
    save(editor, address, **{f"amount_{ad_ids(campaign)['Reviews']}": "70"})
    page = viewer.get(address)
    assert "€70.00" in page.text
    assert not [name for name in fields(page) if "amount" in name]


def test_the_api_lists_and_sets_budgets(writing_key, campaign, on_meta):
    address = f"campaigns/{campaign.id}/budgets"
    sent = [
        {"ad": on_meta["B"], "amount": 90, "start": "2026-03-01", "end": "2026-03-03"},
        {"ad": on_meta["A"], "amount": "110.50"},
    ]
    assert writing_key.post(address, json={"budgets": sent}).json["change"]
    assert writing_key.post(address, json={"budgets": sent}).json["change"] is None
    broad = next(each for each in writing_key.get(address).json["items"] if each["place"]["name"] == "Broad")
    assert (broad["level"], broad["amount"], broad["ads"]) == ("group", "110.5", [on_meta["A"], on_meta["B"]])
    assert broad["history"][0] == {
        "start": "2026-03-01",
        "end": "2026-03-03",
        "amount": "90",
        "origin": "typed",
    }


@pytest.mark.parametrize(
    ("wrong", "field"),
    [
        ({"ad": 999_999}, "ad"),
        ({"level": "group"}, "level"),
        ({"level": "channel"}, "level"),
        ({"start": "2071-01-01"}, "start"),
        ({"amount": 10**13}, "amount"),
    ],
)
def test_a_bad_budget_is_named(writing_key, campaign, wrong, field):
    good = {"ad": ad_ids(campaign)["Reviews"], "amount": 5}
    answer = writing_key.post(f"campaigns/{campaign.id}/budgets", json={"budgets": [good, good | wrong]})
    assert (answer.status_code, answer.json["field"], known(campaign)) == (400, f"budgets[1].{field}", {})


def test_rows_bring_their_account_currency_and_budget(writing_key, campaign):
    address = f"campaigns/{campaign.id}"
    ad = {"channel": "Google", "account_id": "777", "campaign": "Brand"}
    rows = [
        {
            "ad": ad | {"name": name},
            "start": "2026-03-04",
            "spend": 40,
            "budget": 90,
            "budget_level": "campaign",
        }
        for name in "AB"
    ]
    body = {"results": rows, "currency": "USD"}
    assert writing_key.post(f"{address}/results", json=body).json["field"] == "rates"
    writing_key.post(f"{address}/results", json=body | {"rates": {"USD": 0.5}})
    assert (totals(load_results(campaign))["spend"], known(campaign)["Brand"].amount) == (940, 90)

    writing_key.patch(f"{address}/ads/{ad_ids(campaign)['A']}/account", json={"rate": "0.25"})
    writing_key.post(f"{address}/results", json=body)
    assert totals(load_results(campaign))["spend"] == 920
    account = writing_key.get(f"{address}/accounts").json["items"][1]["account"]
    assert (account["account_id"], account["currency"], account["rate"]) == ("777", "USD", "0.25")

    rows[1]["budget"] = 95
    assert writing_key.post(f"{address}/results", json=body).json["field"] == "results[1].budget"


def test_the_page_is_accessible(page, editor, address, on_meta):
    sign_in_as(page, editor)
    page.goto(address)
    page.locator("#accounts > summary").click()
    page.locator("details.account summary").first.click()
    assert_accessible(page)
