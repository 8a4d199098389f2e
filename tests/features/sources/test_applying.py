"""Setting budgets on a platform, with a failure between every two steps."""

from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

import pytest

from app.features.budgets.service import budgets_of, update_account
from app.features.campaigns.service import move_campaign, update_campaign
from app.features.sources.service import writing
from app.features.sources.service.automatic import allow_auto_apply
from app.features.sources.service.reviewing import (
    approve,
    can_apply,
    can_revert,
    revert,
    review_plan,
    update_for,
)
from app.features.sources.service.sources import add_address, allow_applying
from app.features.sources.service.syncing import start_what_is_due
from app.features.sources.service.writing import carry_out
from app.ingest.answers import ImportAnswers
from app.ingest.files import File
from app.jobs import Lease
from app.records.ads import Level
from app.records.errors import Conflict, Refusal
from app.records.plans import Plan
from app.records.settings import Bound, Cadence, Limit
from app.records.sources import Platform, Progress
from app.store.ads import load_ads
from app.store.campaigns import changes_of, find_campaign
from app.store.database import db, transaction, utc_now
from app.store.plans import latest_plan
from app.store.results import load_places
from app.store.sources import find_auto_apply, find_connection, find_update, latest_update, sources_of
from app.store.teams import add_team
from tests.campaigns import AUTHOR, import_files
from tests.connectors.fakes.server import AD_PLATFORMS
from tests.connectors.fakes.world import ACCOUNT_ID
from tests.features.sources.connected import as_job, lock, owner_of, sync, trouble

BEFORE = {"Reviews": 100, "Winter sale": 100, "Carousel": 100}
PLANNED = {"Reviews": 130, "Winter sale": 90, "Carousel": 80}
MADE, SENT, NOT_MADE = Progress.MADE, Progress.SENT, Progress.NOT_MADE


@pytest.fixture
def ready(shop, connect):
    """A source that may apply, and a plan to go from `BEFORE` to `PLANNED`."""

    def ready(platform=Platform.META):
        source = sync(connect(platform, can_apply=True))
        lock(shop, reviews=130, winter=90, carousel=80)
        return source

    return ready


def approved(campaign, review=None):
    review = review or review_plan(campaign)
    return approve(campaign, AUTHOR, review.stored, review.last_update_id, review.seen)


def done(update):
    with as_job("the job"):
        carry_out(update.id)
    db.session.rollback()
    return find_update(update.id)


def progress(update):
    return [change.progress for change in update.changes]


def applied(campaign):
    """What the record has for each budget, or None while nothing is applied for the latest plan."""
    held = budgets_of(load_places(campaign), campaign.settings)
    return (
        {each.holder.place.name: each.holder.amount for each in held}
        if latest_plan(campaign).applied_amounts
        else None
    )


def set_by_hand(world, campaign_id, amount):
    return lambda: setattr(world.holder(campaign_id), "amount", Decimal(amount))


@pytest.mark.parametrize("platform", AD_PLATFORMS)
def test_a_plan_is_applied_decreases_first_recorded_and_put_back(shop, ready, world, platform):
    ready(platform)
    assert can_apply(shop, latest_plan(shop))
    update = done(approved(shop))
    assert (update.problem, world.writes) == ("", [("Carousel", 80), ("Winter sale", 90), ("Reviews", 130)])
    assert (applied(shop), review_plan(shop).offers) == (PLANNED, [])
    assert changes_of(shop, limit=1)[0].summary.startswith("Made 3 changes")

    back = done(revert(shop, AUTHOR, update))
    assert world.writes[3:] == [("Reviews", 100), ("Carousel", 100), ("Winter sale", 100)]
    assert (applied(shop), can_revert(shop, back), can_revert(shop, update)) == (None, False, False)


def test_a_plan_stays_applied_after_a_sync_until_it_is_put_back(shop, ready):
    source = ready()
    update = done(approved(shop))
    sync(source)
    assert (applied(shop), can_apply(shop, latest_plan(shop))) == (PLANNED, False)
    assert update_for(shop, latest_plan(shop)) is update
    done(revert(shop, AUTHOR, update))
    assert (applied(shop), can_apply(shop, latest_plan(shop))) == (None, True)


