"""The form for a budget and how it is spread over the days."""

from dataclasses import asdict
from datetime import date
from typing import Any, Self

from flask_wtf import FlaskForm
from wtforms import BooleanField, DateField, FieldList, Form, FormField, HiddenField, MonthField, RadioField
from wtforms.validators import InputRequired, Optional

from app.campaigns.campaigns import fingerprint
from app.planner.allocating.pacing import MOST_MARKS
from app.planner.phrases import period_noun
from app.records.pacing import DayWeight, MonthBudget, Monthly
from app.records.plans import Plan
from app.store.campaigns import Campaign
from app.web.fields import NumberField, choices_of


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
                DayWeight(each["first"], each["last"] or each["first"], float(each["weight"]))
                for each in days
            ),
        }
