"""The budgets page: what is set on the platforms, and the ad accounts that it is set in."""

from collections.abc import Mapping
from dataclasses import asdict

from flask import Blueprint, abort, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from flask_wtf import FlaskForm
from werkzeug.datastructures import MultiDict
from wtforms import StringField

from app import formats
from app.features.budgets.service.amounts import (
    TypedBudget,
    accounts_in,
    budgets_of,
    set_budgets,
    update_account,
)
from app.http.access import load_campaign, signed_in_user
from app.http.forms import NumberField, show_refusal, status_of
from app.http.templating import current_locale
from app.records.ads import NAMES_AND_IDS, BudgetKind, Delivery, Level, place_of
from app.records.errors import Refusal
from app.records.results import Period
from app.store.campaigns import Campaign
from app.store.results import load_places
from app.store.teams import Role

blueprint = Blueprint("budgets", __name__, url_prefix="/campaigns/<int:campaign_id>/budgets")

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


@blueprint.get("")
def index(campaign_id: int) -> str:
    return _render(load_campaign(campaign_id))


@blueprint.post("")
def save(campaign_id: int) -> ResponseReturnValue:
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
    return redirect(url_for(".index", campaign_id=campaign_id))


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
            return redirect(url_for(".index", campaign_id=campaign_id))
        except Refusal as refusal:
            status = show_refusal(form, refusal)
    return _render(campaign, failed={ad_id: form}), status


def _render(
    campaign: Campaign,
    *,
    errors: Mapping[int, str] | None = None,
    problem: str = "",
    failed: Mapping[int | None, AccountForm] | None = None,
) -> str:
    places = load_places(campaign)
    levels = [
        level for level in reversed(NAMES_AND_IDS) if any(place_of(ad, level).name for ad in places.ads)
    ]
    level = next((each for each in levels if each == request.args.get("level")), None)
    accounts = [
        (account, ads, (failed or {}).get(ads[0].id) or _account_form(asdict(account), ads[0].id))
        for account, ads in accounts_in(places)
    ]
    return render_template(
        "budgets/index.html",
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
    )


def _account_form(stored: Mapping[str, object], ad_id: int | None) -> AccountForm:
    return AccountForm(MultiDict(), prefix=f"{ad_id}-", data=stored)
