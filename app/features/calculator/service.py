"""Splits for callers without a campaign. Nothing is stored."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from app.engine import assess
from app.engine.observations import Choice, Observations
from app.ingest.answers import ImportAnswers
from app.ingest.checks import check_results, distinct_ads
from app.ingest.merging import Batch, merge_batches
from app.planner.observing import observe
from app.planner.plans import plan_from
from app.planner.settings import check_settings, settings_for, steady_budget
from app.planner.trends import BetaCurves, beta_curves
from app.planner.verdicts import judge
from app.readers import Answers, Limits, Meaning, is_plain_total, read
from app.readers.reading import TEST_HEADER
from app.records.ads import Ad
from app.records.arrays import Flags, Floats, Ints, numbered
from app.records.errors import Refusal
from app.records.plans import Plan, PlanRow
from app.records.reports import Verdict
from app.records.results import METRICS, History, Metric, Period, Results
from app.records.settings import UNKNOWN_CURRENCY, Discount, Goal, Method, Settings
from app.wording import words

FUNNEL = ("impressions", "engagements", "clicks", "conversions")  # each is nearer a sale than the last
IMPRESSIONS, _, CLICKS, CONVERSIONS = range(len(FUNNEL))
RECENT_DAYS = 14  # what the classic methods remember, and how long an ad may be idle before it has stopped
ADAPTIVE_DAYS = 90
LARGEST_VALUE = 1e15

# A weight for each metric that counts. None leaves the weight to `_resolve_weights`.
Weights = Mapping[str, float | None]
AdKey = tuple[str | None, str]  # its channel and its ID


class Stat(NamedTuple):
    """One ad on one day. Rows of the same ad and day are added up."""

    ad: AdKey
    day: date
    counts: Sequence[float]  # the cost, and then the funnel's


class Size(NamedTuple):
    """How much work a caller may ask for. Ads that have stopped, and days that are too old, cost none."""

    rows: int
    ads: int
    cells: int  # ads × days


def split_by_weights(
    stats: Sequence[Stat], weights: Weights, method: Method, most: Size
) -> dict[AdKey, float]:
    """Return each ad's share of the next day's budget, in order of first appearance."""
    keys, days = [row.ad for row in stats], np.array([row.day.toordinal() for row in stats])
    ad_index, ages = numbered(keys), days.max() - days
    values = np.fromiter(chain.from_iterable(row.counts for row in stats), float).reshape(len(stats), -1)
    _check_values(values)
    running = _running(ad_index, ages, values.sum(axis=1) > 0)
    kept = running[ad_index] & (ages < (ADAPTIVE_DAYS if method is Method.ADAPTIVE else RECENT_DAYS))
    table, day_ages = _tabulate(ad_index[kept], ages[kept], values[kept], most)
    observations, _ = _weighted(table, weights, day_ages)
    choice = Choice(np.ones(running.sum(), bool), method=method, discount=Discount.LINEAR, cutoff=RECENT_DAYS)
    shares = np.zeros(len(running))
    shares[running] = assess(observations, choice).shares
    return dict(zip(dict.fromkeys(keys), shares.tolist(), strict=True))


def _weighted_results(results: Results, weights: Weights) -> tuple[Results, Floats]:
    """Put the weighted value in the place of the conversions, and return the weights that were used too."""
    table = np.zeros((len(results.periods), len(results.ads), 1 + len(FUNNEL)))
    cells = results.period_index, results.ad_index
    table[cells] = np.column_stack([results.column(name) for name in (Metric.SPEND, *FUNNEL)])
    observations, worth = _weighted(np.nan_to_num(table), weights)
    values = results.values.copy()
    values[:, METRICS.index(Metric.CONVERSIONS)] = observations.successes[cells]
    used = {Metric.SPEND: observations.spend, Metric.CLICKS: observations.clicks, Metric.REVENUE: None}
    values[:, [METRICS.index(metric) for metric, grid in used.items() if grid is None]] = np.nan
    return replace(results, values=values), worth


def _resolve_weights(cost: float, totals: Floats, weights: Weights) -> Floats:
    """Work out what one of each metric of the funnel is worth, in the unit of the cost.

    A blank weight is the total cost over the metric's total, but only for the last metric in the
    funnel that counts and has any results. Blank weights before it are zero: paying for impressions
    and clicks as well would send the budget to cheap traffic that does not convert.
    """
    for name, weight in weights.items():
        if weight is not None and not 0 <= weight <= LARGEST_VALUE:
            raise Refusal(f"The weight of {name} must be from 0 to {LARGEST_VALUE:g}.", name)
    given = np.array([weights.get(name, 0) for name in FUNNEL], float)  # None becomes NaN
    if (given == 0).all():
        raise Refusal("At least one metric needs a weight that is blank or above zero.", "optimize")
    for last in np.flatnonzero((given != 0) & (totals > 0))[-1:]:
        if np.isnan(given[last]):
            given[last] = (cost or 1) / totals[last]
    return np.nan_to_num(given)


def _weighted(table: Floats, weights: Weights, ages: Floats | None = None) -> tuple[Observations, Floats]:
    """Return the weighted value and the weights. `table` is periods × ads × the cost and the funnel.

    The value is scaled to be as noisy as a count, so that no unit of cost or weight adds certainty.
    """
    cost, metrics, totals = table[..., 0], table[..., 1:], table[..., 1:].sum((0, 1))
    worth = _resolve_weights(cost.sum(), totals, weights)
    relative = worth / (worth.max() or 1)  # a single metric's counts stay exactly as they are
    size = (relative**2 @ totals) / (relative @ totals) if relative @ totals else 1.0
    impressions, successes = metrics[..., IMPRESSIONS], metrics @ (relative / size)
    if not cost.any():
        return Observations(impressions, successes, ages=ages), worth
    # While conversions are few, clicks help to foresee them, as far as the results bear that out.
    only_conversions = worth[CONVERSIONS] > 0 and not worth[:CONVERSIONS].any()
    clicks = metrics[..., CLICKS] if only_conversions and totals[CLICKS] else None
    return Observations(impressions, successes, cost, clicks, ages=ages), worth


def _check_values(values: Floats) -> None:
    if not ((values >= 0) & (values <= LARGEST_VALUE)).all():
        raise Refusal(f"Costs and counts must be numbers from 0 to {LARGEST_VALUE:g}.", "stats")
    cost, impressions, *results = values.sum(axis=0)
    if any(results) and not (cost or impressions):
        raise Refusal("No row has a cost or impressions, so the results cannot be compared.", "stats")


def _running(ad_index: Ints, ages: Ints, has_figures: Flags) -> Flags:
    """Mark the ads that are listed lately, less those that used to have figures and now have only zeros."""
    listed, ran_lately, ever_ran = (
        np.bincount(ad_index, rows) > 0
        for rows in (ages < RECENT_DAYS, has_figures & (ages < RECENT_DAYS), has_figures)
    )
    running = ran_lately | (listed & ~ever_ran)
    return running if running.any() else listed


def _tabulate(ad_index: Ints, ages: Ints, values: Floats, most: Size) -> tuple[Floats, Floats]:
    """Add the values up as days × ads × columns, and return the age of each day too."""
    (days, rows), (ads, columns) = (np.unique(each, return_inverse=True) for each in (-ages, ad_index))
    if len(ads) > most.ads or len(ads) * len(days) > most.cells:
        raise Refusal(
            f"That is {len(ads):,} running ads over {len(days):,} days. "
            f"The limit here is {most.ads:,} ads, and {most.cells:,} ads × days.",
            "stats",
        )
    table = np.zeros((len(days), len(ads), values.shape[1]))
    np.add.at(table, (rows, columns), values)
    return table, (days[-1] - days).astype(float)


# Anybody may ask, so an answer must not take much more than a second.
MAX_TEXT = 5_000_000
MAX_ADS = 1_000
MAX_CELLS = 100_000  # ads × periods
MAX_PERIODS = 1_100
MOST_READ = Limits(rows=150_000, cells=3_000_000, names=MAX_ADS + 100)  # with room for totals and breakdowns
MOST_CURVES = 8
# Where ads can only be switched on or off, one that deserves less of an even share than this is off.
ACTIVE_FROM = 0.5


@dataclass(frozen=True)
class Wishes:
    method: Method = Settings.method
    budget: Decimal | None = None  # None: as much as the latest period used
    goal: Goal | None = None  # None: the natural one
    weights: Weights | None = None  # makes the goal the metrics' weighted value


@dataclass(frozen=True, eq=False)
class Calculation:
    plan: Plan
    verdict: Verdict
    rows: list[PlanRow]  # largest share first
    beta: BetaCurves | None  # of the first few rows that have results
    rates: dict[str, float]  # as observed, by the key of each row that has results
    currency: str = ""  # empty where the results do not say
    notes: tuple[str, ...] = ()
    weights: dict[str, float] | None = None  # as they were used

    @cached_property
    def switched_on(self) -> set[str]:
        """The keys of the rows to run. A step may leave the best ad small, so classic shares count too."""
        takes_steps, running = self.plan.settings.takes_small_steps, sum(row.active for row in self.rows)
        deserved = {row.key: max(row.share, row.classic_share * takes_steps) for row in self.rows}
        return {key for key, share in deserved.items() if share * running >= ACTIVE_FROM}

    @property
    def channel_shares(self) -> dict[str, float]:
        """Empty unless the ads are on several channels."""
        shares: dict[str, float] = defaultdict(float)
        for row in self.rows:
            shares[row.ad.channel] += row.share
        return shares if len(shares) > 1 else {}


def from_totals(totals: Sequence[tuple[str, float, float]], wishes: Wishes) -> Calculation:
    """Takes each ad's name, trials and successes. As in a file, rows of one name are one ad."""
    notes = tuple(f"The row “{name}” is left out." for name, *_ in totals if is_plain_total(name))
    totals = [row for row in totals if not is_plain_total(row[0])]
    ads, ad_index = distinct_ads([Ad(name) for name, *_ in totals])
    if len(rows := np.arange(len(ads))) < 2:
        raise Refusal("Enter the numbers of at least two ads, or paste your results.")
    values = np.full((len(rows), len(METRICS)), np.nan)
    for column, metric in enumerate((Metric.IMPRESSIONS, Metric.CONVERSIONS), 1):
        values[:, METRICS.index(metric)] = np.bincount(ad_index, [row[column] for row in totals])
    results = Results(ads, (Period.numbered(1),), rows, np.zeros_like(rows), values)
    check_results(results)
    wishes = replace(wishes, goal=Goal.CONVERSIONS_PER_IMPRESSION)
    return replace(_calculate(results, Settings.currency, wishes), notes=notes)


