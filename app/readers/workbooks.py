"""Reads the sheets of an XLSX workbook.

openpyxl finds the sheets and knows which styles are dates. The cells are walked here, several
times as fast as it does, and with a bound on what is held at once. python-calamine is faster
still, but reads an error such as #REF! as an empty cell, and allocates a sheet's whole extent.
"""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, time
from functools import cached_property
from itertools import islice
from xml.etree.ElementTree import Element, TreeBuilder, XMLParser

from defusedxml.ElementTree import iterparse
from openpyxl.reader.excel import ExcelReader
from openpyxl.styles.stylesheet import apply_stylesheet
from openpyxl.utils import column_index_from_string
from openpyxl.utils.datetime import from_excel
from openpyxl.utils.escape import unescape
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS

from app.readers import reading
from app.readers.cells import Cell, Progress, Row, Sheet
from app.records.errors import Refusal

_EXACT_BELOW = 1e15  # a spreadsheet keeps 15 digits
_CHUNK_BYTES = 6_000  # so that elements are dropped before the garbage collector visits them
_MOST_BYTES_HELD = 4 * reading.MEGABYTE  # of one row, or of a part that openpyxl loads whole
_DECLARED_ROWS = re.compile(rb'dimension ref="\w+:[A-Z]+(\d+)"').search
_VALUE, _FORMULA, _TEXT, _RUN, _INLINE, _SHEET_DATA = (
    f"{{{SHEET_MAIN_NS}}}{tag}" for tag in ("v", "f", "t", "r", "is", "sheetData")
)

# openpyxl warns of styles and extensions that it does not keep. Only values are read here.
warnings.filterwarnings("ignore", module="openpyxl")


def open_workbook(raw: bytes, most: reading.Limits, progress: Progress) -> list[Sheet]:
    with _refusing_damage():
        return _Workbook(raw, reading.UNPACKING * most.bytes, progress).sheets()


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except Refusal:
        raise
    except Exception as error:  # openpyxl passes on whatever its parsers raise
        raise Refusal("The workbook is damaged. Download it again, or save it as CSV.") from error


