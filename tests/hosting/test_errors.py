import html
import re
from contextlib import contextmanager

import pytest
from sqlalchemy import create_engine, text
from werkzeug.datastructures import MultiDict

from app.records.errors import Conflict, Refusal
from app.store.database import db
from app.store.teams import Membership, Role, Team, find_user, memberships_of
from tests.clients import PASSWORD, sign_in
from tests.databases import POSTGRESQL, needs_postgresql
from tests.servers import free_port

OUR_PAGE = {"Origin": "http://localhost"}
TYPED = 'Ann & "Bo" <3'


def kept_fields(page):
    form = page.text.partition("What you entered is kept")[2]
    return MultiDict(map(html.unescape, pair) for pair in re.findall(r'name="(.*?)" value="(.*?)"', form))


def team_names(client):
    return [membership.team.name for membership in memberships_of(client.user.id)]


@pytest.fixture
def failing(app, monkeypatch):
    """Makes the view of /teams do something else."""
    app.testing = False
    return lambda view: monkeypatch.setitem(app.view_functions, "teams.index", view)


def raising(error):
    def view():
        raise error

    return view


@contextmanager
def database_down():
    """Points the app at a port of this computer on which nothing listens."""
    real = db.engines[None]
    db.engines[None] = create_engine(f"postgresql+psycopg://127.0.0.1:{free_port()}/gone")
    try:
        yield
    finally:
        db.engines[None] = real


@pytest.mark.parametrize(("error", "status"), [(Refusal("No <b>."), 400), (Conflict("No <b>."), 409)])
def test_a_refusal_that_escapes_a_view_is_shown(owner, failing, error, status):
    failing(raising(error))
    page = owner.get("/teams")
    assert page.status_code == status and "No &lt;b&gt;." in page.text


@pytest.mark.parametrize("error", [KeyError("private detail"), OSError("private detail")])
def test_a_fault_shows_its_request_id_and_keeps_the_form_but_tells_nothing(owner, failing, error):
    failing(raising(error))
    page = owner.post("/teams", data={"name": TYPED}, headers=OUR_PAGE)
    assert page.status_code == 500 and "private detail" not in page.text
    assert f"quote {page.headers['X-Request-ID']}" in page.text and kept_fields(page)["name"] == TYPED


def test_an_expired_form_can_be_sent_again_as_it_was_typed(owner):
    owner.sends_csrf_token = False
    page = owner.post("/teams", data={"name": TYPED, "csrf_token": "old"}, headers=OUR_PAGE)
    assert page.status_code == 400 and team_names(owner) == ["Acme"]
    owner.post("/teams", data=kept_fields(page))
    assert team_names(owner) == ["Acme", TYPED]


def test_a_form_outlives_being_signed_out(owner):
    owner.post("/logout")
    page = owner.post("/teams", data={"name": TYPED}, headers=OUR_PAGE)
    assert page.status_code == 401 and "Sign in, in a new tab" in page.text
    sign_in(owner, "owner@example.com")
    owner.sends_csrf_token = False
    owner.post("/teams", data=kept_fields(page))
    assert team_names(owner) == ["Acme", TYPED]


@pytest.mark.parametrize(
    "headers", [{}, {"Origin": "null"}, {"Origin": "https://example.org"}, {"Origin": "http://["}]
)
def test_another_sites_form_is_not_offered_for_sending_again(owner, headers):
    owner.sends_csrf_token = False
    assert not kept_fields(owner.post("/teams", data={"name": TYPED}, headers=headers))


def test_a_password_is_never_written_into_a_page(anonymous):
    anonymous.sends_csrf_token = False
    assert PASSWORD not in sign_in(anonymous, "mia@example.com", headers=OUR_PAGE).text


def test_a_write_that_loses_a_race_with_a_deletion_is_not_found(owner, failing):
    def join_a_deleted_team():
        db.session.add(Membership(team_id=999_999, user_id=user_id, role=Role.VIEWER))
        db.session.commit()

    user_id = owner.user.id
    failing(join_a_deleted_team)
    assert owner.post("/teams").status_code == 404


def test_while_the_database_is_down_pages_say_so_and_keep_the_form(owner):
    with database_down():
        health, missing = owner.get("/health"), owner.get("/no-such-page")
        page = owner.post("/teams", data={"name": TYPED}, headers=OUR_PAGE)
    assert (health.status_code, missing.status_code, page.status_code) == (503, 404, 503)
    assert "The database is not answering" in page.text and kept_fields(page)["name"] == TYPED
    assert owner.get("/health").json == {"status": "ok"}


@pytest.mark.skipif(bool(POSTGRESQL), reason="SQLite can be told that its disk is full; PostgreSQL cannot")
def test_a_full_disk_is_named_and_leaves_the_database_whole(owner, failing):
    def fill_up():
        db.session.execute(text("PRAGMA max_page_count=1"))
        db.session.connection().detach()
        db.session.add_all([Team(name="x" * 100_000) for _ in range(1000)])
        db.session.commit()

    failing(fill_up)
    page = owner.post("/teams")
    assert page.status_code == 507 and "disk is full" in page.text
    assert db.session.scalar(text("PRAGMA integrity_check")) == "ok" and db.session.query(Team).count() == 1


@needs_postgresql
def test_text_that_postgresql_cannot_store_is_refused_clearly(owner, failing):
    failing(lambda: find_user("a\0b"))
    page = owner.get("/teams")
    assert page.status_code == 400 and "cannot be stored" in page.text


@needs_postgresql
def test_the_app_carries_on_after_postgresql_drops_its_connections(owner):
    owner.get("/teams")
    others = "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
    assert db.session.execute(text(f"SELECT pg_terminate_backend(pid, 5000) {others}")).all()
    assert [owner.get("/teams").status_code for _ in range(3)] == [200] * 3


@needs_postgresql
def test_an_answer_that_is_ready_survives_the_loss_of_its_connection(app, anonymous, monkeypatch):
    def lose_the_connection():
        own = db.session.scalar(text("SELECT pg_backend_pid()"))
        with db.engine.connect() as other:
            other.execute(text(f"SELECT pg_terminate_backend({own}, 5000)"))
        return "done"

    monkeypatch.setitem(app.view_functions, "health.check", lose_the_connection)
    assert anonymous.get("/health").text == "done"
