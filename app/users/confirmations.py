"""Proving an email address by a link that is mailed to it, before it gets an account.

The asker is told the same whether or not the address has an account. Only its inbox learns which.
"""

import hmac
from collections.abc import Callable
from datetime import timedelta

import msgspec
from flask import current_app

from app.records.errors import Refusal
from app.store.invitations import Invitation, current_invitation
from app.store.tokens import digest, new_secret
from app.store.transient import forget, recall, remember
from app.store.users import User, find_user
from app.users.mail import MailFailed, mailable_email, send_mail
from app.users.passwords import confirm_password, hash_new_password, matches
from app.users.throttling import throttle
from app.users.users import open_account, set_email

LIFETIME = timedelta(days=1)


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
    invitation_id = invitation.id if invitation else None
    _mail(
        Confirmation(email, hash_new_password(password, email), None, invitation_id, digest(browser)), link_to
    )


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
    invitation = current_invitation(confirmation.invitation_id) if confirmation.invitation_id else None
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
    email, token = confirmation.email, new_secret()
    throttle("reset-mail", email)
    remember(f"confirmation {token}", msgspec.json.encode(confirmation), LIFETIME)
    if find_user(email):
        sent = send_mail(email, "You already have an Apportion account", "taken")
    else:
        sent = send_mail(email, "Confirm your email for Apportion", "confirmation", link=link_to(token))
    if not sent:
        raise MailFailed
