from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from app.engine import comparison
from app.engine.comparison import estimate_gain
from app.engine.observations import Observations
from app.engine.verdict import can_judge, judge, seek, sequential_test
from benchmarks.verdict_runs import RATE, World, bandit, even, play


def observed(trials, successes, **more):
    return Observations(np.array(trials, float), np.array(successes, float), **more)


def everyone(observations):
    return np.ones(observations.trials.shape[-1], bool)


def winner(observations):
    test = sequential_test(observations, everyone(observations))
    return test.leader.item() if test.decided else None


def judged(observations, margin=0.05):
    return judge(observations, everyone(observations), margin)


def campaign(world, split=even, seed=0):
    played = play(world, split, 1, looking=False, seed=seed)
    return Observations(played.trials[0], played.successes[0])


@pytest.mark.parametrize("split", [even, bandit])
@pytest.mark.parametrize(("ads", "runs"), [(2, 600), (5, 100), (20, 25)])
def test_equal_ads_rarely_get_a_winner_where_chi_squared_mostly_finds_one(ads, runs, split):
    played = play(World((RATE,) * ads, 2000, noise=0.2), split, runs)
    assert (played.day > 0).mean() <= 0.05
    assert (played.chi_squared_day > 0).mean() > 0.7


def test_a_real_lead_is_found_and_the_right_ad_is_named():
    played = play(World((RATE, RATE * 1.3, RATE), 2000), even, 60)
    assert (played.day > 0).all()
    assert (played.winner == 1).all()
    assert np.median(played.day) < 20


def test_a_good_week_does_not_crown_the_ad_that_held_the_budget():
    trials = [[90_000, 10_000]] * 7 + [[10_000, 90_000]] * 7
    successes = [[900, 100]] * 7 + [[300, 2700]] * 7
    found = judged(observed(trials, successes))
    assert not found.test.decided
    assert found.risk.p_best == pytest.approx([0.5, 0.5], abs=0.03)


def test_the_better_ad_wins_even_where_the_totals_favour_the_other():
    trials = [[90_000, 10_000]] * 7 + [[10_000, 90_000]] * 7
    successes = [[1350, 100]] * 7 + [[450, 2700]] * 7
    assert winner(observed(trials, successes)) == 0


def test_one_freak_day_crowns_nobody():
    assert winner(observed([[10_000] * 2] * 14, [[200, 200]] * 13 + [[200, 2000]])) is None


def test_one_day_names_only_an_overwhelming_lead():
    assert winner(observed([[100_000] * 2], [[1000, 1300]])) is None
    assert winner(observed([[100_000] * 2], [[1000, 6000]])) == 1


def test_a_period_of_many_days_has_less_noise_than_one_day():
    totals = observed([[100_000] * 2], [[1000, 1400]])
    assert winner(totals) is None
    assert winner(replace(totals, lengths=np.array([30.0]))) == 1


def test_late_conversions_on_a_few_cents_crown_nobody():
    spend = np.array([[500, 0.01]] * 3)
    found = judged(observed(np.zeros((3, 2)), [[20, 1]] * 3, spend=spend))
    assert not found.test.decided
    assert found.risk.p_best[1] < 0.7


def test_ads_that_never_met_cannot_be_judged():
    apart = observed([[9000, 0]] * 5 + [[0, 9000]] * 5, [[90, 0]] * 5 + [[0, 900]] * 5)
    assert not can_judge(apart, everyone(apart))
    assert winner(apart) is None


def test_an_ad_that_led_for_long_but_has_been_overtaken_is_no_winner():
    tired = observed([[10_000] * 2] * 134, [[300, 200]] * 120 + [[150, 200]] * 14)
    test = sequential_test(tired, everyone(tired))
    assert test.beats_all
    assert test.overtakers.tolist() == [False, True]
    assert not test.decided


def test_one_huge_order_crowns_nobody():
    revenue = np.array([[300, 280], [250, 310], [330, 20_000], [290, 300]], float)
    shop = observed(np.zeros((4, 2)), revenue, spend=np.full((4, 2), 100.0), is_revenue=True)
    assert winner(shop) is None
    assert winner(replace(shop, orders=np.full((4, 2), 5.0))) is None


@pytest.mark.parametrize("noise", [0.1, 0.3])
@pytest.mark.parametrize("shares", [(1, 1, 1), (2.7, 0.2, 0.1)])
def test_the_daily_noise_is_measured_however_the_budget_is_split(noise, shares):
    world = World((RATE,) * 3, 200_000, noise, days=200)
    results = campaign(world, lambda *_: np.array([shares]) / 3)
    measured = sequential_test(results, everyone(results)).fitted.noise_variance.item() ** 0.5
    assert measured == pytest.approx(noise, rel=0.15)


