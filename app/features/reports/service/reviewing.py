"""Looking back on a stored campaign: each loads what one analysis needs."""

from collections.abc import Sequence

from app.features.campaigns.service.settings import update_campaign
from app.features.reports.service.adjustments import Adjusted, adjusted_figures
from app.planner.rows import subjects
from app.records.ads import Level
from app.records.errors import Refusal
from app.records.outcomes import Adjustment
from app.store.ads import load_ads
from app.store.campaigns import Campaign
from app.store.results import load_history


def adjusted_figures_of(campaign: Campaign) -> Adjusted:
    return adjusted_figures(load_history(campaign).results, campaign.settings)


def set_adjustments(
    campaign: Campaign, author: str, adjustments: Sequence[Adjustment], seen: str = ""
) -> int | None:
    """Return the change's number, if any. One that names nothing is refused."""
    ads = load_ads(campaign.id)
    known = {level: subjects(ads, level) for level in {each.level for each in adjustments} - {Level.HOLDER}}
    for at, each in enumerate(adjustments):
        if each.key not in known.get(each.level, ()):
            raise Refusal(f"This campaign has no {each.level} with that key.", f"adjustments[{at}].key")
    return update_campaign(campaign, author, {"adjustments": tuple(adjustments)}, seen)
