"""From a connector's rows and budgets to `Results`."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from datetime import date

import numpy as np

from app.connectors.connector import Connector, Row
from app.connectors.http import RemoteError
from app.records.ads import Ad, AdAccount, Budget, BudgetHolder, Level
from app.records.results import METRICS, Period, Results
from app.records.sources import LiveBudget, Selection

MAX_ROWS = 500_000

_Key = tuple[str, str, str]


def pull(connector: Connector, selection: Selection, budgets: list[LiveBudget], days: Period) -> Results:
    """Everything or an error. Money is in the account's currency."""
    rows = _chosen(connector.rows(selection, days.start, days.end), selection)
    lost_shares = defaultdict(list)
    for row in rows:
        if row.lost_share is not None:
            lost_shares[row.ad.campaign_id].append((row.day.toordinal(), row.lost_share))
    # A whole campaign's row without figures only carries its lost share.
    rows = [row for row in rows if row.ad.ad_id or any(row[2:7])]
    account, today = selection.account, selection.account.today().toordinal()

    def place(ad: Ad) -> Ad:
        name = ad.name or f"Ad {ad.ad_id}"  # most search ads have none
        return replace(ad, name=name, channel=connector.channel, account=account.name, account_id=account.id)

    ads = {_key(row.ad): row.ad for row in rows}
    holders = tuple(
        BudgetHolder(
            budget.level,
            place(budget.place),
            budget.kind,
            budget.delivery,
            (Budget(today, today, budget.amount),) if budget.amount else (),
            tuple(sorted(lost_shares[budget.id])) if budget.level is Level.CAMPAIGN else (),
            budget.budget_id,
        )
        for budget in budgets
        if selection.includes(budget.place.campaign_id)
    )
    record = AdAccount(connector.channel, account.id, account.name, account.currency, account.time_zone)
    table = _table(rows, {key: place(ad) for key, ad in ads.items()})
    if not _is_sound(table, days):
        raise connector.unreadable()
    return replace(table, accounts=(record,), holders=holders)


def _key(ad: Ad) -> _Key:
    return ad.campaign_id, ad.group_id, ad.ad_id  # on Google, one ad can be in several groups


def _chosen(rows: Iterable[Row], selection: Selection) -> list[Row]:
    chosen = []
    for row in rows:
        if selection.includes(row.ad.campaign_id):
            chosen.append(row)
        if len(chosen) > MAX_ROWS:
            raise RemoteError(f"That is more than {MAX_ROWS:,} daily results. Choose fewer campaigns.")
    return chosen


def _table(rows: list[Row], ads: dict[_Key, Ad]) -> Results:
    days: list[date] = sorted({row.day for row in rows})
    ad_at, day_at = {key: at for at, key in enumerate(ads)}, {day: at for at, day in enumerate(days)}
    return Results(
        tuple(ads.values()),
        tuple(map(Period.of_days, days)),
        np.array([ad_at[_key(row.ad)] for row in rows], np.int64),
        np.array([day_at[row.day] for row in rows], np.int64),
        np.array([row[2:7] for row in rows], float).reshape(-1, len(METRICS)),
    )


def _is_sound(table: Results, days: Period) -> bool:
    """A row that comes twice means that the pages shifted while they were read, so another is missing."""
    cells = table.ad_index * len(table.periods) + table.period_index
    return len(np.unique(cells)) == len(cells) and all(days.overlaps(period) for period in table.periods)
