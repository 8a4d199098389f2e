"""Importing a platform's export: its preview, and then the same request for good."""

from decimal import Decimal
from typing import Annotated, Any, Self, TypeVar

from flask import request
from msgspec import UNSET, Meta, Struct, UnsetType, field

from app.api import describing
from app.api.access import caller
from app.api.ads import Text
from app.api.campaigns import Campaign, TimeZone, settings_named_in_full
from app.api.operations import CAMPAIGN, Blueprint
from app.api.results import End, Saved, exact
from app.api.settings import SettingsChanges
from app.api.wire import Input, Moment, Span, read_json
from app.campaigns import imports
from app.campaigns.campaigns import creating, starting_settings
from app.campaigns.uploads import suggested_name
from app.ingest.answers import ImportAnswers, parse_period
from app.ingest.overlaps import Overlap
from app.planner.suggestions import suggest_settings
from app.readers import Column, Meaning
from app.readers.cells import tidy
from app.readers.dates import YEARS
from app.readers.reading import DateOrder, DecimalMark, Repeats
from app.records.errors import Refusal
from app.records.results import Metric
from app.records.settings import Settings
from app.store import campaigns as store

Part = TypeVar("Part", bound=Input)

blueprint = Blueprint("imports", "Any platform’s export, as it is. Undo an import under its change’s number.")


class StatedPeriod(Input):
    start: Moment
    end: End = ""


class Answers(Input):
    """What a file leaves open. An error’s `field` names the answer that is needed, with its `choices`."""

    columns: dict[str, Meaning] | UnsetType = UNSET
    date_order: DateOrder | UnsetType = UNSET
    decimal_mark: DecimalMark | UnsetType = UNSET
    period: StatedPeriod | UnsetType = UNSET
    year: Annotated[int, Meta(ge=YEARS[0], le=YEARS[-1])] | UnsetType = UNSET
    sheet: str | UnsetType = UNSET
    values: Metric | UnsetType = UNSET
    result_types: tuple[str, ...] | UnsetType = UNSET
    channel: Text | UnsetType = UNSET
    campaigns: tuple[str, ...] | UnsetType = UNSET
    only_currency: str | UnsetType = UNSET
    repeats: Repeats | UnsetType = UNSET
    trust_rows: bool | UnsetType = UNSET
    overlap: Overlap | UnsetType = UNSET
    rates: dict[str, float] | UnsetType = UNSET
    afresh: Annotated[bool, Meta(description="Leave aside what the campaign remembers of this layout.")] = (
        False
    )

    def as_answers(self) -> ImportAnswers:
        given = {name: value for name, value in self.given().items() if name != "afresh"}
        if self.period:
            given["period"] = parse_period(self.period.start, self.period.end)
        return ImportAnswers(**given)


class CampaignChoices(Input):
    """What is left out is suggested by the file."""

    name: str = ""
    time_zone: TimeZone = "UTC"
    settings: SettingsChanges = field(default_factory=SettingsChanges)


class FileContents(Struct):
    """What a file holds, and how many results it adds, updates, leaves as they were and removes."""

    summary: str
    span: Span | None
    currency: str
    totals: dict[Metric, Decimal | None]
    columns: tuple[Column, ...]
    added: int
    updated: int
    unchanged: int
    removed: int
    new_ads: int
    notes: tuple[str, ...]
    warnings: tuple[str, ...]

    @classmethod
    def of(cls, outcome: imports.Outcome) -> Self:
        merge = outcome.merge
        return cls(
            outcome.summary(),
            Span.of(outcome.span) if outcome.span else None,
            outcome.currency,
            {metric: exact(outcome.total(metric)) for metric in outcome.results.metrics},
            outcome.reading.columns,
            *(merge.added, merge.updated, merge.unchanged, merge.removed, merge.new_ads),
            notes=(*outcome.reading.notes, *merge.side_effects),
            warnings=outcome.warnings,
        )


class Imported(Saved):
    file: FileContents


def _form(**parts: type[Input]) -> describing.Json:
    file = {"type": "string", "format": "binary", "description": "CSV, TSV or XLSX."}
    properties: describing.Json = {"file": file} | {
        name: describing.schema(shape) | {"examples": [{}]} for name, shape in parts.items()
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
    return FileContents.of(_outcome(campaign, _file()))


@blueprint.operation("POST", f"{CAMPAIGN}/imports", requestBody=_form(answers=Answers))
def import_file(campaign: store.Campaign) -> Imported:
    """Import a file

    Its figures replace the stored ones of the same ad and period, so sending it again changes nothing.
    """
    outcome = imports.import_file(campaign, caller().author, _file())
    return Imported(outcome.change, Saved.of(campaign, outcome.change).latest_plan, FileContents.of(outcome))


@blueprint.operation(
    "POST", "/campaigns/import", 201, requestBody=_form(answers=Answers, campaign=CampaignChoices)
)
def create_campaign_from_file() -> Campaign:
    """Create a campaign from a file"""
    file, choices = _file(), _part("campaign", CampaignChoices)
    outcome = _outcome(None, file)
    name = choices.name or suggested_name(outcome.results, file.name)
    with settings_named_in_full():
        settings = _settings_for(outcome, choices.settings.given())
        with creating(caller().team_id, caller().author, name, settings, choices.time_zone) as edit:
            imports.store_reading(edit, outcome.reading, file)
    return Campaign.of(edit.campaign)


def _settings_for(outcome: imports.Outcome, chosen: dict[str, Any]) -> Settings:
    suggested = suggest_settings(outcome.results, outcome.currency or Settings.currency)
    if "budget" not in chosen and chosen.get("goal", suggested.goal).cost is not suggested.goal.cost:
        raise Refusal("That goal needs a budget.", "budget")
    defaults = {name: getattr(suggested, name) for name in ("goal", "budget", "currency", "cadence")}
    return starting_settings(**defaults | chosen)


def _outcome(campaign: store.Campaign | None, file: imports.File) -> imports.Outcome:
    preview = imports.preview_file(campaign, file)
    if preview.problem:
        raise preview.problem
    assert preview.outcome
    return preview.outcome


def _file() -> imports.File:
    upload = request.files.get("file")
    content = upload.read() if upload is not None else request.form.get("file", "").encode()
    if not content:
        raise Refusal("Send a form (multipart/form-data) with the file in its part “file”.", "file")
    answers = _part("answers", Answers)
    name = tidy(upload.filename or "") if upload else ""
    return imports.File(content, name, answers.as_answers(), answers.afresh)


def _part(name: str, shape: type[Part]) -> Part:
    """Some clients send a part that holds JSON as a file."""
    text = request.files[name].read() if name in request.files else request.form.get(name, "").encode()
    try:
        return read_json(text or b"{}", shape)
    except Refusal as refusal:
        raise Refusal(str(refusal), refusal.field or name) from None
