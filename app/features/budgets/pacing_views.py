"""The pacing page: spend against the budget, and the form that sets it."""

from dataclasses import asdict
from datetime import date
from typing import Any, Self

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from flask_wtf import FlaskForm
from wtforms import BooleanField, DateField, FieldList, Form, FormField, HiddenField, MonthField, RadioField
from wtforms.validators import InputRequired, Optional

from app import formats
from app.features.budgets.service.pacing import PacingCurves, pacing_of
from app.features.campaigns.service.settings import fingerprint, update_campaign
from app.http.access import load_campaign, signed_in_user
from app.http.charts import Spec, points
from app.http.forms import NumberField, choices_of, show_refusal
from app.planner.pacing import MOST_MARKS
from app.planner.phrases import period_noun
from app.records.errors import Conflict, Refusal
from app.records.overview import Pacing
from app.records.pacing import Event, MonthBudget, Monthly
from app.records.plans import Plan
from app.records.settings import Settings
from app.store.campaigns import Campaign
from app.store.plans import latest_plan
from app.store.teams import Role


class _Line(Form):
    """One line of a list. An empty line is no entry, but a half-filled one is a mistake."""

    def validate(self, extra_validators: Any = None) -> bool:
        if super().validate(extra_validators) and self.is_filled:
            for field in self:
                if field.data is None and field.short_name != "last":
                    field.errors = ["This is needed too."]
        return not self.errors

    @property
    def is_filled(self) -> bool:
        return any(field.data is not None for field in self)


class MonthLine(_Line):
    month = MonthField("Month", [Optional()], render_kw={"placeholder": "YYYY-MM"})
    amount = NumberField("Budget")


class DaysLine(_Line):
    first = DateField("From", [Optional()])
    last = DateField("To", [Optional()])
    weight = NumberField("Times the usual")


class PacingForm(FlaskForm):
    budget = NumberField("Budget", [InputRequired("This is needed.")])
    per = RadioField("The budget is")
    carries_over = BooleanField("Carry what a month leaves, or overspends, over to the next")
    start_date = DateField("Start date", [Optional()])
    end_date = DateField("End date", [Optional()])
    own_months = FieldList(FormField(MonthLine), max_entries=MOST_MARKS + 1)
    marked_days = FieldList(FormField(DaysLine), max_entries=MOST_MARKS + 1)
    seen = HiddenField()

    carry_over_from: date  # if it is turned on: as before, or else from the planned month

    @classmethod
    def of(cls, campaign: Campaign, plan: Plan) -> Self:
        settings, monthly = campaign.settings, campaign.settings.monthly or Monthly()
        form = cls(
            budget=settings.budget,
            per="month" if settings.monthly else "total" if settings.budget_is_total else "period",
            carries_over=monthly.carry_over_from is not None,
            start_date=settings.start_date,
            end_date=settings.end_date,
            own_months=[*map(asdict, monthly.months), {}],
            marked_days=[*map(asdict, settings.day_weights), {}],
            seen=fingerprint(campaign),
        )
        kinds = {"period": f"For each {period_noun(settings)}", "month": "For each month", "total": "A total"}
        form.per.choices = choices_of(kinds)
        form.carry_over_from = monthly.carry_over_from or plan.period.start.replace(day=1)
        return form

    def changes(self) -> dict[str, Any]:
        """As fields of `Settings`."""
        months = [MonthBudget(**line.data) for line in self.own_months if line.is_filled]
        days = [line.data for line in self.marked_days if line.is_filled]
        monthly = Monthly(
            self.carry_over_from if self.carries_over.data else None,
            tuple(sorted(months, key=lambda each: each.month)),
        )
        return {name: self[name].data for name in ("budget", "start_date", "end_date")} | {
            "budget_is_total": self.per.data == "total",
            "monthly": monthly if self.per.data == "month" else None,
            "day_weights": tuple(
                Event(each["first"], each["last"] or each["first"], float(each["weight"])) for each in days
            ),
        }


blueprint = Blueprint("pacing", __name__, url_prefix="/campaigns/<int:campaign_id>/pacing")


@blueprint.get("")
def show(campaign_id: int) -> str:
    campaign = load_campaign(campaign_id)
    plan = latest_plan(campaign).plan
    return _render(campaign, plan, PacingForm.of(campaign, plan))


@blueprint.post("")
def save(campaign_id: int) -> ResponseReturnValue:
    campaign = load_campaign(campaign_id, Role.EDITOR)
    plan = latest_plan(campaign).plan
    form, status = PacingForm.of(campaign, plan), 400
    if form.validate():
        try:
            change = update_campaign(campaign, signed_in_user().email, form.changes(), form.seen.data)
            flash("Budget saved. The plan is up to date." if change else "Nothing changed.")
            return redirect(url_for(".show", campaign_id=campaign_id))
        except Refusal as refusal:
            status = show_refusal(form, refusal)
            if isinstance(refusal, Conflict):
                form.seen.data = fingerprint(campaign)
    return _render(campaign, plan, form), status


def _render(campaign: Campaign, plan: Plan, form: PacingForm) -> str:
    page: dict[str, Any] = {}
    if paced := pacing_of(campaign, plan, request.args.get("month", type=date.fromisoformat)):
        pacing, curves = paced
        page = {"pacing": pacing, "curves": curves, "spec": _chart(pacing, curves, campaign.settings)}
    return render_template("pacing/show.html", campaign=campaign, plan=plan, form=form, date=date, **page)


def _chart(pacing: Pacing, curves: PacingCurves, settings: Settings) -> Spec:
    estimate, low, high = (points(column) for column in curves.projected.T)
    series: list[Spec] = [
        {"name": "Spent" if settings.goal.is_money else "Used", "values": points(curves.spent), "colour": 0},
        {"name": "At this rate", "values": estimate, "low": low, "high": high, "colour": 2, "dashed": True},
        {"name": "On pace", "values": points(curves.due), "colour": -1},
    ]
    if not (pacing.days_left and pacing.projected):
        del series[1]
    axis = {"format": "money", "currency": settings.currency} if settings.goal.is_money else {}
    return {
        "labels": [formats.day(date.fromordinal(day)) for day in curves.days.tolist()],
        "series": [each | {"plain": True} for each in series],
        "y": axis | {"min": 0},
    }
