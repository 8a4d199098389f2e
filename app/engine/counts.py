"""From reported results to counts that can be believed. Arrays are periods × ads.

Results of any goal become counts of rare events. Revenue and high rates scatter more or less than a Poisson
count. Dividing by their dispersion, the variance over the mean, evens that out (quasi-Poisson).

Late successes are allowed for. Each candidate curve says that `missing × lingering ** age` of a period's
successes are still to come. Curves are weighed by how past periods were restated, and by how far the latest
ones fall short.

Tracking counts as broken in periods in which a row counted far too many successes, or next to none.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy.special import expit, softmax

from app.engine import constants
from app.engine.numerics import ratio, sum_of_rows
from app.engine.observations import Mark, Observations
from app.records.arrays import Flags, Floats, Ints

ROUNDS = 4  # of trimming and estimating; each finds the outliers that a larger one hid
# Curves × 2: what is missing, and what lingers. The first curve has no delay.
CURVES = np.array([(0.0, 0.5), *product(constants.MISSING, constants.LINGERING)])


@dataclass(frozen=True, eq=False)
class Counts:
    events: Floats  # the successes, scaled; or the orders, where revenue comes with them
    unit: float = 1.0  # the successes that one of `revenue`, or else of `events`, stands for
    success_size: float = 1.0  # as in `Belief`
    revenue: Floats | None = None  # scaled, where `events` are orders


def as_counts(observations: Observations, exposure: Floats) -> Counts:
    successes = _credited(observations.successes, exposure)
    if not successes.any():
        return Counts(successes)
    if (orders := _orders(observations, successes)) is not None:
        order_value = float(successes.sum() / orders.sum())
        unit = _dispersion(orders, successes, order_value)
        return Counts(orders, unit, order_value + unit, _winsorised(orders, successes, unit))
    if unit := _revenue_dispersion(observations, exposure, successes):
        return Counts(_winsorised(exposure, successes, unit), unit, unit)
    # Successes at a rate of p scatter by only 1 - p of what rare events would.
    rate = float(observations.successes.sum() / observations.exposure.sum())
    unit = 1 - min(rate, constants.HIGHEST_RATE) if observations.spend is None and rate <= 1 else 1.0
    return Counts(successes / unit, unit, unit)


def clicks_before(observations: Observations, events: Floats) -> Floats | None:
    """The clicks, NaN where not known, if most of the events pass through them."""
    clicks = observations.clicks
    if clicks is None or not np.nansum(clicks):
        return None
    if events[events >= clicks].sum() > constants.MOST_BYPASSED * events.sum():
        return None
    return np.maximum(clicks, events)


def _credited(successes: Floats, exposure: Floats) -> Floats:
    """Successes on no budget came late, so they go to the last period in which the ad had some."""
    if not successes[exposure == 0].any():
        return successes
    periods, ads = np.indices(exposure.shape)
    latest = np.maximum.accumulate(np.where(exposure > 0, periods, 0))
    moved = np.zeros(exposure.shape)
    np.add.at(moved, (latest, ads), successes)
    return moved * (exposure > 0)


def _revenue_dispersion(observations: Observations, exposure: Floats, successes: Floats) -> float:
    """Zero unless the successes are money."""
    if not (observations.is_revenue or _could_be_money(observations, successes)):
        return 0.0
    has_zeros = (successes[exposure > 0] == 0).mean() > 1 / constants.ORDERS_PER_RESULT
    typical = float(np.median(successes[successes > 0]))
    guess = typical if has_zeros else typical / constants.ORDERS_PER_RESULT
    dispersion = _dispersion(exposure, successes, guess)
    return dispersion if observations.is_revenue or dispersion > constants.REVENUE_DISPERSION else 0.0


def _could_be_money(observations: Observations, successes: Floats) -> bool:
    """Amounts of money are rarely small. They have cents, outnumber the clicks, or are all or nothing."""
    some = successes[successes > 0]
    if observations.spend is None or np.quantile(some, 0.1) <= 2 * constants.REVENUE_DISPERSION:
        return False
    clicks = 0 if observations.clicks is None else np.nansum(observations.clicks)
    has_cents = not np.allclose(some, some.round(), rtol=1e-9)
    return bool(has_cents or 0 < clicks < some.sum() or len(some) < np.count_nonzero(observations.spend))


def _orders(observations: Observations, revenue: Floats) -> Floats | None:
    """The orders, with gaps filled at the usual value, if most revenue comes with them."""
    if observations.orders is None or not observations.is_revenue:
        return None
    orders = _credited(np.nan_to_num(observations.orders), observations.exposure)
    bypassed = (orders == 0) & (revenue > 0)
    if revenue[bypassed].sum() > constants.MOST_BYPASSED * revenue.sum():
        return None
    return np.where(bypassed, revenue * orders.sum() / revenue.sum(), orders)


def _dispersion(exposure: Floats, revenue: Floats, guess: float) -> float:
    """Pearson's estimate of the variance of revenue over its mean, outlying orders aside."""
    ran = exposure > 0
    freedom = ran.sum() - ran.any(0).sum()
    dispersion, trimmed = float(np.median(revenue[revenue > 0])), revenue
    for _ in range(ROUNDS):
        trimmed = _trimmed(revenue, _usual(exposure, trimmed, dispersion), dispersion)
        usual = _usual(exposure, trimmed, dispersion)[ran]
        scatter = ((trimmed[ran] - usual) ** 2 / usual).sum() * (freedom > 0)
        from_orders = max(scatter - constants.REVENUE_NOISE**2 * usual.sum(), scatter / 4)
        dispersion = (from_orders + constants.GUESS_WEIGHT * guess) / (freedom + constants.GUESS_WEIGHT)
    return float(dispersion)


