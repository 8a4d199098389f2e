"""All of a campaign's results as CSV, in a layout that imports back unchanged."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date
from itertools import chain

import numpy as np

from app.exports.cells import csv_file, csv_text, id_cell, number_cell, text_cell
from app.records.ads import Ad, AdAccount, Budget, BudgetHolder, accounts_of, holders_of
from app.records.arrays import Floats, highest_by
from app.records.results import METRICS, Period, Results

COLUMNS = ("start", "end", "channel", "campaign", "group", "ad_id", "ad", *METRICS)
MORE_COLUMNS = (
    *("campaign_id", "group_id", "currency", "account", "account_id", "objective", "delivery"),
    *("budget_level", "budget_type", "budget_delivery", "budget", "lost_share"),
    *("account_currency", "exchange_rate", "time_zone"),
    *("budget_name", "budget_id", "bid_strategy", "bid_target", "budget_ends"),
)


def results_text(results: Results, currency: str = "", *, undated: bool = False) -> str:
    """What `apportion read` prints. It has only those of `MORE_COLUMNS` that have something in them."""
    columns = _columns(results, currency, text_cell)
    if undated:
        columns["start"] = columns["end"] = [""] * len(results)
    kept = {name: cells for name, cells in columns.items() if name not in MORE_COLUMNS or any(cells)}
    return csv_text(chain([list(kept)], zip(*kept.values(), strict=True)))


def results_csv(results: Results, currency: str) -> bytes:
    """The download, with every column, and with IDs that a spreadsheet will not round."""
    columns = _columns(_with_rows_for_budgets(results), currency, id_cell)
    return csv_file(chain([list(columns)], zip(*columns.values(), strict=True)))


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
    ad_index = np.array(list(added), np.int64)
    period_index = np.array([periods.index(period) for period in added.values()], np.int64)
    values = np.full((len(added), len(results.columns)), np.nan)
    return results.plus(replace(results, ad_index=ad_index, period_index=period_index, values=values))


def _columns(results: Results, currency: str, spell_id: Callable[[str], str]) -> dict[str, list[str]]:
    """Each column's cells, with one for each result, by period and then by ad."""
    results = results.rows(np.lexsort((results.ad_index, results.period_index)))
    holders, accounts = holders_of(results.ads, results.holders), accounts_of(results.ads, results.accounts)
    by_ad = [_cells(*each, currency, spell_id) for each in zip(results.ads, holders, accounts, strict=True)]
    ends = np.array([period.as_text() for period in results.periods], object).reshape(-1, 2)
    columns = dict(zip(("start", "end"), ends[results.period_index].T.tolist(), strict=True))
    figures: dict[str, Floats] = {metric: results.column(metric) for metric in METRICS}
    figures["budget"], figures["lost_share"] = _budget_grids(results, holders, accounts, currency)[
        :, results.ad_index, results.period_index
    ]
    blank = [""] * len(results)  # most columns are empty, and share this to spare memory
    for name in (*COLUMNS[2:], *MORE_COLUMNS):
        if name in figures:
            columns[name] = blank if np.isnan(figures[name]).all() else _spelled(figures[name])
        else:
            cells = [each.get(name, "") for each in by_ad]
            columns[name] = np.array(cells, object)[results.ad_index].tolist() if any(cells) else blank
    for outcome in results.outcomes:
        name = f"{'money ' * outcome.is_money}outcome: {text_cell(outcome.name)}"
        columns[name] = _spelled(results.column(outcome))
    return columns


def _cells(
    ad: Ad,
    holder: BudgetHolder | None,
    account: AdAccount | None,
    currency: str,
    spell_id: Callable[[str], str],
) -> dict[str, str]:
    """What is the same in all of an ad's rows, by column."""
    cells = {
        name: text_cell(getattr(ad, name))
        for name in ("channel", "campaign", "group", "account", "objective")
    }
    cells |= {
        name: spell_id(getattr(ad, name)) for name in ("ad_id", "group_id", "campaign_id", "account_id")
    }
    cells |= {
        "ad": text_cell(ad.name),
        "currency": currency,
        "time_zone": account.time_zone if account else "",
    }
    states: dict[str, str] = {"delivery": ad.delivery}
    if account and account.rate:
        cells |= {"account_currency": account.currency, "exchange_rate": f"{account.rate:f}"}
    if holder:
        states |= {
            "budget_level": holder.level,
            "budget_type": holder.kind,
            "budget_delivery": holder.delivery,
        }
        cells |= {"budget_name": text_cell(holder.budget_name), "budget_id": spell_id(holder.budget_id)}
        cells["budget_ends"] = date.fromordinal(holder.ends_on).isoformat() if holder.ends_on else ""
        if bidding := holder.bidding:
            cells |= {
                "bid_strategy": bidding.strategy,
                "bid_target": f"{bidding.target:f}" if bidding.target else "",
            }
    return cells | {name: state for name, state in states.items() if state != "unknown"}


def _budget_grids(
    results: Results,
    holders: Sequence[BudgetHolder | None],
    accounts: Sequence[AdAccount | None],
    currency: str,
) -> Floats:
    """The budget and the lost share on each period's last day, each as ads × periods."""
    if not any(holder.budgets or holder.lost_shares for holder in results.holders):
        return np.broadcast_to(np.nan, (2, len(results.ads), len(results.periods)))
    days = np.array([period.last for period in results.periods])
    grids = np.full((2, len(results.ads), len(days)), np.nan)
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
