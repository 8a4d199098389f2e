"""Roles and multipliers on what the platforms report."""

from dataclasses import dataclass
from typing import ClassVar, Self

from app.features.campaigns.api import NewAdjustment
from app.features.reports.service import adjustments
from app.features.reports.service.reviewing import adjusted_figures_of, set_adjustments
from app.http.api.access import caller
from app.http.api.operations import CAMPAIGN, Blueprint
from app.http.api.wire import Input, Span, recast
from app.store.campaigns import Campaign

blueprint = Blueprint("adjustments", "How much of what the platforms report the ads really caused.", CAMPAIGN)


@dataclass(frozen=True)
class Adjusted(adjustments.Adjusted):
    """The last four weeks. A `suggested_role` comes from the name, and counts for nothing until it is set."""

    span: Span | None  # type: ignore[assignment]

    @classmethod
    def of(cls, campaign: Campaign) -> Self:
        found = adjusted_figures_of(campaign)
        return recast(found, cls, span=found.span and Span.of(found.span))


class NewAdjustments(Input):
    EXAMPLE: ClassVar[dict] = {"adjustments": []}

    adjustments: list[NewAdjustment]


@blueprint.operation("GET", "/adjustments")
def read_adjustments(campaign: Campaign) -> Adjusted:
    """Read reported and adjusted figures, for each channel and row"""
    return Adjusted.of(campaign)


@blueprint.operation("PUT", "/adjustments")
def replace_adjustments(campaign: Campaign, body: NewAdjustments) -> Adjusted:
    """Replace all the roles and multipliers

    Each names a `level` and a `key` as the lines do. A change makes a new plan.
    """
    set_adjustments(campaign, caller().author, [each.as_record() for each in body.adjustments])
    return Adjusted.of(campaign)
