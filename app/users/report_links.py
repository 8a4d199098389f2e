"""Sharing a report by a link, and revoking the link."""

from app.records.errors import Conflict, Refusal
from app.records.results import Period
from app.store.campaigns import Campaign
from app.store.database import db, transaction
from app.store.grants import grant
from app.store.report_links import ReportLink, drop_link, links_of
from app.store.tokens import digest, new_secret
from app.store.users import User

MAX_LINKS = 200  # for one campaign: a weekly report for four years


@transaction()
def share_report(campaign: Campaign, span: Period, maker: User) -> str:
    """Returns the link's secret, which cannot be had again."""
    if len(links_of(campaign)) >= MAX_LINKS:
        raise Refusal(f"A campaign can have {MAX_LINKS} links. Revoke some that are no longer needed.")
    secret = new_secret()
    link = ReportLink(campaign=campaign, digest=digest(secret), author=maker.email)
    link.span_first, link.span_last, link.span_dated = span.first, span.last, span.dated
    grant(link, maker)
    db.session.add(link)
    return secret


@transaction()
def revoke_link(campaign: Campaign, link_id: int) -> None:
    if not drop_link(campaign, link_id):
        raise Conflict("That link had been revoked already.")
