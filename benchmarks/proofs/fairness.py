"""One team imports the largest file that is allowed, while another goes on submitting a day's results."""

import re
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta
from itertools import count
from pathlib import Path
from statistics import median

import click

from app.features.teams.service.teams import create_key
from app.readers import reading
from app.records.results import Results
from app.store.database import db
from app.store.teams import User, add_team
from benchmarks.inputs import LAST_DAY, shop_results
from benchmarks.measure import duration, seconds
from benchmarks.proofs.checks import Row, database_option, failing, report
from benchmarks.proofs.hosting import Client, Installation, installation

MOST_DELAY_SECONDS = 2
MOST_MEGABYTES = 500
NEIGHBOURS = (50, 90)  # ads × days
CONNECTIONS = 4  # so that both workers get some, the importing one too
PAUSE_SECONDS = 0.05
BOUNDARY = "between-the-parts"


def export(results: Results, prefix: str = "") -> bytes:
    """Without IDs, which is the most work to match."""
    ads = [f"{ad.channel},{ad.campaign},{ad.group},{prefix}{ad.name}" for ad in results.ads]
    days = [str(period.start) for period in results.periods]
    rows = zip(results.period_index.tolist(), results.ad_index.tolist(), results.values.tolist(), strict=True)
    lines = (
        f"{days[day]},{ads[ad]},{','.join(f'{each:g}' for each in figures)}" for day, ad, figures in rows
    )
    return "\n".join(
        ["date,channel,campaign,ad set,ad,impressions,clicks,conversions,spend,revenue", *lines]
    ).encode()


def orders(count: int) -> bytes:
    """A shop's export, with an order on each line."""
    lines = (
        f"#{at},paid,{20 + at % 9973 / 100},{LAST_DAY - timedelta(at % 700)} 12:00:00" for at in range(count)
    )
    return "\n".join(["Name,Financial Status,Total,Created at", *lines]).encode()


def send_file(client: Client, campaign_id: int, content: bytes, answers: str = "{}") -> None:
    def part(disposition: str, body: bytes) -> bytes:
        return (
            f"--{BOUNDARY}\r\nContent-Disposition: form-data; {disposition}\r\n\r\n".encode() + body + b"\r\n"
        )

    form = part('name="answers"', answers.encode()) + part('name="file"; filename="shop.csv"', content)
    address, kind = f"/api/v1/campaigns/{campaign_id}/imports", f"multipart/form-data; boundary={BOUNDARY}"
    status, answer = client.send("POST", address, form + f"--{BOUNDARY}--\r\n".encode(), Content_Type=kind)
    if status != 200:
        raise SystemExit(f"The import was answered with {status}: {answer[:300]!r}")


def another_team(installed: Installation) -> Installation:
    with installed.app.app_context():
        team = add_team("Neighbour", owner := User(email="neighbour@example.com", password_hash=""))
        db.session.commit()
        key = create_key(team, owner, "Proof", can_write=True)
        headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
        return replace(installed, team_id=team.id, headers=headers)


class Neighbour:
    """Another team, with a campaign of the usual size."""

    def __init__(self, installed: Installation) -> None:
        team = another_team(installed)
        (self.campaign_id,), self.serial = team.add_campaigns(1), count()
        self.clients = [team.client() for _ in range(CONNECTIONS)]
        send_file(self.clients[0], self.campaign_id, export(shop_results(*NEIGHBOURS)))

    def submit(self) -> float:
        """Returns how long it took."""
        serial = next(self.serial)
        body = {"results": [{"ad": "Ad 1", "start": str(LAST_DAY), "clicks": serial}]}
        started, address = time.monotonic(), f"/api/v1/campaigns/{self.campaign_id}/results"
        if (status := self.clients[serial % CONNECTIONS].send("POST", address, body)[0]) != 200:
            raise SystemExit(f"A submission was answered with {status}.")
        return time.monotonic() - started


def peak_megabytes(pids: list[int]) -> float:
    statuses = (path.read_text() for pid in pids if (path := Path(f"/proc/{pid}/status")).exists())
    return max(
        (int(kilobytes) / 1000 for text in statuses for kilobytes in re.findall(r"VmHWM:\s*(\d+)", text)),
        default=0,
    )


def prove(database: str, ads: int, rows: int) -> Iterator[Row]:
    results = shop_results(ads, rows // ads)
    restated = replace(results, values=results.values + (0, 0, 1, 0, 0))  # noqa: RUF005 (arrays add)
    steps = {
        "First import": (export(results), "{}"),
        "All restated": (export(restated), "{}"),
        "All renamed": (export(restated, "New "), '{"identity": "same"}'),
        "As many orders": (orders(rows), "{}"),
    }
    with installation(database) as installed, ThreadPoolExecutor(1) as pool:
        (campaign_id,), neighbour = installed.add_campaigns(1), Neighbour(installed)
        usual = median(neighbour.submit() for _ in range(3 * CONNECTIONS))
        for name, step in steps.items():
            importing = pool.submit(
                seconds, lambda step=step: send_file(installed.client(), campaign_id, *step)
            )
            waits, peak = [], 0.0
            while not (waits and importing.done()):
                waits.append(neighbour.submit())
                peak = max(peak, peak_megabytes(installed.workers()))
                time.sleep(PAUSE_SECONDS)
            delay = max(waits) - usual
            times = map(duration, (importing.result(), usual, max(delay, 0)))
            checks = failing(delay_under_two_seconds=delay < MOST_DELAY_SECONDS, memory=peak < MOST_MEGABYTES)
            yield (database, f"{ads:,} × {rows // ads}", name, *times, f"{peak:.0f} MB"), checks


@click.command(help=__doc__)
@database_option
@click.option(
    "--ads", default=2000, show_default=True, help="In the largest file. It has a tenth of them too."
)
def main(databases: tuple[str, ...], ads: int) -> None:
    sizes = ((ads // 10, reading.MAX_ROWS // 10), (ads, reading.MAX_ROWS - 1))
    header = (
        "Database",
        "Ads × days",
        "Import",
        "Its time",
        "Usual submission",
        "Longest delay",
        "Worker’s peak",
    )
    report(header, (row for database in databases for size in sizes for row in prove(database, *size)))


if __name__ == "__main__":
    main()
