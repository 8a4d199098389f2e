"""Keep ad accounts, holders and budgets as rows, and enter what was applied among the budgets."""

import json
import zlib
from collections import defaultdict
from decimal import Decimal

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

ACCOUNT_TEXTS = ("channel", "account_id", "name", "currency", "time_zone")
HOLDER_TEXTS = ("row_key", "unit", "budget_id", "budget_name")
HOLDER_DOCUMENTS = {"place": {"name": ""}, "lost_shares": [], "bidding": None, "minimum": None}


def upgrade() -> None:
    tables = _create_tables()
    op.add_column("plans", sa.Column("changed_from", sa.Text, nullable=False, server_default="{}"))
    connection = op.get_bind()
    old = sa.text(
        "SELECT id, settings, accounts, holders FROM campaigns "
        "LEFT JOIN accounts_and_holders ON campaign_id = id WHERE id = :id"
    )
    for campaign_id in connection.scalars(sa.text("SELECT id FROM campaigns")).all():
        _, settings, accounts, holders = connection.execute(old, {"id": campaign_id}).one()
        holders = json.loads(holders or "[]")
        _enter_applied_plans(campaign_id, json.loads(settings)["currency"], holders)
        _insert(tables, campaign_id, json.loads(accounts or "[]"), holders)
    op.drop_table("accounts_and_holders")


def _create_tables() -> tuple[sa.Table, ...]:
    amount = sa.Numeric(20, 6, asdecimal=False)
    accounts = op.create_table(
        "ad_accounts",
        *_owned("ad_accounts", "campaign_id", "campaigns"),
        sa.Column("position", sa.Integer, nullable=False, autoincrement=False),
        *(sa.Column(name, sa.Text, nullable=False) for name in (*ACCOUNT_TEXTS, "rate")),
        sa.PrimaryKeyConstraint("campaign_id", "position", name="pk_ad_accounts"),
    )
    holders = op.create_table(
        "budget_holders",
        sa.Column("id", sa.Integer, nullable=False),
        *_owned("budget_holders", "campaign_id", "campaigns"),
        *(sa.Column(name, sa.String(16), nullable=False) for name in ("level", "kind", "delivery")),
        *(sa.Column(name, sa.Text, nullable=False) for name in (*HOLDER_TEXTS, *HOLDER_DOCUMENTS)),
        sa.Column("ends_on", sa.Integer),
        sa.Column("resumed_on", sa.Integer),
        sa.PrimaryKeyConstraint("id", name="pk_budget_holders"),
    )
    op.create_index("ix_budget_holders_campaign_id", "budget_holders", ["campaign_id"])
    checks = {
        "order": "first_day <= last_day",
        "amount": "amount >= 0 AND (amount_before IS NULL OR amount_before >= 0)",
        "origin": "origin IN ('file', 'platform', 'typed', 'ticked', 'written')",
        "step": "amount_before IS NULL OR planned_for IS NOT NULL",
    }
    budgets = op.create_table(
        "budgets",
        *_owned("budgets", "holder_id", "budget_holders"),
        sa.Column("first_day", sa.Integer, nullable=False, autoincrement=False),
        sa.Column("last_day", sa.Integer, nullable=False),
        sa.Column("amount", amount, nullable=False),
        sa.Column("origin", sa.Text, nullable=False),
        sa.Column("planned_for", sa.Integer),
        sa.Column("amount_before", amount),
        sa.PrimaryKeyConstraint("holder_id", "first_day", name="pk_budgets"),
        *(sa.CheckConstraint(rule, name=op.f(f"ck_budgets_{name}")) for name, rule in checks.items()),
    )
    return accounts, holders, budgets


def _owned(table: str, column: str, owner: str) -> list:
    return [
        sa.Column(column, sa.Integer, nullable=False, autoincrement=False),
        sa.ForeignKeyConstraint([column], [f"{owner}.id"], f"fk_{table}_{column}", ondelete="CASCADE"),
    ]


