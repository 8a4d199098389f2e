"""A tally as a table: a row for each variant, with means and the range between runs."""

from collections import defaultdict

import numpy as np
from scipy.special import stdtrit

from app import formats
from app.exports.cells import number_cell
from app.lab import presets
from app.lab.experiment import Experiment, Figure, Tally
from app.lab.scenario import PARAMETERS, Scenario
from app.lab.strategies import Variant
from app.records.arrays import Floats
from app.records.plans import Range

RANGE = (0.1, 0.9)  # four runs in five, as for every range in the product
NO_RANGE = Range(np.nan, np.nan, np.nan)


class Summary:
    """One variant's runs. `figures` is Figure × runs."""

    def __init__(self, variant: Variant, figures: Floats) -> None:
        successes, expected, possible, trials, time, wrong = figures
        self.variant, self.figures = variant, figures
        self.successes, self.rate = range_of(successes), range_of(successes / trials)
        # These three leave out the luck of the draw. The first two are against the optimum.
        self.relative = range_of(np.divide(expected, possible, out=np.ones(len(time)), where=possible > 0))
        self.regret = range_of(np.maximum(possible - expected, 0))
        self.expected_rates = expected / trials  # runs
        self.time = range_of(time[~np.isnan(time)])  # to a decision, in the runs that reached one
        self.decided = float((~np.isnan(time)).mean())  # the part of the runs that did
        self.wrong = float(wrong.mean())  # the part of all runs that decided for a wrong ad

    @property
    def wait(self) -> float:
        """The mean time to a decision, with the whole length of each run that reached none."""
        scenario = self.variant.scenario
        length = scenario.visitors if scenario.by_visitor else scenario.periods
        return float(np.nan_to_num(self.figures[Figure.TIME], nan=length).mean())


def summarise(experiment: Experiment, tally: Tally) -> list[Summary]:
    return [Summary(*pair) for pair in zip(experiment.variants, tally.figures, strict=True)]


def range_of(values: Floats) -> Range:
    if not len(values):
        return NO_RANGE
    low, high = np.quantile(values, RANGE)
    return Range(float(values.mean()), float(low), float(high))


def csv_rows(scenario: Scenario, rows: list[Summary]) -> list[list[str]]:
    """A sweep's value comes first, and an article's figures last."""
    reported, body = presets.reported(scenario), []
    for row in rows:
        numbers = {scenario.sweep: row.variant.value} if scenario.sweep else {}
        for name in ("successes", "rate", "relative", "regret", "time"):
            span: Range = getattr(row, name)
            numbers |= {name: span.estimate, f"{name}_low": span.low, f"{name}_high": span.high}
        numbers |= {"decided": row.decided, "wrong": row.wrong, "runs": row.figures.shape[-1]}
        numbers |= {f"article_{name}": each.get(row.variant.name, np.nan) for name, each in reported.items()}
        body.append([row.variant.name, *map(number_cell, numbers.values())])
    return [["strategy", *numbers], *body]


SURE = 0.975  # that a lead is not luck
IN_A_SENTENCE = {"optimum": "the optimum", "even": "an even split", "split": "the split test"}


def conclude(scenario: Scenario, rows: list[Summary], locale: str = formats.ENGLISH) -> str:
    """One sentence that claims no more than the runs show."""
    rows = [row for row in rows if not row.variant.strategy.knows_truth] or rows
    if len({row.variant.name for row in rows}) == 1:
        sentence = _alone(rows, locale)
    elif scenario.sweep:
        sentence = _across_a_sweep(scenario, rows)
    else:
        sentence = _by_visitor(rows, locale) if scenario.by_visitor else _by_period(rows, locale)
    return sentence[0].upper() + sentence[1:]


def _by_period(rows: list[Summary], locale: str) -> str:
    first, second, *others = _ranked(rows)
    over_even = [_lead(first, row, locale) for row in others if row.variant.name == "even"]
    if _is_ahead(first, second):
        return f"{_name(first)} earns most: {', and '.join([_lead(first, second, locale), *over_even])}."
    return ", at about ".join([f"{_name(first)} and {_name(second)} are too close to call", *over_even]) + "."


def _by_visitor(rows: list[Summary], locale: str) -> str:
    richest, quickest = _ranked(rows)[0], min(rows, key=lambda row: row.wait)
    rate, wait = formats.percent(richest.rate.estimate, locale, 1), formats.number(quickest.wait, locale, 0)
    earned = f"in these runs {_name(richest)} converts best, at {rate}"
    if not quickest.decided:
        return f"{earned}, and no strategy reaches significance."
    soonest = "it also" if quickest is richest else _name(quickest)
    return f"{earned}; {soonest} ends soonest, after {wait} visitors."


def _across_a_sweep(scenario: Scenario, rows: list[Summary]) -> str:
    parameter, values_by_finding = PARAMETERS[scenario.sweep], defaultdict(list)
    for value in scenario.values:
        first, second, *_ = _ranked([row for row in rows if row.variant.value == value])
        finding = f"{_name(first)} earns most" if _is_ahead(first, second) else "it is too close to call"
        values_by_finding[finding].append(parameter.write_number(value))
    findings = [
        f"{finding} at {'every value' if len(values) == len(scenario.values) else _listed(values)}"
        for finding, values in values_by_finding.items()
    ]
    return f"{parameter.label}: {'; '.join(findings)}."


def _alone(rows: list[Summary], locale: str) -> str:
    def span(figures: list[float]) -> str:
        ends = (formats.percent(end, locale) for end in (min(figures), max(figures)))
        return " to ".join(dict.fromkeys(ends))

    earned = f"{_name(rows[0])} earns {span([row.relative.estimate for row in rows])} of the optimum"
    if rows[0].variant.strategy.knows_truth:
        return f"{earned}."
    return f"{earned}, and the test names a wrong winner in {span([row.wrong for row in rows])} of runs."


def _ranked(rows: list[Summary]) -> list[Summary]:
    return sorted(rows, key=lambda row: -row.expected_rates.mean())


def _is_ahead(first: Summary, second: Summary) -> bool:
    """A paired t-test: both met the same worlds."""
    leads = first.expected_rates - second.expected_rates
    if len(leads) == 1:
        return bool(first.variant.scenario.rounded and leads[0] > 0)
    error = leads.std(ddof=1) / np.sqrt(len(leads))
    return bool(leads.mean() > stdtrit(len(leads) - 1, SURE) * error + 1e-9 * first.expected_rates.mean())


def _lead(first: Summary, other: Summary, locale: str) -> str:
    ahead, behind = (row.figures[Figure.EXPECTED].mean() for row in (first, other))
    if not behind:
        return f"{formats.significant(ahead, locale)} successes more than {_name(other)}"
    return f"{formats.percent(ahead / behind - 1, locale, 1)} more than {_name(other)}"


def _name(row: Summary) -> str:
    return IN_A_SENTENCE.get(row.variant.name, row.variant.strategy.title)


def _listed(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
