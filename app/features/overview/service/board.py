"""The pacing board: every campaign's month in one grid, with totals for each currency."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal

from app import formats
from app.features.campaigns.service.settings import update_campaign
from app.features.overview.service.queue import summaries_for
from app.planner.amounts import rounded
from app.planner.calendar import overdue
from app.planner.pacing import month_of, month_window, with_month_budget
from app.records.errors import Refusal
from app.records.reports import Pacing
from app.records.results import Period
from app.store.campaigns import Campaign, campaigns_of
from app.store.plans import latest_plans
from app.store.teams import Team

AMOUNTS = ("Budget", "Spent", "Left", "Needed a day", "Projected end")
COLUMNS = ("Client", "Campaign", "Period", "Currency", *AMOUNTS, "Pace", "Next month")
WHOLE_RUNS = "Total budgets, each over its own dates"

Amounts = tuple[Decimal | None, ...]  # as `AMOUNTS` names them


@dataclass(frozen=True)
class BoardRow:
    """A campaign in the month that it plans for, or in the run of its total budget."""

    campaign: Campaign
    pacing: Pacing
    missing: Period | None  # the days whose results are overdue, and so in none of the figures

    @property
    def month(self) -> date:
        return self.pacing.period.start.replace(day=1)

    @property
    def next_month(self) -> date:
        return date.fromordinal(month_of(self.month.toordinal()).last + 1)

    @property
    def period_name(self) -> str:
        is_total = self.campaign.settings.budget_is_total
        return formats.period(self.pacing.period, year=True) if is_total else f"{self.month:%B %Y}"

    @property
    def amounts(self) -> Amounts:
        pacing, settings = self.pacing, self.campaign.settings
        needed, end = pacing.needed_a_day, pacing.projected.estimate if pacing.projected else None
        estimates = (None if each is None else rounded(float(each), settings) for each in (needed, end))
        return pacing.budget, pacing.spent, pacing.left, *estimates

    @property
    def stated(self) -> dict[date, Decimal | None]:
        """The amounts of this month and the next, or a total. None where nobody has stated one."""
        settings, pacing = self.campaign.settings, self.pacing
        if settings.budget_is_total:
            return {self.month: pacing.budget}
        if not settings.monthly or pacing.budget is None:
            return dict.fromkeys((self.month, self.next_month))
        following = rounded(month_window(month_of(self.next_month.toordinal()), 0, settings).budget, settings)
        return {self.month: pacing.budget - pacing.carried_over, self.next_month: following}


@dataclass(frozen=True)
class Board:
    clients: dict[Team, list[BoardRow]]
    totals: dict[tuple[str, str], Amounts]  # by currency and period; each over the campaigns that have it

    def table(self) -> Iterator[tuple[str | Decimal | None, ...]]:
        """The lines under `COLUMNS`, for a download."""
        for team, rows in self.clients.items():
            for row in rows:
                named = (team.name, row.campaign.name, row.period_name, row.campaign.settings.currency)
                pace = row.pacing.status.replace("_", " ")
                yield *named, *row.amounts, pace, row.stated.get(row.next_month)
        for (currency, period), amounts in self.totals.items():
            yield "Total", None, period, currency, *amounts, None, None


def board_of(teams: Sequence[Team]) -> Board:
    """The teams' running campaigns that split money over dated periods.

    Different months are never added up, nor is spend that has a budget added to spend that has none.
    """
    by_id = {team.id: team for team in teams}
    paced = [each for each in campaigns_of(by_id) if each.settings.goal.is_money and not each.is_archived]
    paced.sort(key=lambda each: (by_id[each.team_id or 0].name.casefold(), each.name.casefold()))
    summaries, plans = summaries_for(paced), latest_plans(paced)
    clients, alike = defaultdict(list), defaultdict(list)
    for campaign in paced:
        if pacing := summaries[campaign.id].pacing:
            missing = overdue(plans[campaign.id].period, campaign.today()) if pacing.days_left else None
            row = BoardRow(campaign, pacing, missing)
            clients[by_id[campaign.team_id or 0]].append(row)
            period = WHOLE_RUNS if campaign.settings.budget_is_total else row.period_name
            period += "" if pacing.budget is not None else ", without a budget"
            alike[campaign.settings.currency, period].append(row.amounts)
    totals = {key: tuple(map(_sum_of_known, zip(*rows, strict=True))) for key, rows in sorted(alike.items())}
    return Board(dict(clients), totals)


def _sum_of_known(amounts: Amounts) -> Decimal | None:
    known = [amount for amount in amounts if amount is not None]
    return sum(known, Decimal(0)) if known else None


def set_month_budgets(row: BoardRow, author: str, amounts: Mapping[date, Decimal]) -> int | None:
    """Set these months' amounts, or a total budget. Return the change's number, if any."""
    campaign, settings = row.campaign, row.campaign.settings
    if settings.budget_is_total:
        settings = replace(settings, budget=amounts[row.month])
    elif row.stated[row.month] is None and row.month not in amounts:
        raise Refusal(f"It has no monthly budget yet. Give the amount for {row.period_name} too.")
    else:
        for month, amount in sorted(amounts.items()):
            settings = with_month_budget(settings, month, amount)
    changes = {"budget": settings.budget, "monthly": settings.monthly, "budget_is_guessed": False}
    return update_campaign(campaign, author, changes, campaign.revision)
