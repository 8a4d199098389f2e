from dataclasses import replace
from datetime import date
from decimal import Decimal
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from app.planner.observing import observe
from app.planner.pacing import daily_spend, keep_past_months, pace_of
from app.planner.settings import check_settings
from app.records.ads import Ad
from app.records.errors import Refusal
from app.records.results import History, Period
from app.records.settings import Cadence, Event, MonthBudget, Monthly
from app.wording import words
from tests.histories import daily, days, money_settings, results_of

MARCH, APRIL = date(2026, 3, 1), date(2026, 4, 1)
MONTHLY = {"budget": 3100, "monthly": Monthly()}


def spent(amounts, ad="A", first=-1):
    """A day for each amount, from 1 March. None is a day without results."""
    return [
        (ad, days(first + at), {"spend": amount, "conversions": 5})
        for at, amount in enumerate(amounts)
        if amount is not None
    ]


def paced(rows, previous=None, **changes):
    results, settings = results_of(*rows), money_settings(**changes)
    before = previous and SimpleNamespace(budget=Decimal(previous), settings=settings)
    return pace_of(replace(observe(History(results), settings), previous=before), settings, days(0))


def test_a_month_spreads_what_is_left_over_the_days_left():
    found = paced(spent([80] * 11), **MONTHLY)
    assert found.budget == (3100 - 880) / Decimal(20)
    assert words(found.note) == "€2,220 of the month’s €3,100 is left for 20 days, to 31 Mar 2026."


@pytest.mark.parametrize(("since", "expected"), [(None, 100), (MARCH, 131), (APRIL, 100)])
def test_a_month_renews_with_or_without_what_the_last_one_left(since, expected):
    own = (MonthBudget(MARCH, Decimal(3410)),)
    assert paced(spent([80] * 31), budget=3000, monthly=Monthly(since, own)).budget == expected


def test_overspend_is_carried_over_too():
    assert paced(spent([130] * 31), budget=3100, monthly=Monthly(MARCH)).budget == Decimal("72.33")


def test_a_month_that_starts_late_gets_its_part():
    assert paced(spent([100] * 3, first=21), **MONTHLY).budget == 100


def test_a_month_does_not_dump_what_is_left_on_its_last_day():
    assert paced(spent([20] * 30), **MONTHLY).budget == 200


def test_a_month_that_is_used_up_says_so():
    found = paced(spent([310] * 10), **MONTHLY)
    assert found.budget == 0
    assert "used up" in words(found.problem)


def test_a_week_that_reaches_into_the_next_month_takes_from_both():
    months = Monthly(months=(MonthBudget(APRIL, Decimal(6000)),))
    assert paced(spent([100] * 28), budget=3100, monthly=months, cadence=Cadence.WEEK).budget == 300 + 4 * 200


def test_quiet_weekends_leave_one_steady_budget_that_ends_the_month_on_target():
    demand = [30 if days(at).start.weekday() > 4 else 1000 for at in range(-29, 30)]
    amounts, budgets = [min(100, most) for most in demand[:28]], [None]
    for most in demand[28:]:
        budgets.append(paced(spent(amounts, first=-29), budgets[-1], budget=2470, monthly=Monthly()).budget)
        amounts.append(min(float(budgets[-1]), most))
    assert sum(amounts[28:]) == pytest.approx(2470, rel=0.001)
    assert set(budgets[1:]) == {100}


def test_noise_alone_gives_a_nearly_flat_week():
    amounts = np.random.default_rng(0).lognormal(4, 0.2, 56)
    assert daily_spend(History(results_of(*spent(amounts))), money_settings()).weekdays == pytest.approx(
        1, abs=0.06
    )


@pytest.mark.parametrize(("were_set", "expected"), [(100, 100), (110, 110), (300, 125)])
def test_budgets_that_go_unspent_get_bounded_headroom(were_set, expected):
    results, settings = results_of(*spent([100] * 11)), money_settings(**MONTHLY)
    observed = observe(History(results), settings)
    observed = replace(
        observed, observations=replace(observed.observations, budgets=np.full((11, 1), were_set))
    )
    assert pace_of(observed, settings).budget == expected


def test_a_small_correction_waits_and_a_large_one_does_not():
    assert paced(spent([97] * 11), previous=100, **MONTHLY).budget == 100
    assert paced(spent([80] * 11), previous=100, **MONTHLY).budget == 111


def test_the_last_day_does_not_jump_for_a_trifle():
    assert paced(spent([99] * 30), previous=100, **MONTHLY).budget == 100


def test_a_steady_budget_never_exceeds_what_is_left():
    assert paced(spent([100.1] * 30), previous=100, **MONTHLY).budget == 97


