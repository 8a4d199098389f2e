"""Amounts as users see them, and as the whole units that the engine places: trials, cents, yen or fils."""

from decimal import Decimal

from app import formats
from app.records.settings import Settings


def unit_digits(settings: Settings) -> int:
    return formats.budget_digits(settings.currency) if settings.goal.is_money else 0


def to_units(amount: Decimal | None, settings: Settings) -> int:
    return round((amount or Decimal(0)).scaleb(unit_digits(settings)))


def from_units(units: int, settings: Settings) -> Decimal:
    return Decimal(units).scaleb(-unit_digits(settings))


def rounded(amount: float | Decimal, settings: Settings) -> Decimal:
    """To the nearest whole unit."""
    return from_units(to_units(Decimal(amount), settings), settings)
