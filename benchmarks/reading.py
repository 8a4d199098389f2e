"""Counts the files that are read right, asked about and read wrong once their headers mean nothing.

With --list, it also names each file that is read wrong. --seed gives other invented layouts.
"""

import argparse
import csv
import io
import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

import numpy as np

from app.readers import Limits, read
from app.readers.layouts import find_table
from app.readers.vocabulary import kinds_of
from app.records.errors import Refusal
from app.records.results import METRICS
from benchmarks.measure import print_table

SAMPLES = Path(__file__).parents[1] / "tests/readers/samples"
LAYOUTS = 300
FIGURE_KINDS = {*METRICS, "sales", "value"}
# Header, numerator, denominator and factor. The last five are none of the reader's identities.
RATES = (
    ("CTR", "Clicks", "Impressions", 100),
    ("CPC", "Spend", "Clicks", 1),
    ("CPM", "Spend", "Impressions", 1000),
    ("Cost per conversion", "Spend", "Conversions", 1),
    ("Conv. rate", "Conversions", "Clicks", 100),
    ("ROAS", "Revenue", "Spend", 1),
    ("Frequency", "Impressions", "Reach", 1),
    ("Cost per 1,000 reached", "Spend", "Reach", 1000),
    ("Video view rate", "Video views", "Impressions", 100),
    ("Cost per video view", "Spend", "Video views", 1),
    ("Cost per add to cart", "Spend", "Adds to cart", 1),
    ("Average order value", "Revenue", "Conversions", 1),
)
# How often a layout has each column.
CHANCES = {"Impressions": 0.95, "Clicks": 0.95, "Conversions": 0.85, "Spend": 1, "Revenue": 0.4}
DECOYS = {"Reach": 0.4, "Video views": 0.2, "Adds to cart": 0.2, "Campaign budget": 0.15}


@dataclass(frozen=True)
class Case:
    name: str
    above: list[list[str]]
    header: list[str]
    rows: list[list[str]]
    totals: dict[str, float]
    ads: int
    days: tuple[str, str] | None

    def outcome(self, hidden: str) -> str:
        header = [_nonsense(at) if _is_hidden(name, hidden) else name for at, name in enumerate(self.header)]
        text = io.StringIO()
        csv.writer(text).writerows([*self.above, header, *self.rows])
        try:
            reading = read(text.getvalue().encode())
        except Refusal:
            return "asked"
        results = reading.results
        totals = {metric.value: np.nansum(results.column(metric)) for metric in results.metrics}
        days = results.periods[0].as_text()[0], results.periods[-1].as_text()[1]
        if self.days and reading.undated:  # an import then asks for the period
            return "asked"
        agree = all(
            abs(totals.get(each, 0) - self.totals.get(each, 0))
            <= 0.01 + 0.002 * self.totals.get(each, 0) * (each == "revenue")
            for each in {*totals, *self.totals}
        )
        return "right" if agree and len(results.ads) == self.ads and self.days in (None, days) else "wrong"


def _is_hidden(header: str, hidden: str) -> bool:
    is_metric = bool(FIGURE_KINDS & set(kinds_of(header)))
    return {"none": False, "metrics": is_metric, "figures": is_metric or not kinds_of(header), "all": True}[
        hidden
    ]


def _nonsense(column: int) -> str:
    return "Zq" + "".join("bdfghjkvwz"[int(digit)] + "u" for digit in str(column))


def samples() -> Iterator[Case]:
    for name, expected in json.loads((SAMPLES / "expected.json").read_text(encoding="utf-8")).items():
        if "totals" in expected and "+" not in name:
            found = find_table((SAMPLES / name).read_bytes(), (), (), Limits(), lambda _: None)
            rows = [list(map(str, cells)) for _, cells in (*found.head, *found.sheet.rows)]
            at, first = found.header.position, expected.get("first_date")
            days = (first, expected["last_date"]) if first else None
            yield Case(name, rows[:at], rows[at], rows[at + 1 :], expected["totals"], expected["ads"], days)


