"""Teams and their members. Two rules always hold: a team has an owner, and a user has a team to work in."""

from app.records.errors import Conflict, Refusal
from app.store.database import db, transaction
from app.store.grants import Grant
from app.store.invitations import drop_invitations_by
from app.store.teams import (
    MAX_TEAM_NAME_LENGTH,
    Membership,
    Role,
    Team,
    add_team,
    drop_team,
    lock_members,
    memberships_of,
)
from app.store.users import User
from app.users.grants import stop_grants

MAX_TEAMS_OWNED = 500  # since storage is limited by the team


@transaction()
def create_team(owner: User, name: str) -> Team:
    if sum(membership.role is Role.OWNER for membership in memberships_of(owner.id)) >= MAX_TEAMS_OWNED:
        raise Refusal(f"You can own up to {MAX_TEAMS_OWNED} teams. Delete one first.", "name")
    return add_team(clean_team_name(name), owner)


@transaction()
def rename_team(team: Team, name: str) -> bool:
    """Whether the name is a new one."""
    old, team.name = team.name, clean_team_name(name)
    return team.name != old


@transaction()
def delete_team(team: Team, typed_name: str) -> None:
    if typed_name.split() != team.name.split():
        raise Refusal(f"Type the team’s name, “{team.name}”, to confirm.", "confirmation")
    users = [member.user for member in lock_members(team)]
    drop_team(team)
    for user in users:
        ensure_own_team(user)


@transaction()
def set_role(team: Team, user_id: int, role: Role | None) -> list[Grant] | None:
    """Changes a member's role, or with None takes them out of the team.

    Returns the grants that this stops, or None if they had that role already.
    """
    members = lock_members(team)
    member = next((member for member in members if member.user_id == user_id), None)
    if member is None:
        raise Conflict("That person is no longer in this team.")
    if role is member.role:
        return None
    if role is not Role.OWNER:
        if is_only_owner(user_id, members):
            raise Refusal("A team needs an owner. Make somebody else one first, or delete the team.")
        drop_invitations_by(team, user_id)  # or they could let themselves back in
    if role is None:
        db.session.delete(member)
    else:
        member.role = role
    ensure_own_team(member.user)
    return stop_grants(team, user_id, role)


def is_only_owner(user_id: int, members: list[Membership]) -> bool:
    return [member.user_id for member in members if member.role is Role.OWNER] == [user_id]


def ensure_own_team(user: User) -> None:
    if not any(membership.role >= Role.EDITOR for membership in memberships_of(user.id)):
        add_team(f"{user.email.partition('@')[0][:64]}’s team", user)


def clean_team_name(text: str) -> str:
    name = " ".join(text.replace("\0", "").split())  # PostgreSQL cannot store NUL
    if not 0 < len(name) <= MAX_TEAM_NAME_LENGTH:
        raise Refusal(f"Give the team a name of up to {MAX_TEAM_NAME_LENGTH} characters.", "name")
    return name
