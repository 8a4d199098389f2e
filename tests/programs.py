"""Programs that call the API, each with its kind of key."""

import pytest
from flask.testing import FlaskClient

from app.features.teams.service.teams import create_key
from app.store.database import db
from app.store.teams import Role, Team, members_of
from tests.clients import member


class Program(FlaskClient):
    """Has no cookie and no CSRF token. A path that does not begin with a slash lies under /api/v1."""

    def __init__(self, app, secret):
        super().__init__(app, app.response_class, use_cookies=False)
        self.secret = secret
        self.environ_base["HTTP_AUTHORIZATION"] = f"Bearer {secret}"

    def open(self, path, **options):
        db.session.commit()  # the request sees what the test has added, and the test then reads afresh
        with self.application.app_context():
            return super().open(path if path.startswith("/") else f"/api/v1/{path}", buffered=True, **options)


def program(app, team, name, can_write):
    """Its key is made by the team's owner, who is added if there is none."""
    owners = [each.user for each in members_of(team) if each.role is Role.OWNER]
    maker = owners[0] if owners else member(app, team, Role.OWNER, f"developer{team.id}@example.com").user
    return Program(app, create_key(team, maker, name, can_write=can_write))


@pytest.fixture
def writing_key(app, team):
    return program(app, team, "Nightly sync", can_write=True)


@pytest.fixture
def reading_key(app, team):
    return program(app, team, "Dashboard", can_write=False)


@pytest.fixture
def foreign_key(app):
    """It may write, but in another team."""
    rivals = Team(name="Other agency")
    db.session.add(rivals)
    db.session.commit()
    return program(app, rivals, "Theirs", can_write=True)
