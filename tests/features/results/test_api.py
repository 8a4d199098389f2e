"""Results and imports through the API."""

import io
import json

import pytest

from tests.campaigns import ad_ids

EXPORT = b"Day,Ad name,Impressions,Link clicks,Purchases,Amount spent (EUR)\n" + b"".join(
    b"2026-03-05,%s,9000,120,%d,99.95\n" % pair for pair in [(b"Reviews", 9), (b"Video", 3)]
)


@pytest.fixture
def results(campaign):
    return f"campaigns/{campaign.id}/results"


def stored(key, results, **query):
    return key.get(results, query_string=query).json["items"]


def upload(key, address, content=EXPORT, **parts):
    form = {name: json.dumps(part) for name, part in parts.items()}
    return key.post(address, data=form | {"file": (io.BytesIO(content), "meta.csv")})


def test_a_period_is_put_corrected_and_deleted(writing_key, campaign, results):
    ad, period = ad_ids(campaign)["Reviews"], f"{results}/periods/2026-03-05"
    figures = {"ad": ad, "clicks": 10, "conversions": 1.5, "spend": "999999999999.99"}
    saved = writing_key.put(period, json={"results": [figures]}).json
    assert saved["latest_plan"]["period"]["start"] == "2026-03-06"
    assert writing_key.put(period, json={"results": [figures]}).json["change"] is None

    writing_key.put(period, json={"results": [{"ad": ad, "clicks": None, "revenue": 0.07}]})
    missing = {"impressions": None, "clicks": None, "start": "2026-03-05", "end": "2026-03-05"}
    missing |= {"outcomes": {}, "sources": {}}
    assert stored(writing_key, results, start="2026-03-05") == [figures | missing | {"revenue": "0.07"}]

    deletion = writing_key.delete(period).json["change"]
    assert stored(writing_key, results, start="2026-03-05") == []
    assert writing_key.post(f"campaigns/{campaign.id}/changes/{deletion}/undo").json["is_undone"]
    assert len(stored(writing_key, results, ad=ad)) == 4


def test_rows_name_their_ads_in_any_way_and_add_new_ones(writing_key, campaign, results):
    ads = [ad_ids(campaign)["Reviews"], " winter SALE", {"name": "Video", "channel": "Meta"}]
    rows = [
        {"ad": ad, "start": day, "impressions": 5000, "clicks": 150, "spend": 100}
        for ad in ads
        for day in ("2026-03-04", "2026-03-05")
    ]
    assert writing_key.post(results, json={"results": rows}).json["change"] == 5
    assert writing_key.post(results, json={"results": rows}).json["change"] is None
    assert list(ad_ids(campaign)) == ["Reviews", "Winter sale", "Carousel", "Video"]
    restated = stored(writing_key, results, start="2026-03-04")
    assert [(row["impressions"], row["conversions"]) for row in restated] == [
        (5000, 12),
        (5000, 5),
        (10_000, 4),
        (5000, None),
    ]


def test_a_new_ad_with_anothers_figures_is_still_a_new_ad(writing_key, campaign, results):
    twin = {"ad": "Twin", "start": "2026-03-04", "impressions": 10_000, "clicks": 150, "spend": 100}
    writing_key.post(results, json={"results": [twin]})
    assert list(ad_ids(campaign)) == ["Reviews", "Winter sale", "Carousel", "Twin"]


def test_undoing_rows_also_removes_the_ads_that_they_added(writing_key, campaign, results):
    before = stored(writing_key, results)
    rows = [{"ad": name, "start": "2026-03-04", "spend": 1} for name in ("Reviews", "Video")]
    change = writing_key.post(results, json={"results": rows}).json["change"]
    writing_key.post(f"campaigns/{campaign.id}/changes/{change}/undo")
    assert stored(writing_key, results) == before
    assert "Video" not in ad_ids(campaign)


@pytest.mark.parametrize(
    ("second_row", "field"),
    [
        ({"ad": "New", "start": "2026-03-05"}, "results[1]"),
        ({"ad": "new", "start": "2026-03-05", "end": "2026-03-06"}, "results[1]"),
        ({"ad": 999_999, "start": "2026-03-05"}, "results[1].ad"),
        ({"ad": "", "start": "2026-03-05"}, "results[1].ad"),
        ({"ad": "B", "start": "5 March"}, "results[1].start"),
        ({"ad": "B", "start": "2099-01-01"}, "results[1].start"),
        ({"ad": "B", "start": "4"}, "results[1].start"),
        ({"ad": "B", "start": "2026-03-05", "clicks": 1.5}, "results[1].clicks"),
        ({"ad": "B", "start": "2026-03-05", "spend": -1}, "results[1].spend"),
        ({"ad": "B", "start": "2026-03-05", "cost": 1}, "results[1].cost"),
    ],
)
def test_one_bad_row_is_named_and_none_is_stored(writing_key, campaign, results, second_row, field):
    rows = [{"ad": "New", "start": "2026-03-05", "spend": 5}, {"impressions": 1} | second_row]
    answer = writing_key.post(results, json={"results": rows})
    assert (answer.status_code, answer.json["field"]) == (400, field)
    assert (len(stored(writing_key, results)), len(ad_ids(campaign))) == (9, 3)


