"""Ad accounts whose true curves are known, and what following the plans earns on them.

A person runs the account for four weeks, and then a policy takes over. Arrays are days × runs × rows,
or runs × rows: each run is a separate account, whose sizes are drawn from the wide ranges of its `Kind`.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from decimal import Decimal
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import gammaln, ndtr

from app.exports.cells import number_cell
from app.lab.experiment import range_of
from app.lab.split_tests import factors
from app.planner.allocating import allocate
from app.planner.estimates import Estimates, fit
from app.planner.observing import observe
from app.planner.pacing import pace_of
from app.records.ads import Ad, Budget, BudgetHolder, BudgetKind, Level, Status
from app.records.arrays import Flags, Floats
from app.records.errors import Refusal
from app.records.results import METRICS, History, Metric, Period, Results
from app.records.settings import Goal, Settings

PAST = 28  # days before the policy takes over
CLICK_THROUGH = 0.012
RELEARNING_FROM = 0.2  # a change in the log budget beyond this sets a platform learning again
RECOVERY = 0.6  # of that setback is left a day later
FEW = 12  # up to this mean, a Poisson count is drawn exactly


@dataclass(frozen=True, eq=False)
class Account:
    size: Floats  # runs × rows: the budgets that the person arrived at
    total: Floats  # days × runs × 1: the budget to split
    live: Flags
    clicks: Floats  # a day, at a spend of `size`
    conversion_rate: Floats  # per click, at that spend
    demand: Floats  # the most that a row can spend
    counted: Floats  # reported conversions over true ones
    elasticity: Floats  # runs × rows: of clicks, at `size`
    bend: Floats  # runs × rows: how fast that elasticity falls; 1 is Michaelis–Menten, near 0 a power law
    dilution: Floats  # runs × rows: the power by which the conversion rate falls with spend
    price_part: Floats  # runs × rows: how much of the saturation shows in the price of impressions
    noise: Floats  # runs × 1: a multiple of the usual daily noise
    pacing_noise: Floats  # runs × 1: how far spend strays from a budget, on the log scale
    threshold: float = 0.0  # of `size`: at this spend a row converts half as well
    relearning: float = 0.0  # conversions lost on the day after a budget doubles
    lingering: float = 0.0  # this ** (age + 1) of a day's conversions is still unreported
    unreported: tuple[str, ...] = ()  # the fields of `Report` that its exports lack

    def traffic(self, spend: Floats) -> Floats:
        """Clicks at this spend, over those at `size`."""
        relative = spend / self.size + 1e-12
        return (1 - self.elasticity + self.elasticity * relative**-self.bend) ** (-1 / self.bend)

    def quality(self, spend: Floats) -> Floats:
        """The conversion rate at this spend, over `conversion_rate`."""
        relative = spend / self.size + 1e-12
        return ((relative + 0.5) / 1.5) ** -self.dilution * relative / (relative + self.threshold)

    def expected(self, day: int, budgets: Floats) -> Floats:
        spend = np.minimum(budgets, self.demand[day]) * self.live[day]
        return self.clicks[day] * self.conversion_rate[day] * self.traffic(spend) * self.quality(spend)

    def _best(self, day: int) -> Floats:
        """Runs: the most that the day's total could bring, by Lagrangian duality."""
        total = self.total[day]
        budgets = np.linspace(0, 1, 81)[:, None, None] ** 2 * np.minimum(self.demand[day], total)
        results = self.expected(day, budgets)
        low, high = np.zeros(total.shape), 2 * results.max(0).sum(-1, keepdims=True) / total
        for _ in range(12):
            price = (low + high) / 2
            profit = results - price * budgets
            chosen = np.take_along_axis(budgets, profit.argmax(0)[None], 0)[0]
            too_much = chosen.sum(-1, keepdims=True) > total
            low, high = np.where(too_much, price, low), np.where(too_much, high, price)
        return profit.max(0).sum(-1) + (price * total)[:, 0]

    @cached_property
    def best_possible(self) -> Floats:
        """Days after the takeover × runs: the conversions of the best budgets."""
        return np.array([self._best(day) for day in range(PAST, len(self.total))])


