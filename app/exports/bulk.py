"""A plan as the files that the platforms' bulk editors import. docs/exports.md has their sources.

A bulk editor may create whatever it cannot match, so a budget that is in any doubt is left out.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from app.exports.cells import csv_file, csv_text, text_cell
from app.exports.plans import ads_in, daily_budget
from app.records.ads import Ad, BudgetKind, Level, Status, platform_of
from app.records.errors import Refusal
from app.records.plans import Basis, Plan, PlanRow

PLACEMENTS = {"instagram": "Meta", "youtube": "Google"}
NOT_DAILY = {
    BudgetKind.LIFETIME: "It has a lifetime budget, which a daily amount would replace.",
    BudgetKind.SHARED: "It is a shared budget. Set it under Shared library on the platform.",
    BudgetKind.ELSEWHERE: "Its budget is on a campaign or ad set that the export does not name.",
}
SAME_TOTAL = Decimal("0.05")  # of several rows' spend: within this, they only trade money with each other

Line = dict[str, object]  # by column; what is absent is left empty, which changes nothing


@dataclass(frozen=True)
class Update:
    """What to set on one platform campaign or ad set."""

    level: Level
    place: Ad
    daily_budget: Decimal | None  # None to leave it, and for nothing: no platform accepts a budget of zero
    runs: bool | None  # None unless the plan switches it on or off
    switched_ads: list[tuple[Ad, bool]]
    shared_budget_id: str = ""  # where the amount is for a budget that several platform campaigns share


class LeftOut(NamedTuple):
    name: str
    reason: str


@dataclass(frozen=True, eq=False)
class Editor:
    name: str
    lines_for: Callable[[Update], list[Line]]  # raises a `Refusal` for what it cannot identify
    columns: tuple[str, ...]
    optional_columns: tuple[str, ...] = ()  # left out unless a line has them
    has_ad_set_budgets: bool = False
    has_shared_budgets: bool = False
    version_line: Line | None = None  # makes it a CSV file, which starts with that; the others are UTF-16


@dataclass(frozen=True)
class BulkFile:
    """One ad account's changes, since an editor imports into one account at a time."""

    editor: Editor
    account: str  # its ID, name or currency; empty if none is known
    account_name: str
    lines: list[Line]
    left_out: list[LeftOut]

    def content(self) -> bytes:
        if not self.lines:
            raise Refusal(f"Nothing can be set in this file. {': '.join(self.left_out[0])}")
        editor, used = self.editor, {column for line in self.lines for column in line}
        columns = [each for each in editor.columns if each in used or each not in editor.optional_columns]
        lines = [editor.version_line, *self.lines] if editor.version_line else self.lines
        table: list[Sequence[object]] = [
            columns,
            *([line.get(column) for column in columns] for line in lines),
        ]
        return csv_file(table) if editor.version_line else csv_text(table, "\t", "\r\n").encode("utf-16")


def bulk_files(editor: Editor, plan: Plan) -> list[BulkFile]:
    by_account = defaultdict(list)
    for row in _rows_on(editor, plan):
        by_account[row.ad.account_id or row.ad.account or row.ad.currency].append(row)
    return [_bulk_file(editor, account, rows, plan) for account, rows in by_account.items()]


def bulk_file(editor: Editor, plan: Plan, account: str = "") -> BulkFile:
    """One ad account's file. Its ID or name may be left out where there is only one."""
    files = {file.account: file for file in bulk_files(editor, plan)}
    if not files:
        raise Refusal(f"This plan sets no budget in money for any {editor.name} campaign or ad set.")
    account = next(iter(files)) if len(files) == 1 and not account else account
    if account not in files:
        known = ", ".join(f"“{name}”" for name in files)
        raise Refusal(f"A bulk file is for one ad account. Choose one of {known}.", "account")
    return files[account]


def _rows_on(editor: Editor, plan: Plan) -> list[PlanRow]:
    """The rows on the editor's platform. Where none names a channel, any might be on it."""
    if not plan.settings.goal.is_money or plan.settings.level is Level.CHANNEL:
        return []
    rows = [row for row in plan.rows if row.active or (row.now and row.ad.status is Status.PAUSED)]
    if any(row.ad.channel for row in rows):
        return [row for row in rows if editor.name in _platforms_in(row.ad.channel)]
    return rows if any(row.ad.campaign or row.ad.campaign_id or row.ad.group_id for row in rows) else []


