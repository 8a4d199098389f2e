from datetime import date
from decimal import Decimal

import pytest

from app.planner.settings import check_settings, suggest_settings
from app.readers import read
from app.records.ads import Level
from app.records.errors import Refusal
from app.records.outcomes import Adjustment
from app.records.results import Period, Results
from app.records.settings import Bound, Cadence, Goal, Limit, TrackingMark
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
    assert settings.max_change is None


def test_results_that_fit_no_goal_are_refused():
    with pytest.raises(Refusal, match="only spend"):
        suggested(("A", days(0), {"spend": 5}))


def test_no_results_still_give_sound_settings():
    check_settings(suggest_settings(Results.empty(), "EUR"))


@pytest.mark.parametrize(("last", "least", "most"), [(398.7, 400, 400), (612, 420, 470), (90, 400, 400)])
def test_the_budget_is_the_steady_level_and_never_one_days(last, least, most):
    days_before = [
        row for day in range(9) for row in daily("A", [day], spend=390 + day % 2 * 20, conversions=3)
    ]
    assert least <= suggested(*days_before, *daily("A", [9], spend=last, conversions=1)).budget <= most


def test_a_platforms_export_is_planned_between_its_budgets_and_keeps_their_exact_sum():
    export = b"Day,Ad set name,Ad name,Amount spent (EUR),Purchases,Ad set budget\n" + b"".join(
        b"2026-03-0%d,%s,Video,40,2,%d\n" % (day, *row)
        for day in (1, 2)
        for row in [(b"Broad", 77), (b"Warm", 46)]
    )
    settings = suggest_settings(read(export).results, "EUR")
    assert (settings.level, settings.budget) == (Level.HOLDER, 123)


def test_a_home_made_sheet_is_planned_by_ad():
    sheet = b"date,ad,group,spend,conversions\n2026-03-01,A,Warm,10,1\n2026-03-01,B,Warm,10,2\n"
    assert suggest_settings(read(sheet).results, "EUR").level is Level.AD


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
        ({"adjustments": (Adjustment(Level.AD, "1", 0),)}, "adjustments"),
        ({"adjustments": (Adjustment(Level.AD, "1", float("nan")),)}, "adjustments"),
        ({"adjustments": (Adjustment(Level.AD, "", 0.5),)}, "adjustments"),
        ({"adjustments": (Adjustment(Level.AD, "1", 0.5),) * 2}, "adjustments"),
        (
            {"adjustments": (Adjustment(Level.AD, "1", 0.5),), "goal": Goal.CLICKS_PER_IMPRESSION},
            "adjustments",
        ),
        ({"tracking_marks": (TrackingMark(Level.AD, "", days(3, 1), True),)}, "tracking_marks"),
        ({"tracking_marks": (TrackingMark(Level.AD, "", Period(0, 10**9), True),)}, "tracking_marks"),
    ],
)
def test_unsound_settings_are_refused_at_their_field(changes, field):
    with pytest.raises(Refusal) as refusal:
        check_settings(money_settings(**changes))
    assert refusal.value.field == field
