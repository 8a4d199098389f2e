"""The answers about a file, as the import's page and the calculator send them."""

from dataclasses import fields, replace
from typing import Any

import msgspec
from werkzeug.datastructures import MultiDict

from app import formats
from app.http.templating import current_locale
from app.ingest.answers import ImportAnswers, parse_period
from app.readers import tidy
from app.records.errors import Refusal

SEVERAL_CHOICES = ("result_types", "campaigns", "without")
_ONE_CHOICE = {each.name for each in fields(ImportAnswers)} - {
    *SEVERAL_CHOICES,
    *("columns", "period", "channel", "trust_rows", "rates", "newer"),
}
_SHOWN = "was:"  # before the name of a hidden field that holds what an input showed
_LONGEST_CHANNEL = 60


def changed_answers(form: MultiDict[str, str], earlier: ImportAnswers) -> ImportAnswers:
    """The earlier answers, with whatever the user has changed on the page."""
    changed = changed_inputs(form)
    given: dict[str, Any] = {name: changed[name].strip() for name in _ONE_CHOICE if changed.get(name)}
    given |= {name: form.getlist(name) for name in SEVERAL_CHOICES if name in changed}
    if "every_campaign" in form:
        given["campaigns"] = []
    elif not given.get("campaigns", True):
        raise Refusal("Tick at least one campaign.", "campaigns")
    if "without" in given:
        given["without"] += earlier.without or ()
    given["newer"] = [*earlier.newer, *form.getlist("newer")]
    if "channel" in changed:
        given["channel"] = tidy(changed["channel"])[:_LONGEST_CHANNEL]
    if "trust_rows" in changed:
        given["trust_rows"] = True
    if form.get("first") and ("first" in changed or "last" in changed):
        given["period"] = msgspec.to_builtins(parse_period(form["first"], form.get("last", "")))
    rates = {code: text for code, text in inputs_under("rate:", changed).items() if text}
    given["rates"] = {**earlier.rates} | {
        code: float(formats.parse_number(text, current_locale())) for code, text in rates.items()
    }
    # Each question about columns has its own group of buttons: columns, columns2 and so on.
    chosen = (
        choice.rpartition("=")[::2] for name, choice in form.items(multi=True) if name.startswith("columns")
    )
    given["columns"] = inputs_under("column:", changed).to_dict() | dict(chosen)
    try:
        answers = msgspec.convert(msgspec.to_builtins(earlier) | given, ImportAnswers, strict=False)
    except msgspec.ValidationError as error:
        raise Refusal(f"That answer cannot be used. {error}") from error
    return replace(answers, columns=answers.over(earlier).columns)


def changed_inputs(form: MultiDict[str, str]) -> MultiDict[str, str]:
    """The inputs that differ from what they showed. One of boxes that have all been unticked is empty."""
    names = dict.fromkeys(name.removeprefix(_SHOWN) for name in form)
    return MultiDict(
        (name, form.get(name, "")) for name in names if form.getlist(name) != form.getlist(_SHOWN + name)
    )


def inputs_under(prefix: str, form: MultiDict[str, str]) -> MultiDict[str, str]:
    pairs = form.items(multi=True)
    return MultiDict((name.removeprefix(prefix), value) for name, value in pairs if name.startswith(prefix))
