"""From results to shares of a budget. The engine has no clock, no files and no random state."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from app.engine import adaptive, checks, classic, money, verdict
from app.engine.assessment import Assessment
from app.engine.incrementality import estimate_multipliers
from app.engine.observations import Choice, Observations
from app.records.arrays import Floats
from app.records.errors import Refusal
from app.records.outcomes import Role
from app.records.settings import Aim, Discount, Method


def assess(observations: Observations, choice: Choice) -> Assessment:
    """The split that the chosen method and aim give, with the beliefs behind it."""
    checks.check_choice(choice)
    if choice.method is not Method.ADAPTIVE:
        assessment = classic.assess(observations, choice)
    elif observations.spend is None:
        assessment = adaptive.assess(observations, choice)
    else:
        assessment = _assess_money(observations, choice)
    if choice.aim is Aim.FIND_WINNER:
        return replace(assessment, shares=verdict.shares_for_verdict(observations, choice, assessment))
    return assessment


def _assess_money(observations: Observations, choice: Choice) -> Assessment:
    fit = money.fit(observations)
    model = fit.model
    budget = choice.budget or float(model.level @ choice.active) or observations.recent_budget
    advice = money.advise(model, replace(choice, budget=budget))
    p_best = model.chance_of_best(choice.active)
    return Assessment(advice.amounts / budget, p_best, model.as_belief(), fit.trend, fit.learned)


def allocate(
    trials: ArrayLike,
    successes: ArrayLike,
    *,
    spend: ArrayLike | None = None,
    clicks: ArrayLike | None = None,
    active: ArrayLike | None = None,
    budget: float | None = None,
    budgets: ArrayLike | None = None,
    periods_left: int | None = None,
    value: float | None = None,
    target: float | None = None,
    worth: ArrayLike | None = None,
    sales: ArrayLike | None = None,
    roles: Sequence[str] | None = None,
    lifts: ArrayLike | None = None,
    lift: float = Choice.lift,
    edit_every: float = Choice.edit_every,
    split_test: bool = False,
    method: str = Choice.method,
    aim: str = Choice.aim,
    revenue: bool = False,
    orders: ArrayLike | None = None,
    ages: ArrayLike | None = None,
    prior: ArrayLike = Choice.prior,
    discount: str = Choice.discount,
    cutoff: int = Choice.cutoff,
    cut_level: float = Choice.cut_level,
    epsilon: float = Choice.epsilon,
    max_p: float = Choice.max_p,
) -> Floats:
    """Each ad's share of the next period's budget. The shares add up to one, unless it is only a most.

    >>> allocate([[1000, 1000]], [[10, 20]], method="thompson").round(4)
    array([0.0343, 0.9657])

    Results are periods × ads, oldest first, with zeros where an ad did not run.

    Args:
        trials: What successes are counted against. With `spend`, impressions, or zeros if not known.
        successes: Clicks, conversions or revenue. They may be fractional.
        spend: Makes the goal successes per spend, in any currency.
        clicks: The step between spend and success; NaN where not known.
        active: For each ad, whether it may be given budget. By default, all may.
        budget: The next period's spend or trials. By default, as much as the ads have now.
        budgets: With `spend`, the budgets that were set; NaN where not known. They show which ads cannot
            spend more. Without them, an ad's present budget is taken to be about a week's mean spend.
        periods_left: The periods to the campaign's end, the next one included. By default, no end.
        value: With `spend`, what one success is worth. The budget is then a most, and an ad gets more only
            while its next unit of spend pays. This and the next eight are for the adaptive method.
        target: With `spend`, the successes per spend that the plan must average. The budget is then a most.
        worth: For each ad, what one of its reported successes counts for.
        sales: For each period, the business's own sales from all causes, in the unit of the successes.
        roles: For each ad, "brand", "retargeting" or "prospecting". With these or `sales`, an ad's
            successes count only as far as it is believed to cause them.
        lifts: For each period, its demand over the usual, where a sale or another event is known.
        lift: The same for the next period.
        edit_every: The periods until the budgets will next be changed.
        split_test: Whether the ads reach the same people, and spend exactly what they are given.
        method: "adaptive", "thompson", "even", "split", "epsilon_greedy" or "hybrid".
        aim: "earn", or "find_winner" to reach a verdict soonest.
        revenue: Whether successes are money, whose unit then does not matter.
        orders: The conversions behind the revenue; NaN where not known.
        ages: For each period, how many periods before the latest it ended. By default, no gaps.
        prior: The Beta prior's successes and failures. Like all that follow, for the classic methods.
        discount: "none", "constant", "linear", "degressive" or "progressive".
        cutoff: The age from which a discount leaves a period out.
        cut_level: The weight that a discount has fallen to by the cutoff.
        epsilon: The part of the budget that epsilon-greedy splits evenly.
        max_p: The p-value below which the split test and the hybrid act.

    Raises:
        Refusal: A `ValueError` that names the argument at fault.
    """
    named = 0 if active is None else checks.numbers("active", active).size
    tables = {"spend": spend, "clicks": clicks, "orders": orders, "budgets": budgets}
    observations = checks.results(trials, successes, named, **tables)
    periods, ads = observations.trials.shape
    observations = replace(
        observations,
        is_revenue=revenue,
        ages=None if ages is None else checks.ages(ages, periods),
        worth=None if worth is None else checks.shaped("worth", worth, (ads,)),
        lifts=None if lifts is None else checks.shaped("lifts", lifts, (periods,)),
        split_test=bool(split_test),
    )
    for each in observations.period_lifts:
        checks.check_range("lifts", each, *checks.LIFT_RANGE)
    if spend is None and (value is not None or target is not None):
        raise Refusal("A value or a target needs spend.", "spend")
    if sales is not None or roles is not None:
        observations = _as_caused(observations, sales, roles)
    choice = Choice(
        active=np.ones(ads, bool) if active is None else checks.flags(active, ads),
        budget=None if budget is None else checks.shaped("budget", budget, (), "one number").item(),
        periods_left=periods_left,
        method=checks.option(Method, method),
        aim=checks.option(Aim, aim),
        prior=tuple(checks.shaped("prior", prior, (2,), "two numbers: successes and failures").tolist()),
        discount=checks.option(Discount, discount),
        cutoff=cutoff,
        cut_level=cut_level,
        epsilon=epsilon,
        max_p=max_p,
        value=value,
        target=target,
        lift=lift,
        edit_every=edit_every,
    )
    return assess(observations, choice).shares


def _as_caused(
    observations: Observations, sales: ArrayLike | None, roles: Sequence[str] | None
) -> Observations:
    periods, ads = observations.successes.shape
    named = [Role.PROSPECTING] * ads if roles is None else [checks.option(Role, each) for each in roles]
    if len(named) != ads:
        raise Refusal(f"roles must have one role for each of the {ads} ads.", "roles")
    sold = None if sales is None else checks.shaped("sales", sales, (periods,))
    worth = estimate_multipliers(observations, named, sold).expected
    return replace(observations, worth=worth if observations.worth is None else worth * observations.worth)


def predict(
    trials: ArrayLike,
    successes: ArrayLike,
    *,
    spend: ArrayLike,
    next_spend: ArrayLike,
    clicks: ArrayLike | None = None,
    budgets: ArrayLike | None = None,
    revenue: bool = False,
) -> Floats:
    """Each ad's expected successes over the coming periods, given what it spends in each.

    This is the model that plans and forecasts use. `next_spend` is periods × ads, and the other arguments
    are as in `allocate`.
    """
    observations = checks.results(trials, successes, clicks=clicks, budgets=budgets)
    periods, ads = observations.trials.shape
    observations = replace(observations, spend=checks.table("spend", spend, ads, periods), is_revenue=revenue)
    if (coming := checks.table("next_spend", next_spend, ads)).shape[1] != ads:
        raise Refusal(f"next_spend must have a column for each of the {ads} ads.", "next_spend")
    return money.fit(observations).model.successes_given_spend(coming).sum(0)
