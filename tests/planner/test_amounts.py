"""The record of what is set, and which ads run."""

from dataclasses import replace
from decimal import Decimal

import numpy as np
import pytest

from app.ingest.holders import laid_over
from app.planner.amounts import with_applied
from app.planner.observing import observe
from app.planner.plans import make_plan
from app.planner.rows import rows_at
from app.records.ads import Ad, Budget, BudgetHolder, BudgetKind, Delivery, Level, Origin, place_of
from app.records.plans import Basis
from app.records.results import History
from app.records.settings import Method
from tests.histories import by_name, daily, days, money_settings, results_of, steady

A, B, C = (Ad(name, "Google", name, campaign_id=str(at), id=at) for at, name in enumerate("ABC", 1))
SETTINGS = money_settings(200, level=Level.HOLDER, method=Method.ADAPTIVE)
EQUAL = steady({A: 5, B: 5})


def holder(ad, amount, first=0, last=13, origin=Origin.FILE, **fields):
    budgets = (Budget(days(first).first, days(last).last, Decimal(amount), origin),)
    fields = {"kind": BudgetKind.DAILY, "budgets": budgets} | fields
    return BudgetHolder(Level.CAMPAIGN, place_of(ad, Level.CAMPAIGN), **fields)


def table(rows, *holders):
    return replace(results_of(*rows), holders=holders)


def ticked(results, day, **amounts):
    rows = rows_at(results.ads, SETTINGS.level, results.holders)
    by_key = {row.key: amounts[row.name] for row in rows if row.name in amounts}
    by_key = {key: None if amount is None else Decimal(amount) for key, amount in by_key.items()}
    return replace(results, holders=with_applied(results, rows, SETTINGS, days(day), by_key))


def read(results, *holders):
    return replace(results, holders=tuple(laid_over(results.holders, holders, results.ads)))


def plan_of(results, budget=200):
    return make_plan(History(results), replace(SETTINGS, budget=Decimal(budget)))


def first_row(results):
    row = plan_of(results).rows[0]
    return row.now, row.basis


def test_the_latest_entry_is_what_a_row_has_whatever_its_origin():
    results = ticked(table(EQUAL, holder(A, 100, last=5)), 12, A=110)
    assert first_row(results) == (110, Basis.APPLIED)
    assert first_row(read(results, holder(A, 95, 13))) == (95, Basis.BUDGET)


@pytest.mark.parametrize("holders", [(), (holder(A, 100, 14, 14), holder(B, 100, 14, 14))])
def test_a_second_plan_for_a_day_takes_no_further_step_even_after_the_budgets_are_read_again(holders):
    results = table(steady({A: 12, B: 3}), *holders)
    first = by_name(plan_of(results), "amount")
    assert first["A"] > 100
    results = ticked(results, 14, **first)
    for each in (results, read(results, *(holder(ad, first[ad.name], 14, 14) for ad in (A, B)))):
        second = plan_of(each)
        assert (by_name(second, "now"), by_name(second, "amount"), second.changes) == (first, first, [])


@pytest.mark.parametrize("holders", [(), (holder(A, 90),), (holder(A, 90, 14, 14),)])
def test_a_tick_that_is_taken_back_leaves_the_amount_from_before(holders):
    results = table(EQUAL, *holders)
    assert first_row(ticked(ticked(results, 14, A=120), 14, A=None)) == first_row(results)


def test_a_tick_is_the_budget_of_the_days_until_the_next_entry():
    results = ticked(ticked(table(EQUAL), 10, A=110), 12, A=95)
    history = observe(History(results), SETTINGS).amounts.history[9:, 0]
    assert np.array_equal(history, [np.nan, 110, 110, 95, 95], equal_nan=True)


def test_zero_is_an_amount_until_the_row_spends_on_a_later_day():
    assert first_row(ticked(table(EQUAL), 13, A=0)) == (0, Basis.APPLIED)
    assert first_row(ticked(table(EQUAL), 12, A=0)) == (100, Basis.USED)


def test_one_day_at_twice_a_budget_does_not_disprove_it():
    rows = steady({A: 5, B: 5}, 13) + daily(A, [13], spend=200, conversions=9)
    assert first_row(table(rows, holder(A, 100, last=12))) == (100, Basis.BUDGET)


def test_an_old_tick_lapses_only_if_spend_no_longer_bears_it_out():
    month = table(steady({A: 5, B: 5}, 30))
    assert first_row(ticked(month, 2, A=105)) == (105, Basis.APPLIED)
    assert first_row(ticked(month, 2, A=300)) == (100, Basis.USED)


def test_campaigns_that_share_a_budget_are_one_row_which_is_set_on_each():
    shared = [holder(ad, 200, kind=BudgetKind.SHARED, budget_name="Core") for ad in (A, B)]
    results = table(steady({A: 9, B: 9, C: 2}), *shared, holder(C, 100))
    plan = plan_of(results, 300)
    assert by_name(plan, "now") == {"Core": 200, "C": 100}
    assert by_name(plan, "amount")["Core"] > 200
    assert [each.amount for each in ticked(results, 14, Core=230).holders] == [230, 230, 100]


def weekdays(ad, count):
    """Day 0 is a Monday."""
    return daily(ad, [day for day in range(count) if day % 7 < 5], spend=100, conversions=5)


@pytest.mark.parametrize("count", [7, 14, 15, 21])
def test_an_ad_that_rests_at_weekends_has_its_weekday_amount(count):
    plan = plan_of(table(steady({A: 5}, count) + weekdays(B, count)))
    assert by_name(plan, "now") == {"A": 100, "B": 100}
    assert by_name(plan, "amount")["B"] > 80


def test_an_ad_that_ran_every_day_and_stops_on_a_friday_has_stopped():
    assert by_name(plan_of(table(steady({A: 5}) + steady({B: 5}, 12))), "active") == {"A": True, "B": False}


@pytest.mark.parametrize("live", [holder(B, 100, 14, 14), holder(B, 100, 0, 10, delivery=Delivery.ACTIVE)])
def test_an_idle_row_with_a_live_budget_has_not_stopped(live):
    row = plan_of(table(steady({A: 5}) + steady({B: 5}, 11), live)).rows[1]
    assert (row.active, row.now) == (True, 100)


def test_a_stray_cent_days_later_stops_nobody():
    month = steady({A: 5, B: 5, C: 5}, 30)
    stray = plan_of(table(month + daily(A, [31], spend=0.01, conversions=0)), 300)
    assert stray.amounts == plan_of(table(month), 300).amounts


@pytest.mark.parametrize("holders", [(), (holder(A, 100), holder(B, 100))])
def test_after_months_off_the_rows_have_what_they_spend_now(holders):
    back = [row for ad in (A, B) for row in daily(ad, [165], spend=10, conversions=1)]
    assert by_name(plan_of(table(EQUAL + back, *holders), 20), "now") == {"A": 10, "B": 10}


def test_a_channel_whose_results_are_late_keeps_its_amount():
    plan = plan_of(table(steady({A: 10}) + steady({replace(B, channel="Snapchat"): 10}, 11)))
    assert [(row.now, row.amount) for row in plan.rows] == [(100, 100)] * 2


def test_what_has_ended_gets_nothing_even_if_all_else_is_switched_off():
    holders = holder(A, 100, delivery=Delivery.ENDED), holder(B, 100, delivery=Delivery.PAUSED)
    assert by_name(plan_of(table(EQUAL, *holders), 100), "amount") == {"A": 0, "B": 100}
