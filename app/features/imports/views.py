"""Uploading or pasting files, their preview, and confirming it."""

from collections.abc import Sequence
from typing import Any

import msgspec
from flask import Blueprint, abort, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from app.features.imports import forms, service
from app.features.imports.forms import StartForm, Suggestion, all_answers, sent_files, typed_over
from app.features.imports.service import NO_ANSWERS, NewCampaign, fingerprint, preview_import
from app.features.outcomes.service import import_business_data, set_apart
from app.http.access import load_campaign, load_team, my_teams, signed_in_user
from app.http.forms import SEVERAL_CHOICES, Form, local_currency
from app.http.routes import find_job
from app.http.templating import current_locale
from app.ingest.files import unpack
from app.jobs import Job
from app.planner.calendar import period_to_enter
from app.readers.reading import Reading
from app.records.errors import Conflict, Question, Refusal
from app.store.campaigns import Campaign
from app.store.imports import Upload, find_upload
from app.store.results import periods_with_results
from app.store.teams import Role

blueprint = Blueprint("imports", __name__)
blueprint.record_once(
    lambda state: state.app.jinja_env.globals.update(import_forms=forms, SEVERAL_CHOICES=SEVERAL_CHOICES)
)

_LONGEST_TEXT_SHOWN = 200_000  # pasted text comes back for mending, unless it would freeze the page


@blueprint.route("/campaigns/import", methods=["GET", "POST"])
def start() -> ResponseReturnValue:
    return _receive(my_teams(Role.EDITOR)[0].id, None)


@blueprint.route("/campaigns/<int:campaign_id>/imports", methods=["GET", "POST"])
def upload(campaign_id: int) -> ResponseReturnValue:
    campaign = load_campaign(campaign_id, Role.EDITOR)
    return _receive(campaign.team_id or abort(404), campaign)


def _receive(team_id: int, campaign: Campaign | None) -> ResponseReturnValue:
    if (form := Form()).is_submitted():
        with form.handling(in_place=True):
            # A shop's or a CRM's file is never kept, so it has no preview.
            own, files = set_apart(campaign, unpack(sent_files(text_field="text")), NO_ANSWERS)
            address = url_for("outcomes.show", campaign_id=campaign.id) if campaign else ""
            if files or not own:
                address = url_for(".preview", upload_id=service.keep_files(team_id, campaign, files).id)
            if own and campaign:
                flash(import_business_data(campaign, signed_in_user().email, own, current_locale()))
            # The script that shows an upload's progress opens the preview itself.
            return (
                ("", 201, {"Location": address}) if "X-Upload" in request.headers else redirect(address, 303)
            )
    if isinstance(form.refusal, Question):
        where = "To answer, add the file in Settings, under “What the client really gets”."
        form.refusal = Refusal(f"{form.refusal} {where}")
    return form.page("imports/upload.html", campaign=campaign, text=_if_short(form.read_text("text")))


@blueprint.get("/imports/<upload_id>")
def preview(upload_id: str) -> ResponseReturnValue:
    """The address carries the job that is at work on the upload, and what was typed for a new campaign."""
    job = find_job(request.args.get("job", ""))
    failure = Refusal(job.error) if job and job.error else None
    kept, campaign = _load_upload(upload_id, failure)
    if job and not job.finished:
        return render_template("imports/working.html", campaign=campaign, job=job)
    if kept.is_imported:
        return _to_plan(kept, job.result if job else None)
    if files := service.examined_files(kept):
        return _show(kept, campaign, files, failure)
    if failure:
        raise failure
    return _start(service.read_upload, kept)


@blueprint.post("/imports/<upload_id>")
def answer(upload_id: str) -> ResponseReturnValue:
    kept, campaign = _load_upload(upload_id)
    if kept.is_imported:
        return _to_plan(kept)
    form, earlier = Form(), service.answers_to(kept)
    if form.has("cancel"):
        service.discard(kept)
        address = url_for("results.enter", campaign_id=campaign.id) if campaign else url_for(".start")
        return redirect(address, 303)
    with form.handling(in_place=True):
        if (answers := all_answers(form, earlier)) != earlier:
            service.answer(kept, answers)  # what is imported must be what was shown
        elif form.read_text("seen") not in ("", fingerprint(earlier)):
            raise Conflict("The answers were changed after you opened this page. Look it over again.")
        elif form.has("confirm") and (files := service.examined_files(kept)):
            return _confirm(kept, files, None if campaign else StartForm(form.sent).new_campaign())
        return _to_preview(kept)
    if not (files := service.examined_files(kept)):
        flash(str(form.refusal), "warning")
        return _to_preview(kept)
    return _show(kept, campaign, files, form.refusal), form.http_status


def _load_upload(upload_id: str, failure: Refusal | None = None) -> tuple[Upload, Campaign | None]:
    signed_in_user()
    kept = find_upload(upload_id) if upload_id.isalnum() else None
    if kept is None:
        if failure:
            raise failure  # a job found the files unreadable, and dropped them
        abort(404, "Files are kept for a day until they are imported. Upload them again.")
    if kept.campaign_id:
        return kept, load_campaign(kept.campaign_id, Role.EDITOR)
    load_team(kept.team_id, Role.EDITOR)
    return kept, None


def _confirm(kept: Upload, files: Sequence[Reading], new: NewCampaign | None) -> ResponseReturnValue:
    author, locale = signed_in_user().email, current_locale()
    if not service.is_quick_to_store(files):
        seen = fingerprint(service.answers_to(kept))
        return _start(service.store_upload, kept, seen, author, msgspec.json.encode(new).decode(), locale)
    message = service.confirm(kept, author, new, files, locale)
    return _to_plan(kept, message) if message else _to_preview(kept)


def _start(job: Job, kept: Upload, *arguments: str) -> ResponseReturnValue:
    job_id = job.start(kept.id, *arguments, team_id=kept.team_id, key=kept.id)
    return _to_preview(kept, job=job_id)


def _to_preview(kept: Upload, **more: str) -> ResponseReturnValue:
    query: dict[str, Any] = typed_over(request.values) | more
    return redirect(url_for(".preview", upload_id=kept.id, **query), 303)


def _to_plan(kept: Upload, message: str | None = None) -> ResponseReturnValue:
    if message:
        flash(message)
    return redirect(url_for("plans.latest", campaign_id=kept.campaign_id), 303)


def _show(kept: Upload, campaign: Campaign | None, files: Sequence[Reading], refusal: Refusal | None) -> str:
    answers = service.answers_to(kept)
    outcome = problem = suggestion = form = None
    try:
        outcome = preview_import(campaign, files, answers)
        if campaign is None:
            suggestion = Suggestion(outcome, local_currency())
            form = suggestion.form(typed_over(request.values))
    except Refusal as error:
        problem = error
    if form and refusal and refusal.field in form:
        form[refusal.field].errors, refusal = [str(refusal)], None
    pasted = service.files_of(kept)[0].content if problem and not files[0].name else b""
    return render_template(
        "imports/preview.html",
        campaign=campaign,
        upload=kept,
        files=files,
        answers=answers,
        seen=fingerprint(answers),
        has_chosen=answers != NO_ANSWERS,
        outcome=outcome,
        problem=problem,
        refusal=refusal if str(refusal) != str(problem) else None,
        suggestion=suggestion,
        form=form,
        typed=typed_over(request.values),
        due=problem
        and campaign
        and period_to_enter(periods_with_results(campaign), campaign.settings.cadence, campaign.today()),
        text=_if_short(pasted.decode(errors="replace")),
    )


def _if_short(text: str) -> str:
    return text if len(text) < _LONGEST_TEXT_SHOWN else ""
