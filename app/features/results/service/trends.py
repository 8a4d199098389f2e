"""Loads what the charts of a stored campaign's history need."""

from dataclasses import replace

from app.planner import trends
from app.planner.observing import observe
from app.records.ads import Level
from app.records.results import History
from app.store.campaigns import Campaign
from app.store.plans import planned_shares
from app.store.results import history_of, load_history, load_results

FITTED_PERIODS = 180  # behind a chart of rates, which is fitted at every view


def leading_rates(campaign: Campaign) -> trends.RatePaths:
    return trends.leading_rates(observe(_recent_history(campaign), campaign.settings))


def rates_of_ad(campaign: Campaign, ad_id: int) -> trends.RatePaths:
    by_ad = replace(campaign.settings, level=Level.AD)
    return trends.rates_of_ad(observe(_recent_history(campaign, ad_id), by_ad), ad_id)


def splits(campaign: Campaign) -> trends.Splits:
    observed = observe(load_history(campaign), campaign.settings)
    return trends.splits(observed, planned_shares(campaign, observed.periods[-trends.MOST_PERIODS :]))


def beta_curves(campaign: Campaign) -> trends.BetaCurves | None:
    return trends.beta_curves(observe(load_history(campaign), campaign.settings), campaign.settings)


def _recent_history(campaign: Campaign, ad_id: int | None = None) -> History:
    results = load_results(campaign)
    history = history_of(campaign, results, max(results.of_ad(ad_id).periods, default=None))
    is_recent = results.period_index >= len(results.periods) - FITTED_PERIODS
    ages = history.reported_ages and history.reported_ages[-FITTED_PERIODS:]
    return replace(history, results=history.results.only(is_recent), reported_ages=ages)
