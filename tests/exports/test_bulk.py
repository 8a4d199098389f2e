"""Bulk files, from the export that was imported to the file that is downloaded."""

import csv
import io
import json
import re

import pytest

GOOGLE = "Day,Campaign,Currency code,Cost,Impr.,Clicks,Conversions"
META = "Day,Campaign name,Campaign ID,Ad set name,Ad set ID,Amount spent (EUR),Purchases"
MICROSOFT = "TimePeriod,AccountId,CampaignName,Spend,Conversions"
AD_SET_COLUMNS = [
    "Campaign ID",
    "Ad Set ID",
    "Ad Set Run Status",
    "Ad Set Daily Budget",
    "Ad ID",
    "Ad Status",
]


class Campaign:
    def __init__(self, key, **settings):
        settings = {"goal": "conversions_per_spend", "budget": "200", "currency": "EUR"} | settings
        self.key = key
        made = key.post("campaigns", json={"name": "Shop", "settings": settings})
        self.path = f"campaigns/{made.json['id']}"

    def imports(self, header, *rows, day="2026-03-01", **answers):
        text = "\n".join([header, *(f"{day},{row}" for row in rows)])
        data = {"file": (io.BytesIO(text.encode()), "export.csv"), "answers": json.dumps(answers)}
        answer = self.key.post(f"{self.path}/imports", data=data)
        assert answer.status_code < 300, answer.text
        return self

    def change(self, **settings):
        assert self.key.patch(self.path, json={"settings": settings}).status_code == 200
        return self

    @property
    def plan(self):
        return self.key.get(f"{self.path}/plans/latest").json

    def download(self, kind, **query):
        return self.key.get(f"{self.path}/plans/{self.plan['id']}/files/{kind}", query_string=query)

    def table(self, kind, **query):
        answer = self.download(kind, **query)
        assert answer.status_code == 200, answer.text
        encoding, delimiter = ("utf-8-sig", ",") if kind == "microsoft" else ("utf-16", "\t")
        return list(csv.reader(io.StringIO(answer.data.decode(encoding)), delimiter=delimiter))

    def refusal(self, kind):
        answer = self.download(kind)
        assert answer.status_code == 400
        return answer.json["message"]


@pytest.fixture
def shop(writing_key):
    return lambda **settings: Campaign(writing_key, **settings)


def test_a_budget_is_in_its_accounts_currency_and_no_status_is_set_unasked(shop):
    campaign = shop().imports(GOOGLE, "Räder,USD,400,900,40,5", rates={"USD": 0.5})
    assert campaign.table("google") == [
        ["Campaign", "Campaign daily budget", "Campaign Status"],
        ["Räder", "400.00", ""],
    ]


def test_a_weeks_amount_is_divided_into_days(shop, owner):
    campaign = shop(budget="1400", cadence="week").imports(GOOGLE, "Brand,EUR,150,900,40,5")
    assert campaign.table("google")[1] == ["Brand", "200.00", ""]
    assert re.search(r'a day: <button[^>]*data-copy="200(.00)?"', owner.get(f"/{campaign.path}").text)


def test_average_spend_is_never_set_as_the_budget_of_a_row_that_holds(shop, writing_key):
    rows = "Brand,EUR,31,900,40,5", "Shoes,EUR,31,900,40,5"
    campaign = shop(budget="62").imports(GOOGLE, *rows)
    assert "stay as it is" in campaign.refusal("google")
    applied = writing_key.patch(f"{campaign.path}/plans/{campaign.plan['id']}", json={"applied": True})
    assert applied.status_code == 200
    campaign.imports(GOOGLE, *rows, day="2026-03-02")
    assert "stay as it is" in campaign.refusal("google")


def test_ads_that_only_trade_money_leave_their_ad_sets_budget_alone(shop):
    rows = "Sales,31,Warm,21,100,9,Good,11", "Sales,31,Warm,21,100,1,Poor,12"
    other = "Sales,31,Cold,22,100,5,Other,13"
    campaign = shop(level="ad", budget="300").imports(f"{META},Ad name,Ad ID", *rows, other)
    keys = {row["name"]: row["key"] for row in campaign.plan["plan"]["rows"]}
    locks = {keys["Poor"]: "0", keys["Other"]: "100"}
    campaign.change(
        limits=[{"level": "ad", "key": key, "bound": "lock", "value": at} for key, at in locks.items()]
    )
    assert campaign.table("meta")[1:] == [["cg:31", "c:21", "", "", "a:12", "PAUSED"]]


def test_the_page_says_that_googles_file_switches_no_ads(shop, owner):
    rows = "Google,Brand,Words,Good,5000,500", "Google,Brand,Words,Poor,5000,50"
    campaign = shop(level="campaign").imports("date,channel,campaign,group,ad,spend,conversions", *rows)
    assert "so switch those ads by hand" in owner.get(f"/{campaign.path}").text


