"""The three addresses of kinosal/optimizer, so that programs written for it work unchanged."""

import re
from contextlib import suppress
from datetime import date, datetime
from functools import cache, partial
from typing import Annotated, ClassVar, Literal

from flask.typing import ResponseReturnValue
from msgspec import Meta, Struct
from werkzeug import Response
from werkzeug.exceptions import Unauthorized

from app.features.calculator.service import LARGEST_VALUE, Size, Stat, split_by_weights
from app.http.api import describing
from app.http.api.operations import Blueprint, presented_secret
from app.http.api.wire import json_body, read_json
from app.http.errors import Problem, json_response
from app.records.errors import Refusal
from app.records.settings import Method

blueprint = Blueprint("optimizer", "A split from results that are sent along. Nothing is stored.", root="")

Name = Annotated[str, Meta(max_length=1000)]
Count = Annotated[float, Meta(ge=0, le=LARGEST_VALUE)] | Name | None
Day = Annotated[Name, Meta(examples=["2026-03-02"], description="ISO 8601. Any time of day is ignored.")]

WITHOUT_KEY = Size(rows=150_000, ads=5_000, cells=100_000)
WITH_KEY = Size(rows=300_000, ads=20_000, cells=400_000)


class AdDay(Struct, gc=False):
    """One ad on one day. A row without a date or an ad is passed over, and so is any other field.

    A count that is empty or left out is zero. Names may have capitals, and spaces for underscores.
    """

    date: Day | None = None
    ad_id: Name | int | float | None = None
    channel: Name | None = None
    cost: Count = None
    impressions: Count = None
    engagements: Count = None
    clicks: Count = None
    conversions: Count = None
    # What Google's and Meta's exports call them. These count where the name above is not sent.
    day: Day | None = None
    reporting_ends: Day | None = None
    amount_spent: Count = None
    post_engagement: Count = None
    link_clicks: Count = None
    purchases: Count = None


# Names are respelt in the text, so that the decoder can skip other fields without building them in memory.
_OTHER_SPELLING = re.compile(
    rb'"(?![a-z_]*")((?i:%s))(?:[ _]\([A-Za-z]{3}\))?"(?=\s*:)'
    % "|".join(AdDay.__struct_fields__).replace("_", "[ _]").encode()
)
_NOT_A_NUMBER = re.compile(rb'(?<=[a-z]")\s*:\s*NaN')  # how Python writes an empty cell of a data frame
# Replacing takes some 300 bytes for each match, so it is done in pieces, which end at a comma.
_PIECE = re.compile(rb".{1,100000}[^,]{0,100000}", re.DOTALL)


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
    method: Annotated[
        Method, Meta(description="`adaptive` takes careful steps from what each ad has been spending.")
    ] = Method.THOMPSON


class AdShare(Struct):
    channel: str | None
    ad_id: str | int | float
    ad_share: float


class FieldProblem(Problem, kw_only=True):
    """The usual error, with its field and message once more as such programs expect them."""

    errors: dict[str, str]


_ANSWERS = {200: list[AdShare], 400: FieldProblem, 413: Problem, 415: Problem, 429: Problem, 503: Problem}
_PING = {"200": {"description": "`Server is here`", "content": {"text/plain": {}}}}
_storing_nothing = partial(blueprint.operation, stores=False)
_splitting = partial(_storing_nothing, "POST", requestBody=describing.body(SplitRequest))


@_splitting(
    "/api/v1/ads",
    security=[{"optimizer_key": []}, {"key": []}],
    responses=describing.responses(_ANSWERS | {401: str}),
)
def split_budget() -> list[AdShare]:
    """Get each ad’s share of the next day’s budget

    The ads come back in order of first appearance. Any key will do.
    """
    return _split(WITH_KEY)


@_splitting("/json", security=[], responses=describing.responses(_ANSWERS))
def split_budget_without_key() -> list[AdShare]:
    """The same without a key, under lower limits"""
    return _split(WITHOUT_KEY)


@_storing_nothing("GET", "/ping", security=[], responses=_PING, operationId=None)
def ping() -> Response:
    """Check that the server answers"""
    return Response("Server is here", mimetype="text/plain")


@_storing_nothing("POST", "/ping", security=[], responses=_PING, operationId=None)
def ping_by_post() -> Response:
    """Check that the server answers"""
    return ping()


@blueprint.errorhandler(Unauthorized)
def _refuse_key(_error: Unauthorized) -> ResponseReturnValue:
    message = "Credentials not valid" if presented_secret() else "Credentials missing"
    return json_response(message, 401), {"WWW-Authenticate": "Bearer"}


@blueprint.errorhandler(Refusal)
def _refuse_input(refusal: Refusal) -> Response:
    errors = {refusal.field: str(refusal)} if refusal.field else {}
    return json_response(FieldProblem(str(refusal), refusal.field, {}, errors=errors), 400)


def _split(most: Size) -> list[AdShare]:
    text = json_body()
    if text.count(b"{") > 1 + most.rows:
        raise Refusal(f"The limit here is {most.rows:,} rows, counting any objects inside them.", "stats")
    body = read_json(_PIECE.sub(_respelt, text), SplitRequest)
    shares = split_by_weights(_stats(body.stats), dict.fromkeys(body.optimize), body.method, most)
    as_sent = {str(row.ad_id): row.ad_id for row in body.stats if row.ad_id is not None}
    return [AdShare(channel, as_sent[ad], share) for (channel, ad), share in shares.items()]


def _respelt(piece: re.Match[bytes]) -> bytes:
    text = _OTHER_SPELLING.sub(lambda name: b'"%s"' % name[1].lower().replace(b" ", b"_"), piece[0])
    return _NOT_A_NUMBER.sub(b":null", text) if b"NaN" in text else text


def _stats(rows: list[AdDay]) -> list[Stat]:
    stats, day_of = [], cache(_day)
    for at, row in enumerate(rows):
        day = row.date or row.day or row.reporting_ends
        if not day or row.ad_id in (None, ""):
            continue
        try:
            counts = (
                _count("cost", row.cost, row.amount_spent),
                _count("impressions", row.impressions),
                _count("engagements", row.engagements, row.post_engagement),
                _count("clicks", row.clicks, row.link_clicks),
                _count("conversions", row.conversions, row.purchases),
            )
            stats.append(Stat((row.channel, str(row.ad_id)), day_of(day), counts))
        except Refusal as refusal:
            raise Refusal(str(refusal), f"stats[{at}].{refusal.field}") from None
    if not stats:
        missing = "ad_id" if rows[0].ad_id in (None, "") else "date"
        raise Refusal("No row has both a date and an ad_id.", f"stats[0].{missing}")
    return stats


def _count(name: str, sent: Count, otherwise: Count = None) -> float:
    count = otherwise if sent is None else sent
    try:
        return float(count or 0)
    except ValueError:
        raise Refusal(f"“{str(count)[:40]}” is not a number.", name) from None


def _day(text: str) -> date:
    with suppress(ValueError):
        return datetime.fromisoformat(text).date()
    with suppress(ValueError):
        return datetime.strptime(text, "%Y-%m-%d").date()  # without leading zeros
    raise Refusal(f"“{text[:40]}” is not a date such as 2026-03-31.", "date")
