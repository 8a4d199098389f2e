"""Plans and results as files, for pages and the API."""

from collections.abc import Iterator

from flask import request, stream_with_context
from werkzeug import Response
from werkzeug.utils import secure_filename

from app.exports import CSV, Format
from app.exports.plans import Issued, all_plans_csv
from app.exports.results import results_csv
from app.records.plans import Plan
from app.store.campaigns import Campaign
from app.store.plans import all_plans
from app.store.results import load_results


def plan_file(campaign: Campaign, plan: Plan, wanted: Format) -> Response:
    """A bulk file is for the ad account that the query names. Raises a `Refusal` if it would be empty."""
    account = request.args.get("account", "")
    ending = f"plan-{plan.period.as_text()[0]}{account and '-'}{account}{wanted.suffix}"
    return attachment(wanted.write(plan, account), wanted.content_type, f"{campaign.name}-{ending}")


def plans_file(campaign: Campaign) -> Response:
    def issued() -> Iterator[Issued]:
        for number, stored in enumerate(all_plans(campaign), 1):
            yield Issued(number, stored.created_at, stored.applied_at is not None, stored.plan)

    return attachment(stream_with_context(all_plans_csv(issued())), CSV, f"{campaign.name}-plans.csv")


def results_file(campaign: Campaign) -> Response:
    content = results_csv(load_results(campaign), campaign.settings.currency)
    return attachment(content, CSV, f"{campaign.name}-results.csv")


def attachment(content: bytes | Iterator[bytes], content_type: str, name: str) -> Response:
    response = Response(content, content_type=content_type)
    name = secure_filename(name).lstrip("-").replace("_", "-").lower()
    response.headers.set("Content-Disposition", "attachment", filename=name)
    return response
