from dataclasses import replace

import numpy as np
import pytest

from app.planner.activity import State
from app.planner.observing import observe
from app.planner.rows import rows_at
from app.planner.trends import beta_curves
from app.records.ads import Ad, Level, Status
from app.records.results import History, Period, Restatement
from app.records.settings import Cadence, Discount, Goal
from tests.histories import by_name, daily, days, money_settings, plan_of, results_of, steady

RAN = {"spend": 10, "conversions": 1}
IDLE = {"spend": 0, "conversions": 0}


def observed(*rows, ads=(), previous=None, **settings):
    return observe(History(results_of(*rows, ads=ads)), money_settings(**settings), previous)


def states(*rows, **options):
    seen = observed(*rows, **options)
    return {row.name: state for row, state in zip(seen.rows, seen.states, strict=True)}


def test_a_result_that_lacks_one_of_the_goals_numbers_is_left_out_but_a_zero_is_not():
    seen = observed(("A", days(0), {"spend": 10}), ("A", days(1), {"spend": 20, "conversions": 0}))
    assert seen.observations.spend.tolist() == [[0], [20]]


def test_clicks_that_are_not_known_stay_unknown():
    seen = observed(("A", days(0), RAN | {"clicks": 7}), ("B", days(0), RAN), ("C", days(0), IDLE))
    assert np.array_equal(seen.observations.clicks, [[7, np.nan, 0]], equal_nan=True)


def test_revenue_comes_with_its_orders():
    seen = observed(("A", days(0), RAN | {"revenue": 80}), goal=Goal.REVENUE_PER_SPEND).observations
    assert (seen.is_revenue, seen.successes.tolist(), seen.orders.tolist()) == (True, [[80]], [[1]])


def test_overlapping_periods_are_joined_and_gaps_keep_their_age():
    seen = observed(*daily("A", [0, 1, 2, 9], **RAN), ("B", days(1, 3), RAN))
    assert seen.periods == (days(0), days(1, 3), days(9))
    assert seen.observations.spend.tolist() == [[10, 0], [20, 10], [10, 0]]
    assert seen.observations.ages.tolist() == [9, 6, 0]
    assert seen.observations.lengths.tolist() == [1, 3, 1]


def test_restatements_and_ages_are_counted_in_the_goal_and_in_planned_periods():
    reports = (
        Restatement(0, 7, (900, 9, 2, 50, np.nan), (950, 10, 5, 55, np.nan)),
        Restatement(0, 7, (900, 9, np.nan, 50, np.nan), (950, 10, 5, 55, np.nan)),
    )
    history = History(results_of(("A", days(0, 6), RAN), ("A", days(7, 13), RAN)), reports, (7, 0))
    seen = observe(history, money_settings(cadence=Cadence.WEEK)).observations
    assert seen.restatements.tolist() == [[0, 50, 2, 1, 55, 5]]
    assert seen.reported_ages.tolist() == seen.ages.tolist() == [1, 0]


@pytest.mark.parametrize(
    ("rows", "cadence", "now"),
    [
        ([("A", days(0, 9), {"spend": 100})], Cadence.DAY, 10),
        (daily("A", range(20), spend=10), Cadence.WEEK, 70),
        (daily("A", range(3), spend=10), Cadence.WEEK, 70),
        ([("A", days(0, 27), {"spend": 400})], Cadence.WEEK, 100),
    ],
)
def test_what_an_ad_uses_now_is_scaled_to_the_planned_period(rows, cadence, now):
    assert observed(*rows, cadence=cadence).now.tolist() == pytest.approx([now])


def test_ads_that_stopped_or_never_ran_are_told_from_new_ones():
    rows = [
        *daily("Running", range(9), **RAN),
        *daily("Missed a day", range(8), **RAN),
        *daily("Dropped from the file", range(7), **RAN),
        *daily("Listed with zeros", range(3), **RAN),
        *daily("Listed with zeros", range(3, 9), spend=0, conversions=1),
        *daily("Only ever listed", range(9), **IDLE),
        *daily("Announced today", [8], **IDLE),
        *daily(Ad("Idle in an export", ad_id="7"), [8], **IDLE),
        *daily(Ad("Forced", status=Status.RUNNING), [0], **RAN),
        *daily(Ad("Paused", status=Status.PAUSED), range(9), **RAN),
    ]
    assert states(*rows, ads=[Ad("Added by hand")]) == {
        "Running": State.ACTIVE,
        "Missed a day": State.ACTIVE,
        "Dropped from the file": State.STOPPED,
        "Listed with zeros": State.STOPPED,
        "Only ever listed": State.NEVER_RAN,
        "Announced today": State.ACTIVE,
        "Idle in an export": State.NEVER_RAN,
        "Forced": State.ACTIVE,
        "Paused": State.PAUSED,
        "Added by hand": State.ACTIVE,
    }


