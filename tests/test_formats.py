from datetime import date
from decimal import Decimal
from random import Random

import pytest
from babel import numbers
from hypothesis import given, settings
from hypothesis import strategies as st

from app import formats
from app.records.errors import Refusal
from app.records.results import Period


@pytest.mark.parametrize(
    ("text", "locale", "expected"),
    [
        ("1,234.50", "en", "1234.5"),
        ("1.234,50", "de", "1234.5"),
        ("1.234", "de", "1234"),
        ("1,234", "en", "1234"),
        ("1,234", "de", "1.234"),
        ("12.50", "de", "12.5"),
        ("0.125", "de", "0.125"),
        ("0,125", "en", "0.125"),
        ("12,5", "en", "12.5"),
        ("1\u202f234,5", "fr", "1234.5"),
        ("1’234.5", "de_CH", "1234.5"),
        ("12,34,567", "en", "1234567"),
        (" € 46 ", "en", "46"),
        (".5", "en", "0.5"),
        ("007", "en", "7"),
    ],
)
def test_a_number_is_read_as_people_type_it(text, locale, expected):
    assert formats.parse_number(text, locale) == Decimal(expected)


@pytest.mark.parametrize("text", ["", "NaN", "inf", "1e5", "12 5", "1.2.3", "1,2,3", "ten", "1_000", "5%"])
def test_what_is_no_number_is_refused(text):
    with pytest.raises(Refusal, match="is not a number"):
        formats.parse_number(text)


def test_a_negative_number_is_refused_as_such():
    with pytest.raises(Refusal, match="below zero"):
        formats.parse_number("-3")


@settings(derandomize=True, deadline=None)
@given(st.decimals(0, 10**9, places=3), st.sampled_from(["en", "de", "fr", "de_CH", "pt_BR", "hi", "ar"]))
def test_a_value_in_a_field_is_read_back_unchanged(value, locale):
    assert formats.parse_number(formats.typed(value, locale), locale) == value


def test_money_follows_the_currency_and_the_locale():
    assert formats.money(1234.5, "EUR") == "€1,234.50"
    assert formats.money(1234.6, "EUR", whole=True) == "€1,235"
    assert formats.money(1234.5, "EUR", "de") == "1.234,50\xa0€"
    assert formats.money(1234, "JPY") == "¥1,234"
    assert formats.money(float("nan"), "EUR") == "–"


def test_a_small_number_keeps_its_digits():
    assert [formats.significant(x) for x in (0.00012345, 12.345, 12345.6)] == ["0.000123", "12.3", "12,346"]


def test_a_chance_never_claims_certainty():
    assert [formats.chance(p) for p in (0.0, 0.62, 1.0)] == ["<1%", "62%", ">99%"]


def test_a_period_names_its_month_once():
    assert formats.period(Period.of_days(date(2026, 12, 18), date(2026, 12, 31))) == "18–31 Dec"
    over_new_year = Period.of_days(date(2026, 12, 28), date(2027, 1, 3))
    assert formats.period(over_new_year, year=True) == "28 Dec 2026 – 3 Jan 2027"
    assert formats.period(Period.numbered(4)) == "period 4"


@pytest.mark.parametrize("value", [1e19, 1e26, 1e300, -1e26, 1e-300])
def test_an_absurd_estimate_never_stops_a_plan_from_being_written(value):
    texts = [formats.significant(value), formats.percent(value, places=3), formats.money(value, "KWD")]
    assert [text == formats.MISSING for text in texts] == [abs(value) > 1e20] * 3


@pytest.mark.parametrize("locale", ["en", "de", "de_CH", "en_IN", "fr", "ar", "he", "ja", "sv"])
def test_numbers_are_written_just_as_babel_would(locale):
    random = Random(locale)
    for _ in range(100):
        value = random.choice([1, 1, -1]) * round(10 ** random.uniform(-4, 13), random.randrange(5))
        currency = random.choice(["EUR", "JPY", "KWD", "INR"])
        assert formats.money(value, currency, locale) == numbers.format_currency(
            value, currency, locale=locale
        )
        assert formats.number(value, locale) == numbers.format_decimal(round(value, 2), locale=locale)
        assert formats.typed(value, locale) == numbers.format_decimal(value, "0.######", locale)
        assert formats.percent(value, locale, 1) == numbers.format_percent(value, "#,##0.0%", locale)


@pytest.mark.parametrize(("currency", "digits"), [("EUR", 2), ("KWD", 3), ("JPY", 0), ("TWD", 0), ("HUF", 0)])
def test_a_budget_has_only_the_decimals_that_the_platforms_take(currency, digits):
    assert formats.budget_digits(currency) == digits
