"""Sends results that can each be told apart, and then compares the database with what was acknowledged."""

import random
import uuid
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import date, timedelta
from itertools import count

import numpy as np

from app.planner.plans import make_plan
from app.records.plans import Plan
from app.records.results import Period
from app.store.campaigns import Campaign, find_campaign
from app.store.database import db
from app.store.plans import plans_of
from app.store.results import load_history, load_results
from benchmarks.proofs.checks import failing
from benchmarks.proofs.hosting import Client, Installation

FIRST_DAY = date(2020, 1, 1)
COLUMNS = ("start", "ad", "impressions", "clicks", "conversions", "spend")
CSV_HEADER = "Day,Ad name,Impressions,Link clicks,Purchases,Amount spent (EUR)"
BOUNDARY = "between-the-parts"

Row = tuple[str, str, int, int, int, float]  # COLUMNS


@dataclass
class Batch:
    campaign_id: int
    rows: list[Row]
    status: int | None = None
    answer: bytes = b""


@dataclass
class Ledger:
    """Safe to share between threads. No two batches may hold the same ad and day."""

    batches: list[Batch] = field(default_factory=list)
    serials: count = field(default_factory=count)

    def send(self, client: Client, campaign_id: int, ads: list[str], days: range, *, as_file: bool) -> Batch:
        """Every other batch has an Idempotency-Key, so that both ways of committing are tried."""
        batch = Batch(campaign_id, [self._row(ad, day) for ad in ads for day in days])
        self.batches.append(batch)
        headers = {"Idempotency_Key": uuid.uuid4().hex} if len(self.batches) % 2 else {}
        address = f"/api/v1/campaigns/{campaign_id}"
        if as_file:
            headers["Content_Type"] = f"multipart/form-data; boundary={BOUNDARY}"
            batch.status, batch.answer = client.send(
                "POST", f"{address}/imports", _form(batch.rows), **headers
            )
        else:
            body = {"results": [dict(zip(COLUMNS, row, strict=True)) for row in batch.rows]}
            batch.status, batch.answer = client.send("POST", f"{address}/results", body, **headers)
        return batch

    def _row(self, ad: str, day: int) -> Row:
        serial = next(self.serials)
        rng = random.Random(serial)  # or ads with nearly the same figures would be taken for one, renamed
        figures = (3000 + serial, rng.randrange(40, 120), serial % 4, rng.randrange(2000, 6000) / 100)
        return (str(FIRST_DAY + timedelta(day)), ad, *figures)

    @property
    def statuses(self) -> Counter[int | None]:
        return Counter(batch.status for batch in self.batches)

    @property
    def acknowledged_results(self) -> int:
        return sum(len(batch.rows) for batch in self.batches if batch.status == 200)

    def audit(self, installed: Installation) -> list[str]:
        """What is wrong with the database."""
        by_campaign = defaultdict(list)
        for batch in self.batches:
            by_campaign[batch.campaign_id].append(batch)
        with installed.app.app_context():
            faults = [_audit(find_campaign(its_id), batches) for its_id, batches in by_campaign.items()]
            faults.append(
                failing(some_were_acknowledged=self.acknowledged_results, database_intact=_is_intact())
            )
        return sorted({fault for found in faults for fault in found})


def _form(rows: list[Row]) -> bytes:
    table = "\n".join([CSV_HEADER, *(",".join(map(str, row)) for row in rows)])
    part = 'Content-Disposition: form-data; name="file"; filename="meta.csv"'
    return f"--{BOUNDARY}\r\n{part}\r\n\r\n{table}\r\n--{BOUNDARY}--\r\n".encode()


def _audit(campaign: Campaign, batches: list[Batch]) -> list[str]:
    history, table = load_history(campaign), load_results(campaign)
    stored = {
        (str(table.periods[period].start), table.ads[ad].name, *values[:4])
        for period, ad, values in zip(table.period_index, table.ad_index, table.values.tolist(), strict=True)
    }
    whole = [batch for batch in batches if stored.issuperset(batch.rows)]
    latest, *earlier = plans_of(campaign, limit=2)
    previous = earlier[0].plan if earlier else None
    remade = make_plan(history, campaign.settings, previous, Period.of_days(campaign.today()))
    return failing(
        all_acknowledged_are_stored=all(stored.issuperset(b.rows) for b in batches if b.status == 200),
        none_is_half_stored=len(table) == sum(len(batch.rows) for batch in whole),
        no_ad_is_left_over={ad.name for ad in table.ads} == {row[1] for row in stored},
        each_is_stored_once=campaign.version == 1 + len(whole),
        latest_plan_reflects_all=latest.issued_in == campaign.version and _are_alike(latest.plan, remade),
    )


def _are_alike(one: Plan, other: Plan) -> bool:
    """Rows come from the database in another order, so sums may differ in their last digits."""
    if (one.period, [row.key for row in one.rows]) != (other.period, [row.key for row in other.rows]):
        return False
    numbers = [
        [(float(row.amount), row.rate.estimate if row.rate else 0) for row in p.rows] for p in (one, other)
    ]
    return bool(np.allclose(*numbers, rtol=1e-6, atol=0))


def _is_intact() -> bool:
    connection = db.session.connection()
    if connection.dialect.name == "sqlite":
        is_sound = connection.exec_driver_sql("PRAGMA integrity_check").scalar() == "ok"
        return is_sound and not connection.exec_driver_sql("PRAGMA foreign_key_check").first()
    connection.exec_driver_sql("CREATE EXTENSION amcheck")
    indexes = "pg_class WHERE relkind = 'i' AND relnamespace = 'public'::regnamespace"
    return bool(
        connection.exec_driver_sql(f"SELECT bt_index_check(oid, true) FROM {indexes}").all()
    )  # or raises
