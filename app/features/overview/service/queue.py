"""Many campaigns at a glance, in a number of queries that does not grow with them."""

from collections.abc import Sequence
from dataclasses import dataclass

from app.features.overview.service.summaries import summarise, tasks_for
from app.features.sources.service.attention import apply_troubles, source_troubles
from app.records.overview import Action, Summary, Task
from app.store.campaigns import Campaign
from app.store.database import transaction
from app.store.plans import StoredPlan, add_missing_summary, latest_plan, latest_plans, summaries_of
from app.store.results import load_history


@dataclass(frozen=True)
class Item:
    campaign: Campaign
    plan: StoredPlan  # the latest, without its rows
    summary: Summary
    tasks: tuple[Task, ...]  # the most urgent first

    @property
    def action(self) -> Action:
        return self.tasks[0].action if self.tasks else Action.NONE

    @property
    def urgency(self) -> int:
        """The most urgent is 0."""
        return list(Action).index(self.action)


def overview_of(campaigns: Sequence[Campaign]) -> list[Item]:
    """What needs attention comes first, then each by name. Archived ones come last, with no tasks."""
    plans, summaries = latest_plans(campaigns), summaries_for(campaigns)
    stopped, failed = apply_troubles(campaigns), source_troubles(campaigns)
    items = []
    for campaign in campaigns:
        plan, summary = plans[campaign.id], summaries[campaign.id]
        is_applied = plan.applied_at is not None
        tasks = [Task(Action.FINISH_APPLYING, stopped[campaign.id])] if campaign.id in stopped else []
        tasks += [Task(Action.FIX_SOURCE, trouble) for trouble in failed.get(campaign.id, ())]
        tasks += tasks_for(
            summary, campaign.settings, plan.period, plan.headline, is_applied, campaign.today()
        )
        items.append(Item(campaign, plan, summary, () if campaign.is_archived else tuple(tasks)))
    return sorted(
        items, key=lambda item: (item.campaign.is_archived, item.urgency, item.campaign.name.casefold())
    )


def summaries_for(campaigns: Sequence[Campaign]) -> dict[int, Summary]:
    """By campaign ID."""
    stored = summaries_of(campaigns)
    return {campaign.id: stored.get(campaign.id) or _first_summary(campaign) for campaign in campaigns}


def _first_summary(campaign: Campaign) -> Summary:
    """For a campaign from an earlier release or a team's download, which has not been changed since."""
    summary = summarise(load_history(campaign), latest_plan(campaign).plan, campaign.settings)
    with transaction():
        add_missing_summary(campaign, summary)
    return summary
