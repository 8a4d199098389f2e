"""Runs the migrations on the connection that `app.store.schema` has opened and locked."""

from alembic import context
from sqlalchemy import TypeDecorator

from app.store.schema import all_tables


def render_plain_type(kind, item, _context):
    """A migration must not import the app's own column types, which may change after it is written."""
    return f"sa.{item.impl!r}" if kind == "type" and isinstance(item, TypeDecorator) else False


connection = context.config.attributes["connection"]
if connection.dialect.name == "sqlite":
    # A table is altered by copying and renaming it, and a view over it would stop the renaming.
    connection.exec_driver_sql("PRAGMA legacy_alter_table=ON")
context.configure(
    connection=connection,
    target_metadata=all_tables(),
    render_as_batch=True,
    render_item=render_plain_type,
)
context.run_migrations()
