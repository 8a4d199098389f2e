"""What the pages of sources, connections and applying share."""

from flask import abort

from app.store.jobs import Leased, job_status
from app.store.sources import Connection, find_connection


def load_connection(team_id: int | None, connection_id: int | None) -> Connection:
    connection = find_connection(connection_id) if connection_id and 0 < connection_id < 2**31 else None
    return connection if connection and connection.team_id == team_id else abort(404)


def progress_of(work: Leased) -> dict[str, object]:
    """As a progress bar asks for it. The work may be done by a job, or by `apportion sync`."""
    status = job_status(work.job_id) if work.lease and work.job_id else None
    stage = status.stage if status else "Working" if work.lease else "Waiting for its turn"
    return {"finished": not work.is_due, "progress": status and status.progress, "stage": stage}
