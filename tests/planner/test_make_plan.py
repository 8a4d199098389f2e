import math
from dataclasses import astuple, replace
from datetime import date
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.engine import allocate
from app.planner.plans import make_plan
from app.planner.rows import rows_at
from app.records.ads import Ad, Level, Status
from app.records.results import METRICS, History, Period, Results
from app.records.settings import Aim, Bound, Cadence, Goal, Limit, Method
from app.wording import worded, words
from tests import histories
from tests.histories import by_name, daily, days, money_settings, results_of, steady

THREE = steady({"Best": 10, "Next": 5, "Worst": 2})
BEST, NEXT = Ad("Best", "Meta", "Sales", "Warm", id=1), Ad("Next", "Meta", "Sales", "Warm", id=2)
THIRD, WORST = Ad("Third", "Meta", "Sales", "Cold", id=3), Ad("Worst", "Google", "Brand", "Exact", id=4)
SHOP = steady({BEST: 12, NEXT: 7, THIRD: 4, WORST: 2})


def plan_of(*args, **settings):
    return worded(histories.plan_of(*args, **settings))


def limit(ad, level, bound, value):
    """A value below one is a share. Without an ad, it is for each one at the level."""
    key = rows_at([ad], level)[0].key if ad else ""
    return Limit(level, key, bound, Decimal(str(value)), is_share=0 < value < 1)


def amounts(plan):
    return [row.amount for row in plan.rows]


@pytest.mark.parametrize("method", [Method.THOMPSON, Method.ADAPTIVE])
def test_without_limits_the_plan_is_the_methods_own_split(method):
    plan = plan_of(steady({"A": 3, "B": 2.5}, length=3), method=method)
    results = {
        "trials": np.zeros((3, 2)),
        "successes": [[3, 2.5]] * 3,
        "spend": np.full((3, 2), 100),
        "budget": 300,
    }
    assert [row.share for row in plan.rows] == pytest.approx(allocate(**results, method=method))
    assert [row.classic_share for row in plan.rows] == pytest.approx(allocate(**results, method="thompson"))
    assert (plan.period, plan.limits_cost) == (days(3), 0)


@pytest.mark.parametrize(
    ("currency", "expected"),
    [
        ("JPY", ["34", "33", "33"]),
        ("TWD", ["34", "33", "33"]),
        ("EUR", ["33.34", "33.33", "33.33"]),
        ("KWD", ["33.334", "33.333", "33.333"]),
    ],
)
def test_amounts_are_whole_minor_units_that_add_up(currency, expected):
    plan = plan_of([], ads=[Ad("A"), Ad("B"), Ad("C")], budget=100, currency=currency)
    assert list(map(str, amounts(plan))) == expected


def test_the_order_of_the_ads_does_not_decide_who_gets_the_odd_cent():
    rows = steady({"A": 3, "B": 3, "C": 3})
    assert by_name(plan_of(rows, budget=100), "amount") == by_name(plan_of(rows[::-1], budget=100), "amount")


def test_before_any_results_the_first_period_is_split_evenly():
    plan = make_plan(
        History(Results.empty((Ad("A"), Ad("B")))), money_settings(max_change=0.2), None, days(5)
    )
    assert (plan.period, amounts(plan), plan.forecast) == (days(5), [150, 150], None)
    assert words(plan.headline) == "Start by splitting €300 evenly between 2 ads"


@pytest.mark.parametrize(
    ("rows", "changes", "cause"),
    [
        ([], {}, "no ads"),
        (steady({Ad("A", status=Status.PAUSED): 1}), {}, "Every ad is paused"),
        (THREE, {"end_date": date(2026, 3, 15)}, "ended on 15 Mar 2026"),
        (THREE, {"end_date": date(2026, 4, 1), "budget_is_total": True}, "€300 is used up"),
    ],
)
def test_a_plan_says_why_there_is_nothing_to_plan(rows, changes, cause):
    plan = plan_of(rows, **changes)
    assert plan.rows == ()
    assert cause in plan.problem


def test_a_total_is_paced_over_the_days_left():
    plan = plan_of(THREE, budget=6200, budget_is_total=True, end_date=date(2026, 3, 25))
    assert plan.budget == sum(amounts(plan)) == 200
    assert plan.pacing == "€2,000 of the total of €6,200 is left for 10 days, to 25 Mar 2026."


