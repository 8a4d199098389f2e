from dataclasses import replace
from datetime import date, timedelta
from decimal import Decimal

import msgspec
import pytest

from app.features.reports.figures import make_report
from app.planner.plans import make_plan
from app.planner.settings import suggest_settings
from app.planner.sums import parse_span
from app.planner.verdicts import judge
from app.readers import read
from app.records.ads import Level, Status
from app.records.errors import Refusal
from app.records.reports import Decision, Grade, Standing
from app.records.results import History, Results
from app.records.settings import Aim, Event, Goal, Monthly, Settings, TrackingMark
from app.wording import words

SETTINGS = Settings(Goal.CONVERSIONS_PER_SPEND, Decimal(300), currency="EUR")


def history(*days):
    """From 1 March 2026, each day's spend and conversions by ad. An ad's group is its first letter."""
    lines = [
        f"{date(2026, 3, 1) + timedelta(number)},{name},{name[0]},{spend * 100},{conversions},{spend}"
        for number, ads in enumerate(days)
        for name, (spend, conversions) in ads.items()
    ]
    return History(read("\n".join(["date,ad,group,impressions,conversions,spend", *lines]).encode()).results)


def march(first, last):
    return parse_span(f"2026-03-{first:02}", f"2026-03-{last:02}")


CLEAR = {"Best": (200, 60), "Middle": (50, 10), "Worst": (50, 4)}


def test_a_clear_winner_is_named_in_plain_words():
    verdict = judge(history(*[CLEAR] * 30), SETTINGS)
    assert (verdict.outcome, verdict.winner, verdict.headline) == (
        Decision.WINNER,
        "Best",
        "Best is the winner",
    )
    assert "50% more conversions for the money than Middle, the next best" in verdict.advice
    assert [ad.standing for ad in verdict.ads] == [Standing.WINNER, Standing.BEATEN, Standing.BEATEN]
    assert verdict.ads[0].rate.low < 0.3 < verdict.ads[0].rate.high
    assert verdict.periods_needed is None


def test_an_open_race_names_the_rival_and_the_wait():
    verdict = judge(history(*[{"A": (100, 12), "B": (100, 9), "C": (100, 1)}] * 4), SETTINGS)
    assert (verdict.outcome, verdict.winner, verdict.leader) == (Decision.OPEN, None, "A")
    assert verdict.advice.startswith("A is ahead, but B could still be better.")
    assert verdict.periods_needed_seeking <= verdict.periods_needed
    assert [ad.standing for ad in verdict.ads] == [Standing.LEADING, Standing.UNDECIDED, Standing.BEATEN]


def test_a_campaign_that_already_seeks_the_winner_is_not_told_to():
    verdict = judge(history(*[{"A": (100, 12), "B": (100, 9)}] * 4), replace(SETTINGS, aim=Aim.FIND_WINNER))
    assert verdict.advice.endswith(f"A verdict should take about {verdict.periods_needed_seeking} more days.")


def test_ads_that_are_known_to_be_alike_need_no_more_waiting():
    alike = history(*[{"A": (100, 201), "B": (100, 200)}] * 30)
    assert judge(alike, SETTINGS).outcome is Decision.CLOSE_ENOUGH
    assert judge(alike, SETTINGS, margin=0.001).outcome is Decision.OPEN


def test_a_lead_that_changed_hands_is_settled_by_the_latest_span():
    tired = history(*[{"A": (100, 90), "B": (100, 40)}] * 17, *[{"A": (100, 30), "B": (100, 50)}] * 14)
    assert judge(tired, SETTINGS).outcome is Decision.OVERTAKEN
    assert judge(tired, SETTINGS, span=march(18, 31)).winner == "B"


def test_a_leader_that_lost_the_last_week_is_no_safe_choice():
    turned = history(*[{"A": (100, 8), "B": (100, 4)}] * 14, *[{"A": (100, 4), "B": (100, 7)}] * 7)
    verdict = judge(turned, SETTINGS)
    assert (verdict.outcome, verdict.leader, verdict.challenger) == (Decision.OPEN, "A", "B")
    assert verdict.advice.endswith("In the latest days, though, B has done better.")


def test_a_stopped_ad_is_left_out_unless_that_leaves_nobody_to_compare():
    both = {"A": (100, 30), "B": (100, 10)}
    verdict = judge(history(*[both | {"Old": (100, 20)}] * 5, *[both] * 15), SETTINGS)
    assert (verdict.winner, verdict.left_out) == ("A", ("Old",))
    assert judge(history(*[both] * 15, *[{"A": (200, 60)}] * 5), SETTINGS).winner == "A"


