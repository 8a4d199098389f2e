"""Uploading or pasting files, their preview with its questions, and the campaign that they may start."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import msgspec
from flask import Blueprint, abort, flash, g, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from werkzeug.datastructures import MultiDict
from werkzeug.exceptions import NotFound
from wtforms import BooleanField, SelectField, StringField

from app import formats
from app.features.campaigns.service import time_zones
from app.features.imports import service
from app.features.imports.service import NO_ANSWERS, Import, NewCampaign, fingerprint, preview_import
from app.features.outcomes.service import import_business_data, set_apart
from app.features.results.service import period_due
from app.http import vocabulary
from app.http.access import load_campaign, load_team, my_teams, signed_in_user
from app.http.forms import NEEDED, Form, NumberField, changed_inputs, currencies, enum_field, local_currency
from app.http.routes import find_job
from app.http.templating import current_locale
from app.ingest.accounts import RateQuestion
from app.ingest.answers import SEVERAL_CHOICES, ImportAnswers, changed_answers, under
from app.ingest.files import MAX_FILES
from app.jobs import Job
from app.planner.settings import looks_like_split_test, possible_goals, recent_budget, suggest_settings
from app.readers.reading import Answers, Meaning, Reading
from app.records.ads import Level
from app.records.errors import Conflict, Question, Refusal
from app.store.campaigns import Campaign
from app.store.imports import Upload, find_upload
from app.store.teams import Role

MEANINGS = {meaning: meaning.capitalize() for meaning in (Meaning.IGNORE, *Meaning)} | {
    Meaning.IGNORE: "Not used",
    Meaning.DATE: "Date or period",
    Meaning.END: "Last day",
    Meaning.AD_ID: "Ad ID",
    Meaning.GROUP: "Ad set or group",
    Meaning.GROUP_ID: "Ad set ID",
    Meaning.CAMPAIGN: "Platform campaign",
    Meaning.CAMPAIGN_ID: "Campaign ID",
    Meaning.ACCOUNT: "Ad account",
    Meaning.ACCOUNT_ID: "Account ID",
    Meaning.OUTCOME: "Another count, such as qualified leads",
    Meaning.MONEY_OUTCOME: "Another amount, such as profit",
}
# The answers that can be changed once they are settled: a label, and the choices unless it is typed.
SETTLED: dict[str, tuple[str, dict[str, str]]] = {
    "sheet": ("Sheet", {}),
    "year": ("Year of the latest date", {}),
    "date_order": ("Dates such as 03/04", {"day-first": "Day first", "month-first": "Month first"}),
    "date_span": (
        "Each date stands for",
        {
            "day": "That day",
            "week": "The week that starts then",
            "week-ending": "The week that ends then",
            "month": "Its month",
        },
    ),
    "decimal_mark": ("Decimal mark", {"point": "Point: 1,234.50", "comma": "Comma: 1.234,50"}),
    "money_unit": ("Amounts are in", {"whole": "Whole units", "cents": "Cents", "micros": "Millionths"}),
    "only_currency": ("Only rows in the currency", {}),
    "repeats": ("Repeated rows", {"add": "Are added up", "once": "Count once"}),
}
_COLUMNS_SHOWN = 12
_LONGEST_TEXT_SHOWN = 200_000  # pasted text comes back for mending, unless it would freeze the page
_SETTINGS = ("goal", "budget", "currency", "level", "split_test")


blueprint = Blueprint("imports", __name__)
_TABLES = {"MEANINGS": MEANINGS, "SETTLED": SETTLED, "SEVERAL_CHOICES": SEVERAL_CHOICES}
blueprint.record_once(lambda state: state.app.jinja_env.globals.update(_TABLES))


def _all_answers(form: Form, earlier: ImportAnswers) -> ImportAnswers:
    """The earlier answers, as the form changes them. Inputs about one file have names like `file2:year`."""
    if form.has("afresh"):
        return ImportAnswers(afresh=True)
    own, locale = dict(earlier.files or {}), current_locale()
    for at, name in enumerate(form.read_list("file_names")[:MAX_FILES]):
        if changed := changed_inputs(MultiDict(under(f"file{at}:", form.sent.to_dict(flat=False)))):
            said = own.get(name, Answers()).over(NO_ANSWERS)
            own[name] = changed_answers(said, changed, locale).over(Answers())
    own = {name: answers for name, answers in own.items() if answers != Answers()}
    return replace(changed_answers(earlier, changed_inputs(form.sent), locale), files=own or None)


def _typed_over(form: Form) -> dict[str, Any]:
    """Return the fields of `StartForm` in which the user has replaced the suggestion."""
    names, changed = ("name", "team_id", "time_zone", *_SETTINGS), changed_inputs(form.sent)
    return {name: form.read_text(name) for name in names if name in changed and form.read_text(name)}


@blueprint.app_template_global()
def entered(name: str, *shown: object) -> list[str]:
    """An input's values: those that the user has just entered and had refused, or else those to show."""
    if "entered" not in g:
        g.entered = changed_inputs(Form().sent)
    return g.entered.get(name, list(map(str, shown)))


