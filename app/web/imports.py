"""Uploading or pasting a file, its preview, and confirming it."""

from contextlib import suppress

from flask import Blueprint, abort, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from app.campaigns import uploads
from app.campaigns.imports import preview_file
from app.planner.calendar import period_to_enter
from app.readers import limits
from app.records.errors import Refusal
from app.store.campaigns import Campaign
from app.store.imports import Upload, find_upload
from app.store.results import periods_with_results
from app.store.teams import Role
from app.web.access import load_campaign, load_team, my_teams, signed_in_user
from app.web.campaigns import local_currency
from app.web.fields import show_refusal, status_of
from app.web.import_forms import MEANINGS, StartForm, Suggestion, changed_answers
from app.web.templating import current_locale

blueprint = Blueprint("imports", __name__)

_LONGEST_TEXT_SHOWN = 200_000  # pasted text comes back for mending, unless it would freeze the page


@blueprint.route("/campaigns/import", methods=["GET", "POST"])
def start() -> ResponseReturnValue:
    return _receive(my_teams(Role.EDITOR)[0].id, None)


@blueprint.route("/campaigns/<int:campaign_id>/imports", methods=["GET", "POST"])
def upload(campaign_id: int) -> ResponseReturnValue:
    campaign = load_campaign(campaign_id, Role.EDITOR)
    return _receive(campaign.team_id or abort(404), campaign)


def _receive(team_id: int, campaign: Campaign | None) -> ResponseReturnValue:
    if request.method != "POST":
        return render_template("imports/upload.html", campaign=campaign)
    file = request.files.get("file")
    content = file.read(limits.MAX_BYTES + 1) if file else request.form.get("text", "").encode()
    try:
        kept = uploads.keep_file(team_id, campaign, file.filename or "" if file else "", content)
    except Refusal as refusal:
        return render_template("imports/upload.html", campaign=campaign, problem=refusal), 400
    address = url_for(".preview", upload_id=kept.id)
    # The script that shows an upload's progress opens the preview itself.
    return ("", 201, {"Location": address}) if "X-Upload" in request.headers else redirect(address, 303)


@blueprint.route("/imports/<upload_id>", methods=["GET", "POST"])
def preview(upload_id: str) -> ResponseReturnValue:
    kept, campaign = _load_upload(upload_id)
    if kept.is_imported:
        return _to_plan(kept.campaign_id)
    if request.method != "POST":
        return _show(kept, campaign)
    if "afresh" in request.form:
        uploads.start_afresh(kept)
        return _show(kept, campaign)
    try:
        earlier = uploads.answers_of(kept)
        answers = changed_answers(request.form, earlier)
        if answers != earlier:  # what is imported must be what was shown
            uploads.answer(kept, answers)
        elif "confirm" in request.form:
            return _confirm(kept, campaign) if campaign else _start_campaign(kept)
    except Refusal as refusal:
        return _show(kept, campaign, refusal), status_of(refusal)
    return _show(kept, campaign)


def _load_upload(upload_id: str) -> tuple[Upload, Campaign | None]:
    signed_in_user()
    kept = find_upload(upload_id) if upload_id.isalnum() else None
    if kept is None:
        abort(404, "A file is kept for a day until it is imported. Upload it again.")
    if kept.campaign_id:
        return kept, load_campaign(kept.campaign_id, Role.EDITOR)
    load_team(kept.team_id, Role.EDITOR)
    return kept, None


def _to_plan(campaign_id: int | None) -> ResponseReturnValue:
    return redirect(url_for("plans.latest", campaign_id=campaign_id), 303)


def _confirm(kept: Upload, campaign: Campaign) -> ResponseReturnValue:
    outcome = uploads.confirm(kept, campaign, signed_in_user().email)
    changed = outcome.merge.changes_anything
    flash(f"Imported {outcome.summary(current_locale())}." if changed else "The file held nothing new.")
    return _to_plan(campaign.id)


def _start_campaign(kept: Upload) -> ResponseReturnValue:
    form = StartForm(request.form)
    if not form.validate():
        field, errors = next(iter(form.errors.items()))
        raise Refusal(errors[0], field)
    team = load_team(form.team_id.data, Role.EDITOR)
    with suppress(uploads.AlreadyImported):
        author = signed_in_user().email
        uploads.start_campaign(kept, team.id, author, form.name.data, form.time_zone.data, form.chosen())
    return _to_plan(kept.campaign_id)


def _show(kept: Upload, campaign: Campaign | None, refusal: Refusal | None = None) -> str:
    file = uploads.file_of(kept)
    shown = preview_file(campaign, file)
    problem, suggestion, form = shown.problem, None, None
    if shown.outcome and campaign is None:
        try:
            suggestion = Suggestion(shown.outcome, file.name, local_currency())
            form = suggestion.form(request.form)
        except Refusal as no_goal:
            problem = no_goal
    if form and refusal:
        show_refusal(form, refusal)
    return render_template(
        "imports/preview.html",
        campaign=campaign,
        upload=kept,
        preview=shown,
        problem=problem,
        refusal=refusal if form is None and str(refusal) != str(problem) else None,
        suggestion=suggestion,
        form=form,
        meanings=MEANINGS,
        due=campaign
        and period_to_enter(periods_with_results(campaign), campaign.settings.cadence, campaign.today()),
        text=file.content.decode(errors="replace")
        if not file.name and len(file.content) < _LONGEST_TEXT_SHOWN
        else "",
    )
