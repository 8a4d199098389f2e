"""Gathers the ads that have long stopped, so that a plan or a page costs what the running ones do.

An account that replaces its ads every week has thousands within a year. Their results still count, for
their group, their campaign and the whole account, but nobody needs a row for each.
"""

from dataclasses import replace
from itertools import chain, compress
from operator import attrgetter
from typing import Any

import numpy as np

from app.records.ads import (
    ACCOUNT_FIELDS,
    NAMES_AND_IDS,
    SHARED_FIELDS,
    Ad,
    BudgetHolder,
    Delivery,
    Key,
    Level,
    Status,
    fold,
    holders_of,
)
from app.records.arrays import Flags, Ints, highest_by, numbered
from app.records.declaring import keys_named
from app.records.results import Period, Results
from app.records.settings import Settings

NAME = "Earlier ads"
FEW = 100  # so many retired ads are left as they are
MOST_IN_A_SPAN = 1000  # the latest, where a report looks back on more
# Days or numbered periods without a result, after which no ad counts as running.
BEHIND_ITS_ACCOUNT, BEHIND_THE_CAMPAIGN = 8, 30

_NAMES_AND_IDS = attrgetter(*chain(*NAMES_AND_IDS.values()))
_PATH = SHARED_FIELDS[Level.GROUP]  # which begins with the fields of the account, and then of the campaign


def retired(results: Results, during: Period | None = None) -> Flags:
    """Marks the ads whose results ended long ago, unless they were resumed or have some `during` a span."""
    (first, last), ads = results.bounds(), results.ads
    account = numbered(map(attrgetter(*ACCOUNT_FIELDS), ads))
    ends = highest_by(results.ad_index, last, len(ads))
    is_over = ends <= highest_by(account, ends, len(ads))[account] - BEHIND_ITS_ACCOUNT
    is_over |= ends <= ends.max(initial=0) - BEHIND_THE_CAMPAIGN
    if during:
        inside = np.unique(results.ad_index[(first <= during.last) & (during.first <= last)])
        is_over[inside[ends[inside].argsort(kind="stable")[-MOST_IN_A_SPAN:]]] = False
    return is_over & (ends >= 0) & np.array([ad.status is not Status.RUNNING for ad in ads], bool)


def _set_aside(results: Results, settings: Settings, during: Period | None) -> Flags:
    """The retired ads, if they are many, but for those that a limit or another setting names."""
    if len(results.ads) <= FEW:
        return np.zeros(len(results.ads), bool)
    is_retired = retired(results, during)
    if named := {key for level, key in keys_named(settings) if level is Level.AD}:
        is_retired &= [str(ad.id) not in named for ad in results.ads]
    return is_retired & (is_retired.sum() > FEW)


def without_retired(results: Results, settings: Settings, during: Period | None = None) -> Results:
    """Leaves them out, with their results, for a page that has a line for each ad."""
    if not (is_retired := _set_aside(results, settings, during)).any():
        return results
    ads = tuple(compress(results.ads, ~is_retired))
    return _with_ads(results.only(~is_retired[results.ad_index]), ads, (~is_retired).cumsum() - 1)


def with_retired_gathered(results: Results, settings: Settings, during: Period | None = None) -> Results:
    """Makes one ended ad, without an ID, of the retired ones in each group, campaign or account that goes on.

    Every row stays, so such an ad has many for one period: the table is for summing, never for storing.
    """
    if not (is_retired := _set_aside(results, settings, during)).any():
        return results
    ads = results.ads
    kinds = numbered(map(attrgetter(*_PATH, "objective"), ads))  # few, so the rest is done once for each
    examples = [ads[at] for at in np.unique(kinds, return_index=True)[1]]
    # A multiplier may be on a parent that has ended too, and must still find the results in it.
    has_multipliers = any(each.level is not Level.AD for each in settings.adjustments)
    staying = np.unique(kinds[~is_retired | has_multipliers])
    going_on = {parent for kind in staying for parent in _parents(examples[kind])}
    stand_ins = [_standing_for(ad, going_on) for ad in examples]

    places = numbered(
        np.where(is_retired, len(ads) + numbered(stand_ins)[kinds], np.arange(len(ads))).tolist()
    )
    firsts = np.unique(places, return_index=True)[1]
    return _with_ads(
        results, tuple(stand_ins[kinds[at]] if is_retired[at] else ads[at] for at in firsts), places
    )


def _with_ads(results: Results, ads: tuple[Ad, ...], places: Ints) -> Results:
    # Most holders are as retired as their ads, which a look at their names and IDs shows quickly.
    known = {fold(text) for ad in ads for text in _NAMES_AND_IDS(ad) if text}
    likely = [each for each in results.holders if not known.isdisjoint(map(fold, _own_name_and_id(each)))]
    paying = set(map(id, holders_of(ads, likely)))
    holders = tuple(each for each in results.holders if id(each) in paying or each.row_key)
    return replace(results, ads=ads, ad_index=places[results.ad_index], holders=holders)


def _own_name_and_id(holder: BudgetHolder) -> tuple[str, str]:
    name, its_id = NAMES_AND_IDS.get(holder.level, NAMES_AND_IDS[Level.AD])
    return getattr(holder.place, name), getattr(holder.place, its_id)


def _parents(ad: Ad) -> list[Key]:
    """The paths of its group, its platform campaign and its account."""
    path = attrgetter(*_PATH)(ad)
    return [path, path[: len(SHARED_FIELDS[Level.CAMPAIGN])], path[: len(ACCOUNT_FIELDS)]]


def _standing_for(ad: Ad, going_on: set[Key]) -> Ad:
    parents = _parents(ad)
    nearest = next((each for each in parents if each in going_on), parents[-1])
    shared: dict[str, Any] = dict(zip(_PATH, nearest, strict=False))
    return Ad(NAME, objective=ad.objective, delivery=Delivery.ENDED, **shared)
