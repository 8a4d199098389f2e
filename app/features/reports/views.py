"""The report, what a team adds to it, and the links that share it."""

from base64 import b64encode
from collections.abc import Callable
from typing import Any

from flask import Blueprint, abort, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from app.features.reports.service.figures import report_of
from app.features.reports.service.reports import (
    MAX_LOGO_BYTES,
    mail_report,
    month_to_mail,
    revoke_link,
    set_brand,
    set_comment,
    set_recipients,
    set_sections,
    share_report,
)
from app.http import charts
from app.http.access import can_edit, load_campaign, signed_in_user
from app.http.allowances import throttle
from app.http.forms import conflict_flashed
from app.http.protection import public_url
from app.mail import can_send_mail, send_mail
from app.planner.pacing import month_of
from app.planner.sums import parse_span, together
from app.records.errors import Refusal
from app.records.reports import Brand, Report, Section
from app.records.results import Period
from app.store.campaigns import Campaign
from app.store.reports import brand_of, comments_of, follow_link, links_of, options_of
from app.store.results import periods_with_results
from app.store.teams import Role

blueprint = Blueprint("reports", __name__)

# The address is the secret, so it must reach no other page and no search engine.
SHARED_HEADERS = {"Referrer-Policy": "no-referrer", "X-Robots-Tag": "noindex, nofollow"}
MONTHS_OFFERED = 13


@blueprint.get("/campaigns/<int:campaign_id>/report")
def show(campaign_id: int) -> ResponseReturnValue:
    campaign = load_campaign(campaign_id)
    try:
        span = _chosen_span() or (_month_due(campaign) if can_edit(campaign) else None)
        return _render(campaign, report=report_of(campaign, span))
    except Refusal as refusal:
        return _render(campaign, refusal=refusal), 400


@blueprint.post("/campaigns/<int:campaign_id>/report/links")
def share(campaign_id: int) -> ResponseReturnValue:
    """Shows the new link on this response alone, since only its hash is kept."""
    campaign = load_campaign(campaign_id, Role.EDITOR)
    try:
        report = report_of(campaign, _chosen_span())
        if report is None:
            raise Refusal("There are no results in that span, so there is no report to share.")
        secret = share_report(campaign, report.totals.period, signed_in_user())
    except Refusal as refusal:
        return _render(campaign, refusal=refusal), 400
    return _render(campaign, report=report, new_link=public_url(".shared", secret=secret))


@blueprint.post("/campaigns/<int:campaign_id>/report/links/<int:link_id>/revoke")
def revoke(campaign_id: int, link_id: int) -> ResponseReturnValue:
    with conflict_flashed():
        revoke_link(load_campaign(campaign_id, Role.EDITOR), link_id)
        flash("Revoked. That link no longer opens the report.")
    return redirect(url_for(".show", campaign_id=campaign_id))


@blueprint.post("/campaigns/<int:campaign_id>/report/comment")
def comment(campaign_id: int) -> ResponseReturnValue:
    campaign = load_campaign(campaign_id, Role.EDITOR)
    span = _chosen_span() or abort(400, "Choose the report’s span first.")
    return _saving(campaign, lambda: set_comment(campaign, span, request.form.get("text", "")))


@blueprint.post("/campaigns/<int:campaign_id>/report/brand")
def brand(campaign_id: int) -> ResponseReturnValue:
    """The brand is the team's, so it shows on all of the team's reports."""
    campaign, name = load_campaign(campaign_id, Role.EDITOR), request.form.get("name", "")
    logo = request.files["logo"].read(MAX_LOGO_BYTES + 1) if "logo" in request.files else None
    team_id, keep_logo = campaign.team_id or abort(404), "remove_logo" not in request.form
    return _saving(campaign, lambda: set_brand(team_id, name, logo, keep_logo=keep_logo))


@blueprint.post("/campaigns/<int:campaign_id>/report/options")
def options(campaign_id: int) -> ResponseReturnValue:
    """One form has the sections, and another the recipients."""
    campaign = load_campaign(campaign_id, Role.EDITOR)
    if "recipients" not in request.form:
        return _saving(campaign, lambda: set_sections(campaign, request.form.getlist("sections")))
    note = "Nothing is mailed until you approve each month’s report."
    return _saving(campaign, lambda: set_recipients(campaign, request.form["recipients"]), note)


