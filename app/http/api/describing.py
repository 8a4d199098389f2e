"""The OpenAPI document, which is filled in from the same types that read and write each operation's JSON."""

import inspect
import re
from http import HTTPStatus
from types import NoneType
from typing import Any

import msgspec
from werkzeug import Response

from app.http.api.spelling import shown, taken
from app.http.api.wire import AMOUNT_PATTERN, MAX_AMOUNT
from app.http.errors import Problem
from app.http.resends import HEADER, KEY_PATTERN

Json = dict[str, Any]

INTRODUCTION = """\
Keep a campaign’s results up to date, and read its plan for the next period.

- **Keys.** An owner makes one on the team’s page. Send it as `Authorization: Bearer KEY`.
- **Amounts** of money are text, such as `"12.50"`. You may also send numbers, which are read exactly.
- **Lists** come a page at a time: follow `next` until it is null.
- **Errors** have a `message`, and name the `field` at fault. A request that is refused changes nothing.
- **Retries.** Send an `Idempotency-Key` header, and a request that is repeated is done only once.
"""
SECURITY_SCHEMES = {
    "key": {"type": "http", "scheme": "bearer"},
    "optimizer_key": {
        "type": "apiKey",
        "in": "header",
        "name": "API-KEY",
        "description": "The same key. `API_KEY` works too, unless a proxy drops it.",
    },
}
DOCUMENT: Json = {
    "openapi": "3.1.0",
    "info": {"title": "Apportion API", "version": "1", "description": INTRODUCTION},
    "security": [{"key": []}],
    "tags": [],
    "paths": {},
    "components": {"schemas": {}, "securitySchemes": SECURITY_SCHEMES},
}
PATH_VARIABLE = re.compile(r"<(int:)?(\w+)>")
WHOLE_NUMBER, TEXT = {"type": "integer", "minimum": 0}, {"type": "string", "minLength": 1}
AMOUNT = {
    "anyOf": [
        {"type": "string", "pattern": AMOUNT_PATTERN},
        {"type": "number", "minimum": 0, "maximum": MAX_AMOUNT},
    ],
    "examples": ["12.50"],
}
ERRORS = {
    400: "The input cannot be accepted.",
    401: "The key is missing or not valid.",
    403: "The key can only read.",
    404: "There is no such thing in this team.",
    409: "The input clashes with what is stored.",
    413: "The body is too large.",
    415: "The body is not JSON.",
    429: "Too many requests. Retry-After says how long to wait.",
    503: "The database is not answering. Try again.",
    507: "The server’s disk is full.",
}
USUAL_ERRORS, WRITING_ERRORS, BODY_ERRORS = (400, 401, 404, 429, 503), (403, 409, 413, 507), (413, 415)
IDEMPOTENCY_KEY = {
    "name": HEADER,
    "in": "header",
    "description": "Any unique text. A repeat of the request with the same text gets the first one’s answer.",
    "schema": {"type": "string", "pattern": KEY_PATTERN},
}


def add_operation(method: str, rule: str, entry: Json) -> None:
    """Put an operation into the document, under Flask's rule as OpenAPI spells it. None omits a part."""
    item = DOCUMENT["paths"].setdefault(PATH_VARIABLE.sub(r"{\2}", rule), {})
    item[method.lower()] = {name: part for name, part in entry.items() if part is not None}
    item["parameters"] = [
        {"name": name, "in": "path", "required": True, "schema": WHOLE_NUMBER if is_number else TEXT}
        for is_number, name in PATH_VARIABLE.findall(rule)
    ]


def operation(view: Any, hints: Json, status: int, writes: bool) -> Json:
    """A view's entry. The first line of its docstring is the summary, and the rest the description."""
    summary, _, description = (inspect.getdoc(view) or "").partition("\n\n")
    errors = USUAL_ERRORS + (WRITING_ERRORS if writes else ()) + (BODY_ERRORS if "body" in hints else ())
    parameters = _query_parameters(hints["query"]) if "query" in hints else []
    entry = {
        "operationId": view.__name__.replace("_", "-"),
        "summary": summary,
        "description": description or None,
        "parameters": [*parameters, IDEMPOTENCY_KEY] if writes else parameters,
        "responses": responses({status: hints["return"]} | dict.fromkeys(errors, Problem)),
    }
    return entry | {"requestBody": body(hints["body"])} if "body" in hints else entry


def body(shape: Any) -> Json:
    """A JSON request. Its type must have an `EXAMPLE` that works."""
    content = {"schema": schema(taken(shape).type), "example": shape.EXAMPLE}
    return {"required": True, "content": {"application/json": content}}


def responses(shapes: dict[int, Any]) -> Json:
    """An operation's answers, from the type that each status comes with."""
    return {str(status): _response(status, shape) for status, shape in sorted(shapes.items())}


def _response(status: int, shape: Any) -> Json:
    if shape is Response:
        return {"description": "The file.", "content": {"*/*": {}}}
    entry: Json = {"description": ERRORS.get(status) or HTTPStatus(status).phrase}
    if shape is not NoneType:
        entry["content"] = {"application/json": {"schema": schema(shown(shape).type)}}
    return entry


def schema(shape: Any) -> Json:
    """A type's JSON schema. The records inside it are added to the document's components."""
    (root,), named = msgspec.json.schema_components(
        [shape], schema_hook=lambda _: dict(AMOUNT), ref_template="#/components/schemas/{name}"
    )
    for name, definition in named.items():
        known = DOCUMENT["components"]["schemas"].setdefault(name, definition)
        assert known == definition, f"Two types are called {name}"
    return root


def _query_parameters(shape: type[msgspec.Struct]) -> list[Json]:
    parameters = []
    for field in msgspec.structs.fields(shape):
        described = schema(field.type)
        if isinstance(field.default, int | float | str):
            described["default"] = field.default
        note = described.pop("description", "")
        parameters.append({"name": field.name, "in": "query", "description": note, "schema": described})
    return parameters