def from_text(text: str, answers: ImportAnswers, wishes: Wishes) -> Calculation:
    """Raises the reader's `Question` where the text leaves something open."""
    if len(text) > MAX_TEXT:
        raise Refusal(f"The calculator takes {MAX_TEXT:,} characters. Import more into a campaign.", "text")
    if wishes.weights is not None:
        answers = Answers(columns={"engagements": Meaning.OUTCOME}).over(answers)
    # The byte order mark says that it is text, and in which encoding.
    reading = read(text.encode("utf-8-sig"), answers=answers, header=TEST_HEADER, limits=MOST_READ)
    _check_size(reading.results)
    batch, weights = Batch(reading.results, reading.currencies), None
    results = merge_batches(Results.empty(), [batch], answers).results
    if wishes.weights is not None:
        results, worth = _weighted_results(results, wishes.weights)
        weights = dict(zip(FUNNEL, worth.tolist(), strict=True))
    calculation = _calculate(results, reading.currency or UNKNOWN_CURRENCY, wishes)
    notes = (*reading.warnings, *reading.notes)
    return replace(calculation, currency=reading.currency, notes=notes, weights=weights)


def _check_size(results: Results) -> None:
    ads, periods = len(results.ads), len(results.periods)
    if ads > MAX_ADS or periods > MAX_PERIODS or ads * periods > MAX_CELLS:
        raise Refusal(
            f"That is {ads:,} ads over {periods:,} periods. The calculator takes {MAX_ADS:,} ads, "
            f"{MAX_PERIODS:,} periods and {MAX_CELLS:,} of both multiplied. Import more into a campaign.",
            "text",
        )


def _calculate(results: Results, currency: str, wishes: Wishes) -> Calculation:
    history, settings = History(results), settings_for(results, currency, wishes.goal, method=wishes.method)
    observed = observe(history, settings)
    budget = steady_budget(observed, settings) if wishes.budget is None else wishes.budget
    settings = replace(settings, budget=budget)
    check_settings(settings)
    plan = plan_from(observed, settings)
    if not plan.rows:
        raise Refusal(words(plan.problem))
    rows = sorted(plan.rows, key=lambda row: -row.share)
    used, won = observed.observations.exposure.sum(axis=0), observed.observations.successes.sum(axis=0)
    position = {row.key: at for at, row in enumerate(observed.rows) if used[at]}
    drawn = [position[row.key] for row in rows if row.active and row.key in position][:MOST_CURVES]
    beta = beta_curves(observed, settings, np.array(drawn, np.int64))
    rates = {key: float(won[at] / used[at]) for key, at in position.items()}
    return Calculation(plan, judge(history, settings), rows, beta, rates)
