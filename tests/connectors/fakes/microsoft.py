"""The Microsoft Advertising API, held to the models and routes of `msads`."""

import csv
import io
import json
import re
import zipfile
from base64 import urlsafe_b64decode, urlsafe_b64encode
from datetime import date, timedelta
from decimal import Decimal
from importlib import import_module

from tests.connectors.fakes.google import reported
from tests.connectors.fakes.world import (
    ACCOUNT_ID,
    DEVELOPER_TOKEN,
    MANAGER_ID,
    SHARED_ID,
    SHARED_NAME,
    TOKEN,
    Fault,
)

LOGIN, FILES = "login.microsoftonline.com", "bingadsappsstorageprod.blob.core.windows.net"
HOSTS = (
    LOGIN,
    FILES,
    *(f"{each}.api.bingads.microsoft.com" for each in ("adinsight", "campaign", "clientcenter", "reporting")),
)
ZONES = {"Europe/Berlin": "AmsterdamBerlinBernRomeStockholmVienna", "Pacific/Auckland": "AucklandWellington"}


def _error(status, code, message="No."):
    return status, {"Type": "AdApiFaultDetail", "Errors": [{"Code": code, "Message": message}]}


def _operation_error(code):
    return 400, {"Type": "ApiFaultDetail", "OperationErrors": [{"Code": code, "Message": "Not now."}]}


FAULTS = {
    "expired": _error(401, 109),
    "throttled": _error(429, 117),
    "internal": _error(500, 0),
    "refused": _error(403, 106, f"Not allowed with {TOKEN}."),
    "refused in a 200": (
        200,
        {"PartialErrors": [{"Type": "BatchError", "Code": 1106, "Index": 0, "Message": "Not allowed."}]},
    ),
    "blocked": _operation_error(2004),
    "pending": (200, {"ReportRequestStatus": {"Status": "Pending"}}),
    "report failed": (200, {"ReportRequestStatus": {"Status": "Error"}}),
}


def answer(world, request, host, path):
    if host == LOGIN:
        status, grant = world.grant(request.form)
        if status == 200:
            world.reach("granted")
            grant["refresh_token"] = world.token
        return status, grant
    if host == FILES:
        world.reach("download")
        return 200, _zipped(_lines(world, request.args["ticket"]))
    world.check_bearer(request)
    if request.headers["DeveloperToken"] != DEVELOPER_TOKEN:
        raise Fault("refused")
    return 200, _answer(world, path.partition("/v13/")[2], request.json)


def _answer(world, call, body):
    match call:
        case "User/Query":
            return {"User": {"Id": "42", "Name": {"FirstName": "Pat"}}}
        case "Accounts/Search":
            account = {"Id": ACCOUNT_ID, "Name": "Bike shop", "ParentCustomerId": MANAGER_ID}
            return {
                "Accounts": [account | {"CurrencyCode": world.currency, "TimeZone": ZONES[world.time_zone]}]
            }
        case "ConversionGoals/QueryByIds":
            return {"ConversionGoals": [{"Id": "77", "Name": "Test rides", "Type": "Event"}]}
        case "Campaigns/QueryByAccountId":
            world.reach("budgets")
            types, newer = body.get("CampaignType", "Search"), body.get("ReturnAdditionalFields", "")
            listed = [
                each for each in world.campaigns if each.kind != "lifetime" or "LifetimeBudgetFields" in newer
            ]
            return {"Campaigns": [each for each in map(_campaign, listed) if each["CampaignType"] in types]}
        case "Budgets/QueryByIds":
            return {"Budgets": [{"Id": SHARED_ID, "Name": SHARED_NAME}]}
        case "Experiments/QueryByIds":
            trials = [each for each in world.campaigns if each.experiment_of]
            return {
                "Experiments": [
                    {"BaseCampaignId": each.experiment_of, "ExperimentCampaignId": each.id} for each in trials
                ]
            }
        case "Campaigns/QueryByIds" | "AdGroups/QueryByIds" | "Ads/QueryByIds":
            world.reach("budgets")
            kind = call.removesuffix("s/QueryByIds")
            (its_id,) = body[f"{kind}Ids"]
            found = {"Id": its_id, "Status": "Active" if world.is_on(its_id) else "Paused"}
            found |= {"Type": "ResponsiveSearch"} if kind == "Ad" else {}
            return {f"{kind}s": [None if world.holder(its_id).is_archived else found]}
        case "Campaigns" | "AdGroups" | "Ads" | "Budgets":
            _update(world, call, *body[call])
            return {"PartialErrors": []}
        case "BidLandscape/queryByCampaignIds":
            world.reach("simulations")
            return {"BidLandscape": [_landscape(world, world.holder(each)) for each in body["CampaignIds"]]}
        case "GenerateReport/Submit":
            world.reach("results")
            if body["ReportRequest"]["Time"].get("ReportTimeZone") != ZONES[world.time_zone]:
                raise Fault("blocked")  # as in the morning, when it is still yesterday in California
            return {"ReportRequestId": urlsafe_b64encode(json.dumps(body["ReportRequest"]).encode()).decode()}
    world.reach("poll")
    ticket = body["ReportRequestId"]
    url = f"https://{FILES}/report.zip?ticket={ticket}" if world.days and world.campaigns else None
    return {"ReportRequestStatus": {"Status": "Success", "ReportDownloadUrl": url}}


