"""Two campaigns on one fake ad account, with a moving clock, outside edits, restores and failures.

Each write is judged as the platform receives it, by what the owner had allowed at that moment.
"""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal

import time_machine
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from sqlalchemy import delete

from app.features.campaigns.service import create_campaign, update_campaign
from app.features.sources.service.automatic import allow_auto_apply
from app.features.sources.service.reviewing import approve, revert, review_plan
from app.features.sources.service.sources import allow_applying, choices_in, choose_account, connect_by_token
from app.features.sources.service.writing import carry_out
from app.records.errors import Refusal
from app.records.settings import Goal, Monthly, Settings
from app.store.campaigns import Campaign, find_campaign
from app.store.database import db, transaction
from app.store.sources import Claim, find_source, latest_update
from app.store.teams import User
from tests.campaigns import AUTHOR
from tests.connectors.fakes.server import AD_PLATFORMS
from tests.connectors.fakes.world import ACCOUNT_ID, World
from tests.features.sources.connected import CREDENTIALS, gateway, sync  # noqa: F401
from tests.features.sources.mornings import (
    MONDAY,
    back_up_to,
    end_the_day,
    live_total,
    platform_campaigns,
    restore_from,
)
from tests.sequences.running import run

ours = st.sampled_from([0, 0, 1])
budgets = st.sampled_from([11_600, 11_000, 10_000, 11_700])  # the first is on pace, and the third used up
theirs = st.integers(0, 3)


@dataclass(frozen=True)
class Leave:
    max_change: Decimal | None = None
    max_total: Decimal | None = None
    protects: bool = False


leaves = st.sampled_from(
    [
        Leave(Decimal("0.2"), Decimal(400), True),
        Leave(Decimal("0.2"), Decimal(400)),
        Leave(Decimal("0.1"), Decimal(450)),
        Leave(Decimal("0.5"), Decimal(380), True),
        Leave(protects=True),
        Leave(),
    ]
)