class Report(NamedTuple):
    """What a policy is told. None stands for a column that the account's exports lack."""

    spend: Floats
    conversions: Floats
    impressions: Floats | None
    clicks: Floats | None
    budgets: Floats | None
    active: Flags  # runs × rows, for the next day
    total: Floats  # runs × 1, for the next day


class Outcome(NamedTuple):
    """Days after the takeover × runs."""

    conversions: Floats  # expected ones
    moved: Floats  # the part of the total that changed hands


# From a report, and the budgets that were last set, to the next day's. Only a person sees the latter.
Policy = Callable[[Report, Floats], Floats]


def leave_alone(report: Report, last: Floats) -> Floats:
    """The same shares as before. A row that starts gets half of an even share."""
    budgets = np.where(last > 0, last, 0.5 * report.total / report.active.sum(-1, keepdims=True))
    budgets = budgets * report.active
    return budgets * report.total / budgets.sum(-1, keepdims=True)


def play(account: Account, policy: Policy, rng: Generator) -> Outcome:
    """All luck is drawn beforehand, so that policies given equal generators meet the same luck."""
    shape = account.live.shape
    pacing = factors(rng, account.pacing_noise, shape)
    demand, shown, clicked, closed = (factors(rng, sd * account.noise, shape) for sd in (0.2, 0.1, 0.15, 0.1))
    click_luck, conversion_luck, reporting_luck = rng.standard_normal((3, *shape))
    reporting_luck = ndtr(reporting_luck)
    budgets = _set_by_hand(account, rng)
    spend, impressions, clicks, conversions, won = np.zeros((5, *shape))
    unreported: dict[str, Any] = dict.fromkeys(account.unreported)
    setback = np.zeros(shape[1:])
    for day in range(shape[0]):
        if day >= PAST:
            complete = 1 - account.lingering ** np.arange(day, 0, -1.0)[:, None, None]
            reported = np.floor(conversions[:day] * complete + reporting_luck[:day])
            past = spend[:day], reported, impressions[:day], clicks[:day], budgets[:day]
            report = Report(*past, account.live[day], account.total[day])._replace(**unreported)
            budgets[day] = policy(report, budgets[day - 1])
        crumb = account.total[day] / 1000
        change = np.abs(np.log((budgets[day] + crumb) / (budgets[max(day - 1, 0)] + crumb)))
        upset = np.minimum(change / np.log(2), 1) * (change > RELEARNING_FROM)
        setback = np.maximum(RECOVERY * setback, upset)
        efficiency = 1 - account.relearning * setback
        won[day] = efficiency * account.expected(day, budgets[day])

        spend[day] = np.minimum(budgets[day] * pacing[day], account.demand[day] * demand[day])
        traffic = account.traffic(spend[day]) * (spend[day] > 0)
        reach = traffic**account.price_part * (spend[day] / account.size) ** (1 - account.price_part)
        impressions[day] = np.round(account.clicks[day] * reach * shown[day] / CLICK_THROUGH)
        clicks[day] = _poisson(account.clicks[day] * traffic * clicked[day], click_luck[day])
        rate = account.conversion_rate[day] * account.quality(spend[day]) * efficiency * closed[day]
        conversions[day] = _poisson(clicks[day] * rate * account.counted[day], conversion_luck[day])
    moved = np.abs(np.diff(budgets / account.total, axis=0)).sum(-1) / 2
    return Outcome(won[PAST:].sum(-1), moved[PAST - 1 :])


def _set_by_hand(account: Account, rng: Generator) -> Floats:
    """Budgets that the person changed now and then, on the way to `size`."""
    shape = account.live.shape
    edits = rng.normal(0, 0.25, shape) * (rng.random(shape) < rng.uniform(0, 0.14, (shape[1], 1)))
    path = edits.cumsum(0)
    budgets = account.size * np.exp(path - path[PAST - 1]) * account.live
    return budgets * account.total / budgets.sum(-1, keepdims=True)


def _poisson(mean: Floats, luck: Floats) -> Floats:
    """The count at the quantile of a normal draw, so that a little more spend never brings less."""
    counts = np.arange(3 * FEW)[:, None, None]
    few = np.clip(mean, 1e-12, FEW)
    below = np.exp(counts * np.log(few) - few - gammaln(counts + 1)).cumsum(0)
    cornish_fisher = np.round(mean + np.sqrt(mean) * luck + (luck**2 - 1) / 6)
    return np.where(mean < FEW, (below < ndtr(luck)).sum(0), np.maximum(cornish_fisher, 0))


