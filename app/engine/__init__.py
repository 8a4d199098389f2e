"""From results to shares of a budget. The engine has no clock, no files and no random state."""

from collections.abc import Sequence
from dataclasses import replace
from enum import StrEnum
from numbers import Real
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from app.engine import adaptive, classic, money, verdict
from app.engine.assessment import Assessment
from app.engine.incrementality import estimate_multipliers
from app.engine.observations import Choice, Observations
from app.records.arrays import Flags, Floats
from app.records.errors import Refusal
from app.records.outcomes import Role
from app.records.settings import PRIOR_RANGE, Aim, Discount, Method

LARGEST_VALUE = 1e18  # far above any count or amount, and far below where squares overflow
LIFT_RANGE = (0.01, 100)
RANGES = {
    **dict.fromkeys(("cut_level", "epsilon", "max_p"), (0, 1)),
    **dict.fromkeys(("budget", "value", "target"), (0, LARGEST_VALUE)),
    **dict.fromkeys(("cutoff", "edit_every", "periods_left"), (1, LARGEST_VALUE)),
    "lift": LIFT_RANGE,
}
WITH_GAPS = ("clicks", "orders", "budgets")  # in these, NaN stands for not known

Option = TypeVar("Option", bound=StrEnum)


def assess(observations: Observations, choice: Choice) -> Assessment:
    """The split that the chosen method and aim give, with the beliefs behind it."""
    _check_choice(choice)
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
    named = 0 if active is None else _numbers("active", active).size
    tables = _tables(trials, successes, named, spend=spend, clicks=clicks, orders=orders, budgets=budgets)
    periods, ads = tables["trials"].shape
    observations = Observations(
        **tables,
        is_revenue=revenue,
        ages=None if ages is None else _ages(ages, periods),
        worth=None if worth is None else _shaped("worth", worth, (ads,)),
        lifts=None if lifts is None else _shaped("lifts", lifts, (periods,)),
        split_test=bool(split_test),
    )
    for each in observations.period_lifts:
        _check_range("lifts", each, *LIFT_RANGE)
    if spend is None and (value is not None or target is not None):
        raise Refusal("A value or a target needs spend.", "spend")
    if sales is not None or roles is not None:
        observations = _as_caused(observations, sales, roles)
    choice = Choice(
        active=np.ones(ads, bool) if active is None else _flags(active, ads),
        budget=None if budget is None else _shaped("budget", budget, (), "one number").item(),
        periods_left=periods_left,
        method=option(Method, method),
        aim=option(Aim, aim),
        prior=tuple(_shaped("prior", prior, (2,), "two numbers: successes and failures").tolist()),
        discount=option(Discount, discount),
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
    named = [Role.PROSPECTING] * ads if roles is None else [option(Role, each) for each in roles]
    if len(named) != ads:
        raise Refusal(f"roles must have one role for each of the {ads} ads.", "roles")
    sold = None if sales is None else _shaped("sales", sales, (periods,))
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
    tables = _tables(trials, successes, clicks=clicks, budgets=budgets)
    periods, ads = tables["trials"].shape
    observations = Observations(**tables, spend=_table("spend", spend, ads, periods), is_revenue=revenue)
    if (coming := _table("next_spend", next_spend, ads)).shape[1] != ads:
        raise Refusal(f"next_spend must have a column for each of the {ads} ads.", "next_spend")
    return money.fit(observations).model.successes_given_spend(coming).sum(0)


def _tables(trials: ArrayLike, successes: ArrayLike, ads: int = 0, **more: ArrayLike | None) -> dict:
    """Tables by name, which all have the shape of `trials`. Where that is empty, there are so many `ads`."""
    periods, ads = _table("trials", trials, ads).shape
    given = {name: values for name, values in more.items() if values is not None}
    given = {"trials": trials, "successes": successes} | given
    return {name: _table(name, values, ads, periods) for name, values in given.items()}


def _table(name: str, values: ArrayLike, ads: int, periods: int | None = None) -> Floats:
    """Numbers as periods × ads. A flat list is one period. The shape is checked if `periods` is given."""
    array = _numbers(name, values)
    if array.ndim == 1:
        array = array[None, :] if array.size else np.zeros((0, ads))
    if array.ndim != 2:
        raise Refusal(f"{name} must have a row for each period and a column for each ad.", name)
    if periods is not None and array.shape != (periods, ads):
        found = " × ".join(map(str, array.shape))
        raise Refusal(f"{name} is {found} (periods × ads), but trials is {periods} × {ads}.", name)
    return array


def _shaped(name: str, values: ArrayLike, shape: tuple[int, ...], wanted: str = "") -> Floats:
    """Numbers that must have this shape. `wanted` describes it in a refusal."""
    if (array := _numbers(name, values)).shape != shape:
        raise Refusal(f"{name} must be {wanted or f'a list of {shape[0]} numbers'}.", name)
    return array


def _ages(values: ArrayLike, periods: int) -> Floats:
    """Ages that count from the latest period."""
    array = _numbers("ages", values)
    if array.shape != (periods,) or (np.diff(array) >= 0).any():
        raise Refusal(f"ages must have one number for each of the {periods} periods, oldest first.", "ages")
    return array - array[-1:]


def _flags(values: ArrayLike, ads: int) -> Flags:
    array = _numbers("active", values)
    if array.shape != (ads,) or ((array != 0) & (array != 1)).any():
        raise Refusal(f"active must be true or false for each of the {ads} ads.", "active")
    return array == 1


def option(kind: type[Option], word: str) -> Option:
    try:
        return kind(str(word).strip().lower().replace("-", "_"))
    except ValueError:
        name = kind.__name__.lower()
        raise Refusal(f"There is no {name} “{word}”. Choose from {', '.join(kind)}.", name) from None


def _check_choice(choice: Choice) -> None:
    if not choice.active.any():
        raise Refusal("No ad is active, so there is nothing to split the budget between.", "active")
    for value in choice.prior:
        _check_range("prior", value, *PRIOR_RANGE)
    for name, (least, most) in RANGES.items():
        if (value := getattr(choice, name)) is not getattr(Choice, name):
            _check_range(name, value, least, most)


def _check_range(name: str, value: float, least: float, most: float) -> None:
    if not (isinstance(value, Real) and least <= value <= most):
        wanted = f"of at least {least:g}" if most == LARGEST_VALUE else f"from {least:g} to {most:,.0f}"
        raise Refusal(f"The {name.replace('_', ' ')} must be a number {wanted}, not {value}.", name)


def _numbers(name: str, values: ArrayLike) -> Floats:
    try:
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError, OverflowError):
        raise Refusal(f"{name} must hold only numbers, in rows of equal length.", name) from None
    sound = (array >= 0) & (array <= LARGEST_VALUE)
    if name in WITH_GAPS:
        sound |= np.isnan(array)
    if not sound.all():
        place = "".join(f"[{index}]" for index in np.argwhere(~sound)[0])
        value = array[~sound][0]
        fault = "cannot be negative" if value < 0 else f"must be a finite number up to {LARGEST_VALUE:g}"
        raise Refusal(f"{name}{place} is {value:g}, but {fault}.", name)
    return array
