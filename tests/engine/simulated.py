"""Seeded campaigns with known rates, for the adaptive method's tests."""

from dataclasses import replace

import numpy as np

from app.engine import assess
from app.engine.observations import Choice, Observations


def clicked(rates, periods=28, trials=2e4, noise=0.0, seed=0):
    """`rates` and `trials` are given for all ads, for each ad, or as periods × ads."""
    rng = np.random.default_rng(seed)
    rates, trials = _tables(periods, rates, trials)
    luck = rng.lognormal(-(noise**2) / 2, noise, rates.shape)
    return Observations(trials, rng.binomial(trials.astype(int), rates * luck) * 1.0)


def shop(clicks_per_spend, closing, periods=28, spend=100.0, elasticity=1.0, seed=0):
    """Money buys impressions, one in a hundred of which is clicked."""
    rng = np.random.default_rng(seed)
    appeal, closing, spend = _tables(periods, clicks_per_spend, closing, spend)
    impressions = rng.poisson(
        1e4 * appeal * (spend / 100) ** elasticity * rng.lognormal(0, 0.08, spend.shape)
    )
    clicks = rng.binomial(impressions, 0.01)
    return Observations(impressions * 1.0, rng.binomial(clicks, closing) * 1.0, spend, clicks * 1.0)


def account(rates, budgets=100.0, demand=1e9, elasticity=0.9, periods=28, seed=0):
    """Rows that spend about the lesser of budget and demand. `rates` are conversions per spend, at 100."""
    rates, budgets, demand = _tables(periods, rates, budgets, demand)
    pacing, market = np.random.default_rng([seed, 1]).lognormal(0, 0.1, (2, *rates.shape))
    spend = np.minimum(budgets * pacing, demand * market)
    return replace(shop(10 * rates, 0.1, periods, spend, elasticity, seed), budgets=budgets)


def with_revenue(seen, values, seed=0):
    revenue = np.random.default_rng(seed).gamma(2 * seen.successes, 0.5) * values
    return replace(seen, successes=revenue.round(2), is_revenue=True, orders=seen.successes)


def assessed(observations, **choice):
    everyone = np.ones(observations.successes.shape[1], bool)
    return assess(observations, Choice(**{"active": everyone, **choice}))


def rates_of(assessment):
    return assessment.belief.rates(np.zeros(len(assessment.shares))).estimate


def _tables(periods, *values):
    shape = np.broadcast_shapes(*map(np.shape, values))
    return (np.broadcast_to(each, (periods, *shape)[-2:]) * 1.0 for each in values)