def test_groups_are_compared_where_the_budget_is_split_between_them():
    days = [{"X1": (50, 15), "X2": (50, 15), "Y1": (100, 10)}] * 20
    assert judge(history(*days), replace(SETTINGS, level=Level.GROUP)).winner == "X"


@pytest.mark.parametrize(
    ("known", "cause"),
    [
        (History(Results.empty()), "at least two ads"),
        (history({"A": (100, 5)}), "at least two ads"),
        (history({"A": (100, 0), "B": (100, 0)}), "any conversions"),
    ],
)
def test_with_nothing_to_compare_it_says_what_is_missing(known, cause):
    verdict = judge(known, SETTINGS)
    assert verdict.outcome is Decision.TOO_EARLY
    assert cause in verdict.advice


@pytest.mark.parametrize("margin", [0, 0.9, float("nan")])
def test_a_senseless_margin_is_refused(margin):
    with pytest.raises(Refusal, match="margin"):
        judge(history(CLEAR), SETTINGS, margin=margin)


@pytest.mark.parametrize(
    "ends", [("2026-03-02", "2026-03-01"), ("1", "2026-03-01"), ("2026-03-01", ""), ("x", "y")]
)
def test_a_senseless_span_is_refused(ends):
    with pytest.raises(Refusal):
        parse_span(*ends)


def test_the_report_sets_a_span_against_the_one_before():
    even = {"Best": (100, 30), "Middle": (100, 20), "Worst": (100, 8)}
    report = make_report(history(*[even] * 10, *[CLEAR] * 12), SETTINGS, span=march(11, 20))
    assert words(report.headline) == "€3,000 brought 740 conversions, at €4.05 per conversion."
    assert (report.before.period, report.before.successes) == (march(1, 10), 580)
    assert len(report.periods) == 10
    assert report.gain.estimate == pytest.approx(160, rel=0.05)
    assert words(report.gain_summary).startswith("The split that ran was ahead of an even one by about 1")
    assert [(row.name, row.grade) for row in report.rows[::2]] == [
        ("Best", Grade.WINNER),
        ("Worst", Grade.LOSER),
    ]
    assert msgspec.json.decode(msgspec.json.encode(report))["totals"]["exposure"] == 3000


def test_by_default_the_report_covers_the_latest_thirty_days():
    report = make_report(history(*[CLEAR] * 31), SETTINGS)
    assert (report.totals.period, report.before.length) == (march(2, 31), 1)


def test_a_report_on_the_past_is_not_changed_by_later_results():
    early = [CLEAR] * 10
    later = [{"Best": (10, 0), "New": (500, 90)}] * 10
    then, now = (make_report(history(*days), SETTINGS, span=march(1, 10)) for days in (early, early + later))
    assert now.rows == then.rows
    assert now.gain.estimate == pytest.approx(then.gain.estimate, rel=0.01)


def test_of_two_ads_neither_wins_in_the_report_before_the_verdict():
    report = make_report(history(*[{"A": (100, 20), "B": (100, 12)}] * 5), SETTINGS)
    assert report.verdict.ads[0].p_best > 0.95
    assert {row.grade for row in report.rows} == {Grade.UNDECIDED}
    assert words(report.gain_summary) == "The budget was split evenly, so there is no difference."


def test_spend_is_reported_also_where_the_goal_is_not_about_money():
    report = make_report(history(CLEAR, CLEAR), replace(SETTINGS, goal=Goal.CONVERSIONS_PER_IMPRESSION))
    assert (report.totals.exposure, report.totals.spend) == (60_000, 600)
    assert report.totals.cost_per_success == pytest.approx(600 / 148)


def test_there_is_no_report_on_a_span_without_results():
    assert make_report(History(Results.empty()), SETTINGS) is None
    assert make_report(history(CLEAR), SETTINGS, span=march(5, 9)) is None
    assert make_report(history(CLEAR), SETTINGS, span=parse_span("1", "999999")) is None


