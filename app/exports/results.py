"""All of a campaign's results as CSV, in a layout that imports back unchanged."""

from collections.abc import Callable, Iterator

import numpy as np

from app.exports.cells import csv_file, csv_text, id_cell, number_cell, text_cell
from app.records.ads import Ad
from app.records.arrays import Floats
from app.records.results import METRICS, Results

COLUMNS = ("start", "end", "channel", "campaign", "group", "ad_id", "ad", *METRICS)
DOWNLOAD_COLUMNS = (*COLUMNS, "campaign_id", "group_id", "currency")

Cells = tuple[str, ...]


def results_text(results: Results, *, undated: bool = False) -> str:
    """What `apportion read` prints."""
    periods: list[Cells] = [("", "") if undated else period.as_text() for period in results.periods]
    names = [_names(ad, text_cell) for ad in results.ads]
    return csv_text([COLUMNS, *_rows(results, periods, names, [()] * len(names))])


def results_csv(results: Results, currency: str) -> bytes:
    """The download, which also keeps the parents' IDs and the currency."""
    periods: list[Cells] = [period.as_text() for period in results.periods]
    names = [_names(ad, id_cell) for ad in results.ads]
    extras: list[Cells] = [(id_cell(ad.campaign_id), id_cell(ad.group_id), currency) for ad in results.ads]
    return csv_file([DOWNLOAD_COLUMNS, *_rows(results, periods, names, extras)])


def _names(ad: Ad, spell_id: Callable[[str], str]) -> Cells:
    parents = map(text_cell, (ad.channel, ad.campaign, ad.group))
    return (*parents, spell_id(ad.ad_id), text_cell(ad.name))


def _rows(results: Results, periods: list[Cells], names: list[Cells], extras: list[Cells]) -> Iterator[Cells]:
    """A row for each result, by period and then by ad."""
    order = np.lexsort((results.ad_index, results.period_index))
    numbers = zip(*map(_spelled, results.values[order].T), strict=True)
    places = zip(results.period_index[order].tolist(), results.ad_index[order].tolist(), strict=True)
    for (period, ad), cells in zip(places, numbers, strict=True):
        yield periods[period] + names[ad] + cells + extras[ad]


def _spelled(column: Floats) -> list[str]:
    # Counts repeat a great deal, so each distinct value is spelled once.
    distinct, position = np.unique(column, return_inverse=True)
    return np.array([number_cell(value) for value in distinct.tolist()], object)[position].tolist()
