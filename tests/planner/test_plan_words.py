import re
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest

import app
from app.engine.assessment import Learned
from app.planner.alerts import lessons
from app.planner.estimates import Estimates, fit
from app.planner.observing import observe
from app.planner.pacing import pace_of
from app.planner.plans import explained_plan
from app.records.ads import Ad, Level, Status
from app.records.plans import Label
from app.records.results import History
from app.records.settings import Bound, Cadence, Event, Goal, Limit, Method, TrackingMark
from app.wording import sentences, worded, words
from tests import histories
from tests.histories import by_name, daily, days, money_settings, results_of, steady

THREE = steady({"Reviews": 10, "Winter sale": 5, "Carousel": 3})
ADAPTIVE = {"method": Method.ADAPTIVE, "target_moves_money": False}


def plan_of(*args, **settings):
    return worded(histories.plan_of(*args, **settings))


def plan_believing(shares=None, **estimated):
    """The plan for THREE, had the method assessed it otherwise."""
    results, settings = results_of(*THREE), money_settings()
    observed = observe(History(results), settings)
    estimates = Estimates(observed, fit(observed, settings), pace_of(observed, settings), settings)
    if shares:
        estimated["assessment"] = replace(estimates.assessment, shares=np.array(shares))
    vars(estimates).update(estimated)
    return worded(explained_plan(estimates))


def alert_about(phrase, plan):
    return next((alert for alert in plan.alerts if phrase in alert), None)


@pytest.mark.parametrize(
    ("rows", "changes", "headline"),
    [
        (THREE, {}, "Move €200 from Carousel and Winter sale to Reviews"),
        (THREE, {"budget": 400}, "Move €200 from Carousel and Winter sale to Reviews, and add €100"),
        (THREE, {"budget": 700}, "Add €600 to Reviews, and take €200 of it from Carousel and Winter sale"),
        (THREE, {"budget": 120}, "Take €200 from Carousel and Winter sale, and give €20 of it to Reviews"),
        (steady({"A": 5, "B": 5, "C": 5}), {"budget": 305}, "No change worth making"),
        (steady({"A": 5, "B": 5}), {}, "Add €100 to A and B"),
        (steady({"A": 5, "B": 5}), {"budget": 100}, "Take €100 from A and B"),
        (
            steady(dict(zip("ABCDE", [20, 1, 1, 1, 1], strict=True))),
            {"budget": 500},
            "Move €400 from B and 3 others to A",
        ),
    ],
)
def test_the_headline_says_what_to_move(rows, changes, headline):
    plan = plan_of(rows, **changes)
    assert plan.headline == headline
    assert bool(plan.changes) == (headline != "No change worth making")


def test_the_headline_leaves_out_moves_that_hardly_matter():
    rows = steady({"Best": 20, "Poor": 1}) + daily("Tiny", range(14), spend=5, conversions=0)
    assert plan_of(rows, budget=205, method=Method.EPSILON_GREEDY).headline == "Move €91 from Poor to Best"


def test_the_headline_counts_names_that_would_bury_it_and_never_cuts_one():
    names = [f"Spring | Lookalike 1% | video 9x16 | Europe, without France | v{at}" for at in range(3)]
    rows = steady(dict(zip(names, [20, 1, 1], strict=True)))
    assert plan_of(rows).headline == f"Move €200 from 2 ads to {names[0]}"


def test_the_headline_names_a_rise_that_is_small_for_the_budget_but_large_for_the_move():
    rows = steady({"A": 5, "B": 5, "C": 5})
    amounts = {"A": 116, "B": 96, "C": 100}
    locks = [Limit(Level.AD, row.key, Bound.LOCK, Decimal(amounts[row.name])) for row in plan_of(rows).rows]
    plan = plan_of(rows, budget=312, limits=tuple(locks))
    assert plan.headline == "Add €16 to A, and take €4 of it from B"


def test_the_headline_moves_no_more_than_the_rows_that_it_names():
    assert plan_believing([0.6, 0.36, 0.04]).headline == "Move €80 from Carousel to Reviews"


