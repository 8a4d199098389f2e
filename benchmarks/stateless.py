"""The work that a caller without an account can cause: each shape of input at its limit and at a tenth.

Each runs in a process of its own, under a cap on memory and on processor time.
"""

import json
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from datetime import date, timedelta
from multiprocessing import get_context
from typing import Any

import numpy as np

from benchmarks.installation import installation
from benchmarks.measure import duration, print_table

MOST_BYTES, MOST_SECONDS = 1_500_000_000, 30  # address space, which is about twice what is resident
Request = tuple[str, dict[str, Any]]


def rows(ads: int, days: int, apart: int = 1) -> list[dict[str, Any]]:
    counts = np.random.default_rng(1).poisson(5, (days, ads)).tolist()
    return [
        {"date": str(date(2026, 3, 31) - timedelta(day * apart)), "ad_id": ad, "cost": 90, "clicks": count}
        for day, row in enumerate(counts)
        for ad, count in enumerate(row)
    ]


def to_json(stats: list[dict[str, Any]], method: str = "thompson") -> Request:
    body = json.dumps({"optimize": ["clicks"], "stats": stats, "method": method}, separators=",:")
    return "/json", {"data": body, "content_type": "application/json"}


def to_calculator(**fields: Any) -> Request:
    return "/calculator", {"data": fields}


def pasted(stats: list[dict[str, Any]]) -> Request:
    lines = ("{date},Ad {ad_id},{cost},{clicks}\n".format(**row) for row in stats)
    return to_calculator(text="date,ad,spend,clicks\n" + "".join(lines))


def typed(ads: int) -> Request:
    counts = [row["clicks"] for row in rows(ads, 1)]
    return to_calculator(name=[f"Ad {ad}" for ad in range(ads)], trials=[900] * ads, successes=counts)


def one_ad_a_day(days: int) -> list[dict[str, Any]]:
    return [row | {"ad_id": at} for at, row in enumerate(rows(1, days))]


# Each takes the tenths of its full size.
SHAPES: dict[str, Callable[[int], Request]] = {
    "/json: 5,000 ads × 30 days": lambda tenths: to_json(rows(500 * tenths, 30)),
    "/json: 1 ad × 150,000 days": lambda tenths: to_json(rows(1, 15_000 * tenths)),
    "/json: 150,000 ads, a day each": lambda tenths: to_json(one_ad_a_day(15_000 * tenths)),
    "/json: 150,000 ads on one day": lambda tenths: to_json(rows(15_000 * tenths, 1)),
    "/json: 3 million empty rows": lambda tenths: to_json([{}] * 300_000 * tenths),
    "/json: 10 MB in another field": lambda tenths: to_json([rows(1, 1)[0] | {"x": [[]] * 300_000 * tenths}]),
    "/json, adaptive: 5,000 × 20": lambda tenths: to_json(rows(500 * tenths, 20), "adaptive"),
    "/json, adaptive: 1,100 × 90": lambda tenths: to_json(rows(110 * tenths, 90), "adaptive"),
    "/json: 10 MB of names to respell": lambda tenths: (
        "/json",
        {"data": b"{" + b'"Day":0,' * 120_000 * tenths, "content_type": "application/json"},
    ),
    "Calculator: 1,000 typed ads": lambda tenths: typed(100 * tenths),
    "Calculator: 19,000 typed ads": lambda tenths: typed(1_900 * tenths),
    "Calculator: 1,000 × 100": lambda tenths: pasted(rows(100 * tenths, 100)),
    "Calculator: 90 × 1,100, ten days apart": lambda tenths: pasted(rows(90, 110 * tenths, apart=10)),
    "Calculator: 100,000 ads on one day": lambda tenths: pasted(rows(10_000 * tenths, 1)),
    "Calculator: 10,000 ads, a day each": lambda tenths: pasted(one_ad_a_day(1_000 * tenths)),
}


def measured(request: Request) -> str:
    resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (MOST_SECONDS, MOST_SECONDS))
    with installation() as site:
        visitor = site.app.test_client()
        visitor.get("/calculator?example=1")
        started = time.process_time()
        status = visitor.post(request[0], **request[1]).status_code
        spent, peak = time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return f"{status} in {duration(spent)}, {peak / 1000:.0f} MB"  # Linux counts in kB


def built(name: str, tenths: int) -> Request:
    return SHAPES[name](tenths)


def in_own_process(action: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, get_context("fork")) as process:
        return process.submit(action, *arguments).result()


def main() -> None:
    names = [name for name in SHAPES if name.startswith(tuple(sys.argv[1:]) or "")]
    table = (
        [name, *(in_own_process(measured, in_own_process(built, name, tenths)) for tenths in (1, 10))]
        for name in names
    )
    print_table(["Input", "A tenth: status, processor time, peak", "In full"], table)


if __name__ == "__main__":
    main()
