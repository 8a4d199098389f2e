"""Damages the reader's samples in seeded ways, and counts the files read right, asked about and read wrong.

With --list, it also names each file that is not read right.
"""

import argparse
import csv
import io
import json
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations
from pathlib import Path
from random import Random

import numpy as np

from app.ingest.files import against_history
from app.readers import read
from app.readers.layouts import find_table
from app.readers.numbers import BLANK, readings
from app.readers.reading import Meaning, Remarks
from app.readers.sheets import open_sheets
from app.readers.vocabulary import is_total_label
from app.records.errors import Refusal
from app.records.results import METRICS
from benchmarks.measure import print_table

SAMPLES = Path(__file__).parents[1] / "tests/readers/samples"
SEEDS = 5  # for each sample and kind of damage
LEVELS = (Meaning.CAMPAIGN, Meaning.GROUP, Meaning.AD)
NAMING = (*LEVELS, Meaning.CAMPAIGN_ID, Meaning.GROUP_ID, Meaning.AD_ID)
SUBTOTAL_LABELS = ("Total", "All", "", "Subtotal", "Kokku")  # the reader does not know the last
BREAKDOWNS = {
    "Device": ("Mobile", "Desktop", "Tablet"),
    "Network": ("SEARCH", "SEARCH_PARTNERS"),
    "Platform": ("facebook", "instagram", "audience_network"),
    "Match type": ("Broad match", "Exact match"),
    "Placement": ("Feed", "Stories", "Reels"),
    "Labels": ("Sale", "Evergreen"),
    "Advertised SKU": ("KT-1", "KT-2"),
}

Rows = list[list[str]]


@dataclass(frozen=True)
class Case:
    """A table as text, with its right reading."""

    name: str
    above: Rows
    header: list[str]
    rows: Rows  # of results
    foot: Rows  # the file's own totals and notes
    places: dict[str, int]  # of the columns, by their meaning
    mark: int  # 0 for a decimal point, 1 for a comma
    totals: dict[str, float]
    ads: int
    shows_it: bool = True  # whether anything in the file, even to a person, speaks against the damage
    note: str = ""  # how it is damaged
    kept: float = 1  # the part of the last row that is left

    def value(self, row: list[str], metric: str) -> float:
        value = readings(row[self.places[metric]], True)[self.mark]
        return 0 if value == BLANK or np.isnan(value) else value

    def spelled(self, value: float) -> str:
        return f"{value:.4f}".rstrip("0").rstrip(".").replace(".", ".,"[self.mark])

    @property
    def metrics(self) -> list[str]:
        return [metric for metric in METRICS if metric in self.places]

    @property
    def raw(self) -> bytes:
        text = io.StringIO()
        csv.writer(text).writerows([*self.above, self.header, *self.rows, *self.foot])
        *lines, last = text.getvalue().splitlines()
        return "\n".join([*lines, last[: round(self.kept * len(last))]]).encode()

    def outcome(self) -> str:
        try:
            results = read(self.raw, self.name).results
        except Refusal:
            return "asked"
        found = {metric.value: np.nansum(results.column(metric)) for metric in results.metrics}
        agree = all(
            np.isclose(found.get(each, 0), self.totals.get(each, 0), 1e-3, 0.01)
            for each in {*found, *self.totals}
        )
        return "right" if agree and len(results.ads) == self.ads else "wrong"

    def fits_history(self) -> bool:
        """Whether a campaign that holds the undamaged sample's results would take it without a question."""
        stored = read((SAMPLES / self.name).read_bytes(), self.name)
        return not against_history(stored.results, read(self.raw, self.name), stored.currency)


@cache
def samples() -> list[Case]:
    """Those that have a row for each result, which is what the damage is done to."""
    cases = []
    for name, expected in json.loads((SAMPLES / "expected.json").read_text(encoding="utf-8")).items():
        if "totals" not in expected or "+" in name:
            continue
        raw = (SAMPLES / name).read_bytes()
        found, reading = find_table(open_sheets(raw), (), (), Remarks()), read(raw, name)
        header, at = list(found.header.names), found.header.position
        table = [list(map(str, cells)) for _, cells in (*found.head, *found.sheet.rows)]
        mark = int(reading.habits.decimal_mark == "comma")
        places = {column.meaning.value: index for index, column in enumerate(reading.columns)}
        rows: Rows = []
        foot: Rows = []
        for row in (row + [""] * (len(header) - len(row)) for row in table[at + 1 :]):
            named = any(row[places[each]].strip(" -") for each in NAMING if each in places)
            (rows if named and not any(map(is_total_label, row[:3])) else foot).append(row)
        case = Case(name, table[:at], header, rows, foot, places, mark, expected["totals"], expected["ads"])
        sums = {metric: sum(case.value(row, metric) for row in rows) for metric in case.metrics}
        if len(sums) > 1 and all(np.isclose(sums[each], case.totals.get(each, 0)) for each in sums):
            cases.append(case)
    return cases


