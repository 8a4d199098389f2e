"""A stored campaign's pacing."""

from datetime import date

from app.analysis.pacing import PacingCurves, pacing_on
from app.planner.allocating.daily_spend import daily_spend
from app.records.overview import Pacing
from app.records.plans import Plan
from app.store.campaigns import Campaign
from app.store.results import load_results


def pacing_of(
    campaign: Campaign, plan: Plan, month: date | None = None
) -> tuple[Pacing, PacingCurves] | None:
    """For that month, or else for the plan's. None for numbered periods, or if it does not run then."""
    settings = campaign.settings
    if not plan.period.dated:
        return None
    planned = min(plan.period.start, settings.end_date or date.max)
    day = min(month or planned, planned)
    return pacing_on(day.toordinal(), daily_spend(load_results(campaign), settings), settings)
