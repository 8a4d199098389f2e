"""Creating a campaign, and its Settings page with the forms for the campaign and its limits."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from decimal import Decimal
from http import HTTPStatus
from typing import Any

from flask import Blueprint, abort, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from flask_wtf import FlaskForm
from wtforms import (
    BooleanField,
    HiddenField,
    SelectField,
    StringField,
    TextAreaField,
)

from app import formats
from app.features.campaigns.service.settings import (
    create_campaign,
    delete_campaign,
    move_campaign,
    starting_settings,
    time_zones,
    update_campaign,
)
from app.http import vocabulary
from app.http.access import can_edit, load_campaign, load_team, my_teams, signed_in_user
from app.http.forms import (
    NEEDED,
    NumberField,
    SettingsForm,
    choices_of,
    currencies,
    enum_field,
    form_page,
    form_status,
    local_currency,
    refusals_shown_in,
)
from app.http.templating import current_locale
from app.planner.rows import FINEST_FIRST, subjects
from app.planner.settings import check_declared
from app.records.ads import Ad, Level
from app.records.errors import Refusal
from app.records.plans import Plan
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
    time_zone = SelectField("Time zone", choices=time_zones, default="UTC")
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


class ThresholdsForm(SettingsForm):
    SETTINGS = ("max_change", "min_amount", "min_change")

    seen = HiddenField()


@dataclass(frozen=True)
class Line:
    """One row of a level's table."""

    level: Level
    key: str  # empty for each one at the level
    name: str
    keys: tuple[str, ...]  # all that its stored limits may go by
    planned: Decimal | None = None

    def field(self, bound: Bound) -> str:
        return f"{self.level}:{bound}:{self.key}"


def tables_for(ads: tuple[Ad, ...], settings: Settings, plan: Plan) -> dict[Level, list[Line]]:
    """The levels that can be limited, widest first. Every stored limit has a line, so it can be removed."""
    tables: dict[Level, list[Line]] = {}
    lines_above, row_levels = 1, {row.level for row in plan.rows}
    for level in (*reversed(FINEST_FIRST), Level.HOLDER):
        limited = {limit.key for limit in settings.limits if limit.level is level}
        lines = list(_lines(ads, level, limited, plan))
        # A level that divides the ads no further than the one above would only repeat it.
        if limited or len(lines) > lines_above or level in row_levels:
            tables[level] = [Line(level, "", "", ("",)), *lines]
        lines_above = max(lines_above, len(lines))
    return tables


def _lines(ads: tuple[Ad, ...], level: Level, limited: set[str], plan: Plan) -> Iterator[Line]:
    known = subjects(ads, level)
    keys: dict[str, list[str]] = {row.key: [] for row in known.values()}
    for key, row in known.items():
        keys[row.key].append(key)
    planned = _planned(level, plan)
    for key, aliases in keys.items():
        if key in planned or limited.intersection(aliases):
            yield Line(level, key, known[key].name, tuple(aliases), planned.get(key))
    for key in sorted(limited - {"", *known}):
        yield Line(level, key, "No longer in this campaign", (key,))


def _planned(level: Level, plan: Plan) -> dict[str, Decimal]:
    """What the plan gives each subject at a level that is made of whole, active rows."""
    if level is Level.HOLDER:  # each holder is listed at its own level
        return {}
    own = {row.key: row.amount for row in plan.rows if row.active and row.level is level}
    finer = [
        row for row in plan.rows if row.active and FINEST_FIRST.index(row.level) < FINEST_FIRST.index(level)
    ]
    parents = subjects([row.ad for row in finer], level) if finer else {}
    return own | {
        key: sum((finer[at].amount for at in row.members), Decimal(0)) for key, row in parents.items()
    }


def typed_limits(settings: Settings, tables: dict[Level, list[Line]]) -> dict[str, str]:
    """The stored limits as the text of their fields."""
    lines = {(line.level, key): line for table in tables.values() for line in table for key in line.keys}
    return {lines[limit.level, limit.key].field(limit.bound): _as_typed(limit) for limit in settings.limits}


def read_limits(
    typed: Mapping[str, str], settings: Settings, tables: dict[Level, list[Line]]
) -> tuple[tuple[Limit, ...], dict[str, str]]:
    """The limits that were typed, and a message for each field at fault."""
    limits, errors = [], {}
    for line in (line for table in tables.values() for line in table):
        for bound in Bound:
            if text := typed.get(line.field(bound), "").strip():
                try:
                    limits.append(_parsed(text, line, bound, settings))
                except Refusal as refusal:
                    errors[line.field(bound)] = str(refusal)
    # In their stored order if nothing changed, so that saving makes no needless plan.
    return settings.limits if set(limits) == set(settings.limits) else tuple(limits), errors


def _as_typed(limit: Limit) -> str:
    if limit.is_share:
        return formats.typed(100 * limit.value, current_locale()) + "%"
    return formats.typed(limit.value, current_locale())


def _parsed(text: str, line: Line, bound: Bound, settings: Settings) -> Limit:
    number, is_share = formats.parse_number(text.strip("%"), current_locale()), "%" in text
    limit = Limit(line.level, line.key, bound, number / 100 if is_share else number, is_share)
    check_declared(limit, settings)
    return limit


blueprint = Blueprint("campaigns", __name__, url_prefix="/campaigns")


