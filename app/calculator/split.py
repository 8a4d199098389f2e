"""The calculator: a split from typed totals or pasted results, with nothing stored."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple

import numpy as np

from app.analysis.trends import BetaCurves, curves_of
from app.analysis.verdicts import judge
from app.calculator.weighted import Weights, weighted_results
from app.ingest.answers import ImportAnswers
from app.ingest.files import batches_of
from app.ingest.merging import Batch, merge_batches
from app.planner.checking import check_settings
from app.planner.observing.observe import observe
from app.planner.plans import make_plan
from app.planner.suggestions import natural_level, possible_goals, recent_budget, suggest_settings
from app.readers import Answers, Limits, Meaning, is_plain_total, key, read
from app.records.ads import Ad, fold
from app.records.errors import Refusal
from app.records.plans import Plan, PlanRow
from app.records.results import METRICS, History, Metric, Period, Results
from app.records.settings import UNKNOWN_CURRENCY, Goal, Method, Settings
from app.records.verdicts import Verdict
from app.wording import words

# Anybody may ask, so an answer must not take much more than a second.
MAX_TEXT = 5_000_000
MAX_ADS = 1_000
MAX_CELLS = 100_000  # ads × periods
MAX_PERIODS = 1_100
MOST_READ = Limits(rows=150_000, cells=3_000_000, names=MAX_ADS + 100)  # with room for totals and breakdowns
GRID_HEADER = ("ad", "trials", "successes")
MOST_CURVES = 8
ENGAGEMENTS = "engagements"
# Where ads can only be switched on or off, one that deserves less of an even share than this is off.
ACTIVE_FROM = 0.5


class Total(NamedTuple):
    name: str
    trials: float
    successes: float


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
    currency: str = ""  # empty where the results do not say
    notes: tuple[str, ...] = ()
    weights: dict[str, float] | None = None  # as they were used

    def is_active(self, row: PlanRow) -> bool:
        """A share that starts from an ad's spend may be small although the ad looks best."""
        return max(row.share, row.classic_share * self.takes_steps) * self._running >= ACTIVE_FROM

    @property
    def takes_steps(self) -> bool:
        """Whether the shares start from what the ads have been spending."""
        settings = self.plan.settings
        return settings.goal.is_money and settings.method is Method.ADAPTIVE

    @property
    def channel_shares(self) -> dict[str, float]:
        """Empty unless the ads are on several channels."""
        shares: dict[str, float] = defaultdict(float)
        for row in self.rows:
            shares[row.ad.channel] += row.share
        return shares if len(shares) > 1 else {}

    @cached_property
    def _running(self) -> int:
        return sum(row.active for row in self.rows)


def from_totals(totals: Sequence[Total], wishes: Wishes) -> Calculation:
    notes = tuple(f"The row “{total.name}” is left out." for total in totals if is_plain_total(total.name))
    totals = _added_up(total for total in totals if not is_plain_total(total.name))
    if len(totals) < 2:
        raise Refusal("Enter the numbers of at least two ads, or paste your results.")
    values = np.full((len(totals), len(METRICS)), np.nan)
    values[:, METRICS.index(Metric.IMPRESSIONS)] = [total.trials for total in totals]
    values[:, METRICS.index(Metric.CONVERSIONS)] = [total.successes for total in totals]
    ads, rows = tuple(Ad(total.name) for total in totals), np.arange(len(totals))
    results = Results(ads, (Period.numbered(1),), rows, np.zeros_like(rows), values)
    results = merge_batches(Results.empty(), [Batch(results)]).results
    wishes = replace(wishes, goal=Goal.CONVERSIONS_PER_IMPRESSION)
    return replace(_calculate(results, Settings.currency, wishes), notes=notes)


def _added_up(totals: Iterable[Total]) -> list[Total]:
    """As in a file, rows of one name are one ad."""
    sums: dict[str, Total] = {}
    for name, trials, successes in totals:
        earlier = sums.get(fold(name), Total(name, 0, 0))
        sums[fold(name)] = Total(earlier.name, earlier.trials + trials, earlier.successes + successes)
    return list(sums.values())


def from_text(text: str, answers: ImportAnswers, wishes: Wishes) -> Calculation:
    """Raises the reader's `Question` where the text leaves something open."""
    if len(text) > MAX_TEXT:
        raise Refusal(f"The calculator takes {MAX_TEXT:,} characters. Import more into a campaign.", "text")
    if wishes.weights is not None:
        # Results have no engagements, and a weighted goal has no use for their revenue.
        answers = Answers(columns={ENGAGEMENTS: Meaning.REVENUE}).over(answers)
    # The byte order mark says that it is text, and in which encoding.
    reading = read(text.encode("utf-8-sig"), answers=answers, header=GRID_HEADER, limits=MOST_READ)
    _check_size(reading.results)
    results, weights = merge_batches(Results.empty(), batches_of([reading]), answers).results, None
    if wishes.weights is not None:
        has_engagements = key(reading.header_of(Meaning.REVENUE)) == ENGAGEMENTS
        engagements = results.grid(Metric.REVENUE) * has_engagements
        results, weights = weighted_results(results, engagements, wishes.weights)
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
    if wishes.goal and wishes.goal not in possible_goals(results):
        raise Refusal(f"That goal needs both {wishes.goal.success} and {wishes.goal.cost}.", "goal")
    settings = suggest_settings(results, currency)
    goal = wishes.goal or settings.goal
    settings = replace(settings, goal=goal, level=natural_level(results, goal), method=wishes.method)
    settings = replace(
        settings, budget=recent_budget(results, settings) if wishes.budget is None else wishes.budget
    )
    check_settings(settings)
    history = History(results)
    plan = make_plan(history, settings)
    if not plan.rows:
        raise Refusal(words(plan.problem))
    rows = sorted(plan.rows, key=lambda row: -row.share)
    return Calculation(plan, judge(history, settings), rows, _curves(history, settings, rows))


def _curves(history: History, settings: Settings, rows: list[PlanRow]) -> BetaCurves | None:
    drawn = [row for row in rows if row.active and row.rate][:MOST_CURVES]
    if not drawn:
        return None
    observed = observe(history, settings)
    keys = [row.key for row in observed.rows]
    return curves_of(observed, settings, np.array([keys.index(row.key) for row in drawn]))
