"""Advice on accounts that went wrong before, through the command and the use cases."""

import csv
import io
from dataclasses import replace
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path

import pytest
from click.testing import CliRunner

from app.cli import main
from app.features.campaigns.service.settings import update_campaign
from app.records.ads import Ad, Level
from app.records.messages import code_of
from app.records.plans import Alert, Label
from app.records.settings import Bound, Limit, Method
from app.store.database import db
from app.store.plans import latest_plan
from app.wording import worded
from tests import histories
from tests.campaigns import AUTHOR
from tests.histories import by_name, steady

FAULTS = Path(__file__).parent.parent / "faults"


class Printed:
    """What `apportion plan` printed."""

    def __init__(self, *arguments, text=None):
        arguments = [str(FAULTS / each) if each.endswith(".csv") else each for each in arguments]
        result = CliRunner().invoke(main, ["plan", *arguments, *["-"] * bool(text)], input=text)
        assert result.exit_code == 0, result.output
        self.rows = {row["ad"]: row for row in csv.DictReader(io.StringIO(result.stdout))}
        self.amounts = {name: float(row["amount"]) for name, row in self.rows.items()}
        self.now = {name: float(row["now"]) for name, row in self.rows.items()}
        self.notes = result.stderr


def plan_of(rows, budget, **settings):
    return worded(histories.plan_of(rows, budget=budget, method=Method.ADAPTIVE, **settings))


def test_a_cut_into_what_a_row_spends_is_not_called_spare_budget():
    plan = Printed("plan_spare.csv")
    assert plan.amounts["Generic"] < 100
    assert "no conversions" in plan.rows["Generic"]["reason"]
    assert not any("spare" in row["reason"] or "not spend" in row["reason"] for row in plan.rows.values())


def test_a_platforms_campaign_that_differs_from_the_others_is_no_typo():
    assert "typo" not in Printed("plan_typo.csv").notes


def test_a_slip_in_the_first_period_of_a_home_made_sheet_is_still_asked_about():
    text = "ad,impressions,clicks\nA,9000,90\nB,9000,95\nC,9000,85\nD,9000,900\n"
    assert "Check D" in Printed(text=text).notes


def test_budgets_that_already_run_on_cents_keep_running():
    assert min(Printed("plan_small_budgets.csv").amounts.values()) >= 0.45


def test_no_amount_is_below_the_platforms_minimum():
    elm = Printed("plan_platform_minimum.csv").rows["Elm"]
    assert float(elm["amount"]) in (0, 100)
    assert "lowest daily budget of ₹100" in elm["reason"]


def test_a_shortfall_that_deepens_over_the_last_days_is_not_acted_on_silently():
    plan = Printed("plan_lag.csv")
    assert plan.amounts["Sofas"] >= 200 or "Sofas look like conversions that are reported late" in plan.notes


def test_the_alert_names_the_minimum_that_gave_way_and_not_the_lock_that_held():
    limits = Limit(Level.AD, "3", Bound.LOCK, Decimal(45)), Limit(Level.AD, "2", Bound.MIN, Decimal(370))
    plan = plan_of(steady({Ad(name, id=at): 5 for at, name in enumerate("ABC", 1)}), 400, limits=limits)
    assert by_name(plan, "amount") == {"A": 0, "B": 355, "C": 45}
    assert "the minimum of €370 for B" in plan.problem and "lock" not in plan.problem


@pytest.mark.parametrize("method", [Method.ADAPTIVE, Method.THOMPSON])
def test_the_change_cap_holds_for_a_row_with_a_sliver_of_the_budget(method):
    rows = steady({"A": 50, "B": 45}, 28, spend=494) + steady({"Small": 0}, 28, spend=12)
    plan = histories.plan_of(rows, budget=1000, method=method, max_change=0.2)
    assert all(abs(row.change) <= row.now / 5 for row in plan.rows)


