"""An operation's entry in the OpenAPI document, from the same types that read and write its JSON."""

import inspect
import re
from collections.abc import Iterable
from http import HTTPStatus
from types import NoneType
from typing import Any

import msgspec
from werkzeug import Response

from app.http.api.spelling import shown, taken
from app.http.api.wire import AMOUNT_PATTERN, MAX_AMOUNT, Problem
from app.http.resends import HEADER, KEY_PATTERN

Json = dict[str, Any]

SCHEMAS: Json = {}  # by name; filled as operations are described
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
IDEMPOTENCY_KEY = {
    "name": HEADER,
    "in": "header",
    "description": "Any unique text. A repeat of the request with the same text gets the first one’s answer.",
    "schema": {"type": "string", "pattern": KEY_PATTERN},
}


def path_item(rule: str) -> tuple[str, Json]:
    """Flask's rule as OpenAPI spells it, and its parameters."""
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": WHOLE_NUMBER if is_number else TEXT}
        for is_number, name in PATH_VARIABLE.findall(rule)
    ]
    return PATH_VARIABLE.sub(r"{\2}", rule), {"parameters": parameters} if parameters else {}


def summary(view: object) -> Json:
    """A view's summary and description: its docstring's first line, and any more."""
    first, _, rest = (inspect.getdoc(view) or "").partition("\n\n")
    return {"summary": first} | ({"description": rest} if rest else {})


def operation(name: str, hints: Json, status: int, writes: bool) -> Json:
    impossible = (set() if writes else {403, 409, 507}) | (set() if "body" in hints else {415})
    if not (writes or "body" in hints):
        impossible.add(413)
    errors = {str(code): answer(text, Problem) for code, text in ERRORS.items() if code not in impossible}
    parameters = _query_parameters(hints["query"]) if "query" in hints else []
    entry = {
        "operationId": name.replace("_", "-"),
        "parameters": [*parameters, IDEMPOTENCY_KEY] if writes else parameters,
        "responses": {str(status): answer(HTTPStatus(status).phrase, hints["return"])} | errors,
    }
    return entry | {"requestBody": body(hints["body"])} if "body" in hints else entry


def body(shape: Any) -> Json:
    """A type shows the reference a request that works, as its `EXAMPLE`."""
    content = {"schema": schema(taken(shape).type), "example": shape.EXAMPLE}
    return {"required": True, "content": {"application/json": content}}


def answer(description: str, shape: Any) -> Json:
    if shape is NoneType:
        return {"description": description}
    if shape is Response:
        return {"description": "The file.", "content": {"*/*": {}}}
    return {
        "description": description,
        "content": {"application/json": {"schema": schema(shown(shape).type)}},
    }


def schema(shape: Any) -> Json:
    (root,), named = _schemas([shape])
    for name, definition in named.items():
        assert SCHEMAS.setdefault(name, definition) == definition, f"Two types are called {name}"
    return root


def _query_parameters(shape: type[msgspec.Struct]) -> list[Json]:
    parameters = []
    for field in msgspec.structs.fields(shape):
        described = schema(field.type)
        if isinstance(field.default, int | float | str):
            described["default"] = field.default
        note = {"description": described.pop("description")} if "description" in described else {}
        parameters.append({"name": field.name, "in": "query", "schema": described, **note})
    return parameters


def _schemas(shapes: Iterable[Any]) -> tuple[tuple[Json, ...], Json]:
    return msgspec.json.schema_components(
        shapes, schema_hook=lambda _: dict(AMOUNT), ref_template="#/components/schemas/{name}"
    )
