"""What was paused or lowered from here comes back: for a holdout test, and after a protected month."""

from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

import pytest

from app.features.campaigns.service import update_campaign
from app.features.overview.service import overview_of
from app.features.sources.service.automatic import allow_auto_apply
from app.features.sources.service.reviewing import approve, revert, review_plan
from app.features.sources.service.sources import choices_in, choose_account, remove_source
from app.features.sources.service.writing import carry_out
from app.records.errors import Conflict
from app.records.outcomes import HeldOut, Holdout, Role
from app.records.reports import Action
from app.records.settings import Monthly
from app.records.sources import Platform
from app.store.database import db, transaction
from app.store.plans import latest_plan
from app.store.results import load_places
from app.store.sources import find_auto_apply, latest_update, protections_of
from tests.campaigns import AUTHOR
from tests.connectors.fakes.server import AD_PLATFORMS
from tests.connectors.fakes.world import ACCOUNT_ID
from tests.features.sources.connected import sync, trouble
from tests.features.sources.mornings import (
    april,
    end_the_day,
    live_total,
    platform_campaigns,
    run_the_schedule,
)


def apply(campaign, review=None):
    review = review or review_plan(campaign)
    carry_out(approve(campaign, AUTHOR, review.stored, review.last_update_id, review.seen).id)
    db.session.rollback()
    return latest_update(campaign)


def switched_on(world):
    return [each.name for each in world.campaigns if not each.is_paused]


@pytest.fixture
def second_week(start, shop, world, clock):
    """A holdout test has had its first week, in which the first row was off."""

    def second_week(platform=Platform.META, pause=apply):
        world.campaigns = platform_campaigns(9, 5, 5)
        if platform is Platform.GOOGLE:
            world.campaigns[0].kind = "shared"
        source, row = start(platform=platform, bounds=("0.2", 300)), latest_plan(shop).plan.rows[0]
        test = Holdout(Role.BRAND, world.today(), 6, (HeldOut(row.level, row.key, Decimal(90)),))
        update_campaign(shop, AUTHOR, {"holdouts": (test,)})
        pause(shop)
        assert switched_on(world) == ["B", "C"]
        for _ in range(7):
            end_the_day(world, clock)
        return sync(source)

    return second_week


@pytest.mark.parametrize("platform", AD_PLATFORMS)
def test_a_holdout_test_switches_its_row_on_again_once_approved(second_week, shop, world, platform):
    second_week(platform)
    assert (switched_on(world), bool(find_auto_apply(shop).held_back)) == (["B", "C"], True)
    update = apply(shop)
    assert (update.problem, switched_on(world), world.amounts["A"]) == ("", ["A", "B", "C"], 90)
    assert (bool(latest_plan(shop).applied_at), find_auto_apply(shop).held_back) == (True, "")
    carry_out(revert(shop, AUTHOR, update).id)
    assert (switched_on(world), world.amounts["A"]) == (["B", "C"], 100)


def test_a_plan_never_switches_on_what_somebody_else_paused(second_week, shop, world):
    second_week(pause=lambda _: setattr(world.campaigns[0], "is_paused", True))
    assert "was not paused from here" in review_plan(shop).left_out[0][1]


def test_a_budget_that_was_raised_while_it_was_paused_is_not_switched_on(second_week, shop, world):
    second_week()
    review = review_plan(shop)
    world.campaigns[0].amount = Decimal(1000)
    assert "Sync, and review again" in review_plan(shop).left_out[0][1]
    review.offers[:] = [each for each in review.offers if each.change.act == "resume"]
    assert ("Somebody changed" in apply(shop, review).problem, switched_on(world)) == (True, ["B", "C"])


def test_following_plans_in_a_protected_month_does_not_keep_the_budgets_low(overspending, shop, world, clock):
    sync(overspending(6000, protects=True))
    apply(shop)
    assert len(set(world.amounts.values())) > 1
    april(clock)
    run_the_schedule()
    assert (world.amounts, trouble(shop)) == ({"A": 100, "B": 100, "C": 100}, "")