class ApplyingByItself(RuleBasedStateMachine):
    def __init__(self, team_id, user_id, world, folder, tally):
        super().__init__()
        self.team_id, self.user_id, self.world, self.folder, self.tally = (
            team_id,
            user_id,
            world,
            folder,
            tally,
        )
        self.travel = time_machine.travel(MONDAY + timedelta(days=14))  # three days before April
        self.clock = self.travel.start()
        self.leaves, self.acting, self.backup, self.wrongs = [Leave(), Leave()], None, None, []
        self.written_on = {}  # by name: the last day on which we set it
        self.lowered_from = defaultdict(set)  # by name: what protection may put back
        self.paused = set()  # by protection
        self.is_raising = False

    def teardown(self):
        self.next_morning(0)  # or a sequence might end before its steps have any effect
        self.travel.stop()
        db.session.rollback()
        with transaction():
            db.session.execute(delete(Campaign))
            db.session.execute(delete(Claim))
        self.every_write_was_allowed_and_within_the_bounds()

    @initialize(platform=st.sampled_from(AD_PLATFORMS), budget=budgets, first=leaves, second=leaves)
    def start(self, platform, budget, first, second):
        world = self.world
        vars(world).update(vars(World(campaigns=platform_campaigns(12, 7, 4, 2), days=28)))
        world.campaigns[1].weekdays = frozenset(range(5))
        world.write, world.switch = self.judge_write, self.judge_switch
        connection = connect_by_token(self.team_id, self.user, platform, CREDENTIALS)
        allow_applying(connection, True)
        settings = Settings(
            Goal.CONVERSIONS_PER_SPEND, Decimal(budget), currency="EUR", monthly=Monthly(), max_change=0.15
        )
        self.ids = []
        for name in ("Shop", "Twin"):
            campaign = create_campaign(self.team_id, AUTHOR, name, settings, world.time_zone)
            source = sync(
                choose_account(campaign, AUTHOR, connection, choices_in(connection, ACCOUNT_ID).select(""))
            )
            self.ids.append((campaign.id, source.id))
        self.allow(0, first)
        self.allow(1, second)
        self.sync(0)

    @property
    def user(self):
        return db.session.get_one(User, self.user_id)

    def campaign(self, which):
        return find_campaign(self.ids[which][0])

    def judge_write(self, holder_id, amount, attribute="amount"):
        holder, today = self.world.holder(holder_id), self.world.today()
        before, was_written = holder.amount, self.written_on.get(holder.name) == today
        writes, self.is_raising = len(self.world.writes), amount > before
        try:
            World.write(self.world, holder_id, amount, attribute)
        finally:
            if len(self.world.writes) > writes:
                self.written_on[holder.name] = today
                self.judge(holder, before, amount, was_written)

    def judge(self, holder, before, amount, was_written):
        if self.acting == "a person":
            return
        leave, what = self.acting or Leave(), f"{holder.name}: {before} to {amount}"
        is_step = leave.max_change and abs(amount - before) <= leave.max_change * before and not was_written
        if leave.protects and amount < before:
            self.lowered_from[holder.name].add(before)
        elif not (is_step or (leave.protects and amount in self.lowered_from[holder.name])):
            self.wrongs.append(f"Nobody allowed {what}")
        self.tally["steps" if is_step else "protections"] += 1
        if amount > before and not holder.is_paused:
            self.judge_total(leave, what)

    def judge_switch(self, its_id, on):
        self.is_raising = on
        try:
            World.switch(self.world, its_id, on)
        finally:
            if self.acting != "a person" and self.world.is_on(its_id) == on:
                leave = self.acting or Leave()
                if not leave.protects or (on and its_id not in self.paused):
                    self.wrongs.append(f"Nobody allowed switching {its_id} {'on' if on else 'off'}")
                (self.paused.discard if on else self.paused.add)(its_id)
                self.tally["switches"] += 1
                if on:
                    self.judge_total(leave, f"Resuming {its_id}")

    def judge_total(self, leave, what):
        if leave.max_total and live_total(self.world) > leave.max_total:
            self.wrongs.append(f"{what} left {live_total(self.world)} live")

    @rule(which=ours, leave=leaves)
    def allow(self, which, leave):
        allow_auto_apply(self.campaign(which), self.user, leave.max_change, leave.max_total, leave.protects)
        self.leaves[which] = leave

    @rule(which=ours)
    def sync(self, which):
        self.acting = self.leaves[which]
        sync(find_source(self.ids[which][1]))
        self.acting = None

    @rule(first=ours, days=st.integers(1, 2))
    def mornings(self, first, days):
        for _ in range(days):
            self.next_morning(first)

    def next_morning(self, first):
        end_the_day(self.world, self.clock)
        self.sync(first)
        self.sync(1 - first)

    @rule(which=ours, budget=budgets)
    def change_the_months_budget(self, which, budget):
        update_campaign(self.campaign(which), AUTHOR, {"budget": Decimal(budget)})

    @rule(at=theirs, amount=st.sampled_from([70, 100, 130]))
    def somebody_edits_a_budget(self, at, amount):
        self.world.campaigns[at].amount = Decimal(amount)
        self.next_morning(0)

    @rule(at=theirs)
    def somebody_raises_a_budget_while_we_lower_another(self, at):
        def raise_it():
            if not self.is_raising:  # no platform lets us see an edit that crosses our own write
                self.world.campaigns[at].amount += 40

        self.world.on("written", raise_it)
        self.next_morning(0)

    @rule(at=theirs)
    def somebody_pauses_or_resumes(self, at):
        self.world.campaigns[at].is_paused ^= True

    @rule(
        step=st.sampled_from(["write", "written", "budgets", "results"]),
        fault=st.sampled_from(["refused", "dropped", "throttled", "gateway"]),
        skip=st.integers(0, 3),
    )
    def the_platform_will_fail(self, step, fault, skip):
        self.world.on(step, fault, skip=skip)
        self.next_morning(0)

    @rule(which=ours, puts_back=st.booleans())
    def a_person_applies_or_puts_back(self, which, puts_back):
        campaign, self.acting = self.campaign(which), "a person"
        with suppress(Refusal):
            if puts_back and (last := latest_update(campaign)):
                carry_out(revert(campaign, AUTHOR, last).id)
            else:
                review = review_plan(campaign)
                carry_out(approve(campaign, AUTHOR, review.stored, review.last_update_id, review.seen).id)
        db.session.rollback()
        self.acting = None

    @rule()
    def back_up(self):
        self.backup = back_up_to(self.folder)

    @precondition(lambda self: self.backup)
    @rule()
    def restore(self):
        restore_from(self.backup)
        self.leaves = [Leave(), Leave()]
        self.sync(0)

    @invariant()
    def every_write_was_allowed_and_within_the_bounds(self):
        assert self.wrongs == []


def test_no_sequence_passes_a_bound_or_writes_without_leave(team, owner, world, tmp_path):
    team_id, user_id, tally = team.id, owner.user.id, defaultdict(int)
    run(lambda: ApplyingByItself(team_id, user_id, world, tmp_path, tally), sequences=3, steps=8)
    print("Written unasked:", dict(tally))
    assert tally, "nothing was ever written by itself, so nothing was tested"
