"""Short ways to write files, and to lay them over each other."""

from typing import NamedTuple

from app.features.campaigns.service import changing
from app.features.results.service import record
from app.ingest.merging import Batch, Merge, MergeAnswers, merge_batches
from app.records.results import Results
from app.store.campaigns import Kind
from tests.campaigns import AUTHOR
from tests.readers.reading import read_text, totals

SHEET = "date,ad,spend,conversions"
GOOGLE = "Day,Campaign,Currency code,Cost,Impr.,Clicks,Conversions"
META = "Day,Ad set name,Ad set ID,Amount spent (EUR),Purchases"


def table(header, *rows, days=(1,)):
    """Each row on each of these days of March 2026."""
    return "\n".join([header, *(f"2026-03-{day:02},{row}" for day in days for row in rows)])


def batch(text):
    reading = read_text(text)
    return Batch(reading.results, reading.currencies)


def merged(*tables, currency="EUR", **answers):
    """What the last one does, once the others are stored."""
    stored = Results.empty()
    for text in tables:
        outcome = merge_batches(stored, [batch(text)], MergeAnswers(**answers), currency)
        stored = outcome.results
    return outcome


def spend(outcome):
    return totals(outcome.results)["spend"]


class Recorded(NamedTuple):
    merge: Merge
    change: int | None


def recorded(campaign, batches, answers):
    with changing(campaign, AUTHOR, Kind.IMPORT, "Imported") as edit:
        merge = record(edit, batches, answers)
    return Recorded(merge, edit.number)


def import_into(campaign, *tables, **answers):
    return recorded(campaign, [batch(text) for text in tables], MergeAnswers(**answers))
