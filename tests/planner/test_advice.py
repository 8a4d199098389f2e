"""Advice on accounts that went wrong before, through the command and the use cases."""

import csv
import io
from dataclasses import replace
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path

import pytest
from click.testing import CliRunner
from numpy.random import default_rng

from app.cli import main
from app.cli import plan as command
from app.cli.files import Files
from app.features.campaigns.service import create_campaign, update_campaign
from app.ingest.answers import ImportAnswers
from app.planner.plans import make_plan
from app.records.ads import Ad, Level
from app.records.messages import code_of
from app.records.plans import Label
from app.records.results import History
from app.records.settings import Bound, Event, Goal, Limit, Method, Settings
from app.store.database import db
from app.store.plans import latest_plan
from app.wording import worded
from tests import histories
from tests.campaigns import AUTHOR, day, enter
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
    plan = Printed("plan_platform_minimum.csv")
    elm = plan.rows["Elm"]
    assert not any("your limits" in row["reason"] for row in plan.rows.values())
    assert float(elm["amount"]) in (0, 100)
    assert "lowest daily budget of ₹100" in elm["reason"]


def test_a_shortfall_that_deepens_over_the_last_days_is_not_acted_on_silently():
    plan = Printed("plan_lag.csv")
    assert plan.amounts["Sofas"] >= 200 or "Sofas look like late reporting" in plan.notes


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


def test_the_gain_counts_small_cuts_that_only_a_limit_calls_for():
    limits = (Limit(Level.AD, "", Bound.MAX, Decimal(485)),)
    plan = plan_of(steady(dict.fromkeys("ABCD", 50), 3, spend=500), 2000, limits=limits)
    assert plan.gain.estimate < -1
    assert plan.spend_now - plan.spend == pytest.approx(60, abs=5)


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
        return "alert.ask_target" in map(code_of, latest_plan(campaign).plan.alerts)

    assert is_asked({"target": Decimal(11)})
    assert sum(latest_plan(campaign).plan.amounts.values()) == 300
    assert not is_asked({"target_moves_money": False})
    assert not is_asked({"target": Decimal(12)}) and campaign.settings.target_moves_money is False


def test_a_new_target_moves_money_without_a_question(campaign):
    update_campaign(campaign, AUTHOR, {"target": Decimal(10)})
    assert campaign.settings.target_moves_money


def sheet(rows):
    """CSV from (day, ad, spend, conversions), where day 0 is Monday 2 March 2026."""
    lines = (f"{date(2026, 3, 2) + timedelta(day)},{ad},{spend},{won}" for day, ad, spend, won in rows)
    return "\n".join(["date,ad,spend,conversions", *lines])


PEAK = ("peak_google.csv", "peak_meta.csv", "--goal", "revenue_per_spend")


def test_in_a_sale_that_nobody_announced_the_winners_keep_what_they_used_yesterday():
    plan = Printed(*PEAK, "--budget", "7250")
    assert plan.amounts["Search_Brand"] >= 323
    assert plan.amounts["PMax - Electronics (15% margin)"] >= 1485


def peak_plan(*events):
    results = Files([str(FAULTS / name) for name in PEAK[:2]], ImportAnswers(), {}).read().results
    settings = Settings(Goal.REVENUE_PER_SPEND, Decimal(2900), level=Level.HOLDER, day_weights=events)
    return worded(make_plan(History(results), replace(settings, target=Decimal(4), target_moves_money=True)))


def test_a_sale_day_is_forecast_as_one_and_the_day_after_as_a_usual_day():
    black_friday = date(2026, 11, 27)
    during = peak_plan(Event(black_friday, date(2026, 11, 30), 2.5))
    after = peak_plan(Event(black_friday, black_friday, 2.5))
    assert during.forecast.estimate / during.spend > 6 and during.spend > 6000
    assert not any("target" in alert for alert in during.alerts)
    assert "The event is over, so this plan is for usual demand again." in after.alerts
    assert 3.5 < after.forecast.estimate / after.spend < 5


@pytest.mark.parametrize("options", [[], ["--target", "60"]])
def test_budget_that_nobody_spends_neither_feeds_a_poor_row_nor_raises_the_bill(options):
    plan = Printed("shared_budgets.csv", *options)
    assert plan.amounts["Competitors"] <= 120
    assert not any(
        row["label"] == "Scale" and "miss your target" in row["reason"] for row in plan.rows.values()
    )
    results = Files([str(FAULTS / "shared_budgets.csv")], ImportAnswers(), {}).read().results
    issued = command.plan_of(results, "USD", {"target": Decimal(60)} if options else {})
    assert issued.spend <= 1.01 * issued.spend_now


