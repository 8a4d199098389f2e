"""The Budget page: the pace, the budget itself, what other budgets would bring, and what is set now."""

import re
from collections.abc import Callable, Sequence
from dataclasses import asdict
from datetime import date
from decimal import Decimal
from functools import partial
from typing import Any, Self

import wtforms
from flask import abort, request, url_for
from flask.typing import ResponseReturnValue
from msgspec import UNSET
from wtforms import (
    DateField,
    FieldList,
    FormField,
    HiddenField,
    MonthField,
    RadioField,
    SelectField,
    StringField,
)
from wtforms.validators import Optional

from app import formats
from app.features.budgets import service
from app.features.campaigns.service import update_campaign
from app.http.access import CampaignPages, signed_in_user
from app.http.forms import Form, NumberField, SettingsForm, choices_of, done
from app.http.templating import current_locale
from app.planner import spending
from app.planner.calendar import suggested_lift
from app.planner.pacing import months_in
from app.planner.phrases import period_noun
from app.records.ads import NAMES_AND_IDS, BudgetHolder, BudgetKind, Delivery, Level, place_of
from app.records.errors import Conflict, Refusal
from app.records.plans import Plan
from app.records.results import History, Period, Results
from app.records.retired import without_retired
from app.records.settings import MOST_MARKS, Event, MonthBudget, Monthly
from app.store.campaigns import Campaign
from app.store.plans import latest_plan
from app.store.results import history_of, load_history, load_results, periods_with_results

blueprint = CampaignPages("budgets", "/budget")
KINDS = {
    BudgetKind.UNKNOWN: "Not known",
    BudgetKind.DAILY: "Daily",
    BudgetKind.LIFETIME: "Lifetime",
    BudgetKind.SHARED: "Shared",
    BudgetKind.ELSEWHERE: "Set elsewhere",
}
DELIVERIES = {each: each.capitalize() for each in Delivery} | {Delivery.UNKNOWN: "Not known"}
WEEKDAYS = {"": "Every day", "56": "Weekends", "01234": "Monday to Friday"}
FOR_EVER = date(2100, 12, 31)
CARRY_OVER_DAYS = 730  # how far back it is offered


class AccountForm(Form):
    currency = StringField("Currency", default="")
    rate = NumberField("Exchange rate")
    account_id = StringField("Account ID", default="")
    time_zone = StringField("Time zone", default="")


class _Line(wtforms.Form):
    """One line of a list. An empty line is no entry, but a half-filled one is a mistake."""

    def validate(self, extra_validators: Any = None) -> bool:
        if super().validate(extra_validators) and self.is_filled:
            for field in self.needed():
                if field.data is None:
                    field.errors = ["This is needed too."]
        return not self.errors

    def needed(self) -> list[wtforms.Field]:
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

    def needed(self) -> list[wtforms.Field]:
        return [self.weight] if self.days.data else [self.first]

    def event(self, campaign: Campaign, planned: Period) -> Event:
        """The typed event. One that recurs runs from the planned day on, and last year can give the lift."""
        weekdays = tuple(int(day) for day in self.days.data or "" if day in "0123456")
        first = self.first.data or planned.start
        last, lift = self.last.data or (FOR_EVER if weekdays else first), self.weight.data
        if lift is not None:
            return Event(first, last, float(lift), weekdays)
        results, days = load_history(campaign).results, Period.of_days(first, last)
        try:
            return Event(first, last, suggested_lift(results, campaign.settings.goal, days))
        except Refusal:
            self.weight.errors = ["This is needed too."]
            raise


