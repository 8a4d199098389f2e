"""The terms in which a setting is declared, and ways to visit every setting that is declared so.

A field of `Settings`, or of a record inside it, is annotated with an `About`. The API's types, form fields,
range checks and currency conversion are all derived from that. A record that refers to a row derives from
`ForRow`, so that it follows its ad through a merge, a removal and a team's download.
"""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, fields, is_dataclass, replace
from enum import Enum, auto
from functools import cache
from typing import Annotated, Any, NamedTuple, TypeVar, get_args, get_origin, get_type_hints

from app.records.ads import Level

Record = TypeVar("Record")


class Unit(Enum):
    """What a number is counted in. Every Decimal must say."""

    BUDGET = auto()  # the campaign's currency for a goal per spend, and otherwise trials
    PER_RESULT = auto()  # money for each of the goal's results; for revenue, a ratio that has no currency
    MONEY = auto()  # the campaign's currency, whatever the goal
    FRACTION = auto()  # forms show it as a percentage
    NUMBER = auto()


@dataclass(frozen=True)
class About:
    label: str  # as forms, refusals and the history name it
    description: str = ""
    unit: Unit | None = None
    range: tuple[float, float] | None = None  # of a number, or of each number in a tuple
    most: int | None = None  # items of a tuple, or characters of a text
    unless: str = ""  # a flag of the same record that turns the number into a fraction


@dataclass(frozen=True)
class ForRow:
    """A setting for one ad, group, platform campaign or channel."""

    level: Level
    key: Annotated[
        str, About("Key", "As in a plan’s rows or subtotals. Empty for each at this level.", most=4000)
    ]

    @property
    def subject(self) -> Hashable:
        """When two ads are merged, the kept one's own setting on the same subject wins."""
        return None


class Declared(NamedTuple):
    type: Any
    about: About | None


class Value(NamedTuple):
    setting: str  # the outermost field that holds it
    about: About
    value: Any


@cache
def declared(record_type: type) -> dict[str, Declared]:
    """A dataclass's fields, by name."""
    hints, found = get_type_hints(record_type, include_extras=True), {}
    for field in fields(record_type):
        hint = hints[field.name]
        kind, *notes = get_args(hint) if get_origin(hint) is Annotated else (hint,)
        found[field.name] = Declared(kind, next((note for note in notes if isinstance(note, About)), None))
    return found


def values_in(record: Any, setting: str = "") -> Iterator[Value]:
    """Every value that has an `About` and is not None, at any depth."""
    for name, about, value in _fields_of(record):
        if about:
            yield Value(setting or name, about, value)
        for inner in filter(is_dataclass, value if isinstance(value, tuple) else [value]):
            yield from values_in(inner, setting or name)


def rewritten(record: Record, change: Callable[[About, Any], Any]) -> Record:
    """A copy in which `change` has replaced each of `values_in(record)`, the innermost first."""

    def inside(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(inside, value))
        return rewritten(value, change) if is_dataclass(value) else value

    changed = {
        name: change(about, inside(value)) if about else inside(value)
        for name, about, value in _fields_of(record)
    }
    return replace(record, **changed)  # type: ignore[type-var]


def with_new_keys(record: Record, new_key: Callable[[Level, str], str]) -> Record:
    """A copy in which everything that refers to a row has the key that `new_key` gives."""
    return _with_rows(
        record, lambda items: tuple(replace(item, key=new_key(item.level, item.key)) for item in items)
    )


def keys_named(record: Any) -> set[tuple[Level, str]]:
    """The levels and keys of all the rows that the record names."""
    lists = (each.value for each in values_in(record) if _is_for_rows(each.value))
    return {(item.level, item.key) for items in lists for item in items}


def handed_over(record: Record, gone_id: int | None, heir_id: int | None) -> Record:
    """A copy in which the settings of an ad that is gone pass to its heir, or are dropped if it has none."""

    def hand_over(items: tuple[ForRow, ...]) -> tuple[ForRow, ...]:
        theirs, own = (
            [item for item in items if (item.level, item.key) == (Level.AD, str(ad_id))]
            for ad_id in (gone_id, heir_id)
        )
        taken = {item.subject for item in own}
        passed = [replace(item, key=str(heir_id)) for item in theirs if heir_id and item.subject not in taken]
        return (*(item for item in items if item not in theirs), *passed)

    return _with_rows(record, hand_over)


def _with_rows(record: Record, change: Callable[[tuple[ForRow, ...]], tuple[ForRow, ...]]) -> Record:
    return rewritten(record, lambda _, value: change(value) if _is_for_rows(value) else value)


def _is_for_rows(value: Any) -> bool:
    return isinstance(value, tuple) and any(isinstance(item, ForRow) for item in value)


def _fields_of(record: Any) -> Iterator[tuple[str, About | None, Any]]:
    for name, (_, about) in declared(record.__class__).items():
        if about and about.unless and getattr(record, about.unless):
            about = About("Share", unit=Unit.FRACTION, range=(0, 1))
        if (value := getattr(record, name)) is not None:
            yield name, about, value