@blueprint.post("/campaigns/<int:campaign_id>/report/mail")
def approve(campaign_id: int) -> ResponseReturnValue:
    """The form names the month and the recipients that were shown, so that nothing else is approved."""
    campaign, user, span = load_campaign(campaign_id, Role.EDITOR), signed_in_user(), _chosen_span()
    chosen, report = options_of(campaign), report_of(campaign, span)
    is_as_shown = " ".join(chosen.recipients) == request.form.get("recipients")
    if not (report and span and is_as_shown and span == _month_due(campaign)):
        flash(
            "Nothing was mailed: that report is no longer waiting, or its recipients have changed.", "warning"
        )
        return redirect(_address(campaign, span))
    throttle("invitation", user.id)
    sheet, month = _sheet(campaign, report), f"{span.start:%B %Y}"
    letter = {"campaign": campaign, "report": report, "month": month, "comment": sheet["comments"].get(span)}
    letter["sender"] = f"{sheet['brand_name']} ({user.email})" if sheet["brand_name"] else user.email

    def send(recipient: str, secret: str) -> bool:
        link = public_url(".shared", secret=secret)
        return send_mail(recipient, f"{campaign.name}: report for {month}", "report", link=link, **letter)

    with conflict_flashed():
        if refused := mail_report(campaign, chosen, span, user, send):
            flash(
                f"The report is mailed, but not to {', '.join(refused)}. Share a link with them.", "warning"
            )
        else:
            flash(f"The report for {month} is mailed.")
    return redirect(_address(campaign, span))


@blueprint.get("/reports/<secret>")
def shared(secret: str) -> ResponseReturnValue:
    campaign, span = follow_link(secret) or abort(404, "This link has been revoked, or was not copied whole.")
    return render_template(
        "reports/shared.html", **_sheet(campaign, report_of(campaign, span))
    ), SHARED_HEADERS


def _chosen_span() -> Period | None:
    return parse_span(request.values.get("from", ""), request.values.get("to", ""))


def _saving(
    campaign: Campaign, save: Callable[[], bool], note: str = "It shows on shared links too."
) -> ResponseReturnValue:
    """`save` returns whether anything changed."""
    span = _chosen_span()
    try:
        flash(f"Saved. {note}" if save() else "Nothing changed.")
    except Refusal as refusal:
        return _render(campaign, report_of(campaign, span), refusal=refusal), 400
    return redirect(_address(campaign, span))


@blueprint.app_template_global("report_url")
def _address(campaign: Campaign, span: Period | None, endpoint: str = "reports.show") -> str:
    ends: dict[str, Any] = dict(zip(("from", "to"), span.as_text(), strict=True)) if span else {}
    return url_for(endpoint, campaign_id=campaign.id, **ends)


def _month_due(campaign: Campaign) -> Period | None:
    latest = max(periods_with_results(campaign), default=None)
    return month_to_mail(options_of(campaign), latest, campaign.today())


def _render(campaign: Campaign, report: Report | None = None, **page: object) -> str:
    links = links_of(campaign) if can_edit(campaign) else []
    if can_edit(campaign) and can_send_mail():
        page |= {"recipients": options_of(campaign).recipients, "month_due": _month_due(campaign)}
    with_results = {month_of(each.last) for each in periods_with_results(campaign) if each.dated}
    months = sorted(with_results, reverse=True)[:MONTHS_OFFERED]
    return render_template(
        "reports/show.html", links=links, months=months, **_sheet(campaign, report), **page
    )


def _sheet(campaign: Campaign, report: Report | None) -> dict[str, Any]:
    """The logo travels inside the page, so it needs no address that an outsider could ask for."""
    brand, chosen = brand_of(campaign.team_id) or Brand(), options_of(campaign)
    return {
        "campaign": campaign,
        "report": report,
        "together": together,
        "month_of": month_of,
        "charts": charts,
        "sections": set(Section).difference(chosen.hidden),
        "brand_name": brand.name,
        "logo_url": brand.logo and f"data:image/png;base64,{b64encode(brand.logo).decode()}",
        "comments": {comment.span: comment.text for comment in comments_of(campaign)},
    }
