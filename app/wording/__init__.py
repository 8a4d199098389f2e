"""Messages as sentences, in a reader's number format.

Each TOML file here holds sentences by code. Stored plans refer to them, so a code that has been
released keeps its arguments and is never removed.
"""

import tomllib
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from app import formats
from app.records.messages import Figure, Style, Text
from app.records.plans import Plan


def words(text: Text | Figure, locale: str = formats.ENGLISH) -> str:
    """Raises a `KeyError` for a code or an argument that is not known."""
    if isinstance(text, str):
        return text
    if isinstance(text, Figure):
        return _figure(text, locale)
    return sentences()[text.code].format_map({name: words(arg, locale) for name, arg in text.args.items()})


def worded(plan: Plan, locale: str = formats.ENGLISH) -> Plan:
    """The same plan, with plain text in place of every message."""

    def in_words(record: Any, *names: str, **others: Any) -> Any:
        return replace(record, **{name: words(getattr(record, name), locale) for name in names}, **others)

    rows = tuple(
        in_words(row, "reason", "notes", "limit", ads=tuple(in_words(ad, "reason") for ad in row.ads))
        for row in plan.rows
    )
    alerts, learned = (tuple(words(text, locale) for text in each) for each in (plan.alerts, plan.learned))
    return in_words(
        plan, "headline", "outlook", "problem", "pacing", rows=rows, alerts=alerts, learned=learned
    )


@cache
def sentences() -> dict[str, str]:
    """Every sentence by its code, which is a table's name and a key in it."""
    files = (tomllib.loads(path.read_text("utf-8")) for path in Path(__file__).parent.glob("*.toml"))
    return {
        f"{topic}.{key}": sentence
        for file in files
        for topic, table in file.items()
        for key, sentence in table.items()
    }


@lru_cache(maxsize=4096)
def _figure(figure: Figure, locale: str) -> str:
    style, value, unit = figure
    match style:
        case Style.MONEY:
            # The sign of an unknown currency means nothing to most people.
            return formats.money(value, unit, locale, whole=value % 1 == 0).replace("¤", "").strip()
        case Style.COUNT:
            return formats.count(value, unit, locale)
        case Style.NUMBER:
            return formats.number(value, locale, places=12)
        case Style.PERCENT:
            places = len(f"{100 * value:f}".rstrip("0").partition(".")[2])
            return formats.percent(value, locale, places=places)
        case Style.CHANCE:
            return formats.chance(value, locale)