@pytest.mark.parametrize("is_synced", [False, True])
def test_a_second_plan_for_the_day_also_takes_back_what_the_first_raised(shop, ready, world, is_synced):
    source = ready()
    done(approved(shop))
    if is_synced:
        sync(source)
    lock(shop, reviews=100, winter=120, carousel=80)
    assert not any(offer.has_drifted for offer in review_plan(shop).offers)
    second = done(approved(shop))
    assert world.writes[3:] == [("Reviews", 100), ("Winter sale", 120)]
    assert applied(shop) == world.amounts
    done(revert(shop, AUTHOR, second))
    assert world.amounts == PLANNED
    assert applied(shop) == PLANNED


def test_nothing_can_be_applied_until_an_owner_allows_it(shop, ready, world):
    connection = ready().connection
    earlier = review_plan(shop)
    allow_applying(connection, False)
    review = review_plan(shop)
    assert (review.offers, {reason for _, reason in review.left_out}) == (
        [],
        {"Its connection may only read."},
    )
    with pytest.raises(Conflict):
        approved(shop, earlier)
    assert not can_apply(shop, latest_plan(shop))


def test_turning_it_off_stops_an_update_that_is_under_way(app, shop, ready, world):
    connection_id = ready().connection_id

    def turn_off():
        with app.app_context():
            allow_applying(find_connection(connection_id), False)

    world.on("written", turn_off)
    assert progress(done(approved(shop))) == [MADE, NOT_MADE, NOT_MADE]


def test_a_plan_that_has_been_replaced_is_refused(shop, ready, world):
    ready()
    review = review_plan(shop)
    lock(shop, reviews=120, winter=90, carousel=90)
    with pytest.raises(Conflict, match="newer plan"):
        approved(shop, review)
    update = approved(shop)
    lock(shop, reviews=110, winter=95, carousel=95)
    assert ("newer plan" in done(update).problem, world.writes) == (True, [])


def test_a_plan_for_a_day_that_is_over_is_refused(shop, connect, world, monkeypatch):
    earlier = world.today() - timedelta(3)
    monkeypatch.setattr(world, "today", lambda: earlier)
    sync(connect(can_apply=True))
    assert not can_apply(shop, lock(shop, reviews=130, winter=90, carousel=80))
    with pytest.raises(Refusal, match="up to date first"):
        review_plan(shop)


def test_the_review_starts_from_the_live_budget(shop, ready, world):
    ready()
    set_by_hand(world, "13", 85)()
    review = review_plan(shop)
    assert [(each.change.before, each.has_drifted) for each in review.offers] == [
        (85, True),
        (100, False),
        (100, False),
    ]
    assert review.net_change == 15


def test_a_budget_changed_after_the_review_stops_everything(shop, ready, world):
    ready()
    update = approved(shop)
    set_by_hand(world, "11", 110)()
    assert "Reviews meanwhile, from €100.00 to €110.00" in done(update).problem
    assert (world.writes, applied(shop), can_revert(shop, update)) == ([], None, False)


def test_a_budget_that_we_never_changed_is_not_put_back_to_what_the_approval_claimed(shop, ready, world):
    ready()
    review = review_plan(shop)
    set_by_hand(world, "11", 130)()
    in_cents = {review.offers[-1].change.key: Decimal(10_000)}
    update = done(approve(shop, AUTHOR, review.stored, review.last_update_id, in_cents))
    assert ("meanwhile" in update.problem, can_revert(shop, update)) == (True, False)


def test_a_budget_changed_between_two_writes_is_not_overwritten(shop, ready, world):
    ready()
    world.on("written", set_by_hand(world, "12", 150))
    assert progress(done(approved(shop))) == [MADE, NOT_MADE, NOT_MADE]
    assert world.amounts == {"Reviews": 100, "Winter sale": 150, "Carousel": 80}


@pytest.mark.parametrize("platform", [Platform.META, Platform.GOOGLE])
def test_a_failed_rehearsal_of_the_last_change_stops_the_first(shop, ready, world, platform):
    ready(platform)
    world.on("rehearse", "refused", skip=2)
    assert (done(approved(shop)).problem.startswith("Reviews:"), world.writes) == (True, [])


@pytest.mark.parametrize("fault", ["refused", "blocked", "revoked"])
def test_a_failure_halfway_spends_less_and_the_rest_can_follow(shop, ready, world, fault):
    ready()
    world.on("write", fault, skip=1)
    assert progress(done(approved(shop))) == [MADE, NOT_MADE, NOT_MADE]
    assert applied(shop) == world.amounts == BEFORE | {"Carousel": 80}
    assert "Winter sale" in trouble(shop)

    rest = done(approved(shop))
    assert (applied(shop), len(world.writes), trouble(shop)) == (PLANNED, 3, "")
    done(revert(shop, AUTHOR, rest))
    assert world.amounts == BEFORE