def _winsorised(exposure: Floats, revenue: Floats, dispersion: float) -> Floats:
    """Revenue as a count. An outlying order's excess is spread over all ads, since any might have won it."""
    trimmed = revenue
    for _ in range(ROUNDS):
        trimmed = _trimmed(revenue, _usual(exposure, trimmed, dispersion), dispersion)
    return trimmed * (revenue.sum() / trimmed.sum() / dispersion)


def _usual(exposure: Floats, revenue: Floats, dispersion: float) -> Floats:
    prior = constants.PRIOR_ORDERS * dispersion
    return exposure * ((prior + revenue.sum(0)) / (prior * exposure.sum() / revenue.sum() + exposure.sum(0)))


def _trimmed(revenue: Floats, usual: Floats, dispersion: float) -> Floats:
    sd = np.sqrt(usual * (dispersion + constants.REVENUE_NOISE**2 * usual))
    return np.minimum(revenue, usual + constants.LARGE_ORDER_SDS * sd + dispersion)


@dataclass(frozen=True, eq=False)
class Delay:
    complete: Floats  # periods: the part of the successes that has been reported
    chance: float  # that there is any delay, by restatements alone: a shortfall may be just a bad day

    def incomplete_periods(self) -> tuple[int | None, float | None]:
        """How many of the latest periods are clearly still filling up, and how much of them is missing."""
        periods = int(np.argmax(self.complete[::-1] >= constants.COMPLETE_ENOUGH))
        if self.chance < constants.SURE or not periods:
            return None, None
        return periods, float(1 - self.complete[-periods:].mean())


