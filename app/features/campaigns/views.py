"""Creating a campaign, and its Settings page with the forms for the campaign and its limits."""

from collections import defaultdict
from dataclasses import asdict, dataclass
from decimal import Decimal
from itertools import product
from typing import Any

from flask import Blueprint, abort, redirect, render_template, url_for
from flask.typing import ResponseReturnValue
from wtforms import BooleanField, HiddenField, SelectField, StringField, TextAreaField

from app import formats
from app.features.campaigns import service
from app.http import vocabulary
from app.http.access import CampaignPages, can_edit, load_team, my_teams, signed_in_user
from app.http.forms import (
    NEEDED,
    Form,
    NumberField,
    SettingsForm,
    choices_of,
    currencies,
    done,
    enum_field,
    local_currency,
)
from app.http.templating import current_locale
from app.planner.rows import FINEST_FIRST, subjects
from app.planner.settings import check_declared
from app.records.ads import Ad, Level
from app.records.errors import Conflict
from app.records.plans import Plan
from app.records.results import Results
from app.records.settings import Bound, Goal, Limit, Settings
from app.store.campaigns import Campaign
from app.store.plans import latest_plan
from app.store.results import load_current
from app.store.teams import Role


class CampaignForm(SettingsForm):
    SETTINGS = (
        *("goal", "budget", "target", "target_moves_money", "value", "currency", "cadence", "level"),
        *("aim", "method", "split_test", "edits_weekly", "discount", "cutoff", "cut_level"),
    )

    name = StringField("Name", NEEDED)
    team_id = SelectField("Team", coerce=int, validate_choice=False)
    ads = TextAreaField("Ads", description="One name on each line. You can add more later.")
    goal = enum_field("Goal", vocabulary.GOALS, default=Goal.CONVERSIONS_PER_SPEND)
    currency = SelectField("Currency", default=Settings.currency)
    rate = NumberField("Exchange rate")
    time_zone = SelectField("Time zone", choices=service.time_zones, default="UTC")
    level = enum_field("Split the budget between", vocabulary.LEVELS, default=Settings.level)
    target_moves_money = BooleanField("Spend less rather than miss the target")
    prior_alpha = NumberField("Prior successes", default=Settings.prior[0])
    prior_beta = NumberField("Prior failures", default=Settings.prior[1])
    seen = HiddenField()

    def __init__(self, campaign: Campaign | None = None, **options: Any) -> None:
        super().__init__(data=_values_of(campaign) if campaign else None, **options)
        if not (campaign and campaign.settings.target) or campaign.settings.target_moves_money is None:
            del self.target_moves_money  # a new target does, and the plan asks about an older one
        stored = {campaign.settings.currency: campaign.settings.currency} if campaign else {}
        self.currency.choices = [
            (code, name, {"data-stored": code in stored}) for code, name in (stored | currencies()).items()
        ]

    def settings(self) -> dict[str, Any]:
        numbers = (self.prior_alpha, self.prior_beta)
        return super().settings() | {
            "prior": tuple(float(n.default if n.data is None else n.data) for n in numbers)
        }


def _values_of(campaign: Campaign) -> dict[str, Any]:
    alpha, beta = campaign.settings.prior
    details = {"name": campaign.name, "time_zone": campaign.time_zone, "seen": campaign.revision}
    return asdict(campaign.settings) | details | {"prior_alpha": alpha, "prior_beta": beta}


@dataclass(frozen=True)
class Line:
    """One row of a level's table."""

    level: Level
    key: str  # empty for each one at the level
    name: str
    limits: list[Limit]  # as they are stored
    planned: Decimal | None

    def field(self, bound: Bound) -> str:
        return f"{self.level}:{bound}:{self.key}"


