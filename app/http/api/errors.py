"""Every error of the API, in one shape."""

from typing import Annotated

from flask import Flask, Response, request
from flask.typing import ResponseReturnValue
from msgspec import UNSET, Meta, Struct, UnsetType
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge

from app.config import MEGABYTE
from app.http.api.wire import json_response
from app.http.errors import as_http_error, error_page
from app.readers import Question
from app.store.faults import roll_back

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


def install(app: Flask) -> None:
    """These two arise before any blueprint is chosen."""
    for status in (404, 405):
        app.register_error_handler(status, _page_or_json)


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
    """Such as Allow and Retry-After."""
    response.headers.extend(header for header in error.get_headers() if header[0] != "Content-Type")
    return response


def _page_or_json(error: HTTPException) -> ResponseReturnValue:
    is_api = request.path.startswith("/api/") or request.path in ("/json", "/ping")
    return error_response(error) if is_api else error_page(error)
