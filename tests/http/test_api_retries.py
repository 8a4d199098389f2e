"""A request that is sent twice under one Idempotency-Key is done once."""

import io
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import requests

from app.store import idempotency
from app.store.campaigns import count_campaigns
from tests.features.results.test_api import EXPORT

NEW = {"name": "Shop", "settings": {"goal": "clicks_per_impression", "budget": 1000}}
LABEL = {"Idempotency-Key": "run-1"}


def test_a_repeat_gets_the_first_answer(writing_key, team):
    first, second = (writing_key.post("campaigns", json=NEW, headers=LABEL) for _ in range(2))
    assert (second.status_code, second.json) == (201, first.json)
    assert "Idempotent-Replayed" in second.headers
    assert "Idempotent-Replayed" not in first.headers
    assert count_campaigns(team.id) == 1


def test_a_repeated_upload_starts_one_campaign(writing_key, team):
    for _ in range(2):
        form = {"file": (io.BytesIO(EXPORT), "meta.csv")}
        assert writing_key.post("campaigns/import", data=form, headers=LABEL).status_code == 201
    assert count_campaigns(team.id) == 1


def test_a_repeated_deletion_still_succeeds(writing_key, campaign):
    address = f"campaigns/{campaign.id}"
    assert [writing_key.delete(address, headers=LABEL).status_code for _ in range(2)] == [204, 204]


def test_a_late_repeat_does_not_overwrite_what_came_since(writing_key, campaign):
    address, unchanged = f"campaigns/{campaign.id}", {"name": campaign.name}
    writing_key.patch(address, json=unchanged, headers=LABEL)
    writing_key.patch(address, json={"name": "Newer"})
    writing_key.patch(address, json=unchanged, headers=LABEL)
    assert campaign.name == "Newer"


def test_a_label_serves_one_request_of_one_key(writing_key, foreign_key):
    writing_key.post("campaigns", json=NEW, headers=LABEL)
    reused = writing_key.post("campaigns", json=NEW | {"name": "Other"}, headers=LABEL)
    assert (reused.status_code, reused.json["field"]) == (409, "Idempotency-Key")
    assert "Idempotent-Replayed" not in foreign_key.post("campaigns", json=NEW, headers=LABEL).headers


def test_a_label_is_free_again_once_its_answer_is_old(writing_key, team, monkeypatch):
    monkeypatch.setattr(idempotency, "KEPT_FOR", timedelta(0))
    writing_key.post("campaigns", json=NEW, headers=LABEL)
    writing_key.post("campaigns", json=NEW, headers=LABEL)
    assert count_campaigns(team.id) == 2


def test_a_refused_request_can_be_mended_and_sent_again(writing_key):
    assert writing_key.post("campaigns", json=NEW | {"name": ""}, headers=LABEL).status_code == 400
    assert writing_key.post("campaigns", json=NEW, headers=LABEL).status_code == 201


def test_the_work_is_not_stored_unless_its_answer_is(writing_key, team, monkeypatch):
    monkeypatch.setattr(idempotency, "keep_answer", lambda *_, **__: 1 / 0)
    assert writing_key.post("campaigns", json=NEW, headers=LABEL).status_code == 500
    assert count_campaigns(team.id) == 0


@pytest.mark.parametrize("label", ["", "two words", "x" * 256])
def test_an_unfit_label_is_refused(writing_key, label):
    answer = writing_key.post("campaigns", json=NEW, headers={"Idempotency-Key": label})
    assert (answer.status_code, answer.json["field"]) == (400, "Idempotency-Key")


def test_repeats_that_arrive_together_at_several_workers_are_done_once(server, writing_key, team):
    headers = LABEL | {"Authorization": f"Bearer {writing_key.secret}"}
    with ThreadPoolExecutor(8) as pool:
        answers = list(
            pool.map(
                lambda _: requests.post(f"{server}/api/v1/campaigns", json=NEW, headers=headers), range(8)
            )
        )
    assert len({(answer.status_code, answer.text) for answer in answers}) == 1
    assert count_campaigns(team.id) == 1


def test_a_label_cannot_stand_for_the_same_request_at_another_address(writing_key, campaign):
    periods = f"campaigns/{campaign.id}/results/periods"
    assert writing_key.delete(f"{periods}/2026-03-02", headers=LABEL).status_code == 200
    assert writing_key.delete(f"{periods}/2026-03-03", headers=LABEL).status_code == 409
