"""Forecasts against draws from the belief that they describe."""

from dataclasses import replace

import numpy as np
import pytest

from app.engine.assessment import Belief

BELIEF = Belief(np.log([0.02, 0.05]), np.array([0.1, 0.2]), 100.0, np.array([1, 0.7]), 0.1, 0.15)
DRAWS = 100_000


def drawn(amounts):
    rng = np.random.default_rng(0)
    rate = rng.lognormal(BELIEF.log_rate, BELIEF.log_rate_sd, (DRAWS, 2))
    luck = rng.lognormal(-(0.1**2) / 2, 0.1, (DRAWS, 2)) * rng.lognormal(-(0.15**2) / 2, 0.15, (DRAWS, 1))
    return rng.poisson(rate * luck * 100 * (amounts / 100) ** BELIEF.elasticity)


@pytest.mark.parametrize("amount", [30, 1000, 1e9])
def test_ranges_hold_four_draws_in_five(amount):
    amounts = np.full(2, amount)
    said, each = BELIEF.forecast(amounts), drawn(amounts)
    for ranges, draws in ((said.rows, each), (said.total, each.sum(1))):
        assert ranges.estimate == pytest.approx(draws.mean(0), rel=0.01)
        assert np.array([ranges.low, ranges.high]) == pytest.approx(
            np.quantile(draws, [0.1, 0.9], 0), rel=0.03, abs=1
        )


def test_nothing_is_forecast_of_no_budget():
    said = BELIEF.forecast(np.zeros(2))
    for ranges in (said.rows, said.total):
        assert not np.any([ranges.estimate, ranges.low, ranges.high])


def test_revenue_is_forecast_in_lumps():
    revenue = replace(BELIEF, log_rate=BELIEF.log_rate + np.log(50), success_size=50.0)
    amounts = np.array([500.0, 500])
    assert revenue.forecast(amounts).rows.high == pytest.approx(50 * BELIEF.forecast(amounts).rows.high)


def test_the_rate_falls_as_a_saturating_ad_gets_more():
    assert BELIEF.rates(np.array([200.0, 200])).estimate == pytest.approx(
        BELIEF.expected(np.full(2, 100.0)) / 100 * [1, 2**-0.3]
    )
