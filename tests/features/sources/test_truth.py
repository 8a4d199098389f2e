"""A source is the truth for what it gave, and for nothing else."""

from datetime import timedelta
from decimal import Decimal

import numpy as np
import pytest

from app.features.campaigns.service import undo, update_campaign
from app.features.sources.service.sources import answer_question, choices_in, choose_account
from app.records.results import Metric
from app.store.campaigns import changes_of
from app.store.plans import latest_plan
from app.store.results import load_results
from tests.campaigns import AUTHOR
from tests.connectors.fakes import world as fake
from tests.connectors.fakes.server import serving
from tests.features.sources.connected import Sheet, sync

HEADER = "date,ad,spend,conversions\n"
TWO_DAYS = "2026-03-02,Reviews,100,12\n2026-03-02,Carousel,90,4\n"
TWO_DAYS += "2026-03-03,Reviews,101,11\n2026-03-03,Carousel,91,5\n"


def table(campaign):
    """As the sheet would spell it."""
    results = load_results(campaign)
    columns = (results.column(each).tolist() for each in (Metric.SPEND, Metric.CONVERSIONS))
    return sorted(
        f"{results.periods[day].start},{results.ads[ad].name},{spend:g},{'' if np.isnan(won) else f'{won:g}'}"
        for day, ad, spend, won in zip(results.period_index, results.ad_index, *columns, strict=True)
    )


def march(days, ads=("Reviews", "Carousel")):
    return "".join(f"2026-03-{day:02},{ad},{100 + day},{len(ad)}\n" for day in days for ad in ads)


@pytest.mark.parametrize(
    ("wrong", "right"),
    [
        (TWO_DAYS + "2026-03-03,Ghost,500,99\n", TWO_DAYS),
        (TWO_DAYS.replace("03,Carousel", "03,Carusel"), TWO_DAYS),
        (TWO_DAYS.replace("2026-03-03,Car", "2026-03-30,Car"), TWO_DAYS),
        (TWO_DAYS.replace("2026-03-03,Car", "2026-02-03,Car"), TWO_DAYS),
        (TWO_DAYS, TWO_DAYS.replace("91,5", "91,")),
    ],
    ids=["a deleted row", "a misspelt name", "a date too late", "a date too early", "a cleared cell"],
)
def test_a_corrected_sheet_is_one_change_after_which_the_campaign_equals_it(
    shop, address, sheet, wrong, right
):
    sheet.text = HEADER + wrong
    sync(address)
    before, sheet.text = table(shop), HEADER + right
    assert (sync(address).remedy, table(shop)) == (None, sorted(right.split()))
    assert {row.name for row in latest_plan(shop).plan.rows} == {"Reviews", "Carousel"}
    undo(shop, AUTHOR, changes_of(shop, limit=1)[0])
    assert table(shop) == before


def test_a_pull_counts_what_it_takes_back(address, sheet):
    sheet.text = HEADER + "2026-03-02,Ghost,500,99\n" + TWO_DAYS
    sync(address)
    sheet.text = HEADER + TWO_DAYS
    assert sync(address).outcome == "1 result taken back."


def test_a_sheet_with_only_the_latest_days_erases_nothing_older(shop, address, sheet):
    for days in (range(1, 8), range(2, 9), range(28, 31)):
        sheet.text = HEADER + march(days)
        assert sync(address).remedy is None
    assert table(shop) == sorted(march([*range(1, 9), 28, 29, 30]).split())


@pytest.mark.parametrize(("answer", "rows"), [("take_back", 14), ("keep", 28)])
def test_a_loss_that_looks_like_a_broken_sheet_is_asked_about_once(shop, address, sheet, answer, rows):
    sheet.text = HEADER + march(range(1, 15))
    sync(address)
    sheet.text = HEADER + march(range(1, 15), ["Reviews"])
    assert ("28 of the 56 figures" in sync(address).outcome, len(table(shop))) == (True, 28)
    answer_question(address, answer)
    assert (sync(address).remedy, sync(address).outcome, len(table(shop))) == (None, "Nothing new.", rows)


