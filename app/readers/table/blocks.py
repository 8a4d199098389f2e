"""Stacks tables that stand side by side under the same headers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from app.readers.cells import Row, tidy
from app.readers.dates import is_period
from app.readers.files.header import Header
from app.readers.reading import IDENTITY
from app.readers.vocabulary import kinds_of, metric_of


@dataclass(frozen=True)
class Blocks:
    names: Sequence[str]
    columns: list[slice]
    labels: list[list[str]]  # for each block, the cell that its heading adds to each row, if any

    def stacked(self, rows: Iterator[Row]) -> Iterator[Row]:
        for number, cells in rows:
            for columns, label in zip(self.columns, self.labels, strict=True):
                if any(cells[columns]):
                    yield number, [*label, *cells[columns]]


def find_blocks(head: list[Row], header: Header) -> Blocks | None:
    """Each block must have its own column of ads or dates. If it names no ads, its heading does."""
    filled = [name for name in header.names if name]
    starts = [index for index, name in enumerate(header.names) if name and name == filled[0]]
    if len(starts) < 2:
        return None
    names = filled[: len(filled) // len(starts)]
    columns = [slice(start, start + len(names)) for start in starts]
    if any(list(header.names[each]) != names for each in columns) or not any(map(metric_of, names)):
        return None
    kinds = {kind for name in names for kind in kinds_of(name)}
    above = head[header.position - 1][1] if header.position else []
    headings = [" ".join(filter(None, map(tidy, above[each]))) for each in columns]
    has_ads = bool(kinds & set(IDENTITY))
    if all(headings) and len(set(headings)) > 1:
        if has_ads and all(map(is_period, headings)):
            return Blocks(["Date", *names], columns, [[heading] for heading in headings])
        if has_ads or "date" in kinds:
            return Blocks(
                ["Group" if has_ads else "Ad", *names], columns, [[heading] for heading in headings]
            )
    return Blocks(names, columns, [[] for _ in columns]) if has_ads else None