def test_a_reason_gives_the_observed_figure_and_then_an_estimate_that_is_called_one():
    best, _, worst = plan_of(THREE, **ADAPTIVE).rows
    assert re.fullmatch(
        r"Its CPA was €10 in the last 7 days, against €16.67 overall. "
        r"The extra €\d+ should bring a CPA of about €\d+, against €\d+ elsewhere.",
        best.reason,
    )
    assert re.search(r"Its last €\d+ brings a CPA of about", worst.reason)


def test_a_row_that_spent_next_to_nothing_yesterday_keeps_its_weeks_level_and_figure():
    usual = {"spend": 100, "conversions": 5, "revenue": 560}
    rows = [*daily("A", range(8), **usual), *daily("B", range(7), **usual)]
    rows += daily("B", [7], spend=0.001, conversions=0, revenue=0)
    row = plan_of(rows, goal=Goal.REVENUE_PER_SPEND, budget=200, **ADAPTIVE).rows[1]
    assert row.now > 70
    assert row.reason.startswith("Its ROAS was 5.6×")


def test_a_limit_that_sets_an_amount_is_named():
    plan = plan_of(THREE, max_change=0.2)
    assert list(by_name(plan, "label").values()) == [Label.SCALE, Label.HOLD, Label.REDUCE]
    assert plan.rows[0].reason == (
        "Its CPA was €10 so far, against €16.67 overall. It would get more but for the change cap of 20%."
    )
    assert plan.rows[2].reason.endswith("It would get less but for the change cap of 20%.")


@pytest.mark.parametrize("method", [Method.ADAPTIVE, Method.THOMPSON, Method.EVEN])
@pytest.mark.parametrize("cap", [None, 0.3])
@pytest.mark.parametrize("budget", [40, 308, 778, 20_000])
def test_a_label_always_agrees_with_its_amount(method, cap, budget):
    rows = [*THREE, *daily("Fresh", [13], spend=8, conversions=1)]
    for row in plan_of(rows, budget=budget, method=method, max_change=cap, ads=[Ad("New")]).rows:
        direction = 0 if row.holds else np.sign(row.change)
        allowed = {Label.SCALE: {1}, Label.HOLD: {0}, Label.REDUCE: {-1}, Label.LEARNING: {0, 1}}
        assert direction in allowed.get(row.label, {-1, 0})
        assert (row.label is Label.PAUSE) == (not row.amount)
        assert not row.holds or abs(row.change) <= row.now / 10


def test_rows_that_only_follow_a_larger_budget_say_so():
    row = plan_of(steady({"A": 5, "B": 5}, 7), budget=778, **ADAPTIVE).rows[0]
    assert (row.amount, row.label) == (389, Label.SCALE)
    assert "It follows the change in the total budget." in row.reason


def test_a_move_that_is_made_to_learn_is_told_as_such():
    favourite, runner_up, retried = plan_believing([0.2, 0.2, 0.6], p_best=np.array([0.5, 0.3, 0.2])).rows
    assert retried.label is Label.LEARNING
    assert "More results will show how good it is" in retried.reason
    assert favourite.reason.endswith("The others need room to prove themselves.")
    assert runner_up.reason.endswith("Its chance of being the best is only 30%.")


def test_an_ad_that_only_takes_what_a_limit_frees_is_not_called_a_winner():
    row = plan_of(THREE, limits=(Limit(Level.AD, "", Bound.MAX, Decimal(160)),)).rows[1]
    assert row.amount == 140
    assert row.reason.endswith("It takes budget that your limits keep from the others.")


def test_new_and_paused_ads_say_so():
    rows = [*THREE, *daily("Fresh", [13], spend=8, conversions=1)]
    fresh, new, off = plan_of(rows, ads=[Ad("New"), Ad("Off", status=Status.PAUSED)]).rows[3:]
    assert (
        fresh.label is Label.LEARNING
        and "There is too little to judge it by, so it gets more." in fresh.reason
    )
    assert (new.label, new.reason) == (
        Label.LEARNING,
        "It has no results to go by yet. It gets a fair trial.",
    )
    assert (off.label, off.reason) == (Label.PAUSE, "You have paused it.")