@pytest.mark.parametrize("fault", ["dropped", "gateway", "garbled"])
def test_a_write_whose_answer_is_lost_is_read_back_and_not_repeated(shop, ready, world, fault):
    ready()
    world.on("written", fault, times=3)
    assert (done(approved(shop)).problem, len(world.writes), applied(shop)) == ("", 3, PLANNED)


@pytest.mark.parametrize("lands_late", [True, False])
def test_an_unconfirmed_decrease_stops_the_increases_until_a_sync_tells(shop, ready, world, lands_late):
    source = ready()
    stored = latest_plan(shop)
    world.on("write", "dropped")
    update = done(approved(shop))
    assert (progress(update), world.writes, applied(shop)) == ([SENT, NOT_MADE, NOT_MADE], [], None)
    if lands_late:
        set_by_hand(world, "13", 80)()
    sync(source)
    assert progress(update)[0] is (MADE if lands_late else NOT_MADE)
    assert sorted(stored.applied_amounts.values()) == ([80] if lands_late else [])


def test_a_write_is_not_judged_by_budgets_that_were_read_before_it(app, shop, ready, world):
    source = ready()
    update_id = approved(shop).id

    def write_meanwhile():
        world.on("written", lambda: world.on("budgets", "revoked"))
        with app.app_context():
            carry_out(update_id)

    world.on("results", write_meanwhile)
    sync(source)
    assert (world.amounts["Carousel"], progress(find_update(update_id))[0]) == (80, SENT)


def test_a_write_that_cannot_be_read_back_can_still_be_put_back(shop, ready, world):
    ready()
    world.on("written", lambda: world.on("budgets", "revoked"))
    update = done(approved(shop))
    assert (progress(update)[0], world.amounts["Carousel"]) == (SENT, 80)
    done(revert(shop, AUTHOR, update))
    assert world.amounts == BEFORE


def test_what_the_platform_really_set_is_what_is_recorded(shop, ready, world):
    ready()
    world.on("written", set_by_hand(world, "13", 95))
    assert "now shows €95.00" in done(approved(shop)).problem
    assert applied(shop) == world.amounts == BEFORE | {"Carousel": 95}


class Killed(BaseException):
    """Like a kill, no handler of ours catches it."""


@pytest.mark.parametrize("saves", range(7))
def test_a_worker_that_is_killed_at_any_step_applies_everything_just_once(
    shop, ready, world, monkeypatch, saves
):
    ready()
    update, save, left = approved(shop), Lease.save, [saves]

    def save_until_killed(self, **values):
        if not left[0]:
            raise Killed
        left[0] -= 1
        save(self, **values)

    with monkeypatch.context() as patched, pytest.raises(Killed):
        patched.setattr(Lease, "save", save_until_killed)
        done(update)
    assert sum(world.amounts.values()) <= 300
    done(update)
    assert (len(world.writes), world.amounts, applied(shop)) == (3, PLANNED, PLANNED)
    assert sum(change.summary.startswith("Made 3") for change in changes_of(shop, limit=9)) == 1


def test_an_approval_is_carried_out_by_the_schedule_but_not_hours_later(shop, ready, world):
    ready()
    late = approved(shop)
    late.created_at = utc_now() - writing.APPROVAL_LASTS
    assert ("too long" in done(late).problem, world.writes) == (True, [])
    approved(shop)
    start_what_is_due()
    assert world.amounts == PLANNED


def test_approving_or_putting_back_twice_does_it_once(shop, ready, world):
    ready()
    review = review_plan(shop)
    first, second = approved(shop, review), approved(shop, review)
    assert done(first) is done(second) is done(approved(shop, review))
    assert done(revert(shop, AUTHOR, first)) is done(revert(shop, AUTHOR, first))
    with pytest.raises(Conflict, match="since this review"):
        approved(shop, review)
    assert len(world.writes) == 6


def test_after_a_reset_by_hand_a_retry_does_nothing_and_a_new_approval_applies(shop, ready, world):
    ready()
    review = review_plan(shop)
    done(approved(shop, review))
    for campaign in world.campaigns:
        campaign.amount = Decimal(100)
    done(approved(shop, review))
    assert world.amounts == BEFORE
    done(approved(shop))
    assert world.amounts == PLANNED


