"""A campaign's limits as the engine's constraints: which rows each one covers, and what it is called."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

from app.engine.limits.problem import CHANGE_CAP, SMALLEST_AMOUNT, SMALLEST_CHANGE, Constraint
from app.planner.observing.rows import Row, subjects
from app.planner.phrases import LEVEL_NOUNS, exactly, noun_for
from app.planner.units import unit_digits
from app.records.ads import Ad, BudgetHolder
from app.records.messages import Text, percent, say
from app.records.settings import Bound, Limit, Settings


@dataclass(frozen=True)
class Constraints:
    constraints: tuple[Constraint, ...]  # over the positions of the rows that may be given budget
    names: dict[str, Text]  # by the engine's name for a limit
    unapplied: tuple[Text, ...]  # an alert for each limit that could not be applied


def constraints_on(
    ads: Sequence[Ad],
    open_rows: Sequence[Row],
    settings: Settings,
    total: int,
    holders: Sequence[BudgetHolder] = (),
) -> Constraints:
    """`open_rows` are those that may be given budget, and `total` is the budget in whole units."""
    position = {member: at for at, row in enumerate(open_rows) for member in row.members}
    levels = {limit.level for limit in settings.limits}
    by_level = {level: subjects(ads, level, holders) for level in levels}
    constraints, names, unapplied = [], _threshold_names(settings), []
    for number, limit in enumerate(settings.limits):
        known, noun = by_level[limit.level], LEVEL_NOUNS[limit.level]
        if limit.key and limit.key not in known:
            unapplied.append(
                say("alert.limit_gone", limit=_name(limit, say("limit.gone", noun=noun), settings))
            )
            continue
        covered = [known[limit.key]] if limit.key else _without_own_limit(known, limit, settings)
        subject = covered[0].name if limit.key else say("limit.each", noun=noun)
        name = names[str(number)] = _name(limit, subject, settings)
        sets = [_whole_rows(row, position, open_rows) for row in covered]
        if None in sets:
            unapplied.append(say("alert.limit_too_fine", limit=name, noun=noun_for(open_rows)))
        elif limit.key and sets == [()] and limit.bound is not Bound.MAX and limit.value:
            unapplied.append(say("alert.limit_inactive", limit=name))
        constraints += [
            Constraint(str(number), rows, *_bounds(limit, settings, total)) for rows in sets if rows
        ]
    return Constraints(tuple(constraints), names, tuple(unapplied))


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


def _name(limit: Limit, subject: Text, settings: Settings) -> Text:
    value = percent(limit.value, places=2) if limit.is_share else exactly(limit.value, settings)
    return say(f"limit.{limit.bound}", value=value, subject=subject)


def _threshold_names(settings: Settings) -> dict[str, Text]:
    return {
        CHANGE_CAP: say("limit.change_cap", value=percent(settings.max_change or 0, places=2)),
        SMALLEST_AMOUNT: say("limit.smallest_amount", value=exactly(settings.min_amount or 0, settings)),
        SMALLEST_CHANGE: say("limit.smallest_change", value=exactly(settings.min_change or 0, settings)),
    }
