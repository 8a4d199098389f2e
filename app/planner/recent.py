"""What each row did lately, and the signs in it that more budget would be of no use to the row."""

from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from math import isnan
from typing import NamedTuple

import numpy as np

from app.planner.amounts import Funding
from app.planner.calendar import WEEK
from app.planner.estimates import Estimates
from app.planner.sums import extent, results_in, summed
from app.records.ads import Bidding, BidStrategy
from app.records.arrays import Flags, Floats
from app.records.messages import Figure, Text, money, number, say
from app.records.plans import Recent
from app.records.results import METRICS, ends_of
from app.records.settings import Settings

SERIES_PERIODS = 28
WINDOWS = (WEEK, 2 * WEEK, 4 * WEEK)  # a plan quotes the shortest in which the rows have enough successes
ENOUGH_SUCCESSES = 15  # for each row, on average: its rate is then good to about a quarter
SEVERAL = 2
SEEN_PERIODS = 90
UNDERSPENDING = 0.85  # of its budget
# A row that spent this part of its amount in each of so many periods does not miss one by chance.
STEADY_PART, STEADY_RUN = 0.3, 5
ENDS_SOON = 2  # days after the planned period

BID_TARGETS = {BidStrategy.TARGET_CPA: "CPA", BidStrategy.TARGET_ROAS: "ROAS"}
BID_STEP = Decimal("1.15")  # a larger change of target makes a platform's bidding learn afresh
RISE = 1.15  # in spend, that such a step is taken to bring
WITHIN_TARGET = 1.3  # a row that does worse than this many times its target will not be helped by one step


def last_days(estimates: Estimates, days: float) -> slice:
    """The periods that end in the last so many judged days."""
    ends = ends_of(estimates.observed.periods[: estimates.judged])[:, 1]
    return slice(int((ends <= ends.max(initial=0) - days).sum()), estimates.judged)


def lately(estimates: Estimates) -> slice:
    """The periods that a plan quotes: the last week or, where successes are few, two or four."""
    enough = ENOUGH_SUCCESSES * estimates.one_success * estimates.observed.competing.sum()
    windows = [last_days(estimates, days) for days in WINDOWS]
    return next((each for each in windows if estimates.sound.successes[each].sum() >= enough), windows[-1])


def series(estimates: Estimates) -> slice:
    """The periods that a row's small chart shows."""
    return slice(max(estimates.finished - SERIES_PERIODS, 0), estimates.finished)


def sound_totals(estimates: Estimates, periods: slice) -> tuple[Floats, Floats]:
    """What each row used and brought in these periods, without broken tracking."""
    return estimates.sound.exposure[periods].sum(0), estimates.sound.successes[periods].sum(0)


def recents_of(estimates: Estimates) -> list[Recent | None]:
    """Each row's figures as reported, with the rate that its reason quotes where that is another."""
    observed, quoted = estimates.observed, lately(estimates)
    if not (period := extent(observed.periods[quoted])):
        return [None] * len(observed.rows)
    results = results_in(observed.results, period)
    sums = summed(results, estimates.settings, observed.row_of_ad[results.ad_index], len(observed.rows))
    names = [*map(str, METRICS), *(each.noun for each in results.outcomes)]
    shown = observed.observations.during(series(estimates))
    used, successes = (each.T.round(2).tolist() for each in (shown.exposure, shown.successes))
    has_gaps = np.count_nonzero(estimates.set_aside[quoted], axis=0)
    sound_used, sound_won = sound_totals(estimates, quoted)
    return [
        Recent(
            {name: total for name, total in zip(names, totals, strict=True) if not isnan(total)},
            tuple(used[row]),
            tuple(successes[row]),
            float(sound_won[row] / sound_used[row]) if has_gaps[row] and sound_used[row] else None,
        )
        for row, totals in enumerate(sums.values.round(2).tolist())
    ]


def underspending(estimates: Estimates) -> Floats:
    """What each row spends on the days that it runs, if demand keeps that well below its budget, else NaN.

    Low spend alone may only mean a new budget, so the model must agree.
    """
    week, evidence, days = last_days(estimates, WEEK), estimates.evidence, estimates.pace.period.length
    spend, lengths, now = evidence.exposure[week], estimates.observed.lengths[week], estimates.now
    if evidence.budgets is not None:  # what it spent under a smaller budget says little about the present one
        spend = np.where(evidence.budgets[week] / lengths[:, None] < UNDERSPENDING * now / days, 0, spend)
    usual = spend.sum(0) / np.maximum(lengths @ (spend > 0), 1) * days
    is_held = estimates.model.held if estimates.model else False
    is_low = estimates.observed.is_set & (usual > 0) & (usual < UNDERSPENDING * now)
    return np.where(is_low & is_held, usual, np.nan)


