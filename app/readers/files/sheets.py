"""Turns a file's bytes into sheets of rows."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator

import chardet

from app.readers import limits
from app.readers.cells import Sheet
from app.readers.files.separators import SAMPLE_CHARACTERS, split_lines
from app.readers.limits import Limits
from app.records.errors import Refusal

# A table is nearly all digits, and among all encodings chardet takes its lone ä or £ for Thai or Chinese.
_LATIN_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_OTHER_SCRIPT = re.compile(rb"[\x80-\xff]{4}").search
_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old Excel workbook (.xls), or one with a password",
    b"%PDF": "a PDF",
    b"\x1f\x8b": "compressed with gzip",
    b"<": "a web page or XML",
    b"{": "JSON",
    b"[{": "JSON",
}


def open_sheets(raw: bytes, most: Limits) -> list[Sheet]:
    if len(raw) > most.bytes:
        raise limits.too_large(f"{most.bytes / limits.MEGABYTE:g} MB")
    if raw.startswith(b"PK\x03\x04"):
        return _unzipped(raw, most)
    return [_text_sheet(raw, most)]


def _unzipped(raw: bytes, most: Limits) -> list[Sheet]:
    """A workbook, or the one report that Microsoft sends in a ZIP file."""
    try:
        archive = zipfile.ZipFile(io.BytesIO(raw))
        members = [member for member in archive.infolist() if not member.filename.startswith("__MACOSX")]
        if any(member.filename == "[Content_Types].xml" for member in members):
            from app.readers.files.workbooks import open_workbook

            return open_workbook(raw, most)
        if len(members) != 1:
            raise _not_a_table("an archive of several files, or an OpenDocument or Numbers sheet")
        if members[0].file_size > most.bytes:
            raise limits.too_large(f"{most.bytes / limits.MEGABYTE:g} MB when unpacked")
        with archive.open(members[0]) as member:
            return [_text_sheet(member.read(most.bytes), most)]
    except Refusal:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise Refusal("The file is damaged, and cannot be unpacked. Download it again.") from error


def _not_a_table(what: str) -> Refusal:
    return Refusal(f"This file is {what}. Save or export it as CSV or XLSX.")


def _text_sheet(raw: bytes, most: Limits) -> Sheet:
    if not raw or raw.isspace():
        raise Refusal("The file is empty.")
    for start, what in _OTHER_FORMATS.items():
        if raw.startswith(start):
            raise _not_a_table(what)
    if max(raw.count(b"\n"), raw.count(b"\r")) > most.rows:
        raise limits.too_large(f"{most.rows:,} lines")
    candidates = None if _OTHER_SCRIPT(raw, 0, SAMPLE_CHARACTERS) else _LATIN_ENCODINGS
    encoding = chardet.detect(raw, max_bytes=len(raw), include_encodings=candidates)["encoding"]
    if encoding is None:
        raise _not_a_table("not a table")
    text = io.TextIOWrapper(io.BytesIO(raw), encoding, errors="replace", newline="")
    return split_lines(_bounded_lines(text))


def _bounded_lines(text: io.TextIOWrapper) -> Iterator[str]:
    while line := text.readline(limits.MAX_LINE_LENGTH):
        if len(line) == limits.MAX_LINE_LENGTH:
            raise limits.too_large(f"{limits.MAX_LINE_LENGTH:,} characters in one line")
        yield line
