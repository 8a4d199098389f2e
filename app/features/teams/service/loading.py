"""Checks a team's download, and adds its campaigns to a team.

The whole file is read and checked before anything is written. Then each campaign is stored whole, in a
transaction of its own, so that other teams never wait for more than one.
"""

import re
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal
from functools import partial
from itertools import chain
from operator import attrgetter
from typing import IO, Any

import msgspec
from msgspec import structs
from sqlalchemy.exc import DataError, IntegrityError

from app import formats, wording
from app.features.budgets.service.amounts import with_earlier_ticks
from app.features.campaigns.service.settings import MOVED, check_room, new_campaign
from app.features.reports.service.reports import MAX_COMMENTS, as_logo
from app.features.teams.service import download
from app.features.teams.service.download import ChangeRow, PlanLine, read_lines
from app.ingest.checks import MAX_ADS, MAX_CELLS, MAX_PERIOD_NUMBER, MAX_TEXT_LENGTH, check_results
from app.planner.settings import check_settings
from app.records.ads import TEXT_FIELDS, Ad, AdAccount, BudgetHolder, Level
from app.records.arrays import Ints
from app.records.declaring import with_new_keys
from app.records.errors import Refusal
from app.records.plans import Plan, PlanRow
from app.records.reports import Brand, Comment
from app.records.results import Period, Results
from app.records.settings import Settings
from app.store import ads as ad_store
from app.store import transfer
from app.store.ads import save_accounts_and_holders
from app.store.campaigns import Kind, add_campaign, add_change, has_campaign_from
from app.store.database import transaction
from app.store.imports import check_quota, save_layout
from app.store.plans import StoredPlan, note_applied, packed
from app.store.reports import brand_of, save_brand, save_comment, save_options
from app.store.results import ROW_BYTES, Arrays, save_cache
from app.store.tables import NULL, RECORD_TABLES, Bulk
from app.store.teams import Team, lock_members

# Wide enough for anything stored, and narrow enough for dates to be shifted without overflow.
_YEARS = range(1900, 2500)
_DAYS = range(datetime(_YEARS[0], 1, 1).toordinal(), datetime(_YEARS[-1], 1, 1).toordinal())
_NUMBERS = range(10 * MAX_PERIOD_NUMBER)
_LONGEST_TEXT = 10 * MAX_TEXT_LENGTH
_TWICE = "The file has the same record twice."
_MOST_DIGITS = 40  # on either side of an amount's decimal point


def check_ads(ads: Iterable[Ad]) -> None:
    if any(len(getattr(ad, field)) > _LONGEST_TEXT for ad in ads for field in TEXT_FIELDS):
        raise Refusal(f"An ad has a name or an ID of more than {_LONGEST_TEXT:,} characters.")


def check_period(period: Period) -> None:
    possible = _DAYS if period.dated else _NUMBERS
    if not (period.first in possible and period.last in possible and period.first <= period.last):
        raise Refusal("A period is out of range, or ends before it starts.")


def check_times(*times: datetime | None) -> None:
    if any(time and time.year not in _YEARS for time in times):
        raise Refusal("A time is out of range.")


def check_stored_settings(settings: Settings) -> None:
    try:
        check_settings(settings)
    except ArithmeticError:
        raise Refusal("A setting is not a number, or is out of range.") from None


def checked_change(change: ChangeRow) -> ChangeRow:
    """What an undo would put back must be as sound as what is there."""
    check_times(change.created_at)
    revised = change.revisions
    for settings in revised.settings or ():
        check_stored_settings(settings)
    accounts = tuple(filter(None, chain.from_iterable(revised.accounts)))
    holders = tuple(filter(None, chain.from_iterable(revised.holders)))
    if accounts or holders:
        check_results(replace(Results.empty(), accounts=accounts, holders=holders))
    return change


