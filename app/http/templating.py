"""What pages use: the visitor's locale, number filters, sparklines and static files."""

import hashlib
from collections.abc import Callable, Iterable
from datetime import timedelta
from functools import lru_cache
from itertools import groupby
from math import isfinite
from pathlib import Path
from typing import Any, NamedTuple

from babel import Locale, UnknownLocaleError
from flask import Flask, current_app, g, request
from flask_compress import Compress

from app import formats, wording
from app.http import charts, vocabulary
from app.http.vocabulary import metric_text, rate_range_text, rate_text, rough_amount, target_text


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
    app.config["SEND_FILE_MAX_AGE_DEFAULT"] = timedelta(days=365)
    app.add_template_global(static_url)
    Compress(app)
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    app.jinja_env.globals.update(current_locale=current_locale, vocabulary=vocabulary, charts=charts)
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
        metric_text,
        rate_range_text,
        rate_text,
        rough_amount,
        target_text,
        wording.words,
    ):
        app.jinja_env.filters[write.__name__] = _localised(write)


PAGE_SIZE = 50
LAST_PAGE = 1_000_000


class Listing(NamedTuple):
    items: list[Any]
    page: int
    has_more: bool


def paged(find: Callable[..., list[Any]]) -> Listing:
    """The page of a list that the address asks for. `find` takes `limit` and `offset`."""
    page = min(max(request.args.get("page", 1, type=int), 1), LAST_PAGE)
    found = find(limit=PAGE_SIZE + 1, offset=(page - 1) * PAGE_SIZE)
    return Listing(found[:PAGE_SIZE], page, len(found) > PAGE_SIZE)


class Paths(NamedTuple):
    line: str
    area: str


def sparkline_paths(series: Iterable[float | None]) -> Paths:
    """The SVG paths of a sparkline. It is scaled from zero, so that a small wobble looks small."""
    values = [float(value) if value is not None and isfinite(value) else None for value in series]
    across, top = 100 / max(len(values) - 1, 1), max(filter(None, values), default=1)
    line = area = ""
    for is_gap, run in groupby(enumerate(values), lambda point: point[1] is None):
        if not is_gap:
            points = [(round(at * across), round(100 - 100 * (value or 0) / top)) for at, value in run]
            corners = " ".join(f"{x},{y}" for x, y in points)
            line += f"M{corners}h0"  # h0 makes a lone point show
            area += f"M{points[0][0]},100 {corners}V100z"
    return Paths(line, area)


def versioned_path(folder: Path) -> str:
    """A URL prefix that changes with any file. Unlike a query string, it also covers what scripts import."""
    version = hashlib.sha256()
    for file in sorted(filter(Path.is_file, folder.rglob("*"))):
        version.update(file.read_bytes())
    return f"/static/{version.hexdigest()[:10]}"


def static_url(filename: str) -> str:
    """A static file's URL, made without `url_for`: routing dozens of icons would slow each page."""
    return f"{request.script_root}{current_app.static_url_path}/{filename}"