def layout(seed: int) -> Case:
    """An invented export with its own columns, order, rounding, currency and total row."""
    rng = np.random.default_rng(seed)
    ads, days = int(rng.integers(2, 9)), int(rng.integers(2, 15))
    cents = int(rng.choice([2, 2, 2, 0]))
    figures = _figures(rng, ads, days, cents)
    shown = [header for header, chance in (CHANCES | DECOYS).items() if rng.random() < chance]
    shown += [] if {"Clicks", "Conversions"} & set(shown) else ["Clicks"]
    totals = {header.lower(): float(figures[header].sum()) for header in shown if header in CHANCES}
    has_total = rng.random() < 0.3
    figures = {header: np.r_[column, [column.sum()] * has_total] for header, column in figures.items()}
    columns = {
        header: [f"{value:.{cents * (header in ('Spend', 'Revenue'))}f}" for value in figures[header]]
        for header in shown
    }
    decimals, percent, how_many = (
        rng.choice([2, 2, 4, 8]),
        rng.choice(["%", "", "fraction"]),
        rng.uniform(0.3, 1),
    )
    for header, top, bottom, factor in RATES:
        if top in shown and bottom in shown and rng.random() < how_many:
            rates = figures[top] / np.where(figures[bottom] > 0, figures[bottom], np.inf)
            if factor == 100 and percent == "fraction":
                columns[header] = [f"{rate:.{decimals + 2}f}" for rate in rates]
            else:
                columns[header] = [
                    f"{rate * factor:.{decimals}f}{percent * (factor == 100)}" for rate in rates
                ]
    if rng.random() < 0.3:
        columns = {header: [cell.replace(".", ",") for cell in cells] for header, cells in columns.items()}
    dates = [str(date(2026, 3, 1) + timedelta(day)) for day in range(days)]
    names = {
        "Day": [each for each in dates for _ in range(ads)],
        "Ad": [f"Kite {'ABCDEFGH'[ad]}" for ad in range(ads)] * days,
    }
    if rng.random() < 0.5:
        names["Campaign"] = [("Spring sale", "Brand")[ad % 2] for ad in range(ads)] * days
    columns = {header: columns[header] for header in map(str, rng.permutation(list(columns)))}
    columns = {header: cells + [""] * has_total for header, cells in names.items()} | columns
    rows = list(map(list, zip(*columns.values(), strict=True)))
    return Case(
        f"layout {seed}: {', '.join(columns)}", [], list(columns), rows, totals, ads, (dates[0], dates[-1])
    )


def _figures(rng: np.random.Generator, ads: int, days: int, cents: int) -> dict[str, np.ndarray]:
    def around(typical: float) -> np.ndarray:
        """Differs between accounts, between ads and between days."""
        by_ad = np.tile(rng.lognormal(0, 0.4, ads), days)
        return typical * rng.lognormal(0, 0.6) * by_ad * rng.lognormal(0, 0.2, ads * days)

    impressions = rng.poisson(around(5000)) * (rng.random(ads * days) > 0.05)
    clicks = rng.binomial(impressions, around(0.015).clip(max=0.3))
    conversions = rng.binomial(clicks, around(0.05).clip(max=0.6))
    to_currency = 1 if cents else 150
    spend = (impressions * around(0.01) * to_currency).round(cents)
    return {
        "Impressions": impressions,
        "Clicks": clicks,
        "Conversions": conversions,
        "Spend": spend,
        "Revenue": (conversions * around(50) * to_currency).round(cents),
        "Reach": (impressions / (1 + around(0.3))).round(),
        "Video views": rng.binomial(impressions, around(0.15).clip(max=0.8)),
        "Adds to cart": conversions + rng.binomial(clicks - conversions, around(0.1).clip(max=0.8)),
        "Campaign budget": np.full(ads * days, round(spend.max() * ads, -1)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--list", action="store_true")
    options = parser.parse_args()
    sets = {
        "Samples": list(samples()),
        "Invented": [layout(options.seed * LAYOUTS + each) for each in range(LAYOUTS)],
    }
    rows = []
    for title, cases in sets.items():
        for hidden in ("none", "metrics", "figures", "all"):
            outcomes = [case.outcome(hidden) for case in cases]
            rows.append(
                [title, hidden, *(str(Counter(outcomes)[each]) for each in ("right", "asked", "wrong"))]
            )
            for case, outcome in zip(cases, outcomes, strict=True):
                if options.list and outcome == "wrong":
                    print(f"{hidden}: {case.name}")
    print_table(["Files", "Headers hidden", "Right", "Asked or refused", "Wrong"], rows)


if __name__ == "__main__":
    main()
