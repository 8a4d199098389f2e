"""The app under test, on SQLite, or on PostgreSQL where TEST_DATABASE_URL names a server."""

import os
import uuid
from contextlib import ExitStack, contextmanager

import pytest
from sqlalchemy import create_engine, make_url

from app.config import read_config
from app.factory import create_app
from app.store.database import db
from app.store.schema import all_tables, disconnect
from app.store.transient import TRANSIENT, transient_connection

POSTGRESQL = os.environ.get("TEST_DATABASE_URL")
ENCRYPTION_KEY = "a key that only the tests ever use"
needs_postgresql = pytest.mark.skipif(not POSTGRESQL, reason="needs PostgreSQL: set TEST_DATABASE_URL")


@contextmanager
def postgresql_database():
    """The URL of a new, empty database."""
    server = make_url(POSTGRESQL).set(drivername="postgresql+psycopg")
    name = f"test_{uuid.uuid4().hex}"
    engine = create_engine(server, isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
        try:
            yield server.set(database=name).render_as_string(hide_password=False)
        finally:
            connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")
    engine.dispose()


@contextmanager
def installation(folder):
    """The environment variables of a new installation."""
    with ExitStack() as stack:
        url = stack.enter_context(postgresql_database()) if POSTGRESQL else ""
        yield {
            "APPORTION_DATA": str(folder),
            "DATABASE_URL": url,
            "APPORTION_ENCRYPTION_KEY": ENCRYPTION_KEY,
            "APPORTION_SCHEDULES": "off",  # or a server would fetch whatever address a test has stored
        }


@pytest.fixture(scope="session")
def shared_environment(tmp_path_factory):
    with installation(tmp_path_factory.mktemp("data")) as environment:
        yield environment


@pytest.fixture(scope="session")
def shared_app(shared_environment):
    """One app for all tests, since routes and templates take far longer to compile than most tests run."""
    app = create_app(read_config(shared_environment))
    app.testing = True
    with app.app_context():
        all_tables().create_all(db.engine)
    yield app
    disconnect(app)


@pytest.fixture
def app(shared_app):
    """The app on an empty database, inside an application context. Changes to `app.config` are undone."""
    config = dict(shared_app.config)
    with shared_app.app_context():
        for table in reversed(all_tables().sorted_tables):
            if table.name != "secrets":
                db.session.execute(table.delete())
        db.session.commit()
        with transient_connection() as connection:
            for table in TRANSIENT.tables.values():
                connection.execute(table.delete())
        yield shared_app
    shared_app.config.clear()
    shared_app.config.update(config)


@pytest.fixture
def configure(app):
    """Changes the operator's settings for one test, as in `configure(APPORTION_LIMIT_LAB="2")`."""
    return lambda **variables: app.config.update(APPORTION=read_config(variables))


@pytest.fixture
def environment(tmp_path):
    """The environment variables of an installation that has never been started."""
    with installation(tmp_path / "data") as variables:
        yield variables


@pytest.fixture
def make_app(environment):
    """Makes apps on `environment`, with any further variables, for tests of settings and start-up."""
    with ExitStack() as stack:

        def make(hosted=False, **variables):
            app = create_app(read_config(environment | variables, hosted=hosted))
            stack.callback(disconnect, app)
            return app

        yield make
