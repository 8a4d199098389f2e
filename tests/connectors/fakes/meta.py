"""Meta's Graph API, held to `facebook-business`. The SDK only builds requests here, and sends none."""

import hmac
import json
from base64 import urlsafe_b64decode, urlsafe_b64encode
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from math import inf
from zoneinfo import ZoneInfo

from tests.connectors.fakes.world import ACCOUNT_ID, CLIENT_ID, CLIENT_SECRET, CODE, TOKEN, Fault

HOSTS = ("graph.facebook.com",)
BRIEF_TOKEN = "two-hour-token"
RUN = "run-"  # before the order itself, in the ID of an ordered report


def _error(status, code, message, headers=None, **more):
    return status, {"error": {"message": message, "type": "OAuthException", "code": code, **more}}, headers


_USAGE = json.dumps({ACCOUNT_ID: [{"type": "ads_insights", "estimated_time_to_regain_access": 1}]})
FAULTS = {
    "revoked": _error(400, 190, "Error validating access token: not authorized.", error_subcode=458),
    "expired": _error(400, 190, "Error validating access token: Session has expired.", error_subcode=463),
    "throttled": _error(400, 80000, "There have been too many calls.", {"X-Business-Use-Case-Usage": _USAGE}),
    "blocked": _error(400, 17, "User request limit reached", error_subcode=2446079),
    "internal": _error(500, 2, "Service temporarily unavailable", is_transient=True),
    "refused": _error(400, 100, "Invalid parameter", error_user_msg=f"Not allowed with {TOKEN}."),
    "refused in a 200": _error(200, 100, "Not allowed."),
    "too much": _error(400, 100, "Please reduce the amount of data", error_subcode=1487534),
    "timed out": _error(400, 100, "Your request timed out", error_subcode=1504018),
    "timed out later": _error(500, 2, "Your request timed out", error_subcode=1504038, is_transient=True),
    "long list": _error(
        500, 1, "Please reduce the amount of data you're asking for, then retry your request"
    ),
    "pending": (200, {"async_status": "Job Running"}),
}


def answer(world, request, _host, path):
    node, _, edge = path.split("/", 2)[2].partition("/")
    values = request.values
    if node == "oauth":
        return _token(world, values)
    if request.headers["Authorization"] != f"Bearer {world.token}":
        raise Fault("revoked")
    proof = hmac.new(CLIENT_SECRET.encode(), world.token.encode(), "sha256").hexdigest()
    if values.get("appsecret_proof", proof) != proof:
        raise Fault("refused")
    if request.method == "POST":
        return 200, _order(values) if edge else _update(world, node, values)
    if not edge:
        return 200, _only(values, _node(world, node))
    items, start = _edge(world, node, edge, values), int(values.get("after", 0))
    end = start + min(int(values["limit"]), world.page_size)
    paging = {"cursors": {"before": str(start), "after": str(end)}}
    if end < len(items):
        paging["next"] = "https://graph.facebook.com/next"
    page = {"data": [_only(values, item) for item in items[start:end]]}
    return 200, page | ({"paging": paging} if items else {})


def _order(values):
    return {
        "report_run_id": RUN + urlsafe_b64encode(json.dumps(values.to_dict()).encode()).decode().strip("=")
    }


def _ordered(node):
    return json.loads(urlsafe_b64decode(node.removeprefix(RUN) + "=="))


def _update(world, node, values):
    if world.holder(node).is_old_advantage_plus:
        raise Fault("refused")
    if "validate_only" in json.loads(values.get("execution_options", "[]")):
        world.reach("rehearse")
    elif "status" in values:
        world.switch(node, values["status"] == "ACTIVE")
    else:
        world.write(node, Decimal(values["daily_budget"]) / _offset(world))
    return {"success": True}


def _node(world, node):
    if node.startswith(RUN):
        world.reach("poll")
        is_too_large = len(_insights(world, _ordered(node))) > world.most_rows.get("report", inf)
        return {"async_status": "Job Failed" if is_too_large else "Job Completed"}
    world.reach("budgets")
    campaign = world.holder(node)
    status = "ARCHIVED" if campaign.is_archived else "ACTIVE" if world.is_on(node) else "PAUSED"
    return _holder(world, campaign, node != campaign.id) | {"status": status}