@blueprint.route("/new", methods=["GET", "POST"])
def create() -> ResponseReturnValue:
    teams = my_teams(Role.EDITOR)
    form = CampaignForm(team_id=teams[0].id, currency=local_currency())
    form.team_id.choices = choices_of({team.id: team.name for team in teams})
    if form.validate_on_submit():
        team = load_team(form.team_id.data, Role.EDITOR)
        ads = [Ad(name) for name in (form.ads.data or "").splitlines() if name.strip()]
        settings = starting_settings(**form.settings())
        with refusals_shown_in(form):
            campaign = create_campaign(
                team.id, signed_in_user().email, form.name.data, settings, form.time_zone.data, ads
            )
            return redirect(url_for("results.enter", campaign_id=campaign.id))
    return form_page("campaigns/new.html", form)


@blueprint.get("/<int:campaign_id>/settings")
def edit(campaign_id: int) -> str:
    return _render(load_campaign(campaign_id))


@blueprint.post("/<int:campaign_id>/settings")
def save(campaign_id: int) -> ResponseReturnValue:
    campaign = load_campaign(campaign_id, Role.EDITOR)
    form = CampaignForm(campaign)
    del form.team_id, form.ads
    if form.validate():
        changes = form.settings() | {name: form[name].data for name in ("name", "time_zone", "rate")}
        if _save(campaign, form, changes):
            return redirect(url_for("plans.latest", campaign_id=campaign_id))
    return _render(campaign, form=form), form_status(form)


@blueprint.post("/<int:campaign_id>/settings/target")
def answer_about_target(campaign_id: int) -> ResponseReturnValue:
    campaign, moves_money = load_campaign(campaign_id, Role.EDITOR), request.form.get("answer") == "yes"
    change = update_campaign(campaign, signed_in_user().email, {"target_moves_money": moves_money})
    flash("Saved. You can change this under Settings." if change else "Nothing changed.")
    return redirect(url_for("plans.latest", campaign_id=campaign_id))


@blueprint.post("/<int:campaign_id>/settings/limits")
def save_limits(campaign_id: int) -> ResponseReturnValue:
    campaign = load_campaign(campaign_id, Role.EDITOR)
    form = ThresholdsForm(obj=campaign.settings)
    tables = tables_for(load_current(campaign).ads, campaign.settings, latest_plan(campaign).plan)
    limits, errors = read_limits(request.form, campaign.settings, tables)
    if form.validate() and not errors and _save(campaign, form, form.settings() | {"limits": limits}):
        return redirect(url_for("plans.latest", campaign_id=campaign_id))
    return _render(
        campaign, thresholds=form, typed_limits=request.form, limit_errors=errors, limits_failed=True
    ), max(form_status(form), 400)


@blueprint.post("/<int:campaign_id>/settings/team")
def move(campaign_id: int) -> ResponseReturnValue:
    """Only owners may move a campaign, because that decides who can read it."""
    campaign = load_campaign(campaign_id, Role.OWNER)
    team = load_team(request.form.get("team_id", type=int) or abort(400, "Choose a team."), Role.EDITOR)
    if team.id == campaign.team_id:
        flash(f"“{campaign.name}” is already in {team.name}.")
    else:
        move_campaign(campaign, signed_in_user().email, team)
        flash(f"“{campaign.name}” is now in {team.name}.")
    return redirect(url_for(".edit", campaign_id=campaign_id, _anchor="sharing"))


@blueprint.post("/<int:campaign_id>/archive")
def archive(campaign_id: int) -> ResponseReturnValue:
    campaign = load_campaign(campaign_id, Role.EDITOR)
    change = update_campaign(campaign, signed_in_user().email, {"is_archived": "restore" not in request.form})
    state = "archived" if campaign.is_archived else "back"
    flash(f"“{campaign.name}” is {state}." if change else "Nothing changed.")
    return redirect(url_for("overview.show"))


@blueprint.post("/<int:campaign_id>/delete")
def delete(campaign_id: int) -> ResponseReturnValue:
    campaign = load_campaign(campaign_id, Role.EDITOR)
    name = campaign.name
    delete_campaign(campaign)
    flash(f"“{name}” is deleted.")
    return redirect(url_for("overview.show"))


def _save(campaign: Campaign, form: FlaskForm, changes: dict[str, Any]) -> bool:
    """Whether the changes were accepted. If not, the form shows why."""
    with refusals_shown_in(form):
        change = update_campaign(campaign, signed_in_user().email, changes, form.seen.data)
        flash("Settings saved." if change else "Nothing changed.")
        return True
    if form_status(form) == HTTPStatus.CONFLICT:
        form.seen.data = campaign.revision
    return False


def _render(campaign: Campaign, **refused: object) -> str:
    """The Settings page as it is stored, but for the part that was just refused."""
    settings, plan, seen = campaign.settings, latest_plan(campaign).plan, campaign.revision
    tables = tables_for(load_current(campaign).ads, settings, plan)
    page: dict[str, object] = {
        "form": CampaignForm(campaign, formdata=None),
        "thresholds": ThresholdsForm(formdata=None, obj=settings, seen=seen),
        "tables": tables,
        "typed_limits": typed_limits(settings, tables),
        "limit_errors": {},
        "bounds": list(Bound),
        "seen": seen,
    }
    if campaign.team_id and can_edit(campaign):
        team = load_team(campaign.team_id)
        others = [other for other in my_teams(Role.EDITOR) if other is not team]
        page |= {"team": team, "is_owner": team in my_teams(Role.OWNER), "others": others}
    return render_template("campaigns/edit.html", campaign=campaign, plan=plan, **page | refused)