def check_plan(line: PlanLine) -> None:
    plan = line.plan
    check_times(line.created_at, line.applied_at)
    for period in (plan.period, *plan.series_periods, *filter(None, [plan.recent_period])):
        check_period(period)
    check_stored_settings(plan.settings)
    amounts = [each for part in (*plan.rows, *plan.subtotals) for each in (part.now, part.amount)]  # type: ignore[attr-defined]
    for amount in (plan.budget, plan.unspent, *amounts, *line.applied_amounts.values()):
        if not (amount.is_finite() and abs(amount.adjusted()) < _MOST_DIGITS):
            raise Refusal("A plan has an amount that is out of range.")
    try:
        wording.worded(plan)
    except (KeyError, ValueError):
        raise Refusal("A plan has a message that this release cannot word.") from None


def check_reports(rows: Ints) -> None:
    first, last, _, age, age_before = rows.T[:5]
    if (first > last).any() or (age < 0).any() or ((age_before != NULL) & (age_before >= age)).any():
        raise Refusal("A period was reported again at an age that is no greater.")


NewId = Callable[[int], int]
_ID = re.compile(r"[1-9][0-9]{0,9}")


def renumbered_line(line: PlanLine, new_id: NewId) -> PlanLine:
    plan = line.plan
    rows = tuple(_row(row, new_id) for row in plan.rows)
    keys = {old.key: new.key for old, new in zip(plan.rows, rows, strict=True)}
    settings, set_aside = renumbered_settings(plan.settings, new_id), _keyed(plan.set_aside, new_id)
    return structs.replace(
        line,
        plan=replace(plan, settings=settings, rows=rows, set_aside=set_aside),
        applied_amounts={keys[key]: amount for key, amount in line.applied_amounts.items() if key in keys},
    )


def renumbered_settings(settings: Settings, new_id: NewId) -> Settings:
    return with_new_keys(settings, lambda level, key: _key(level, key, new_id))


def _keyed(items: tuple[Any, ...], new_id: NewId) -> tuple[Any, ...]:
    return tuple(replace(item, key=_key(item.level, item.key, new_id)) for item in items)


def _row(row: PlanRow, new_id: NewId) -> PlanRow:
    ads = tuple(replace(advice, ad=_ad(advice.ad, new_id)) for advice in row.ads)
    return replace(row, key=_key(row.level, row.key, new_id), ad=_ad(row.ad, new_id), ads=ads)


def _holder(holder: BudgetHolder, new_id: NewId) -> BudgetHolder:
    return replace(holder, row_key=_key(holder.level, holder.row_key, new_id))


def _ad(ad: Ad, new_id: NewId) -> Ad:
    return ad if ad.id is None else replace(ad, id=new_id(ad.id))


def _key(level: Level, key: str, new_id: NewId) -> str:
    """An ad's key is its ID. Those of its parents are made of names and the platform's IDs."""
    return str(new_id(int(key))) if level is Level.AD and _ID.fullmatch(key) else key


@dataclass(frozen=True)
class Loaded:
    added: int
    skipped: int
    sources: Sequence[str]  # which stayed behind. Files from before version 3 do not name theirs

    @property
    def summary(self) -> str:
        skipped = f" Left out {self.skipped:,} that the team already has." if self.skipped else ""
        names = f" ({', '.join(dict.fromkeys(self.sources))})" if self.sources else ""
        behind = f" Sources and connections stay behind{names}: nothing is pulled until you add them again."
        return f"Loaded {formats.count(self.added, 'campaign')}.{skipped}{behind if self.added else ''}"


def load_download(team: Team, author: str, file: IO[bytes], *, limited: bool = True) -> Loaded:
    """A campaign that was created at the same instant as one of the team's is that one, and is left out."""
    brand, loaders = _read(team, read_lines(file, limited=limited))
    new = [loader for loader in loaders if loader]
    check_room(team.id, len(new))
    if limited and new:
        check_quota(team.id, sum(loader.size for loader in new))
    added = 0
    for loader in new:
        try:
            with transaction():
                statements = loader.statements()
                lock_members(team)  # the same file may be loading in another request
                if not _has(team, loader.line):
                    loader.write(author, statements)
                    added += 1
        except (IntegrityError, DataError):
            raise Refusal(
                f"The file is damaged: the rows of “{loader.line.name}” do not fit together."
            ) from None
    if brand and not brand_of(team.id):
        with transaction():
            save_brand(team.id, brand)
    return Loaded(added, len(loaders) - added, [name for each in new for name in each.line.sources])


