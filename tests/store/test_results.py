from dataclasses import replace

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sqlalchemy import func, select

from app.features.ads.service import merge_ads, update_ad
from app.features.campaigns.service import changing, delete_campaign, undo, update_campaign
from app.ingest.files import File
from app.records.ads import Ad
from app.records.errors import Conflict, Refusal
from app.records.results import METRICS, Metric, Period, Results
from app.records.settings import Cadence
from app.store.campaigns import Kind, changes_of, find_change
from app.store.database import db
from app.store.plans import plans_of
from app.store.results import CURRENT, load_history, load_results, to_millionths
from app.store.schema import all_tables
from tests.campaigns import AUTHOR, USUAL_DAY, ad_ids, day, enter, import_files

NAN = float("nan")


def table(ads, rows):
    """`rows` has the values for each (position of an ad, period)."""
    periods = tuple(sorted({period for _, period in rows}))
    return Results(
        tuple(ads),
        periods,
        np.array([ad for ad, _ in rows], np.int64),
        np.array([periods.index(period) for _, period in rows], np.int64),
        np.array(list(rows.values()), float).reshape(-1, len(METRICS)),
    )


def rows_of(stored):
    return {
        (ad, stored.periods[period]): [None if np.isnan(value) else value for value in values]
        for ad, period, values in zip(stored.ad_index, stored.period_index, stored.values, strict=True)
    }


def save(campaign, rows, ads=None):
    with changing(campaign, AUTHOR, Kind.IMPORT, "Imported") as edit:
        edit.save(table(ads or edit.results.ads, rows), np.ones(len(rows), bool))
    return edit.number and find_change(campaign, edit.number)


cents = st.integers(0, 10**9).map(lambda amount: amount / 100)
tables = st.dictionaries(
    st.tuples(st.integers(0, 2), st.integers(0, 3).map(day)),
    st.tuples(cents, *[st.none() | cents] * 4),
    max_size=6,
)


@settings(max_examples=12, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(tables, min_size=1, max_size=3))
def test_what_is_saved_is_loaded_exactly_and_undoing_retraces_every_step(new_campaign, steps):
    changes = []
    for rows in steps:
        changes.append(save(new_campaign, rows))
        assert rows_of(load_results(new_campaign)) == {key: list(values) for key, values in rows.items()}
    for change, rows in zip(changes[::-1], [*steps[-2::-1], {}], strict=True):
        if change:
            undo(new_campaign, AUTHOR, change)
        assert rows_of(load_results(new_campaign)) == {key: list(values) for key, values in rows.items()}


def test_money_is_a_whole_number_in_the_database_and_missing_is_not_zero(new_campaign):
    save(new_campaign, {(0, day(0)): (NAN, NAN, 0, 0.1 + 0.2, NAN)})
    assert db.session.execute(select(*CURRENT.figures.c[METRICS])).all() == [(None, None, 0, 300_000, None)]


def test_no_amount_loses_a_millionth_to_floating_point():
    cents = np.arange(100_000)
    assert (to_millionths(cents / 100) == cents * 10_000).all()


def test_a_change_that_fails_leaves_no_trace(campaign):
    before, plans = rows_of(load_results(campaign)), len(plans_of(campaign, limit=99))
    with pytest.raises(ZeroDivisionError), changing(campaign, AUTHOR, Kind.IMPORT, "Half done") as edit:
        edit.save(table([*edit.results.ads, Ad("New")], {(3, day(9)): (1, 1, 1, 1, 1)}))
        raise ZeroDivisionError
    assert rows_of(load_results(campaign)) == before
    assert len(load_results(campaign).ads) == 3
    assert len(plans_of(campaign, limit=99)) == plans
    assert changes_of(campaign, limit=1)[0].summary != "Half done"


def test_undoing_an_import_takes_back_the_ads_that_it_added_and_renamed(new_campaign):
    ads = load_results(new_campaign).ads
    change = save(
        new_campaign, {(3, day(0)): (9, 1, 0, 1, 0)}, [replace(ads[0], name="X"), *ads[1:], Ad("New")]
    )
    undo(new_campaign, AUTHOR, change)
    assert load_results(new_campaign).ads == ads


def test_an_undo_keeps_an_ad_that_has_since_had_results_or_a_new_name(new_campaign):
    first, *others = load_results(new_campaign).ads
    change = save(
        new_campaign, {(3, day(0)): (9, 1, 0, 1, 0)}, [replace(first, name="X"), *others, Ad("New")]
    )
    enter(new_campaign, day(1), {"New": (9, 1)})
    update_ad(new_campaign, AUTHOR, first.id, {"name": "Typed"})
    undo(new_campaign, AUTHOR, change)
    stored = load_results(new_campaign)
    assert ([ad.name for ad in stored.ads[::3]], stored.periods) == (["Typed", "New"], (day(1),))


def test_nothing_from_before_a_merge_can_be_undone(campaign):
    deletion = save(campaign, {})
    merge_ads(campaign, AUTHOR, *list(ad_ids(campaign).values())[:2])
    with pytest.raises(Conflict, match="Merged"):
        undo(campaign, AUTHOR, deletion)


