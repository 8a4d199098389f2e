"""The amounts that the method for money advises."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from app.engine import allocate, money
from app.engine.money import Move
from app.engine.observations import Choice, Observations
from tests.engine.simulated import account, assessed, with_revenue


def advised(seen, budget=None, active=None, **choice):
    model = money.fit(seen).model
    active = np.ones(len(model.level), bool) if active is None else np.array(active)
    return money.advise(model, Choice(active, budget, **choice))


def flat(conversions, spend, days=14):
    conversions, spend = (np.tile(each, (days, 1)) * 1.0 for each in (conversions, spend))
    return Observations(0 * spend, conversions, spend)


def test_equal_rows_hold_exactly():
    advice = advised(flat([5, 10, 2.5], [100.1, 200.2, 50.05]))
    assert advice.amounts.tolist() == money.levels(flat([5, 10, 2.5], [100.1, 200.2, 50.05])).tolist()
    assert set(advice.moves) == {Move.HOLDS}


def test_money_moves_to_the_better_row_by_a_bounded_step():
    advice = advised(account([0.14, 0.1, 0.03]))
    assert 110 <= advice.amounts[0] <= 220
    assert advice.amounts[2] < 90
    assert advice.moves[[0, 2]].tolist() == [Move.GAIN] * 2


def test_a_much_better_row_is_never_left_without_a_donor():
    for poorer in np.linspace(6, 14, 60):
        assert advised(flat([40, poorer, poorer + 0.5], [100] * 3, days=7)).amounts[0] > 100


def test_a_cheap_row_that_cannot_spend_its_budget_gets_no_more():
    advice = advised(account([0.5, 0.1, 0.1], demand=[40, 1000, 1000]))
    assert 40 < advice.amounts[0] < 80
    assert advice.moves[0] == Move.UNDERSPENDS


def test_a_row_that_has_not_come_near_todays_budget_gets_no_more():
    advice = advised(replace(flat([8, 3], [31, 50]), levels=np.array([50.0, 50])))
    assert advice.amounts[0] <= 50
    assert advice.spend < 100


def test_rows_are_compared_by_what_the_next_unit_earns():
    budgets = np.random.default_rng(0).lognormal(np.log(100), 0.4, (56, 2))
    budgets[-7:] = 100
    advice = advised(account([0.3, 0.2], budgets=budgets, elasticity=np.array([0.35, 0.95]), periods=56))
    assert advice.amounts[1] > 100


def test_a_success_that_is_worth_less_draws_less():
    seen = replace(account([0.2, 0.2]), worth=np.array([0.3, 1]))
    assert advised(seen).amounts[0] < 90
    model = money.fit(seen).model
    assert model.adjusted().successes == pytest.approx(model.successes * [0.3, 1])


def test_a_rise_goes_to_the_rows_that_can_spend_it():
    advice = advised(account([0.1] * 3, demand=[60, 1000, 1000]), budget=600)
    assert advice.amounts[0] <= 105
    assert advice.amounts.sum() == pytest.approx(600)


def test_a_cut_first_takes_what_goes_unspent():
    assert advised(account([0.1] * 3, demand=[20, 1000, 1000]), budget=230).amounts[1:].min() >= 90


def test_a_small_change_in_the_total_changes_few_rows():
    seen = flat([5] * 8, [100] * 8)
    seen.successes[:, 0] += 0.3
    assert (advised(replace(seen, budgets=seen.spend), budget=808).moves != Move.HOLDS).sum() == 1


def test_what_no_row_can_spend_is_said():
    assert advised(account([0.1] * 3, demand=[50] * 3)).spend == pytest.approx(150, rel=0.15)


def test_new_rows_get_a_bounded_trial_and_inactive_ones_nothing():
    advice = advised(flat([5, 5] + [0] * 8, [100, 100] + [0] * 8), active=[True] * 9 + [False])
    assert advice.amounts[:2].sum() > 100
    assert advice.moves[2:].tolist() == [Move.TRIAL] * 7 + [Move.HOLDS]
    assert advice.amounts[9] == 0


def test_an_early_burst_followed_by_nothing_wins_little():
    seen = flat([0, 3], [10, 110], days=13)
    seen.successes[1:5, 0] = [4, 14, 0, 7]
    result = assessed(seen)
    assert result.shares[0] * 120 <= 20


def test_a_row_that_plainly_fails_is_cut_at_once_but_not_to_nothing():
    advice = advised(flat([3, 0, 3, 3], [100] * 4, days=7))
    assert 10 < advice.amounts[1] <= 26
    assert advice.moves[1] == Move.GAIN


def test_a_row_whose_tracking_has_just_gone_silent_is_not_taken_to_fail():
    seen = flat([8, 8], [100, 100], days=28)
    seen.successes[-5:, 1] = 0
    assert advised(seen).amounts[1] >= 90


def test_a_much_larger_total_keeps_the_order_of_rows_that_began_equal():
    assert np.argsort(advised(flat([5, 10, 7], [100] * 3), budget=20_000).amounts).tolist() == [0, 2, 1]


def test_five_conversions_decide_little():
    seen = flat([0] * 4, [500] * 4, days=7)
    seen.successes[[0, 3, 6], 0] = seen.successes[[2], 1] = seen.successes[[4], 2] = 1
    assert assessed(seen).shares.max() < 0.36


@pytest.mark.parametrize("last_spend", [[0.4, 0.9, 6.1], [0, 0, 0]])
def test_a_last_day_that_has_only_begun_changes_nothing(last_spend):
    seen = flat([12, 10, 3], [100] * 3, days=15)
    seen.spend[-1], seen.successes[-1] = last_spend, 0
    assert advised(seen, 300).amounts.tolist() == advised(seen.during(slice(14)), 300).amounts.tolist()
    assert money.fit(seen).unfinished == any(last_spend)


def test_a_deliberate_cut_is_no_unfinished_day():
    budgets = np.array([[100.0] * 2] * 27 + [[30] * 2])
    assert not money.fit(account([0.1] * 2, budgets=budgets)).unfinished


def test_weeks_give_much_the_same_as_their_days():
    days = account([0.14, 0.1, 0.05], periods=56)
    weeks = Observations(
        **{
            name: getattr(days, name).reshape(8, 7, 3).sum(1)
            for name in ("trials", "successes", "spend", "clicks", "budgets")
        },
        period_days=7,
    )
    assert money.fit(weeks).model.successes / 7 == pytest.approx(money.fit(days).model.successes, rel=0.1)
    assert np.sign(advised(weeks).amounts - 700)[[0, 2]].tolist() == [1, -1]


def test_the_best_split_levels_the_marginal_returns():
    model = money.fit(account([0.12, 0.1, 0.11])).model
    splits = money.best_split(model, np.ones(3, bool), np.array([150.0, 600]))
    assert splits.sum(1) == pytest.approx([150, 600])
    returns = model.marginal_returns(splits)
    assert returns.max(1) == pytest.approx(returns.min(1), rel=0.08)


@pytest.mark.parametrize("unit", [1e-3, 1e4])
@pytest.mark.parametrize("goal", ["conversions", "revenue", "revenue without orders"])
def test_the_currency_and_the_order_of_rows_do_not_matter(unit, goal):
    seen = account([0.03, 0.05, 0.02, 0.04], demand=[80, 1000, 1000, 1000])
    if goal != "conversions":
        seen = replace(with_revenue(seen, 50), orders=seen.successes if goal == "revenue" else None)
    scales = {"spend": unit, "budgets": unit, "successes": unit**seen.is_revenue, "trials": 1, "clicks": 1}
    scales |= {"orders": 1} if goal == "revenue" else {}
    other = replace(seen, **{name: getattr(seen, name)[:, ::-1] * scale for name, scale in scales.items()})
    assert assessed(other).shares[::-1] == pytest.approx(assessed(seen).shares, abs=1e-9)


def test_allocate_takes_budgets_with_gaps():
    seen = account([0.5, 0.1, 0.1], demand=[40, 1000, 1000])
    seen.budgets[:10] = np.nan
    shares = allocate(seen.trials, seen.successes, spend=seen.spend, clicks=seen.clicks, budgets=seen.budgets)
    assert shares.sum() == pytest.approx(1)
    assert shares[0] < 0.27


@pytest.mark.filterwarnings("error")
@settings(max_examples=150, derandomize=True, deadline=None, phases=[Phase.generate])
@given(st.data())
def test_any_results_give_a_split_and_finite_forecasts(data):
    shape = data.draw(st.tuples(st.sampled_from([0, 1, 2, 5, 30]), st.integers(1, 4)))
    values = [0, 1e-9, 0.01, 1, 3.5, 100, 1e9, 1e18]

    def table(*more):
        return arrays(float, shape, elements=st.sampled_from([*values, *more]))

    seen = Observations(
        data.draw(table()),
        data.draw(table()),
        data.draw(table()),
        clicks=data.draw(st.none() | table(np.nan)),
        budgets=data.draw(st.none() | table(np.nan)),
        is_revenue=data.draw(st.booleans()),
        ages=np.arange(shape[0])[::-1] * data.draw(st.sampled_from([1.0, 400])),
        period_days=data.draw(st.sampled_from([1, 7])),
    )
    active = data.draw(arrays(bool, shape[1]).filter(np.any))
    budget = data.draw(st.sampled_from(values[1:]))
    shares = assessed(seen, active=active, budget=budget).shares
    assert shares.sum() == pytest.approx(1)
    assert shares.min() >= 0
    assert not shares[~active].any()
    total = money.fit(seen).model.forecast(shares * budget).total
    assert np.isfinite([total.low, total.high]).all()


def budgeted(conversions, spend, days=28):
    seen = flat(conversions, spend, days)
    return replace(seen, budgets=seen.spend.copy())


def test_a_row_at_seventeen_times_the_best_cost_is_cut_hard():
    amounts = advised(flat([1, 2, 5, 10, 17], [100] * 5, days=7)).amounts
    assert amounts[0] <= 30
    assert amounts[-1] == pytest.approx(150, abs=1)


def test_a_row_is_cut_gently_in_its_first_days():
    seen = budgeted([10, 10, 1], [100] * 3)
    seen.spend[:-1, 2] = seen.successes[:-1, 2] = seen.budgets[:-1, 2] = 0
    assert advised(seen).amounts[2] >= 70


def test_equal_rows_with_three_leads_a_day_between_them_are_not_starved():
    rng, budgets, leads = np.random.default_rng(0), [np.full(4, 50.0)] * 7, list(np.ones((7, 4)) * 0.75)
    for _ in range(30):
        seen = Observations(
            0 * np.array(leads), np.array(leads), np.array(budgets), budgets=np.array(budgets)
        )
        budgets.append(advised(seen, 200).amounts)
        leads.append(1.0 * rng.poisson(0.75 * (budgets[-1] / 50) ** 0.75))
    assert np.min(budgets) > 10


def test_with_a_value_a_row_gets_money_only_while_its_next_unit_pays():
    seen = budgeted([20, 4], [100, 100])
    advice = advised(seen, 400, value=15)
    assert advice.amounts[0] > 120
    assert advice.amounts[1] < 50
    assert advice.moves[1] == Move.UNPROFITABLE
    shares = allocate(
        seen.trials, seen.successes, spend=seen.spend, budgets=seen.budgets, budget=400, value=15
    )
    assert shares == pytest.approx(advice.amounts / 400)


def test_a_target_cuts_spend_until_the_average_meets_it():
    seen = budgeted([10, 8, 4], [100] * 3)
    outcome = money.fit(seen).model.expected(advised(seen, 300, target=0.09).amounts)
    assert outcome.spend.sum() < 270
    assert outcome.total.estimate / outcome.spend.sum() == pytest.approx(0.09, rel=0.02)
    assert advised(seen, 300, target=0.02).amounts.sum() == pytest.approx(300)


@pytest.mark.parametrize("best", [0.12, 1.0])
def test_a_plan_that_must_hold_spend_does_not_raise_the_bill(best):
    advice = advised(account([0.1, best, 0.1], demand=[30, 1000, 1000]), hold_spend=True)
    assert advice.spend <= 1.005 * advice.spend_now


def test_unspent_budget_is_not_handed_to_a_poor_row():
    assert advised(account([0.4, 0.4, 0.03], demand=[50, 50, 1000])).amounts[2] <= 100


def test_the_advised_amounts_gain_over_the_present_ones_beyond_doubt():
    seen = account([0.16, 0.1, 0.1, 0.04])
    model = money.fit(seen).model
    gain, sd = model.difference(advised(seen).amounts, model.level)
    assert gain > 1.3 * sd > 0


def test_bounds_and_locks_are_kept():
    bounds = {"lowest": np.array([0, 90, 80.0]), "highest": np.array([np.inf, 90, np.inf])}
    assert advised(account([0.2, 0.1, 0.02]), **bounds).amounts == pytest.approx([130, 90, 80], abs=0.1)


def test_a_row_that_was_just_changed_rests_unless_the_evidence_is_strong():
    def moved(conversions, changed):
        seen = budgeted([10, conversions], [100, 100])
        seen.budgets[-2] *= 1.2 if changed else 1
        return 100 - advised(seen).amounts[1]

    assert moved(8.7, changed=True) == 0 < moved(8.7, changed=False)
    assert moved(3, changed=True) > 30


def test_somebody_who_edits_once_a_week_takes_larger_steps():
    seen = budgeted([10, 8], [100, 100])
    assert advised(seen, edit_every=7).amounts[0] > advised(seen).amounts[0] > 100


def test_a_row_that_runs_on_weekdays_alone_keeps_its_budget_on_monday():
    seen = flat([5, 5], [100, 100], days=28)
    seen.spend[np.arange(28) % 7 >= 5, 1] = seen.successes[np.arange(28) % 7 >= 5, 1] = 0
    assert advised(seen).amounts == pytest.approx([100, 100])
    monday, saturday = (money.fit(seen.during(slice(days))).model for days in (28, 26))
    assert monday.forecast(monday.level).spend[1] > 90
    assert saturday.forecast(saturday.level).spend[1] == 0


@pytest.mark.parametrize("seed", range(8))
def test_a_tiny_change_in_the_results_never_transforms_the_plan(seed):
    rng = np.random.default_rng(seed)
    rates, demand = rng.lognormal(-2.5, 0.5, 6), rng.choice([80, 1000, 1000], 6)
    seen = account(rates, demand=demand, periods=int(rng.integers(3, 40)), seed=seed)
    seen = [seen, replace(seen, budgets=None), replace(seen, budgets=None, spend=seen.budgets)][seed % 3]
    before = advised(seen, 600).amounts
    for name in ("spend", "successes") * 3:
        table = getattr(seen, name).copy()
        table[rng.integers(len(table)), rng.integers(6)] *= 1.01
        assert np.abs(advised(replace(seen, **{name: table}), 600).amounts - before).sum() < 0.01 * 600