def tables_for(results: Results, settings: Settings, plan: Plan) -> dict[Level, list[Line]]:
    """The levels that can be limited, widest first. Every stored limit has a line, so it can be removed."""
    tables: dict[Level, list[Line]] = {}
    lines_above, row_levels = 2, {row.level for row in plan.rows}
    for level in (*reversed(FINEST_FIRST), Level.HOLDER):
        lines = _lines(results, level, settings, plan)
        # A level that divides the ads no further than the one above would only repeat it.
        if len(lines) > lines_above or level in row_levels or any(line.limits for line in lines):
            tables[level] = lines
        lines_above = max(lines_above, len(lines))
    return tables


def _lines(results: Results, level: Level, settings: Settings, plan: Plan) -> list[Line]:
    """A line for “each”, and one for every subject that is planned for or limited under any of its keys."""
    known = subjects(results.ads, level, results.holders)
    planned, limits = _planned(level, plan), defaultdict(list)
    for limit in settings.limits:
        if limit.level is level:
            limits[known[limit.key].key if limit.key in known else limit.key].append(limit)
    names = {"": ""} | {
        row.key: row.name for row in known.values() if row.key in planned or row.key in limits
    }
    names |= dict.fromkeys(sorted(limits.keys() - names), "No longer in this campaign")
    return [Line(level, key, name, limits[key], planned.get(key)) for key, name in names.items()]


def _planned(level: Level, plan: Plan) -> dict[str, Decimal]:
    """What the plan gives each subject at a level that is made of whole, active rows."""
    if level is Level.HOLDER:  # each holder is listed at its own level
        return {}
    rows, finer_levels = [row for row in plan.rows if row.active], FINEST_FIRST[: FINEST_FIRST.index(level)]
    finer = [row for row in rows if row.level in finer_levels]
    planned = {row.key: row.amount for row in rows if row.level is level}
    for key, parent in subjects([row.ad for row in finer], level).items():
        planned[key] = sum((finer[at].amount for at in parent.members), Decimal(0))
    return planned


class LimitsForm(SettingsForm):
    """The thresholds, and a table of limits for each level. `shown` has the text of the tables' inputs."""

    SETTINGS = ("max_change", "min_amount", "min_change")

    seen = HiddenField()

    def __init__(self, campaign: Campaign, **options: Any) -> None:
        super().__init__(obj=campaign.settings, seen=campaign.revision, **options)
        self.stored, self.plan = campaign.settings, latest_plan(campaign).plan
        self.tables = tables_for(load_current(campaign), self.stored, self.plan)
        self.lines = [line for table in self.tables.values() for line in table]
        stored = {line.field(limit.bound): _as_typed(limit) for line in self.lines for limit in line.limits}
        self.shown = self.sent or stored

    def settings(self) -> dict[str, Any]:
        """Limits that are unchanged keep their stored order, so that saving makes no needless plan."""
        limits = []
        for line, bound in product(self.lines, Bound):
            if text := self.read_text(line.field(bound)).strip():
                with self.checking(line.field(bound)):
                    number = formats.parse_number(text.strip("%") or text, current_locale())
                    is_share = "%" in text
                    limit = Limit(line.level, line.key, bound, number / 100 if is_share else number, is_share)
                    check_declared(limit, self.stored)
                    limits.append(limit)
        is_same = set(limits) == set(self.stored.limits)
        return super().settings() | {"limits": self.stored.limits if is_same else tuple(limits)}


def _as_typed(limit: Limit) -> str:
    if limit.is_share:
        return formats.typed(100 * limit.value, current_locale()) + "%"
    return formats.typed(limit.value, current_locale())


new_campaign = Blueprint("new_campaign", __name__)
blueprint = CampaignPages("campaigns")


