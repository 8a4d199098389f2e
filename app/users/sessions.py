"""Being signed in. A session is a row in the database, so that ending it ends every copy of its cookie."""

from datetime import timedelta

from app.store.database import db
from app.store.tokens import Purpose, issue_token, spend_token
from app.store.users import User

SESSION_LIFETIME = timedelta(days=30)
TIME_TO_ENTER_CODE = timedelta(minutes=10)


def open_session(user: User) -> str:
    token = issue_token(user, Purpose.SESSION, SESSION_LIFETIME)
    db.session.commit()
    return token


def close_session(user: User, token: str) -> None:
    spend_token(user, Purpose.SESSION, token)
    db.session.commit()


def await_code(user: User) -> str:
    token = issue_token(user, Purpose.AWAITING_CODE, TIME_TO_ENTER_CODE)
    db.session.commit()
    return token
