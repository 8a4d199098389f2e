"""How the ads inside each budget compare."""

from dataclasses import dataclass

from app.analysis import creatives
from app.api.operations import CAMPAIGN, Blueprint
from app.api.wire import Span, recast
from app.campaigns.reviewing import creatives_in
from app.store.campaigns import Campaign

blueprint = Blueprint("creatives", "How the ads that share a budget compare.", CAMPAIGN)


@dataclass(frozen=True)
class Creatives(creatives.Creatives):
    """A `series` and its `weekly_decline` are of the rate that `trend_of` names."""

    span: Span | None  # type: ignore[assignment]


@blueprint.operation("GET", "/creatives")
def read_creatives(campaign: Campaign) -> Creatives:
    """See which ads to pause, which are tiring, and which have not had a fair chance

    The running ads of each budget holder, over the last four weeks.
    """
    found = creatives_in(campaign)
    return recast(found, Creatives, span=found.span and Span.of(found.span))
