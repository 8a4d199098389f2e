"""Results that a program sends as rows: for any periods, and for ads that may be new."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from app import formats
from app.campaigns.ads import add_to
from app.campaigns.ads import tidy_ad as tidy_ad
from app.campaigns.changes import Edit, changing
from app.campaigns.entry import check_new_period
from app.ingest.matching import alike, match_ads, may_be_one
from app.ingest.merging import merge
from app.ingest.overlaps import Overlap, bounds
from app.records.ads import Ad
from app.records.arrays import Floats
from app.records.errors import Refusal
from app.records.results import Period, Results
from app.store.campaigns import Campaign
from app.store.changes import Kind

Named = int | Ad  # our ID, or what a file would say of the ad


def submit_results(
    campaign: Campaign,
    author: str,
    ads: Sequence[Named],
    periods: Sequence[Period],
    values: Floats,
    overlap: Overlap | None = None,
) -> int | None:
    """Lay rows over the stored results, as a file would be. Return the change's number, if there is one.

    `ads` and `periods` have an entry for each row. `values` is rows × METRICS; NaN leaves what is stored.
    """
    with changing(campaign, author, Kind.ENTRY) as edit:
        known_ads = len(edit.results.ads)
        incoming = _table(edit, ads, periods, values)
        _check_each_day_once(incoming)
        incoming = incoming.only(np.isfinite(values).sum(axis=1) > 0)
        merged = merge(edit.results, incoming, overlap)
        edit.is_void = not merged.changes_anything and len(edit.results.ads) == known_ads
        edit.save(merged.results, merged.reported)
        span = replace(min(periods), last=max(period.last for period in periods))
        count = formats.count(len(set(ads)), "ad")
        edit.change.summary = f"Entered results of {count} for {formats.period(span, year=True)}"
    return edit.number


def _table(edit: Edit, ads: Sequence[Named], periods: Sequence[Period], values: Floats) -> Results:
    distinct = {period: at for at, period in enumerate(sorted(set(periods)))}
    for period in sorted(distinct.keys() - set(edit.results.periods)):
        with _blaming(periods.index, period, "start"):
            check_new_period(edit.campaign, period)
    places = _places(edit, ads)
    ad_index, period_index = np.array([places[ad] for ad in ads]), np.array([distinct[p] for p in periods])
    return Results(edit.results.ads, tuple(distinct), ad_index, period_index, values)


def _places(edit: Edit, ads: Sequence[Named]) -> dict[Named, int]:
    """Where each ad is among the campaign's, once the new ones are added."""
    ids: dict[Named, int | None] = {}
    described, stored = [], {ad.id for ad in edit.results.ads}
    for ad in dict.fromkeys(ads):
        with _blaming(ads.index, ad, "ad"):
            if isinstance(ad, Ad):
                described.append((ad, tidy_ad(ad)))
            elif ad in stored:
                ids[ad] = ad
            else:
                raise Refusal(f"This campaign has no ad with the ID {ad}.")
    found = _find_or_add(edit, tuple(dict.fromkeys(tidy for _, tidy in described)))
    ids |= {ad: found[tidy].id for ad, tidy in described}
    positions = {ad.id: at for at, ad in enumerate(edit.results.ads)}
    return {ad: positions[its_id] for ad, its_id in ids.items()}


def _find_or_add(edit: Edit, ads: tuple[Ad, ...]) -> dict[Ad, Ad]:
    """Without figures to go by, so that an ad is never taken for another because its numbers are the same."""
    stored = edit.results.ads
    matches = match_ads(Results.empty(stored), Results.empty(ads))
    for one, other in alike(stored, ads, matches, lambda ad: ad.name.casefold()):
        if may_be_one(ads[one], stored[other]):
            message = f"“{ads[one].name}” fits more than one ad. Give its ID, or its group and campaign."
            raise Refusal(message, "results")
    new = [ad for at, ad in enumerate(ads) if at not in matches]
    added = dict(zip(new, add_to(edit, new), strict=True)) if new else {}
    return {ads[at]: stored[place] for at, place in matches.items()} | added


def _check_each_day_once(table: Results) -> None:
    if (pair := overlapping_rows(table)) is not None:
        earlier, later = sorted(pair)
        name = table.ads[table.ad_index[later]].name
        raise Refusal(f"Row {earlier} already covers some of these days for “{name}”.", f"results[{later}]")


def overlapping_rows(table: Results) -> tuple[int, int] | None:
    """Two rows that count the same day of the same ad, if there are any."""
    first, last = bounds(table)
    order = np.lexsort((first, table.ad_index))
    earlier, later = order[:-1], order[1:]
    clashes = (table.ad_index[earlier] == table.ad_index[later]) & (first[later] <= last[earlier])
    return (int(earlier[clashes][0]), int(later[clashes][0])) if clashes.any() else None


@contextmanager
def _blaming(row_of: Callable[..., int], value: object, field: str) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise Refusal(str(refusal), f"results[{row_of(value)}].{field}") from None
