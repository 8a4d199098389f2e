"""Plans between budget holders, from the budgets that are set."""

from dataclasses import replace
from decimal import Decimal

import numpy as np
import pytest

from app.exports.plans import daily_budget
from app.features.plans.service import locked_amounts, with_locks
from app.planner.activity import State
from app.planner.observing import observe
from app.planner.plans import make_plan
from app.planner.rows import for_rows, rows_at
from app.planner.settings import recent_budget
from app.records.ads import Ad, AdAccount, Budget, BudgetHolder, BudgetKind, Delivery, Level, Status, place_of
from app.records.outcomes import Adjustment
from app.records.plans import Basis, Label
from app.records.results import History, Metric, Period
from app.records.settings import Bound, Cadence, Limit, Method
from app.wording import worded
from tests.histories import by_name, daily, days, money_settings, results_of, steady

BROAD = Ad("Video", "Meta", "Sales", "Broad", id=1)
WARM = Ad("Photo", "Meta", "Sales", "Warm", id=2)
BRAND = Ad("Text", "Google", "Brand", "Exact", id=3)
EQUAL = steady({BROAD: 5, WARM: 5})


def holder(ad, amount=None, level=Level.GROUP, known=(0, 13), **fields):
    budgets = (Budget(days(*known).first, days(*known).last, Decimal(amount)),) if amount else ()
    return BudgetHolder(level, place_of(ad, level), **{"kind": BudgetKind.DAILY, "budgets": budgets} | fields)


def history(rows, *holders, accounts=()):
    return History(replace(results_of(*rows), holders=holders, accounts=accounts))


def settings(budget=200, **changes):
    return money_settings(budget, **{"level": Level.HOLDER, "method": Method.ADAPTIVE} | changes)


def plan_of(rows, *holders, accounts=(), previous=None, **changes):
    return worded(make_plan(history(rows, *holders, accounts=accounts), settings(**changes), previous))


def levels(rows, *holders, previous=None):
    observed = observe(history(rows, *holders), settings(), previous)
    bases = (
        each if is_set else Basis.USED
        for each, is_set in zip(observed.amounts.bases, observed.is_set, strict=True)
    )
    return list(zip(observed.now.tolist(), bases, strict=True))


def key_of(ad, level=Level.GROUP):
    return rows_at([ad], level)[0].key


def test_rows_are_where_budgets_are_set_or_where_the_platform_usually_sets_them():
    pooled = [Ad("A", "Meta", "Winback", "Cart"), Ad("B", "Meta", "Winback", "Lapsed")]
    ads = [BROAD, *pooled, BRAND, Ad("C", "tiktok_ads", "Launch", "Teens"), Ad("Flyer")]
    rows = rows_at(ads, Level.HOLDER, [holder(pooled[0], level=Level.CAMPAIGN)])
    assert [(row.name, row.level) for row in rows] == [
        ("Broad", Level.GROUP),
        ("Winback", Level.CAMPAIGN),
        ("Brand", Level.CAMPAIGN),
        ("Teens", Level.GROUP),
        ("Flyer", Level.AD),
    ]


def test_namesakes_in_two_accounts_are_two_rows_and_the_older_answers_to_the_key_without_an_account():
    rows = rows_at([replace(BRAND, account="UK"), replace(BRAND, account="US")], Level.CAMPAIGN)
    assert [(row.name, row.ad.name) for row in rows] == [("Brand (UK)", "Brand"), ("Brand (US)", "Brand")]
    assert for_rows(rows, {"campaign:Google/Brand": 7}) == [7, None]


@pytest.mark.parametrize("key", ["group:Meta/Sales/Broad", "group_id:Meta/21"])
def test_a_limit_that_was_stored_before_accounts_were_known_still_binds(key):
    rows = steady({replace(BROAD, group_id="21", account_id="9"): 5, replace(WARM, account_id="9"): 5})
    assert plan_of(rows, limits=(Limit(Level.GROUP, key, Bound.LOCK, Decimal(70)),)).rows[0].amount == 70


def test_a_lock_under_a_former_key_can_be_seen_and_changed():
    locked = settings(limits=(Limit(Level.GROUP, "group:Meta/Sales/Broad", Bound.LOCK, Decimal(70)),))
    rows = make_plan(history(steady({replace(BROAD, account_id="9"): 5, WARM: 5})), locked).rows
    key = rows[0].key
    assert locked_amounts(locked, rows) == {key: 70}
    assert with_locks(locked, rows, {key: Decimal(70)}) == locked
    assert with_locks(locked, rows, {key: Decimal(80)}).limits == (Limit(Level.GROUP, key, Bound.LOCK, 80),)


def test_budgets_that_are_about_right_stay_exactly_as_they_are():
    plan = plan_of(EQUAL, holder(BROAD, "101.37"), holder(WARM, "98.63"))
    assert [str(row.amount) for row in plan.rows] == ["101.37", "98.63"]
    assert (plan.headline, plan.rows[0].basis) == ("No change worth making", Basis.BUDGET)


