"""The part of Settings that says what the client really gets."""

from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal
from functools import wraps
from typing import Any

from flask import Blueprint, abort, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from app import formats
from app.features.campaigns.service.settings import update_campaign
from app.features.outcomes import service
from app.features.outcomes.service import PROFIT, Line
from app.http.access import load_campaign, signed_in_user
from app.http.forms import status_of
from app.http.templating import current_locale
from app.http.vocabulary import GOALS
from app.ingest.answers import ImportAnswers
from app.ingest.files import File, unpack
from app.planner.rows import rows_at
from app.planner.settings import check_declared
from app.readers import DateOrder, DecimalMark
from app.readers.business import Accept, read_business_files
from app.records.ads import Level
from app.records.errors import Refusal
from app.records.outcomes import Adjustment, LiftTest, Role, Stage, StageMeaning, TagMatch
from app.records.results import Outcome
from app.records.settings import Goal, Settings
from app.store import teams
from app.store.campaigns import Campaign
from app.store.database import db
from app.store.results import load_results

blueprint = Blueprint("outcomes", __name__, url_prefix="/campaigns/<int:campaign_id>/settings/outcomes")

NO_AD = "none"
ROLES = {Role.PROSPECTING: "Prospecting", Role.BRAND: "Brand search", Role.RETARGETING: "Retargeting"}
STAGES = {
    Stage.OPEN: "Not judged yet",
    Stage.REJECTED: "Not qualified",
    Stage.QUALIFIED: "Qualified",
    Stage.WON: "Won",
}

Action = Callable[[Campaign, str], str | None]


@blueprint.get("")
def show(campaign_id: int) -> str:
    return _render(load_campaign(campaign_id))


def _form(section: str) -> Callable[[Action], Action]:
    """Serves one of the page's forms. The action is given the author, and may return what to tell them."""

    def register(action: Action) -> Action:
        @blueprint.post(f"/{action.__name__.replace('_', '-')}")
        @wraps(action)
        def view(campaign_id: int) -> ResponseReturnValue:
            campaign = load_campaign(campaign_id, teams.Role.EDITOR)
            version = campaign.version
            try:
                message = action(campaign, signed_in_user().email)
            except Refusal as refusal:
                db.session.rollback()
                return _render(campaign, {section: refusal}), status_of(refusal)
            flash(
                message
                or ("Saved. The plan is up to date." if campaign.version > version else "Nothing changed.")
            )
            return redirect(url_for(".show", campaign_id=campaign_id, _anchor=section))

        return action

    return register


@_form("aim")
def save_aim(campaign: Campaign, author: str) -> None:
    choice = _aims(campaign).get(request.form.get("aim", "")) or abort(400, "Choose what to plan for.")
    margin = _number("margin", "The margin", percent=True)
    service.plan_for_outcome(campaign, author, choice[0], margin, request.form.get("seen", ""))


@_form("files")
def add_files(campaign: Campaign, author: str) -> str:
    """The files are not kept, so a question is answered by sending them again."""
    files = unpack(File(each.read(), each.filename or "") for each in request.files.getlist("file"))
    if not any(each.content for each in files):
        raise Refusal("Choose a file.")
    answers = ImportAnswers(
        date_order=request.form.get("date_order", type=DateOrder),
        decimal_mark=request.form.get("decimal_mark", type=DecimalMark),
        year=request.form.get("year", type=int),
    )
    data, _ = read_business_files([each.content for each in files], answers, Accept.ANY)
    assert data
    rate = _number("rates", "The rate")
    data = service.prepared(campaign, data, {data.currency: float(rate)} if rate else {})
    return service.import_business_data(campaign, author, data, current_locale())


@_form("files")
def delete_files(campaign: Campaign, author: str) -> None:
    service.delete_business_data(campaign, author, sales="sales" in request.form)


@_form("crm")
def save_answers(campaign: Campaign, author: str) -> None:
    """Each answer replaces an earlier one on the same tag or stage, and an empty one takes that back."""
    settings, form = campaign.settings, request.form
    matches = {each.tag: each for each in settings.tag_matches}
    stages = {each.name: each for each in settings.stages}
    known = _matchable(campaign)
    for tag, answer in zip(form.getlist("tag"), form.getlist("match"), strict=False):
        matches.pop(tag, None)
        if answer in known:
            matches[tag] = replace(known[answer][0], tag=tag)
    for name, answer in zip(form.getlist("name"), form.getlist("stage"), strict=False):
        stages.pop(name, None)
        if answer in STAGES:
            stages[name] = StageMeaning(name, Stage(answer))
    update_campaign(campaign, author, {"tag_matches": (*matches.values(),), "stages": (*stages.values(),)})


