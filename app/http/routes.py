"""The routes that belong to no feature: the health check, the API's reference, jobs and moved pages."""

from flask import Blueprint, abort, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from app.http.access import load_campaign, load_team, signed_in_user
from app.http.api.describing import DOCUMENT
from app.http.errors import json_response
from app.store.database import try_database
from app.store.jobs import Leased, Status, job_status

health = Blueprint("health", __name__)


@health.get("/health")
def check() -> dict[str, str]:
    """Answers 503, as any page does, while the database does not."""
    try_database()
    return {"status": "ok"}


api_docs = Blueprint("api_docs", __name__, url_prefix="/api/v1")


@api_docs.get("/", endpoint="show", strict_slashes=False)
def show_reference() -> str:
    return render_template("api/docs.html")


@api_docs.get("/openapi.json")
def document() -> ResponseReturnValue:
    return json_response(DOCUMENT)


progress = Blueprint("jobs", __name__)


def find_job(job_id: str) -> Status | None:
    """The status of a job of the user's teams. None once it has been forgotten, or lost in a restore."""
    signed_in_user()
    if status := job_status(job_id):
        load_team(status.team_id or abort(404))
    return status


@progress.get("/jobs/<job_id>")
def show(job_id: str) -> dict[str, object]:
    status = find_job(job_id) or abort(404)
    return {"finished": status.finished, "progress": status.progress, "stage": status.stage}


def progress_of(work: Leased) -> dict[str, object]:
    """As a progress bar asks for it. The work may be done by a job, or by `apportion sync`."""
    status = job_status(work.job_id) if work.lease and work.job_id else None
    stage = status.stage if status else "Working" if work.lease else "Waiting for its turn"
    return {"finished": not work.is_due, "progress": status and status.progress, "stage": stage}


PREFIX = "/campaigns/<int:campaign_id>/"
MOVED = {  # to an endpoint, and a section of its page
    "history": ("results.enter", "history"),
    "history/tracking": ("results.enter", "tracking"),
    "history/changes": ("results.changes", None),
    "history/rates": ("results.show_trends", None),
    "history/split": ("results.show_trends", "split"),
    "history/curves": ("results.show_trends", "curves"),
    "history/plans": ("plans.index", None),
    "pacing": ("budgets.show", None),
    "spending": ("budgets.show", "spending"),
    "budgets": ("budgets.show", "set"),
    "creatives": ("ads.index", None),
    "limits": ("campaigns.edit", "limits"),
    "adjustments": ("outcomes.show", "adjustments"),
    "sharing": ("campaigns.edit", "sharing"),
}

redirects = Blueprint("redirects", __name__)


def moved(campaign_id: int) -> ResponseReturnValue:
    endpoint, section = MOVED[str(request.url_rule).removeprefix(PREFIX)]
    page = url_for(endpoint, campaign_id=load_campaign(campaign_id).id)
    query = request.query_string.decode("latin-1")
    return redirect(page + (f"?{query}" if query else "") + (f"#{section}" if section else ""), 301)


for address in MOVED:
    redirects.add_url_rule(PREFIX + address, view_func=moved)
