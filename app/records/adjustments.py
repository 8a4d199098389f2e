"""How much of what a platform reports its ads really caused."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated

from app.records.declaring import About, ForRow


class Role(StrEnum):
    PROSPECTING = "prospecting"
    BRAND = "brand"
    RETARGETING = "retargeting"


@dataclass(frozen=True)
class Adjustment(ForRow):
    # Above one, a platform misses sales that it caused.
    multiplier: Annotated[
        float,
        About("Multiplier", "The part of the results that would not have come anyway.", range=(0.01, 2)),
    ]
    role: Role | None = None