@blueprint.app_template_global()
def file_in_question(files: Sequence[Reading], problem: Refusal) -> Reading | None:
    """The file that a problem is about. None if it is about how several files meet the stored results."""
    code = problem.currency if isinstance(problem, RateQuestion) else None
    concerned = (file for file in files if file.obstacles or code in file.currencies)
    return next(concerned, files[0] if len(files) == 1 else None)


@blueprint.app_template_global()
def platform_campaigns(files: Sequence[Reading]) -> dict[str, bool]:
    """The platform campaigns of all the files, each with whether it is imported."""
    names = sorted({name for file in files for name in file.campaigns}, key=str.casefold)
    chosen = {name for file in files for name in file.answers.campaigns or file.campaigns}
    return {name: name in chosen for name in names}


@blueprint.app_template_global()
def columns_to_show(file: Reading, problem: Refusal) -> dict[int, bool]:
    """The places of the columns that matter most, each with whether the problem names it."""
    asked = (problem, *problem.others) if isinstance(problem, Question) else ()
    message = " ".join(
        [str(problem), *(text for each in asked for text in (str(each), *each.choices.values()))]
    )
    headers = file.first_rows[0] if file.first_rows else ()
    read = {column.header for column in file.columns if column.meaning is not Meaning.IGNORE}
    named = {at for at, header in enumerate(headers) if f"“{header}”" in message}
    ranked = sorted(range(len(headers)), key=lambda at: (at not in named, headers[at] not in read))
    return {at: at in named for at in sorted(ranked[:_COLUMNS_SHOWN])}


class StartForm(Form):
    name = StringField("Name", NEEDED)
    team_id = SelectField("Team", coerce=int)
    goal = enum_field("Goal", vocabulary.GOALS)
    budget = NumberField("Budget", NEEDED)
    currency = SelectField("Currency", choices=lambda: list(currencies().items()), validate_choice=False)
    level = enum_field("Split the budget between", vocabulary.LEVELS, default=Level.AD)
    time_zone = SelectField("Time zone", choices=time_zones, default="UTC")
    split_test = BooleanField("This is a split test", false_values=("", "False"))

    def __init__(self, typed: MultiDict[str, str]) -> None:
        super().__init__(formdata=typed)
        self.team_id.choices = [(team.id, team.name) for team in my_teams(Role.EDITOR)]

    def new_campaign(self) -> NewCampaign:
        if not self.validate():
            field, errors = next(iter(self.errors.items()))
            raise Refusal(errors[0], field)
        settings = {name: self[name].data for name in _SETTINGS if self[name].raw_data}
        settings["budget_is_guessed"] = "budget" not in _typed_over(self)
        return NewCampaign(self.team_id.data, self.name.data, self.time_zone.data, settings)


class Suggestion:
    """The campaign that files suggest. Raises a `Refusal` if their results fit no goal."""

    def __init__(self, outcome: Import, usual_currency: str) -> None:
        results, found = outcome.merge.results, outcome.merge.currency
        self.currencies = next((each.currencies for each in outcome.imported if found in each.currencies), ())
        currency = usual_currency if usual_currency in self.currencies or not found else found
        self.settings = settings = suggest_settings(results, currency)
        self.may_be_split_test = looks_like_split_test(results, settings)
        self.values = {name: getattr(settings, name) for name in _SETTINGS} | {
            "name": outcome.suggested_name,
            "budget": formats.typed(settings.budget, current_locale()),
            "team_id": str(my_teams(Role.EDITOR)[0].id),
        }
        goals, budgets = possible_goals(results), {settings.goal.cost: settings.budget}
        for goal in goals:
            if goal.cost not in budgets:
                budgets[goal.cost] = recent_budget(results, replace(settings, goal=goal))
        self.budgets = {goal: budgets[goal.cost] for goal in goals}
        parents = Level.GROUP, Level.CAMPAIGN, Level.CHANNEL
        sizes = {level: len({getattr(ad, level) for ad in results.ads}) for level in parents}
        splitting = (level for level, size in sizes.items() if 1 < size < len(results.ads))
        self.levels = list(dict.fromkeys((settings.level, Level.AD, *splitting)))

    def form(self, typed: dict[str, str]) -> StartForm:
        """The suggestions, except where the user has typed over them."""
        form = StartForm(MultiDict(self.values | typed))
        form.goal.choices = [(goal, vocabulary.GOALS[goal]) for goal in self.budgets]
        form.level.choices = [(level, vocabulary.LEVELS[level]) for level in self.levels]
        if self.currencies:
            form.currency.choices = [(code, currencies().get(code, code)) for code in self.currencies]
        return form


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
            files = service.files_sent(form.read_files("file"), form.read_text("text"))
            # A shop's or a CRM's file is never kept, so it has no preview.
            own, files = set_apart(campaign, files, NO_ANSWERS)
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
    form = Form(request.args)
    job = find_job(form.read_text("job"))
    form.refusal = Refusal(job.error) if job and job.error else None
    kept = _load_upload(upload_id, form.refusal)
    if job and not job.finished:
        return render_template("imports/working.html", campaign=kept.campaign, job=job)
    if kept.is_imported:
        return _to_plan(kept, job.result if job else None)
    if files := service.examined_files(kept):
        return _show(kept, files, form)
    if form.refusal:
        raise form.refusal
    return _start(service.read_upload, kept, form)


