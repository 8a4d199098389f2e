"""What release 2.0 kept of API answers and of connections' makers, after the upgrade."""

from datetime import datetime

from alembic import command
from sqlalchemy import create_engine, text

from app.store.schema import alembic_config

THEN = "'2026-03-02 10:00:00'"


def test_answers_are_kept_for_their_two_days_and_labels_lose_addresses_that_are_gone(tmp_path):
    engine = create_engine(f"sqlite:///{tmp_path}/released.sqlite3")
    with engine.connect() as database:
        command.upgrade(alembic_config(database), "0007")
        for statement in (
            f"INSERT INTO idempotency_keys VALUES ('key 1', 'first', 'hash', 201, x'00', {THEN})",
            f"INSERT INTO teams (id, name, created_at) VALUES (1, 'Acme', {THEN})",
            f"INSERT INTO users (email, password_hash, created_at) VALUES ('mia@example.com', '', {THEN})",
            "INSERT INTO connections (team_id, platform, label, grantor_id, is_pasted, can_apply, created_at)"
            f" VALUES (1, 'META', 'Meta, by gone@example.com', NULL, 0, 0, {THEN}), "
            f"(1, 'META', 'Meta, by earlier@example.com', 1, 0, 0, {THEN})",
        ):
            database.exec_driver_sql(statement)
        command.upgrade(alembic_config(database), "0008")
        labels = database.scalars(text("SELECT label FROM connections ORDER BY id")).all()
        expires_at = database.scalar(text("SELECT expires_at FROM idempotency_keys"))
    engine.dispose()
    assert labels == ["Meta, by A deleted account", "Meta, by mia@example.com"]
    assert datetime.fromisoformat(expires_at) == datetime(2026, 3, 4, 10)
