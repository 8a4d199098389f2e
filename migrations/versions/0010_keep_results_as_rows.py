"""Keep results as rows again, with own outcomes, each figure's source, and views for other programs."""

import zlib

import numpy as np
import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

METRICS = ("impressions", "clicks", "conversions", "spend", "revenue")
ROW_BYTES = 60


def upgrade() -> None:
    _of_campaign(
        "outcomes",
        ["number"],
        *(sa.Column(name, sa.Text, nullable=False) for name in ("key", "name")),
        sa.Column("is_money", sa.Boolean, nullable=False),
        sa.UniqueConstraint("campaign_id", "key", name="uq_outcomes_campaign_id_key"),
    )
    _of_campaign(
        "aliases",
        ["number"],
        *_integers("ad_id"),
        sa.Column("former", sa.Text, nullable=False),
        sa.Column("is_added", sa.Boolean, nullable=False),
        sa.ForeignKeyConstraint(["ad_id"], ["ads.id"], "fk_aliases_ad_id", ondelete="CASCADE"),
    )
    op.create_index("ix_aliases_ad_id", "aliases", ["ad_id"])
    _of_campaign("result_cache", [], sa.Column("packed", sa.LargeBinary, nullable=False))
    for blocks, prefix, more in (("result_blocks", "", []), ("earlier_blocks", "earlier_", ["replaced_in"])):
        _create_figures(prefix, ["ad_id", *more, "first_day"])
        _unpack(blocks, f"{prefix}figures", more)
        op.drop_table(blocks)
    _create_views()


def _integers(*names: str, default: str | None = None) -> list[sa.Column]:
    return [
        sa.Column(name, sa.Integer, nullable=False, autoincrement=False, server_default=default)
        for name in names
    ]


def _of_campaign(table: str, key: list[str], *rest: sa.schema.SchemaItem) -> None:
    op.create_table(
        table,
        *_integers("campaign_id", *key),
        *rest,
        sa.PrimaryKeyConstraint("campaign_id", *key, name=f"pk_{table}"),
        sa.ForeignKeyConstraint(
            ["campaign_id"], ["campaigns.id"], f"fk_{table}_campaign_id", ondelete="CASCADE"
        ),
    )


def _create_figures(prefix: str, key: list[str]) -> None:
    figures, own = f"{prefix}figures", f"{prefix}outcome_figures"
    checks = {
        "order": "first_day <= last_day",
        "not_negative": " AND ".join(f"{each} >= 0" for each in METRICS),
    }
    op.create_table(
        figures,
        *_integers(*key, "last_day"),
        sa.Column("dated", sa.Boolean, nullable=False),
        *_integers("written_in"),
        *(sa.Column(metric, sa.BigInteger) for metric in METRICS),
        *_integers(*(f"{metric}_source_id" for metric in METRICS), default="0"),
        sa.PrimaryKeyConstraint(*key, name=f"pk_{figures}"),
        sa.ForeignKeyConstraint(["ad_id"], ["ads.id"], f"fk_{figures}_ad_id", ondelete="CASCADE"),
        *(sa.CheckConstraint(rule, name=op.f(f"ck_{figures}_{name}")) for name, rule in checks.items()),
        sqlite_with_rowid=False,
    )
    op.create_table(
        own,
        *_integers("campaign_id", *key, "outcome"),
        sa.Column("value", sa.BigInteger, nullable=False),
        *_integers("source_id", default="0"),
        sa.PrimaryKeyConstraint(*key, "outcome", name=f"pk_{own}"),
        sa.ForeignKeyConstraint(
            key, [f"{figures}.{name}" for name in key], f"fk_{own}_result", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["campaign_id", "outcome"],
            ["outcomes.campaign_id", "outcomes.number"],
            f"fk_{own}_campaign_id_outcome",
            ondelete="CASCADE",
        ),
        sqlite_with_rowid=False,
    )
    op.create_index(f"ix_{own}_campaign_id_outcome", own, ["campaign_id", "outcome"])


def _unpack(blocks: str, table: str, more: list[str]) -> None:
    """A block holds each result's ad, writer and metrics, column after column, with -1 for NULL.

    What a change replaced may be of an ad that has since been removed. No undo would bring that back.
    """
    connection = op.get_bind()
    shared = [*more, "first_day", "last_day", "dated"]
    columns = [*shared, "ad_id", "written_in", *METRICS]
    marks = ", ".join(["?" if connection.dialect.name == "sqlite" else "%s"] * len(columns))
    insert = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({marks})"
    of_campaign = sa.text(f"SELECT {', '.join(shared)}, packed FROM {blocks} WHERE campaign_id = :id")
    grow = sa.text("UPDATE campaigns SET stored_bytes = stored_bytes + :growth WHERE id = :id")
    for campaign_id in connection.scalars(sa.text(f"SELECT DISTINCT campaign_id FROM {blocks}")).all():
        which, growth = {"id": campaign_id}, 0
        ads = set(connection.scalars(sa.text("SELECT id FROM ads WHERE campaign_id = :id"), which))
        for *days, packed in connection.execute(of_campaign, which).all():
            stored = np.frombuffer(zlib.decompress(packed), "<i8").reshape(2 + len(METRICS), -1).T
            rows = [(*days, *row) for row in np.where(stored == -1, None, stored).tolist() if row[0] in ads]
            if rows:
                connection.exec_driver_sql(insert, rows)
            growth += ROW_BYTES * len(rows) - len(packed)
        connection.execute(grow, which | {"growth": growth})


def _create_views() -> None:
    if op.get_bind().dialect.name == "sqlite":
        day, currency = "date({} + 1721424.5)", "json_extract(campaigns.settings, '$.currency')"
        figure = "{} / 1000000.0"
    else:
        day, currency = "DATE '0001-01-01' + ({} - 1)", "CAST(campaigns.settings AS json) ->> 'currency'"
        figure = "CAST({} * 0.000001 AS numeric(20, 6))"
    about = f"""
        campaigns.team_id, ads.campaign_id, campaigns.name AS campaign, {currency} AS currency,
        ads.id AS ad_id, ads.name AS ad, ads.channel, ads.account, ads.platform_campaign, ads.group_name,
        CASE WHEN dated THEN {day.format("figures.first_day")} END AS first_day,
        CASE WHEN dated THEN {day.format("last_day")} END AS last_day,
        CASE WHEN NOT dated THEN figures.first_day END AS period_number"""
    joined = "figures JOIN ads ON ads.id = figures.ad_id JOIN campaigns ON campaigns.id = ads.campaign_id"
    metrics = ", ".join(f"{figure.format(metric)} AS {metric}" for metric in METRICS)
    sources = ", ".join(f"nullif({metric}_source_id, 0) AS {metric}_source_id" for metric in METRICS)
    op.execute(f"CREATE VIEW results AS SELECT {about}, {metrics}, {sources} FROM {joined}")
    op.execute(
        f"""CREATE VIEW outcome_results AS SELECT {about}, outcomes.key AS outcome, outcomes.is_money,
        {figure.format("own.value")} AS value, nullif(own.source_id, 0) AS source_id FROM {joined}
        JOIN outcome_figures AS own ON own.ad_id = figures.ad_id AND own.first_day = figures.first_day
        JOIN outcomes ON outcomes.campaign_id = own.campaign_id AND outcomes.number = own.outcome"""
    )
