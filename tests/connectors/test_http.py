"""The address guard and the caps. Only servers that a test starts on loopback are ever connected to."""

import gzip
import socket
import ssl
import threading
import time
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from ipaddress import ip_address

import pytest
import trustme
from werkzeug import Response
from werkzeug.utils import redirect

from app.connectors import http
from app.connectors.http import (
    Http,
    RemoteError,
    Unavailable,
    describe,
    fetch_file,
    file_address,
    is_public,
    post_message,
)
from tests.connectors.fakes.server import serving
from tests.servers import allow

LISTED = Http({"127.0.0.1"})
TABLE = b"ad,clicks\nReviews,3\n"


@pytest.fixture
def serve():
    """Starts a server with a function or a fixed response. `serve.seen` has the requests."""
    with ExitStack() as stack:

        def serve(answer, tls=None):
            def noting(request):
                request.get_data()
                serve.seen.append(request)
                return answer if isinstance(answer, Response) else answer(request)

            return stack.enter_context(serving(noting, tls))

        serve.seen = []
        yield serve


@contextmanager
def raw_server(start, drip=b""):
    """Sends `start`, and then `drip` again and again until the client leaves."""

    def answer():
        with listener.accept()[0] as client, suppress(OSError):
            client.recv(65_536)
            client.sendall(start)
            while drip:
                client.sendall(drip)
                time.sleep(0.02)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=answer, daemon=True).start()
        yield f"http://127.0.0.1:{allow(listener.getsockname()[1])}/secret-path"


@pytest.mark.parametrize(
    "address",
    """0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.1 127.8.9.1 169.254.1.1 172.16.0.1 192.0.0.9 192.88.99.1
    192.168.1.1 198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 ::7f00:1 ::ffff:10.0.0.1
    64:ff9b::a00:1 2001::1 2002:a00:1:: fc00::1 fe80::1 fec0::1 ff02::1""".split(),  # noqa: SIM905
)
def test_special_addresses_are_not_public(address):
    assert not is_public(ip_address(address))


@pytest.mark.parametrize("address", ["93.184.215.14", "172.32.0.1", "2a00:1450::1", "::ffff:93.184.215.14"])
def test_ordinary_addresses_are_public(address):
    assert is_public(ip_address(address))


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("http://example.com/a.csv", "must begin with https"),
        ("https://localhost/a.csv", "private address"),
        ("https://[::1]/a.csv", "private address"),
        ("https://10.0.0.1/a.csv", "private address"),
        *(
            (each, "not a web address")
            for each in ("", "a.csv", "ftp://example.com/a", "https://", "https://a..b/")
        ),
        ("https://example.com:99999/", "not a web address"),
        ("https://example.com/" + "a" * 2_000, "2,000 characters"),
    ],
    ids=lambda value: value[:30],
)
def test_a_hopeless_address_is_refused_without_a_look_up(url, words):
    with pytest.raises(RemoteError, match=words):
        Http().check(url)


def test_a_private_host_is_reached_only_if_it_is_listed(serve):
    url = serve(Response(TABLE))
    for client in (Http(), Http({"localhost"}), Http({"127.0.0.1:1"})):
        with pytest.raises(RemoteError, match="APPORTION_PRIVATE_SOURCES"):
            fetch_file(client, url)
    assert serve.seen == []
    assert fetch_file(LISTED, url) == fetch_file(Http({url.removeprefix("http://")}), url) == TABLE


def test_a_name_that_resolves_to_a_private_address_is_refused(serve, monkeypatch):
    port, resolve = serve(Response(TABLE)).rpartition(":")[2], socket.getaddrinfo
    monkeypatch.setattr(
        socket, "getaddrinfo", lambda _, *rest, **options: resolve("localhost", *rest, **options)
    )
    with pytest.raises(RemoteError, match=r"sheets\.test is a private address"):
        fetch_file(Http(), f"https://sheets.test:{port}/")
    assert serve.seen == []
    assert fetch_file(Http({"sheets.test"}), f"http://sheets.test:{port}/") == TABLE
    assert serve.seen[0].host == f"sheets.test:{port}"


def test_each_redirect_is_checked(serve):
    unlisted = serve(Response(TABLE)).replace("127.0.0.1", "localhost")
    url = serve(lambda request: redirect("/next" if request.path == "/" else unlisted, 307))
    with pytest.raises(RemoteError, match="localhost is a private address"):
        fetch_file(LISTED, url)
    assert len(serve.seen) == 2
    assert fetch_file(Http({"127.0.0.1", "localhost"}), url) == TABLE


def test_a_redirect_loop_ends(serve):
    with pytest.raises(RemoteError, match="more than 5 times"):
        fetch_file(LISTED, serve(redirect("/")))


def test_redirects_share_one_deadline(serve, monkeypatch):
    monkeypatch.setattr(http, "MAX_SECONDS", 0.25)
    with pytest.raises(Unavailable, match="took too long"):
        fetch_file(LISTED, serve(lambda _: time.sleep(0.1) or redirect("/")))


def test_a_proxy_in_the_environment_is_not_used(serve, monkeypatch):
    monkeypatch.setenv("http_proxy", serve(Response("from the proxy")))
    monkeypatch.setenv("no_proxy", "")
    assert fetch_file(LISTED, serve(Response(TABLE))) == TABLE


