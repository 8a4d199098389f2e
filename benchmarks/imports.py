"""Times an import through the library, the command and the pages, each size in a process of its own."""

import csv
import io
import resource
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from decimal import Decimal
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import openpyxl

from app.features.campaigns.service import create_campaign, starting_settings
from app.readers import read, reading
from app.records.settings import Goal
from benchmarks.inputs import shop_results
from benchmarks.installation import EMAIL, TEAM_ID, Installation, installation
from benchmarks.measure import duration, print_table, seconds

CASES = (
    (1_500, "csv"),
    (15_000, "csv"),
    (150_000, "csv"),
    (500_000, "csv"),
    (590_000, "wide.csv"),  # at the limits of rows and of bytes
    (15_000, "xlsx"),
    (50_000, "xlsx"),
)
PLAIN = {"Accept-Encoding": "identity"}
HEADER = (
    *("Day", "Ad set name", "Ad name", "Ad ID", "Reach", "Impressions", "Amount spent (EUR)"),
    *("Link clicks", "Purchases", "Cost per purchase", "Purchases conversion value", "Reporting starts"),
)


def meta_export(rows: int) -> bytes:
    """An export of about 90 bytes a row, with a total row first and blanks for zeros."""
    days = min(rows // 50, 250)
    results = shop_results(rows // days, days)
    text = io.StringIO()
    writer = csv.writer(text)
    impressions, clicks, purchases, spend, revenue = np.round(results.values.sum(axis=0), 2)
    writer.writerows([HEADER, ["", "", "", "", "", impressions, spend, clicks, purchases, "", revenue, ""]])
    dates = [period.start.isoformat() for period in results.periods]
    for ad, period, values in zip(
        results.ad_index, results.period_index, results.values.tolist(), strict=True
    ):
        impressions, clicks, purchases, spend, revenue = values
        names = results.ads[ad].group, results.ads[ad].name, results.ads[ad].ad_id
        bought = [int(purchases), round(spend / purchases, 8), revenue] if purchases else ["", "", ""]
        shown = int(impressions * 0.8), int(impressions)
        writer.writerow([dates[period], *names, *shown, spend, int(clicks) or "", *bought, dates[period]])
    return text.getvalue().encode("utf-8-sig")


def as_workbook(export: bytes) -> bytes:
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    rows = csv.reader(io.StringIO(export.decode("utf-8-sig")))
    sheet.append(next(rows))
    for row in rows:
        sheet.append([*row[:4], *(float(cell) if cell else None for cell in row[4:-1]), row[-1]])
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


def padded(export: bytes) -> bytes:
    """With as many more columns of figures as the limit of bytes has room for."""
    header, *lines = export.splitlines()
    more = min((reading.MAX_BYTES - len(export) - 1000) // len(lines) // 5, 20)
    figures = np.random.default_rng(1).integers(1000, 10_000, (len(lines), more)).tolist()
    header += b"".join(b",Video plays at %d%%" % (5 * (at + 1)) for at in range(more))
    return b"\r\n".join(
        [header, *(line + b",%d" * more % tuple(row) for line, row in zip(lines, figures, strict=True))]
    )


def write_export(rows: int, path: Path) -> None:
    export = meta_export(rows)
    if path.name.endswith("wide.csv"):
        export = padded(export)
    path.write_bytes(as_workbook(export) if path.suffix == ".xlsx" else export)


def through_pages(site: Installation, path: Path) -> list[float]:
    """The time from upload to preview, and from confirming it to a stored plan."""
    settings = starting_settings(goal=Goal.CONVERSIONS_PER_SPEND, budget=Decimal(10_000), currency="EUR")
    with site.app.app_context():
        campaign_id = create_campaign(TEAM_ID, EMAIL, "Shop", settings).id
    address = ""

    def preview() -> None:
        nonlocal address
        address = site.user.post(f"/campaigns/{campaign_id}/imports", data={"file": path.open("rb")}).location
        site.request("GET", address, follow_redirects=True)  # with no server, a job runs within its request

    def confirm() -> None:
        if b"Imported " not in site.request(
            "POST", address, data={"confirm": ""}, follow_redirects=True, headers=PLAIN
        ):
            raise SystemExit(f"{path.name} was not imported")

    return [seconds(preview), seconds(confirm)]


def measured(path: Path, warm_up: Path) -> list[str]:
    command = [sys.executable, "-m", "app", "read", path]
    with installation() as site:
        through_pages(site, warm_up)
        pages = through_pages(site, path)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000  # Linux counts in kB
    library = seconds(partial(read, path.read_bytes()))
    printing = seconds(partial(subprocess.run, command, stdout=subprocess.DEVNULL, check=True))
    return [
        f"{path.stat().st_size / 1e6:.1f} MB",
        *map(duration, (library, printing, *pages)),
        f"{peak:.0f} MB",
    ]


def main() -> None:
    with TemporaryDirectory() as folder, ProcessPoolExecutor(1, max_tasks_per_child=1) as fresh_process:

        def row(rows: int, kind: str) -> list[str]:
            path, warm_up = Path(folder, f"export.{kind}"), Path(folder, f"small.{kind}")
            write_export(100, warm_up)
            fresh_process.submit(write_export, rows, path).result()
            return [
                f"{rows:,} rows, {kind.upper().replace('.', ' ')}",
                *fresh_process.submit(measured, path, warm_up).result(),
            ]

        header = [
            "Export",
            "Size",
            "Library",
            "Command",
            "Upload and preview",
            "Store and plan",
            "Server’s peak",
        ]
        print_table(header, (row(*case) for case in CASES))


if __name__ == "__main__":
    main()
