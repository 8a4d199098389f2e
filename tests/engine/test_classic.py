"""The split test, epsilon-greedy and the hybrid; their tests of significance; beliefs and curves."""

import numpy as np
import pytest
from scipy import stats

from app.engine import allocate, assess
from app.engine.classic import chi_squared, curves, pairwise_z
from app.engine.observations import Choice, Observations
from app.records.settings import Method

TRIALS, SUCCESSES = np.array([[1000.0, 3000, 0]]), np.array([[10.0, 60, 0]])
ALL = np.ones(3, bool)


def test_chi_squared_matches_the_first_articles_example():
    statistic, p_value = chi_squared(np.array([10, 20]), np.array([1000, 1000]))
    assert (round(float(statistic), 4), round(float(p_value), 4)) == (3.3841, 0.0658)


def test_chi_squared_matches_scipy_for_each_campaign_and_leaves_out_untried_ads():
    rng = np.random.default_rng(0)
    trials = rng.integers(200, 900, (6, 5)) * [1, 1, 0, 1, 1]
    successes = rng.binomial(trials, 0.1)
    tables = np.stack([successes, trials - successes], 1)[..., [0, 1, 3, 4]]
    wanted = [stats.chi2_contingency(table, correction=False).pvalue for table in tables]
    assert chi_squared(successes, trials).p_value == pytest.approx(wanted)


@pytest.mark.parametrize(("successes", "trials"), [([0, 0], [9, 5]), ([9, 5], [9, 5]), ([3, 0], [9, 0])])
def test_nothing_to_compare_is_not_significant(successes, trials):
    assert chi_squared(np.array(successes), np.array(trials)).p_value == 1
    assert (pairwise_z(np.array(successes), np.array(trials)).p_value == 1).all()


def test_a_z_test_of_two_ads_is_their_chi_squared_test():
    scores, p_values = pairwise_z(np.array([10, 20, 5]), np.array([1000, 1000, 70]))
    assert scores[1, 0] == -scores[0, 1] == pytest.approx(3.3841**0.5, abs=1e-4)
    assert p_values[0, 1] == pytest.approx(0.0658, abs=1e-4)


def test_the_split_test_is_even_until_it_is_significant():
    assert list(allocate([1000, 1000], [10, 20], method="split")) == [0.5, 0.5]
    assert list(allocate([1000, 1000], [10, 20], method="split", max_p=0.1)) == [0, 1]


def test_the_split_test_crowns_neither_the_biggest_spender_nor_one_lucky_click():
    assert list(allocate([90000, 2000, 20], [900, 60, 1], method="split")) == [0, 1, 0]


def test_an_even_split_stays_even():
    assert list(allocate([1000, 1000], [10, 200], method="even")) == [0.5, 0.5]


def test_epsilon_greedy_shares_its_greed_between_the_best_rates():
    shares = allocate([9000, 100, 200], [90, 2, 4], method="epsilon-greedy", epsilon=0.3)
    assert shares == pytest.approx([0.1, 0.45, 0.45])


def test_the_hybrid_is_the_bandit_among_the_ads_that_are_not_ruled_out():
    assert list(allocate([900, 900], [10, 14], method="hybrid")) == list(
        allocate([900, 900], [10, 14], method="thompson")
    )
    shares = allocate([1000] * 3, [10, 30, 25], method="hybrid")
    assert shares[0] == 0
    assert shares[1:] == pytest.approx(allocate([1000] * 2, [30, 25], method="thompson"), abs=1e-5)


@pytest.mark.parametrize("method", [method for method in Method if method is not Method.ADAPTIVE])
def test_every_method_reports_the_bandits_beliefs(method):
    assessment = assess(Observations(TRIALS, SUCCESSES), Choice(ALL, method=method))
    assert assessment.p_best == pytest.approx(allocate(TRIALS, SUCCESSES, method="thompson"))
    assert assessment.belief.expected(np.ones(3)) == pytest.approx([11 / 1002, 61 / 3002, 72 / 4004])


def test_beliefs_about_revenue_are_in_revenue_per_spend():
    orders = np.array([[400.0, 900]])
    observations = Observations(0 * orders, 50 * orders, np.full((1, 2), 1e4), is_revenue=True, orders=orders)
    belief = assess(observations, Choice(ALL[:2], method=Method.THOMPSON)).belief
    assert belief.expected(np.ones(2)) == pytest.approx([2, 4.5], rel=0.01)


def test_curves_are_beta_densities_and_flat_for_an_ad_without_results():
    rates, densities = curves(Observations(TRIALS, SUCCESSES), Choice(ALL))
    assert densities[0] == pytest.approx(stats.beta(11, 991).pdf(rates), rel=1e-5)
    assert not densities[2].any()


def test_curves_per_spend_show_both_a_narrow_and_a_wide_belief_whole():
    spend, conversions = np.array([[40, 2e6]]), np.array([[3, 1e5]])
    rates, densities = curves(Observations(0 * spend, conversions, spend), Choice(ALL[:2]))
    assert np.trapezoid(densities, rates) == pytest.approx([1, 1], abs=0.02)
    assert rates[densities[1].argmax()] == pytest.approx(0.05, rel=0.001)


def test_a_paused_ad_cannot_make_the_split_test_significant():
    shares = allocate([1000] * 3, [10, 12, 90], active=[1, 1, 0], method="split")
    assert list(shares) == [0.5, 0.5, 0]


def test_late_conversions_of_an_ad_without_any_spend_leave_it_untried():
    spend, impressions = [100, 100, 0], [0, 0, 0]
    shares = allocate(impressions, [9, 3, 5], spend=spend, method="thompson")
    assert shares == pytest.approx(allocate(impressions, [9, 3, 0], spend=spend, method="thompson"))
