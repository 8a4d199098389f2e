"""Reading and storing uploads that are too large for a request."""

from contextlib import suppress
from datetime import timedelta

from app.features.imports import service
from app.jobs import Pool, job, periodic, report_progress
from app.records.errors import Conflict, Gone
from app.store.database import transaction
from app.store.imports import Upload, delete_old_uploads, find_upload


@job(Pool.COMPUTING)
def read_upload(upload_id: str) -> None:
    service.read_upload(_upload(upload_id), report_progress)


@job(Pool.COMPUTING)
def store_upload(upload_id: str, locale: str) -> str | None:
    """Returns what to tell the user."""
    upload = _upload(upload_id)
    if upload.is_imported:
        return None
    report_progress(0.05, "Opening the figures")
    files = service.examined_files(upload)
    if files is None:
        raise Conflict("An answer was changed meanwhile. Look at the preview again.")
    with suppress(service.AlreadyImported):
        outcome = service.confirm(upload, service.confirmation_of(upload), files, report_progress)
        return outcome.message(locale) if outcome else None
    return None


@periodic(timedelta(hours=1))
@transaction()
def discard_old_uploads() -> None:
    delete_old_uploads()


def _upload(upload_id: str) -> Upload:
    if upload := find_upload(upload_id):
        return upload
    raise Gone("The upload has been cancelled.")
