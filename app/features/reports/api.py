"""A campaign's verdict, its report and the track record of its plans."""

from typing import Annotated

from flask import abort
from msgspec import Meta

from app.features.ads.service import verdict_of
from app.features.reports.service import report_of, track_record_of
from app.http.api.operations import CAMPAIGN, Blueprint
from app.http.api.shapes import Between
from app.planner.verdicts import USUAL_MARGIN, WIDEST_MARGIN
from app.records.reports import Report, TrackRecord, Verdict
from app.store.campaigns import Campaign

blueprint = Blueprint("verdicts", "Whether there is a winner, and what a campaign has achieved.", CAMPAIGN)


class Judging(Between):
    margin: Annotated[
        float, Meta(gt=0, le=WIDEST_MARGIN, description="A lead smaller than this fraction does not matter.")
    ] = USUAL_MARGIN


@blueprint.operation("GET", "/verdict")
def read_verdict(campaign: Campaign, query: Judging) -> Verdict:
    """Ask whether there is a winner"""
    return verdict_of(campaign, query.span, query.margin)


@blueprint.operation("GET", "/report")
def read_report(campaign: Campaign, query: Between) -> Report:
    """Read the report

    By default it covers the latest month or so. Without results in its span, the answer is 404.
    """
    report = report_of(campaign, query.span)
    return report or abort(404, "There are no results in that span, so there is no report.")


@blueprint.operation("GET", "/track-record")
def read_track_record(campaign: Campaign) -> TrackRecord:
    """Read how the plans fared

    One item for each past period that had a plan, with its forecast as it was issued beside what happened.
    """
    return track_record_of(campaign)
