"""Connects an application to its database."""

import secrets
from contextlib import suppress

from flask import Flask
from sqlalchemy import String, Text
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Mapped, mapped_column

from app.config import Config
from app.records.errors import Refusal
from app.store.database import Model, db, dialect_insert, engine_options, transaction
from app.store.faults import DATABASE_FAULTS
from app.store.schema import all_tables, migrate
from app.store.transient import BIND, transient_bind


def open_database(app: Flask, config: Config) -> None:
    """Migrates the database, and gives the app the key that signs its cookies."""
    url = config.database_url
    app.config.update(
        SQLALCHEMY_DATABASE_URI=url,
        SQLALCHEMY_ENGINE_OPTIONS=engine_options(url, config.connections_per_process - 1),
        SQLALCHEMY_BINDS={BIND: transient_bind(url)},
    )
    all_tables()
    db.init_app(app)
    app.teardown_appcontext(_close_session)  # runs before Flask-SQLAlchemy's own
    try:
        with app.app_context():
            migrate(db.engine, db.engines[BIND])
            with transaction():
                app.secret_key = stored_secret("cookies")
    except (DBAPIError, OSError) as error:
        raise Refusal(f"The database cannot be opened: {getattr(error, 'orig', error)}") from error


def _close_session(_error: BaseException | None) -> None:
    """A connection that has died must not spoil an answer that is ready."""
    with suppress(*DATABASE_FAULTS):
        db.session.close()


def disconnect(app: Flask) -> None:
    """Closes the pooled connections, which must not be shared with a forked worker."""
    with app.app_context():
        for engine in db.engines.values():
            engine.dispose()


class Secret(Model):
    __tablename__ = "secrets"

    name: Mapped[str] = mapped_column(String(32), primary_key=True)
    value: Mapped[str] = mapped_column(Text)


def stored_secret(name: str) -> str:
    """The secret of that name, made on first use. Of several instances that start at once, the first wins."""
    if db.session.get(Secret, name) is None:
        new = dialect_insert(Secret).values(name=name, value=secrets.token_urlsafe(32))
        db.session.execute(new.on_conflict_do_nothing())
    return db.session.get_one(Secret, name).value
