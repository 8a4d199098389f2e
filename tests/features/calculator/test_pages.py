import re
from html import unescape

import pytest
from sqlalchemy import func, select

from app.features.calculator.service import MAX_ADS
from app.store.database import Model, db
from tests.browsers import assert_accessible
from tests.features.results.clipboard import paste_into

ARTICLE = {"name": ["A", "B"], "trials": ["1,000", "1000"], "successes": ["10", "20"], "method": "thompson"}
OLD_APP = "channel,date,ad_id,cost,impressions,engagements,clicks,conversions\n" + "".join(
    f"facebook,2026-03-{day},liked,1000,5000,900,50,2\n"
    f"facebook,2026-03-{day},clicked,1000,9000,100,300,2\n"
    f"instagram,2026-03-{day},seller,1000,3000,100,80,9\n"
    for day in range(13, 27)
)


def calculate(client, language="en", **fields):
    return client.post("/calculator", data=fields, headers={"Accept-Language": language})


def headline(response):
    return " ".join(re.search(r'class="headline">([^<]+)', response.text)[1].split())


def stored_rows():
    tables = [
        table for name, table in Model.metadata.tables.items() if not re.search("rate|count|secret", name)
    ]
    return sum(db.session.scalar(select(func.count()).select_from(table)) for table in tables)


def test_the_articles_example_gives_its_share_and_its_test_and_nothing_is_stored(anonymous):
    response = calculate(anonymous, **ARTICLE, budget="10000")
    assert "96.6%" in response.text
    assert ">9,657<" in response.text
    assert "χ² = 3.38 and p = 0.0658" in response.text
    assert "Beta curves" in response.text
    assert stored_rows() == 0


def test_numbers_are_read_and_written_as_the_visitors_locale_does(anonymous):
    response = calculate(
        anonymous, "de", **ARTICLE | {"trials": ["1.000", "1 000"], "successes": ["10,0", "20"]}
    )
    assert "96,6" in response.text


@pytest.mark.parametrize(
    ("trials", "successes", "cell", "message"),
    [
        ("1O00", "20", "trials-1", "is not a number"),
        ("-5", "2", "trials-1", "below zero"),
        ("10", "20", "successes-1", "More than the trials"),
        ("1000", "", "successes-1", "Enter 0"),
        ("", "20", "trials-1", "Out of how many"),
        ("9" * 20, "20", "trials-1", "At most"),
    ],
)
def test_a_mistake_is_marked_in_its_cell_and_nothing_typed_is_lost(
    anonymous, trials, successes, cell, message
):
    response = calculate(anonymous, **ARTICLE | {"trials": ["777", trials], "successes": ["10", successes]})
    assert response.status_code == 400
    assert re.findall(r'id="([\w-]+)-error">', response.text) == [cell]
    assert message in response.text
    assert all(f'value="{typed}"' in response.text for typed in ("777", trials, successes, "B"))


def test_a_new_ad_gets_a_fair_trial_and_names_stay_text(anonymous):
    grid = {
        "name": ["<b>A</b>", "", "", "New"],
        "trials": ["900", "", "900", ""],
        "successes": ["9", "", "9", ""],
    }
    page = calculate(anonymous, **grid, method="thompson").text
    assert page.count("<strong>33.3%</strong>") == 3
    assert "Ad 3" in page
    assert "<b>A" not in page


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"name": ["A"], "trials": ["9"], "successes": ["1"]}, "at least two ads"),
        (ARTICLE | {"budget": "0"}, "more than zero"),
        (ARTICLE | {"method": "magic"}, "no method"),
        ({"name": ["A"] * (MAX_ADS + 1)}, "takes 1,000 ads"),
        ({"text": "ad,trials,successes\n" + "".join(f"A{n},9,1\n" for n in range(MAX_ADS + 1))}, "1,001 ads"),
        ({"text": OLD_APP, "goal": "revenue_per_spend"}, "needs both revenue and spend"),
        ({"text": "ad,trials,successes\nA,1000,ten\nB,1000,20"}, "ten"),
    ],
)
def test_what_cannot_be_worked_out_is_refused_with_its_cause(anonymous, fields, cause):
    response = calculate(anonymous, **fields)
    assert response.status_code == 400
    assert cause in re.search(r'role="alert">([^<]+)', response.text)[1]


