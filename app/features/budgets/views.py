"""The Budget page: the pace, the budget itself, what other budgets would bring, and what is set now."""

from collections.abc import Mapping
from dataclasses import asdict
from datetime import date
from decimal import Decimal
from typing import Any, Self

from flask import Blueprint, abort, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from flask_wtf import FlaskForm
from werkzeug.datastructures import MultiDict
from wtforms import (
    BooleanField,
    DateField,
    FieldList,
    Form,
    FormField,
    HiddenField,
    MonthField,
    RadioField,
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
from app.features.budgets.service.spending import BudgetCurve, curve_of
from app.features.campaigns.service.settings import fingerprint, update_campaign
from app.http.access import load_campaign, signed_in_user
from app.http.charts import Spec, points
from app.http.forms import NumberField, choices_of, show_refusal, status_of
from app.http.templating import current_locale
from app.planner.phrases import period_noun
from app.records.ads import NAMES_AND_IDS, BudgetKind, Delivery, Level, place_of
from app.records.errors import Conflict, Refusal
from app.records.overview import Pacing
from app.records.pacing import MOST_MARKS, Event, MonthBudget, Monthly
from app.records.plans import Plan
from app.records.results import Period
from app.records.settings import Settings
from app.store.campaigns import Campaign
from app.store.plans import latest_plan
from app.store.results import load_places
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
            **({} if request.endpoint == "budgets.save" else {"formdata": None}),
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


@blueprint.get("")
def show(campaign_id: int) -> str:
    return _render(load_campaign(campaign_id))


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
    return _render(campaign, form=form), status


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
    campaign, form, status = load_campaign(campaign_id, Role.EDITOR), AccountForm(prefix=f"{ad_id}-"), 400
    if form.validate():
        try:
            change = update_account(campaign, signed_in_user().email, ad_id, form.data)
            flash(
                "Saved. Results that are already stored keep their amounts." if change else "Nothing changed."
            )
            return redirect(url_for(".show", campaign_id=campaign_id, _anchor="set"))
        except Refusal as refusal:
            status = show_refusal(form, refusal)
    return _render(campaign, failed={ad_id: form}), status


def _render(
    campaign: Campaign,
    *,
    form: PacingForm | None = None,
    errors: Mapping[int, str] | None = None,
    problem: str = "",
    failed: Mapping[int | None, AccountForm] | None = None,
) -> str:
    places, plan = load_places(campaign), latest_plan(campaign).plan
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
        rows=budgets_of(places, level or campaign.settings.level, only=bool(level)),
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
        form=form or PacingForm.of(campaign, plan),
        date=date,
        **_pacing(campaign, plan),
        **_spending(campaign),
    )


def _account_form(stored: Mapping[str, object], ad_id: int | None) -> AccountForm:
    return AccountForm(MultiDict(), prefix=f"{ad_id}-", data=stored)


def _pacing(campaign: Campaign, plan: Plan) -> dict[str, Any]:
    if not (paced := pacing_of(campaign, plan, request.args.get("month", type=date.fromisoformat))):
        return {}
    pacing, curves = paced
    return {"pacing": pacing, "curves": curves, "pace_chart": _pace_chart(pacing, curves, campaign.settings)}


def _pace_chart(pacing: Pacing, curves: PacingCurves, settings: Settings) -> Spec:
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


def _spending(campaign: Campaign) -> dict[str, Any]:
    settings, refusal = campaign.settings, None
    per = request.args.get("per", "month" if settings.monthly else "period")
    view = {"per_month": per == "month" and settings.cadence.is_dated, "adjusted": "adjusted" in request.args}
    try:
        curve = curve_of(campaign, more=_amount("more"), target=_amount("target"), **view)
    except Refusal as error:
        curve, refusal = curve_of(campaign, more=None, target=None, **view), error
    return {
        "curve": curve,
        "curve_chart": curve and _curve_chart(curve, settings),
        "refusal": refusal,
        **view,
    }


def _amount(name: str) -> Decimal | None:
    typed = request.args.get(name, "").strip(" ×x")
    return formats.parse_number(typed, current_locale()) if typed else None


def _curve_chart(curve: BudgetCurve, settings: Settings) -> Spec:
    def column(name: str) -> list[float | None]:
        return points([0, *(getattr(point, name) for point in curve.points)])

    success, money = settings.goal.success, {"format": "money", "currency": settings.currency}
    line = {"x": column("budget"), "values": column("results"), "low": column("low"), "high": column("high")}
    marks = {"Now": curve.present.budget, "Data ends": curve.data_ends_at}
    return {
        "series": [line | {"name": success.capitalize(), "plain": True}],
        "marks": [{"x": at, "text": text} for text, at in marks.items()],
        "x": money | {"title": "Total budget", "min": 0, "max": curve.points[-1].budget},
        "y": (money if success.is_money else {}) | {"title": success.capitalize(), "min": 0},
    }
