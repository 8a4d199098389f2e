"""The FILE... argument and the reader's flags, for every command that takes files."""

import shlex
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import wraps
from itertools import islice
from typing import Any

import click
import numpy as np

from app.exports.results import results_text
from app.ingest.accounts import in_currency
from app.ingest.answers import ImportAnswers, parse_period
from app.ingest.files import (
    Examined,
    File,
    asking_for_periods,
    batches_of,
    check_named,
    examine,
    oldest_first,
    readings_of,
    skipping_empty,
    unpack,
    with_own_answers,
)
from app.ingest.merging import merge_batches
from app.ingest.overlaps import Identity, Overlap
from app.readers.business import Accept, read_business_files
from app.readers.cells import key
from app.readers.reading import (
    MAX_BYTES,
    DateOrder,
    DateSpan,
    DecimalMark,
    Habit,
    Meaning,
    MoneyUnit,
    Reading,
    Repeats,
)
from app.records.ads import BudgetKind
from app.records.errors import Question, Refusal
from app.records.results import METRICS, Metric, Period, Results

_CHOICES_NAMED = 50
_MOST_USE = 3  # times its daily budgets, which is more than a file can spend in one day


@dataclass(frozen=True, eq=False)
class Loaded:
    results: Results
    currency: str  # empty if no file says
    undated: bool  # no file says when its results are from, so they stand in period 1


@dataclass(frozen=True)
class Files:
    paths: Sequence[str]
    answers: ImportAnswers
    own_answers: Mapping[str, ImportAnswers]  # for one file, by its name
    business_paths: Sequence[str] = ()  # of a shop's sales, or a CRM's leads

    def read(self, needs: Collection[Metric] = (), *, to_plan: bool = False) -> Loaded:
        """What an import of the files, in their order, would store. Warnings go to standard error.

        `needs` are the metrics of the goal, where one has been chosen. `to_plan`, it must be known
        how many days the results cover.
        """
        try:
            readings = self._readings(needs, to_plan)
            merge = merge_batches(Results.empty(), batches_of(readings), self.answers)
            results = self._with_business_data(merge.results, merge.currency)
        except Question as question:
            asked = (f"{each}\n{_how_to_answer(each)}" for each in (question, *question.others))
            raise click.ClickException("\n".join(asked)) from question
        except Refusal as refusal:
            raise click.ClickException(str(refusal)) from refusal
        for side_effect in merge.side_effects:
            click.echo(f"Warning: {side_effect}", err=True)
        return Loaded(results, merge.currency, readings[0].undated)

    def _with_business_data(self, results: Results, currency: str) -> Results:
        if not self.business_paths:
            return results
        files = [file.content for path in self.business_paths for file in _opened(path)]
        data, _ = read_business_files(files, self.answers, Accept.ANY)
        assert data
        data = in_currency(data, currency or data.currency, self.answers.rates)
        for note in data.notes:
            click.echo(f"Note: {note}", err=True)
        return replace(results, sales=data.sales, tallies=data.tallies)

    def _readings(self, needs: Collection[Metric], to_plan: bool) -> list[Reading]:
        """One path at a time, so that only a ZIP file's own files count together against the limits."""
        habits: dict[str, Habit] = {}
        by_path = [self._examine(path, habits, needs) for path in self.paths]
        files = skipping_empty([file for files in by_path for file in files])
        check_named(self.own_answers, files)
        read = [file for file in files if not file.skipped]
        if not all(file.undated for file in read) or (to_plan and any(map(_covers_many_days, read))):
            files = asking_for_periods(files)
        readings_of(files, named=True)
        for file in files:
            for warning in file.reading.warnings if file.reading else ():
                click.echo(f"Warning: {file.name}: {warning}", err=True)
            if file.skipped:
                click.echo(f"Warning: {file.skipped}", err=True)
        in_turn = iter(files)
        return [
            each
            for own in by_path
            for each in oldest_first(list(islice(in_turn, len(own))), self.answers.newer)
        ]

    def _examine(self, path: str, habits: dict[str, Habit], needs: Collection[Metric]) -> list[Examined]:
        files = with_own_answers(_opened(path), self.own_answers)
        examined = examine(files, self.answers, habits, needs)
        if len(self.paths) == 1 and examined[-1].columns:
            self._check_columns(examined)
        return examined

    def _check_columns(self, files: Sequence[Examined]) -> None:
        headers = {key(column.header) for file in files for column in file.columns}
        if missing := [header for header in self.answers.columns if key(header) not in (*headers, *METRICS)]:
            raise Refusal(f"{files[0].name}: The file has no column called “{missing[0]}”.")


