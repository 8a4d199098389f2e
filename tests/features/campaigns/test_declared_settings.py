"""Every setting is declared well enough for conversion, merging, downloads and the API to follow it."""

from dataclasses import is_dataclass, replace
from datetime import date
from decimal import Decimal
from enum import Enum
from types import NoneType
from typing import get_args, get_origin

import msgspec
import pytest

from app.features.campaigns.service import create_campaign, update_campaign
from app.features.outcomes.service import record_business_data
from app.http.api.shapes import SettingsChanges
from app.http.api.spelling import shown
from app.http.api.wire import read_json
from app.ingest.accounts import settings_in
from app.records.declaring import ForRow, Unit, declared, handed_over, with_new_keys
from app.records.errors import Question
from app.records.outcomes import BusinessData, Tally
from app.records.results import Period
from app.records.settings import Goal, MonthBudget, Monthly, Settings
from tests.campaigns import day


def every_field(record=Settings):
    for name, (kind, about) in declared(record).items():
        yield record, name, kind, about
        for inner in filter(is_dataclass, (kind, *get_args(kind))):
            yield from every_field(inner)


def filled(kind):
    """A value with something in every field and list. Each amount is 7, and each key is ad 41's."""
    args = [arg for arg in get_args(kind) if arg not in (NoneType, ...)]
    if args:
        return tuple(map(filled, args)) if get_origin(kind) is tuple else filled(args[0])
    if kind is Period:
        return Period.of_days(date(2026, 3, 2))
    if is_dataclass(kind):
        return kind(
            **{name: "41" if name == "key" else filled(each.type) for name, each in declared(kind).items()}
        )
    if issubclass(kind, Enum):
        return next(iter(kind))
    return {Decimal: Decimal(7), float: 0.5, int: 3, bool: False, str: "EUR", date: date(2026, 3, 1)}[kind]


FULL = replace(filled(Settings), goal=Goal.CONVERSIONS_PER_SPEND)


def count(text, settings):
    return msgspec.json.encode(settings).decode().count(text)


def test_every_setting_has_a_label_every_amount_a_unit_and_every_list_a_limit():
    for record, name, kind, about in every_field():
        assert about or record is not Settings, name
        assert Decimal not in (kind, *get_args(kind)) or (about and about.unit), name
        assert ... not in get_args(kind) or (about and about.most), name
        assert name != "key" or issubclass(record, ForRow), record


def test_a_new_currency_converts_every_amount():
    plain = sum(
        Decimal in (kind, *get_args(kind)) and about.unit in (Unit.NUMBER, Unit.FRACTION)
        for _, _, kind, about in every_field()
    )
    converted = settings_in(FULL, "JPY", Decimal(160))
    assert count('"7"', converted) == plain
    assert count('"1120"', converted) == count('"7"', FULL) - plain > 6


def test_a_new_currency_leaves_shares_trials_and_ratios_alone():
    shares = tuple(replace(limit, is_share=True) for limit in FULL.limits)
    revenue = settings_in(replace(FULL, goal=Goal.REVENUE_PER_SPEND, limits=shares), "JPY", Decimal(160))
    assert (revenue.budget, revenue.target, revenue.limits) == (1120, 7, shares)
    assert settings_in(replace(FULL, goal=Goal.CLICKS_PER_IMPRESSION), "JPY", Decimal(160)).budget == 7


def test_every_reference_to_an_ad_follows_it():
    references = count('"41"', FULL)
    assert count('"42"', handed_over(FULL, 41, 42)) == references >= 3
    assert count('"43"', with_new_keys(FULL, lambda level, key: "43")) == references
    assert count('"41"', handed_over(FULL, 41, None)) == 0


def test_the_api_takes_back_every_setting_as_it_shows_it():
    assert Settings(**read_json(msgspec.json.encode(shown(Settings).convert(FULL)), SettingsChanges)) == FULL


def test_a_months_own_amount_needs_a_rate_for_a_new_currency(campaign):
    monthly = Monthly(months=(MonthBudget(date(2026, 3, 1), Decimal(9000)),))
    settings = Settings(Goal.CONVERSIONS_PER_SPEND, Decimal(6000), currency="EUR", monthly=monthly)
    empty = create_campaign(campaign.team_id, "Ann", "No results", settings)
    with pytest.raises(Question, match="How many JPY"):
        update_campaign(empty, "Ann", {"currency": "JPY"})
    update_campaign(empty, "Ann", {"currency": "JPY", "rate": 160})
    assert empty.settings.monthly.months[0].amount == 1_440_000


# What the pages set through inputs of another name. A guessed budget and a test are never typed.
INPUTS = {
    "prior": "prior_alpha",
    "budget_is_total": "per",
    "monthly": "own_months-",
    "day_weights": "events-",
}
INPUTS |= {"limits": "ad:max:", "adjustments": "multiplier:", "tracking_marks": "tracking"}
INPUTS |= {"outcome": "aim", "lift_tests": "low", "stages": "stage", "tag_matches": "match"}
NOT_TYPED = {"budget_is_guessed", "holdouts"}


def test_every_setting_has_an_input_on_a_page(owner, campaign):
    update_campaign(campaign, "Ann", {"target": Decimal(20)})
    record_business_data(campaign, "Ann", BusinessData(tallies=(Tally(day(0).first, "spring", "Warm", 1),)))
    pages = ("settings", "settings/outcomes", "budget", "results")
    text = "".join(owner.get(f"/campaigns/{campaign.id}/{page}").text for page in pages)
    starts = {name: INPUTS.get(name, f'{name}"') for name in declared(Settings).keys() - NOT_TYPED}
    assert [name for name, start in starts.items() if f'name="{start}' not in text] == []
