import numpy as np
import pytest

from app.engine import allocate
from app.engine.incrementality import (
    Measurement,
    estimate_multipliers,
    expected_margin,
    holdout_effect,
    schedule,
)
from app.engine.observations import Observations
from app.records.outcomes import Role

ROLES = [Role.BRAND, Role.PROSPECTING]
DAYS = 112
EACH = np.eye(2, dtype=bool)


def shop(seed, brand_multiplier, *, is_switched=True, demand=1.0):
    """Brand search reports 60 sales a day and prospecting 80, beside 100 that need no ad."""
    rng = np.random.default_rng(seed)
    budgets = np.full((DAYS, 2), 100.0)
    budgets[28:, 0] *= 1 - schedule(DAYS - 28) * is_switched
    demand = np.broadcast_to(demand, DAYS)[:, None]
    due = budgets * [0.6, 0.8] * demand
    sales = rng.poisson(100 * demand[:, 0] + due @ [brand_multiplier, 0.9]).astype(float)
    return Observations(0 * due, rng.poisson(due).astype(float), budgets * demand, budgets=budgets), sales


@pytest.mark.parametrize("truth", [0.1, 0.5, 1.0])
def test_switching_a_row_off_and_on_finds_its_multiplier_even_against_the_prior(truth):
    found = [
        estimate_multipliers(seen, ROLES, sales) for seen, sales in (shop(seed, truth) for seed in range(20))
    ]
    ranges = [each.of(EACH) for each in found]
    assert np.mean([each.estimate[0] for each in ranges]) == pytest.approx(truth, abs=0.05)
    assert 0.6 <= np.mean([each.low[0] <= truth <= each.high[0] for each in ranges]) <= 0.95
    assert all(each.is_measured for each in found)


def test_spend_that_follows_demand_teaches_nothing():
    seen, sales = shop(0, 0.0, is_switched=False, demand=np.exp(np.sin(np.arange(DAYS) / 5) / 2))
    found = estimate_multipliers(seen, ROLES, sales)
    assert found.expected == pytest.approx(estimate_multipliers(seen, ROLES).expected)
    assert not found.is_measured


def test_a_total_that_was_raised_for_a_busy_season_does_not_vouch_for_the_ads():
    demand = np.where(abs(np.arange(DAYS) - 60) < 10, 2.0, 1.0)
    seen, sales = shop(0, 0.1, is_switched=False, demand=demand)
    raised = Observations(seen.trials, seen.successes, seen.spend, budgets=seen.spend)
    assert estimate_multipliers(raised, ROLES, sales).expected[0] < 0.6


def test_the_ads_are_never_credited_with_more_than_was_sold():
    seen, sales = shop(0, 0.0, is_switched=False)
    found = estimate_multipliers(seen, ROLES, sales / 4)
    assert found.expected @ seen.successes.sum(0) == pytest.approx(sales.sum() / 4, rel=0.02)


def test_a_lift_test_counts_by_how_narrow_it_is():
    seen, _ = shop(0, 1.0)
    wide, narrow = (
        estimate_multipliers(seen, ROLES, measurements=[Measurement(EACH[0], 0.8 - half, 0.8 + half)]).of(
            EACH
        )
        for half in (0.75, 0.05)
    )
    assert narrow.estimate[0] == pytest.approx(0.8, abs=0.02)
    assert 0.72 < narrow.low[0] < narrow.high[0] < 0.88
    assert wide.low[0] < 0.4 < 0.9 < wide.high[0]


def test_allocate_moves_budget_from_a_row_whose_sales_would_have_come_anyway():
    seen, sales = shop(0, 0.1)
    given = {"spend": seen.spend, "budgets": seen.budgets, "budget": 200}
    caused = allocate(seen.trials, seen.successes, **given, sales=sales, roles=["brand", "prospecting"])
    assert caused[0] < allocate(seen.trials, seen.successes, **given)[0] - 0.05


def weeks_of_sales(rng, effect):
    """Twelve weeks before a test, and six in it, with a wandering level and noise that lingers."""
    noise = np.convolve(rng.normal(0, 0.07, 128), np.ones(3), "valid")
    sales = rng.poisson(50 * np.exp(noise + rng.normal(0, 0.015, 126).cumsum())).astype(float)
    return sales[:84], sales[84:] - effect * schedule(42)


def finds_a_difference(before, during):
    looks = (holdout_effect(before, during[:days], 6) for days in range(7, 43, 7))
    return any(effect and abs(effect.estimate) > effect.margin for effect in looks)


def test_a_holdout_seldom_finds_a_difference_where_there_is_none_however_often_it_is_looked_at():
    rng = np.random.default_rng(1)
    assert np.mean([finds_a_difference(*weeks_of_sales(rng, 0)) for _ in range(200)]) <= 0.05


def test_a_holdout_finds_an_effect_well_above_the_margin_that_was_promised():
    rng = np.random.default_rng(2)
    margin = np.median([expected_margin(weeks_of_sales(rng, 0)[0], 6) for _ in range(20)])
    assert np.mean([finds_a_difference(*weeks_of_sales(rng, 1.6 * margin)) for _ in range(40)]) >= 0.7


def test_a_holdout_leaves_out_the_days_on_which_the_last_week_lingers():
    before, during = weeks_of_sales(np.random.default_rng(3), 20)
    lingering = during + 100 * (np.arange(42) % 7 < 2)
    assert holdout_effect(before, lingering, 6) == holdout_effect(before, during, 6)


def test_a_holdout_says_nothing_without_six_weeks_before_it():
    before, during = weeks_of_sales(np.random.default_rng(4), 20)
    assert holdout_effect(before[-35:], during, 6) is None
