"""What is kept of an upload, the team's quota, and the jobs that large uploads are left to."""

import io
import json
import os
import zlib
from datetime import timedelta
from decimal import Decimal

import msgspec
import openpyxl
import pytest
from alembic import command
from sqlalchemy import create_engine, func, insert, select, text

from app.config import MEGABYTE, read_config
from app.features.campaigns.service import undo
from app.features.imports import service as uploads
from app.features.imports.service import NewCampaign, discard_old_uploads, examine_files
from app.ingest import files as ingested
from app.ingest.answers import ImportAnswers
from app.jobs import JOBS
from app.records.errors import Conflict
from app.store.campaigns import campaigns_of, changes_of
from app.store.database import db, utc_now
from app.store.imports import Upload, UploadPart, find_upload, save_readings, used_bytes
from app.store.results import load_results
from app.store.schema import alembic_config
from app.store.tables import pack
from app.store.teams import Role, Team
from tests.campaigns import AUTHOR
from tests.clients import member
from tests.features.imports.previews import HEADER, Page, drop, parts, paste, table
from tests.readers.reading import SAMPLES, periods

RELEASE_2_0 = "0007"  # its last migration
DAY = (HEADER, "2026-03-05,Reviews,110,13")


def kept():
    return [db.session.scalar(select(func.count()).select_from(each)) for each in (Upload, UploadPart)]


def bulky(megabytes):
    """A small table with notes that cannot be packed."""
    rows = (f"2026-03-05,Ad {at},1,1,{os.urandom(10_000).hex()}" for at in range(round(megabytes * 100)))
    return {"bulky.csv": table(f"{HEADER},notes", *rows)}


@pytest.fixture(params=["in the request", "in a job"])
def anywhere(request, monkeypatch):
    if request.param == "in a job":
        monkeypatch.setattr(uploads, "MOST_BYTES_AT_ONCE", 0)
        monkeypatch.setattr(uploads, "MOST_RESULTS_AT_ONCE", 0)
    return request.param


@pytest.mark.parametrize("files", [{"a.pdf": b"%PDF-1.7"}, {"a.csv": table(*DAY), "b.csv": b"%PDF-1.7"}])
def test_a_refused_upload_is_not_kept(editor, campaign, anywhere, files):
    page = drop(editor, campaign, files)
    assert (page.status, "is a PDF" in page.text, kept()) == (400, True, [0, 0])


def test_a_mistyped_sheet_does_not_lose_the_upload(editor, campaign, anywhere):
    book = openpyxl.Workbook()
    for line in DAY:
        book.active.append(line.split(","))
    book.save(content := io.BytesIO())
    page = drop(editor, campaign, {"book.xlsx": content.getvalue()}).send(channel="Mail").send(sheet="Shete")
    assert "no table on a sheet called “Shete”" in page.text
    assert "Adds 1 result" in page.send(afresh="").text


def test_refused_text_comes_back(editor, campaign):
    page = paste(editor, campaign, "no table here")
    assert (page.status, "no table here" in page.text, kept()) == (400, True, [0, 0])


def test_files_are_dropped_once_imported_cancelled_or_old(editor, campaign):
    imported, cancelled, _ = (paste(editor, campaign, *DAY) for _ in range(3))
    imported.confirm()
    cancelled.send(cancel="")
    assert kept() == [2, 2]
    for upload in db.session.scalars(select(Upload)):
        upload.created_at -= timedelta(hours=25)
    discard_old_uploads()
    assert kept() == [0, 0]


def test_a_file_is_only_read_again_when_an_answer_bears_on_that(editor, campaign, anywhere, monkeypatch):
    reads, examine = [], ingested.examine
    monkeypatch.setattr(ingested, "examine", lambda *args, **more: reads.append(1) or examine(*args, **more))
    page = paste(editor, campaign, "date,ad,spend (USD),conversions", "05/03/2026,Reviews,110,13")
    page = page.send(date_order="day-first").send({"rate:USD": "0.5"}).confirm()
    assert "Imported 1 row, 1 ad, 5 Mar 2026, €55.00" in page.text
    assert len(reads) == 2


