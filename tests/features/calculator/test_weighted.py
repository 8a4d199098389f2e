from datetime import date, timedelta

import pytest

from app.engine import allocate
from app.features.calculator.service import FUNNEL, Size, Stat, split_by_weights
from app.records.errors import Refusal
from app.records.settings import Method

EVERYTHING = dict.fromkeys(FUNNEL)
# Cost, impressions, engagements, clicks and conversions.
CHEAP_TRAFFIC, SELLER = (1000, 9000, 400, 300, 2), (1000, 3000, 100, 80, 9)


def stats(days=14, last=date(2026, 3, 31), **ads):
    return [
        Stat(("facebook", name), last - timedelta(age), values)
        for age in range(days)
        for name, values in ads.items()
    ]


def split(rows, weights=EVERYTHING, method=Method.THOMPSON):
    return split_by_weights(rows, weights, method, Size(rows=10_000, ads=100, cells=1400))


def shares(*asked):
    return {ad_id: share for (_, ad_id), share in split(*asked).items()}


def test_blank_weights_back_the_ad_that_converts_and_not_the_cheap_traffic():
    assert shares(stats(cheap=CHEAP_TRAFFIC, seller=SELLER))["seller"] > 0.9


@pytest.mark.parametrize(
    "weights", [{"clicks": None}, {"engagements": None}, {"clicks": 1, "conversions": 2}]
)
def test_the_metrics_that_are_asked_for_decide(weights):
    assert shares(stats(cheap=CHEAP_TRAFFIC, seller=SELLER), weights)["cheap"] > 0.9


def test_until_there_are_conversions_the_clicks_decide():
    assert shares(stats(a=(1000, 9000, 0, 30, 0), b=(1000, 3000, 0, 90, 0)))["b"] > 0.9


def test_neither_the_unit_of_cost_nor_that_of_the_weights_adds_certainty():
    euros = shares(stats(1, a=(10, 0, 0, 9, 4), b=(10, 0, 0, 9, 5)), {"clicks": 1, "conversions": 20})
    cents = shares(stats(1, a=(1000, 0, 0, 9, 4), b=(1000, 0, 0, 9, 5)), {"clicks": 100, "conversions": 2000})
    assert cents == pytest.approx(euros)
    assert 0.5 < euros["b"] < 0.8


@pytest.mark.parametrize("weight", [None, 0.1, 51.95076094759512])
@pytest.mark.parametrize("method", [Method.THOMPSON, Method.ADAPTIVE])
def test_a_single_metric_is_split_as_the_engine_splits_its_counts(weight, method):
    rows = stats(3, a=(977, 9000, 0, 0, 262), b=(1013, 8000, 0, 0, 218))
    expected = allocate(
        [[9000, 8000]] * 3, [[262, 218]] * 3, spend=[[977, 1013]] * 3, method=method, discount="linear"
    )
    assert list(shares(rows, {"conversions": weight}, method).values()) == pytest.approx(expected)


def test_ads_come_in_order_of_first_appearance_and_a_long_gone_one_gets_nothing():
    rows = stats(2, date(2026, 1, 1), gone=SELLER) + stats(
        seller=SELLER, new=(0, 0, 0, 0, 0), cheap=CHEAP_TRAFFIC
    )
    found = shares(rows)
    assert list(found) == ["gone", "seller", "new", "cheap"]
    assert found["gone"] == 0
    assert found["new"] > found["cheap"]


def test_an_ad_that_has_long_had_only_zeros_is_not_taken_for_a_new_one():
    idle = stats(2, date(2026, 1, 1), idle=SELLER) + stats(idle=(0, 0, 0, 0, 0))
    assert shares(idle + stats(cheap=CHEAP_TRAFFIC)) == {"idle": 0, "cheap": 1}
    assert shares(idle) == {"idle": 1}


def test_old_days_and_stopped_ads_do_not_count_against_the_limit():
    one_ad_a_day = [Stat((None, str(day)), date.fromordinal(day), SELLER) for day in range(1, 2001)]
    assert sum(share > 0 for share in shares(one_ad_a_day).values()) == 14


def test_the_adaptive_method_looks_further_back_and_so_meets_the_limit_sooner():
    rows = stats(90, **{str(ad): SELLER for ad in range(20)})
    assert len(shares(rows)) == 20
    with pytest.raises(Refusal, match="20 running ads over 90 days"):
        split(rows, method=Method.ADAPTIVE)


def test_rows_of_one_ad_and_day_are_added_up_and_channels_are_kept_apart():
    half = (500, 1500, 50, 40, 4.5)
    rows = stats(3, a=half) * 2 + [row._replace(ad=("google", "a")) for row in stats(3, a=SELLER)]
    assert list(split(rows).values()) == pytest.approx([0.5, 0.5])


def test_without_any_cost_the_impressions_are_the_budget():
    assert shares(stats(a=(0, 9000, 0, 90, 0), b=(0, 1000, 0, 50, 0)))["b"] > 0.9


@pytest.mark.parametrize(
    ("rows", "weights", "cause"),
    [
        (stats(a=SELLER), {}, "At least one metric"),
        (stats(a=SELLER), {"clicks": -1}, "weight of clicks"),
        (stats(a=(float("nan"), 0, 0, 0, 0)), EVERYTHING, "must be numbers"),
        (stats(1, **{str(ad): SELLER for ad in range(101)}), EVERYTHING, "101 running ads"),
        (stats(a=(0, 0, 0, 9, 1)), EVERYTHING, "No row has a cost"),
    ],
)
def test_bad_input_is_refused_with_its_cause(rows, weights, cause):
    with pytest.raises(Refusal, match=cause):
        split(rows, weights)
