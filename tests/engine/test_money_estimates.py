"""What the method for money makes of results: rates, curves, ceilings and broken tracking."""

from dataclasses import replace

import numpy as np
import pytest

from app.engine import money, predict
from app.engine.assessment import Learned
from app.engine.observations import Mark, Observations
from tests.engine.simulated import account, assessed, shop, with_revenue

REPORTED = 1 - 0.6 ** np.arange(1, 29)  # by age
REVENUE_AS_TOLD = [{}, {"orders": None}, {"orders": None, "is_revenue": False}]


def varied_spend(rows, periods=28):
    return np.random.default_rng(1).lognormal(np.log(100), 0.7, (periods, rows))


def late(seen):
    return replace(seen, successes=(seen.successes * REPORTED[::-1, None]).round())


def rates_of(seen):
    model = money.fit(seen).model
    return model.rates(model.anchor).estimate


def miscounted(seen, cells, factor):
    successes = seen.successes.copy()
    successes[cells] *= factor
    return replace(seen, successes=successes)


def test_each_rows_rate_is_found():
    seen = shop([1, 1.5, 1], 0.05)
    assert rates_of(seen) == pytest.approx([0.05, 0.075, 0.05], rel=0.2)
    assert money.fit(seen).learned == Learned()


def test_cheap_clicks_that_convert_worse_do_not_look_better():
    appeal = np.geomspace(0.5, 2, 8)
    rates = rates_of(shop(appeal, 0.04 * appeal**-1.5))
    assert rates[:3].min() > rates[-3:].max()


@pytest.mark.parametrize("clicks", [[1, 1, np.nan], [1, 0, 1]])
def test_a_row_without_clicks_is_judged_on_its_conversions(clicks):
    seen = shop([1, 1, 1], [0.05, 0.1, 0.05])
    assert rates_of(replace(seen, clicks=seen.clicks * clicks)) == pytest.approx([0.05, 0.1, 0.05], rel=0.2)


def test_a_few_unknown_clicks_change_little():
    seen = shop([1, 1.2, 1], 0.02)
    clicks = seen.clicks.copy()
    clicks[-2:, 1] = np.nan
    assert rates_of(replace(seen, clicks=clicks)) == pytest.approx(rates_of(seen), rel=0.05)


def test_fractional_conversions_count_as_they_are():
    seen = shop([1, 1.5, 1], 0.1)
    assert rates_of(replace(seen, successes=seen.successes * 0.37)) == pytest.approx(
        [0.037, 0.0555, 0.037], rel=0.2
    )


def test_conversions_on_no_spend_go_to_the_spend_before():
    spend = np.array([[50.0, 50], [50, 50], [50, 0]])
    on_time, after = (np.array([[5.0, 5], [5, 5 + now], [5, 4 - now]]) for now in (4, 0))
    assert rates_of(Observations(spend, after, spend)) == pytest.approx(
        rates_of(Observations(spend, on_time, spend))
    )


@pytest.mark.parametrize("told", REVENUE_AS_TOLD)
def test_one_huge_order_crowns_nobody(told):
    seen = with_revenue(shop([1, 1, 1], [0.05, 0.03, 0.03]), 50)
    seen.successes[-3, 1] += 20_000
    chances = assessed(replace(seen, **told)).p_best
    assert chances[0] > 4 * chances[1]


@pytest.mark.parametrize("told", REVENUE_AS_TOLD)
def test_larger_orders_count(told):
    seen = with_revenue(shop([1, 1, 1], [0.04, 0.03, 0.04]), [50, 150, 50])
    assert rates_of(replace(seen, **told)) == pytest.approx([2, 4.5, 2], rel=0.3)


def test_each_row_has_its_own_curve():
    elasticity = np.array([0.5, 0.75, 0.95])
    fit = money.fit(shop([1, 1, 1], 0.1, spend=varied_spend(3, 120), elasticity=elasticity))
    assert fit.model.elasticity(fit.model.anchor) == pytest.approx(elasticity, abs=0.12)
    assert fit.learned.doubling_gain == pytest.approx(0.6, abs=0.12)


