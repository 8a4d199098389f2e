"""How much should we spend?"""

from decimal import Decimal
from typing import Annotated, Literal

from flask import abort
from msgspec import Meta

from app.analysis.spending import BudgetCurve
from app.api.operations import CAMPAIGN, Blueprint
from app.api.wire import MAX_AMOUNT, Input
from app.campaigns.spending import curve_of
from app.store.campaigns import Campaign

blueprint = Blueprint("spending", "What other total budgets would bring.", CAMPAIGN)


class CurveQuestions(Input):
    more: Annotated[float, Meta(gt=0, le=MAX_AMOUNT, description="An extra budget to price.")] | None = None
    target: (
        Annotated[
            float, Meta(gt=0, le=MAX_AMOUNT, description="A CPA, CPC or ROAS. By default, the campaign’s.")
        ]
        | None
    ) = None
    per: Annotated[Literal["period", "month"], Meta(description="What all amounts are for.")] = "period"
    adjusted: Annotated[bool, Meta(description="Count results after the multipliers.")] = False


@blueprint.operation("GET", "/curve")
def read_curve(campaign: Campaign, query: CurveQuestions) -> BudgetCurve:
    """Read expected results against the total budget

    Each point is at its best split, whatever the limits, with an 80% range. The answer is 404 until a
    campaign with a goal per spend has results and a plan.
    """
    more, target = (None if value is None else Decimal(value) for value in (query.more, query.target))
    curve = curve_of(
        campaign, more=more, target=target, per_month=query.per == "month", adjusted=query.adjusted
    )
    return curve or abort(404, "A curve needs a goal per spend, some results, and rows that are running.")
