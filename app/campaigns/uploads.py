"""Files that are kept between their upload and the confirmation of their preview.

What they were read as is kept with them, so that they are only read again when an answer changes.
"""

import io
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from hashlib import sha256
from typing import Any

import msgspec
import numpy as np

from app.campaigns import imports
from app.campaigns.imports import NewCampaign, Outcome
from app.ingest.answers import ImportAnswers
from app.ingest.files import Examined, File, Progress, no_progress, readings_of, unpack
from app.readers import Answers
from app.records.errors import Conflict, Gone, Refusal
from app.records.settings import Settings
from app.store import imports as store
from app.store.campaigns import Campaign, find_campaign
from app.store.database import transaction
from app.store.imports import Upload
from app.store.usage import check_quota

# More than these would keep a request waiting for over three seconds or so, and is left to a job.
MOST_BYTES_AT_ONCE = 50_000_000  # unpacked
MOST_RESULTS_AT_ONCE = 200_000


@dataclass(frozen=True)
class Choices:
    """What the user has said in the preview."""

    answers: ImportAnswers = imports.NO_ANSWERS  # for all the files
    own: dict[int, ImportAnswers] = field(default_factory=dict)  # for one file, by its position
    is_fresh: bool = False  # what the campaign remembers is left aside

    @property
    def for_reading(self) -> tuple[object, ...]:
        return self.answers.over(Answers()), self.own, self.is_fresh

    @property
    def fingerprint(self) -> str:
        """A preview carries it, to tell when another tab or a teammate has changed the choices since."""
        return sha256(msgspec.json.encode(self)).hexdigest()[:16]


@dataclass(frozen=True)
class Confirmation:
    author: str
    new_campaign: NewCampaign | None = None


class AlreadyImported(Conflict):
    """The same confirmation came twice."""


def keep_files(team_id: int, campaign: Campaign | None, sent: Iterable[File]) -> Upload:
    """Reads them too, unless that is work for a job. Files that no answer could mend are not kept."""
    check_quota(team_id)
    files = unpack(sent)
    if not any(file.content or file.name for file in files):
        raise Refusal("Choose a file, or paste a table.")
    packed = [(file.name, store.pack(file.content)) for file in files]
    readings = _packed_readings(campaign, files, Choices()) if _is_quick(files) else None
    check_quota(team_id, adding=sum(len(content) for _, content in packed) + len(readings or b""))
    with transaction():
        upload = store.add_upload(team_id, campaign.id if campaign else None, packed)
        store.save_readings(upload, readings)
    return upload


def choices_of(upload: Upload) -> Choices:
    return msgspec.convert(upload.choices, Choices, str_keys=True)


def choose(upload: Upload, choices: Choices) -> None:
    """Reads the files again if the choices bear on that, unless that is work for a job."""
    is_read_alike = choices.for_reading == choices_of(upload).for_reading
    files = [] if is_read_alike else _files_of(upload, choices)
    readings = _packed_readings(_campaign_of(upload), files, choices) if files and _is_quick(files) else None
    with transaction():
        _lock(upload)
        upload.choices = msgspec.to_builtins(choices)
        if not is_read_alike:
            store.save_readings(upload, readings)


def read_upload(upload: Upload, progress: Progress) -> None:
    """For the files that `examined_files` has no reading of."""
    choices = choices_of(upload)
    try:
        readings = _packed_readings(_campaign_of(upload), _files_of(upload, choices), choices, progress)
    except Refusal:
        discard(upload)
        raise
    with transaction():
        _lock(upload)
        if choices == choices_of(upload):
            store.save_readings(upload, readings)


def examined_files(upload: Upload) -> list[Examined] | None:
    """None until they have been read, by this version of the reader."""
    with suppress(msgspec.DecodeError):
        return msgspec.msgpack.decode(
            store.load_readings(upload) or b"", type=list[Examined], dec_hook=_array
        )
    return None


def pasted_text(upload: Upload) -> str:
    return store.load_files(upload)[0][1].decode(errors="replace")


def is_quick_to_store(files: Sequence[Examined]) -> bool:
    return sum(len(reading.results) for reading in readings_of(files)) <= MOST_RESULTS_AT_ONCE


def confirm(
    upload: Upload, confirmation: Confirmation, files: Sequence[Examined], progress: Progress = no_progress
) -> Outcome | None:
    """Imports the files as they were previewed. There is no outcome where they start a campaign."""
    author, answers = confirmation.author, choices_of(upload).answers
    campaign, outcome = _campaign_of(upload), None
    with transaction():
        if campaign:
            outcome = imports.store_import(campaign, author, files, answers, progress)
        else:
            assert confirmation.new_campaign
            campaign = imports.start_campaign(confirmation.new_campaign, author, files, answers, progress)
        _lock(upload)
        store.close_upload(upload, campaign)
    return outcome


@transaction()
def confirm_later(upload: Upload, confirmation: Confirmation) -> None:
    _lock(upload)
    upload.confirmation = msgspec.to_builtins(confirmation)


def confirmation_of(upload: Upload) -> Confirmation:
    confirmation = msgspec.convert(upload.confirmation, Confirmation)
    if new := confirmation.new_campaign:
        settings = msgspec.convert(new.settings, Settings)  # which gives each of the chosen its type again
        new = replace(new, settings={name: getattr(settings, name) for name in new.settings})
    return Confirmation(confirmation.author, new)


@transaction()
def discard(upload: Upload) -> None:
    store.delete_upload(upload)


@transaction()
def discard_old_uploads() -> None:
    store.delete_old_uploads()


def _lock(upload: Upload) -> None:
    if not store.lock_upload(upload):
        raise AlreadyImported("These files have already been imported or cancelled.")


def _campaign_of(upload: Upload) -> Campaign | None:
    campaign = find_campaign(upload.campaign_id) if upload.campaign_id else None
    if upload.campaign_id and campaign is None:
        raise Gone("This campaign has been deleted.")
    return campaign


def _files_of(upload: Upload, choices: Choices) -> list[File]:
    return [
        File(content, name, choices.own.get(at, Answers()))
        for at, (name, content) in enumerate(store.load_files(upload))
    ]


def _is_quick(files: Sequence[File]) -> bool:
    return sum(file.unpacked_size for file in files) <= MOST_BYTES_AT_ONCE


def _packed_readings(
    campaign: Campaign | None, files: list[File], choices: Choices, progress: Progress = no_progress
) -> bytes:
    examined = imports.examine_files(
        campaign, files, choices.answers, afresh=choices.is_fresh, progress=progress
    )
    for file in examined:
        if file.obstacle and file.obstacle.choices is None and not file.columns:  # nothing left to choose
            raise file.obstacle.as_error(file.name if len(examined) > 1 else "")
    return store.pack(msgspec.msgpack.encode(examined, enc_hook=_array_bytes))


def _array_bytes(array: np.ndarray) -> object:
    if isinstance(array, np.generic):
        return array.item()
    np.save(file := io.BytesIO(), array, allow_pickle=False)
    return file.getbuffer()


def _array(_: Any, content: bytes) -> np.ndarray:
    return np.load(io.BytesIO(content))
