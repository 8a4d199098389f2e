"""The Google Ads API, held to the protobuf messages of `google-ads`, which refuse an unknown field."""

import json
import re
from datetime import date, timedelta
from decimal import Decimal
from functools import reduce
from importlib import import_module

from tests.connectors.fakes import ga4
from tests.connectors.fakes.world import ACCOUNT_ID, SHARED_ID, SHARED_NAME, TOKEN, Fault

HOSTS = ("googleads.googleapis.com", "oauth2.googleapis.com")
CLOSED_ID = "4440001"
LEADS = f"customers/{ACCOUNT_ID}/conversionActions/77"
QUERY = re.compile(r"SELECT (.+) FROM (\w+)(?: WHERE (.+))?")
_FAILURE = "type.googleapis.com/google.ads.googleads.v26.errors.GoogleAdsFailure"


def _error(code, status, kind, name, message="No.", **more):
    failure = {"@type": _FAILURE, "errors": [{"errorCode": {kind: name}, "message": message, **more}]}
    return code, [{"error": {"code": code, "message": "Failed.", "status": status, "details": [failure]}}]


def _quota(delay):
    details = {"quotaErrorDetails": {"rateScope": "DEVELOPER", "retryDelay": delay}}
    return _error(429, "RESOURCE_EXHAUSTED", "quotaError", "RESOURCE_EXHAUSTED", details=details)


_REFUSED = _error(
    403, "PERMISSION_DENIED", "authorizationError", "ACTION_NOT_PERMITTED", f"Not allowed with {TOKEN}."
)
FAULTS = {
    "expired": (
        401,
        {"error": {"code": 401, "message": "Invalid credentials.", "status": "UNAUTHENTICATED"}},
    ),
    "throttled": _quota("60s"),
    "blocked": _quota("7200s"),
    "internal": _error(500, "INTERNAL", "internalError", "TRANSIENT_ERROR"),
    "refused": _REFUSED,
    "refused in a 200": (200, [{"results": [{"campaign": {"id": "11"}}]}, *_REFUSED[1]]),
    "closed": _error(403, "PERMISSION_DENIED", "authorizationError", "CUSTOMER_NOT_ENABLED"),
    "unapproved": _error(
        403, "PERMISSION_DENIED", "authorizationError", "CLOUD_PROJECT_NOT_APPROVED_FOR_PRODUCTION"
    ),
    "undeclared": _error(
        400, "INVALID_ARGUMENT", "mutateError", "EU_POLITICAL_ADVERTISING_DECLARATION_REQUIRED"
    ),
    "retired": _error(400, "INVALID_ARGUMENT", "requestError", "UNSUPPORTED_VERSION"),
    "too low": _error(400, "INVALID_ARGUMENT", "campaignBudgetError", "BUDGET_BELOW_PER_DAY_MINIMUM"),
}


def answer(world, request, host, path):
    if host == HOSTS[1]:
        return world.grant(request.form)
    world.check_bearer(request)
    if path.endswith(":listAccessibleCustomers"):
        return 200, {"resourceNames": [f"customers/{each}" for each in (CLOSED_ID, *world.managers)]}
    if request.headers["login-customer-id"] not in world.managers:
        raise Fault("closed")
    if path.endswith(":mutate"):
        return _mutate(world, request.json)
    fields, resource, where = QUERY.fullmatch(request.json["query"]).groups("")
    rows = [_selected(row, fields.split(", ")) for row in _rows(world, resource, where, fields)]
    size = world.page_size
    return 200, [{"results": rows[at : at + size]} for at in range(0, len(rows), size)]


def _mutate(world, body):
    if body["validateOnly"]:
        world.reach("rehearse")
        return 200, {}
    (update,) = (each["update"] for each in body["operations"])
    its_id = re.split("[/~]", update["resourceName"])[-1]
    if "status" in update:
        world.switch(its_id, update["status"] == "ENABLED")
    else:
        world.write(its_id.removeprefix("9"), Decimal(update["amountMicros"]) / 1_000_000)
    return 200, {"results": [{"resourceName": update["resourceName"]}]}


