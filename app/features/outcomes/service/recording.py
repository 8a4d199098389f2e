"""Recording the business's own figures, and setting them beside what the platforms report."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from app import formats
from app.features.campaigns.service.changes import changing
from app.ingest.answers import ImportAnswers
from app.ingest.currencies import in_currency
from app.ingest.files import File
from app.readers.business import Accept, read_business_files
from app.records.errors import Refusal
from app.records.outcomes import BusinessData, Sale, Tally
from app.records.results import Period, outcome_key
from app.store.campaigns import Campaign, Kind

MOST_TALLIES = 200_000
MOST_CRM_COLUMNS = 10


def record_business_data(
    campaign: Campaign, author: str, data: BusinessData, summary: str = ""
) -> int | None:
    """Returns the change's number, if any.

    Sales replace those of the same days. A CRM's sums replace those of the same tags, in the days they span.
    """
    data = prepared(campaign, data, {})
    with changing(campaign, author, Kind.IMPORT, summary or f"Imported {described(data, campaign)}") as edit:
        stored = edit.results
        sales, tallies = _sales_over(stored.sales, data.sales), _tallies_over(stored.tallies, data.tallies)
        edit.save(replace(stored, sales=sales, tallies=tallies))
    return edit.number


def import_business_data(campaign: Campaign, author: str, data: BusinessData, locale: str) -> str:
    """The same, but returns what to tell the user."""
    if not record_business_data(campaign, author, data):
        return "There was nothing new to import."
    return " ".join([f"Imported {described(data, campaign, locale)}.", *data.notes])


def set_apart(
    campaign: Campaign | None, files: Sequence[File], answers: ImportAnswers
) -> tuple[BusinessData | None, list[File]]:
    """What a shop's or a CRM's files among these hold, ready to be recorded, and the other files."""
    takes_daily = campaign and campaign.settings.goal.is_money and campaign.settings.cadence.is_dated
    accept = Accept.DAILY if takes_daily else Accept.LISTS
    data, others = read_business_files([each.content for each in files], answers, accept)
    if data and not campaign:
        raise Refusal(
            "This is a list of orders or leads. Start the campaign from the ads’ results, then add it."
        )
    return prepared(campaign, data, answers.rates) if data and campaign else None, [
        files[at] for at in others
    ]


def prepared(campaign: Campaign, data: BusinessData, rates: Mapping[str, float]) -> BusinessData:
    """In the campaign's currency, and without the days that are not over."""
    settings, today = campaign.settings, campaign.today().toordinal()
    if not (settings.goal.is_money and settings.cadence.is_dated):
        raise Refusal("Sales and a CRM’s stages need a campaign that splits money by days or weeks.")
    sales = tuple(each for each in data.sales if each.day < today)
    tallies = tuple(each for each in data.tallies if each.day < today)
    if not (sales or tallies):
        raise Refusal("There is no finished day in it. Today’s figures can be added tomorrow.")
    return in_currency(replace(data, sales=sales, tallies=tallies), settings.currency, rates)


def _sales_over(stored: Sequence[Sale], new: Sequence[Sale]) -> tuple[Sale, ...]:
    """A day keeps the orders or the revenue that the new figures lack."""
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
    """Such as "sales of 1–30 Nov 2026: 412 orders, €31,200.00"."""
    totals: dict[str, float] = {}
    for sale in data.sales:
        for name, value in (("orders", sale.orders), ("", sale.revenue)):
            if value is not None:
                totals[name] = totals.get(name, 0) + value
    for tally in data.tallies:
        name = tally.stage.lower() if tally.is_column else "leads"
        if tally.count is not None:
            totals[name] = totals.get(name, 0) + tally.count
    days = [each.day for each in (*data.sales, *data.tallies)]  # type: ignore[attr-defined]
    figures = (
        f"{formats.number(total, locale)} {name}"
        if name
        else formats.money(total, campaign.settings.currency, locale)
        for name, total in totals.items()
    )
    kind, span = (
        "sales" if data.sales else "the CRM’s figures",
        formats.period(Period(min(days), max(days)), year=True),
    )
    return ": ".join(filter(None, [f"{kind} of {span}", ", ".join(figures)]))


def delete_business_data(campaign: Campaign, author: str, *, sales: bool) -> int | None:
    """Deletes all the sales, or else all that a CRM gave."""
    summary = "Deleted the sales" if sales else "Deleted the CRM’s figures"
    with changing(campaign, author, Kind.DELETION, summary) as edit:
        edit.save(replace(edit.results, sales=()) if sales else replace(edit.results, tallies=()))
    return edit.number
