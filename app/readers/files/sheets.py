"""Turns a file's bytes into sheets of rows."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from app.readers import limits
from app.readers.cells import Progress, Sheet
from app.readers.files.separators import SAMPLE_CHARACTERS, split_lines
from app.readers.limits import Limits
from app.records.errors import Refusal

_FROM_ACCENT = re.compile(rb"[\x80-\xff][^\r\n]*").finditer
_WORDS = re.compile(rb"[^,;\t\r\n]+").findall
_ASCII_TAIL = re.compile(rb"[ -~]*\Z").findall
_LINES_TO_JUDGE = 2_000
_CHUNK = 50_000  # characters
_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old Excel workbook (.xls), or one with a password",
    b"%PDF": "a PDF",
    b"\x1f\x8b": "compressed with gzip",
    b"<": "a web page or XML",
    b"{": "JSON",
    b"[{": "JSON",
}


def open_sheets(raw: bytes, most: Limits, progress: Progress) -> list[Sheet]:
    if len(raw) > most.bytes:
        raise limits.too_large(f"{most.bytes / limits.MEGABYTE:g} MB")
    if raw.startswith(b"PK\x03\x04"):
        return _unzipped(raw, most, progress)
    return [_text_sheet(raw, most, progress)]


def _unzipped(raw: bytes, most: Limits, progress: Progress) -> list[Sheet]:
    """A workbook, or the one report that Microsoft sends in a ZIP file."""
    try:
        archive = zipfile.ZipFile(io.BytesIO(raw))
        members = [member for member in archive.infolist() if not member.filename.startswith("__MACOSX")]
        if any(member.filename == "[Content_Types].xml" for member in members):
            from app.readers.files.workbooks import open_workbook

            return open_workbook(raw, most, progress)
        if len(members) != 1:
            raise _not_a_table("an archive of several files, or an OpenDocument or Numbers sheet")
        if members[0].file_size > most.bytes:
            raise limits.too_large(f"{most.bytes / limits.MEGABYTE:g} MB when unpacked")
        with archive.open(members[0]) as member:
            return [_text_sheet(member.read(most.bytes), most, progress)]
    except Refusal:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise Refusal("The file is damaged, and cannot be unpacked. Download it again.") from error


def _not_a_table(what: str) -> Refusal:
    return Refusal(f"This file is {what}. Save or export it as CSV or XLSX.")


def _text_sheet(raw: bytes, most: Limits, progress: Progress) -> Sheet:
    if not raw or raw.isspace():
        raise Refusal("The file is empty.")
    for start, what in _OTHER_FORMATS.items():
        if raw.startswith(start):
            raise _not_a_table(what)
    if max(raw.count(b"\n"), raw.count(b"\r")) > most.rows:
        raise limits.too_large(f"{most.rows:,} lines")
    return split_lines(chain.from_iterable(_chunks(raw, _encoding(raw), progress)))


def _encoding(raw: bytes) -> str:
    if not (words := _telling_part(raw)):
        return "utf-8"
    import chardet  # slow to load

    if (encoding := chardet.detect(words)["encoding"]) is None:
        raise _not_a_table("not a table")
    return encoding


def _telling_part(raw: bytes) -> bytes:
    """The words with accents, each once. Among thousands of digits, chardet takes a lone ä for Greek."""
    if b"\0" in raw[:SAMPLE_CHARACTERS]:  # UTF-16, which cannot be cut up as bytes
        return raw[:SAMPLE_CHARACTERS]
    accented = (at for at in range(0, len(raw), _CHUNK) if not raw[at : at + _CHUNK].isascii())
    found = islice(_FROM_ACCENT(raw, 0, max(accented, default=0) + 2 * _CHUNK), _LINES_TO_JUDGE)
    lines = (
        _ASCII_TAIL(raw[max(each.start() - 30, 0) : each.start()])[0] + each[0][:_CHUNK] for each in found
    )
    words = (word for line in lines for word in _WORDS(line.translate(None, b"0123456789")))
    return b" ".join(dict.fromkeys(word for word in words if not word.isascii()))


def _chunks(raw: bytes, encoding: str, progress: Progress) -> Iterator[Iterable[str]]:
    """The text's lines, some hundreds at a time."""
    text = io.TextIOWrapper(io.BytesIO(raw), encoding, errors="replace", newline="")
    while chunk := text.read(_CHUNK):
        rest = text.readline(limits.MAX_LINE_LENGTH - _CHUNK)
        if len(chunk + rest) == limits.MAX_LINE_LENGTH:
            raise limits.too_large(f"{limits.MAX_LINE_LENGTH:,} characters in one line")
        yield io.StringIO(chunk + rest, newline="")
        progress(text.buffer.tell() / len(raw))