def test_whole_budgets_change_to_whole_amounts():
    plan = plan_of(steady({BROAD: 12, WARM: 3}), holder(BROAD, 103), holder(WARM, 97))
    assert len(plan.changes) == 2
    assert [row.amount % 1 for row in plan.rows] == [0, 0]


def test_a_row_that_underspends_gets_no_more_and_the_plan_says_what_will_go_unspent():
    rows = steady({BROAD: 8}, spend=31) + steady({WARM: 5}, spend=50)
    plan = plan_of(rows, holder(BROAD, 50), holder(WARM, 50), budget=100, max_change=0.01)
    assert plan.rows[0].amount <= 50
    assert 12 < plan.unspent < 22
    assert any("likely to go unspent, for lack of demand in Broad" in alert for alert in plan.alerts)
    assert (
        "It spends only €31 of its €50"
        in plan_of(rows, holder(BROAD, 50), holder(WARM, 50), budget=100).rows[0].reason
    )


def test_a_lifetime_budget_is_not_a_rows_level():
    assert levels(EQUAL, holder(BROAD, 5000, kind=BudgetKind.LIFETIME))[0] == (100, Basis.USED)


def test_cents_go_to_a_row_that_has_them_anyway():
    plan = plan_of(steady({BROAD: 1, WARM: 9}), holder(WARM, 100), budget=Decimal("200.36"))
    amounts = by_name(plan, "amount")
    assert amounts["Warm"] > 100 and (amounts["Warm"] % 1, amounts["Broad"] % 1) == (0, Decimal("0.36"))


def test_by_default_budget_that_goes_unspent_is_not_handed_to_the_other_rows():
    found = history(steady({BROAD: 5}, spend=50) + steady({WARM: 5}), holder(BROAD, 1000), holder(WARM, 100))
    plan = make_plan(found, settings(recent_budget(found.results, settings()), budget_is_guessed=True))
    assert (plan.budget, plan.suggested_budget) == (1100, None)
    assert plan.rows[0].amount >= 50 and 80 <= plan.rows[1].amount <= 120
    assert recent_budget(found.results, settings(method=Method.THOMPSON)) == 165


def test_todays_budget_is_a_level_but_no_history():
    observed = observe(history(EQUAL, holder(BROAD, 60, known=(13, 13))), settings())
    assert observed.now[0] == 60
    assert np.isnan(observed.observations.budgets[:-1, 0]).all()


def test_a_known_budget_that_spend_has_outgrown_is_out_of_date():
    assert levels(EQUAL, holder(BROAD, 60, known=(0, 5)))[0] == (100, Basis.USED)


@pytest.mark.parametrize(("spend", "level"), [(95, (100, Basis.BUDGET)), (700, (700, Basis.USED))])
def test_a_daily_budget_is_not_taken_for_that_of_a_longer_period_without_dates(spend, level):
    rows = [(BROAD, Period.numbered(1), {"spend": spend, "conversions": 9})]
    assert levels(rows, holder(BROAD, budgets=(Budget(1, 1, Decimal(100)),))) == [level]


def test_budgets_and_lost_share_reach_the_engine_for_whole_periods():
    lost = tuple((days(day).first, 0.25) for day in range(7, 14))
    rows = [(BROAD, days(first, first + 6), {"spend": 700, "conversions": 30}) for first in (0, 7)]
    observed = observe(history(rows, holder(BROAD, 110, lost_shares=lost)), settings(cadence=Cadence.WEEK))
    assert observed.observations.budgets.tolist() == [[770], [770]]
    assert np.array_equal(observed.observations.lost_share, [[np.nan], [0.25]], equal_nan=True)
    assert observed.now.tolist() == [770]


def test_an_account_in_another_currency_is_planned_in_the_campaigns_and_set_in_its_own():
    brand = replace(BRAND, account_id="7")
    dollars = AdAccount("Google", "7", currency="USD", rate=Decimal("0.5"))
    rows, budget = steady({brand: 5}, spend=200), holder(brand, "400.01", Level.CAMPAIGN)
    held, raised = (plan_of(rows, budget, accounts=(dollars,), budget=amount) for amount in (200, 250))
    assert (held.rows[0].now, held.rows[0].holder.amount) == (200, Decimal("400.01"))
    assert [daily_budget(plan.rows, plan) for plan in (held, raised)] == [Decimal("400.01"), 500]


def test_a_row_knows_whether_it_has_a_budget_of_its_own():
    [row] = plan_of(EQUAL, holder(BROAD, 100), holder(WARM, 100), level=Level.CAMPAIGN).rows
    assert (row.holder, row.has_budgets_inside, row.basis) == (None, True, Basis.BUDGET)


def test_a_row_has_its_observed_figures_and_its_curve():
    plan = plan_of(EQUAL)
    row = plan.rows[0]
    assert (plan.recent_period, row.recent.totals) == (
        days(7, 13),
        {Metric.SPEND: 700, Metric.CONVERSIONS: 35},
    )
    assert (len(plan.series_periods), row.recent.used) == (14, (100,) * 14)
    assert row.curve.estimate[row.curve.amounts.index(100)] == pytest.approx(row.forecast.estimate, abs=0.01)
    assert 0 < row.marginal < row.rate.estimate


