"""The visitor's locale, and the template filters that write numbers in it."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from babel import Locale, UnknownLocaleError
from flask import Flask, g, request

from app import formats, wording
from app.web import vocabulary
from app.web.sparklines import sparkline_paths


def current_locale() -> str:
    """The first of the browser's languages whose way of writing numbers is known."""
    if "locale" not in g:
        known = filter(None, map(_known_locale, request.accept_languages.values()))
        g.locale = next(known, formats.ENGLISH)
    return g.locale


@lru_cache(maxsize=256)
def _known_locale(language: str) -> str | None:
    try:
        return str(Locale.parse(language, sep="-"))
    except (ValueError, UnknownLocaleError):
        return None


def _localised(write: Callable[..., str]) -> Callable[..., str]:
    def in_current_locale(*args: Any, **options: Any) -> str:
        return write(*args, locale=current_locale(), **options)

    return in_current_locale


def install(app: Flask) -> None:
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    app.jinja_env.globals.update(current_locale=current_locale, vocabulary=vocabulary)
    app.jinja_env.filters.update(
        day=formats.day, moment=formats.moment, period=formats.period, counted=_localised(formats.count)
    )
    app.add_template_filter(sparkline_paths)
    for write in (
        formats.amount,
        formats.chance,
        formats.money,
        formats.number,
        formats.percent,
        formats.significant,
        formats.typed,
        vocabulary.metric_text,
        vocabulary.rate_range_text,
        vocabulary.rate_text,
        vocabulary.rough_amount,
        vocabulary.target_text,
        wording.words,
    ):
        app.jinja_env.filters[write.__name__] = _localised(write)
