"""Rows that their bid target holds back. More budget is no advice for them, but a looser target may be."""

from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from typing import NamedTuple

import numpy as np

from app.planner.amounts import Funding
from app.planner.estimates import Estimates
from app.planner.recent import (
    underspends,
)
from app.records.ads import Bidding, BidStrategy
from app.records.arrays import Flags
from app.records.messages import Figure, Text, money, number, say
from app.records.settings import Settings

TARGETS = {BidStrategy.TARGET_CPA: "CPA", BidStrategy.TARGET_ROAS: "ROAS"}
STEP = Decimal("1.15")  # a larger change of target makes a platform's bidding learn afresh
RISE = 1.15  # in spend, that such a step is taken to bring
WITHIN_TARGET = 1.3  # a row that does worse than this many times its target will not be helped by one step


class BidAdvice(NamedTuple):
    text: Text
    target: Decimal | None = None  # to try, in the ad account's currency


def held_by_target(estimates: Estimates) -> Flags:
    """Rows: those with a target that the platform calls limiting, or that leave their budget unspent."""
    biddings = [_bidding(funding) for funding in estimates.observed.funding]
    has_target = np.array([each is not None for each in biddings], bool)
    is_limited = np.array([bool(each and each.is_limited) for each in biddings], bool)
    return estimates.observed.competing & (is_limited | has_target & underspends(estimates))


def bid_advice(estimates: Estimates, settings: Settings) -> dict[int, BidAdvice]:
    """By row. A looser target is suggested only where the successes that it would add pay."""
    held = held_by_target(estimates)
    if not held.any():
        return {}
    response, now, observed = estimates.response, estimates.now, estimates.observed
    spend, rates = response.spend(now), response.rates(now).estimate
    added = response.slope(spend * RISE) * estimates.worth
    others = spend * (observed.competing & ~held)
    if settings.value:
        needed = 1 / float(settings.value)
    elif others.any():  # the money would have to come from them
        needed = (response.next_rates(now) * estimates.worth) @ others / others.sum()
    else:
        needed = settings.target_rate or np.inf
    advice = {}
    for row in np.flatnonzero(held).tolist():
        funding = observed.funding[row]
        bidding = _bidding(funding)
        assert bidding and bidding.target
        currency = funding.account.currency if funding.account and funding.account.rate else settings.currency
        about = {"kind": TARGETS[bidding.strategy], "now": _figure(bidding.target, bidding, currency)}
        if added[row] > needed and _keeps_its_target(bidding, funding, rates[row], settings):
            looser = _looser(bidding.target, bidding.strategy)
            text = say("why.try_bid_target", **about, looser=_figure(looser, bidding, currency))
            advice[row] = BidAdvice(text, looser)
        else:
            advice[row] = BidAdvice(say("why.held_by_bid_target", **about))
    return advice


def _bidding(funding: Funding) -> Bidding | None:
    bidding = funding.holder.bidding if funding.holder and funding.is_holder else None
    return bidding if bidding and bidding.target and bidding.strategy in TARGETS else None


def _keeps_its_target(bidding: Bidding, funding: Funding, rate: float, settings: Settings) -> bool:
    """True where the goal counts something else than the target does, so that the two cannot be compared."""
    assert bidding.target
    if bidding.strategy is BidStrategy.TARGET_ROAS:
        return settings.goal.is_cost or WITHIN_TARGET * rate >= bidding.target
    return not settings.goal.is_cost or WITHIN_TARGET * rate * float(bidding.target * funding.rate) >= 1


def _looser(target: Decimal, strategy: BidStrategy) -> Decimal:
    """One step, rounded towards the present target to two significant digits."""
    is_cost = strategy is BidStrategy.TARGET_CPA
    exact = target * STEP if is_cost else target / STEP
    step = Decimal(10) ** (exact.adjusted() - 1)
    return step * (exact / step).to_integral_value(ROUND_FLOOR if is_cost else ROUND_CEILING)


def _figure(target: Decimal, bidding: Bidding, currency: str) -> Text | Figure:
    if bidding.strategy is BidStrategy.TARGET_CPA:
        return money(target, currency)
    return say("figure.times", number=number(target, 2))
