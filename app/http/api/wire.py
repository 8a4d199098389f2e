"""Reads a request's JSON and query, with exact amounts and refusals that name the field, and pages lists."""

import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import cache
from typing import Annotated, Any, Generic, TypeVar
from urllib.parse import urlencode

import msgspec
from flask import abort, request
from msgspec import Meta, Struct

from app.http.api.spelling import Input, taken, unchanged
from app.records.errors import Refusal
from app.store.database import without_nul

T = TypeVar("T")

MAX_PAGE_SIZE = 10_000
MAX_AMOUNT = 10**14
AMOUNT_PATTERN = r"^[0-9]{1,14}(\.[0-9]{1,20})?$"
PLACES = 6  # as many as are stored. What lies beyond is a float's rounding error
# msgspec ends its messages with the path, and names a missing or unknown field in them.
_COMPLAINT = re.compile(r"(?P<text>.*?)(?: - at (?:`key` in )?`\$\.?(?P<path>[^`]*)`)?", re.DOTALL)
_NAMED_FIELD = re.compile(r"(?:required|unknown) field `(.*)`", re.DOTALL)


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
    return spelling.convert(sent)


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
    return Refusal(complaint["text"][:200].removesuffix(".") + ".", field or None)


class Paging(Input):
    limit: Annotated[int, Meta(ge=1, le=MAX_PAGE_SIZE, description="How many to list.")] = 100
    offset: Annotated[int, Meta(ge=0, le=999_999_999, description="How many to skip.")] = 0

    @property
    def probe(self) -> dict[str, int]:
        """The store's arguments. One item more than is wanted tells whether there is a next page."""
        return {"limit": self.limit + 1, "offset": self.offset}


class Page(Struct, Generic[T]):
    items: list[T]
    next: Annotated[str | None, Meta(description="The path of the next page, if there is one.")]


def page_of(probed: Sequence[Any], paging: Paging, show: Callable[[Any], T] = unchanged) -> Page[T]:
    """A page of what the store gave for `paging.probe`."""
    following = request.args.to_dict() | {"offset": str(paging.offset + paging.limit)}
    link = f"{request.path}?{urlencode(following)}" if len(probed) > paging.limit else None
    return Page([show(each) for each in probed[: paging.limit]], link)


def page_among(everything: Sequence[Any], paging: Paging, show: Callable[[Any], T] = unchanged) -> Page[T]:
    return page_of(everything[paging.offset : paging.offset + paging.limit + 1], paging, show)
