"""Turns a typed function into an operation: its key is checked, its input read, and all of it documented.

A view's parameters say what it takes. `campaign` is loaded from the address, `query` and `body` are read
into their types, and any other comes from the address as it is. What it returns is sent as JSON.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, get_type_hints

import flask
from flask import abort, g, request
from werkzeug import Response
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Unauthorized

from app.http import allowances
from app.http.api import describing
from app.http.api.spelling import shown
from app.http.api.wire import json_body, read_json, read_query
from app.http.errors import error_response, json_response
from app.http.protection import csrf
from app.http.resends import at_most_once
from app.store.campaigns import find_campaign
from app.store.database import DATABASE_FAULTS, transaction, utc_now
from app.store.teams import ApiKey, find_key, set_last_use

View = TypeVar("View", bound=Callable[..., Any])

CAMPAIGN = "/campaigns/<int:campaign_id>"


class Blueprint(flask.Blueprint):
    def __init__(self, topic: str, description: str, prefix: str = "", *, root: str = "/api/v1") -> None:
        super().__init__(f"api_{topic}", __name__, url_prefix=root + prefix)
        self.topic = topic
        self.register_error_handler(Exception, error_response)
        csrf.exempt(self)  # no cookie counts here, so there is nothing to forge
        describing.DOCUMENT["tags"].append({"name": topic, "description": description})

    def operation(
        self, method: str, rule: str = "", status: int = 200, *, stores: bool | None = None, **doc: Any
    ) -> Callable[[View], View]:
        """Serve a view. Unless `stores` says otherwise, all methods but GET do.

        `doc` replaces parts of its OpenAPI entry. With `security=[]`, as there, it needs no key.
        """
        writes, is_public = method != "GET" if stores is None else stores, doc.get("security") == []

        def register(view: View) -> View:
            hints = get_type_hints(view)

            def answer(path: dict[str, Any]) -> Response:
                return _response(view(**_arguments(hints, path)), hints["return"], status)

            def serve(**path: Any) -> Response:
                if not is_public:
                    _authenticate(to_write=writes)
                return at_most_once(f"key {caller().id}", lambda: answer(path)) if writes else answer(path)

            self.add_url_rule(rule, view.__name__, serve, methods=[method])
            entry = describing.operation(view, hints, status, writes) | doc | {"tags": [self.topic]}
            describing.add_operation(method, f"{self.url_prefix}{rule}", entry)
            return view

        return register


def _arguments(hints: dict[str, Any], path: dict[str, Any]) -> dict[str, Any]:
    if "campaign" in hints:
        campaign = find_campaign(path.pop("campaign_id"))
        path["campaign"] = campaign if campaign and campaign.team_id == caller().team_id else abort(404)
    if "query" in hints:
        path["query"] = read_query(hints["query"])
    if "body" in hints:
        path["body"] = read_json(json_body(), hints["body"])
    return path


def _response(value: object, shape: Any, status: int) -> Response:
    if isinstance(value, Response):
        return value
    return Response(status=status) if value is None else json_response(shown(shape).convert(value), status)


def presented_secret() -> str:
    """The key that the request carries. `API-Key` also stands for `API_KEY`, since WSGI spells them alike."""
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    return request.headers.get("API-Key", token if scheme.lower() == "bearer" else "").strip()


def _authenticate(*, to_write: bool) -> None:
    secret = presented_secret()
    key = find_key(secret) if secret else None
    if key is None:
        allowances.admit("visitor", allowances.caller(), allowances.VISITOR_SHARE)
        missing = "Send a key in the header Authorization: Bearer KEY. An owner makes one on the team’s page."
        wrong = "That key is not valid. It may have been revoked, or its maker may have left the team."
        raise Unauthorized(wrong if secret else missing, www_authenticate=WWWAuthenticate("Bearer"))
    g.caller = key
    allowances.admit("api", f"key {key.id}")
    # The use is noted once a day, so that reading stays reading. A full disk must not stop a read either.
    if key.last_used_on != (today := utc_now().date()):
        with suppress(*DATABASE_FAULTS), transaction():
            set_last_use(key.id, today)
    if to_write and not key.can_write:
        abort(403, "This key can only read.")


def caller() -> ApiKey:
    return g.caller