DAYS = PAST + 56
EACH_DAY = np.arange(DAYS, dtype=float)[:, None, None]
TOTAL = 1000.0
UNLIMITED = (50, 50)


class Row(NamedTuple):
    """The ranges of a kind of row."""

    size: tuple[float, float]
    merit: tuple[float, float]  # conversions per spend, against the account's
    elasticity: tuple[float, float]
    demand: tuple[float, float]  # over size


BRAND = Row((0.15, 0.9), (1.6, 6), (0.85, 0.995), (0.45, 1.4))
GENERIC = Row((0.5, 2.2), (0.7, 1.25), (0.75, 0.995), (0.6, 3.5))
SHOPPING = Row((0.5, 2.8), (0.8, 1.3), (0.5, 0.8), UNLIMITED)
PROSPECTING = Row((0.4, 2.2), (0.7, 1.2), (0.8, 0.99), UNLIMITED)
RETARGETING = Row((0.12, 0.8), (1.3, 3.2), (0.18, 0.6), (2, 10))
ANYTHING = Row((0.2, 3), (0.7, 1.4), (0.35, 0.99), (0.7, 30))
STRAIGHT = Row((1, 1), (1, 1), (0.9999, 0.9999), (1e4, 1e4))

SEARCH = {BRAND: 1, GENERIC: 3, SHOPPING: 1.5}
SOCIAL = {RETARGETING: 1, PROSPECTING: 3.5}
MIXED = {BRAND: 1, GENERIC: 2, SHOPPING: 2.5, PROSPECTING: 3.5, RETARGETING: 1.7, ANYTHING: 1}


def between(rng: Generator, low: Floats | float, high: Floats | float, shape: tuple[int, ...]) -> Floats:
    """Uniform on the log scale."""
    return low * (high / low) ** rng.random(shape)


def _spell(
    rng: Generator, shape: tuple[int, ...], chance: float, days: tuple[int, int] = (DAYS, DAYS)
) -> Flags:
    """Days × shape: with this chance, a spell of so many days that starts at a random time."""
    since = EACH_DAY - rng.integers(PAST - 12, DAYS - 14, shape)
    return (since >= 0) & (since < rng.integers(*days, shape, endpoint=True)) & (rng.random(shape) < chance)


def with_quiet_weekends(rng: Generator, base: Account) -> Account:
    weekend = (EACH_DAY + rng.integers(7, size=base.noise.shape)) % 7 >= 5
    return replace(base, demand=base.demand * np.where(weekend, rng.uniform(0.2, 0.7, base.noise.shape), 1))


def well_set(_rng: Generator, base: Account) -> Account:
    """The person's budgets are the best ones on the day of the takeover."""
    marginal = base.expected(PAST, base.size) - base.expected(PAST, 0.99 * base.size)
    marginal = marginal / base.size
    return replace(base, conversion_rate=base.conversion_rate * marginal.mean(-1, keepdims=True) / marginal)


def with_turnover(rng: Generator, base: Account) -> Account:
    """Some rows start late, some pause, and all wear out."""
    shape = base.size.shape
    steady = np.arange(shape[1]) < shape[1] // 2
    age = EACH_DAY - np.where(steady, 0, rng.integers(PAST - 5, DAYS - 10, shape))
    paused = _spell(rng, shape, 0.2, (4, 30)) & (np.arange(shape[1]) >= 2)
    wear = np.exp(-np.maximum(age, 0) * rng.uniform(0, 0.022, shape))
    return replace(base, live=(age >= 0) & ~paused, clicks=base.clicks * wear)


def with_new_total(rng: Generator, base: Account) -> Account:
    change = rng.choice([0.4, 0.6, 1.5, 2.2], base.noise.shape)
    return replace(base, total=base.total * np.where(_spell(rng, change.shape, 1), change, 1))


def with_jumps(rng: Generator, base: Account) -> Account:
    """Some rows' prices or conversion rates change overnight, for good."""
    shape = base.size.shape
    price, rate = (np.where(_spell(rng, shape, 0.22), between(rng, 0.3, 2.5, shape), 1) for _ in range(2))
    return replace(base, clicks=base.clicks * price, conversion_rate=base.conversion_rate * rate)


