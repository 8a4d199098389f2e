"""A stored campaign's results against its total budget."""

from dataclasses import replace
from decimal import Decimal

from app.analysis.spending import Account, BudgetCurve, account_of, budget_curve
from app.campaigns.planning import fitted_campaign
from app.planner.explaining.targets import target_rate
from app.records.errors import Refusal
from app.records.settings import Cadence, Settings
from app.store.campaigns import Campaign
from app.store.plans import latest_plan
from app.store.results import load_history

DAYS_IN_MONTH = 365.25 / 12
MOST_MORE = 100  # times the present budget


def curve_of(
    campaign: Campaign,
    *,
    more: Decimal | None = None,
    target: Decimal | None = None,
    per_month: bool = False,
    adjusted: bool = False,
) -> BudgetCurve | None:
    """None without results and a plan for money. By default, for a quarter more and its own target."""
    settings, account = campaign.settings, _account(campaign)
    if account is None:
        return None
    if adjusted:
        account = replace(account, model=account.model.adjusted())
    periods = _periods_in_month(settings) if per_month else 1
    present = periods * float(account.amounts.sum())
    step = float(f"{present / 4:.1g}") if more is None else float(more)
    if not 0 < step <= MOST_MORE * present:
        raise Refusal(
            f"The extra budget must be above zero, and at most {MOST_MORE} times the present one.", "more"
        )
    if target is not None and not 1e-9 < target < 1e15:
        raise Refusal("The target must be more than zero, and at most 15 digits long.", "target")
    return budget_curve(
        account, step, target_rate(replace(settings, target=target or settings.target)), periods
    )


def _periods_in_month(settings: Settings) -> float:
    if settings.cadence is Cadence.NUMBER:
        raise Refusal("Numbered periods have no months.", "per")
    return DAYS_IN_MONTH / (7 if settings.cadence is Cadence.WEEK else 1)


def _account(campaign: Campaign) -> Account | None:
    if not campaign.settings.goal.is_money:
        return None
    observed, fitted = fitted_campaign(campaign, load_history(campaign), campaign.settings)
    return (
        account_of(fitted.for_money.model, observed, latest_plan(campaign).plan) if fitted.for_money else None
    )
