"""PostgreSQL as small hosted plans offer it: few connections, perhaps behind a pooler."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import text

from app.config import read_config
from app.records.errors import Refusal
from app.store.database import db
from app.store.transient import recall
from tests.databases import needs_postgresql

# The server's own workers, such as autovacuum, come and go in this view too.
OURS = text(
    "SELECT count(*) FROM pg_stat_activity "
    "WHERE datname = current_database() AND backend_type = 'client backend'"
)


def test_the_connections_are_divided_among_the_processes():
    assert read_config({}).connections_per_process * 3 == 15
    assert read_config({"APPORTION_DATABASE_CONNECTIONS": "8"}).connections_per_process == 2
    with pytest.raises(Refusal, match="at least 10"):
        read_config({"APPORTION_DATABASE_CONNECTIONS": "8", "WEB_CONCURRENCY": "4"})


@needs_postgresql
def test_many_threads_wait_for_a_process_s_few_connections(make_app):
    app = make_app(APPORTION_DATABASE_CONNECTIONS="9")

    def work(_):
        with app.app_context():
            db.session.execute(text("SELECT pg_sleep(0.02)"))
            recall("anything")
            return db.session.scalar(OURS)

    with ThreadPoolExecutor(20) as threads:
        assert max(threads.map(work, range(40))) == 3


@needs_postgresql
def test_no_statement_is_prepared_since_a_pooler_would_lose_it(app):
    for _ in range(20):
        db.session.execute(text("SELECT 1"))
    assert db.session.scalar(text("SELECT count(*) FROM pg_prepared_statements")) == 0
