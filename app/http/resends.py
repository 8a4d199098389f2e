"""Makes a request safe to send twice: a form after a double click or a reload, or a retry of the API.

Both are recorded in `app.store.idempotency`, in the transaction that does the work. An API operation is one
transaction, so its answer is stored there too. A form's answer is added afterwards, as it may depend on what
follows the commit, such as whether a mail went out. A repeat waits for its turn until then. It cannot race
and be rolled back as an API request is, since a form may send mail or call a webhook before any commit.

Each rendered form carries a random `form_id`. Its answer may hold a secret that is shown once, or a new
session's token, so it is encrypted with the `form_id`, which is stored only as a hash.
"""

import hashlib
import re
import time
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import msgspec
from cryptography.fernet import Fernet
from flask import Flask, abort, g, has_request_context, request, session
from sqlalchemy import event
from sqlalchemy.orm import Session
from werkzeug import Response

from app.records.errors import Conflict, Refusal
from app.store.database import DATABASE_FAULTS, db, roll_back, transaction
from app.store.encryption import fernet_of
from app.store.idempotency import KEPT_FOR, MAX_KEY_LENGTH, Answer, find_answer, keep_answer, once
from app.store.teams import digest, new_secret
from app.store.transient import forget, remember

HEADER = "Idempotency-Key"
KEY_PATTERN = rf"^[!-~]{{1,{MAX_KEY_LENGTH}}}$"

FIELD = "form_id"
TURN_LIFETIME = timedelta(minutes=5)  # frees a form whose worker was killed
BRIEFLY = timedelta(minutes=10)  # for the answer of a form that stored nothing, as any visitor can leave
WAIT_SECONDS, PAUSE_SECONDS = 25, 0.1  # a host's router gives up after 30
SENDER = ("csrf_token", "token")  # what tells one browser's session from another's
UNANSWERED = 0  # in place of a status


def at_most_once(sender: str, respond: Callable[[], Response]) -> Response:
    """Answers an API request, or repeats the answer to an earlier one with the same key."""
    key = request.headers.get(HEADER)
    if key is None:
        return respond()
    if not re.fullmatch(KEY_PATTERN, key):
        raise Refusal(f"Use up to {MAX_KEY_LENGTH} ASCII characters with no spaces, such as a UUID.", HEADER)
    fingerprint = _fingerprint()

    def work() -> Answer:
        response = respond()
        return Answer(fingerprint, response.status_code, response.get_data())

    answer, is_repeat = once(sender, key, work)
    if answer.fingerprint != fingerprint:
        raise Conflict("This was already used for a different request.", HEADER)
    headers = {"Idempotent-Replayed": "true"} if is_repeat else {}
    return Response(answer.body, answer.status, headers, mimetype="application/json")


def _fingerprint() -> str:
    """A hash of the request. A form is hashed by its parts, since their boundary is new each time."""
    hashed = hashlib.sha256(repr((request.method, request.full_path, request.form.to_dict(False))).encode())
    for _, upload in request.files.items(multi=True):
        hashed.update(hashlib.file_digest(upload.stream, "sha256").digest())  # type: ignore[call-overload]
        upload.seek(0)
    hashed.update(request.get_data())
    return hashed.hexdigest()


class Page(msgspec.Struct):
    """A form's response, and what it did to the session."""

    session_before: dict[str, Any]
    session_after: dict[str, Any]
    headers: list[tuple[str, str]]
    body: bytes


@dataclass
class SentForm:
    form_id: str
    fingerprint: str
    session_before: dict[str, Any]
    has_acted: bool = False

    @property
    def cipher(self) -> Fernet:
        return fernet_of(f"key {self.form_id}")

    def keep(self, response: Response | None, lifetime: timedelta) -> None:
        sent = (list(response.headers), response.get_data()) if response else ([], b"")
        page = self.cipher.encrypt(msgspec.msgpack.encode(Page(self.session_before, dict(session), *sent)))
        status = response.status_code if response else UNANSWERED
        keep_answer("form", digest(self.form_id), Answer(self.fingerprint, status, page), lifetime)

    def repeated(self) -> Response | None:
        """The answer that this browser got to the same request, if it has sent it before."""
        answer = find_answer("form", digest(self.form_id))
        if not answer or answer.fingerprint != self.fingerprint:
            return None
        page = msgspec.msgpack.decode(self.cipher.decrypt(answer.body), type=Page)
        before, after = page.session_before, page.session_after
        if _sender(self.session_before) not in (_sender(before), _sender(after)):
            return None
        if answer.status == UNANSWERED:
            abort(409, "You have sent this already, and it was cut short. Look at what was saved.")
        # The browser may have dropped the first response, and with it the new cookie.
        for name in before.keys() - after.keys():
            session.pop(name, None)
        session.update({name: value for name, value in after.items() if value != before.get(name)})
        return Response(page.body, answer.status, page.headers)


def install(app: Flask) -> None:
    """Call this before the CSRF check is installed: a repeat may fail that, as the session has changed."""
    app.jinja_env.globals.update(new_form_id=new_secret)
    app.before_request(_wait_or_repeat)
    app.after_request(_keep_page)
    app.teardown_request(_end_turn)


def _wait_or_repeat() -> Response | None:
    is_page = request.endpoint and not request.endpoint.startswith("api_")
    if not (is_page and request.method == "POST" and (form_id := request.form.get(FIELD))):
        return None
    deadline = time.monotonic() + WAIT_SECONDS
    while not remember(f"turn {form_id}", b"", TURN_LIFETIME):
        if time.monotonic() > deadline:
            abort(409, "You have sent this already, and it is still being worked on. Reload in a moment.")
        roll_back()  # hands back the connection, which the first request may need
        time.sleep(PAUSE_SECONDS)
    g.turn, sent = form_id, SentForm(form_id, _fingerprint(), deepcopy(dict(session)))
    if not (response := sent.repeated()):
        g.sent_form = sent
    return response


@event.listens_for(db.session, "before_commit")
def _record_acting(committing: Session) -> None:
    sent = g.get("sent_form") if has_request_context() else None
    if sent and not sent.has_acted and not committing.in_nested_transaction():
        sent.keep(None, KEPT_FOR)
        sent.has_acted = True


def _keep_page(response: Response) -> Response:
    """Store a form's answer. One that was refused, or that only shows something, may be sent again."""
    sent, status = g.pop("sent_form", None), response.status_code
    if sent and status < 500 and (sent.has_acted or response.location) and not response.is_streamed:
        lifetime = timedelta(0) if status >= 400 else KEPT_FOR if sent.has_acted else BRIEFLY
        roll_back()  # what the view left uncommitted must stay so
        with suppress(*DATABASE_FAULTS), transaction():  # the work is done, and its answer must not be lost
            sent.keep(response, lifetime)
    return response


def _end_turn(_error: BaseException | None) -> None:
    g.pop("sent_form", None)
    if form_id := g.pop("turn", None):
        with suppress(*DATABASE_FAULTS):
            forget(f"turn {form_id}")


def _sender(state: dict[str, Any]) -> list[object]:
    return [state.get(name) for name in SENDER]
