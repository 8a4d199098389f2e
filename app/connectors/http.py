"""The one HTTP client, and fetching a sheet or posting to a webhook with it.

It goes only to public addresses, and gives up on a reply too large or too slow. Each request has a socket of
its own, opened to the very address that was checked. So a name cannot resolve differently the second time, no
proxy is taken from the environment, and nothing is resent unasked.
"""

import logging
import re
import socket
import ssl
import threading
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from http.client import HTTPException
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any
from urllib.parse import urljoin

from requests import PreparedRequest, Request
from urllib3.connection import HTTPConnection
from urllib3.exceptions import HTTPError
from urllib3.util import Url, parse_url

from app.records.errors import Refusal

MEGABYTE = 1_000_000
MAX_BYTES = 50 * MEGABYTE  # once unpacked
MAX_SECONDS = 60.0  # for one reply with its redirects, however it trickles in
CONNECT_SECONDS = 10.0
MAX_REDIRECTS = 5
MAX_URL_LENGTH = 2_000

_REDIRECTS = (301, 302, 303, 307, 308)
_HEADERS = {"User-Agent": "Apportion", "Accept-Encoding": "gzip", "Connection": "close"}
_GLOBAL_UNICAST = ip_network("2000::/3")
# Protocol assignments, 6to4 relays, 6to4 and documentation, which some versions of Python call global.
_SPECIAL = tuple(map(ip_network, ("192.0.0.0/24", "192.88.99.0/24", "2002::/16", "3fff::/20")))

# It warns of a malformed header by quoting the address, which may be a secret.
logging.getLogger("urllib3.connection").setLevel(logging.ERROR)


class RemoteError(Refusal):
    """The other side did not do what was asked. The message says why, and never holds a secret."""


class Unavailable(RemoteError):
    """The request may work later. If it was a write, it may have been carried out all the same."""

    def __init__(self, message: str, wait: float | None = None) -> None:
        super().__init__(message)
        self.wait = wait  # seconds, if the other side named them


class TimedOut(Unavailable):
    pass


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Mapping[str, str]  # in any letter case
    body: bytes = field(repr=False)

    @property
    def is_passing_fault(self) -> bool:
        return self.status in (408, 429) or self.status >= 500

    @property
    def retry_after(self) -> float | None:
        seconds = self.headers.get("Retry-After", "")
        return float(seconds) if seconds.isdecimal() else None


def is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv6Address):
        if address.ipv4_mapped:
            return is_public(address.ipv4_mapped)
        if address not in _GLOBAL_UNICAST:
            return False
    return address.is_global and not address.is_multicast and not any(address in net for net in _SPECIAL)


@dataclass(frozen=True)
class Http:
    private_hosts: Collection[str] = ()  # only these may have a private address, or use plain HTTP
    gateway: str = ""  # if set, https://host/path is asked for at gateway/host/path

    def check(self, url: str) -> None:
        """Refuse an address that could never be fetched, as far as that shows without looking it up."""
        if len(url) > MAX_URL_LENGTH:
            raise RemoteError(f"An address can have {MAX_URL_LENGTH:,} characters.", "url")
        self._destination(_prepared("GET", url))

    def download(self, url: str) -> Reply:
        """Get an address and follow its redirects, holding each to the same rules as the first address."""
        deadline = time.monotonic() + MAX_SECONDS
        for _ in range(MAX_REDIRECTS + 1):
            reply = self.send("GET", url, deadline=deadline)
            if reply.status not in _REDIRECTS or "Location" not in reply.headers:
                return reply
            with _as_address():
                url = urljoin(url, reply.headers["Location"])
        raise RemoteError(f"The address redirects more than {MAX_REDIRECTS} times.")

    def send(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str] | None = None,
        deadline: float = 0,
        **content: Any,
    ) -> Reply:
        """Send one request, with `params`, `data` or `json` as in Requests, and follow no redirect."""
        deadline = deadline or time.monotonic() + MAX_SECONDS
        if self.gateway:
            url = f"{self.gateway.rstrip('/')}/{url.partition('://')[2]}"
        request = _prepared(method, url, headers=_HEADERS | dict(headers or {}), **content)
        destination = self._destination(request)
        kind = Unavailable
        try:
            with self._connect(destination) as connected, _cut_off_at(deadline, connected):
                return _exchange(connected, destination, request)
        except socket.gaierror:
            problem = "could not be found. Check the address"
        except ssl.SSLCertVerificationError:
            problem = "has no valid certificate, so nothing was sent to it"
        except TimeoutError:
            kind, problem = TimedOut, "took too long to answer"
        except (OSError, HTTPError, HTTPException):
            problem = "could not be reached, or broke off its answer"
        # Raised out here, as the error that caused it may quote the address.
        raise kind(f"{destination.host} {problem}.")

    def _is_listed(self, url: Url) -> bool:
        return bool(self.gateway) or any(name in self.private_hosts for name in (_host(url), url.netloc))

    def _destination(self, request: PreparedRequest) -> Url:
        url = parse_url(str(request.url))
        if self._is_listed(url):
            return url
        if _is_plainly_private(_host(url)):
            raise _private(url)
        if url.scheme != "https":
            raise RemoteError(
                "The address must begin with https://, and so must any that it leads to.", "url"
            )
        return url

    def _connect(self, url: Url) -> socket.socket:
        port = url.port or (443 if url.scheme == "https" else 80)
        found = socket.getaddrinfo(_host(url), port, type=socket.SOCK_STREAM)
        addresses = [str(address[0]) for *_, address in found]
        if not (self._is_listed(url) or all(is_public(ip_address(each)) for each in addresses)):
            raise _private(url)
        connected = _first_to_answer(addresses, port)
        if url.scheme != "https":
            return connected
        # A reply of unstated length is whole only if TLS was closed properly (RFC 9112, 9.8).
        return _tls().wrap_socket(connected, server_hostname=_host(url), suppress_ragged_eofs=False)


