"""The one way in for results: from files, the grid, the API and sources."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date
from typing import NamedTuple

from app.campaigns.changes import Edit, changing
from app.ingest.merging import Batch, Merge, MergeAnswers, currencies_of, merge_batches
from app.records.results import Results
from app.store.campaigns import Campaign
from app.store.changes import Kind
from app.store.results import load_results


class Recorded(NamedTuple):
    merge: Merge
    change: int | None  # its number in the history; None if nothing was new


def record_results(
    campaign: Campaign,
    author: str,
    batches: Sequence[Batch],
    answers: MergeAnswers,
    summary: Callable[[Merge], str],
    kind: Kind = Kind.IMPORT,
) -> Recorded:
    """Store the batches as one change. What changes nothing leaves no trace, so sending it twice is safe."""
    with changing(campaign, author, kind) as edit:
        merge = record(edit, batches, answers)
        edit.summary = summary(merge)
    return Recorded(merge, edit.number)


def record(edit: Edit, batches: Sequence[Batch], answers: MergeAnswers) -> Merge:
    """The same, as part of a wider change, such as the one that creates the campaign."""
    campaign = edit.campaign
    merge = _merged(campaign, edit.results, batches, answers)
    if merge.changes_anything:
        edit.save(merge.results, merge.reported)
        campaign.settings = replace(campaign.settings, currency=merge.currency)
    return merge


def preview_results(
    campaign: Campaign | None, batches: Sequence[Batch], answers: MergeAnswers, currency: str = ""
) -> Merge:
    """What recording them would do. Without a campaign, it is the preview of a new one in `currency`."""
    if campaign is None:
        return merge_batches(Results.empty(), batches, answers, currency, today=date.today())
    return _merged(campaign, load_results(campaign), batches, answers)


def _merged(campaign: Campaign, stored: Results, batches: Sequence[Batch], answers: MergeAnswers) -> Merge:
    settings = campaign.settings
    named = [code for batch in batches for code in currencies_of(batch)]
    # A campaign that has had nothing to do with money takes the currency of the first that comes.
    is_open = named and settings.currency not in named and not (settings.goal.is_money or stored.has_money)
    currency = named[0] if is_open else settings.currency
    return merge_batches(stored, batches, answers, currency, cadence=settings.cadence, today=campaign.today())
