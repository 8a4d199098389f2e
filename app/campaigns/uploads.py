"""A file that is kept between its upload and the confirmation of its preview."""

from dataclasses import replace
from pathlib import PurePath
from typing import Any

import msgspec

from app.campaigns.campaigns import creating, starting_settings
from app.campaigns.imports import File, Outcome, import_file, read_file, store_reading
from app.ingest.answers import ImportAnswers
from app.planner.suggestions import natural_cadence
from app.readers import limits
from app.readers.cells import tidy
from app.records.errors import Conflict, Refusal
from app.records.results import Results
from app.store.campaigns import MAX_NAME_LENGTH, Campaign
from app.store.changes import Kind
from app.store.database import db
from app.store.imports import Upload, add_upload, close_upload, save_answers

_LONGEST_FILENAME = 255


class AlreadyImported(Conflict):
    """The same confirmation came twice."""


def keep_file(team_id: int, campaign: Campaign | None, filename: str, content: bytes) -> Upload:
    if not content:
        raise Refusal("The file is empty." if filename else "Choose a file, or paste a table.")
    if len(content) > limits.MAX_BYTES:
        raise limits.too_large(f"{limits.MAX_BYTES // limits.MEGABYTE} MB")
    return add_upload(
        team_id, campaign.id if campaign else None, tidy(filename)[-_LONGEST_FILENAME:], content
    )


def answers_of(upload: Upload) -> ImportAnswers:
    return msgspec.convert(upload.answers, ImportAnswers)


def file_of(upload: Upload) -> File:
    return File(upload.content, upload.filename, answers_of(upload), upload.is_fresh)


def answer(upload: Upload, answers: ImportAnswers) -> None:
    save_answers(upload, msgspec.to_builtins(answers), upload.is_fresh)


def start_afresh(upload: Upload) -> None:
    """Forgets the answers given for this file, and leaves aside those remembered for its layout."""
    save_answers(upload, {}, is_fresh=True)


def confirm(upload: Upload, campaign: Campaign, author: str) -> Outcome:
    outcome = import_file(campaign, author, file_of(upload))
    close_upload(upload, campaign)
    db.session.commit()
    return outcome


def start_campaign(
    upload: Upload, team_id: int, author: str, name: str, time_zone: str, chosen: dict[str, Any]
) -> Campaign:
    """A campaign that holds the file's results. `chosen` has its goal, budget, currency and level."""
    file = file_of(upload)
    reading = read_file(None, file)
    file = replace(file, content=b"")  # its memory is needed for storing and planning
    settings = starting_settings(cadence=natural_cadence(reading.results), **chosen)
    with creating(team_id, author, name, settings, time_zone) as edit:
        if not close_upload(upload, edit.campaign):
            raise AlreadyImported("This file has already been imported.")
        edit.change.kind = Kind.IMPORT  # which, unlike a change of settings, can be undone
        store_reading(edit, reading, file)
    return edit.campaign


def suggested_name(results: Results, filename: str) -> str:
    """The platform campaign's if there is just one, else the channel's or the file's."""
    campaigns, channels = {ad.campaign for ad in results.ads}, {ad.channel for ad in results.ads}
    names = (
        campaigns.pop() if len(campaigns) == 1 else "",
        f"{channels.pop()} ads" if len(channels) == 1 and all(channels) else "",
        PurePath(filename).stem.replace("_", " "),
    )
    return next(filter(None, names), "My ads")[:MAX_NAME_LENGTH]
