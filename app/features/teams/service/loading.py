"""Checks a team's download, and adds its campaigns to a team.

The whole file is read and checked before anything is written. Then each campaign is stored whole, in a
transaction of its own, so that other teams never wait for more than one.
"""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from datetime import datetime
from decimal import Decimal
from itertools import chain
from types import NoneType
from typing import IO, Any

import msgspec
import numpy as np
import zstandard
from sqlalchemy import BigInteger
from sqlalchemy.exc import DataError, IntegrityError

from app import formats, wording
from app.features.budgets.service import with_earlier_ticks
from app.features.campaigns.service import MOVED, check_room, new_campaign
from app.features.reports.service import MAX_COMMENTS, as_logo
from app.features.teams.service import download
from app.ingest.checks import MAX_ADS, MAX_CELLS, MAX_PERIOD_NUMBER, MAX_TEXT_LENGTH, check_results
from app.planner.settings import check_settings
from app.records.ads import TEXT_FIELDS, Ad, Alias, BudgetHolder, Level
from app.records.arrays import Ints
from app.records.declaring import with_new_keys
from app.records.errors import Refusal
from app.records.messages import Message
from app.records.plans import Curve, Plan, Range, Recent
from app.records.results import Period, Results, ends_of
from app.records.settings import Settings
from app.store.ads import insert_ads, insert_earlier_ads, reserve_ad_ids, save_accounts_and_holders
from app.store.campaigns import Change, Kind, add_campaign, add_change, has_campaign_from
from app.store.database import db, transaction, upsert_rows
from app.store.imports import check_quota, save_layout
from app.store.plans import StoredPlan, note_applied, packed
from app.store.reports import brand_of, save_brand, save_comment, save_options
from app.store.results import CARRIED, ROW_BYTES, carried_columns, packed_for_cache, save_cache, stored_of
from app.store.tables import NULL, RECORD_TABLES, Bulk, own_columns, pack
from app.store.teams import Team, lock_members

# Wide enough for anything stored, and narrow enough for dates to be shifted without overflow.
_YEARS = range(1900, 2500)
_DAYS = range(datetime(_YEARS[0], 1, 1).toordinal(), datetime(_YEARS[-1], 1, 1).toordinal())
_NUMBERS = range(10 * MAX_PERIOD_NUMBER)
_LONGEST_TEXT = 10 * MAX_TEXT_LENGTH
_MOST_DIGITS = 40  # on either side of an amount's decimal point
# These hold nothing to check or to renumber, and they are most of a plan.
_PLAIN = float, NoneType, str, int, Message, Range, Recent, Curve
_ID = re.compile(r"[1-9][0-9]{0,9}")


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
    brand, loaders = None, list[CampaignLoader | None]()
    for line in download.read_lines(file, limited=limited):
        loader = loaders[-1] if loaders else None
        if loader and isinstance(line, download.CampaignLine | download.EndLine):
            loader.finish(team)
        if isinstance(line, download.CampaignLine):
            loaders.append(None if has_campaign_from(team.id, line.created_at) else CampaignLoader(line))
        elif isinstance(line, download.BrandLine):
            brand = line.name, as_logo(line.logo) if line.logo else None
        elif loader:
            loader.add(line)
        elif not loaders and not isinstance(line, download.EndLine):
            raise Refusal("The file has data that belongs to no campaign.")
    new = [loader for loader in loaders if loader]
    check_room(team.id, len(new))
    if limited and new:
        check_quota(team.id, sum(loader.size for loader in new))
    added = 0
    for loader in new:
        try:
            added += loader.write(team, author)
        except (IntegrityError, DataError):
            raise _damaged(f"the rows of “{loader.line.name}” do not fit together") from None
    if brand and not brand_of(team.id):
        with transaction():
            save_brand(team.id, *brand)
    return Loaded(added, len(loaders) - added, [name for each in new for name in each.line.sources])


def _damaged(fault: str) -> Refusal:
    return Refusal(f"The file is damaged: {fault}.")


def _known(known: Any, key: object) -> Any:
    if key not in known:
        raise _damaged("it refers to an ad, a period or a table that its campaign does not have")
    return known[key]


def _record(table: str, row: dict[str, Any]) -> Any:
    try:
        return msgspec.convert(row, _known(RECORD_TABLES, table).record)
    except msgspec.ValidationError as error:
        raise _damaged(f"in “{table}”, {str(error)[:200]}") from None