@pytest.mark.parametrize(
    ("choices", "favourite"),
    [
        ({}, "seller"),
        ({"goal": "weighted"}, "seller"),
        ({"conversions": "0"}, "clicked"),
        ({"engagements": "1", "clicks": "0.5", "conversions": "10"}, "liked"),
        ({"goal": "clicks_per_spend"}, "clicked"),
    ],
)
def test_the_old_apps_csv_is_split_by_its_weights(anonymous, choices, favourite):
    response = calculate(anonymous, text=OLD_APP, method="thompson", **choices)
    assert headline(response).startswith(f"Give {favourite} ")
    assert re.findall(r">(ACTIVE|PAUSED)<", response.text) == ["ACTIVE", "PAUSED", "PAUSED"]
    assert "By channel" in response.text
    assert "$" not in response.text


def test_a_question_about_pasted_text_can_be_answered_for_that_text_alone(anonymous):
    text = "date,ad,trials,successes\n03/04/2026,A,900,9\n03/04/2026,B,900,19\n"
    asked = calculate(anonymous, text=text).text
    assert 'name="date_order"' in asked

    def remembered(page):
        return unescape(re.search(r'name="answers" value="([^"]+)"', page)[1])

    answered = calculate(anonymous, text=text, answers=remembered(asked), date_order="day-first")
    assert headline(answered).startswith("Give B")
    assert calculate(anonymous, text=text, answers=remembered(answered.text)).status_code == 200
    assert (
        calculate(anonymous, text=text.replace("03/", "05/"), answers=remembered(answered.text)).status_code
        == 400
    )


def test_more_rows_keeps_what_was_typed(anonymous):
    page = calculate(anonymous, **ARTICLE, more="").text
    assert page.count('name="trials"') == 5
    assert 'value="1,000"' in page


@pytest.mark.parametrize(
    "text",
    [
        "A,1000,10\nB,1000,20",
        "A\t1,000\t10\nB\t1,000\t20\nTotal\t2,000\t30",
        "Clicks;Headline;Impressions\n10;A;1000\n20;B;1000",
    ],
)
def test_a_block_is_read_as_a_file_would_be_in_the_grid_and_in_the_box(anonymous, text):
    rows = anonymous.post("/calculator/paste", data={"text": text}).json["rows"]
    assert rows == [["A", "1000", "10"], ["B", "1000", "20"]]
    assert "96.6%" in calculate(anonymous, text=text, method="thompson").text


def test_a_typed_total_gets_no_share_and_rows_of_one_name_are_added_up(anonymous):
    grid = {"name": ["A", "B", "a", "Total"], "trials": [600, 1000, 400, 2000], "successes": [3, 20, 7, 30]}
    page = calculate(anonymous, **grid, method="thompson").text
    assert "96.6%" in page
    assert "“Total” is left out" in page


def test_with_spend_the_default_is_a_step_towards_the_better_ad_and_pauses_neither(anonymous):
    days = "".join(f"2026-03-{day},Big,1000,10\n2026-03-{day},Small,50,5\n" for day in range(13, 27))
    page = calculate(anonymous, text=f"date,ad,spend,conversions\n{days}")
    assert headline(page).endswith(" to Small")
    assert re.findall(r">(ACTIVE|PAUSED)<", page.text) == ["ACTIVE", "ACTIVE"]


def test_a_visitor_pastes_a_block_into_the_first_page_and_gets_the_split(page):
    page.goto("/")
    block = "".join(f"Headline {number},2000,{10 * number}\n" for number in range(1, 6))
    paste_into(page.get_by_label("Name of ad 1"), f"{block}Total,10000,150")
    page.get_by_label("Name of ad 5").wait_for()
    page.get_by_role("button", name="Work out the split").click()
    assert "Give Headline 5" in page.locator(".headline").inner_text()
    page.get_by_text("Or paste a CSV").click()
    assert_accessible(page)

    paste_into(page.get_by_label("Name of ad 1"), OLD_APP)
    page.get_by_role("button", name="Read it as a whole table").click()
    page.get_by_text("By channel").wait_for()


def test_a_visitor_pastes_names_and_figures_that_only_spaces_part(page):
    page.goto("/")
    paste_into(page.get_by_label("Name of ad 1"), "Blue banner 1000 10\nRed 1000 30")
    page.wait_for_function("() => [...document.querySelectorAll('input')].some(each => each.value === 'Red')")
    assert page.get_by_label("Name of ad 1").input_value() == "Blue banner"
    page.get_by_role("button", name="Work out the split").click()
    assert "Give Red" in page.locator(".headline").inner_text()


def test_the_rate_that_is_shown_is_the_observed_one_and_its_range_is_called_an_estimate(anonymous):
    text = calculate(anonymous, **ARTICLE | {"method": "adaptive"}).text
    assert re.findall(r">([\d.]+%)<small>Estimated: ", text) == ["2.00%", "1.00%"]