def test_after_waiting_out_a_rate_limit_the_budget_is_read_again(shop, ready, world, waits):
    ready()
    world.on("write", "throttled")
    world.on("write", set_by_hand(world, "12", 150), skip=2)
    world.on("write", "throttled", skip=2)
    assert "Winter sale meanwhile" in done(approved(shop)).problem
    assert (waits, world.writes) == ([60, 60], [("Carousel", 80)])


def test_a_campaign_that_was_not_chosen_is_not_changed(shop, ready, world):
    source = ready()
    source.selection = replace(source.selection, campaign_ids=("11", "12"))
    assert [(row.name, why) for row, why in review_plan(shop).left_out] == [
        ("Carousel", "No connected source pulls it.")
    ]


def test_only_one_update_runs_at_a_time_and_the_campaign_cannot_move_meanwhile(shop, owner, ready):
    ready()
    approved(shop)
    with pytest.raises(Conflict, match="just now"):
        approved(shop)
    with pytest.raises(Conflict, match="just now"):
        move_campaign(shop, AUTHOR, add_team("Client", owner.user))


def test_putting_back_leaves_a_later_change_by_hand_and_goes_on_with_the_rest(shop, ready, world):
    ready()
    update = done(approved(shop))
    set_by_hand(world, "11", 140)()
    world.on("write", "refused", skip=1)
    halfway = done(revert(shop, AUTHOR, update))
    assert world.amounts == {"Reviews": 140, "Winter sale": 90, "Carousel": 100}
    assert trouble(shop).startswith("Not every budget was put back. Somebody changed")
    done(revert(shop, AUTHOR, halfway))
    assert world.amounts == BEFORE | {"Reviews": 140}


@pytest.mark.parametrize(("by_hand", "is_due"), [(None, False), (140, True)])
def test_a_budget_that_is_found_changed_has_its_source_pulled_again(shop, ready, world, by_hand, is_due):
    ready()
    update = done(approved(shop))
    if by_hand:
        set_by_hand(world, "11", by_hand)()
    done(revert(shop, AUTHOR, update))
    assert [source.is_due for source in sources_of([shop])] == [is_due]


def test_a_campaign_that_is_paused_after_the_review_stops_everything(shop, ready, world):
    ready()
    update = approved(shop)
    world.holder("11").is_paused = True
    assert ("switched off" in done(update).problem, world.writes) == (True, [])


@pytest.mark.parametrize("platform", AD_PLATFORMS)
def test_an_approved_plan_pauses_a_row_and_that_can_be_put_back(shop, ready, world, platform):
    source = ready(platform)
    lock(shop, reviews=200, winter=100, carousel=0)
    update = done(approved(shop))
    assert (world.switches, world.writes) == ([("13", False)], [("Reviews", 200)])
    sync(source)
    assert latest_plan(shop).applied_at
    done(revert(shop, AUTHOR, update))
    assert (world.switches[1:], world.amounts) == ([("13", True)], BEFORE)
    assert {row.now for row in latest_plan(shop).plan.rows} == {100}


def test_what_somebody_else_paused_first_is_never_switched_on(shop, ready, world):
    ready()
    lock(shop, reviews=200, winter=100, carousel=0)
    update = approved(shop)
    world.holder("13").is_paused = True
    done(revert(shop, AUTHOR, done(update)))
    assert (world.switches, world.amounts) == ([], BEFORE)


def test_an_approved_plan_pauses_an_ad_and_that_can_be_put_back(shop, connect, world):
    ads = world.holder("11").ads
    ads["112"] = ads["112"]._replace(conversions=0)
    sync(connect(can_apply=True))
    update = done(approved(shop))
    assert (world.switches, review_plan(shop).offers) == ([("112", False)], [])
    assert not can_apply(shop, latest_plan(shop))
    done(revert(shop, AUTHOR, update))
    assert world.switches[1:] == [("112", True)]


@pytest.mark.parametrize("platform", [Platform.GOOGLE, Platform.MICROSOFT])
def test_a_shared_budget_is_set_once_as_one_row(shop, connect, world, platform):
    for campaign in world.campaigns[1:]:
        campaign.kind, campaign.amount = "shared", Decimal(200)
    sync(connect(platform, can_apply=True))
    lock(shop, reviews=130, core=170)
    update = done(approved(shop))
    assert world.writes == [("Core shared", 170), ("Reviews", 130)]
    assert applied(shop) == {"Reviews": 130, "Core shared": 170}
    done(revert(shop, AUTHOR, update))
    assert world.amounts == {"Reviews": 100, "Winter sale": 200, "Carousel": 200}


