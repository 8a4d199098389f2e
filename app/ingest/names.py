"""Names and IDs as users type them."""

import unicodedata
from dataclasses import replace
from operator import attrgetter
from typing import Any

from app.records.ads import TEXT_FIELDS, Ad
from app.records.errors import Refusal

MAX_TEXT_LENGTH = 1000
_texts = attrgetter(*TEXT_FIELDS)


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
    if not all(
        text.isprintable() and text == text.strip() and len(text) <= MAX_TEXT_LENGTH for text in _texts(ad)
    ):
        texts: dict[str, Any] = {
            name: tidy_name(getattr(ad, name), name, MAX_TEXT_LENGTH) for name in TEXT_FIELDS
        }
        ad = replace(ad, **texts)
    if not (ad.name or ad.ad_id):
        raise Refusal("A name is needed.", "name")
    return ad
