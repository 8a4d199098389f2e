"""The errors that are shown to users word for word."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager


class Refusal(ValueError):
    """Input that cannot be accepted. The message names the cause, and `field` the input at fault."""

    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field


class Conflict(Refusal):
    """Input that is sound in itself, but clashes with what has been stored since it was prepared."""


class Question(Refusal):
    """Input that can be taken in more than one way. The answer goes in `field`, as one of `choices`' keys."""

    rows: tuple[tuple[str, ...], ...] = ()  # the first of the file that it is about
    others: tuple["Question", ...] = ()  # about the same input, to be answered in the same round

    def __init__(self, message: str, field: str, choices: Mapping[str, str] | None = None) -> None:
        super().__init__(message, field)
        self.choices = dict(choices or {})


class Gone(Refusal):
    """What the request is about was deleted while it was under way."""


@contextmanager
def blaming(field: str, subject: str = "") -> Iterator[None]:
    """Names this field as the one at fault in any refusal from the block, which starts with `subject`."""
    try:
        yield
    except Refusal as refusal:
        raise Refusal(f"{subject}: {refusal}" if subject else str(refusal), field) from None