def test_zeros_in_numbered_periods_announce_a_new_ad():
    assert states(("A", Period.numbered(1), RAN), ("B", Period.numbered(1), IDLE))["B"] is State.ACTIVE


@pytest.mark.parametrize(("late", "state", "now"), [(5, State.ACTIVE, 10), (25, State.STOPPED, 0)])
def test_a_channel_whose_file_is_late_has_not_stopped_until_weeks_have_passed(late, state, now):
    seen = observed(
        *daily(Ad("A", "Meta"), range(30), **RAN), *daily(Ad("B", "Google"), range(30 - late), **RAN)
    )
    assert (seen.states[1], seen.now[1]) == (state, now)


def test_an_ad_that_the_plan_rested_may_come_back_however_long_it_rests():
    rows = steady({"Good": 10, "Poor": 1})
    plan = plan_of(rows)
    assert by_name(plan, "amount")["Poor"] == 0
    for number in range(14, 20):
        rows += daily("Good", [number], spend=300, conversions=30)
        plan = plan_of(rows, plan)
    assert by_name(plan, "active")["Poor"]
    assert states(*rows)["Poor"] is State.STOPPED


def test_a_revived_ad_stays_in_until_its_period_is_reported():
    rows = [*daily("Good", range(9), **RAN), *daily("Rested", range(3), **RAN)]
    forced = [(Ad(ad, status=Status.RUNNING), period, metrics) for ad, period, metrics in rows]
    revived = plan_of(forced)
    assert states(*rows, previous=revived)["Rested"] is State.ACTIVE
    assert states(*rows, *daily("Good", [9], **RAN), previous=revived)["Rested"] is State.STOPPED


def test_a_row_adds_up_its_ads_and_is_active_if_any_is():
    one, two = Ad("1", group="Set"), Ad("2", group="Set", status=Status.PAUSED)
    seen = observed((one, days(0), RAN), (two, days(0), RAN), ("Loose", days(0), RAN), level=Level.GROUP)
    assert [(row.name, row.level) for row in seen.rows] == [("Set", Level.GROUP), ("Loose", Level.AD)]
    assert seen.observations.spend.tolist() == [[20, 10]]
    assert seen.active.all()


def test_groups_go_by_their_id_and_otherwise_by_their_parents_and_name():
    ads = [
        Ad("1", "Meta", "Sales", "Old name", group_id="5"),
        Ad("2", "Meta", "Sales", "New name", group_id="5"),
        Ad("Typed in", "Meta", "Sales", "New name"),
        Ad("3", "Google", "Sales", "New name"),
    ]
    rows = rows_at(ads, Level.GROUP)
    assert [(row.name, row.members) for row in rows] == [
        ("New name (Meta)", (0, 1, 2)),
        ("New name (Google)", (3,)),
    ]


def test_names_gain_only_what_tells_them_apart():
    ads = [Ad("A", "Meta", group="X"), Ad("A", "Meta", group="Y"), Ad("B", "Meta", group="X")]
    assert [row.name for row in rows_at(ads, Level.AD)] == ["A (X)", "A (Y)", "B"]


def test_no_two_rows_ever_share_a_name_or_a_key():
    ads = [Ad("A"), Ad("A"), Ad("A #2"), Ad("A", group="X"), Ad("A (X)"), Ad("b", "a/"), Ad("b", "a", "/")]
    rows = rows_at(ads, Level.AD)
    assert len({row.name for row in rows}) == len({row.key for row in rows}) == len(ads)


def test_a_stored_ad_keeps_its_key_when_it_is_renamed():
    ad = Ad("A", id=17)
    assert [row.key for each in (ad, replace(ad, name="B")) for row in rows_at([each], Level.AD)] == [
        "17",
        "17",
    ]


def test_the_table_under_the_beta_curves_counts_results_as_the_discount_does():
    settings = money_settings(discount=Discount.CONSTANT, cutoff=7)
    beta = beta_curves(observe(History(results_of(*steady({"A": 5, "B": 3}))), settings), settings)
    assert (beta.successes.tolist(), beta.used.tolist()) == ([35, 21], [700, 700])
