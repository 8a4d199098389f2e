from dataclasses import replace

import pytest

from app.ingest.merging import merge_batches
from app.ingest.overlaps import Overlap
from app.records.ads import Ad, Status
from app.records.errors import Question, Refusal
from app.records.results import Results
from tests.ingest.tables import batch, merged
from tests.readers.reading import cells, names, periods, totals

DAYS = "Date,Ad,Clicks\n2026-03-01,A,1\n2026-03-02,A,2\n2026-03-03,A,4\n2026-03-01,B,8"
RANGE = "Reporting starts,Reporting ends,Ad,Clicks\n2026-03-{:02},2026-03-{:02},A,{}"


def test_a_later_file_replaces_what_it_covers_and_leaves_the_rest():
    outcome = merged(DAYS, "Date,Ad,Clicks\n2026-03-02,A,2\n2026-03-03,A,40\n2026-03-04,A,50")
    assert totals(outcome.results) == {"clicks": 1 + 2 + 40 + 50 + 8}
    assert (outcome.added, outcome.updated, outcome.unchanged, outcome.new_ads) == (1, 1, 1, 0)
    assert sorted(outcome.results.values[outcome.reported, 1]) == [2, 40, 50]


def test_other_metrics_are_left_alone():
    figures = cells(merged(DAYS, "Date,Ad,Clicks,Conversions\n2026-03-02,A,,1").results)
    assert (figures["A", "2026-03-02", "clicks"], figures["A", "2026-03-02", "conversions"]) == (2, 1)


def test_the_same_name_on_another_platform_is_another_ad():
    google = "Day,Campaign,Impr.,Clicks,Cost\n2026-03-01,Brand,100,10,5"
    microsoft = "Day,Campaign,Impr.,Clicks,Spend\n2026-03-01,Brand,100,10,5"
    assert [ad.channel for ad in merged(google, microsoft).results.ads] == ["Google", "Microsoft"]


def test_a_renamed_ad_with_the_same_id_stays_the_same_ad():
    old, new = "Date,Ad,Ad ID,Clicks\n2026-03-01,Old,7,1", "Date,Ad,Ad ID,Clicks\n2026-03-02,New,7,2"
    assert merged(old, new).renames == (("Old", "New"),)
    assert names(merged(new, old).results) == ["New"]
    assert names(merged(new, "Date,Ad ID,Clicks\n2026-03-03,7,2").results) == ["New"]


def test_the_same_name_with_another_id_or_parent_is_another_ad():
    header = "Date,Ad set name,Ad,Ad ID,Clicks\n"
    assert merged(f"{header}2026-03-01,G,A,1,1", f"{header}2026-03-01,G,A,2,1").new_ads == 1
    assert merged(f"{header}2026-03-01,G,A,,1", f"{header}2026-03-01,H,A,,1").new_ads == 1


def test_a_typed_ad_takes_on_the_files_parents_and_keeps_its_status():
    typed = Ad("blue bike", status=Status.PAUSED, id=5)
    outcome = merge_batches(
        Results.empty((typed,)), [batch("Date,Campaign,Ad,Clicks\n2026-03-01,C,Blue bike,1")]
    )
    assert outcome.results.ads == (replace(typed, name="Blue bike", campaign="C"),)


def test_a_range_over_stored_days_is_never_counted_silently():
    tables = DAYS, RANGE.format(2, 5, 100)
    with pytest.raises(Question, match="2–5 Mar 2026 overlaps its earlier result for 2 Mar"):
        merged(*tables)
    assert totals(merged(*tables, overlap=Overlap.REPLACE).results) == {"clicks": 1 + 100 + 8}
    assert totals(merged(*tables, overlap=Overlap.KEEP).results) == {"clicks": 15}
    with pytest.raises(Question):
        merged(*tables, overlap=Overlap.BOTH)


def test_a_stored_range_gives_way_to_a_file_that_covers_it_wholly():
    assert periods(merged(RANGE.format(1, 3, 7), RANGE.format(1, 9, 20)).results) == [
        "2026-03-01..2026-03-09"
    ]
    outcome = merged(RANGE.format(1, 3, 7), DAYS)
    assert (totals(outcome.results), outcome.removed) == ({"clicks": 15}, 1)
    with pytest.raises(Question):
        merged(RANGE.format(1, 4, 7), DAYS)


def test_ranges_that_only_meet_do_not_overlap():
    assert totals(merged(RANGE.format(1, 3, 7), RANGE.format(4, 6, 1)).results) == {"clicks": 8}


@pytest.mark.parametrize("order", [1, -1])
def test_a_campaign_and_the_ads_inside_it_are_not_both_counted(order):
    tables = [
        "Date,Campaign,Clicks\n2026-03-01,C,30",
        "Date,Campaign,Ad,Clicks\n2026-03-01,C,A,10\n2026-03-01,C,B,20",
    ]
    with pytest.raises(Question, match="count twice"):
        merged(*tables[::order])
    assert totals(merged(*tables[::order], overlap=Overlap.REPLACE).results) == {"clicks": 30}
    assert totals(merged(*tables[::order], overlap=Overlap.BOTH).results) == {"clicks": 60}


def test_a_name_that_stands_for_two_stored_ads_is_not_counted_on_top_of_them():
    with pytest.raises(Question, match="count twice"):
        merged("Date,Ad set,Ad,Clicks\n2026-03-01,G,A,1\n2026-03-01,H,A,2", "Date,Ad,Clicks\n2026-03-01,A,3")


def test_dates_and_numbered_periods_do_not_mix():
    with pytest.raises(Refusal, match="numbers"):
        merged(DAYS, "Period,Ad,Clicks\n1,A,1")


def test_a_range_does_not_give_way_unasked_to_a_file_that_lacks_one_of_its_metrics():
    with_spend = "Reporting starts,Reporting ends,Ad,Clicks,Spend\n2026-03-01,2026-03-07,A,5,9"
    with pytest.raises(Question, match="overlaps"):
        merged(with_spend, RANGE.format(1, 8, 6))


def test_several_batches_are_counted_against_what_was_stored_before_the_first():
    stored = merged(DAYS).results
    later = [
        "Date,Ad,Clicks\n2026-03-03,A,5\n2026-03-04,A,6",
        "Date,Ad,Clicks\n2026-03-03,A,4\n2026-03-04,A,7",
    ]
    outcome = merge_batches(stored, [batch(text) for text in later])
    assert (outcome.added, outcome.updated, outcome.unchanged, len(outcome.incoming)) == (1, 0, 1, 2)
