"""Tries each thing that a connector does on a real account, without changing anything.

The findings are meant to be sent to strangers, so they hold counts and totals, but no tokens, names or IDs.
A platform's own words are quoted without the secrets."""

import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from app.connectors.connector import Client, Connector, SalesConnector
from app.connectors.http import RemoteError
from app.connectors.pulling import pull, read_reports, spend_of
from app.formats import count
from app.records.ads import Delivery, holders_of
from app.records.results import Metric, Period
from app.records.sources import LiveBudget, Selection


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
        self.connector = connector
        self.selection = selection
        self.account = selection.account
        self.days = days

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
