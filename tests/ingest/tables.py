"""Short ways to write files, and to lay them over each other."""

from app.features.results.service.recording import record_results
from app.ingest.merging import Batch, MergeAnswers, merge_batches
from app.records.results import Results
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


def import_into(campaign, *tables, **answers):
    batches = [batch(text) for text in tables]
    return record_results(campaign, AUTHOR, batches, MergeAnswers(**answers), lambda _: "Imported")
