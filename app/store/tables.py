"""Tables whose rows are frozen records in a field of `Results`, such as a campaign's own outcomes.

Declaring one with `record_table` is all that it takes. It is then loaded with the results, saved as a
difference, undone row by row, and carried by the team's download.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from operator import attrgetter
from typing import Any

import msgspec
from sqlalchemy import Column, ForeignKey, PrimaryKeyConstraint, Table, bindparam, delete, select

from app.records.changes import RowPairs
from app.store.database import Model, db, dialect_insert

Pairs = list[tuple[Any, Any]]  # records before and after; None for one that was added or dropped


def campaign_column(*, primary_key: bool = False) -> Column[int]:
    key = ForeignKey("campaigns.id", ondelete="CASCADE")
    return Column("campaign_id", key, nullable=False, primary_key=primary_key)


@dataclass(frozen=True)
class RecordTable:
    table: Table
    record: type
    key: tuple[str, ...]

    def load(self, campaign_id: int) -> tuple[Any, ...]:
        """Returns the records in the order of their keys."""
        query = select(*self.table.c[*(each.name for each in fields(self.record))])
        rows = db.session.execute(query.filter_by(campaign_id=campaign_id).order_by(*self.table.c[self.key]))
        return tuple(self.record(*row) for row in rows)

    def difference(self, before: Sequence[Any], after: Sequence[Any]) -> Pairs:
        if before is after:
            return []
        old, new = self._by_key(before), self._by_key(after)
        return [(old.get(key), new.get(key)) for key in old | new if old.get(key) != new.get(key)]

    def write(self, campaign_id: int, pairs: Pairs) -> None:
        def rows(records: Iterable[Any], names: Iterable[str]) -> list[dict[str, Any]]:
            return [{name: getattr(record, name) for name in names} for record in records]

        table, names = self.table, self.table.c.keys()[1:]
        if gone := rows((old for old, new in pairs if new is None), self.key):
            key = {name: bindparam(name) for name in self.key}
            db.session.execute(delete(table).filter_by(campaign_id=campaign_id, **key), gone)
        if written := rows((new for _, new in pairs if new is not None), names):
            insert = dialect_insert(table).values(campaign_id=campaign_id)
            updates = {name: insert.excluded[name] for name in names}
            db.session.execute(insert.on_conflict_do_update(table.primary_key, set_=updates), written)

    def decoded(self, journal: RowPairs) -> Pairs:
        """The pairs that a change's `revisions` hold as plain JSON."""
        return [tuple(row and msgspec.convert(row, self.record) for row in pair) for pair in journal]  # type: ignore[misc]

    def reverted(self, current: Sequence[Any], journal: RowPairs) -> tuple[Any, ...] | None:
        """The records as they were before the journal's change. None if a later one has altered them."""
        records = self._by_key(current)
        for before, after in self.decoded(journal):
            key = attrgetter(*self.key)(before or after)
            if records.pop(key, after) != after:
                return None
            if before:
                records[key] = before
        return tuple(records[key] for key in sorted(records))

    def _by_key(self, records: Sequence[Any]) -> dict[Any, Any]:
        return dict(zip(map(attrgetter(*self.key), records), records, strict=True))


RECORD_TABLES: dict[str, RecordTable] = {}  # by the field of `Results`


def record_table(name: str, record: type, *columns: Any, key: tuple[str, ...]) -> Table:
    """Declares the table of `Results.<name>`. Each column is a field or a property of the record.

    A download renumbers a column that is named `ad_id`, and leaves out one that is named `source_id`.
    """
    primary_key = PrimaryKeyConstraint("campaign_id", *key)
    table = Table(name, Model.metadata, campaign_column(), *columns, primary_key)
    RECORD_TABLES[name] = RecordTable(table, record, key)
    return table
