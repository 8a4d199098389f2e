"""Errors as pages, or as JSON under the API's addresses.

A page that interrupts a form holds on to what was typed, ready to be sent again.
"""

import errno
import logging
from contextlib import suppress
from typing import Annotated

import msgspec
from flask import Flask, g, redirect, render_template, request, url_for
from flask_wtf.csrf import CSRFError
from msgspec import UNSET, Meta, Struct, UnsetType
from sqlalchemy.exc import SQLAlchemyError
from werkzeug import Response, exceptions
from werkzeug.exceptions import HTTPException

from app.config import MEGABYTE
from app.http import resends
from app.http.access import SignInNeeded, current_user
from app.http.allowances import MAX_FORM_FIELDS, MAX_VISITOR_BODY
from app.http.forms import status_of
from app.http.logs import request_id
from app.records.errors import Question, Refusal
from app.store.database import DATABASE_FAULTS, is_bad_value, is_disk_full, is_gone, roll_back

TITLES = {
    400: "That did not work",
    401: "Sign in again",
    403: "Not allowed",
    404: "Page not found",
    405: "That did not work",
    409: "Something changed meanwhile",
    413: "That is too large",
    429: "Please wait a little",
    500: "Something went wrong",
    503: "Back in a moment",
    507: "The server is out of space",
}
# In place of Werkzeug's wording, where the view gave none of its own.
MESSAGES = {
    404: "There is nothing at this address, or it belongs to a team that you are not in.",
    405: "This address only answers a form. Go back to the page that has the form.",
    500: "The fault is ours, and it has been logged.",
}
API_MESSAGES = {
    404: "There is nothing at this address, or it belongs to another team.",
    405: "This address does not take that method. The Allow header lists those that it does.",
    500: "The fault is ours, and it has been logged under this answer’s X-Request-ID.",
}
WORTH_SENDING_AGAIN = (401, 429, 500, 503, 507)

log = logging.getLogger(__name__)


class InsufficientStorage(HTTPException):
    code = 507
    description = "The server’s disk is full, so this was not saved. All that was saved before is safe."


class OtherQuestion(Struct):
    message: str
    field: str | None
    choices: dict[str, str]


class Problem(Struct):
    """Why a request failed."""

    message: str
    field: Annotated[str | None, Meta(description="The input at fault, such as `results[2].spend`.")]
    choices: Annotated[dict[str, str], Meta(description="Values that would do, each with its meaning.")]
    other_questions: Annotated[
        list[OtherQuestion] | UnsetType,
        Meta(description="About the same file, to be answered with this one."),
    ] = UNSET


def install(app: Flask) -> None:
    for kind in (HTTPException, Refusal, OSError, SQLAlchemyError):
        app.register_error_handler(kind, error_response)


def json_response(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, mimetype="application/json")


def error_response(cause: Exception) -> Response:
    if isinstance(cause, SignInNeeded) and not _typed_fields():
        here = request.full_path.rstrip("?") if request.method == "GET" else None
        return redirect(url_for("security.login", next=here))
    error = _as_http_error(cause)
    roll_back()
    response = _problem(cause, error) if _is_api() else _page(error)
    response.headers.extend(header for header in error.get_headers() if header[0] != "Content-Type")
    return response


def _is_api() -> bool:
    """Goes by the address, since a 404 or 405 arises before any blueprint is chosen."""
    return request.path.startswith("/api/") or request.path in ("/json", "/ping")


def _as_http_error(error: Exception) -> HTTPException:
    """The status and message that the caller gets for an error. The server's own faults are logged."""
    if isinstance(error, Refusal):
        return exceptions.default_exceptions[status_of(error)](str(error))
    if isinstance(error, HTTPException):
        return error
    if is_gone(error):
        return exceptions.NotFound("What this was about has just been deleted.")
    if is_bad_value(error):
        return exceptions.BadRequest("That holds a character or a number that cannot be stored.")
    log.error("The request failed", exc_info=error)
    if is_disk_full(error) or (isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)):
        return InsufficientStorage()
    if isinstance(error, DATABASE_FAULTS):
        return exceptions.ServiceUnavailable("The database is not answering. Try again shortly.", None, 10)
    return exceptions.InternalServerError()


def _problem(cause: Exception, error: HTTPException) -> Response:
    problem = Problem(_message(error), getattr(cause, "field", None), {})
    if isinstance(cause, Question):
        others = [OtherQuestion(str(each), each.field, each.choices) for each in cause.others]
        problem.choices, problem.other_questions = cause.choices, others or UNSET
    return json_response(problem, error.code or 500)


def _page(error: HTTPException) -> Response:
    status = error.code or 500
    if status >= 500:
        g.setdefault("user", None)  # the page must not need the database
    with suppress(*DATABASE_FAULTS):
        current_user()
    keep = status in WORTH_SENDING_AGAIN or isinstance(error, CSRFError)
    page = render_template(
        "error.html",
        title=TITLES.get(status, error.name),
        message=_message(error),
        typed=_typed_fields() if keep else [],
        reference=request_id() if status >= 500 else None,
    )
    return Response(page, status, mimetype="text/html")


def _message(error: HTTPException) -> str:
    if isinstance(error, CSRFError):
        return "This form had expired, so nothing was saved."
    if error.description != type(error).description:
        return str(error.description)
    if isinstance(error, exceptions.RequestEntityTooLarge):
        limit = f"The most that can be sent here is {(request.max_content_length or 0) // MEGABYTE} MB"
        if _is_api():
            return f"{limit}."
        is_cut = request.max_content_length == MAX_VISITOR_BODY and not current_user()
        return f"{limit} and {MAX_FORM_FIELDS:,} fields.{' Sign in to send more.' if is_cut else ''}"
    return (API_MESSAGES if _is_api() else MESSAGES).get(error.code or 500, str(error.description))


def _typed_fields() -> list[tuple[str, str]]:
    """What was typed on one of our pages. Offering to send another site's form would undo the CSRF check."""
    if request.method != "POST" or (request.origin or "").partition("://")[2] != request.host:
        return []
    with suppress(OSError, HTTPException):  # reading the body may be what failed
        if not any("password" in name for name in request.form) and not any(request.files.values()):
            fields = request.form.items(multi=True)
            return [(name, value) for name, value in fields if name not in ("csrf_token", resends.FIELD)]
    return []
