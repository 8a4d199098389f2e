"""The limits page."""

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from app.campaigns.campaigns import fingerprint, update_campaign
from app.records.errors import Conflict, Refusal
from app.records.settings import Bound
from app.store.ads import load_ads
from app.store.plans import latest_plan
from app.store.teams import Role
from app.web.access import load_campaign, signed_in_user
from app.web.fields import show_refusal
from app.web.limits_form import ThresholdsForm, read_limits, tables_for, typed_limits

blueprint = Blueprint("limits", __name__, url_prefix="/campaigns/<int:campaign_id>/limits")


@blueprint.route("", methods=["GET", "POST"])
def edit(campaign_id: int) -> ResponseReturnValue:
    campaign = load_campaign(campaign_id, Role.EDITOR)
    settings, plan = campaign.settings, latest_plan(campaign).plan
    form = ThresholdsForm.of(settings, fingerprint(campaign))
    tables = tables_for(load_ads(campaign.id), settings, plan)
    typed = request.form.to_dict() if form.is_submitted() else typed_limits(settings, tables)
    limits, errors = read_limits(typed, settings, tables)
    status = 400 if form.is_submitted() else 200
    if form.validate_on_submit() and not errors:
        try:
            change = update_campaign(
                campaign, signed_in_user().email, form.changes() | {"limits": limits}, form.seen.data
            )
            flash("Limits saved." if change else "Nothing changed.")
            return redirect(url_for("plans.latest", campaign_id=campaign_id))
        except Refusal as refusal:
            status = show_refusal(form, refusal)
            if isinstance(refusal, Conflict):
                form.seen.data = fingerprint(campaign)
    state = {"form": form, "tables": tables, "typed": typed, "errors": errors, "failed": status == 400}
    return render_template(
        "limits/edit.html", campaign=campaign, plan=plan, bounds=list(Bound), **state
    ), status
