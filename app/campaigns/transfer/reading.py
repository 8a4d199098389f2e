"""Reads the lines of a team's download. Anybody may have written it."""

import gzip
import time
import zlib
from collections.abc import Iterator
from typing import IO

import msgspec

from app.campaigns.transfer import lines
from app.readers.limits import MEGABYTE
from app.records.errors import Refusal
from app.store.documents import without_nul

MAX_LINE_BYTES = 32 * MEGABYTE  # a plan for 10,000 ads takes about 7
# On the page.
MAX_UNPACKED_BYTES = 1000 * MEGABYTE
MAX_SECONDS = 60

NOT_A_DOWNLOAD = "That is not a team’s download. Its name ends in .jsonl.gz."
_decode = msgspec.json.Decoder(lines.AnyLine).decode


def read_lines(file: IO[bytes], *, limited: bool) -> Iterator[lines.AnyLine]:
    """Those after the heading, up to and with the end."""
    texts, line = _texts(file, limited), None
    _check_heading(next(texts, b""))
    for number, text in enumerate(texts, 2):
        if isinstance(line, lines.EndLine):
            raise Refusal(f"Line {number} comes after the file’s end.")
        try:
            line = _decode(without_nul(text))
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise Refusal(f"Line {number} is damaged: {str(error)[:200]}.") from None
        yield line
    if not isinstance(line, lines.EndLine):
        raise Refusal("The file was cut short. Download it again.")


def _check_heading(text: bytes) -> None:
    try:
        heading = msgspec.json.decode(text, type=lines.Heading)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise Refusal(NOT_A_DOWNLOAD) from None
    if heading.format != lines.FORMAT or heading.version < 1:
        raise Refusal(NOT_A_DOWNLOAD)
    if heading.version > lines.VERSION:
        raise Refusal("That file is from a later release of Apportion. Ask the operator to upgrade.")


def _texts(file: IO[bytes], limited: bool) -> Iterator[bytes]:
    deadline, unpacked, stream = time.monotonic() + MAX_SECONDS, 0, _unpacked(file)
    while text := _next_text(stream):
        unpacked += len(text)
        if len(text) > MAX_LINE_BYTES:
            raise Refusal(f"The file has a line of more than {MAX_LINE_BYTES // MEGABYTE} MB.")
        if limited and (unpacked > MAX_UNPACKED_BYTES or time.monotonic() > deadline):
            raise Refusal("The file is too large to load here. The operator can, with “apportion load-team”.")
        yield text


def _unpacked(file: IO[bytes]) -> IO[bytes] | gzip.GzipFile:
    """Safari unpacks a download by itself."""
    is_packed = file.read(2) == b"\x1f\x8b"
    file.seek(0)
    return gzip.GzipFile(fileobj=file, mode="rb") if is_packed else file


def _next_text(stream: IO[bytes] | gzip.GzipFile) -> bytes:
    try:
        return stream.readline(MAX_LINE_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise Refusal("The file is damaged or was cut short. Download it again.") from None
