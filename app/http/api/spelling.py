"""The API's types, derived from the records, so that no record has a mirror to be kept in step.

JSON spells most values as the records hold them. The tables here list the exceptions, and `shown` and
`taken` apply them at any depth of a type.
"""

from abc import ABC
from collections.abc import Callable, Mapping
from dataclasses import is_dataclass
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache, reduce
from inspect import signature
from math import isnan
from operator import or_
from types import GenericAlias, NoneType, UnionType
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple, TypeVar, Union, get_args, get_origin

import msgspec
from msgspec import UNSET, Meta, Struct

from app.ingest.answers import parse_period
from app.records.ads import BudgetHolder, BudgetKind, Delivery, Level
from app.records.declaring import About, ForRow, Unit, declared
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

    def __post_init__(self) -> None:
        self.as_period()  # a refusal here gets the field's path from msgspec

    def as_period(self) -> Period:
        return parse_period(self.start, self.end)


class MarkedDays(StatedPeriod):
    """Whether tracking was broken from `start` to `end`. It overrules the method, and any earlier mark."""

    is_broken: bool = True
    level: Level = Level.AD
    key: RowKey = ""

    def as_mark(self) -> TrackingMark:
        return TrackingMark(self.level, self.key, self.as_period(), self.is_broken)


class RowHolder(Struct):
    """The ad set or platform campaign on which the row’s budget is set."""

    level: Level
    name: str
    kind: BudgetKind
    delivery: Delivery
    budget: Annotated[Decimal | None, Meta(description="As it is set, in the ad account’s currency.")]
    budget_id: str


def recast(source: object, shape: type[Shape], **given: Any) -> Shape:
    """A `shape` whose fields are those `given`, and otherwise the attributes of `source` of the same name."""
    names = _hints(shape)  # type: ignore[arg-type]
    return shape(**{name: getattr(source, name) for name in names if name not in given}, **given)


def exact(money: float | None) -> Decimal | None:
    """A float holds 15 digits without fail, which is every cent up to the largest value that is stored."""
    return None if money is None or isnan(money) else Decimal(f"{round(money, 6):.15g}")


def unchanged(value: Any) -> Any:
    return value


def _marked_days(mark: TrackingMark) -> dict[str, object]:
    start, end = mark.period.as_text()
    return {"start": start, "end": end, "is_broken": mark.is_broken, "level": mark.level, "key": mark.key}


class Spelling(NamedTuple):
    type: Any  # in JSON
    convert: Callable[[Any], Any] = unchanged


SHOWN: dict[Any, Spelling] = {
    Period: Spelling(Span, lambda period: Span(*period.as_text())),
    Message: Spelling(str, words),
    datetime: Spelling(datetime, lambda stored: stored.replace(tzinfo=UTC)),
    TrackingMark: Spelling(MarkedDays, _marked_days),
    BudgetHolder: Spelling(
        RowHolder, lambda holder: recast(holder, RowHolder, name=holder.place.name, budget=holder.amount)
    ),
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
    Period: Spelling(StatedPeriod, StatedPeriod.as_period),
    TrackingMark: Spelling(MarkedDays, MarkedDays.as_mark),
}


@cache
def shown(hint: Any) -> Spelling:
    """How a value of this type is sent to a caller."""
    if hint in SHOWN:
        return SHOWN[hint]
    if not _is_record(hint):
        return _container(hint, shown)
    inner, own = {name: shown(each) for name, each in _hints(hint).items()}, SHOWN_FIELDS.get(hint, {})
    if not own and _is_as_declared(hint, inner):
        return Spelling(hint)

    def convert(record: Any) -> dict[str, Any]:
        values = {name: each.convert(getattr(record, name)) for name, each in inner.items()}
        return values | {name: each.convert(record) for name, each in own.items()}

    name = "Of".join(each.__name__ for each in (hint, *get_args(hint)))
    return Spelling(_struct(name, hint, Struct, inner | own, {}), convert)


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
    if issubclass(hint, Struct) and _is_as_declared(hint, inner):
        return Spelling(hint)

    def convert(sent: Input) -> Any:
        return hint(**{name: inner[name].convert(value) for name, value in sent.given().items()})

    name = ("New" if is_dataclass(hint) else "") + hint.__name__
    return Spelling(_struct(name, hint, Input, inner, defaults), convert)


def _container(hint: Any, spell: Callable[[Any], Spelling]) -> Spelling:
    """Annotations, unions and collections are spelt as what they hold is."""
    origin, args = get_origin(hint), get_args(hint)
    if origin is Annotated:
        kind, convert = spell(args[0])
        for note in args[1:]:
            kind = _constrained(kind, note) if isinstance(note, About) else Annotated[kind, note]
        return Spelling(kind, convert)
    if origin not in (Union, UnionType, list, tuple, dict, Mapping):
        return Spelling(hint)
    types = tuple(spell(arg).type for arg in args)
    is_union, is_mapping = origin in (Union, UnionType), origin in (dict, Mapping)
    kind = reduce(or_, types) if is_union else GenericAlias(dict if is_mapping else origin, types)
    convert = next((each.convert for each in map(spell, args) if each.convert is not unchanged), unchanged)
    if convert is unchanged:
        return Spelling(kind)
    if is_union:  # only one of its members may need converting, and the others must be plain
        return Spelling(kind, lambda value: value if _is_plain(value) else convert(value))
    if is_mapping:
        return Spelling(kind, lambda items: {key: convert(value) for key, value in items.items()})
    return Spelling(kind, lambda items: origin(map(convert, items)))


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


def _is_as_declared(record: Any, spellings: dict[str, Spelling]) -> bool:
    return spellings == {name: Spelling(hint) for name, hint in _hints(record).items()}


def _is_plain(value: Any) -> bool:
    return value is None or value is UNSET or isinstance(value, str | int | float)


@cache
def _hints(record: Any) -> dict[str, Any]:
    if not is_dataclass(record):
        return {field.name: field.type for field in msgspec.structs.fields(record)}
    found = declared(record).items()  # type: ignore[arg-type]
    return {name: Annotated[kind, about] if about else kind for name, (kind, about) in found}


def _defaults(record: Any) -> dict[str, Any]:
    """Plain defaults are documented. Any other is UNSET here, and left to the record itself."""
    optional = (each for each in signature(record).parameters.values() if each.default is not each.empty)
    found = {each.name: each.default if _is_plain(each.default) else UNSET for each in optional}
    return found | {"key": ""} if issubclass(record, ForRow) else found


def _struct(
    name: str, record: Any, base: type[Struct], spellings: dict[str, Spelling], defaults: dict[str, Any]
) -> type[Struct]:
    """A struct with these fields, and the record's docstring unless `dataclass` made that up."""
    listed = [(field, each.type, defaults.get(field, msgspec.NODEFAULT)) for field, each in spellings.items()]
    doc = record.__doc__ if record.__doc__ and not record.__doc__.startswith(f"{record.__name__}(") else None
    return msgspec.defstruct(name, listed, bases=(base,), kw_only=True, namespace={"__doc__": doc})