def _check_range(value: object) -> None:
    match value:
        case Decimal() if not (value.is_finite() and abs(value.adjusted()) < _MOST_DIGITS):
            raise _damaged("an amount is out of range")
        case datetime() if value.year not in _YEARS:
            raise _damaged("a time is out of range")
        case Period(first, last, dated):
            possible = _DAYS if dated else _NUMBERS
            if not possible.start <= first <= last < possible.stop:
                raise _damaged("a period is out of range, or ends before it starts")
        case Ad() if any(len(getattr(value, field)) > _LONGEST_TEXT for field in TEXT_FIELDS):
            raise _damaged(f"an ad has a name or an ID of more than {_LONGEST_TEXT:,} characters")
        case Settings():
            try:
                check_settings(value)
            except ArithmeticError:
                raise _damaged("a setting is not a number, or is out of range") from None


class Renumbering:
    """Gives a campaign's ads new IDs, wherever its records name them."""

    def __init__(self) -> None:
        self.ids: dict[int | None, int] = {}  # by the file's
        self._removed_ids: dict[int, int] = {}  # such ads live on in plans

    def add(self, ads: Sequence[Ad]) -> None:
        if (expected := len(self.ids) + len(ads)) > MAX_CELLS:
            raise Refusal(f"A campaign holds up to {MAX_CELLS:,} ads.")
        self.ids.update(zip((ad.id for ad in ads), reserve_ad_ids(len(ads)), strict=True))
        if len(self.ids) < expected or None in self.ids:
            raise _damaged("two ads have the same ID, or one has none")

    def checked(self, value: Any) -> Any:
        """A copy of any value or record with the new IDs. It is refused if anything in it is out of range."""
        if isinstance(value, _PLAIN):
            return value
        if type(value) in (tuple, list):
            return type(value)(map(self.checked, value))
        _check_range(value)
        match value:
            case dict():
                return {key: self.checked(each) for key, each in value.items()}
            case Ad():
                return value if value.id is None else replace(value, id=self._id(value.id))
            case Alias():
                return replace(value, ad_id=self._id(value.ad_id), former=self.checked(value.former))
            case BudgetHolder():  # `check_results` sees to its budgets
                return replace(
                    value, place=self.checked(value.place), row_key=self._key(value.level, value.row_key)
                )
            case Settings():
                return with_new_keys(value, self._key)
            case _ if is_dataclass(value) and not isinstance(value, type):
                parts = {field.name: self.checked(getattr(value, field.name)) for field in fields(value)}
                if "level" in parts and "key" in parts:
                    parts["key"] = self._key(parts["level"], parts["key"])
                return replace(value, **parts)
        return value

    def _key(self, level: Level, key: str) -> str:
        """An ad's key is its ID. Those of its parents are made of names and the platform's IDs."""
        return str(self._id(int(key))) if level is Level.AD and _ID.fullmatch(key) else key

    def _id(self, old_id: int) -> int:
        if old_id not in self.ids and old_id not in self._removed_ids:
            if len(self._removed_ids) >= MAX_ADS:
                raise Refusal(f"A campaign’s plans name more than {MAX_ADS:,} ads that were removed.")
            (self._removed_ids[old_id],) = reserve_ad_ids(1)
        return self.ids.get(old_id) or self._removed_ids[old_id]


