"""Results that are legal but absurd still give records that can be stored and read again."""

from datetime import date
from decimal import Decimal
from random import Random

import msgspec
import pytest

from app.features.reports.figures import make_report
from app.planner.plans import make_plan
from app.planner.verdicts import judge
from app.records.ads import Ad, Level
from app.records.results import METRICS, History
from app.records.settings import Aim, Bound, Cadence, Goal, Limit, Method, Settings
from tests.histories import days, plan_of, results_of, steady

FIGURES = [0, 0.01, 1, 100, 1e12, float("nan")]
DECADE = 3650


def absurd_history(random):
    ads = [Ad(f"Ad {at}", group=random.choice("ab"), id=at) for at in range(random.choice([1, 2, 5]))]
    numbers = random.choice([[0], [0, 1, 2], [-DECADE, 0], [-2 * DECADE, -DECADE, 0, 1]])
    figures = {metric: random.sample(FIGURES, random.choice([1, 2])) for metric in METRICS}
    rows = [
        (ad, days(number), {metric: random.choice(figures[metric]) for metric in METRICS})
        for number in numbers
        for ad in ads
    ]
    return History(results_of(*rows))


def survives_storing(record):
    """JSON has no NaN or infinity, so one of those would come back as an error."""
    return msgspec.json.decode(msgspec.json.encode(record), type=type(record)) == record


@pytest.mark.parametrize("method", Method)
@pytest.mark.parametrize("goal", Goal)
def test_absurd_results_give_a_plan_a_verdict_and_a_report(goal, method):
    for aim in Aim:
        random = Random(f"{goal} {method} {aim}")
        history, budget = absurd_history(random), Decimal(random.choice([1, 300, 10**12]))
        level, cap = random.choice(list(Level)), random.choice([None, 0.3])
        settings = Settings(goal, budget, level=level, aim=aim, method=method, max_change=cap)
        plan = make_plan(history, settings)
        assert plan.problem or sum(row.amount for row in plan.rows) == budget
        for record in (plan, judge(history, settings, plan), make_report(history, settings, plan)):
            assert survives_storing(record)


def test_a_last_week_that_is_cut_short_still_has_something_to_split():
    last_day = date.fromordinal(days(14).first)
    plan = plan_of(
        steady({"A": 9, "B": 3}, spend=0),
        budget="0.03",
        cadence=Cadence.WEEK,
        end_date=last_day,
        ads=[Ad("New")],
    )
    assert plan.budget == sum(row.amount for row in plan.rows) == Decimal("0.01")


@pytest.mark.parametrize("bounds", [[Bound.LOCK], [Bound.MAX, Bound.MIN]])
def test_limits_that_leave_every_row_nothing_go_with_a_value_that_leaves_money_unspent(bounds):
    limits = tuple(Limit(Level.AD, "", bound, Decimal(0)) for bound in bounds)
    plan = plan_of(steady({"A": 9, "B": 3}), method=Method.ADAPTIVE, value=Decimal(1), limits=limits)
    assert [row.amount for row in plan.rows] == [0, 0]
    assert survives_storing(plan)
