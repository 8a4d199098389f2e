"""Google Analytics 4, held to the protobuf messages of `google-analytics-admin` and `google-analytics-data`.

They have no list of metrics. Its tokens come from the fake of Google Ads.
"""

import json

from tests.connectors.fakes.world import ACCOUNT_ID, TOKEN

HOSTS = ("analyticsadmin.googleapis.com", "analyticsdata.googleapis.com")
PROPERTY = f"properties/{ACCOUNT_ID}"


def _error(code, message="No."):
    return code, {"error": {"code": code, "message": message}}


_RESTRICTION = {"metricName": "purchaseRevenue", "restrictedMetricTypes": ["REVENUE_DATA"]}
FAULTS = {
    "expired": _error(401),
    "blocked": _error(429),
    "internal": _error(503),
    "refused": _error(403, f"Not allowed with {TOKEN}."),
    "restricted": (
        200,
        {"metadata": {"schemaRestrictionResponse": {"activeMetricRestrictions": [_RESTRICTION]}}},
    ),
}


def answer(world, request, _host, path):
    world.check_bearer(request)
    if path.endswith("accountSummaries"):
        if not request.args["pageToken"]:
            return 200, {"accountSummaries": [{"displayName": "Without properties"}], "nextPageToken": "2"}
        return 200, {
            "accountSummaries": [{"propertySummaries": [{"property": PROPERTY, "displayName": "Bike shop"}]}]
        }
    if request.method == "GET":
        return 200, {"displayName": "Bike shop", "currencyCode": world.currency, "timeZone": world.time_zone}
    world.reach("results")
    (span,), rows = request.json["dateRanges"], []
    for day, values in world.sales():
        metrics = {"ecommercePurchases": len(values), "purchaseRevenue": sum(values), "keyEvents": 5}
        if span["startDate"] <= str(day) <= span["endDate"]:
            figures = [{"value": str(metrics[each["name"]])} for each in request.json["metrics"]]
            rows.insert(0, {"dimensionValues": [{"value": f"{day:%Y%m%d}"}], "metricValues": figures})
    return 200, {"rows": rows, "rowCount": len(rows)} if rows else {}


def _transports():
    from google.analytics.admin_v1beta.services.analytics_admin_service import transports as admin
    from google.analytics.data_v1beta.services.beta_analytics_data import transports as data

    return admin.AnalyticsAdminServiceTransport, data.BetaAnalyticsDataTransport


def scopes():
    admin, data = _transports()
    return set(admin.AUTH_SCOPES) & set(data.AUTH_SCOPES)


def check(exchange, _platforms):
    from google.analytics import admin_v1beta as admin
    from google.analytics import data_v1beta as data

    assert tuple(each.DEFAULT_HOST for each in _transports()) == HOSTS
    sent, answered = {
        "/v1beta/accountSummaries": (admin.ListAccountSummariesRequest, admin.ListAccountSummariesResponse),
        f"/v1beta/{PROPERTY}": (admin.GetPropertyRequest, admin.Property),
        f"/v1beta/{PROPERTY}:runReport": (data.RunReportRequest, data.RunReportResponse),
    }[exchange.path]
    sent.from_json(exchange.request.data or json.dumps(exchange.request.args))
    if "error" not in exchange.body:
        answered.from_json(json.dumps(exchange.body))
