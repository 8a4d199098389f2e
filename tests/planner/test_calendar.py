from datetime import date

from app.planner.calendar import another_to_enter, gaps, overdue, period_to_enter
from app.records.results import Period
from app.records.settings import Cadence

TODAY = date(2026, 12, 31)


def december(first, last=None):
    return Period.of_days(date(2026, 12, first), last and date(2026, 12, last))


def test_a_new_campaign_asks_for_the_period_that_has_just_ended():
    assert period_to_enter([], Cadence.DAY, TODAY) == december(30)
    assert period_to_enter([], Cadence.WEEK, TODAY) == december(24, 30)
    assert period_to_enter([], Cadence.NUMBER, TODAY) == Period.numbered(1)


def test_the_period_to_enter_follows_the_latest_but_is_never_in_the_future():
    assert period_to_enter([december(1, 20), december(5)], Cadence.DAY, TODAY) == december(21)
    assert period_to_enter([december(31)], Cadence.DAY, TODAY) == december(31)
    assert period_to_enter([Period.numbered(4)], Cadence.NUMBER, TODAY) == Period.numbered(5)


def test_another_day_is_the_next_empty_one_that_is_over_or_else_an_earlier_one():
    def after(saved, *others):
        return another_to_enter(saved, [saved, *others], TODAY)

    assert after(december(20), december(21, 24), december(30)) == december(25)
    assert after(december(30)) == december(29)
    assert after(december(29), december(30), december(28)) == december(27)
    assert after(december(24, 30)) == december(17, 23)
    assert after(Period.numbered(1), Period.numbered(2)) == Period.numbered(3)


def test_results_are_missing_only_for_periods_that_are_over():
    assert overdue(december(31), TODAY) is None
    assert overdue(december(28), TODAY) == december(28, 30)
    assert overdue(december(25, 31), TODAY) is None
    assert overdue(december(21, 27), TODAY) == december(21, 27)
    assert overdue(Period.numbered(2), TODAY) is None


def test_a_day_inside_a_stored_range_is_no_gap():
    assert gaps([december(1, 7), december(3), december(8), december(11)]) == [december(9, 10)]
