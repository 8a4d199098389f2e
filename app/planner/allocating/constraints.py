"""A campaign's limits as the engine's constraints: which rows each one covers, and what it is called."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from math import inf

from app import formats
from app.engine.limits.problem import Constraint
from app.planner.observing.rows import Row, subjects
from app.planner.phrases import LEVEL_NOUNS, exactly, sentence
from app.planner.units import unit_digits
from app.records.ads import Ad
from app.records.settings import Bound, Limit, Settings

BOUND_NOUNS = {Bound.MIN: "minimum of", Bound.MAX: "maximum of", Bound.LOCK: "lock at"}


@dataclass(frozen=True)
class Constraints:
    constraints: tuple[Constraint, ...]  # over the positions of the rows that may be given budget
    unapplied: tuple[str, ...]  # a sentence for each limit that could not be applied


def constraints_on(
    ads: Sequence[Ad], open_rows: Sequence[Row], settings: Settings, total: int
) -> Constraints:
    """`open_rows` are those that may be given budget, and `total` is the budget in whole units."""
    position = {member: at for at, row in enumerate(open_rows) for member in row.members}
    by_level = {level: subjects(ads, level) for level in {limit.level for limit in settings.limits}}
    constraints, unapplied = [], []
    for limit in settings.limits:
        known = by_level[limit.level]
        if limit.key and limit.key not in known:
            noun = LEVEL_NOUNS[limit.level]
            unapplied.append(f"A {_in_words(limit, settings)} is not applied: its {noun} is no longer here.")
            continue
        covered = [known[limit.key]] if limit.key else _without_own_limit(known, limit, settings)
        subject = covered[0].name if limit.key else f"each {LEVEL_NOUNS[limit.level]}"
        name = f"the {_in_words(limit, settings)} for {subject}"
        sets = [_whole_rows(row, position, open_rows) for row in covered]
        if None in sets:
            unapplied.append(sentence(f"{name} is not applied: the plan is by {LEVEL_NOUNS[settings.level]}"))
        elif limit.key and sets == [()] and limit.bound is not Bound.MAX and limit.value:
            unapplied.append(sentence(f"{name} is not applied: it is paused or has stopped running"))
        constraints += [Constraint(name, rows, *_bounds(limit, settings, total)) for rows in sets if rows]
    return Constraints(tuple(constraints), tuple(unapplied))


def _without_own_limit(known: dict[str, Row], general: Limit, settings: Settings) -> list[Row]:
    """A limit for each one gives way to a lock, or to a bound of the same kind, on a particular one."""
    own = {
        known[limit.key].key
        for limit in settings.limits
        if limit.level is general.level and limit.key in known and limit.bound in (general.bound, Bound.LOCK)
    }
    return [row for key, row in known.items() if key == row.key and key not in own]


def _whole_rows(subject: Row, position: dict[int, int], open_rows: Sequence[Row]) -> tuple[int, ...] | None:
    """The open rows that make up a limit's subject. None if it is only a part of one."""
    inside: dict[int, int] = defaultdict(int)
    for member in subject.members:
        if member in position:
            inside[position[member]] += 1
    whole = all(count == len(open_rows[at].members) for at, count in inside.items())
    return tuple(sorted(inside)) if whole else None


def _bounds(limit: Limit, settings: Settings, total: int) -> tuple[float, float]:
    units = float(limit.value * total if limit.is_share else limit.value.scaleb(unit_digits(settings)))
    return 0 if limit.bound is Bound.MAX else units, inf if limit.bound is Bound.MIN else units


def _in_words(limit: Limit, settings: Settings) -> str:
    value = as_percent(limit.value) if limit.is_share else exactly(limit.value, settings)
    return f"{BOUND_NOUNS[limit.bound]} {value}"


def as_percent(fraction: Decimal | float) -> str:
    return f"{formats.number(100 * fraction)}%"
