"""The first page and the demo, Home, the pacing board, and turning the daily digest on and off."""

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from app import formats
from app.config import current_config
from app.exports.cells import csv_file, text_cell
from app.exports.formats import CSV, XLSX
from app.features.campaigns.service.demo import create_demo, public_demo
from app.features.campaigns.service.settings import time_zones
from app.features.overview.service import digests
from app.features.overview.service.board import AMOUNTS, COLUMNS, Board, board_of, set_month_budgets
from app.features.overview.service.queue import overview_of, queue_of
from app.http.access import can_edit, current_user, load_team, my_teams, signed_in_user
from app.http.allowances import count_remote_call
from app.http.downloads import attachment
from app.http.forms import changed_inputs
from app.http.templating import current_locale
from app.mail import can_send_mail
from app.records.errors import Refusal
from app.store.campaigns import campaigns_of
from app.store.reports import mail_digest_of, webhook_digest_of
from app.store.teams import Role

blueprint = Blueprint("overview", __name__)


@blueprint.get("/campaigns")
def show() -> str:
    teams = {team.id: team for team in my_teams()}
    campaigns = campaigns_of(teams)
    items = overview_of([campaign for campaign in campaigns if not campaign.is_archived])
    archived = [campaign for campaign in campaigns if campaign.is_archived]
    return render_template(
        "overview/show.html", teams=teams, items=items, queue=queue_of(items), archived=archived
    )


@blueprint.get("/pacing")
def board() -> str:
    return _board_page()


@blueprint.post("/pacing")
def save_board() -> ResponseReturnValue:
    """Each box carries what it showed, so that only edits are saved. Each campaign is a change of its own."""
    errors, saved, changed = {}, 0, changed_inputs(request.form)
    for rows in _board().clients.values():
        for row in (row for row in rows if can_edit(row.campaign)):
            try:
                amounts = {
                    month: formats.parse_number(text, current_locale())
                    for month in row.stated
                    if (text := changed.get(f"{row.campaign.id}:{month}", "").strip())
                }
                saved += bool(amounts and set_month_budgets(row, signed_in_user().email, amounts))
            except Refusal as refusal:
                errors[row.campaign.id] = str(refusal)
    if saved or not errors:
        flash(f"Saved the budgets of {formats.count(saved, 'campaign')}." if saved else "Nothing changed.")
    return (_board_page(errors), 400) if errors else redirect(url_for(".board"))


@blueprint.get("/pacing.<any(csv, xlsx):kind>")
def download_board(kind: str) -> ResponseReturnValue:
    rows = list(_board().table())
    if kind == "csv":
        cells = ([text_cell(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
        return attachment(csv_file([COLUMNS, *cells]), CSV, "pacing.csv")
    from app.exports.workbook import table_xlsx  # openpyxl adds 10 MB to a worker that may never need it

    return attachment(table_xlsx("Pacing", COLUMNS, rows), XLSX, "pacing.xlsx")


def _board() -> Board:
    return board_of(my_teams(), campaigns_of(team.id for team in my_teams()))


def _board_page(errors: dict[int, str] | None = None) -> str:
    return render_template("overview/board.html", board=_board(), errors=errors or {}, titles=AMOUNTS)


@blueprint.get("/")
def welcome() -> ResponseReturnValue:
    return redirect(url_for("overview.show")) if current_user() else render_template("overview/welcome.html")


@blueprint.app_template_global()
def start_url() -> str:
    """Where a first plan begins. A visitor is more likely to need an account than to have one."""
    start = url_for("imports.start")
    is_new = current_config().sign_up_open and not current_user()
    return url_for("security.register", next=start) if is_new else start


@blueprint.post("/demo")
def demo() -> ResponseReturnValue:
    """A user gets a copy to play with, and a visitor the one that all can read."""
    campaign = create_demo(my_teams(Role.EDITOR)[0].id) if current_user() else public_demo()
    return redirect(url_for("plans.latest", campaign_id=campaign.id))


def _digest_page(refused_team_id: int | None = None, problem: Refusal | None = None) -> str:
    return render_template(
        "overview/digest.html",
        mail=mail_digest_of(signed_in_user().id),
        can_send_mail=can_send_mail(),
        webhooks=[(team, webhook_digest_of(team.id)) for team in my_teams(Role.OWNER)],
        time_zones=time_zones(),
        hour=digests.DIGEST_HOUR,
        example=digests.compose_for(my_teams()),
        refused_team_id=refused_team_id,
        problem=problem,
    )


@blueprint.get("/digest")
def digest() -> str:
    return _digest_page()


@blueprint.post("/digest")
def set_mail_digest() -> ResponseReturnValue:
    user = signed_in_user()
    if "stop" in request.form:
        flash(
            "You get no more digests." if digests.unsubscribe(mail_digest_of(user.id)) else "Nothing changed."
        )
    else:
        digests.subscribe(user, request.form.get("time_zone", ""))
        flash(f"The digest will come to {user.email} each morning.")
    return redirect(url_for(".digest"))


@blueprint.post("/teams/<int:team_id>/digest")
def set_webhook_digest(team_id: int) -> ResponseReturnValue:
    team, form = load_team(team_id, Role.OWNER), request.form
    if "stop" in form:
        flash(
            "The webhook is removed."
            if digests.unsubscribe(webhook_digest_of(team_id))
            else "Nothing changed."
        )
    else:
        count_remote_call()
        try:
            digests.set_webhook(team, signed_in_user(), form.get("url", ""), form.get("time_zone", ""))
        except Refusal as refusal:
            return _digest_page(team_id, refusal), 400
        flash("A first message has been posted. The digest will follow each morning.")
    return redirect(url_for(".digest"))