def test_https_needs_a_certificate_for_that_name(serve, monkeypatch):
    authority, server, client = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), http._tls.__wrapped__()
    authority.issue_cert("localhost").configure_cert(server)
    by_number, both = serve(Response(TABLE), server), Http({"127.0.0.1", "localhost"})
    by_name = by_number.replace("127.0.0.1", "localhost")
    monkeypatch.setattr(http, "_tls", lambda: client)
    with pytest.raises(Unavailable, match="no valid certificate"):
        fetch_file(both, by_name)
    authority.configure_trust(client)
    assert fetch_file(both, by_name) == TABLE
    with pytest.raises(Unavailable, match="no valid certificate"):
        fetch_file(both, by_number)


def test_the_size_is_capped_after_unpacking(serve, monkeypatch):
    monkeypatch.setattr(http, "MAX_BYTES", 1_000_000)
    packed = {"Content-Encoding": "gzip"}
    assert fetch_file(LISTED, serve(Response(gzip.compress(TABLE), headers=packed))) == TABLE
    with pytest.raises(RemoteError, match="more than 1 MB"):
        fetch_file(LISTED, serve(Response(gzip.compress(TABLE * 60_000), headers=packed)))


@pytest.mark.parametrize(
    "start", [b"HTTP/1.1 200 OK\r\nX-Slow: ", b"HTTP/1.1 200 OK\r\n\r\n"], ids=["head", "body"]
)
def test_a_slow_drip_is_cut_off(start, monkeypatch):
    monkeypatch.setattr(http, "MAX_SECONDS", 0.2)
    with raw_server(start, b"a") as url, pytest.raises(Unavailable, match="took too long"):
        fetch_file(LISTED, url)


@pytest.mark.parametrize(
    "reply",
    [b"Content-Length: 999\r\n\r\n" + TABLE, b"Transfer-Encoding: chunked\r\n\r\n4\r\nad,c\r\n"],
    ids=["counted", "chunked"],
)
def test_a_file_that_breaks_off_is_no_file(reply):
    with (
        raw_server(b"HTTP/1.1 200 OK\r\n" + reply) as url,
        pytest.raises(Unavailable, match="broke off") as raised,
    ):
        fetch_file(LISTED, url)
    assert raised.value.__context__ is None  # which would quote the address


@pytest.mark.parametrize("is_whole", [True, False])
def test_a_file_of_unstated_length_is_whole_only_if_tls_says_so(is_whole, monkeypatch):
    authority, server, client = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), http._tls.__wrapped__()
    authority.issue_cert("127.0.0.1").configure_cert(server)
    authority.configure_trust(client)
    monkeypatch.setattr(http, "_tls", lambda: client)

    def answer():
        with server.wrap_socket(listener.accept()[0], server_side=True) as peer, suppress(OSError):
            peer.recv(65_536)
            peer.sendall(b"HTTP/1.1 200 OK\r\n\r\n" + TABLE)
            if is_whole:
                peer.unwrap()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=answer, daemon=True).start()
        with nullcontext() if is_whole else pytest.raises(Unavailable, match="broke off"):
            assert fetch_file(LISTED, f"https://127.0.0.1:{allow(listener.getsockname()[1])}/") == TABLE


def test_an_address_with_a_password_is_described_by_its_host():
    Http().check(url := "https://me:pass]word@files.example.com/a.csv")
    assert describe(url) == "files.example.com"


def test_a_malformed_reply_does_not_log_the_address(caplog):
    with raw_server(b"HTTP/1.1 200 OK\r\nno colon\r\n\r\n" + TABLE) as url:
        fetch_file(LISTED, url)
    assert "secret-path" not in caplog.text


@pytest.mark.parametrize(
    ("response", "kind", "words"),
    [
        (Response(" <!DOCTYPE html><title>Sign in</title>"), RemoteError, "web page.*Publish to web"),
        (Response(status=401), RemoteError, "asks for a sign-in"),
        (Response(status=404), RemoteError, "still published"),
        (Response(TABLE, status=206), RemoteError, "HTTP 206"),
        (Response(status=503), Unavailable, "just now"),
    ],
)
def test_what_is_not_a_file_says_why(serve, response, kind, words):
    with pytest.raises(RemoteError, match=words) as raised:
        fetch_file(LISTED, serve(response))
    assert raised.type is kind


def test_a_table_that_is_labelled_as_a_page_is_still_a_table(serve):
    assert fetch_file(LISTED, serve(Response(TABLE, mimetype="text/html"))) == TABLE


@pytest.mark.parametrize(
    ("copied", "fetched"),
    [
        ("/d/1a_B-c/edit?gid=7#gid=7", "/d/1a_B-c/export?format=csv&gid=7"),
        ("/u/1/d/1a/edit?usp=sharing", "/d/1a/export?format=csv"),
        ("/d/e/2PACX-1v/pubhtml?gid=3&single=true", "/d/e/2PACX-1v/pub?single=true&output=csv&gid=3"),
        ("/d/e/2PACX-1v/pub?output=xlsx", "/d/e/2PACX-1v/pub?output=xlsx"),
    ],
)
def test_a_sheets_address_may_be_copied_from_the_browser(copied, fetched):
    site = "https://docs.google.com/spreadsheets"
    assert (file_address(site + copied), describe(site + copied)) == (site + fetched, "Google Sheet")


def test_a_message_is_posted_as_plain_text_behind_the_same_guard(serve):
    url = serve(Response("ok"))
    with pytest.raises(RemoteError, match="private address"):
        post_message(Http(), url, "Hello")
    post_message(LISTED, url, "<!channel> R&D")
    assert [request.json for request in serve.seen] == [{"text": "&lt;!channel&gt; R&amp;D"}]
    with pytest.raises(RemoteError, match="HTTP 307"):
        post_message(LISTED, serve(redirect(url, 307)), "Hello")
