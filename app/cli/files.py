"""The FILE... argument and the reader's flags, for every command that takes files."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Any

import click

from app.ingest.answers import ImportAnswers, parse_period
from app.ingest.merging import in_currency, merge
from app.ingest.overlaps import Overlap
from app.readers import Answers, Meaning, Question, Reading, finish, limits, prepare
from app.readers.reading import DateOrder, DecimalMark, Repeats
from app.readers.vocabulary import key
from app.records.errors import Refusal
from app.records.results import Metric, Period, Results

_CHOICES_NAMED = 8


@dataclass(frozen=True, eq=False)
class Loaded:
    results: Results
    currency: str  # empty if no file says
    undated: bool  # no file says when its results are from, so they stand in period 1


@dataclass(frozen=True)
class Files:
    paths: Sequence[str]
    answers: ImportAnswers

    def read(self) -> Loaded:
        """What an import of the files, in their order, would store. Warnings go to standard error."""
        loaded: Loaded | None = None
        habits: dict[str, Answers] = {}
        for path in self.paths:
            name = "standard input" if path == "-" else click.format_filename(path)
            try:
                reading = self._read_one(path, habits)
                loaded, side_effects = self._add(loaded, reading)
            except Question as question:
                raise click.ClickException(f"{name}: {question}\n{_how_to_answer(question)}") from question
            except Refusal as refusal:
                raise click.ClickException(f"{name}: {refusal}") from refusal
            habits[reading.signature] = reading.habits
            for warning in (*reading.warnings, *side_effects):
                click.echo(f"Warning: {name}: {warning}", err=True)
        return loaded or Loaded(Results.empty(), "", undated=False)

    def _read_one(self, path: str, habits: dict[str, Answers]) -> Reading:
        with click.open_file(path, "rb") as file:
            draft = prepare(file.read(limits.MAX_BYTES + 1), path, self.answers, habits)
        headers = {key(column.header) for column in draft.columns}
        missing = [header for header in self.answers.columns if key(header) not in headers]
        if missing and len(self.paths) == 1:
            raise Refusal(f"The file has no column called “{missing[0]}”.")
        return finish(draft)

    def _add(self, loaded: Loaded | None, reading: Reading) -> tuple[Loaded, list[str]]:
        if loaded is None:
            return Loaded(reading.results, reading.currency, reading.undated), []
        if loaded.undated != reading.undated:
            which = "This file does" if reading.undated else "An earlier file does"
            raise Question(f"{which} not say which dates it covers.", "period")
        incoming = in_currency(reading, loaded.currency, self.answers.rates)
        merged = merge(loaded.results, incoming, self.answers.overlap)
        return Loaded(
            merged.results, loaded.currency or reading.currency, loaded.undated
        ), merged.side_effects


def _pairs(texts: Sequence[str], kind: click.ParamType) -> dict[str, Any]:
    pairs = [text.rpartition("=") for text in texts]
    if not all(name for name, _, _ in pairs):
        raise click.BadParameter("It needs a name, an equals sign and a value.")
    return {name.strip(): kind(value.strip()) for name, _, value in pairs}


def _columns(context: click.Context, option: click.Parameter, texts: Sequence[str]) -> dict[str, Meaning]:
    return _pairs(texts, click.Choice(Meaning, case_sensitive=False))


def _rates(context: click.Context, option: click.Parameter, texts: Sequence[str]) -> dict[str, float]:
    return {code.upper(): rate for code, rate in _pairs(texts, click.FLOAT).items()}


def _period(context: click.Context, option: click.Parameter, text: str | None) -> Period | None:
    return parse_period(*text.split("..", 1)) if text else None


def _choice(kind: Any) -> dict[str, Any]:
    """The settings of a flag whose value is a member of an enum, spelled as its value."""
    return {
        "type": click.Choice([each.value for each in kind]),
        "callback": lambda _, __, text: text and kind(text),
    }


# By the answer that each gives.
_FLAGS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "columns": (
        "--column",
        f"What a column means: {', '.join(Meaning)}.",
        {"metavar": "HEADER=MEANING", "multiple": True, "callback": _columns},
    ),
    "date_order": ("--date-order", "How to read 03/04/2026.", _choice(DateOrder)),
    "decimal_mark": ("--decimal-mark", "How to read 1.234.", _choice(DecimalMark)),
    "period": (
        "--period",
        "The dates of a file that has none.",
        {"metavar": "START[..END]", "callback": _period},
    ),
    "year": (
        "--year",
        "The year of the latest date, where dates have none.",
        {"type": int, "metavar": "YEAR"},
    ),
    "sheet": ("--sheet", "The sheet of a workbook.", {"metavar": "NAME"}),
    "values": ("--values", "What a sheet with a column per ad or day counts.", _choice(Metric)),
    "result_types": (
        "--result-type",
        "Which of Meta’s results are conversions, or “all”.",
        {"metavar": "TYPE", "multiple": True},
    ),
    "channel": ("--channel", "The channel of ads that have none in the file.", {"metavar": "NAME"}),
    "campaigns": ("--campaign", "Read only this platform campaign.", {"metavar": "NAME", "multiple": True}),
    "only_currency": ("--only-currency", "Read only the rows in this currency.", {"metavar": "CODE"}),
    "repeats": ("--repeats", "Whether identical rows are added up or count once.", _choice(Repeats)),
    "trust_rows": ("--trust-rows", "Accept rows that come to more than the file’s total.", {"is_flag": True}),
    "overlap": (
        "--overlap",
        "Whether a file replaces the earlier ranges that it overlaps.",
        _choice(Overlap),
    ),
    "rates": (
        "--rate",
        "What one unit of another currency is worth in the first file’s.",
        {"metavar": "CODE=RATE", "multiple": True, "callback": _rates},
    ),
}


def _how_to_answer(question: Question) -> str:
    flag, _, settings = _FLAGS[question.field]
    if not question.choices or settings.get("is_flag"):
        return f"Answer with {flag} {settings.get('metavar', '')}".rstrip() + "."
    answers = [f"{flag} {shlex.quote(choice)}" for choice in list(question.choices)[-_CHOICES_NAMED:]]
    return f"Answer with {' or '.join(answers)}."


def file_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command FILE... and the reader's flags, as the one argument `files`."""

    @wraps(command)
    def with_files(paths: Sequence[str], **options: Any) -> None:
        given = {name: options.pop(name) for name in _FLAGS}
        answers = ImportAnswers(**{name: value for name, value in given.items() if value})
        command(files=Files(paths, answers), **options)

    decorated: Callable[..., None] = with_files
    for name, (flag, help_text, settings) in reversed(_FLAGS.items()):
        decorated = click.option(flag, name, help=help_text, **settings)(decorated)
    path = click.Path(exists=True, dir_okay=False, allow_dash=True)
    return click.argument("paths", metavar="FILE...", nargs=-1, required=True, type=path)(decorated)