@pytest.mark.parametrize("status", [Status.PAUSED, Status.AUTO])
def test_an_ad_that_no_longer_runs_is_still_the_best_if_it_was(status):
    rivals = {"B": (100, 10), "C": (100, 3)}
    results = history(*[{"A": (100, 20)} | rivals] * 14, *[rivals] * 3 * (status is Status.AUTO)).results
    ads = tuple(replace(ad, status=status) if ad.name == "A" else ad for ad in results.ads)
    report = make_report(History(replace(results, ads=ads)), SETTINGS)
    assert (report.verdict.winner, report.rows[0].name) == ("A", "A")
    assert report.verdict.advice.endswith("A is not running now.")


def sheet(*lines):
    return History(read("\n".join(lines).encode()).results)


@pytest.mark.parametrize(
    ("blank", "headline", "part"),
    [
        ("100,", "€200 brought at least 5 conversions.", "€100"),
        (",3", "At least €100 brought 8 conversions.", "3 conversions"),
    ],
)
def test_a_blank_keeps_the_rest_of_its_result_in_the_totals_and_out_of_the_rate(blank, headline, part):
    report = make_report(
        sheet("date,ad,spend,conversions", "2026-03-01,A,100,5", f"2026-03-01,B,{blank}"), SETTINGS
    )
    assert (words(report.headline), report.totals.rate) == (headline, 0.05)
    assert part in words(report.notes[0])
    assert sum(row.exposure for row in report.rows) == report.totals.exposure


def test_the_totals_of_a_finished_test_name_its_winner_in_the_report_too():
    totals = sheet("ad,trials,successes", "A,100000,1000", "B,100000,3000")
    report = make_report(totals, suggest_settings(totals.results, "EUR"))
    assert report.verdict.winner == "B"
    assert [row.grade for row in report.rows] == [Grade.WINNER, Grade.LOSER]


def test_a_budget_that_never_moved_claims_no_gain():
    report = make_report(history(*[{"A": (150, 15), "B": (50, 1)}] * 14), SETTINGS)
    assert (report.gain_from_plans, report.gain_if_followed) == (None, None)
    assert "gained" not in words(report.gain_summary)


def test_broken_tracking_is_noted_and_crowns_nobody():
    alike = [{"A": (100, 10), "B": (100, 10)}] * 12
    results = history(*alike, *[{"A": (100, 1000), "B": (100, 10)}] * 6, *alike)
    report = make_report(results, SETTINGS, make_plan(results, SETTINGS))
    assert report.verdict.ads[0].p_best == pytest.approx(0.5, abs=0.05)
    assert report.totals.successes == 6540
    assert "broken on 13–18 Mar" in words(report.notes[0])


@pytest.mark.parametrize(("size", "is_in_doubt"), [(1, True), (100, False)])
def test_broken_tracking_puts_a_report_in_doubt_only_where_it_is_a_notable_part(size, is_in_doubt):
    results = history(*[{"A": (100, 10), "B": (100 * size, 10 * size)}] * 10)
    mark = TrackingMark(Level.AD, make_plan(results, SETTINGS).rows[0].key, march(3, 6), is_broken=True)
    settings = replace(SETTINGS, tracking_marks=(mark,))
    report = make_report(results, settings, make_plan(results, settings))
    assert (report.has_broken_tracking, bool(report.notes)) == (is_in_doubt, is_in_doubt)
    assert ("tracking seems to have been broken" in words(report.headline)) is is_in_doubt


def test_ads_that_share_one_budget_are_reported_one_by_one_with_the_verdict_on_them():
    days, settings = history(*[{"A1": (200, 60), "A2": (100, 10)}] * 30), replace(SETTINGS, level=Level.GROUP)
    report = make_report(days, settings)
    assert [row.name for row in report.rows] == ["A1", "A2"]
    assert report.verdict.winner == judge(days, settings).winner == "A1"


def test_no_report_advises_another_aim_where_the_platform_divides_the_one_budget():
    days = history(*[{"A1": (280, 28), "A2": (20, 1)}] * 6)
    assert "with the aim set to finding the winner" in make_report(days, SETTINGS).verdict.advice
    one_budget = replace(SETTINGS, level=Level.GROUP)
    verdict = make_report(days, one_budget).verdict
    assert verdict == judge(days, one_budget) and "aim" not in verdict.advice


def test_part_of_a_month_gets_the_budget_that_its_events_give_it():
    sale = Event(date(2026, 3, 1), date(2026, 3, 2), 3.0)
    settings = replace(SETTINGS, budget=Decimal(3500), monthly=Monthly(), day_weights=(sale,))
    assert make_report(history(*[CLEAR] * 5), settings, span=march(2, 3)).budget.amount == 400
