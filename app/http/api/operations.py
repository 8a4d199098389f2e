"""Turns a typed function into an operation: its key is checked, its input read, and all of it documented.

A view's parameters say what it takes. `campaign` is loaded from the address, `query` and `body` are read
into their types, and any other comes from the address as it is. What it returns is sent as JSON.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any, TypeVar, get_type_hints

import flask
from flask import abort, g, request
from werkzeug import Response
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Unauthorized

from app.http.allowances import API_JSON, VISITOR_SHARE, admit
from app.http.allowances import caller as address
from app.http.api import describing
from app.http.api.spelling import shown
from app.http.api.wire import error_response, json_response, read_body, read_query
from app.http.resends import at_most_once
from app.store.campaigns import Campaign, find_campaign
from app.store.database import DATABASE_FAULTS, transaction, utc_now
from app.store.teams import KeyInUse, find_key, set_last_use

View = TypeVar("View", bound=Callable[..., Any])

CAMPAIGN = "/campaigns/<int:campaign_id>"


class Blueprint(flask.Blueprint):
    def __init__(self, topic: str, description: str, prefix: str = "", *, root: str = "/api/v1") -> None:
        super().__init__(f"api_{topic}", __name__, url_prefix=root + prefix)
        self.tag = {"name": topic, "description": description}
        self.paths: dict[str, describing.Json] = {}  # its part of the OpenAPI document
        self.register_error_handler(Exception, error_response)

    def described(self, method: str, rule: str, entry: describing.Json) -> Callable[[View], View]:
        """Serves a plain view. `entry` and its docstring describe it."""

        def register(view: View) -> View:
            self.add_url_rule(rule, view_func=view, methods=[method])
            path, item = describing.path_item(f"{self.url_prefix}{rule}")
            operation = describing.summary(view) | entry | {"tags": [self.tag["name"]]}
            self.paths.setdefault(path, item)[method.lower()] = operation
            return view

        return register

    def operation(
        self, method: str, rule: str = "", status: int = 200, *, stores: bool | None = None, **doc: Any
    ) -> Callable[[View], View]:
        """Unless `stores` says otherwise, all methods but GET do. `doc` adds to the OpenAPI operation."""
        writes = method != "GET" if stores is None else stores

        def register(view: View) -> View:
            hints = get_type_hints(view)

            @wraps(view)
            def serve(**path: Any) -> Response:
                authenticate(to_write=writes)
                if "body" in hints:
                    request.max_content_length = API_JSON.body  # even beside routes that take files

                def answer() -> Response:
                    return _response(view(**_arguments(hints, path)), hints["return"], status)

                return at_most_once(f"key {caller().id}", answer) if writes else answer()

            self.described(method, rule, describing.operation(view.__name__, hints, status, writes) | doc)(
                serve
            )
            return view

        return register


def _arguments(hints: dict[str, Any], path: dict[str, Any]) -> dict[str, Any]:
    if "campaign" in hints:
        path["campaign"] = load_campaign(path.pop("campaign_id"))
    if "query" in hints:
        path["query"] = read_query(hints["query"])
    if "body" in hints:
        path["body"] = read_body(hints["body"])
    return path


def _response(value: object, shape: Any, status: int) -> Response:
    if isinstance(value, Response):
        return value
    if value is None:
        return Response(status=status)
    convert = shown(shape).convert
    return json_response(convert(value) if convert else value, status)


def presented_secret() -> str:
    """`API-Key` also stands for `API_KEY`, since WSGI spells the two alike."""
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    return request.headers.get("API-Key", token if scheme.lower() == "bearer" else "").strip()


def authenticate(*, to_write: bool) -> None:
    secret = presented_secret()
    key = find_key(secret) if secret else None
    if key is None:
        admit("visitor", address(), VISITOR_SHARE)
        missing = "Send a key in the header Authorization: Bearer KEY. An owner makes one on the team’s page."
        wrong = "That key is not valid. It may have been revoked, or its maker may have left the team."
        raise Unauthorized(wrong if secret else missing, www_authenticate=WWWAuthenticate("Bearer"))
    g.caller = key
    admit("api", f"key {key.id}")
    note_use(key)
    if to_write and not caller().can_write:
        abort(403, "This key can only read.")


def caller() -> KeyInUse:
    return g.caller


def load_campaign(campaign_id: int) -> Campaign:
    campaign = find_campaign(campaign_id)
    return campaign if campaign and campaign.team_id == caller().team_id else abort(404)


def note_use(key: KeyInUse) -> None:
    """Writes once a day, so that reading stays reading. A full disk must not stop a read either."""
    today = utc_now().date()
    if key.last_used_on != today:
        with suppress(*DATABASE_FAULTS), transaction():
            set_last_use(key.id, today)
