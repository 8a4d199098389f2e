"""Sources and applying, as a program uses them."""

import pytest

from app.features.sources.service.sources import allow_applying, connect_by_token
from app.records.sources import Platform
from tests.connectors.fakes import world as fake
from tests.features.sources.connected import CREDENTIALS, lock, sync


def test_a_sheet_is_added_synced_listed_and_removed(shop, writing_key, sheet):
    path = f"campaigns/{shop.id}/sources"
    added = writing_key.post(path, json={"kind": "url", "url": sheet.url})
    assert (added.status_code, added.json["status"], sheet.requests) == (201, "syncing", [])
    one = f"{path}/{added.json['id']}"
    assert writing_key.post(f"{one}/sync", headers={"Idempotency-Key": "a"}).status_code == 202
    (listed,) = writing_key.get(path).json["items"]
    assert (listed["kind"], listed["status"], listed["covers_until"]) == ("url", "ok", "2026-03-02")
    assert len(writing_key.get(f"campaigns/{shop.id}/results").json["items"]) == 2
    assert (writing_key.delete(one).status_code, writing_key.get(one).status_code) == (204, 404)


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"kind": "url"}, "url"),
        ({"kind": "url", "url": "http://localhost/a.csv"}, "url"),
        ({"kind": "meta"}, "connection_id"),
        ({"kind": "ftp"}, "kind"),
    ],
)
def test_a_source_that_cannot_work_is_refused_at_its_field(shop, writing_key, body, field):
    refused = writing_key.post(f"campaigns/{shop.id}/sources", json=body)
    assert (refused.status_code, refused.json["field"]) == (400, field)


def test_an_ad_account_is_chosen_through_a_connection(shop, owner, writing_key, foreign_key, world):
    world.currency = "USD"
    connect_by_token(shop.team_id, owner.user, Platform.GOOGLE, CREDENTIALS)
    (connection,) = writing_key.get("connections").json["items"]
    accounts = f"connections/{connection['id']}/accounts"
    assert foreign_key.get(accounts).status_code == 404
    assert [each["account_id"] for each in writing_key.get(accounts).json["items"]] == [fake.ACCOUNT_ID]
    assert writing_key.get(f"{accounts}/{fake.ACCOUNT_ID}").json["campaigns"]["11"] == "Reviews"

    path = f"campaigns/{shop.id}/sources"
    body = {"kind": "google", "connection_id": connection["id"], "account_id": fake.ACCOUNT_ID}
    for field, value in {"campaign_ids": ["1) OR (1"], "conversion": "x' OR 'x", "account_id": "1"}.items():
        assert writing_key.post(path, json=body | {field: value}).json["field"] == field
    first, second = (
        writing_key.post(path, json=body | {"campaign_ids": [each]}).json for each in ("11", "12")
    )
    assert (first["id"], second["campaign_ids"]) == (second["id"], ["12"])
    assert writing_key.post(f"{path}/{first['id']}/sync").json["question"]["currency"] == "USD"
    assert writing_key.post(f"{path}/{first['id']}/answer", json={"answer": "0.9"}).json["status"] == "ok"


def test_a_review_is_approved_once_and_put_back(shop, connect, writing_key, reading_key, world):
    source = sync(connect())
    lock(shop, reviews=130, winter=90, carousel=80)
    assert len(reading_key.get(f"campaigns/{shop.id}/budget-review").json["left_out"]) == 3
    allow_applying(source.connection, True)
    review, path = (
        reading_key.get(f"campaigns/{shop.id}/budget-review").json,
        f"campaigns/{shop.id}/budget-updates",
    )
    body = {
        "plan_id": review["plan_id"],
        "last_update_id": review["last_update_id"],
        "changes": {each["key"]: each["before"] for each in review["changes"]},
    }
    first, second = (writing_key.post(path, json=body).json for _ in range(2))
    assert (first, first["status"], len(world.writes)) == (second, "done", 3)
    assert writing_key.post(f"{path}/{first['id']}/revert").json["status"] == "done"
    assert [each["is_revert"] for each in reading_key.get(path).json["items"]] == [True, False]
    assert set(world.amounts.values()) == {100}
