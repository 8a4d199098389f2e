"""Records the business's own figures, and the settings that turn reported results into what it gets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from decimal import Decimal
from typing import Any

import numpy as np

from app import formats
from app.features.campaigns.service import changing, update_campaign
from app.http.allowances import give_way
from app.ingest.accounts import in_currency
from app.ingest.answers import ImportAnswers
from app.ingest.files import File
from app.planner.calendar import joined
from app.planner.creatives import WINDOW
from app.planner.holdouts import HoldoutVerdict, Offer, offers, verdict_on
from app.planner.observing import observe
from app.planner.outcomes import daily_sales, is_profit, sold_as, suggested_role
from app.planner.rows import Row, margins, multipliers, nearest_adjusted, rows_at, subjects_of
from app.planner.sums import by_ad, extent, latest_results, together
from app.readers.business import Accept, read_business_files
from app.records.ads import Level, channel_key
from app.records.errors import Conflict, Refusal
from app.records.outcomes import Adjustment, BusinessData, Holdout, Role, Sale, Tally
from app.records.plans import Range
from app.records.reports import Figures
from app.records.results import Metric, Outcome, Period, Results, outcome_key
from app.records.settings import Goal, Settings
from app.records.stages import Unmatched, unexplained_stages, unmatched_tags
from app.store.campaigns import Campaign, Kind
from app.store.plans import applied_plans_for, latest_plan
from app.store.results import load_history, load_places, load_results

MOST_TALLIES = 200_000
MOST_CRM_COLUMNS = 10


def record_business_data(
    campaign: Campaign, author: str, data: BusinessData, summary: str = ""
) -> int | None:
    """Store a shop's or a CRM's figures, and return the change's number, if any.

    Sales replace those of the same days. A CRM's sums replace those of the same tags, in the days they span.
    """
    data = prepared(campaign, data, {})
    with changing(campaign, author, Kind.IMPORT, summary or f"Imported {described(data, campaign)}") as edit:
        stored = edit.results
        sales, tallies = _sales_over(stored.sales, data.sales), _tallies_over(stored.tallies, data.tallies)
        edit.save(replace(stored, sales=sales, tallies=tallies))
    return edit.number


def import_business_data(campaign: Campaign, author: str, data: BusinessData, locale: str) -> str:
    """Record the figures, and return what to tell the user."""
    if not record_business_data(campaign, author, data):
        return "There was nothing new to import."
    notes = [f"Imported {described(data, campaign, locale)}.", *data.notes]
    if data.tallies and not campaign.settings.outcome:
        notes.append("Plans use them once you choose one under Settings → What the client really gets.")
    return " ".join(notes)


def set_apart(
    campaign: Campaign | None, files: Sequence[File], answers: ImportAnswers
) -> tuple[BusinessData | None, list[File]]:
    """What a shop's or a CRM's files among these hold, ready to be recorded, and the other files."""
    takes_daily = campaign and campaign.settings.goal.is_money and campaign.settings.cadence.is_dated
    # Beside the file that starts a campaign, a CRM's counts would replace the platform's conversions.
    accept = Accept.DAILY if takes_daily or (not campaign and files[1:]) else Accept.LISTS
    data, others = read_business_files([each.content for each in files], answers, accept, give_way)
    if not data:
        return None, [files[at] for at in others]
    if not campaign:
        name = next(file.name for at, file in enumerate(files) if at not in others)
        raise Refusal(
            f"{f'“{name}”' if name else 'This'} holds a shop’s orders or a CRM’s leads. "
            "Start the campaign from the ads’ results alone, then add it."
        )
    return prepared(campaign, data, answers.rates), [files[at] for at in others]


def prepared(campaign: Campaign, data: BusinessData, rates: Mapping[str, float]) -> BusinessData:
    """The figures in the campaign's currency, and without the days that are not over."""
    settings, today = campaign.settings, campaign.today().toordinal()
    if not (settings.goal.is_money and settings.cadence.is_dated):
        raise Refusal("Sales and a CRM’s stages need a campaign that splits money by days or weeks.")
    sales = tuple(each for each in data.sales if each.day < today)
    tallies = tuple(each for each in data.tallies if each.day < today)
    if not (sales or tallies):
        raise Refusal("There is no finished day in it. Today’s figures can be added tomorrow.")
    return in_currency(replace(data, sales=sales, tallies=tallies), settings.currency, rates)


