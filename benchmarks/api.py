"""The API's daily requests, a team's download and a backup, through real gunicorn on SQLite."""

import io
import json
from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import partial
from itertools import count

from app.config import read_config
from app.features.campaigns.service import changing
from app.features.teams.service.loading import load_download
from app.store.ads import load_ads
from app.store.backups import back_up
from app.store.campaigns import Kind, find_campaign
from app.store.database import db
from app.store.teams import Team
from benchmarks.inputs import LAST_DAY, SIZES, shop_results
from benchmarks.measure import duration, median_seconds, print_table
from benchmarks.proofs.hosting import AUTHOR, Installation, installation

RESTATED_DAYS = 14


def actions(installed: Installation, ads: int, days: int) -> Iterator[tuple[str, Callable[[], object]]]:
    (campaign_id,), client, serial = installed.add_campaigns(1), installed.client(), count()
    with changing(find_campaign(campaign_id), AUTHOR, Kind.IMPORT) as edit:
        edit.save(shop_results(ads, days))
    address, ids = f"/api/v1/campaigns/{campaign_id}", [ad.id for ad in load_ads(campaign_id)]

    def send(method: str, path: str, body: bytes | None = None) -> bytes:
        status, answer = client.send(method, path, body)
        assert status == 200, answer
        return answer

    def restate(recent: int) -> Callable[[], object]:
        """Two bodies in turn, so that each request changes something."""
        starts = [str(LAST_DAY - timedelta(age)) for age in range(recent)]
        rows = [{"ad": ad, "start": start, "clicks": 40, "conversions": 1} for ad in ids for start in starts]
        bodies = [json.dumps({"results": [row | {"spend": spend} for row in rows]}) for spend in ("30", "31")]
        return lambda: send("POST", f"{address}/results", bodies[next(serial) % 2].encode())

    def load() -> None:
        db.session.add(team := Team(name="Elsewhere"))
        db.session.flush()
        load_download(team, AUTHOR, io.BytesIO(download))

    config, downloading = read_config(installed.environment), f"/teams/{installed.team_id}/download"
    download = send("GET", downloading)
    yield "Back up", lambda: back_up(config.database_url, config.data_folder / f"{next(serial)}.sqlite3")
    yield "Download the team", partial(send, "GET", downloading)
    yield "Load that download", load
    yield "Read the latest plan", partial(send, "GET", f"{address}/plans/latest")
    yield "List 100 results", partial(send, "GET", f"{address}/results")
    yield "Send a day, and get the plan", restate(1)
    yield f"Send {RESTATED_DAYS} days, and get the plan", restate(RESTATED_DAYS)


def timings(ads: int, days: int) -> dict[str, str]:
    with installation("SQLite") as installed, installed.app.app_context():
        return {name: duration(median_seconds(action)) for name, action in actions(installed, ads, days)}


def main() -> None:
    columns = [timings(*size) for size in SIZES]
    header = ["Ads × days", *(f"{ads} × {days}" for ads, days in SIZES)]
    print_table(header, ([name, *(column[name] for column in columns)] for name in columns[0]))


if __name__ == "__main__":
    main()
