"""All of a campaign's results as CSV, in a layout that imports back unchanged."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import date
from enum import Enum
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.exports.cells import csv_file, csv_text, id_cell, number_cell, text_cell
from app.records.ads import Ad, AdAccount, Budget, BudgetHolder, accounts_of, holders_of
from app.records.arrays import Floats, Ints, highest_by
from app.records.results import METRICS, Period, Results

COLUMNS = ("start", "end", "channel", "campaign", "group", "ad_id", "ad", *METRICS)
MORE_COLUMNS = (
    *("campaign_id", "group_id", "currency", "account", "account_id", "objective", "delivery"),
    *("budget_level", "budget_type", "budget_delivery", "budget", "lost_share"),
    *("account_currency", "exchange_rate", "time_zone"),
    *("budget_name", "budget_id", "bid_strategy", "bid_target", "budget_ends"),
)
BLOCK = 10_000  # rows that are spelled out at a time, to spare memory


class Coded(NamedTuple):
    """A column whose cells repeat a great deal, so that each distinct one is spelled once."""

    cells: NDArray[np.object_]
    positions: Ints  # of each result's cell


def printed_results(results: Results, currency: str = "", *, undated: bool = False) -> Iterator[str]:
    """Yield what `apportion read` prints, in pieces. Those of `MORE_COLUMNS` that are empty are left out."""
    columns = _columns(results, currency, text_cell)
    if undated:
        columns["start"] = columns["end"] = _coded([""] * len(results.periods), results.period_index)
    filled = {name for name, (cells, positions) in columns.items() if (cells != "")[positions].any()}
    kept = {name: each for name, each in columns.items() if name in filled or name not in MORE_COLUMNS}
    return map(csv_text, _blocks(results, kept))


def results_csv(results: Results, currency: str) -> bytes:
    """The download, with every column, and with IDs that a spreadsheet will not round."""
    results = _with_rows_for_budgets(results)
    return csv_file(chain.from_iterable(_blocks(results, _columns(results, currency, id_cell))))


def _blocks(results: Results, columns: dict[str, Coded]) -> Iterator[Iterable[Sequence[str]]]:
    """Yield the header, and then blocks with a line for each result, by period and then by ad."""
    yield [list(columns)]
    for rows in np.array_split(results.keys().argsort(), len(results) // BLOCK + 1):
        yield zip(*(cells[at[rows]].tolist() for cells, at in columns.values()), strict=True)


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


def _columns(results: Results, currency: str, spell_id: Callable[[str], str]) -> dict[str, Coded]:
    holders, accounts = holders_of(results.ads, results.holders), accounts_of(results.ads, results.accounts)
    by_ad = list(map(_about_ad, results.ads, holders, accounts))
    columns = {}
    for name in (*COLUMNS, *MORE_COLUMNS):
        spell = spell_id if name.endswith("_id") else text_cell
        columns[name] = _coded([spell(each.get(name, "")) for each in by_ad], results.ad_index)
    for side, name in enumerate(("start", "end")):
        columns[name] = _coded([each.as_text()[side] for each in results.periods], results.period_index)
    columns["currency"] = _coded([currency] * len(results.ads), results.ad_index)
    grids = _budget_grids(results, holders, accounts, currency)[:, results.ad_index, results.period_index]
    outcomes = (f"{'money ' * each.is_money}outcome: {text_cell(each.name)}" for each in results.outcomes)
    names = ("budget", "lost_share", *METRICS, *outcomes)
    for name, figures in zip(names, (*grids, *results.values.T), strict=True):
        distinct, positions = np.unique(figures, return_inverse=True)
        columns[name] = _coded(list(map(number_cell, distinct.tolist())), positions)
    return columns


def _coded(cells: list[str], positions: Ints) -> Coded:
    return Coded(np.array(cells, object), positions)


def _about_ad(ad: Ad, holder: BudgetHolder | None, account: AdAccount | None) -> dict[str, str]:
    """What is the same in all of an ad's rows, by column."""
    cells = vars(ad) | {"ad": ad.name, "time_zone": account.time_zone if account else ""}
    if account and account.rate:
        cells |= {"account_currency": account.currency, "exchange_rate": f"{account.rate:f}"}
    if holder:
        cells |= {
            "budget_level": holder.level,
            "budget_name": holder.budget_name,
            "budget_id": holder.budget_id,
        }
        cells |= {"budget_type": holder.kind, "budget_delivery": holder.delivery}
        cells["budget_ends"] = date.fromordinal(holder.ends_on).isoformat() if holder.ends_on else ""
    if holder and (bidding := holder.bidding):
        cells["bid_strategy"] = bidding.strategy
        cells["bid_target"] = f"{bidding.target:f}" if bidding.target else ""
    return {name: cell for name, cell in cells.items() if not (isinstance(cell, Enum) and cell == "unknown")}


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
