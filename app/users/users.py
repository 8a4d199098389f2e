"""Opening, changing and deleting an account."""

from sqlalchemy.exc import IntegrityError

from app.records.errors import Refusal
from app.store.database import db, transaction
from app.store.invitations import Invitation
from app.store.teams import drop_team, lock_members, memberships_of
from app.store.tokens import Purpose, revoke_tokens
from app.store.users import User, rename_author
from app.users.invitations import accept
from app.users.mail import mailable_email, notify
from app.users.passwords import confirm_password, hash_new_password
from app.users.teams import ensure_own_team, is_only_owner

DELETED_AUTHOR = "A deleted account"


def create_account(email: str, password: str, invitation: Invitation | None = None) -> User:
    """Takes the address on trust. `app.users.confirmations` proves it first."""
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
    rename_author(old, email)
    revoke_tokens(user, Purpose.RESET)  # those links went to the old address
    notify(old, "Your Apportion email was changed", f"Your email was changed to {email}")


@transaction()
def delete_account(user: User, password: str) -> None:
    """Teams with no other member go too. In the others, history stays but loses the user's name."""
    confirm_password(user, password)
    for team in [membership.team for membership in memberships_of(user.id)]:
        members = lock_members(team)
        if len(members) == 1:
            drop_team(team)
        elif is_only_owner(user.id, members):
            raise Refusal(
                f"You are the only owner of “{team.name}”. Make somebody else its owner first, or delete it.",
                "current_password",
            )
    rename_author(user.email, DELETED_AUTHOR)
    db.session.delete(user)  # the database stops their grants


def _claim_email(user: User, email: str) -> None:
    user.email = email
    db.session.add(user)
    try:
        db.session.flush()
    except IntegrityError as error:
        raise Refusal("There is already an account with that email.", "email") from error
