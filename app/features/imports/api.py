"""Importing a platform's export: its preview, and then the same request for good."""

from decimal import Decimal
from typing import Annotated, TypeVar

from flask import request
from msgspec import Meta, Struct, field

from app.features.imports import service
from app.features.outcomes.service import described, record_business_data, set_apart
from app.http.allowances import give_way
from app.http.api import describing
from app.http.api.operations import CAMPAIGN, Blueprint, caller
from app.http.api.shapes import Campaign, Saved, SettingsChanges, TimeZone, settings_named_in_full
from app.http.api.spelling import Input, SomeFields, exact, recast, taken
from app.http.api.wire import read_json
from app.ingest.answers import ImportAnswers
from app.ingest.holders import ImportedAmount
from app.readers.reading import Column, Reading
from app.records.errors import Refusal
from app.records.outcomes import BusinessData
from app.records.results import Metric, Period
from app.records.settings import Goal
from app.store import campaigns as store
from app.store.database import transaction

Part = TypeVar("Part")

blueprint = Blueprint("imports", "Any platform’s export, as it is. Undo an import under its change’s number.")


class Answers(SomeFields):
    """What the files leave open. An error’s `field` names the answer that is needed, with its `choices`.

    A choice for `columns` is spelt `HEADER=MEANING`, and is sent as `{"HEADER": "MEANING"}`.
    """

    RECORD = ImportAnswers


class CampaignChoices(Input):
    """What is left out is suggested by the file."""

    name: str = ""
    time_zone: TimeZone = "UTC"
    settings: SettingsChanges = field(default_factory=SettingsChanges)


class FileColumns(Struct):
    name: str
    platform: str
    columns: tuple[Column, ...]


class FileContents(Struct):
    """What the files hold, and how many results they add, update, leave as they were and remove."""

    summary: str
    span: Period | None
    currency: str
    totals: dict[Metric, Decimal | None]
    columns: Annotated[tuple[Column, ...], Meta(description="Those of the first file.")]
    files: list[FileColumns]
    added: int
    updated: int
    unchanged: int
    removed: int
    new_ads: int
    new_accounts: int
    budget_changes: list[ImportedAmount]
    confirmations: Annotated[list[str], Meta(description="What the files’ own arithmetic bears out.")]
    notes: list[str]
    warnings: list[str]


class Imported(Saved):
    file: FileContents


def _form(**parts: type) -> describing.Json:
    file = {"type": "string", "format": "binary", "description": "CSV, TSV, XLSX or ZIP. It may be repeated."}
    properties: describing.Json = {"file": file} | {
        name: describing.schema(taken(shape).type) | {"examples": [{}]} for name, shape in parts.items()
    }
    form = {
        "schema": {"type": "object", "properties": properties, "required": ["file"]},
        "encoding": {name: {"contentType": "application/json"} for name in parts},
    }
    return {"required": True, "content": {"multipart/form-data": form}}


@blueprint.operation("POST", f"{CAMPAIGN}/imports/preview", stores=False, requestBody=_form(answers=Answers))
def preview_import(campaign: store.Campaign) -> FileContents:
    """See what importing a file would do

    Nothing is stored, so a key that can only read will do.
    """
    own, files, answers = _examined(campaign)
    return _contents(campaign, own, service.preview_import(campaign, files, answers) if files else None)


@blueprint.operation("POST", f"{CAMPAIGN}/imports", requestBody=_form(answers=Answers))
def import_file(campaign: store.Campaign) -> Imported:
    """Import files, as one change

    Their figures replace the stored ones of the same ad and period, so sending them again changes nothing.
    A shop’s sales and a CRM’s leads are kept as daily sums, in a change of their own.
    """
    own, files, answers = _examined(campaign)
    with transaction():
        imported = service.store_import(campaign, caller().author, files, answers) if files else None
        change = record_business_data(campaign, caller().author, own) if own else None
    change = change or (imported.change if imported else None)
    return Imported(change, Saved.of(campaign, change).latest_plan, _contents(campaign, own, imported))


@blueprint.operation(
    "POST", "/campaigns/import", 201, requestBody=_form(answers=Answers, campaign=CampaignChoices)
)
def create_campaign_from_file() -> Campaign:
    """Create a campaign from a file"""
    choices = _part("campaign", CampaignChoices)
    new = service.NewCampaign(caller().team_id, choices.name, choices.time_zone, choices.settings)
    _, files, answers = _examined(None, new.settings.get("goal"))
    with settings_named_in_full():
        return recast(service.start_campaign(new, caller().author, files, answers), Campaign)


def _examined(
    campaign: store.Campaign | None, goal: Goal | None = None
) -> tuple[BusinessData | None, list[Reading], ImportAnswers]:
    answers = ImportAnswers(**_part("answers", Answers))
    files = service.files_sent(request.files.getlist("file"), request.form.get("file", ""))
    if not any(file.content for file in files):
        raise Refusal("Send a form (multipart/form-data) with the file in its part “file”.", "file")
    business, files = set_apart(campaign, files, answers)
    examined = service.examine_files(campaign, files, answers, goal=goal, progress=give_way)
    return business, examined, answers


def _contents(
    campaign: store.Campaign, own: BusinessData | None, outcome: service.Import | None
) -> FileContents:
    notes = [f"Holds {described(own, campaign)}.", *own.notes] if own else []
    if outcome is None:
        currency = campaign.settings.currency
        return FileContents(notes[0], None, currency, {}, (), [], 0, 0, 0, 0, 0, 0, [], [], notes[1:], [])
    return recast(
        outcome.merge,
        FileContents,
        summary=outcome.summary(),
        span=outcome.span,
        totals={metric: exact(total) for metric, total in outcome.totals.items()},
        columns=outcome.imported[0].columns,
        files=[recast(file, FileColumns) for file in outcome.files],
        new_accounts=len(outcome.merge.new_accounts),
        confirmations=outcome.remarks("confirmations"),
        notes=[*outcome.remarks("notes"), *outcome.merge.side_effects, *notes],
        warnings=outcome.warnings,
    )


def _part(name: str, shape: type[Part]) -> Part:
    """Some clients send a part that holds JSON as a file."""
    text = request.files[name].read() if name in request.files else request.form.get(name, "").encode()
    try:
        return read_json(text or b"{}", shape)
    except Refusal as refusal:
        raise Refusal(str(refusal), refusal.field or name) from None
