"""The JSON API under /api/v1. docs/api.md is its manual."""

from collections.abc import Sequence

from flask import Blueprint, Flask, Response, current_app, render_template

from app.http.api import operations, wire
from app.http.api.describing import SCHEMAS
from app.http.api.wire import json_response
from app.http.protection import csrf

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

blueprint = Blueprint("api_docs", __name__, url_prefix="/api/v1")


@blueprint.get("/", strict_slashes=False)
def show() -> str:
    return render_template("api/docs.html")


@blueprint.get("/openapi.json")
def document() -> Response:
    return json_response(current_app.extensions["openapi"])


def document_of(topics: Sequence[operations.Blueprint]) -> dict[str, object]:
    return {
        "openapi": "3.1.0",
        "info": {"title": "Apportion API", "version": "1", "description": INTRODUCTION},
        "security": [{"key": []}],
        "tags": [topic.tag for topic in topics],
        "paths": {path: item for topic in topics for path, item in topic.paths.items()},
        "components": {"schemas": SCHEMAS, "securitySchemes": SECURITY_SCHEMES},
    }


def install(app: Flask) -> None:
    """Call it once the features' blueprints are registered."""
    topics = [each for each in app.blueprints.values() if isinstance(each, operations.Blueprint)]
    for topic in topics:
        csrf.exempt(topic)  # no cookie counts here, so there is nothing to forge
    app.register_blueprint(csrf.exempt(blueprint))
    app.extensions["openapi"] = document_of(topics)
    for status in (404, 405):  # these arise before any blueprint is chosen
        app.register_error_handler(status, wire.page_or_json)