def _platforms_in(channel: str) -> set[str]:
    """A channel may be a part of a platform, such as “Google Search” or “Instagram”."""
    parts = (channel, *re.split(r"[\W_]+", channel.lower()))
    return {PLACEMENTS.get(part) or platform_of(part) for part in parts}


def _bulk_file(editor: Editor, account: str, rows: list[PlanRow], plan: Plan) -> BulkFile:
    by_holder = defaultdict(list)
    for row in rows:
        level, place = _holder_of(row, editor)
        in_group = level is Level.GROUP and (place.group_id or place.group)
        by_holder[place.campaign_id or place.campaign, in_group].append(row)
    lines, left_out = [], []
    for inside in by_holder.values():
        try:
            lines += editor.lines_for(_update(inside, editor, plan))
        except Refusal as refusal:
            left_out += [LeftOut(row.name, str(refusal)) for row in inside]
    return BulkFile(editor, account, rows[-1].ad.account or account, lines, left_out)


def _holder_of(row: PlanRow, editor: Editor) -> tuple[Level, Ad]:
    """Find where the row's budget is set: where an export has shown, or else at the finest level allowed."""
    holder = row.holder
    if not editor.has_ad_set_budgets or (holder and holder.level is Level.CAMPAIGN):
        return Level.CAMPAIGN, row.ad
    is_shown = holder and (holder.kind is not BudgetKind.UNKNOWN or holder.budgets)
    place = holder.place if holder and holder.level is Level.GROUP and is_shown else row.ad
    return Level.GROUP if place.group or place.group_id else Level.CAMPAIGN, place


def _update(rows: list[PlanRow], editor: Editor, plan: Plan) -> Update:
    latest = rows[-1]
    if not plan.period.dated:
        raise Refusal("A numbered period gives no daily amount. How long is one? Import results with dates.")
    shared_id = _shared_budget_id(latest) if editor.has_shared_budgets else ""
    if latest.holder and latest.holder.kind in NOT_DAILY and not shared_id:
        raise Refusal(NOT_DAILY[latest.holder.kind])
    if editor.has_ad_set_budgets and latest.has_budgets_inside:
        raise Refusal("Its budgets are set on its ad sets. Split between budget holders, under Settings.")
    amount = daily_budget(rows, plan)
    ads = [switch for row in rows for switch in switched_ads(row)] if amount else []
    runs, keeps_budget = _switch(rows, bool(amount)), _keeps_unknown_budget(rows, plan)
    if keeps_budget and runs is None and not ads:
        raise Refusal("Its budget is to stay as it is.")
    return Update(*_holder_of(latest, editor), None if keeps_budget else amount or None, runs, ads, shared_id)


def _shared_budget_id(row: PlanRow) -> str:
    """The platform's ID of the shared budget that the row is, and not merely draws on. Otherwise empty."""
    holder = row.holder
    is_whole = holder and holder.kind is BudgetKind.SHARED and row.ad.campaign_id == holder.place.campaign_id
    return holder.budget_id if holder and is_whole and holder.budget_id.isdecimal() else ""


def _keeps_unknown_budget(rows: list[PlanRow], plan: Plan) -> bool:
    """Whether to leave the budget as it is, since setting an average of spend would cut the real one."""
    is_users_figure = sum(row.amount for row in rows) == plan.budget
    if is_users_figure or any(row.basis is Basis.BUDGET for row in rows):
        return False
    change, now = sum((row.change for row in rows), Decimal(0)), sum(row.now for row in rows)
    return all(row.holds for row in rows) or (len(rows) > 1 and abs(change) < SAME_TOTAL * now)


def _switch(rows: list[PlanRow], runs: bool) -> bool | None:
    """The status to set, if any. What the platform has paused stays so, unless it was resumed here."""
    if rows[-1].holder and rows[-1].holder.delivery.is_off:
        return (runs and any(row.ad.status is Status.RUNNING for row in rows)) or None
    return None if runs == any(row.now for row in rows) else runs


