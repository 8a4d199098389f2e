"""The one way to bind and handle a form.

    form = NameForm()  # or a plain Form(), if it has only buttons, ticks or a grid
    if form.validate_on_submit():  # only where it has declared fields
        with form.handling():
            change = rename(form.name.data, form.read_number(f"lock:{key}"))
            return done(url_for(".show"), "Saved.", changed=change)
    return form.page("name.html")

A button that has no page of its own to show a refusal on uses `refusal_flashed` in place of `handling`.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import date
from decimal import Decimal
from enum import StrEnum
from functools import cache
from types import NoneType
from typing import Any, ClassVar, TypeVar, get_args

from babel import Locale
from babel.core import get_global
from babel.numbers import get_currency_name, get_territory_currencies
from flask import flash, redirect, render_template, request
from flask_wtf import FlaskForm
from werkzeug import Response
from werkzeug.datastructures import FileStorage, MultiDict
from wtforms import BooleanField, DateField, Field, IntegerField, SelectChoice, SelectField, StringField
from wtforms.validators import InputRequired, Optional
from wtforms.widgets import TextInput

from app import formats
from app.http import vocabulary
from app.http.templating import current_locale
from app.records.ads import Level
from app.records.declaring import Unit, declared
from app.records.errors import Conflict, Gone, Refusal, blaming
from app.records.settings import Aim, Cadence, Discount, Goal, Method, Settings
from app.store.database import db

T = TypeVar("T")

POSTED = object()


class Form(FlaskForm):
    """What was posted, and what was wrong with it.

    A subclass declares the inputs that are always there as WTForms fields. The `read_` methods bind the
    rest, whose names depend on the data: a grid's cells, a list of ticks, the button that was pressed.
    """

    class Meta:
        csrf = False  # `app.http.protection` has checked the token of every POST before its view runs

    def __init__(self, formdata: Any = POSTED, **options: Any) -> None:
        """With `formdata=None` it shows what is stored, as beside another form that was just posted."""
        sent = request.form if formdata is POSTED else formdata
        super().__init__(sent or None, **options)
        self.sent: MultiDict[str, str] = sent or MultiDict()  # as it was typed, for a page to show again
        self.refusal: Refusal | None = None  # of the form as a whole
        self.problems: dict[str, str] = {}  # by the name of an input that is not a declared field

    def has(self, name: str) -> bool:
        """Whether that button was pressed, that box ticked or that input sent."""
        return name in self.sent

    def read_text(self, name: str) -> str:
        return self.sent.get(name, "")

    def read_list(self, name: str) -> list[str]:
        return self.sent.getlist(name)

    def read_as(self, name: str, kind: Callable[[str], T]) -> T | None:
        """An ID or a member of an enum. None if the input is missing or holds something else."""
        return self.sent.get(name, type=kind)

    def read_number(self, name: str, subject: str = "") -> Decimal | None:
        """A number in the user's locale, or None if the input is empty. A refusal starts with `subject`."""
        text = self.read_text(name)
        with blaming(name, subject):
            return formats.parse_number(text, current_locale()) if text.strip() else None

    def read_files(self, name: str) -> list[FileStorage]:
        return request.files.getlist(name)

    @contextmanager
    def checking(self, name: str) -> Iterator[None]:
        """Note a refusal from the block in `problems` and carry on, so that a grid shows all its faults."""
        try:
            yield
        except Refusal as refusal:
            self.problems[name] = str(refusal)

    @contextmanager
    def handling(self, *, in_place: bool = False) -> Iterator[None]:
        """Roll back if the block is refused, and carry on after it.

        The refusal is shown at the declared field that it names, or else above the page. With `in_place`,
        the template shows `form.refusal` where it sees fit.
        """
        try:
            yield
        except Gone:
            raise
        except Refusal as refusal:
            db.session.rollback()
            self.refusal = refusal
            if refusal.field in self:
                self[refusal.field].errors = [str(refusal)]
            elif not in_place:
                flash(str(refusal), "error")

    @property
    def http_status(self) -> int:
        if self.refusal:
            return status_of(self.refusal)
        return 400 if self.errors or self.problems else 200

    def page(self, template: str, **values: Any) -> tuple[str, int]:
        return render_template(template, form=self, **values), self.http_status


def status_of(refusal: Refusal) -> int:
    return 404 if isinstance(refusal, Gone) else 409 if isinstance(refusal, Conflict) else 400


def form_with(**fields: Field) -> Form:
    """A form that is too small to need a class of its own."""
    return type("SmallForm", (Form,), fields)()


def done(url: str, message: str, *, changed: object = True) -> Response:
    """Say what a form has done, and go on to a page."""
    flash(message if changed else "Nothing changed.")
    return redirect(url)