def _sales_over(stored: Sequence[Sale], new: Sequence[Sale]) -> tuple[Sale, ...]:
    """Lay new sales over stored ones. A day keeps the orders or the revenue that the new figures lack."""
    by_day = {each.day: each for each in stored}
    for each in new:
        given = {name: value for name, value in vars(each).items() if value is not None}
        by_day[each.day] = replace(by_day.get(each.day, each), **given)
    return tuple(by_day[day] for day in sorted(by_day))


def _tallies_over(stored: Sequence[Tally], new: Sequence[Tally]) -> tuple[Tally, ...]:
    def series(tally: Tally) -> tuple[str, str]:
        return tally.tag, outcome_key(tally.stage) if tally.is_column else ""

    days, replaced = [each.day for each in new], set(map(series, new))
    span = range(min(days, default=0), max(days, default=0) + 1)
    tallies = [*(each for each in stored if each.day not in span or series(each) not in replaced), *new]
    if len(tallies) > MOST_TALLIES or len({series(each)[1] for each in tallies}) > MOST_CRM_COLUMNS:
        raise Refusal(
            f"A campaign holds {MOST_CRM_COLUMNS} of a CRM’s outcomes, in {MOST_TALLIES:,} daily sums. "
            "Export fewer columns or tags."
        )
    return tuple(sorted(tallies, key=lambda each: (each.day, each.tag, each.stage, each.is_column)))


def described(data: BusinessData, campaign: Campaign, locale: str = formats.ENGLISH) -> str:
    """Say what the figures are, as in "sales of 1–30 Nov 2026: 412 orders, €31,200.00"."""
    figures = [pair for each in data.sales for pair in (("orders", each.orders), ("", each.revenue))]
    figures += [(each.stage.lower() if each.is_column else "leads", each.count) for each in data.tallies]
    totals: dict[str, float] = {}
    for noun, figure in figures:
        if figure is not None:
            totals[noun] = totals.get(noun, 0) + figure
    days = [each.day for each in data.sales] + [each.day for each in data.tallies]
    currency = campaign.settings.currency
    amounts = (
        f"{formats.number(total, locale)} {noun}" if noun else formats.money(total, currency, locale)
        for noun, total in totals.items()
    )
    kind = "sales" if data.sales else "the CRM’s figures"
    span = formats.period(Period(min(days), max(days)), year=True)
    return ": ".join(filter(None, [f"{kind} of {span}", ", ".join(amounts)]))


def delete_business_data(campaign: Campaign, author: str, *, sales: bool) -> None:
    """Deletes all the sales, or else all that a CRM gave."""
    summary = "Deleted the sales" if sales else "Deleted the CRM’s figures"
    with changing(campaign, author, Kind.DELETION, summary) as edit:
        edit.save(replace(edit.results, sales=()) if sales else replace(edit.results, tallies=()))


@dataclass(frozen=True)
class Line:
    """A channel, or a row of the plan."""

    level: Level
    key: str
    name: str
    own: Adjustment | None
    suggested_role: Role | None  # from its name, where it has no role of its own
    reported: Figures
    adjusted: Figures  # each ad counts by the nearest multiplier above it
    learned: Range | None  # the multiplier, where the user has given none
    profit: float | None  # the adjusted revenue at its margins, less the spend


@dataclass(frozen=True)
class Adjusted:
    span: Period | None
    reported: Figures
    adjusted: Figures
    lines: tuple[Line, ...]  # channels first, and the largest first
    roles: dict[Role, Range]  # their learned multipliers
    judged_until: date | None  # later leads still wait to be judged, so the rates leave their days out
    is_measured: bool  # those rest on this campaign's sales or tests, and not only on published figures


