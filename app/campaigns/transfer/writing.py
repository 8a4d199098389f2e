"""Writes a team's download."""

import zlib
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
import numpy as np

from app.campaigns.transfer import lines
from app.readers import Habit
from app.records.results import Period
from app.store import transfer
from app.store.ads import load_accounts_and_holders
from app.store.branding import brand_of, comments_of
from app.store.bulk import fetch_integers
from app.store.campaigns import Campaign, campaigns_of
from app.store.database import utc_now
from app.store.imports import load_layouts
from app.store.plans import all_plans
from app.store.result_tables import Block, Unpacked
from app.store.results import all_reports, blocks_of, replaced_by_changes
from app.store.teams import Team, members_of

_HOLDERS_ON_A_LINE = 20  # one may have years of days
_GZIP = 31  # zlib's code for that wrapping
_LEVEL = 3  # within a fifth of the default's size, in a third of its time


def write_download(team_id: int) -> Iterator[bytes]:
    """The team as it was at one moment, piece by piece, while others go on changing it."""
    packer = zlib.compressobj(_LEVEL, wbits=_GZIP)
    with transfer.one_moment_of(team_id) as team:
        for line in _team_lines(team):
            if piece := packer.compress(msgspec.json.encode(line) + b"\n"):
                yield piece
    yield packer.flush()


def _team_lines(team: Team) -> Iterator[msgspec.Struct]:
    members = {member.user.email: member.role.label for member in members_of(team)}
    yield lines.TeamLine(lines.FORMAT, lines.VERSION, team.name, utc_now(), members)
    if brand := brand_of(team.id):
        yield lines.BrandLine(brand.name, brand.logo)
    for campaign in campaigns_of([team.id]):
        yield from _campaign_lines(campaign)
    yield lines.EndLine()


def _campaign_lines(campaign: Campaign) -> Iterator[lines.Line]:
    yield lines.CampaignLine(
        campaign.name,
        campaign.time_zone,
        campaign.settings,
        campaign.is_archived,
        campaign.is_simulated,
        campaign.version,
        campaign.created_at,
        msgspec.convert(load_layouts(campaign), dict[str, Habit]),
    )
    ads, (accounts, holders) = transfer.dated_ads(campaign), load_accounts_and_holders(campaign.id)
    yield from map(
        lines.AdsLine, _batches([(ad, added_in) for ad, added_in, merged_in in ads if not merged_in])
    )
    yield from map(lines.MergedAdsLine, _batches([dated for dated in ads if dated[2]]))
    yield from map(lines.EarlierAdsLine, _batches(transfer.dated_earlier_ads(campaign)))
    yield from map(lines.AccountsLine, _batches(accounts))
    yield from map(lines.HoldersLine, _batches(holders, _HOLDERS_ON_A_LINE))
    period_ids: dict[Period, int] = {}
    yield from _result_lines(lines.ResultsLine, blocks_of(campaign), period_ids)
    for number, blocks in replaced_by_changes(campaign, range(campaign.version + 1)):
        yield from _result_lines(lines.EarlierResultsLine, blocks, period_ids, number)
    yield from (
        lines.RestatementsLine(rows.tolist()) for rows in _batches(fetch_integers(all_reports(campaign)))
    )
    for change in transfer.all_changes(campaign):
        yield lines.ChangesLine([msgspec.convert(change, lines.ChangeRow, from_attributes=True)])
    yield from map(lines.CommentsLine, _batches([(each.span, each.text) for each in comments_of(campaign)]))
    for each in all_plans(campaign):
        yield lines.PlanLine(
            each.issued_in, each.created_at, each.applied_at, each.plan, each.applied_amounts
        )


def _result_lines(
    line: Callable[[Any], lines.Line], blocks: list[Block], period_ids: dict[Period, int], *replaced_in: int
) -> Iterator[lines.Line]:
    """They begin with those of their periods that have no ID yet."""
    new = list(
        enumerate((each.period for each in blocks if each.period not in period_ids), len(period_ids) + 1)
    )
    period_ids.update((period, its_id) for its_id, period in new)
    yield from map(lines.PeriodsLine, _batches(new))
    periods, period_index, rows = Unpacked.of(blocks)
    ids = np.array([period_ids[period] for period in periods], np.int64)[period_index]
    for some_ids, some in zip(_batches(ids), _batches(rows), strict=True):
        numbers = (np.full(len(some), number) for number in replaced_in)
        yield line(np.column_stack([some_ids, some[:, 0], *numbers, some[:, 1:]]).tolist())


def _batches(rows: Any, size: int = lines.ITEMS_ON_A_LINE) -> Iterator[Any]:
    return (rows[start : start + size] for start in range(0, len(rows), size))
