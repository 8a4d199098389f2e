"""Results are rows that SQL can read and that constraints guard. The packed copy is only a cache."""

import tracemalloc
from decimal import Decimal
from unittest.mock import Mock

import pytest
import zstandard
from sqlalchemy import delete, func, insert, select, text, update
from sqlalchemy.exc import IntegrityError

from app.features.ads.service import add_ads, update_ad
from app.features.campaigns.service import create_campaign, undo
from app.records.ads import Ad
from app.records.settings import Goal, Settings
from app.store import saving, tables
from app.store.database import db, is_writing
from app.store.results import CURRENT, EARLIER, load_stored, periods_with_results, result_cache, rows_of
from app.store.teams import Team
from tests.campaigns import AUTHOR, ad_ids
from tests.databases import POSTGRESQL
from tests.store.test_sources_and_outcomes import feeds, give, held  # noqa: F401

ROWS = {("Video", 1): {"spend": 10.25, "gross_profit": -3.5}, ("Banner", 0): {"clicks": 4}}


def test_the_views_have_dates_names_and_plain_amounts(make_app):
    with make_app().app_context():
        db.session.add(team := Team(name="Acme"))
        db.session.commit()
        give(
            create_campaign(
                team.id, AUTHOR, "Shop", Settings(Goal.CONVERSIONS_PER_SPEND, Decimal(9), currency="EUR")
            ),
            ROWS,
        )
        about = "campaign, currency, ad, CAST(first_day AS text), CAST(last_day AS text), period_number"
        assert db.session.execute(text(f"SELECT {about}, clicks, spend FROM results ORDER BY ad")).all() == [
            ("Shop", "EUR", "Banner", "2026-03-02", "2026-03-02", None, 4, None),
            ("Shop", "EUR", "Video", "2026-03-03", "2026-03-03", None, None, 10.25),
        ]
        own = text("SELECT ad, outcome, value, source_id FROM outcome_results")
        assert db.session.execute(own).all() == [("Video", "gross_profit", -3.5, None)]


@pytest.mark.parametrize(
    "statement",
    [
        update(CURRENT.figures).values(spend=-1),
        update(CURRENT.figures).values(last_day=0),
        update(CURRENT.figures).values(ad_id=10**9),
        update(CURRENT.outcome_figures).values(outcome=99),
        update(CURRENT.outcome_figures).values(first_day=1),
        insert(CURRENT.figures).from_select(CURRENT.figures.c.keys(), select(CURRENT.figures)),
    ],
)
def test_the_database_refuses_results_that_make_no_sense(new_campaign, statement):
    give(new_campaign, ROWS)
    with pytest.raises(IntegrityError):
        db.session.execute(statement)
    db.session.rollback()


def test_a_large_campaign_reads_the_same_from_its_cache_as_from_its_rows(new_campaign, feeds, monkeypatch):  # noqa: F811
    def read():
        results, written_in = load_stored(new_campaign)
        return (
            held(new_campaign),
            results.ads,
            results.source_ids.tolist(),
            written_in.tolist(),
            periods_with_results(new_campaign),
        )

    def assert_cache_is_true():
        assert db.session.scalar(select(func.count()).select_from(result_cache)) == 1
        cached = read()
        db.session.execute(delete(result_cache))
        assert read() == cached
        db.session.rollback()

    monkeypatch.setattr("app.store.results.CACHED_FROM", 1)
    monkeypatch.setattr(tables, "ROWS_AT_ONCE", 1)
    give(new_campaign, ROWS, feeds[0])
    assert_cache_is_true()
    change = give(
        new_campaign, {("Video", 1): {"spend": 11}, ("Banner", 2): {"qualified_leads": 1}}, feeds[0]
    )
    assert_cache_is_true()
    undo(new_campaign, AUTHOR, change)
    assert_cache_is_true()
    assert held(new_campaign) == ROWS
    update_ad(new_campaign, AUTHOR, ad_ids(new_campaign)["Video"], {"name": "Film"})
    assert_cache_is_true()


def test_what_is_packed_takes_only_its_packed_size():
    content = bytes(10_000_000)
    tracemalloc.start()
    packed = tables.pack(content)
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert zstandard.decompress(packed) == content
    assert kept < len(content) / 10


def test_many_rows_are_made_ready_without_the_write_lock(new_campaign, monkeypatch):
    monkeypatch.setattr(tables, "ROWS_AT_ONCE", 1)
    give(new_campaign, ROWS)
    tables.Bulk.of_rows(CURRENT.figures, tables.fetch_integers(select(CURRENT.figures)))
    assert not is_writing()


RESTATED = {("Video", 1): {"spend": 11, "gross_profit": 2}, ("Banner", 0): {"clicks": 5}}


def test_a_large_change_keeps_what_it_replaces_in_parts_and_can_be_undone(new_campaign, monkeypatch):
    monkeypatch.setattr(tables, "ROWS_AT_ONCE", 1)
    give(new_campaign, ROWS)
    undo(new_campaign, AUTHOR, give(new_campaign, RESTATED))
    assert held(new_campaign) == ROWS


@pytest.mark.parametrize("later", [None, RESTATED, {("Banner", 0): {"clicks": 6}}])
def test_what_a_failed_change_had_kept_stands_in_no_undos_way(new_campaign, monkeypatch, later):
    monkeypatch.setattr(tables, "ROWS_AT_ONCE", 1)
    first = give(new_campaign, ROWS)
    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(saving.Difference, "write", Mock(side_effect=OSError))
        give(new_campaign, RESTATED)
    left_over = db.session.scalar(select(func.count()).select_from(EARLIER.figures))
    assert left_over == (0 if POSTGRESQL else len(ROWS))
    assert db.session.execute(rows_of(new_campaign, EARLIER.figures)).all() == []
    add_ads(new_campaign, AUTHOR, [Ad("Newcomer")])  # a change that cannot be undone takes its number
    if later:
        undo(new_campaign, AUTHOR, give(new_campaign, later))
    assert held(new_campaign) == ROWS
    undo(new_campaign, AUTHOR, first)
    assert held(new_campaign) == {}