def with_shifting_demand(rng: Generator, base: Account) -> Account:
    shape = base.size.shape
    collapsed = base.size * rng.uniform(0.25, 0.9, shape)
    shifted = np.where(base.demand < 2 * base.size, base.demand * 3, collapsed)
    return replace(base, demand=np.where(_spell(rng, shape, 0.4, (14, DAYS)), shifted, base.demand))


def with_sale(rng: Generator, base: Account) -> Account:
    """For a week or so everything converts better, some rows more than others, and costs more."""
    sale, shape = _spell(rng, base.noise.shape, 1, (4, 12)), base.size.shape
    lift = between(rng, 1.5, 3, base.noise.shape) * factors(rng, 0.25, shape)
    season = np.exp(rng.normal(0, 0.15, shape) * np.sin(EACH_DAY / 10 + rng.uniform(0, 7, shape)))
    return replace(
        base,
        conversion_rate=base.conversion_rate * np.where(sale, lift, 1) * season,
        clicks=base.clicks * np.where(sale, 0.75, 1),
        demand=base.demand * np.where(sale, 1.8, 1),
    )


def with_broken_tracking(rng: Generator, base: Account) -> Account:
    """Single rows, and sometimes all of them, count far too much or nothing for some days."""
    counted = base.counted
    for shape, chance in ((base.size.shape, 0.2), (base.noise.shape, 0.4)):
        fault = rng.choice([0, 0, 0.1, 4, 15, 80], shape)
        counted = np.where(_spell(rng, shape, chance, (2, 10)), fault, counted)
    return replace(base, counted=counted)


@dataclass(frozen=True)
class Kind:
    title: str
    note: str
    mix: dict[Row, float] = field(default_factory=MIXED.copy)  # the odds of each kind of row
    rows: int = 10
    conversions: tuple[float, float] = (12, 100)  # the range of the account's, a day
    change: Callable[[Generator, Account], Account] | None = None
    traits: dict[str, Any] = field(default_factory=dict)  # fields of `Account`

    def draw(self, rng: Generator, runs: int) -> Account:
        each_run, each_row, shape = (runs, 1), (runs, self.rows), (DAYS, runs, self.rows)
        odds = np.array(list(self.mix.values()))
        ranges = np.array(list(self.mix))[rng.choice(len(odds), each_row, p=odds / odds.sum())]
        low, high = ranges.transpose(3, 2, 0, 1)
        size, merit, _, demand = between(rng, low, high, low.shape)
        size *= TOTAL / size.sum(-1, keepdims=True)
        cheapness = factors(rng, rng.uniform(0.25, 0.6, each_run), each_row)
        merit *= factors(rng, rng.uniform(0.15, 0.42, each_run), each_row)
        merit *= cheapness ** rng.uniform(-0.15, 0.3, each_run)
        daily = between(rng, *self.conversions, each_run)
        won = size * merit * daily / (size * merit).sum(-1, keepdims=True)
        clicks = size * cheapness * daily / between(rng, 0.012, 0.06, each_run) / TOTAL

        def wandering() -> Floats:
            own = rng.normal(0, between(rng, 0.007, 0.028, each_run), shape)
            season = rng.normal(0, rng.uniform(0, 0.015, each_run), (DAYS, runs, 1))
            day = factors(rng, rng.uniform(0.04, 0.14, each_run), (DAYS, runs, 1))
            return np.exp((own + season).cumsum(0)) * day

        account = Account(
            size=size,
            total=np.full((DAYS, runs, 1), TOTAL),
            live=np.ones(shape, bool),
            clicks=clicks * wandering(),
            conversion_rate=won / clicks * wandering(),
            demand=size * demand * wandering(),
            counted=np.ones(shape),
            elasticity=rng.uniform(low[2], high[2]),
            bend=rng.uniform(0.25, 0.9, each_row),
            dilution=rng.uniform(0, 0.16, each_row),
            price_part=rng.uniform(0.25, 1, each_row),
            noise=between(rng, 0.75, 1.4, each_run),
            pacing_noise=rng.uniform(0.06, 0.17, each_run),
        )
        return replace(self.change(rng, account) if self.change else account, **self.traits)


