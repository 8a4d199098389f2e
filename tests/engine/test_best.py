"""The chance of being best, against closed forms and scipy.stats."""

import numpy as np
import pytest
from scipy import special, stats

from app.engine.numerics import beta_chance_of_best, log_beta, normal_chance_of_best

PROMISED = 1e-4


def by_quantiles(distributions, points=1500):
    """Sum each ad's mass between everyone's quantiles, times the others' distribution functions there."""
    levels = special.expit(np.linspace(-15, 15, points))
    edges = np.unique([each.ppf(levels) for each in distributions])
    below = np.array([each.cdf(edges) for each in distributions])
    middles = (below[:, 1:] + below[:, :-1]) / 2
    return [np.diff(below[ad]) @ np.delete(middles, ad, 0).prod(0) for ad in range(len(below))]


def chances(alpha, beta, among=True):
    return beta_chance_of_best(np.array(alpha, float), np.array(beta, float), among)


def test_the_first_articles_example_has_its_exact_limit():
    assert chances([11, 21], [991, 981])[1] == pytest.approx(0.96570, abs=1e-5)


@pytest.mark.parametrize("alpha", [[1, 2, 3], [0.01, 0.02, 0.5], [0.01, 1e9], [1e9, 3e9, 1], range(1, 400)])
def test_power_distributions_win_in_proportion_to_their_powers(alpha):
    alpha = np.array(alpha, float)
    assert chances(alpha, np.ones(len(alpha))) == pytest.approx(alpha / alpha.sum(), abs=PROMISED)


@pytest.mark.parametrize("trials", [(0, 0), (0, 1e9), (10, 1000), (1e9, 3e9), (1e14, 3e14)])
def test_without_successes_the_ad_with_fewer_trials_is_ahead(trials):
    first, second = np.add(trials, 1)
    assert chances([1, 1], [first, second])[0] == pytest.approx(second / (first + second), abs=PROMISED)


@pytest.mark.parametrize(("alpha", "beta"), [(1e7, 1e9), (9e8, 1e8), (0.01, 0.01), (0.5, 3), (1e15, 3e15)])
def test_an_ad_beats_a_flat_prior_as_often_as_its_mean(alpha, beta):
    assert chances([alpha, 1], [beta, 1])[0] == pytest.approx(alpha / (alpha + beta), abs=PROMISED)


def test_many_equal_ads_tie_exactly():
    assert set(chances(np.full(1000, 31), np.full(1000, 970))) == {chances([31] * 1000, [970] * 1000)[0]}


def test_one_sure_ad_against_a_thousand_unsure_ones():
    expected = stats.beta(3, 200).cdf(0.05) ** 1000
    assert chances([5e7] + [3] * 1000, [9.5e8] + [200] * 1000)[0] == pytest.approx(expected, abs=PROMISED)


@pytest.mark.parametrize("seed", range(24))
def test_close_rates_on_very_unequal_trials_match_scipy(seed):
    rng = np.random.default_rng(seed)
    trials = (10 ** rng.uniform(*np.sort(rng.uniform(0, 9, 2)), rng.integers(2, 6))).astype(int)
    successes = rng.binomial(trials, rng.choice([1e-6, 1e-4, 0.01, 0.3, 0.9]))
    alpha, beta = successes + rng.choice([0.1, 0.5, 1, 20]), trials - successes + rng.choice([0.5, 1, 20])
    expected = by_quantiles([stats.beta(a, b) for a, b in zip(alpha, beta, strict=True)], points=800)
    assert chances(alpha, beta) == pytest.approx(expected, abs=PROMISED)


def test_leading_axes_are_separate_campaigns():
    rng = np.random.default_rng(0)
    alpha = 10 ** rng.uniform(0, 6, (40, 30, 3))
    beta, among = (
        alpha * 50 * (1 + rng.normal(0, 0.2, alpha.shape) / alpha**0.5),
        rng.random(alpha.shape) < 0.8,
    )
    among[..., 0] = True
    together = beta_chance_of_best(alpha, beta, among)
    for run in [(0, 0), (17, 4), (39, 29)]:
        kept = among[run]
        assert together[run][kept] == pytest.approx(chances(alpha[run][kept], beta[run][kept]), abs=1e-5)
    assert not together[~among].any()


@pytest.mark.parametrize("sd", [(1, 1), (1e-6, 2), (0, 0.5), (30, 0.01)])
def test_two_normals_follow_their_difference(sd):
    expected = stats.norm.cdf(0.4 / np.hypot(*sd))
    assert normal_chance_of_best(np.array([-7.0, -7.4]), np.array(sd))[0] == pytest.approx(
        expected, abs=PROMISED
    )


def test_many_normals_match_scipy():
    rng = np.random.default_rng(1)
    mean, sd = rng.normal(0, 0.1, 12), 10 ** rng.uniform(-4, 0, 12)
    expected = by_quantiles([stats.norm(m, s) for m, s in zip(mean, sd, strict=True)])
    assert normal_chance_of_best(mean, sd) == pytest.approx(expected, abs=PROMISED)


def test_certain_and_equal_normals_tie():
    assert list(normal_chance_of_best(np.array([5.0, 5.0, 4.0]), np.zeros(3))) == [0.5, 0.5, 0]


def test_the_log_beta_function_keeps_its_decimals():
    a, b = np.array([0.01, 1, 29, 31, 500]), np.array([0.5, 1, 40, 2, 1e4])
    assert log_beta(a, b) == pytest.approx(special.betaln(a, b), abs=1e-6)
    assert log_beta(np.array(2.0), np.array(1e14)) == pytest.approx(-2 * np.log(1e14), abs=1e-6)