@pytest.mark.parametrize("elasticity", [0.5, 0.9])
def test_changes_of_budget_show_a_curve_in_the_conversions_alone(elasticity):
    seen = shop([1.2, 1, 1], 0.5, spend=varied_spend(3, 56), elasticity=elasticity)
    model = money.fit(replace(seen, trials=0 * seen.trials, clicks=None, budgets=seen.spend)).model
    assert model.elasticity(model.anchor) == pytest.approx([elasticity] * 3, abs=0.08)


def test_a_sudden_fall_is_mostly_followed_within_two_weeks_and_called_a_trend():
    closing = np.full((56, 4), 0.3)
    closing[-14:, 0] = 0.12
    seen = shop([1] * 4, closing)
    assert rates_of(seen) == pytest.approx([0.12, 0.3, 0.3, 0.3], abs=0.08)
    assert np.sign(money.fit(seen).trend).tolist() == [-1, 0, 0, 0]


def test_late_conversions_do_not_count_against_a_new_row():
    spend = np.full((28, 3), 1000.0)
    spend[:-3, 2] = 0
    assert rates_of(late(shop([1, 1, 1], [0.05, 0.05, 0.07], spend=spend))) == pytest.approx(
        [0.05, 0.05, 0.07], rel=0.2
    )


@pytest.mark.parametrize("seed", range(3))
def test_returns_that_fall_as_spend_grows_are_not_taken_for_late_conversions(seed):
    growth = np.concatenate([np.ones(50), np.geomspace(1, 10, 10)])
    seen = shop([1] * 4, 0.1, 60, 300 * growth[:, None], elasticity=0.5, seed=seed)
    forecast = money.fit(seen).model.forecast(seen.spend[-1], spent=True)
    assert forecast.total.estimate == pytest.approx(4 * 10 * (3000 / 100) ** 0.5, rel=0.25)


def test_an_account_whose_rate_swings_from_week_to_week_gets_wider_ranges():
    def width(weekly_sd):
        closing = 0.1 * np.random.default_rng(0).lognormal(0, weekly_sd, (20, 1)).repeat(7, 0)
        seen = shop([1] * 4, closing, 140, 500)
        total = money.fit(seen).model.forecast(seen.spend[0], 7, spent=True).total
        return np.log(total.high / total.low)

    assert width(0.35) > 2 * width(0.02)


def test_the_delay_is_learned_from_restatements():
    arrivals = np.random.default_rng(0).poisson(20 * np.diff(REPORTED, prepend=0), (10, 28))
    reports = [
        [age, 300, day[age], age + 1, 300, day[age + 1]] for day in arrivals.cumsum(1) for age in range(6)
    ]
    typo = [[0, 300, 900, 1, 300, 9]]
    learned = money.fit(replace(late(shop([1, 1, 1], 0.07)), restatements=np.array(reports + typo))).learned
    assert learned.incomplete_periods in (3, 4)
    assert learned.incomplete_share == pytest.approx(
        1 - REPORTED[: learned.incomplete_periods].mean(), abs=0.06
    )


def test_a_day_that_was_merely_unfinished_is_no_delay():
    reports = np.array([[0, 120, 8, 1, 300, 20.0]] * 15)
    seen = shop([1, 1, 1], 0.07, spend=[[100] * 3] * 27 + [[60] * 3])
    assert money.fit(replace(seen, restatements=reports)).learned == Learned()


def test_a_row_that_leaves_budget_unspent_is_held_at_its_ceiling():
    model = money.fit(account([0.1] * 3, demand=[60, 1000, 1000])).model
    assert model.held.tolist() == [True, False, False]
    assert model.expected(2 * model.level).spend[0] == pytest.approx(60, rel=0.12)
    assert model.expected(model.level).spend == pytest.approx([60, 100, 100], rel=0.12)