@contextmanager
def refusal_flashed() -> Iterator[None]:
    """Roll back and flash a refusal from the block, and carry on. A page out of date is only a warning."""
    form = Form()
    with form.handling(in_place=True):
        yield
    if form.refusal:
        flash(str(form.refusal), "warning" if isinstance(form.refusal, Conflict) else "error")


class NumberField(Field):
    """A Decimal of zero or more, or None if it is left empty."""

    widget = TextInput()
    data: Decimal | None

    def __call__(self, **attributes: Any) -> Any:
        return super().__call__(inputmode="decimal", autocomplete="off", **attributes)

    def _value(self) -> str:
        return self.raw_data[0] if self.raw_data else formats.typed(self.data, current_locale())

    def process_formdata(self, valuelist: list[str]) -> None:
        if valuelist:
            self.data = None
            if valuelist[0].strip() or self.flags.required:
                self.data = formats.parse_number(valuelist[0], current_locale())


@cache
def currencies() -> dict[str, str]:
    """The names of the currencies in use today, by code."""
    codes = {code for land in get_global("territory_currencies") for code in get_territory_currencies(land)}
    return {code: f"{code} · {get_currency_name(code, locale='en')}" for code in sorted(codes)}


def local_currency() -> str:
    territory = Locale.parse(current_locale()).territory
    return next(iter(get_territory_currencies(territory) if territory else ()), Settings.currency)


def choices_of(names: Mapping[Any, str]) -> list[SelectChoice]:
    return [SelectChoice(value, name) for value, name in names.items()]


def enum_field(label: str, names: dict[Any, str], **options: Any) -> SelectField:
    """A choice between members of one enum, each under its name for people."""
    kind: type[StrEnum] = type(next(iter(names)))
    return SelectField(label, choices=choices_of(names), coerce=kind, **options)


NEEDED = [InputRequired("This is needed.")]
_CHOICES: dict[type, dict[Any, str]] = {
    Goal: vocabulary.GOALS,
    Cadence: vocabulary.CADENCES,
    Level: vocabulary.LEVELS,
    Aim: vocabulary.AIMS,
    Method: vocabulary.METHODS,
    Discount: vocabulary.DISCOUNTS,
}


class PercentField(NumberField):
    """A fraction, which is shown and typed as a percentage."""

    def _value(self) -> str:
        if self.raw_data or self.data is None:
            return super()._value()
        return formats.typed(100 * Decimal(str(self.data)), current_locale())

    def process_formdata(self, valuelist: list[str]) -> None:
        super().process_formdata([text.strip(" %") for text in valuelist])
        if valuelist and self.data is not None:
            self.data /= 100


class SettingsForm(Form):
    """Has a field for each of `SETTINGS`, made from its declaration unless the class defines its own."""

    SETTINGS: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        for name in cls.SETTINGS:
            if not hasattr(cls, name):
                setattr(cls, name, _setting_field(name))

    def settings(self) -> dict[str, Any]:
        """What was typed, as fields of `Settings`. An empty field gives the default."""
        found = {}
        for name in filter(self.__contains__, self.SETTINGS):
            value = self[name].data
            if value in (None, ""):
                found[name] = getattr(Settings, name, None)
            else:
                found[name] = float(value) if _kind_of(name) is float else value
        return found


def _kind_of(setting: str) -> Any:
    hint = declared(Settings)[setting].type
    return get_args(hint)[0] if NoneType in get_args(hint) else hint


def _setting_field(name: str) -> Field:
    kind, about = _kind_of(name), declared(Settings)[name].about
    assert about
    options = {"description": about.description, "default": getattr(Settings, name, None)}
    if issubclass(kind, StrEnum):
        names = _CHOICES.get(kind) or {each: each.replace("_", " ").capitalize() for each in kind}
        return enum_field(about.label, names, **options)
    if about.unit is Unit.FRACTION:
        return PercentField(f"{about.label} (%)", **options)
    if kind in (Decimal, float):
        return NumberField(about.label, [] if hasattr(Settings, name) else NEEDED, **options)
    plain = {bool: BooleanField, int: IntegerField, date: DateField, str: StringField}
    return plain[kind](about.label, [Optional()], **options)


def changed_inputs(form: MultiDict[str, str]) -> dict[str, list[str]]:
    """The inputs that differ from what they showed, which a hidden field `was:NAME` holds.

    A group whose boxes were all unticked has no values.
    """
    names = dict.fromkeys(name.removeprefix("was:") for name in form)
    return {name: form.getlist(name) for name in names if form.getlist(name) != form.getlist(f"was:{name}")}
