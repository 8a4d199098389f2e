import pytest

from app.features.ads.service.creatives import Finding, creatives_of
from app.features.reports.service.adjustments import adjusted_figures, role_in
from app.records.ads import Ad, Level
from app.records.outcomes import Adjustment, Role
from app.records.results import History
from tests.histories import daily, days, money_settings, results_of, steady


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


@pytest.mark.parametrize(
    ("role", "names"),
    [
        (Role.BRAND, ["Brand", "Search_Brand_DE", "UK | Branded exact", "SearchBrand2026", "Suche Marke"]),
        (Role.RETARGETING, ["Retargeting 30d", "RMKT-cart", "Re-Marketing", "Brand RLSA", "Abandoned carts"]),
        (
            None,
            [
                "Non-brand",
                "NonBrand",
                "nonbrand",
                "Brand awareness",
                "Brandy",
                "Broad excl. retargeting",
                "Marketing",
            ],
        ),
    ],
)
def test_a_role_is_suggested_from_a_name(role, names):
    assert [role_in(name) for name in names] == [role] * len(names)


def test_a_suggestion_changes_nothing_and_a_rows_own_multiplier_overrules_its_channels():
    results = results_of(*steady({Ad("Brand", "Google"): 10, Ad("Shoes", "Google"): 5}, length=10))
    channel, *rows = adjusted_figures(results, money_settings()).lines
    brand = next(line for line in rows if line.name == "Brand")
    assert (brand.suggested_role, brand.adjusted) == (Role.BRAND, brand.reported)

    chosen = (Adjustment(Level.CHANNEL, channel.key, 0.8), Adjustment(Level.AD, brand.key, 0.25))
    found = adjusted_figures(results, money_settings(adjustments=chosen))
    assert (found.reported.successes, found.adjusted.successes) == (150, 25 + 40)
    assert not any(line.suggested_role for line in found.lines)


def test_an_ad_that_stopped_long_ago_is_not_listed():
    rows = steady({in_group("A"): 5, in_group("B"): 5}, length=40) + steady({in_group("Old"): 5}, length=3)
    (holder,) = creatives_of(History(results_of(*rows)), money_settings()).holders
    assert [ad.name for ad in holder.ads] == ["A", "B"]
