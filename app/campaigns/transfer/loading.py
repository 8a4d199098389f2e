"""Adds the campaigns of a download to a team: all of them, or none."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import IO

import msgspec
import numpy as np
from sqlalchemy import Table

from app import formats
from app.campaigns.campaigns import new_campaign
from app.campaigns.transfer import checking, lines
from app.campaigns.transfer.reading import read_lines
from app.campaigns.transfer.renumbering import renumbered_plan, renumbered_settings
from app.ingest.capacity import MAX_ADS, MAX_CELLS
from app.records.ads import Ad
from app.records.errors import Refusal
from app.records.results import Period
from app.store import transfer
from app.store.bulk import insert_integers
from app.store.campaigns import campaigns_of
from app.store.changes import Kind, add_change
from app.store.imports import save_layout
from app.store.plans import add_plan
from app.store.results import load_history
from app.store.teams import Team


@dataclass(frozen=True)
class Loaded:
    added: int
    skipped: int

    @property
    def summary(self) -> str:
        skipped = f" Left out {self.skipped:,} that the team already has." if self.skipped else ""
        return f"Loaded {formats.count(self.added, 'campaign')}.{skipped}"


def load_download(team: Team, author: str, file: IO[bytes], *, limited: bool = True) -> Loaded:
    """A campaign that was created at the same instant as one of the team's is that one, and is left out."""
    added, skipped, loader = 0, 0, None
    with transfer.loading_into(team):
        present = {campaign.created_at for campaign in campaigns_of([team.id])}
        for line in read_lines(file, limited=limited):
            if not isinstance(line, lines.CampaignLine | lines.EndLine):
                if loader:
                    loader.add(line)
                elif not skipped:
                    raise Refusal("The file has data that belongs to no campaign.")
                continue
            if loader:
                loader.finish(author)
            loader = None
            if isinstance(line, lines.CampaignLine):
                if line.created_at in present:
                    skipped += 1
                else:
                    loader, added = CampaignLoader(team, line), added + 1
    return Loaded(added, skipped)


class CampaignLoader:
    """Stores one campaign's lines under new IDs."""

    def __init__(self, team: Team, line: lines.CampaignLine) -> None:
        checking.check_times(line.created_at)
        checking.check_stored_settings(line.settings)
        self.campaign = new_campaign(team.id, line.name, line.settings, line.time_zone)
        self.campaign.is_archived, self.campaign.is_simulated = line.is_archived, line.is_simulated
        self.campaign.version, self.campaign.created_at = line.last_change, line.created_at
        for signature, habits in line.layouts.items():
            save_layout(self.campaign, signature, msgspec.to_builtins(habits))
        # New IDs by the file's. Ads that were removed live on in plans.
        self.ads: dict[int | None, int] = {}
        self.removed_ads: dict[int, int] = {}
        self.periods: dict[int | None, int] = {}
        self.results = 0
        self.has_plan = False

    def add(self, line: lines.AnyLine) -> None:
        match line:
            case lines.AdsLine(rows):
                self._add_ads(rows)
            case lines.EarlierAdsLine(rows):
                self._check_ads(rows)
                ids = _looked_up([ad.id for ad, _ in rows], self.ads)
                transfer.insert_earlier_ads(ids, rows)
            case lines.PeriodsLine(rows):
                self._add_periods(rows)
            case lines.ResultsLine() | lines.EarlierResultsLine() | lines.SightingsLine():
                self._add_integers(lines.INTEGER_TABLES[type(line)], line.rows)
            case lines.ChangesLine(rows):
                self._check_numbers(change.number for change in rows)
                checking.check_times(*(change.created_at for change in rows))
                transfer.insert_changes(self.campaign, [msgspec.structs.asdict(change) for change in rows])
            case lines.PlanLine():
                self._add_plan(line)

    def finish(self, author: str) -> None:
        campaign = self.campaign
        if not self.has_plan:
            raise Refusal(f"“{campaign.name}” has no plan.")
        checking.check_history(load_history(campaign))
        campaign.settings = renumbered_settings(campaign.settings, self._new_ad_id)
        campaign.version += 1
        add_change(campaign, author, Kind.SETTINGS, "Loaded the campaign and its history from a download")

    def _add_ads(self, rows: list[tuple[Ad, int]]) -> None:
        self._check_ads(rows)
        if len(self.ads) + len(rows) > MAX_ADS:
            raise Refusal(f"A campaign holds up to {MAX_ADS:,} ads.")
        _note_ids(self.ads, [ad.id for ad, _ in rows], transfer.insert_ads(self.campaign, rows))

    def _add_periods(self, rows: list[tuple[int, Period]]) -> None:
        for _, period in rows:
            checking.check_period(period)
        new_ids = transfer.insert_periods(self.campaign, [period for _, period in rows])
        _note_ids(self.periods, [its_id for its_id, _ in rows], new_ids)

    def _add_integers(self, table: Table, rows: Iterable[tuple[int, ...]]) -> None:
        values = np.array(rows, np.int64).reshape(-1, len(table.c))
        for name, column in zip(table.c.keys(), values.T, strict=True):
            if name.endswith("_id"):
                column[:] = _looked_up(column.tolist(), self.ads if name == "ad_id" else self.periods)
            elif name.endswith("_in"):
                self._check_numbers([column.max(initial=0)])
        self.results += len(values) * (table.name == "results")
        if self.results > MAX_CELLS:
            raise Refusal(f"A campaign holds up to {MAX_CELLS:,} results.")
        insert_integers(table, table.c.keys(), values)

    def _add_plan(self, line: lines.PlanLine) -> None:
        self._check_numbers([line.issued_in])
        checking.check_times(line.created_at, line.applied_at)
        checking.check_plan(line.plan)
        stored = add_plan(self.campaign, renumbered_plan(line.plan, self._new_ad_id))
        stored.issued_in, stored.created_at, stored.applied_at = (
            line.issued_in,
            line.created_at,
            line.applied_at,
        )
        transfer.write_pending()
        self.has_plan = True

    def _new_ad_id(self, old_id: int) -> int:
        if old_id in self.ads:
            return self.ads[old_id]
        if old_id not in self.removed_ads:
            if len(self.removed_ads) >= MAX_ADS:
                raise Refusal(f"A campaign’s plans name more than {MAX_ADS:,} ads that were removed.")
            self.removed_ads[old_id] = transfer.spend_ad_id(self.campaign)
        return self.removed_ads[old_id]

    def _check_ads(self, rows: list[tuple[Ad, int]]) -> None:
        checking.check_ads(ad for ad, _ in rows)
        self._check_numbers(number for _, number in rows)

    def _check_numbers(self, numbers: Iterable[int]) -> None:
        """A later change would otherwise take such a number, and be mistaken for its writer."""
        if max(numbers, default=0) > self.campaign.version:
            raise Refusal(f"“{self.campaign.name}” refers to a change after its last one.")


def _note_ids(known: dict[int | None, int], old_ids: list[int | None], new_ids: Iterable[int]) -> None:
    expected = len(known) + len(old_ids)
    known.update(zip(old_ids, new_ids, strict=True))
    if len(known) != expected:
        raise Refusal("The file gives two ads or two periods the same ID.")


def _looked_up(old_ids: list[int | None], known: dict[int | None, int]) -> list[int]:
    try:
        return [known[old_id] for old_id in old_ids]
    except KeyError:
        raise Refusal("The file refers to an ad or a period that its campaign does not have.") from None
