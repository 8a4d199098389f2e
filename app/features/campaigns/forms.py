"""The forms of the Settings page: the campaign itself, and its limits."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from decimal import Decimal
from typing import Any

from wtforms import (
    BooleanField,
    HiddenField,
    SelectField,
    StringField,
    TextAreaField,
)

from app import formats
from app.features.campaigns.service.settings import time_zones
from app.http import vocabulary
from app.http.forms import NEEDED, NumberField, SettingsForm, currencies, enum_field
from app.http.templating import current_locale
from app.planner.checking import check_declared
from app.planner.rows import FINEST_FIRST, subjects
from app.records.ads import Ad, Level
from app.records.errors import Refusal
from app.records.plans import Plan
from app.records.settings import Bound, Goal, Limit, Settings
from app.store.campaigns import Campaign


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
