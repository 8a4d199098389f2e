"""What the user chose holds for the next file."""

import msgspec
import pytest

from app.readers import read
from app.readers.reading import Answers, DateOrder, Habit, Meaning
from app.records.errors import Question
from tests.readers.reading import names, periods, totals, workbook

HEADER = "date,campaign,ad,spend,conversions"
THREE = f"{HEADER}\n2026-03-01,Shoes,A,100,5\n2026-03-01,Bags,B,50,2\n2026-03-01,Hats,C,900,5"


class Campaign:
    """Keeps habits as a campaign does: as JSON, oldest first."""

    def __init__(self, **stored):
        self.stored = stored

    def read(self, file, **answers):
        raw = file if isinstance(file, bytes) else file.encode()
        reading = read(raw, "", Answers(**answers), msgspec.convert(self.stored, dict[str, Habit]))
        self.stored.pop(reading.signature, None)
        self.stored[reading.signature] = msgspec.json.decode(msgspec.json.encode(reading.habits))
        return reading.results


def with_clicks(text):
    return text.replace("\n", ",7\n").replace("conversions,7", "conversions,clicks") + ",7"


@pytest.fixture
def narrowed():
    campaign = Campaign()
    campaign.read(THREE, campaigns=("Shoes", "Bags"))
    return campaign


def test_a_choice_of_campaigns_outlasts_a_new_column(narrowed):
    assert names(narrowed.read(with_clicks(THREE))) == ["A", "B"]


def test_a_choice_of_campaigns_holds_until_it_is_changed(narrowed):
    narrowed.read(with_clicks(THREE), campaigns=())
    assert names(narrowed.read(THREE)) == ["A", "B", "C"]


def test_a_campaign_that_may_be_renamed_is_a_question(narrowed):
    renamed = THREE.replace("Shoes", "Shoes 2026")
    with pytest.raises(Question, match="“Shoes” is no longer in the file, and “Shoes 2026” is new"):
        narrowed.read(renamed)
    narrowed.read(renamed, campaigns=("Shoes 2026", "Bags"))
    assert names(narrowed.read(renamed)) == ["A", "B"]


def test_an_idle_campaign_stays_chosen(narrowed):
    assert names(narrowed.read(THREE.replace("2026-03-01,Shoes,A,100,5\n", ""))) == ["B"]
    assert names(narrowed.read(THREE)) == ["A", "B"]


def test_a_renamed_campaign_is_followed_by_its_id():
    campaign, text = Campaign(), "campaign,campaign id,clicks\n{},1,5\nHats,2,9"
    campaign.read(text.format("Shoes"), campaigns=("Shoes",))
    assert names(campaign.read(text.format("Boots"))) == ["Boots"]


def test_one_platforms_choice_holds_for_its_other_reports_but_not_for_another_platform():
    campaign, rows = Campaign(), "\nShoes,9,4,2\nHats,9,4,2"
    campaign.read(f"Campaign name,Impressions,Link clicks,Amount spent (EUR){rows}", campaigns=("Shoes",))
    assert names(campaign.read(f"Campaign name,Reach,Results,Amount spent (EUR){rows}")) == ["Shoes"]
    assert names(campaign.read(f"Campaign,Impr.,Clicks,Cost{rows}")) == ["Shoes", "Hats"]


def test_a_habit_from_the_first_release_still_holds():
    stored = {
        "4f7bfe9b26608eb6283c497ec6e08faf": {
            "columns": {"conversions": "conversions"},
            "campaigns": ["Shoes"],
            "year": None,
        }
    }
    assert names(Campaign(**stored).read(THREE)) == ["A"]
    assert names(Campaign(**stored).read(with_clicks(THREE))) == ["A"]
    with pytest.raises(Question, match="narrowed to “Shoes”"):
        Campaign(**stored).read("campaign,clicks\nShoes,5\nHats,9")


def test_columns_and_the_date_order_outlast_a_new_column():
    campaign, text = Campaign(), "date,ad,won,spend,conversions\n03/04/2026,A,2,9,5"
    campaign.read(text, columns={"won": Meaning.CONVERSIONS}, date_order=DateOrder.MONTH_FIRST)
    results = campaign.read(with_clicks(text))
    assert (totals(results)["conversions"], periods(results)) == (2, ["2026-03-04"])


def test_a_column_of_dates_is_known_again_with_one_day_in_it():
    campaign = Campaign()
    campaign.read("Stamp,ad,spend,conversions\n2026-03-01,A,9,1\n2026-03-02,A,9,1")
    assert periods(campaign.read("Stamp,ad,spend,conversions\n2026-03-03,A,9,1")) == ["2026-03-03"]


def test_the_sheet_is_remembered():
    campaign = Campaign()
    two = workbook(Old=[["Ad", "Clicks"], ["A", 5]], New=[["Ad", "Clicks"], ["B", 6]])
    campaign.read(two, sheet="New")
    assert [names(campaign.read(two)) for _ in range(2)] == [["B"], ["B"]]


def test_the_year_is_remembered_and_moves_on():
    campaign, text = Campaign(), "date,ad,clicks\n{},A,5"
    campaign.read(text.format("30 Dec"), year=2026)
    assert periods(campaign.read(text.format("31 Dec"))) == ["2026-12-31"]
    assert periods(campaign.read(text.format("2 Jan"))) == ["2027-01-02"]
