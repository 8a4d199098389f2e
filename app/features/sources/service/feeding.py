"""Stores what a source gave as one change, which also takes back the figures that it no longer gives."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from typing import Any

import numpy as np

from app import formats
from app.features.campaigns.service.changes import changing
from app.features.outcomes.service.recording import described, record_business_data
from app.features.results.service.recording import record
from app.features.sources.service.sources import answers_of
from app.ingest.merging import Batch, Feed, Merge, figures_of
from app.records.ads import BudgetHolder, Delivery, holders_of
from app.records.errors import Question
from app.records.outcomes import BusinessData
from app.records.results import METRICS, Period, Results
from app.store.campaigns import Kind
from app.store.sources import Source

AUTHOR = "Sync"
NOTHING_NEW = "Nothing new."
# A source that loses more than both of these of its figures may be broken.
USUAL_LOSS, USUAL_SHARE_LOST = 10, 0.25
STRAY_DAYS = 14  # a date so far before all the others may be misspelt
_LOSS_CHOICES = {"take_back": "Remove them here too", "keep": "Keep them"}


def feed(
    source: Source, batches: Sequence[Batch], days: Period | None, answers: dict[str, Any]
) -> tuple[str, Merge, int | None]:
    """Returns what was found, the merge, and the change's number if there is one. A sheet has no `days`.

    It notes in `answers` up to which day the user wants lost figures kept.
    """
    with changing(source.campaign, AUTHOR, Kind.IMPORT) as edit:
        stored = edit.results
        own = stored.rows(np.flatnonzero(figures_of(stored, source.id, None).any(axis=1)))
        last_given = int(own.bounds()[1].max(initial=0))
        if answers.get("loss") == "keep":
            answers["kept_until"] = last_given
        covers = days or _days_of_sheet(own, batches)
        covers = replace(covers, first=max(covers.first, answers.get("kept_until", 0) + 1))
        if days and not (len(own) or any(len(each.results) for each in batches)):
            batches = []
        elif days:
            batches = [_ending_the_rest(each, own) for each in batches]
        given = [each._replace(feed=Feed(source.id, source.name, covers)) for each in batches]
        merge = record(edit, given, answers_of(answers))
        # An account whose campaigns have just been chosen anew is meant to lose the others.
        if "loss" not in answers and (source.covers_until or not days):
            _ask_about_loss(source, stored, merge.results, replace(covers, last=last_given))
        edit.summary = f"Pulled from “{source.name}”: {_summary(merge)}"
    if days and not batches:
        return f"No results in the last {days.length} days.", merge, None
    return f"{_summary(merge)}." if edit.number else NOTHING_NEW, merge, edit.number


def feed_business(source: Source, data: BusinessData) -> str:
    """Stores sales or leads, and returns what was found."""
    found = described(data, source.campaign)
    change = record_business_data(source.campaign, AUTHOR, data, f"Pulled from “{source.name}”: {found}")
    return " ".join([f"{found[0].upper()}{found[1:]}." if change else NOTHING_NEW, *data.notes])


def _days_of_sheet(own: Results, batches: Sequence[Batch]) -> Period:
    """From its first date on. An earlier one counts too if it lay apart and its figures have come again."""
    first = min(
        (period.first for each in batches for period in each.results.periods), default=date.max.toordinal()
    )
    earlier = own.rows(own.bounds()[1] < first)
    if len(earlier) and earlier.bounds()[1].max() < first - STRAY_DAYS:
        given = {figures for each in batches for figures in _figures(each.results)}
        first = 0 if given >= _figures(earlier) else first
    return Period(first, date.max.toordinal())


def _figures(results: Results) -> set[tuple[float, ...]]:
    return set(map(tuple, np.nan_to_num(results.values[:, : len(METRICS)]).tolist()))


def _ending_the_rest(batch: Batch, own: Results) -> Batch:
    """A holder that the pull no longer lists was unticked, archived or deleted. It gets no more money."""
    ads, pulled = [own.ads[at] for at in np.unique(own.ad_index)], batch.results
    gone: dict[int, BudgetHolder] = {
        id(old): BudgetHolder(old.level, old.place, delivery=Delivery.ENDED)
        for old, new in zip(holders_of(ads, own.holders), holders_of(ads, pulled.holders), strict=True)
        if old and not new and old.delivery is not Delivery.ENDED
    }
    return batch._replace(results=replace(pulled, holders=(*pulled.holders, *gone.values())))


def _ask_about_loss(source: Source, before: Results, after: Results, days: Period) -> None:
    had, has = (int(figures_of(each, source.id, days).sum()) for each in (before, after))
    if had - has > max(USUAL_LOSS, USUAL_SHARE_LOST * had):
        raise Question(
            f"It no longer has {had - has:,} of the {had:,} figures that it gave for these dates. If it is "
            "broken or filtered, mend it and sync again. Otherwise, what should become of them?",
            "loss",
            _LOSS_CHOICES,
        )


def _summary(merge: Merge) -> str:
    counts = {
        "new result": merge.added,
        "restated result": merge.updated,
        "new budget": len(merge.budget_changes),
    }
    parts = [formats.count(count, noun) for noun, count in counts.items() if count]
    parts += [f"{formats.count(merge.taken_back, 'result')} taken back"] if merge.taken_back else []
    return ", ".join(parts) or ("Results that were there already" if merge.adopted else "Names or statuses")