def test_the_stakes_match_random_draws_from_the_same_beliefs():
    results = campaign(World((0.02, 0.022, 0.018, 0.023), 1500, days=6))
    found = judged(results, margin=0.1)
    belief, rng = comparison.Rates(found.test.fitted), np.random.default_rng(0)
    spread = rng.choice(len(belief.probabilities), 100_000, p=belief.probabilities)
    errors = rng.normal(size=(len(spread), 4)) * np.sqrt(belief.variances[spread])
    draws = np.exp(belief.means[spread] + errors @ belief.rotation.T)
    of_best = draws / draws.max(1, keepdims=True)
    assert found.risk.p_best == pytest.approx((of_best == 1).mean(0), abs=0.01)
    assert found.risk.p_close == pytest.approx((of_best >= 0.9).mean(0), abs=0.01)
    assert found.risk.loss == pytest.approx(1 - of_best.mean(0), abs=0.003)
    remaining = np.quantile(1 / of_best[:, found.test.leader.item()] - 1, 0.95)
    assert found.risk.value_remaining == pytest.approx(remaining, abs=0.005)


def test_leaving_small_ads_untied_hardly_changes_the_estimates(monkeypatch):
    results = campaign(World((RATE,) * 40, 500, spread=0.3, days=20))
    exact = judged(results).estimates
    monkeypatch.setattr(comparison, "MOST_CORRELATED_ADS", 20)
    rough = judged(results).estimates
    assert rough.estimate == pytest.approx(exact.estimate, rel=0.03)
    assert rough.high == pytest.approx(exact.high, rel=0.03)


def test_the_wait_is_about_how_long_the_verdict_then_takes():
    played = play(World((RATE,) * 3, 1000, spread=0.3, days=150), even, 100)
    open_runs = np.flatnonzero((played.day == 0) | (played.day > 15))
    so_far = (Observations(played.trials[run, :15], played.successes[run, :15]) for run in open_runs)
    said = [judged(results).periods_needed.at_this_split or np.inf for results in so_far]
    took = np.where(played.day > 0, played.day - 15, np.inf)[open_runs]
    assert 0.5 < np.median(said) / np.median(took) < 2


def test_a_starved_rival_means_a_long_wait_that_another_split_would_shorten():
    wait = judged(observed([[2000, 2000]] + [[3990, 10]] * 8, [[60, 40]] + [[120, 0]] * 8)).periods_needed
    assert wait.at_best_split < 30
    assert wait.at_this_split is None or wait.at_this_split > 5 * wait.at_best_split


def test_the_order_of_the_ads_and_the_unit_of_money_do_not_matter():
    counted = campaign(World((RATE,) * 6, 800, spread=0.3, days=12), bandit)
    euros = observed(counted.trials, counted.successes * 40, spend=counted.trials / 50, is_revenue=True)
    order = [3, 0, 5, 1, 4, 2]
    cents = observed(
        euros.trials[:, order],
        euros.successes[:, order] * 100,
        spend=euros.spend[:, order] * 100,
        is_revenue=True,
    )
    first, second = judged(euros), judged(cents)
    assert second.risk.p_best == pytest.approx(first.risk.p_best[order], abs=1e-6)
    assert second.estimates.low == pytest.approx(first.estimates.low[order])
    assert second.periods_needed == first.periods_needed
    active = everyone(euros)
    assert seek(second.test, active) == pytest.approx(seek(first.test, active)[order])
    assert estimate_gain(cents, active).low == pytest.approx(100 * estimate_gain(euros, active).low)


@st.composite
def any_results(draw):
    shape = draw(st.integers(1, 5)), draw(st.integers(1, 4))
    cells = arrays(
        float, shape, elements=st.sampled_from([0, 0, 0.01, 1, 3, 50, 1e4, 1e12]), fill=st.nothing()
    )
    spend = draw(st.none() | cells)
    return Observations(draw(cells), draw(cells), spend, is_revenue=spend is not None and draw(st.booleans()))


@pytest.mark.filterwarnings("error")
@settings(max_examples=300, derandomize=True, deadline=None)
@given(any_results())
def test_any_results_give_finite_answers(results):
    active = everyone(results)
    shares = seek(sequential_test(results, active), active)
    assert shares.min() >= 0
    assert shares.sum() == pytest.approx(1)
    if can_judge(results, active):
        found, gain = judged(results), estimate_gain(results, active)
        assert found.risk.p_best.sum() == pytest.approx(1)
        assert np.isfinite([*found.risk.loss, *found.risk.p_close, *found.estimates.high]).all()
        assert (found.estimates.low > 0).all()
        assert gain.low <= gain.estimate <= gain.high


def test_revenue_without_orders_is_not_trusted_before_its_scatter_is_known():
    rng, named = np.random.default_rng(0), 0
    for _ in range(100):
        revenue = (rng.lognormal(4, 1.2, (12, 2, 6)) * rng.integers(0, 2, (12, 2, 6))).sum(-1)
        spend = np.full((12, 2), 100.0)
        looks = (
            observed(spend[:day], revenue[:day], spend=spend[:day], is_revenue=True) for day in range(1, 13)
        )
        named += any(winner(look) is not None for look in looks)
    assert named <= 5
    assert winner(observed(spend, revenue / 10 + [500, 100], spend=spend, is_revenue=True)) == 0


def test_the_bar_rises_when_a_campaign_has_been_looked_at_for_months():
    def allowed(periods):
        observations = observed([[1000, 1000]] * periods, [[10, 12]] * periods)
        return sequential_test(observations, everyone(observations)).alpha().item()

    assert allowed(10) == allowed(45) == pytest.approx(4 * allowed(180))
