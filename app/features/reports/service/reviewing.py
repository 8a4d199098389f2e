"""Looking back on a stored campaign: each loads what one analysis needs."""

from collections.abc import Sequence

from app.features.ads.service.creatives import Creatives, creatives_of
from app.features.ads.service.verdicts import judge
from app.features.campaigns.service.settings import update_campaign
from app.features.reports.service.adjustments import Adjusted, adjusted_figures
from app.features.reports.service.gains import Issued
from app.features.reports.service.reports import make_report
from app.planner.pacing import WEEK
from app.planner.rows import subjects
from app.records.ads import Level
from app.records.errors import Refusal
from app.records.outcomes import Adjustment
from app.records.reports import Report
from app.records.results import History, Period
from app.records.verdicts import Verdict
from app.store.ads import load_ads
from app.store.campaigns import Campaign
from app.store.plans import applied_amounts, planned_shares, previous_plan
from app.store.results import load_history, load_results


def verdict_of(campaign: Campaign, span: Period | None, margin: float) -> Verdict:
    return judge(load_history(campaign), campaign.settings, previous_plan(campaign), margin=margin, span=span)


def report_of(campaign: Campaign, span: Period | None) -> Report | None:
    history = load_history(campaign)
    periods = history.results.periods
    # A plan is for the day, or the week, after some period's results.
    planned = {
        Period(each.last + 1, each.last + length, each.dated) for each in periods for length in (1, WEEK)
    }
    issued = Issued(planned_shares(campaign, planned.union(periods)), applied_amounts(campaign))
    return make_report(history, campaign.settings, previous_plan(campaign), span=span, issued=issued)


def creatives_in(campaign: Campaign) -> Creatives:
    return creatives_of(History(load_results(campaign)), campaign.settings, previous_plan(campaign))


def adjusted_figures_of(campaign: Campaign) -> Adjusted:
    return adjusted_figures(load_results(campaign), campaign.settings)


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