def _opened(path: str) -> list[File]:
    with click.open_file(path, "rb") as stream:
        name = "standard input" if path == "-" else click.format_filename(path)
        return unpack([File(stream.read(MAX_BYTES + 1), name)])


def _covers_many_days(file: Examined) -> bool:
    """Whether a file's spend is far more than its daily budgets allow in one day."""
    if file.reading is None:
        return False
    results = file.reading.results
    budgets = sum(each.amount or 0 for each in results.holders if each.kind is not BudgetKind.LIFETIME)
    return 0 < _MOST_USE * float(budgets) < float(np.nansum(results.column(Metric.SPEND)))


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
    "date_span": ("--date-span", "What a row’s single date stands for.", _choice(DateSpan)),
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
    "trust_rows": (
        "--trust-rows",
        "Accept rows that fail a check, such as against the file’s total.",
        {"is_flag": True},
    ),
    "without": (
        "--without",
        "Go on although a file lacks this metric of the goal.",
        {"type": click.Choice(Metric, case_sensitive=False), "multiple": True},
    ),
    "money_unit": ("--money-unit", "What a file’s amounts are counted in.", _choice(MoneyUnit)),
    "identity": (
        "--identity",
        "Whether ads that may have been renamed or moved are the earlier ones.",
        _choice(Identity),
    ),
    "overlap": (
        "--overlap",
        "Whether a file replaces the earlier ranges that it overlaps.",
        _choice(Overlap),
    ),
    "newer": (
        "--newer",
        "The later download, of two in a ZIP file that end on the same day.",
        {"metavar": "FILE", "multiple": True},
    ),
    "rates": (
        "--rate",
        "What one unit of another currency is worth in the first file’s.",
        {"metavar": "CODE=RATE", "multiple": True, "callback": _rates},
    ),
}


def _how_to_answer(question: Question) -> str:
    flag, _, settings = _FLAGS[str(question.field)]
    if not question.choices or settings.get("is_flag"):
        return f"Answer with {flag} {settings.get('metavar', '')}".rstrip() + "."
    choices = list(question.choices.items())
    lines = [
        f"  {flag} {shlex.quote(choice)}" + f"  ({label})" * (choice not in label)
        for choice, label in choices
    ]
    more = [f"  and {len(lines) - _CHOICES_NAMED} more"] * (len(lines) > _CHOICES_NAMED)
    return "\n".join(["Answer with one of:", *lines[:_CHOICES_NAMED], *more])


def _with_flags(command: Callable[..., Any]) -> Callable[..., Any]:
    for name, (flag, help_text, settings) in reversed(_FLAGS.items()):
        command = click.option(flag, name, help=help_text, **settings)(command)
    return command


def _take_answers(options: dict[str, Any]) -> ImportAnswers:
    return ImportAnswers(**{name: value for name in _FLAGS if (value := options.pop(name))})


def _own_answers(
    context: click.Context, option: click.Parameter, pairs: Sequence[tuple[str, str]]
) -> dict[str, ImportAnswers]:
    parser = click.command(add_help_option=False)(_with_flags(lambda: None))
    try:
        parsed = {name: parser.make_context("--for", shlex.split(flags)).params for name, flags in pairs}
    except ValueError as error:
        raise click.BadParameter(str(error)) from error
    return {name: _take_answers(options) for name, options in parsed.items()}


def file_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command FILE... and the reader's flags, as the one argument `files`."""

    @wraps(command)
    def with_files(paths: Sequence[str], own: dict[str, ImportAnswers], **options: Any) -> None:
        command(files=Files(paths, _take_answers(options), own), **options)

    own_option = click.option(
        "--for",
        "own",
        type=(str, str),
        multiple=True,
        callback=_own_answers,
        metavar="FILE FLAGS",
        help="Answers for one file only, as in: --for a.csv '--period 2026-03-01'.",
    )
    path = click.Path(exists=True, dir_okay=False, allow_dash=True)
    paths = click.argument("paths", metavar="FILE...", nargs=-1, required=True, type=path)
    return paths(_with_flags(own_option(with_files)))


@click.command()
@file_options
def read(files: Files) -> None:
    """Print what an import of these files, in this order, would store, as CSV."""
    loaded = files.read()
    click.echo(results_text(loaded.results, loaded.currency, undated=loaded.undated).encode(), nl=False)
