"""One sentence on what a simulation showed."""

from collections import defaultdict

import numpy as np
from scipy.special import stdtrit

from app import formats
from app.lab.outcome import Figure
from app.lab.parameters import PARAMETERS
from app.lab.scenario import Scenario
from app.lab.serialization import write_number
from app.lab.summary import Row

SURE = 0.975  # that a lead is not luck
IN_A_SENTENCE = {"optimum": "the optimum", "even": "an even split", "split": "the split test"}


def conclude(scenario: Scenario, rows: list[Row], locale: str = formats.ENGLISH) -> str:
    sentence = _finding(
        scenario, [row for row in rows if not row.variant.strategy.knows_truth] or rows, locale
    )
    return sentence[0].upper() + sentence[1:]


def _finding(scenario: Scenario, rows: list[Row], locale: str) -> str:
    if len({row.variant.name for row in rows}) == 1:
        return _alone(scenario, rows, locale)
    if scenario.sweep:
        return _across_a_sweep(scenario, rows)
    return _by_visitor(rows, locale) if scenario.by_visitor else _by_period(rows, locale)


def _by_period(rows: list[Row], locale: str) -> str:
    first, second, *others = _ranked(rows)
    over_even = [_lead(first, row, locale) for row in others if row.variant.name == "even"]
    if _is_ahead(first, second):
        return f"{_name(first)} earns most: {', and '.join([_lead(first, second, locale), *over_even])}."
    return ", at about ".join([f"{_name(first)} and {_name(second)} are too close to call", *over_even]) + "."


def _by_visitor(rows: list[Row], locale: str) -> str:
    richest, quickest = _ranked(rows)[0], min(rows, key=lambda row: row.wait)
    rate, wait = formats.percent(richest.rate.estimate, locale, 1), formats.number(quickest.wait, locale, 0)
    earned = f"in these runs {_name(richest)} converts best, at {rate}"
    if not quickest.decided:
        return f"{earned}, and no strategy reaches significance."
    soonest = "it also" if quickest is richest else _name(quickest)
    return f"{earned}; {soonest} ends soonest, after {wait} visitors."


def _across_a_sweep(scenario: Scenario, rows: list[Row]) -> str:
    parameter, values_by_finding = PARAMETERS[scenario.sweep], defaultdict(list)
    for value in scenario.values:
        first, second, *_ = _ranked([row for row in rows if row.variant.value == value])
        finding = f"{_name(first)} earns most" if _is_ahead(first, second) else "it is too close to call"
        values_by_finding[finding].append(write_number(parameter, value))
    findings = [
        f"{finding} at {'every value' if len(values) == len(scenario.values) else _listed(values)}"
        for finding, values in values_by_finding.items()
    ]
    return f"{parameter.label}: {'; '.join(findings)}."


def _alone(scenario: Scenario, rows: list[Row], locale: str) -> str:
    def span(figures: list[float]) -> str:
        return " to ".join(
            dict.fromkeys(formats.percent(end, locale) for end in (min(figures), max(figures)))
        )

    earned = f"{_name(rows[0])} earns {span([row.relative.estimate for row in rows])} of the optimum"
    if rows[0].variant.strategy.knows_truth:
        return f"{earned}."
    return f"{earned}, and the test names a wrong winner in {span([row.wrong for row in rows])} of runs."


def _ranked(rows: list[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: -row.expected_rates.mean())


def _is_ahead(first: Row, second: Row) -> bool:
    """A paired t-test: both met the same worlds."""
    leads = first.expected_rates - second.expected_rates
    if len(leads) == 1:
        return bool(first.variant.scenario.rounded and leads[0] > 0)
    error = leads.std(ddof=1) / np.sqrt(len(leads))
    return bool(leads.mean() > stdtrit(len(leads) - 1, SURE) * error + 1e-9 * first.expected_rates.mean())


def _lead(first: Row, other: Row, locale: str) -> str:
    ahead, behind = (row.figures[Figure.EXPECTED].mean() for row in (first, other))
    if not behind:
        return f"{formats.significant(ahead, locale)} successes more than {_name(other)}"
    return f"{formats.percent(ahead / behind - 1, locale, 1)} more than {_name(other)}"


def _name(row: Row) -> str:
    return IN_A_SENTENCE.get(row.variant.name, row.variant.strategy.title)


def _listed(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
