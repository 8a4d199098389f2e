"""The public calculator."""

from flask import Blueprint, render_template, request
from flask.typing import ResponseReturnValue
from werkzeug.datastructures import MultiDict

from app.calculator.split import Calculation, from_text, from_totals
from app.calculator.weighted import FUNNEL
from app.ingest.files import Examined
from app.records.errors import Question, Refusal
from app.web import charts, pasting
from app.web.calculator_form import CalculatorForm
from app.web.templating import current_locale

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
