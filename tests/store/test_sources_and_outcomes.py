"""Own outcomes are data, and each figure remembers its source."""

import html
import io
import re

import numpy as np
import pytest
from sqlalchemy import delete

from app.features.ads.service import Shared, merge_ads, remove_ad
from app.features.campaigns.service import create_campaign, undo, update_campaign
from app.features.results.service import enter_results
from app.features.teams.service.download import write_download
from app.features.teams.service.loading import load_download
from app.ingest.files import File
from app.ingest.merging import Batch, Feed, MergeAnswers
from app.ingest.overlaps import Identity
from app.records.ads import Ad
from app.records.errors import Question, Refusal
from app.records.results import METRICS, Outcome, Period, Results
from app.store.campaigns import campaigns_of, find_change
from app.store.database import db
from app.store.results import load_history, load_results
from app.store.sources import Source
from app.store.teams import Team
from tests.campaigns import AUTHOR, ad_ids, day, import_files
from tests.ingest.tables import recorded

QUALIFIED, PROFIT = Outcome("Qualified leads"), Outcome("Gross profit", is_money=True)
MARCH = Period(day(0).first, day(29).last)


def give(campaign, rows, feed=None, identity=None):
    """`rows` has the figures of each (ad's name, day). Returns the change, if there is one."""
    names, days = list(dict.fromkeys(name for name, _ in rows)), sorted({number for _, number in rows})
    keys = (*METRICS, QUALIFIED.key, PROFIT.key)
    results = Results(
        tuple(map(Ad, names)),
        tuple(map(day, days)),
        np.array([names.index(name) for name, _ in rows], np.int64),
        np.array([days.index(number) for _, number in rows], np.int64),
        np.array([[row.get(key) for key in keys] for row in rows.values()], float).reshape(-1, len(keys)),
        outcomes=(QUALIFIED, PROFIT),
    )
    batches, answers = [Batch(results, feed=feed)], MergeAnswers(identity=identity)
    number = recorded(campaign, batches, answers).change
    return number and find_change(campaign, number)


def held(campaign):
    table = load_results(campaign)
    return {
        (
            f"{table.ads[ad].account} {table.ads[ad].name}".strip(),
            table.periods[period].first - day(0).first,
        ): {key: value for key, value in zip(table.column_keys, values, strict=True) if not np.isnan(value)}
        for ad, period, values in zip(table.ad_index, table.period_index, table.values.tolist(), strict=True)
    }


@pytest.fixture
def feeds(new_campaign):
    sources = [Source(campaign_id=new_campaign.id, name=name) for name in ("UK", "DE")]
    db.session.add_all(sources)
    db.session.commit()
    return [Feed(source.id, source.name, MARCH) for source in sources]


def test_outcomes_join_the_platforms_figures_and_go_again_with_an_undo(new_campaign):
    give(new_campaign, {("Reviews", 0): {"spend": 50}})
    change = give(new_campaign, {("Reviews", 0): {"qualified_leads": 2, "gross_profit": -0.000001}})
    assert held(new_campaign) == {
        ("Reviews", 0): {"spend": 50, "qualified_leads": 2, "gross_profit": -0.000001}
    }
    correction = give(new_campaign, {("Reviews", 0): {"qualified_leads": 3}})
    undo(new_campaign, AUTHOR, correction)
    assert held(new_campaign)["Reviews", 0]["qualified_leads"] == 2
    undo(new_campaign, AUTHOR, change)
    assert (held(new_campaign), load_results(new_campaign).outcomes) == ({("Reviews", 0): {"spend": 50}}, ())


def test_an_undo_keeps_an_outcome_that_a_later_change_has_used(new_campaign):
    first = give(new_campaign, {("Reviews", 0): {"qualified_leads": 2, "gross_profit": 9}})
    give(new_campaign, {("Reviews", 1): {"gross_profit": 5}})
    undo(new_campaign, AUTHOR, first)
    assert held(new_campaign) == {("Reviews", 1): {"gross_profit": 5}}
    assert load_results(new_campaign).outcomes == (PROFIT,)


def test_outcomes_alone_are_no_later_count_of_the_conversions(campaign):
    give(campaign, {("Reviews", 0): {"qualified_leads": 2}})
    assert (load_history(campaign).restatements, load_history(campaign).reported_ages) == ((), (0, 0, 0))


def test_a_count_cannot_be_negative(new_campaign):
    with pytest.raises(Refusal, match="“Qualified leads” must be between 0"):
        give(new_campaign, {("Reviews", 0): {"qualified_leads": -1}})


