"""Guards every request and response: host, scheme, allowance, CSRF token, cookie, headers and redirects."""

import hashlib
import re
from typing import Any
from urllib.parse import urlsplit

from flask import Flask, Response, abort, redirect, request, url_for
from flask.sessions import SecureCookieSessionInterface
from flask.typing import ResponseReturnValue
from flask_wtf import CSRFProtect
from werkzeug.middleware.proxy_fix import ProxyFix
from werkzeug.routing import IntegerConverter

from app.config import Config, current_config
from app.http import allowances, resends
from app.store.teams import SESSION_LIFETIME

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data:; object-src 'none'; base-uri 'none'; "
        "form-action 'self'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # some of our addresses hold tokens
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}
HSTS = "max-age=31536000"

csrf = CSRFProtect()


class Sessions(SecureCookieSessionInterface):
    """Over HTTPS the cookie is Secure, and its prefix stops any other subdomain from setting it."""

    digest_method = staticmethod(hashlib.sha256)

    def get_cookie_secure(self, app: Flask) -> bool:
        return _is_https()

    def get_cookie_name(self, app: Flask) -> str:
        return "__Host-session" if request.is_secure else "session"


class IdConverter(IntegerConverter):
    """A number too long for an integer column is the ID of nothing."""

    regex = r"[0-9]{1,9}"


def install(app: Flask, config: Config) -> None:
    app.config.update(
        PERMANENT_SESSION_LIFETIME=SESSION_LIFETIME,
        SESSION_COOKIE_SAMESITE="Lax",
        SESSION_REFRESH_EACH_REQUEST=False,
        WTF_CSRF_TIME_LIMIT=None,  # a form left open overnight still works
    )
    app.session_interface = Sessions()
    app.url_map.converters["int"] = IdConverter
    # A proxy appends to the list of addresses, but the scheme is a single value however many there are.
    app.wsgi_app = ProxyFix(app.wsgi_app, x_for=config.proxies, x_proto=min(config.proxies, 1))  # type: ignore[method-assign]
    app.before_request(_check_host_and_scheme)
    allowances.install(app)
    resends.install(app)
    csrf.init_app(app)
    app.after_request(_add_headers)


def _is_https() -> bool:
    """The public address settles it, even if a proxy has not been set up to report the scheme."""
    url = current_config().public_url
    return request.is_secure or (url is not None and url.scheme == "https")


def _check_host_and_scheme() -> ResponseReturnValue | None:
    if request.endpoint == "health.check":
        return None  # load balancers ask by IP address, over plain HTTP
    config = current_config()
    if config.trusted_hosts and urlsplit(f"//{request.host}").hostname not in config.trusted_hosts:
        abort(400, "This server does not answer to that name. Its operator sets the name in APPORTION_URL.")
    if (
        config.https_only
        and "X-Forwarded-Proto" in request.headers
        and config.proxies
        and not request.is_secure
    ):
        return redirect(request.url.replace("http:", "https:", 1), 308)
    return None


def _add_headers(response: Response) -> Response:
    for name, value in HEADERS.items():
        response.headers.setdefault(name, value)
    if _is_https():
        response.headers["Strict-Transport-Security"] = HSTS
    return response


# Browsers read `//host` and `/\host` as another site, and skip white space while they do.
LOCAL_PATH = re.compile(r"/(?![/\\])[^\x00-\x20]*")


def public_url(endpoint: str, **values: Any) -> str:
    """A link to share. Mail needs APPORTION_URL, so the Host header only ever shapes its own page's links."""
    url = current_config().public_url
    return (url.geturl() if url else request.host_url.rstrip("/")) + url_for(endpoint, **values)


def next_page() -> str | None:
    """The page of this site that the visitor was on their way to."""
    path = request.args.get("next", "")
    return path if LOCAL_PATH.fullmatch(path) else None
