"""The page that answers “how much should we spend?”."""

from decimal import Decimal

from flask import Blueprint, render_template, request
from flask.typing import ResponseReturnValue

from app import formats
from app.features.budgets.service.spending import BudgetCurve, curve_of
from app.http.access import load_campaign
from app.http.charts import Spec, points
from app.http.templating import current_locale
from app.records.errors import Refusal
from app.records.settings import Settings

blueprint = Blueprint("spending", __name__)


@blueprint.get("/campaigns/<int:campaign_id>/spending")
def show(campaign_id: int) -> ResponseReturnValue:
    campaign = load_campaign(campaign_id)
    settings, refusal = campaign.settings, None
    per = request.args.get("per", "month" if settings.monthly else "period")
    view = {"per_month": per == "month" and settings.cadence.is_dated, "adjusted": "adjusted" in request.args}
    try:
        curve = curve_of(campaign, more=_amount("more"), target=_amount("target"), **view)
    except Refusal as error:
        curve, refusal = curve_of(campaign, more=None, target=None, **view), error
    page = {"curve": curve, "spec": curve and _chart(curve, settings), "refusal": refusal, **view}
    return render_template("spending/show.html", campaign=campaign, **page), 400 if refusal else 200


def _amount(name: str) -> Decimal | None:
    typed = request.args.get(name, "").strip(" ×x")
    return formats.parse_number(typed, current_locale()) if typed else None


def _chart(curve: BudgetCurve, settings: Settings) -> Spec:
    def column(name: str) -> list[float | None]:
        return points([0, *(getattr(point, name) for point in curve.points)])

    success, money = settings.goal.success, {"format": "money", "currency": settings.currency}
    line = {"x": column("budget"), "values": column("results"), "low": column("low"), "high": column("high")}
    marks = {"Now": curve.present.budget, "Data ends": curve.data_ends_at}
    return {
        "series": [line | {"name": success.capitalize(), "plain": True}],
        "marks": [{"x": at, "text": text} for text, at in marks.items()],
        "x": money | {"title": "Total budget", "min": 0, "max": curve.points[-1].budget},
        "y": (money if success.is_money else {}) | {"title": success.capitalize(), "min": 0},
    }