def with_subtotals(case: Case, random: Random) -> Case:
    """Above or below each block of one level or of all, under one of several labels."""
    levels = [case.places[each] for each in (Meaning.DATE, *LEVELS) if each in case.places]
    label, is_above = random.choice(SUBTOTAL_LABELS), random.random() < 0.5
    depths = random.choice([range(len(levels)), [random.randrange(len(levels))]])

    def nested(rows: Rows, depth: int) -> Rows:
        if depth == len(levels):
            return rows
        blocks: dict[str, Rows] = {}
        for row in rows:
            blocks.setdefault(row[levels[depth]], []).append(row)
        inner = [row for block in blocks.values() for row in nested(block, depth + 1)]
        if depth not in depths:
            return inner
        total = [""] * len(case.header)
        shared = levels[:depth] + ([case.places[Meaning.END]] if depth and Meaning.END in case.places else [])
        for at in levels + shared:
            total[at] = rows[0][at] if at in shared else label
        for metric in case.metrics:
            total[case.places[metric]] = case.spelled(sum(case.value(row, metric) for row in rows))
        return [total, *inner] if is_above else [*inner, total]

    return replace(case, note=f"{label!r} {list(depths)}", rows=nested(case.rows, 0))


def with_another_unit(case: Case, random: Random) -> Case:
    """The spend in cents or micros, under the same header. Rates and totals stay as they were."""
    if "spend" not in case.places:
        return case
    factor, at = random.choice([100, 1_000_000]), case.places["spend"]
    rows = [[*row[:at], str(round(case.value(row, "spend") * factor)), *row[at + 1 :]] for row in case.rows]
    return replace(
        case,
        note=f"×{factor}",
        rows=rows,
        shows_it=(factor > 100 and "clicks" in case.places) or _has_witness(case),
    )


def with_swapped_columns(case: Case, random: Random) -> Case:
    """The cells of two metrics change places under their headers."""
    pair = random.choice(list(combinations(case.metrics, 2)))
    one, other = (case.places[metric] for metric in pair)
    swap = {one: other, other: one}
    rows, foot = (
        [[row[swap.get(at, at)] for at in range(len(row))] for row in each] for each in (case.rows, case.foot)
    )
    shows_it = not {"spend", "revenue"} & set(pair) and case.totals.get(pair[0], 0) > 5 * case.totals.get(
        pair[1], 0
    )
    return replace(
        case,
        note=f"{'/'.join(pair)}",
        rows=rows,
        foot=foot,
        shows_it=shows_it or _has_witness(replace(case, foot=[])),
    )


def _has_witness(case: Case) -> bool:
    """Whether the undamaged file has a total or a price that bears its spend out."""
    return any("spend" in each.lower() or "total" in each for each in read(case.raw, case.name).confirmations)


def with_breakdown(case: Case, random: Random) -> Case:
    """Each row is split at random between the values of a new column."""
    header = random.choice([each for each in BREAKDOWNS if each not in case.header])
    rows = []
    for row in case.rows:
        parts = [[*row, value] for value in BREAKDOWNS[header]]
        for metric in case.metrics:
            whole = case.value(row, metric)
            cuts = sorted(min(whole, round(random.uniform(0, whole), 2 * (whole % 1 > 0))) for _ in parts[1:])
            for part, low, high in zip(parts, [0, *cuts], [*cuts, whole], strict=True):
                part[case.places[metric]] = case.spelled(high - low)
        rows += parts
    foot = [[*row, ""] for row in case.foot]
    return replace(case, note=f"{header}", header=[*case.header, header], rows=rows, foot=foot)


def cut_off(case: Case, random: Random) -> Case:
    """The file ends within its last row of results, before the last cell."""
    return replace(case, foot=[], kept=random.uniform(0.1, 0.7))


DAMAGES: dict[str, Callable[[Case, Random], Case]] = {
    "none": lambda case, _: case,
    "subtotal rows": with_subtotals,
    "another unit": with_another_unit,
    "two columns swapped": with_swapped_columns,
    "a breakdown added": with_breakdown,
    "cut off": cut_off,
}


def damaged_samples(damage: str, seed: int) -> Iterator[Case]:
    return (DAMAGES[damage](case, Random(f"{seed} {case.name}")) for case in samples())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--list", action="store_true")
    options = parser.parse_args()
    rows = []
    for damage in DAMAGES:
        seeds = range(options.seed * SEEDS, (options.seed + 1) * SEEDS)[: 1 if damage == "none" else None]
        outcomes = [(case, case.outcome()) for seed in seeds for case in damaged_samples(damage, seed)]
        counts = Counter(outcome for _, outcome in outcomes)
        wrong = [case for case, outcome in outcomes if outcome == "wrong"]
        unseen, stored = sum(not case.shows_it for case in wrong), sum(case.fits_history() for case in wrong)
        rows.append([damage, *map(str, (counts["right"], counts["asked"], len(wrong), unseen, stored))])
        for case, outcome in outcomes:
            if options.list and outcome != "right":
                print(f"{damage}: {outcome}: {case.name} {case.note}")
    of_wrong = "Of those, with no sign in the file", "Wrong despite a history"
    print_table(["Damage", "Right", "Asked or refused", "Wrong", *of_wrong], rows)


if __name__ == "__main__":
    main()
