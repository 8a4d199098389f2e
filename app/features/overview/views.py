"""The first page and the demo, Home, the pacing board, and turning the daily digest on and off."""

from flask import Blueprint, flash, redirect, render_template, url_for
from flask.typing import ResponseReturnValue

from app import formats
from app.config import current_config
from app.exports.cells import CSV, XLSX, csv_file, table_xlsx, text_cell
from app.features.campaigns.service import time_zones
from app.features.overview import service
from app.features.overview.demo import create_demo, public_demo
from app.features.overview.service import AMOUNTS, COLUMNS, board_of, overview_of, queue_of
from app.http.access import current_user, load_team, my_teams, signed_in_user
from app.http.allowances import count_remote_call
from app.http.downloads import attachment
from app.http.forms import Form, changed_inputs, done
from app.mail import can_send_mail
from app.store.campaigns import campaigns_of
from app.store.reports import digest_of
from app.store.teams import Role

blueprint = Blueprint("overview", __name__)


@blueprint.get("/campaigns")
def show() -> str:
    teams = {team.id: team for team in my_teams()}
    campaigns = campaigns_of(teams)
    items = overview_of([campaign for campaign in campaigns if not campaign.is_archived])
    archived = [campaign for campaign in campaigns if campaign.is_archived]
    queue = queue_of(items)
    return render_template("overview/show.html", teams=teams, items=items, queue=queue, archived=archived)


@blueprint.get("/pacing")
def board() -> ResponseReturnValue:
    return _board_page(Form())


@blueprint.post("/pacing")
def save_board() -> ResponseReturnValue:
    """Each box carries what it showed, so that only edits are saved. Each campaign is a change of its own."""
    form, saved = Form(), 0
    changed = changed_inputs(form.sent)
    for row in board_of(my_teams(Role.EDITOR)):
        with form.checking(str(row.campaign.id)):
            boxes = {month: f"{row.campaign.id}:{month}" for month in row.stated}
            typed = {month: form.read_number(name) for month, name in boxes.items() if name in changed}
            amounts = {month: amount for month, amount in typed.items() if amount is not None}
            saved += bool(amounts and service.set_month_budgets(row, signed_in_user().email, amounts))
    if saved or not form.problems:
        flash(f"Saved the budgets of {formats.count(saved, 'campaign')}." if saved else "Nothing changed.")
    return _board_page(form) if form.problems else redirect(url_for(".board"))


@blueprint.get("/pacing.<any(csv, xlsx):kind>")
def download_board(kind: str) -> ResponseReturnValue:
    rows = list(service.table_of(board_of(my_teams())))
    if kind == "csv":
        cells = ([text_cell(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
        return attachment(csv_file([COLUMNS, *cells]), CSV, "pacing.csv")
    return attachment(table_xlsx("Pacing", COLUMNS, rows), XLSX, "pacing.xlsx")


def _board_page(form: Form) -> ResponseReturnValue:
    rows = board_of(my_teams())
    return form.page("overview/board.html", board=rows, totals=service.totals_of(rows), titles=AMOUNTS)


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


@blueprint.get("/digest")
def digest() -> ResponseReturnValue:
    return _digest_page(Form())


@blueprint.post("/digest")
def set_mail_digest() -> ResponseReturnValue:
    user, form, page = signed_in_user(), Form(), url_for(".digest")
    if form.has("stop"):
        return done(page, "You get no more digests.", changed=service.unsubscribe(digest_of(user_id=user.id)))
    service.subscribe(user, form.read_text("time_zone"))
    return done(page, f"The digest will come to {user.email} each morning.")


@blueprint.post("/teams/<int:team_id>/digest")
def set_webhook_digest(team_id: int) -> ResponseReturnValue:
    team, form, page = load_team(team_id, Role.OWNER), Form(), url_for(".digest")
    if form.has("stop"):
        return done(page, "The webhook is removed.", changed=service.unsubscribe(digest_of(team_id=team_id)))
    count_remote_call()
    with form.handling(in_place=True):
        service.set_webhook(team, signed_in_user(), form.read_text("url"), form.read_text("time_zone"))
        return done(page, "A first message has been posted. The digest will follow each morning.")
    return _digest_page(form, team_id)


def _digest_page(form: Form, refused_team_id: int | None = None) -> ResponseReturnValue:
    return form.page(
        "overview/digest.html",
        mail=digest_of(user_id=signed_in_user().id),
        can_send_mail=can_send_mail(),
        webhooks=[(team, digest_of(team_id=team.id)) for team in my_teams(Role.OWNER)],
        time_zones=time_zones(),
        hour=service.DIGEST_HOUR,
        example=service.compose_for(my_teams()),
        refused_team_id=refused_team_id,
    )