@pytest.mark.parametrize(
    ("goal", "phrase"),
    [
        (Goal.REVENUE_PER_SPEND, "ROAS was 2.5×"),
        (Goal.CLICKS_PER_SPEND, "CPC was €0.05"),
        (Goal.CLICKS_PER_IMPRESSION, "CTR was 2%"),
        (Goal.CONVERSIONS_PER_IMPRESSION, "conversion rate was 0.009%"),
    ],
)
def test_rates_are_quoted_as_marketers_quote_them(goal, phrase):
    rows = daily("A", range(14), impressions=100_000, clicks=2000, spend=100, conversions=9, revenue=250)
    assert phrase in plan_of(rows, goal=goal).rows[0].reason


def test_a_plan_is_worded_in_the_readers_number_format():
    plan = histories.plan_of(steady({"A": 400, "B": 100}, spend=2500), budget=5000)
    assert words(plan.headline, "de") == "Move 2.500\xa0€ from B to A"
    assert words(plan.rows[0].reason, "de").startswith("Its CPA was 6,25\xa0€ so far")


def test_every_code_that_is_written_out_in_the_source_has_a_sentence():
    source = "".join(path.read_text("utf-8") for path in Path(app.__file__).parent.glob("planner/**/*.py"))
    topics = "|".join({code.partition(".")[0] for code in sentences()})
    assert set(re.findall(rf'"((?:{topics})\.\w+)"', source)) - set(sentences()) == set()


def test_a_tiring_ad_is_flagged():
    plan = plan_believing([1 / 3] * 3, trend=np.array([-0.03, 0, 0]))
    assert plan.rows[0].label is Label.TIRING
    assert "falling behind the others" in plan.rows[0].notes
    assert alert_about("Tiring: Reviews", plan)


@pytest.mark.parametrize("method", [Method.ADAPTIVE, Method.THOMPSON])
def test_a_steady_campaign_has_no_alerts(method):
    assert plan_of(THREE, method=method).alerts == ()


def test_a_budget_far_above_what_was_seen_is_flagged_and_its_range_widens():
    usual, large = (
        plan_of(steady({"A": 50, "B": 50}, 7), budget=budget, **ADAPTIVE) for budget in (200, 20_000)
    )
    assert alert_about("€20,000 is far above the €200", large)
    assert all(row.beyond_seen and "is a guess" in row.notes for row in large.rows)
    assert large.forecast.high / large.forecast.estimate > 1.5 * usual.forecast.high / usual.forecast.estimate


def test_a_budget_that_would_cut_every_row_comes_with_an_offer_to_raise_it():
    rows = daily(Ad("Broad", "Meta"), [0], spend=100, conversions=5)
    rows += daily(Ad("Brand", "Google"), [0], spend=300, conversions=30)
    plan = plan_of(rows, budget=100, **ADAPTIVE)
    assert plan.suggested_budget == 400
    assert alert_about("raise the budget to €400", plan)
    assert plan_of(rows, budget=380, **ADAPTIVE).suggested_budget is None


@pytest.mark.parametrize(("first", "last"), [(14, 14), (9, 13)])
def test_heavier_days_bring_no_offer_to_raise_the_usual_budget(first, last):
    heavier = (Event(days(first).start, days(last).start, 2),)
    plan = plan_of(steady({"A": 5, "B": 3}), budget=100, day_weights=heavier, **ADAPTIVE)
    assert plan.suggested_budget is None


def test_a_row_with_another_objective_is_not_said_to_keep_a_budget_that_is_cut():
    plan = plan_of(steady({Ad("A", objective="sales"): 5, Ad("C", objective="reach"): 0}), budget=80)
    assert plan.rows[1].amount < plan.rows[1].now
    assert alert_about("That leaves out C", plan)


def test_a_row_that_suddenly_spends_nothing_is_flagged_and_gets_no_more():
    rows = steady({"A": 5}, 8) + steady({"B": 5}, 7) + daily("B", [7], spend=0, conversions=0)
    plan = plan_of(rows, budget=200, **ADAPTIVE)
    assert alert_about("Nothing was spent on B for 9 Mar", plan)
    assert plan.rows[1].amount <= 100


@pytest.mark.parametrize("budget", [300, 450])
def test_the_best_row_is_not_scaled_on_the_day_after_it_spent_nothing(budget):
    rows = steady({"A": 4, "B": 5}, 15) + steady({"C": 20}) + daily("C", [14], spend=0, conversions=0)
    plan = plan_of(rows, budget=budget, **ADAPTIVE)
    assert alert_about("Nothing was spent on C for 16 Mar. Pause whatever", plan)
    assert (plan.rows[2].label, plan.rows[2].holds) == (Label.HOLD, True)
    assert alert_about("check that first", plan_of(rows, budget=budget, method=Method.THOMPSON))


