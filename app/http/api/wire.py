"""JSON in and out: exact amounts, periods as text, pages of lists, and refusals that name the field."""

import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import cache
from typing import Annotated, Any, Generic, TypeVar
from urllib.parse import urlencode

import msgspec
from flask import Response, abort, request
from flask.typing import ResponseReturnValue
from msgspec import UNSET, Meta, Struct, UnsetType
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge

from app.config import MEGABYTE
from app.http.api.spelling import Input, taken
from app.http.errors import as_http_error, error_page
from app.readers import Question
from app.records.errors import Refusal
from app.store.database import roll_back, without_nul

T = TypeVar("T")

MAX_AMOUNT = 10**14
AMOUNT_PATTERN = r"^[0-9]{1,14}(\.[0-9]{1,20})?$"
PLACES = 6  # as many as are stored. What lies beyond is a float's rounding error
# msgspec ends its messages with the path, and names a missing or unknown field in them.
_COMPLAINT = re.compile(r"(?P<text>.*?)(?: - at (?:`key` in )?`\$\.?(?P<path>[^`]*)`)?", re.DOTALL)
_NAMED_FIELD = re.compile(r"(?:required|unknown) field `(.*)`", re.DOTALL)


def json_response(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, mimetype="application/json")


def read_body(shape: type[T]) -> T:
    return read_json(json_body(), shape)


def json_body() -> bytes:
    if not request.is_json:
        abort(415, "Send JSON, with the header Content-Type: application/json.")
    return request.get_data()


def read_json(text: bytes, shape: type[T]) -> T:
    spelling = taken(shape)  # type: ignore[arg-type]
    try:
        sent = _decoder(spelling.type).decode(without_nul(text))
    except msgspec.ValidationError as error:
        raise _refusal(error) from None
    except msgspec.DecodeError as error:
        raise Refusal(f"That is not JSON: {str(error).removeprefix('JSON is malformed: ')}.") from None
    except (UnicodeError, RecursionError, ArithmeticError):
        raise Refusal("That JSON is not UTF-8, is nested too deeply, or has a number out of range.") from None
    return spelling.convert(sent) if spelling.convert else sent


def read_query(shape: type[T]) -> T:
    for name, values in request.args.lists():
        if len(values) > 1:
            raise Refusal("This is given more than once.", name)
    try:
        return msgspec.convert(request.args.to_dict(), shape, strict=False)
    except msgspec.ValidationError as error:
        raise _refusal(error) from None


@cache
def _decoder(shape: type[T]) -> msgspec.json.Decoder[T]:
    return msgspec.json.Decoder(shape, dec_hook=_read_amount, float_hook=Decimal)


def _read_amount(_: type, value: object) -> Decimal:
    if isinstance(value, str) and re.fullmatch(AMOUNT_PATTERN, value):
        value = Decimal(value)
    if not (isinstance(value, Decimal | int) and not isinstance(value, bool) and 0 <= value <= MAX_AMOUNT):
        raise ValueError(f'Expected an amount from 0 to {MAX_AMOUNT:,}, such as "12.50"')
    return Decimal(f"{round(abs(Decimal(value)), PLACES).normalize():f}")


def _refusal(error: msgspec.ValidationError) -> Refusal:
    complaint = _COMPLAINT.fullmatch(str(error))
    assert complaint
    named = _NAMED_FIELD.search(complaint["text"])
    field = ".".join(filter(None, [complaint["path"], named and named[1][:100]]))
    return Refusal(complaint["text"][:200] + ".", field or None)


Item = TypeVar("Item")

MAX_PAGE_SIZE = 10_000


class Paging(Input):
    limit: Annotated[int, Meta(ge=1, le=MAX_PAGE_SIZE, description="How many to list.")] = 100
    offset: Annotated[int, Meta(ge=0, le=999_999_999, description="How many to skip.")] = 0

    @property
    def probe(self) -> dict[str, int]:
        """The store's arguments. One item more than is wanted tells whether there is a next page."""
        return {"limit": self.limit + 1, "offset": self.offset}


class Page(Struct, Generic[Item]):
    items: list[Item]
    next: Annotated[str | None, Meta(description="The path of the next page, if there is one.")]


def page_of(
    probed: Sequence[Any], paging: Paging, show: Callable[[Any], Item] = lambda each: each
) -> Page[Item]:
    """A page of what the store gave for `paging.probe`."""
    following = request.args.to_dict() | {"offset": str(paging.offset + paging.limit)}
    link = f"{request.path}?{urlencode(following)}" if len(probed) > paging.limit else None
    return Page([show(each) for each in probed[: paging.limit]], link)


def page_among(
    everything: Sequence[Any], paging: Paging, show: Callable[[Any], Item] = lambda each: each
) -> Page[Item]:
    return page_of(everything[paging.offset : paging.offset + paging.limit + 1], paging, show)


# In place of Werkzeug's wording, where the view gave none of its own.
MESSAGES = {
    404: "There is nothing at this address, or it belongs to another team.",
    405: "This address does not take that method. The Allow header lists those that it does.",
    500: "The fault is ours, and it has been logged under this answer’s X-Request-ID.",
}


class OtherQuestion(Struct):
    message: str
    field: str | None
    choices: dict[str, str]


class Problem(Struct, kw_only=True):
    """Why a request failed."""

    message: str
    field: Annotated[str | None, Meta(description="The input at fault, such as `results[2].spend`.")]
    choices: Annotated[dict[str, str], Meta(description="Values that would do, each with its meaning.")]
    other_questions: Annotated[
        list[OtherQuestion] | UnsetType,
        Meta(description="About the same file, to be answered with this one."),
    ] = UNSET


def error_response(cause: Exception) -> Response:
    choices = cause.choices if isinstance(cause, Question) else {}
    error = as_http_error(cause)
    roll_back()
    problem = Problem(message=message_of(error), field=getattr(cause, "field", None), choices=choices)
    if isinstance(cause, Question) and cause.others:
        problem.other_questions = [
            OtherQuestion(str(each), each.field, each.choices) for each in cause.others
        ]
    return with_headers(json_response(problem, error.code or 500), error)


def message_of(error: HTTPException) -> str:
    if error.description == type(error).description:
        if isinstance(error, RequestEntityTooLarge):
            return f"The most that can be sent here is {(request.max_content_length or 0) // MEGABYTE} MB."
        return MESSAGES.get(error.code or 500, str(error.description))
    return str(error.description)


def with_headers(response: Response, error: HTTPException) -> Response:
    """The response with the error's own headers, such as Allow and Retry-After."""
    response.headers.extend(header for header in error.get_headers() if header[0] != "Content-Type")
    return response


def page_or_json(error: HTTPException) -> ResponseReturnValue:
    is_api = request.path.startswith("/api/") or request.path in ("/json", "/ping")
    return error_response(error) if is_api else error_page(error)