def _has(team: Team, line: download.CampaignLine) -> bool:
    return has_campaign_from(team.id, line.created_at)


def _read(
    team: Team, found: Iterable[download.AnyLine]
) -> tuple[Brand | None, list["CampaignLoader | None"]]:
    """The brand, and a loader for each campaign. None stands for a campaign that the team has."""
    brand, loaders = None, list[CampaignLoader | None]()
    for line in found:
        loader = loaders[-1] if loaders else None
        if loader and isinstance(line, download.CampaignLine | download.EndLine):
            loader.finish()
        if isinstance(line, download.CampaignLine):
            loaders.append(None if _has(team, line) else CampaignLoader(team, line))
        elif isinstance(line, download.BrandLine):
            brand = Brand(line.name, as_logo(line.logo) if line.logo else None)
        elif loader:
            loader.add(line)
        elif not loaders and not isinstance(line, download.EndLine):
            raise Refusal("The file has data that belongs to no campaign.")
    return brand, loaders


class CampaignLoader:
    """Holds one campaign's lines, packed and under new IDs, until they are written."""

    def __init__(self, team: Team, line: download.CampaignLine) -> None:
        check_times(line.created_at)
        check_stored_settings(line.settings)
        self.line = line
        self.campaign = new_campaign(team.id, line.name, line.settings, line.time_zone)
        self.ids: dict[int | None, int] = {}  # of ads, by the file's
        self.removed_ids: dict[int, int] = {}  # such ads live on in plans
        self.ads: list[tuple[Ad, int, int | None]] = []
        self.earlier_ads: list[tuple[Ad, int]] = []
        self.accounts: list[AdAccount] = []
        self.holders: list[BudgetHolder] = []
        self.applied: deque[tuple[Plan, dict[str, Decimal]]] = deque(maxlen=30)  # a month of plans
        self.tables = {name: transfer.Arriving(table) for name, table in transfer.carried_tables().items()}
        self.records: dict[str, list[Any]] = {name: [] for name in RECORD_TABLES}
        self.changes: list[download.ChangeRow] = []
        self.comments: dict[Period, Comment] = {}
        self.plans: list[StoredPlan] = []
        self.cache: bytes | None = None
        self.size = 0  # in bytes, once stored

    def add(self, line: download.AnyLine) -> None:
        match line:
            case download.AdsLine(rows):
                self._add_ads([(ad, added_in, None) for ad, added_in in rows])
            case download.MergedAdsLine(rows):
                self._add_ads(rows)
            case download.EarlierAdsLine(rows):
                check_ads(ad for ad, _ in rows)
                self._check_numbers(number for _, number in rows)
                self.earlier_ads += [(replace(ad, id=_known(self.ids, ad.id)), number) for ad, number in rows]
            case download.AccountsLine(rows):
                self.accounts += rows
            case download.HoldersLine(rows):
                self.holders += [_holder(each, self._new_id) for each in rows]
            case download.RowsLine(table, columns, rows):
                # What a change replaced may be of an ad that has since been removed.
                new_id = (
                    (lambda old: self.ids.get(old, 0))
                    if "replaced_in" in columns
                    else partial(_known, self.ids)
                )
                _known(self.tables, table).add(columns, rows, new_id)
            case download.RecordsLine(table, rows):
                _known(self.records, table).extend(
                    self._record(table, row, partial(_known, self.ids)) for row in rows
                )
            case download.ChangesLine(rows):
                self._check_numbers(change.number for change in rows)
                self.changes += map(self._change, rows)
            case download.CommentsLine(rows):
                for span, text in rows:
                    check_period(span)
                    self.comments[span] = Comment(span, text)
                if len(self.comments) > MAX_COMMENTS:
                    raise Refusal(f"A campaign can have {MAX_COMMENTS} comments.")
            case download.PlanLine():
                self._check_numbers([line.issued_in])
                check_plan(line)
                self._add_plan(renumbered_line(line, self._new_id))

    def finish(self) -> None:
        """Hold the campaign's results to the checks of every other way in."""
        if not self.plans:
            raise Refusal(f"“{self.campaign.name}” has no plan.")
        results = self._checked_results()
        results = replace(results, accounts=tuple(self.accounts), holders=tuple(self.holders))
        check_results(results)
        check_ads(each.place for each in (*self.accounts, *self.holders))  # type: ignore[attr-defined]
        self.holders = list(with_earlier_ticks(results, self.applied).holders)
        _check_distinct(
            [(ad.id, number) for ad, number in self.earlier_ads], [each.number for each in self.changes]
        )
        self.campaign.settings = renumbered_settings(self.campaign.settings, self._new_id)

    def statements(self) -> list[Bulk]:
        return [Bulk.upsert(each.table, each.rows()) for each in self.tables.values()]

    def write(self, author: str, statements: Sequence[Bulk]) -> None:
        campaign, line = self.campaign, self.line
        campaign.is_archived, campaign.is_simulated = line.is_archived, line.is_simulated
        campaign.version, campaign.created_at = line.last_change + 1, line.created_at
        campaign.stored_bytes = self.size
        add_campaign(campaign)
        for signature, habits in line.layouts.items():
            save_layout(campaign, signature, msgspec.to_builtins(habits))
        ad_store.insert_ads(campaign.id, self.ads)
        ad_store.insert_earlier_ads(self.earlier_ads)
        if self.accounts or self.holders:
            save_accounts_and_holders(campaign.id, self.accounts, self.holders)
        for name, records in self.records.items():
            RECORD_TABLES[name].write(campaign.id, [(None, record) for record in records])
        for statement in statements:
            statement.run(campaign.id)
        save_cache(campaign, self.cache)
        transfer.insert_changes(campaign, [_change_columns(change) for change in self.changes])
        if line.hidden_sections:
            save_options(campaign, hidden=line.hidden_sections)
        for comment in self.comments.values():
            save_comment(campaign, comment)
        transfer.insert_plans(campaign, self.plans)
        add_change(campaign, author, Kind.SETTINGS, "Loaded the campaign and its history from a download")

    def _add_ads(self, rows: Sequence[tuple[Ad, int, int | None]]) -> None:
        check_ads(ad for ad, *_ in rows)
        self._check_numbers(number or 0 for _, *numbers in rows for number in numbers)
        if len(self.ads) + len(rows) > MAX_CELLS:
            raise Refusal(f"A campaign holds up to {MAX_CELLS:,} ads.")
        _note_ids(
            self.ids, list(zip((ad.id for ad, *_ in rows), ad_store.reserve_ad_ids(len(rows)), strict=True))
        )
        self.ads += [
            (replace(ad, id=self.ids[ad.id]), added_in, merged_in) for ad, added_in, merged_in in rows
        ]

    def _add_plan(self, line: download.PlanLine) -> None:
        stored = packed(line.plan)
        stored.issued_in, stored.created_at = line.issued_in, line.created_at
        applied = line.applied_amounts or (line.plan.amounts if line.applied_at else {})
        note_applied(stored, applied, line.applied_at)
        if applied and line.plan.settings.currency == self.campaign.settings.currency:
            self.applied.append((line.plan, applied))
        del stored.plan  # only its packed form stays in memory
        self.plans.append(stored)
        self.size += len(stored.document)

    def _record(self, table: str, row: dict[str, Any], new_id: NewId) -> Any:
        record = _known(RECORD_TABLES, table).record
        try:
            found = msgspec.convert(
                {name: value for name, value in row.items() if name != "source_id"}, record
            )
        except msgspec.ValidationError as error:
            raise Refusal(f"The file is damaged, in “{table}”: {str(error)[:200]}.") from None
        return replace(found, ad_id=new_id(found.ad_id)) if "ad_id" in row else found

    def _change(self, change: ChangeRow) -> ChangeRow:
        """Whatever its undo would put back gets the new IDs too."""
        revised, new_id = checked_change(change).revisions, self._new_id
        rows = {
            table: [[row and self._record(table, row, new_id) for row in pair] for pair in pairs]
            for table, pairs in revised.rows.items()
        }
        renumbered: dict[str, Any] = {
            "rows": msgspec.to_builtins(rows),
            "settings": revised.settings and [renumbered_settings(each, new_id) for each in revised.settings],
            "holders": [[each and _holder(each, new_id) for each in pair] for pair in revised.holders],
        }
        return structs.replace(change, revisions=replace(revised, **renumbered))

    def _checked_results(self) -> Results:
        for arriving in self.tables.values():
            rows = arriving.rows()
            self.size += ROW_BYTES * len(rows)
            self._check_numbers([rows[:, [name.endswith("_in") for name in arriving.names]].max(initial=0)])
            if arriving.has_a_key_twice():
                raise Refusal(_TWICE)
        _check_distinct(
            *(map(attrgetter(*RECORD_TABLES[name].key), each) for name, each in self.records.items())
        )
        check_reports(self.tables["restatements"].rows())
        arrays = Arrays.of_rows(self.tables["figures"].rows(), self.tables["outcome_figures"].rows())
        ads = tuple(ad for ad, _, merged_in in self.ads if merged_in is None)
        places = Results.empty(ads).on_outcomes(self.records["outcomes"])
        results = arrays.of_places(places, self.campaign).results
        if len(results) < len(arrays.values):
            raise Refusal("The file has results of an ad that was merged into another.")
        for period in results.periods:
            check_period(period)
        self.cache = arrays.cached()
        return results

    def _new_id(self, old_id: int) -> int:
        if old_id not in self.ids and old_id not in self.removed_ids:
            if len(self.removed_ids) >= MAX_ADS:
                raise Refusal(f"A campaign’s plans name more than {MAX_ADS:,} ads that were removed.")
            (self.removed_ids[old_id],) = ad_store.reserve_ad_ids(1)
        return self.ids.get(old_id) or self.removed_ids[old_id]

    def _check_numbers(self, numbers: Iterable[int]) -> None:
        """A later change would otherwise take such a number, and be mistaken for its writer."""
        if max(numbers, default=0) > self.line.last_change:
            raise Refusal(f"“{self.campaign.name}” refers to a change after its last one.")


def _change_columns(change: download.ChangeRow) -> dict[str, Any]:
    """Version 1 named the team that a campaign was moved to, and kept nothing of a merge."""
    columns = msgspec.structs.asdict(change)
    if change.kind is Kind.SETTINGS and change.summary.startswith("Moved the campaign to "):
        columns["summary"] = MOVED
    if change.is_reversible is None:
        columns["is_reversible"] = change.kind in (Kind.ENTRY, Kind.IMPORT, Kind.DELETION)
    return columns


def _note_ids(known: dict[Any, Any], new: Sequence[tuple[Any, Any]]) -> None:
    expected = len(known) + len(new)
    known.update(new)
    if len(known) != expected:
        raise Refusal("The file gives two ads the same ID.")


def _known(known: dict[Any, Any], key: object) -> Any:
    if key not in known:
        raise Refusal("The file refers to an ad or a table that its campaign does not have.")
    return known[key]


def _check_distinct(*key_lists: Iterable[Any]) -> None:
    if any(len(set(keys)) < len(keys) for keys in map(list, key_lists)):
        raise Refusal(_TWICE)
