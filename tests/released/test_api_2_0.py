"""A program that follows the OpenAPI document of 2.0 still works."""

import gzip
import json
from pathlib import Path

RELEASED = json.loads(gzip.decompress((Path(__file__).parent / "samples/openapi-2.0.json.gz").read_bytes()))
# The report alone gave day numbers here. It now gives `start` and `end`, as every other answer does.
RESPELT = "/report 200 .settings.tracking_marks[].period"


def facts(document):
    """Each operation, parameter and field, with its types, its choices and whether it must be sent."""

    def walk(schema, at):
        if "$ref" in schema:
            schema = document["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
        if "type" in schema:
            yield at, schema["type"]
        yield from ((at, f"= {choice}") for choice in schema.get("enum", ()))
        if "request" in at:
            yield from ((f"{at}.{name}", "required") for name in schema.get("required", ()))
        for name, inner in schema.get("properties", {}).items():
            yield from walk(inner, f"{at}.{name}")
        for inner in (*schema.get("anyOf", ()), *schema.get("prefixItems", ())):
            yield from walk(inner, at)
        for inner in (schema.get("items"), schema.get("additionalProperties")):
            if isinstance(inner, dict):
                yield from walk(inner, f"{at}[]")

    for path, item in document["paths"].items():
        for method in item.keys() - {"parameters"}:
            operation, at = item[method], f"{method} {path}"
            yield at, operation.get("operationId")
            for parameter in (*item.get("parameters", ()), *operation.get("parameters", ())):
                yield from walk(parameter["schema"], f"{at} ?{parameter['name']}")
            for part, body in (
                operation["responses"] | {"request": operation.get("requestBody", {})}
            ).items():
                for content in body.get("content", {}).values():
                    yield from walk(content.get("schema", {}), f"{at} {part} ")


def test_every_released_operation_and_field_is_still_there_and_no_more_is_required(anonymous):
    released, present = set(facts(RELEASED)), set(facts(anonymous.get("/api/v1/openapi.json").json))
    places = {at for at, _ in released}
    assert [(at, fact) for at, fact in released - present if fact != "required" and RESPELT not in at] == []
    assert [
        at for at, fact in present - released if fact == "required" and at.rpartition(".")[0] in places
    ] == []