def test_an_undo_leaves_alone_what_later_changes_added(campaign):
    first_day = changes_of(campaign, limit=3)[-1]
    undo(campaign, AUTHOR, first_day)
    undo(campaign, AUTHOR, first_day)
    assert load_results(campaign).periods == (day(1), day(2))


def test_an_undo_is_refused_once_a_later_change_has_corrected_its_results(campaign):
    entry = changes_of(campaign, limit=1)[0]
    enter(campaign, day(2), {"Reviews": (1, 1, 1, 1, 1)})
    with pytest.raises(Conflict, match=r"Corrected results.*Undo that first"):
        undo(campaign, AUTHOR, entry)


def test_an_undo_never_takes_results_that_a_later_file_repeated(new_campaign):
    first = save(new_campaign, {(0, day(0)): (9, 1, 0, 1, 0)})
    second = save(new_campaign, {(0, day(0)): (9, 1, 0, 1, 0), (0, day(1)): (8, 1, 0, 1, 0)})
    with pytest.raises(Conflict, match="Undo that first"):
        undo(new_campaign, AUTHOR, first)
    undo(new_campaign, AUTHOR, second)
    undo(new_campaign, AUTHOR, first)
    assert len(load_results(new_campaign)) == 0


def test_an_undo_never_brings_back_days_that_a_range_now_covers(new_campaign):
    save(new_campaign, {(0, day(1)): (9, 1, 0, 1, 0)})
    deletion = save(new_campaign, {})
    save(new_campaign, {(0, Period(day(0).first, day(6).last)): (9, 1, 0, 1, 0)})
    with pytest.raises(Conflict, match="later change"):
        undo(new_campaign, AUTHOR, deletion)


@pytest.mark.parametrize("again", [day(1), Period(day(0).first, day(6).last)])
def test_undoing_two_deletions_never_counts_a_day_twice(new_campaign, again):
    deletions = []
    for period in (day(1), again):
        save(new_campaign, {(0, period): (9, 1, 0, 1, 0)})
        deletions.append(save(new_campaign, {}))
    undo(new_campaign, AUTHOR, deletions[0])
    with pytest.raises(Conflict, match="count twice"):
        undo(new_campaign, AUTHOR, deletions[1])
    assert load_results(new_campaign).periods == (day(1),)


def test_an_undo_never_puts_dates_into_a_campaign_that_now_counts_rounds(campaign):
    deletion = save(campaign, {})
    update_campaign(campaign, AUTHOR, {"cadence": Cadence.NUMBER})
    with pytest.raises(Conflict, match="for days"):
        undo(campaign, AUTHOR, deletion)
    assert len(load_results(campaign)) == 0


def test_only_changes_to_results_can_be_undone(new_campaign):
    with pytest.raises(Refusal, match="can be undone"):
        undo(new_campaign, AUTHOR, changes_of(new_campaign, limit=1)[0])


def test_a_restated_day_is_kept_with_both_ages_and_both_sums(campaign):
    import_files(
        campaign, AUTHOR, [File(b"date,ad,spend,conversions\n2026-03-02,Reviews,100,20\n", "late.csv")]
    )
    history = load_history(campaign)
    [restated] = history.restatements
    conversions = METRICS.index(Metric.CONVERSIONS)
    assert (restated.age_before, restated.age_after) == (0, 2)
    assert (restated.before[conversions], restated.after[conversions]) == (12, 20)
    assert history.reported_ages == (2, 0, 0)

    undo(campaign, AUTHOR, changes_of(campaign, limit=1)[0])
    assert (load_history(campaign).restatements, load_history(campaign).reported_ages) == ((), (0, 0, 0))


def test_a_typo_that_is_corrected_days_later_leaves_the_history_that_typing_it_right_gives(new_campaign):
    for number in range(5):
        enter(
            new_campaign, day(number), USUAL_DAY | ({"Reviews": (10_000, 150, 1, 100)} if number == 2 else {})
        )
    enter(new_campaign, day(2), {"Reviews": USUAL_DAY["Reviews"]})
    history = load_history(new_campaign)
    assert (history.restatements, history.reported_ages) == ((), (0,) * 5)


def test_one_period_or_one_ad_can_be_loaded_alone(campaign):
    assert load_results(campaign, during=day(1)).periods == (day(1),)
    one_ad = load_results(campaign, ad_id=load_results(campaign).ads[1].id)
    assert one_ad.values.tolist() == [list(USUAL_DAY["Winter sale"])] * 3


def test_dates_and_numbers_are_never_mixed(campaign):
    with pytest.raises(Refusal, match="dates or numbers"):
        save(campaign, {(0, day(0)): (1, 1, 1, 1, 1), (0, Period.numbered(1)): (1, 1, 1, 1, 1)})


def test_deleting_a_campaign_leaves_nothing_of_it(campaign):
    enter(campaign, day(0), {"Reviews": (1, 1, 1)})
    delete_campaign(campaign)
    filled = {
        t.name for t in all_tables().sorted_tables if db.session.scalar(select(func.count()).select_from(t))
    }
    assert filled <= {"teams", "secrets"}