def test_a_numbered_period_gives_no_daily_budget(shop):
    campaign = shop(budget="1400", cadence="number")
    campaign.imports("week,channel,campaign,spend,conversions", "Google,Brand,1400,20", day=1)
    assert "numbered period" in campaign.refusal("google")


def test_ad_sets_that_use_their_campaigns_budget_set_that_budget(shop):
    rows = [f"Sales,31,{name},{number},80,5,Using campaign budget" for name, number in (("A", 21), ("B", 22))]
    assert shop().imports(f"{META},Ad set budget", *rows).table("meta") == [
        ["Campaign ID", "Campaign Status", "Campaign Daily Budget", "Ad ID", "Ad Status"],
        ["cg:31", "", "200.00", "", ""],
    ]


def test_one_file_sets_budgets_on_campaigns_and_on_ad_sets(shop):
    rows = "Sales,31,A,21,80,5,Using campaign budget", "Leads,32,B,22,80,5,80"
    header, *lines = shop(level="holder", method="even").imports(f"{META},Ad set budget", *rows).table("meta")
    assert [{name: cell for name, cell in zip(header, line, strict=True) if cell} for line in lines] == [
        {"Campaign ID": "cg:31", "Campaign Daily Budget": "100.00"},
        {"Campaign ID": "cg:32", "Ad Set ID": "c:22", "Ad Set Daily Budget": "100.00"},
    ]


def test_a_campaign_whose_ad_sets_hold_the_budgets_gets_none(shop):
    campaign = shop(level="campaign").imports(
        f"{META},Ad set budget", "Sales,31,A,21,100,5,100", "Sales,31,B,22,100,5,100"
    )
    assert "set on its ad sets" in campaign.refusal("meta")


def test_a_lifetime_budget_is_left_out_and_the_page_says_so(shop, owner):
    campaign = shop().imports(
        f"{META},Ad set budget type", "Sales,31,A,21,50,5,Daily", "Sales,31,Once,22,100,5,Lifetime"
    )
    assert [line[1] for line in campaign.table("meta")] == ["Ad Set ID", "c:21"]
    assert "<strong>Once.</strong> It has a lifetime budget" in owner.get(f"/{campaign.path}").text


def test_what_the_platform_has_paused_is_not_switched_on(shop):
    rows = "Sale,EUR,100,900,40,5,Paused", "Brand,EUR,100,900,40,5,Enabled"
    assert [line[::2] for line in shop().imports(f"{GOOGLE},Campaign status", *rows).table("google")[1:]] == [
        ["Brand", ""]
    ]


def test_what_the_plan_gives_nothing_is_paused_and_gets_no_budget_of_zero(shop):
    header = f"{META},Ad name,Ad ID"
    rows = "Sales,31,Warm,21,60,9,Good,11", "Sales,31,Warm,21,60,1,Poor,12", "Sales,31,Cold,22,80,1,Other,13"
    campaign = shop(level="ad", max_change=None).imports(header, *rows)
    keys = [row["key"] for row in campaign.plan["plan"]["rows"] if row["name"] != "Good"]
    campaign.change(limits=[{"level": "ad", "key": key, "bound": "lock", "value": "0"} for key in keys])
    assert campaign.table("meta") == [
        AD_SET_COLUMNS,
        ["cg:31", "c:21", "", "200.00", "a:12", "PAUSED"],
        ["cg:31", "c:22", "PAUSED", "", "", ""],
    ]


def test_each_ad_account_has_a_file_of_its_own_with_the_platforms_names(shop):
    campaign = shop().imports(f"{GOOGLE},Account", "Brand,EUR,80,900,40,5,UK", "Brand,EUR,80,900,40,5,US")
    assert "“UK”, “US”" in campaign.refusal("google")
    assert campaign.table("google", account="UK")[1:] == [["Brand", "100.00", ""]]


def test_a_merged_campaign_goes_by_the_name_that_the_platform_has_now(shop, writing_key):
    campaign = (
        shop()
        .imports(GOOGLE, "Old,EUR,150,900,40,5")
        .imports(GOOGLE, "New,EUR,150,800,30,4", day="2026-03-02")
    )
    old, new = (ad["id"] for ad in writing_key.get(f"{campaign.path}/ads").json["items"])
    assert writing_key.post(f"{campaign.path}/ads/{old}/merge", json={"merged_id": new}).status_code == 200
    assert [line[0] for line in campaign.table("google")[1:]] == ["New"]


def test_microsoft_is_told_its_format_version_and_the_account(shop):
    assert shop().imports(MICROSOFT, "777,Brand,150,5").table("microsoft")[1:] == [
        ["Format Version", "", "", "", "", "", "", "6.0"],
        ["Campaign", "", "", "777", "Brand", "200.00", "", ""],
    ]


