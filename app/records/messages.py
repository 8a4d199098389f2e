"""What a plan says, kept as codes with arguments so that each reader sees it in their own number format.

`app.wording` has the sentence for each code.
"""

from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum
from typing import NamedTuple


class Style(StrEnum):
    """How a figure is written."""

    MONEY = "money"  # €46.20 or €46; the unit is the currency
    COUNT = "count"  # 1 ad or 12.5 conversions; the unit is the noun in the singular
    NUMBER = "number"
    PERCENT = "percent"  # of a fraction
    CHANCE = "chance"  # a percentage that never claims certainty


class Figure(NamedTuple):
    """A number inside a message, already rounded to what should be shown."""

    style: Style
    value: float
    unit: str = ""


@dataclass(frozen=True)
class Message:
    code: str  # such as "alert.tracking_break"
    args: dict[str, "Message | Figure | str"]


# Plain text is shown as it is: a name, nothing, or a sentence in a plan that version 1.0 made.
Text = Message | str


def say(code: str, /, **args: Text | Figure) -> Message:
    return Message(str(code), args)


def code_of(text: Text) -> str:
    return text.code if isinstance(text, Message) else ""


def money(value: float | Decimal, currency: str) -> Figure:
    return Figure(Style.MONEY, float(value), currency)


def count(value: float | Decimal, noun: str) -> Figure:
    return Figure(Style.COUNT, round(float(value), 1), noun)


def number(value: float | Decimal, places: int = 0) -> Figure:
    return Figure(Style.NUMBER, round(float(value), places))


def percent(fraction: float | Decimal, places: int = 0) -> Figure:
    return Figure(Style.PERCENT, round(float(fraction), places + 2))


def chance(probability: float) -> Figure:
    return Figure(Style.CHANCE, round(probability, 3))