@pytest.mark.parametrize(("delivery", "state"), [(Delivery.PAUSED, State.OFF), (Delivery.ENDED, State.ENDED)])
def test_what_the_platform_says_is_not_running_gets_nothing(delivery, state):
    draft = Ad("Draft", "Meta", delivery=delivery)
    rows = [
        *EQUAL,
        *steady({replace(BRAND, delivery=delivery): 5}),
        *daily(draft, [13], spend=0, conversions=0),
    ]
    found = history(rows, holder(WARM, 100, delivery=delivery))
    assert observe(found, settings()).states == (State.ACTIVE, state, state, state)
    plan = make_plan(found, settings(100))
    assert [(row.now, row.amount) for row in plan.rows] == [(100, 100), (0, 0), (0, 0), (0, 0)]


def test_an_ad_that_the_platform_calls_active_or_the_user_resumed_may_be_idle():
    quiet = replace(WARM, delivery=Delivery.ACTIVE)
    resumed = replace(BRAND, channel="Meta", delivery=Delivery.PAUSED, status=Status.RUNNING)
    rows = steady({BROAD: 5}) + steady({quiet: 5, resumed: 5}, 11)
    assert observe(history(rows), settings()).active.all()


def test_an_export_in_which_everything_is_off_still_gives_a_plan():
    plan = plan_of(steady({replace(BROAD, delivery=Delivery.PAUSED): 5}), budget=100)
    assert plan.rows[0].amount == 100
    assert plan.alerts[0].startswith("Everything is switched off")


def test_an_ad_set_that_finishes_is_not_kept_alive_by_an_ad_that_the_plan_had_paused():
    before = steady({BROAD: 12, replace(BROAD, name="Dud", id=9): 1, WARM: 6})
    previous = plan_of(before, budget=300)
    assert [advice.run for advice in previous.rows[0].ads] == [True, False]
    later = before + daily(WARM, [14, 15, 16], spend=100, conversions=6)
    assert by_name(plan_of(later, previous=previous), "active") == {"Broad": False, "Warm": True}


def test_ads_in_other_ad_sets_of_one_budget_are_not_rivals():
    generic = replace(BRAND, name="Generic", group="Broad match", id=4)
    assert all(advice.run for advice in plan_of(steady({BRAND: 20, generic: 2})).rows[0].ads)


def test_one_account_whose_file_is_late_has_not_stopped():
    rows = steady({replace(BRAND, account="UK"): 5}, 24) + steady({replace(BRAND, account="US", id=4): 5})
    plan = plan_of(rows)
    assert [(row.active, row.now) for row in plan.rows] == [(True, 100)] * 2
    assert "Results for Google US end at 15 Mar, so the plan uses older ones." in plan.alerts


@pytest.mark.parametrize("method", [Method.ADAPTIVE, Method.THOMPSON])
def test_rows_with_another_objective_keep_their_budgets_and_add_nothing_to_the_forecast(method):
    buying = steady({replace(BROAD, objective="purchases"): 8, replace(WARM, objective="purchases"): 3})
    reach = steady({Ad("Film", "Meta", "Fame", "Everyone", objective="reach"): 40_000}, spend=300)
    alone, mixed = plan_of(buying, method=method), plan_of(buying + reach, budget=500, method=method)
    *others, film = mixed.rows
    assert (film.amount, film.label) == (300, Label.HOLD)
    assert film.reason.startswith("Its objective is reach, not purchases")
    assert [float(row.amount) for row in others] == pytest.approx(
        [float(row.amount) for row in alone.rows], abs=5
    )
    assert mixed.forecast.estimate == pytest.approx(alone.forecast.estimate, rel=0.05)


def test_inside_a_row_the_results_of_another_objective_do_not_count():
    film = replace(BROAD, name="Film", objective="reach", id=9)
    rows = steady({replace(BROAD, objective="leads"): 5, film: 40_000, WARM: 5})
    assert plan_of(rows, budget=300).forecast.estimate < 12


@pytest.mark.parametrize("method", [Method.ADAPTIVE, Method.THOMPSON])
def test_a_multiplier_moves_budget_away_but_leaves_the_figures_as_reported(method):
    over_claims = (Adjustment(Level.GROUP, key_of(WARM), 0.3),)
    row = plan_of(EQUAL, adjustments=over_claims, method=method).rows[1]
    assert row.amount < 90
    assert row.reason.startswith("Its CPA was €20") and "Its results count at 30%" in row.reason


def test_no_row_moves_for_the_sake_of_one_that_is_locked():
    rows = steady({BROAD: 30, WARM: 5, BRAND: 5})
    plan = plan_of(rows, budget=300, limits=(Limit(Level.GROUP, key_of(BROAD), Bound.LOCK, Decimal(100)),))
    assert plan.changes == []
    assert plan.limits_cost > 0