def test_a_new_currency_converts_money_and_leaves_counts(new_campaign):
    give(new_campaign, {("Reviews", 0): {"qualified_leads": 2, "gross_profit": -10}})
    update_campaign(new_campaign, AUTHOR, {"currency": "JPY", "rate": 160})
    assert held(new_campaign) == {("Reviews", 0): {"qualified_leads": 2, "gross_profit": -1600}}


def test_outcomes_and_their_history_come_along_in_a_download_and_sources_stay_behind(
    new_campaign, team, feeds
):
    give(new_campaign, {("Reviews", 0): {"spend": 5, "gross_profit": -0.000001}}, feeds[0])
    before, correction = held(new_campaign), give(new_campaign, {("Reviews", 0): {"gross_profit": 7}})
    db.session.add(other := Team(name="Other"))
    db.session.commit()
    loaded = load_download(other, AUTHOR, io.BytesIO(b"".join(write_download(team.id))))
    assert "Sources and connections stay behind (UK, DE)" in loaded.summary
    (copy,) = campaigns_of([other.id])
    assert (held(copy), load_results(copy).sources) == (held(new_campaign), None)
    undo(copy, AUTHOR, find_change(copy, correction.number))
    assert held(copy) == before


def test_an_outcome_is_corrected_in_the_grid(new_campaign, owner):
    give(new_campaign, {("Reviews", 0): {"spend": 9, "gross_profit": 4}})
    address, ad = f"/campaigns/{new_campaign.id}/results", ad_ids(new_campaign)["Reviews"]
    page = owner.get(f"{address}?start=2026-03-02").text
    assert "Gross profit (EUR)" in page and f'name="gross_profit-{ad}" value="4"' in page
    seen = html.unescape(re.search(r'name="seen" value="([^"]*)"', page)[1])
    typed = {"start": "2026-03-02", "seen": seen, f"spend-{ad}": "9", f"gross_profit-{ad}": "-2.5"}
    assert owner.post(address, data=typed).status_code == 302
    assert held(new_campaign) == {("Reviews", 0): {"spend": 9, "gross_profit": -2.5}}


def test_the_results_download_brings_its_outcomes_into_another_campaign(new_campaign, team, owner):
    give(
        new_campaign,
        {("Reviews", 0): {"spend": 9, "conversions": 1, "qualified_leads": 2, "gross_profit": -4}},
    )
    content = owner.get(f"/campaigns/{new_campaign.id}/download/results").data
    copy = create_campaign(team.id, AUTHOR, "Copy", new_campaign.settings)
    import_files(copy, AUTHOR, [File(content, "results.csv")])
    assert (held(copy), load_results(copy).outcomes) == (held(new_campaign), (QUALIFIED, PROFIT))


def test_the_api_takes_and_lists_outcomes(new_campaign, writing_key):
    path, row = f"campaigns/{new_campaign.id}/results", {"ad": "Reviews", "start": "2026-03-02", "spend": 9}
    body = {"results": [row | {"outcomes": {"Gross profit": "-3.50"}}]}
    assert writing_key.post(path, json=body).json["field"] == "results[0].outcomes"
    writing_key.post(path, json=body | {"outcomes": [{"name": "Gross profit", "is_money": True}]})
    (result,) = writing_key.get(path).json["items"]
    assert result["outcomes"] == {"gross_profit": "-3.5"}
    assert writing_key.get(f"{path}/outcomes").json["items"] == [
        {"key": "gross_profit", "name": "Gross profit", "is_money": True}
    ]
    cleared = {"results": [{"ad": result["ad"], "outcomes": {"gross_profit": None}}]}
    writing_key.put(f"{path}/periods/2026-03-02", json=cleared)
    assert held(new_campaign) == {("Reviews", 0): {"spend": 9}}


def test_a_source_takes_back_what_it_no_longer_gives_and_nothing_else(new_campaign, feeds):
    sheet, crm = feeds
    wrong = {("Brnad", 0): {"spend": 9}, ("Video", 0): {"spend": 5, "clicks": 7}, ("Video", 1): {"spend": 6}}
    give(new_campaign, wrong | {("Video", 40): {"spend": 1}}, sheet)
    give(new_campaign, {("Video", 1): {"qualified_leads": 2}}, crm)
    give(new_campaign, {("Video", 2): {"spend": 3}})
    before, mended = held(new_campaign), {("Brand", 0): {"spend": 9}, ("Video", 0): {"spend": 5}}
    change = give(new_campaign, mended, sheet)
    others = {("Video", 1): {"qualified_leads": 2}, ("Video", 2): {"spend": 3}, ("Video", 40): {"spend": 1}}
    assert held(new_campaign) == mended | others
    assert "Brnad" not in ad_ids(new_campaign)
    assert give(new_campaign, mended, sheet) is None
    undo(new_campaign, AUTHOR, change)
    assert held(new_campaign) == before


