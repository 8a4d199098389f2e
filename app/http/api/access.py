"""Which key is calling, and what it may reach. Cookies count for nothing here."""

from dataclasses import dataclass

from flask import abort, g, request
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Unauthorized

from app.http.allowances import VISITOR_SHARE, admit
from app.http.allowances import caller as address
from app.http.credentials import note_use
from app.store.campaigns import Campaign, find_campaign
from app.store.teams import find_key


@dataclass(frozen=True)
class Caller:
    key_id: int
    team_id: int
    author: str  # as the history shows it
    can_write: bool


def presented_secret() -> str:
    """`API-Key` also stands for `API_KEY`, since WSGI spells the two alike."""
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    return request.headers.get("API-Key", token if scheme.lower() == "bearer" else "").strip()


def authenticate(*, to_write: bool) -> None:
    secret = presented_secret()
    key = find_key(secret) if secret else None
    if key is None:
        admit("visitor", address(), VISITOR_SHARE)
        missing = "Send a key in the header Authorization: Bearer KEY. An owner makes one on the team’s page."
        message = (
            "That key is not valid. It may have been revoked, or its maker may have left the team."
            if secret
            else missing
        )
        raise Unauthorized(message, www_authenticate=WWWAuthenticate("Bearer"))
    g.caller = Caller(key.id, key.team_id, f"API key “{key.name}”", key.can_write)
    admit("api", f"key {key.id}")
    note_use(key)
    if to_write and not caller().can_write:
        abort(403, "This key can only read.")


def caller() -> Caller:
    return g.caller


def load_campaign(campaign_id: int) -> Campaign:
    campaign = find_campaign(campaign_id)
    return campaign if campaign and campaign.team_id == caller().team_id else abort(404)