KINDS = {
    "mixed": Kind(
        "Search and social",
        "Twelve rows of every kind, with conversions a day or two late.",
        rows=12,
        traits={"relearning": 0.08, "lingering": 0.55},
    ),
    "search": Kind(
        "Search", "Brand and generic keywords that run out of demand, and some shopping.", SEARCH, 7
    ),
    "quiet_weekends": Kind(
        "Quiet weekends",
        "Keywords whose demand falls away on two days a week.",
        {BRAND: 1, GENERIC: 4},
        6,
        (5, 40),
        change=with_quiet_weekends,
    ),
    "shopping": Kind(
        "Shopping", "Campaigns that spend anything, at quickly falling returns.", {SHOPPING: 1}, 7, (6, 60)
    ),
    "social": Kind(
        "Social",
        "Prospecting and retargeting, which relearn after a large change.",
        SOCIAL,
        9,
        traits={"relearning": 0.15},
    ),
    "prospecting": Kind("Prospecting", "Broad audiences, at slowly falling returns.", {PROSPECTING: 1}, 7),
    "unrelated_rows": Kind(
        "Unrelated rows", "A row’s size, curve, demand and CPA say nothing of each other.", {ANYTHING: 1}, 9
    ),
    "tiny": Kind("Tiny", "Three rows, and a few conversions a day.", rows=3, conversions=(1.5, 8)),
    "large": Kind(
        "Large", "Thirty rows, and hundreds of conversions a day.", rows=30, conversions=(100, 800)
    ),
    "well_set": Kind(
        "Already well set",
        "The budgets are right when the plans begin.",
        {SHOPPING: 3, PROSPECTING: 4, RETARGETING: 2},
        change=well_set,
    ),
    "turnover": Kind(
        "Launches and pauses",
        "Ad sets start, pause and wear out.",
        {RETARGETING: 1, PROSPECTING: 8},
        12,
        change=with_turnover,
        traits={"relearning": 0.12},
    ),
    "new_total": Kind("A new total", "The budget is cut or raised by a large step.", change=with_new_total),
    "jumps": Kind("Sudden shifts", "Some prices and conversion rates change overnight.", change=with_jumps),
    "shifting_demand": Kind(
        "Shifting demand",
        "Demand collapses in some rows and opens up in others.",
        SEARCH,
        8,
        change=with_shifting_demand,
    ),
    "sale": Kind(
        "Seasons and a sale",
        "Rows rise and fall with the season, and a sale lifts them unevenly.",
        change=with_sale,
    ),
    "broken_tracking": Kind(
        "Broken tracking",
        "For days, rows or the whole account count far too much or nothing.",
        change=with_broken_tracking,
    ),
    "no_clicks": Kind(
        "No clicks", "The exports have impressions, but no clicks.", traits={"unreported": ("clicks",)}
    ),
    "spend_only": Kind(
        "No traffic figures",
        "The exports have neither impressions nor clicks.",
        traits={"unreported": ("impressions", "clicks")},
    ),
    "late_conversions": Kind(
        "Late conversions", "They are reported a week late, on average.", traits={"lingering": 0.87}
    ),
    "touchy_platform": Kind(
        "A touchy platform",
        "Large changes cost much, and small budgets work poorly.",
        SOCIAL,
        traits={"relearning": 0.35, "threshold": 0.25},
    ),
    "split_test": Kind(
        "A split test",
        "Ads spend exactly what they are given, at straight returns.",
        {STRAIGHT: 1},
        12,
        (5, 60),
        traits={"pacing_noise": 0.0, "dilution": 0.0, "unreported": ("budgets",)},
    ),
}


RUNS, MOST_RUNS = 4, 1000
HARM = 0.02  # a run that ends this much worse than leaving the budgets alone was harmed
FIRST_DAY = date(2024, 1, 1).toordinal()


class Score:
    """One policy's outcome beside the baseline's. `best` is the optimum's."""

    def __init__(self, name: str, title: str, outcome: Outcome, baseline: Outcome, best: Outcome) -> None:
        gains = outcome.conversions.cumsum(0) / baseline.conversions.cumsum(0) - 1
        self.name, self.title = name, title
        self.path, self.gain = gains.mean(1), range_of(gains[-1])  # so far on each day, and in the whole run
        self.regret = float(1 - (outcome.conversions.sum(0) / best.conversions.sum(0)).mean())
        self.harmed = float((gains[-1] < -HARM).mean())  # the part of the runs
        self.moved = float(outcome.moved.mean())  # the part of the budget that changed hands a day
        self.quiet = float(np.heaviside(1e-9 - outcome.moved, 1).mean())  # the part of the days with no move


