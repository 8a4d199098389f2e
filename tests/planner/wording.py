"""A plan with plain text in place of its messages, for tests that read it."""

from dataclasses import replace

from app.wording import words


def worded(plan, locale="en"):
    def in_words(record, *names, **others):
        return replace(record, **{name: words(getattr(record, name), locale) for name in names}, **others)

    rows = tuple(
        in_words(row, "reason", "notes", "limit", ads=tuple(in_words(ad, "reason") for ad in row.ads))
        for row in plan.rows
    )
    lists = {
        name: tuple(words(each, locale) for each in getattr(plan, name)) for name in ("alerts", "learned")
    }
    return in_words(plan, "headline", "outlook", "problem", "pacing", rows=rows, **lists)
