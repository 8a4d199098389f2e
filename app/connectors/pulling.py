"""Pulls an ad account's results and holds their sum to the platform's own total.

It also tries each thing that a connector does on a real account, without changing anything there.
"""

import traceback
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from datetime import timedelta
from functools import cached_property
from operator import sub
from pathlib import Path
from typing import NamedTuple

import numpy as np

from app.connectors.connector import AccessEnded, Client, Connector, Row, SalesConnector
from app.connectors.http import RemoteError, Unavailable
from app.formats import count
from app.records.ads import Ad, AdAccount, Budget, BudgetHolder, Delivery, Level, Origin, holders_of
from app.records.results import METRICS, Metric, Period, Results
from app.records.sources import LiveBudget, PlatformAccount, Selection, Simulation

MAX_ROWS = 500_000
REMAINDER = "Not reported by ad"
MOST_EXCESS = 0.05  # of the total: the two reports are read at different moments


def pull(connector: Connector, selection: Selection, budgets: list[LiveBudget], days: Period) -> Results:
    """Returns everything or raises. Money is in the account's currency."""
    by_ad, totals = read_reports(connector, selection, budgets, days)
    if spend_of(by_ad) > spend_of(totals) * (1 + MOST_EXCESS) + 1:
        raise Unavailable(f"{connector.name} reports more spend for its ads than for their campaigns.")
    account, holders = selection.account, [part for budget in budgets for part in budget.parts]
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
    table = _table([*by_ad, *remainders(by_ad, totals, account)])
    return replace(
        table,
        ads=tuple(map(place, table.ads)),
        accounts=(
            AdAccount(connector.channel, account.id, account.name, account.currency, account.time_zone),
        ),
        holders=tuple(_holder(each, place(each.place), account, lost_shares) for each in holders),
    )


def read_reports(
    connector: Connector, selection: Selection, budgets: list[LiveBudget], days: Period
) -> tuple[list[Row], list[Row]]:
    """Returns the rows by ad and by platform campaign, also of those that share a chosen one's budget."""
    if selection.campaign_ids:
        sharing = (member.place.campaign_id for budget in budgets for member in budget.members)
        selection = replace(selection, campaign_ids=tuple(sorted({*selection.campaign_ids, *sharing})))
    return _checked(connector, selection, days, by_ad=True), _checked(connector, selection, days, by_ad=False)


def _checked(connector: Connector, selection: Selection, days: Period, by_ad: bool) -> list[Row]:
    """A row that comes twice means that the pages shifted while they were read, so another is missing."""
    rows: dict[object, Row] = {}
    for row in connector.rows(selection, days, by_ad):
        if not selection.includes(row.ad.campaign_id):
            continue
        if rows.setdefault((row.key, row.day), row) is not row or not days.start <= row.day <= days.end:
            raise connector.unreadable()
        if len(rows) > MAX_ROWS:
            raise RemoteError(f"That is more than {MAX_ROWS:,} daily results. Choose fewer campaigns.")
    return list(rows.values())


def spend_of(rows: Iterable[Row]) -> float:
    return sum(row.spend for row in rows)


def remainders(by_ad: list[Row], totals: list[Row], account: PlatformAccount) -> Iterator[Row]:
    """What the totals have beyond the ads. Performance Max reports no ads, so it stands as one itself."""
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


def pull_simulations(
    connector: Connector, selection: Selection, budgets: list[LiveBudget]
) -> list[Simulation]:
    """Returns at most one for each running platform campaign. They are extras, so a failure gives none."""
    running = [each.id for each in budgets if each.delivery is Delivery.ACTIVE and not each.members]
    found: dict[str, Simulation] = {}
    try:
        for each in connector.simulations(selection, running) if running else ():
            if len(each.points) > 1:
                found.setdefault(each.campaign_id, each)
    except AccessEnded:
        raise
    except RemoteError:
        return []
    return list(found.values())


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
    step: str
    text: str
    has_passed: bool = True


