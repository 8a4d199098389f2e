"""The import's forms: the files, the answers about them, and the campaign that they may start."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from flask import request
from werkzeug.datastructures import MultiDict
from wtforms import BooleanField, SelectField, StringField

from app import formats
from app.features.campaigns.service.settings import time_zones
from app.features.imports.service import NO_ANSWERS, Import, NewCampaign
from app.http import vocabulary
from app.http.access import my_teams
from app.http.forms import (
    NEEDED,
    Form,
    NumberField,
    changed_answers,
    changed_inputs,
    currencies,
    enum_field,
    inputs_under,
)
from app.http.templating import current_locale
from app.ingest.accounts import RateQuestion
from app.ingest.answers import ImportAnswers
from app.ingest.files import MAX_FILES, File
from app.planner.settings import looks_like_split_test, possible_goals, recent_budget, suggest_settings
from app.readers import reading
from app.readers.reading import Answers, Meaning, Reading
from app.records.ads import Level
from app.records.errors import Question, Refusal
from app.store.teams import Role

MEANINGS = {
    Meaning.IGNORE: "Not used",
    Meaning.DATE: "Date or period",
    Meaning.END: "Last day",
    Meaning.AD: "Ad",
    Meaning.AD_ID: "Ad ID",
    Meaning.GROUP: "Ad set or group",
    Meaning.GROUP_ID: "Ad set ID",
    Meaning.CAMPAIGN: "Platform campaign",
    Meaning.CAMPAIGN_ID: "Campaign ID",
    Meaning.ACCOUNT: "Ad account",
    Meaning.ACCOUNT_ID: "Account ID",
    Meaning.CHANNEL: "Channel",
    Meaning.IMPRESSIONS: "Impressions",
    Meaning.CLICKS: "Clicks",
    Meaning.CONVERSIONS: "Conversions",
    Meaning.SPEND: "Spend",
    Meaning.REVENUE: "Revenue",
    Meaning.OUTCOME: "Another count, such as qualified leads",
    Meaning.MONEY_OUTCOME: "Another amount, such as profit",
    Meaning.BUDGET: "Budget",
    Meaning.CURRENCY: "Currency",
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
_SETTINGS = ("goal", "budget", "currency", "level", "split_test")


def sent_files(text_field: str) -> Iterator[File]:
    """The request's files, or else its text. Each is only read when those before it have proved to fit."""
    uploads = request.files.getlist("file")
    for upload in uploads:
        yield File(upload.read(reading.MAX_BYTES + 1), upload.filename or "")
    if not uploads:
        yield File(request.form.get(text_field, "").encode())


def all_answers(form: Form, earlier: ImportAnswers) -> ImportAnswers:
    """The earlier answers, as the form changes them. Inputs about one file have names like `file2:year`."""
    if form.has("afresh"):
        return ImportAnswers(afresh=True)
    own = dict(earlier.files or {})
    for at, name in enumerate(form.read_list("file_names")[:MAX_FILES]):
        if inputs := inputs_under(f"file{at}:", form.sent):
            own[name] = changed_answers(inputs, own.get(name, Answers()).over(NO_ANSWERS)).over(Answers())
    own = {name: answers for name, answers in own.items() if answers != Answers()}
    return replace(changed_answers(form.sent, earlier), files=own or None)


def typed_over(form: MultiDict[str, str]) -> dict[str, str]:
    """The fields of `StartForm` in which the user has replaced the suggestion."""
    changed = changed_inputs(form)
    return {name: changed[name] for name in ("name", "team_id", "time_zone", *_SETTINGS) if changed.get(name)}


def file_in_question(files: Sequence[Reading], problem: Refusal) -> Reading | None:
    """The file that a problem is about. None if it is about how several files meet the stored results."""
    code = problem.currency if isinstance(problem, RateQuestion) else None
    concerned = (file for file in files if file.obstacles or code in file.currencies)
    return next(concerned, files[0] if len(files) == 1 else None)


def platform_campaigns(files: Sequence[Reading]) -> dict[str, bool]:
    """The platform campaigns of all the files, each with whether it is imported."""
    names = sorted({name for file in files for name in file.campaigns}, key=str.casefold)
    chosen = {name for file in files for name in file.answers.campaigns or file.campaigns}
    return {name: name in chosen for name in names}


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
        self.budget_is_guessed = "budget" not in typed_over(typed)
        self.team_id.choices = [(team.id, team.name) for team in my_teams(Role.EDITOR)]

    def new_campaign(self) -> NewCampaign:
        if not self.validate():
            field, errors = next(iter(self.errors.items()))
            raise Refusal(errors[0], field)
        settings = {name: self[name].data for name in _SETTINGS if self[name].raw_data}
        settings["budget_is_guessed"] = self.budget_is_guessed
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
