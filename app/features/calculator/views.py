"""The public calculator and its form."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import islice, zip_longest
from typing import ClassVar

import msgspec
from flask import Blueprint, render_template, request
from flask.typing import ResponseReturnValue
from werkzeug.datastructures import MultiDict

from app import formats
from app.engine.checks import option
from app.features.calculator.service import (
    FUNNEL,
    MAX_ADS,
    MAX_TEXT,
    Calculation,
    Total,
    Wishes,
    from_text,
    from_totals,
)
from app.features.results.service import pasting
from app.http import charts
from app.http.forms import changed_answers
from app.http.templating import current_locale
from app.ingest.answers import ImportAnswers
from app.ingest.checks import MAX_VALUE
from app.ingest.files import Examined
from app.readers import tidy
from app.records.errors import Question, Refusal
from app.records.settings import Goal, Method
from app.store.teams import digest

COLUMNS = ("name", "trials", "successes")
FEWEST_ROWS = 3
ADDED_ROWS = 3
MOST_ROWS_SHOWN = 2 * MAX_ADS
WEIGHTED = "weighted"  # as a goal


@dataclass
class CalculatorForm:
    typed: MultiDict[str, str] = field(default_factory=MultiDict)
    errors: dict[str, str] = field(default_factory=dict)  # by field, and for a cell by `column-row`
    answers: ImportAnswers = field(default_factory=ImportAnswers)
    weights: ClassVar = FUNNEL  # the names of their fields

    @property
    def text(self) -> str:
        return self.typed.get("text", "").strip("\r\n")

    @property
    def text_fits(self) -> bool:
        return len(self.text) <= MAX_TEXT

    @property
    def rows(self) -> list[tuple[str, ...]]:
        """The grid as it was typed, with room for another ad. Far past the limit, the rest is not shown."""
        rows = list(islice(self._typed_rows(), MOST_ROWS_SHOWN))
        spare = ADDED_ROWS if "more" in self.typed else int(bool(rows) and any(rows[-1]))
        return rows + [("", "", "")] * max(spare, FEWEST_ROWS - len(rows))

    @property
    def remembered(self) -> str:
        """The reader's answers for a hidden field. They hold for this text and no other."""
        return f"{digest(self.text)}:{msgspec.json.encode(self.answers).decode()}"

    def read_answers(self) -> ImportAnswers:
        about, _, earlier = self.typed.get("answers", "").partition(":")
        if about == digest(self.text):
            try:
                self.answers = msgspec.json.decode(earlier, type=ImportAnswers)
            except msgspec.DecodeError as error:
                raise Refusal("The earlier answers about this text were damaged. Try again.") from error
            self.answers = changed_answers(self.typed, self.answers)
        return self.answers

    def totals(self) -> list[Total]:
        filled = [(at, row) for at, row in enumerate(self._typed_rows()) if "".join(row).strip()]
        if len(filled) > MAX_ADS:
            raise Refusal(f"The calculator takes {MAX_ADS:,} ads, and this is {len(filled):,}.")
        return [self._total(at, *row) for at, row in filled]

    def wishes(self) -> Wishes:
        """A weight that is typed in makes the goal the weighted one, unless another was chosen."""
        method = option(Method, self.typed.get("method") or Wishes.method)
        budget = self._number("budget", self.typed.get("budget", ""))
        goal = self.typed.get("goal", "")
        if goal not in ("", WEIGHTED):
            return Wishes(method, budget, option(Goal, goal))
        typed = {name: self._number(name, self.typed.get(name, "")) for name in FUNNEL}
        weights = {name: None if weight is None else float(weight) for name, weight in typed.items()}
        is_weighted = goal == WEIGHTED or any(weight is not None for weight in weights.values())
        return Wishes(method, budget, weights=weights if is_weighted else None)

    def _typed_rows(self) -> Iterator[tuple[str, ...]]:
        return zip_longest(*(self.typed.getlist(column) for column in COLUMNS), fillvalue="")

    def _total(self, at: int, name: str, trials_text: str, successes_text: str) -> Total:
        """An ad with only a name is new."""
        trials_cell, successes_cell = f"trials-{at}", f"successes-{at}"
        trials = self._number(trials_cell, trials_text)
        successes = self._number(successes_cell, successes_text)
        if trials and not successes_text.strip():
            self.errors[successes_cell] = "Enter 0 if there were none."
        elif successes and not trials_text.strip():
            self.errors[trials_cell] = "Out of how many?"
        elif trials is not None and successes and successes > trials:
            self.errors[successes_cell] = "More than the trials."
        return Total(tidy(name) or f"Ad {at + 1}", float(trials or 0), float(successes or 0))

    def _number(self, place: str, text: str) -> Decimal | None:
        if not text.strip():
            return None
        try:
            number = formats.parse_number(text, current_locale())
        except Refusal as refusal:
            self.errors[place] = str(refusal)
            return None
        if number > MAX_VALUE:
            self.errors[place] = f"At most {formats.number(MAX_VALUE, current_locale())}."
            return None
        return number


blueprint = Blueprint("calculator", __name__)
blueprint.add_app_template_global(CalculatorForm)

EXAMPLE = {
    "name": ["Free shipping", "Two for one", "Five-star reviews"],
    "trials": ["4000", "4000", "4000"],
    "successes": ["52", "61", "74"],
}


@blueprint.route("/calculator", methods=["GET", "POST"])
def calculate() -> ResponseReturnValue:
    is_example = request.method == "GET" and "example" in request.args
    form = CalculatorForm(MultiDict(EXAMPLE) if is_example else request.form)
    if not form.typed or "more" in form.typed:
        return _render(form)
    try:
        return _render(form, calculation=_calculation(form))
    except Question as question:
        can_be_answered = question.choices or question.field == "year"
        return _render(
            form, refusal=question, asked=can_be_answered and Examined("", first_rows=question.rows)
        ), 400
    except Refusal as refusal:
        if refusal.field in ("budget", "goal", *FUNNEL):
            form.errors[refusal.field] = str(refusal)
        return _render(form, refusal=refusal), 400


@blueprint.post("/calculator/paste")
def paste() -> pasting.Answer:
    return pasting.for_calculator(request.form.get("text", ""), current_locale())


def _calculation(form: CalculatorForm) -> Calculation:
    """Pasted text is used wherever there is any, and otherwise the grid."""
    wishes, is_pasted = form.wishes(), bool(form.text.strip())
    totals = [] if is_pasted else form.totals()
    if form.errors:
        raise Refusal("Some numbers could not be used. They are marked below.")
    return from_text(form.text, form.read_answers(), wishes) if is_pasted else from_totals(totals, wishes)


def _render(form: CalculatorForm, **page: object) -> str:
    return render_template("calculator/show.html", calculator=form, charts=charts, **page)
