"""All of a campaign's results as CSV, in a layout that imports back unchanged."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from app.exports.cells import csv_file, csv_text, id_cell, number_cell, text_cell
from app.records.ads import Ad, BudgetHolder, accounts_of, holders_of
from app.records.arrays import Floats
from app.records.results import METRICS, Results

COLUMNS = ("start", "end", "channel", "campaign", "group", "ad_id", "ad", *METRICS)
_OF_AD = ("campaign_id", "group_id", "currency", "account", "account_id", "objective", "delivery")
_OF_HOLDER = ("budget_level", "budget_type", "budget_delivery")
_OF_PERIOD = ("budget", "lost_share")

Cells = tuple[str, ...]


def results_text(results: Results, currency: str = "", *, undated: bool = False) -> str:
    """What `apportion read` prints. After `COLUMNS` come only the columns that have something in them."""
    periods: list[Cells] = [("", "") if undated else period.as_text() for period in results.periods]
    return csv_text(_table(results, periods, currency, text_cell, keep_empty=False))


def results_csv(results: Results, currency: str) -> bytes:
    """The download, with every column, and with IDs that a spreadsheet will not round."""
    periods: list[Cells] = [period.as_text() for period in results.periods]
    return csv_file(_table(results, periods, currency, id_cell, keep_empty=True))


def _table(
    results: Results, periods: list[Cells], currency: str, spell_id: Callable[[str], str], keep_empty: bool
) -> Iterator[Cells]:
    """The header, and a row for each result, by period and then by ad."""
    holders = holders_of(results.ads, results.holders)
    names = [
        (*map(text_cell, (ad.channel, ad.campaign, ad.group)), spell_id(ad.ad_id), text_cell(ad.name))
        for ad in results.ads
    ]
    details = [_details(*each, currency, spell_id) for each in zip(results.ads, holders, strict=True)]
    order = np.lexsort((results.ad_index, results.period_index))
    ads, times = results.ad_index[order], results.period_index[order]
    extras = {
        name: np.array([each[index] for each in details], object)[ads].tolist()
        for index, name in enumerate((*_OF_AD, *_OF_HOLDER))
        if keep_empty or any(each[index] for each in details)
    }
    for name, grid in zip(_OF_PERIOD, _budget_grids(results, holders, currency), strict=True):
        if keep_empty or not np.isnan(grid[ads, times]).all():
            extras[name] = _spelled(grid[ads, times])
    yield (*COLUMNS, *extras)
    rest = zip(*map(_spelled, results.values[order].T), *extras.values(), strict=True)
    for period, ad, cells in zip(times.tolist(), ads.tolist(), rest, strict=True):
        yield periods[period] + names[ad] + cells


def _details(ad: Ad, holder: BudgetHolder | None, currency: str, spell_id: Callable[[str], str]) -> Cells:
    words = (ad.delivery, *((holder.level, holder.kind, holder.delivery) if holder else ("", "", "")))
    return (
        *(spell_id(ad.campaign_id), spell_id(ad.group_id), currency),
        *(text_cell(ad.account), spell_id(ad.account_id), text_cell(ad.objective)),
        *("" if word == "unknown" else word for word in words),
    )


def _budget_grids(results: Results, holders: Sequence[BudgetHolder | None], currency: str) -> Floats:
    """The budget and the lost share on each period's last day, each as ads × periods."""
    if not any(holder.budgets or holder.lost_shares for holder in results.holders):
        return np.broadcast_to(np.nan, (len(_OF_PERIOD), len(results.ads), len(results.periods)))
    days = np.array([period.last for period in results.periods])
    grids = np.full((len(_OF_PERIOD), len(results.ads), len(days)), np.nan)
    for ad, (holder, account) in enumerate(
        zip(holders, accounts_of(results.ads, results.accounts), strict=True)
    ):
        # A budget in another currency than the file's would be read back as a wrong amount.
        for budget in (
            holder.budgets if holder and (not account or account.currency in ("", currency)) else ()
        ):
            grids[0, ad, (budget.first <= days) & (days <= budget.last)] = budget.amount
        if holder and (lost := dict(holder.lost_shares)):
            grids[1, ad] = [lost.get(day, np.nan) for day in days.tolist()]
    return grids


def _spelled(column: Floats) -> list[str]:
    # Counts repeat a great deal, so each distinct value is spelled once.
    distinct, position = np.unique(column, return_inverse=True)
    return np.array([number_cell(value) for value in distinct.tolist()], object)[position].tolist()