class PacingForm(SettingsForm):
    SETTINGS = ("budget", "start_date", "end_date")

    per = RadioField("The budget is", default="period")
    carry_over_from = SelectField(
        "Carry over what is left or overspent",
        coerce=lambda day: date.fromisoformat(str(day)) if day else None,
    )
    own_months = FieldList(FormField(MonthLine), max_entries=MOST_MARKS + 1)
    events = FieldList(FormField(EventLine), max_entries=MOST_MARKS + 1)
    seen = HiddenField()

    @classmethod
    def of(cls, campaign: Campaign, planned: Period, **options: Any) -> Self:
        settings, monthly = campaign.settings, campaign.settings.monthly or Monthly()
        events = [
            asdict(each)
            | {"days": "".join(map(str, each.weekdays)), "last": None if each.last == FOR_EVER else each.last}
            for each in settings.day_weights
        ]
        form = cls(
            obj=settings,
            per="month" if settings.monthly else "total" if settings.budget_is_total else "period",
            carry_over_from=monthly.carry_over_from,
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
        starts = {*_months_so_far(campaign, planned), monthly.carry_over_from}
        offered = {
            str(start): f"From {start:%B %Y} on" for start in sorted(filter(None, starts), reverse=True)
        }
        form.carry_over_from.choices = choices_of({"": "No"} | offered)
        return form

    def changes(self, campaign: Campaign, planned: Period) -> dict[str, Any]:
        """The fields of `Settings` that it holds."""
        months = [MonthBudget(**line.data) for line in self.own_months if line.is_filled]
        monthly = Monthly(self.carry_over_from.data, tuple(sorted(months, key=lambda each: each.month)))
        events = [line.form.event(campaign, planned) for line in self.events if line.is_filled]
        return self.settings() | {
            "budget_is_total": self.per.data == "total",
            "budget_is_guessed": False,
            "monthly": monthly if self.per.data == "month" else None,
            "day_weights": tuple(events),
        }


def _months_so_far(campaign: Campaign, planned: Period) -> list[date]:
    """The first day of each recent month, from that of the earliest result to that of the plan."""
    if not planned.dated:
        return []
    since = max(min(periods_with_results(campaign), default=planned).first, planned.first - CARRY_OVER_DAYS)
    return [month.start for month in months_in(Period(since, planned.first))]


@blueprint.get("")
def show(campaign: Campaign) -> ResponseReturnValue:
    return _page(campaign, Form())


@blueprint.post("")
def save(campaign: Campaign) -> ResponseReturnValue:
    planned = latest_plan(campaign).period
    form = PacingForm.of(campaign, planned)
    if form.validate():
        with form.handling():
            changes = form.changes(campaign, planned)
            change = update_campaign(campaign, signed_in_user().email, changes, form.seen.data)
            return done(url_for(".show"), "Budget saved. The plan is up to date.", changed=change)
    if isinstance(form.refusal, Conflict):
        form.seen.data = campaign.revision
    return _page(campaign, form)


@blueprint.post("/set")
def save_set(campaign: Campaign) -> ResponseReturnValue:
    """Each row is named by one of its ads, and carries what it showed, so that only edits are saved."""
    form, typed = Form(), []
    for name in form.sent:
        if row := re.fullmatch(r"shown-(\d{1,10})", name):
            with form.checking(f"amount-{row[1]}"):
                typed += _edited(form, row[1])
    if not form.problems:
        with form.handling(in_place=True):
            check = partial(_check_unchanged, campaign, form, typed)
            change = typed and service.set_budgets(campaign, signed_in_user().email, typed, check)
            message = "Saved. The plan starts from these budgets."
            return done(url_for(".show", _anchor="set"), message, changed=change)
    problem = form.refusal or "Correct the marked amounts."
    return _page(campaign, form, f"Nothing was saved. {problem}")


def _shown(holder: BudgetHolder) -> str:
    """What a row's inputs show, as its hidden input carries it."""
    return "|".join(
        [holder.level, formats.typed(holder.amount, current_locale()), holder.kind, holder.delivery]
    )


def _check_unchanged(
    campaign: Campaign, form: Form, typed: Sequence[service.TypedBudget], stored: Results
) -> None:
    """Refuse edits to rows that someone else has changed. A second try then replaces what is stored."""
    places = without_retired(stored, campaign.settings)
    rows = service.budgets_of(places, campaign.settings, _chosen_level(places))
    holders = {ad.id: held.holder for held in rows for ad in held.ads}
    form.sent = form.sent.copy()
    for row in (each.ad for each in typed if each.ad in holders):
        if form.read_text(f"shown-{row}") != (now := _shown(holders[row])):
            form.sent[f"shown-{row}"] = now
            amount = formats.typed(holders[row].amount, current_locale()) or "not known"
            form.problems[f"amount-{row}"] = f"The stored amount is now {amount}."
    if form.problems:
        raise Conflict(
            "Someone changed the marked budgets after you opened this page. Save again to replace them."
        )


def _edited(form: Form, row: str) -> list[service.TypedBudget]:
    level, *shown = form.read_text(f"shown-{row}").split("|")
    sent = [form.read_text(f"{name}-{row}").strip() for name in ("amount", "kind", "delivery")]
    if sent == shown:
        return []
    amount, kind, delivery = sent
    if not (level in NAMES_AND_IDS and kind in KINDS and delivery in DELIVERIES):
        abort(400)
    number = UNSET if [amount, kind] == shown[:2] else form.read_number(f"amount-{row}")
    return [service.TypedBudget(int(row), number, Level(level), BudgetKind(kind), Delivery(delivery))]


@blueprint.post("/accounts/<int:ad_id>")
def save_account(campaign: Campaign, ad_id: int) -> ResponseReturnValue:
    """The account is named by one of its ads."""
    form = AccountForm(prefix=f"{ad_id}-")
    if form.validate():
        with form.handling():
            change = service.update_account(campaign, signed_in_user().email, ad_id, form.data)
            address = url_for(".show", _anchor="set")
            return done(address, "Saved. Results that are already stored keep their amounts.", changed=change)
    return _page(campaign, form)


def _levels(places: Results) -> list[Level]:
    return [each for each in reversed(NAMES_AND_IDS) if any(place_of(ad, each).name for ad in places.ads)]


def _chosen_level(places: Results) -> Level | None:
    level = Form(request.args).read_as("level", Level)
    return level if level in _levels(places) else None


def _page(campaign: Campaign, posted: Form, problem: str = "") -> ResponseReturnValue:
    """The form that was `posted` is shown as it was typed, and the others with what is stored."""
    results, plan, settings = load_results(campaign), latest_plan(campaign).plan, campaign.settings
    places, history = without_retired(results, settings), history_of(campaign, results)
    query, level, accounts = Form(request.args), _chosen_level(places), []
    for each in service.accounts_in(places):
        stored = AccountForm(formdata=None, obj=each.account, prefix=f"{each.ads[0]}-")
        is_posted = isinstance(posted, AccountForm) and posted.currency.name == stored.currency.name
        accounts.append((each.account, each.ads, posted if is_posted else stored))
    form = posted if isinstance(posted, PacingForm) else PacingForm.of(campaign, plan.period, formdata=None)
    month = query.read_as("month", date.fromisoformat)
    pacing, days = service.pacing_of(campaign, plan, month, history) or (None, [])
    return posted.page(
        "budgets/show.html",
        campaign=campaign,
        rows=service.budgets_of(places, settings, level),
        accounts=accounts,
        level=level,
        levels=_levels(places),
        shown_of=_shown,
        kinds=KINDS,
        deliveries=DELIVERIES,
        as_of=lambda budget: Period(budget.last, budget.last, settings.cadence.is_dated),
        problem=problem,
        plan=plan,
        pacing_form=form,
        date=date,
        pacing=pacing,
        days=days,
        query=query,
        **_spending(campaign, plan, history, query),
    )


def _spending(campaign: Campaign, plan: Plan, history: History, query: Form) -> dict[str, Any]:
    """Each of the two questions is answered, or refused, by itself."""
    settings = campaign.settings
    per = query.read_text("per") or ("month" if settings.monthly else "period")
    per_month = per == "month" and settings.cadence.is_dated
    adjusted = settings.is_adjusted and not query.has("reported")
    if not (account := service.account_of(campaign, plan, history, per_month=per_month, adjusted=adjusted)):
        return {}

    def asked(name: str, check: Callable[[Decimal | None], float]) -> float:
        with query.checking(name):
            typed = query.read_text(name).strip(" ×x")
            return check(formats.parse_number(typed, current_locale()) if typed else None)
        return check(None)

    more = asked("more", partial(spending.checked_more, account))
    curve = spending.budget_curve(account, more, asked("target", partial(spending.checked_target, settings)))
    return {"curve": curve, "per_month": per_month, "adjusted": adjusted}
