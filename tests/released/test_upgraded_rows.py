"""Rows of release 2.0 that the migrations rewrite, and that its samples do not have."""

from datetime import datetime

import pytest
from alembic import command
from sqlalchemy import create_engine, text

from app.store.schema import alembic_config

THEN = "'2026-03-02 10:00:00'"


@pytest.fixture
def database(tmp_path):
    """A database of release 2.0, with team 7 and user 1."""
    engine = create_engine(f"sqlite:///{tmp_path}/released.sqlite3")
    with engine.connect() as database:
        command.upgrade(alembic_config(database), "0007")
        for statement in (
            f"INSERT INTO teams (id, name, created_at) VALUES (7, 'Acme', {THEN})",
            f"INSERT INTO users (email, password_hash, created_at) VALUES ('mia@example.com', '', {THEN})",
        ):
            database.exec_driver_sql(statement)
        yield database
    engine.dispose()


def test_answers_are_kept_for_their_two_days_and_labels_lose_addresses_that_are_gone(database):
    for statement in (
        f"INSERT INTO idempotency_keys VALUES ('key 1', 'first', 'hash', 201, x'00', {THEN})",
        "INSERT INTO connections (team_id, platform, label, grantor_id, is_pasted, can_apply, created_at)"
        f" VALUES (7, 'META', 'Meta, by gone@example.com', NULL, 0, 0, {THEN}), "
        f"(7, 'META', 'Meta, by earlier@example.com', 1, 0, 0, {THEN})",
    ):
        database.exec_driver_sql(statement)
    command.upgrade(alembic_config(database), "0008")
    labels = database.scalars(text("SELECT label FROM connections ORDER BY id")).all()
    expires_at = database.scalar(text("SELECT expires_at FROM idempotency_keys"))
    assert labels == ["Meta, by A deleted account", "Meta, by mia@example.com"]
    assert datetime.fromisoformat(expires_at) == datetime(2026, 3, 4, 10)


def test_digests_by_mail_and_to_webhooks_go_on_after_the_upgrade(database):
    for statement in (
        f"INSERT INTO mail_digests VALUES (1, 1, 'Asia/Tokyo', {THEN}, 'Refused')",
        f"INSERT INTO webhook_digests VALUES (1, 7, 1, 'chat.example', 'sealed', 'UTC', {THEN}, '')",
    ):
        database.exec_driver_sql(statement)
    command.upgrade(alembic_config(database), "head")
    columns = "user_id, team_id, grantor_id, label, address, time_zone, problem"
    digests = database.execute(text(f"SELECT {columns} FROM digests ORDER BY id")).all()
    assert digests == [
        (1, None, None, None, None, "Asia/Tokyo", "Refused"),
        (None, 7, 1, "chat.example", "sealed", "UTC", ""),
    ]
