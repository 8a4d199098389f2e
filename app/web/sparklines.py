"""Sparklines as SVG paths in a box of 100 × 100. A page may hold hundreds, too many for a canvas each."""

from collections.abc import Iterable
from itertools import groupby
from math import isfinite
from typing import NamedTuple


class Paths(NamedTuple):
    line: str
    area: str


def sparkline_paths(series: Iterable[float | None]) -> Paths:
    """Scaled from zero, so that a small wobble looks small."""
    values = [float(value) if value is not None and isfinite(value) else None for value in series]
    across, top = 100 / max(len(values) - 1, 1), max(filter(None, values), default=1)
    line = area = ""
    for is_gap, run in groupby(enumerate(values), lambda point: point[1] is None):
        if not is_gap:
            points = [(round(at * across), round(100 - 100 * (value or 0) / top)) for at, value in run]
            corners = " ".join(f"{x},{y}" for x, y in points)
            line += f"M{corners}h0"  # h0 makes a lone point show
            area += f"M{points[0][0]},100 {corners}V100z"
    return Paths(line, area)