@pytest.mark.parametrize(("gone", "expected"), [(0, 50), (1, 150)])
def test_heavier_days_get_more_and_the_others_less(gone, expected):
    sale = (Event(date(2026, 3, 23), date(2026, 3, 27), 3),)
    rows = spent([100] * 21 + [50] * gone)
    assert paced(rows, budget=3100, monthly=Monthly(), day_weights=sale).budget == expected


def test_heavier_days_raise_a_daily_budget_too():
    sale = (Event(date(2026, 3, 4), date(2026, 3, 4), 1.5),)
    assert paced(spent([100] * 3), budget=100, day_weights=sale).budget == 150


@pytest.mark.parametrize("kind", [{"budget": 1000, "budget_is_total": True}, {"budget": 100}])
def test_a_budget_that_starts_later_is_planned_from_its_start(kind):
    found = paced(spent([100] * 7), start_date=APRIL, end_date=date(2026, 4, 10), **kind)
    assert (found.period, found.budget) == (Period.of_days(APRIL), 100)


TEN_DAYS = {"budget_is_total": True, "start_date": MARCH, "end_date": date(2026, 3, 10)}
WITH_A_GAP = [100, 100, None, None, None, None, None, 100]


def test_a_gap_is_not_taken_for_no_spend():
    found = paced(spent(WITH_A_GAP), budget=1000, **TEN_DAYS)
    assert found.budget == 100
    assert words(found.alerts[0]).startswith(
        "Results are missing for 5 days (3–7 Mar), so pacing counts about €500"
    )


def test_a_gap_in_one_channel_counts_as_well():
    rows = spent(WITH_A_GAP, Ad("A", "Google")) + spent([100] * 8, Ad("B", "Meta"))
    assert paced(rows, budget=2000, **TEN_DAYS).budget == 200


def test_days_entered_as_zero_are_no_gap():
    found = paced(spent([amount or 0 for amount in WITH_A_GAP]), budget=1000, **TEN_DAYS)
    assert (found.budget, found.alerts) == (350, ())


def test_weekends_that_never_run_are_no_gap():
    weekdays = [at for at in range(19) if at % 7 < 5]
    found = paced(daily("A", weekdays, spend=100, conversions=1), **MONTHLY)
    assert found.alerts == ()


@pytest.mark.parametrize(("today", "kept"), [(date(2026, 5, 2), [MARCH, APRIL]), (date(2027, 1, 1), [MARCH])])
def test_a_new_usual_amount_leaves_past_months_as_they_were(today, kept):
    old = money_settings(3000, monthly=Monthly())
    new = keep_past_months(old, replace(old, budget=Decimal(5000)), [days(-1), days(56)], today)
    assert new.monthly.months == tuple(MonthBudget(month, 3000) for month in kept)


@pytest.mark.parametrize("since", [date(2026, 1, 1), MARCH])
@pytest.mark.parametrize(("gone", "expected"), [(5, 200), (6, 400)])
def test_weekends_that_already_spend_double_are_not_doubled_again_by_an_event(since, gone, expected):
    amounts = [400 if days(at).start.weekday() > 4 else 200 for at in range(-57, gone - 1)]
    weekends = (Event(since, date(2100, 1, 1), 2, (5, 6)),)
    assert (
        paced(spent(amounts, first=-57), budget=8000, monthly=Monthly(), day_weights=weekends).budget
        == expected
    )


@pytest.mark.parametrize(
    "changes",
    [
        {"monthly": Monthly(), "cadence": Cadence.NUMBER},
        {"monthly": Monthly(), "budget_is_total": True},
        {"monthly": Monthly(date(2026, 3, 2))},
        {"monthly": Monthly(months=(MonthBudget(MARCH, Decimal(1)),) * 2)},
        {"monthly": Monthly(months=(MonthBudget(MARCH, Decimal(-1)),))},
        {"day_weights": (Event(APRIL, MARCH, 2),)},
        {"day_weights": (Event(MARCH, APRIL, float("nan")),)},
    ],
)
def test_senseless_pacing_is_refused(changes):
    with pytest.raises(Refusal):
        check_settings(money_settings(**changes))


def test_a_form_that_lacks_a_past_months_amount_does_not_drop_it():
    old = money_settings(
        5000, monthly=Monthly(months=(MonthBudget(MARCH, 3000), MonthBudget(date(2026, 6, 1), 9)))
    )
    kept = partial(keep_past_months, old, periods=[days(-1), days(56)], today=date(2026, 5, 2))
    assert kept(replace(old, monthly=Monthly())).monthly.months == (MonthBudget(MARCH, 3000),)
    corrected = replace(old, monthly=Monthly(months=(MonthBudget(MARCH, 3500),)))
    assert kept(corrected) == corrected