@new_campaign.route("/campaigns/new", methods=["GET", "POST"])
def create() -> ResponseReturnValue:
    teams = my_teams(Role.EDITOR)
    form = CampaignForm(team_id=teams[0].id, currency=local_currency())
    form.team_id.choices = choices_of({team.id: team.name for team in teams})
    if form.validate_on_submit():
        team = load_team(form.team_id.data, Role.EDITOR)
        ads = [Ad(name) for name in (form.ads.data or "").splitlines() if name.strip()]
        settings = service.starting_settings(**form.settings())
        author, name, zone = signed_in_user().email, form.name.data, form.time_zone.data
        with form.handling():
            campaign = service.create_campaign(team.id, author, name, settings, zone, ads)
            return redirect(url_for("results.enter", campaign_id=campaign.id))
    return form.page("campaigns/new.html")


@blueprint.get("/settings")
def edit(campaign: Campaign) -> str:
    return _render(campaign)


@blueprint.post("/settings")
def save(campaign: Campaign) -> ResponseReturnValue:
    form = CampaignForm(campaign)
    del form.team_id, form.ads
    changes = form.settings() | {name: form[name].data for name in ("name", "time_zone", "rate")}
    return _saved(campaign, form, changes) or (_render(campaign, form=form), form.http_status)


@blueprint.post("/settings/target")
def answer_about_target(campaign: Campaign) -> ResponseReturnValue:
    moves_money = Form().read_text("answer") == "yes"
    change = service.update_campaign(campaign, signed_in_user().email, {"target_moves_money": moves_money})
    return done(url_for("plans.latest"), "Saved. You can change this under Settings.", changed=change)


@blueprint.post("/settings/limits")
def save_limits(campaign: Campaign) -> ResponseReturnValue:
    form = LimitsForm(campaign)
    return _saved(campaign, form, form.settings()) or (_render(campaign, limits=form), form.http_status)


@blueprint.post("/settings/team", role=Role.OWNER)
def move(campaign: Campaign) -> ResponseReturnValue:
    """Only owners may move a campaign, because that decides who can read it."""
    team = load_team(Form().read_as("team_id", int) or abort(400, "Choose a team."), Role.EDITOR)
    if is_moved := team.id != campaign.team_id:
        service.move_campaign(campaign, signed_in_user().email, team)
    message = f"“{campaign.name}” is {'now' if is_moved else 'already'} in {team.name}."
    return done(url_for(".edit", _anchor="sharing"), message)


@blueprint.post("/archive")
def archive(campaign: Campaign) -> ResponseReturnValue:
    archives = not Form().has("restore")
    change = service.update_campaign(campaign, signed_in_user().email, {"is_archived": archives})
    message = f"“{campaign.name}” is {'archived' if archives else 'back'}."
    return done(url_for("overview.show"), message, changed=change)


@blueprint.post("/delete")
def delete(campaign: Campaign) -> ResponseReturnValue:
    name = campaign.name
    service.delete_campaign(campaign)
    return done(url_for("overview.show"), f"“{name}” is deleted.")


def _saved(campaign: Campaign, form: Form, changes: dict[str, Any]) -> ResponseReturnValue | None:
    """Saves the changes and leads to the plan. Gives None if they are refused, and the form shows why."""
    if form.validate() and not form.problems:
        with form.handling():
            change = service.update_campaign(campaign, signed_in_user().email, changes, form.seen.data)
            return done(url_for("plans.latest"), "Settings saved.", changed=change)
    if isinstance(form.refusal, Conflict):
        form.seen.data = campaign.revision
    return None


def _render(campaign: Campaign, form: Form | None = None, limits: Form | None = None) -> str:
    """The Settings page as it is stored, but for a form that was just refused."""
    page: dict[str, object] = {
        "form": form or CampaignForm(campaign, formdata=None),
        "limits": limits or LimitsForm(campaign, formdata=None),
    }
    if campaign.team_id and can_edit(campaign):
        team = load_team(campaign.team_id)
        others = [other for other in my_teams(Role.EDITOR) if other is not team]
        page |= {"team": team, "is_owner": team in my_teams(Role.OWNER), "others": others}
    return render_template("campaigns/edit.html", campaign=campaign, bounds=list(Bound), **page)
