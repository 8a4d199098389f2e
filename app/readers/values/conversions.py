"""Makes sure that the conversions are conversions, and all of one kind."""

from collections.abc import Collection

import numpy as np

from app.readers.cells import is_blank, quoted
from app.readers.columns.draft import Draft
from app.readers.columns.metrics import has_figures
from app.readers.reading import EVERY_KIND, NO_KIND, Meaning, Remarks
from app.readers.vocabulary import classify, key, kinds_of, metric_of
from app.records.arrays import Floats
from app.records.errors import Question
from app.records.results import METRICS, Metric

_KINDS_NAMED = 4
_MOST_PER_IMPRESSION = 0.2
_MANY = 500  # fewer may be chance


def counted_conversions(draft: Draft, figures: Floats, remarks: Remarks) -> tuple[Floats, list[str]]:
    """Each row's conversions, and their kinds. Meta's Results may be purchases here and clicks there."""
    cells, conversions = draft.column(Meaning.CONVERSIONS), figures[:, METRICS.index(Metric.CONVERSIONS)]
    if cells is None:
        return conversions, []
    _mention_rivals(draft, cells.header, remarks)
    types, known = draft.result_types, kinds_of(cells.header)
    if not types or not ({"results", "value"} & set(known) or not (known or kinds_of(types.header))):
        _check_size(draft, cells.header, figures)
        return conversions, []
    kinds = types.mapped(lambda text: "" if is_blank(text) else text)
    sums = np.bincount(kinds.codes, np.nan_to_num(conversions), len(kinds.texts))
    found = {kinds.texts[code]: sums[code] for code in np.argsort(-sums) if sums[code] and kinds.texts[code]}
    in_all = found | {kind: 0.0 for kind in draft.habit.counted_kinds if kind not in found}  # files so far
    wanted = draft.answers.result_types or _plain_choice(draft, types.header, in_all)
    if not wanted and (len(in_all) > 1 or any(classify("objective", kind) == "reach" for kind in found)):
        raise _which_kinds(cells.header, in_all)
    if wanted and NO_KIND in wanted:
        remarks.notes.append(
            f"{quoted(cells.header)} is not read: it counts {', '.join(map(quoted, found))}."
        )
        return np.full_like(conversions, np.nan), []
    counted = [kind for kind in found if not wanted or kind in wanted or EVERY_KIND in wanted]
    if counted:
        remarks.notes.append(f"{quoted(cells.header)} counts {', '.join(map(quoted, counted))}.")
    if left_out := [kind for kind in found if kind not in counted]:
        said = remarks.notes if counted else remarks.warnings
        said.append(f"Results of another kind are not counted: {', '.join(map(quoted, left_out))}.")
    return np.where(kinds.where(left_out.__contains__), 0.0, conversions), counted


def _plain_choice(draft: Draft, header: str, found: Collection[str]) -> tuple[str, ...]:
    """The kinds to count where that is no matter of opinion."""
    aims = {classify("objective", kind) for kind in found}
    known = [kind for kind in found if metric_of(kind) is Metric.CONVERSIONS]
    if key(header).endswith("actiontype"):  # each ad has a row for every action, so they rank as headers do
        return tuple(sorted(known, key=lambda kind: kinds_of(kind)[Metric.CONVERSIONS])[:1])
    if aims == {"reach"} and Meaning.CLICKS in draft.roles:
        return (NO_KIND,)
    return (EVERY_KIND,) if aims == {"leads"} or (aims == {"purchases"} and known == [*found]) else ()


def _which_kinds(header: str, found: dict[str, float]) -> Question:
    named = ", ".join(map(quoted, list(found)[:_KINDS_NAMED]))
    choices = {kind: f"{kind} ({total:,.0f})" for kind, total in found.items()}
    if len(found) == 1:
        message = (
            f"{quoted(header)} counts {named}: people who saw an ad, not who acted. Are those conversions?"
        )
    else:
        message = (
            f"{quoted(header)} mixes different kinds of result ({named}), which cannot be compared. "
            "Which count as conversions?"
        )
        choices[EVERY_KIND] = "All of them"
    return Question(message, "result_types", choices | {NO_KIND: "None: read the file without conversions"})


def _check_size(draft: Draft, header: str, figures: Floats) -> None:
    """Reach or views pass for conversions where nothing says what the results are."""
    impressions, clicks, conversions, spend, _ = (np.nansum(column) for column in figures.T)
    most = impressions * (_MOST_PER_IMPRESSION if "results" in kinds_of(header) else 1)
    if spend and impressions and conversions > max(most, clicks, _MANY) and header not in draft.said_columns:
        raise Question(
            f"{quoted(header)} comes to {conversions:,.0f} on {impressions:,.0f} impressions, "
            "as reach or views would. Does it hold conversions?",
            "columns",
            {f"{header}=conversions": "Yes", f"{header}=ignore": "No: leave it out"},
        )


def _mention_rivals(draft: Draft, header: str, remarks: Remarks) -> None:
    rivals = [cells.header for cells in draft.table.of_kind(Meaning.CONVERSIONS) if has_figures(cells)]
    if others := ", ".join(quoted(rival) for rival in rivals if rival not in draft.roles.values()):
        remarks.notes.append(f"Conversions are read from {quoted(header)}. The file also has {others}.")
