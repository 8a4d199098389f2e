"""Names and IDs as users type them."""

import unicodedata
from dataclasses import replace
from typing import Any

from app.records.ads import TEXT_FIELDS, Ad
from app.records.errors import Refusal

MAX_TEXT_LENGTH = 1000


def tidy_name(text: str, field: str, longest: int, *, required: bool = False) -> str:
    """One line, without control characters or spaces at its ends."""
    printable = "".join(" " if unicodedata.category(letter) in ("Cc", "Cs") else letter for letter in text)
    name = printable.strip()
    if required and not name:
        raise Refusal("A name is needed.", field)
    if len(name) > longest:
        raise Refusal(f"“{name[:20]}…” has {len(name):,} characters, and the most is {longest}.", field)
    return name


def tidy_ad(ad: Ad) -> Ad:
    """The same object, if there was nothing to tidy."""
    texts: dict[str, Any] = {
        field: tidy_name(text, field, MAX_TEXT_LENGTH)
        for field in TEXT_FIELDS
        if not (text := getattr(ad, field)).isprintable()
        or text != text.strip()
        or len(text) > MAX_TEXT_LENGTH
    }
    tidy = replace(ad, **texts) if texts else ad
    if not (tidy.name or tidy.ad_id):
        raise Refusal("A name is needed.", "name")
    return tidy
