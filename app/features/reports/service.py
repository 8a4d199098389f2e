"""Loads reports and track records, keeps what a team adds to them, and sends them by link or by mail."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import date
from io import BytesIO

from PIL import Image, ImageOps

from app.features.reports.figures import PastPlans, make_report, usual_span
from app.ingest.checks import tidy_name
from app.mail import MailFailed, mailable_email
from app.planner.calendar import joined
from app.planner.observing import observe
from app.planner.pacing import month_of
from app.planner.sums import extent, reporting
from app.records.errors import Conflict, Refusal
from app.records.reports import Report, Section, TrackRecord
from app.records.results import Period
from app.store import reports as store
from app.store.campaigns import Campaign
from app.store.database import db, delete_rows, transaction
from app.store.plans import previous_plan, settings_by_month, standing_plans
from app.store.results import history_of, load_history, load_results
from app.store.teams import User, digest, grant, new_secret

PLANS_BEFORE = 180  # days before the span, in which a change that still stands may have been made
LOGO_FORMATS = ("PNG", "JPEG", "WEBP")  # an SVG may hold scripts
MAX_LOGO_BYTES = 2_000_000
MAX_LOGO_PIXELS = 16_000_000
LOGO_SIZE = (600, 150)  # as stored: sharp in print at the size that the report shows it
MAX_COMMENT_LENGTH, MAX_COMMENT_LINES = 500, 4  # what fits on the sheet
MAX_COMMENTS = 500
MAX_LINKS = 200  # for one campaign: a weekly report for four years
MAX_RECIPIENTS = 10

SendLink = Callable[[str, str], bool]  # the address and the link's secret; whether the mail was taken


def report_of(campaign: Campaign, span: Period | None) -> Report | None:
    results, settings = load_results(campaign), campaign.settings
    if not (span := span or usual_span(joined(results.periods), settings)):
        return None
    history = history_of(campaign, results, span)
    issued = standing_plans(campaign, replace(span, first=span.first - PLANS_BEFORE))
    planned = settings_by_month(campaign) if settings.monthly else None
    return make_report(history, settings, previous_plan(campaign), span=span, issued=issued, planned=planned)


def track_record_of(campaign: Campaign) -> TrackRecord:
    previous, settings = previous_plan(campaign), campaign.settings
    observed = observe(load_history(campaign), reporting(settings, previous), previous)
    issued = standing_plans(campaign, whole) if (whole := extent(observed.periods)) else []
    open_from = campaign.today().toordinal()
    if previous and previous.judged_until is not None:
        open_from = min(open_from, previous.judged_until + 1)
    return PastPlans(observed, settings, issued).track_record(open_from)


def set_brand(team_id: int, name: str, logo: bytes | None, *, keep_logo: bool = True) -> bool:
    """Without a new logo, the old one stays or goes as `keep_logo` says. Returns whether anything changed."""
    name, brand = tidy_name(name, "name", store.MAX_BRAND_NAME_LENGTH), store.brand_of(team_id)
    old_name, old_logo = (brand.name, brand.logo) if brand else ("", None)
    logo = as_logo(logo) if logo else old_logo if keep_logo else None
    with transaction():
        store.save_brand(team_id, name, logo)
    return (name, logo) != (old_name, old_logo)


def as_logo(picture: bytes) -> bytes:
    """Draw the picture anew as a small PNG, so that nothing but its pixels reaches a reader."""
    if len(picture) > MAX_LOGO_BYTES:
        raise Refusal(f"A logo can be up to {MAX_LOGO_BYTES // 10**6} MB.", "logo")
    try:
        with Image.open(BytesIO(picture), formats=LOGO_FORMATS) as image:
            if image.width * image.height > MAX_LOGO_PIXELS:
                raise Image.DecompressionBombError
            logo = ImageOps.exif_transpose(image).convert("RGBA")
    except Image.DecompressionBombError:
        raise Refusal(f"A logo can have up to {MAX_LOGO_PIXELS // 10**6} megapixels.", "logo") from None
    except (OSError, ValueError, SyntaxError):
        raise Refusal("That file is not a whole PNG, JPEG or WebP picture.", "logo") from None
    logo.thumbnail(LOGO_SIZE)
    logo.info.clear()
    logo.save(stored := BytesIO(), "PNG")
    return stored.getvalue()


@transaction()
def set_comment(campaign: Campaign, span: Period, typed: str) -> bool:
    """An empty text removes the comment. Returns whether it changed."""
    lines = [line for each in typed.splitlines() if (line := tidy_name(each, "text", len(each)))]
    text, stored = "\n".join(lines), store.comments_of(campaign)
    if len(text) > MAX_COMMENT_LENGTH or len(lines) > MAX_COMMENT_LINES:
        most = f"{MAX_COMMENT_LENGTH} characters in {MAX_COMMENT_LINES} paragraphs"
        raise Refusal(f"To fit on the sheet, a comment can have up to {most}.", "text")
    if text and span not in stored and len(stored) >= MAX_COMMENTS:
        raise Refusal(f"A campaign can have {MAX_COMMENTS} comments. Empty an old one first.", "text")
    store.save_comment(campaign, span, text)
    return text != stored.get(span, "")


@transaction()
def share_report(campaign: Campaign, span: Period, maker: User) -> str:
    """Make a link to the span's report, and return its secret, of which only a hash is kept."""
    if len(store.links_of(campaign)) >= MAX_LINKS:
        raise Refusal(f"A campaign can have {MAX_LINKS} links. Revoke some that are no longer needed.")
    secret = new_secret()
    link = store.ReportLink(campaign=campaign, digest=digest(secret), span=span, author=maker.email)
    grant(link, maker)
    db.session.add(link)
    return secret


@transaction()
def revoke_link(campaign: Campaign, link_id: int) -> None:
    if not delete_rows(store.ReportLink, campaign_id=campaign.id, id=link_id):
        raise Conflict("That link had been revoked already.")


@transaction()
def set_sections(campaign: Campaign, shown: Iterable[str]) -> bool:
    return store.save_options(campaign, hidden=tuple(sorted(set(Section).difference(shown))))


@transaction()
def set_recipients(campaign: Campaign, typed: str) -> bool:
    recipients = tuple(dict.fromkeys(map(mailable_email, re.findall(r"[^\s,;]+", typed))))
    if len(recipients) > MAX_RECIPIENTS:
        raise Refusal(f"A report can be mailed to up to {MAX_RECIPIENTS} addresses.", "recipients")
    return store.save_options(campaign, recipients=recipients)


def month_to_mail(options: store.ReportOptions | None, latest: Period | None, today: date) -> Period | None:
    """Last month, once its results are in, if it has recipients and has not been mailed."""
    month = month_of(today.replace(day=1).toordinal() - 1)
    is_wanted = options and options.recipients and options.mailed_until < month.last
    return month if is_wanted and latest and latest.dated and latest.last >= month.last else None


def mail_report(
    campaign: Campaign, options: store.ReportOptions, month: Period, approver: User, send: SendLink
) -> list[str]:
    """Send a new link to each recipient, and return those that the mail server refused.

    If it takes none, the month can be approved again.
    """
    recipients, mailed_until = options.recipients, options.mailed_until
    with transaction():
        if not store.claim_month(campaign, month):
            raise Conflict("That month’s report has been mailed already.")
        secret = share_report(campaign, month, approver)
    refused = [recipient for recipient in recipients if not send(recipient, secret)]
    if len(refused) == len(recipients):
        with transaction():
            store.save_options(campaign, mailed_until=mailed_until)
        raise MailFailed
    return refused
