"""TikTok's Business API, held to its official SDK: the request that it would send must equal ours.

The SDK has no model of a reply beyond its envelope, no list of metrics, and no call to schedule a budget.
"""

import json
from datetime import date
from decimal import Decimal

from tests.connectors.fakes.world import ACCOUNT_ID, CLIENT_ID, CLIENT_SECRET, CODE, TOKEN, Fault

HOSTS = ("business-api.tiktok.com",)
ROOT = "/open_api/v1.3/"


def _reply(data, code=0, message="OK"):
    return 200, {"code": code, "message": message, "request_id": "2027", "data": data}


FAULTS = {
    "revoked": _reply({}, 40105, "Access token is incorrect or has been revoked."),
    "expired": _reply({}, 40102, "The access token has expired."),
    "blocked": _reply({}, 40100, "Requests made too frequently."),
    "throttled": (429, b"Too Many Requests", {"Retry-After": "60"}),
    "internal": _reply({}, 50000, "System error."),
    "refused": _reply({}, 40002, f"Not allowed with {TOKEN}."),
    "refused in a 200": _reply({}, 20001, "Not allowed."),
    "cut short": (
        *_reply({"list": [], "page_info": {"total_page": 0, "total_number": 0}}),
        {"X-Tt-Ads-Throttle": "1"},
    ),
}


