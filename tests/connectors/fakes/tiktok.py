"""TikTok's Business API, held to its official SDK: the request that it would send must equal ours.

The SDK has no model of a reply beyond its envelope, no list of metrics, and no call to set an ad group's
budget or to list GMV Max campaigns.
"""

import json
from datetime import UTC, date, datetime, time
from decimal import Decimal
from math import inf
from zoneinfo import ZoneInfo

from tests.connectors.fakes.world import ACCOUNT_ID, CLIENT_ID, CLIENT_SECRET, CODE, TOKEN, Fault

HOSTS = ("business-api.tiktok.com",)
ROOT = "/open_api/v1.3/"


def _reply(data, code=0, message="OK"):
    return 200, {"code": code, "message": message, "request_id": "2027", "data": data}


FAULTS = {
    "revoked": _reply({}, 40105, "Access token is incorrect or has been revoked."),
    "expired": _reply({}, 40102, "The access token has expired."),
    "blocked": _reply({}, 40100, "Requests made too frequently."),
    "busy": _reply({}, 40133, "Requests made too frequently."),
    "no permission": _reply({}, 40001, "No permission."),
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
    if call == "gmv_max/store/list/":
        world.reach("shops")
        has_shop = any(each.is_gmv_max for each in world.campaigns)
        return _reply({"store_list": [{"store_id": "901", "is_gmv_max_available": True}] if has_shop else []})
    items, build = _items(world, call, query)
    page, size = int(query["page"]), min(int(query["page_size"]), world.page_size)
    info = {"page": page, "page_size": size, "total_number": len(items), "total_page": -(-len(items) // size)}
    return _reply({"list": [*map(build, items[(page - 1) * size : page * size])], "page_info": info})


def _write(world, call, body):
    is_smart_plus, noun = call.startswith("smart_plus/"), call.removeprefix("smart_plus/").partition("/")[0]
    # Scheduling on Smart+ needs an allowlist, and an ordinary ad group's `budget` is for a lifetime.
    form = "budget" if is_smart_plus or noun == "campaign" else "scheduled_budget"
    if "status" in call:
        (its_id,) = body[f"{noun}_ids"]
    elif form not in body:
        raise Fault("refused")
    else:
        (change,) = body[form] if noun == "adgroup" else [body]
        its_id, amount = change[f"{noun}_id"], Decimal(str(change[form]))
    campaign = world.holder(its_id)
    if is_smart_plus != campaign.is_automated:
        raise Fault("refused")
    if "status" in call:
        world.switch(its_id, body["operation_status"] == "ENABLE")
        return _reply({})
    today = [each for each in world.totals(world.today(), world.today()) if each[0] is campaign]
    spent = sum(figures.spend for *_, figures in today) * world.share_of_today if form == "budget" else 0
    if not max(20 if noun == "adgroup" else 50, spent * Decimal("1.05")) <= amount <= (campaign.cap or inf):
        raise Fault("refused")
    world.write(its_id, amount, "amount" if form == "budget" else "scheduled")
    return _reply({})


def _items(world, call, query):
    filtering, is_gmv_max = json.loads(query["filtering"]), call.startswith("gmv_max/")
    campaigns = [each for each in world.campaigns if each.is_gmv_max == is_gmv_max]
    if "report" not in call:
        world.reach("budgets")
        noun = call.split("/")[-3]
        holders = [each for campaign in campaigns for each in _holders(world, campaign, noun)]
        for name in ("campaign_id", "adgroup_id", "ad_id"):
            holders = [
                each for each in holders if each.get(name) in filtering.get(f"{name}s", [each.get(name)])
            ]
        shows_deleted = filtering.get("primary_status") == "STATUS_ALL"
        return [
            each for each in holders if shows_deleted or not each["secondary_status"].endswith("DELETE")
        ], dict
    world.reach("results")
    first, last = (date.fromisoformat(query[name]) for name in ("start_date", "end_date"))
    if (last - first).days >= 30:
        raise Fault("refused")
    filters = (
        {} if is_gmv_max else {each["field_name"]: json.loads(each["filter_value"]) for each in filtering}
    )
    chosen = {each.id: each for each in campaigns if each.id in filters.get("campaign_ids", [each.id])}
    dimension, metrics = json.loads(query["dimensions"])[0], json.loads(query["metrics"])
    if dimension == "ad_id" and sum(len(each.ads) for each in chosen.values()) > world.most_rows.get(
        "results", inf
    ):
        raise Fault("cut short")
    results = (world.results if dimension == "ad_id" else world.totals)(first, last)
    return [each for each in results if each[0].id in chosen], lambda each: _result(
        world, dimension, metrics, *each
    )


def _holders(world, campaign, noun):
    ids = {"campaign": [campaign.id], "adgroup": [campaign.group_id], "ad": campaign.ads}[noun]
    holder = {"campaign_id": campaign.id, "campaign_name": campaign.name, "secondary_status": "DELIVERY_OK"}
    if campaign.is_archived:
        holder["secondary_status"] = "CAMPAIGN_STATUS_DELETE"
    if not campaign.is_gmv_max:
        holder |= _settings(campaign, noun != "campaign")
    if noun == "adgroup":
        holder |= _schedule(campaign.ends_on, ZoneInfo(world.time_zone))
    return [
        holder | {f"{noun}_id": each, "operation_status": "ENABLE" if world.is_on(each) else "DISABLE"}
        for each in ids
    ]


def _schedule(ends_on, zone):
    if not ends_on:
        return {"schedule_type": "SCHEDULE_FROM_NOW", "schedule_end_time": "2037-01-01 00:00:00"}
    end = datetime.combine(ends_on, time(23, 59, 59), zone)
    in_utc = end.astimezone(UTC) + end.dst()
    return {"schedule_type": "SCHEDULE_START_END", "schedule_end_time": f"{in_utc:%Y-%m-%d %H:%M:%S}"}


def _settings(campaign, is_group):
    holder = {"budget": 0.0, "budget_mode": "BUDGET_MODE_INFINITE"}
    if is_group == campaign.by_group:
        mode = "BUDGET_MODE_TOTAL" if campaign.kind == "lifetime" else "BUDGET_MODE_DYNAMIC_DAILY_BUDGET"
        holder = {"budget": float(campaign.amount), "budget_mode": mode}
    elif campaign.cap:
        holder = {"budget": float(campaign.cap), "budget_mode": "BUDGET_MODE_DAY"}
    if is_group:
        return holder | {
            "adgroup_name": f"{campaign.name} set",
            "scheduled_budget": float(campaign.scheduled),
            "bid_type": "BID_TYPE_CUSTOM" if campaign.target_cpa else "BID_TYPE_NO_BID",
            "conversion_bid_price": float(campaign.target_cpa or 0),
            "deep_bid_type": "VO_MIN_ROAS" if campaign.target_roas else None,
            "roas_bid": float(campaign.target_roas or 0),
        }
    return holder | {
        "budget_optimize_on": not campaign.by_group,
        "campaign_automation_type": "UPGRADED_SMART_PLUS" if campaign.is_automated else "MANUAL",
    }


def _result(world, dimension, wanted, campaign, ad_id, day, figures):
    metrics = {
        "ad_id": ad_id,
        "ad_name": f"Ad {ad_id}",
        "adgroup_id": campaign.group_id,
        "adgroup_name": f"{campaign.name} set",
        "campaign_id": campaign.id,
        "campaign_name": campaign.name,
        "impressions": figures.impressions,
        "clicks": figures.clicks,
        "conversion": figures.leads,
        **dict.fromkeys(
            ("spend", "cost"), figures.spend * (world.share_of_today if day == world.today() else 1)
        ),
        **dict.fromkeys(("complete_payment", "onsite_shopping", "orders"), figures.conversions),
        **dict.fromkeys(
            ("total_complete_payment_rate", "total_onsite_shopping_value", "gross_revenue"), figures.revenue
        ),
    }
    return {
        "dimensions": {dimension: metrics[dimension], "stat_time_day": f"{day} 00:00:00"},
        "metrics": {name: str(metrics[name] or "-") for name in wanted},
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
        assert exchange.body["code"] in (*vars(NumericErrorCodes).values(), 40133)  # which only its docs have
    if call.endswith(("adgroup/budget/update/", "gmv_max/campaign/get/")):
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
        "ad/get/": (sdk.AdApi, "ad_get", sdk.FilteringAdGet),
        "gmv_max/store/list/": (sdk.StoreApi, "gmv_max_store_list", None),
        "gmv_max/report/get/": (sdk.ReportingApi, "gmv_max_report_get", sdk.FilteringGmvMaxReportGet),
        "ad/status/update/": (sdk.AdApi, "ad_status_update", sdk.AdStatusUpdateBody),
        "adgroup/status/update/": (sdk.AdgroupApi, "adgroup_status_update", sdk.AdgroupStatusUpdateBody),
        "campaign/status/update/": (
            sdk.CampaignCreationApi,
            "campaign_status_update",
            sdk.CampaignStatusUpdateBody,
        ),
        "smart_plus/adgroup/status/update/": (
            sdk.AdgroupApi,
            "smart_plus_adgroup_status_update",
            sdk.SmartPlusAdgroupStatusUpdateBody,
        ),
        "smart_plus/campaign/status/update/": (
            sdk.CampaignCreationApi,
            "smart_plus_campaign_status_update",
            sdk.SmartPlusCampaignStatusUpdateBody,
        ),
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
        if body:
            official.args[-1].pop("allow_partial_success", None)  # it spells out this default
        assert official.args == ours
    else:
        raise AssertionError("The SDK built no request")