def _enter_applied_plans(campaign_id: int, currency: str, holders: list[dict]) -> None:
    """Each period's last applied plan becomes entries of its rows. The last plan learns what it changes."""
    connection = op.get_bind()
    wanted = sa.text(
        "SELECT id FROM plans WHERE campaign_id = :id AND (applied_at IS NOT NULL "
        "OR id = (SELECT max(id) FROM plans WHERE campaign_id = :id)) ORDER BY id"
    )
    one = sa.text("SELECT document, applied_amounts FROM plans WHERE id = :id")
    note = sa.text("UPDATE plans SET changed_from = :changes WHERE id = :id")
    by_place = {_place_key(holder): holder for holder in holders if holder.get("budgets")}
    noted = defaultdict(dict)
    for plan_id in connection.scalars(wanted, {"id": campaign_id}).all():
        document, applied = connection.execute(one, {"id": plan_id}).one()
        plan, applied = json.loads(zlib.decompress(document)), json.loads(applied)
        changes = {
            row["key"]: row["now"]
            for row in plan["rows"]
            if Decimal(row["amount"]) != Decimal(row["now"]) and not row.get("holds")
        }
        connection.execute(note, {"id": plan_id, "changes": json.dumps(changes)})
        cost = plan["settings"]["goal"].partition("_per_")[2]
        if cost == "spend" and plan["settings"]["currency"] != currency:
            continue
        day, days = plan["period"]["first"], plan["period"]["last"] - plan["period"]["first"] + 1
        for row in plan["rows"]:
            if row["key"] not in applied or not (row.get("active", True) or Decimal(row["now"])):
                continue
            before = None if row.get("basis", "used") == "used" else float(row["now"]) / days
            step = {"first": day, "last": day, "origin": "ticked", "planned_for": day}
            step |= {"amount": float(applied[row["key"]]) / days, "before": before}
            noted[row.get("level", "ad"), row["key"], "" if cost == "spend" else f"{cost}s"][day] = step
            is_holder = cost == "spend" and row.get("holder") and row["holder"]["level"] == row["level"]
            if is_holder and (holder := by_place.get(_place_key(row["holder"]))):
                _lay_over_last_reading(holder, step, float((row.get("account") or {}).get("rate") or 1))
    holders += [
        {"level": level, "row_key": key, "unit": unit, "budgets": [steps[day] for day in sorted(steps)]}
        for (level, key, unit), steps in noted.items()
    ]


def _place_key(holder: dict) -> str:
    return json.dumps([holder["level"], holder["place"]], sort_keys=True)


def _lay_over_last_reading(holder: dict, step: dict, rate: float) -> None:
    """A budget that was last read on the morning of a plan's day is older than what was then applied."""
    last = holder["budgets"][-1]
    if last["last"] == step["first"] and holder.get("kind") != "lifetime":
        earlier = [last | {"last": last["last"] - 1}] if last["first"] < last["last"] else []
        amounts = {name: step[name] and step[name] / rate for name in ("amount", "before")}
        holder["budgets"][-1:] = [*earlier, step | amounts]


def _insert(
    tables: tuple[sa.Table, ...], campaign_id: int, accounts: list[dict], holders: list[dict]
) -> None:
    connection, (account_table, holder_table, budget_table) = op.get_bind(), tables
    for position, account in enumerate(accounts):
        values = {name: account.get(name, "") for name in ACCOUNT_TEXTS}
        values |= {"campaign_id": campaign_id, "position": position, "rate": json.dumps(account.get("rate"))}
        connection.execute(account_table.insert(), values)
    for holder in holders:
        values = {name: holder.get(name, "") for name in HOLDER_TEXTS}
        values |= {name: json.dumps(holder.get(name, blank)) for name, blank in HOLDER_DOCUMENTS.items()}
        values |= {name: holder.get(name, "unknown").upper() for name in ("level", "kind", "delivery")}
        values |= {"campaign_id": campaign_id, "ends_on": holder.get("ends_on")}
        holder_id = connection.scalar(holder_table.insert().returning(holder_table.c.id), values)
        rows = [
            {
                "holder_id": holder_id,
                "first_day": budget["first"],
                "last_day": budget["last"],
                "amount": float(budget["amount"]),
                "origin": budget.get("origin", "file"),
                "planned_for": budget.get("planned_for"),
                "amount_before": budget.get("before"),
            }
            for budget in holder.get("budgets", ())
        ]
        if rows:
            connection.execute(budget_table.insert(), rows)