def answer(world, request, _host, path):
    call, query = path.removeprefix(ROOT), request.args
    if call == "oauth2/access_token/":
        if request.json != {"app_id": CLIENT_ID, "secret": CLIENT_SECRET, "auth_code": CODE}:
            raise Fault("refused")
        return _reply({"access_token": world.token, "advertiser_ids": [ACCOUNT_ID]})
    if request.headers["Access-Token"] != world.token:
        raise Fault("revoked")
    if request.method == "POST":
        return _write(world, call, request.json)
    if call == "oauth2/advertiser/get/":
        return _reply({"list": [{"advertiser_id": ACCOUNT_ID, "advertiser_name": "Bike shop"}]})
    if call == "advertiser/info/":
        account = {"advertiser_id": ACCOUNT_ID, "name": "Bike shop", "currency": world.currency}
        return _reply({"list": [account | {"timezone": world.time_zone}]})
    items, build = _items(world, call, query)
    page, size = int(query["page"]), min(int(query["page_size"]), world.page_size)
    info = {"page": page, "page_size": size, "total_number": len(items), "total_page": -(-len(items) // size)}
    return _reply({"list": [*map(build, items[(page - 1) * size : page * size])], "page_info": info})


def _write(world, call, body):
    if call.endswith("adgroup/budget/update/"):
        (change,) = body["scheduled_budget"]
        holder_id, amount, attribute = change["adgroup_id"], change["scheduled_budget"], "scheduled"
    else:
        holder_id, amount, attribute = body["campaign_id"], body["budget"], "amount"
    if call.startswith("smart_plus/") != world.holder(holder_id).is_automated:
        raise Fault("refused")
    world.write(holder_id, Decimal(str(amount)), attribute)
    return _reply({})


def _items(world, call, query):
    if call != "report/integrated/get/":
        world.reach("budgets")
        return world.campaigns, lambda campaign: _holder(campaign, call == "adgroup/get/")
    world.reach("results")
    first, last = (date.fromisoformat(query[name]) for name in ("start_date", "end_date"))
    if (last - first).days >= 30:
        raise Fault("refused")
    metrics = json.loads(query["metrics"])
    return list(world.results(first, last)), lambda result: _result(metrics, *result)


def _holder(campaign, is_group):
    holder = {"campaign_id": campaign.id, "campaign_name": campaign.name, "operation_status": "ENABLE"}
    holder |= {"budget": 0.0, "budget_mode": "BUDGET_MODE_INFINITE"}
    if is_group == campaign.by_group:
        mode = "BUDGET_MODE_TOTAL" if campaign.kind == "lifetime" else "BUDGET_MODE_DYNAMIC_DAILY_BUDGET"
        holder |= {"budget": float(campaign.amount), "budget_mode": mode}
    if is_group:
        names = {"adgroup_id": campaign.group_id, "adgroup_name": f"{campaign.name} set"}
        return holder | names | {"scheduled_budget": float(campaign.scheduled)}
    return holder | {
        "budget_optimize_on": not campaign.by_group,
        "operation_status": "DISABLE" if campaign.is_paused else "ENABLE",
        "campaign_automation_type": "UPGRADED_SMART_PLUS" if campaign.is_automated else "MANUAL",
    }


def _result(wanted, campaign, ad_id, day, figures):
    metrics = {
        "ad_name": f"Ad {ad_id}",
        "adgroup_id": campaign.group_id,
        "adgroup_name": f"{campaign.name} set",
        "campaign_id": campaign.id,
        "campaign_name": campaign.name,
        "impressions": figures.impressions,
        "clicks": figures.clicks,
        "spend": figures.spend,
        "complete_payment": figures.conversions,
        "total_complete_payment_rate": figures.revenue,
        "conversion": figures.leads,
    }
    return {
        "dimensions": {"ad_id": ad_id, "stat_time_day": f"{day} 00:00:00"},
        "metrics": {name: str(metrics[name]) for name in wanted},
    }


class _Intercepted(Exception):
    pass


def check(exchange, _platforms):
    import business_api_client as sdk
    from business_api_client.models.filtering_report_integrated_get import FilteringReportIntegratedGet
    from business_api_client.tiktok_business.tiktok_code import NumericErrorCodes

    request, call = exchange.request, exchange.path.removeprefix(ROOT)
    if isinstance(exchange.body, dict):
        assert exchange.body.keys() == sdk.InlineResponse200.swagger_types.keys()
        assert exchange.body["code"] in vars(NumericErrorCodes).values()
    if call.endswith("adgroup/budget/update/"):
        return

    class Client(sdk.ApiClient):
        def __init__(self):
            self.configuration, self.default_headers, self.cookie = sdk.Configuration(), {}, None

        def __del__(self):
            pass

        def request(self, method, url, query_params, headers, body, **_):
            raise _Intercepted(method, url, dict(query_params or ()), headers.get("Access-Token"), body)

    api, method, model = {
        "oauth2/access_token/": (sdk.AuthenticationApi, "oauth2_access_token", sdk.Oauth2AccessTokenBody),
        "oauth2/advertiser/get/": (sdk.AuthenticationApi, "oauth2_advertiser_get", None),
        "advertiser/info/": (sdk.AccountManagementApi, "advertiser_info", None),
        "campaign/get/": (sdk.CampaignCreationApi, "campaign_get", sdk.FilteringCampaignGet),
        "adgroup/get/": (sdk.AdgroupApi, "adgroup_get", sdk.FilteringAdgroupGet),
        "report/integrated/get/": (
            sdk.ReportingApi,
            "report_integrated_get",
            FilteringReportIntegratedGet,
        ),
        "campaign/update/": (sdk.CampaignCreationApi, "campaign_update", sdk.CampaignUpdateBody),
        "smart_plus/campaign/update/": (
            sdk.CampaignCreationApi,
            "smart_plus_campaign_update",
            sdk.SmartPlusCampaignUpdateBody,
        ),
    }[call]
    token, body = request.headers.get("Access-Token"), request.json if request.data else None
    arguments = {name: json.loads(text) if text[0] in "[{" else text for name, text in request.args.items()}
    filters = arguments.get("filtering", [])
    for each in filters if isinstance(filters, list) else [filters]:
        model(**each)
    arguments |= ({"access_token": token} if token else {}) | ({"body": model(**body)} if body else {})
    try:
        getattr(api(Client()), method)(**arguments)
    except _Intercepted as official:
        ours = (request.method, f"https://{HOSTS[0]}{exchange.path}", request.args.to_dict(), token, body)
        assert official.args == ours
    else:
        raise AssertionError("The SDK built no request")
