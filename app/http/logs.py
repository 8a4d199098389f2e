"""The log: a line for each request on standard error, with its ID, and with no token or query string."""

import logging
import re
import secrets
import time
from urllib.parse import quote

from flask import Flask, Response, g, has_request_context, request

# Reset, invitation and report links have their token in the path. Nothing else there is so long.
TOKEN_IN_PATH = re.compile(r"(?<=/)[\w-]{20,}")
QUERY_STRING = re.compile(r"\?\S+")
REQUEST_ID = re.compile(r"[A-Za-z0-9-]{8,64}")

log = logging.getLogger("app.requests")


class Formatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        message = QUERY_STRING.sub("", TOKEN_IN_PATH.sub("…", record.message))
        identity = request_id() if has_request_context() else "-"
        return f"{self.formatTime(record, '%Y-%m-%dT%H:%M:%S%z')} {record.levelname} {identity} {message}"


# For logging.config.dictConfig. It covers gunicorn too, whose errors quote the request's address.
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"safe": {"()": Formatter}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "safe"}},
    "root": {"level": "WARNING", "handlers": ["stderr"]},
    "loggers": {
        "app": {"level": "INFO"},
        "gunicorn.error": {"level": "INFO", "handlers": [], "propagate": True},
        "gunicorn.access": {"level": "WARNING", "handlers": [], "propagate": False},
    },
}


def install(app: Flask) -> None:
    app.before_request(_start_clock)
    app.after_request(_log_request)


def request_id() -> str:
    """The proxy's ID for this request, so that its log and ours line up, or else a new one."""
    if "request_id" not in g:
        given = request.headers.get("X-Request-ID", "")
        g.request_id = given if REQUEST_ID.fullmatch(given) else secrets.token_hex(8)
    return g.request_id


def _start_clock() -> None:
    g.started = time.perf_counter()


def _log_request(response: Response) -> Response:
    response.headers["X-Request-ID"] = request_id()
    if request.endpoint != "static":
        milliseconds = 1000 * (time.perf_counter() - g.started)
        caller = quote(request.remote_addr or "-", safe=":")
        line = "%s %s %s %d %.0f ms"
        log.info(line, caller, request.method, quote(request.path), response.status_code, milliseconds)
    return response