def test_a_shared_budget_that_also_pays_for_a_campaign_that_was_not_chosen_is_left_alone(
    shop, connect, world
):
    for campaign in world.campaigns[1:]:
        campaign.kind = "shared"
    source = connect(Platform.GOOGLE, can_apply=True)
    source.selection = replace(source.selection, campaign_ids=("11", "12"))
    sync(source)
    lock(shop, reviews=130, core=70)
    assert ["does not pull" in reason for _, reason in review_plan(shop).left_out] == [True]


def test_a_shared_budget_that_an_unchosen_campaign_joins_halfway_is_left_alone(shop, connect, world):
    world.campaigns[1].kind = "shared"
    source = connect(Platform.GOOGLE, can_apply=True)
    source.selection = replace(source.selection, campaign_ids=("11", "12"))
    sync(source)
    lock(shop, reviews=70, core=130)
    world.on("written", lambda: setattr(world.campaigns[2], "kind", "shared"))
    assert ("does not pull" in done(approved(shop)).problem, world.writes) == (True, [("Reviews", 70)])


def test_a_plan_between_ads_sets_the_sum_on_their_holder(shop, connect, world):
    sync(connect(can_apply=True))
    amounts = {"111": 100, "112": 60, "121": 120, "131": 80}
    limits = tuple(
        Limit(Level.AD, str(ad.id), Bound.LOCK, Decimal(amounts[ad.ad_id])) for ad in load_ads(shop.id)
    )
    update_campaign(shop, AUTHOR, {"level": Level.AD, "budget": Decimal(360), "limits": limits})
    plan = latest_plan(shop).plan
    done(approved(shop))
    assert world.amounts == {"Reviews": 160, "Winter sale": 120, "Carousel": 80}
    assert latest_plan(shop).applied_amounts == plan.amounts


@pytest.mark.parametrize("cadence", [Cadence.DAY, Cadence.WEEK])
def test_the_methods_own_plan_is_set_as_daily_budgets_that_keep_the_total(shop, connect, world, cadence):
    update_campaign(
        shop, AUTHOR, {"cadence": cadence, "budget": Decimal(300 if cadence is Cadence.DAY else 2_100)}
    )
    sync(connect(can_apply=True))
    assert done(approved(shop)).problem == ""
    assert world.amounts["Reviews"] > 100 > world.amounts["Carousel"]
    assert sum(world.amounts.values()) == pytest.approx(300, abs=Decimal("0.02"))


def test_an_account_in_yen_is_set_in_whole_yen(shop, connect, world):
    world.currency = "JPY"
    for campaign in world.campaigns:
        campaign.amount = Decimal(16_000)
    source = connect(can_apply=True)
    source.answers = {"rates": {"JPY": 0.0063}}
    sync(source)
    lock(shop, reviews=130, winter=90, carousel=80)
    done(approved(shop))
    assert world.amounts == pytest.approx(
        {name: amount / Decimal("0.0063") for name, amount in PLANNED.items()}, abs=1
    )
    assert all(amount == int(amount) for amount in world.amounts.values())
    assert applied(shop) == world.amounts


def test_amounts_are_never_set_in_another_currency_than_they_were_planned_in(shop, connect, world):
    header = (
        "Reporting starts,Reporting ends,Account ID,Campaign name,Campaign ID,Amount spent (USD),Purchases"
    )
    day = world.today() - timedelta(20)
    export = File(f"{header}\n{day},{day},{ACCOUNT_ID},Carousel,13,200,2\n".encode(), "meta.csv")
    import_files(shop, AUTHOR, [export], ImportAnswers(rates={"USD": 0.5}))
    update_campaign(shop, AUTHOR, {"level": Level.HOLDER})
    source = sync(connect(can_apply=True))
    assert {row.account.currency for row in latest_plan(shop).plan.rows} == {"EUR"}

    update_account(shop, AUTHOR, load_ads(shop.id)[0].id, {"currency": "USD", "rate": Decimal("0.5")})
    lock(shop, reviews=130, winter=90, carousel=80)
    review = review_plan(shop)
    assert [offer.change.after for offer in review.offers] == []
    assert {why for _, why in review.left_out} == {
        "Its ad account is in EUR, not USD. Correct that under Budget."
    }

    sync(source)
    done(approved(shop))
    assert world.amounts == PLANNED


@pytest.fixture
def automated(shop, owner, ready):
    def automated(platform=Platform.META, max_change="0.3", max_daily_total=300):
        source = ready(platform)
        allow_auto_apply(shop, owner.user, Decimal(max_change), Decimal(max_daily_total))
        return source

    return automated