def _camel(name):
    return re.sub(r"_(.)", lambda match: match[1].upper(), name)


def _selected(row, fields):
    """From flat GAQL names to nested JSON."""
    result = {}
    for name in fields:
        if row.get(name) is not None:
            *parents, last = _camel(name).split(".")
            reduce(lambda inner, parent: inner.setdefault(parent, {}), parents, result)[last] = row[name]
    return result


def _under(prefix, **values):
    return {f"{prefix}.{name}": value for name, value in values.items()}


def _rows(world, resource, where, fields):
    if resource == "customer_client":
        world.reach("accounts")
        settings = {"currency_code": world.currency, "time_zone": world.time_zone}
        return [_under(resource, id=ACCOUNT_ID, descriptive_name="Bike shop", **settings)]
    if resource == "currency_constant":
        units = {"EUR": "10000", "JPY": "1000000"}
        return [_under(resource, code=code, billable_unit_micros=unit) for code, unit in units.items()]
    if resource == "conversion_action":
        return [_under(resource, resource_name=LEADS, name="Test rides")]
    if named := re.search(r"resource_name = '.*[/~](\d+)'", where):
        world.reach("budgets")
        status = (
            "REMOVED"
            if world.holder(named[1]).is_archived
            else "ENABLED"
            if world.is_on(named[1])
            else "PAUSED"
        )
        return [_under(resource, status=status)]
    listed = re.search(r"campaign[._]id IN \((.+?)\)", where)
    campaigns = [each for each in world.campaigns if not listed or each.id in listed[1].split(", ")]
    if resource == "campaign_simulation":
        world.reach("simulations")
        return [_simulation(world, each) for each in campaigns]
    if "segments.date" not in fields:
        world.reach("budgets")
        return [_budget(world, each) for each in campaigns]
    world.reach("results")
    if "segments.conversion_action" in fields and "cost_micros" in fields:
        raise Fault("refused")
    days = map(date.fromisoformat, re.search(r"BETWEEN '(.+?)' AND '(.+?)'", where).groups())
    results = reported(world, *days, by_ad=resource == "ad_group_ad")
    return [_result(*each) for each in results if each[0] in campaigns]


def reported(world, first, last, by_ad):
    """As the search platforms report: an automated campaign has no ads, and a campaign's row is a sum."""
    if by_ad:
        return [each for each in world.results(first, last) if not each[0].is_automated]
    return list(world.totals(first, last))


def _micros(amount):
    return str(int(amount * 1_000_000)) if amount else None


def _budget(world, campaign):
    is_lifetime, is_shared = campaign.kind == "lifetime", campaign.kind == "shared"
    roas = float(campaign.target_roas) if campaign.target_roas else None
    return {
        **_under(
            "campaign",
            id=campaign.id,
            name=campaign.name,
            primary_status="REMOVED"
            if campaign.is_archived
            else "PAUSED"
            if campaign.is_paused
            else "LIMITED",
            primary_status_reasons=["BIDDING_STRATEGY_CONSTRAINED"] if campaign.target_cpa else None,
            bidding_strategy_type="TARGET_ROAS" if roas else "MAXIMIZE_CONVERSIONS",
            end_date_time=f"{campaign.ends_on} 23:59:59" if campaign.ends_on else None,
        ),
        "campaign.maximize_conversions.target_cpa_micros": _micros(campaign.target_cpa),
        "accessible_bidding_strategy.target_roas.target_roas": roas,
        **_under(
            "campaign_budget",
            id=SHARED_ID if is_shared else f"9{campaign.id}",
            name=SHARED_NAME if is_shared else campaign.name,
            period="CUSTOM_PERIOD" if is_lifetime else "DAILY",
            reference_count=str(max(2, len(world.sharing))) if is_shared else "1",
            **{"total_amount_micros" if is_lifetime else "amount_micros": _micros(campaign.amount)},
        ),
    }