def test_a_name_that_fits_two_ads_is_refused(writing_key, campaign, results):
    twins = [{"name": "Video", "group": group} for group in ("Broad", "Narrow")]
    writing_key.post(f"campaigns/{campaign.id}/ads", json={"ads": twins})
    answer = writing_key.post(results, json={"results": [{"ad": "Video", "start": "2026-03-05", "spend": 1}]})
    assert "fits more than one ad" in answer.json["message"]


def test_rows_that_overlap_stored_days_need_an_answer(writing_key, results):
    body = {"results": [{"ad": "Reviews", "start": "2026-03-01", "end": "2026-03-07", "spend": 700}]}
    question = writing_key.post(results, json=body).json
    assert (question["field"], set(question["choices"])) == ("overlap", {"replace", "keep"})
    writing_key.post(results, json=body | {"overlap": "replace"})
    assert [row["spend"] for row in stored(writing_key, results)] == ["700", *["100"] * 6]


def test_a_weekly_campaigns_period_is_a_week_by_default(writing_key, new_campaign):
    address = f"campaigns/{new_campaign.id}"
    writing_key.patch(address, json={"settings": {"cadence": "week"}})
    writing_key.post(f"{address}/results", json={"results": [{"ad": "A", "start": "2026-03-02", "spend": 1}]})
    assert stored(writing_key, f"{address}/results")[0]["end"] == "2026-03-08"


def test_a_file_is_previewed_imported_and_undone(writing_key, reading_key, campaign, results):
    imports = f"campaigns/{campaign.id}/imports"
    preview = upload(reading_key, f"{imports}/preview").json
    assert (preview["added"], preview["new_ads"], preview["totals"]["spend"]) == (2, 1, "199.9")
    assert len(stored(writing_key, results)) == 9

    imported = upload(writing_key, imports).json
    assert imported["file"] == preview
    assert upload(writing_key, imports).json["change"] is None
    assert "Video" in writing_key.get(f"{results}/file").text
    writing_key.post(f"campaigns/{campaign.id}/changes/{imported['change']}/undo")
    assert len(stored(writing_key, results)) == 9


def test_a_files_question_names_the_answer_that_settles_it(writing_key, campaign, results):
    imports, undated = f"campaigns/{campaign.id}/imports", b"Ad,Spend,Conversions\nReviews,10,1\n"
    assert upload(writing_key, imports, undated).json["field"] == "period"
    upload(writing_key, imports, undated, answers={"period": {"start": "2026-03-09"}})
    assert [row["spend"] for row in stored(writing_key, results, start="2026-03-09")] == ["10"]


def test_a_file_starts_a_campaign_with_the_settings_that_it_suggests(writing_key):
    made = upload(writing_key, "campaigns/import", campaign={"settings": {"budget": 250}}).json
    settings = made["settings"]
    assert (settings["goal"], settings["currency"], settings["budget"]) == (
        "conversions_per_spend",
        "EUR",
        "250",
    )
    assert len(stored(writing_key, f"campaigns/{made['id']}/results")) == 2


def test_a_request_without_a_file_says_so(writing_key, campaign):
    assert writing_key.post(f"campaigns/{campaign.id}/imports", json={}).json["field"] == "file"


def test_a_misspelt_outcome_is_refused_even_where_it_is_only_cleared(writing_key, campaign, results):
    row = {"ad": ad_ids(campaign)["Reviews"], "outcomes": {"Proft": None}}
    answer = writing_key.put(f"{results}/periods/2026-03-04", json={"results": [row]})
    assert (answer.status_code, answer.json["field"]) == (400, "outcomes")


def test_the_document_shows_that_a_period_may_have_an_end(anonymous):
    paths = anonymous.get("/api/v1/openapi.json").json["paths"]
    put = paths["/api/v1/campaigns/{campaign_id}/results/periods/{start}"]["put"]
    assert "end" in [each["name"] for each in put["parameters"]]
