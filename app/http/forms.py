"""What forms share: numbers in the user's locale, and refusals shown at their field."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from decimal import Decimal
from enum import StrEnum
from typing import Any

from flask import flash
from flask_wtf import FlaskForm
from wtforms import Field, SelectChoice, SelectField
from wtforms.widgets import TextInput

from app import formats
from app.http.templating import current_locale
from app.records.errors import Conflict, Gone, Refusal
from app.store.database import db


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


def choices_of(names: Mapping[Any, str]) -> list[SelectChoice]:
    return [SelectChoice(value, name) for value, name in names.items()]


def enum_field(label: str, names: dict[Any, str], **options: Any) -> SelectField:
    """A choice between members of one enum, each under its name for people."""
    kind: type[StrEnum] = type(next(iter(names)))
    return SelectField(label, choices=choices_of(names), coerce=kind, **options)


def status_of(refusal: Refusal) -> int:
    return 404 if isinstance(refusal, Gone) else 409 if isinstance(refusal, Conflict) else 400


def form_status(*forms: FlaskForm) -> int:
    return 400 if any(form.errors for form in forms) else 200


def show_refusal(form: FlaskForm, refusal: Refusal) -> int:
    """Put the message at the field that it names, or else on the whole form. Return the HTTP status."""
    if refusal.field in form:
        form[refusal.field].errors = [str(refusal)]
    else:
        form.form_errors.append(str(refusal))
    return status_of(refusal)


@contextmanager
def refusals_shown_in(form: FlaskForm) -> Iterator[None]:
    """Carries on after the block. A refusal that names none of the form's fields gets an error page."""
    try:
        yield
    except Refusal as refusal:
        if refusal.field not in form:
            raise
        db.session.rollback()
        show_refusal(form, refusal)


@contextmanager
def conflict_flashed() -> Iterator[None]:
    """For a button whose page was out of date. Carries on after the block, to show how things now stand."""
    try:
        yield
    except Conflict as conflict:
        flash(str(conflict), "warning")
