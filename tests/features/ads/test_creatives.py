import pytest

from app.features.ads.service import Finding, creatives_of
from app.records.ads import Ad
from app.records.results import History
from tests.histories import daily, days, money_settings, results_of


def in_group(name, group="Broad"):
    return Ad(name, "Meta", "Spring", group)


def test_each_ad_gets_its_finding_inside_its_own_budget():
    usual = {"spend": 100, "impressions": 10_000, "clicks": 100}
    rows = [
        *daily(in_group("Good"), range(21), **usual, conversions=10),
        *daily(in_group("Poor"), range(21), **usual, conversions=4),
        *daily(in_group("Starved"), range(21), spend=1, impressions=100, clicks=1, conversions=0),
        *(
            (in_group("Worn"), days(at), usual | {"clicks": 200 * 0.97**at, "conversions": 9})
            for at in range(21)
        ),
        *daily(in_group("Dear", "Narrow"), range(21), **usual, conversions=2),
    ]
    broad, alone = creatives_of(History(results_of(*rows)), money_settings()).holders
    assert [(ad.name, ad.finding) for ad in broad.ads] == [
        ("Poor", Finding.PAUSE),
        ("Worn", Finding.TIRING),
        ("Starved", Finding.UNTRIED),
        ("Good", Finding.KEEP),
    ]
    assert broad.ads[1].weekly_decline == pytest.approx(1 - 0.97**7, abs=0.01)
    assert (alone.name, alone.ads[0].finding, alone.ads[0].against_others) == (None, Finding.KEEP, None)


def test_conversions_that_fall_for_every_ad_alike_are_no_fatigue():
    rows = [
        (in_group(name), days(at), {"spend": 100, "conversions": 90 - 3 * at})
        for name in "AB"
        for at in range(21)
    ]
    (holder,) = creatives_of(History(results_of(*rows)), money_settings()).holders
    assert {ad.finding for ad in holder.ads} == {Finding.KEEP}