def test_a_total_counts_only_from_its_start_and_allows_for_a_late_file():
    rows = [
        *daily(BEST, range(14), spend=100, conversions=1),
        *daily(WORST, range(12), spend=50, conversions=1),
    ]
    dates = {"start_date": date(2026, 3, 12), "end_date": date(2026, 3, 19)}
    assert plan_of(rows, budget=1000, budget_is_total=True, **dates).budget == (1000 - 4 * 150) / 4


def test_a_week_that_the_end_date_cuts_short_gets_its_part_of_the_budget():
    plan = plan_of(THREE, budget=2100, cadence=Cadence.WEEK, end_date=date(2026, 3, 18))
    assert (plan.period, plan.budget, plan.rows[0].now) == (days(14, 16), 900, 300)


def test_a_maximum_sends_the_rest_to_the_next_best():
    plan = plan_of(THREE, limits=(limit(None, Level.AD, Bound.MAX, 0.6),))
    assert amounts(plan) == [180, 120, 0]
    assert by_name(plan, "limit") == {"Best": "the maximum of 60% for each ad", "Next": "", "Worst": ""}


def test_a_plan_says_what_its_limits_cost():
    rows = daily("Best", range(14), impressions=10_000, clicks=300) + daily(
        "Next", range(14), impressions=10_000, clicks=100
    )
    limits = (limit(None, Level.AD, Bound.MAX, 0.6),)
    plan = plan_of(rows, goal=Goal.CLICKS_PER_IMPRESSION, budget=20_000, limits=limits)
    assert plan.limits_cost == pytest.approx(8000 * (0.03 - 0.01), rel=0.02)


def test_limits_on_ads_groups_and_channels_hold_together():
    limits = (
        limit(BEST, Level.AD, Bound.LOCK, 100),
        limit(BEST, Level.GROUP, Bound.MAX, 0.5),
        limit(WORST, Level.CHANNEL, Bound.MIN, 30),
    )
    plan = plan_of(SHOP, limits=limits)
    assert (amounts(plan), plan.problem) == ([100, 50, 120, 30], "")
    subtotals = {part.name: part.amount for part in plan.subtotals}
    assert subtotals == {"Meta": 270, "Warm": 150}


def test_an_ads_own_limit_replaces_the_one_for_each():
    limits = (limit(None, Level.AD, Bound.MAX, 80), limit(BEST, Level.AD, Bound.MAX, 200))
    assert amounts(plan_of(SHOP, limits=limits)) == [200, 80, 20, 0]


def test_a_groups_limit_survives_the_arrival_of_its_platform_id():
    rows = steady({replace(BEST, group_id="77"): 12, THIRD: 4})
    assert amounts(plan_of(rows, limits=(limit(BEST, Level.GROUP, Bound.MAX, 100),))) == [100, 200]


def test_budget_that_cannot_be_placed_is_named():
    plan = plan_of(THREE, limits=(limit(None, Level.AD, Bound.MAX, 80),))
    assert amounts(plan) == [80, 80, 80]
    assert (
        plan.problem
        == "€60 of the budget of €300 cannot be placed, because of the maximum of €80 for each ad."
    )


def test_limits_that_conflict_are_named():
    plan = plan_of(
        SHOP, limits=(limit(BEST, Level.AD, Bound.MIN, 150), limit(BEST, Level.CHANNEL, Bound.MAX, 100))
    )
    assert plan.problem == (
        "This plan gives less than the minimum of €150 for Best, "
        "which cannot be met together with the maximum of €100 for Meta."
    )
    assert amounts(plan) == [100, 0, 0, 200]


def test_minimums_that_the_budget_cannot_pay_for_are_named():
    plan = plan_of(THREE, limits=(limit(None, Level.AD, Bound.MIN, 120),))
    assert "minimum of €120 for each ad, which cannot be met within the budget of €300" in plan.problem
    assert not plan.budget_jumped
    assert sum(amounts(plan)) == 300


