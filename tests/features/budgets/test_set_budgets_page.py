"""The budgets that are typed on the Budget page."""

from decimal import Decimal

from app.features.budgets.service import TypedBudget, budgets_of, mark_applied, set_budgets
from app.features.campaigns import service as campaigns
from app.store.campaigns import queue_for
from app.store.plans import latest_plan
from app.store.results import load_places
from app.wording import words
from tests.campaigns import AUTHOR, day
from tests.features.outcomes.test_outcomes import ad_lines, started
from tests.pages import fields, marked


def test_a_stale_page_replaces_a_changed_budget_only_at_the_second_try(editor, team):
    campaign = started(team, ad_lines(range(14)))
    page = f"/campaigns/{campaign.id}/budget"
    opened = fields(editor.get(page))
    first, second, _ = (name for name in opened if name.startswith("amount-"))

    def save(form):
        return editor.post(f"{page}/set", data={name: text for name, text in form.items() if "-" in name})

    def amounts():
        return [each.holder.amount for each in budgets_of(load_places(campaign), campaign.settings)]

    before = amounts()
    assert save(opened | {first: "111"}).status_code == save(opened | {second: "222"}).status_code == 302
    refused = save(opened | {first: "333"})
    assert (refused.status_code, fields(refused)[first], marked(refused)) == (409, "333", {first})
    assert "The stored amount is now 111" in refused.text and amounts() == [111, 222, before[2]]
    assert save(fields(refused)).status_code == 302 and amounts() == [333, 222, before[2]]


def test_a_budget_that_is_changed_while_the_page_waits_for_its_turn_is_not_replaced(
    editor, team, monkeypatch
):
    campaign = started(team, ad_lines(range(14)))
    page = f"/campaigns/{campaign.id}/budget"
    opened = {name: text for name, text in fields(editor.get(page)).items() if "-" in name}
    box = next(name for name in opened if name.startswith("amount-"))

    def queue_behind_another(waiting):
        monkeypatch.setattr(campaigns, "queue_for", queue_for)
        set_budgets(waiting, "another", [TypedBudget(int(box.removeprefix("amount-")), Decimal(111))])
        queue_for(waiting)

    monkeypatch.setattr(campaigns, "queue_for", queue_behind_another)
    refused = editor.post(f"{page}/set", data=opened | {box: "333"})
    assert refused.status_code == 409 and "The stored amount is now 111" in refused.text


def test_a_cap_that_is_set_after_the_days_edits_says_what_it_counts_from(team):
    ads = {"A": 20, "B": 8, "C": 2}
    lines = (f"{day(at).start},{ad},100,100,{won}" for at in range(14) for ad, won in ads.items())
    campaign = started(team, "\n".join(["Date,Campaign,Daily budget,Spend,Conversions", *lines]), budget=300)
    mark_applied(campaign, AUTHOR, latest_plan(campaign))
    campaigns.update_campaign(campaign, AUTHOR, {"max_change": 0.2})
    worst = latest_plan(campaign).plan.rows[2]
    assert worst.now < worst.amount == 80
    assert words(worst.reason).endswith("That counts from the €100 that it had before this period’s change.")
