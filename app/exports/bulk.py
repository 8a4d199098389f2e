"""A plan as the files that the platforms' bulk editors import. docs/exports.md has their sources.

A bulk editor may create whatever it cannot match, so a budget that is in any doubt is left out.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from app.exports.cells import csv_file, csv_text, text_cell
from app.exports.plans import daily_budget
from app.records.ads import Ad, BudgetHolder, BudgetKind, Level, Status, platform_of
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


class LeftOut(NamedTuple):
    name: str
    reason: str


@dataclass(frozen=True)
class Editor:
    name: str
    has_ad_set_budgets: bool
    lines_for: Callable[[Update], list[Line]]  # raises a `Refusal` for what it cannot identify
    write: Callable[[list[Line]], bytes]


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
        return self.editor.write(self.lines)


def bulk_files(editor: Editor, plan: Plan) -> list[BulkFile]:
    by_account = defaultdict(list)
    for row in _rows_on(editor, plan):
        by_account[row.ad.account_id or row.ad.account or row.ad.currency].append(row)
    return [_bulk_file(editor, account, rows, plan) for account, rows in by_account.items()]


def bulk_file(editor: Editor, plan: Plan, account: str = "") -> BulkFile:
    """The account's ID or name may be left out where there is only one."""
    files = {file.account: file for file in bulk_files(editor, plan)}
    if not files:
        raise Refusal(f"This plan sets no budget in money for any {editor.name} campaign or ad set.")
    account = next(iter(files)) if len(files) == 1 and not account else account
    if account not in files:
        known = ", ".join(f"“{name}”" for name in files)
        raise Refusal(f"A bulk file is for one ad account. Choose one of {known}.", "account")
    return files[account]


def _rows_on(editor: Editor, plan: Plan) -> list[PlanRow]:
    """Where no row names a channel, any might be on this platform."""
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
    """The holder that an export has shown, else the finest that the platform allows."""
    holder = row.holder
    if not editor.has_ad_set_budgets or (holder and holder.level is Level.CAMPAIGN):
        return Level.CAMPAIGN, row.ad
    place = holder.place if holder and holder.level is Level.GROUP and _is_shown(holder) else row.ad
    return Level.GROUP if place.group or place.group_id else Level.CAMPAIGN, place


def _is_shown(holder: BudgetHolder) -> bool:
    return holder.kind is not BudgetKind.UNKNOWN or holder.amount is not None


def _update(rows: list[PlanRow], editor: Editor, plan: Plan) -> Update:
    latest = rows[-1]
    if not plan.period.dated:
        raise Refusal("A numbered period gives no daily amount. How long is one? Import results with dates.")
    if latest.holder and latest.holder.kind in NOT_DAILY:
        raise Refusal(NOT_DAILY[latest.holder.kind])
    if editor.has_ad_set_budgets and latest.has_budgets_inside:
        raise Refusal("Its budgets are set on its ad sets. Split between budget holders, under Settings.")
    amount = daily_budget(rows, plan)
    ads = [switch for row in rows for switch in switched_ads(row)] if amount else []
    runs, keeps_budget = _switch(rows, bool(amount)), _keeps_unknown_budget(rows, plan)
    if keeps_budget and runs is None and not ads:
        raise Refusal("Its budget is to stay as it is.")
    return Update(*_holder_of(latest, editor), None if keeps_budget else amount or None, runs, ads)


def _keeps_unknown_budget(rows: list[PlanRow], plan: Plan) -> bool:
    """Their amounts may be an average of spend, and setting that would cut the real budget."""
    is_users_figure = sum(row.amount for row in rows) == plan.budget
    if is_users_figure or any(row.basis is Basis.BUDGET for row in rows):
        return False
    change, now = sum((row.change for row in rows), Decimal(0)), sum(row.now for row in rows)
    return all(row.holds for row in rows) or (len(rows) > 1 and abs(change) < SAME_TOTAL * now)


def _switch(rows: list[PlanRow], runs: bool) -> bool | None:
    """What was paused on the platform stays so, unless the user has resumed it here."""
    if rows[-1].holder and rows[-1].holder.delivery.is_off:
        return (runs and any(row.ad.status is Status.RUNNING for row in rows)) or None
    return None if runs == any(row.now for row in rows) else runs


