"""The part of Settings that says what the client really gets."""

from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal
from typing import Any

from flask import abort, url_for
from flask.typing import ResponseReturnValue

from app import formats
from app.features.campaigns.service import update_campaign
from app.features.outcomes import service
from app.features.outcomes.service import Line
from app.http.access import CampaignPages, signed_in_user
from app.http.allowances import give_way
from app.http.forms import Form, done
from app.http.templating import current_locale
from app.http.vocabulary import GOALS
from app.ingest.answers import ImportAnswers
from app.ingest.files import File, unpack
from app.planner.rows import rows_at
from app.planner.settings import check_declared
from app.readers import DateOrder, DecimalMark
from app.readers.business import Accept, read_business_files
from app.records.ads import Level
from app.records.errors import Refusal, blaming
from app.records.outcomes import Adjustment, LiftTest, Role, Stage, StageMeaning, TagMatch
from app.records.results import Outcome, Results
from app.records.settings import Goal, Settings
from app.store.campaigns import Campaign
from app.store.results import load_results

blueprint = CampaignPages("outcomes", "/settings/outcomes")

PROFIT = "profit"  # an aim: revenue, at its margins
SAVED = "Saved. The plan is up to date."
ROLES = {Role.PROSPECTING: "Prospecting", Role.BRAND: "Brand search", Role.RETARGETING: "Retargeting"}
STAGES = {
    Stage.OPEN: "Not judged yet",
    Stage.REJECTED: "Not qualified",
    Stage.QUALIFIED: "Qualified",
    Stage.WON: "Won",
}

Action = Callable[[Campaign, str, Form], str | None]


@blueprint.get("")
def show(campaign: Campaign) -> ResponseReturnValue:
    return _page(campaign, Form())


def _form(section: str) -> Callable[[Action], object]:
    """Serves one of the page's forms. The action is given the author, and may return what to tell them."""

    def register(action: Action) -> object:
        @blueprint.post(f"/{action.__name__.replace('_', '-')}", endpoint=action.__name__)
        def view(campaign: Campaign) -> ResponseReturnValue:
            form = Form()
            version, address = campaign.version, url_for(".show", _anchor=section)
            with form.handling(in_place=True):
                message = action(campaign, signed_in_user().email, form)
                return done(address, message or SAVED, changed=message or campaign.version > version)
            return _page(campaign, form, section)

        return view

    return register


@_form("aim")
def save_aim(campaign: Campaign, author: str, form: Form) -> None:
    aims, choice = _aims(load_results(campaign), campaign.settings), form.read_text("aim")
    goal, _, outcome = aims.get(choice) or abort(400, "Choose what to plan for.")
    margin = _number(form, "margin", "The margin", percent=True) if choice == PROFIT else None
    if choice == PROFIT and not (margin and margin <= 1):
        advice = "Give the usual margin, up to 100%. Channels and rows can have their own below."
        raise Refusal(advice, "margin")
    service.plan_for_outcome(campaign, author, goal, outcome, margin, form.read_text("seen"))


@_form("files")
def add_files(campaign: Campaign, author: str, form: Form) -> str:
    """The files are not kept, so a question is answered by sending them again."""
    files = unpack(File(each.read(), each.filename or "") for each in form.read_files("file"))
    if not any(each.content for each in files):
        raise Refusal("Choose a file.")
    answers = ImportAnswers(
        date_order=form.read_as("date_order", DateOrder),
        decimal_mark=form.read_as("decimal_mark", DecimalMark),
        year=form.read_as("year", int),
    )
    data, _ = read_business_files([each.content for each in files], answers, Accept.ANY, give_way)
    assert data
    rate = _number(form, "rates", "The rate")
    data = service.prepared(campaign, data, {data.currency: float(rate)} if rate else {})
    return service.import_business_data(campaign, author, data, current_locale())


@_form("files")
def delete_files(campaign: Campaign, author: str, form: Form) -> None:
    service.delete_business_data(campaign, author, sales=form.has("sales"))


@_form("crm")
def save_answers(campaign: Campaign, author: str, form: Form) -> None:
    """Each answer replaces an earlier one on the same tag or stage, and an empty one takes that back."""
    settings, known = campaign.settings, _matchable(load_results(campaign), campaign.settings)
    tags = dict(zip(form.read_list("tag"), form.read_list("match"), strict=False))
    matches = [each for each in settings.tag_matches if each.tag not in tags]
    matches += [replace(known[answer][0], tag=tag) for tag, answer in tags.items() if answer in known]
    names = dict(zip(form.read_list("name"), form.read_list("stage"), strict=False))
    stages = [each for each in settings.stages if each.name not in names]
    stages += [StageMeaning(name, Stage(answer)) for name, answer in names.items() if answer in STAGES]
    update_campaign(campaign, author, {"tag_matches": tuple(matches), "stages": tuple(stages)})


