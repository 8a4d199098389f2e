"""Times each page, from request to compressed response, with its queries and its memory."""

import json
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from itertools import count

from app.records.results import Results
from app.store.ads import load_ads
from app.store.campaigns import find_campaign
from app.store.plans import latest_plan
from benchmarks.inputs import LAST_DAY, SIZES, shop_results
from benchmarks.installation import Installation, installation, print_costs

PAGES = {
    "Plan": "",
    "Past plan": "/plans/{plan}",
    "Results grid": f"/results?start={LAST_DAY}",
    "Results": "/results",
    "Trends": "/results/trends",
    "Changes": "/results/changes",
    "List of plans": "/plans",
    "Budget": "/budget",
    "Ads": "/ads",
    "One ad": "/ads/{ad}",
    "Verdict": "/verdict",
    "Report": "/report",
    "Settings": "/settings",
    "Download a plan, CSV": "/download/plan/{plan}/csv",
    "Download a plan, XLSX": "/download/plan/{plan}/xlsx",
    "Download all results": "/download/results",
}


def actions(site: Installation, results: Results) -> dict[str, Callable[[], object]]:
    campaign_id = site.add_campaign(results)
    running = results.ad_index[results.period_index == len(results.periods) - 1].tolist()
    ads = len(running)
    with site.app.app_context():
        stored, plan_id = load_ads(campaign_id), latest_plan(find_campaign(campaign_id)).id
    ad_ids = [stored[at].id for at in running]
    url, new_day = f"/campaigns/{campaign_id}", LAST_DAY + timedelta(1)
    cents, seen = count(), []

    def submit() -> None:
        """A new day for every ad. Each repeat corrects its spend, so that the campaign does not grow."""
        values = {"impressions": 3000, "clicks": 40, "conversions": 1, "spend": (3000 + next(cents)) / 100}
        cells = [(ad, metric, value) for ad in ad_ids for metric, value in values.items()]
        form = {f"{metric}-{ad}": value for ad, metric, value in cells}
        shown = json.dumps([str(new_day), seen])
        site.request("POST", f"{url}/results", 302, data=form | {"start": new_day, "seen": shown})
        seen[:] = cells

    pages = {name: url + path.format(plan=plan_id, ad=ad_ids[0]) for name, path in PAGES.items()}
    return {
        "Home": partial(site.request, "GET", "/campaigns"),
        **{name: partial(site.request, "GET", path) for name, path in pages.items()},
        "Preview another budget": partial(site.request, "POST", url, data={"budget": 40 * ads}),
        "Submit a day": submit,
    }


def main() -> None:
    with installation() as site:
        print_costs("Page", {size: actions(site, shop_results(*size)) for size in SIZES})


if __name__ == "__main__":
    main()