def test_what_any_sample_was_read_as_comes_back_unchanged(team):
    def described(file):
        results = file.results
        arrays = (results.ad_index, results.period_index, results.values)
        return repr(file), [array.tobytes() for array in arrays]

    for path in sorted(SAMPLES.glob("*.[cx][sl]*")):
        file = ingested.File(path.read_bytes(), path.name)
        (kept_file,) = uploads.examined_files(uploads.keep_files(team.id, None, [file]))
        assert described(kept_file) == described(*examine_files(None, [file])), path.name


def test_files_whose_readings_an_earlier_release_kept_are_read_again(editor, campaign):
    page = paste(editor, campaign, HEADER, "05/03/2026,Reviews,110,13")
    earlier = [{"name": "", "reading": None, "obstacle": {"message": "Which?", "field": "date_order"}}]
    save_readings(find_upload(page.form.action.rpartition("/")[2]), pack(msgspec.msgpack.encode(earlier)))
    db.session.commit()
    assert "Day first" in editor.get(page.form.action, follow_redirects=True).text


def test_a_new_campaign_gets_what_was_typed(editor, team, anywhere):
    page = paste(editor, None, *DAY).send({"channel": "Mail"}, name="Bikes", budget="77.5", team_id=team.id)
    assert "Plan for 6 Mar" in page.confirm().text
    (campaign,) = campaigns_of([team.id])
    assert (campaign.name, campaign.settings.budget) == ("Bikes", Decimal("77.5"))


def test_what_storing_refuses_is_shown_in_the_preview(editor, anywhere):
    page = paste(editor, None, *DAY).confirm(budget="0", name="Bikes")
    assert "more than zero" in page.text
    assert page.form.values["name"] == "Bikes"


def test_of_two_confirmations_at_once_the_second_starts_no_campaign(team):
    upload = uploads.keep_files(team.id, None, [ingested.File(table(*DAY))])
    confirming = (upload, AUTHOR, NewCampaign(team.id), uploads.examined_files(upload))
    for _ in range(2):
        uploads.confirm(*confirming, "en")
    assert len(campaigns_of([team.id])) == 1


def test_an_upload_that_waited_in_release_1_0_keeps_its_file_and_answers(environment, make_app):
    content = table(HEADER, "05/03/2026,A,110,13")
    old = {"id": "a" * 32, "packed": zlib.compress(content), "answers": '{"date_order": "day-first"}'}
    config = read_config(environment)
    config.data_folder.mkdir(exist_ok=True)
    with (engine := create_engine(config.database_url)).begin() as connection:
        command.upgrade(alembic_config(connection), "0001")
        connection.execute(
            text("INSERT INTO teams (id, name, created_at) VALUES (1, 'Acme', :now)"), {"now": str(utc_now())}
        )
        connection.execute(
            text("INSERT INTO uploads VALUES (:id, 1, NULL, 'a.csv', :packed, :answers, false, false, :now)"),
            old | {"now": str(utc_now())},
        )
    engine.dispose()
    with make_app().app_context():
        JOBS["read_upload"](old["id"])
        upload = find_upload(old["id"])
        (file,) = uploads.examined_files(upload)
        assert (file.name, periods(file.results)) == ("a.csv", ["2026-03-05"])


