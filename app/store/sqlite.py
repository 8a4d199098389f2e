"""A connection to SQLite that queues for its turn to write, in every thread and process.

A turn is a file lock, held from a transaction's first write until its commit returns. That mends two faults:

- SQLite's own waiting is a poll that slows down, so under load the writer that has waited longest is the
  least likely to go next. The kernel wakes the next in line at once.
- Before 3.51.3, a checkpoint that starts while another connection commits can corrupt the file ("The
  WAL-Reset Bug", sqlite.org/wal.html). A checkpoint runs inside a commit, and so inside a turn. The only
  other is made by the last connection as it closes, when there is nobody to race with.
"""

import fcntl
import os
import re
import sqlite3
import threading
from pathlib import Path
from typing import Any

_WRITES = re.compile(
    r"\s*(WITH\b.*\b)?(INSERT|UPDATE|DELETE|REPLACE|CREATE|DROP|ALTER|VACUUM|BEGIN\s+(IMMEDIATE|EXCLUSIVE))\b",
    re.IGNORECASE | re.DOTALL,
)
_writers: dict[str, int] = {}  # for each lock file, the thread of this process whose turn it is


class QueuingConnection(sqlite3.Connection):
    def __init__(self, database: str, *arguments: Any, **options: Any) -> None:
        super().__init__(database, *arguments, **options)
        self._lock_file = f"{database}-turn"
        self._turn: int | None = None  # the open lock file
        self._subject: tuple[int, int] | None = None  # and its own open lock file

    def cursor(self) -> sqlite3.Cursor:  # type: ignore[override]
        return super().cursor(_QueuingCursor)

    def commit(self) -> None:
        super().commit()  # if it fails, a rollback follows
        self._end_turn()

    def rollback(self) -> None:
        try:
            super().rollback()
        finally:
            self._end_turn()

    def close(self) -> None:
        try:
            super().close()
        finally:
            self._end_turn()

    def wait_for_turn(self, statement: str) -> None:
        if self._turn is not None or not _WRITES.match(statement):
            return
        if _writers.get(self._lock_file) == threading.get_ident():
            raise sqlite3.OperationalError("database is locked by another connection of the same thread")
        self._turn = _locked(self._lock_file)
        _writers[self._lock_file] = threading.get_ident()

    def wait_for_subject(self, subject: int) -> None:
        """Holds one subject at a time, and waits for none while it is writing: either could deadlock."""
        if self._turn is None and not (self._subject and self._subject[0] == subject):
            self._end_turn()
            folder = Path(f"{self._lock_file}s")
            folder.mkdir(mode=0o700, exist_ok=True)
            self._subject = subject, _locked(str(folder / str(subject)))

    def _end_turn(self) -> None:
        if self._turn is not None:
            _writers.pop(self._lock_file, None)
            os.close(self._turn)
        if self._subject:
            os.close(self._subject[1])
        self._turn = self._subject = None


def _locked(path: str) -> int:
    file = os.open(path, os.O_RDONLY | os.O_CREAT, 0o600)
    try:
        fcntl.flock(file, fcntl.LOCK_EX)
    except BaseException:
        os.close(file)
        raise
    return file


class _QueuingCursor(sqlite3.Cursor):
    connection: QueuingConnection

    def execute(self, statement: str, parameters: Any = (), /) -> "_QueuingCursor":
        self.connection.wait_for_turn(statement)
        return super().execute(statement, parameters)

    def executemany(self, statement: str, rows: Any, /) -> "_QueuingCursor":
        self.connection.wait_for_turn(statement)
        return super().executemany(statement, rows)
