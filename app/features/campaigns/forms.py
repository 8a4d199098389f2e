"""The form that creates a campaign and edits its settings."""

from dataclasses import asdict
from functools import cache
from typing import Any

from babel.core import get_global
from babel.numbers import get_currency_name, get_territory_currencies
from flask_wtf import FlaskForm
from wtforms import (
    BooleanField,
    DateField,
    HiddenField,
    IntegerField,
    SelectField,
    StringField,
    TextAreaField,
)
from wtforms.validators import InputRequired, Optional

from app.features.campaigns.service.settings import fingerprint, time_zones
from app.http import vocabulary
from app.http.forms import NumberField, enum_field
from app.records.settings import Goal, Settings
from app.store.campaigns import Campaign

NEEDED = [InputRequired("This is needed.")]
# The fields whose data is a setting of the same name, as it is.
_PLAIN_SETTINGS = (
    *("goal", "budget", "budget_is_total", "start_date", "end_date", "currency", "cadence"),
    *("level", "aim", "method", "discount", "cutoff"),
)


@cache
def currencies() -> dict[str, str]:
    """Those in use today, by code."""
    codes = {code for land in get_global("territory_currencies") for code in get_territory_currencies(land)}
    return {code: f"{code} · {get_currency_name(code, locale='en')}" for code in sorted(codes)}


class CampaignForm(FlaskForm):
    name = StringField("Name", NEEDED)
    team_id = SelectField("Team", coerce=int, validate_choice=False)
    ads = TextAreaField("Ads", description="One name on each line. You can add more later.")
    goal = enum_field("Goal", vocabulary.GOALS, default=Goal.CONVERSIONS_PER_SPEND)
    budget = NumberField("Budget", NEEDED)
    currency = SelectField("Currency", default=Settings.currency)
    rate = NumberField("Exchange rate")
    cadence = enum_field("Periods", vocabulary.CADENCES, default=Settings.cadence)
    time_zone = SelectField("Time zone", choices=time_zones, default="UTC")
    level = enum_field("Split the budget between", vocabulary.LEVELS, default=Settings.level)
    aim = enum_field("Aim", vocabulary.AIMS, default=Settings.aim)
    budget_is_total = BooleanField("The budget is a total, to be spread over these dates")
    start_date = DateField("Start date", [Optional()])
    end_date = DateField("End date", [Optional()], description="Near the end, plans try less and earn more.")
    method = enum_field("Method", vocabulary.METHODS, default=Settings.method)
    discount = enum_field("Discount old results", vocabulary.DISCOUNTS, default=Settings.discount)
    cutoff = IntegerField(
        "Cutoff", default=Settings.cutoff, description="Periods. Older results do not count."
    )
    cut_level = NumberField("Cut level", default=Settings.cut_level, description="The weight at the cutoff.")
    prior_alpha = NumberField("Prior successes", default=Settings.prior[0])
    prior_beta = NumberField("Prior failures", default=Settings.prior[1])
    seen = HiddenField()

    def __init__(self, campaign: Campaign | None = None, **defaults: Any) -> None:
        super().__init__(data=_values_of(campaign) if campaign else defaults)
        stored = {campaign.settings.currency: campaign.settings.currency} if campaign else {}
        self.currency.choices = [
            (code, name, {"data-stored": code in stored}) for code, name in (stored | currencies()).items()
        ]

    def settings(self) -> dict[str, Any]:
        """The fields of `Settings` that this form holds."""
        numbers = (self.prior_alpha, self.prior_beta, self.cut_level)
        alpha, beta, cut_level = (float(n.default if n.data is None else n.data) for n in numbers)
        return {name: self[name].data for name in _PLAIN_SETTINGS} | {
            "prior": (alpha, beta),
            "cut_level": cut_level,
        }


def _values_of(campaign: Campaign) -> dict[str, Any]:
    alpha, beta = campaign.settings.prior
    details = {"name": campaign.name, "time_zone": campaign.time_zone, "seen": fingerprint(campaign)}
    return asdict(campaign.settings) | details | {"prior_alpha": alpha, "prior_beta": beta}
