"""Plans as CSV and as an Excel workbook: one plan, all of a campaign's plans, and which ads to run."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from typing import NamedTuple

from app import formats
from app.exports.cells import Column, csv_file, csv_lines, csv_text, id_cell, text_cell, xlsx_file
from app.records.ads import Ad, Level
from app.records.plans import Plan, PlanRow, Range, Subtotal
from app.records.settings import UNKNOWN_CURRENCY
from app.wording import words

COLUMNS = (
    *("ad", "share", "amount", "p_best", "now", "change", "unit", "label", "reason", "limit"),
    *("cost_per_result", "rate", "rate_low", "rate_high", "forecast", "forecast_low", "forecast_high"),
    *("classic_share", "start", "end", "channel", "campaign", "group", "id"),
    *("level", "account", "account_amount", "account_currency"),
)
MULTIPLIER_COLUMNS = ("multiplier", "multiplier_low", "multiplier_high")
STATUS_COLUMNS = ("channel", "campaign", "group", "ad_id", "ad", "status")

PERCENT = "0.0%"
ACTIONS = {(True, True): "Keep", (True, False): "Pause", (False, True): "Revive", (False, False): "Leave off"}


class Issued(NamedTuple):
    number: int
    at: datetime  # UTC
    applied: bool
    plan: Plan


def plan_text(plan: Plan, *, with_multipliers: bool = False) -> str:
    """What `apportion plan` prints."""
    lines = [COLUMNS, *_rows(plan, text_cell)]
    if with_multipliers:
        ranges = (row.multiplier_range or Range(*[row.multiplier] * 3) for row in plan.rows)
        more = [MULTIPLIER_COLUMNS, *([f"{end:.3f}" for end in vars(each).values()] for each in ranges)]
        lines = [(*line, *added) for line, added in zip(lines, more, strict=True)]
    return csv_text(lines)


def plan_csv(plan: Plan) -> bytes:
    return csv_file([COLUMNS, *_rows(plan, id_cell)])


def short_csv(plan: Plan) -> bytes:
    """What a person needs to set the budgets: the rows that run or are to stop, with the changes first."""
    rows = [*plan.changes, *(row for row in plan.rows if row.active and (row.holds or not row.change))]
    extra = ("lifetime_amount",) if any(row.lifetime_amount for row in rows) else ()
    lines = (
        (text_cell(row.name), row.now, row.amount, row.change, *(getattr(row, name) for name in extra))
        for row in rows
    )
    return csv_file([("name", "now", "amount", "change", *extra), *lines])


def all_plans_csv(plans: Iterable[Issued]) -> Iterator[bytes]:
    """Yield the file one plan at a time, since years of plans are large."""
    yield csv_file([("plan", "issued_utc", "applied", *COLUMNS)])
    for number, at, applied, plan in plans:
        issue = (number, f"{at:%Y-%m-%d %H:%M:%S}", "yes" if applied else "no")
        yield csv_lines((*issue, *row) for row in _rows(plan, id_cell))


def status_csv(plan: Plan) -> bytes:
    """List each ad as active or paused. No platform sets a budget for one ad, but each can switch it."""
    lines: list[Sequence[str]] = [STATUS_COLUMNS]
    for ad, running, runs in (each for row in plan.rows for each in ads_in(row)):
        is_active = runs and not (running and ad.delivery.is_off)  # off stays off, unless the plan revives it
        lines.append(
            (*_parents(ad), id_cell(ad.ad_id), text_cell(ad.name), "ACTIVE" if is_active else "PAUSED")
        )
    return csv_file(lines)


def ads_in(row: PlanRow) -> list[tuple[Ad, bool, bool]]:
    """A row's ads, each with whether it runs now and whether it is to run."""
    if row.level is Level.AD:
        return [(row.ad, row.now > 0, row.amount > 0)]
    return [(each.ad, each.running, each.run and row.amount > 0) for each in row.ads]


def daily_budget(rows: Sequence[PlanRow], plan: Plan) -> Decimal:
    """What to set for a day on the holder of these rows, in its ad account's currency."""
    account = rows[0].account
    currency = account.currency if account and account.rate else plan.settings.currency
    amounts = (row.amount if row.account_amount is None else row.account_amount for row in rows)
    return round(sum(amounts, Decimal(0)) / plan.period.length, formats.budget_digits(currency))


def _unit_of(plan: Plan) -> str:
    return plan.settings.goal.cost if plan.settings.unit == UNKNOWN_CURRENCY else plan.settings.unit