def test_minimums_that_miss_the_budget_by_one_euro_are_all_but_kept():
    a, b, c = (Ad(name, id=number) for number, name in enumerate("ABC", 1))
    limits = (
        limit(a, Level.AD, Bound.LOCK, 100),
        limit(b, Level.AD, Bound.MIN, 60),
        limit(c, Level.AD, Bound.MIN, 41),
    )
    plan = plan_of(steady({a: 1, b: 3, c: 9}, 7, spend=67), budget=200, limits=limits, method=Method.ADAPTIVE)
    assert amounts(plan) == [100, Decimal("59.41"), Decimal("40.59")]
    assert plan.problem


def test_a_budget_out_of_the_caps_reach_is_still_placed_and_the_plan_says_how():
    plan = plan_of(THREE, budget=600, max_change=0.2)
    assert amounts(plan) == [240, 200, 160]
    assert "€600 is well above the €300" in plan.problem
    assert plan.budget_jumped


@pytest.mark.parametrize(
    ("rows", "level", "cause"),
    [
        (SHOP, Level.GROUP, "since it is by ad set"),
        (THREE, Level.AD, "for one ad, which is no longer here"),
        (steady({replace(BEST, status=Status.PAUSED): 9, NEXT: 1}), Level.AD, "which is paused"),
    ],
)
def test_a_limit_that_cannot_be_applied_is_never_dropped_in_silence(rows, level, cause):
    plan = plan_of(rows, level=level, limits=(limit(BEST, Level.AD, Bound.MIN, 50),))
    assert any(cause in alert for alert in plan.alerts)


def test_an_even_split_stays_even_around_a_lock():
    plan = plan_of(SHOP, method=Method.EVEN, limits=(limit(NEXT, Level.AD, Bound.LOCK, 30),))
    assert amounts(plan) == [90, 30, 90, 90]


def test_above_the_ad_level_the_plan_says_which_ads_to_pause_and_revive():
    first = plan_of(SHOP, level=Level.GROUP)
    assert [(each.ad, each.running, each.run) for each in first.rows[0].ads] == [
        (BEST, True, True),
        (NEXT, True, False),
    ]
    slump = daily(BEST, range(14, 42), spend=300, conversions=6)
    revived = plan_of([*SHOP, *slump], first, level=Level.GROUP).rows[0].ads[1]
    assert (revived.ad, revived.running, revived.run) == (NEXT, False, True)


def numbers_in(value):
    if isinstance(value, tuple):
        return [number for part in value for number in numbers_in(part)]
    return [value] if isinstance(value, float) else []


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.data())
def test_any_history_gives_a_sound_plan(data):
    def one_of(*options):
        return data.draw(st.sampled_from(options))

    rng = np.random.default_rng(data.draw(st.integers(0, 2**32)))
    values, dated = one_of([np.nan, 0, 0.01, 1, 3.5, 1e9], [0, 0, 5], [40, 90, 2000]), one_of(True, False)
    rows = []
    for ad in [BEST, NEXT, THIRD, WORST, Ad("Loose")][: one_of(1, 2, 5)]:
        length = one_of(1, 1, 3) if dated else 1
        for start in range(0, one_of(1, 4, 9), length):
            period = days(start, start + length - 1) if dated else Period.numbered(start)
            rows.append((ad, period, dict(zip(METRICS, rng.choice(values, len(METRICS)), strict=True))))
    goal = one_of(*Goal)
    chosen = money_settings(
        one_of(1, 300, 10**11),
        goal=goal,
        method=one_of(*Method),
        aim=one_of(*Aim),
        level=one_of(*Level),
        cadence=one_of(*Cadence),
        max_change=one_of(None, 0.3),
        min_amount=one_of(None, Decimal(1)),
        min_change=one_of(None, Decimal(5)),
        target=one_of(None, Decimal(3)) if goal.is_money else None,
    )
    plan = make_plan(History(results_of(*rows)), chosen)
    assert plan.problem or plan.rows
    assert not plan.rows or sum(amounts(plan)) == plan.budget
    assert all(row.amount >= 0 and (row.active or not row.amount) for row in plan.rows)
    assert all(map(math.isfinite, numbers_in(astuple(plan))))
    assert "{" not in "".join(row.reason for row in worded(plan).rows)


def test_a_lock_on_one_ad_goes_before_a_maximum_for_each():
    limits = (limit(None, Level.AD, Bound.MAX, 100), limit(WORST, Level.AD, Bound.LOCK, 150))
    plan = plan_of(SHOP, limits=limits)
    assert (plan.problem, by_name(plan, "amount")["Worst"]) == ("", 150)
