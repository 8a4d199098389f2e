"""The Budget page: the pace, the budget itself, what other budgets would bring, and what is set now."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from datetime import date
from decimal import Decimal
from functools import partial
from http import HTTPStatus
from typing import Any, Self

from flask import Blueprint, abort, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from flask_wtf import FlaskForm
from werkzeug.datastructures import MultiDict
from wtforms import (
    DateField,
    Field,
    FieldList,
    Form,
    FormField,
    HiddenField,
    MonthField,
    RadioField,
    SelectField,
    StringField,
)
from wtforms.validators import InputRequired, Optional

from app import formats
from app.features.budgets.service.amounts import (
    TypedBudget,
    accounts_in,
    budgets_of,
    set_budgets,
    update_account,
)
from app.features.budgets.service.pacing import PacingCurves, pacing_of
from app.features.budgets.service.spending import (
    BudgetCurve,
    account_of,
    budget_curve,
    checked_more,
    checked_target,
)
from app.features.campaigns.service.settings import update_campaign
from app.http.access import load_campaign, signed_in_user
from app.http.charts import Spec, axis_of, points
from app.http.forms import NumberField, choices_of, form_status, refusals_shown_in, status_of
from app.http.templating import current_locale
from app.planner.calendar import suggested_lift
from app.planner.pacing import months_in
from app.planner.phrases import period_noun
from app.records.ads import NAMES_AND_IDS, BudgetKind, Delivery, Level, place_of
from app.records.errors import Refusal
from app.records.plans import Plan
from app.records.reports import Pacing
from app.records.results import History, Period
from app.records.retired import without_retired
from app.records.settings import MOST_MARKS, Event, MonthBudget, Monthly, Settings
from app.store.campaigns import Campaign
from app.store.plans import latest_plan
from app.store.results import history_of, load_history, load_results, periods_with_results
from app.store.teams import Role

blueprint = Blueprint("budgets", __name__, url_prefix="/campaigns/<int:campaign_id>/budget")
KINDS = {
    BudgetKind.UNKNOWN: "Not known",
    BudgetKind.DAILY: "Daily",
    BudgetKind.LIFETIME: "Lifetime",
    BudgetKind.SHARED: "Shared",
    BudgetKind.ELSEWHERE: "Set elsewhere",
}
DELIVERIES = {
    Delivery.UNKNOWN: "Not known",
    Delivery.ACTIVE: "Active",
    Delivery.PAUSED: "Paused",
    Delivery.ENDED: "Ended",
}


class AccountForm(FlaskForm):
    class Meta:
        csrf = False  # it would look under the form's prefix. Every POST's own token is checked anyway

    currency = StringField("Currency", default="")
    rate = NumberField("Exchange rate")
    account_id = StringField("Account ID", default="")
    time_zone = StringField("Time zone", default="")


WEEKDAYS = {"": "Every day", "56": "Weekends", "01234": "Monday to Friday"}
FOR_EVER = date(2100, 12, 31)
CARRY_OVER_DAYS = 730  # how far back it is offered


class _Line(Form):
    """One line of a list. An empty line is no entry, but a half-filled one is a mistake."""

    def validate(self, extra_validators: Any = None) -> bool:
        if super().validate(extra_validators) and self.is_filled:
            for field in self.needed():
                if field.data is None:
                    field.errors = ["This is needed too."]
        return not self.errors

    def needed(self) -> list[Field]:
        return list(self)

    @property
    def is_filled(self) -> bool:
        return any(field.data not in (None, "") for field in self)


class MonthLine(_Line):
    month = MonthField("Month", [Optional()], render_kw={"placeholder": "YYYY-MM"})
    amount = NumberField("Budget")


class EventLine(_Line):
    first = DateField("From", [Optional()])
    last = DateField("To", [Optional()])
    days = SelectField("On", choices=choices_of(WEEKDAYS), default="", validate_choice=False)
    weight = NumberField("Lift")

    def needed(self) -> list[Field]:
        return [self.weight] if self.days.data else [self.first]

    def event(self, campaign: Campaign, planned: date) -> Event:
        """The typed event. One that recurs runs from the planned day on, and last year can give the lift."""
        weekdays = tuple(int(day) for day in self.days.data or "" if day in "0123456")
        first = self.first.data or planned
        last, lift = self.last.data or (FOR_EVER if weekdays else first), self.weight.data
        if lift is not None:
            return Event(first, last, float(lift), weekdays)
        results, days = load_history(campaign).results, Period.of_days(first, last)
        try:
            return Event(first, last, suggested_lift(results, campaign.settings.goal, days))
        except Refusal:
            self.weight.errors = ["This is needed too."]
            raise


class PacingForm(FlaskForm):
    budget = NumberField("Budget", [InputRequired("This is needed.")])
    per = RadioField("The budget is", default="period")
    carry_over_from = SelectField(
        "Carry over what is left or overspent",
        coerce=lambda day: date.fromisoformat(str(day)) if day else None,
    )
    start_date = DateField("Start date", [Optional()])
    end_date = DateField("End date", [Optional()])
    own_months = FieldList(FormField(MonthLine), max_entries=MOST_MARKS + 1)
    events = FieldList(FormField(EventLine), max_entries=MOST_MARKS + 1)
    seen = HiddenField()

    @classmethod
    def of(cls, campaign: Campaign, plan: Plan, **options: Any) -> Self:
        settings, monthly = campaign.settings, campaign.settings.monthly or Monthly()
        events = [
            asdict(each)
            | {"days": "".join(map(str, each.weekdays)), "last": None if each.last == FOR_EVER else each.last}
            for each in settings.day_weights
        ]
        form = cls(
            budget=settings.budget,
            per="month" if settings.monthly else "total" if settings.budget_is_total else "period",
            carry_over_from=monthly.carry_over_from,
            start_date=settings.start_date,
            end_date=settings.end_date,
            own_months=[*map(asdict, monthly.months), {}],
            events=[*events, {}],
            seen=campaign.revision,
            **options,
        )
        kinds = {"period": f"For each {period_noun(settings)}", "month": "For each month", "total": "A total"}
        form.per.choices = choices_of(kinds)
        for line in form.events:
            if line.days.data not in WEEKDAYS:  # the API takes any weekdays
                line.days.choices = choices_of(WEEKDAYS | {line.days.data: "The weekdays that were set"})
        starts = {monthly.carry_over_from} if monthly.carry_over_from else set()
        if plan.period.dated:
            since = min(periods_with_results(campaign), default=plan.period).first
            since = max(since, plan.period.first - CARRY_OVER_DAYS)
            starts |= {month.start for month in months_in(Period(since, plan.period.first))}
        offered = {str(start): f"From {start:%B %Y} on" for start in sorted(starts, reverse=True)}
        form.carry_over_from.choices = choices_of({"": "No"} | offered)
        return form

    def changes(self, campaign: Campaign, plan: Plan) -> dict[str, Any]:
        """The fields of `Settings` that it holds."""
        months = sorted(
            (MonthBudget(**line.data) for line in self.own_months if line.is_filled),
            key=lambda each: each.month,
        )
        return {name: self[name].data for name in ("budget", "start_date", "end_date")} | {
            "budget_is_total": self.per.data == "total",
            "budget_is_guessed": False,
            "monthly": Monthly(self.carry_over_from.data, tuple(months))
            if self.per.data == "month"
            else None,
            "day_weights": tuple(
                line.form.event(campaign, plan.period.start) for line in self.events if line.is_filled
            ),
        }


@blueprint.get("")
def show(campaign_id: int) -> str:
    return _render(load_campaign(campaign_id))


@blueprint.post("")
def save(campaign_id: int) -> ResponseReturnValue:
    campaign = load_campaign(campaign_id, Role.EDITOR)
    plan = latest_plan(campaign).plan
    form = PacingForm.of(campaign, plan)
    if form.validate():
        with refusals_shown_in(form):
            change = update_campaign(
                campaign, signed_in_user().email, form.changes(campaign, plan), form.seen.data
            )
            flash("Budget saved. The plan is up to date." if change else "Nothing changed.")
            return redirect(url_for(".show", campaign_id=campaign_id))
        if form_status(form) == HTTPStatus.CONFLICT:
            form.seen.data = campaign.revision
    return _render(campaign, form=form), form_status(form)


@blueprint.post("/set")
def save_set(campaign_id: int) -> ResponseReturnValue:
    """Each row is named by one of its ads, and carries what it showed, so that only edits are saved."""
    campaign = load_campaign(campaign_id, Role.EDITOR)
    typed, errors = [], {}
    for name in request.form:
        if name.startswith("shown-") and (row := name.removeprefix("shown-")).isdecimal():
            try:
                typed += _edited(row[:10])
            except Refusal as refusal:
                errors[int(row[:10])] = str(refusal)
    if errors:
        return _render(campaign, errors=errors, problem="Nothing was saved. Correct the marked amounts."), 400
    try:
        change = set_budgets(campaign, signed_in_user().email, typed) if typed else None
    except Refusal as refusal:
        return _render(campaign, problem=f"Nothing was saved. {refusal}"), status_of(refusal)
    flash("Saved. The plan starts from these budgets." if change else "Nothing changed.")
    return redirect(url_for(".show", campaign_id=campaign_id, _anchor="set"))


def _edited(row: str) -> list[TypedBudget]:
    level, *shown = request.form[f"shown-{row}"].split("|")
    amount, kind, delivery = sent = [
        request.form.get(f"{name}-{row}", "").strip() for name in ("amount", "kind", "delivery")
    ]
    if sent == shown:
        return []
    if not (level in NAMES_AND_IDS and kind in KINDS and delivery in DELIVERIES):
        abort(400)
    is_retyped = [amount, kind] != shown[:2]
    value = formats.parse_number(amount, current_locale()) if amount and is_retyped else None
    forgets = is_retyped and not amount
    return [TypedBudget(int(row), Level(level), value, BudgetKind(kind), Delivery(delivery), forgets=forgets)]


@blueprint.post("/accounts/<int:ad_id>")
def save_account(campaign_id: int, ad_id: int) -> ResponseReturnValue:
    """The account is named by one of its ads."""
    campaign, form = load_campaign(campaign_id, Role.EDITOR), AccountForm(prefix=f"{ad_id}-")
    if form.validate():
        with refusals_shown_in(form):
            change = update_account(campaign, signed_in_user().email, ad_id, form.data)
            flash(
                "Saved. Results that are already stored keep their amounts." if change else "Nothing changed."
            )
            return redirect(url_for(".show", campaign_id=campaign_id, _anchor="set"))
    return _render(campaign, failed={ad_id: form}), form_status(form)


def _render(
    campaign: Campaign,
    *,
    form: PacingForm | None = None,
    errors: Mapping[int, str] | None = None,
    problem: str = "",
    failed: Mapping[int | None, AccountForm] | None = None,
) -> str:
    results, plan = load_results(campaign), latest_plan(campaign).plan
    places, history = without_retired(results, campaign.settings), history_of(campaign, results)
    levels = [
        level for level in reversed(NAMES_AND_IDS) if any(place_of(ad, level).name for ad in places.ads)
    ]
    level = next((each for each in levels if each == request.args.get("level")), None)
    accounts = [
        (account, ads, (failed or {}).get(ads[0].id) or _account_form(asdict(account), ads[0].id))
        for account, ads in accounts_in(places)
    ]
    return render_template(
        "budgets/show.html",
        campaign=campaign,
        rows=budgets_of(places, campaign.settings, level),
        accounts=accounts,
        level=level,
        levels=levels,
        kinds=KINDS,
        deliveries=DELIVERIES,
        as_of=lambda holder: Period(
            holder.budgets[-1].last, holder.budgets[-1].last, campaign.settings.cadence.is_dated
        ),
        typed=request.form,
        errors=errors or {},
        problem=problem,
        plan=plan,
        form=form or PacingForm.of(campaign, plan, formdata=None),
        date=date,
        **_pacing(campaign, plan, history),
        **_spending(campaign, history),
    )


def _account_form(stored: Mapping[str, object], ad_id: int | None) -> AccountForm:
    return AccountForm(MultiDict(), prefix=f"{ad_id}-", data=stored)


def _pacing(campaign: Campaign, plan: Plan, history: History) -> dict[str, Any]:
    if not (paced := pacing_of(campaign, plan, request.args.get("month", type=date.fromisoformat), history)):
        return {}
    pacing, curves = paced
    return {"pacing": pacing, "pace_chart": _pace_chart(pacing, curves, campaign.settings)}


def _pace_chart(pacing: Pacing, curves: PacingCurves, settings: Settings) -> Spec:
    estimate, low, high = (points(column) for column in curves.projected.T)
    series: list[Spec] = [
        {"name": "Spent" if settings.goal.is_money else "Used", "values": points(curves.spent), "colour": 0},
        {"name": "At this rate", "values": estimate, "low": low, "high": high, "colour": 2, "dashed": True},
        {"name": "On pace", "values": points(curves.due), "colour": -1},
    ]
    if not (pacing.days_left and pacing.projected):
        del series[1]
    if pacing.budget is None:
        del series[-1]
    return {
        "labels": [formats.day(date.fromordinal(day)) for day in curves.days.tolist()],
        "series": [each | {"plain": True} for each in series],
        "y": axis_of(settings.cost, settings, min=0),
    }


def _spending(campaign: Campaign, history: History) -> dict[str, Any]:
    """Each of the two questions is answered, or refused, by itself."""
    settings, query = campaign.settings, request.args
    per_month = (
        query.get("per", "month" if settings.monthly else "period") == "month" and settings.cadence.is_dated
    )
    adjusted = settings.is_adjusted and "reported" not in query
    if not (account := account_of(campaign, history, per_month=per_month, adjusted=adjusted)):
        return {}
    unanswered = {}

    def asked(name: str, check: Callable[[Decimal | None], float]) -> float:
        try:
            typed = query.get(name, "").strip(" ×x")
            return check(formats.parse_number(typed, current_locale()) if typed else None)
        except Refusal as refusal:
            unanswered[name] = str(refusal)
            return check(None)

    curve = budget_curve(
        account,
        asked("more", partial(checked_more, account)),
        asked("target", partial(checked_target, settings)),
    )
    return {
        "curve": curve,
        "curve_chart": _curve_chart(curve, settings),
        "unanswered": unanswered,
        "per_month": per_month,
        "adjusted": adjusted,
    }


def _curve_chart(curve: BudgetCurve, settings: Settings) -> Spec:
    def column(name: str) -> list[float | None]:
        return points([0, *(getattr(point, name) for point in curve.points)])

    name = settings.success.capitalize()
    line = {"x": column("budget"), "values": column("results"), "low": column("low"), "high": column("high")}
    marks = {"Now": curve.present.budget, "Data ends": curve.data_ends_at}
    return {
        "series": [line | {"name": name, "plain": True}],
        "marks": [{"x": at, "text": text} for text, at in marks.items()],
        "x": axis_of(settings.cost, settings, title="Total budget", min=0, max=curve.points[-1].budget),
        "y": axis_of(settings.success, settings, title=name, min=0),
    }
