"""Programs written for kinosal/optimizer work unchanged, and meet none of its faults."""

import json
from datetime import date, timedelta

import numpy as np
import pytest
import requests

from app.features.calculator.api import WITHOUT_KEY

METRICS = ["impressions", "engagements", "clicks", "conversions"]


def rows(ad_id, ages=range(7), **figures):
    usual = {"ad_id": ad_id, "cost": 5000, "impressions": 10_000, "clicks": 100}
    return [usual | figures | {"date": str(date(2026, 3, 31) - timedelta(age))} for age in ages]


BODY = {"optimize": ["conversions"], "stats": rows("b", conversions=2) + rows("a", conversions=8)}


@pytest.fixture
def shares(reading_key):
    def ask(stats, optimize=("conversions",)):
        answer = reading_key.post("ads", json={"optimize": optimize, "stats": stats})
        assert sum(row["ad_share"] for row in answer.json) == pytest.approx(1)
        return {row["ad_id"]: row["ad_share"] for row in answer.json}

    return ask


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_ping_answers(anonymous, method):
    anonymous.sends_csrf_token = False
    assert anonymous.open("/ping", method=method).text == "Server is here"


def test_both_addresses_give_a_bare_array_in_order_of_first_appearance(anonymous, reading_key):
    anonymous.sends_csrf_token = False
    answer = anonymous.post("/json", json=BODY).json
    assert [(row["channel"], row["ad_id"], len(row)) for row in answer] == [(None, "b", 3), (None, "a", 3)]
    assert reading_key.post("ads", json=BODY).json == answer


def test_one_id_on_two_channels_is_two_ads(reading_key):
    stats = rows("1", channel="facebook") + rows("1", channel="instagram")
    answer = reading_key.post("ads", json={"optimize": ["clicks"], "stats": stats}).json
    assert [row["channel"] for row in answer] == ["facebook", "instagram"]


def test_numbers_as_ids_null_counts_and_times_of_day_are_taken(shares):
    row = {"date": "2026-03-31T00:00:00Z", "cost": 100, "clicks": None}
    assert set(shares([row | {"ad_id": 120210000000000001}, row | {"ad_id": "2"}])) == {
        120210000000000001,
        "2",
    }


@pytest.mark.parametrize(
    ("changed", "field"),
    [
        ({"optimize": []}, "optimize"),
        ({"optimize": ["likes"]}, "optimize[0]"),
        ({"stats": []}, "stats"),
        ({"stats": [{"date": "2026-03-31"}]}, "stats[0].ad_id"),
        ({"stats": [{"date": "31/03/2026", "ad_id": "a"}]}, "stats[0].date"),
        ({"stats": rows("a", cost=-1)}, "stats[0].cost"),
        ({"stats": rows("a") + rows("b", clicks="many")}, "stats[7].clicks"),
        ({"stats": rows("a", clicks="-1")}, "stats"),
        ({"method": "magic"}, "method"),
    ],
)
def test_bad_input_has_a_message_and_errors(reading_key, changed, field):
    answer = reading_key.post("ads", json=BODY | changed)
    assert (answer.status_code, answer.json["errors"]) == (400, {field: answer.json["message"]})


def two_ads(names=(), **more):
    usual = [
        {"date": "2026-03-02", "ad_id": ad, "cost": 10_000, "conversions": count} | more
        for ad, count in (("a", 90), ("b", 10))
    ]
    return [{dict(names).get(name, name): value for name, value in row.items()} for row in usual]


@pytest.mark.parametrize(
    ("stats", "metric"),
    [
        (two_ads(), "conversions"),
        (two_ads({"conversions": "Conversions", "cost": "COST", "date": "Date"}), "conversions"),
        (two_ads({"conversions": "purchases", "date": "day", "ad_id": "Ad ID"}), "conversions"),
        (two_ads({"conversions": "link_clicks", "cost": "amount_spent_(eur)"}), "clicks"),
        (two_ads({"conversions": "Post engagement", "cost": "Amount spent (USD)"}), "engagements"),
        (two_ads({"date": "Reporting ends"}, reporting_starts="2026-03-01", currency="EUR"), "conversions"),
        (two_ads(clicks="", impressions=float("nan"), cost="10000", date="2026-3-2"), "conversions"),
        (two_ads({"conversions": "Purchases", "date": "Day"}) * 3000, "conversions"),
        (two_ads(purchases=5, actions=[{"Cost": "none"}]), "conversions"),
        (two_ads() + two_ads(date=None) + two_ads(ad_id=None) + two_ads(ad_id=""), "conversions"),
    ],
)
def test_every_spelling_that_the_old_app_took_gives_the_same_split(anonymous, stats, metric):
    body = json.dumps({"optimize": [metric], "stats": stats})
    first, second = anonymous.post("/json", data=body, content_type="application/json").json
    assert (first["ad_id"], second["ad_id"]) == ("a", "b")
    assert first["ad_share"] > 0.99