def test_a_plan_that_brings_the_budgets_back_up_ends_the_protection(overspending, shop, world):
    sync(overspending(6000, protects=True))
    update_campaign(shop, AUTHOR, {"budget": Decimal(20_000)})
    apply(shop)
    assert (min(world.amounts.values()) >= 100, protections_of([shop])) == (True, [])


def test_a_paused_month_asks_for_nothing_until_it_has_money_again(overspending, shop, owner, world, clock):
    source = sync(overspending(4250, protects=True))
    for _ in range(2):
        end_the_day(world, clock)
    sync(source)
    assert overview_of([shop])[0].tasks == ()
    assert "paused to protect the month" in owner.get(f"/campaigns/{shop.id}", follow_redirects=True).text
    update_campaign(shop, AUTHOR, {"budget": Decimal(9000)})
    assert "money to spare" in overview_of([shop])[0].tasks[0].cause
    apply(shop)
    assert (switched_on(world), protections_of([shop])) == (["A", "B", "C"], [])


def test_a_budget_that_was_lowered_and_then_paused_is_recorded_as_put_back(overspending, shop, world):
    source = sync(overspending(6000, protects=True))
    update_campaign(shop, AUTHOR, {"budget": Decimal(4000)})
    sync(source)
    carry_out(revert(shop, AUTHOR, latest_update(shop)).id)
    assert (live_total(world), [each.amount for each in load_places(shop).holders]) == (300, [100] * 3)


def test_the_way_back_is_not_removed_unawares_and_a_lost_one_ends(overspending, shop, clock):
    source = sync(overspending(4000, protects=True))
    with pytest.raises(Conflict, match="Put them back first"):
        remove_source(source, AUTHOR)
    with transaction():
        db.session.delete(source.connection)
    april(clock)
    run_the_schedule()
    assert (protections_of([shop]), "has been removed" in trouble(shop)) == ([], True)


def rows_now(campaign):
    return [row.now for row in latest_plan(campaign).plan.rows]


def test_the_best_goes_on_and_what_is_put_back_counts_at_once(overspending, shop, world, clock):
    source = sync(overspending(4300, protects=True))
    assert switched_on(world) == ["A"]
    for _ in range(17):
        end_the_day(world, clock)
    run_the_schedule()
    sync(source)
    assert (live_total(world), rows_now(shop)) == (300, [100] * 3)


def test_a_budget_that_somebody_switches_on_counts_until_it_proves_idle(start, shop, world, clock):
    source, resting = start(9, 5, 2), world.campaigns[1]
    resting.is_paused = True
    for _ in range(10):
        end_the_day(world, clock)
    sync(source)
    resting.is_paused = False
    sync(source)
    assert rows_now(shop) == [100] * 3
    resting.is_paused = True  # so that it spends nothing, though it is on at each sync
    for _ in range(8):
        end_the_day(world, clock)
    resting.is_paused = False
    sync(source)
    assert rows_now(shop) == [100, 0, 100]


@pytest.mark.parametrize("step", ["archive", "delete", "disconnect"])
def test_nothing_leaves_a_protected_month_paused_for_good(overspending, shop, owner, world, clock, step):
    source = sync(overspending(4000, protects=True))
    removal = f"/teams/{shop.team_id}/connections/{source.connection_id}/remove"
    answer = owner.post(removal if step == "disconnect" else f"/campaigns/{shop.id}/{step}")
    assert (answer.status_code, "Put them back first" in answer.text) == (409, True)
    april(clock)
    run_the_schedule()
    assert live_total(world) == 300


def test_an_account_that_stands_still_is_not_missing_results(overspending, shop, world, clock):
    source = sync(overspending(4000, protects=True))
    for _ in range(16):
        end_the_day(world, clock)
    assert (sync(source).remedy, overview_of([shop])[0].tasks) == (None, ())
    end_the_day(world, clock)
    run_the_schedule()
    plan = latest_plan(shop).plan
    assert (plan.period.start, rows_now(shop)) == (world.today(), [100] * 3)
    end_the_day(world, clock)
    assert sync(source).remedy is None


