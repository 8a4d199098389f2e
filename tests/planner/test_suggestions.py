from datetime import date
from decimal import Decimal

import pytest

from app.planner.checking import check_settings
from app.planner.suggestions import DEFAULT_MAX_CHANGE, suggest_settings
from app.records.ads import Level
from app.records.errors import Refusal
from app.records.results import Period, Results
from app.records.settings import Bound, Cadence, Goal, Limit
from tests.histories import daily, days, money_settings, results_of


def suggested(*rows):
    settings = suggest_settings(results_of(*rows), "EUR")
    check_settings(settings)
    return settings


@pytest.mark.parametrize(
    ("metrics", "goal"),
    [
        (
            {"impressions": 900, "clicks": 9, "conversions": 1, "spend": 5, "revenue": 9},
            Goal.CONVERSIONS_PER_SPEND,
        ),
        ({"impressions": 900, "clicks": 9, "conversions": 0, "spend": 5}, Goal.CLICKS_PER_SPEND),
        ({"impressions": 900, "conversions": 1, "spend": 0}, Goal.CONVERSIONS_PER_IMPRESSION),
        ({"spend": 5, "revenue": 9}, Goal.REVENUE_PER_SPEND),
        ({"clicks": 9, "conversions": 1}, Goal.CONVERSIONS_PER_CLICK),
        ({"impressions": 900, "clicks": 0}, Goal.CLICKS_PER_IMPRESSION),
    ],
)
def test_the_goal_is_the_nearest_to_money_that_has_something_to_go_on(metrics, goal):
    settings = suggested(("A", days(0), metrics))
    assert settings.goal is goal
    assert settings.max_change == (DEFAULT_MAX_CHANGE if goal.is_money else None)


def test_results_that_fit_no_goal_are_refused():
    with pytest.raises(Refusal, match="only spend"):
        suggested(("A", days(0), {"spend": 5}))


def test_no_results_still_give_sound_settings():
    check_settings(suggest_settings(Results.empty(), "EUR"))


@pytest.mark.parametrize(("last", "budget"), [(398.7, 400), (612, 610), (90, 400)])
def test_the_budget_is_the_latest_days_unless_that_looks_cut_short(last, budget):
    rows = daily("A", range(9), spend=400, conversions=3) + daily("A", [9], spend=last, conversions=1)
    assert suggested(*rows).budget == budget


@pytest.mark.parametrize(
    ("period", "cadence", "budget"),
    [
        (days(0, 6), Cadence.WEEK, 700),
        (days(0, 27), Cadence.DAY, 25),
        (Period.numbered(1), Cadence.NUMBER, 700),
    ],
)
def test_the_cadence_follows_the_results(period, cadence, budget):
    settings = suggested(("A", period, {"spend": 700, "conversions": 3}))
    assert (settings.cadence, settings.budget) == (cadence, budget)


@pytest.mark.parametrize(
    ("changes", "field"),
    [
        ({"budget": 0}, "budget"),
        ({"budget": "NaN"}, "budget"),
        ({"budget": "1e30"}, "budget"),
        ({"budget": "10.005"}, "budget"),
        ({"budget": "10.5", "currency": "JPY"}, "budget"),
        ({"budget": "10.5", "goal": Goal.CLICKS_PER_IMPRESSION}, "budget"),
        ({"currency": "EURO"}, "currency"),
        ({"budget_is_total": True}, "end_date"),
        ({"cadence": Cadence.NUMBER, "end_date": date(2026, 1, 1)}, "end_date"),
        ({"start_date": date(2026, 1, 2), "end_date": date(2026, 1, 1)}, "end_date"),
        ({"prior": (0, 1)}, "prior"),
        ({"cutoff": 0}, "cutoff"),
        ({"cut_level": float("nan")}, "cut_level"),
        ({"max_change": 30.0}, "max_change"),
        ({"min_amount": Decimal(-1)}, "min_amount"),
        ({"min_change": Decimal("0.001")}, "min_change"),
        ({"target": Decimal(0)}, "target"),
        ({"target": Decimal(5), "goal": Goal.CLICKS_PER_IMPRESSION}, "target"),
        ({"limits": (Limit(Level.AD, "", Bound.MAX, Decimal(40), is_share=True),)}, "limits"),
        ({"limits": (Limit(Level.AD, "1", Bound.MAX, Decimal(40)),) * 2}, "limits"),
    ],
)
def test_unsound_settings_are_refused_at_their_field(changes, field):
    with pytest.raises(Refusal) as refusal:
        check_settings(money_settings(**changes))
    assert refusal.value.field == field
