"""Who commits, and who waits."""

import sqlite3
import threading
from contextlib import closing, suppress

import pytest
from sqlalchemy import select

from app.store.database import QueuingConnection, after_commit, db, transaction
from app.store.teams import Team


def committed():
    with db.engine.connect() as other:
        return sorted(other.scalars(select(Team.name)))


def add(name, fails=False):
    with transaction():
        db.session.add(Team(name=name))
        db.session.flush()
        if fails:
            raise ValueError


def test_an_inner_transaction_commits_with_the_outer_one(app):
    with transaction():
        add("A")
        add("B")
        assert committed() == []
    assert committed() == ["A", "B"]


def test_an_outer_failure_takes_back_the_inner_work(app):
    with suppress(ValueError), transaction():
        add("A")
        raise ValueError
    add("B")
    assert committed() == ["B"]


@pytest.mark.parametrize("names", ["AxB", "xAB", "ABx"])
def test_an_inner_failure_takes_back_only_its_own_work(app, names):
    with transaction():
        for name in names:
            with suppress(ValueError):
                add(name, fails=name == "x")
    assert committed() == ["A", "B"]


def test_actions_wait_for_the_commit_and_are_dropped_with_a_failure(app):
    seen = []
    with transaction():
        add("A")
        after_commit(lambda: seen.append(committed()))
        with suppress(ValueError), transaction():
            after_commit(lambda: seen.append("dropped"))
            raise ValueError
    assert seen == [["A"]]


@pytest.fixture
def connect(tmp_path):
    """With no patience of SQLite's own, so that only the queue can keep a writer waiting."""

    def connect():
        return closing(sqlite3.connect(tmp_path / "db", timeout=0, factory=QueuingConnection))

    with connect() as connection:
        connection.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=OFF; CREATE TABLE t (n)")
    return connect


def test_writers_to_sqlite_queue_and_none_is_turned_away(connect):
    def write():
        with connect() as connection:
            for number in range(30):
                connection.cursor().execute("INSERT INTO t VALUES (?)", [number])
                connection.commit()

    with connect() as connection:
        connection.cursor().execute("SELECT * FROM t").fetchall()
        writers = [threading.Thread(target=write) for _ in range(6)]
        for writer in writers:
            writer.start()
        for writer in writers:
            writer.join()
        assert connection.cursor().execute("SELECT count(*) FROM t").fetchone() == (180,)


def test_a_reader_does_not_queue_and_a_thread_cannot_wait_for_itself(connect):
    with connect() as first, connect() as second:
        first.cursor().execute("INSERT INTO t VALUES (1)")
        assert second.cursor().execute("SELECT * FROM t").fetchall() == []
        with pytest.raises(sqlite3.OperationalError, match="same thread"):
            second.cursor().execute("INSERT INTO t VALUES (2)")