def test_quiet_weekends_are_no_ceiling_on_weekdays():
    demand = np.where(np.arange(28)[:, None] % 7 >= 5, 30.0, 1000) * np.ones(3)
    model = money.fit(account([0.1] * 3, demand=demand)).model
    assert not model.held.any()
    assert model.expected(model.level).spend == pytest.approx([80] * 3, rel=0.1)


def test_each_row_has_its_own_ceiling_at_the_weekend():
    demand = np.where(np.arange(26)[:, None] % 7 >= 5, [20.0, 20, 1000], 1000)
    model = money.fit(account([0.1] * 3, demand=demand, periods=26)).model
    assert model.forecast(model.level).spend == pytest.approx([20, 20, 100], rel=0.15)
    first, _, third = model.marginal_returns(model.level) / model.slope(model.level)
    assert first < 0.85 * third


@pytest.mark.parametrize(("before", "after", "is_held"), [(1000, 50, True), (50, 1000, False)])
def test_a_change_in_demand_is_noticed_within_days(before, after, is_held):
    demand = np.full((40, 3), 1000.0)
    demand[:, 0] = [before] * 36 + [after] * 4
    assert money.fit(account([0.1] * 3, demand=demand, periods=40)).model.held[0] == is_held


def test_lost_impression_share_shows_demand_without_budgets():
    seen = replace(account([0.1] * 3), budgets=None, lost_share=np.tile([0, 0.25, 0.6], (28, 1)))
    model = money.fit(seen).model
    assert model.expected(np.full(3, 160.0)).spend == pytest.approx([100, 133, 155], rel=0.1)


def test_the_level_is_the_budget_or_else_a_weeks_spend_on_the_days_that_ran():
    seen = account([0.1] * 3)
    seen.spend[-1, 2] = seen.successes[-1, 2] = 0
    seen = replace(seen, budgets=seen.budgets * [1, np.nan, np.nan])
    expected = [100, seen.spend[-7:, 1].mean(), seen.spend[-7:-1, 2].mean()]
    assert money.levels(seen) == pytest.approx(expected, rel=0.05)
    assert money.fit(seen).model.level == pytest.approx(money.levels(seen))
    assert money.levels(replace(seen, levels=np.array([np.nan, 70, np.nan])))[:2].tolist() == [100, 70]


def test_an_on_and_off_row_and_a_new_one_have_the_level_of_the_days_that_they_ran():
    spend = np.array([[100.0, 60, 0], [90, 0, 0]] * 3 + [[100, 0, 50], [90, 60, 70]])
    assert money.levels(Observations(0 * spend, spend / 10, spend))[1:] == pytest.approx([60, 60], rel=0.02)


def test_in_a_split_test_the_level_is_the_last_periods():
    spend = np.array([[100.0, 100]] * 5 + [[120, 80], [140, 60]])
    seen = Observations(0 * spend, spend / 10, spend, split_test=True)
    assert money.levels(seen) == pytest.approx([140, 60])


@pytest.mark.parametrize("factor", [100, 0])
@pytest.mark.parametrize("cells", [np.s_[20:26, 1], np.s_[-3:, 1], np.s_[20:26, :]])
def test_days_of_broken_tracking_are_set_aside(cells, factor):
    sound = account([0.1, 0.1, 0.12], periods=40)
    broken = miscounted(sound, cells, factor)
    expected = np.zeros((40, 3))
    expected[cells] = 1 if factor else -1
    assert money.fit(broken).set_aside.tolist() == expected.tolist()
    assert rates_of(broken) == pytest.approx(rates_of(sound), rel=0.12)


def test_a_row_that_overcounts_from_its_first_day_is_judged_by_the_others():
    seen = account([0.03] * 4, budgets=np.where(np.arange(28)[:, None] < 24, [100, 100, 100, 0], 100))
    assert money.fit(miscounted(seen, np.s_[:, 3], 100)).set_aside[-4:, 3].tolist() == [1] * 4


