"""What a campaign does on the platforms by itself, morning after morning."""

from dataclasses import replace
from decimal import Decimal

import pytest

from app.features.campaigns.service import create_campaign, update_campaign
from app.features.overview.service import overview_of
from app.features.sources.service import automatic
from app.features.sources.service.automatic import allow_auto_apply, approve_by_itself, stop_auto_apply
from app.features.sources.service.reviewing import review_plan
from app.features.sources.service.sources import choices_in, choose_account
from app.features.sources.service.syncing import sync_source
from app.features.sources.service.writing import carry_out
from app.records.errors import Refusal
from app.records.settings import Cadence
from app.records.sources import Platform
from app.store.campaigns import find_campaign
from app.store.database import db, transaction
from app.store.plans import latest_plan
from app.store.sources import (
    find_auto_apply,
    find_source,
    latest_update,
    make_due,
    protections_of,
    updates_of,
)
from app.store.teams import User
from tests.campaigns import AUTHOR
from tests.connectors.fakes.server import AD_PLATFORMS
from tests.connectors.fakes.world import ACCOUNT_ID
from tests.features.sources.connected import lock, sync, trouble
from tests.features.sources.mornings import (
    MONDAY,
    april,
    back_up_to,
    end_the_day,
    live_total,
    platform_campaigns,
    restore_from,
    run_the_schedule,
)


def mornings(count, world, clock, *sources):
    for _ in range(count):
        for source in sources:
            sync(source)
        end_the_day(world, clock)


def test_budgets_that_rest_at_weekends_count_towards_the_total(start, shop, world):
    world.campaigns = platform_campaigns(9, 8, 3, 2, 5, 5)
    for campaign in world.campaigns[4:]:
        campaign.weekdays = frozenset(range(5))
    sync(start(bounds=("0.5", 600), max_change=0.3))
    assert (find_auto_apply(shop).held_back, latest_plan(shop).applied_at is None) == ("", False)
    assert live_total(world) <= 600
    assert [row.now for row in latest_plan(shop).plan.rows] == [100] * 6


def test_a_live_budget_that_has_never_delivered_counts_towards_the_total(start, shop, world):
    source = start(9, 3, 2, bounds=("0.5", 300))
    world.campaigns.append(replace(world.campaigns[0], id="19", name="New", ads={}))
    sync(source)
    assert world.writes == []
    assert "would come to €400.00" in find_auto_apply(shop).held_back


def approved_by_itself(shop, source):
    with transaction():
        make_due([source.id])
    sync_source(source.id)
    return approve_by_itself(shop)


@pytest.mark.parametrize("meanwhile", ["another is raised", "the bound is lowered", "it is turned off"])
def test_the_writer_checks_the_leave_and_the_live_total_itself(start, shop, owner, world, meanwhile):
    source = start(9, 3, 2, 4, bounds=("0.5", 400))
    lock(shop, a=130, b=90, c=80, d=100)
    update_id = approved_by_itself(shop, source)
    if meanwhile == "another is raised":
        world.on("written", lambda: setattr(world.campaigns[3], "amount", Decimal(150)))
    elif meanwhile == "the bound is lowered":
        allow_auto_apply(shop, owner.user, Decimal("0.25"), Decimal(400))
    else:
        stop_auto_apply(shop, AUTHOR)
    carry_out(update_id)
    assert world.amounts["A"] == 100
    assert latest_update(shop).problem


@pytest.fixture
def twin(shop, owner):
    """Makes a second campaign on the same ad account, which also applies by itself."""

    def twin(source):
        other = create_campaign(
            shop.team_id, AUTHOR, "Twin", replace(shop.settings, limits=()), shop.time_zone
        )
        selection = choices_in(source.connection, ACCOUNT_ID).select("")
        its_source = sync(choose_account(other, AUTHOR, source.connection, selection))
        allow_auto_apply(other, owner.user, Decimal("0.2"), Decimal(300))
        return other, its_source

    return twin


def test_only_one_campaign_writes_a_budget(start, twin, shop, world, clock):
    source = start(9, 3, 2, bounds=("0.2", 300), max_change=0.2)
    other, its_source = twin(source)
    mornings(2, world, clock, source, its_source)
    sync(its_source)
    assert (len(updates_of(shop, limit=9)), updates_of(other, limit=9)) == (2, [])
    assert "Another campaign sets this budget" in review_plan(other).left_out[0][1]


