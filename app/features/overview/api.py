"""Every campaign of the key's team at a glance."""

from decimal import Decimal
from typing import Self

from msgspec import Struct

from app.features.budgets.api import Pacing
from app.features.overview.service import queue
from app.features.reports.api import Totals
from app.http.api.access import caller
from app.http.api.operations import Blueprint
from app.http.api.wire import Span
from app.records.overview import Action
from app.records.settings import Goal
from app.store.campaigns import campaigns_of
from app.wording import words

blueprint = Blueprint("overview", "Every campaign at a glance, with what needs attention first.")


class Task(Struct):
    action: Action
    cause: str


class OverviewItem(Struct):
    """`recent` is the last week with results, and `series` the successes a day in the latest periods."""

    id: int
    name: str
    is_archived: bool
    goal: Goal
    currency: str
    target: Decimal | None
    latest_results: Span | None
    recent: Totals | None
    before: Totals | None
    series: tuple[float, ...]
    pacing: Pacing | None
    plan_id: int
    plan_period: Span
    headline: str
    is_applied: bool
    alerts: list[str]
    next_action: Action
    tasks: list[Task]

    @classmethod
    def of(cls, item: queue.Item) -> Self:
        campaign, summary, settings = item.campaign, item.summary, item.campaign.settings
        return cls(
            id=campaign.id,
            name=campaign.name,
            is_archived=campaign.is_archived,
            goal=settings.goal,
            currency=settings.currency,
            target=settings.target,
            latest_results=Span.of(summary.latest) if summary.latest else None,
            recent=Totals.of(summary.recent) if summary.recent else None,
            before=Totals.of(summary.before) if summary.before else None,
            series=summary.series,
            pacing=Pacing.of(summary.pacing) if summary.pacing else None,
            plan_id=item.plan.id,
            plan_period=Span.of(item.plan.period),
            headline=words(item.plan.headline),
            is_applied=item.plan.applied_at is not None,
            alerts=[words(alert) for alert in summary.alerts],
            next_action=item.action,
            tasks=[Task(task.action, words(task.cause)) for task in item.tasks],
        )


class Overview(Struct):
    items: list[OverviewItem]


@blueprint.operation("GET", "/overview")
def read_overview() -> Overview:
    """Read the overview

    One item for each of the team’s campaigns. What needs attention comes first, and archived ones last.
    """
    return Overview([OverviewItem.of(item) for item in queue.overview_of(campaigns_of([caller().team_id]))])
