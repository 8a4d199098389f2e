"""Many rows at once, straight through the driver. SQLAlchemy's rows take five times as long."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
from sqlalchemy import Select, Table

from app.records.arrays import Ints
from app.store.database import db
from app.store.result_tables import MISSING

ROWS_AT_ONCE = 20_000  # bounds the memory that Python's integers take


def fetch_integers(query: Select[Any]) -> Ints:
    """rows × columns, from a query that gives no NULL."""
    with db.session.connection().execute(query) as result:
        rows = iter(result.cursor.fetchone, None)
        flat = np.fromiter(chain.from_iterable(rows), np.int64)
    return flat.reshape(-1, len(query.selected_columns))


def execute_many(statement: str, rows: Sequence[tuple[object, ...]]) -> None:
    """The statement has a `?` for each of a row's values."""
    connection = db.session.connection()
    if rows:
        marked = statement if connection.dialect.name == "sqlite" else statement.replace("?", "%s")
        connection.exec_driver_sql(marked, list(rows))


def insert_integers(table: Table, columns: Sequence[str], rows: Ints) -> None:
    """MISSING is stored as NULL."""
    target = f"{table.name} ({', '.join(columns)})"
    connection = db.session.connection()
    for start in range(0, len(rows), ROWS_AT_ONCE):
        part = rows[start : start + ROWS_AT_ONCE]
        if connection.dialect.name == "sqlite":
            marks = ", ".join([f"nullif(?, {MISSING})"] * len(columns))
            connection.exec_driver_sql(
                f"INSERT INTO {target} VALUES ({marks})", list(map(tuple, part.tolist()))
            )
        else:
            values = ", ".join(f"nullif({name}, {MISSING})" for name in columns)
            arrays = ", ".join(["%s::bigint[]"] * len(columns))
            connection.exec_driver_sql(
                f"INSERT INTO {target} SELECT {values} FROM unnest({arrays}) AS new ({', '.join(columns)})",
                tuple("{" + ",".join(map(str, column)) + "}" for column in part.T.tolist()),
            )
