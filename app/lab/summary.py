"""An outcome as a table: a row for each variant, with means and the range between runs."""

from dataclasses import dataclass

import numpy as np

from app.exports.cells import number_cell
from app.lab import presets
from app.lab.experiment import Experiment
from app.lab.outcome import Figure, Outcome
from app.lab.variants import Variant
from app.records.arrays import Floats
from app.records.plans import Range

RANGE = (0.1, 0.9)  # four runs in five, as for every range in the product
NO_RANGE = Range(np.nan, np.nan, np.nan)


@dataclass(frozen=True, eq=False)
class Row:
    variant: Variant
    figures: Floats  # Figure × runs
    successes: Range
    rate: Range  # successes per trial
    relative: Range  # expected successes, as a part of the optimum's
    regret: Range  # expected successes lost against the optimum
    time: Range  # to a decision, in the runs that reached one
    decided: float  # the part of the runs that did
    wrong: float  # the part of all runs that decided for a wrong ad

    @property
    def expected_rates(self) -> Floats:
        """For each run, its successes per trial without the luck of the draw."""
        return self.figures[Figure.EXPECTED] / self.figures[Figure.TRIALS]

    @property
    def wait(self) -> float:
        """The mean time to a decision, with the whole length of each run that reached none."""
        scenario = self.variant.scenario
        length = scenario.visitors if scenario.by_visitor else scenario.periods
        return float(np.nan_to_num(self.figures[Figure.TIME], nan=length).mean())


def summarise(experiment: Experiment, outcome: Outcome) -> list[Row]:
    return [_row(*pair) for pair in zip(experiment.variants, outcome.figures, strict=True)]


def _row(variant: Variant, figures: Floats) -> Row:
    successes, expected, possible, trials, time, wrong = (figures[figure] for figure in Figure)
    return Row(
        variant,
        figures,
        successes=range_of(successes),
        rate=range_of(successes / trials),
        relative=range_of(np.divide(expected, possible, out=np.ones(len(possible)), where=possible > 0)),
        regret=range_of(np.maximum(possible - expected, 0)),
        time=range_of(time[~np.isnan(time)]),
        decided=float((~np.isnan(time)).mean()),
        wrong=float(wrong.mean()),
    )


def range_of(values: Floats) -> Range:
    if not len(values):
        return NO_RANGE
    low, high = np.quantile(values, RANGE)
    return Range(float(values.mean()), float(low), float(high))


def csv_rows(experiment: Experiment, outcome: Outcome) -> list[list[str]]:
    """A sweep's value comes first, and an article's figures last."""
    rows, sweep = summarise(experiment, outcome), experiment.scenario.sweep
    reported = presets.reported(experiment.scenario)
    tables = [
        ({sweep: row.variant.value} if sweep else {})
        | _numbers(row)
        | {
            f"article_{name}": by_strategy.get(row.variant.name, np.nan)
            for name, by_strategy in reported.items()
        }
        for row in rows
    ]
    body = [
        [row.variant.name, *map(number_cell, table.values())] for row, table in zip(rows, tables, strict=True)
    ]
    return [["strategy", *tables[0]], *body]


def _numbers(row: Row) -> dict[str, float]:
    numbers: dict[str, float] = {}
    for name in ("successes", "rate", "relative", "regret", "time"):
        span: Range = getattr(row, name)
        numbers |= {name: span.estimate, f"{name}_low": span.low, f"{name}_high": span.high}
    return numbers | {"decided": row.decided, "wrong": row.wrong, "runs": row.figures.shape[-1]}
