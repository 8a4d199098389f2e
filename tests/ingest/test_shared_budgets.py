"""The platform campaigns that share a budget have one payer."""

from dataclasses import replace
from decimal import Decimal

from app.records.ads import Ad, Budget, BudgetHolder, BudgetKind, Delivery, Level, payers_of


def sharing(name, budget_name, last_day, amount, delivery=Delivery.ACTIVE, account="UK"):
    place, budgets = Ad(name, campaign=name, account=account), (Budget(1, last_day, Decimal(amount)),)
    return BudgetHolder(Level.CAMPAIGN, place, BudgetKind.SHARED, delivery, budgets, budget_name=budget_name)


def test_a_shared_budget_counts_once_at_its_latest_amount_and_runs_while_any_campaign_does():
    holders = [sharing("Drains", "Core", 3, 400), sharing("Heaters", "core", 5, 500, Delivery.PAUSED)]
    one, other = payers_of([each.place for each in holders], holders)
    assert one is other
    assert (one.place.name, one.amount, one.delivery) == ("core", 500, Delivery.ACTIVE)


def test_other_accounts_and_unnamed_or_own_budgets_stay_apart():
    holders = [
        sharing("Drains", "Core", 3, 400),
        sharing("Drains", "Core", 3, 400, account="DE"),
        sharing("Heaters", "", 3, 400),
        replace(sharing("Boilers", "Core", 3, 400), kind=BudgetKind.DAILY),
    ]
    payers = payers_of([each.place for each in holders], holders)
    assert (len(set(payers)), payers[2:]) == (4, holders[2:])
