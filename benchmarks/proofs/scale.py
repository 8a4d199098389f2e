"""The daily pages on a database full of other teams' campaigns, side by side with an empty one."""

import io
from collections.abc import Iterator
from functools import partial
from itertools import count
from statistics import median

import click
import numpy as np
from sqlalchemy import func, select

from app.features.campaigns.service import changing
from app.features.teams.service.download import write_download
from app.features.teams.service.loading import load_download
from app.store.ads import load_ads
from app.store.campaigns import Kind, find_campaign
from app.store.database import db
from app.store.results import CURRENT
from app.store.teams import Team
from benchmarks.inputs import LAST_DAY, shop_results
from benchmarks.measure import duration, seconds
from benchmarks.proofs.checks import Row, database_option, failing, report
from benchmarks.proofs.hosting import AUTHOR, Installation, installation

ADS, DAYS = 50, 100  # in every campaign
MOST_SLOWDOWN = 0.2
WARM_UPS = 6
PAGES = {
    "Home": "/campaigns",
    "Results grid": "/campaigns/{}/results",
    "Plan": "/campaigns/{}",
    "Trends": "/campaigns/{}/results/trends",
}
SAVING = "Saving a result (API)"


class Visitor:
    """Has one campaign, and times requests about it."""

    def __init__(self, installed: Installation) -> None:
        self.client, (self.campaign_id,), self.clicks = (
            installed.client(),
            installed.add_campaigns(1),
            count(),
        )
        with installed.app.app_context():
            campaign = find_campaign(self.campaign_id)
            with changing(campaign, AUTHOR, Kind.IMPORT) as edit:
                edit.save(shop_results(ADS, DAYS), reported=np.ones(ADS * DAYS, bool))
            self.ad_id = load_ads(campaign.id)[0].id

    def visit(self, name: str) -> None:
        if name == SAVING:
            address = f"/api/v1/campaigns/{self.campaign_id}/results/periods/{LAST_DAY}"
            status, _ = self.client.send(
                "PUT", address, {"results": [{"ad": self.ad_id, "clicks": next(self.clicks)}]}
            )
        else:
            status, _ = self.client.send("GET", PAGES[name].format(self.campaign_id))
        if status != 200:
            raise SystemExit(f"{name} answered {status}.")


def fill(installed: Installation, campaigns: int) -> int:
    """Gives copies of the one campaign to other teams. Returns how many results are then stored."""
    with installed.app.app_context():
        download = b"".join(write_download(installed.team_id))
        for number in range(campaigns - 1):
            db.session.add(team := Team(name=f"Team {number}"))
            db.session.flush()
            load_download(team, AUTHOR, io.BytesIO(download))
        return db.session.scalar(select(func.count()).select_from(CURRENT.figures))


def prove(database: str, campaigns: int, visits: int) -> Iterator[Row]:
    with installation(database) as empty, installation(database) as full:
        visitors = Visitor(empty), Visitor(full)
        stored = fill(full, campaigns)
        for name in (*PAGES, SAVING):
            # In turn, so that whatever else the machine does falls on both alike.
            times = [
                [seconds(partial(each.visit, name)) for each in visitors] for _ in range(WARM_UPS + visits)
            ]
            before, after = map(median, zip(*times[WARM_UPS:], strict=True))
            cells = (
                database,
                f"{stored:,}",
                name,
                duration(before),
                duration(after),
                f"{after / before - 1:+.0%}",
            )
            yield cells, failing(within_a_fifth=after <= before * (1 + MOST_SLOWDOWN))


@click.command(help=__doc__)
@database_option
@click.option("--campaigns", default=1000, show_default=True, help=f"Each has {ADS * DAYS:,} results.")
@click.option("--visits", default=50, show_default=True, help="To each page.")
def main(databases: tuple[str, ...], campaigns: int, visits: int) -> None:
    rows = (row for database in databases for row in prove(database, campaigns, visits))
    report(("Database", "Results stored", "Page", "Empty", "Full", "Change"), rows)


if __name__ == "__main__":
    main()
