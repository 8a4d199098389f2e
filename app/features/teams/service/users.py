"""Opens, changes and deletes accounts: their passwords, addresses, sessions and second factors.

Where mail can be sent, an address is proved by a link before it gets an account. The asker is told the same
whether or not the address has an account. Only its inbox learns which.
"""

import hmac
import re
import secrets
import textwrap
import time
from collections.abc import Callable
from datetime import timedelta

import msgspec
import pyotp
from argon2 import PasswordHasher
from argon2.exceptions import VerifyMismatchError
from flask import current_app
from pyotp.utils import strings_equal
from sqlalchemy.exc import IntegrityError
from zxcvbn import zxcvbn

from app.features.teams.service.teams import accept, ensure_own_team, is_only_owner
from app.http.allowances import forgive, throttle
from app.jobs import Pool, job
from app.mail import MailFailed, clean_email, mailable_email, notify, send_mail
from app.records.errors import Refusal
from app.store import teams as store
from app.store.database import db, delete_rows, transaction
from app.store.encryption import WrongKey, decrypt, encrypt
from app.store.teams import Invitation, Purpose, Team, User
from app.store.transient import forget, recall, remember

MIN_LENGTH, MAX_LENGTH = 8, 256
MIN_GUESSES = 1e6  # by zxcvbn's estimate; at the rate limit, that many take months
ESTIMATED_LENGTH = 40  # zxcvbn slows down steeply with length, so it sees only the start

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
    user = store.find_user(email)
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
    return store.issue_token(user, Purpose.RESET)


@job(Pool.WAITING)
def mail_reset_link(email: str, start_of_link: str) -> None:
    """The link is mailed after the answer, whose timing would otherwise tell who has an account."""
    if user := store.find_user(email):
        link = f"{start_of_link}/{start_reset(user)}"
        send_mail(email, "Reset your Apportion password", "reset", link=link)


@transaction()
def finish_reset(user: User, token: str, new_password: str) -> None:
    password_hash = hash_new_password(new_password, user.email)
    if not store.spend_token(user, Purpose.RESET, token):
        raise Refusal("That link has just been used.")
    _replace_password(user, password_hash)


def _replace_password(user: User, password_hash: str) -> None:
    """Set the password, and end the sessions and links that the old one began."""
    user.password_hash = password_hash
    store.revoke_tokens(user, Purpose.SESSION, Purpose.AWAITING_CODE, Purpose.RESET)
    notify(user.email, "Your Apportion password was changed", "Your password was changed")


def matches(password_hash: str, password: str) -> bool:
    try:
        return hasher.verify(password_hash, password)
    except VerifyMismatchError:
        return False


DELETED_AUTHOR = "A deleted account"


def create_account(email: str, password: str, invitation: Invitation | None = None) -> User:
    """Takes the address on trust. `ask_to_sign_up` proves it first."""
    email = mailable_email(email)
    return open_account(email, hash_new_password(password, email), invitation)


@transaction()
def open_account(email: str, password_hash: str, invitation: Invitation | None) -> User:
    user = User(password_hash=password_hash)
    _claim_email(user, email)
    ensure_own_team(user)
    if invitation:
        accept(invitation, user)
    return user


def change_email(user: User, password: str, email: str) -> None:
    """Takes the address on trust."""
    email = mailable_email(email)
    confirm_password(user, password)
    set_email(user, email)


@transaction()
def set_email(user: User, email: str) -> None:
    old = user.email
    if email == old:
        raise Refusal("That is your email already.", "email")
    _claim_email(user, email)
    store.rename_author(old, email)
    store.revoke_tokens(user, Purpose.RESET)  # those links went to the old address
    notify(old, "Your Apportion email was changed", f"Your email was changed to {email}")


@transaction()
def delete_account(user: User, password: str) -> None:
    """Teams with no other member go too. In the others, history stays but loses the user's name."""
    confirm_password(user, password)
    for team in [membership.team for membership in store.memberships_of(user.id)]:
        members = store.lock_members(team)
        if len(members) == 1:
            delete_rows(Team, id=team.id)
        elif is_only_owner(user.id, members):
            raise Refusal(
                f"You are the only owner of “{team.name}”. Make somebody else its owner first, or delete it.",
                "current_password",
            )
    store.rename_author(user.email, DELETED_AUTHOR)
    delete_rows(Invitation, email=user.email)
    db.session.delete(user)  # the database stops their grants


def _claim_email(user: User, email: str) -> None:
    user.email = email
    db.session.add(user)
    try:
        db.session.flush()
    except IntegrityError as error:
        raise Refusal("There is already an account with that email.", "email") from error


CONFIRMATION_LIFETIME = timedelta(days=1)


class Confirmation(msgspec.Struct, frozen=True):
    """What is done once the address is proved."""

    email: str
    password_hash: str  # of the account to open, or of the one to change: a new password ends the link
    user_id: int | None = None  # whose address to change
    invitation_id: int | None = None
    browser: str = ""  # a hash of the secret that the asker's browser holds


def ask_to_sign_up(
    email: str, password: str, invitation: Invitation | None, browser: str, link_to: Callable[[str], str]
) -> None:
    email = mailable_email(email)
    password_hash, invitation_id = hash_new_password(password, email), invitation.id if invitation else None
    _mail(Confirmation(email, password_hash, None, invitation_id, store.digest(browser)), link_to)