def test_a_silence_that_lasts_is_believed():
    seen = miscounted(account([0.1] * 3, periods=56), np.s_[-20:, 0], 0)
    assert not money.fit(seen).set_aside.any()
    assert rates_of(seen)[0] < 0.02


@pytest.mark.parametrize("rate", [0.002, 0.02, 2])
def test_sound_tracking_raises_no_alarm(rate):
    assert not money.fit(account([rate] * 10, periods=200)).set_aside.any()


def test_the_users_marks_overrule_the_guard():
    seen = miscounted(miscounted(account([0.1] * 2), np.s_[10, 0], 50), np.s_[12, 1], 2.5)
    marks = np.zeros((28, 2), int)
    marks[10, 0], marks[12, 1] = Mark.SOUND, Mark.BROKEN
    assert np.argwhere(money.fit(seen).set_aside).tolist() == [[10, 0]]
    assert np.argwhere(money.fit(replace(seen, marks=marks)).set_aside == 1).tolist() == [[12, 1]]


def test_a_forecast_far_beyond_what_was_seen_is_wider():
    model = money.fit(account([0.5] * 4)).model
    near, far = (model.forecast(model.level * times).total for times in (1, 20))
    assert far.high / far.low > 2 * near.high / near.low
    assert far.low >= near.low
    assert far.estimate < 15 * near.estimate


def test_a_weeks_ranges_hold_about_four_times_in_five():
    held = []
    for seed in range(12):
        seen = account(np.geomspace(0.02, 0.3, 10), periods=49, seed=seed)
        week = money.fit(seen.during(slice(42))).model.forecast(seen.spend[42:].mean(0), 7, spent=True).rows
        counted = seen.successes[42:].sum(0)
        held.append((week.low <= counted) & (counted <= week.high))
    assert 0.75 < np.mean(held) < 0.95


def test_the_difference_between_two_splits_has_a_range():
    model = money.fit(account([0.12, 0.06])).model
    same, better = model.level, np.array([130.0, 70])
    mean, sd = model.difference(better, same)
    assert mean == pytest.approx(model.expected(better).total.estimate - model.expected(same).total.estimate)
    assert 0 < sd < mean * 2
    assert model.difference(np.tile(better, (7, 1)), same) == pytest.approx((7 * mean, 7 * sd))
    assert model.difference(same, same) == (0, 0)


def on_sale(days, announced):
    """Demand, budgets and spend triple on these of 40 days, and half as many more visitors buy."""
    lifts = np.ones(40)
    lifts[days] = 3
    seen = account([0.1] * 4, demand=[60, 1000, 1000, 1000], periods=40)
    scaled = {name: getattr(seen, name) * lifts[:, None] for name in ("trials", "spend", "clicks", "budgets")}
    successes = seen.successes * np.where(lifts > 1, 4.5, 1)[:, None]
    return replace(seen, **scaled, successes=successes, lifts=lifts if announced else None)


def test_forecasts_and_ceilings_follow_an_announced_sale_and_return_afterwards():
    model = money.fit(on_sale(slice(35, 40), announced=True)).model
    usual, sale = model.expected(np.full(4, 100.0)), model.lifted(3).expected(np.full(4, 300.0))
    assert [usual.spend[0], sale.spend[0]] == pytest.approx([60, 180], rel=0.12)
    assert [usual.total.estimate, sale.total.estimate] == pytest.approx([36, 36 * 4.5], rel=0.12)


def test_a_sale_that_nobody_announced_lifts_ceilings_and_rates_in_two_days():
    fit = money.fit(on_sale(slice(38, 40), announced=False))
    sale = fit.model.expected(np.full(4, 300.0))
    assert not fit.set_aside.any()
    assert sale.spend[0] == pytest.approx(180, rel=0.1)
    assert sale.total.estimate > 1.1 * 36 * 3


