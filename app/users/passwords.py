"""Choosing, checking, changing and resetting passwords."""

from datetime import timedelta

from argon2 import PasswordHasher
from argon2.exceptions import VerifyMismatchError
from zxcvbn import zxcvbn

from app.records.errors import Refusal
from app.store.database import transaction
from app.store.tokens import Purpose, issue_token, revoke_tokens, spend_token
from app.store.users import User, find_user
from app.users.mail import clean_email, notify, send_mail
from app.users.throttling import forgive, throttle

MIN_LENGTH, MAX_LENGTH = 8, 256
MIN_GUESSES = 1e6  # by zxcvbn's estimate; at the rate limit, that many take months
ESTIMATED_LENGTH = 40  # zxcvbn slows down steeply with length, so it sees only the start
RESET_LIFETIME = timedelta(hours=1)

# OWASP's Argon2id parameters. The library's own take 64 MB a thread, too much for a worker.
hasher = PasswordHasher(time_cost=2, memory_cost=19 * 1024, parallelism=1)


def hash_new_password(password: str, email: str) -> str:
    if not MIN_LENGTH <= len(password) <= MAX_LENGTH:
        raise Refusal(f"Use between {MIN_LENGTH} and {MAX_LENGTH} characters.", "password")
    guessable = [email, *email.split("@"), "apportion"]
    if zxcvbn(password[:ESTIMATED_LENGTH], guessable)["guesses"] < MIN_GUESSES:
        raise Refusal("That password is too easy to guess. A few unrelated words work well.", "password")
    return hasher.hash(password)


def authenticate(email: str, password: str, address: str) -> User:
    """An unknown address gets the same answer as a wrong password, after the same work."""
    email = clean_email(email)
    throttle("password", (email, address))  # first, so that one address cannot lock an account
    throttle("account", email)
    user = find_user(email)
    if user is None:
        hasher.hash(password)
    if user is None or not matches(user.password_hash, password):
        raise Refusal("That email and password do not match.", "password")
    forgive("password", (email, address))
    forgive("account", email)
    return user


def confirm_password(user: User, password: str) -> None:
    """Asked before each change that would let somebody at an unattended screen take over the account."""
    throttle("password", user.id)
    if not matches(user.password_hash, password):
        raise Refusal("That is not your current password.", "current_password")
    forgive("password", user.id)


@transaction()
def change_password(user: User, password: str, new_password: str) -> None:
    confirm_password(user, password)
    _replace_password(user, hash_new_password(new_password, user.email))


@transaction()
def start_reset(user: User) -> str:
    """The token of a link that sets a new password."""
    return issue_token(user, Purpose.RESET, RESET_LIFETIME)


def mail_reset_link(email: str, start_of_link: str) -> None:
    if user := find_user(email):
        send_mail(
            email, "Reset your Apportion password", "reset", link=f"{start_of_link}/{start_reset(user)}"
        )


@transaction()
def finish_reset(user: User, token: str, new_password: str) -> None:
    password_hash = hash_new_password(new_password, user.email)
    if not spend_token(user, Purpose.RESET, token):
        raise Refusal("That link has just been used.")
    _replace_password(user, password_hash)


def _replace_password(user: User, password_hash: str) -> None:
    """Also ends all that the old password began."""
    user.password_hash = password_hash
    revoke_tokens(user, Purpose.SESSION, Purpose.AWAITING_CODE, Purpose.RESET)
    notify(user.email, "Your Apportion password was changed", "Your password was changed")


def matches(password_hash: str, password: str) -> bool:
    try:
        return hasher.verify(password_hash, password)
    except VerifyMismatchError:
        return False
