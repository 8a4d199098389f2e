"""Lays a file's results over the stored ones. The command and the stored import share these rules."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from operator import ne

import numpy as np

from app import formats
from app.ingest.matching import Matches, match_ads, updated_ad
from app.ingest.overlaps import Overlap, bounds, relatives, row_keys, settle_overlaps
from app.readers import Question, Reading
from app.records.ads import Ad
from app.records.arrays import Flags, Ints
from app.records.errors import Refusal
from app.records.results import METRICS, Period, Results

_MONEY = [metric.is_money for metric in METRICS]
_RENAMES_NAMED = 3
_SAME_FIGURE = 5e-7  # figures are stored to six places


@dataclass(frozen=True, eq=False)
class Merge:
    results: Results  # all of them, afterwards
    reported: Flags  # rows; those that the file gave
    added: int
    updated: int
    removed: int  # stored results that gave way to overlapping ones
    skipped: int  # the file's results that did
    new_ads: int
    edited_ads: int
    renames: tuple[tuple[str, str], ...]

    @property
    def unchanged(self) -> int:
        return int(self.reported.sum()) - self.added - self.updated

    @property
    def changes_anything(self) -> bool:
        return any((self.added, self.updated, self.removed, self.new_ads, self.edited_ads))

    @property
    def side_effects(self) -> list[str]:
        """What happens besides adding and updating, a sentence each."""
        said = [f"“{old}” is now called “{new}”." for old, new in self.renames[:_RENAMES_NAMED]]
        if more := len(self.renames[_RENAMES_NAMED:]):
            said.append(f"The names of {formats.count(more, 'more ad')} change too.")
        if self.removed:
            said.append(
                f"The file replaces {formats.count(self.removed, 'earlier result')} with other dates or ads."
            )
        if self.skipped:
            said.append(f"{formats.count(self.skipped, 'result')} left out, for overlapping earlier ones.")
        return said


class RateQuestion(Question):
    def __init__(self, currency: str, campaign_currency: str) -> None:
        super().__init__(
            f"The file’s amounts are in {currency}, but the campaign’s currency is {campaign_currency}. "
            f"How many {campaign_currency} is 1 {currency} worth?",
            "rates",
        )
        self.currency = currency


def in_currency(reading: Reading, currency: str, rates: Mapping[str, float]) -> Results:
    """The file's results with their money in `currency`. A rate is the worth of one unit in it."""
    results = reading.results
    has_money = np.nansum(results.values[:, _MONEY]) > 0
    if not (has_money and currency and reading.currencies) or currency in reading.currencies:
        return results
    if reading.currency not in rates:
        raise RateQuestion(reading.currency, currency)
    return replace(results, values=results.values * np.where(_MONEY, rates[reading.currency], 1))


def merge(stored: Results, incoming: Results, overlap: Overlap | None = None) -> Merge:
    """The file's figures replace the stored ones of the same ad, period and metric. The rest stay."""
    if len({period.dated for period in (*stored.periods, *incoming.periods)}) > 1:
        kinds = ("dates", "numbers") if incoming.periods[0].dated else ("numbers", "dates")
        raise Refusal(f"The file’s periods are {kinds[0]}, but the earlier results’ are {kinds[1]}.")
    matches = match_ads(stored, incoming)
    ads, places = _all_ads(stored, incoming, matches)
    periods = tuple(sorted({*stored.periods, *incoming.periods}))
    old = _renumbered(stored, ads, periods, np.arange(len(stored.ads)))
    new = _renumbered(incoming, ads, periods, places)
    kin = [(int(places[one]), other) for one, other in relatives(stored.ads, incoming.ads, matches)]
    gives_way, left_out = settle_overlaps(old, new, kin, overlap)
    old, new = _rows(old, ~gives_way), _rows(new, ~left_out)

    _, old_rows, new_rows = np.intersect1d(
        row_keys(old), row_keys(new), assume_unique=True, return_indices=True
    )
    kept = _rows(old, ~np.isin(np.arange(len(old)), old_rows))
    values = np.concatenate([kept.values, new.values])
    is_updated = np.zeros(len(new_rows), bool)
    for was, now in zip(old.values.T, values[len(kept) :].T, strict=True):  # by metric, to spare memory
        before = was[old_rows]
        now[new_rows] = np.where(np.isnan(now[new_rows]), before, now[new_rows])
        is_updated |= ~np.isclose(now[new_rows], before, rtol=0, atol=_SAME_FIGURE, equal_nan=True)
    ad_index, period_index = np.r_[kept.ad_index, new.ad_index], np.r_[kept.period_index, new.period_index]
    return Merge(
        Results(ads, periods, ad_index, period_index, values).without_empty_periods(),
        reported=np.arange(len(ad_index)) >= len(kept),
        added=len(new) - len(new_rows),
        updated=int(is_updated.sum()),
        removed=int(gives_way.sum()),
        skipped=int(left_out.sum()),
        new_ads=len(ads) - len(stored.ads),
        edited_ads=sum(map(ne, stored.ads, ads)),
        renames=tuple(
            (was.name, now.name) for was, now in zip(stored.ads, ads, strict=False) if was.name != now.name
        ),
    )


def _all_ads(stored: Results, incoming: Results, matches: Matches) -> tuple[tuple[Ad, ...], Ints]:
    """The stored ads and then the new ones, and where each of the file's is among them."""
    ads, places = list(stored.ads), []
    stored_ends, incoming_ends = _latest_days(stored), _latest_days(incoming)
    for index, ad in enumerate(incoming.ads):
        place = matches.get(index, len(ads))
        if index in matches:
            ads[place] = updated_ad(ads[place], ad, incoming_ends[index] >= stored_ends[place])
        else:
            ads.append(ad)
        places.append(place)
    return tuple(ads), np.array(places, np.int64)


def _latest_days(results: Results) -> Ints:
    latest = np.zeros(len(results.ads), np.int64)
    np.maximum.at(latest, results.ad_index, bounds(results)[1])
    return latest


def _renumbered(results: Results, ads: tuple[Ad, ...], periods: tuple[Period, ...], places: Ints) -> Results:
    numbers = {period: number for number, period in enumerate(periods)}
    period_places = np.array([numbers[period] for period in results.periods], np.int64)
    return Results(
        ads, periods, places[results.ad_index], period_places[results.period_index], results.values
    )


def _rows(results: Results, rows: Flags) -> Results:
    if rows.all():
        return results
    return replace(
        results,
        ad_index=results.ad_index[rows],
        period_index=results.period_index[rows],
        values=results.values[rows],
    )