def ask_to_change_email(user: User, password: str, email: str, link_to: Callable[[str], str]) -> None:
    email = mailable_email(email)
    confirm_password(user, password)
    _mail(Confirmation(email, user.password_hash, user.id), link_to)


def find_confirmation(token: str) -> Confirmation | None:
    stored = recall(f"confirmation {token}")
    return msgspec.json.decode(stored, type=Confirmation) if stored else None


def finish_sign_up(token: str, confirmation: Confirmation, password: str | None) -> User:
    """Give the password unless this is the asker's browser. Or anybody could choose another's password."""
    if password is not None:
        throttle("password", token)
        if not matches(confirmation.password_hash, password):
            raise Refusal("That is not the password that was chosen at sign-up.", "current_password")
    invitation = store.current_invitation(confirmation.invitation_id) if confirmation.invitation_id else None
    if confirmation.invitation_id and not invitation:
        raise Refusal("The invitation has expired, or has been used or withdrawn. Ask for a new one.")
    user = open_account(confirmation.email, confirmation.password_hash, invitation)
    forget(f"confirmation {token}")
    return user


def finish_email_change(token: str, confirmation: Confirmation, user: User) -> None:
    if (user.id, user.password_hash) != (confirmation.user_id, confirmation.password_hash):
        raise Refusal("This link is for another account, or the password has changed since it was sent.")
    set_email(user, confirmation.email)
    forget(f"confirmation {token}")


def proof_of_inbox(invitation: Invitation) -> str:
    """Goes in the mailed link alone, not in the one that the inviter sees, so it proves the address."""
    message = f"{invitation.digest} {invitation.email}".encode()
    return hmac.new(str(current_app.secret_key).encode(), message, "sha256").hexdigest()[:32]


def _mail(confirmation: Confirmation, link_to: Callable[[str], str]) -> None:
    email, token = confirmation.email, store.new_secret()
    throttle("reset-mail", email)
    remember(f"confirmation {token}", msgspec.json.encode(confirmation), CONFIRMATION_LIFETIME)
    if store.find_user(email):
        sent = send_mail(email, "You already have an Apportion account", "taken")
    else:
        sent = send_mail(email, "Confirm your email for Apportion", "confirmation", link=link_to(token))
    if not sent:
        raise MailFailed


@transaction()
def open_session(user: User) -> str:
    return store.issue_token(user, Purpose.SESSION)


@transaction()
def close_session(user: User, token: str) -> None:
    store.spend_token(user, Purpose.SESSION, token)


@transaction()
def await_code(user: User) -> str:
    return store.issue_token(user, Purpose.AWAITING_CODE)


RECOVERY_CODES = 8
RECOVERY_CODE_BYTES = 14  # 112 bits, too many to guess even from a stolen hash
STEPS_OF_DRIFT = 1  # a phone's clock may be off by this many 30-second steps


def setup_uri(user: User, key: str) -> str:
    return pyotp.TOTP(key).provisioning_uri(user.email, issuer_name="Apportion")


@transaction()
def turn_on_two_factor(user: User, password: str, key: str, code: str) -> list[str]:
    """Returns the recovery codes, which cannot be shown again. Ends the sessions that began without it."""
    confirm_password(user, password)
    step = _step_of(key, _bare(code))
    if step is None:
        raise Refusal("That code is not right. Enter the one that your app shows now.", "code")
    user.totp_key, user.totp_step = encrypt(key), step
    store.revoke_tokens(user, Purpose.SESSION, Purpose.RECOVERY)
    _notify_of_two_factor(user, "on")
    codes = (secrets.token_hex(RECOVERY_CODE_BYTES) for _ in range(RECOVERY_CODES))
    return ["-".join(textwrap.wrap(store.issue_token(user, Purpose.RECOVERY, code), 7)) for code in codes]


@transaction()
def turn_off_two_factor(user: User) -> None:
    if not user.totp_key:
        return
    user.totp_key = user.totp_step = None
    store.revoke_tokens(user, Purpose.RECOVERY)
    _notify_of_two_factor(user, "off")


@transaction()
def check_code(user: User, code: str) -> None:
    """Accepts a code from the app, or a recovery code, once."""
    throttle("code", user.id)
    if not (store.spend_token(user, Purpose.RECOVERY, _bare(code)) or _spend_app_code(user, _bare(code))):
        raise Refusal("That code is not right, or has been used already.", "code")
    store.revoke_tokens(user, Purpose.AWAITING_CODE)
    forgive("code", user.id)


def _spend_app_code(user: User, code: str) -> bool:
    try:
        step = _step_of(decrypt(user.totp_key), code) if user.totp_key else None
    except WrongKey as error:
        advice = "Enter a recovery code, or tell whoever runs this site that its encryption key is missing."
        raise Refusal(f"Your app’s codes cannot be checked. {advice}", "code") from error
    return step is not None and store.claim_totp_step(user, step)


def _step_of(key: str, code: str) -> int | None:
    totp = pyotp.TOTP(key)
    now = int(time.time()) // totp.interval
    steps = range(now - STEPS_OF_DRIFT, now + STEPS_OF_DRIFT + 1)
    return next((step for step in steps if strings_equal(totp.generate_otp(step), code)), None)


def _bare(code: str) -> str:
    return re.sub(r"[\s-]", "", code).lower()


def _notify_of_two_factor(user: User, state: str) -> None:
    what = f"Two-factor sign-in was turned {state}"
    notify(user.email, f"{what} at Apportion", what)
