"""Being signed in. A session is a row in the database, so that ending it ends every copy of its cookie."""

from datetime import timedelta

from app.store.database import transaction
from app.store.tokens import Purpose, issue_token, spend_token
from app.store.users import User

SESSION_LIFETIME = timedelta(days=30)
TIME_TO_ENTER_CODE = timedelta(minutes=10)


@transaction()
def open_session(user: User) -> str:
    return issue_token(user, Purpose.SESSION, SESSION_LIFETIME)


@transaction()
def close_session(user: User, token: str) -> None:
    spend_token(user, Purpose.SESSION, token)


@transaction()
def await_code(user: User) -> str:
    return issue_token(user, Purpose.AWAITING_CODE, TIME_TO_ENTER_CODE)
