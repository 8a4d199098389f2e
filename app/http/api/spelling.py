"""The API's types, derived from the records, so that no record has a mirror to be kept in step.

JSON spells most values as the records hold them. The tables here list the exceptions, and `shown` and
`taken` apply them at any depth of a type.
"""

from abc import ABC
from collections.abc import Callable, Mapping
from dataclasses import MISSING, fields, is_dataclass
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache, reduce
from math import isnan
from operator import attrgetter, or_
from types import GenericAlias, NoneType, UnionType
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    ClassVar,
    NamedTuple,
    Self,
    TypeVar,
    Union,
    get_args,
    get_origin,
)

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from app.ingest.answers import parse_period
from app.records.ads import BudgetHolder, BudgetKind, Delivery, Level
from app.records.declaring import About, ForRow, Unit, declared
from app.records.errors import Refusal
from app.records.messages import Message, code_of
from app.records.plans import Plan
from app.records.reports import Totals
from app.records.results import Period
from app.records.settings import TrackingMark
from app.wording import words

if TYPE_CHECKING:
    Amount = Decimal
else:

    class Amount(ABC):  # noqa: B024
        """A Decimal that is sent to us. Being a type of its own, it is read and described by our hooks."""

    Amount.register(Decimal)

Shape = TypeVar("Shape")
Moment = Annotated[str, Meta(description="An ISO date, or a period’s number.", examples=["2026-03-02"])]
RowKey = Annotated[str, Meta(max_length=4000, description="As in a plan’s rows or subtotals.")]


class Input(Struct, forbid_unknown_fields=True):
    """A misspelt field is refused, where ignoring it would lose what it held."""

    def given(self) -> dict[str, Any]:
        """The fields that were sent."""
        return {name: value for name, value in msgspec.structs.asdict(self).items() if value is not UNSET}


class SomeFields(dict[str, Any]):
    """Those fields of `RECORD` that were sent."""

    RECORD: ClassVar[type]
    ONLY: ClassVar[tuple[str, ...]] = ()  # all of them, if this is empty
    NEEDED: ClassVar[tuple[str, ...]] = ()


class Span(Struct):
    """A period. Both ends are included."""

    start: Moment
    end: Moment


class StatedPeriod(Input):
    start: Moment
    end: Annotated[str, Meta(description="By default the same as `start`.")] = ""

    def as_record(self) -> Period:
        return parse_period(self.start, self.end)


class MarkedDays(StatedPeriod):
    """Whether tracking was broken from `start` to `end`. It overrules the method, and any earlier mark."""

    is_broken: bool = True
    level: Level = Level.AD
    key: RowKey = ""

    @classmethod
    def of(cls, mark: TrackingMark) -> Self:
        return cls(*mark.period.as_text(), mark.is_broken, mark.level, mark.key)

    def as_mark(self) -> TrackingMark:
        return TrackingMark(self.level, self.key, self.as_record(), self.is_broken)


class RowHolder(Struct):
    """The ad set or platform campaign on which the row’s budget is set."""

    level: Level
    name: str
    kind: BudgetKind
    delivery: Delivery
    budget: Annotated[Decimal | None, Meta(description="As it is set, in the ad account’s currency.")]
    budget_id: str

    @classmethod
    def of(cls, holder: BudgetHolder) -> Self:
        return recast(holder, cls, name=holder.place.name, budget=holder.amount)


def recast(source: object, shape: type[Shape], **given: Any) -> Shape:
    """A `shape` whose fields are those `given`, and otherwise the attributes of `source` of the same name."""
    names = _hints(shape)  # type: ignore[arg-type]
    return shape(**{name: getattr(source, name) for name in names if name not in given}, **given)


def exact(money: float | None) -> Decimal | None:
    """A float holds 15 digits without fail, which is every cent up to the largest value that is stored."""
    return None if money is None or isnan(money) else Decimal(f"{round(money, 6):.15g}")


class Spelling(NamedTuple):
    type: Any  # in JSON
    convert: Callable[[Any], Any] | None = None  # None where the value needs no change


SHOWN: dict[Any, Spelling] = {
    Period: Spelling(Span, lambda period: Span(*period.as_text())),
    Message: Spelling(str, words),
    datetime: Spelling(datetime, lambda stored: stored.replace(tzinfo=UTC)),
    TrackingMark: Spelling(MarkedDays, MarkedDays.of),
    BudgetHolder: Spelling(RowHolder, RowHolder.of),
}
# Fields that are added to a record, or replace one of its own. Each is converted from the whole record.
SHOWN_FIELDS: dict[Any, dict[str, Spelling]] = {
    Totals: {"spend": Spelling(Decimal | None, lambda totals: exact(totals.spend))},
    Plan: {
        "alert_codes": Spelling(
            Annotated[list[str], Meta(description="One for each alert. Empty in a plan of 1.0.")],
            lambda plan: [code_of(alert).removeprefix("alert.") for alert in plan.alerts],
        )
    },
}
TAKEN: dict[Any, Spelling] = {
    Decimal: Spelling(Amount),
    Period: Spelling(StatedPeriod, StatedPeriod.as_record),
    TrackingMark: Spelling(MarkedDays, MarkedDays.as_mark),
}


@cache
def shown(hint: Any) -> Spelling:
    """How a value of this type is sent to a caller."""
    if hint in SHOWN:
        return SHOWN[hint]
    if not _is_record(hint):
        return _container(hint, shown)
    hints = _hints(hint)
    inner = {name: shown(each) for name, each in hints.items()}
    own = SHOWN_FIELDS.get(hint, {})
    if not own and all(inner[name] == (each, None) for name, each in hints.items()):
        return Spelling(hint)
    readers = {name: _then(attrgetter(name), each.convert) for name, each in inner.items()}
    readers |= {name: _then(each.convert, None) for name, each in own.items()}
    name = "Of".join(each.__name__ for each in (hint, *get_args(hint)))
    shape = _struct(name, hint, [(name, each.type) for name, each in (inner | own).items()], Struct)
    return Spelling(shape, lambda record: {name: read(record) for name, read in readers.items()})


