"""The pieces that a plan's sentences are made of."""

from collections.abc import Sequence

from app import formats
from app.records.ads import Level
from app.records.results import Metric
from app.records.settings import Cadence, Settings

LEVEL_NOUNS = {
    Level.AD: "ad",
    Level.GROUP: "group",
    Level.CAMPAIGN: "platform campaign",
    Level.CHANNEL: "channel",
    Level.HOLDER: "budget",
}
PENNIES_MATTER_BELOW = 10


def listed(names: Sequence[str], most: int = 3) -> str:
    """`A`, `A and B`, or `A, B and 4 others`."""
    if len(names) > most:
        names = [*names[: most - 1], f"{formats.number(len(names) - most + 1)} others"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."


def period_noun(settings: Settings) -> str:
    return "period" if settings.cadence is Cadence.NUMBER else str(settings.cadence)


def exactly(amount: formats.Number, settings: Settings) -> str:
    """`€46.20`, `€46` or `1,200 impressions`."""
    if settings.goal.is_money:
        return _money(amount, settings, whole=amount == round(amount))
    return quantity(amount, settings.goal.cost, settings)


def roughly(amount: formats.Number, settings: Settings) -> str:
    return exactly(amount if amount < PENNIES_MATTER_BELOW else round(amount), settings)


def quantity(value: formats.Number, metric: Metric, settings: Settings) -> str:
    """`12 conversions`, or `€340 of revenue`."""
    if metric.is_money:
        return f"{roughly(value, settings)} of {metric}"
    return f"{formats.number(value, places=1)} {metric[:-1] if value == 1 else metric}"


def performance(rate: float, settings: Settings) -> str:
    """Successes per unit of budget, as a marketer quotes them."""
    goal = settings.goal
    if goal.is_cost:
        return f"{_money(1 / rate, settings)} per {goal.success[:-1]}"
    if goal.is_money:
        return f"a return on spend of {formats.significant(rate)}×"
    return f"a {goal.success[:-1]} rate of {formats.significant(100 * rate)}%"


def _money(value: formats.Number, settings: Settings, *, whole: bool = False) -> str:
    # The sign of an unknown currency means nothing to most people.
    return formats.money(value, settings.currency, whole=whole).removeprefix("¤")
