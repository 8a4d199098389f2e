"""Addresses that users give us: a sheet or file to fetch, or a webhook to post to."""

import re

from urllib3.util import parse_url

from app.connectors.http import Http, RemoteError, Reply, Unavailable

_SHEET = re.compile(
    r"(https://docs\.google\.com/spreadsheets)(?:/u/\d+)?(/d/(e/)?[\w-]+)(?:/(?:edit|pubhtml|view).*)?/?"
)
_TAB = re.compile(r"[?&#]gid=(\d+)")
_WEB_PAGE = re.compile(
    rb"(\xef\xbb\xbf)?\s*(<\?xml[^>]*>\s*)?<(!doctype html|!--|html|head|body|script)", re.IGNORECASE
)
_PUBLISH = "In Google Sheets, choose File, Share, Publish to web, and use the link that it gives."


def file_address(url: str) -> str:
    """Where the table itself is. People copy a Google Sheet's address from the browser, which is a page."""
    sheet = _SHEET.fullmatch(url)
    if not sheet:
        return url
    site, path, is_published = sheet.groups()
    tab = _TAB.search(url)
    export = "pub?single=true&output=csv" if is_published else "export?format=csv"
    return f"{site}{path}/{export}" + (f"&gid={tab[1]}" if tab else "")


def describe(url: str) -> str:
    """What may be shown of an address. Its path and query can be all that it takes to read the file."""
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
    """To a Slack-compatible webhook. With these three escaped, no name can be a link or a mention."""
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