def _token(world, values):
    if (values["client_id"], values["client_secret"]) != (CLIENT_ID, CLIENT_SECRET):
        raise Fault("refused")
    if values.get("code") == CODE:
        return 200, {"access_token": BRIEF_TOKEN, "token_type": "bearer", "expires_in": 7_200}
    if (values.get("grant_type"), values.get("fb_exchange_token")) != ("fb_exchange_token", BRIEF_TOKEN):
        raise Fault("refused")
    return 200, {"access_token": world.token, "token_type": "bearer", "expires_in": 60 * 86_400}


def _offset(world):
    return 1 if world.currency in ("JPY", "HUF") else 100


def _only(values, item):
    return {name: item[name] for name in values["fields"].split(",") if name in item}


def _edge(world, node, edge, values):
    if edge == "adaccounts":
        account = {"account_id": ACCOUNT_ID, "name": "Bike shop", "currency": world.currency}
        return [account | {"timezone_name": world.time_zone, "min_daily_budget": 87}]
    if edge == "customconversions":
        return [{"id": "77", "name": "Test rides"}]
    if edge != "insights":
        world.reach("budgets")
        if int(values["limit"]) > world.most_rows.get("budgets", inf):
            raise Fault("long list")
        holders = [_holder(world, each, edge == "adsets") for each in world.campaigns]
        return [
            each for each in holders if each["effective_status"] in json.loads(values["effective_status"])
        ]
    world.reach("results")
    if node.startswith(RUN):
        return _insights(world, _ordered(node))
    if len(found := _insights(world, values)) > world.most_rows.get("results", inf):
        raise Fault("timed out")
    return found


def _insights(world, values):
    span = map(date.fromisoformat, json.loads(values["time_range"]).values())
    filters = {each["field"]: each["value"] for each in json.loads(values["filtering"])}
    chosen = filters.get("campaign.id") or {each.id for each in world.campaigns}
    results = world.results if values["level"] == "ad" else world.totals
    return _Insights([each for each in results(*span) if each[0].id in chosen])


class _Insights(list):
    """Builds only the page that is asked for."""

    def __getitem__(self, page):
        return [_insight(*each) for each in super().__getitem__(page)]


def _holder(world, campaign, is_group):
    """Whether it has ended shows only in its end."""
    holder, status = {"id": campaign.id, "name": campaign.name}, "PAUSED" if campaign.is_paused else "ACTIVE"
    if is_group:
        holder = {"id": campaign.group_id, "name": f"{campaign.name} set", "campaign_id": campaign.id}
        status = "PAUSED" if campaign.is_group_paused else status.replace("PAUSED", "CAMPAIGN_PAUSED")
        if campaign.ends_on:
            end = datetime.combine(campaign.ends_on + timedelta(1), time(), ZoneInfo(world.time_zone))
            holder["end_time"] = f"{end:%Y-%m-%dT%H:%M:%S%z}"
        if campaign.target_cpa:
            holder["bid_amount"] = int(campaign.target_cpa * _offset(world))
        if campaign.target_roas:
            holder["bid_constraints"] = {"roas_average_floor": int(campaign.target_roas * 10_000)}
    elif campaign.is_old_advantage_plus:
        holder["smart_promotion_type"] = "AUTOMATED_SHOPPING_ADS"
    holder["effective_status"] = "ARCHIVED" if campaign.is_archived else status
    if is_group == campaign.by_group:
        without_cap = "LOWEST_COST_WITH_MIN_ROAS" if campaign.target_roas else "LOWEST_COST_WITHOUT_CAP"
        holder["bid_strategy"] = "COST_CAP" if campaign.target_cpa else without_cap
        holder |= {"daily_budget": "0", "lifetime_budget": "0"}
        holder[f"{campaign.kind}_budget"] = str(int(campaign.amount * _offset(world)))
    return holder