def spent_by_the_end_of_march(world, clock):
    spent = 4200
    while world.today().month == 3:
        run_the_schedule()
        spent += live_total(world)
        end_the_day(world, clock)
    return spent


def test_a_month_is_protected_while_its_reports_fail(overspending, world, clock):
    overspending(7000, protects=True)
    world.on("results", "refused", times=99)
    assert 6950 < spent_by_the_end_of_march(world, clock) <= 7000


def test_an_account_whose_access_has_ended_leaves_the_others_to_protect_the_month(
    clock, shop, connect, owner, world
):
    world.campaigns = platform_campaigns(9, 5, 2)
    for platform, ids in ((Platform.GOOGLE, ["12", "13"]), (Platform.META, ["11"])):
        connection = connect(platform, can_apply=True).connection
        sync(choose_account(shop, AUTHOR, connection, choices_in(connection, ACCOUNT_ID).select("", ids)))
    update_campaign(shop, AUTHOR, {"monthly": Monthly(), "budget": Decimal(8000)})
    allow_auto_apply(shop, owner.user, None, None, protects_month=True)
    with transaction():
        connection.credentials = ""
    assert 7900 < spent_by_the_end_of_march(world, clock) <= 8040
    assert world.amounts["A"] == 100


@pytest.mark.parametrize(("amount", "left_on"), [(10_000, ["B", "C"]), (600, ["A", "B", "C"])])
def test_a_raise_that_would_use_up_the_month_in_a_day_is_stopped_before_it_has_spent(
    overspending, world, clock, amount, left_on
):
    source = overspending(9300, protects=True)
    end_the_day(world, clock)
    world.campaigns[0].amount = Decimal(amount)
    sync(source)
    assert (switched_on(world), world.writes) == (left_on, [])


def test_nothing_is_put_back_until_the_month_is_over_in_the_ad_account(overspending, shop, world, clock):
    world.time_zone = "America/Los_Angeles"
    source = sync(overspending(5000, protects=True, bounds=("0.2", 300)))
    with transaction():
        source.due_at, find_auto_apply(shop).held_back = None, "Budgets have been lowered."
    april(clock)
    run_the_schedule()
    assert live_total(world) < 300
    clock.shift(timedelta(hours=9))
    run_the_schedule()
    assert (live_total(world), find_auto_apply(shop).held_back) == (300, "")


def test_cuts_that_start_at_midnight_allow_for_what_today_still_spends(start, world):
    world.campaigns = [replace(each, by_group=True) for each in platform_campaigns(9, 5, 2)]
    sync(start(platform=Platform.TIKTOK, protects=True, monthly=Monthly(), budget=Decimal(5700)))
    assert world.amounts == dict.fromkeys("ABC", (5700 - 4200 - 300) / 16 / 3)


def test_what_protection_has_paused_is_not_projected(overspending, shop, world, clock):
    source = sync(overspending(4300, protects=True))
    for _ in range(4):
        (item,) = overview_of([shop])
        assert item.summary.pacing.projected.estimate == pytest.approx(4300, abs=5)
        assert Action.CHECK_PACING not in [task.action for task in item.tasks]
        end_the_day(world, clock)
        sync(source)


def test_an_account_whose_access_has_ended_stays_in_the_projection(clock, shop, connect, world):
    world.campaigns, sources = platform_campaigns(9, 5, 2), []
    for platform, ids in ((Platform.GOOGLE, ["12", "13"]), (Platform.META, ["11"])):
        connection = connect(platform).connection
        chosen = choices_in(connection, ACCOUNT_ID).select("", ids)
        sources.append(sync(choose_account(shop, AUTHOR, connection, chosen)))
    update_campaign(shop, AUTHOR, {"monthly": Monthly(), "budget": Decimal(8000)})
    for _ in range(16):
        end_the_day(world, clock)
        sync(sources[0])
        assert overview_of([shop])[0].summary.pacing.projected.estimate == pytest.approx(9300, rel=0.01)