def test_a_campaign_that_takes_over_a_budget_waits_for_the_next_period(start, twin, shop, world, clock):
    source = start(9, 3, 2, bounds=("0.2", 300), max_change=0.2)
    other, its_source = twin(source)
    lock(shop, a=110, b=100, c=90)
    sync(source)
    update_campaign(shop, AUTHOR, {"is_archived": True})
    lock(other, a=120, b=100, c=80)
    sync(its_source)
    assert "already in this period" in find_auto_apply(other).held_back
    assert world.amounts == {"A": 110, "B": 100, "C": 90}
    end_the_day(world, clock)
    sync(its_source)
    assert world.amounts == {"A": 120, "B": 100, "C": 80}


def test_a_weekly_campaign_that_is_synced_each_morning_applies_once_a_week(start, shop, world, clock):
    source = start(20, 3, 2, bounds=("0.2", 300), cadence=Cadence.WEEK, budget=Decimal(2100), max_change=0.1)
    mornings(8, world, clock, source)
    assert [each.created_at.day for each in updates_of(shop, limit=9)] == [22, 15]


def test_turning_it_on_makes_the_plans_keep_within_the_bound(start, shop, world):
    sync(start(20, 9, 3, 2, bounds=("0.2", 400)))
    assert (find_auto_apply(shop).held_back, bool(world.writes)) == ("", True)
    assert all(80 <= each <= 120 for each in world.amounts.values())


def test_a_small_row_keeps_the_cap_so_that_the_plan_applies(start, shop, world):
    world.campaigns = [
        *platform_campaigns(60, 30, 20, amount=400),
        platform_campaigns(0, 0, 0, 0, amount=15)[3],
    ]
    sync(start(bounds=("0.25", 1215), max_change=0.2))
    assert (find_auto_apply(shop).held_back, world.amounts["D"] >= 12, bool(world.writes)) == ("", True, True)


def test_nothing_is_paused_by_itself_for_a_plan(start, shop, world):
    source = start(9, 3, 2, bounds=(1, 300))
    lock(shop, a=200, b=100, c=0)
    sync(source)
    assert (world.writes, world.switches) == ([], [])
    assert "a person must approve" in find_auto_apply(shop).held_back


def spent_in_march(world):
    first, last = MONDAY.date().replace(day=1), MONDAY.date().replace(day=31)
    return sum(figures.spend for *_, figures in world.results(first, last))


def test_a_month_whose_budget_is_lowered_is_protected_and_then_put_back_exactly(
    overspending, shop, world, clock
):
    source = overspending(6000, bounds=("0.2", 300), protects=True)
    sync(source)
    assert "protect the month" in trouble(shop)
    assert overview_of([shop])[0].summary.pacing.projected.estimate == pytest.approx(6000, abs=1)
    mornings(17, world, clock, source)
    assert 5900 < spent_in_march(world) <= 6030
    april(clock)
    run_the_schedule()
    assert (world.amounts, protections_of([shop])) == ({"A": 100, "B": 100, "C": 100}, [])


def test_without_that_leave_nothing_is_written_and_the_reason_stays(overspending, shop, world, clock):
    source = overspending(4900, bounds=("0.2", 300))
    for _ in range(4):
        mornings(1, world, clock, source)
        assert find_auto_apply(shop).held_back
    assert world.writes == []


def test_a_month_that_is_on_pace_is_left_alone(overspending, world):
    sync(overspending(9300, protects=True))
    assert (world.writes, world.switches) == ([], [])


@pytest.mark.parametrize("platform", AD_PLATFORMS)
def test_a_used_up_month_is_paused_and_only_that_is_resumed(overspending, world, clock, platform):
    source = overspending(4000, protects=True, platform=platform)
    world.campaigns[2].is_paused = True
    sync(source)
    assert (live_total(world), world.writes) == (0, [])
    run_the_schedule()
    assert live_total(world) == 0
    april(clock)
    run_the_schedule()
    assert [each.is_paused for each in world.campaigns] == [False, False, True]


