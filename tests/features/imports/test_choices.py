"""A choice of campaigns holds, files are compared with what else is known, and downloads come back."""

from decimal import Decimal

import pytest

from app.exports.results import results_csv
from app.features.imports.service import NewCampaign, examine_files, start_campaign
from app.ingest.answers import ImportAnswers
from app.ingest.files import File
from app.records.errors import Question
from app.store.results import load_results
from tests.campaigns import AUTHOR, import_files
from tests.features.imports.previews import drop, paste, table, zipped

META = "Day,Campaign name,Amount spent (EUR),Impressions,Link clicks,Purchases"
GOOGLE = "Day,Campaign,Currency code,Cost,Impr.,Clicks,Conversions,Budget"


def account(day, campaigns=("Shoes", "Hats", "Bags"), spend=50):
    return table(META, *(f"2026-03-{day:02},{name},{spend},5000,70,5" for name in campaigns))


def stored(campaign):
    results = load_results(campaign)
    return sorted(results.ads[at].name for at in set(results.ad_index))


@pytest.fixture
def shoes(editor, new_campaign):
    drop(editor, new_campaign, {"1.csv": account(1)}).send(campaigns="Shoes").confirm()
    return new_campaign


def test_the_choice_is_in_plain_sight_in_the_next_preview(editor, shoes):
    page = drop(editor, shoes, {"2.csv": account(2)})
    assert "Platform campaigns 1 of 3 Only those that are ticked" in page.text
    assert '<details class="card" open>' in page.response.text


def test_a_file_that_names_no_campaigns_does_not_widen_the_choice(editor, shoes):
    whole = table("Day,Ad name,Amount spent (EUR),Link clicks,Purchases", "2026-03-02,Kite,50,70,5")
    drop(editor, shoes, {"ads.csv": whole}).send(campaigns="all").confirm()
    drop(editor, shoes, {"3.csv": account(3)}).confirm()
    assert stored(shoes) == ["Kite", "Shoes"]


def test_ticking_all_the_campaigns_of_a_file_adds_only_those(editor, shoes):
    drop(editor, shoes, {"hats.csv": account(2, ["Hats"])}).send(campaigns="Hats").confirm()
    drop(editor, shoes, {"3.csv": account(3)}).confirm()
    assert stored(shoes) == ["Hats", "Shoes"]


def test_the_user_may_widen_the_choice_to_all(editor, shoes):
    drop(editor, shoes, {"2.csv": account(2)}).send(every_campaign="").confirm()
    drop(editor, shoes, {"3.csv": account(3, ["Shoes", "Caps"])}).confirm()
    assert stored(shoes) == ["Bags", "Caps", "Hats", "Shoes"]


def test_files_with_nothing_to_import_are_skipped_with_a_note(editor, shoes):
    members = {
        "2.csv": account(2, ["Hats"]),
        "3.csv": account(3),
        "4.csv": table(META),
        "readme.txt": "Sent by Sam.\nEnjoy!",
    }
    page = drop(editor, shoes, {"days.zip": zipped(**members)})
    assert "“2.csv” is skipped: it has none of the chosen campaigns." in page.text
    assert "“readme.txt” is skipped: it has no results." in page.text
    page.confirm()
    assert (stored(shoes), len(load_results(shoes))) == (["Shoes"], 2)


def test_campaigns_are_chosen_from_all_the_files(editor, new_campaign):
    page = drop(editor, new_campaign, {"1.csv": account(1, ["Hats", "Bags"]), "2.csv": account(2)})
    assert page.form.values.getlist("campaigns") == ["Bags", "Hats", "Shoes"]
    page.send(campaigns="Shoes").confirm()
    assert stored(new_campaign) == ["Shoes"]


def test_two_downloads_of_one_day_that_differ_are_a_question(editor, new_campaign):
    page = drop(editor, new_campaign, {"report (1).csv": account(1), "report.csv": account(1, spend=20)})
    assert "Which was downloaded later?" in page.question
    page.send(newer="report (1).csv").confirm()
    assert load_results(new_campaign).column("spend").tolist() == [50, 50, 50]


@pytest.mark.parametrize(
    ("file", "words"),
    [(account(1, spend=20), "an older download"), (account(2, spend=5000), "100 times higher")],
    ids=["stale", "cents"],
)
def test_a_file_that_does_not_fit_the_stored_results_is_a_question(editor, shoes, file, words):
    page = drop(editor, shoes, {"report.csv": file})
    assert words in page.question
    assert page.send(trust_rows="yes").question is None


def test_a_files_questions_are_answered_together(editor, new_campaign):
    page = paste(editor, new_campaign, "Ad,Clicks,Zqa,Zqb", "A,40,12.5,3", "B,30,9.5,2")
    assert "4 things to settle" in page.text
    answers = {"columns": "Zqa=spend", "columns2": "Zqb=conversions", "columns3": "revenue=ignore"}
    page.send(answers, period="2026-03-01").confirm()
    assert load_results(new_campaign).column("conversions").tolist() == [3, 2]


def test_our_own_download_comes_back_with_its_accounts_currencies_and_budgets(new_campaign):
    euros = File(
        table(GOOGLE, "2026-03-01,Brand,EUR,300,9000,400,10,320", "2026-03-02,Sale,EUR,90,900,40,1,100")
    )
    yen = File(table(GOOGLE, "2026-03-01,Brand,JPY,100000,9000,400,10,110000"))
    import_files(new_campaign, AUTHOR, [euros])
    import_files(new_campaign, AUTHOR, [yen], ImportAnswers(rates={"JPY": 0.006}, identity="different"))
    before = load_results(new_campaign)
    download = File(results_csv(before, "EUR"), "results.csv")
    assert import_files(new_campaign, AUTHOR, [download]).change is None

    copy = start_campaign(
        NewCampaign(new_campaign.team_id), AUTHOR, examine_files(None, [download]), ImportAnswers()
    )
    after = load_results(copy)
    assert [(each.currency, each.rate) for each in after.accounts] == [("JPY", Decimal("0.006"))]
    assert sorted((each.place.currency, each.amount) for each in after.holders) == [
        ("", 100),
        ("", 320),
        ("JPY", 110000),
    ]
    assert after.column("spend").sum() == before.column("spend").sum() == 990


def test_a_downloads_rates_do_not_hold_in_a_campaign_of_a_third_currency(new_campaign):
    header = "start,end,channel,campaign,group,ad_id,ad,impressions,clicks,conversions,spend,revenue"
    row = "2026-03-01,2026-03-01,Google,Brand,,,Brand,,,5,70,,USD,JPY,0.007"
    with pytest.raises(Question, match="How many EUR is 1 JPY worth"):
        import_files(
            new_campaign, AUTHOR, [File(table(f"{header},currency,account_currency,exchange_rate", row))]
        )


def test_an_old_download_does_not_silently_take_back_late_conversions(editor, new_campaign):
    later = table(META, *(f"2026-03-0{day},Shoes,50,5000,70,8" for day in (1, 2)))
    drop(editor, new_campaign, {"2.csv": later}).confirm()
    assert "fewer conversions" in drop(editor, new_campaign, {"1.csv": account(1, ["Shoes"])}).question
