"""Invented campaigns of any size, for timing."""

from dataclasses import replace
from datetime import date, timedelta

import numpy as np

from app.records.ads import Ad
from app.records.results import Period, Results

SIZES = ((5, 14), (50, 90), (500, 365))  # ads × days: small, usual, and ten times the ads for a year
LAST_DAY = date(2026, 12, 31)
SPEND_PER_AD = 30


def shop_results(ads: int, days: int, seed: int = 0) -> Results:
    """Every metric for every ad on every day. Ads come five to a group, on two channels."""
    rng = np.random.default_rng([seed, ads, days])
    shape = (days, ads)
    spend = (SPEND_PER_AD * rng.lognormal(0, 0.5, shape)).round(2)
    impressions = rng.poisson(spend * 100 * rng.lognormal(0, 0.25, ads))
    clicks = rng.binomial(impressions, 0.012 * rng.lognormal(0, 0.3, ads) * rng.lognormal(0, 0.15, shape))
    conversions = rng.binomial(clicks, 0.03 * rng.lognormal(0, 0.25, ads))
    revenue = (conversions * 60 * rng.lognormal(0, 0.5, shape)).round(2)
    period_index, ad_index = np.indices(shape).reshape(2, -1)
    return Results(
        ads=tuple(map(_ad, range(ads))),
        periods=tuple(Period.of_days(LAST_DAY - timedelta(age)) for age in reversed(range(days))),
        ad_index=ad_index,
        period_index=period_index,
        values=np.stack([impressions, clicks, conversions, spend, revenue], axis=-1).reshape(-1, 5),
    )


def replaced_weekly(results: Results) -> Results:
    """The same rows, with a new ad in each one's place every week, on any day. Their groups last."""
    places = len(results.ads)
    weeks = (results.period_index + results.ad_index % 7) // 7
    used, ad_index = np.unique(weeks * places + results.ad_index, return_inverse=True)
    ads = (replace(results.ads[n % places], name=f"Ad {n + 1}", ad_id=str(10**17 + n)) for n in used.tolist())
    return replace(results, ads=tuple(ads), ad_index=ad_index)


def _ad(number: int) -> Ad:
    group = number // 5
    channel = ("Meta", "Google")[group % 2]
    return Ad(f"Ad {number + 1}", channel, f"{channel} sales", f"Group {group + 1}", str(10**17 + number))