def test_a_lifetime_budget_that_would_use_up_the_month_is_paused_alone(overspending, shop, world):
    source = overspending(5050, protects=True, bounds=("0.2", 300))
    world.campaigns[2].kind = "lifetime"
    sync(source)  # €50 for each of 17 days
    assert [(each.amount, each.is_paused) for each in world.campaigns] == [
        (25, False),
        (25, False),
        (100, True),
    ]
    assert find_auto_apply(shop).held_back == ""


def test_where_the_minimums_leave_no_room_for_all_the_worst_is_paused(overspending, world):
    sync(overspending(6070, protects=True, platform=Platform.TIKTOK))  # €110 a day, and €50 is the least
    assert (world.amounts["A"], live_total(world), len(world.switches)) == (55, 110, 1)


def test_protecting_the_month_on_the_page_does_not_let_plans_apply(overspending, shop, owner):
    overspending(9300)
    address, offered = f"/campaigns/{shop.id}/apply/automatic", {"max_change": "20", "max_daily_total": "360"}
    assert 'value="360"' in owner.get(address).text
    owner.post(address, data=offered | {"protects_month": "y"})
    assert (find_auto_apply(shop).protects_month, find_auto_apply(shop).applies_plans) == (True, False)
    owner.post(address, data=offered | {"applies_plans": "y"})
    assert (find_auto_apply(shop).max_change, find_auto_apply(shop).max_daily_total) == (Decimal("0.2"), 360)
    assert owner.post(address, data={"applies_plans": "y"}).status_code == 400


def test_a_budget_that_somebody_changed_during_protection_is_not_put_back(overspending, shop, world, clock):
    sync(overspending(6000, protects=True))
    world.campaigns[1].amount = Decimal(55)
    april(clock)
    run_the_schedule()
    assert (world.amounts, protections_of([shop])) == ({"A": 100, "B": 55, "C": 100}, [])
    assert "budget of B" in trouble(shop)


def test_putting_back_is_tried_again_after_a_failure(overspending, world, clock):
    sync(overspending(6000, protects=True))
    april(clock)
    world.on("write", "refused", skip=1)
    run_the_schedule()
    run_the_schedule()
    assert live_total(world) < 300
    clock.shift(automatic.PUT_BACK_WAIT)
    run_the_schedule()
    assert live_total(world) == 300


def test_once_the_leave_is_gone_a_person_is_asked_to_put_back(overspending, shop, owner, world, clock):
    sync(overspending(6000, protects=True))
    stop_auto_apply(shop, AUTHOR)
    april(clock)
    clock.shift(3600)
    run_the_schedule()
    assert (live_total(world) < 300, "have not been put back" in trouble(shop)) == (
        True,
        True,
    )
    from_overview = owner.get(f"/campaigns/{shop.id}/apply/latest").location
    owner.post(f"{from_overview}/revert")
    db.session.rollback()
    assert (live_total(world), trouble(shop)) == (300, "")


@pytest.mark.parametrize("meanwhile", ["a plan applies", "it is turned off"])
def test_after_a_restore_nothing_applies_until_an_owner_says_so(
    start, shop, owner, world, tmp_path, meanwhile
):
    source, user_id, ids = start(9, 3, 2, bounds=("0.2", 300), max_change=0.1), owner.user.id, shop.id
    source_id, backup = source.id, back_up_to(tmp_path)
    sync(source) if meanwhile == "a plan applies" else stop_auto_apply(shop, AUTHOR)
    before = world.amounts
    restore_from(backup)
    shop, source = find_campaign(ids), sync(find_source(source_id))
    assert (world.amounts, "restored from a backup" in trouble(shop)) == (before, True)
    allow_auto_apply(shop, db.session.get_one(User, user_id), Decimal("0.2"), Decimal(300))
    sync(source)
    assert world.amounts != before


def test_only_a_monthly_budget_can_be_protected(start):
    with pytest.raises(Refusal, match="budget for each month"):
        start(9, 3, protects=True)


def test_a_total_beyond_the_change_cap_waits_and_says_so(start, shop, world):
    sync(start(9, 5, 2, bounds=("0.2", 400), budget=Decimal(200)))
    assert ("more than the change cap" in find_auto_apply(shop).held_back, world.writes) == (True, [])