def test_a_source_that_gives_nothing_any_more_takes_all_back(new_campaign, feeds):
    give(new_campaign, {("Video", 0): {"spend": 5}}, feeds[0])
    give(new_campaign, {}, feeds[0])
    assert held(new_campaign) == {}


def test_a_source_adopts_what_was_imported_but_typing_one_cell_leaves_it_the_others(new_campaign, feeds):
    rows = {("Video", 0): {"spend": 5, "clicks": 7}}
    give(new_campaign, rows)
    give(new_campaign, rows, feeds[0])
    assert give(new_campaign, rows) is None
    enter_results(new_campaign, AUTHOR, day(0), {(ad_ids(new_campaign)["Video"], "clicks"): 8})
    assert load_results(new_campaign).sources.tolist() == [[0, 0, 0, feeds[0].source_id, 0]]


@pytest.mark.parametrize("german_spend", [50, 70])
def test_two_sheets_that_each_have_a_brand_both_count_after_one_question(new_campaign, feeds, german_spend):
    def sheet(spend, days):
        return {("Brand", number): {"spend": spend, "conversions": 5} for number in range(days)}

    give(new_campaign, sheet(50, 1), feeds[0])
    with pytest.raises(Question, match="another source"):
        give(new_campaign, sheet(german_spend, 1), feeds[1])
    give(new_campaign, sheet(german_spend, 1), feeds[1], Identity.DIFFERENT)
    for days in (3, 4):
        give(new_campaign, sheet(german_spend, days), feeds[1])
        give(new_campaign, sheet(50, days), feeds[0])
    spends = {key: figures["spend"] for key, figures in held(new_campaign).items()}
    assert spends == {
        (name, n): spend for name, spend in (("Brand", 50), ("DE Brand", german_spend)) for n in range(4)
    }


def test_one_source_never_replaces_anothers_figure_until_that_is_removed(new_campaign, feeds):
    give(new_campaign, {("Brand", 0): {"spend": 50}}, feeds[0])
    give(new_campaign, {("Brand", 0): {"spend": 70, "clicks": 3}}, feeds[1], Identity.SAME)
    assert held(new_campaign) == {("Brand", 0): {"spend": 50, "clicks": 3}}
    db.session.execute(delete(Source).filter_by(id=feeds[0].source_id))
    give(new_campaign, {("Brand", 0): {"spend": 70, "clicks": 3}}, feeds[1])
    assert held(new_campaign) == {("Brand", 0): {"spend": 70, "clicks": 3}}


def test_a_name_that_was_merged_away_goes_to_the_merged_ad_until_the_merge_is_undone(new_campaign):
    sheet = {("Old", 0): {"spend": 50}, ("New", 1): {"spend": 60}}
    give(new_campaign, sheet)
    ids = ad_ids(new_campaign)
    merge_ads(new_campaign, AUTHOR, ids["Old"], ids["New"])
    merge = find_change(new_campaign, new_campaign.version)
    assert give(new_campaign, sheet) is None
    later = give(new_campaign, {("new", 2): {"spend": 70}})
    assert held(new_campaign) == {("Old", n): {"spend": 50 + 10 * n} for n in range(3)}
    undo(new_campaign, AUTHOR, later)
    undo(new_campaign, AUTHOR, merge)
    give(new_campaign, {("New", 2): {"spend": 70}})
    assert held(new_campaign) == sheet | {("New", 2): {"spend": 70}}


@pytest.mark.parametrize(("shared", "spend"), [(Shared.ADD, 110), (Shared.KEEP, 50)])
def test_a_sheet_that_lists_both_merged_names_on_one_day_is_read_as_the_merge_was(
    new_campaign, feeds, shared, spend
):
    sheet = {("Old", 0): {"spend": 50}, ("New", 0): {"spend": 60}}
    give(new_campaign, sheet, feeds[0])
    ids = ad_ids(new_campaign)
    merge_ads(new_campaign, AUTHOR, ids["Old"], ids["New"], shared)
    assert give(new_campaign, sheet, feeds[0]) is None
    assert held(new_campaign) == {("Old", 0): {"spend": spend}}
    remove_ad(new_campaign, AUTHOR, ids["Old"])
    assert load_results(new_campaign).aliases == ()
