"""The largest file, and a tenth of it, through a real server: the time, and each process's peak memory."""

import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import click
import requests

from benchmarks.imports import meta_export, padded
from benchmarks.measure import duration, seconds
from benchmarks.proofs.checks import Row, database_option, failing, report
from benchmarks.proofs.hosting import Installation, installation
from benchmarks.proofs.optimizer import peak_megabytes

MOST_ROWS, MOST_MEGABYTES = 590_000, 500


def through_pages(session: requests.Session, site: str, campaign_id: int, export: bytes) -> None:
    def post(page: requests.Response, address: str, **sent: dict[str, object]) -> requests.Response:
        token = re.search(r'name="csrf_token" value="([^"]+)"', page.text)[1]
        page = session.post(address, headers={"X-CSRFToken": token}, **sent)
        while "data-job=" in page.text:
            time.sleep(0.3)
            page = session.get(page.url)
        return page

    address = f"{site}/campaigns/{campaign_id}/imports"
    preview = post(session.get(address), address, files={"file": ("export.csv", export)})
    post(preview, preview.url, data={"confirm": ""}).raise_for_status()


def through_api(session: requests.Session, site: str, campaign_id: int, export: bytes) -> None:
    address = f"{site}/api/v1/campaigns/{campaign_id}/imports"
    session.post(address, files={"file": ("export.csv", export)}).raise_for_status()


def family(pid: int) -> Iterator[int]:
    yield pid
    for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        yield from family(int(child))


def watched(installed: Installation, way: Callable[..., None], export: bytes) -> tuple[float, float, bool]:
    """The seconds that it took, the highest peak of any process, and whether results were stored."""
    (campaign_id,), site, peak = installed.add_campaigns(1), f"http://127.0.0.1:{installed.port}", 0.0
    with requests.Session() as session, ThreadPoolExecutor(1) as pool:
        session.headers["Authorization"] = installed.headers["Authorization"]
        session.cookies.set(*installed.headers["Cookie"].split("=", 1), domain="127.0.0.1")
        work = pool.submit(seconds, lambda: way(session, site, campaign_id, export))
        while wait([work], timeout=0.02).not_done:
            with suppress(OSError, TypeError):  # a process that has grown is replaced
                peak = max(peak, *map(peak_megabytes, family(installed.server.pid)))
        stored = session.get(f"{site}/api/v1/campaigns/{campaign_id}/results?limit=1").json()["items"]
        return work.result(), peak, bool(stored)


def prove(database: str, exports: list[bytes]) -> Iterator[Row]:
    for export in exports:
        for name, way in (("Pages", through_pages), ("API", through_api)):
            with installation(database) as installed:
                taken, peak, is_stored = watched(installed, way, export)
            cells = (database, f"{len(export) / 1e6:.0f} MB", name, duration(taken), f"{peak:.0f} MB")
            yield cells, failing(stored=is_stored, under_500_MB=peak < MOST_MEGABYTES)


@click.command(help=__doc__)
@database_option
@click.option("--file", type=click.File("rb"), help="An export in euros, to use instead.")
def main(databases: tuple[str, ...], file: BinaryIO | None) -> None:
    exports = [file.read()] if file else [padded(meta_export(rows)) for rows in (MOST_ROWS // 10, MOST_ROWS)]
    rows = (row for database in databases for row in prove(database, exports))
    report(("Database", "File", "Through", "Upload to stored plan", "Highest peak"), rows)


if __name__ == "__main__":
    main()