def long_dry(estimates: Estimates) -> Flags:
    """The rows with no success in four weeks, on spend that brought the others several."""
    used, successes = sound_totals(estimates, last_days(estimates, WINDOWS[-1]))
    return (successes == 0) & (used * successes.sum() > SEVERAL * estimates.one_success * used.sum())


def most_seen(estimates: Estimates) -> Floats:
    """The most that each row has lately used, for as long as the planned period."""
    observed = estimates.observed
    a_day = observed.observations.exposure[-SEEN_PERIODS:] / observed.lengths[-SEEN_PERIODS:, None]
    return a_day.max(axis=0, initial=0) * estimates.pace.period.length


def newly_idle(estimates: Estimates) -> Flags:
    """The rows that have missed the last period: they may have finished, but it is too soon to say."""
    observed, spend = estimates.observed, estimates.evidence.spend
    if spend is None or len(spend) <= STEADY_RUN or estimates.finished < len(spend):
        return np.zeros(len(observed.rows), bool)
    ran = observed.activity.delivering & (observed.activity.idle == 0)
    still_runs = np.bincount(observed.row_of_ad, ran, spend.shape[1]) > 0
    steady = spend[-STEADY_RUN - 1 : -1].min(axis=0) > STEADY_PART * observed.now
    return observed.active & (observed.now > 0) & steady & ~still_runs


def ending_soon(estimates: Estimates) -> Flags:
    """The rows that end too soon for a change to pay."""
    period, ends = estimates.pace.period, estimates.observed.ends
    return (period.first <= ends) & (ends <= period.last + ENDS_SOON) & period.dated


class BidAdvice(NamedTuple):
    text: Text
    target: Decimal | None = None  # to try, in the ad account's currency


def bid_advice(estimates: Estimates) -> dict[int, BidAdvice]:
    """By row, for those whose bid target the platform calls limiting, or leaves their budget unspent.

    A looser target is suggested only where the successes that it would add pay.
    """
    observed, settings, response = estimates.observed, estimates.settings, estimates.response
    is_low, competing, held = underspending(estimates) > 0, observed.competing, {}
    for row, funding in enumerate(observed.funding):
        bidding = funding.own.bidding if funding.own and competing[row] else None
        if (
            bidding
            and bidding.target
            and bidding.strategy in BID_TARGETS
            and (bidding.is_limited or is_low[row])
        ):
            held[row] = bidding
    if not held:
        return {}
    spend, rates = response.means(estimates.now)[0], response.rates(estimates.now).estimate
    others = spend * competing
    others[list(held)] = 0
    if settings.value:
        needed = 1 / float(settings.value)
    elif others.any():  # the money would have to come from them
        needed = (response.marginal_rates(spend) * estimates.worth) @ others / others.sum()
    else:
        needed = settings.target_rate or np.inf
    pays = response.marginal_rates(spend * RISE) * estimates.worth > needed
    return {row: _advice(held[row], observed.funding[row], rates[row], pays[row], settings) for row in held}


def _advice(bidding: Bidding, funding: Funding, rate: float, pays: bool, settings: Settings) -> BidAdvice:
    """Suggest one step, rounded towards the present target to two digits, if the row keeps to that target."""
    assert bidding.target
    target, kind = bidding.target, BID_TARGETS[bidding.strategy]
    is_cost = bidding.strategy is BidStrategy.TARGET_CPA
    currency = funding.account.currency if funding.account and funding.account.rate else settings.currency

    def figure(value: Decimal) -> Text | Figure:
        return money(value, currency) if is_cost else say("figure.times", number=number(value, 2))

    target_rate = 1 / float(target * funding.rate) if is_cost else float(target)
    # A goal that counts something else than the target does cannot be compared with it.
    if not pays or (is_cost == settings.goal.is_cost and WITHIN_TARGET * rate < target_rate):
        return BidAdvice(say("why.held_by_bid_target", kind=kind, now=figure(target)))
    exact = target * BID_STEP if is_cost else target / BID_STEP
    step = Decimal(10) ** (exact.adjusted() - 1)
    looser = step * (exact / step).to_integral_value(ROUND_FLOOR if is_cost else ROUND_CEILING)
    return BidAdvice(say("why.try_bid_target", kind=kind, now=figure(target), looser=figure(looser)), looser)