@dataclass(frozen=True)
class Claims:
    """What the platforms claim beside what was sold, on the latest days that have both."""

    span: Period
    spend: float
    orders: float | None
    revenue: float | None
    metric: Metric | None  # that `claimed` is in. None if the sales and the results have none in common
    claimed: dict[str, float]  # by channel

    @property
    def claimed_share(self) -> float | None:
        sold = self.revenue if self.metric is Metric.REVENUE else self.orders
        return sum(self.claimed.values()) / sold if self.metric and sold and sold > 0 else None


@dataclass(frozen=True)
class Business:
    """What the business’s own figures say, and leave open."""

    outcomes: tuple[Outcome, ...]  # the campaign's own
    claims: Claims | None
    unmatched: tuple[Unmatched, ...]
    unexplained_stages: tuple[str, ...]
    offers: tuple[Offer, ...]
    tests: tuple[HoldoutVerdict, ...]  # the latest first


def adjusted_figures_of(campaign: Campaign) -> Adjusted:
    """The last four weeks' figures. Every stored adjustment has a line while its subject is there."""
    history, settings, plan = load_history(campaign), campaign.settings, latest_plan(campaign).plan
    observed, results = observe(history, settings), latest_results(history.results, WINDOW)
    belief = observed.worth and observed.worth.belief
    reported = by_ad(results, settings, plan.judged_until).figures
    adjusted = [
        replace(each, successes=each.successes * factor, successes_alone=each.successes_alone * factor)
        for each, factor in zip(reported, multipliers(results, settings, plan).tolist(), strict=True)
    ]
    own = nearest_adjusted(results, settings.adjustments, "multiplier")
    roles = [each or Role.PROSPECTING for each in nearest_adjusted(results, settings.adjustments, "role")]
    kept = margins(results, settings).tolist()

    def learned(ads: Sequence[int]) -> Range | None:
        if not belief or not ads or any(own[at] for at in ads):
            return None
        rows = np.isin(np.arange(len(observed.rows)), observed.row_of_ad[list(ads)])
        return Range(*(each.item() for each in vars(belief.of(rows[None])).values()))

    def line(row: Row, mine: Adjustment | None) -> Line:
        before, after = (together([each[at] for at in row.members]) for each in (reported, adjusted))
        earned = sum(adjusted[at].successes * kept[at] for at in row.members)
        profit = earned - after.exposure if settings.plans_for_profit else None
        role = None if mine and (mine.role or mine.multiplier) else suggested_role(row)
        return Line(row.level, row.key, row.name, mine, role, before, after, learned(row.members), profit)

    adjusted_rows = zip(subjects_of(results, settings.adjustments), settings.adjustments, strict=True)
    lines = {(row.level, row.key): line(row, mine) for row, mine in adjusted_rows if row}
    channels = [row for row in rows_at(results.ads, Level.CHANNEL) if row.level is Level.CHANNEL]
    for row in (*channels, *rows_at(results.ads, settings.level, results.holders)):
        if any(reported[at].exposure for at in row.members) or not len(results):
            lines.setdefault((row.level, row.key), line(row, None))

    def place(each: Line) -> tuple[object, ...]:
        return each.level is not Level.CHANNEL, -each.reported.exposure, each.key

    by_role = {
        role: learned([at for at, its in enumerate(roles) if its is role and not own[at]]) for role in Role
    }
    return Adjusted(
        span=extent(joined(results.periods)),
        reported=together(reported),
        adjusted=together(adjusted),
        lines=tuple(sorted(lines.values(), key=place)),
        roles={role: each for role, each in by_role.items() if each},
        judged_until=date.fromordinal(plan.judged_until) if plan.judged_until else None,
        is_measured=bool(belief and belief.is_measured),
    )


