"""What a progress bar asks for."""

from flask import Blueprint, abort

from app.http.access import load_team, signed_in_user
from app.store.jobs import Status, job_status

blueprint = Blueprint("jobs", __name__)


def find_job(job_id: str) -> Status | None:
    """None once it has been forgotten, or was discarded by a restore."""
    signed_in_user()
    if status := job_status(job_id):
        load_team(status.team_id or abort(404))
    return status


@blueprint.get("/jobs/<job_id>")
def show(job_id: str) -> dict[str, object]:
    status = find_job(job_id) or abort(404)
    return {"finished": status.finished, "progress": status.progress, "stage": status.stage}