def test_microsoft_gets_no_daily_amount_for_a_lifetime_budget(shop):
    campaign = shop().imports(f"{MICROSOFT},BudgetType", "777,Brand,200,5,LifetimeBudgetStandard")
    assert "lifetime budget" in campaign.refusal("microsoft")


def sharing(shop, budget_id):
    """Two Microsoft campaigns on one shared budget, as in a download of all results."""
    header = "date,channel,campaign,ad,account_id,spend,conversions,"
    header += "budget,budget_level,budget_type,budget_name,budget_id"
    rows = (
        f"Microsoft,{name},{name},777,70,5,150,campaign,shared,Core,{budget_id}" for name in ("Shoes", "Hats")
    )
    return shop(level="holder").imports(header, *rows)


def test_microsoft_sets_a_shared_budget_once_by_its_id(shop):
    campaign = sharing(shop, "55")
    assert campaign.table("microsoft")[2:] == [["Budget", "", "55", "777", "", "200.00", "", ""]]
    assert campaign.plan["left_out"] == []


def test_a_shared_budget_is_named_as_left_out_where_a_file_cannot_set_it(shop):
    without_id = sharing(shop, "")
    assert [(row["name"], "Shared library" in row["reason"]) for row in without_id.plan["left_out"]] == [
        ("Core", True)
    ]
    assert "Shared library" in sharing(shop, "55").change(level="ad").refusal("microsoft")
    lock = {"level": "holder", "key": "", "bound": "max", "value": "0"}
    assert "cannot be paused" in sharing(shop, "55").change(limits=[lock]).refusal("microsoft")


def test_a_currency_that_meta_counts_in_whole_units_gets_whole_amounts(shop):
    rows = [f"Sales,31,Set {number},{number},250,5" for number in (21, 22, 23)]
    campaign = shop(budget="1000", currency="TWD").imports(META.replace("EUR", "TWD"), *rows)
    assert sorted(line[3] for line in campaign.table("meta")[1:]) == ["333", "333", "334"]


@pytest.mark.parametrize(
    ("channel", "kinds"),
    [("google_ads", ["google"]), ("facebook_ads", ["meta"]), ("BingAds", ["microsoft"]), ("Plumbing", [])],
)
def test_a_file_is_offered_for_the_platform_that_the_channel_names(shop, writing_key, channel, kinds):
    campaign = shop()
    ad = {"name": "Brand", "campaign": "Brand", "channel": channel}
    writing_key.post(
        f"{campaign.path}/results",
        json={"results": [{"ad": ad, "start": "2026-03-01", "spend": 200, "conversions": 5}]},
    )
    assert campaign.plan["files"] == ["csv", "xlsx", "status", *kinds]


@pytest.mark.parametrize("settings", [{"level": "channel"}, {"goal": "clicks_per_impression"}])
def test_no_file_is_offered_for_a_plan_that_sets_no_platforms_budget(shop, settings):
    assert shop(**settings).imports(GOOGLE, "Brand,EUR,200,900,40,5").plan["files"] == [
        "csv",
        "xlsx",
        "status",
    ]


def test_a_campaign_that_stopped_long_ago_is_left_alone(shop):
    campaign = (
        shop().imports(GOOGLE, "Old,EUR,5,90,4,0", day="2026-01-01").imports(GOOGLE, "Brand,EUR,150,900,40,5")
    )
    assert [line[0] for line in campaign.table("google")[1:]] == ["Brand"]


@pytest.mark.parametrize(
    ("kind", "header", "row", "cause"),
    [
        ("meta", "Day,Ad set name,Amount spent (EUR),Purchases", "Broad,150,5", "Ad set ID"),
        ("meta", META, "Sales,31,Broad,x21,150,5", "all digits"),
        ("google", GOOGLE, "=cmd,EUR,150,900,40,5", "formula"),
        ("google", "date,channel,ad,spend,conversions", "Google,Brand,150,5", "needs its “Campaign”"),
        ("microsoft", GOOGLE, "Brand,EUR,200,900,40,5", "any Microsoft campaign"),
    ],
)
def test_a_file_that_could_miss_its_mark_is_refused(shop, kind, header, row, cause):
    assert cause in shop().imports(header, row).refusal(kind)


def test_the_expected_cpa_leaves_out_the_budget_of_a_row_with_another_objective(shop, owner):
    rows = "Sales,31,A,21,1000,50,Sales", "Sales,31,B,22,1000,50,Sales", "Brand,32,C,23,1000,0,Reach"
    campaign = shop(budget="3000").imports(f"{META},Objective", *rows)
    shown = re.search(r"Expected CPA.*?€([\d.]+)", owner.get(f"/{campaign.path}").text, re.S)
    assert float(shown[1]) == pytest.approx(20, rel=0.15)
