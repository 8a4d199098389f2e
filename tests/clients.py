"""The fixed cast: a team with an owner, an editor and a viewer; an outsider; and an anonymous visitor."""

import pytest
from argon2 import PasswordHasher, profiles
from flask import has_app_context, session
from flask.testing import FlaskClient
from flask_wtf.csrf import generate_csrf

from app.features.teams.service.teams import ensure_own_team
from app.features.teams.service.users import open_session
from app.store.database import db
from app.store.teams import Membership, Role, Team, User, add_team

PASSWORD = "seven tall lamps hum"
PASSWORD_HASH = PasswordHasher.from_parameters(profiles.CHEAPEST).hash(PASSWORD)


class Client(FlaskClient):
    """Sends a CSRF token with each request, as our pages do, unless `sends_csrf_token` is turned off."""

    user = None
    sends_csrf_token = True

    def open(self, *args, **kwargs):
        if has_app_context():
            db.session.commit()  # the request sees what the test has added, and the test then reads afresh
        self.environ_base.pop("HTTP_X_CSRFTOKEN", None)
        if self.sends_csrf_token and kwargs.get("method", "GET").upper() != "GET":
            self.environ_base["HTTP_X_CSRFTOKEN"] = self.csrf_token()
        with self.application.app_context():  # or Flask would share the test's `g` and database session
            return super().open(*args, **kwargs)

    def csrf_token(self):
        app = self.application
        with self.session_transaction() as stored, app.app_context(), app.test_request_context():
            session.update(stored)
            token = generate_csrf()
            stored.update(session)
        return token


def add_user(email):
    user = User(email=email, password_hash=PASSWORD_HASH)
    db.session.add(user)
    return user


def signed_in(app, user):
    db.session.commit()
    client = Client(app, app.response_class)
    client.user = user
    with client.session_transaction() as stored:
        stored["token"] = open_session(user)
    return client


def member(app, team, role, email=None):
    user = add_user(email or f"{role.name.lower()}@example.com")
    db.session.add(Membership(team=team, user=user, role=role))
    db.session.flush()
    ensure_own_team(user)
    return signed_in(app, user)


@pytest.fixture
def team(app):
    team = Team(name="Acme")
    db.session.add(team)
    db.session.commit()
    return team


@pytest.fixture
def owner(app, team):
    return member(app, team, Role.OWNER)


@pytest.fixture
def editor(app, team):
    return member(app, team, Role.EDITOR)


@pytest.fixture
def viewer(app, team):
    return member(app, team, Role.VIEWER)


@pytest.fixture
def outsider(app):
    user = add_user("outsider@example.com")
    add_team("Rivals", user)
    return signed_in(app, user)


@pytest.fixture
def anonymous(app):
    return Client(app, app.response_class)


def sign_in(client, email, password=PASSWORD, address="/login", **options):
    return client.post(address, data={"email": email, "password": password}, **options)


def is_signed_in(client):
    return client.get("/account").status_code == 200
