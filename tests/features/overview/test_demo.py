from app.exports import offered
from app.features.overview import demo
from app.features.overview.demo import create_demo
from app.records.ads import Level
from app.records.plans import Basis
from app.store.plans import all_plans, latest_plan
from app.wording import words


def test_the_demo_is_an_account_with_budgets_that_has_followed_some_plans(team):
    campaign = create_demo(team.id)
    stored = latest_plan(campaign)
    rows = {row.name: row for row in stored.plan.rows}
    assert {row.level for row in rows.values()} == {Level.GROUP, Level.CAMPAIGN}
    assert {row.basis for row in rows.values()} == {Basis.BUDGET}
    reasons = [
        row.reason for each in all_plans(campaign) for row in each.plan.rows if row.name == "Brand search"
    ]
    assert any("spends only" in words(reason) for reason in reasons)
    assert stored.plan.changes and not stored.applied_at and not stored.plan.has_tracking_alert
    assert stored.period.start == campaign.today() and not campaign.is_archived
    assert sum(bool(each.applied_at) for each in all_plans(campaign)) >= 3
    assert {"meta", "google"} <= {each.kind for each in offered(stored.plan)}


def test_an_account_that_follows_its_plans_soon_has_many_days_without_a_change(team, monkeypatch):
    for name, value in {"APPLIED_EVERY": 1, "DAYS_WITH_PLANS": 28, "DEMAND_KEPT": 1}.items():
        monkeypatch.setattr(demo, name, value)
    changes = [bool(stored.plan.changes) for stored in all_plans(create_demo(team.id)) if stored.plan.rows]
    assert changes[0] and sum(changes[-14:]) <= 7
