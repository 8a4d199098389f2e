import numpy as np
import pytest

from app.engine.observations import Observations
from app.planner.creatives import declines, standings

DAYS = np.arange(28.0)


def compared(spend, conversions, holders=None, active=None):
    spend, conversions = np.array(spend, float), np.array(conversions, float)
    ads = spend.shape[1]
    return standings(
        Observations(np.zeros_like(spend), conversions, spend),
        np.array(holders or [0] * ads),
        np.array(active or [True] * ads, bool),
    )


def test_an_ad_is_judged_against_those_that_share_its_budget():
    found = compared([[100] * 4] * 14, [[10, 4, 4, 4]] * 14, holders=[0, 0, 1, 1])
    assert found.should_pause.tolist() == [False, True, False, False]


def test_no_ad_is_paused_in_favour_of_one_that_has_stopped():
    assert not compared([[100] * 2] * 14, [[10, 4]] * 14, active=[False, True]).should_pause.any()


def test_an_ad_that_ran_only_on_bad_days_is_not_blamed_for_them():
    assert not compared([[100, 0]] * 7 + [[100, 100]] * 7, [[30, 0]] * 7 + [[5, 5]] * 7).should_pause.any()


def test_a_starved_ad_is_untried_not_bad():
    found = compared([[100, 1, 0]] * 14, [[5, 0, 0]] * 14)
    assert found.is_untried.tolist() == [False, True, True]
    assert not found.should_pause.any()


@pytest.mark.parametrize("conversions", [0.3, 3, 300])
def test_equal_ads_are_seldom_paused(conversions):
    rng = np.random.default_rng(0)
    won = rng.poisson(conversions * rng.lognormal(0, 0.2, (28, 1000)))
    assert (
        compared(np.full(won.shape, 100), won, holders=list(np.arange(1000) // 4)).should_pause.mean() < 0.03
    )


@pytest.mark.parametrize(("decline", "found"), [(0, 0), (0.025, 1)])
def test_a_falling_rate_is_measured_and_a_steady_one_left_alone(decline, found):
    rng = np.random.default_rng(0)
    clicks = rng.poisson(100 * np.exp(-decline * DAYS[:, None]) * rng.lognormal(0, 0.15, (28, 500)))
    measured = declines(np.full(clicks.shape, 10_000.0), clicks, DAYS)
    assert (measured > 0).mean() == pytest.approx(found, abs=0.02)
    assert np.median(measured) == pytest.approx(decline, abs=0.002)