def estimate_delay(observations: Observations, exposure: Floats, counts: Counts) -> Delay:
    chance = constants.DELAY_CHANCE_PER_TRIAL if observations.spend is None else constants.DELAY_CHANCE
    score = np.log(np.where(CURVES[:, 0] == 0, 1 - chance, chance / (len(CURVES) - 1)))
    if observations.restatements is not None:
        score += _fit_to_restatements(observations.restatements, counts.success_size)
    ages = observations.period_ages if observations.reported_ages is None else observations.reported_ages
    recent = slice(-constants.SHORTFALL_PERIODS, None)
    shortfall = _fit_to_shortfall(exposure[recent], counts.events[recent], ages[recent])
    complete, chance = softmax(score + shortfall) @ _curves(ages), float(1 - softmax(score)[0])
    # Results that are typed in are all first reports. One that was corrected later is no fuller.
    is_typed = chance < constants.SURE and np.median(ages) < np.median(observations.period_ages)
    return Delay(np.minimum(complete / (np.median(complete) if is_typed else complete.max()), 1), chance)


def judged_parts(outcomes: Floats, leads: Floats, days_ago: Floats) -> Floats:
    """Periods × rows: the part of the leads whose later outcome is known yet. NaN outcomes are not known.

    Each candidate wait gives a logistic curve of that part against a lead's age. They are weighed by the
    Poisson likelihood of the periods' totals, if each row's leads have qualified at a steady rate.
    """
    is_known = ~np.isnan(outcomes)
    counts, leads = np.nan_to_num(outcomes).clip(0), np.nan_to_num(leads) * is_known
    if not (counts.any() and leads.any()):
        return 1.0 * is_known
    counts = counts / max(np.quantile(counts[counts > 0], 0.25), 1)  # so that money counts as deals do
    ages = days_ago - days_ago[is_known.any(1)].min()
    waits = np.array([[wait] for wait in constants.WAITS if wait <= ages.max() / 2])
    curves = np.where(waits > 0, expit((ages - waits) / (waits / 5 + 0.5)), 1)
    expected = curves * ((counts.sum(0) / (curves @ leads + 1e-9)) @ leads.T)
    fits = np.log(expected + 0.01) @ counts.sum(1) - expected.sum(1)
    return (softmax(fits) @ curves)[:, None] * is_known


def _curves(ages: Floats) -> Floats:
    """Curves × ages: the part that has been reported."""
    return 1 - CURVES[:, :1] * CURVES[:, 1:] ** np.maximum(ages, 0)


def _fit_to_shortfall(exposure: Floats, counts: Floats, ages: Floats) -> Floats:
    """Each curve's log likelihood, from the log of each period's total over what the curve expects.

    A shortfall has two other causes: the rate wanders, and it falls as more is spent. Both are integrated
    out as a Gaussian process, over several speeds of wandering.
    """
    ran = exposure.any(1)
    if not counts[ran].any():
        return np.zeros(len(CURVES))
    exposure, counts, curves = exposure[ran], counts[ran], _curves(ages[ran])
    seen = curves @ exposure  # curves × ads
    prior = constants.PRIOR_SUCCESSES
    rates = (prior + counts.sum(0)) / (prior * seen.sum(1, keepdims=True) / counts.sum() + seen)
    expected = curves * (rates @ exposure.T) + 1
    totals = counts.sum(1) + 1
    errors = np.log(totals / expected).T

    size, steps = np.log(exposure.sum(1)), np.flatnonzero(ran)
    size -= size.mean()
    noise = np.diag(constants.SHORTFALL_NOISE**2 + 2 / (totals + expected[0]))
    saturation = constants.SHORTFALL_SATURATION_SD**2 * np.outer(size, size)
    wandering = np.multiply.outer(np.square(constants.WANDERING), np.minimum.outer(steps, steps))
    covariances = noise + 1 + saturation + wandering  # the 1 leaves the rate's level free
    misfits = (errors * np.linalg.solve(covariances, errors[None])).sum(1)
    return np.logaddexp.reduce(-(misfits + np.linalg.slogdet(covariances)[1][:, None]) / 2)