@_form("adjustments")
def save_adjustments(campaign: Campaign, author: str, form: Form) -> None:
    typed = [
        _adjustment(form, line, campaign.settings) for line in service.adjusted_figures_of(campaign).lines
    ]
    filled = [each for each in typed if each.role or each.multiplier or each.margin]
    service.set_adjustments(campaign, author, filled, form.read_text("seen"))


@_form("lift-tests")
def save_lift_test(campaign: Campaign, author: str, form: Form) -> None:
    subject = form.read_text("subject")
    tests = [each for each in campaign.settings.lift_tests if _place(each) != subject]
    if not form.has("remove"):
        line = {_place(each): each for each in service.adjusted_figures_of(campaign).lines}.get(subject)
        low, high = _number(form, "low", "The low end"), _number(form, "high", "The high end")
        if not line or low is None or high is None:
            raise Refusal("Choose what was tested, and give both ends of its range.")
        tests.append(LiftTest(line.level, line.key, float(low), float(high)))
    update_campaign(campaign, author, {"lift_tests": tuple(tests)})


@_form("tests")
def start_test(campaign: Campaign, author: str, form: Form) -> str:
    holdout = service.start_holdout(campaign, author, form.read_as("role", Role) or abort(400))
    return f"The test starts on {formats.day(holdout.start)}. Follow the plans as usual: they carry it out."


@_form("tests")
def stop_test(campaign: Campaign, author: str, _sent: Form) -> str:
    service.stop_holdout(campaign, author)
    return "The test is stopped. The plan switches back on whatever it had switched off."


def _place(subject: Line | LiftTest) -> str:
    return f"{subject.level}:{subject.key}"


def _number(form: Form, field: str, subject: str, *, percent: bool = False) -> Decimal | None:
    """A number that may be typed as a multiple, such as 0.7×, or as a percentage."""
    if not (typed := form.read_text(field).strip()):
        return None
    with blaming(field, subject):
        number = formats.parse_number(typed.strip("%×x ") or typed, current_locale())
    if percent and "%" not in typed and 0 < number < 1:
        advice = f"Type 40 for 40%, or {typed}% if you mean so little."
        raise Refusal(f"{subject} is a percentage. {advice}", field)
    return number / 100 if percent or "%" in typed else number


def _adjustment(form: Form, line: Line, settings: Settings) -> Adjustment:
    """What was not sent stays as it is."""
    found = line.own or Adjustment(line.level, line.key)
    if form.has(field := f"role:{_place(line)}"):
        suggested = line.suggested_role if form.has("use_suggestions") else None
        found = replace(found, role=form.read_as(field, Role) or suggested)
    for part in ("multiplier", "margin"):
        if form.has(field := f"{part}:{_place(line)}"):
            number = _number(form, field, f"The {part} of “{line.name}”", percent=part == "margin")
            changes: dict[str, Any] = {part: None if number is None else float(number)}
            found = replace(found, **changes)
            with blaming(field, f"“{line.name}”"):
                check_declared(found, settings)
    return found


def _aims(results: Results, settings: Settings) -> dict[str, tuple[Goal, str, str]]:
    """What the results allow a plan to aim at, by the form's value: a goal, a title and any own outcome."""
    goals = [each for each in GOALS if each.success in results.metrics or each is settings.goal]
    aims = {str(goal): (goal, GOALS[goal], "") for goal in goals if goal.is_money}
    if Goal.REVENUE_PER_SPEND in aims:
        aims[PROFIT] = Goal.REVENUE_PER_SPEND, "Most profit, from revenue and a margin", ""
    return aims | {f"own:{own.key}": (Goal.of(own), f"Most {own.noun}", own.name) for own in results.outcomes}


def _matchable(results: Results, settings: Settings) -> dict[str, tuple[TagMatch, str]]:
    """What a tag can be said to name, with its title, by the form's value."""
    found = {"none": (TagMatch(Level.AD, "", "", None), "None of these ads")}
    for level in (Level.CAMPAIGN, settings.level):
        for row in rows_at(results.ads, level, results.holders):
            match = TagMatch(Level.AD, str(results.ads[row.members[0]].id), "", row.level)
            found[f"{match.covers}:{match.key}"] = match, row.name
    return found


def _page(campaign: Campaign, form: Form, section: str = "") -> ResponseReturnValue:
    """A refusal of the form is shown in its `section`."""
    settings, page = campaign.settings, {}
    if settings.goal.is_money:
        results, aim = load_results(campaign), PROFIT if settings.plans_for_profit else settings.goal
        page = {
            "results": results,
            "figures": service.adjusted_figures_of(campaign),
            "found": service.business_of(campaign),
            "aims": _aims(results, settings),
            "aim": f"own:{Outcome(settings.outcome).key}" if settings.outcome else aim,
            "matchable": _matchable(results, settings),
        }
    refusals = {section: form.refusal} if form.refusal else {}
    return form.page(
        "outcomes/show.html", campaign=campaign, refusals=refusals, roles=ROLES, stages=STAGES, **page
    )
