"""Makes every form safe to send twice, as by a double click or a reload.

Each rendered form carries a random `form_id`. The first request with it claims it, and leaves its outcome:
the response, and what it did to the session. A repeat waits for that outcome and gets it too, so the view
runs once. A form that is refused, or that only shows something, leaves none.

The API's Idempotency-Key stores its answer in the request's own transaction instead. A page cannot, since its
view may start a job, send mail or call a platform between commits.

An outcome may hold a secret that is shown once, or a new session's token. It is encrypted with the
`form_id`, which is stored only as a hash.
"""

import hashlib
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import msgspec
from cryptography.fernet import Fernet
from flask import Flask, Response, abort, g, has_request_context, request, session
from sqlalchemy import event

from app.http.credentials import SESSION_LIFETIME
from app.store.database import db
from app.store.encryption import fernet_of
from app.store.faults import DATABASE_FAULTS
from app.store.transient import forget, recall, remember
from app.store.users import new_secret

FIELD = "form_id"
CLAIM_LIFETIME = timedelta(minutes=5)  # frees a form whose worker was killed
BRIEFLY = timedelta(minutes=10)  # for an outcome that stored nothing, as any visitor can leave
WAIT_SECONDS, PAUSE_SECONDS = 25, 0.1  # a host's router gives up after 30
SENDER = ("csrf_token", "token")  # what tells one browser's session from another's


class Outcome(msgspec.Struct):
    fingerprint: str
    session_before: dict[str, Any]
    session_after: dict[str, Any]
    status: int
    headers: list[tuple[str, str]]
    body: bytes


@dataclass
class Claim:
    form_id: str
    fingerprint: str
    session_before: dict[str, Any]
    has_committed: bool = False


def install(app: Flask) -> None:
    """Before the CSRF check, which a repeat may fail because the first request changed the session."""
    app.jinja_env.globals.update(new_form_id=new_secret)
    app.before_request(_claim_or_repeat)
    app.after_request(_keep_outcome)
    app.teardown_request(_release_claim)


def request_fingerprint() -> str:
    """A form counts by its parts, because the boundary between them is new each time."""
    digest = hashlib.sha256(repr((request.method, request.full_path, request.form.to_dict(False))).encode())
    for _, upload in request.files.items(multi=True):
        digest.update(hashlib.file_digest(upload.stream, "sha256").digest())  # type: ignore[call-overload]
        upload.seek(0)
    digest.update(request.get_data())
    return digest.hexdigest()


def _claim_or_repeat() -> Response | None:
    is_page = request.endpoint and not request.endpoint.startswith("api_")
    if not (is_page and request.method == "POST" and (form_id := request.form.get(FIELD))):
        return None
    deadline = time.monotonic() + WAIT_SECONDS
    while not remember(f"claim {form_id}", b"", CLAIM_LIFETIME, replace=False):
        if time.monotonic() > deadline:
            abort(409, "You have sent this already, and it is still being worked on. Reload in a moment.")
        time.sleep(PAUSE_SECONDS)
    g.claim = claim = Claim(form_id, request_fingerprint(), _session_now())
    if stored := recall(f"outcome {form_id}"):
        outcome = msgspec.msgpack.decode(_cipher(form_id).decrypt(stored), type=Outcome)
        senders = [_sender(outcome.session_before), _sender(outcome.session_after)]
        if outcome.fingerprint == claim.fingerprint and _sender(claim.session_before) in senders:
            _release_claim()
            return _repeat(outcome)
    return None


def _repeat(outcome: Outcome) -> Response:
    """The browser may have dropped the first response, and with it the new cookie."""
    before, after = outcome.session_before, outcome.session_after
    for name in before.keys() - after.keys():
        session.pop(name, None)
    session.update({name: value for name, value in after.items() if value != before.get(name)})
    return Response(outcome.body, outcome.status, outcome.headers)


def _keep_outcome(response: Response) -> Response:
    claim = g.get("claim")
    has_acted = claim and (claim.has_committed or response.location)
    if has_acted and response.status_code < 400 and not response.is_streamed:
        sent = (response.status_code, list(response.headers), response.get_data())
        outcome = Outcome(claim.fingerprint, claim.session_before, _session_now(), *sent)
        encrypted = _cipher(claim.form_id).encrypt(msgspec.msgpack.encode(outcome))
        with suppress(*DATABASE_FAULTS):  # the work is done, and its answer must not be lost
            lifetime = SESSION_LIFETIME if claim.has_committed else BRIEFLY
            remember(f"outcome {claim.form_id}", encrypted, lifetime)
    return response


def _release_claim(_error: BaseException | None = None) -> None:
    if claim := g.pop("claim", None):
        with suppress(*DATABASE_FAULTS):
            forget(f"claim {claim.form_id}")


@event.listens_for(db.session, "after_commit")
def _note_commit(_session: object) -> None:
    if has_request_context() and "claim" in g:
        g.claim.has_committed = True


def _session_now() -> dict[str, Any]:
    return msgspec.msgpack.decode(msgspec.msgpack.encode(dict(session)))  # a deep copy


def _sender(state: dict[str, Any]) -> list[object]:
    return [state.get(name) for name in SENDER]


def _cipher(form_id: str) -> Fernet:
    return fernet_of(f"key {form_id}")