class CampaignLoader:
    """Holds one campaign's lines, packed and under new IDs, until they are written."""

    def __init__(self, line: download.CampaignLine) -> None:
        self.line, self.renumbering = line, Renumbering()
        # By the tag of their lines, or by their table: records, and for the CARRIED tables packed arrays.
        self.rows: defaultdict[str, list[Any]] = defaultdict(list)
        self.periods: dict[int, Period] = {}
        self.plans: list[StoredPlan] = []
        self.applied: deque[tuple[Plan, dict[str, Decimal]]] = deque(maxlen=30)  # a month of plans
        self.size = 0  # in bytes, once stored

    def add(self, line: download.Line) -> None:
        match line:
            case download.ListLine(rows):
                self._add_list(str(line.__struct_config__.tag), rows)
            case download.RowsLine(table, columns, rows):
                if columns != carried_columns(_known(CARRIED, table)):
                    raise _damaged(f"it has other columns than the table “{table}”")
                self._add_integers(table, self._by_column(columns, rows, missing=None))
            case download.RecordsLine(table, rows):
                self.rows[table] += [self.renumbering.checked(_record(table, row)) for row in rows]
            case download.PlanLine():
                self._add_plan(line)

    def _add_list(self, name: str, rows: list[Any]) -> None:
        if name in ("ads", "merged_ads"):
            self.renumbering.add([row[0] for row in rows])
            self.rows["ads"] += [(*row, None)[:3] for row in self.renumbering.checked(rows)]
        elif name in download.OLDER_ROWS:
            table, columns = download.OLDER_ROWS[name]
            self._add_integers(table, self._by_column(columns, rows, missing=-1))
        elif name == "periods":
            self.periods.update(self.renumbering.checked(rows))
        else:
            self.rows[name] += map(self._change if name == "changes" else self.renumbering.checked, rows)

    def _by_column(self, columns: list[str], rows: list[Any], missing: int | None) -> dict[str, Ints]:
        if any(len(row) != len(columns) for row in rows):
            raise _damaged("a row has other columns than its table")
        cells = np.array([NULL if cell == missing else cell for cell in chain(*rows)], np.int64)
        given = dict(zip(columns, cells.reshape(-1, len(columns)).T, strict=True))
        if "period" in given:
            periods = [_known(self.periods, each) for each in given["period"].tolist()]
            given["first_day"], given["last_day"] = ends_of(periods).T
            given["dated"] = np.array([each.dated for each in periods])
        return given

    def _add_integers(self, name: str, given: dict[str, Ints]) -> None:
        table = CARRIED[name]
        rows = np.zeros((len(given["first_day"]), len(own_columns(table))), np.int64)
        for column, values in zip(own_columns(table), rows.T, strict=True):
            values[:] = given.get(column.name, 0)
            is_sound = isinstance(column.type, BigInteger) | ((values >= 0) & (values < 2**31))
            if not np.where(values == NULL, bool(column.nullable), is_sound).all():
                raise _damaged(f"“{column.name}” is missing or out of range")
            if column.name.endswith("_in"):
                self._check_numbers([values.max(initial=0)])
        if "ad_id" in given:
            ids = self.renumbering.ids
            if "replaced_in" in given:  # what a change replaced may be of an ad that has since been removed
                rows = rows[[each in ids for each in rows[:, 0].tolist()]]
            rows[:, 0] = [_known(ids, each) for each in rows[:, 0].tolist()]
        self.rows[name].append(pack(rows.tobytes()))
        self.size += ROW_BYTES * len(rows)

    def _integers(self, table: str) -> Ints:
        unpacked = b"".join(map(zstandard.decompress, self.rows[table]))
        return np.frombuffer(unpacked, np.int64).reshape(-1, len(own_columns(CARRIED[table])))

    def _add_plan(self, line: download.PlanLine) -> None:
        checked = self.renumbering.checked
        stored = packed(plan := checked(line.plan))
        try:
            wording.worded(plan)
        except (KeyError, ValueError):
            raise Refusal("A plan has a message that this release cannot word.") from None
        stored.issued_in, stored.created_at = line.issued_in, checked(line.created_at)
        keys = {old.key: new.key for old, new in zip(line.plan.rows, plan.rows, strict=True)}
        applied = {keys[key]: checked(amount) for key, amount in line.applied_amounts.items() if key in keys}
        applied = applied or (plan.amounts if line.applied_at else {})
        note_applied(stored, applied, checked(line.applied_at))
        if applied and plan.settings.currency == self.line.settings.currency:
            self.applied.append((plan, applied))
        del stored.plan  # only its packed form stays in memory
        self.plans.append(stored)
        self.size += len(stored.document)

    def _change(self, change: download.ChangeRow) -> dict[str, Any]:
        """Returns its columns. What an undo would put back must be as sound as what is there."""
        revised = change.revisions
        records: dict[str, Any] = {
            table: [[row and _record(table, row) for row in pair] for pair in pairs]
            for table, pairs in revised.rows.items()
        }
        accounts, holders = (
            tuple(filter(None, chain(*each))) for each in (revised.accounts, revised.holders)
        )
        check_results(replace(Results.empty(), accounts=accounts, holders=holders))
        columns = msgspec.structs.asdict(change) | {"revisions": replace(revised, rows=records)}
        # Version 1 named the team that a campaign was moved to, and kept nothing of a merge.
        if change.kind is Kind.SETTINGS and change.summary.startswith("Moved the campaign to "):
            columns["summary"] = MOVED
        if change.is_reversible is None:
            columns["is_reversible"] = change.kind in (Kind.ENTRY, Kind.IMPORT, Kind.DELETION)
        return self.renumbering.checked(columns)

    def finish(self, team: Team) -> None:
        """Checks that the lines fit together, and holds the results to the checks of every other way in."""
        line, rows, checked = self.line, self.rows, self.renumbering.checked
        self.campaign = new_campaign(team.id, line.name, checked(line.settings), line.time_zone)
        self.campaign.created_at = checked(line.created_at)
        if not self.plans:
            raise _damaged(f"“{self.campaign.name}” has no plan")
        if len(rows["comments"]) > MAX_COMMENTS:
            raise Refusal(f"A campaign can have {MAX_COMMENTS} comments.")
        self._check_keys()
        first, last, _, age, age_before = self._integers("restatements").T[:5]
        if (first > last).any() or (age_before >= age).any():
            raise _damaged("a period was reported again at an age that is no greater")

        ads = tuple(ad for ad, _, merged_in in rows["ads"] if merged_in is None)
        places = replace(Results.empty(ads), accounts=tuple(rows["accounts"]), holders=tuple(rows["holders"]))
        figures = self._integers("figures")
        stored = stored_of(places.on_outcomes(rows["outcomes"]), figures, self._integers("outcome_figures"))
        if len(stored.results) < len(figures):
            raise _damaged("it has results of an ad that was merged into another")
        checked([*stored.results.periods, *(account.place for account in places.accounts)])
        check_results(stored.results)
        rows["holders"] = list(with_earlier_ticks(stored.results, self.applied).holders)
        self.cache = packed_for_cache(stored)

    def _check_keys(self) -> None:
        rows = self.rows
        changes = [change["number"] for change in rows["changes"]]
        of_ads = (number or 0 for _, *numbers in rows["ads"] + rows["earlier_ads"] for number in numbers)
        self._check_numbers([*changes, *of_ads, *(plan.issued_in for plan in self.plans)])
        ads = {ad.id: ad for ad, *_ in rows["ads"]}
        for ad_id in [ad.id for ad, _ in rows["earlier_ads"]] + [alias.ad_id for alias in rows["aliases"]]:
            _known(ads, ad_id)
        key_lists = [changes, [(ad.id, number) for ad, number in rows["earlier_ads"]]]
        key_lists += [list(map(table.key_of, rows[name])) for name, table in RECORD_TABLES.items()]
        is_repeated = any(len(set(keys)) < len(keys) for keys in key_lists)
        for name, table in CARRIED.items():
            keys = self._integers(name)[:, [column.primary_key for column in own_columns(table)]]
            is_repeated |= not np.diff(keys[np.lexsort(keys.T)], axis=0).any(axis=1).all()
        if is_repeated:
            raise _damaged("it has the same record twice")

    def _check_numbers(self, numbers: Iterable[int]) -> None:
        """A later change would otherwise take such a number, and be mistaken for its writer."""
        if max(numbers, default=0) > self.line.last_change:
            raise _damaged(f"“{self.line.name}” refers to a change after its last one")

    @transaction()
    def write(self, team: Team, author: str) -> bool:
        """False if another request has loaded the campaign meanwhile."""
        campaign, line, rows = self.campaign, self.line, self.rows
        staged = {table: Bulk.of_rows(table, self._integers(name)) for name, table in CARRIED.items()}
        lock_members(team)
        if has_campaign_from(team.id, line.created_at):
            return False
        campaign.is_archived, campaign.is_simulated = line.is_archived, line.is_simulated
        campaign.version, campaign.stored_bytes = line.last_change + 1, self.size
        add_campaign(campaign)
        for signature, habits in line.layouts.items():
            save_layout(campaign, signature, msgspec.to_builtins(habits))
        insert_ads(campaign.id, rows["ads"])
        insert_earlier_ads(rows["earlier_ads"])
        save_accounts_and_holders(campaign.id, rows["accounts"], rows["holders"])
        for name, records in RECORD_TABLES.items():
            records.write(campaign.id, [(None, record) for record in rows[name]])
        for table, integers in staged.items():
            integers.upsert_into(table, campaign.id)
        save_cache(campaign, self.cache)
        upsert_rows(Change.__table__, rows["changes"], campaign_id=campaign.id)
        if line.hidden_sections:
            save_options(campaign, hidden=line.hidden_sections)
        for span, text in rows["comments"]:
            save_comment(campaign, span, text)
        for plan in self.plans:
            plan.campaign_id = campaign.id
        db.session.add_all(self.plans)
        add_change(campaign, author, Kind.SETTINGS, "Loaded the campaign and its history from a download")
        return True
