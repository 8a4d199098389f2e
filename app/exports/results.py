"""All of a campaign's results as CSV, in a layout that imports back unchanged."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import date

import numpy as np

from app.exports.cells import csv_file, csv_text, id_cell, number_cell, text_cell
from app.records.ads import Ad, AdAccount, Budget, BudgetHolder, accounts_of, holders_of
from app.records.arrays import Floats, highest_by
from app.records.results import METRICS, Period, Results

COLUMNS = ("start", "end", "channel", "campaign", "group", "ad_id", "ad", *METRICS)
_OF_AD = ("campaign_id", "group_id", "currency", "account", "account_id", "objective", "delivery")
_OF_HOLDER = ("budget_level", "budget_type", "budget_delivery")
_OF_PERIOD = ("budget", "lost_share")
_OF_ACCOUNT = ("account_currency", "exchange_rate", "time_zone")
_OF_SETTINGS = ("budget_name", "budget_id", "bid_strategy", "bid_target", "budget_ends")

Cells = tuple[str, ...]


def results_text(results: Results, currency: str = "", *, undated: bool = False) -> str:
    """What `apportion read` prints. After `COLUMNS` come only the columns that have something in them."""
    periods: list[Cells] = [("", "") if undated else period.as_text() for period in results.periods]
    return csv_text(_table(results, periods, currency, text_cell, keep_empty=False))


def results_csv(results: Results, currency: str) -> bytes:
    """The download, with every column, and with IDs that a spreadsheet will not round."""
    results = _with_rows_for_budgets(results)
    periods: list[Cells] = [period.as_text() for period in results.periods]
    return csv_file(_table(results, periods, currency, id_cell, keep_empty=True))


def _with_rows_for_budgets(results: Results) -> Results:
    """Add a row without figures for each latest budget that was set for a day without results."""
    last_days = highest_by(results.ad_index, results.bounds()[1], len(results.ads))
    members: dict[int, tuple[Budget, list[int]]] = {}
    for ad, holder in enumerate(holders_of(results.ads, results.holders)):
        if holder and holder.budgets:
            members.setdefault(id(holder), (holder.budgets[-1], []))[1].append(ad)
    dated = not results.periods or results.periods[0].dated
    added = {
        ads[0]: Period(budget.last, budget.last, dated)
        for budget, ads in members.values()
        if last_days[ads].max() < budget.first
    }
    periods = tuple(sorted({*results.periods, *added.values()}))
    results = replace(results, sources=None).on_periods(periods)
    return results.plus(
        replace(
            results,
            ad_index=np.array(list(added), np.int64),
            period_index=np.array([periods.index(period) for period in added.values()], np.int64),
            values=np.full((len(added), len(results.columns)), np.nan),
        )
    )


def _table(
    results: Results, periods: list[Cells], currency: str, spell_id: Callable[[str], str], keep_empty: bool
) -> Iterator[Cells]:
    """The header, and a row for each result, by period and then by ad."""
    holders, accounts = holders_of(results.ads, results.holders), accounts_of(results.ads, results.accounts)
    names = [
        (*map(text_cell, (ad.channel, ad.campaign, ad.group)), spell_id(ad.ad_id), text_cell(ad.name))
        for ad in results.ads
    ]
    order = np.lexsort((results.ad_index, results.period_index))
    ads, times = results.ad_index[order], results.period_index[order]
    extras: dict[str, list[str]] = {}

    def add_columns(headers: Sequence[str], by_ad: Sequence[Cells]) -> None:
        for index, header in enumerate(headers):
            if keep_empty or any(each[index] for each in by_ad):
                extras[header] = np.array([each[index] for each in by_ad], object)[ads].tolist()

    add_columns(
        (*_OF_AD, *_OF_HOLDER),
        [_details(*each, currency, spell_id) for each in zip(results.ads, holders, strict=True)],
    )
    for name, grid in zip(_OF_PERIOD, _budget_grids(results, holders, accounts, currency), strict=True):
        if keep_empty or not np.isnan(grid[ads, times]).all():
            extras[name] = _spelled(grid[ads, times])
    add_columns(_OF_ACCOUNT, list(map(_account_cells, accounts)))
    add_columns(_OF_SETTINGS, [_setting_cells(holder, spell_id) for holder in holders])
    for outcome in results.outcomes:
        extras[f"{'money ' * outcome.is_money}outcome: {text_cell(outcome.name)}"] = _spelled(
            results.column(outcome)[order]
        )
    yield (*COLUMNS, *extras)
    rest = zip(
        *(_spelled(results.column(metric)[order]) for metric in METRICS), *extras.values(), strict=True
    )
    for period, ad, cells in zip(times.tolist(), ads.tolist(), rest, strict=True):
        yield periods[period] + names[ad] + cells


def _account_cells(account: AdAccount | None) -> Cells:
    if account is None:
        return "", "", ""
    return *((account.currency, f"{account.rate:f}") if account.rate else ("", "")), account.time_zone


def _setting_cells(holder: BudgetHolder | None, spell_id: Callable[[str], str]) -> Cells:
    if holder is None:
        return ("",) * len(_OF_SETTINGS)
    bidding = holder.bidding
    return (
        text_cell(holder.budget_name),
        spell_id(holder.budget_id),
        bidding.strategy if bidding else "",
        f"{bidding.target:f}" if bidding and bidding.target else "",
        date.fromordinal(holder.ends_on).isoformat() if holder.ends_on else "",
    )


def _details(ad: Ad, holder: BudgetHolder | None, currency: str, spell_id: Callable[[str], str]) -> Cells:
    words = (ad.delivery, *((holder.level, holder.kind, holder.delivery) if holder else ("", "", "")))
    return (
        *(spell_id(ad.campaign_id), spell_id(ad.group_id), currency),
        *(text_cell(ad.account), spell_id(ad.account_id), text_cell(ad.objective)),
        *("" if word == "unknown" else word for word in words),
    )


def _budget_grids(
    results: Results,
    holders: Sequence[BudgetHolder | None],
    accounts: Sequence[AdAccount | None],
    currency: str,
) -> Floats:
    """The budget and the lost share on each period's last day, each as ads × periods."""
    if not any(holder.budgets or holder.lost_shares for holder in results.holders):
        return np.broadcast_to(np.nan, (len(_OF_PERIOD), len(results.ads), len(results.periods)))
    days = np.array([period.last for period in results.periods])
    grids = np.full((len(_OF_PERIOD), len(results.ads), len(days)), np.nan)
    for ad, (holder, account) in enumerate(zip(holders, accounts, strict=True)):
        # A budget is in its account's currency, which the file names only together with a rate.
        is_named = not account or account.rate or account.currency in ("", currency)
        for budget in holder.budgets if holder and is_named else ():
            grids[0, ad, (budget.first <= days) & (days <= budget.last)] = budget.amount
        if holder and (lost := dict(holder.lost_shares)):
            grids[1, ad] = [lost.get(day, np.nan) for day in days.tolist()]
    return grids


def _spelled(column: Floats) -> list[str]:
    # Counts repeat a great deal, so each distinct value is spelled once.
    distinct, position = np.unique(column, return_inverse=True)
    return np.array([number_cell(value) for value in distinct.tolist()], object)[position].tolist()
