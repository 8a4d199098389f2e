"""Requests made up from the OpenAPI document get no 500, and only answers that the document describes."""

import os
from json import dumps

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis.specs.openapi.checks import positive_data_acceptance

from app.store.plans import latest_plan
from tests.campaigns import ad_ids

EXAMPLES = int(os.environ.get("API_EXAMPLES", 4))  # for each operation; raise it for a long search
# No schema can say that a period must not lie in the future, or that an ad needs a name or an ID.
EXCLUDED_CHECKS = [positive_data_acceptance]
# These need a source, a live budget or weeks of sales. Their features' tests send their examples.
NEED_MORE = ("answer-source", "apply-budgets", "start-holdout")


@pytest.fixture
def document(app, anonymous):
    return anonymous.get("/api/v1/openapi.json").json


def test_the_document_is_valid_and_has_every_operation(app, document):
    schemathesis.openapi.from_dict(document).validate()
    served = [
        method
        for rule in app.url_map.iter_rules()
        if rule.endpoint.startswith("api_") and not rule.endpoint.startswith("api_docs")
        for method in rule.methods - {"HEAD", "OPTIONS"}
    ]
    assert len(served) == sum(len(path.keys() - {"parameters"}) for path in document["paths"].values())


def test_every_example_of_a_request_is_accepted(document, writing_key, campaign):
    kept, merged, _ = ad_ids(campaign).values()
    real = {
        "campaign_id": campaign.id,
        "id": kept,
        "plan_id": latest_plan(campaign).id,
        "start": "2026-03-02",
    }
    answers = {}
    for path, entries in document["paths"].items():
        for method in entries.keys() & {"post", "put", "patch"}:
            if entries[method].get("operationId") in NEED_MORE:
                continue
            if json := entries[method].get("requestBody", {}).get("content", {}).get("application/json"):
                body = (
                    dumps(json["example"])
                    .replace('"ad": 1', f'"ad": {kept}')
                    .replace('_id": 2', f'_id": {merged}')
                )
                answer = writing_key.open(
                    path.format(**real), method=method, data=body, mimetype="application/json"
                )
                answers[method, path] = answer.status_code, answer.text
    assert {request: answer for request, answer in answers.items() if answer[0] not in (200, 201)} == {}


def test_every_answer_fits_the_document(server, document, writing_key, campaign):
    real = {
        "campaign_id": campaign.id,
        "id": ad_ids(campaign)["Reviews"],
        "plan_id": latest_plan(campaign).id,
    }
    real |= {"number": campaign.version, "start": "2026-03-02"}
    headers = {"Authorization": f"Bearer {writing_key.secret}"}
    schema = schemathesis.openapi.from_dict(document)
    schema.config.update(base_url=server)
    # A made-up address must never be stored, or a made-up sync would fetch it.
    operations = [found.ok() for found in schema.exclude(operation_id="add-source").get_all_operations()]
    assert not any(each.method.lower() == "post" and each.path.endswith("/sources") for each in operations)
    order = ("get", "post", "put", "patch", "delete")
    # What is deleted goes last, and the campaign last of all.
    for operation in sorted(operations, key=lambda each: (order.index(each.method.lower()), -len(each.path))):

        @settings(
            max_examples=EXAMPLES,
            derandomize=True,
            deadline=None,
            database=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        @given(operation.as_strategy())
        def answer_fits(case):
            case.path_parameters.update(
                {name: real[name] for name in real.keys() & case.path_parameters.keys()}
            )
            case.headers.pop("Idempotency-Key", None)  # made-up ones repeat, and would be refused unread
            case.headers.pop("API-KEY", None)  # the other way to send a key
            case.call_and_validate(headers=headers, excluded_checks=EXCLUDED_CHECKS)

        answer_fits()