@pytest.mark.parametrize("method", [Method.ADAPTIVE, Method.THOMPSON])
def test_a_tracking_break_is_flagged_first(method):
    silent = [
        row
        for name in by_name(plan_of(THREE), "name")
        for row in daily(name, [14, 15], spend=100, conversions=0)
    ]
    plan = histories.plan_of(THREE + silent, method=method, budget=100)
    assert plan.has_tracking_alert
    assert "for 16–17 Mar, where about 36 conversions would be usual" in words(plan.alerts[0])


def test_a_tracking_break_on_one_channel_is_flagged():
    meta, google, usual = Ad("A", "Meta"), Ad("B", "Google"), {"impressions": 1000, "clicks": 12}
    rows = [*daily(meta, range(15), **usual), *daily(google, range(14), **usual)]
    plan = plan_of(rows + daily(google, [14], impressions=1000, clicks=0), goal=Goal.CLICKS_PER_IMPRESSION)
    assert alert_about("Check your tracking on Google: 1,000 impressions brought no clicks", plan)


def test_a_quiet_day_in_a_small_campaign_is_no_tracking_break():
    assert not alert_about("tracking", plan_of(steady({"A": 2}) + daily("A", [14], spend=100, conversions=0)))


def test_one_wild_week_long_ago_does_not_make_quiet_days_look_broken():
    rows = daily("A", range(5), impressions=1000, clicks=900) + daily(
        "A", range(5, 40), impressions=1000, clicks=2
    )
    rows += daily("A", [40], impressions=1000, clicks=0)
    assert not histories.plan_of(rows, goal=Goal.CLICKS_PER_IMPRESSION).has_tracking_alert


def test_overcounted_days_are_set_aside_and_said_until_the_user_has_spoken():
    a, b = Ad("A", id=1), Ad("B", id=2)
    rows = steady({a: 5, b: 5}, 28) + daily(a, [28, 29], spend=100, conversions=5)
    rows += daily(b, [28, 29], spend=100, conversions=500)
    broken = TrackingMark(Level.AD, "2", days(28, 29), is_broken=True)

    found = histories.plan_of(rows, budget=200, **ADAPTIVE)
    assert (found.set_aside, found.has_tracking_alert, found.changes) == ((broken,), True, [])
    assert words(found.alerts[0]).startswith("Check the tracking of B: 1,000 conversions for 30–31 Mar")
    assert "while tracking worked" in words(found.rows[1].reason)

    confirmed = histories.plan_of(rows, budget=200, tracking_marks=(broken,), **ADAPTIVE)
    assert (confirmed.set_aside, confirmed.has_tracking_alert) == ((broken,), False)

    marks = (broken, replace(broken, is_broken=False))
    believed = histories.plan_of(rows, budget=200, tracking_marks=marks, **ADAPTIVE)
    assert (believed.set_aside, believed.has_tracking_alert) == ((), False)
    assert believed.rows[1].amount > 100


def test_with_every_day_marked_as_broken_the_budgets_stay_and_nothing_is_forecast():
    plan = plan_of(THREE, tracking_marks=(TrackingMark(Level.AD, "", days(0, 99), True),), **ADAPTIVE)
    assert (plan.changes, plan.forecast, len(plan.set_aside)) == ([], None, 1)


@pytest.mark.parametrize("goal", [Goal.CLICKS_PER_SPEND, Goal.CLICKS_PER_IMPRESSION])
def test_days_that_are_marked_as_broken_do_not_count_for_the_classic_method_either(goal):
    usual = {"spend": 100, "impressions": 10_000, "clicks": 50}
    rows = [
        *daily("A", range(9), **usual),
        *daily("B", range(8), **usual),
        *daily("B", [8], **usual | {"clicks": 200}),
    ]
    plan = plan_of(rows, goal=goal, tracking_marks=(TrackingMark(Level.AD, "", days(8), True),))
    assert [row.share for row in plan.rows] == pytest.approx([0.5, 0.5])
    assert plan.set_aside == (TrackingMark(Level.AD, "", days(8), True),)


