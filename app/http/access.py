"""Who may see or change what. Every view gets its campaign or team from a loader here.

A visitor is sent to sign in. An outsider gets 404, as if the thing did not exist. A member whose role is
too low gets 403.
"""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any

from flask import Blueprint, Flask, abort, g, has_request_context, request, session
from werkzeug.exceptions import Unauthorized

from app.records.ads import Ad
from app.store.ads import find_ad
from app.store.campaigns import Campaign, campaign_names, find_campaign
from app.store.sources import BudgetUpdate, Connection, Source, find_connection, find_source, find_update
from app.store.teams import Membership, Purpose, Role, Team, User, memberships_of, token_holder


class SignInNeeded(Unauthorized):
    description = "You are no longer signed in."


class CampaignPages(Blueprint):
    """Pages at a campaign's address. Each view is handed the campaign as its first argument.

    Getting a page takes the blueprint's `role`, or the route's if it names one. Posting takes at least an
    editor. From one of these pages, `url_for` stays with the same campaign.
    """

    def __init__(self, name: str, prefix: str = "", role: Role = Role.VIEWER) -> None:
        super().__init__(name, __name__, url_prefix=f"/campaigns/<int:campaign_id>{prefix}")
        self.role = role
        self.url_defaults(_stay_with_campaign)

    def route(self, rule: str, role: Role | None = None, **options: Any) -> Callable[[Any], Any]:
        def register(view: Callable[..., Any]) -> Callable[..., Any]:
            Blueprint.route(self, rule, **options)(_given_campaign(view, role or self.role))
            return view

        return register


@cache  # Flask wants one function for all the routes of an endpoint
def _given_campaign(view: Callable[..., Any], role: Role) -> Callable[..., Any]:
    @wraps(view)
    def serve(campaign_id: int, **path: Any) -> Any:
        needed = role if request.method in ("GET", "HEAD") else max(role, Role.EDITOR)
        return view(load_campaign(campaign_id, needed), **path)

    return serve


def _stay_with_campaign(_endpoint: str, values: dict[str, Any]) -> None:
    if has_request_context() and request.view_args and "campaign_id" in request.view_args:
        values.setdefault("campaign_id", request.view_args["campaign_id"])


def install(app: Flask) -> None:
    app.jinja_env.globals.update(
        can_edit=can_edit, my_campaigns=my_campaigns, current_user=current_user, Role=Role
    )


def current_user() -> User | None:
    if "user" not in g:
        g.user = None  # what the error page finds, should the database fail to answer
        g.user = token_holder(Purpose.SESSION, session["token"]) if "token" in session else None
    return g.user


def signed_in_user() -> User:
    if user := current_user():
        return user
    raise SignInNeeded


def load_campaign(campaign_id: int, role: Role = Role.VIEWER) -> Campaign:
    campaign = find_campaign(campaign_id)
    if campaign and campaign.team_id is None and role is Role.VIEWER:
        return campaign  # the public demo
    signed_in_user()
    if campaign is None:
        abort(404)
    if campaign.team_id is None:
        abort(403, "The demo cannot be changed.")
    load_team(campaign.team_id, role)
    return campaign


def load_team(team_id: int, role: Role = Role.VIEWER) -> Team:
    membership = my_memberships().get(team_id) or abort(404)
    if membership.role < role:
        allowed = "owners" if role is Role.OWNER else "editors and owners"
        abort(403, f"Only this team’s {allowed} can do that.")
    return membership.team


def my_teams(role: Role = Role.VIEWER) -> list[Team]:
    """The teams in which the user has at least that role, oldest first."""
    return [membership.team for membership in my_memberships().values() if membership.role >= role]


def my_campaigns(limit: int) -> dict[Team, list[tuple[int, str]]]:
    """The IDs and names of each team's campaigns, for the switcher."""
    found: dict[Team, list[tuple[int, str]]] = {}
    for team_id, campaign_id, name in campaign_names(my_memberships(), limit=limit):
        found.setdefault(my_memberships()[team_id].team, []).append((campaign_id, name))
    return found


def my_memberships() -> dict[int, Membership]:
    """The user's memberships by team ID, read once per request."""
    if "memberships" not in g:
        g.memberships = {membership.team_id: membership for membership in memberships_of(signed_in_user().id)}
    return g.memberships


def can_edit(campaign: Campaign) -> bool:
    membership = my_memberships().get(campaign.team_id) if campaign.team_id and current_user() else None
    return membership is not None and membership.role >= Role.EDITOR


def ad_in(campaign: Campaign, ad_id: int) -> Ad:
    return find_ad(campaign.id, ad_id) or abort(404)


def source_in(campaign: Campaign, source_id: int) -> Source:
    source = find_source(source_id)
    return source if source and source.campaign_id == campaign.id else abort(404)


def update_in(campaign: Campaign, update_id: int) -> BudgetUpdate:
    update = find_update(update_id)
    return update if update and update.campaign_id == campaign.id else abort(404)


def connection_in(team_id: int | None, connection_id: int | None) -> Connection:
    connection = find_connection(connection_id) if connection_id and 0 < connection_id < 2**31 else None
    return connection if connection and connection.team_id == team_id else abort(404)
