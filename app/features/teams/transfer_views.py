"""Downloading all of a team's data, and loading such a download."""

from flask import Blueprint, Response, flash, redirect, render_template, request, stream_with_context, url_for
from flask.typing import ResponseReturnValue
from werkzeug.utils import secure_filename

from app.features.teams.service.download import write_download
from app.features.teams.service.loading import load_download
from app.http.access import load_team, signed_in_user
from app.records.errors import Refusal
from app.store.database import utc_now
from app.store.teams import Role

blueprint = Blueprint("transfer", __name__, url_prefix="/teams/<int:team_id>")


@blueprint.get("/download")
def download(team_id: int) -> Response:
    team = load_team(team_id, Role.OWNER)
    name = secure_filename(f"apportion {team.name} {utc_now():%Y-%m-%d}.jsonl.gz").replace("_", "-").lower()
    response = Response(stream_with_context(write_download(team_id)), mimetype="application/gzip")
    response.headers.set("Content-Disposition", "attachment", filename=name)
    return response


@blueprint.route("/load", methods=["GET", "POST"])
def load(team_id: int) -> ResponseReturnValue:
    team = load_team(team_id, Role.OWNER)
    if request.method != "POST":
        return render_template("teams/transfer/load.html", team=team)
    try:
        if not (file := request.files.get("file")):
            raise Refusal("Choose a file first.")
        flash(load_download(team, signed_in_user().email, file.stream).summary)
    except Refusal as refusal:
        return render_template(
            "teams/transfer/load.html", team=team, problem=f"Nothing was loaded. {refusal}"
        ), 400
    return redirect(url_for("overview.show"))
