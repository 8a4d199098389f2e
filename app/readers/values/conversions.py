"""Makes sure that the conversions are all of one kind."""

import numpy as np

from app.readers.cells import is_blank, quoted
from app.readers.columns.draft import Draft
from app.readers.columns.meanings import has_figures
from app.readers.reading import EVERY_KIND, Meaning, Remarks
from app.readers.vocabulary import kinds_of
from app.records.arrays import Floats
from app.records.errors import Question

_KINDS_NAMED = 4


def counted_conversions(draft: Draft, conversions: Floats, remarks: Remarks) -> Floats:
    """Each row's conversions. Meta's Results may be purchases in one row and clicks in the next."""
    cells = draft.column(Meaning.CONVERSIONS)
    if cells is None:
        return conversions
    _mention_rivals(draft, cells.header, bool(np.nansum(conversions)), remarks)
    types = draft.table.of_kind("result_type")
    if not types or "results" not in kinds_of(cells.header):
        return conversions
    kinds = types[0].mapped(lambda text: "" if is_blank(text) else text)
    sums = np.bincount(kinds.codes, np.nan_to_num(conversions), len(kinds.texts))
    found = {kinds.texts[code]: sums[code] for code in np.argsort(-sums) if sums[code] and kinds.texts[code]}
    wanted = draft.answers.result_types
    if not wanted and len(found) > 1:
        raise _which_kinds(cells.header, found)
    counted = [kind for kind in found if not wanted or kind in wanted or EVERY_KIND in wanted]
    if counted:
        remarks.notes.append(f"{quoted(cells.header)} counts {', '.join(map(quoted, counted))}.")
    if left_out := [kind for kind in found if kind not in counted]:
        said = remarks.notes if counted else remarks.warnings
        said.append(f"Results of another kind are not counted: {', '.join(map(quoted, left_out))}.")
    return np.where(kinds.where(left_out.__contains__), 0.0, conversions)


def _which_kinds(header: str, found: dict[str, float]) -> Question:
    named = ", ".join(map(quoted, list(found)[:_KINDS_NAMED]))
    return Question(
        f"{quoted(header)} mixes different kinds of result ({named}), which cannot be compared. "
        "Which count as conversions?",
        "result_types",
        {kind: f"{kind} ({total:,.0f})" for kind, total in found.items()} | {EVERY_KIND: "All of them"},
    )


def _mention_rivals(draft: Draft, header: str, has_any: bool, remarks: Remarks) -> None:
    rivals = [cells.header for cells in draft.table.of_kind(Meaning.CONVERSIONS) if has_figures(cells)]
    others = ", ".join(quoted(rival) for rival in rivals if rival not in draft.roles.values())
    if others:
        said = remarks.notes if has_any else remarks.warnings
        state = "" if has_any else ", which has none"
        said.append(f"Conversions are read from {quoted(header)}{state}. The file also has {others}.")