def test_a_row_that_its_bid_target_holds_back_gets_a_looser_target_and_no_more_budget():
    repair = Printed("shared_budgets.csv", "--budget", "1500").rows["HVAC - Repair tCPA"]
    assert float(repair["amount"]) <= 400
    assert "Limited by its target CPA: try $30 → $34." in repair["reason"]

    as_it_is = Printed("shared_budgets.csv")
    assert as_it_is.amounts["HVAC - Repair tCPA"] == 400
    assert "HVAC - Repair tCPA: Limited by its target CPA: try $30 → $34." in as_it_is.notes


def test_a_cut_is_explained_by_unspent_budget_and_not_by_a_bid_target():
    repair = Printed("shared_budgets.csv", "--budget", "1050").rows["HVAC - Repair tCPA"]
    assert float(repair["amount"]) < 400 and "so it can spare" in repair["reason"]


@pytest.mark.parametrize("budget", ["650", "830", "1050"])
def test_a_row_that_is_cut_is_not_told_to_loosen_its_target_too(budget):
    tight = Printed("shared_budgets.csv", "--budget", budget)
    assert tight.amounts["HVAC - Repair tCPA"] < 400 and "Limited by its target" not in tight.notes


def test_no_looser_target_is_suggested_where_the_next_result_would_not_pay():
    assert "try" not in Printed("shared_budgets.csv", "--value", "29").rows["HVAC - Repair tCPA"]["reason"]


def test_a_row_that_has_long_brought_nothing_does_not_grow_however_well_it_once_did():
    rows = [(number, "Dry", 30, int(number < 60)) for number in range(88)]
    rows += [(number, "Steady", 300, 1) for number in range(88)]
    rows += [(number, "Poor", 100, int(number % 20 == 0)) for number in range(88)]
    assert Printed(text=sheet(rows)).amounts["Dry"] <= 30


def test_an_odd_day_of_a_small_row_among_many_is_not_asked_about():
    lines = [
        f"2026-03-{number:02},Ad {ad},{3 if (ad, number) == (0, 20) else 30},5000,3"
        for number in range(1, 21)
        for ad in range(30)
    ]
    assert "typo" not in Printed(text="\n".join(["date,ad,spend,impressions,conversions", *lines])).notes


def test_one_euro_more_in_one_cell_gives_nearly_the_same_plan():
    text = (FAULTS / "weekly_round_amounts.csv").read_text()
    plans = [
        Printed("--date-span", "week", text=each) for each in (text, text.replace("700.00", "701.00", 1))
    ]
    assert plans[1].amounts == pytest.approx(plans[0].amounts, abs=25)


def test_a_row_at_seventeen_times_the_best_cpa_is_cut_hard():
    rows = [(day, f"Ad {won}", 100, won) for day in range(7) for won in (1, 2, 5, 10, 17)]
    amounts = Printed(text=sheet(rows)).amounts
    assert amounts["Ad 1"] <= 50 and amounts["Ad 1"] <= amounts["Ad 2"]


def test_following_each_plan_starves_no_ad_set_on_three_leads_a_day():
    """The file's leads are thinned or added to, in proportion to the budgets that the plans set."""
    with (FAULTS / "leads_meta.csv").open() as file:
        results = list(csv.DictReader(file))[:120]
    first = {each["Ad set name"]: float(each["Ad set budget"]) for each in results}
    budgets, luck = first, default_rng(0)
    lines = ["Day,Ad set name,Ad set budget,Amount spent (USD),Leads"]
    for number, result in enumerate(results, 1):
        name = result["Ad set name"]
        leads, growth = int(result["Leads"] or 0), budgets[name] / first[name]
        leads = luck.binomial(leads, min(growth, 1)) + luck.poisson(leads * max(growth - 1, 0))
        lines.append(f"{result['Day']},{name},{budgets[name]},{budgets[name]},{leads}")
        if number % len(first) == 0:
            budgets = Printed("--budget", "270", text="\n".join(lines)).amounts
            assert min(budgets[name] / first[name] for name in first) >= 0.25


def test_a_corrected_slip_is_not_taken_for_late_conversions(team):
    def forecast(slip):
        settings = Settings(Goal.CONVERSIONS_PER_SPEND, Decimal(200), currency="EUR")
        typed = create_campaign(team.id, AUTHOR, "Shop", settings, ads=[Ad(name) for name in "ABCD"])
        right = {name: (None, None, won, 50) for name, won in zip("ABCD", (20, 18, 15, 12), strict=True)}
        for number in range(6):
            enter(typed, day(number), right | ({"A": (None, None, 2, 50)} if number == slip else {}))
            if number - 1 == slip:
                enter(typed, day(slip), right)
        return latest_plan(typed).plan.forecast.estimate

    assert forecast(slip=3) == pytest.approx(forecast(slip=None), rel=0.02)


