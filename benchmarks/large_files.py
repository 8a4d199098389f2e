"""Times `apportion read` on wide sheets, and measures its memory on a file at the size limit."""

import os
import subprocess
import sys
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np

from app.readers import reading
from benchmarks.measure import duration, print_table

DAYS = 90
ADS_AT_THE_LIMIT = 2_000


def days(count: int) -> list[date]:
    return [date(2025, 1, 1) + timedelta(day) for day in range(count)]


def wide_sheet(ads: int) -> Iterator[str]:
    rng = np.random.default_rng(0)
    yield ",".join(["Date", *(f"Kite {ad} clicks,Kite {ad} spend" for ad in range(ads))])
    for day in days(DAYS):
        yield ",".join([str(day), *(f"{clicks},{clicks * 0.37:.2f}" for clicks in rng.poisson(100, ads))])


def largest_export() -> Iterator[str]:
    """Nearly as many rows and bytes as a file may have, and figures that seldom recur."""
    rng = np.random.default_rng(0)
    yield (
        "Day,Campaign name,Ad set name,Ad name,Ad ID,Reach,Impressions,Amount spent (EUR),Link clicks,"
        "Purchases,Cost per purchase,Purchases conversion value,Reporting starts"
    )
    for day in days(reading.MAX_ROWS // ADS_AT_THE_LIMIT - 1):
        for ad, (size, worth) in enumerate(rng.uniform(1, 9, (ADS_AT_THE_LIMIT, 2)).tolist()):
            names = f"Spring sale campaign {ad % 20},Broad audience set {ad % 200},Kite video creative {ad}"
            delivered = f"{size * 8e4:.0f},{size * 1e5:.0f},{size * 1e3:.2f},{size * 900:.0f},{size * 9:.0f}"
            money = f"{1e3 / 9:.6f},{size * worth * 1e3:.2f}"
            yield f"{day},{names},{120211984652070091 + ad},{delivered},{money},{day}"


def measured(title: str, lines: Iterator[str], path: Path) -> list[str]:
    with path.open("w") as file:
        file.writelines(f"{line}\n" for line in lines)
    started = perf_counter()
    command = subprocess.Popen([sys.executable, "-m", "app", "read", path], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(command.pid, 0)
    if status:
        sys.exit(f"{title} could not be read.")
    times = perf_counter() - started, usage.ru_utime + usage.ru_stime
    peak = usage.ru_maxrss / 1000  # Linux counts in kB
    return [title, f"{path.stat().st_size / 1e6:.1f} MB", *map(duration, times), f"{peak:.0f} MB"]


def main() -> None:
    cases = {f"Wide, {ads} ads × {DAYS} days": wide_sheet(ads) for ads in (90, 900)}
    cases["At the size limit"] = largest_export()
    with TemporaryDirectory() as folder:
        rows = (measured(title, lines, Path(folder, "file.csv")) for title, lines in cases.items())
        print_table(["File", "Size", "Command", "CPU time", "Peak"], rows)


if __name__ == "__main__":
    main()