@pytest.mark.parametrize(
    ("slip", "start"),
    [
        ({"conversions": 100}, "Check the tracking of B: 100 conversions for 11 Mar, where about 10"),
        ({"spend": 1000}, "Check B for 11 Mar: it has 10,000 impressions from €1,000 of spend"),
        ({"spend": 10}, "Check "),
    ],
)
def test_a_digit_too_many_or_too_few_is_flagged_once(slip, start):
    usual = {"impressions": 10_000, "spend": 100, "conversions": 10}
    rows = [*daily("A", range(10), **usual), *daily("B", range(9), **usual), *daily("B", [9], **usual | slip)]
    [alert] = [alert for alert in plan_of(rows).alerts if alert.startswith("Check")]
    assert alert.startswith(start) and "B" in alert


def test_dear_impressions_on_usual_spend_are_no_typo():
    usual = {"impressions": 10_000, "spend": 100, "conversions": 10}
    assert not plan_of(
        [*daily("A", range(9), **usual), *daily("A", [9], **usual | {"impressions": 900})], budget=100
    ).alerts


def test_a_result_with_nothing_to_compare_it_with_is_no_typo():
    rows = daily("A", [0], impressions=1, spend=0.01, conversions=0)
    assert not alert_about("typo", plan_of(rows + daily("B", [0], impressions=1, spend=0, conversions=0)))


def test_without_any_conversion_no_cpa_is_quoted():
    plan = plan_of(steady({"A": 0, "B": 0}, 6), budget=200, target=Decimal(20), **ADAPTIVE)
    [alert] = plan.alerts
    assert alert.startswith("€1,200 of spend brought no conversions")
    assert not any("CPA" in row.reason for row in plan.rows)


def test_a_move_names_both_its_ends_though_it_is_small_for_one():
    plan = plan_believing([106 / 300, 96 / 300, 98 / 300])
    assert plan.headline == "Move €4 from Winter sale to Reviews"
    assert [row.label for row in plan.rows] == [Label.SCALE, Label.REDUCE, Label.HOLD]


def test_too_few_conversions_are_flagged():
    assert alert_about("With 3 conversions so far, it is too early", plan_of(steady({"A": 1, "B": 2}, 1)))


def test_blanks_late_files_and_ads_that_have_just_stopped_are_flagged():
    before = steady({Ad("A", "Meta"): 5, Ad("B", "Meta"): 5, Ad("C", "Google"): 5})
    plan = plan_of(before + daily(Ad("A", "Meta"), [14, 15], spend=100), plan_of(before))
    assert alert_about("leaves out 2 results of A", plan)
    assert alert_about("Results for Google end at 15 Mar", plan)
    assert alert_about("No budget for B: no longer running", plan)


def test_ads_that_will_probably_miss_the_target_are_flagged():
    plan = plan_of(THREE, target=Decimal(20), **ADAPTIVE)
    assert by_name(plan, "misses_target") == {"Reviews": False, "Winter sale": False, "Carousel": True}
    assert "will probably miss your target" in plan.rows[2].notes
    assert not alert_about("target", plan)


def test_the_plan_says_what_budget_would_meet_the_target():
    settings = {"target": Decimal(12), **ADAPTIVE}
    alert = alert_about("The budget is too large", plan_of(steady({"A": 10}), budget=400, **settings))
    enough = re.search(r"against your target of €12. About €(\d+) would meet it.", alert)[1]
    assert int(enough) >= 100
    assert not alert_about("target", plan_of(steady({"A": 10}), budget=enough, **settings))


def test_the_plan_says_when_no_budget_would_meet_the_target():
    assert alert_about("A smaller budget would not meet the target", plan_of(THREE, target=Decimal(1)))


def test_what_was_learned_is_told_in_plain_words_and_only_if_it_was_learned():
    def told(learned, **settings):
        return [words(lesson) for lesson in lessons(learned, "ad", money_settings(**settings))]

    assert told(Learned()) == []
    assert told(Learned(9.2, 2, 0.41, 0.68)) == [
        "Performance changes over time, so results about 9 days old count half.",
        "The last 2 days are about 40% incomplete, as conversions can be reported late.",
        "Doubling what one ad spends brings about 70% more conversions.",
    ]
    assert "3 weeks old" in told(Learned(half_life=3), cadence=Cadence.WEEK)[0]
