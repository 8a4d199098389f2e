"""Times Home, the pacing board, and the pages and routes that look back on a campaign."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from app.features.teams.service.teams import create_key
from app.store.campaigns import find_campaign
from app.store.database import db, transaction, utc_now
from app.store.plans import add_plan, latest_plan, note_applied, packed
from app.store.results import periods_with_results
from app.store.teams import Team, find_user
from benchmarks.inputs import SIZES, shop_results
from benchmarks.installation import EMAIL, TEAM_ID, Installation, installation, print_costs

CAMPAIGNS = 50
PAGES = ("results", "budget", "ads", "settings")
ROUTES = ("pacing", "curve", "creatives")


def getter(site: Installation) -> Callable[[str], Callable[[], object]]:
    with site.app.app_context():
        secret = create_key(
            db.session.get_one(Team, TEAM_ID), find_user(EMAIL), f"Key {utc_now()}", can_write=False
        )
    return lambda path: partial(site.request, "GET", path, headers={"Authorization": f"Bearer {secret}"})


def with_past_plans(site: Installation, campaign_id: int) -> None:
    """The latest plan, as if issued and applied on each day."""
    with site.app.app_context(), transaction():
        campaign = find_campaign(campaign_id)
        plan = latest_plan(campaign).plan
        for period in periods_with_results(campaign)[7:]:
            stored = packed(replace(plan, period=period))
            note_applied(stored, plan.amounts)
            add_plan(campaign, stored)


def actions(site: Installation, ads: int, days: int) -> dict[str, Callable[[], object]]:
    get, results = getter(site), shop_results(ads, days)
    plain, planned = site.add_campaign(results), site.add_campaign(results)
    with_past_plans(site, planned)
    return {
        **{page.capitalize(): get(f"/campaigns/{plain}/{page}") for page in PAGES},
        "Track record": get(f"/campaigns/{planned}/plans"),
        "Report, with applied plans": get(f"/campaigns/{planned}/report"),
        **{f"API: {route}": get(f"/api/v1/campaigns/{plain}/{route}") for route in ROUTES},
    }


def main() -> None:
    with installation() as site:
        print_costs("Page or route", {size: actions(site, *size) for size in SIZES})
    with installation() as site:
        for seed in range(CAMPAIGNS):
            site.add_campaign(shop_results(*SIZES[1], seed))
        get = getter(site)
        overview = {
            "Home": get("/campaigns"),
            "Pacing": get("/pacing"),
            "API: overview": get("/api/v1/overview"),
        }
        print_costs(f"{CAMPAIGNS} campaigns", {SIZES[1]: overview})


if __name__ == "__main__":
    main()
