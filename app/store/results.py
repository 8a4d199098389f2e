"""Reads a campaign's results."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby, islice, starmap
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Select, func, select

from app.records.ads import Ad
from app.records.arrays import Ints
from app.records.results import METRICS, History, Period, Restatement, Results
from app.store.ads import load_ads
from app.store.budgets import load_accounts_and_holders
from app.store.bulk import fetch_integers
from app.store.campaigns import Campaign
from app.store.database import db
from app.store.result_tables import (
    MISSING,
    REPORT_COLUMNS,
    Block,
    Unpacked,
    earlier_blocks,
    from_millionths,
    restatements,
    result_blocks,
)

# Enough for months of daily imports that each restate four weeks.
MOST_RESTATEMENTS = 3000
_FIRST, _LAST, _SEEN_IN, _AGE, _AGE_BEFORE, _SUMS = range(6)  # in REPORT_COLUMNS


class Stored(NamedTuple):
    results: Results
    written_in: Ints  # for each row, the number of the change that wrote it


def load_results(campaign: Campaign, *, during: Period | None = None, ad_id: int | None = None) -> Results:
    """Every ad, account and holder, with all the results, those that overlap a period, or those of one ad."""
    results = load_stored(campaign, during).results
    if ad_id is None:
        return results
    return results.only(np.array([ad.id == ad_id for ad in results.ads], bool)[results.ad_index])


def load_places(campaign: Campaign) -> Results:
    """Every ad, account and holder, and no results."""
    accounts, holders = load_accounts_and_holders(campaign.id)
    return replace(Results.empty(load_ads(campaign.id)), accounts=accounts, holders=holders)


def load_stored(campaign: Campaign, during: Period | None = None) -> Stored:
    unpacked = Unpacked.of(blocks_of(campaign, during))
    # The ads are read after the rows, so the only ones missing are those removed in between.
    places = load_places(campaign)
    results, written_in = assembled(places.ads, unpacked)
    return Stored(replace(results, accounts=places.accounts, holders=places.holders), written_in)


def assembled(ads: tuple[Ad, ...], unpacked: Unpacked) -> Stored:
    """The results of these ads, which are in the order of their IDs."""
    ids, (periods, period_index, rows) = np.array([ad.id for ad in ads], np.int64), unpacked
    if not (is_known := np.isin(rows[:, 0], ids)).all():
        period_index, rows = period_index[is_known], rows[is_known]
    table = Results(ads, periods, ids.searchsorted(rows[:, 0]), period_index, from_millionths(rows[:, 2:]))
    return Stored(table.without_empty_periods(), rows[:, 1].copy())


def blocks_of(campaign: Campaign, during: Period | None = None) -> list[Block]:
    return [Block._make(row) for row in db.session.execute(_in_order(campaign, during, *Block._fields))]


def _in_order(campaign: Campaign, during: Period | None, *columns: str) -> Select[Any]:
    first, last = result_blocks.c["first_day", "last_day"]
    query = select(*result_blocks.c[columns]).filter_by(campaign_id=campaign.id).order_by(first, last)
    return query.where(first <= during.last, last >= during.first) if during else query


def replaced_by_changes(campaign: Campaign, numbers: range) -> Iterator[tuple[int, list[Block]]]:
    """What each of these changes replaced, the latest first, with one in memory at a time."""
    number = earlier_blocks.c.replaced_in
    query = (
        select(number, *earlier_blocks.c[Block._fields])
        .where(earlier_blocks.c.campaign_id == campaign.id, number >= numbers.start, number < numbers.stop)
        .order_by(number.desc(), *earlier_blocks.c["first_day", "last_day"])
    )
    with db.session.execute(query.execution_options(yield_per=100)) as found:
        for replaced_in, rows in groupby(found, lambda row: row[0]):
            yield replaced_in, [Block(*row[1:]) for row in rows]


def page_of_results(
    campaign: Campaign, during: Period | None, ad_id: int | None, *, limit: int, offset: int
) -> list[tuple[Period, int, list[float]]]:
    """Each one's period, ad ID and METRICS, in the order of the first two."""
    query = _in_order(campaign, during, *Block._fields)
    if ad_id is None:
        ends = np.cumsum([0, *db.session.scalars(_in_order(campaign, during, "size"))])
        first, stop = int(ends.searchsorted(offset, "right")) - 1, int(ends.searchsorted(offset + limit))
        query, offset = query.offset(first).limit(stop - first), offset - int(ends[first])

    def results(block: Block) -> Iterator[tuple[Period, int, list[float]]]:
        rows = block.rows()
        rows = rows if ad_id is None else rows[rows[:, 0] == ad_id]
        for ad, figures in zip(rows[:, 0].tolist(), from_millionths(rows[:, 2:]).tolist(), strict=True):
            yield block.period, ad, figures

    found = (result for row in db.session.execute(query).all() for result in results(Block._make(row)))
    return list(islice(found, offset, offset + limit))


def periods_with_results(campaign: Campaign) -> list[Period]:
    query = _in_order(campaign, None, "first_day", "last_day", "dated")
    return list(starmap(Period, db.session.execute(query)))


class Reports(NamedTuple):
    """When a campaign's periods were reported."""

    ages: dict[tuple[int, int], int]  # the greatest at which each has been, by its first and last day
    restated: Ints  # × REPORT_COLUMNS, newest first

    def followed_by(self, rows: Ints) -> "Reports":
        ages = {(row[_FIRST], row[_LAST]): row[_AGE] for row in rows.tolist()}
        greatest = {days: max(age, self.ages.get(days, 0)) for days, age in ages.items()}
        restated = np.vstack([rows[rows[:, _AGE_BEFORE] != MISSING], self.restated])
        return Reports(self.ages | greatest, restated[:MOST_RESTATEMENTS])

    def history(self, results: Results) -> History:
        sums = from_millionths(self.restated[:, _SUMS:]).reshape(-1, 2, len(METRICS)).tolist()
        ages = self.restated[:, [_AGE_BEFORE, _AGE]].tolist()
        pairs = (
            Restatement(age[0], age[1], tuple(before), tuple(after))
            for age, (before, after) in zip(ages, sums, strict=True)
        )
        return History(
            results,
            tuple(pairs),
            tuple(self.ages.get((each.first, each.last), 0) for each in results.periods),
        )


def load_reports(campaign: Campaign, *, without: int = 0) -> Reports:
    """`without` is a change that is being undone."""
    days, seen_in = restatements.c["first_day", "last_day"], restatements.c.seen_in
    ages = select(*days, func.max(restatements.c.age)).filter_by(campaign_id=campaign.id).group_by(*days)
    restated = all_reports(campaign).where(restatements.c.age_before.is_not(None), seen_in != without)
    return Reports(
        {(first, last): age for first, last, age in fetch_integers(ages.where(seen_in != without)).tolist()},
        fetch_integers(restated.limit(MOST_RESTATEMENTS)),
    )


def all_reports(campaign: Campaign) -> Select[Any]:
    columns = (func.coalesce(column, MISSING) for column in restatements.c[REPORT_COLUMNS])
    order = restatements.c.seen_in.desc(), *restatements.c["first_day", "last_day"]
    return select(*columns).where(restatements.c.campaign_id == campaign.id).order_by(*order)


def load_history(campaign: Campaign) -> History:
    return history_of(campaign, load_results(campaign))


def history_of(campaign: Campaign, stored: Results) -> History:
    """Results that are already at hand, with what is known of how they were reported."""
    return load_reports(campaign).history(stored)
