"""Every campaign of the key's team at a glance."""

from decimal import Decimal
from typing import Self

from msgspec import Struct

from app.features.overview.service import Item, overview_of
from app.http.api.operations import Blueprint, caller
from app.http.api.spelling import recast
from app.records.messages import Text
from app.records.reports import Action, Pacing, Task, Totals
from app.records.results import Period
from app.records.settings import Goal
from app.store.campaigns import campaigns_of

blueprint = Blueprint("overview", "Every campaign at a glance, with what needs attention first.")


class OverviewItem(Struct):
    """`recent` is the last week with results, and `series` the successes a day in the latest periods."""

    id: int
    name: str
    is_archived: bool
    goal: Goal
    currency: str
    target: Decimal | None
    latest_results: Period | None
    recent: Totals | None
    before: Totals | None
    series: tuple[float, ...]
    pacing: Pacing | None
    plan_id: int
    plan_period: Period
    headline: Text
    is_applied: bool
    alerts: list[Text]
    next_action: Action
    tasks: list[Task]

    @classmethod
    def of(cls, item: Item) -> Self:
        campaign, summary, settings = item.campaign, item.summary, item.campaign.settings
        return recast(
            summary,
            cls,
            id=campaign.id,
            name=campaign.name,
            is_archived=campaign.is_archived,
            goal=settings.goal,
            currency=settings.currency,
            target=settings.target,
            latest_results=summary.latest,
            plan_id=item.plan.id,
            plan_period=item.plan.period,
            headline=item.plan.headline,
            is_applied=item.plan.applied_at is not None,
            next_action=item.action,
            tasks=item.tasks,
        )


class Overview(Struct):
    items: list[OverviewItem]


@blueprint.operation("GET", "/overview")
def read_overview() -> Overview:
    """Read the overview

    One item for each of the team’s campaigns. The most money at stake comes first, and archived ones last.
    """
    return Overview([OverviewItem.of(item) for item in overview_of(campaigns_of([caller().team_id]))])
