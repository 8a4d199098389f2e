"""Writes a team's download."""

import zlib
from collections.abc import Iterator
from typing import Any

import msgspec

from app.campaigns.transfer import lines
from app.readers import Answers
from app.store import transfer
from app.store.campaigns import Campaign, campaigns_of
from app.store.database import utc_now
from app.store.imports import load_layouts
from app.store.plans import all_plans
from app.store.results import load_periods
from app.store.teams import Team, members_of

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
        msgspec.convert(load_layouts(campaign), dict[str, Answers]),
    )
    yield from map(lines.AdsLine, _batches(transfer.dated_ads(campaign)))
    yield from map(lines.EarlierAdsLine, _batches(transfer.dated_earlier_ads(campaign)))
    periods = [(its_id, period) for period, its_id in load_periods(campaign.id).items()]
    yield from map(lines.PeriodsLine, _batches(periods))
    for line, table in lines.INTEGER_TABLES.items():
        yield from (line(rows.tolist()) for rows in _batches(transfer.integer_rows(table, campaign)))
    changes = msgspec.convert(transfer.all_changes(campaign), list[lines.ChangeRow], from_attributes=True)
    yield from map(lines.ChangesLine, _batches(changes))
    for stored in all_plans(campaign):
        yield lines.PlanLine(stored.issued_in, stored.created_at, stored.applied_at, stored.plan)


def _batches(rows: Any) -> Iterator[Any]:
    return (
        rows[start : start + lines.ITEMS_ON_A_LINE] for start in range(0, len(rows), lines.ITEMS_ON_A_LINE)
    )
