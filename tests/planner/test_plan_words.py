from dataclasses import replace
from decimal import Decimal

import numpy as np
import pytest

from app.engine.assessment import Learned
from app.planner.allocating.estimates import look_ahead
from app.planner.allocating.pacing import pace
from app.planner.explaining.learned import lessons
from app.planner.observing.observe import observe
from app.planner.plans import plan_from
from app.records.ads import Ad, Level, Status
from app.records.plans import Label
from app.records.results import History
from app.records.settings import Bound, Cadence, Goal, Limit, Method
from tests.histories import by_name, daily, money_settings, plan_of, results_of, steady

THREE = steady({"Reviews": 10, "Winter sale": 5, "Carousel": 3})


def plan_believing(change, **settings):
    """The plan for THREE, had the method assessed it otherwise."""
    history, settings = History(results_of(*THREE)), money_settings(**settings)
    observed = observe(history, settings)
    outlook = look_ahead(history, settings, None, observed, pace(history.results, observed, settings, None))
    return plan_from(replace(outlook, assessment=change(outlook.assessment)), settings)


def alert_about(words, plan):
    return next((alert for alert in plan.alerts if words in alert), None)


@pytest.mark.parametrize(
    ("rows", "changes", "headline"),
    [
        (THREE, {}, "Move €200 from Carousel and Winter sale to Reviews"),
        (
            THREE,
            {"budget": 400},
            "Move €200 from Carousel and Winter sale to Reviews, and use €100 more in all",
        ),
        (steady({"A": 5, "B": 5, "C": 5}), {"budget": 305}, "No change worth making"),
        (steady({"A": 5, "B": 5}), {}, "Add €100 to A and B"),
        (
            steady(dict(zip("ABCDE", [20, 1, 1, 1, 1], strict=True))),
            {"budget": 500},
            "Move €400 from B, C and 2 others to A",
        ),
    ],
)
def test_the_headline_says_what_to_move(rows, changes, headline):
    assert plan_of(rows, **changes).headline == headline


def test_each_label_has_a_sentence_from_the_rows_own_numbers():
    plan = plan_of(THREE, max_change=0.2)
    assert list(by_name(plan, "label").values()) == [Label.SCALE, Label.HOLD, Label.REDUCE]
    assert plan.rows[0].reason == (
        "Running at €10.05 per conversion, 40% better than average; "
        "it would get more but for the change cap of 20%."
    )
    assert plan.rows[2].reason.endswith("it would get less but for the change cap of 20%.")


def test_the_headline_leaves_out_moves_that_hardly_matter():
    rows = steady({"Best": 20, "Poor": 1}) + daily("Tiny", range(14), spend=5, conversions=0)
    assert plan_of(rows, budget=205, method=Method.EPSILON_GREEDY).headline == "Move €91 from Poor to Best"


@pytest.mark.parametrize(("losers", "name"), [(20, "Ad"), (2, "Spring | Lookalike 1% | video 9x16 | v")])
def test_the_headline_counts_ads_whose_names_would_bury_it(losers, name):
    rows = steady({"Best": 20} | {f"{name}{at}": 1 for at in range(losers)})
    assert plan_of(rows, budget=100 * (losers + 1)).headline.endswith(f"from {losers} ads to Best")


def test_the_headline_moves_no_more_than_the_rows_that_it_names():
    plan = plan_believing(lambda assessment: replace(assessment, shares=np.array([190, 105, 5]) / 300))
    assert plan.headline == "Move €90 from Carousel to Reviews"


def test_a_move_that_is_made_to_learn_is_told_as_such():
    def doubtful(assessment):
        return replace(assessment, shares=np.array([0.2, 0.2, 0.6]), p_best=np.array([0.5, 0.3, 0.2]))

    favourite, runner_up, retried = plan_believing(doubtful).rows
    assert retried.label is Label.LEARNING
    assert "more results will show how good it is" in retried.reason
    assert favourite.reason.endswith("other ads need room to prove themselves.")
    assert runner_up.reason.endswith("its chance of being the best is only 30%.")


def test_an_ad_that_only_takes_what_a_limit_frees_is_not_called_a_winner():
    row = plan_of(THREE, limits=(Limit(Level.AD, "", Bound.MAX, Decimal(160)),)).rows[1]
    assert (row.amount, row.label) == (140, Label.HOLD)
    assert row.reason.endswith("it holds budget that your limits keep from other ads.")


def test_a_larger_budget_does_not_make_every_ad_a_winner():
    assert by_name(plan_of(THREE, budget=600, max_change=0.2), "label")["Carousel"] is Label.HOLD


def test_a_new_ad_is_not_said_to_get_more_when_only_its_share_grows():
    rows = steady({"A": 4, "B": 1}, 1)
    row = plan_of(rows, budget=100, max_change=0.3).rows[0]
    assert (row.amount, row.reason) == (
        65,
        "With 4 conversions from €100 of spend, it is too early to judge.",
    )


def test_new_and_paused_ads_say_so():
    rows = [*THREE, *daily("Fresh", [13], spend=8, conversions=1)]
    plan = plan_of(rows, ads=[Ad("New"), Ad("Off", status=Status.PAUSED)])
    assert [(row.label, row.reason) for row in plan.rows[3:]] == [
        (Label.LEARNING, "With 1 conversion from €8 of spend, it is too early to judge, so it gets more."),
        (Label.LEARNING, "It has no results yet, so it gets a fair trial."),
        (Label.PAUSE, "You have paused it."),
    ]


