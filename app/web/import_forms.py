"""The preview's two forms: the answers about the file, and the campaign that it may start."""

from dataclasses import replace
from decimal import Decimal
from typing import Any

import msgspec
from flask_wtf import FlaskForm
from werkzeug.datastructures import MultiDict
from wtforms import SelectField, StringField

from app import formats
from app.campaigns.campaigns import time_zones
from app.campaigns.imports import Outcome
from app.campaigns.uploads import suggested_name
from app.ingest.answers import ImportAnswers, parse_period
from app.planner.suggestions import possible_goals, recent_budget, suggest_settings
from app.readers import Meaning
from app.readers.cells import tidy
from app.records.ads import Level
from app.records.errors import Refusal
from app.records.results import Results
from app.records.settings import Goal, Settings
from app.store.teams import Role
from app.web import vocabulary
from app.web.access import my_teams
from app.web.campaign_form import NEEDED, currencies
from app.web.fields import NumberField, enum_field
from app.web.templating import current_locale

MEANINGS = {
    Meaning.IGNORE: "Not used",
    Meaning.DATE: "Date or period",
    Meaning.END: "Last day",
    Meaning.AD: "Ad",
    Meaning.AD_ID: "Ad ID",
    Meaning.GROUP: "Group (ad set)",
    Meaning.GROUP_ID: "Group ID",
    Meaning.CAMPAIGN: "Platform campaign",
    Meaning.CAMPAIGN_ID: "Campaign ID",
    Meaning.CHANNEL: "Channel",
    Meaning.IMPRESSIONS: "Impressions",
    Meaning.CLICKS: "Clicks",
    Meaning.CONVERSIONS: "Conversions",
    Meaning.SPEND: "Spend",
    Meaning.REVENUE: "Revenue",
    Meaning.CURRENCY: "Currency",
}
_ONE_CHOICE = ("date_order", "decimal_mark", "year", "sheet", "values", "only_currency", "repeats", "overlap")
_SHOWN = "was:"  # before the name of a hidden field that holds what an input showed
_COLUMN = "column:"
_LONGEST_CHANNEL = 60


def changed_answers(form: MultiDict[str, str], earlier: ImportAnswers) -> ImportAnswers:
    """The earlier answers, with whatever the user has changed on the page."""

    def is_changed(name: str) -> bool:
        return form.getlist(name) != form.getlist(_SHOWN + name)

    given: dict[str, Any] = {name: form[name] for name in _ONE_CHOICE if form.get(name)}
    given |= {name: form.getlist(name) for name in ("result_types", "campaigns") if is_changed(name)}
    if is_changed("campaigns") and len(given["campaigns"]) == form.get("campaign_count", type=int):
        given["campaigns"] = []  # all of them, and those that later files add
    if "channel" in form and is_changed("channel"):
        given["channel"] = tidy(form["channel"])[:_LONGEST_CHANNEL]
    if "trust_rows" in form:
        given["trust_rows"] = True
    if form.get("first") and (is_changed("first") or is_changed("last")):
        given["period"] = msgspec.to_builtins(parse_period(form["first"], form.get("last", "")))
    if form.get("rate"):
        rate = formats.parse_number(form["rate"], current_locale())
        given["rates"] = {form.get("rate_of", ""): float(rate)}
    columns = {
        name.removeprefix(_COLUMN): form[name]
        for name in form
        if name.startswith(_COLUMN) and is_changed(name)
    }
    try:
        answers = msgspec.convert(
            msgspec.to_builtins(earlier) | given | {"columns": columns}, ImportAnswers, strict=False
        )
    except msgspec.ValidationError as error:
        raise Refusal(f"That answer cannot be used. {error}") from error
    return replace(answers, columns=answers.over(earlier).columns)


class StartForm(FlaskForm):
    name = StringField("Name", NEEDED)
    team_id = SelectField("Team", coerce=int)
    goal = enum_field("Goal", vocabulary.GOALS)
    budget = NumberField("Budget", NEEDED)
    currency = SelectField("Currency", choices=lambda: list(currencies().items()), validate_choice=False)
    level = enum_field("Split the budget between", vocabulary.LEVELS, default=Level.AD)
    time_zone = SelectField("Time zone", choices=time_zones, default="UTC")

    def __init__(self, typed: MultiDict[str, str] | None, **suggested: Any) -> None:
        super().__init__(formdata=typed, data=suggested)
        self.team_id.choices = [(team.id, team.name) for team in my_teams(Role.EDITOR)]

    def chosen(self) -> dict[str, Any]:
        return {name: self[name].data for name in ("goal", "budget", "currency", "level")}


class Suggestion:
    """The campaign that a file suggests. Raises a `Refusal` if its results fit no goal."""

    def __init__(self, outcome: Outcome, filename: str, usual_currency: str) -> None:
        results = outcome.results
        possible = outcome.reading.currencies
        currency = usual_currency if usual_currency in possible or not possible else possible[0]
        self.settings: Settings = suggest_settings(results, currency)
        self.name = suggested_name(results, filename)
        by_cost = {goal.cost: goal for goal in reversed(possible_goals(results))}
        budgets = {cost: self._budget(results, goal) for cost, goal in by_cost.items()}
        self.budgets: dict[Goal, Decimal] = {goal: budgets[goal.cost] for goal in possible_goals(results)}
        self.currencies = possible
        parents = {Level.GROUP: "group", Level.CAMPAIGN: "campaign", Level.CHANNEL: "channel"}
        sizes = {level: len({getattr(ad, name) for ad in results.ads}) for level, name in parents.items()}
        self.levels = [Level.AD, *(level for level, size in sizes.items() if 1 < size < len(results.ads))]

    def _budget(self, results: Results, goal: Goal) -> Decimal:
        if goal.cost is self.settings.goal.cost:
            return self.settings.budget
        return recent_budget(results, replace(self.settings, goal=goal))

    def form(self, posted: MultiDict[str, str]) -> StartForm:
        """The suggestions, except where the user has typed over the ones shown before."""
        values = MultiDict(self.values | {"team_id": str(my_teams(Role.EDITOR)[0].id), "time_zone": "UTC"})
        for name in (*values, "level"):
            if name in posted and posted[name] != posted.get(_SHOWN + name):
                values[name] = posted[name]
        form = StartForm(values)
        form.goal.choices = [(goal, vocabulary.GOALS[goal]) for goal in self.budgets]
        form.level.choices = [(level, vocabulary.LEVELS[level]) for level in self.levels]
        if self.currencies:
            form.currency.choices = [(code, currencies().get(code, code)) for code in self.currencies]
        return form

    @property
    def values(self) -> dict[str, str]:
        settings = self.settings
        budget = formats.typed(settings.budget, current_locale())
        return {"name": self.name, "goal": settings.goal, "budget": budget, "currency": settings.currency}
