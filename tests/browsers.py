"""Chromium, pointed at `server`."""

import shutil

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
ONLY_LOOPBACK = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"
WAIT_MILLISECONDS = 30_000


def assert_accessible(page):
    results = Axe().run(page)
    assert results.violations_count == 0, f"{page.url}\n{results.generate_report()}"


def sign_in_as(page, client):
    """Gives the browser the session of `owner`, `editor` or another client."""
    cookie = client.get_cookie("session")
    page.context.add_cookies(
        [{"name": cookie.key, "value": cookie.value, "domain": "127.0.0.1", "path": "/"}]
    )


@pytest.fixture(scope="session")
def chromium():
    if not CHROMIUM:
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-quic", ONLY_LOOPBACK])
        yield browser
        browser.close()


@pytest.fixture
def page(chromium, server):
    """A tab in which `page.goto("/")` opens the server. The test fails if the console shows an error."""
    context = chromium.new_context(base_url=server, locale="en-GB", reduced_motion="reduce")
    context.set_default_timeout(WAIT_MILLISECONDS)
    page, errors = context.new_page(), []

    def note(message):
        # Chromium also logs the status of a page that refuses a form, which is no fault.
        refused = "responded with a status of 4" in message.text and message.location["url"] == page.url
        if message.type == "error" and not refused:
            errors.append(f"{message.text} ({message.location['url']})")

    page.on("console", note)
    page.on("pageerror", lambda error: errors.append(str(error)))
    yield page
    context.close()
    assert errors == []
