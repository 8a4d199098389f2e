"""Small histories written out by hand, for tests that need no database."""

from datetime import date
from decimal import Decimal

import numpy as np

from app.planner.plans import make_plan
from app.records.ads import Ad
from app.records.results import METRICS, History, Period, Results
from app.records.settings import Goal, Method, Settings

FIRST_DAY = date(2026, 3, 2).toordinal()


def days(first, last=None):
    """Day 0 is Monday 2 March 2026."""
    return Period(FIRST_DAY + first, FIRST_DAY + (first if last is None else last))


def daily(ad, numbers, **metrics):
    """The same result on each of these days."""
    return [(ad, days(number), metrics) for number in numbers]


def results_of(*rows, ads=()):
    """Each row is an ad or its name, a period, and a dict of metrics. `ads` have no rows."""
    rows = [(Ad(ad) if isinstance(ad, str) else ad, period, metrics) for ad, period, metrics in rows]
    all_ads = tuple(dict.fromkeys([*(row[0] for row in rows), *ads]))
    periods = tuple(sorted({row[1] for row in rows}))
    values = [[metrics.get(metric, np.nan) for metric in METRICS] for _, _, metrics in rows]
    return Results(
        all_ads,
        periods,
        np.array([all_ads.index(row[0]) for row in rows], np.int64),
        np.array([periods.index(row[1]) for row in rows], np.int64),
        np.array(values, float).reshape(-1, len(METRICS)),
    )


def steady(conversions, length=14, spend=100):
    """Rows for ads that each spend the same, and convert as given, every day."""
    return [
        row
        for ad, each in conversions.items()
        for row in daily(ad, range(length), spend=spend, conversions=each)
    ]


def money_settings(budget=300, **changes):
    """With the classic method, whose answers can be worked out by hand."""
    usual = {"goal": Goal.CONVERSIONS_PER_SPEND, "currency": "EUR", "method": Method.THOMPSON}
    return Settings(budget=Decimal(budget), **usual | changes)


def plan_of(rows, previous=None, ads=(), **settings):
    return make_plan(History(results_of(*rows, ads=ads)), money_settings(**settings), previous)


def by_name(plan, field):
    return {row.name: getattr(row, field) for row in plan.rows}
