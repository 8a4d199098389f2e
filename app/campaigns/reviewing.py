"""The verdict and the report of a stored campaign. Their own modules need no database."""

from app.analysis.reports import make_report
from app.analysis.verdicts import judge
from app.records.reports import Report
from app.records.results import Period
from app.records.verdicts import Verdict
from app.store.campaigns import Campaign
from app.store.plans import previous_plan
from app.store.results import load_history


def verdict_of(campaign: Campaign, span: Period | None, margin: float) -> Verdict:
    return judge(load_history(campaign), campaign.settings, previous_plan(campaign), margin=margin, span=span)


def report_of(campaign: Campaign, span: Period | None) -> Report | None:
    return make_report(load_history(campaign), campaign.settings, previous_plan(campaign), span=span)
