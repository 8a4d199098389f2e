"""Pulls an ad account's results, and holds their sum to the platform's own totals."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from datetime import date
from operator import sub

import numpy as np

from app.connectors.connector import PRIMARY, AccessEnded, Connector, Row
from app.connectors.http import RemoteError, Unavailable
from app.records.ads import Ad, AdAccount, Budget, BudgetHolder, Delivery, Level, Origin
from app.records.results import METRICS, Period, Results
from app.records.sources import LiveBudget, PlatformAccount, Simulation

MAX_ROWS = 500_000
REMAINDER = "Not reported by ad"
MOST_EXCESS = 0.05  # of the total: the two reports are read at different moments


def pull(
    connector: Connector, budgets: Collection[LiveBudget], days: Period, was_off: bool = False
) -> Results:
    """Returns everything or raises. Money is in the account's currency.

    `was_off` says that every budget is known to have been off on the last of these days.
    """
    by_ad, totals = read_reports(connector, budgets, days)
    if spend_of(by_ad) > spend_of(totals) * (1 + MOST_EXCESS) + 1:
        raise Unavailable(f"{connector.name} reports more spend for its ads than for their campaigns.")
    account, holders = connector.account, [part for budget in budgets for part in budget.parts]
    held = {each.id for each in holders}

    def place(ad: Ad) -> Ad:
        name = ad.name or f"Ad {ad.ad_id}"  # most search ads have none
        if not (connector.lists_ended or held & {ad.campaign_id, ad.group_id}) and ad.ad_id:
            ad = replace(ad, delivery=Delivery.ENDED)
        return replace(ad, name=name, channel=connector.channel, account=account.name, account_id=account.id)

    lost_shares = defaultdict(list)
    for row in totals:
        if row.lost_share is not None:
            lost_shares[row.ad.campaign_id].append((row.day.toordinal(), row.lost_share))
    rows = [*by_ad, *remainders(by_ad, totals, account)]
    is_off = was_off or all(each.delivery.is_off for each in budgets)
    table = _table([*rows, *(_standstill(rows, days.end) if is_off else ())])
    return replace(
        table,
        ads=tuple(map(place, table.ads)),
        accounts=(
            AdAccount(connector.channel, account.id, account.name, account.currency, account.time_zone),
        ),
        holders=tuple(_holder(each, place(each.place), account, lost_shares) for each in holders),
    )


def read_reports(
    connector: Connector, budgets: Collection[LiveBudget], days: Period
) -> tuple[list[Row], list[Row]]:
    """Returns the rows by ad and by platform campaign, also of those that share a chosen one's budget."""
    if chosen := set(connector.selection.campaign_ids):
        chosen.update(*(budget.campaign_ids for budget in budgets))

    def read(by_ad: bool) -> list[Row]:
        """A row that comes twice means that the pages shifted while they were read, so another is missing."""
        rows: dict[object, Row] = {}
        for row in connector.rows(sorted(chosen), days, by_ad):
            if chosen and row.ad.campaign_id not in chosen:
                continue
            if rows.setdefault((row.key, row.day), row) is not row or not days.start <= row.day <= days.end:
                raise connector.unreadable()
            if len(rows) > MAX_ROWS:
                raise RemoteError(f"That is more than {MAX_ROWS:,} daily results. Choose fewer campaigns.")
        return list(rows.values())

    return read(by_ad=True), read(by_ad=False)


def spend_of(rows: Iterable[Row]) -> float:
    return sum(row.spend for row in rows)


def remainders(by_ad: list[Row], totals: list[Row], account: PlatformAccount) -> Iterator[Row]:
    """Yield what each total has beyond its ads. Performance Max reports no ads, so it stands as one."""
    inside = defaultdict(list)
    for row in by_ad:
        inside[row.ad.campaign_id, row.day].append(row.figures)
    with_ads = {campaign_id for campaign_id, _ in inside}
    for total in totals:
        if total.ad.campaign_id not in with_ads:
            if any(figure > 0 for figure in total.figures):
                yield total
            continue
        ads = inside[total.ad.campaign_id, total.day]
        sums = map(sum, zip([0.0] * len(METRICS), *ads, strict=True))
        figures = (round(max(each, 0), 6) for each in map(sub, total.figures, sums))  # NaN stays NaN
        rest = Row(replace(total.ad, name=REMAINDER), total.day, *figures)
        if rest.spend > float(account.budget_unit) * len(ads):  # each ad's spend is rounded
            yield rest


def _standstill(rows: list[Row], last_day: date) -> Iterator[Row]:
    """Yield a zero for the last day: platforms leave out idle days, so the results would look late."""
    latest = max(rows, key=lambda row: (row.day, row.spend), default=None)
    if latest and latest.day < last_day:
        yield Row(latest.ad, last_day, *(0 * figure for figure in latest.figures))  # NaN stays NaN


def pull_simulations(connector: Connector, budgets: Iterable[LiveBudget]) -> list[Simulation]:
    """Returns at most one for each running platform campaign. They are extras, so a failure gives none."""
    running = [each.id for each in budgets if each.is_on and not each.members]
    try:
        found = (
            list(connector.simulations(running))
            if running and connector.selection.conversion == PRIMARY
            else []
        )
    except AccessEnded:
        raise
    except RemoteError:
        return []
    return list({each.campaign_id: each for each in reversed(found) if len(each.points) > 1}.values())


def _holder(
    budget: LiveBudget, place: Ad, account: PlatformAccount, lost_shares: dict[str, list[tuple[int, float]]]
) -> BudgetHolder:
    today = account.today().toordinal()
    return BudgetHolder(
        budget.level,
        place,
        budget.kind,
        budget.delivery,
        (Budget(today, today, budget.latest, Origin.PLATFORM),) if budget.latest else (),
        tuple(sorted(lost_shares[budget.id])) if budget.level is Level.CAMPAIGN else (),
        budget.budget_id,
        budget.budget_name,
        budget.bidding,
        budget.minimum,
        budget.ends_on.toordinal() if budget.ends_on else None,
    )


def _table(rows: list[Row]) -> Results:
    ads, days = {row.key: row.ad for row in rows}, sorted({row.day for row in rows})
    ad_at, day_at = {key: at for at, key in enumerate(ads)}, {day: at for at, day in enumerate(days)}
    return Results(
        tuple(ads.values()),
        tuple(map(Period.of_days, days)),
        np.array([ad_at[row.key] for row in rows], np.int64),
        np.array([day_at[row.day] for row in rows], np.int64),
        np.array([row.figures for row in rows], float).reshape(-1, len(METRICS)),
    )
