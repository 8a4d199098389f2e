"""A throw-away installation in this process, with a signed-in user and a count of its queries."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from flask import Flask
from flask.testing import FlaskClient
from sqlalchemy import Engine, event

from app.config import RATE_LIMITS, read_config
from app.factory import create_app
from app.features.campaigns.service import creating
from app.planner.settings import suggest_settings
from app.records.results import Results
from benchmarks.measure import duration, median_seconds, peak_megabytes, print_table

EMAIL = "benchmark@example.com"
TEAM_ID = 1
# Still counted, as that is part of each request's cost, but never reached.
HIGH_LIMITS = {f"APPORTION_LIMIT_{name.upper().replace('-', '_')}": "1000000" for name in RATE_LIMITS}


@dataclass(frozen=True)
class Installation:
    app: Flask
    user: FlaskClient

    def request(self, method: str, path: str, status: int = 200, **options: Any) -> bytes:
        response = self.user.open(path, method=method, **options)
        if response.status_code != status:
            raise SystemExit(f"{method} {path} gave {response.status}")
        return response.data

    def add_campaign(self, results: Results) -> int:
        settings = suggest_settings(results, "EUR")
        with self.app.app_context():
            with creating(TEAM_ID, EMAIL, "Shop", settings) as edit:
                edit.save(results, np.ones(len(results), bool))
            return edit.campaign.id


@contextmanager
def installation() -> Iterator[Installation]:
    with TemporaryDirectory() as folder:
        app = create_app(read_config(HIGH_LIMITS | {"APPORTION_DATA": folder}))
        app.config["WTF_CSRF_ENABLED"] = False
        gc.freeze()  # as the server does, so that a request never pays for walking the loaded libraries
        user = app.test_client()
        user.environ_base["HTTP_ACCEPT_ENCODING"] = "gzip, deflate, br, zstd"
        user.post("/register", data={"email": EMAIL, "password": "seven tall lamps hum"})
        yield Installation(app, user)


def count_queries(action: Callable[[], object]) -> int:
    statements: list[object] = []

    def note(_connection: object, _cursor: object, statement: str, *_: object) -> None:
        statements.append(statement)

    event.listen(Engine, "before_cursor_execute", note)
    try:
        action()
    finally:
        event.remove(Engine, "before_cursor_execute", note)
    return len(statements)


def print_costs(title: str, by_size: dict[tuple[int, int], dict[str, Callable[[], object]]]) -> None:
    """A row for each action: its time and queries at each size, and its memory at the largest."""

    def row(name: str) -> list[str]:
        each = [actions[name] for actions in by_size.values()]
        times = [duration(median_seconds(action)) for action in each]
        queries = ", ".join(str(count_queries(action)) for action in each)
        return [name, *times, queries, f"{peak_megabytes(each[-1]):.0f} MB"]

    sizes = [f"{ads} × {days}" for ads, days in by_size]
    print_table([title, *sizes, "Queries", "Peak memory"], map(row, next(iter(by_size.values()))))
