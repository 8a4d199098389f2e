"""Tries each thing that a connector does on a real account, without changing anything.

The findings are meant to be sent to strangers, so they hold counts and totals, but no tokens, names or IDs.
A platform's own words are quoted without the secrets."""

import traceback
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from app.connectors.connector import PRIMARY, Client, Connector, SalesConnector
from app.connectors.http import RemoteError
from app.connectors.pulling import pull, read_reports, spend_of
from app.formats import count
from app.records.ads import holders_of
from app.records.results import Metric, Period
from app.records.sources import LiveBudget, Selection


class Finding(NamedTuple):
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

    yield (signed_in := attempt("Sign-in", sign_in))
    for selection in selections if signed_in.has_passed else ():
        client.selection = selection
        yield from _check_account(client, client.latest(days), must_write)


def _check_account(client: Client, span: Period, must_write: bool) -> Iterator[Finding]:
    account = client.account
    yield Finding("Account", f"{account.currency}, {account.time_zone}, {span.start} to {span.end}")
    yield attempt("Conversions", lambda: f"{len(client.conversions())} to choose from")
    if isinstance(client, SalesConnector):
        yield attempt("Sales", lambda: _sales(client, span))
    if isinstance(client, Connector):
        budgets = cache(lambda: list(client.budgets().values()))
        yield attempt("Budgets", lambda: _kinds(budgets()))
        yield attempt("Totals", lambda: _totals(client, budgets(), span))
        yield attempt("Pull", lambda: _pulled(client, budgets(), span))
        yield attempt("Status", lambda: _status(client, budgets()))
        yield attempt("Simulations", lambda: _simulations(client, budgets()))
        tried = attempt("Rehearsal", lambda: _rehearsal(client, budgets()))
        yield tried if must_write or tried.has_passed else Finding("Note", f"It only reads. {tried.text}")
    yield from (Finding("Note", note) for note in dict.fromkeys(client.notes))


def attempt(step: str, action: Callable[[], str]) -> Finding:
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
    by_ad, totals = map(spend_of, read_reports(connector, budgets, days))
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


def _simulations(connector: Connector, budgets: list[LiveBudget]) -> str:
    running = [each.id for each in budgets if each.is_on and not each.members]
    found = connector.simulations(running) if running and connector.selection.conversion == PRIMARY else ()
    return f"{len(list(found))} offered"


def _rehearsal(connector: Connector, budgets: list[LiveBudget]) -> str:
    settable = (each for each in budgets if each.is_on and each.is_daily and not each.by_hand)
    if not (budget := next(settable, None)):
        return "no daily budget runs"
    if type(connector).rehearse is Connector.rehearse:
        return f"{connector.name} offers none, so writing is untried"
    connector.rehearse(budget, budget.latest)
    return "setting a budget to its own amount would be accepted"
