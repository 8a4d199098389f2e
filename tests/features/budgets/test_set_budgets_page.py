"""The budgets that are typed on the Budget page."""

from decimal import Decimal

from app.features.budgets.service import TypedBudget, budgets_of, set_budgets
from app.features.campaigns import service as campaigns
from app.store.campaigns import queue_for
from app.store.results import load_places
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
