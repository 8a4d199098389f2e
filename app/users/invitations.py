"""Inviting people to a team. An invitation is a link that lets in one person: whoever holds it."""

from datetime import timedelta

from app.records.errors import Conflict, Refusal
from app.store.database import db, transaction, utc_now
from app.store.invitations import Invitation, drop_expired_invitations, drop_invitation
from app.store.teams import Membership, Role, Team, lock_members, members_of
from app.store.tokens import digest, new_secret
from app.store.users import User
from app.users.mail import mailable_email
from app.users.throttling import throttle

LIFETIME = timedelta(days=7)


@transaction()
def invite(team: Team, inviter: User, role: Role, email: str | None) -> tuple[Invitation, str]:
    """The invitation, and the token for its link, which cannot be shown again."""
    email = mailable_email(email) if email else None
    if any(member.user.email == email for member in members_of(team)):
        raise Refusal(f"{email} is already in this team.", "email")
    throttle("invitation", inviter.id)
    drop_expired_invitations()
    token, expires_at = new_secret(), utc_now() + LIFETIME
    invitation = Invitation(
        digest=digest(token), team=team, inviter_id=inviter.id, role=role, email=email, expires_at=expires_at
    )
    db.session.add(invitation)
    return invitation, token


@transaction()
def withdraw(team: Team, invitation_id: int) -> None:
    if not drop_invitation(team, invitation_id):
        raise Conflict("Already used or withdrawn. If its guest has joined, you can remove them below.")


@transaction()
def accept(invitation: Invitation, user: User) -> bool:
    """False for a member, who keeps their role and leaves the invitation for its real guest."""
    team, role = invitation.team, invitation.role
    if any(member.user_id == user.id for member in lock_members(team)):
        return False
    if not drop_invitation(team, invitation.id):
        raise Conflict("This invitation has just been used or withdrawn.")
    db.session.add(Membership(team=team, user=user, role=role))
    return True