def _fit_to_restatements(restatements: Floats, success_size: float) -> Floats:
    """Each curve's log likelihood, from the part of each restated count that was there at first.

    Late successes restate period after period. So the reports that speak most for a delay are left out, as
    they may be corrections.
    """
    usable = (restatements[:, [1, 4, 5]] > 0).all(1) & (restatements[:, 3] > restatements[:, 0])
    first_age, first_exposure, first, age, exposure, final = restatements[usable].T
    part = np.minimum(first_exposure / exposure, 1) * _curves(first_age) / _curves(age)
    variance = (part * (1 - part) + constants.CORRECTIONS) * success_size / final
    variance += constants.RESTATED_SD**2 * (1 - part + constants.CORRECTIONS)
    misfit = (first / final - part) ** 2 / variance
    fits = -(np.log(variance) + (constants.TAIL_DEGREES + 1) * np.log1p(misfit / constants.TAIL_DEGREES)) / 2
    return fits[:, np.argsort(fits[0])[constants.MOST_CORRECTIONS :]].sum(1)


SPAN = int(constants.LONG_DAYS) // 2  # periods that are judged against one usual rate


def broken_tracking(observations: Observations) -> Ints:
    """1 where successes were overcounted, -1 where they were lost, and else 0. The user's marks overrule."""
    spend, is_marked = observations.exposure, observations.marked(Mark.BROKEN)
    counts = as_counts(observations, spend)
    events = _untrimmed(observations, counts) if counts.revenue is None else counts.events
    too_many = _overcounts(events, spend, observations.clicks)
    exposure = spend * ~(too_many | is_marked)
    events = events * (exposure > 0)
    complete = estimate_delay(observations, exposure, replace(counts, events=events)).complete
    reported = complete[:, None] if observations.judged is None else observations.judged
    too_few = _outages(events, exposure * reported, observations.period_ages * observations.period_days)
    usual = spend * ratio((observations.successes * (exposure > 0)).sum(0), exposure.sum(0))
    marked = np.where(observations.successes > usual, 1, -1)
    return np.select([observations.marked(Mark.SOUND), is_marked], [0, marked], 1 * too_many - too_few)


def _untrimmed(observations: Observations, counts: Counts) -> Floats:
    """Successes as counts, outliers and all. Overcounts inflate the dispersion, so the median bounds it."""
    results = observations.successes[observations.exposure > 0]
    if not results.any():
        return observations.successes
    bound = np.median(results[results > 0]) * (
        1 / constants.OVERCOUNT + constants.OVERCOUNT * np.mean(results == 0)
    )
    return observations.successes / min(counts.unit, bound if observations.is_revenue else max(bound, 1))


def _overcounts(counts: Floats, spend: Floats, clicks: Floats | None) -> Flags:
    """Counts far above the row's median, for its spend and for its clicks alike, and raised ones beside them.

    A new row has no past to be judged by. It may well be far cheaper than the others, so it is allowed
    several times their rate. Rows share their tag, so where most of the spend overcounts, all rows do.
    """
    usual = np.full(counts.shape, np.inf)
    exposures = np.stack([spend] if clicks is None else [spend, np.nan_to_num(clicks)], 1)
    for judged, around, live in _spans(spend):
        own, others = _usual_rates(counts[around, None][..., live], exposures[around][..., live])
        due, as_others = ((each * exposures[judged][..., live]).max(1) for each in (own, others))
        usual[judged, live] = due * _shared_lift(counts[judged, live], due)
        if clicks is not None:
            usual[judged, live] = np.minimum(usual[judged, live], constants.OVERCOUNT * as_others)
    margin = constants.OUTLIER_SDS * np.sqrt(usual)
    wild = (counts > constants.OVERCOUNT * usual + margin + 2) & (spend > 0)
    if not wild.any():
        return wild
    raised = (counts > (constants.OVERCOUNT * usual + margin) / 2) & (spend > 0)
    wild = raised & (_sum_over_runs(wild * 1.0, raised) > 0)
    is_shared = (sum_of_rows(wild) > 1) & (sum_of_rows(wild * spend) > sum_of_rows(spend) / 2)
    return wild | (is_shared & (spend > 0))


