"""What the user chose holds until they change it, or undo the import that taught it."""

import io

import openpyxl
import pytest

from app.features.campaigns.service import undo
from app.store.campaigns import changes_of
from app.store.results import load_results
from tests.campaigns import AUTHOR
from tests.features.imports.previews import HEADER, drop, paste
from tests.readers.reading import periods, totals

BY_CAMPAIGN = f"{HEADER},campaign"


@pytest.fixture
def bring(editor, new_campaign):
    return lambda *lines: paste(editor, new_campaign, *lines)


def undo_latest(campaign):
    undo(campaign, AUTHOR, next(change for change in changes_of(campaign, limit=9) if change.can_be_undone))


def test_columns_and_date_order_hold_until_they_are_forgotten(bring):
    page = bring("date,ad,spend,Won", "05/03/2026,A,110,13")
    page.send(columns="Won=conversions").send(date_order="day-first").confirm()
    page = bring("date,ad,spend,Won", "06/03/2026,A,120,14")
    assert "6 Mar 2026, €120.00, 14 conversions" in page.text
    page = page.send(date_order="month-first")
    assert "3 Jun 2026, €120.00, 14 conversions" in page.text
    assert "Won" in page.send(afresh="").question


def test_narrowing_holds_when_a_column_is_added_and_until_it_is_lifted(bring, new_campaign):
    bring(BY_CAMPAIGN, "2026-03-01,A,100,5,Shoes", "2026-03-01,B,900,5,Hats").send(
        campaigns="Shoes"
    ).confirm()
    wider = (f"{BY_CAMPAIGN},clicks", "2026-03-02,A,101,5,Shoes,9", "2026-03-02,B,901,5,Hats,9")
    bring(*wider).confirm()
    assert totals(load_results(new_campaign))["spend"] == 201
    assert bring(*wider).send(campaigns=[]).status == 400
    bring(*wider).send(every_campaign="").confirm()
    assert "€16.00" in bring(wider[0], "2026-03-03,A,9,1,Shoes,9", "2026-03-03,C,7,1,Bags,9").text


def test_a_chosen_campaign_that_may_have_been_renamed_is_a_question(bring, new_campaign):
    def day(number, shoes):
        rows = zip("ABC", (100, 20, 3), (shoes, "Bags", "Hats"), strict=True)
        return bring(BY_CAMPAIGN, *(f"2026-03-0{number},{ad},{spend},1,{name}" for ad, spend, name in rows))

    day(1, "Shoes").send(campaigns=["Bags", "Shoes"]).confirm()
    page = day(2, "Shoes 2026")
    assert "“Shoes” is no longer in the file" in page.question
    page.send(campaigns=["Bags", "Shoes 2026"]).confirm()
    assert totals(load_results(new_campaign))["spend"] == 240


def test_an_unknown_date_column_is_known_again_when_it_holds_one_day(bring):
    bring("Stamp,ad,spend,conversions", "2026-03-01,A,100,5", "2026-03-02,A,90,4").confirm()
    assert "3 Mar 2026" in bring("Stamp,ad,spend,conversions", "2026-03-03,A,80,3").text


def test_the_year_holds(bring, new_campaign):
    bring(HEADER, "1 Mar,A,100,5").send(year="2026").confirm()
    bring(HEADER, "2 Mar,A,90,4").confirm()
    assert periods(load_results(new_campaign)) == ["2026-03-01", "2026-03-02"]


def test_the_sheet_holds(editor, new_campaign):
    def bring_workbook(day):
        book = openpyxl.Workbook()
        for name, spend in (("UK", 100), ("US", 7)):
            sheet = book.create_sheet(name)
            sheet.append(HEADER.split(","))
            sheet.append([day, "A", spend, 5])
        book.save(file := io.BytesIO())
        return drop(editor, new_campaign, {"book.xlsx": file.getvalue()})

    bring_workbook("2026-03-01").send(sheet="US").confirm()
    bring_workbook("2026-03-02").confirm()
    assert totals(load_results(new_campaign))["spend"] == 14


def test_undo_forgets_what_the_import_taught_even_if_it_was_repeated(bring, new_campaign):
    lines = (HEADER, "03/04/2026,A,100,5")
    bring(*lines).send(date_order="month-first").confirm()
    assert "nothing new" in bring(*lines).confirm().text
    undo_latest(new_campaign)
    assert "day first or month first" in bring(*lines).question


def test_undo_brings_back_the_choice_before(bring, new_campaign):
    bring(HEADER, "03/04/2026,A,100,5").send(date_order="day-first").confirm()
    bring(HEADER, "04/05/2026,A,90,4").send(date_order="month-first").confirm()
    undo_latest(new_campaign)
    assert "4 May 2026" in bring(HEADER, "04/05/2026,A,90,4").text


def test_a_choice_holds_although_its_import_changed_nothing(bring):
    rows = ("2026-03-01,A,100,5,Shoes", "2026-03-01,B,900,5,Hats")
    bring(BY_CAMPAIGN, *rows).confirm()
    assert "nothing new" in bring(BY_CAMPAIGN, *rows).send(campaigns="Shoes").confirm().text
    assert "1 other campaign in the file left out" in bring(BY_CAMPAIGN, *rows).text