def switched_ads(row: PlanRow) -> list[tuple[Ad, bool]]:
    """The ads that the plan switches on or off, each with whether it is to run."""
    return [(ad, runs) for ad, running, runs in ads_in(row) if runs != running]


def _status(runs: bool | None, on: str, off: str) -> str | None:
    return None if runs is None else on if runs else off


def _meta_lines(update: Update) -> list[Line]:
    place, status = update.place, _status(update.runs, "ACTIVE", "PAUSED")
    line: Line = {}
    if place.campaign_id or update.level is Level.CAMPAIGN:
        line["Campaign ID"] = _meta_id("cg", place.campaign_id, "Campaign ID")
    if update.level is Level.CAMPAIGN:
        line |= {"Campaign Status": status, "Campaign Daily Budget": update.daily_budget}
    else:
        line["Ad Set ID"] = _meta_id("c", place.group_id, "Ad set ID")
        line |= {"Ad Set Run Status": status, "Ad Set Daily Budget": update.daily_budget}
    return [
        line | {"Ad ID": _meta_id("a", ad.ad_id, "Ad ID"), "Ad Status": _status(runs, "ACTIVE", "PAUSED")}
        for ad, runs in update.switched_ads
        if ad.ad_id not in ("", ad.group_id, ad.campaign_id)  # those stand in for it in a report on parents
    ] or [line]


def _meta_id(prefix: str, platform_id: str, column: str) -> str:
    return f"{prefix}:{_digits(platform_id.removeprefix(f'{prefix}:'), column)}"


def _google_lines(update: Update) -> list[Line]:
    name, status = _exact_name(update.place.campaign), _status(update.runs, "Enabled", "Paused")
    return [{"Campaign": name, "Campaign daily budget": update.daily_budget, "Campaign Status": status}]


def _microsoft_lines(update: Update) -> list[Line]:
    place, status = update.place, _status(update.runs, "Active", "Paused")
    line: Line = {"Type": "Campaign", "Status": status, "Budget": update.daily_budget}
    if place.account_id.isdecimal():  # an account's number, unlike its ID, has letters
        line["Parent Id"] = place.account_id
    if update.shared_budget_id:
        if status or not update.daily_budget:
            raise Refusal(
                "A shared budget cannot be paused or resumed. Switch its campaigns on the platform."
            )
        return [line | {"Type": "Budget", "Id": update.shared_budget_id}]
    # Either one identifies the campaign, and the ID cannot be out of date.
    if place.campaign_id:
        return [line | {"Id": _digits(place.campaign_id, "Campaign ID")}]
    return [line | {"Campaign": _exact_name(place.campaign)}]


def _digits(platform_id: str, column: str) -> str:
    if not _required(platform_id, column).isdecimal():
        raise Refusal(f"“{platform_id}” cannot be the platform’s own ID, which is all digits.")
    return platform_id


def _exact_name(name: str) -> str:
    if text_cell(name) != _required(name, "Campaign"):
        raise Refusal(
            f"A spreadsheet would take the campaign name “{name}” for a formula, and the bulk file must "
            "spell it exactly. Rename the campaign on the platform, or set its budget by hand."
        )
    return name


def _required(text: str, column: str) -> str:
    if not text:
        raise Refusal(f"The file needs its “{column}”. Add that column to the export, and import it again.")
    return text


_META_BUDGETS = (
    "Campaign Status",
    "Campaign Daily Budget",
    "Ad Set ID",
    "Ad Set Run Status",
    "Ad Set Daily Budget",
)
META = Editor(
    "Meta",
    _meta_lines,
    ("Campaign ID", *_META_BUDGETS, "Ad ID", "Ad Status"),
    _META_BUDGETS,
    has_ad_set_budgets=True,
)
GOOGLE = Editor("Google", _google_lines, ("Campaign", "Campaign daily budget", "Campaign Status"))
MICROSOFT = Editor(
    "Microsoft",
    _microsoft_lines,
    ("Type", "Status", "Id", "Parent Id", "Campaign", "Budget", "Budget Type", "Name"),
    has_shared_budgets=True,
    version_line={"Type": "Format Version", "Name": "6.0"},
)