def test_an_id_that_looks_like_a_name_or_a_number_stays_as_it_is(shares):
    ids = ["Cost", '"Cost": NaN', ": NaN", "None"]
    assert list(shares([row for ad_id in ids for row in rows(ad_id)])) == ids


def test_a_key_raises_the_limits(anonymous, reading_key):
    body = BODY | {"stats": [{"date": "2026-03-02", "ad_id": ad} for ad in range(WITHOUT_KEY.ads + 1)]}
    assert "The limit here is 5,000 ads" in anonymous.post("/json", json=body).json["message"]
    assert reading_key.post("ads", json=body).status_code == 200


def test_too_many_rows_are_refused_before_they_are_parsed(anonymous):
    broken = '{"stats": [' + "{}" * (WITHOUT_KEY.rows + 1)
    assert "150,000 rows" in anonymous.post("/json", data=broken, content_type="application/json").text


def test_the_other_errors_have_their_statuses(anonymous, reading_key):
    missing, wrong = (anonymous.post("/api/v1/ads", json=BODY, headers=h) for h in ({}, {"API-KEY": "x"}))
    assert (missing.status_code, missing.json) == (401, "Credentials missing")
    assert (wrong.status_code, wrong.json) == (401, "Credentials not valid")
    assert reading_key.get("ads").status_code == 405
    assert reading_key.post("ads", data="optimize").status_code == 415


def test_the_address_without_a_key_is_rate_limited(configure, anonymous):
    configure(APPORTION_LIMIT_JSON="1")
    assert [anonymous.post("/json", json=BODY).status_code for _ in range(2)] == [200, 429]


class FromAnotherAddress(requests.adapters.HTTPAdapter):
    """Like a host's proxy, it is not at an address that gunicorn trusts by default."""

    def init_poolmanager(self, *args, **options):
        super().init_poolmanager(*args, **options, source_address=("127.0.0.2", 0))


@pytest.mark.parametrize("adapter", [requests.adapters.HTTPAdapter, FromAnotherAddress])
def test_gunicorn_lets_api_key_through_and_no_other_underscore(server, reading_key, adapter):
    headers = {"API_KEY": reading_key.secret, "X_Request_ID": "smuggled-in", "SCRIPT_NAME": "/elsewhere"}
    with requests.Session() as session:
        session.mount(server, adapter())
        answer = session.post(f"{server}/api/v1/ads", json=BODY, headers=headers)
    assert answer.status_code == 200
    assert answer.headers["X-Request-ID"] != "smuggled-in"


def test_old_rows_that_come_first_do_not_shift_results_to_another_ad(shares):
    recent = rows("weak", conversions=2) + rows("strong", conversions=12)
    old = rows("gone", [60], conversions=1) + rows("strong", [60], conversions=12)
    split = shares(old + recent)
    assert split["strong"] > split["weak"]
    assert split["gone"] == 0
    assert shares(recent + old) == pytest.approx(split, abs=1e-6)


def test_certainty_does_not_depend_on_the_currency_unit(shares):
    def split(cost):
        return shares(
            rows("four", [0], cost=cost, conversions=4) + rows("five", [0], cost=cost, conversions=5)
        )

    assert split(100) == pytest.approx(split(10_000), abs=1e-6)
    assert 0.5 < split(10_000)["five"] < 0.7


def test_default_weights_beat_an_even_split_when_cheap_clicks_do_not_convert(shares):
    cheap = rows("cheap", impressions=60_000, engagements=2000, clicks=600, conversions=2)
    split = shares(cheap + rows("selling", engagements=200, conversions=8), METRICS)
    assert split["selling"] > 0.6


def test_a_new_ad_is_given_budget(shares):
    split = shares([*BODY["stats"], {"date": "2026-03-31", "ad_id": "new"}])
    assert split["new"] > 0.02


def test_the_same_request_gets_the_same_answer(shares):
    counts = np.random.default_rng(1).poisson(4, 20).tolist()
    stats = [row for ad, count in enumerate(counts) for row in rows(str(ad), conversions=count)]
    assert shares(stats) == shares(stats)


def test_extra_columns_do_not_split_an_ad(shares):
    labelled = [row | {"note": f"row {at}"} for at, row in enumerate(BODY["stats"])]
    assert shares(labelled) == shares(BODY["stats"])