def apportion(report: Report, _last: Floats) -> Floats:
    """Follow each run's plan, as the pages and `apportion plan` make it."""
    columns = {
        Metric.SPEND: report.spend,
        Metric.CONVERSIONS: report.conversions,
        Metric.IMPRESSIONS: report.impressions,
        Metric.CLICKS: report.clicks,
    }
    amounts = []
    for run, active in enumerate(report.active):
        tables = {metric: table[:, run] for metric, table in columns.items() if table is not None}
        budgets = None if report.budgets is None else report.budgets[:, run]
        settings = Settings(Goal.CONVERSIONS_PER_SPEND, round(Decimal(report.total[run].item()), 2))
        amounts.append(planned_amounts(tables, budgets, active, settings))
    return np.array(amounts)


def planned_amounts(
    tables: Mapping[Metric, Floats], budgets: Floats | None, active: Flags, settings: Settings
) -> Floats:
    """The amounts of the plan that a campaign with these daily results would get. Tables are days × ads."""
    shape = next(iter(tables.values())).shape
    days = range(FIRST_DAY, FIRST_DAY + shape[0])
    statuses = (Status.RUNNING if runs else Status.PAUSED for runs in active.tolist())
    ads = tuple(Ad(str(at), status=status, id=at) for at, status in enumerate(statuses))
    missing = np.full(shape, np.nan)
    values = np.stack([tables.get(each, missing) for each in METRICS], -1)
    holders = tuple(
        BudgetHolder(Level.AD, ad, BudgetKind.DAILY, budgets=tuple(_budgets(amounts)))
        for ad, amounts in zip(ads, () if budgets is None else budgets.T, strict=False)
    )
    day, ad = np.indices(shape).reshape(2, -1)
    results = Results(ads, tuple(map(Period, days, days)), ad, day, values[day, ad], holders=holders)
    observed = observe(History(results), settings)
    return allocate(
        Estimates(observed, fit(observed, settings), pace_of(observed, settings), settings)
    ).amounts


def _budgets(daily: Floats) -> Iterator[Budget]:
    """One for each run of days with the same amount."""
    starts = np.flatnonzero(np.diff(daily.round(2), prepend=-1)).tolist()
    for first, end in pairwise([*starts, len(daily)]):
        yield Budget(FIRST_DAY + first, FIRST_DAY + end - 1, Decimal(f"{daily[first]:.2f}"))


POLICIES: dict[str, tuple[str, Policy]] = {
    "leave": ("Leave the budgets alone", leave_alone),
    "adaptive": ("Follow Apportion’s plans", apportion),
}


def compare(
    kind: str, runs: int = RUNS, seed: int = 0, policies: dict[str, tuple[str, Policy]] = POLICIES
) -> list[Score]:
    """A score for each policy, of which the first is the baseline, and a last one for the optimum."""
    if kind not in KINDS:
        raise Refusal(f"There is no kind of account “{kind}”. Choose from {', '.join(KINDS)}.", "account")
    if runs > MOST_RUNS:
        raise Refusal(f"An account can be simulated up to {MOST_RUNS:,} times.", "runs")
    account = KINDS[kind].draw(np.random.default_rng([seed, *kind.encode()]), runs)
    outcomes = {
        (name, title): play(account, policy, np.random.default_rng(seed))
        for name, (title, policy) in policies.items()
    }
    baseline = next(iter(outcomes.values()))
    best = Outcome(account.best_possible, baseline.moved * np.nan)
    outcomes["optimum", "The best budgets, with hindsight"] = best
    return [Score(*names, outcome, baseline, best) for names, outcome in outcomes.items()]


def csv_rows(scores: list[Score]) -> list[list[str]]:
    header = ["strategy", "gain", "gain_low", "gain_high", "regret", "harmed", "moved", "quiet_days"]
    figures = (
        (each.gain.estimate, each.gain.low, each.gain.high, each.regret, each.harmed, each.moved, each.quiet)
        for each in scores
    )
    return [header, *([each.name, *map(number_cell, row)] for each, row in zip(scores, figures, strict=True))]