def check_account(client: Client, selection: Selection, days: int, must_write: bool) -> Iterator[Finding]:
    client.only_reads = True
    last = selection.account.today() - timedelta(client.unfinished_days)
    span = Period.of_days(last - timedelta(days - 1), last)
    yield Finding(
        "Account", f"{selection.account.currency}, {selection.account.time_zone}, {span.start} to {last}"
    )
    yield attempt("Conversions", lambda: f"{len(client.conversions(selection.account))} to choose from")
    if isinstance(client, SalesConnector):
        yield attempt("Sales", lambda: _sales(client, selection, span))
    if isinstance(client, Connector):
        ads = _AdChecks(client, selection, span)
        steps = {"Budgets": ads.kinds, "Totals": ads.totals, "Pull": ads.pulled, "Status": ads.status}
        yield from map(attempt, steps, steps.values())
        yield attempt("Simulations", ads.simulations)
        rehearsal = attempt("Rehearsal", ads.rehearsal)
        yield (
            rehearsal
            if must_write or rehearsal.has_passed
            else Finding("Note", f"It only reads. {rehearsal.text}")
        )
    yield from (Finding("Note", note) for note in dict.fromkeys(client.notes))


def attempt(step: str, action: Callable[[], str]) -> Finding:
    try:
        return Finding(step, action())
    except RemoteError as error:
        return Finding(step, " ".join([str(error), *getattr(error, "__notes__", ())]), has_passed=False)
    except Exception as error:  # its message could hold anything, so only its place is told
        frame = traceback.extract_tb(error.__traceback__)[-1]
        return Finding(step, f"{type(error).__name__} in {Path(frame.filename).name}:{frame.lineno}", False)


def _sales(client: SalesConnector, selection: Selection, days: Period) -> str:
    sales = client.sales(selection, days)
    orders, revenue = sum(each.orders or 0 for each in sales), sum(each.revenue or 0 for each in sales)
    return f"{count(len(sales), 'day')}, {orders:,.0f} counted, revenue {revenue:,.2f}"


class _AdChecks:
    def __init__(self, connector: Connector, selection: Selection, days: Period) -> None:
        self.connector, self.selection, self.account, self.days = (
            connector,
            selection,
            selection.account,
            days,
        )

    @cached_property
    def budgets(self) -> list[LiveBudget]:
        return self.connector.budgets(self.account, self.selection.campaign_ids)

    @property
    def running(self) -> list[LiveBudget]:
        return [each for each in self.budgets if each.delivery is Delivery.ACTIVE]

    def kinds(self) -> str:
        kinds = Counter(f"{each.delivery} {each.kind}" for each in self.budgets)
        listed = ", ".join(f"{number} {kind}" for kind, number in sorted(kinds.items())) or "none"
        return f"{listed}; {sum(each.latest for each in self.running if each.is_daily):,.2f} a day"

    def totals(self) -> str:
        by_ad, totals = map(spend_of, read_reports(self.connector, self.selection, self.budgets, self.days))
        return f"spend {totals:,.2f} by campaign, {by_ad:,.2f} by ad"

    def pulled(self) -> str:
        results = pull(self.connector, self.selection, self.budgets, self.days)
        sums = ", ".join(f"{each} {np.nansum(results.column(each)):,.2f}" for each in Metric)
        unheld = holders_of(results.ads, results.holders).count(None)
        return f"{count(len(results.ads), 'ad')}, {unheld} without a budget holder; {sums}"

    def status(self) -> str:
        if not (budget := next((each for each in self.running if each.switches), None)):
            return "nothing runs"
        again = self.connector.reread(self.account, budget)
        if not (
            again and again.latest == budget.latest and self.connector.is_on(self.account, budget.switches[0])
        ):
            raise RemoteError("A budget that is listed as running reads differently by itself.")
        return "a running budget reads the same by itself"

    def simulations(self) -> str:
        campaign_ids = [each.id for each in self.running if not each.members]
        found = list(self.connector.simulations(self.selection, campaign_ids)) if campaign_ids else []
        return f"{len(found)} offered"

    def rehearsal(self) -> str:
        if not (budget := next((each for each in self.running if each.is_daily and not each.by_hand), None)):
            return "no daily budget runs"
        if type(self.connector).rehearse is Connector.rehearse:
            return f"{self.connector.name} offers none, so writing is untried"
        self.connector.rehearse(self.account, budget, budget.latest)
        return "setting a budget to its own amount would be accepted"
