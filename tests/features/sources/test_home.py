"""Home leads from a source's or a platform's trouble to the page that mends it."""

import re
from datetime import timedelta
from html import unescape

from app.features.overview.service import compose
from app.store.sources import find_auto_apply
from tests.features.sources.connected import lock, sync
from tests.features.sources.mornings import end_the_day, run_the_schedule
from tests.pages import fields


def link(client, text):
    found = re.search(rf'href="([^"]+)">{text}<', client.get("/campaigns").text)
    return found and unescape(found[1])


def test_fix_the_source_opens_its_cause_and_goes_once_it_syncs_again(shop, owner, connect, world):
    source, token = sync(connect()), world.token
    assert link(owner, "Fix the source") is None
    world.token = "revoked"
    sync(source)
    assert "Connect again" in owner.get(link(owner, "Fix the source")).text
    world.token = token
    owner.post(f"/campaigns/{shop.id}/sources/sync")
    assert link(owner, "Fix the source") is None


def test_finish_applying_leads_to_the_rest_and_goes_once_that_is_set(shop, owner, connect, world):
    def approve():
        address = f"/campaigns/{shop.id}/apply"
        page = owner.get(address)
        ticked = map(unescape, re.findall(r'name="changes" value="([^"]+)"', page.text))
        owner.post(address, data=fields(page) | {"changes": list(ticked)})

    sync(connect(can_apply=True))
    lock(shop, reviews=130, winter=90, carousel=80)
    world.on("write", "refused", skip=1)
    approve()
    stopped = owner.get(link(owner, "See the budgets"), follow_redirects=True).text
    assert "Winter sale" in stopped and world.amounts["Reviews"] == 100
    approve()
    assert world.amounts == {"Reviews": 130, "Winter sale": 90, "Carousel": 80}
    assert link(owner, "See the budgets") is None


def told_on_home_and_in_the_digest(text, client, campaign):
    return [text in each for each in (unescape(client.get("/campaigns").text), compose([campaign])[1])]


def test_both_tell_for_a_day_what_was_changed_automatically(start, shop, owner, world, clock):
    sync(start(9, 5, 2, bounds=("0.2", 300)))
    changed = sum(amount != 100 for amount in world.amounts.values())
    text = f"{changed} budgets changed automatically in the last day."
    assert told_on_home_and_in_the_digest(text, owner, shop) == [True, True]
    assert "All is in order" not in compose([shop])[1]
    clock.shift(timedelta(hours=25))
    assert "automatically" not in compose([shop])[1]


def test_both_tell_of_a_put_back_and_why_the_plan_then_waits(overspending, shop, owner, world, clock):
    source = sync(overspending(5000, protects=True, bounds=("0.2", 300)))
    for _ in range(17):
        end_the_day(world, clock)
    run_the_schedule()
    assert "3 budgets put back automatically" in compose([shop])[1]
    end_the_day(world, clock)
    sync(source)
    text = f"Not applied by itself: {find_auto_apply(shop).held_back}"
    assert told_on_home_and_in_the_digest(text, owner, shop) == [True, True]
