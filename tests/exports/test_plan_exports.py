import csv
import io
from dataclasses import replace
from datetime import datetime
from decimal import Decimal

import openpyxl
import pytest

from app.exports.formats import FORMATS, offered
from app.exports.plans import Issued, all_plans_csv
from app.records.ads import Ad, Level
from app.records.errors import Refusal
from app.records.settings import Bound, Cadence, Goal, Limit
from tests.histories import daily, plan_of, steady

WARM = Ad("=Reviews", "Meta", "Sales", "Warm", "120210000000000001", "21", "31")
TIRED = replace(WARM, name="Tired", ad_id="12")
COLD = Ad("Cold open", "Meta", "Sales", "Cold", "13", "22", "31")
SEARCH = Ad("Exact", "Google", "Search – Räder", "Exact")
BROAD = replace(SEARCH, name="Broad", group="Broad")
BING = Ad("Bikes", "Microsoft", "Bikes", campaign_id="436")
SHOP = steady({WARM: 30, TIRED: 3, COLD: 2, SEARCH: 20, BROAD: 14, BING: 1})
# Gives €120 to WARM, €120 to SEARCH and €60 to BROAD.
CAPPED = {"limits": (Limit(Level.AD, "", Bound.MAX, Decimal(120)),)}


def table(kind, plan, encoding="utf-8-sig", delimiter=","):
    text = FORMATS[kind].write(plan).decode(encoding)
    return list(csv.reader(io.StringIO(text), delimiter=delimiter))


def test_the_csv_has_a_row_for_each_ad_whose_name_stays_text():
    header, *rows = table("csv", plan_of(SHOP, **CAPPED))
    first = dict(zip(header, rows[0], strict=True))
    assert [first[name] for name in ("ad", "share", "amount", "now", "change", "unit", "start", "id")] == [
        *("'=Reviews", "0.400000", "120.00", "100.00", "20.00", "EUR", "2026-03-16", "[120210000000000001]")
    ]
    assert float(first["cost_per_result"]) == pytest.approx(100 / 30, rel=0.01)
    assert sum(Decimal(row[2]) for row in rows) == 300


def test_all_plans_share_one_header():
    issued = [Issued(number, datetime(2026, 3, 16, 8, 30), number == 2, plan_of(SHOP)) for number in (1, 2)]
    rows = list(csv.DictReader(io.StringIO(b"".join(all_plans_csv(issued)).decode("utf-8-sig"))))
    assert [(row["plan"], row["applied"]) for row in rows] == [("1", "no")] * 6 + [("2", "yes")] * 6
    assert rows[0]["issued_utc"] == "2026-03-16 08:30:00"


def test_the_workbook_keeps_numbers_as_numbers_and_names_and_ids_as_text():
    plan = plan_of(SHOP + steady({"Bell\x07": 1}), **CAPPED)
    book = openpyxl.load_workbook(io.BytesIO(FORMATS["xlsx"].write(plan)))
    name, now, amount, *_, platform_id = book["Plan"][2]
    assert (name.value, name.data_type) == ("=Reviews", "s")
    assert (now.value, amount.value, platform_id.value) == (100, 120, "120210000000000001")
    assert book["Summary"]["A2"].value == plan.headline.replace("\x07", "")
    assert [cell.value for cell in book["Subtotals"][2]][:4] == ["Meta", "channel", 300, 120]


def test_the_workbook_lists_the_ads_to_pause():
    book = openpyxl.load_workbook(io.BytesIO(FORMATS["xlsx"].write(plan_of(SHOP, level=Level.GROUP))))
    assert [cell.value for cell in book["Ads"][3]][:4] == ["Tired", "Warm", "12", "Pause"]


def test_the_status_file_says_which_ads_to_run():
    statuses = [row[-1] for row in table("status", plan_of(SHOP, **CAPPED))]
    assert statuses == ["status", "ACTIVE", "PAUSED", "PAUSED", "ACTIVE", "ACTIVE", "PAUSED"]


def test_meta_gets_a_budget_for_each_ad_set_and_a_status_for_each_ad():
    assert table("meta", plan_of(SHOP, **CAPPED), "utf-16", "\t") == [
        ["Campaign ID", "Ad Set ID", "Ad Set Run Status", "Ad Set Daily Budget", "Ad ID", "Ad Status"],
        ["cg:31", "c:21", "ACTIVE", "120.00", "a:120210000000000001", "ACTIVE"],
        ["cg:31", "c:21", "ACTIVE", "120.00", "a:12", "PAUSED"],
        ["cg:31", "c:22", "PAUSED", "", "a:13", "PAUSED"],
    ]


def test_meta_gets_campaign_budgets_from_a_report_on_campaigns():
    campaign = Ad("Sales", "Meta", "Sales", ad_id="31", campaign_id="31")
    assert table("meta", plan_of(steady({campaign: 3})), "utf-16", "\t") == [
        ["Campaign ID", "Campaign Status", "Campaign Daily Budget", "Ad ID", "Ad Status"],
        ["cg:31", "ACTIVE", "300.00", "", ""],
    ]


def test_google_gets_each_campaigns_total_for_one_day():
    plan = plan_of(steady({SEARCH: 5, BROAD: 5}), budget=1400, cadence=Cadence.WEEK)
    assert table("google", plan, "utf-16", "\t") == [
        ["Campaign", "Campaign daily budget", "Campaign Status"],
        ["Search – Räder", "200.00", "Enabled"],
    ]


def test_microsoft_is_told_its_format_version_and_never_a_budget_of_zero():
    assert table("microsoft", plan_of(SHOP))[1:] == [
        ["Format Version", "", "", "", "", "", "", "6.0"],
        ["Campaign", "Paused", "436", "", "", "", "", ""],
    ]


def test_a_campaign_that_stopped_long_ago_is_left_alone():
    old = daily(replace(SEARCH, campaign="Old"), [0], spend=5, conversions=0)
    assert len(table("google", plan_of(SHOP + old), "utf-16", "\t")) == 2


@pytest.mark.parametrize(
    ("kind", "ad", "cause"),
    [
        ("meta", replace(WARM, group_id=""), "Ad set ID"),
        ("meta", replace(WARM, group_id="=1"), "all digits"),
        ("google", replace(SEARCH, campaign="=cmd"), "formula"),
        ("google", replace(SEARCH, campaign=""), "needs the “Campaign”"),
        ("microsoft", SEARCH, "any Microsoft campaign"),
    ],
)
def test_a_bulk_file_that_could_miss_its_mark_is_refused(kind, ad, cause):
    with pytest.raises(Refusal, match=cause):
        FORMATS[kind].write(plan_of(steady({ad: 1})))


@pytest.mark.parametrize(
    ("rows", "changes", "platforms"),
    [
        (steady({WARM: 1, SEARCH: 1}), {}, ["meta", "google"]),
        (steady({"Headline": 1}), {}, []),
        (SHOP, {"level": Level.CHANNEL}, []),
        (daily(WARM, [0], impressions=9, clicks=1), {"goal": Goal.CLICKS_PER_IMPRESSION}, []),
    ],
)
def test_bulk_files_are_offered_only_where_they_can_set_a_budget(rows, changes, platforms):
    assert [each.kind for each in offered(plan_of(rows, **changes))] == ["csv", "xlsx", "status", *platforms]