def _update(world, collection, new):
    if collection == "Budgets":
        return world.write(new["Id"], Decimal(str(new["Amount"])))
    campaign = world.holder(new["Id"])
    is_inherited = collection == "Campaigns" and campaign.experiment_of
    if is_inherited or (campaign.kind == "shared" and "DailyBudget" in new):
        raise Fault("refused in a 200")
    if "Status" in new:
        return world.switch(new["Id"], new["Status"] == "Active")
    return world.write(new["Id"], Decimal(str(new["DailyBudget"])))


def _landscape(world, campaign):
    first, last = (world.today() - timedelta(ago) for ago in (8, 2))
    return {
        "CampaignId": campaign.id,
        "CampaignBidLandscapeType": "TargetCpa" if campaign.target_cpa else "Ecpc_BidScaling",
        "StartDate": {"Year": first.year, "Month": first.month, "Day": first.day},
        "EndDate": {"Year": last.year, "Month": last.month, "Day": last.day},
        "CampaignBidLandscapePoints": [
            {"Cost": spend, "Conversions": count, "ConversionValues": value}
            for spend, count, value in world.simulated_weeks(campaign)
        ],
    }


def _campaign(campaign):
    scheme = {"Type": "MaxConversions", "TargetCpa": campaign.target_cpa and float(campaign.target_cpa)}
    if campaign.target_roas:
        scheme = {"Type": "MaxConversionValueBiddingScheme", "TargetRoas": float(campaign.target_roas)}
    return {
        "Id": campaign.id,
        "Name": campaign.name,
        "Status": "Deleted" if campaign.is_archived else "Paused" if campaign.is_paused else "BudgetPaused",
        "CampaignType": "PerformanceMax" if campaign.is_automated else "Search",
        "DailyBudget": float(campaign.amount),
        "BudgetType": "LifetimeBudgetStandard" if campaign.kind == "lifetime" else "DailyBudgetStandard",
        "BudgetId": SHARED_ID if campaign.kind == "shared" else None,
        "ExperimentId": "70" if campaign.experiment_of else None,
        "BiddingScheme": scheme,
        "EndDate": campaign.ends_on and f"{campaign.ends_on}T00:00:00",
        "UseCampaignLevelDates": bool(campaign.ends_on),
    }


def _lines(world, ticket):
    order = json.loads(urlsafe_b64decode(ticket))
    days = (date(each["Year"], each["Month"], each["Day"]) for each in list(order["Time"].values())[:2])
    yield order["Columns"]
    for campaign, ad_id, day, figures in reported(world, *days, by_ad=order["Type"].startswith("Ad")):
        cells = {
            "TimePeriod": day,
            "CampaignId": campaign.id,
            "CampaignName": campaign.name,
            "AdGroupId": campaign.group_id,
            "AdGroupName": f"{campaign.name} set",
            "AdId": ad_id,
            "Impressions": figures.impressions,
            "Clicks": figures.clicks,
            "Spend": f"{figures.spend:.2f}",
            "ConversionsQualified": f"{figures.conversions:.2f}",
            "Revenue": f"{figures.revenue:.2f}",
            "ImpressionLostToBudgetPercent": f"{campaign.lost_share:.2%}" if campaign.lost_share else "",
        }
        goals = {"Purchases": (figures.conversions, figures.revenue), "Test rides": (figures.leads, 0)}
        for goal, (count, value) in goals.items() if "Goal" in order["Columns"] else [("", (0, 0))]:
            cells |= {"Goal": goal, "AllConversionsQualified": count, "AllRevenue": value}
            yield [cells[column] for column in order["Columns"]]