@cache
def taken(hint: Any) -> Spelling:
    """How a value of this type is read from a caller."""
    if hint in TAKEN:
        return TAKEN[hint]
    if isinstance(hint, type) and issubclass(hint, SomeFields):
        hints = {name: each for name, each in _hints(hint.RECORD).items() if name in (hint.ONLY or [name])}
        defaults = {name: UNSET for name in hints if name not in hint.NEEDED}
    elif _is_record(hint):
        hints, defaults = _hints(hint), _defaults(hint)
    else:
        return _container(hint, taken)
    inner = {name: taken(each) for name, each in hints.items()}
    if issubclass(hint, Struct) and all(inner[name] == (each, None) for name, each in hints.items()):
        return Spelling(hint)

    def convert(sent: Input) -> Any:
        values = sent.given()
        for name, value in values.items():
            try:
                values[name] = _then(inner[name].convert, None)(value)
            except Refusal as refusal:
                inside = refusal.field if _holds_fields(hints[name]) else None
                raise Refusal(str(refusal), ".".join(filter(None, [name, inside]))) from None
        return hint(**values)

    listed = [
        (name, each.type | UnsetType if defaults[name] is UNSET else each.type, defaults[name])
        if name in defaults
        else (name, each.type)
        for name, each in inner.items()
    ]
    return Spelling(_struct("New" * is_dataclass(hint) + hint.__name__, hint, listed, Input), convert)


def _container(hint: Any, spell: Callable[[Any], Spelling]) -> Spelling:
    """Annotations, unions and collections are spelt as what they hold is."""
    origin, args = get_origin(hint), get_args(hint)
    if origin is Annotated:
        inner = spell(args[0])
        notes = [note for note in args[1:] if not isinstance(note, About)]
        kind = next((_constrained(inner.type, note) for note in args if isinstance(note, About)), inner.type)
        return Spelling(Annotated[(kind, *notes)] if notes else kind, inner.convert)
    if origin not in (Union, UnionType, list, tuple, dict, Mapping):
        return Spelling(hint)
    parts = [spell(arg) for arg in args]
    types = tuple(part.type for part in parts)
    convert = next((part.convert for part in parts if part.convert), None)
    if origin in (Union, UnionType):
        # Only one member of a union may need converting, and the others must be plain.
        return Spelling(reduce(or_, types), convert and (lambda v: v if _is_plain(v) else convert(v)))
    if origin in (dict, Mapping):
        return Spelling(
            GenericAlias(dict, types), convert and (lambda items: {k: convert(v) for k, v in items.items()})
        )
    return Spelling(GenericAlias(origin, types), convert and (lambda items: origin(map(convert, items))))


def _constrained(kind: Any, about: About) -> Any:
    """The type with a setting's range and description, which msgspec then checks and documents."""

    def limited(each: Any) -> Any:
        if get_origin(each) in (Union, UnionType):
            return reduce(or_, map(limited, get_args(each)))
        if about.range and get_origin(each) is tuple:
            return tuple[tuple(map(limited, get_args(each)))]  # type: ignore[misc]
        if about.range and each in (int, float):
            return Annotated[each, Meta(ge=about.range[0], le=about.range[1])]
        return Annotated[each, Meta(max_length=about.most)] if about.most and each is not NoneType else each

    fraction = "A fraction: 0.2 is 20%." if about.unit is Unit.FRACTION else ""
    description = f"{about.description} {fraction}".strip() or None
    return Annotated[limited(kind), Meta(title=about.label, description=description)]


def _is_record(hint: Any) -> bool:
    kind = get_origin(hint) or hint
    return isinstance(kind, type) and (is_dataclass(kind) or issubclass(kind, Struct))


def _holds_fields(hint: Any) -> bool:
    return isinstance(hint, type) and issubclass(hint, SomeFields)


def _is_plain(value: Any) -> bool:
    return value is None or value is UNSET or isinstance(value, str | int | float)


@cache
def _hints(record: Any) -> dict[str, Any]:
    if is_dataclass(record):
        return {
            name: Annotated[kind, about] if about else kind
            for name, (kind, about) in declared(record).items()  # type: ignore[arg-type]
        }
    return {field.name: field.type for field in msgspec.structs.fields(record)}


def _defaults(record: Any) -> dict[str, Any]:
    found: dict[str, Any] = {"key": ""} if issubclass(record, ForRow) else {}
    for field in fields(record) if is_dataclass(record) else msgspec.structs.fields(record):
        if field.default_factory not in (MISSING, msgspec.NODEFAULT):
            found[field.name] = UNSET
        elif field.default not in (MISSING, msgspec.NODEFAULT):
            found[field.name] = field.default if _is_plain(field.default) else UNSET
    return found


def _struct(name: str, record: Any, listed: list[Any], base: type[Struct]) -> type[Struct]:
    doc = record.__doc__ if record.__doc__ and not record.__doc__.startswith(f"{record.__name__}(") else None
    return msgspec.defstruct(name, listed, bases=(base,), kw_only=True, namespace={"__doc__": doc})


def _then(first: Callable[[Any], Any] | None, second: Callable[[Any], Any] | None) -> Callable[[Any], Any]:
    if first and second:
        return lambda value: second(first(value))
    return first or second or (lambda value: value)
