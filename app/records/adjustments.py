"""How much of what a platform reports its ads really caused."""

from dataclasses import dataclass
from enum import StrEnum

from app.records.ads import Level

LEAST_MULTIPLIER, MOST_MULTIPLIER = 0.01, 2  # above one, a platform misses sales that it caused


class Role(StrEnum):
    PROSPECTING = "prospecting"
    BRAND = "brand"
    RETARGETING = "retargeting"


@dataclass(frozen=True)
class Adjustment:
    level: Level
    key: str  # as a limit would name it
    multiplier: float  # the fraction of the reported results that would not have come anyway
    role: Role | None = None
