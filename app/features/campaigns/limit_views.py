"""The limits page and its form."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from flask_wtf import FlaskForm
from wtforms import HiddenField

from app import formats
from app.features.campaigns.service.settings import fingerprint, update_campaign
from app.http.access import load_campaign, signed_in_user
from app.http.forms import NumberField, show_refusal
from app.http.templating import current_locale
from app.planner.checking import check_limit
from app.planner.rows import FINEST_FIRST, subjects
from app.records.ads import Ad, Level
from app.records.errors import Conflict, Refusal
from app.records.plans import Plan
from app.records.settings import Bound, Limit, Settings
from app.store.ads import load_ads
from app.store.plans import latest_plan
from app.store.teams import Role


class ThresholdsForm(FlaskForm):
    seen = HiddenField()
    max_change = NumberField("Change cap (%)")
    min_amount = NumberField("Smallest amount")
    min_change = NumberField("Smallest change")
    target = NumberField("Target")

    @classmethod
    def of(cls, settings: Settings, seen: str) -> "ThresholdsForm":
        return cls(
            seen=seen,
            max_change=settings.max_change and 100 * Decimal(str(settings.max_change)),
            min_amount=settings.min_amount,
            min_change=settings.min_change,
            target=settings.target,
        )

    def changes(self) -> dict[str, Any]:
        cap = self.max_change.data
        amounts = {name: self[name].data or None for name in ("min_amount", "min_change")}
        return {
            "max_change": None if cap is None else float(cap / 100),
            "target": self.target.data,
            **amounts,
        }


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
    check_limit(limit, settings)
    return limit


blueprint = Blueprint("limits", __name__, url_prefix="/campaigns/<int:campaign_id>/limits")


@blueprint.route("", methods=["GET", "POST"])
def edit(campaign_id: int) -> ResponseReturnValue:
    campaign = load_campaign(campaign_id, Role.EDITOR)
    settings, plan = campaign.settings, latest_plan(campaign).plan
    form = ThresholdsForm.of(settings, fingerprint(campaign))
    tables = tables_for(load_ads(campaign.id), settings, plan)
    typed = request.form.to_dict() if form.is_submitted() else typed_limits(settings, tables)
    limits, errors = read_limits(typed, settings, tables)
    status = 400 if form.is_submitted() else 200
    if form.validate_on_submit() and not errors:
        try:
            change = update_campaign(
                campaign, signed_in_user().email, form.changes() | {"limits": limits}, form.seen.data
            )
            flash("Limits saved." if change else "Nothing changed.")
            return redirect(url_for("plans.latest", campaign_id=campaign_id))
        except Refusal as refusal:
            status = show_refusal(form, refusal)
            if isinstance(refusal, Conflict):
                form.seen.data = fingerprint(campaign)
    state = {"form": form, "tables": tables, "typed": typed, "errors": errors, "failed": status == 400}
    return render_template(
        "limits/edit.html", campaign=campaign, plan=plan, bounds=list(Bound), **state
    ), status
