"""The report, what a team adds to it, and the links that share it."""

from base64 import b64encode
from collections.abc import Callable
from typing import Any

from flask import Blueprint, abort, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from app.features.reports import service
from app.http.access import CampaignPages, can_edit, signed_in_user
from app.http.allowances import throttle
from app.http.forms import Form, done, refusal_flashed
from app.http.protection import public_url
from app.mail import can_send_mail, send_mail
from app.planner.pacing import month_of
from app.planner.sums import parse_span, together
from app.records.errors import Conflict, Refusal
from app.records.reports import Report, Section
from app.records.results import Period
from app.store.campaigns import Campaign
from app.store.reports import Brand, brand_of, comments_of, follow_link, links_of, options_of
from app.store.results import periods_with_results

blueprint = CampaignPages("reports", "/report")
shared_report = Blueprint("shared_report", __name__)

# The address is the secret, so it must reach no other page and no search engine.
SHARED_HEADERS = {"Referrer-Policy": "no-referrer", "X-Robots-Tag": "noindex, nofollow"}
MONTHS_OFFERED = 13


@blueprint.get("")
def show(campaign: Campaign) -> ResponseReturnValue:
    form, report = Form(), None
    with form.handling(in_place=True):
        span = _chosen_span() or (_month_due(campaign) if can_edit(campaign) else None)
        report = service.report_of(campaign, span)
    return _page(campaign, form, report)


@blueprint.post("/links")
def share(campaign: Campaign) -> ResponseReturnValue:
    """Shows the new link on this response alone, since only its hash is kept."""
    form = Form()
    with form.handling(in_place=True):
        if not (report := service.report_of(campaign, _chosen_span())):
            raise Refusal("There are no results in that span, so there is no report to share.")
        secret = service.share_report(campaign, report.totals.period, signed_in_user())
        return _page(campaign, form, report, new_link=public_url("shared_report.show", secret=secret))
    return _page(campaign, form, None)


@blueprint.post("/links/<int:link_id>/revoke")
def revoke(campaign: Campaign, link_id: int) -> ResponseReturnValue:
    with refusal_flashed():
        service.revoke_link(campaign, link_id)
        flash("Revoked. That link no longer opens the report.")
    return redirect(url_for(".show"))


@blueprint.post("/comment")
def comment(campaign: Campaign) -> ResponseReturnValue:
    span = _chosen_span() or abort(400, "Choose the report’s span first.")
    return _saving(campaign, lambda: service.set_comment(campaign, span, Form().read_text("text")))


@blueprint.post("/brand")
def brand(campaign: Campaign) -> ResponseReturnValue:
    """The brand is the team's, so it shows on all of the team's reports."""
    form = Form()
    logo = next((each.read(service.MAX_LOGO_BYTES + 1) for each in form.read_files("logo")), None)
    team_id, name = campaign.team_id or abort(404), form.read_text("name")
    keep_logo = not form.has("remove_logo")
    return _saving(campaign, lambda: service.set_brand(team_id, name, logo, keep_logo=keep_logo))


@blueprint.post("/options")
def options(campaign: Campaign) -> ResponseReturnValue:
    """One form has the sections, and another the recipients."""
    form = Form()
    if not form.has("recipients"):
        return _saving(campaign, lambda: service.set_sections(campaign, form.read_list("sections")))
    note = "Nothing is mailed until you approve each month’s report."
    return _saving(campaign, lambda: service.set_recipients(campaign, form.read_text("recipients")), note)


def _saving(campaign: Campaign, save: Callable[[], bool], note: str = "") -> ResponseReturnValue:
    form, span = Form(), _chosen_span()
    with form.handling(in_place=True):
        message = f"Saved. {note or 'It shows on shared links too.'}"
        return done(_address(campaign, span), message, changed=save())
    return _page(campaign, form, service.report_of(campaign, span))


@blueprint.post("/mail")
def approve(campaign: Campaign) -> ResponseReturnValue:
    """The form names the month and the recipients that were shown, so that nothing else is approved."""
    user, span = signed_in_user(), _chosen_span()
    chosen, report = options_of(campaign), service.report_of(campaign, span)
    is_as_shown = " ".join(chosen.recipients) == Form().read_text("recipients")
    with refusal_flashed():
        if not (report and span and is_as_shown and span == _month_due(campaign)):
            raise Conflict(
                "Nothing was mailed: that report is no longer waiting, or its recipients have changed."
            )
        throttle("invitation", user.id)
        if refused := service.mail_report(campaign, chosen, span, user, _mailer(campaign, report, span)):
            flash(
                f"The report is mailed, but not to {', '.join(refused)}. Share a link with them.", "warning"
            )
        else:
            flash(f"The report for {span.start:%B %Y} is mailed.")
    return redirect(_address(campaign, span))


def _mailer(campaign: Campaign, report: Report, span: Period) -> service.SendLink:
    sheet, month, email = _sheet(campaign, report), f"{span.start:%B %Y}", signed_in_user().email
    letter = {"campaign": campaign, "report": report, "month": month, "comment": sheet["comments"].get(span)}
    letter["sender"] = f"{sheet['brand_name']} ({email})" if sheet["brand_name"] else email

    def send(recipient: str, secret: str) -> bool:
        link = public_url("shared_report.show", secret=secret)
        return send_mail(recipient, f"{campaign.name}: report for {month}", "report", link=link, **letter)

    return send


@shared_report.get("/reports/<secret>", endpoint="show")
def shared(secret: str) -> ResponseReturnValue:
    campaign, span = follow_link(secret) or abort(404, "This link has been revoked, or was not copied whole.")
    sheet = _sheet(campaign, service.report_of(campaign, span))
    return render_template("reports/shared.html", **sheet), SHARED_HEADERS


def _chosen_span() -> Period | None:
    query = Form(request.args)
    return parse_span(query.read_text("from"), query.read_text("to"))


@blueprint.app_template_global("report_url")
def _address(campaign: Campaign, span: Period | None, endpoint: str = "reports.show") -> str:
    ends: dict[str, Any] = dict(zip(("from", "to"), span.as_text(), strict=True)) if span else {}
    return url_for(endpoint, campaign_id=campaign.id, **ends)


def _month_due(campaign: Campaign) -> Period | None:
    latest = max(periods_with_results(campaign), default=None)
    return service.month_to_mail(options_of(campaign), latest, campaign.today())


def _page(campaign: Campaign, form: Form, report: Report | None, **page: object) -> ResponseReturnValue:
    links = links_of(campaign) if can_edit(campaign) else []
    if can_edit(campaign) and can_send_mail():
        page |= {"recipients": options_of(campaign).recipients, "month_due": _month_due(campaign)}
    with_results = {month_of(each.last) for each in periods_with_results(campaign) if each.dated}
    months = sorted(with_results, reverse=True)[:MONTHS_OFFERED]
    return form.page("reports/show.html", links=links, months=months, **_sheet(campaign, report), **page)


def _sheet(campaign: Campaign, report: Report | None) -> dict[str, Any]:
    """The logo travels inside the page, so it needs no address that an outsider could ask for."""
    brand = brand_of(campaign.team_id) or Brand(name="")
    return {
        "campaign": campaign,
        "report": report,
        "together": together,
        "month_of": month_of,
        "sections": set(Section).difference(options_of(campaign).hidden),
        "brand_name": brand.name,
        "logo_url": brand.logo and f"data:image/png;base64,{b64encode(brand.logo).decode()}",
        "comments": comments_of(campaign),
    }