def _outages(counts: Floats, exposure: Floats, ages: Floats) -> Flags:
    """Runs of periods in which a row, or the whole account, fell silent. `ages` are in days."""
    expected = np.zeros(counts.shape)
    for judged, around, live in _spans(exposure):
        seen, exposed = counts[around, live], exposure[around, live]
        # Bursts are trimmed and a standard error is taken off, so that a quiet spell is not an outage.
        total = np.minimum(seen, 2 * ratio(seen.sum(0), exposed.sum(0)) * exposed + 1).sum(0)
        rate = ratio(np.maximum(total - np.sqrt(total), 0), exposed.sum(0))
        expected[judged, live] = rate * exposure[judged, live]
    whole = _silences(sum_of_rows(counts), sum_of_rows(expected), ages)
    return (_silences(counts, expected, ages) | whole) & (exposure > 0)


def _spans(spend: Floats) -> Iterator[tuple[slice, slice, Flags]]:
    """Stretches of the history, each with the wider one that it is judged against and the rows that ran."""
    for end in range(len(spend), 0, -SPAN):
        start = max(end - SPAN, 0)
        around = slice(max(start - constants.SETTLED_DAYS, 0), end + constants.SETTLED_DAYS)
        if (live := spend[around].sum(0) > 0).any():
            yield slice(start, end), around, live


def _shared_lift(counts: Floats, due: Floats) -> Floats:
    """Periods × 1: how far most rows rose together, as in a sale. No sale explains more than an overcount."""
    lifts = _median(np.where(due > 0, (counts + 1) / (due + 1), np.inf).T)
    return np.clip(lifts, 1, constants.OVERCOUNT)[:, None]


def _usual_rates(counts: Floats, exposure: Floats) -> tuple[Floats, Floats]:
    """Exposures × rows: each row's median rate; and for a new row, the median of the settled rows'.

    Either is huge where nothing is known.
    """
    periods = (exposure > 0).sum(0)
    # The offset keeps the median of sparse counts above their mean.
    own = _median(np.where(exposure > 0, ratio(counts + np.log(2), exposure), np.inf))
    others = _median(np.where(periods >= constants.SETTLED_DAYS, own, np.inf).T)[:, None]
    own = np.where(periods > 2, own, np.inf)
    others = np.where(periods < constants.SETTLED_DAYS, others, np.inf)
    return np.minimum(own, 1e100), np.minimum(others, 1e100)


def _median(values: Floats) -> Floats:
    """The lower median of the finite values along the first axis, or infinity if there are none."""
    middle = np.maximum(np.isfinite(values).sum(0, keepdims=True) - 1, 0) // 2
    return np.take_along_axis(np.sort(values, 0), middle, 0)[0]


def _silences(counts: Floats, expected: Floats, ages: Floats) -> Flags:
    silent, noise = counts <= constants.OUTAGE * expected, constants.TRACKING_NOISE**2
    evidence = _sum_over_runs(np.log1p(noise * expected) / noise - 2 * counts, silent)
    lasting = np.logical_and.accumulate(silent[::-1])[::-1]
    too_long = (lasting & (ages[:, None] >= constants.SETTLED_DAYS) & (expected > 0)).any(0)
    from_the_start = counts.cumsum(0) == 0
    return silent & (evidence > constants.OUTAGE_EVIDENCE) & ~(lasting & too_long) & ~from_the_start


def _sum_over_runs(values: Floats, within: Flags) -> Floats:
    """For each period in an unbroken run, the sum of the values over that run."""
    totals = (np.maximum(values, 0) * within).cumsum(0)
    before = np.maximum.accumulate(totals * ~within)
    after = np.minimum.accumulate(np.where(within, totals[-1], totals)[::-1])[::-1]
    return after - before
