"""Pulls an ad account's results and holds their sum to the platform's own totals, or checks that it could."""

import traceback
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from datetime import date
from functools import cache
from operator import sub
from pathlib import Path
from typing import NamedTuple

import numpy as np

from app.connectors.connector import PRIMARY, AccessEnded, Client, Connector, Row, SalesConnector
from app.connectors.http import RemoteError, Unavailable
from app.formats import count
from app.records.ads import (
    Ad,
    AdAccount,
    Budget,
    BudgetHolder,
    Delivery,
    Level,
    Origin,
    holders_of,
    platform_of,
)
from app.records.results import METRICS, Metric, Period, Results
from app.records.sources import LiveBudget, PlatformAccount, Selection, Simulation

MAX_ROWS = 500_000
REMAINDER = "Not reported by ad"
MOST_EXCESS = 0.05  # of the total: the two reports are read at different moments


def pull(
    connector: Connector, budgets: Collection[LiveBudget], days: Period, was_off: bool = False
) -> Results:
    """Return all the results of these days, or raise. Money is in the account's currency.

    `was_off` says that every budget is known to have been off on the last of these days.
    """
    by_ad, totals = _read_reports(connector, budgets, days)
    if _spend_of(by_ad) > _spend_of(totals) * (1 + MOST_EXCESS) + 1:
        raise Unavailable(f"{connector.name} reports more spend for its ads than for their campaigns.")
    account, holders = connector.account, [part for budget in budgets for part in budget.parts]
    held = {each.id for each in holders}
    channel = platform_of(connector.name)  # as in a file, so that pulled and imported ads are the same

    def place(ad: Ad) -> Ad:
        name = ad.name or f"Ad {ad.ad_id}"  # most search ads have none
        if not (connector.lists_ended or held & {ad.campaign_id, ad.group_id}) and ad.ad_id:
            ad = replace(ad, delivery=Delivery.ENDED)
        return replace(ad, name=name, channel=channel, account=account.name, account_id=account.id)

    lost_shares = defaultdict(list)
    for row in totals:
        if row.lost_share is not None:
            lost_shares[row.ad.campaign_id].append((row.day.toordinal(), row.lost_share))
    rows = [*by_ad, *_remainders(by_ad, totals, account)]
    is_off = was_off or all(each.delivery.is_off for each in budgets)
    table = _table([*rows, *(_standstill(rows, days.end) if is_off else ())])
    return replace(
        table,
        ads=tuple(map(place, table.ads)),
        accounts=(AdAccount(channel, account.id, account.name, account.currency, account.time_zone),),
        holders=tuple(_holder(each, place(each.place), account, lost_shares) for each in holders),
    )


def _read_reports(
    connector: Connector, budgets: Collection[LiveBudget], days: Period
) -> tuple[list[Row], list[Row]]:
    """Return the rows by ad and by platform campaign, also of those that share a chosen one's budget."""
    if chosen := set(connector.selection.campaign_ids):
        chosen.update(*(budget.campaign_ids for budget in budgets))

    def read(by_ad: bool) -> list[Row]:
        """Read one report. A row that comes twice means that its pages shifted, so another is missing."""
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


def _spend_of(rows: Iterable[Row]) -> float:
    return sum(row.spend for row in rows)


def _remainders(by_ad: list[Row], totals: list[Row], account: PlatformAccount) -> Iterator[Row]:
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
    """Return at most one for each running platform campaign. They are extras, so a failure gives none."""
    try:
        found = _simulations(connector, budgets)
    except AccessEnded:
        raise
    except RemoteError:
        return []
    return list({each.campaign_id: each for each in reversed(found) if len(each.points) > 1}.values())


def _simulations(connector: Connector, budgets: Iterable[LiveBudget]) -> list[Simulation]:
    running = [each.id for each in budgets if each.is_on and not each.members]
    is_offered = running and connector.selection.conversion == PRIMARY
    return list(connector.simulations(running)) if is_offered else []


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


class Finding(NamedTuple):
    """One step of a check. It may be sent to strangers, so it has totals but no tokens, names or IDs."""

    step: str
    text: str
    has_passed: bool = True


