"""Loads what the charts of a stored campaign's history need."""

from dataclasses import replace
from typing import NamedTuple

from app.planner import trends
from app.planner.observing import observe
from app.records.ads import Level
from app.records.results import History, Results
from app.store.campaigns import Campaign
from app.store.plans import planned_shares
from app.store.results import history_of, load_history

FITTED_PERIODS = 180  # behind a chart of rates, which is fitted at every view


class Trends(NamedTuple):
    paths: trends.RatePaths
    splits: trends.Splits
    beta: trends.BetaCurves | None


def trends_of(campaign: Campaign) -> Trends:
    history, settings = load_history(campaign), campaign.settings
    observed = observe(history, settings)
    return Trends(
        trends.paths_of(observe(_recent(history), settings)),
        trends.splits(observed, planned_shares(campaign, observed.periods[-trends.MOST_PERIODS :])),
        trends.beta_curves(observed, settings),
    )


def rates_of_ad(campaign: Campaign, results: Results, ad_id: int) -> trends.RatePaths:
    history = history_of(campaign, results, max(results.of_ad(ad_id).periods, default=None))
    return trends.paths_of(observe(_recent(history), replace(campaign.settings, level=Level.AD)), ad_id)


def _recent(history: History) -> History:
    results, ages = history.results, history.reported_ages
    is_recent = results.period_index >= len(results.periods) - FITTED_PERIODS
    return replace(history, results=results.only(is_recent), reported_ages=ages and ages[-FITTED_PERIODS:])