def test_rows_that_all_leap_together_are_not_overcounting():
    assert not money.fit(miscounted(account([0.2] * 4, periods=40), np.s_[-4:], 8)).set_aside.any()


def test_a_newcomer_that_is_merely_cheap_is_not_overcounting():
    seen = account([0.03, 0.03, 0.03, 2], budgets=np.where(np.arange(28)[:, None] < 22, [100] * 3 + [0], 100))
    assert not money.fit(seen).set_aside.any()


def test_one_low_day_is_no_ceiling():
    seen = account([0.1] * 3)
    seen.spend[-1, 0] *= 0.55
    assert not money.fit(seen).model.held.any()


def test_loose_pacing_is_seldom_taken_for_a_ceiling():
    budgets, held = np.full((28, 5), 100.0), []
    for spend in 0.85 * budgets * np.random.default_rng(0).lognormal(-0.06, 0.35, (10, 28, 5)):
        held.append(money.fit(Observations(0 * spend, spend / 10, spend, budgets=budgets)).model.held)
    assert np.mean(held) < 0.1


def test_a_correction_is_not_taken_for_late_conversions():
    spend = np.full((7, 4), 50.0)
    typed = Observations(0 * spend, spend * [0.4, 0.36, 0.3, 0.24], spend, reported_ages=np.zeros(7))
    corrected = replace(
        typed,
        reported_ages=np.array([0, 0, 0, 3.0, 0, 0, 0]),
        restatements=np.array([[0, 200, 47, 3, 200, 65.0]]),
    )
    assert rates_of(corrected) == pytest.approx(rates_of(typed), rel=0.005)


def test_an_earlier_stage_carries_the_evidence_for_a_sparse_outcome():
    seen = account([0.3, 0.1], periods=14)
    sales = np.zeros((14, 2))
    sales[[3, 9], [0, 1]] = 1
    rates = rates_of(replace(seen, successes=sales, clicks=None, earlier_stage=seen.successes))
    assert rates[0] > 1.5 * rates[1]
    assert rates.mean() == pytest.approx(2 / 2800, rel=0.4)


@pytest.mark.parametrize("leads", [np.nan, 0, 5])
def test_an_outcome_counts_though_its_earlier_stage_is_missing_or_fewer(leads):
    seen = Observations(np.zeros((1, 2)), np.array([[33.0, 0]]), np.array([[3400.0, 400]]))
    rates = rates_of(replace(seen, earlier_stage=np.array([[leads, 2]])))
    assert rates[0] == pytest.approx(33 / 3400, rel=0.6)


def test_leads_of_which_none_has_closed_yet_give_a_low_rate_and_not_zero():
    seen = account([0.3, 0.1], periods=14)
    rates = rates_of(replace(seen, successes=0 * seen.successes, clicks=None, earlier_stage=seen.successes))
    assert 0.1 / 2800 < rates.mean() < 1 / 2800


def test_rows_that_stopped_long_ago_change_nothing():
    seen = account([0.12, 0.06], periods=40)
    tables = {
        name: np.pad(getattr(seen, name), [(0, 0), (0, 1)])
        for name in ("trials", "successes", "spend", "clicks")
    }
    few = replace(seen, **tables, budgets=None)
    assert rates_of(few.of_ads(np.array([2] * 500 + [0, 1])))[-2:] == pytest.approx(rates_of(few)[:2])


def test_predict_gives_what_the_plans_model_forecasts():
    seen = account([0.12, 0.06])
    told = {"spend": seen.spend, "clicks": seen.clicks, "budgets": seen.budgets}
    week = predict(seen.trials, seen.successes, **told, next_spend=[[130, 70]] * 7)
    forecast = money.fit(seen).model.forecast(np.array([130.0, 70]), 7, spent=True)
    assert week == pytest.approx(forecast.rows.estimate)
    assert week == pytest.approx([106, 30], rel=0.2)
