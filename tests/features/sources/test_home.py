"""Home leads from a source's or a platform's trouble to the page that mends it."""

import re
from html import unescape

from tests.features.sources.connected import lock, sync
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
