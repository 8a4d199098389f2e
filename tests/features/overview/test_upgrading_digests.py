"""The digests that release 2.0 kept in two tables."""

from alembic import command
from sqlalchemy import create_engine, text

from app.store.schema import alembic_config

THEN = "'2026-03-02 10:00:00'"


def test_digests_by_mail_and_to_webhooks_go_on_after_the_upgrade(tmp_path):
    engine = create_engine(f"sqlite:///{tmp_path}/released.sqlite3")
    with engine.connect() as database:
        command.upgrade(alembic_config(database), "0007")
        for statement in (
            f"INSERT INTO teams (id, name, created_at) VALUES (7, 'Acme', {THEN})",
            f"INSERT INTO users (email, password_hash, created_at) VALUES ('mia@example.com', '', {THEN})",
            f"INSERT INTO mail_digests VALUES (1, 1, 'Asia/Tokyo', {THEN}, 'Refused')",
            f"INSERT INTO webhook_digests VALUES (1, 7, 1, 'chat.example', 'sealed', 'UTC', {THEN}, '')",
        ):
            database.exec_driver_sql(statement)
        command.upgrade(alembic_config(database), "head")
        columns = "user_id, team_id, grantor_id, label, address, time_zone, problem"
        digests = database.execute(text(f"SELECT {columns} FROM digests ORDER BY id")).all()
    engine.dispose()
    assert digests == [
        (1, None, None, None, None, "Asia/Tokyo", "Refused"),
        (None, 7, 1, "chat.example", "sealed", "UTC", ""),
    ]