def check(
    client: Client, pulled: Iterable[Selection], account_id: str | None, days: int, must_write: bool
) -> Iterator[Finding]:
    """Check what is pulled through a connection, or else an account that it sees. An ID picks one account."""
    selections = [each for each in dict.fromkeys(pulled) if account_id in (None, each.account.id)]
    client.only_reads = True

    def sign_in() -> str:
        if not (accounts := client.accounts()):
            raise RemoteError("It sees no account.")
        if not selections:
            client.selection = Selection(client.find_account(account_id or accounts[0].id), "")
            selections.append(Selection(client.account, next(iter(client.conversions()))))
        return f"it sees {count(len(accounts), 'account')}"

    yield (signed_in := _attempt("Sign-in", sign_in))
    for selection in selections if signed_in.has_passed else ():
        client.selection = selection
        yield from _check_account(client, client.latest(days), must_write)


def _check_account(client: Client, span: Period, must_write: bool) -> Iterator[Finding]:
    account = client.account
    yield Finding("Account", f"{account.currency}, {account.time_zone}, {span.start} to {span.end}")
    yield _attempt("Conversions", lambda: f"{len(client.conversions())} to choose from")
    if isinstance(client, SalesConnector):
        yield _attempt("Sales", lambda: _sales(client, span))
    if isinstance(client, Connector):
        budgets = cache(lambda: list(client.budgets().values()))
        yield _attempt("Budgets", lambda: _kinds(budgets()))
        yield _attempt("Totals", lambda: _totals(client, budgets(), span))
        yield _attempt("Pull", lambda: _pulled(client, budgets(), span))
        yield _attempt("Status", lambda: _status(client, budgets()))
        yield _attempt("Simulations", lambda: f"{len(_simulations(client, budgets()))} offered")
        tried = _attempt("Rehearsal", lambda: _rehearsal(client, budgets()))
        yield tried if must_write or tried.has_passed else Finding("Note", f"It only reads. {tried.text}")
    yield from (Finding("Note", note) for note in dict.fromkeys(client.notes))


def _attempt(step: str, action: Callable[[], str]) -> Finding:
    try:
        return Finding(step, action())
    except RemoteError as error:
        return Finding(step, " ".join([str(error), *getattr(error, "__notes__", ())]), has_passed=False)
    except Exception as error:  # its message could hold anything, so only its place is told
        frame = traceback.extract_tb(error.__traceback__)[-1]
        return Finding(step, f"{type(error).__name__} in {Path(frame.filename).name}:{frame.lineno}", False)


def _sales(client: SalesConnector, days: Period) -> str:
    sales = client.sales(days)
    orders, revenue = sum(each.orders or 0 for each in sales), sum(each.revenue or 0 for each in sales)
    return f"{count(len(sales), 'day')}, {orders:,.0f} counted, revenue {revenue:,.2f}"


def _kinds(budgets: list[LiveBudget]) -> str:
    kinds = Counter(f"{each.delivery} {each.kind}" for each in budgets)
    listed = ", ".join(f"{number} {kind}" for kind, number in sorted(kinds.items())) or "none"
    return f"{listed}; {sum(each.latest for each in budgets if each.is_on and each.is_daily):,.2f} a day"


def _totals(connector: Connector, budgets: list[LiveBudget], days: Period) -> str:
    by_ad, totals = map(_spend_of, _read_reports(connector, budgets, days))
    return f"spend {totals:,.2f} by campaign, {by_ad:,.2f} by ad"


def _pulled(connector: Connector, budgets: list[LiveBudget], days: Period) -> str:
    results = pull(connector, budgets, days)
    sums = ", ".join(f"{each} {np.nansum(results.column(each)):,.2f}" for each in Metric)
    unheld = holders_of(results.ads, results.holders).count(None)
    return f"{count(len(results.ads), 'ad')}, {unheld} without a budget holder; {sums}"


def _status(connector: Connector, budgets: list[LiveBudget]) -> str:
    if not (budget := next((each for each in budgets if each.switches), None)):
        return "nothing runs"
    again = connector.reread(budget)
    if not (again and again.latest == budget.latest and connector.is_on(budget.switches[0])):
        raise RemoteError("A budget that is listed as running reads differently by itself.")
    return "a running budget reads the same by itself"


def _rehearsal(connector: Connector, budgets: list[LiveBudget]) -> str:
    settable = (each for each in budgets if each.is_on and each.is_daily and not each.by_hand)
    if not (budget := next(settable, None)):
        return "no daily budget runs"
    if type(connector).rehearse is Connector.rehearse:
        return f"{connector.name} offers none, so writing is untried"
    connector.rehearse(budget, budget.latest)
    return "setting a budget to its own amount would be accepted"
