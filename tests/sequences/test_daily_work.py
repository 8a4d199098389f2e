"""Ordinary steps in any order, against a plain model of the results and of what is set."""

import re
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import timedelta
from decimal import Decimal
from html import unescape
from itertools import count

import numpy as np
import pytest
import time_machine
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from app import formats
from app.features.ads.service import Shared, add_ads, merge_ads, update_ad
from app.features.budgets.service import TypedBudget, mark_applied, set_budgets, tick
from app.features.campaigns.service import create_campaign, undo, update_campaign
from app.features.plans.service import preview_plan
from app.features.results.service import delete_results, enter_results
from app.features.sources.service.sources import add_address
from app.ingest.answers import ImportAnswers
from app.ingest.files import File
from app.records.ads import Ad, Level, Status
from app.records.results import Metric, Period
from app.records.settings import Bound, Goal, Limit, Settings
from app.store.ads import load_ads
from app.store.campaigns import drop_campaign, find_change
from app.store.database import db, transaction
from app.store.plans import latest_plan
from app.store.results import load_results
from app.wording import words
from tests.campaigns import AUTHOR, import_files
from tests.clients import signed_in
from tests.features.sources.connected import gateway, sheet, sync  # noqa: F401
from tests.features.sources.mornings import MONDAY
from tests.sequences.running import run

CENTS = Decimal("0.02")  # that converting may lose
picks = st.integers(0, 11)
amounts = st.integers(10, 90).map(Decimal)
conversions = st.lists(st.integers(0, 12), min_size=6, max_size=6)


@dataclass
class Model:
    """By the ad's ID."""

    results: dict = field(default_factory=dict)  # (ad, day): (spend, conversions)
    real: dict = field(default_factory=dict)  # what it spends a day
    is_known: set = field(default_factory=set)  # those whose amount the campaign has been told