def switched_ads(row: PlanRow) -> Iterator[tuple[Ad, bool]]:
    """The ads that the plan switches on or off, each with whether it is to run."""
    if row.level is Level.AD and bool(row.amount) != bool(row.now):
        yield row.ad, bool(row.amount)
    for advice in row.ads:
        if (runs := advice.run and bool(row.amount)) != advice.running:
            yield advice.ad, runs


META_CAMPAIGN_COLUMNS = ("Campaign Status", "Campaign Daily Budget")
META_AD_SET_COLUMNS = ("Ad Set ID", "Ad Set Run Status", "Ad Set Daily Budget")
META_STATUS = {True: "ACTIVE", False: "PAUSED", None: None}


def _meta_lines(update: Update) -> list[Line]:
    place, cells = update.place, (META_STATUS[update.runs], update.daily_budget)
    line: Line = {}
    if place.campaign_id or update.level is Level.CAMPAIGN:
        line["Campaign ID"] = _meta_id("cg", place.campaign_id, "Campaign ID")
    if update.level is Level.CAMPAIGN:
        line.update(zip(META_CAMPAIGN_COLUMNS, cells, strict=True))
    else:
        line.update(
            zip(META_AD_SET_COLUMNS, (_meta_id("c", place.group_id, "Ad set ID"), *cells), strict=True)
        )
    # In a report on ad sets or campaigns, their own ID stands in for the ad's.
    ads = [
        (ad, runs) for ad, runs in update.switched_ads if ad.ad_id not in ("", ad.group_id, ad.campaign_id)
    ]
    return [
        line | {"Ad ID": _meta_id("a", ad.ad_id, "Ad ID"), "Ad Status": META_STATUS[runs]} for ad, runs in ads
    ] or [line]


def _meta_file(lines: list[Line]) -> bytes:
    used = {column for line in lines for column in line}
    budgets = [column for column in (*META_CAMPAIGN_COLUMNS, *META_AD_SET_COLUMNS) if column in used]
    return _unicode_text(_table(("Campaign ID", *budgets, "Ad ID", "Ad Status"), lines))


def _meta_id(prefix: str, platform_id: str, column: str) -> str:
    return f"{prefix}:{_digits(platform_id.removeprefix(f'{prefix}:'), column)}"


GOOGLE_COLUMNS = ("Campaign", "Campaign daily budget", "Campaign Status")
GOOGLE_STATUS = {True: "Enabled", False: "Paused", None: None}


def _google_lines(update: Update) -> list[Line]:
    cells = _exact_name(update.place.campaign), update.daily_budget, GOOGLE_STATUS[update.runs]
    return [dict(zip(GOOGLE_COLUMNS, cells, strict=True))]


def _google_file(lines: list[Line]) -> bytes:
    return _unicode_text(_table(GOOGLE_COLUMNS, lines))


MICROSOFT_COLUMNS = ("Type", "Status", "Id", "Parent Id", "Campaign", "Budget", "Budget Type", "Name")
MICROSOFT_STATUS = {True: "Active", False: "Paused", None: None}


def _microsoft_lines(update: Update) -> list[Line]:
    place = update.place
    line: Line = {"Type": "Campaign", "Status": MICROSOFT_STATUS[update.runs], "Budget": update.daily_budget}
    if place.account_id.isdecimal():  # an account's number, unlike its ID, has letters
        line["Parent Id"] = place.account_id
    # Either one identifies the campaign, and the ID cannot be out of date.
    if place.campaign_id:
        return [line | {"Id": _digits(place.campaign_id, "Campaign ID")}]
    return [line | {"Campaign": _exact_name(place.campaign)}]


def _microsoft_file(lines: list[Line]) -> bytes:
    return csv_file(_table(MICROSOFT_COLUMNS, [{"Type": "Format Version", "Name": "6.0"}, *lines]))


def _table(columns: Sequence[str], lines: list[Line]) -> list[Sequence[object]]:
    return [columns, *([line.get(column) for column in columns] for line in lines)]


def _unicode_text(table: list[Sequence[object]]) -> bytes:
    return csv_text(table, "\t", "\r\n").encode("utf-16")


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


META = Editor("Meta", True, _meta_lines, _meta_file)
GOOGLE = Editor("Google", False, _google_lines, _google_file)
MICROSOFT = Editor("Microsoft", False, _microsoft_lines, _microsoft_file)
