"""Ending and taking over the access that members have handed out."""

from collections import Counter
from collections.abc import Collection, Iterable

from app import formats
from app.store.database import db, transaction
from app.store.grants import Grant, grant, grants_in
from app.store.teams import Role, Team
from app.store.users import User


def stop_grants(team: Team, user_id: int, role: Role | None) -> list[Grant]:
    """Stops those of the member's that their new role does not allow, and returns them."""
    theirs = (each for each in grants_in(team.id) if each.grantor_id == user_id)
    stopped = [each for each in theirs if role is None or role < each.least_role]
    for each in stopped:
        each.grantor_id = None
    return stopped


@transaction()
def take_over(team: Team, owner: User, references: Collection[str]) -> list[Grant]:
    """Puts those grants in the owner's name, which starts any that had stopped. Returns what changed."""
    others = (each for each in grants_in(team.id) if each.grantor_id != owner.id and each.can_be_taken_over)
    taken = [each for each in others if each.reference in references]
    for each in taken:
        grant(each, owner)
    return taken


@transaction()
def revoke_stopped(team: Team, references: Collection[str]) -> list[Grant]:
    """Deletes those grants, and returns them."""
    stopped = (each for each in grants_in(team.id) if each.is_stopped and each.can_be_taken_over)
    revoked = [each for each in stopped if each.reference in references]
    for each in revoked:
        db.session.delete(each)
    return revoked


def summary_of(grants: Iterable[Grant]) -> str:
    """Such as “2 API keys, 1 report link”."""
    kinds = Counter(each.kind for each in grants)
    return ", ".join(formats.count(number, kind) for kind, number in kinds.items())