def test_a_plan_within_the_bounds_applies_itself_once_a_period(shop, automated, world):
    source = automated()
    sync(source)
    assert (world.amounts, latest_update(shop).author) == (PLANNED, "Automatic apply")
    sync(source)
    lock(shop, reviews=150, winter=80, carousel=70)
    sync(source)
    assert world.amounts == PLANNED


def test_what_was_put_back_does_not_apply_itself_again(shop, automated, world):
    source = sync(automated())
    done(revert(shop, AUTHOR, latest_update(shop)))
    sync(source)
    assert world.amounts == BEFORE


def held_back(shop, source, world):
    sync(source)
    assert world.writes == []
    return find_auto_apply(shop).held_back


@pytest.mark.parametrize(
    ("bounds", "words"),
    [({"max_change": "0.29"}, "more than 29%"), ({"max_daily_total": 299}, "€299.00 a day")],
)
def test_a_plan_beyond_a_bound_waits_whole(shop, automated, world, bounds, words):
    assert words in held_back(shop, automated(**bounds), world)


def test_a_bound_does_not_pass_into_another_currency(shop, automated, world):
    source = automated(max_daily_total=299)
    update_campaign(shop, AUTHOR, {"currency": "GBP", "rate": Decimal("0.5")})
    assert "set in EUR" in held_back(shop, source, world)


def test_bounds_that_are_tightened_while_the_budgets_are_read_hold(app, shop, automated, world):
    source, campaign_id = automated(), shop.id

    def tighten():
        with app.app_context(), transaction():
            find_auto_apply(find_campaign(campaign_id)).max_change = Decimal("0.1")

    world.on("results", lambda: world.on("budgets", tighten))
    assert "more than 10%" in held_back(shop, source, world)


def test_a_tracking_alert_stops_it(shop, automated, world, monkeypatch):
    source = automated()
    monkeypatch.setattr(Plan, "has_tracking_alert", True)
    assert "tracking alert" in held_back(shop, source, world)


@pytest.mark.parametrize("state", ["never pulled", "failed", "behind"])
def test_another_source_that_is_stale_stops_it(shop, automated, world, sheet, state):
    source, other = automated(), add_address(shop, AUTHOR, owner_of(shop), sheet.url, "Sheet")
    if state != "never pulled":
        other.synced_at, other.covers_until = (
            utc_now(),
            world.today() - timedelta(2 if state == "behind" else 1),
        )
    if state == "failed":
        sheet.status = 503
        sync(other)
    assert "“Sheet” is not up to date" in held_back(shop, source, world)


def test_a_change_by_hand_since_the_pull_stops_it(shop, automated, world):
    source = automated()
    world.on("results", set_by_hand(world, "13", 99))
    assert "Somebody has changed" in held_back(shop, source, world)


def test_a_decrease_that_waits_for_midnight_does_not_pay_for_an_increase_now(shop, automated, world):
    world.campaigns[2].by_group = True
    assert "only at midnight" in held_back(shop, automated(Platform.TIKTOK), world)
    assert review_plan(shop).overlap == 20


def test_a_decrease_at_midnight_pays_for_an_increase_at_midnight(automated, world):
    for campaign in world.campaigns:
        campaign.by_group = True
    sync(automated(Platform.TIKTOK))
    assert world.amounts == PLANNED


def test_a_cut_that_must_be_made_by_hand_stops_it(shop, automated, world):
    world.campaigns[2].kind = "lifetime"
    assert "Carousel must be changed by hand" in held_back(shop, automated(Platform.GOOGLE), world)


def test_a_rise_that_must_be_made_by_hand_holds_nothing_up(shop, automated, world):
    world.campaigns[0].kind = "lifetime"
    sync(automated(Platform.GOOGLE))
    assert (world.amounts, latest_plan(shop).applied_at) == (PLANNED | {"Reviews": 100}, None)


def test_it_stops_when_the_owner_who_turned_it_on_leaves(shop, automated, world):
    source = automated()
    find_auto_apply(shop).grantor_id = None
    held_back(shop, source, world)


def test_sales_that_come_late_hold_no_plan_up(connect, automated, world, address, sheet):
    sheet.text = "Day,Orders,Net sales,Total sales\n2026-03-02,3,100,120\n"
    assert [sync(each).remedy for each in (connect(Platform.GA4), address)] == [None, None]
    sync(automated())
    assert world.amounts == PLANNED
