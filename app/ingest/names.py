"""Names and IDs as users type them."""

import unicodedata

from app.records.errors import Refusal


def tidy_name(text: str, field: str, longest: int, *, required: bool = False) -> str:
    """One line, without control characters or spaces at its ends."""
    printable = "".join(" " if unicodedata.category(letter) in ("Cc", "Cs") else letter for letter in text)
    name = printable.strip()
    if required and not name:
        raise Refusal("A name is needed.", field)
    if len(name) > longest:
        raise Refusal(f"“{name[:20]}…” has {len(name):,} characters, and the most is {longest}.", field)
    return name