def _cost_per_result(row: PlanRow, plan: Plan) -> float | None:
    return 1 / row.rate.estimate if row.rate and row.rate.estimate and plan.settings.goal.is_cost else None


def _platform_id(row: PlanRow) -> str:
    return getattr(row.ad, f"{row.level}_id", "")


def _rows(plan: Plan, spell_id: Callable[[str], str]) -> Iterator[tuple[object, ...]]:
    for row in plan.rows:
        rates = (row.rate.estimate, row.rate.low, row.rate.high) if row.rate else (None,) * 3
        forecasts = (row.forecast.estimate, row.forecast.low, row.forecast.high)
        estimates = (_cost_per_result(row, plan), *rates, *(forecasts if plan.forecast else (None,) * 3))
        reason = f"{words(row.reason)} {words(row.notes)}".strip()
        yield (
            *(text_cell(row.name), f"{row.share:.6f}", row.amount, f"{row.p_best:.6f}"),
            *(row.now, row.change, _unit_of(plan), row.label, text_cell(reason), text_cell(words(row.limit))),
            *("" if each is None else format(Decimal(f"{each:.6g}"), "f") for each in estimates),
            *(f"{row.classic_share:.6f}", *plan.period.as_text()),
            *(*_parents(row.ad), spell_id(_platform_id(row))),
            *(row.level, text_cell(row.ad.account) or spell_id(row.ad.account_id), row.account_amount),
            row.account.currency if row.account and row.account_amount is not None else "",
        )


def _parents(ad: Ad) -> Iterator[str]:
    return map(text_cell, (ad.channel, ad.campaign, ad.group))


def plan_xlsx(plan: Plan) -> bytes:
    budget = f"Budget: {formats.number(plan.budget, places=3)} {_unit_of(plan)}"
    notes = (plan.headline, plan.outlook, budget, plan.pacing, plan.problem, *plan.alerts, *plan.learned)
    title = f"Plan for {formats.period(plan.period, year=True)}"
    sheets = {
        "Plan": _plan_columns(plan),
        "Summary": [Column(title, [words(note) for note in notes if note], 140)],
    }
    if plan.subtotals:
        name, *amounts = _amount_columns(plan.subtotals, plan)
        sheets["Subtotals"] = [name, Column("Level", [part.level for part in plan.subtotals]), *amounts]
    if advice := [each for row in plan.rows for each in row.ads]:
        sheets["Ads"] = [
            Column("Ad", [each.ad.name for each in advice], 32),
            Column("In", [row.name for row in plan.rows for _ in row.ads], 32),
            Column("ID", [each.ad.ad_id for each in advice], 22),
            Column("Do", [ACTIONS[each.running, each.run] for each in advice]),
            Column("Why", [words(each.reason) for each in advice], 90),
        ]
    return xlsx_file(sheets)


def _amount_columns(rows: Sequence[PlanRow | Subtotal], plan: Plan) -> Iterator[Column]:
    digits = formats.minor_digits(plan.settings.currency) if plan.settings.goal.is_money else 0
    yield Column("Name", [row.name for row in rows], 32)
    for name, cells in (
        ("Now", [row.now for row in rows]),
        ("Next", [row.amount for row in rows]),
        ("Change", [row.amount - row.now for row in rows]),
    ):
        title = f"{name} ({_unit_of(plan)})"
        yield Column(title, cells, len(title) + 5, f"#,##0.{'0' * digits}" if digits else "#,##0")
    yield Column("Share", [row.share for row in rows], 10, PERCENT)


def _plan_columns(plan: Plan) -> list[Column]:
    rows, goal, success = plan.rows, plan.settings.goal, plan.settings.success
    rate = f"Cost per {success.removesuffix('s')}" if goal.is_cost else goal.replace("_", " ").capitalize()
    rates = [_cost_per_result(row, plan) or (row.rate and row.rate.estimate) for row in rows]
    return [
        *_amount_columns(rows, plan),
        Column("Chance of being best", [row.p_best for row in rows], 23, PERCENT),
        Column(rate, rates, 26, "#,##0.00" if goal.is_money else "0.00%"),
        Column(
            f"Expected {success}", [plan.forecast and row.forecast.estimate for row in rows], 23, "#,##0.0"
        ),
        Column("Label", [row.label for row in rows], 10),
        Column("Reason", [words(row.reason) for row in rows], 110),
        Column("Channel", [row.ad.channel for row in rows], 22),
        Column("Campaign", [row.ad.campaign for row in rows], 22),
        Column("Group", [row.ad.group for row in rows], 22),
        Column("ID", [_platform_id(row) for row in rows], 22),
    ]