class DailyWork(RuleBasedStateMachine):
    def __init__(self, team, owner, key, published):
        super().__init__()
        self.team, self.owner, self.key, self.sheet = team, owner, key, published
        self.travel = time_machine.travel(MONDAY)
        self.clock = self.travel.start()
        self.model, self.undoable, self.source = Model(), [], None
        self.names = (f"{word}{number}" for number in count() for word in ("Oak", "Elm", "Fir", "Yew"))

    def teardown(self):
        self.travel.stop()
        db.session.rollback()
        with transaction():
            drop_campaign(self.campaign)

    @initialize(days=st.lists(conversions, min_size=1, max_size=3))
    def start(self, days):
        settings = Settings(Goal.CONVERSIONS_PER_SPEND, Decimal(200), currency="EUR")
        ads = [Ad(next(self.names)) for _ in range(4)]
        self.campaign = create_campaign(self.team.id, AUTHOR, "Shop", settings, ads=ads)
        self.model.real = dict.fromkeys(self.ads, Decimal(50))
        for won in days:
            self.type_a_day(won)

    @property
    def ads(self):
        return {ad.id: ad for ad in load_ads(self.campaign.id)}

    def one(self, choices, pick):
        return sorted(choices)[pick % len(choices)]

    def change(self, make, is_undoable=False):
        """Only the latest changes are undone, which must always be possible."""
        before, version = deepcopy(self.model), self.campaign.version
        make()
        if self.campaign.version != version:
            self.undoable = [*self.undoable, (self.campaign.version, before)] if is_undoable else []

    def end_the_day(self, won):
        """Returns the day, and each running ad's figures for it."""
        day = Period.of_days(self.campaign.today())
        self.clock.shift(timedelta(days=1))
        running = [ad for ad, amount in self.model.real.items() if amount]
        return day, {ad: (self.model.real[ad], won[at % len(won)]) for at, ad in enumerate(running)}

    def enter(self, day, figures):
        cells = {}
        for ad, (spend, won) in figures.items():
            cells |= {(ad, Metric.SPEND): float(spend), (ad, Metric.CONVERSIONS): won}
        self.change(lambda: enter_results(self.campaign, AUTHOR, day, cells), is_undoable=True)
        self.note(day, figures)

    def note(self, day, figures):
        self.model.results |= {(ad, day): each for ad, each in figures.items()}

    def as_file(self, day, figures, with_budgets=False):
        ads, currency = self.ads, self.campaign.settings.currency
        lines = [f"date,ad,spend,conversions,currency{',daily budget' * with_budgets}"]
        for ad, (spend, won) in figures.items():
            lines.append(
                f"{day.start},{ads[ad].name},{spend:.2f},{won},{currency}{f',{spend:.2f}' * with_budgets}"
            )
        return "\n".join(lines)

    def runs(self):
        return any(self.model.real.values())

    @precondition(runs)
    @rule(won=conversions)
    def type_a_day(self, won):
        self.enter(*self.end_the_day(won))

    @precondition(runs)
    @rule(won=conversions, with_budgets=st.booleans())
    def import_a_day(self, won, with_budgets):
        day, figures = self.end_the_day(won)
        file, answers = File(self.as_file(day, figures, with_budgets).encode(), "day.csv"), ImportAnswers()
        self.change(lambda: import_files(self.campaign, AUTHOR, [file], answers), is_undoable=True)
        self.note(day, figures)
        self.model.is_known |= set(figures) if with_budgets else set()

    @precondition(runs)
    @rule(won=conversions)
    def sync_a_day(self, won):
        day, figures = self.end_the_day(won)
        self.sheet.text = self.as_file(day, figures)
        self.source = self.source or add_address(self.campaign, AUTHOR, self.owner.user, self.sheet.url)
        self.change(lambda: sync(self.source))
        assert not self.source.remedy, self.source.outcome
        self.note(day, figures)

    @precondition(lambda self: self.model.results)
    @rule(pick=picks, won=st.integers(0, 12))
    def correct(self, pick, won):
        ad, day = cell = self.one(self.model.results, pick)
        self.enter(day, {ad: (self.model.results[cell][0], won)})

    @precondition(runs)
    @rule(won=conversions, wrong=st.integers(0, 40), pick=picks)
    def a_corrected_day_gives_the_plan_of_one_typed_right(self, won, wrong, pick):
        day, figures = self.end_the_day(won)
        ad, version = self.one(figures, pick), self.campaign.version
        self.enter(day, figures | {ad: (figures[ad][0], wrong)})
        self.enter(day, figures)
        corrected = latest_plan(self.campaign).plan
        while self.undoable and self.undoable[-1][0] > version:
            self.undo_the_last()
        self.enter(day, figures)
        right = latest_plan(self.campaign).plan
        assert (corrected.amounts, corrected.forecast) == (right.amounts, right.forecast)

    @precondition(lambda self: self.model.results)
    @rule(pick=picks)
    def delete_a_day(self, pick):
        day = self.one({day for _, day in self.model.results}, pick)
        self.change(lambda: delete_results(self.campaign, AUTHOR, day), is_undoable=True)
        self.model.results = {cell: each for cell, each in self.model.results.items() if cell[1] != day}

    @precondition(lambda self: self.undoable)
    @rule()
    def undo_the_last(self):
        number, self.model = self.undoable.pop()
        assert undo(self.campaign, AUTHOR, find_change(self.campaign, number))

    @rule(pick=picks, status=st.sampled_from([Status.PAUSED, Status.AUTO]))
    def pause_or_resume(self, pick, status):
        self.change(lambda: update_ad(self.campaign, AUTHOR, self.one(self.ads, pick), {"status": status}))

    @precondition(lambda self: len(self.model.real) < 6)
    @rule()
    def add_an_ad(self):
        self.change(lambda: add_ads(self.campaign, AUTHOR, [Ad(next(self.names))]))
        self.model.real[max(self.ads)] = Decimal(0)

    @rule(pick=picks)
    def rename(self, pick):
        self.change(
            lambda: update_ad(self.campaign, AUTHOR, self.one(self.ads, pick), {"name": next(self.names)})
        )

    @precondition(lambda self: len(self.model.real) > 2)
    @rule(one=picks, other=picks)
    def merge(self, one, other):
        kept, model = self.one(self.ads, one), self.model
        gone = self.one(self.ads.keys() - {kept}, other)
        self.change(lambda: merge_ads(self.campaign, AUTHOR, kept, gone, Shared.ADD), is_undoable=True)
        for ad, day in [cell for cell in model.results if cell[0] == gone]:
            pair = model.results.pop((ad, day)), model.results.get((kept, day), (0, 0))
            model.results[kept, day] = tuple(map(sum, zip(*pair, strict=True)))
        model.real[kept] += model.real.pop(gone)
        model.is_known -= {gone} if gone in model.is_known else {kept}

    @rule(pick=picks, bound=st.sampled_from([*Bound, None]), amount=amounts)
    def limit(self, pick, bound, amount):
        key = str(self.one(self.ads, pick))
        others = [each for each in self.campaign.settings.limits if each.key != key]
        limits = (*others, Limit(Level.AD, key, bound, amount)) if bound else tuple(others)
        self.change(lambda: update_campaign(self.campaign, AUTHOR, {"limits": limits}))

    @rule(factor=st.sampled_from(["0.7", "0.96", "1.04", "1.5"]))
    def change_the_budget(self, factor):
        budget = Decimal(round(self.campaign.settings.budget * Decimal(factor)))
        self.change(lambda: update_campaign(self.campaign, AUTHOR, {"budget": budget}))

    @rule()
    def change_the_currency(self):
        currency, rate = (
            ("USD", Decimal(2)) if self.campaign.settings.currency == "EUR" else ("EUR", Decimal("0.5"))
        )
        self.change(lambda: update_campaign(self.campaign, AUTHOR, {"currency": currency, "rate": rate}))
        model = self.model
        model.results = {cell: (spend * rate, won) for cell, (spend, won) in model.results.items()}
        model.real = {ad: round(amount * rate, 2) for ad, amount in model.real.items()}

    @rule(pick=picks, amount=st.just(Decimal(0)) | amounts)
    def type_a_budget(self, pick, amount):
        ad = self.one(self.ads, pick)
        self.change(
            lambda: set_budgets(self.campaign, AUTHOR, [TypedBudget(ad, amount=amount)]), is_undoable=True
        )
        self.model.real[ad] = amount
        self.model.is_known.add(ad)

    def note_ticks(self, stored):
        self.model.real |= {int(key): amount for key, amount in stored.applied_amounts.items()}
        self.model.is_known |= set(map(int, stored.applied_amounts))

    @precondition(lambda self: latest_plan(self.campaign).change_count)
    @rule(pick=picks)
    def apply_one(self, pick):
        stored = latest_plan(self.campaign)
        key = self.one(stored.changed_from, pick)
        done = stored.done | {key}
        self.change(lambda: tick(self.campaign, AUTHOR, stored, {key: stored.plan.amounts[key]}))
        assert (stored.done, bool(stored.applied_at)) == (done, len(done) == stored.change_count)
        self.note_ticks(stored)

    @precondition(lambda self: latest_plan(self.campaign).change_count)
    @rule()
    def apply_all_and_plan_again(self):
        stored = latest_plan(self.campaign)
        self.change(lambda: mark_applied(self.campaign, AUTHOR, stored))
        self.note_ticks(stored)
        again = preview_plan(self.campaign, self.campaign.settings)
        assert [(row.name, row.now, row.amount) for row in again.changes] == []

    @precondition(
        lambda self: (
            latest_plan(self.campaign).change_count and not latest_plan(self.campaign).applied_amounts
        )
    )
    @rule()
    def apply_by_mistake(self):
        stored = latest_plan(self.campaign)
        self.change(lambda: mark_applied(self.campaign, AUTHOR, stored))
        self.change(lambda: mark_applied(self.campaign, AUTHOR, stored, applied=False))

    @invariant()
    def the_totals_are_the_models(self):
        stored = load_results(self.campaign)
        for at, metric in enumerate((Metric.SPEND, Metric.CONVERSIONS)):
            totals = np.bincount(stored.ad_index, stored.column(metric), len(stored.ads))
            modelled = [
                sum(each[at] for cell, each in self.model.results.items() if cell[0] == ad.id)
                for ad in stored.ads
            ]
            assert totals.tolist() == pytest.approx(list(map(float, modelled)), abs=0.01)

    @invariant()
    def each_row_has_what_was_last_set(self):
        stored, listed = (
            latest_plan(self.campaign),
            self.key.get(f"campaigns/{self.campaign.id}/budgets").json["items"],
        )
        shown = {each["ads"][0]: each["amount"] for each in listed}
        for ad in self.model.is_known:
            assert abs(Decimal(shown[ad]) - self.model.real[ad]) <= CENTS
        for row in (each for each in stored.plan.rows if each.ad.id in self.model.is_known):
            now = stored.applied_amounts.get(row.key, row.now)
            assert abs(now - self.model.real[row.ad.id]) <= CENTS or not (row.active or now), row.name

    @invariant()
    def the_headline_is_borne_out_by_the_rows(self):
        plan = latest_plan(self.campaign).plan
        headline = words(plan.headline)
        rises, falls = (sum(max(way * row.change, 0) for row in plan.changes) for way in (1, -1))
        verb, most = headline.split()[0], {"Move": min(rises, falls), "Add": rises, "Take": falls}
        if verb in most:
            amount = Decimal(re.search(r"[\d,.]+\d|\d", headline)[0].replace(",", ""))
            assert 0 < amount <= most[verb] * Decimal("1.05") + 1, headline
            assert not [row.name for row in plan.rows if row.name in headline and row not in plan.changes]
        assert not (plan.changes and verb == "No"), headline

    @invariant()
    def obeying_the_plan_keeps_every_limit(self):
        plan = latest_plan(self.campaign).plan
        obeyed = {row.key: row.now if row.holds else row.amount for row in plan.rows if row.active}
        if not plan.problem:
            assert sum(obeyed.values()) <= plan.budget * Decimal("1.021")
            for limit in (each for each in plan.settings.limits if each.key in obeyed):
                assert limit.bound is Bound.MAX or obeyed[limit.key] >= limit.value
                assert limit.bound is Bound.MIN or obeyed[limit.key] <= limit.value

    @invariant()
    def the_pages_and_the_api_agree(self):
        address, settings = f"campaigns/{self.campaign.id}", self.campaign.settings
        issued = self.key.get(f"{address}/plans/latest").json
        [listed] = self.key.get("overview").json["items"]
        assert (listed["headline"], listed["is_applied"]) == (issued["headline"], bool(issued["applied_at"]))
        browser = signed_in(self.owner.application, self.owner.user)  # a session ends as the days go by
        page = unescape(browser.get(f"/{address}").text)
        assert issued["headline"] in page or issued["applied_at"]
        for row in (each for each in issued["plan"]["rows"] if not each["holds"]):
            assert formats.amount(Decimal(row["amount"]), settings) in page


def test_any_sequence_of_daily_work_keeps_the_campaign_true(team, owner, reading_key, sheet):  # noqa: F811
    run(lambda: DailyWork(team, owner, reading_key, sheet), sequences=4, steps=12)
