"""Pulling sources, setting budgets and sending digests, each when it is due.

A row's lease, not the queue, decides who does the work. So a job that comes twice does nothing twice.
"""

from datetime import timedelta

from app.features.overview.service import send_digest
from app.features.sources.service.automatic import approve_by_itself, put_back_by_itself
from app.features.sources.service.syncing import sync_source
from app.features.sources.service.writing import carry_out
from app.jobs import Pool, job, periodic
from app.mail import send_mail
from app.store import sources as store
from app.store.database import after_commit, transaction
from app.store.reports import digests_to_send


@periodic(timedelta(minutes=1))
def start_what_is_due() -> None:
    with transaction():
        store.erase_stopped_credentials()
    for campaign in store.campaigns_to_put_back():
        put_back_by_itself(campaign)
    for update_id, team_id in store.updates_to_carry_out():
        start_update(update_id, team_id)
    for source_id, team_id in store.active_sources(only_due=True):
        start_sync(source_id, team_id)
    for way, digest_id in digests_to_send():
        digest.start(way, digest_id, team_id=None, key=f"{way} {digest_id}")


def start_sync(source_id: int, team_id: int | None) -> None:
    after_commit(lambda: sync.start(source_id, team_id=team_id, key=str(source_id)))


def start_update(update_id: int, team_id: int | None) -> None:
    after_commit(lambda: set_budgets.start(update_id, team_id=team_id, key=str(update_id)))


@job(Pool.WAITING)
def sync(source_id: int) -> None:
    if sync_source(source_id) and (source := store.find_source(source_id)):
        team_id = source.campaign.team_id
        if update_id := approve_by_itself(source.campaign):  # a month is protected after a failed pull too
            start_update(update_id, team_id)


@job(Pool.WAITING)
def set_budgets(update_id: int) -> None:
    carry_out(update_id)


@job(Pool.WAITING)
def digest(way: str, digest_id: int) -> None:
    send_digest(way, digest_id, lambda to, subject, text: send_mail(to, subject, "digest", text=text))