def _zipped(lines):
    text, packed = io.StringIO(), io.BytesIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(lines)
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("report.csv", text.getvalue().encode("utf-8-sig"))
    return packed.getvalue()


_OPERATIONS = {
    "User/Query": ("customer_management", "customer", "get_user"),
    "Accounts/Search": ("customer_management", "customer", "search_accounts"),
    "ConversionGoals/QueryByIds": ("campaign_management", "campaign", "get_conversion_goals_by_ids"),
    "Campaigns/QueryByAccountId": ("campaign_management", "campaign", "get_campaigns_by_account_id"),
    "Campaigns": ("campaign_management", "campaign", "update_campaigns"),
    "Campaigns/QueryByIds": ("campaign_management", "campaign", "get_campaigns_by_ids"),
    "AdGroups": ("campaign_management", "campaign", "update_ad_groups"),
    "AdGroups/QueryByIds": ("campaign_management", "campaign", "get_ad_groups_by_ids"),
    "Ads": ("campaign_management", "campaign", "update_ads"),
    "Ads/QueryByIds": ("campaign_management", "campaign", "get_ads_by_ids"),
    "Budgets": ("campaign_management", "campaign", "update_budgets"),
    "Budgets/QueryByIds": ("campaign_management", "campaign", "get_budgets_by_ids"),
    "Experiments/QueryByIds": ("campaign_management", "campaign", "get_experiments_by_ids"),
    "BidLandscape/queryByCampaignIds": ("ad_insight", "adinsight", "get_bid_landscape_by_campaign_ids"),
    "GenerateReport/Submit": ("reporting", "reporting", "submit_generate_report"),
    "GenerateReport/Poll": ("reporting", "reporting", "poll_generate_report"),
}


_FLAGS = {
    "CampaignType": "campaign_type",
    "ConversionGoalTypes": "conversion_goal_type",
    "ReturnAdditionalFields": "campaign_additional_field",
}


def _class(module, name):
    return getattr(import_module(f"openapi_client.{module}.{name}"), name.title().replace("_", ""))


def check(exchange, _platforms):
    request, host = exchange.request, exchange.request.path.split("/")[1]
    if host == LOGIN:
        from bingads.authorization import MSADS_MANAGE, PRODUCTION, _UriOAuthService

        assert f"https://{host}{exchange.path}" == _UriOAuthService.AUTH_TOKEN_URI[PRODUCTION, MSADS_MANAGE]
        assert request.form["scope"] == _UriOAuthService.SCOPE[PRODUCTION, MSADS_MANAGE]
    if host in (LOGIN, FILES):
        return
    service, package, operation = _OPERATIONS[exchange.path.partition("/v13/")[2]]
    api = _class("api", f"{service}_service_api")()
    method, url, *_ = getattr(api, f"_{operation}_serialize")(None, None, None, None, 0)
    assert (method, url.endswith(exchange.path)) == (request.method, True)

    sent = request.json
    # The SDK writes a set of flags in this way, but cannot read one back.
    for name, flags in _FLAGS.items():
        if name in sent:
            known = {str(flag) for flag in _class("models.campaign", flags)}
            assert set(sent[name].split(", ")) <= known
            sent = {key: value for key, value in sent.items() if key != name}
    _check_model(package, f"{operation}_request", sent)
    if fault := exchange.body.get("Type"):
        _check_model("reporting", re.sub(r"(?<!^)(?=[A-Z])", "_", fault).lower(), exchange.body)
    elif exchange.body.get("PartialErrors"):
        _check_model("campaign", "update_campaigns_response", exchange.body)
    else:
        _check_model(package, f"{operation}_response", exchange.body)


def _check_model(package, name, body):
    """The models drop what they do not know, so all of the body must come back out of one."""
    model = _class(f"models.{package}", name).from_dict(body)
    _check_within(
        body, import_module("openapi_client.api_client").ApiClient().sanitize_for_serialization(model)
    )


def _check_within(ours, theirs):
    if isinstance(ours, dict):
        for name, value in ours.items():
            _check_within(value, theirs[name])
    elif isinstance(ours, list):
        for pair in zip(filter(None, ours), theirs, strict=True):
            _check_within(*pair)
    else:
        assert ours == theirs
