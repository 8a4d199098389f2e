"""Plans as CSV: one plan, all of a campaign's plans, and which ads to run."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from typing import NamedTuple

from app import formats
from app.exports.cells import csv_file, csv_lines, csv_text, id_cell, text_cell
from app.records.ads import Ad, Level
from app.records.plans import Plan, PlanRow, Range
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
    """A piece at a time: years of plans are large."""
    yield csv_file([("plan", "issued_utc", "applied", *COLUMNS)])
    for number, at, applied, plan in plans:
        issue = (number, f"{at:%Y-%m-%d %H:%M:%S}", "yes" if applied else "no")
        yield csv_lines((*issue, *row) for row in _rows(plan, id_cell))


def status_csv(plan: Plan) -> bytes:
    """No platform sets a budget for one ad, but each can switch it on and off."""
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


def unit_of(plan: Plan) -> str:
    return plan.settings.goal.cost if plan.settings.unit == UNKNOWN_CURRENCY else plan.settings.unit


def cost_per_result(row: PlanRow, plan: Plan) -> float | None:
    return 1 / row.rate.estimate if row.rate and row.rate.estimate and plan.settings.goal.is_cost else None


def platform_id(row: PlanRow) -> str:
    return getattr(row.ad, f"{row.level}_id", "")


def _rows(plan: Plan, spell_id: Callable[[str], str]) -> Iterator[tuple[object, ...]]:
    for row in plan.rows:
        rates = (row.rate.estimate, row.rate.low, row.rate.high) if row.rate else (None,) * 3
        forecasts = (row.forecast.estimate, row.forecast.low, row.forecast.high)
        estimates = (cost_per_result(row, plan), *rates, *(forecasts if plan.forecast else (None,) * 3))
        reason = f"{words(row.reason)} {words(row.notes)}".strip()
        yield (
            *(text_cell(row.name), f"{row.share:.6f}", row.amount, f"{row.p_best:.6f}"),
            *(row.now, row.change, unit_of(plan), row.label, text_cell(reason), text_cell(words(row.limit))),
            *("" if each is None else format(Decimal(f"{each:.6g}"), "f") for each in estimates),
            *(f"{row.classic_share:.6f}", *plan.period.as_text()),
            *(*_parents(row.ad), spell_id(platform_id(row))),
            *(row.level, text_cell(row.ad.account) or spell_id(row.ad.account_id), row.account_amount),
            row.account.currency if row.account and row.account_amount is not None else "",
        )


def _parents(ad: Ad) -> Iterator[str]:
    return map(text_cell, (ad.channel, ad.campaign, ad.group))