def test_a_newcomer_with_cheap_clicks_is_judged_on_them():
    plan = Printed("plan_cheap_newcomer.csv")
    assert "tracking" not in plan.notes
    assert float(plan.rows["Brand West"]["cost_per_result"]) < 0.1


def test_a_weekday_ad_gets_its_budget_for_monday():
    rows = [(day, "Always", 100, 5) for day in range(28)]
    rows += [(day, "Weekdays", 100, 5) for day in range(28) if day % 7 < 5]
    assert Printed(text=sheet(rows)).amounts["Weekdays"] == pytest.approx(100, rel=0.15)


THREE_ADS = sheet((day, ad, 100, won) for day in range(28) for ad, won in (("A", 10), ("B", 5), ("C", 2)))


def test_with_a_value_only_what_pays_is_spent():
    amounts = Printed("--budget", "300", "--value", "15", text=THREE_ADS).amounts
    assert amounts["C"] <= amounts["B"] < 80 and sum(amounts.values()) < 250
    assert sum(Printed("--budget", "300", "--value", "500", text=THREE_ADS).amounts.values()) == 300


def test_a_target_leaves_money_unspent_and_the_limits_still_hold():
    options = ("--budget", "300", "--target", "12")
    assert sum(Printed(*options, text=THREE_ADS).amounts.values()) < 270
    capped = Printed(*options, "--max-change", "0.2", text=THREE_ADS).amounts
    assert capped["B"] == capped["C"] == 80 <= capped["A"]
    assert min(Printed(*options, "--min-share", "0.3", text=THREE_ADS).amounts.values()) == 90


def test_lifetime_budgets_are_planned_like_any_other_but_one_that_ends_tomorrow_is_left_alone():
    plan = Printed("lifetime_budgets.csv")
    assert plan.amounts["Festival - Interests"] < plan.now["Festival - Interests"]
    assert plan.amounts["Early bird push"] == plan.now["Early bird push"]
    assert "It ends on" in plan.rows["Early bird push"]["reason"]


def test_no_edit_is_worth_cents():
    rows = steady({"Best": 12, "Poor": 2}, 28, spend=300)
    rows += steady({f"Small {at}": at % 2 * 0.1 for at in range(6)}, 28, spend=2)
    assert [row.name for row in plan_of(rows, 612).changes] in (["Best", "Poor"], ["Poor", "Best"])


def test_a_cut_is_worth_no_more_than_the_money_that_it_saves():
    plan = plan_of(steady({"A": 0, "B": 0}, 13, spend=50), 100, target=Decimal(30), target_moves_money=True)
    assert 0 < plan.worth <= 100 - sum(plan.amounts.values())


def test_campaigns_that_share_a_budget_are_not_compared_as_creatives():
    results = Files([str(FAULTS / "shared_budgets.csv")], ImportAnswers(), {}).read().results
    assert all(advice.run for row in command.plan_of(results, "USD", {}).rows for advice in row.ads)


def test_every_row_that_loses_money_is_cut_however_many_there_are():
    rows = steady({"Good": 10}) + steady({f"Poor {at}": 1 for at in range(40)})
    assert len(plan_of(rows, 4100, value=Decimal(20)).changes) >= 40


def test_a_raised_total_asks_for_no_trifling_cut():
    assert Printed(*PEAK, "--budget", "7250").amounts["Search_Brand"] == 500


def test_a_budget_that_is_only_a_most_does_not_make_the_forecast_a_guess():
    rows = steady({"A": 10, "B": 8}, 28)
    assert any("far above" in alert for alert in plan_of(rows, 1000).alerts)
    assert not any("far above" in alert for alert in plan_of(rows, 1000, value=Decimal(50)).alerts)


def test_a_dry_row_that_keeps_its_budget_for_want_of_a_better_use_says_so_and_a_target_cuts_it():
    lines = [
        f"{date(2026, 3, 2) + timedelta(day)},{line}"
        for day in range(56)
        for line in (f"Capped,1000,{380 + day % 5 * 10},4", "Dry,100,100,0")
    ]
    text = "\n".join(["date,ad,budget,spend,conversions", *lines])
    dry = Printed(text=text).rows["Dry"]
    print(dry)
    assert (dry["label"], "With a target" in dry["reason"]) == ("Hold", True)
    assert Printed("--target", "100", text=text).amounts["Dry"] < 50


def test_the_cut_of_a_row_that_has_long_brought_nothing_is_not_dropped_as_a_further_edit():
    rows = steady({"Best": 60, "Good": 58, "Poor": 44, "Weak": 44}, 28, spend=1000)
    assert by_name(plan_of(rows + steady({"Dry": 0}, 28, spend=20), 4020), "amount")["Dry"] < 10
