"""The page on which rows and channels get a role and a multiplier."""

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from app import formats
from app.features.campaigns.service.settings import fingerprint
from app.features.reports.service.adjustments import USUAL_MULTIPLIERS, Adjusted, Line
from app.features.reports.service.reviewing import adjusted_figures_of, set_adjustments
from app.http.access import load_campaign, signed_in_user
from app.http.forms import status_of
from app.http.templating import current_locale
from app.records import adjustments
from app.records.adjustments import Adjustment
from app.records.errors import Conflict, Refusal
from app.store.campaigns import Campaign
from app.store.teams import Role

blueprint = Blueprint("adjustments", __name__, url_prefix="/campaigns/<int:campaign_id>/adjustments")

ROLES = {
    adjustments.Role.PROSPECTING: "Prospecting",
    adjustments.Role.BRAND: "Brand search",
    adjustments.Role.RETARGETING: "Retargeting",
}


@blueprint.get("")
def show(campaign_id: int) -> str:
    campaign = load_campaign(campaign_id)
    return _render(campaign, adjusted_figures_of(campaign), fingerprint(campaign))


@blueprint.post("")
def save(campaign_id: int) -> ResponseReturnValue:
    campaign = load_campaign(campaign_id, Role.EDITOR)
    figures, seen = adjusted_figures_of(campaign), request.form.get("seen", "")
    try:
        change = set_adjustments(
            campaign, signed_in_user().email, list(filter(None, map(_read, figures.lines))), seen
        )
    except Refusal as refusal:
        seen = fingerprint(campaign) if isinstance(refusal, Conflict) else seen
        return _render(campaign, figures, seen, refusal), status_of(refusal)
    flash("Adjustments saved. The plan is up to date." if change else "Nothing changed.")
    return redirect(url_for(".show", campaign_id=campaign_id))


def _read(line: Line) -> Adjustment | None:
    """A role without a multiplier gets the role's usual one. A line that was not sent stays as it is."""
    name = f"{line.level}:{line.key}"
    if f"multiplier:{name}" not in request.form:
        return line.own
    role = request.form.get(f"role:{name}", type=adjustments.Role)
    role = role or (line.suggested_role if "use_suggestions" in request.form else None)
    if not (typed := request.form[f"multiplier:{name}"].strip()):
        return Adjustment(line.level, line.key, USUAL_MULTIPLIERS[role], role) if role else None
    try:
        number = formats.parse_number(typed.strip("%×x "), current_locale())
        multiplier = float(number / 100 if "%" in typed else number)
        if not adjustments.LEAST_MULTIPLIER <= multiplier <= adjustments.MOST_MULTIPLIER:
            raise Refusal(f"it must be from {adjustments.LEAST_MULTIPLIER} to {adjustments.MOST_MULTIPLIER}.")
    except Refusal as refusal:
        raise Refusal(f"The multiplier of “{line.name}”: {refusal}", f"multiplier:{name}") from None
    return Adjustment(line.level, line.key, multiplier, role)


def _render(campaign: Campaign, figures: Adjusted, seen: str, refusal: Refusal | None = None) -> str:
    page = {"figures": figures, "seen": seen, "refusal": refusal, "roles": ROLES, "usual": USUAL_MULTIPLIERS}
    return render_template("adjustments/show.html", campaign=campaign, **page)
