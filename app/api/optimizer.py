"""The three addresses of kinosal/optimizer, so that programs written for it work unchanged."""

from datetime import date, datetime
from typing import Annotated, ClassVar, Literal

from flask import Response, request
from msgspec import Meta, Struct
from werkzeug.exceptions import Unauthorized

from app.api import describing
from app.api.access import authenticate, presented_secret
from app.api.errors import Problem, with_headers
from app.api.operations import Blueprint
from app.api.wire import MAX_JSON_BODY, json_response, read_body
from app.calculator.weighted import LARGEST_VALUE, Stat, split_by_weights
from app.records.errors import Refusal
from app.web.rate_limits import rate_limited

blueprint = Blueprint("optimizer", "A split from results that are sent along. Nothing is stored.", root="")

PING = {
    "security": [],
    "responses": {"200": {"description": "`Server is here`", "content": {"text/plain": {}}}},
}

Count = Annotated[float, Meta(ge=0, le=LARGEST_VALUE)] | None
Name = Annotated[str, Meta(max_length=1000)]


class AdDay(Struct, gc=False):
    """One ad on one day. A count that is left out is zero, and other fields are ignored."""

    date: Annotated[str, Meta(examples=["2026-03-02"], description="ISO 8601. Any time of day is ignored.")]
    ad_id: Name | int
    channel: Name | None = None
    cost: Count = None
    impressions: Count = None
    engagements: Count = None
    clicks: Count = None
    conversions: Count = None


class SplitRequest(Struct):
    EXAMPLE: ClassVar = {
        "optimize": ["conversions"],
        "stats": [
            {"date": "2026-03-02", "ad_id": "a", "cost": 10000, "conversions": 9},
            {"date": "2026-03-02", "ad_id": "b", "cost": 10000, "conversions": 4},
        ],
    }

    optimize: Annotated[
        list[Literal["impressions", "engagements", "clicks", "conversions"]], Meta(min_length=1)
    ]
    stats: Annotated[list[AdDay], Meta(min_length=1)]


class AdShare(Struct):
    channel: str | None
    ad_id: str | int
    ad_share: float


class FieldProblem(Problem):
    """The usual error, with its field and message once more as such programs expect them."""

    errors: dict[str, str]


def _entry(name: str, security: list[describing.Json]) -> describing.Json:
    hints = {"body": SplitRequest, "return": list[AdShare]}
    entry = describing.operation(name, hints, 200, writes=False)
    del entry["responses"]["404"], entry["responses"]["401"]
    entry["responses"]["400"] = describing.answer(describing.ERRORS[400], FieldProblem)
    if security:
        entry["responses"]["401"] = describing.answer(describing.ERRORS[401], str)
    return entry | {"security": security}


@blueprint.described("POST", "/api/v1/ads", _entry("split_budget", [{"optimizer_key": []}, {"key": []}]))
def split_budget() -> Response:
    """Get each ad’s share of the next day’s budget

    The ads come back in order of first appearance. Any key will do.
    """
    authenticate(to_write=False)
    request.max_content_length = MAX_JSON_BODY
    return _split(read_body(SplitRequest))


@blueprint.described("POST", "/json", _entry("split_budget_without_key", []))
@rate_limited("json")
def split_budget_without_key() -> Response:
    """The same without a key, under lower limits"""
    return _split(read_body(SplitRequest))


@blueprint.described("POST", "/ping", PING)
@blueprint.described("GET", "/ping", PING)
def ping() -> Response:
    """Check that the server answers"""
    return Response("Server is here", mimetype="text/plain")


@blueprint.errorhandler(Unauthorized)
def _refuse_key(error: Unauthorized) -> Response:
    message = "Credentials not valid" if presented_secret() else "Credentials missing"
    return with_headers(json_response(message, 401), error)


@blueprint.errorhandler(Refusal)
def _refuse_input(refusal: Refusal) -> Response:
    errors = {refusal.field: str(refusal)} if refusal.field else {}
    return json_response(FieldProblem(str(refusal), refusal.field, {}, errors), 400)


def _split(body: SplitRequest) -> Response:
    days = _days(body.stats)
    stats = [
        Stat(
            days[row.date],
            str(row.ad_id),
            row.channel,
            row.cost or 0,
            row.impressions or 0,
            row.engagements or 0,
            row.clicks or 0,
            row.conversions or 0,
        )
        for row in body.stats
    ]
    as_sent = {str(ad_id): ad_id for ad_id in dict.fromkeys(row.ad_id for row in body.stats)}
    shares = split_by_weights(stats, dict.fromkeys(body.optimize))
    return json_response([AdShare(each.channel, as_sent[each.ad_id], each.ad_share) for each in shares])


def _days(rows: list[AdDay]) -> dict[str, date]:
    days: dict[str, date] = {}
    for at, row in enumerate(rows):
        if row.date not in days:
            try:
                days[row.date] = datetime.fromisoformat(row.date).date()
            except ValueError:
                message = f"“{row.date[:40]}” is not a date such as 2026-03-31."
                raise Refusal(message, f"stats[{at}].date") from None
    return days
