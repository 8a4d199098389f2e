"""A plan as the files that the platforms' bulk editors import. docs/exports.md has each layout's source.

A row that a bulk editor cannot match creates a new campaign, so whatever is in doubt is refused.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal

from app import formats
from app.exports.cells import FORMULA_START, csv_file, csv_text
from app.exports.plans import switches
from app.records.ads import Ad, Level
from app.records.errors import Refusal
from app.records.plans import Plan, PlanRow

META = re.compile(r"\b(meta|facebook|instagram|fb)\b", re.IGNORECASE)
GOOGLE = re.compile(r"\b(google|adwords|youtube)\b", re.IGNORECASE)
MICROSOFT = re.compile(r"\b(microsoft|bing)\b", re.IGNORECASE)

META_CAMPAIGN_COLUMNS = ("Campaign ID", "Campaign Status", "Campaign Daily Budget", "Ad ID", "Ad Status")
META_AD_SET_COLUMNS = (
    "Campaign ID",
    "Ad Set ID",
    "Ad Set Run Status",
    "Ad Set Daily Budget",
    "Ad ID",
    "Ad Status",
)
GOOGLE_COLUMNS = ("Campaign", "Campaign daily budget", "Campaign Status")
MICROSOFT_COLUMNS = ("Type", "Status", "Id", "Parent Id", "Campaign", "Budget", "Budget Type", "Name")


def rows_on(channel: re.Pattern[str], plan: Plan) -> list[PlanRow]:
    """The rows that a platform's file sets. Where no row names a channel, any might be on it."""
    if not plan.settings.goal.is_money or plan.settings.level is Level.CHANNEL:
        return []
    rows = [row for row in plan.rows if row.active or row.now]
    if any(row.ad.channel for row in rows):
        return [row for row in rows if channel.search(row.ad.channel)]
    return rows if any(row.ad.campaign or row.ad.campaign_id or row.ad.group_id for row in rows) else []


def meta_file(plan: Plan) -> bytes:
    """Budgets go on ad sets, unless the plan is by campaign or the results know of no ad sets."""
    rows = _required(rows_on(META, plan), "Meta")
    by_ad_set = any(row.ad.group or row.ad.group_id for row in rows)
    column = "Ad set ID" if by_ad_set else "Campaign ID"
    lines: list[Sequence[object]] = [META_AD_SET_COLUMNS if by_ad_set else META_CAMPAIGN_COLUMNS]
    for ad, inside in _gathered(rows, lambda ad: ad.group_id if by_ad_set else ad.campaign_id, column):
        budget = _daily_budget(inside, plan)
        ids = [_meta_id("cg", ad.campaign_id), *[_meta_id("c", ad.group_id)] * by_ad_set]
        ads = [cells for row in inside for cells in _meta_ads(row)]
        lines += [(*ids, _meta_status(bool(budget)), budget, *cells) for cells in ads or [("", "")]]
    return csv_text(lines, "\t", "\r\n").encode("utf-16")


def google_file(plan: Plan) -> bytes:
    lines: list[Sequence[object]] = [GOOGLE_COLUMNS]
    for ad, inside in _gathered(
        _required(rows_on(GOOGLE, plan), "Google"), lambda ad: ad.campaign, "Campaign"
    ):
        budget = _daily_budget(inside, plan)
        lines.append((_exact_name(ad.campaign), budget, "Enabled" if budget else "Paused"))
    return csv_text(lines, "\t", "\r\n").encode("utf-16")


def microsoft_file(plan: Plan) -> bytes:
    rows = _required(rows_on(MICROSOFT, plan), "Microsoft")
    lines: list[Sequence[object]] = [MICROSOFT_COLUMNS, ("Format Version", *[""] * 6, "6.0")]
    for ad, inside in _gathered(rows, lambda ad: ad.campaign_id or ad.campaign, "Campaign"):
        budget = _daily_budget(inside, plan)
        # Either one identifies the campaign, and the ID cannot be out of date.
        number, name = (_digits(ad.campaign_id), "") if ad.campaign_id else ("", _exact_name(ad.campaign))
        lines.append(("Campaign", "Active" if budget else "Paused", number, "", name, budget, "", ""))
    return csv_file(lines)


def _required(rows: list[PlanRow], platform: str) -> list[PlanRow]:
    if not rows:
        raise Refusal(f"This plan sets no budget in money for any {platform} campaign or ad set.")
    return rows


def _gathered(
    rows: list[PlanRow], holder: Callable[[Ad], str], column: str
) -> Iterator[tuple[Ad, list[PlanRow]]]:
    """The rows under each campaign or ad set that holds a budget."""
    by_holder = defaultdict(list)
    for row in rows:
        if not holder(row.ad):
            raise Refusal(
                f"The bulk file needs the “{column}” of {row.name}. "
                "Add that column to the platform’s export, and import it again."
            )
        by_holder[holder(row.ad)].append(row)
    return ((inside[-1].ad, inside) for inside in by_holder.values())


def _daily_budget(rows: list[PlanRow], plan: Plan) -> Decimal | None:
    """None for nothing: no platform accepts a budget of zero, and an empty cell leaves the old one."""
    daily = sum((row.amount for row in rows), Decimal(0)) / plan.period.length
    return round(daily, formats.minor_digits(plan.settings.currency)) or None


def _meta_ads(row: PlanRow) -> Iterator[tuple[str, str]]:
    for ad, runs in switches(row):
        # In a report on ad sets or campaigns, their own ID stands in for the ad's.
        if ad.ad_id not in ("", ad.group_id, ad.campaign_id):
            yield _meta_id("a", ad.ad_id), _meta_status(runs)


def _meta_id(prefix: str, platform_id: str) -> str:
    return f"{prefix}:{_digits(platform_id.removeprefix(f'{prefix}:'))}" if platform_id else ""


def _meta_status(runs: bool) -> str:
    return "ACTIVE" if runs else "PAUSED"


def _digits(platform_id: str) -> str:
    if not platform_id.isdecimal():
        raise Refusal(f"“{platform_id}” cannot be the platform’s own ID, which is all digits.")
    return platform_id


def _exact_name(name: str) -> str:
    if FORMULA_START.match(name):
        raise Refusal(
            f"A spreadsheet would take the campaign name “{name}” for a formula, and the bulk file must "
            "spell it exactly. Rename the campaign on the platform, or set its budget by hand."
        )
    return name