def _insight(campaign, ad_id, day, figures):
    def actions(value):
        overlapping = ("purchase", "omni_purchase", "offsite_conversion.fb_pixel_purchase")
        return [{"action_type": each, "value": str(value)} for each in overlapping if value]

    return {
        "date_start": str(day),
        "campaign_id": campaign.id,
        "campaign_name": campaign.name,
        "adset_id": campaign.group_id,
        "adset_name": f"{campaign.name} set",
        "ad_id": ad_id,
        "ad_name": f"Ad {ad_id}",
        "impressions": str(figures.impressions),
        "inline_link_clicks": str(figures.clicks),
        "spend": str(figures.spend),
        "actions": [
            *actions(figures.conversions),
            {"action_type": "offsite_conversion.custom.77", "value": str(figures.leads)},
        ],
        "action_values": actions(figures.revenue),
        "conversions": [{"action_type": "schedule_total", "value": str(figures.leads)}],
    }


def check(exchange, platforms):
    from facebook_business.adobjects import ad, adaccount, adreportrun, adset, campaign, user
    from facebook_business.api import FacebookResponse
    from facebook_business.apiconfig import ads_api_config
    from facebook_business.session import FacebookSession

    version, node, edge = [*exchange.path[1:].split("/"), ""][:3]
    assert (FacebookSession.GRAPH, version) == (f"https://{HOSTS[0]}", ads_api_config["API_VERSION"])
    response = FacebookResponse(json.dumps(exchange.body), exchange.status, call={})
    if "error" in exchange.body:
        assert response.error().api_error_code() == exchange.body["error"]["code"]
    if node == "oauth":
        return  # the SDK has no call for it

    sent = exchange.request.values.to_dict()
    if proof := sent.pop("appsecret_proof", None):
        token = exchange.request.headers["Authorization"].removeprefix("Bearer ")
        assert proof == FacebookSession(CLIENT_ID, CLIENT_SECRET, token).appsecret_proof
    fields = list(filter(None, sent.pop("fields", "").split(",")))
    account, method = adaccount.AdAccount(node), exchange.request.method
    if node.startswith(RUN):
        run = adreportrun.AdReportRun(node)
        build = run.get_insights if edge else run.api_get
    elif edge:
        build = {
            "adaccounts": user.User(node).get_ad_accounts,
            "customconversions": account.get_custom_conversions,
            "campaigns": account.get_campaigns,
            "adsets": account.get_ad_sets,
            "insights": account.get_insights_async if method == "POST" else account.get_insights,
        }[edge]
    else:
        above = platforms.world.holder(node)
        holder = {above.id: campaign.Campaign, above.group_id: adset.AdSet}.get(node, ad.Ad)(node)
        build = holder.api_update if method == "POST" else holder.api_get
    official = build(pending=True)
    assert (official._method, official._endpoint) == (method, edge)
    assert set(fields) <= set(
        account.get_insights(pending=True)._accepted_fields if method == "POST" else official._accepted_fields
    )
    for name in sent.keys() - {"limit", "after"}:  # the SDK's cursor adds these two
        kind = official._param_checker.get_type(name)
        value = sent[name] if kind == "string" or kind.endswith("_enum") else json.loads(sent[name])
        assert official._param_checker.is_valid_pair(name, value), (name, value)
    if "filtering" in sent:
        model = ad.Ad if sent["level"] == "ad" else campaign.Campaign
        statuses = {value for name, value in vars(model.EffectiveStatus).items() if name[0] != "_"}
        assert set(json.loads(sent["filtering"])[0]["value"]) == statuses
    for item in exchange.body.get("data", [exchange.body] if fields and "id" in exchange.body else []):
        _check_object(official._target_class, item)


def _check_object(model, item):
    from facebook_business.adobjects.adsactionstats import AdsActionStats

    for name, value in item.items():
        kind = model._field_types[name]
        if kind == "list<AdsActionStats>":
            for action in value:
                _check_object(AdsActionStats, action)
        elif choices := model._get_field_enum_info().get(kind):
            assert value in choices
        else:
            assert isinstance(value, {"string": str, "datetime": str, "unsigned int": int}.get(kind, dict))
