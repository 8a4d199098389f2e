"""Sends each digest when it is due."""

from datetime import timedelta

from app.features.overview.service import send_digest
from app.jobs import Pool, job, periodic
from app.mail import send_mail
from app.store.reports import digests_to_send


@periodic(timedelta(minutes=1))
def start_due_digests() -> None:
    for way, digest_id in digests_to_send():
        digest.start(way, digest_id, team_id=None, key=f"{way} {digest_id}")


@job(Pool.WAITING)
def digest(way: str, digest_id: int) -> None:
    send_digest(way, digest_id, lambda to, subject, text: send_mail(to, subject, "digest", text=text))