class _Workbook:
    def __init__(self, raw: bytes, most_bytes: int, progress: Progress) -> None:
        self.progress, self.strings = progress, list[str]()
        self.reader = ExcelReader(io.BytesIO(raw), read_only=True, keep_links=False)
        self.archive = self.reader.archive
        if sum(part.file_size for part in self.archive.infolist()) > most_bytes:
            raise reading.too_large(f"{most_bytes / reading.MEGABYTE:g} MB when unpacked")
        self.archive.read = self._read_whole
        self.reader.read_manifest()
        self.reader.read_workbook()
        apply_stylesheet(self.archive, self.reader.wb)
        self.date_styles = {str(style) for style in self.reader.wb._date_formats}

    def _read_whole(self, name: str) -> bytes:
        """Stands in for the archive's own, through which openpyxl loads a part."""
        if self.archive.getinfo(name).file_size > _MOST_BYTES_HELD:
            raise Refusal("The workbook has too many styles or names to be read. Save it as CSV.")
        with self.archive.open(name) as part:
            return bytes(part.read(_MOST_BYTES_HELD))

    def sheets(self) -> list[Sheet]:
        found = [
            Sheet(sheet.name, self._rows(link.target), is_text=False)
            for sheet, link in self.reader.parser.find_sheets()
            if sheet.state == "visible" and link.Type.endswith("/worksheet")
        ]
        if len(found) > reading.MAX_SHEETS:
            raise reading.too_large(f"{reading.MAX_SHEETS} sheets")
        return found

    def _children(self, part: str, parent: str) -> Iterator[Element]:
        """The elements under the one that `parent` finds, each dropped once it has been used."""
        with self.archive.open(part) as xml:
            next(iterparse(xml, ["start"], forbid_dtd=True))  # refuses entities, which must come first
            xml.seek(0)
            builder = TreeBuilder()
            document, parser, held = builder.start("document", {}), XMLParser(target=builder), 0
            while chunk := xml.read(_CHUNK_BYTES):
                parser.feed(chunk)
                held += len(chunk)
                if parent.endswith(_SHEET_DATA):
                    self.progress(xml.tell() / self.archive.getinfo(part).file_size)
                if (element := document.find(parent)) is not None and len(element) > 1:
                    yield from element[:-1]  # the last may be unfinished
                    del element[:-1]
                    held = 0
                if held > _MOST_BYTES_HELD:
                    raise reading.too_large(f"{_MOST_BYTES_HELD // reading.MEGABYTE} MB in one row")
            parser.close()
            yield from document.iterfind(f"{parent}/*")

    @cached_property
    def unread_strings(self) -> Iterator[str]:
        return map(_text, self._children(self.reader.package.find(SHARED_STRINGS).PartName[1:], "*"))

    def _string(self, index: int) -> str:
        """Reads no further than it must, so that a look at a sheet's header costs little."""
        if index >= len(self.strings):
            if index >= reading.MAX_DISTINCT:
                raise reading.too_large(f"{reading.MAX_DISTINCT:,} different cells")
            self.strings += islice(self.unread_strings, index + 1 - len(self.strings))
        return self.strings[index]

    def _rows(self, part: str) -> Iterator[Row]:
        number = 0
        with _refusing_damage():
            # A declared size can spare the reading, but no more: Amazon says that each sheet has one cell.
            with self.archive.open(part) as xml:
                declared = _DECLARED_ROWS(xml.read(_CHUNK_BYTES))
            _check_row(int(declared[1]) if declared else 0)
            for row in self._children(part, f"*/{_SHEET_DATA}"):
                number = max(int(row.get("r", 0)), number + 1)
                _check_row(number)
                if cells := self._cells(row):
                    yield number, cells

    def _cells(self, row: Element) -> list[Cell]:
        cells: list[Cell] = []
        column = 0
        for cell in row:
            place = cell.get("r")
            column = column_index_from_string(place.rstrip("0123456789")) if place else column + 1
            if len(cell) and (value := self._value(cell)) != "":
                if column != len(cells) + 1:
                    cells += _gap(len(cells), column)
                cells.append(value)
        return cells

    def _value(self, cell: Element) -> Cell:
        kind, text = cell.get("t", "n"), cell.findtext(_VALUE)
        if kind == "inlineStr":
            return "".join(map(_text, cell.findall(_INLINE)))
        if not text:  # a script may write a formula without working it out, and that is no empty cell
            return "" if kind == "str" or cell.find(_FORMULA) is None else f"={cell.findtext(_FORMULA)}"
        if kind == "s":
            return self._string(int(text))
        if kind != "n":
            return ("FALSE", "TRUE")[int(text)] if kind == "b" else text
        if cell.get("s") in self.date_styles:
            return self._date(text)
        if text.isdecimal():  # which keeps every digit of an ID
            return text
        number = float(text)
        return str(int(number)) if number.is_integer() and abs(number) < _EXACT_BELOW else number

    def _date(self, serial: str) -> str:
        try:
            moment = from_excel(float(serial), self.reader.wb.epoch)
        except OverflowError:
            return serial
        return str(moment.date() if isinstance(moment, datetime) and moment.time() == time.min else moment)


def _check_row(number: int) -> None:
    if number > reading.MAX_ROWS:
        raise Refusal(
            f"A sheet of the workbook reaches past {reading.MAX_ROWS:,} rows. Export fewer days or, "
            "if most of those rows are empty, save it as CSV."
        )


def _gap(filled: int, column: int) -> list[Cell]:
    if column > reading.MAX_COLUMNS:
        raise reading.too_large(f"{reading.MAX_COLUMNS:,} columns")
    if column <= filled:
        raise ValueError("cells out of order")
    return [""] * (column - filled - 1)


def _text(string: Element) -> str:
    """A string's text, joined from its runs in several fonts, without the reading that Japanese adds."""
    return unescape("".join(part.findtext(_TEXT, "") for part in (string, *string.findall(_RUN))))