@blueprint.post("/imports/<upload_id>")
def answer(upload_id: str) -> ResponseReturnValue:
    if (kept := _load_upload(upload_id)).is_imported:
        return _to_plan(kept)
    form, earlier = Form(), service.answers_to(kept)
    if form.has("cancel"):
        address = (
            url_for("results.enter", campaign_id=kept.campaign_id) if kept.campaign else url_for(".start")
        )
        service.discard(kept)
        return redirect(address, 303)
    with form.handling(in_place=True):
        if (answers := _all_answers(form, earlier)) != earlier:
            service.answer(kept, answers)  # what is imported must be what was shown
        elif form.read_text("seen") not in ("", fingerprint(earlier)):
            raise Conflict("The answers were changed after you opened this page. Look it over again.")
        elif form.has("confirm") and (files := service.examined_files(kept)):
            return _confirm(kept, files, form)
        return _to_preview(kept, form)
    if not (files := service.examined_files(kept)):
        flash(str(form.refusal), "warning")
        return _to_preview(kept, form)
    return _show(kept, files, form), form.http_status


def _load_upload(upload_id: str, failure: Refusal | None = None) -> Upload:
    signed_in_user()
    kept = find_upload(upload_id) if upload_id.isalnum() else None
    if kept is None:
        # A job that finds the files unreadable drops them.
        raise failure or NotFound("Files are kept for a day until they are imported. Upload them again.")
    if kept.campaign_id:
        load_campaign(kept.campaign_id, Role.EDITOR)
    else:
        load_team(kept.team_id, Role.EDITOR)
    return kept


def _confirm(kept: Upload, files: Sequence[Reading], form: Form) -> ResponseReturnValue:
    author, locale = signed_in_user().email, current_locale()
    new = None if kept.campaign else StartForm(form.sent).new_campaign()
    if not service.is_quick_to_store(files):
        seen = fingerprint(service.answers_to(kept))
        return _start(
            service.store_upload, kept, form, seen, author, msgspec.json.encode(new).decode(), locale
        )
    message = service.confirm(kept, author, new, files, locale)
    return _to_plan(kept, message) if message else _to_preview(kept, form)


def _start(job: Job, kept: Upload, form: Form, *arguments: str) -> ResponseReturnValue:
    return _to_preview(kept, form, job.start(kept.id, *arguments, team_id=kept.team_id, key=kept.id))


def _to_preview(kept: Upload, form: Form, job_id: str | None = None) -> ResponseReturnValue:
    return redirect(url_for(".preview", upload_id=kept.id, job=job_id, **_typed_over(form)), 303)


def _to_plan(kept: Upload, message: str | None = None) -> ResponseReturnValue:
    if message:
        flash(message)
    return redirect(url_for("plans.latest", campaign_id=kept.campaign_id), 303)


def _show(kept: Upload, files: Sequence[Reading], sent: Form) -> str:
    campaign, answers, refusal = kept.campaign, service.answers_to(kept), sent.refusal
    outcome = problem = suggestion = form = None
    try:
        outcome = preview_import(campaign, files, answers)
        if campaign is None:
            suggestion = Suggestion(outcome, local_currency())
            form = suggestion.form(_typed_over(sent))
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
        typed=_typed_over(sent),
        due=period_due(campaign) if problem and campaign else None,
        text=_if_short(pasted.decode(errors="replace")),
    )


def _if_short(text: str) -> str:
    return text if len(text) < _LONGEST_TEXT_SHOWN else ""
