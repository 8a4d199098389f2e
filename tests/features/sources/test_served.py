"""With real processes: `apportion serve` and its job worker, `apportion sync`, and Chromium."""

import os
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import pytest

from app.features.sources.service.automatic import allow_auto_apply
from app.features.sources.service.sources import add_address
from app.store.database import db
from app.store.plans import latest_plan
from tests.browsers import assert_accessible, sign_in_as
from tests.campaigns import AUTHOR
from tests.connectors.fakes import world as fake
from tests.features.sources.connected import SECRETS, lock, operators_settings, owner_of, sync
from tests.servers import CHECKOUT, serving


@pytest.fixture
def settings(shared_environment, platforms):
    return shared_environment | operators_settings(platforms)


@pytest.fixture
def server(app, settings, tmp_path):
    with serving(settings, tmp_path / "log") as address:
        yield address


def run_sync(settings):
    db.session.commit()
    command = [sys.executable, "-m", "app", "sync"]
    return subprocess.run(command, cwd=CHECKOUT, env=os.environ | settings, capture_output=True, text=True)


def test_the_command_pulls_every_source_and_fails_if_one_does(shop, connect, sheet, settings, world):
    connect()
    add_address(shop, AUTHOR, owner_of(shop), sheet.url, "Sheet")
    unlisted = run_sync(settings | {"APPORTION_PRIVATE_SOURCES": ""})
    assert (unlisted.returncode, sheet.requests) == (1, [])
    assert "Bike shop / Sheet: FAILED. 127.0.0.1 is a private address" in unlisted.stderr
    assert "56 new results" in unlisted.stdout
    listed = run_sync(settings)
    assert (listed.returncode, len(sheet.requests)) == (0, 1), listed.stderr
    assert listed.stdout.endswith("2 of 2 sources pulled.\n")


def test_the_command_fails_if_the_budgets_that_it_sets_stop_halfway(shop, owner, connect, settings, world):
    sync(connect(can_apply=True))
    lock(shop, reviews=130, winter=90, carousel=80)
    allow_auto_apply(shop, owner.user, Decimal(1), Decimal(300))
    world.on("write", "refused", skip=1)
    run = run_sync(settings)
    assert (run.returncode, world.writes) == (1, [("Carousel", 80)])
    assert "Bike shop / Budgets: FAILED. Winter sale: Meta refused" in run.stderr


def test_from_a_pasted_token_to_budgets_set_and_put_back(page, shop, owner, world, settings, tmp_path):
    def press(name, role="button"):
        assert_accessible(page)
        page.get_by_role(role, name=name).first.click()

    sign_in_as(page, owner)
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(f"/campaigns/{shop.id}/sources")
    press("Meta", "link")
    page.get_by_text("Paste a token").click()
    page.get_by_label("Access token").fill(fake.TOKEN)
    press("Connect")
    press("Add and sync")
    page.get_by_text("56 new results").wait_for()
    press("Allow it to change budgets")
    lock(shop, reviews=130, winter=90, carousel=80)
    press("Review and apply", "link")
    page.get_by_label("Carousel").uncheck()
    page.get_by_text("The daily total rises by €20.00.").wait_for()
    press("Apply these changes")
    page.get_by_role("heading", name="2 budgets set").wait_for()
    assert world.amounts == {"Reviews": 130, "Winter sale": 90, "Carousel": 100}
    press("Put the earlier budgets back")
    page.get_by_role("heading", name="2 budgets put back").wait_for()
    db.session.rollback()
    assert (set(world.amounts.values()), latest_plan(shop).applied_at) == ({100}, None)
    for path in (f"/campaigns/{shop.id}/apply/automatic", f"/teams/{shop.team_id}/connections", "/digest"):
        page.goto(path)
        assert_accessible(page)

    files = [tmp_path / "log", *filter(Path.is_file, Path(settings["APPORTION_DATA"]).glob("jobs.*"))]
    assert [secret for secret in SECRETS for file in files if secret.encode() in file.read_bytes()] == []
