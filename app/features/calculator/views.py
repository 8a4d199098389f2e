"""The public calculator and its form."""

from itertools import zip_longest

import msgspec
from flask import Blueprint, render_template, request
from flask.typing import ResponseReturnValue
from werkzeug.datastructures import MultiDict
from wtforms import SelectField

from app import formats
from app.engine import option
from app.features.calculator.service import (
    FUNNEL,
    MAX_ADS,
    MAX_TEXT,
    Calculation,
    Wishes,
    from_text,
    from_totals,
)
from app.features.results.service import Pasted, paste_totals
from app.http.forms import Form, NumberField, changed_inputs, choices_of
from app.http.templating import current_locale
from app.http.vocabulary import GOALS, METHODS
from app.ingest.answers import ImportAnswers, changed_answers
from app.ingest.checks import MAX_VALUE
from app.readers import tidy
from app.readers.reading import Reading
from app.records.errors import Question, Refusal
from app.records.settings import Goal, Method
from app.store.teams import digest

COLUMNS = ("name", "trials", "successes")
FEWEST_ROWS = 3
ADDED_ROWS = 3
MOST_ROWS_SHOWN = 2 * MAX_ADS
WEIGHTED = "weighted"
GOAL_CHOICES = {"": "The natural one for these results"} | GOALS
GOAL_CHOICES[WEIGHTED] = "Most weighted value for the money"
EXAMPLE = {
    "name": ["Free shipping", "Two for one", "Five-star reviews"],
    "trials": ["4000", "4000", "4000"],
    "successes": ["52", "61", "74"],
}


class CalculatorForm(Form):
    """Besides these fields it has a grid, whose cells are called `column-row` in `problems`, and a text."""

    WEIGHTS = FUNNEL

    method = SelectField("Method", choices=choices_of(METHODS), validate_choice=False)
    goal = SelectField("Goal", choices=choices_of(GOAL_CHOICES), default="")
    budget = NumberField("Budget to split (optional)")
    impressions = NumberField("Impressions")
    engagements = NumberField("Engagements")
    clicks = NumberField("Clicks")
    conversions = NumberField("Conversions")
    answers = ImportAnswers()

    @property
    def text(self) -> str:
        return self.read_text("text").strip("\r\n")

    @property
    def text_fits(self) -> bool:
        return len(self.text) <= MAX_TEXT

    @property
    def rows(self) -> list[tuple[str, ...]]:
        """The grid as it was typed, with room for another ad. Far past the limit, the rest is not shown."""
        rows = self._typed_rows()[:MOST_ROWS_SHOWN]
        spare = ADDED_ROWS if self.has("more") else int(bool(rows) and any(rows[-1]))
        return rows + [("", "", "")] * max(spare, FEWEST_ROWS - len(rows))

    @property
    def remembered(self) -> str:
        """The reader's answers for a hidden field. They hold for this text and no other."""
        return f"{digest(self.text)}:{msgspec.json.encode(self.answers).decode()}"

    def calculation(self) -> Calculation:
        """Pasted text is used wherever there is any, and otherwise the grid."""
        is_pasted = bool(self.text.strip())
        totals = [] if is_pasted else self._totals()
        if not self.validate() or self.problems:
            raise Refusal("Some numbers could not be used. They are marked below.")
        if is_pasted:
            return from_text(self.text, self._read_answers(), self._wishes())
        return from_totals(totals, self._wishes())

    def _read_answers(self) -> ImportAnswers:
        about, _, earlier = self.read_text("answers").partition(":")
        if about == digest(self.text):
            try:
                self.answers = msgspec.json.decode(earlier, type=ImportAnswers)
            except msgspec.DecodeError as error:
                raise Refusal("The earlier answers about this text were damaged. Try again.") from error
            self.answers = changed_answers(self.answers, changed_inputs(self.sent), current_locale())
        return self.answers

    def _wishes(self) -> Wishes:
        """A weight that is typed in makes the goal the weighted one, unless another was chosen."""
        method = option(Method, self.method.data or Wishes.method)
        if self.goal.data in GOALS:
            return Wishes(method, self.budget.data, Goal(self.goal.data))
        weights = {name: None if self[name].data is None else float(self[name].data) for name in FUNNEL}
        is_weighted = self.goal.data == WEIGHTED or any(weight is not None for weight in weights.values())
        return Wishes(method, self.budget.data, weights=weights if is_weighted else None)

    def _typed_rows(self) -> list[tuple[str, ...]]:
        return list(zip_longest(*map(self.read_list, COLUMNS), fillvalue=""))

    def _totals(self) -> list[tuple[str, float, float]]:
        filled = [(at, row) for at, row in enumerate(self._typed_rows()) if "".join(row).strip()]
        if len(filled) > MAX_ADS:
            raise Refusal(f"The calculator takes {MAX_ADS:,} ads, and this is {len(filled):,}.")
        return [self._total(at, *row) for at, row in filled]

    def _total(self, at: int, name: str, trials_text: str, successes_text: str) -> tuple[str, float, float]:
        """An ad with only a name is new."""
        trials_cell, successes_cell = f"trials-{at}", f"successes-{at}"
        trials, successes = self._count(trials_cell, trials_text), self._count(successes_cell, successes_text)
        if trials and not successes_text.strip():
            self.problems[successes_cell] = "Enter 0 if there were none."
        elif successes and not trials_text.strip():
            self.problems[trials_cell] = "Out of how many?"
        elif successes > trials and trials_cell not in self.problems:
            self.problems[successes_cell] = "More than the trials."
        return tidy(name) or f"Ad {at + 1}", trials, successes

    def _count(self, cell: str, text: str) -> float:
        """The cell's number, or zero if it is empty or at fault."""
        with self.checking(cell):
            if (count := formats.parse_number(text.strip() or "0", current_locale())) > MAX_VALUE:
                raise Refusal(f"At most {formats.number(MAX_VALUE, current_locale())}.")
            return float(count)
        return 0


blueprint = Blueprint("calculator", __name__)
blueprint.add_app_template_global(CalculatorForm)


@blueprint.route("/calculator", methods=["GET", "POST"])
def calculate() -> ResponseReturnValue:
    is_example = request.method == "GET" and "example" in request.args
    form = CalculatorForm(MultiDict(EXAMPLE)) if is_example else CalculatorForm()
    calculation = asked = None
    if form.sent and not form.has("more"):
        with form.handling(in_place=True):
            calculation = form.calculation()
    if isinstance(form.refusal, Question) and (form.refusal.choices or form.refusal.field == "year"):
        asked = Reading("", first_rows=form.refusal.rows)
    page = {"calculator": form, "calculation": calculation, "asked": asked}
    return render_template("calculator/show.html", **page), form.http_status


@blueprint.post("/calculator/paste")
def paste() -> Pasted:
    return paste_totals(Form().read_text("text"), current_locale())
