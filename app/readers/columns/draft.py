"""A file whose columns have their meanings, but whose cells have not been read yet."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from app.readers.cells import Cells, is_blank, tidy
from app.readers.columns.implied import with_implied_columns
from app.readers.columns.meanings import Roles, assign_meanings
from app.readers.columns.timestamps import with_unix_dates
from app.readers.dates import Stamp
from app.readers.reading import LEVELS, Answers, Column, Meaning
from app.readers.results.totals import is_plain_total
from app.readers.table.layout import find_table
from app.readers.table.table import Table
from app.readers.table.titles import stated_range
from app.readers.vocabulary import key, platform_of
from app.records.arrays import Flags
from app.records.results import METRICS, Metric

# The columns of `apportion read` and of the results export.
OUR_HEADERS = ("start", "end", "channel", "campaign", "group", "ad_id", "ad", *METRICS)
_OUR_MEANINGS = {"start": Meaning.DATE} | {meaning.value: meaning for meaning in Meaning}
_EXAMPLES = 3
_NO_DIGITS = str.maketrans("", "", "0123456789")


@dataclass(frozen=True, eq=False)
class Draft:
    table: Table
    roles: Roles
    answers: Answers  # with those remembered for this layout
    signature: str
    platform: str  # empty for a home-made sheet
    is_ours: bool  # written by this app, so that no rule for untidy files applies
    stated: tuple[Stamp, ...]  # the days that the title or the file's name gives

    def column(self, meaning: Meaning) -> Cells | None:
        return self.table.columns[self.roles[meaning]] if meaning in self.roles else None

    def take(self, rows: Flags) -> "Draft":
        return replace(self, table=self.table.take(rows))

    @property
    def figure_columns(self) -> dict[Metric, Cells]:
        return {metric: cells for metric in METRICS if (cells := self.column(Meaning(metric)))}

    @property
    def text_columns(self) -> list[Cells]:
        """A responsive ad's headlines, then the rest of its text."""
        headlines = self.table.of_kind("headline")
        texts = headlines + self.table.of_kind("ad_text") if headlines else []
        return [cells for cells in texts if self.answers.columns.get(cells.header) is not Meaning.IGNORE]

    @property
    def name_columns(self) -> list[Cells]:
        """The columns that name the finest level in the file."""
        levels = [[cells for meaning in level if (cells := self.column(meaning))] for level in LEVELS]
        levels[0] += self.text_columns
        return next(filter(None, levels), list(filter(None, [self.column(Meaning.CHANNEL)])))

    @property
    def columns(self) -> tuple[Column, ...]:
        meanings = {header: meaning for meaning, header in self.roles.items()}
        return tuple(
            Column(header, meanings.get(header, Meaning.IGNORE), _examples(cells))
            for header, cells in self.table.samples.items()
        )

    @property
    def campaigns(self) -> list[str]:
        """The platform campaigns in the file, to which it can be narrowed."""
        cells = self.column(Meaning.CAMPAIGN)
        names = (
            {text for text in cells.texts if not (is_blank(text) or is_plain_total(text))} if cells else set()
        )
        return sorted(names, key=str.casefold)


def _examples(cells: Sequence[object]) -> tuple[str, ...]:
    texts = (tidy(str(cell)) for cell in dict.fromkeys(cells))
    return tuple(islice((text for text in texts if not is_blank(text)), _EXAMPLES))


def prepare(raw: bytes, filename: str, answers: Answers, habits: Mapping[str, Answers]) -> Draft:
    """Opens a file and gives its columns their meanings. `habits` are earlier answers, by signature."""
    found = find_table(raw, answers.sheet)
    names = found.header.names
    signature = _signature(names)
    answers = answers.over(habits.get(signature, Answers()))
    table = with_unix_dates(found.load(answers))
    stated = stated_range(table.titles, filename)
    is_ours = set(OUR_HEADERS) <= set(names)
    platform = "" if table.sources else platform_of(names)
    if is_ours:
        answers = answers.over(Answers(columns=_our_columns(table)))
    roles = assign_meanings(table, platform, stated, answers.columns)
    if not is_ours:
        table, roles = with_implied_columns(table, roles)
    return Draft(table, roles, answers, signature, platform, is_ours, () if is_ours else stated)


def _our_columns(table: Table) -> dict[str, Meaning]:
    """An undated file comes out with its dates empty."""
    meanings = {header: _OUR_MEANINGS[header] for header in table.columns if header in _OUR_MEANINGS}
    undated = table.columns["start"].blank.all()
    return meanings | dict.fromkeys(("start", "end") if undated else (), Meaning.IGNORE)


def _signature(names: Sequence[str]) -> str:
    """Digits are left out, as a sheet with a column per day has new ones each time."""
    keys = sorted({key(name).translate(_NO_DIGITS) for name in names})
    return hashlib.sha256("\n".join(keys).encode()).hexdigest()[:32]
