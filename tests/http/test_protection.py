import re
import zlib

import pytest
from flask import url_for

from app.config import resource_folder
from tests.clients import PASSWORD, Client

BEHIND_TLS = {"X-Forwarded-Proto": "https", "X-Forwarded-For": "203.0.113.7"}


def visit(app, path="/login", host="localhost", headers=None):
    return app.test_client().get(path, base_url=f"http://{host}", headers=headers)


@pytest.mark.parametrize("path", ["/", "/login", "/no-such-page"])
def test_every_page_forbids_outside_and_inline_code_framing_and_caching(anonymous, path):
    headers = anonymous.get(path).headers
    policy = headers["Content-Security-Policy"]
    assert "default-src 'self'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
    assert (headers["Cache-Control"], headers["Referrer-Policy"]) == ("no-store", "same-origin")
    assert headers["X-Content-Type-Options"] == "nosniff"


def test_on_loopback_the_cookie_works_over_http_and_proxy_headers_are_ignored(app):
    headers = visit(app, headers=BEHIND_TLS).headers
    assert re.fullmatch(r"session=\S+; HttpOnly; Path=/; SameSite=Lax", headers["Set-Cookie"])
    assert "Strict-Transport-Security" not in headers


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:8000", 200), ("127.0.0.1", 200), ("[::1]:8000", 200), ("example.org", 400), ("a_b", 400)],
)
def test_on_loopback_only_loopback_names_are_answered(app, host, status):
    assert visit(app, host=host).status_code == status


@pytest.mark.parametrize("settings", [{"hosted": True}, {"APPORTION_URL": "https://plans.example.com"}])
def test_behind_a_tls_proxy_all_is_over_https(make_app, settings):
    app = make_app(**settings)
    headers = visit(app, host="plans.example.com", headers=BEHIND_TLS).headers
    assert re.fullmatch(r"__Host-session=\S+; Secure; HttpOnly; Path=/; SameSite=Lax", headers["Set-Cookie"])
    assert headers["Strict-Transport-Security"] == "max-age=31536000"
    plain = {"X-Forwarded-Proto": "http"}
    assert (
        visit(app, "/login?a=1", "plans.example.com", plain).location == "https://plans.example.com/login?a=1"
    )
    assert visit(app, "/health", "unlisted.example", plain).json == {"status": "ok"}


def test_an_https_address_secures_the_cookie_even_if_the_proxy_says_nothing(app, configure):
    configure(APPORTION_URL="https://plans.example.com")
    headers = visit(app, host="plans.example.com").headers
    assert "; Secure;" in headers["Set-Cookie"] and "Strict-Transport-Security" in headers


def test_once_the_public_address_is_set_no_other_name_is_answered(app, configure):
    configure(APPORTION_URL="http://plans.example.com:8000")
    assert visit(app, host="Plans.example.com:8000").status_code == 200
    assert "APPORTION_URL" in visit(app, host="example.org").text


def test_signing_up_works_behind_a_tls_proxy(make_app):
    client, base_url = make_app(hosted=True).test_client(), "http://plans.example.com"
    options = {
        "base_url": base_url,
        "headers": BEHIND_TLS | {"Referer": "https://plans.example.com/register"},
    }
    token = re.search(r'name="csrf_token" value="(.*?)"', client.get("/register", **options).text)[1]
    form = {"email": "mia@example.com", "password": PASSWORD, "csrf_token": token}
    assert client.post("/register", data=form, **options).location == "/campaigns"
    assert client.get("/account", **options).status_code == 200


@pytest.mark.parametrize("path", ["/login", "/register", "/reset", "/logout"])
def test_the_public_account_forms_need_a_csrf_token(anonymous, path):
    anonymous.sends_csrf_token = False
    assert "This form had expired" in anonymous.post(path).text


def test_one_sessions_csrf_token_is_no_good_in_another(owner, outsider):
    owner.csrf_token()
    owner.sends_csrf_token = False
    assert owner.post("/teams", data={"name": "New", "csrf_token": outsider.csrf_token()}).status_code == 400


def test_every_posted_form_in_the_templates_carries_the_token():
    form = re.compile(r'<form[^>]*method="post".*?</form>', re.DOTALL)
    templates = sorted(resource_folder("templates").rglob("*.html"))
    found = [each for template in templates for each in form.findall(template.read_text())]
    assert found and [each for each in found if "csrf()" not in each] == []


def test_an_id_too_long_for_the_database_is_not_found(owner):
    assert owner.get(f"/campaigns/{10**30}").status_code == 404


def test_static_files_are_compressed_and_kept_for_a_year(app):
    with app.test_request_context():
        address = url_for("static", filename="app.css")
    with Client(app).get(address, headers={"Accept-Encoding": "gzip, deflate"}) as response:
        assert zlib.decompress(response.data) == (resource_folder("static") / "app.css").read_bytes()
        assert response.cache_control.max_age == 365 * 24 * 3600 and "Set-Cookie" not in response.headers
