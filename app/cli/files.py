"""The FILE... argument and the reader's flags, for every command that takes files."""

import shlex
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import wraps
from typing import Any

import click
import numpy as np
from click import Option

from app.exports.results import printed_results
from app.ingest.accounts import in_currency
from app.ingest.answers import ImportAnswers, parse_period
from app.ingest.files import File, batches_in, examine_each, settle_together, unpack
from app.ingest.merging import Batch, merge_batches
from app.ingest.overlaps import Identity, Overlap
from app.readers.business import Accept, read_business_files
from app.readers.cells import key
from app.readers.reading import (
    Answers,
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
from app.records.results import METRICS, Metric, Results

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
    business_paths: Sequence[str] = ()  # of a shop's sales, or a CRM's leads

    def read(self, needs: Collection[Metric] = (), *, to_plan: bool = False) -> Loaded:
        """What an import of the files, in their order, would store. Warnings go to standard error.

        `needs` are the metrics of the goal, where one has been chosen. With `to_plan`, a file without dates
        that seems to cover many days is asked for its period.
        """
        try:
            batches, undated = self._batches(needs, to_plan)
            merge = merge_batches(Results.empty(), batches, self.answers)
            results = self._with_business_data(merge.results, merge.currency)
        except Question as question:
            asked = (f"{each}\n{_how_to_answer(each)}" for each in (question, *question.others))
            raise click.ClickException("\n".join(asked)) from question
        except Refusal as refusal:
            raise click.ClickException(str(refusal)) from refusal
        for side_effect in merge.side_effects:
            click.echo(f"Warning: {side_effect}", err=True)
        return Loaded(results, merge.currency, undated)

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

    def _batches(self, needs: Collection[Metric], to_plan: bool) -> tuple[list[Batch], bool]:
        """The files' results, and whether they are undated. Each path counts by itself against the limits."""
        habits: dict[str, Habit] = {}
        by_path = [self._examine(path, habits, needs) for path in self.paths]
        files = [file for own in by_path for file in own]
        needs_period = to_plan and any(map(_covers_many_days, files))
        settle_together(files, self.answers, may_be_undated=not needs_period)
        for file in files:
            file.check(named=True)
        for file in files:
            named = [f"{file.name}: {each}" for each in file.warnings]
            for warning in [file.skipped] if file.skipped else named:
                click.echo(f"Warning: {warning}", err=True)
        batches = [batch for own in by_path for batch in batches_in(own, self.answers)]
        return batches, any(file.undated for file in files if not file.skipped)

    def _examine(self, path: str, habits: dict[str, Habit], needs: Collection[Metric]) -> list[Reading]:
        files = _opened(path)
        for file in files if self.paths[1:] else ():  # its counts would replace another file's conversions
            if read_business_files([file.content], self.answers)[0]:
                raise Refusal(
                    f"{file.name}: It holds a shop’s orders or a CRM’s leads, not the ads’ results. "
                    "Give it to “apportion plan” with --sales or --crm."
                )
        examined = examine_each(files, self.answers, habits, needs)
        headers = {key(column.header) for file in examined for column in file.columns}
        missing = [header for header in self.answers.columns if key(header) not in (*headers, *METRICS)]
        if missing and len(self.paths) == 1 and examined[-1].columns:
            raise Refusal(f"{examined[0].name}: The file has no column called “{missing[0]}”.")
        return examined


def _opened(path: str) -> list[File]:
    with click.open_file(path, "rb") as stream:
        name = "standard input" if path == "-" else click.format_filename(path)
        return unpack([File.read(stream, name)])


def _covers_many_days(file: Reading) -> bool:
    """Whether a file's spend is far more than its daily budgets allow in one day."""
    results = file.results
    budgets = sum(each.amount or 0 for each in results.holders if each.kind is not BudgetKind.LIFETIME)
    return 0 < _MOST_USE * float(budgets) < float(np.nansum(results.column(Metric.SPEND)))


class Word(click.Choice):
    """A member of an enum, by its value, in any case and with hyphens or underscores."""

    def __init__(self, kind: type[StrEnum]) -> None:
        super().__init__(list(kind))

    def normalize_choice(self, choice: object, ctx: click.Context | None) -> str:
        return str(choice).lower().replace("-", "_")


# Each is named after the field of `ImportAnswers` that it answers.
_FLAGS = [
    Option(
        ["--column", "columns"],
        metavar="HEADER=MEANING",
        multiple=True,
        help=f"What a column means: {', '.join(Meaning)}.",
    ),
    Option(["--date-order"], type=Word(DateOrder), help="How to read 03/04/2026."),
    Option(["--date-span"], type=Word(DateSpan), help="What a row’s single date stands for."),
    Option(["--decimal-mark"], type=Word(DecimalMark), help="How to read 1.234."),
    Option(["--period"], metavar="START[..END]", help="The dates of a file that has none."),
    Option(["--year"], type=int, metavar="YEAR", help="The year of the latest date, where dates have none."),
    Option(["--sheet"], metavar="NAME", help="The sheet of a workbook."),
    Option(["--values"], type=Word(Metric), help="What a sheet with a column per ad or day counts."),
    Option(
        ["--result-type", "result_types"],
        metavar="TYPE",
        multiple=True,
        help="Which of Meta’s results are conversions, or “all”.",
    ),
    Option(["--channel"], metavar="NAME", help="The channel of ads that have none in the file."),
    Option(
        ["--campaign", "campaigns"], metavar="NAME", multiple=True, help="Read only this platform campaign."
    ),
    Option(["--only-currency"], metavar="CODE", help="Read only the rows in this currency."),
    Option(["--repeats"], type=Word(Repeats), help="Whether identical rows are added up or count once."),
    Option(["--trust-rows"], is_flag=True, help="Accept rows that fail a check, such as against the total."),
    Option(["--without"], type=Word(Metric), multiple=True, help="A goal’s metric that a file may lack."),
    Option(["--money-unit"], type=Word(MoneyUnit), help="What a file’s amounts are counted in."),
    Option(["--identity"], type=Word(Identity), help="Whether ads that seem renamed are the earlier ones."),
    Option(["--overlap"], type=Word(Overlap), help="Whether a file replaces the ranges that it overlaps."),
    Option(["--newer"], metavar="FILE", multiple=True, help="The later of two downloads in a ZIP file."),
    Option(
        ["--rate", "rates"],
        metavar="CODE=RATE",
        multiple=True,
        help="What one unit of another currency is worth in the first file’s.",
    ),
]


def _how_to_answer(question: Question) -> str:
    option = next(each for each in _FLAGS if each.name == question.field)
    flag = option.opts[0]
    if not question.choices or option.is_flag:
        return f"Answer with {flag} {option.metavar or ''}".rstrip() + "."
    choices = list(question.choices.items())
    lines = [
        f"  {flag} {shlex.quote(choice)}" + f"  ({label})" * (choice not in label)
        for choice, label in choices
    ]
    more = [f"  and {len(lines) - _CHOICES_NAMED} more"] * (len(lines) > _CHOICES_NAMED)
    return "\n".join(["Answer with one of:", *lines[:_CHOICES_NAMED], *more])


def _take_answers(options: dict[str, Any]) -> ImportAnswers:
    given = {str(each.name): value for each in _FLAGS if (value := options.pop(str(each.name)))}
    given["columns"] = _pairs("--column", given.get("columns", ()), Word(Meaning))
    rates = _pairs("--rate", given.get("rates", ()), click.FLOAT)
    given["rates"] = {code.upper(): rate for code, rate in rates.items()}
    if "period" in given:
        given["period"] = parse_period(*given["period"].split("..", 1))
    return ImportAnswers(**given)


def _pairs(flag: str, texts: Sequence[str], kind: click.ParamType) -> dict[str, Any]:
    pairs = [text.rpartition("=") for text in texts]
    if not all(name for name, _, _ in pairs):
        raise click.UsageError(f"{flag} needs a name, an equals sign and a value.")
    return {name.strip(): kind(value.strip(), Option([flag])) for name, _, value in pairs}


def _own_answers(flags: str) -> Answers:
    parser = click.Command("--for", params=[*_FLAGS], add_help_option=False)
    return _take_answers(parser.make_context("--for", shlex.split(flags)).params)


def file_command(callback: Callable[..., None]) -> click.Command:
    """A command that takes FILE... and the reader's flags, as the one argument `files`."""

    @wraps(callback)
    def with_files(paths: Sequence[str], own: Sequence[tuple[str, Answers]], **options: Any) -> None:
        callback(files=Files(paths, replace(_take_answers(options), files=dict(own))), **options)

    own = Option(
        ["--for", "own"],
        type=(str, _own_answers),
        multiple=True,
        metavar="FILE FLAGS",
        help="Answers for one file only, as in: --for a.csv '--period 2026-03-01'.",
    )
    path = click.Path(exists=True, dir_okay=False, allow_dash=True)
    command = click.command()(with_files)
    command.params += [
        click.Argument(["paths"], metavar="FILE...", nargs=-1, required=True, type=path),
        *_FLAGS,
        own,
    ]
    return command


@file_command
def read(files: Files) -> None:
    """Print what an import of these files, in this order, would store, as CSV."""
    loaded = files.read()
    for piece in printed_results(loaded.results, loaded.currency, undated=loaded.undated):
        click.echo(piece.encode(), nl=False)