@pytest.mark.parametrize("names", [("a.csv", "b.csv"), ("a.csv", "a.csv")])
def test_an_upload_that_waited_in_release_2_0_keeps_its_answers_and_is_previewed_again(
    environment, make_app, names
):
    choices = {
        "answers": {"date_order": "day-first", "rates": {}},
        "own": {"1": {"date_order": "month-first", "rates": {}}},
        "is_fresh": True,
    }
    contents = table(HEADER, "05/03/2026,A,110,13"), table(HEADER, "03/06/2026,A,90,7")
    readings = msgspec.msgpack.encode([{"name": name, "obstacle": None} for name in names])
    old = {"id": "a" * 32, "choices": json.dumps(choices), "now": str(utc_now())}
    config = read_config(environment)
    config.data_folder.mkdir(exist_ok=True)
    with (engine := create_engine(config.database_url)).begin() as connection:
        command.upgrade(alembic_config(connection), RELEASE_2_0)
        connection.execute(text("INSERT INTO teams (id, name, created_at) VALUES (1, 'Acme', :now)"), old)
        connection.execute(
            text(
                "INSERT INTO uploads (id, team_id, is_imported, created_at, choices, confirmation) "
                """VALUES (:id, 1, false, :now, :choices, '{"author": "mia@example.com"}')"""
            ),
            old,
        )
        for at, name, content in zip((0, 1, -1), (*names, ""), (*contents, readings), strict=True):
            part = {"upload_id": old["id"], "position": at, "name": name, "packed": pack(content)}
            connection.execute(insert(UploadPart).values(part))
    engine.dispose()
    with (app := make_app()).app_context():
        editor = member(app, db.session.get(Team, 1), Role.EDITOR)
        assert uploads.answers_to(find_upload(old["id"])).afresh
        stale = {"seen": "of the page that was open", "confirm": "", "file_names": list(names)}
        page = Page(editor, editor.post(f"/imports/{old['id']}", data=stale, follow_redirects=True))
        assert (page.status, "5–6 Mar 2026" in page.text, campaigns_of([1])) == (200, True, [])
        page.confirm()
        assert periods(load_results(*campaigns_of([1]))) == ["2026-03-05", "2026-03-06"]


def test_a_job_stores_nothing_under_answers_that_were_changed_while_it_waited(team, campaign):
    upload = uploads.keep_files(team.id, campaign, [ingested.File(table(*DAY))])
    seen = uploads.fingerprint(uploads.answers_to(upload))
    uploads.answer(upload, ImportAnswers(channel="Mail"))
    with pytest.raises(Conflict, match="Look at the preview again"):
        JOBS["store_upload"](upload.id, seen, AUTHOR, "null", "en")


def test_reading_reports_its_progress_through_each_file(app):
    reports = []
    large = ingested.File(table(HEADER, *(f"2026-03-05,Ad {at},1,1" for at in range(9000))), "large.csv")
    ingested.examine_each([large, large], uploads.NO_ANSWERS, {}, (), lambda *report: reports.append(report))
    fractions = [fraction for fraction, _ in reports]
    assert fractions == sorted(fractions)
    assert 0 < fractions[1] < 0.5 < fractions[-1] <= 1


def test_waiting_uploads_count_against_the_quota(configure, editor, campaign):
    configure(APPORTION_TEAM_STORAGE_MB="1")
    first = drop(editor, campaign, bulky(0.6))
    refused = drop(editor, campaign, bulky(0.6))
    assert (first.status, refused.status, kept()[0]) == (200, 400, 1)
    assert "past its 1 MB of storage" in refused.text
    first.send(cancel="")
    assert drop(editor, campaign, bulky(0.6)).status == 200


def test_a_full_team_takes_no_results_but_can_undo_and_others_go_on(
    configure, editor, outsider, writing_key, campaign
):
    configure(APPORTION_TEAM_STORAGE_MB="1")
    before = used_bytes(campaign.team_id)
    paste(editor, campaign, *DAY).confirm()
    assert 0 < before < used_bytes(campaign.team_id)
    campaign.stored_bytes = MEGABYTE + 1
    row = {"ad": "Reviews", "start": "2026-03-06", "spend": "9"}
    refused = [
        writing_key.post(f"campaigns/{campaign.id}/results", json={"results": [row]}),
        writing_key.post("campaigns/import", data={"file": parts({"a.csv": table(*DAY)})}),
    ]
    assert all("MB of storage" in answer.json["message"] for answer in refused)
    undo(campaign, AUTHOR, changes_of(campaign, limit=1)[0])
    assert len(load_results(campaign).periods) == 3
    assert paste(outsider, None, *DAY).status == 200
