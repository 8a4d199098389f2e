"""Compares strategies in a scenario: the rows that it has, their runs, and what those show.

A scenario is cut into seeded batches of runs, whose cost is estimated before they start. The batches are
sized by that estimate, so a change to it changes which runs a seed gives.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from math import inf
from time import monotonic
from typing import NamedTuple

import numpy as np
from babel.lists import format_list
from scipy.special import stdtrit

from app import formats
from app.exports.cells import number_cell
from app.lab.scenario import BY_VISITOR, MOST_ADS, ONLY_BY_VISITOR, PARAMETERS, Scenario, preset_of
from app.lab.split_tests import (
    STRATEGIES,
    Figure,
    Strategy,
    play_by_period,
    play_by_visitor,
    run_by_run,
)
from app.records.arrays import Floats
from app.records.errors import Refusal
from app.records.plans import Range
from app.records.settings import Method

MOST_VALUES = 12
MOST_STRATEGIES = 20
MOST_ADS_BY_VISITOR = 10  # every pair is tested after every visitor


@dataclass(frozen=True)
class Variant:
    name: str  # as the command spells it
    strategy: Strategy
    scenario: Scenario  # without a sweep
    value: float  # of the swept parameter, if there is one
    is_limited: bool = False


def variants_of(scenario: Scenario) -> list[Variant]:
    """Refuses a scenario whose fields do not go together."""
    if not 2 <= len(scenario.rates) <= MOST_ADS:
        raise Refusal(f"Give from 2 to {MOST_ADS} true rates, one for each ad.", "rates")
    if not 1 <= len(scenario.strategies) <= MOST_STRATEGIES:
        raise Refusal(f"Choose from 1 to {MOST_STRATEGIES} strategies.", "strategies")
    if scenario.sweep and not 2 <= len(scenario.values) <= MOST_VALUES:
        raise Refusal(f"A sweep needs from 2 to {MOST_VALUES} different values.", "values")
    points = {value: scenario.at(value) for value in scenario.values} or {0.0: scenario}
    for point in points.values():
        _check_ads(point)
        _check_pace(point, scenario.sweep)
    return [
        variant
        for value, point in points.items()
        for name in scenario.strategies
        for variant in _of_strategy(name, point, value)
    ]


def _of_strategy(name: str, scenario: Scenario, value: float) -> Iterator[Variant]:
    """`epsilon_greedy:25%` has an epsilon of its own."""
    key, _, epsilon = name.partition(":")
    if key not in STRATEGIES or (epsilon and key != "epsilon_greedy"):
        raise Refusal(f"There is no strategy “{name}”. Choose from {', '.join(STRATEGIES)}.", "strategies")
    strategy = STRATEGIES[key]
    if scenario.by_visitor and not strategy.by_visitor:
        able = ", ".join(each.title for each in STRATEGIES.values() if each.by_visitor)
        raise Refusal(
            f"“{strategy.title}” needs whole periods. By visitor, choose from {able}.", "strategies"
        )
    if epsilon:
        scenario = replace(scenario, epsilon=PARAMETERS["epsilon"].read_number(epsilon))
        strategy = replace(
            strategy, title=f"{strategy.title} {PARAMETERS['epsilon'].write(scenario.epsilon)}"
        )
    yield Variant(name, strategy, scenario, value)
    if strategy.settings and (scenario.min_share or scenario.max_share or scenario.max_change):
        decide = partial(run_by_run, strategy.settings, is_limited=True)
        strategy = replace(strategy, title=f"{strategy.title} with limits", decide=decide)
        yield Variant(f"{name}+limits", strategy, scenario, value, is_limited=True)


def _check_ads(scenario: Scenario) -> None:
    ads = scenario.ad_count
    if scenario.new_ads >= ads:
        raise Refusal(f"At most {ads - 1} of the {ads} ads can join later.", "new_ads")
    for name in ("min_share", "max_share"):
        if len(getattr(scenario, name)) not in (0, 1, ads):
            label = PARAMETERS[name].label
            raise Refusal(f"{label}: give one for all ads, or one for each of the {ads}.", name)
    least, most = np.resize(scenario.min_share or 0, ads), np.resize(scenario.max_share or 1, ads)
    if least.sum() > 1 + 1e-9:
        raise Refusal("The least shares add up to more than the whole budget.", "min_share")
    if (least > most).any():
        raise Refusal("An ad’s least share is above its greatest share.", "min_share")


def _check_pace(scenario: Scenario, swept: str) -> None:
    """Refuses a setting that would silently do nothing."""
    if scenario.by_visitor and scenario.ad_count > MOST_ADS_BY_VISITOR:
        raise Refusal(f"A run by visitor takes at most {MOST_ADS_BY_VISITOR} ads.", "by_visitor")
    for name, parameter in PARAMETERS.items():
        is_set = name == swept or getattr(scenario, name) != parameter.default
        if is_set and not scenario.by_visitor and name in ONLY_BY_VISITOR:
            raise Refusal(f"“{parameter.label}” applies only when visitors come one at a time.", name)
        if is_set and scenario.by_visitor and name not in BY_VISITOR:
            raise Refusal(f"“{parameter.label}” needs whole periods, so it cannot be set by visitor.", name)


# All in microseconds, from timings of each part.
PERIOD = 150  # whatever the number of runs
CELL = 0.3  # one ad in one period of one run, split evenly
LOOK_BACK, LATE_LOOK_BACK = 0.003, 0.02  # each period of history behind that cell
VERDICT, VERDICT_LOOK_BACK = 1000, 0.3
CLASSIC_PLAN, ADAPTIVE_PLAN = 300, 2000  # one run's, where the engine takes runs one by one
ADAPTIVE_PERIOD, ADAPTIVE_CELL = 200, 5  # of that run's history
LIMITS, LIMITED_AD = 500, 30
# One visitor: for the batch, and for one ad in one run. Some strategies change their mind all the
# time, which keeps the blocks of visitors short.
VISITOR = (2, 0.06)
RESTLESS_VISITOR = {"ucb": (100, 0.3), "thompson": (20, 0.8), "hybrid": (30, 1.0)}


def microseconds(variant: Variant) -> tuple[float, float]:
    """The time for a batch however few its runs, and the time that each run adds."""
    scenario, settings = variant.scenario, variant.strategy.settings or {}
    ads, history = scenario.ad_count, scenario.periods / 2
    if scenario.by_visitor:
        per_batch, per_run = RESTLESS_VISITOR.get(variant.name, VISITOR)
        return scenario.visitors * per_batch, scenario.visitors * per_run * ads**1.5
    look_back = LOOK_BACK + LATE_LOOK_BACK * bool(scenario.delay) + VERDICT_LOOK_BACK * scenario.verdict
    per_run = ads * (CELL * variant.strategy.effort + look_back * history)
    if settings.get("method") is Method.ADAPTIVE:
        per_run += ADAPTIVE_PLAN + history * (ADAPTIVE_PERIOD + ads * ADAPTIVE_CELL)
    if variant.is_limited:
        per_run += CLASSIC_PLAN + LIMITS + ads * LIMITED_AD
    return scenario.periods * (PERIOD + VERDICT * scenario.verdict), scenario.periods * per_run


BATCH_SECONDS = 0.5


@dataclass(frozen=True)
class Allowance:
    """How large a scenario may be. Times are estimates, so that the answer is the same on any machine."""

    run_seconds: float  # for one run of every strategy
    seconds: float
    results: int  # runs × rows


ON_THE_PAGE = Allowance(run_seconds=5, seconds=180, results=20_000)
ON_THE_COMMAND_LINE = Allowance(run_seconds=3600, seconds=4 * 3600, results=2_000_000)


class Tally(NamedTuple):
    """What the runs so far came to, in a form to which more runs can be added."""

    figures: Floats  # variants × Figure × runs
    paths: Floats  # variants × Path × periods; empty in a sweep, and for visitors

    @property
    def runs(self) -> int:
        return self.figures.shape[-1]

    def plus(self, more: "Tally") -> "Tally":
        return Tally(np.concatenate([self.figures, more.figures], -1), self.paths + more.paths)


class Experiment:
    def __init__(self, scenario: Scenario, allowance: Allowance = ON_THE_COMMAND_LINE) -> None:
        self.scenario = scenario
        self.variants = variants_of(scenario)
        per_batch, per_run = np.sum([microseconds(variant) for variant in self.variants], axis=0) / 1e6
        # A batch is never so small that most of its time goes on setting it up.
        self.batch_runs = max(1, int(max(BATCH_SECONDS, per_batch) / per_run))
        first_seconds, run_seconds = per_batch + per_run, per_run + per_batch / self.batch_runs
        if first_seconds > allowance.run_seconds:
            raise Refusal(
                f"One run of this would take about {first_seconds:,.0f} seconds, and the limit is "
                f"{allowance.run_seconds:,}. Take fewer ads, periods, strategies or values."
            )
        most = min(int(allowance.seconds / run_seconds), allowance.results // len(self.variants))
        if self.scenario.runs > most:
            raise Refusal(
                f"That is too much to simulate. This scenario can have up to {most:,} runs.", "runs"
            )

    def progress(self, so_far: Tally | None = None) -> Iterator[Tally]:
        """All runs so far, after each further batch."""
        for first in range(so_far.runs if so_far else 0, self.scenario.runs, self.batch_runs):
            batch = self._batch(first)
            so_far = so_far.plus(batch) if so_far else batch
            yield so_far

    def run(self, so_far: Tally | None = None, seconds: float = inf) -> Tally:
        """Carry on to the end or, if that comes first, to the batch during which the time is up."""
        deadline = monotonic() + seconds
        for tally in self.progress(so_far):
            so_far = tally
            if monotonic() >= deadline:
                break
        assert so_far is not None
        return so_far

    def _batch(self, first_run: int) -> Tally:
        """Every variant starts from the same random state, and so meets the same worlds."""
        play = play_by_visitor if self.scenario.by_visitor else play_by_period
        runs = min(self.batch_runs, self.scenario.runs - first_run)
        figures, paths = [], []
        for variant in self.variants:
            truth, luck = np.random.default_rng([self.scenario.seed, first_run]).spawn(2)
            of_runs, of_periods = play(variant.scenario, variant.strategy, runs, truth, luck)
            figures.append(of_runs)
            paths.append(of_periods[:, :0] if self.scenario.sweep else of_periods)
        return Tally(np.array(figures), np.array(paths))

    def summarise(self, tally: Tally) -> list["Summary"]:
        return [Summary(*each) for each in zip(self.variants, *tally, strict=True)]


RANGE = (0.1, 0.9)  # four runs in five, as for every range in the product
NO_RANGE = Range(np.nan, np.nan, np.nan)


class Summary:
    """One variant's runs. `figures` and `paths` are its parts of a `Tally`."""

    def __init__(self, variant: Variant, figures: Floats, paths: Floats) -> None:
        successes, expected, possible, trials, time, wrong = figures
        self.variant, self.figures, self.mean_paths = variant, figures, paths / len(time)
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


def range_of(values: Floats) -> Range:
    if not len(values):
        return NO_RANGE
    low, high = np.quantile(values, RANGE)
    return Range(float(values.mean()), float(low), float(high))


def csv_rows(scenario: Scenario, rows: list[Summary]) -> list[list[str]]:
    """A sweep's value comes first, and an article's figures last."""
    preset, body = preset_of(scenario), []
    reported = preset.reported if preset else {}
    for row in rows:
        numbers = {scenario.sweep: row.variant.value} if scenario.sweep else {}
        for name in ("successes", "rate", "relative", "regret", "time"):
            span: Range = getattr(row, name)
            numbers |= {name: span.estimate, f"{name}_low": span.low, f"{name}_high": span.high}
        numbers |= {"decided": row.decided, "wrong": row.wrong, "runs": row.figures.shape[-1]}
        for name in chain(*reported.values()):
            numbers[f"article_{name}"] = reported.get(row.variant.name, {}).get(name, np.nan)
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
    findings = []
    for finding, values in values_by_finding.items():
        where = "every value" if len(values) == len(scenario.values) else format_list(values, locale="en_GB")
        findings.append(f"{finding} at {where}")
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