@_form("adjustments")
def save_adjustments(campaign: Campaign, author: str) -> None:
    lines = service.adjusted_figures_of(campaign).lines
    typed = filter(None, (_adjustment(line, campaign.settings) for line in lines))
    service.set_adjustments(campaign, author, list(typed), request.form.get("seen", ""))


@_form("lift-tests")
def save_lift_test(campaign: Campaign, author: str) -> None:
    tests = [each for each in campaign.settings.lift_tests if _place(each) != request.form.get("subject")]
    if "remove" not in request.form:
        lines = service.adjusted_figures_of(campaign).lines
        line = next((each for each in lines if _place(each) == request.form.get("subject")), None)
        low, high = _number("low", "The low end"), _number("high", "The high end")
        if not line or low is None or high is None:
            raise Refusal("Choose what was tested, and give both ends of its range.")
        tests.append(LiftTest(line.level, line.key, float(low), float(high)))
    update_campaign(campaign, author, {"lift_tests": tuple(tests)})


@_form("tests")
def start_test(campaign: Campaign, author: str) -> str:
    holdout = service.start_holdout(campaign, author, request.form.get("role", type=Role) or abort(400))
    return f"The test starts on {formats.day(holdout.start)}. Follow the plans as usual: they carry it out."


@_form("tests")
def stop_test(campaign: Campaign, author: str) -> str:
    service.stop_holdout(campaign, author)
    return "The test is stopped. The plan switches back on whatever it had switched off."


def _place(subject: Line | LiftTest) -> str:
    return f"{subject.level}:{subject.key}"


def _number(field: str, subject: str, *, percent: bool = False) -> Decimal | None:
    if not (typed := request.form.get(field, "").strip()):
        return None
    try:
        number = formats.parse_number(typed.strip("%×x "), current_locale())
    except Refusal as refusal:
        raise Refusal(f"{subject}: {refusal}", field) from None
    if percent and "%" not in typed and 0 < number < 1:
        raise Refusal(
            f"{subject} is a percentage. Type 40 for 40%, or {typed}% if you mean so little.", field
        )
    return number / 100 if percent or "%" in typed else number


def _adjustment(line: Line, settings: Settings) -> Adjustment | None:
    """What was not sent stays as it is."""
    name, found = _place(line), line.own or Adjustment(line.level, line.key)
    if f"role:{name}" in request.form:
        suggested = line.suggested_role if "use_suggestions" in request.form else None
        found = replace(found, role=request.form.get(f"role:{name}", type=Role) or suggested)
    for part in ("multiplier", "margin"):
        if (field := f"{part}:{name}") in request.form:
            number = _number(field, f"The {part} of “{line.name}”", percent=part == "margin")
            changes: dict[str, Any] = {part: None if number is None else float(number)}
            found = replace(found, **changes)
            try:
                check_declared(found, settings)
            except Refusal as refusal:
                raise Refusal(f"“{line.name}”: {refusal}", field) from None
    return found if found.role or found.multiplier or found.margin else None


def _aims(campaign: Campaign) -> dict[str, tuple[Goal | Outcome | str, str]]:
    """What the results allow a plan to aim at, with its title, by the form's value."""
    results = load_results(campaign)
    goals = [
        each
        for each in GOALS
        if each.is_money and (each.success in results.metrics or each is campaign.settings.goal)
    ]
    aims: dict[str, tuple[Goal | Outcome | str, str]] = {each: (each, GOALS[each]) for each in goals}
    if Goal.REVENUE_PER_SPEND in goals:
        aims[PROFIT] = PROFIT, "Most profit, from revenue and a margin"
    return aims | {f"own:{each.key}": (each, f"Most {each.noun}") for each in results.outcomes}


def _matchable(campaign: Campaign) -> dict[str, tuple[TagMatch, str]]:
    """What a tag can be said to name, with its title, by the form's value."""
    results, found = load_results(campaign), {NO_AD: (TagMatch(Level.AD, "", "", None), "None of these ads")}
    for level in (Level.CAMPAIGN, campaign.settings.level):
        for row in rows_at(results.ads, level, results.holders):
            match = TagMatch(Level.AD, str(results.ads[row.members[0]].id), "", row.level)
            found[f"{match.covers}:{match.key}"] = match, row.name
    return found


def _render(campaign: Campaign, refusals: dict[str, Refusal] | None = None) -> str:
    settings, page = campaign.settings, {}
    if settings.goal.is_money:
        aim = (
            f"own:{Outcome(settings.outcome).key}"
            if settings.outcome
            else PROFIT
            if settings.plans_for_profit
            else settings.goal
        )
        page = {
            "figures": service.adjusted_figures_of(campaign),
            "found": service.business_of(campaign),
            "aims": _aims(campaign),
            "aim": aim,
            "matchable": _matchable(campaign),
        }
    return render_template(
        "outcomes/show.html", campaign=campaign, refusals=refusals or {}, roles=ROLES, stages=STAGES, **page
    )
