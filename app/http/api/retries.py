"""The Idempotency-Key header: a request that is sent twice is done once."""

import re
from collections.abc import Callable

from flask import request
from werkzeug import Response

from app.http.api.access import caller
from app.http.resends import request_fingerprint
from app.records.errors import Conflict, Refusal
from app.store.idempotency import MAX_KEY_LENGTH, Answer, KeyReused, once

HEADER = "Idempotency-Key"
LABEL_PATTERN = rf"^[!-~]{{1,{MAX_KEY_LENGTH}}}$"


def at_most_once(respond: Callable[[], Response]) -> Response:
    key = request.headers.get(HEADER)
    if key is None:
        return respond()
    if not re.fullmatch(LABEL_PATTERN, key):
        raise Refusal(f"Use up to {MAX_KEY_LENGTH} ASCII characters with no spaces, such as a UUID.", HEADER)

    def work() -> Answer:
        response = respond()
        return Answer(response.status_code, response.get_data())

    try:
        answer = once(f"key {caller().key_id}", key, request_fingerprint(), work)
    except KeyReused as reused:
        raise Conflict(str(reused), HEADER) from None
    headers = {"Idempotent-Replayed": "true"} if answer.is_replayed else {}
    return Response(answer.body, answer.status, headers, mimetype="application/json")
