"""Teams, their members and invitations, and the access that members hand out."""

from collections import Counter
from collections.abc import Collection, Iterable
from datetime import timedelta

from app import formats
from app.http.allowances import throttle
from app.mail import mailable_email
from app.records.errors import Conflict, Refusal
from app.store import teams as store
from app.store.database import db, delete_rows, transaction, utc_now
from app.store.sources import Source, make_due
from app.store.teams import ApiKey, Grant, Invitation, Membership, Role, Team, User


@transaction()
def take_over(team: Team, owner: User, references: Collection[str]) -> list[Grant]:
    """Puts those grants in the owner's name, which starts any that had stopped. Returns what changed."""
    others = (
        each for each in store.grants_in(team.id) if each.grantor_id != owner.id and each.can_be_taken_over
    )
    taken = [each for each in others if each.reference in references]
    for each in taken:
        store.grant(each, owner)
    make_due(each.id for each in taken if isinstance(each, Source))
    return taken


@transaction()
def revoke_stopped(team: Team, references: Collection[str]) -> list[Grant]:
    """Deletes those grants, and returns them."""
    stopped = (each for each in store.grants_in(team.id) if each.is_stopped and each.can_be_taken_over)
    revoked = [each for each in stopped if each.reference in references]
    for each in revoked:
        db.session.delete(each)
    return revoked


def summary_of(grants: Iterable[Grant]) -> str:
    """The grants counted by kind, such as “2 API keys, 1 report link”."""
    kinds = Counter(each.kind for each in grants)
    return ", ".join(formats.count(number, kind) for kind, number in kinds.items())


MAX_TEAMS_OWNED = 500  # since storage is limited by the team


@transaction()
def create_team(owner: User, name: str) -> Team:
    if sum(membership.role is Role.OWNER for membership in store.memberships_of(owner.id)) >= MAX_TEAMS_OWNED:
        raise Refusal(f"You can own up to {MAX_TEAMS_OWNED} teams. Delete one first.", "name")
    return store.add_team(clean_team_name(name), owner)


@transaction()
def rename_team(team: Team, name: str) -> bool:
    """Whether the name is a new one."""
    old, team.name = team.name, clean_team_name(name)
    return team.name != old


@transaction()
def delete_team(team: Team, typed_name: str) -> None:
    if typed_name.split() != team.name.split():
        raise Refusal(f"Type the team’s name, “{team.name}”, to confirm.", "confirmation")
    users = [member.user for member in store.lock_members(team)]
    delete_rows(Team, id=team.id)
    for user in users:
        ensure_own_team(user)


@transaction()
def set_role(team: Team, user_id: int, role: Role | None) -> list[Grant] | None:
    """Changes a member's role, or with None takes them out of the team.

    Returns the grants that this stops, or None if they had that role already.
    """
    members = store.lock_members(team)
    member = next((member for member in members if member.user_id == user_id), None)
    if member is None:
        raise Conflict("That person is no longer in this team.")
    if role is member.role:
        return None
    if role is not Role.OWNER:
        if is_only_owner(user_id, members):
            raise Refusal("A team needs an owner. Make somebody else one first, or delete the team.")
        delete_rows(Invitation, team_id=team.id, inviter_id=user_id)  # or they could let themselves back in
    if role is None:
        delete_rows(Invitation, team_id=team.id, email=member.user.email)
        db.session.delete(member)
    else:
        member.role = role
    ensure_own_team(member.user)
    theirs = (each for each in store.grants_in(team.id) if each.grantor_id == user_id)
    stopped = [each for each in theirs if role is None or role < each.least_role]
    for each in stopped:
        each.grantor_id = None
    return stopped


def is_only_owner(user_id: int, members: list[Membership]) -> bool:
    return [member.user_id for member in members if member.role is Role.OWNER] == [user_id]


def ensure_own_team(user: User) -> None:
    if not any(membership.role >= Role.EDITOR for membership in store.memberships_of(user.id)):
        store.add_team(f"{user.email.partition('@')[0][:64]}’s team", user)


def clean_team_name(text: str) -> str:
    name = " ".join(text.replace("\0", "").split())  # PostgreSQL cannot store NUL
    if not 0 < len(name) <= store.MAX_TEAM_NAME_LENGTH:
        raise Refusal(f"Give the team a name of up to {store.MAX_TEAM_NAME_LENGTH} characters.", "name")
    return name


INVITATION_LIFETIME = timedelta(days=7)


@transaction()
def invite(team: Team, inviter: User, role: Role, email: str | None) -> tuple[Invitation, str]:
    """The invitation, and the token for its link, which cannot be shown again."""
    email = mailable_email(email) if email else None
    if any(member.user.email == email for member in store.members_of(team)):
        raise Refusal(f"{email} is already in this team.", "email")
    throttle("invitation", inviter.id)
    delete_rows(Invitation, Invitation.expires_at <= utc_now())
    token, expires_at = store.new_secret(), utc_now() + INVITATION_LIFETIME
    invitation = Invitation(
        digest=store.digest(token),
        team=team,
        inviter_id=inviter.id,
        role=role,
        email=email,
        expires_at=expires_at,
    )
    db.session.add(invitation)
    return invitation, token


@transaction()
def withdraw(team: Team, invitation_id: int) -> None:
    if not delete_rows(Invitation, team_id=team.id, id=invitation_id):
        raise Conflict("Already used or withdrawn. If its guest has joined, you can remove them below.")


@transaction()
def accept(invitation: Invitation, user: User) -> bool:
    """False for a member, who keeps their role and leaves the invitation for its real guest."""
    team, role, invited = invitation.team, invitation.role, invitation.email
    if any(member.user_id == user.id for member in store.lock_members(team)):
        return False
    if not delete_rows(Invitation, id=invitation.id):
        raise Conflict("This invitation has just been used or withdrawn.")
    addresses = [user.email, invited or user.email]  # or a second mail would let them in again
    delete_rows(Invitation, Invitation.email.in_(addresses), team_id=team.id)
    db.session.add(Membership(team=team, user=user, role=role))
    return True


KEY_PREFIX = "apportion_"  # so that a scanner can find a key that has leaked
MAX_KEYS_PER_TEAM = 100


@transaction()
def create_key(team: Team, maker: User, name: str, *, can_write: bool) -> str:
    """Return the secret, which cannot be had again."""
    name, others = " ".join(name.split()), store.keys_of(team)
    if not (0 < len(name) <= store.MAX_KEY_NAME_LENGTH and name.isprintable()):
        raise Refusal(f"Give the key a name of up to {store.MAX_KEY_NAME_LENGTH} characters.", "name")
    if any(key.name == name for key in others):
        raise Refusal("Another key has this name, and the history could not tell them apart.", "name")
    if len(others) >= MAX_KEYS_PER_TEAM:
        raise Refusal(f"A team has up to {MAX_KEYS_PER_TEAM} keys. Revoke one first.", "name")
    secret = KEY_PREFIX + store.new_secret()
    key = ApiKey(team_id=team.id, name=name, can_write=can_write, maker=maker.email)
    key.digest, key.ending = store.digest(secret), secret[-4:]
    store.grant(key, maker)
    db.session.add(key)
    return secret


@transaction()
def revoke_key(team: Team, key_id: int) -> None:
    if not delete_rows(ApiKey, team_id=team.id, id=key_id):
        raise Conflict("That key had been revoked already.")