def test_a_row_that_gets_more_is_never_flagged_as_off_target():
    plan = plan_of(steady({"A": 5, "B": 4}), 300, target=Decimal(10))
    assert [(row.label, row.misses_target) for row in plan.rows] == [(Label.SCALE, False)] * 2
    assert all("miss your target" in row.notes for row in plan.rows)


def test_edits_are_round_and_come_in_order_of_worth():
    rows = [
        *steady({"Best": 30}, spend=312),
        *steady({"Good": 12}, spend=208),
        *steady({"Poor": 2}, spend=187),
        *steady({"Awful": 0}, spend=93),
    ]
    plan = plan_of(rows, 800)
    worths = [row.worth for row in plan.changes]
    assert len(worths) > 1 and worths == sorted(worths, reverse=True) and plan.worth > 10
    assert sum(plan.amounts.values()) == 800
    assert all(amount % 1 == 0 for amount in plan.amounts.values())
    assert sum(row.amount % 5 != 0 for row in plan.changes if row.amount >= 100) <= 1


def test_a_plan_states_its_gain_over_changing_nothing():
    plan = plan_of(steady({"A": 12, "B": 2}), 200)
    unchanged = plan_of(steady({"A": 12, "B": 2}), 200, min_change=Decimal(500))
    assert plan.gain.low < plan.gain.estimate < plan.gain.high
    assert plan.gain.estimate == pytest.approx(plan.forecast.estimate - unchanged.forecast.estimate, abs=0.01)
    assert plan.outlook.startswith(f"Against changing nothing, expect +{plan.gain.estimate:.1f}".rstrip("0."))
    assert (unchanged.outlook, unchanged.worth) == ("", 0)


def a_year_with_a_sale():
    """It ends on Thursday 26 November 2026. A year before, the next two days sold eight times as much."""
    days = [date(2026, 11, 26) - timedelta(age) for age in range(400)]
    sale = {date(2025, 11, 28), date(2025, 11, 29)}
    lines = (
        f"{day},{ad},{200 if day in sale else 100},{80 if day in sale else 10}" for day in days for ad in "AB"
    )
    return "\n".join(["date,ad,spend,conversions", *lines])


def test_an_event_without_a_lift_takes_it_from_the_same_days_a_year_ago():
    plan = Printed("--budget", "200", "--event", "2026-11-27..2026-11-28", text=a_year_with_a_sale())
    assert sum(plan.amounts.values()) == 200 * 4  # between twice the spend and eight times the conversions


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--event", "2026-03-14"], "needs a lift"),
        (["--event", "2026-03-14..2026-03-10=2"], "before"),
        (["--event", "7=2"], "is not a date"),
        (["--event", "2026-03-14=50"], "from 0.1 to 10"),
        (["--event", "2026-03-14=big"], "not a number"),
        (["--value", "0"], "more than zero"),
        (["--value", "5", "--goal", "clicks_per_impression"], "counted against spend"),
    ],
)
def test_an_event_or_a_value_that_cannot_be_used_is_refused(options, cause):
    result = CliRunner().invoke(main, ["plan", str(FAULTS / "plan_spare.csv"), *options])
    assert result.exit_code and cause in result.output


def test_a_target_that_is_older_than_the_choice_is_asked_about_until_it_is_answered(campaign):
    campaign.settings = replace(campaign.settings, target=Decimal(10))
    db.session.commit()

    def is_asked(changes):
        update_campaign(campaign, AUTHOR, changes)
        return Alert.ASK_TARGET in map(code_of, latest_plan(campaign).plan.alerts)

    assert is_asked({"target": Decimal(11)})
    assert sum(latest_plan(campaign).plan.amounts.values()) == 300
    assert not is_asked({"target_moves_money": False})
    assert not is_asked({"target": Decimal(12)}) and campaign.settings.target_moves_money is False


def test_a_new_target_moves_money_without_a_question(campaign):
    update_campaign(campaign, AUTHOR, {"target": Decimal(10)})
    assert campaign.settings.target_moves_money
