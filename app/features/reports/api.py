"""A campaign's verdict and its report."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Self

from flask import abort
from msgspec import Meta

from app.features.ads.service.verdicts import USUAL_MARGIN, WIDEST_MARGIN
from app.features.reports.service.reviewing import report_of, verdict_of
from app.features.results.api import Between, exact
from app.http.api.operations import CAMPAIGN, Blueprint
from app.http.api.wire import Span, recast
from app.records import reports, verdicts
from app.store.campaigns import Campaign
from app.wording import words

blueprint = Blueprint("verdicts", "Whether there is a winner, and what a campaign has achieved.", CAMPAIGN)


@dataclass(frozen=True)
class Verdict(verdicts.Verdict):
    """A rate is in successes per unit of budget."""

    span: Span | None = None  # type: ignore[assignment]

    @classmethod
    def of(cls, verdict: verdicts.Verdict) -> Self:
        return recast(verdict, cls, span=verdict.span and Span.of(verdict.span))


@dataclass(frozen=True, kw_only=True)
class Totals(reports.Totals):
    """`exposure` is the budget that was used: trials or spend."""

    period: Span  # type: ignore[assignment]
    spend: Decimal | None = None  # type: ignore[assignment]

    @classmethod
    def of(cls, totals: reports.Totals) -> Self:
        spend = None if totals.spend is None else exact(totals.spend)
        return recast(totals, cls, period=Span.of(totals.period), spend=spend)


@dataclass(frozen=True)
class GainFromPlans(reports.GainFromPlans):
    """Successes over the split from before `since`, in the periods that followed plans, with a 90% range."""

    since: Span  # type: ignore[assignment]


@dataclass(frozen=True)
class PlanFollowed(reports.PlanFollowed):
    """`adherence` is the part of the plan's changes that was made."""

    period: Span  # type: ignore[assignment]


@dataclass(frozen=True)
class Report(reports.Report):
    """`before` is the span of the same length before this one. `gain` is against an even split."""

    headline: str
    gain_summary: str
    totals: Totals
    before: Totals | None
    periods: tuple[Totals, ...]
    verdict: Verdict
    gain_from_plans: GainFromPlans | None = None
    plans: tuple[PlanFollowed, ...] = ()
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, report: reports.Report) -> Self:
        gain = report.gain_from_plans
        return recast(
            report,
            cls,
            totals=Totals.of(report.totals),
            before=report.before and Totals.of(report.before),
            periods=tuple(map(Totals.of, report.periods)),
            verdict=Verdict.of(report.verdict),
            headline=words(report.headline),
            gain_summary=words(report.gain_summary),
            gain_from_plans=gain and recast(gain, GainFromPlans, since=Span.of(gain.since)),
            plans=tuple(recast(plan, PlanFollowed, period=Span.of(plan.period)) for plan in report.plans),
            notes=tuple(map(words, report.notes)),
        )


class Judging(Between):
    margin: Annotated[
        float, Meta(gt=0, le=WIDEST_MARGIN, description="A lead smaller than this fraction does not matter.")
    ] = USUAL_MARGIN


@blueprint.operation("GET", "/verdict")
def read_verdict(campaign: Campaign, query: Judging) -> Verdict:
    """Ask whether there is a winner"""
    return Verdict.of(verdict_of(campaign, query.span, query.margin))


@blueprint.operation("GET", "/report")
def read_report(campaign: Campaign, query: Between) -> Report:
    """Read the report

    By default it covers the latest month or so. Without results in its span, the answer is 404.
    """
    report = report_of(campaign, query.span)
    return Report.of(report or abort(404, "There are no results in that span, so there is no report."))