def _simulation(world, campaign):
    points = [
        {"costMicros": _micros(spend), "biddableConversions": count, "biddableConversionsValue": value}
        for spend, count, value in world.simulated_weeks(campaign)
    ]
    return _under(
        "campaign_simulation",
        campaign_id=campaign.id,
        start_date=str(world.today() - timedelta(8)),
        end_date=str(world.today() - timedelta(2)),
        **{f"{'target_cpa' if campaign.target_cpa else 'budget'}_point_list.points": points},
    )


def _result(campaign, ad_id, day, figures):
    return {
        **_under("campaign", id=campaign.id, name=campaign.name),
        **_under("ad_group", id=campaign.group_id, name=f"{campaign.name} set"),
        "ad_group_ad.ad.id": ad_id,
        **_under("segments", date=str(day), conversion_action=LEADS),
        **_under(
            "metrics",
            impressions=str(figures.impressions),
            clicks=str(figures.clicks),
            cost_micros=str(int(figures.spend * 1_000_000)),
            conversions=figures.conversions or None,
            conversions_value=float(figures.revenue) or None,
            all_conversions=figures.leads,
            search_budget_lost_impression_share=campaign.lost_share,
        ),
    }


def _types(module):
    return import_module(f"google.ads.googleads.v26.{module}")


def check(exchange, _platforms):
    request, path = exchange.request, exchange.path
    if path == "/token":
        from google.ads.googleads import oauth2

        assert request.form["scope"] in (*oauth2._SERVICE_ACCOUNT_SCOPES, *ga4.scopes())
        return
    assert "developer-token" not in request.headers
    module, name = {
        "/v26/customers:listAccessibleCustomers": ("customer_service", "ListAccessibleCustomers"),
        "/v26/customers/N/googleAds:searchStream": ("google_ads_service", "SearchGoogleAdsStream"),
        "/v26/customers/N/campaignBudgets:mutate": ("campaign_budget_service", "MutateCampaignBudgets"),
        "/v26/customers/N/campaigns:mutate": ("campaign_service", "MutateCampaigns"),
        "/v26/customers/N/adGroups:mutate": ("ad_group_service", "MutateAdGroups"),
        "/v26/customers/N/adGroupAds:mutate": ("ad_group_ad_service", "MutateAdGroupAds"),
    }[re.sub(r"/\d+/", "/N/", path)]
    messages = _types(f"services.types.{module}")
    sent = getattr(messages, f"{name}Request").from_json(request.data or "{}")
    if module == "google_ads_service":
        _check_query(sent.query, messages.GoogleAdsRow.pb().DESCRIPTOR)
    if name.startswith("Mutate"):
        (operation,), kind = sent.operations, module.removesuffix("_service")
        client = getattr(_types(f"services.services.{module}"), f"{name[6:-1]}ServiceClient")
        assert (
            getattr(client, f"parse_{kind}_path")(operation.update.resource_name)["customer_id"] == ACCOUNT_ID
        )
        assert list(operation.update_mask.paths) == [
            "amount_micros" if kind == "campaign_budget" else "status"
        ]
    for part in exchange.body if isinstance(exchange.body, list) else [exchange.body]:
        if "error" not in part:
            getattr(messages, f"{name}Response").from_json(json.dumps(part))
        for failure in part.get("error", {}).get("details", ()):
            model = _types("errors.types.errors").GoogleAdsFailure
            assert failure["@type"].endswith(f"/{model.pb().DESCRIPTOR.full_name}")
            model.from_json(json.dumps({"errors": failure["errors"]}))


def _check_query(query, row):
    def field_of(name):
        first, *rest = name.split(".")
        return reduce(
            lambda outer, part: outer.message_type.fields_by_name[part], rest, row.fields_by_name[first]
        )

    fields, resource, where = QUERY.fullmatch(query).groups("")
    assert field_of(resource).message_type
    assert all(field_of(name).is_repeated or not field_of(name).message_type for name in fields.split(", "))
    for name, operator, value in re.findall(r"(\w+(?:\.\w+)+) (\S+) (\S+)", where):
        assert operator in ("=", "IN", "BETWEEN")
        if choices := field_of(name).enum_type:
            assert value.strip("'") in choices.values_by_name
