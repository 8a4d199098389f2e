"""The grid in which one period's results are typed: what it shows, and what was typed into it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from flask import json

from app import formats
from app.campaigns.entry import Cell, Cells, check_value
from app.records.errors import Refusal
from app.records.results import METRICS, Metric, Period
from app.records.settings import Goal


@dataclass
class Grid:
    start: str  # of the period that the user was shown, which they may since have changed
    seen: dict[Cell, float | None]  # what was stored for it then
    texts: dict[Cell, str]
    errors: dict[Cell, str] = field(default_factory=dict)

    @classmethod
    def showing(cls, period: Period, stored: Cells, locale: str) -> "Grid":
        texts = {cell: formats.typed(value, locale) for cell, value in stored.items()}
        return cls(period.as_text()[0], dict(stored), texts)

    @classmethod
    def posted(cls, form: Mapping[str, str]) -> "Grid":
        texts = {cell: text for name, text in form.items() if (cell := cell_named(name))}
        try:
            start, seen_cells = json.loads(form.get("seen", ""))
            seen = {(int(ad), Metric(metric)): value and float(value) for ad, metric, value in seen_cells}
        except (ValueError, TypeError):
            return cls("", {}, texts)
        return cls(str(start), seen, texts)

    @property
    def seen_field(self) -> str:
        return json.dumps([self.start, [[*cell, value] for cell, value in self.seen.items()]])

    def take_to(self, period: Period) -> None:
        """For numbers that go to another period than was shown, of which the user has seen nothing."""
        if (start := period.as_text()[0]) != self.start:
            self.start, self.seen = start, {}

    def changed_cells(self, locale: str) -> dict[Cell, float | None]:
        """What the user changed. A cell that cannot be read goes into `errors` instead."""
        changed = {}
        for cell, text in self.texts.items():
            try:
                value = float(formats.parse_number(text, locale)) if text.strip() else None
                if value != self.seen.get(cell):
                    check_value(cell[1], value or 0)
                    changed[cell] = value
            except Refusal as refusal:
                self.errors[cell] = str(refusal)
        return changed

    def mark_stale(self, stored: Cells, locale: str) -> None:
        self.seen.update(stored)
        for cell, value in stored.items():
            self.errors[cell] = f"Someone saved {formats.typed(value, locale) or 'nothing'} here."

    def columns(self, goal: Goal) -> list[Metric]:
        """What the goal needs, what helps it, and whatever else has a value."""
        wanted = {goal.success, goal.cost, *(cell[1] for cell, text in self.texts.items() if text)}
        if goal.is_money:
            wanted |= set(METRICS[: METRICS.index(goal.success)])
        return [metric for metric in METRICS if metric in wanted]

    def half_filled(self, goal: Goal) -> int:
        """How many ads have only one of the goal's two numbers."""
        filled = [
            {ad for (ad, metric), text in self.texts.items() if metric is needed and text.strip()}
            for needed in (goal.success, goal.cost)
        ]
        return len(filled[0] ^ filled[1])


def cell_named(name: str) -> Cell | None:
    """The cell of a field such as `clicks-12`."""
    metric, _, ad_id = name.partition("-")
    return (
        (int(ad_id), Metric(metric)) if metric in METRICS and ad_id.isdecimal() and len(ad_id) < 12 else None
    )
