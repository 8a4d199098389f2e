from dataclasses import astuple
from datetime import date

import numpy as np
import pytest

from app.planner.projection import pacing_on
from app.records.ads import Ad
from app.records.reports import PaceStatus
from app.records.results import History
from app.records.settings import Monthly
from tests.histories import daily, days, money_settings, results_of

MONTHLY = money_settings(3100, monthly=Monthly())


def pacing(amounts, settings=MONTHLY, first=-1, on=date(2026, 3, 15)):
    """A day for each amount, from 1 March."""
    rows = [("A", days(first + at), {"spend": spend, "conversions": 1}) for at, spend in enumerate(amounts)]
    return pacing_on(on.toordinal(), History(results_of(*rows)), settings)


@pytest.mark.parametrize(
    ("spend", "status"), [(100, PaceStatus.ON_PACE), (140, PaceStatus.OVER), (60, PaceStatus.UNDER)]
)
def test_the_month_ends_where_the_present_rate_leads(spend, status):
    found, totals = pacing([spend] * 10)
    assert (found.status, found.spent, found.due, found.days_left) == (status, 10 * spend, 1000, 21)
    assert found.projected.estimate == pytest.approx(31 * spend)
    assert astuple(totals[9].projected) == (totals[9].spent,) * 3
    assert {each.spent for each in totals[10:]} == {None}


def test_a_daily_budget_is_paced_over_the_month():
    assert pacing([100] * 10, money_settings(200))[0].budget == 6200


def test_a_total_is_paced_over_its_own_dates():
    dates = {"start_date": date(2026, 3, 6), "end_date": date(2026, 4, 4)}
    found, _ = pacing([100] * 10, money_settings(3000, budget_is_total=True, **dates))
    assert (found.spent, found.due, found.status) == (500, 500, PaceStatus.ON_PACE)


def test_a_month_that_is_over_ends_where_it_ended():
    found, _ = pacing([90] * 40)
    assert (found.days_left, found.spent, found.projected.low, found.projected.high) == (0, 2790, 2790, 2790)


def test_quiet_weekends_do_not_read_as_underspend():
    amounts = [20 if days(at).start.weekday() > 4 else 100 for at in range(-29, 7)]
    found, _ = pacing(amounts, money_settings(2380, monthly=Monthly()), first=-29)
    assert (found.status, found.due) == (PaceStatus.ON_PACE, found.spent)
    assert found.projected.estimate == pytest.approx(2380)


def test_the_range_holds_the_end_about_four_times_in_five():
    rng, held = np.random.default_rng(0), []
    for gone in rng.integers(1, 30, 150):
        amounts = 100 * np.exp(rng.normal(0, 0.04, 91).cumsum() + rng.normal(0, 0.2, 91))
        end = pacing(amounts[: 60 + gone], first=-61)[0].projected
        held.append(end.low <= amounts[60:].sum() <= end.high)
    assert 0.72 <= np.mean(held) <= 0.9


@pytest.mark.parametrize(
    ("length", "last_spend", "end"), [(12, 100, 6200), (30, 100, 6200), (30, 0, 3500), (50, 100, 3000)]
)
def test_a_silent_account_counts_to_the_end_of_its_month_unless_it_had_stopped(length, last_spend, end):
    rows = daily(Ad("A", "Google"), range(-1, length - 1), spend=100, conversions=1)
    rows += daily(Ad("B", "Meta"), range(-1, 3), spend=100, conversions=1)
    rows += daily(Ad("B", "Meta"), [3], spend=last_spend, conversions=0)
    found, _ = pacing_on(days(length - 1).first, History(results_of(*rows)), MONTHLY)
    assert found.projected.estimate == pytest.approx(end)