@contextmanager
def _as_address() -> Iterator[None]:
    try:
        yield
    except ValueError:
        raise RemoteError("That is not a web address. It should begin with https://.", "url") from None


def _prepared(method: str, url: str, **parts: Any) -> PreparedRequest:
    with _as_address():
        request = Request(method, url, **parts).prepare()
        parsed = parse_url(str(request.url))
        if parsed.scheme not in ("http", "https") or not _host(parsed).encode("idna"):
            raise ValueError
    return request


def _host(url: Url) -> str:
    return (url.host or "").strip("[]")


def _is_plainly_private(host: str) -> bool:
    try:
        return not is_public(ip_address(host))
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"


def _private(url: Url) -> RemoteError:
    return RemoteError(
        f"{url.host} is a private address. Whoever runs this site can allow it in APPORTION_PRIVATE_SOURCES.",
        "url",
    )


def _first_to_answer(addresses: list[str], port: int) -> socket.socket:
    *others, last = addresses[:3]
    for address in others:
        with suppress(OSError):
            return socket.create_connection((address, port), CONNECT_SECONDS)
    return socket.create_connection((last, port), CONNECT_SECONDS)


@cache
def _tls() -> ssl.SSLContext:
    context = ssl.create_default_context()
    context.options &= ~getattr(ssl, "OP_IGNORE_UNEXPECTED_EOF", 0)  # some builds of Python turn it on
    return context


@contextmanager
def _cut_off_at(deadline: float, connected: socket.socket) -> Iterator[None]:
    """Shut the socket at the deadline. Its own timeout starts anew with each byte of a slow drip."""
    is_late = threading.Event()

    def cut_off() -> None:
        is_late.set()
        with suppress(OSError):
            socket.socket.shutdown(connected, socket.SHUT_RDWR)  # beneath TLS, which another thread is using

    timer = threading.Timer(deadline - time.monotonic(), cut_off)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        if is_late.is_set():
            raise TimeoutError  # even if what was cut off looked like a whole reply


def _exchange(connected: socket.socket, url: Url, request: PreparedRequest) -> Reply:
    connection = HTTPConnection(_host(url), timeout=None)
    connection.sock = connected
    headers: dict[str, Any] = {**request.headers, "Host": url.netloc}
    connection.request(str(request.method), request.path_url, request.body, headers, preload_content=False)
    body = bytearray()
    with connection.getresponse() as response:
        for chunk in response.stream(1 << 16, decode_content=True):
            body += chunk
            if len(body) > MAX_BYTES:
                limit = MAX_BYTES // MEGABYTE
                raise RemoteError(f"{url.host} sent more than {limit} MB. Have it send fewer days or ads.")
    return Reply(response.status, response.headers, bytes(body))


_SHEET = re.compile(
    r"(https://docs\.google\.com/spreadsheets)(?:/u/\d+)?(/d/(e/)?[\w-]+)(?:/(?:edit|pubhtml|view).*)?/?"
)
_TAB = re.compile(r"[?&#]gid=(\d+)")
_WEB_PAGE = re.compile(
    rb"(\xef\xbb\xbf)?\s*(<\?xml[^>]*>\s*)?<(!doctype html|!--|html|head|body|script)", re.IGNORECASE
)
_PUBLISH = "In Google Sheets, choose File, Share, Publish to web, and use the link that it gives."


def file_address(url: str) -> str:
    """Turn the address of a Google Sheet's page into that of its CSV. Any other stays as it is."""
    sheet = _SHEET.fullmatch(url)
    if not sheet:
        return url
    site, path, is_published = sheet.groups()
    tab = _TAB.search(url)
    export = "pub?single=true&output=csv" if is_published else "export?format=csv"
    return f"{site}{path}/{export}" + (f"&gid={tab[1]}" if tab else "")


def describe(url: str) -> str:
    """Return the part of an address that may be shown. Its path alone may give access to the file."""
    host = parse_url(url).host or ""
    return "Google Sheet" if host == "docs.google.com" else host


def fetch_file(http: Http, url: str) -> bytes:
    reply = http.download(file_address(url))
    _check_passing(reply)
    if reply.status in (401, 403):
        raise RemoteError(f"The address asks for a sign-in (HTTP {reply.status}). {_PUBLISH}")
    if reply.status != 200:
        raise RemoteError(f"The address has no file (HTTP {reply.status}). Check that it is still published.")
    if _WEB_PAGE.match(reply.body[:1000]):
        raise RemoteError(f"The address gives a web page, not a CSV or XLSX file. {_PUBLISH}")
    return reply.body


def post_message(http: Http, url: str, text: str) -> None:
    """Post text to a Slack-compatible webhook, escaped so that no name can be a link or a mention."""
    escaped = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    reply = http.send("POST", url, json={"text": escaped})
    _check_passing(reply)
    if not 200 <= reply.status < 300:
        raise RemoteError(
            f"The webhook refused the message (HTTP {reply.status}). Check that it still exists."
        )


def _check_passing(reply: Reply) -> None:
    if reply.is_passing_fault:
        raise Unavailable(f"The address is not working just now (HTTP {reply.status}).", reply.retry_after)