def business_of(campaign: Campaign) -> Business:
    results, settings = load_results(campaign), campaign.settings
    return Business(
        results.outcomes,
        claims_in(results, settings),
        tuple(unmatched_tags(results, settings)),
        tuple(unexplained_stages(results, settings)),
        tuple(offers(results, latest_plan(campaign).plan, settings)),
        tuple(verdict_on(each, results, settings) for each in reversed(settings.holdouts)),
    )


def claims_in(results: Results, settings: Settings) -> Claims | None:
    sold = {each.day for each in results.sales}
    whole = [each for each in results.periods if sold.issuperset(range(each.first, each.last + 1))]
    if not whole:
        return None
    kept = {each for each in whole if each.last > whole[-1].last - WINDOW}
    span, metric = Period(min(kept).first, max(each.last for each in kept)), sold_as(results, settings)
    results = results.only(np.array([each in kept for each in results.periods])[results.period_index])
    daily = (daily_sales(results, each, span) for each in (Metric.CONVERSIONS, Metric.REVENUE))
    orders, revenue = (None if np.isnan(each).all() else float(np.nansum(each)) for each in daily)
    names = {channel_key(ad.channel): ad.channel or "The ads" for ad in results.ads}
    channels = np.array([channel_key(ad.channel) for ad in results.ads])[results.ad_index]
    figures = results.column(metric or "")
    claimed = {name: float(np.nansum(figures[channels == key])) for key, name in names.items() if metric}
    return Claims(span, float(np.nansum(results.column(Metric.SPEND))), orders, revenue, metric, claimed)


def set_adjustments(
    campaign: Campaign, author: str, adjustments: Sequence[Adjustment], seen: str = ""
) -> None:
    """Replace all the adjustments. One that names nothing in the campaign is refused."""
    subjects = subjects_of(load_places(campaign), adjustments)
    for at, (each, row) in enumerate(zip(adjustments, subjects, strict=True)):
        if not row or row.level is not each.level:
            raise Refusal(f"This campaign has no {each.level} with that key.", f"adjustments[{at}].key")
    update_campaign(campaign, author, {"adjustments": tuple(adjustments)}, seen)


def plan_for_outcome(
    campaign: Campaign, author: str, goal: Goal, outcome: str, margin: Decimal | None, seen: str
) -> None:
    """Plan for a goal, for one of the campaign's own outcomes or, given a margin on revenue, for profit.

    A target or a value that was set for another outcome is dropped.
    """
    changes: dict[str, Any] = {"goal": goal, "outcome": outcome}
    if (goal, outcome) != (campaign.settings.goal, campaign.settings.outcome):
        changes |= {"target": None, "value": None}
    if goal is Goal.REVENUE_PER_SPEND:
        changes["value"] = Decimal(1) if is_profit(outcome) else margin
    update_campaign(campaign, author, changes, seen)


def start_holdout(campaign: Campaign, author: str, role: Role) -> Holdout:
    """Begin the test on offer for the role with the first period for which nothing has been applied."""
    plan, settings = latest_plan(campaign).plan, campaign.settings
    offer = next((each for each in offers(load_results(campaign), plan, settings) if each.role is role), None)
    if not (offer and offer.weeks):
        raise Conflict("That test is not on offer now.", "role")
    start = plan.period.end + timedelta(1) if applied_plans_for(campaign, plan.period) else plan.period.start
    start = max(start, campaign.today()) if plan.period.length == 1 else start
    holdout = Holdout(role, start, offer.weeks, offer.rows)
    update_campaign(campaign, author, {"holdouts": (*settings.holdouts, holdout)})
    return holdout


def stop_holdout(campaign: Campaign, author: str) -> None:
    day: date = latest_plan(campaign).plan.period.start
    *earlier, latest = campaign.settings.holdouts or [None]
    if not latest or latest.end <= day:
        raise Conflict("No test is running.")
    stopped = replace(latest, stopped=max(day, latest.start))
    update_campaign(campaign, author, {"holdouts": (*earlier, stopped)})
