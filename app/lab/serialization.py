"""Scenarios as text and back: what a form, a link or a command line holds."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from app import formats
from app.lab.parameters import PARAMETERS, SWEEPABLE, Kind, Parameter
from app.lab.scenario import Scenario
from app.records.errors import Refusal

ON, OFF = ("on", "true", "yes", "1"), ("", "off", "false", "no", "0")
EXPONENT = re.compile(r"\d+(\.\d+)?[eE][-+]?\d{1,2}")


def read(texts: Mapping[str, str], base: Scenario, locale: str = formats.ENGLISH) -> Scenario:
    """`base`, with whatever the texts set. An empty text sets the default."""
    changes: dict = {
        name: _read_field(parameter, texts[name].strip(), locale)
        for name, parameter in PARAMETERS.items()
        if name in texts
    }
    if "strategies" in texts:
        changes["strategies"] = strategy_names(texts["strategies"])
    if "sweep" in texts or "values" in texts:
        changes |= _read_sweep(texts.get("sweep", base.sweep), texts.get("values", ""), locale)
    return replace(base, **changes)


def strategy_names(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(re.findall(r"[^,;\s]+", text.lower().replace("-", "_"))))


def write(scenario: Scenario) -> dict[str, str]:
    """Every field, in a spelling that reads back the same in any locale."""
    texts = {name: _write_field(parameter, getattr(scenario, name)) for name, parameter in PARAMETERS.items()}
    values = _write_field(PARAMETERS[scenario.sweep], scenario.values) if scenario.sweep else ""
    return texts | {"strategies": ",".join(scenario.strategies), "sweep": scenario.sweep, "values": values}


def write_briefly(scenario: Scenario) -> dict[str, str]:
    """The rates, and the other fields that are not at their defaults."""
    defaults = write(Scenario())
    return {name: text for name, text in write(scenario).items() if name == "rates" or text != defaults[name]}


def write_number(parameter: Parameter, value: float) -> str:
    if parameter.kind is Kind.FRACTION:
        return np.format_float_positional(value * 100, 12, fractional=False, trim="-") + "%"
    return np.format_float_positional(value, 12, fractional=False, trim="-")


def read_number(parameter: Parameter, text: str, locale: str = formats.ENGLISH) -> float:
    value = _parse(parameter, text, locale)
    if not parameter.least <= value <= parameter.most:
        least, most = (write_number(parameter, end) for end in (parameter.least, parameter.most))
        advice = f" For a percentage, write {text}%." if _may_lack_percent(parameter, text) else ""
        raise Refusal(
            f"{parameter.label}: “{text}” is not between {least} and {most}.{advice}", parameter.name
        )
    if parameter.kind is Kind.WHOLE and not value.is_integer():
        raise Refusal(f"{parameter.label}: “{text}” is not a whole number.", parameter.name)
    return int(value) if parameter.kind is Kind.WHOLE else value


def _may_lack_percent(parameter: Parameter, text: str) -> bool:
    return parameter.kind is Kind.FRACTION and "%" not in text


def _parse(parameter: Parameter, text: str, locale: str) -> float:
    digits = text.removesuffix("%").strip()
    if parameter.kind is not Kind.WHOLE:  # these never reach a thousand, so either mark is a decimal one
        digits, locale = digits.replace(",", "."), formats.ENGLISH
    try:
        number = float(digits if EXPONENT.fullmatch(digits) else formats.parse_number(digits, locale))
    except Refusal as refusal:
        raise Refusal(f"{parameter.label}: {refusal}", parameter.name) from None
    return float(f"{number / 100:.12g}") if text.endswith("%") else number


def _read_field(parameter: Parameter, text: str, locale: str) -> object:
    if parameter.kind is Kind.SWITCH:
        if text.lower() not in ON + OFF:
            raise Refusal(f"{parameter.label}: “{text}” is neither on nor off.", parameter.name)
        return text.lower() in ON
    if parameter.is_list:
        return _read_list(parameter, text, locale)
    return read_number(parameter, text, locale) if text else getattr(Scenario, parameter.name)


def _read_list(parameter: Parameter, text: str, locale: str) -> tuple[float, ...]:
    """A comma parts the numbers, unless something else does and it can be part of one: `1,5%; 2%`."""
    text = re.sub(r"\s+%", "%", text.strip())
    comma_parts = "." in text or not re.search(r"[;\s%].", text)
    items = re.split(r"[,;\s]+" if comma_parts else r",?[;\s]+|(?<=%),|,$", text)
    return tuple(read_number(parameter, item, locale) for item in items if item)


def _read_sweep(name: str, values: str, locale: str) -> dict:
    name = name.strip().lower().replace("-", "_")
    if not name and values.strip():
        raise Refusal("Choose what to sweep through these values, or clear them.", "sweep")
    if not name:
        return {"sweep": "", "values": ()}
    if name not in SWEEPABLE:
        raise Refusal(f"“{name}” cannot be swept. Choose from {', '.join(SWEEPABLE)}.", "sweep")
    try:
        return {"sweep": name, "values": tuple(sorted(set(_read_list(SWEEPABLE[name], values, locale))))}
    except Refusal as refusal:
        raise Refusal(str(refusal), "values") from None


def _write_field(parameter: Parameter, value: float | tuple[float, ...]) -> str:
    if isinstance(value, tuple):
        return ", ".join(write_number(parameter, each) for each in value)
    if parameter.kind is Kind.SWITCH:
        return "on" if value else ""
    return write_number(parameter, value) if value >= parameter.least else ""