def test_a_platform_that_suddenly_reports_nothing_is_asked_about(shop, connect, world):
    source = sync(connect())
    world.days = 0
    assert (sync(source).question.field, len(table(shop))) == ("loss", 14 * 4)


@pytest.mark.parametrize(("answer", "spend"), [("different", 170), ("same", 100)])
def test_two_sheets_with_an_ad_of_one_name_never_overwrite_each_other(shop, add_sheet, sheet, answer, spend):
    other = Sheet()
    sheet.text, other.text = HEADER + "2026-03-02,Brand,100,12\n", HEADER + "2026-03-02,Brand,70,3\n"
    with serving(other) as url:
        uk, de = sync(add_sheet(sheet.url)), sync(add_sheet(url))
        assert (uk.name, de.name) == ("127.0.0.1", "127.0.0.1 2")
        answer_question(de, answer)
        sync(de)
        assert [sync(each).outcome for each in (uk, de, uk, de)] == ["Nothing new."] * 4
    assert load_results(shop).column(Metric.SPEND).sum() == spend


@pytest.mark.parametrize("days", [14, 120], ids=["young", "with results older than a pull"])
def test_an_unticked_campaign_leaves_the_plan(shop, connect, world, monkeypatch, days):
    world.days = days
    with monkeypatch.context() as patched:
        patched.setattr("app.connectors.connector.Client.first_days", days)
        source = sync(connect())
    update_campaign(shop, AUTHOR, {"budget": Decimal(200)})
    two = choices_in(source.connection, fake.ACCOUNT_ID).select("", ["11", "12"])
    assert sync(choose_account(shop, AUTHOR, source.connection, two)).remedy is None
    funded = {row.name: row.amount for row in latest_plan(shop).plan.rows if row.amount}
    assert (funded.keys(), sum(funded.values())) == ({"Reviews", "Winter sale"}, 200)


def test_a_campaign_that_is_archived_on_its_platform_gets_no_more_money(shop, connect, world):
    source = sync(connect())
    world.campaigns[2].is_archived = True
    sync(source)
    assert {row.name for row in latest_plan(shop).plan.rows if row.amount} == {"Reviews", "Winter sale"}


def test_zero_rows_for_days_to_come_do_not_move_the_plan(shop, address, sheet):
    days = {ago: shop.today() - timedelta(ago) for ago in range(3, -20, -1)}
    sheet.text = HEADER + "".join(
        f"{day},{ad},{'100,5' if ago > 0 else '0,0'}\n" for ago, day in days.items() for ad in "AB"
    )
    assert (sync(address).covers_until, latest_plan(shop).plan.period.start) == (days[1], days[0])


@pytest.mark.parametrize(("days", "zeroed"), [(14, "0,0"), (2, "0,0"), (14, "100,0")])
@pytest.mark.parametrize("answer", ["take_back", "keep"])
def test_figures_that_turn_to_zero_are_asked_about_once(shop, address, sheet, days, zeroed, answer):
    def text(figures):
        rows = (f"2026-03-{day + 1:02},{ad},{figures},9000,150,80\n" for day in range(days) for ad in "AB")
        whole = "date,ad,spend,conversions,impressions,clicks,revenue\n" + "".join(rows)
        return whole.replace("9000,150,80", "0,0,0") if figures == "0,0" else whole

    sheet.text = text("100,5")
    sync(address)
    before, sheet.text = table(shop), text(zeroed)
    assert (sync(address).question.field, table(shop)) == ("loss", before)
    answer_question(address, answer)
    assert (sync(address).remedy, sync(address).outcome) == (None, "Nothing new.")
    assert table(shop) == [row if answer == "keep" else row.replace("100,5", zeroed) for row in before]
