"""A campaign's plans and results as files."""

from collections.abc import Iterator

from flask import Blueprint, abort, flash, redirect, request, stream_with_context, url_for
from werkzeug import Response
from werkzeug.utils import secure_filename

from app.exports.formats import CSV, FORMATS, Format
from app.exports.plans import Issued, all_plans_csv
from app.exports.results import results_csv
from app.http.access import load_campaign
from app.records.errors import Refusal
from app.records.plans import Plan
from app.store.campaigns import Campaign
from app.store.plans import all_plans, find_plan
from app.store.results import load_results

blueprint = Blueprint("downloads", __name__, url_prefix="/campaigns/<int:campaign_id>/download")


@blueprint.get("/plan/<int:plan_id>/<kind>")
def plan(campaign_id: int, plan_id: int, kind: str) -> Response:
    campaign = load_campaign(campaign_id)
    stored = find_plan(campaign, plan_id) or abort(404)
    try:
        return plan_file(campaign, stored.plan, FORMATS.get(kind) or abort(404))
    except Refusal as refusal:
        flash(str(refusal), "error")
        return redirect(url_for("plans.latest", campaign_id=campaign.id))


@blueprint.get("/plans")
def plans(campaign_id: int) -> Response:
    return plans_file(load_campaign(campaign_id))


@blueprint.get("/results")
def results(campaign_id: int) -> Response:
    return results_file(load_campaign(campaign_id))


def plan_file(campaign: Campaign, plan: Plan, wanted: Format) -> Response:
    """A bulk file is for the ad account that the query names. Raises a `Refusal` if it would be empty."""
    account = request.args.get("account", "")
    ending = f"plan-{plan.period.as_text()[0]}{account and '-'}{account}{wanted.suffix}"
    return _attachment(wanted.write(plan, account), wanted.content_type, campaign, ending)


def plans_file(campaign: Campaign) -> Response:
    def issued() -> Iterator[Issued]:
        for number, stored in enumerate(all_plans(campaign), 1):
            yield Issued(number, stored.created_at, stored.applied_at is not None, stored.plan)

    return _attachment(stream_with_context(all_plans_csv(issued())), CSV, campaign, "plans.csv")


def results_file(campaign: Campaign) -> Response:
    content = results_csv(load_results(campaign), campaign.settings.currency)
    return _attachment(content, CSV, campaign, "results.csv")


def _attachment(
    content: bytes | Iterator[bytes], content_type: str, campaign: Campaign, ending: str
) -> Response:
    response = Response(content, content_type=content_type)
    name = secure_filename(f"{campaign.name}-{ending}").lstrip("-").replace("_", "-").lower()
    response.headers.set("Content-Disposition", "attachment", filename=name)
    return response
