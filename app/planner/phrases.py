"""The pieces that a plan's messages are made of."""

from collections.abc import Iterable, Sequence
from functools import reduce

from app import formats
from app.planner.rows import Row
from app.records.ads import Level, level_of
from app.records.messages import Figure, Text, count, money, number, percent, say
from app.records.plans import PlanRow
from app.records.results import Success
from app.records.settings import Cadence, Goal, Settings

LEVEL_NOUNS = {
    Level.AD: "ad",
    Level.GROUP: "ad set",
    Level.CAMPAIGN: "platform campaign",
    Level.CHANNEL: "channel",
    Level.HOLDER: "budget",
}
RATE_NAMES = {
    Goal.CLICKS_PER_IMPRESSION: "CTR",
    Goal.CONVERSIONS_PER_CLICK: "conversion rate",
    Goal.CONVERSIONS_PER_IMPRESSION: "conversion rate",
    Goal.CLICKS_PER_SPEND: "CPC",
    Goal.CONVERSIONS_PER_SPEND: "CPA",
    Goal.REVENUE_PER_SPEND: "ROAS",
}
PENNIES_MATTER_BELOW = 10
LEAST_RATE = 1e-18  # keeps a cost per result finite


def noun_for(rows: Iterable[Row | PlanRow]) -> str:
    """What to call these rows, which may be ad sets even in a plan by ad."""
    levels = {level_of(row.ad) if row.level is Level.AD else row.level for row in rows}
    return LEVEL_NOUNS[levels.pop() if len(levels) == 1 else Level.HOLDER]


def period_noun(settings: Settings) -> str:
    return "period" if settings.cadence is Cadence.NUMBER else str(settings.cadence)


def listed(names: Sequence[Text], most: int = 3) -> Text:
    """`A`, `A and B`, or `A, B and 4 others`."""
    if len(names) > most:
        names = [*names[: most - 1], say("list.others", count=number(len(names) - most + 1))]
    if len(names) < 2:
        return names[0] if names else ""
    return say("list.pair", first=_joined("list.more", names[:-1]), second=names[-1])


def paragraph(*sentences: Text) -> Text:
    """Join the sentences that are not empty."""
    return _joined("list.sentences", [each for each in sentences if each] or [""])


def _joined(code: str, texts: Sequence[Text]) -> Text:
    return reduce(lambda first, second: say(code, first=first, second=second), texts)


def exactly(amount: formats.Number, settings: Settings) -> Figure:
    """`€46.20`, `€46` or `1,200 impressions`."""
    if settings.goal.is_money:
        return money(round(float(amount), formats.minor_digits(settings.currency)), settings.currency)
    return count(amount, settings.goal.cost[:-1])


def roughly(amount: formats.Number, settings: Settings) -> Figure:
    return exactly(amount if amount < PENNIES_MATTER_BELOW else round(amount), settings)


def quantity(value: formats.Number, metric: Success, settings: Settings) -> Text | Figure:
    """`12 conversions`, or `€340 of revenue`."""
    if metric.is_money:
        return say("figure.money_of", money=roughly(value, settings), metric=str(metric))
    if metric.endswith("s"):
        return count(value, metric.removesuffix("s"))
    return say("figure.of", number=number(value, 1), metric=str(metric))


def performance(rate: float, settings: Settings) -> Text:
    """`a CPA of €31`."""
    return say("figure.performance", rate_name=RATE_NAMES[settings.goal], rate=rate_figure(rate, settings))


def rate_figure(rate: float, settings: Settings, *, observed: bool = False) -> Text | Figure:
    """Successes per unit of budget, as a marketer quotes them: `€31`, `3.2×` or `2.14%`.

    An observed cost keeps its cents, to agree with the tables beside it.
    """
    if settings.goal.is_cost:
        return (exactly if observed else roughly)(1 / max(rate, LEAST_RATE), settings)
    if settings.goal.is_money:
        return say("figure.times", number=number(rate, 2))
    return percent(float(f"{rate:.3g}"), places=6)
