"""What the overview and the digest say of sources and of setting budgets."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta

from app import formats
from app.store.campaigns import Campaign
from app.store.database import utc_now
from app.store.sources import Remedy, Source, auto_applies_of, protections_of, sources_of, stopped_updates

LATE_AFTER = timedelta(hours=3)  # of being due, so that no server can be running the schedule
PUT_BACK_WITHIN = timedelta(minutes=10)
EXPIRY_NOTICE = timedelta(days=10)
STOPPED_SHEET = "Whoever added it can no longer edit here. An owner can take it over on the team’s page."
_ADVICE = {
    Remedy.WAIT: " It will be tried again by itself.",
    Remedy.ANSWER: " Answer this under Sources.",
    Remedy.IMPORT: " Import it once by hand, from Sources: your choices are remembered.",
}


def trouble_with(source: Source) -> str:
    """Its cause and what to do, or nothing."""
    connection = source.connection
    if connection and connection.is_stopped:
        return "Whoever made its connection is no longer an owner of the team. Connect again."
    if source.is_stopped:
        return STOPPED_SHEET
    if source.remedy:
        return source.outcome + _ADVICE.get(source.remedy, "")
    if source.due_at and source.due_at < utc_now() - LATE_AFTER:
        return "It was not pulled when it was due. Sync it now, and tell whoever runs this site."
    if connection and connection.expires_at and connection.expires_at < utc_now() + EXPIRY_NOTICE:
        return f"Its token expires on {formats.day(connection.expires_at.date())}. Connect again before then."
    return ""


def source_troubles(campaigns: Sequence[Campaign]) -> dict[int, list[str]]:
    """By campaign ID, in one query."""
    troubles = defaultdict(list)
    for source in sources_of(campaigns):
        if trouble := trouble_with(source):
            troubles[source.campaign_id].append(f"{source.name}: {trouble}")
    return troubles


def apply_troubles(campaigns: Sequence[Campaign]) -> dict[int, str]:
    """By campaign ID, in three queries: what we were to change on a platform, or did, that needs a person."""
    now, troubles = utc_now(), {}
    for leave in auto_applies_of(campaigns):
        if leave.is_stopped and leave.held_back:
            troubles[leave.campaign_id] = leave.held_back
    for update in protections_of(campaigns):
        if update.lasts_until and update.lasts_until < now - PUT_BACK_WITHIN:
            troubles[update.campaign_id] = "The budgets that protected last month have not been put back."
        elif update.created_at > now - timedelta(days=1):
            troubles[update.campaign_id] = "Budgets were lowered or paused to protect the month’s budget."
    for update in stopped_updates(campaigns, now - timedelta(days=1)):
        what = "Not every budget was put back" if update.is_revert else "Setting the budgets stopped"
        troubles[update.campaign_id] = f"{what}. {update.problem}"
    return troubles
