"""A campaign's settings, as they are sent."""

from datetime import date
from typing import Annotated, Any, ClassVar

from msgspec import UNSET, Meta, UnsetType

from app.api.wire import Amount, Input
from app.engine.checks import PRIOR_RANGE
from app.planner.checking import MAX_CHANGE_RANGE, MOST_CUTOFF
from app.records.ads import Level
from app.records.settings import Aim, Bound, Cadence, Discount, Goal, Limit, Method

Currency = Annotated[str, Meta(pattern="^[A-Z]{3}$", examples=["EUR"])]
Prior = Annotated[float, Meta(ge=PRIOR_RANGE[0], le=PRIOR_RANGE[1])]
ChangeCap = Annotated[
    float,
    Meta(ge=MAX_CHANGE_RANGE[0], le=MAX_CHANGE_RANGE[1], description="0.2 allows a change of 20% a period."),
]
RowKey = Annotated[
    str,
    Meta(max_length=4000, description="As in a plan’s rows or subtotals. Empty for each at this level."),
]


class NewLimit(Input):
    """A bound on the budget of one ad, group, platform campaign or channel. A share runs from 0 to 1."""

    level: Level
    bound: Bound
    value: Amount
    key: RowKey = ""
    is_share: bool = False


class SettingsChanges(Input, kw_only=True):
    """Amounts are money for a goal per spend, and otherwise trials. `limits` replaces all the limits."""

    EXAMPLE: ClassVar = {"budget": "350.00"}

    goal: Goal | UnsetType = UNSET
    budget: Amount | UnsetType = UNSET
    budget_is_total: bool | UnsetType = UNSET
    start_date: date | UnsetType | None = UNSET
    end_date: date | UnsetType | None = UNSET
    currency: Currency | UnsetType = UNSET
    cadence: Cadence | UnsetType = UNSET
    level: Level | UnsetType = UNSET
    aim: Aim | UnsetType = UNSET
    method: Method | UnsetType = UNSET
    prior: tuple[Prior, Prior] | UnsetType = UNSET
    discount: Discount | UnsetType = UNSET
    cutoff: Annotated[int, Meta(ge=1, le=MOST_CUTOFF)] | UnsetType = UNSET
    cut_level: Annotated[float, Meta(ge=0, le=1)] | UnsetType = UNSET
    limits: list[NewLimit] | UnsetType = UNSET
    max_change: ChangeCap | UnsetType | None = UNSET
    min_amount: Amount | UnsetType | None = UNSET
    min_change: Amount | UnsetType | None = UNSET
    target: Amount | UnsetType | None = UNSET

    def given(self) -> dict[str, Any]:
        """As fields of `Settings`."""
        if self.limits is UNSET:
            return super().given()
        return super().given() | {"limits": tuple(Limit(**limit.given()) for limit in self.limits)}


class NewSettings(SettingsChanges, kw_only=True):
    """Amounts are money for a goal per spend, and otherwise trials."""

    goal: Goal
    budget: Amount
