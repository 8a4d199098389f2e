"""What a progress bar asks for."""

from flask import Blueprint, abort

from app.http.access import load_team, signed_in_user
from app.jobs import Status, job_status

blueprint = Blueprint("jobs", __name__)


def load_job(job_id: str) -> Status:
    signed_in_user()
    status = job_status(job_id)
    if status is None or status.team_id is None:
        abort(404)
    load_team(status.team_id)
    return status


@blueprint.get("/jobs/<job_id>")
def show(job_id: str) -> dict[str, object]:
    status = load_job(job_id)
    return {"finished": status.finished, "progress": status.progress, "stage": status.stage}
