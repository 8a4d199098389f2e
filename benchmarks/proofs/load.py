"""Many clients submit, import and read at once, half of them on one campaign."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import click
import numpy as np

from benchmarks.measure import duration
from benchmarks.proofs.checks import Row, database_option, failing, report
from benchmarks.proofs.hosting import Installation, installation
from benchmarks.proofs.ledger import Ledger

READS = ("/campaigns", "/campaigns/{}", "/campaigns/{}/results", "/api/v1/campaigns/{}/plans/latest")
ADS_PER_CLIENT = 3


def keep_busy(installed: Installation, ledger: Ledger, number: int, campaign_id: int, until: float) -> list:
    """Each request's status and time. A quarter submit a day, a quarter import three, and half read."""
    client, rng, day, requests = installed.client(), random.Random(number), 0, []
    ads = [f"Client {number} ad {ad}" for ad in range(ADS_PER_CLIENT)]
    while (started := time.monotonic()) < until:
        if days := rng.choice((0, 0, 1, 3)):
            status = ledger.send(client, campaign_id, ads, range(day, day + days), as_file=days > 1).status
            day += days
        else:
            status, _ = client.send("GET", rng.choice(READS).format(campaign_id))
        requests.append((status, time.monotonic() - started))
    return requests


def prove(database: str, clients: int, seconds: float) -> Row:
    with installation(database) as installed, ThreadPoolExecutor(clients) as pool:
        ledger, (shared, *own) = Ledger(), installed.add_campaigns(1 + clients // 2)
        campaigns = [own[number // 2] if number % 2 else shared for number in range(clients)]
        until = time.monotonic() + seconds
        runs = [pool.submit(keep_busy, installed, ledger, *each, until) for each in enumerate(campaigns)]
        statuses, times = np.array([request for run in runs for request in run.result()]).T
        faults = failing(every_answer_is_200=(statuses == 200).all()) + ledger.audit(installed)
    waits = map(duration, np.percentile(times, [50, 99]))
    cells = (f"{len(times):,}", int((statuses != 200).sum()), f"{ledger.acknowledged_results:,}", *waits)
    return (database, *cells), faults


@click.command(help=__doc__)
@database_option
@click.option("--clients", default=32, show_default=True)
@click.option("--seconds", default=60.0, show_default=True)
def main(databases: tuple[str, ...], clients: int, seconds: float) -> None:
    header = ("Database", "Requests", "Failed", "Results stored", "Median wait", "99th percentile")
    report(header, (prove(database, clients, seconds) for database in databases))


if __name__ == "__main__":
    main()