@pytest.mark.parametrize(
    ("goal", "words"),
    [
        (Goal.REVENUE_PER_SPEND, "a return on spend of 2.5×"),
        (Goal.CLICKS_PER_IMPRESSION, "a click rate of 2%"),
    ],
)
def test_rates_are_quoted_as_marketers_quote_them(goal, words):
    rows = daily("A", range(14), impressions=100_000, clicks=2000, spend=100, conversions=9, revenue=250)
    assert words in plan_of(rows, goal=goal).rows[0].reason


def test_a_tiring_ad_is_flagged():
    plan = plan_believing(lambda assessment: replace(assessment, trend=np.array([-0.03, 0, 0])))
    assert plan.rows[0].label is Label.TIRING
    assert "falling behind the other ads by about 3% a day" in plan.rows[0].reason
    assert alert_about("Reviews is tiring", plan)


def test_a_steady_campaign_has_no_alerts():
    assert plan_of(THREE).alerts == ()


def test_a_tracking_break_is_flagged():
    silent = [
        row for name in ("Reviews", "Carousel") for row in daily(name, [14, 15], spend=100, conversions=0)
    ]
    assert alert_about("tracking", plan_of(THREE + silent)) == (
        "Check your tracking: €400 of spend brought no conversions for 16–17 Mar, "
        "where about 24 conversions would be usual."
    )


def test_a_tracking_break_on_one_channel_is_flagged():
    meta, google = Ad("A", "Meta"), Ad("B", "Google")
    rows = steady({meta: 12}, 15) + steady({google: 12}) + daily(google, [14], spend=100, conversions=0)
    assert alert_about("Check your tracking on Google", plan_of(rows))


def test_a_quiet_day_in_a_small_campaign_is_no_tracking_break():
    assert not alert_about("tracking", plan_of(steady({"A": 2}) + daily("A", [14], spend=100, conversions=0)))


@pytest.mark.parametrize(
    ("slip", "words"),
    [
        ({"conversions": 100}, "it has 100 conversions from €100 of spend, where about 10 would be usual"),
        ({"spend": 1000}, "it has 10,000 impressions from €1,000 of spend"),
        ({"spend": 10}, "it has 10,000 impressions from €10 of spend"),
    ],
)
def test_a_digit_too_many_or_too_few_is_flagged_once(slip, words):
    usual = {"impressions": 10_000, "spend": 100, "conversions": 10}
    rows = [*daily("A", range(10), **usual), *daily("B", range(9), **usual), *daily("B", [9], **usual | slip)]
    [alert] = plan_of(rows).alerts
    assert alert.startswith(f"Check B for 11 Mar: {words}")


def test_a_result_with_nothing_to_compare_it_with_is_no_typo():
    rows = daily("A", [0], impressions=1, spend=0.01, conversions=0) + daily(
        "B", [0], impressions=1, spend=0, conversions=0
    )
    assert not alert_about("typo", plan_of(rows))


def test_too_few_conversions_are_flagged():
    assert alert_about("With 3 conversions so far, it is too early", plan_of(steady({"A": 1, "B": 2}, 1)))


def test_blanks_late_files_and_ads_that_have_just_stopped_are_flagged():
    before = steady({Ad("A", "Meta"): 5, Ad("B", "Meta"): 5, Ad("C", "Google"): 5})
    plan = plan_of(before + daily(Ad("A", "Meta"), [14, 15], spend=100), plan_of(before))
    assert alert_about("leaves out 2 results of A", plan)
    assert alert_about("Results for Google end at 15 Mar", plan)
    assert alert_about("B seems to have stopped running", plan)


def test_ads_that_will_probably_miss_the_target_are_flagged():
    plan = plan_of(THREE, target=Decimal(20))
    assert by_name(plan, "misses_target") == {"Reviews": False, "Winter sale": False, "Carousel": True}
    assert "will probably miss your target" in plan.rows[2].reason
    assert not alert_about("target", plan)


def test_the_plan_says_what_budget_would_meet_the_target():
    def saturating(assessment):
        return replace(assessment, belief=replace(assessment.belief, elasticity=np.full(3, 0.5)))

    # 10 conversions from €100 and the square root of more: €15 each at €225.
    alert = alert_about("The budget is too large", plan_believing(saturating, target=Decimal(15)))
    assert alert.endswith("against your target of €15.00 per conversion. About €222 would meet it.")


def test_the_plan_says_when_no_budget_would_meet_the_target():
    assert alert_about("A smaller budget would not meet the target", plan_of(THREE, target=Decimal(5)))


def test_what_was_learned_is_told_in_plain_words_and_only_if_it_was_learned():
    assert lessons(Learned(), money_settings()) == ()
    assert lessons(Learned(9.2, 2, 0.41, 0.68), money_settings()) == (
        "Performance changes over time, so results about 9 days old count half.",
        "The last 2 days are about 40% incomplete, as conversions can be reported late.",
        "Doubling one ad’s budget brings about 70% more conversions.",
    )
    assert "3 weeks old" in lessons(Learned(half_life=3), money_settings(cadence=Cadence.WEEK))[0]
