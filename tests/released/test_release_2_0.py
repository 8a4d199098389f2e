"""What release 2.0 (commit f2d410b) stored opens whole.

Campaign 1 is pulled from Meta, had a plan applied there, and may apply by itself. Campaign 2 has a monthly
budget, and imports in dollars with budgets and late conversions. Campaign 3 is pulled from a sheet, and has
a correction, a removed ad, an undone entry, a merge and a deleted day.
"""

from decimal import Decimal

import pytest
import time_machine

from app.store.campaigns import find_campaign
from app.store.results import load_history
from app.store.sources import sources_of
from tests.features.sources.connected import operators_settings
from tests.programs import Program
from tests.released.opening import WAYS, Release, assert_answers, assert_every_page_opens, like

RELEASE = Release("2.0")


@pytest.fixture(params=WAYS)
def upgraded(request, environment, make_app, tmp_path, platforms):
    RELEASE.install(request.param, environment, tmp_path)
    with (app := make_app(**operators_settings(platforms))).app_context():
        yield app


def as_read(budget):
    """What was applied is among the budgets now. What was read before it must be as it was."""
    read = [each for each in budget["history"] if each.get("origin", "file") == "file"]
    return {
        "amount": None,
        "history": [(each["start"], each["end"], Decimal(each["amount"])) for each in read],
    }


def assert_budgets(key):
    pulled, imported = (key.get(f"campaigns/{number}/budgets").json["items"] for number in (1, 2))
    assert [Decimal(each["amount"]) for each in pulled] == [130, 90, 80]
    assert [each["amount"] for each in imported[1:]] == ["56.67", "63.58", "75.56"]
    then = RELEASE.facts["answers"]["campaigns/2/budgets"]["items"]
    assert list(map(as_read, imported)) == list(map(as_read, then))


def by_name(answers):
    """One campaign's answers, with each ad's name in place of its ID, which loading a download changes."""
    ads, results, accounts, budgets = (answer["items"] for answer in answers.values())
    budgets = [each | as_read(each) for each in budgets]
    names = {ad["id"]: ad["name"] for ad in ads}
    return [
        {ad["name"]: ad | {"id": None} for ad in ads},
        {(row["start"], names[row["ad"]]): row | {"ad": None} for row in results},
        *(
            {",".join(sorted(map(names.get, each["ads"]))): each | {"ads": None} for each in part}
            for part in (accounts, budgets)
        ),
    ]


def assert_history_works(key):
    """Conversions still come late, and each change is undone to just what 2.0 undid it to."""
    restated = load_history(find_campaign(2)).restatements
    assert sorted((each.age_before, each.age_after, each.after[2] - each.before[2]) for each in restated) == [
        (0, 2, 0),
        (0, 3, 6),
        (1, 4, 6),
    ]
    for step in RELEASE.facts["undoing"]:
        assert key.post(step["path"]).status_code == 200, step["path"]
        now, then = by_name({path: key.get(path).json for path in step["answers"]}), by_name(step["answers"])
        assert [part.keys() for part in now] == [part.keys() for part in then], step["path"]
        assert like(now, then) == then, step["path"]


@time_machine.travel("2027-01-02T19:00Z")  # before the sources' next pull was due
def test_results_budgets_pacing_plans_sources_and_undo_survive_the_upgrade(upgraded):
    key = Program(upgraded, RELEASE.facts["key"])
    assert_answers(
        key, {path: then for path, then in RELEASE.facts["answers"].items() if "/budgets" not in path}
    )
    assert_budgets(key)
    assert_history_works(key)


def test_a_sheet_stays_in_the_name_of_whoever_added_it(upgraded):
    (sheet,) = sources_of([find_campaign(3)])
    assert (sheet.address is not None, sheet.is_stopped) == (True, False)


def test_every_page_of_an_upgraded_campaign_opens(upgraded):
    assert_every_page_opens(upgraded)


def test_the_team_download_loads_whole(environment, make_app):
    with (app := make_app()).app_context():
        key = RELEASE.load_download(app, environment)
        assert_answers(key, RELEASE.answers("/ads", "/results", "/accounts"))
        assert_budgets(key)
        for number in (1, 2, 3):
            then = RELEASE.facts["answers"]["campaigns"]["items"][number - 1]
            assert_answers(key, {f"campaigns/{number}": {"settings": then["settings"]}})
            plans = RELEASE.facts["answers"][f"campaigns/{number}/plans"]["items"]
            loaded = key.get(f"campaigns/{number}/plans").json["items"][-len(plans) :]
            assert [(each["headline"], each["applied_at"]) for each in loaded] == [
                (each["headline"], each["applied_at"]) for each in plans
            ]
        assert_history_works(key)
