"""A block that is pasted into a grid, read as a file would be. static/grid.js describes the answer."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import dropwhile
from math import isnan

from babel.numbers import get_decimal_symbol

from app import formats
from app.features.calculator.service import GRID_HEADER
from app.features.results.service.recording import Cell
from app.ingest.matching import match_ads
from app.planner.rows import Row, rows_at
from app.planner.settings import natural_goal
from app.readers import finish, prepare
from app.readers.draft import Draft
from app.readers.reading import Answers, DecimalMark, Limits, Meaning, Reading
from app.records.ads import Level
from app.records.errors import Refusal
from app.records.results import METRICS, Metric, Period, Results
from app.store.campaigns import Campaign
from app.store.results import load_current

MOST = Limits(bytes=1_000_000, rows=10_001)  # a row for each ad of the largest campaign
_NAMING = {Meaning.AD, Meaning.AD_ID, Meaning.GROUP, Meaning.GROUP_ID, Meaning.CAMPAIGN, Meaning.CAMPAIGN_ID}
_MOST_NAMED = 5
_ONE_HEADER, _MORE_THAN_FIGURES = re.compile(r"[^\d\t;|,\n]*\n"), re.compile(r"[\t;|]|[^\W\d]")

Answer = dict[str, object]


def for_calculator(text: str, locale: str) -> Answer:
    try:
        reading, _ = _read(text, [GRID_HEADER], locale)
        results, goal = reading.results, natural_goal(reading.results)
    except Refusal as refusal:
        return _elsewhere(str(refusal))
    if len(results.periods) > 1 or Metric.SPEND in results.metrics:
        return _elsewhere("The grid has no place for its dates or its spend.")
    trials, successes = (results.grid(metric)[0].tolist() for metric in (goal.cost, goal.success))
    rows = [
        [ad.name, *(_typed(value, locale) for value in values)]
        for ad, *values in zip(results.ads, trials, successes, strict=True)
    ]
    return {"rows": rows, "notes": reading.warnings}


def for_results(
    campaign: Campaign, period: Period, text: str, cell: Cell, columns: Sequence[Metric], locale: str
) -> Answer:
    """`cell` is where it was pasted. Figures without a header start at its column, if they fit from there."""
    if cell[1] not in METRICS:
        return _elsewhere("An outcome of your own needs its column’s heading.")
    from_cell = columns[columns.index(cell[1]) :] if cell[1] in columns else ()
    try:
        reading, has_names = _read(text, [("ad", *from_cell), ("ad", *columns)], locale)
    except Refusal as refusal:
        return _elsewhere(str(refusal))
    results = reading.results
    if not reading.undated and results.periods != (period,):
        return _elsewhere(f"Its results are not just for {formats.period(period)}.")
    if reading.currencies and campaign.settings.currency not in reading.currencies:
        return _elsewhere(f"Its amounts are in {reading.currency}.")
    rows = rows_at(load_current(campaign, period).ads, Level.AD)
    places = _by_name(results, rows) if has_names else _by_position(results, rows, cell[0])
    cells = {
        f"{metric}-{places[ad]}": _typed(value, locale)
        for metric in set(results.metrics) & set(columns)
        for ad, value in zip(results.ad_index.tolist(), results.column(metric).tolist(), strict=True)
        if ad in places
    }
    left_out = [f"“{ad.name}”" for at, ad in enumerate(results.ads) if at not in places]
    left_out += [metric for metric in METRICS if metric in results.metrics and metric not in columns]
    notes = [f"The grid has no place for {', '.join(left_out[:_MOST_NAMED])}."] if left_out else []
    return {"cells": cells, "notes": [*notes, *reading.warnings], "elsewhere": has_names and bool(left_out)}


def _read(text: str, headers: Sequence[Sequence[str]], locale: str) -> tuple[Reading, bool]:
    """The text's reading, and whether it names its rows. Without a header it takes the first that fits."""
    mark = DecimalMark.COMMA if get_decimal_symbol(locale) == "," else DecimalMark.POINT
    answers = Answers(decimal_mark=mark)
    is_one_column = not _MORE_THAN_FIGURES.search(text.partition("\n")[2]) and _ONE_HEADER.match(text)
    draft = _prepared(_numbered(text) if is_one_column else text, answers, headers)  # a table needs two
    # Saying what the columns hold lets spend stand alone, which in a file would be a question.
    columns = {column.header: column.meaning for column in draft.columns if column.meaning != Meaning.IGNORE}
    has_names = not (is_one_column or _NAMING.isdisjoint(columns.values()))
    named = text if has_names else _numbered(text, draft.first_rows[0][-1])
    return finish(_prepared(named, replace(answers, columns=columns), headers)), has_names


def _prepared(text: str, answers: Answers, headers: Sequence[Sequence[str]]) -> Draft:
    try:
        return prepare(text.encode("utf-8-sig"), "", answers, {}, header=headers[0], limits=MOST)
    except Refusal:
        if len(headers) == 1:
            raise
        return _prepared(text, answers, headers[1:])


def _numbered(text: str, a_header: str = "") -> str:
    """The text with a name for each row under the header, and without any title above it."""
    header, *lines = list(dropwhile(lambda line: a_header not in line, text.splitlines())) or [""]
    separator = next((each for each in "\t;|," if each in header), "\t")
    rows = (f"Row {number}{separator}{line}" for number, line in enumerate(lines, 1))
    return "\n".join([f"ad{separator}{header}", *rows])


def _by_name(results: Results, rows: Sequence[Row]) -> Mapping[int, int | None]:
    """The grid may show an ad under a longer name than its own, to tell it from another."""
    as_shown = [replace(row.ad, name=row.name) for row in rows]
    matches = match_ads(as_shown, results.ads) | match_ads([row.ad for row in rows], results.ads)
    return {pasted: rows[at].ad.id for pasted, at in matches.items()}


def _by_position(results: Results, rows: Sequence[Row], first_ad: int) -> Mapping[int, int | None]:
    ids = dropwhile(lambda ad_id: ad_id != first_ad, (row.ad.id for row in rows))
    below = {f"Row {number}": ad_id for number, ad_id in enumerate(ids, 1)}
    return {at: below[ad.name] for at, ad in enumerate(results.ads) if ad.name in below}


def _typed(value: float, locale: str) -> str:
    return "" if isnan(value) else formats.typed(value, locale)


def _elsewhere(reason: str) -> Answer:
    return {"notes": [f"Nothing was pasted. {reason}"], "elsewhere": True}
