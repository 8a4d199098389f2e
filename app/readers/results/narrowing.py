"""Keeps only the platform campaigns that the user chose, for this file or an earlier one."""

import numpy as np

from app.formats import count
from app.readers.cells import quoted
from app.readers.columns.draft import Draft
from app.readers.reading import Habit, Meaning, Remarks
from app.records.arrays import Flags
from app.records.errors import Question


def narrow(draft: Draft, remarks: Remarks) -> tuple[Flags, Habit]:
    """The rows to keep, and what to remember of the choice."""
    habit, said = draft.habit, draft.said.campaigns
    cells, names = draft.column(Meaning.CAMPAIGN), set(draft.campaigns)
    ids = draft.column(Meaning.CAMPAIGN_ID)
    wanted = set(draft.answers.campaigns or ())
    if said is None and wanted and cells is None:
        message = "Earlier files were narrowed to some platform campaigns, but this one names none."
        raise Question(message, "campaigns", {"all": "Read the whole file"})
    if said is None and not wanted and (earlier := names & draft.chosen_before):
        raise _which(draft, f"An earlier file was narrowed to {quoted(min(earlier))}.")
    if not wanted or cells is None:
        return np.ones(len(draft.table), bool), Habit(campaigns=habit.campaigns if said is None else said)
    kept = cells.where(wanted.__contains__)
    if ids and said is None:
        kept |= ids.where(set(habit.campaign_ids).__contains__)
    chosen = set(cells.take(kept).texts)
    gone, new = sorted(wanted - chosen), sorted(names - chosen - set(habit.seen_campaigns))
    if not chosen:
        raise _which(draft, f"The file has no campaign called {quoted(gone[0])}.")
    if said is None and new and gone and not (ids and habit.campaign_ids):
        raise _which(draft, f"{quoted(gone[0])} is no longer in the file, and {quoted(new[0])} is new.")
    if left_out := len(names - chosen):
        remarks.notes.append(f"{count(left_out, 'other campaign')} in the file left out.")
    if said is None and new and habit.seen_campaigns:
        remarks.warnings.append(
            f"{quoted(new[0])} is new in the file, and is not among the chosen campaigns."
        )
    # A chosen campaign that is idle today, or in another account's file, stays chosen.
    absent = set(habit.campaigns or ()) - names
    chosen_ids = set(habit.campaign_ids) - set(ids.texts) | set(ids.take(kept).texts) if ids else set()
    return kept, Habit(
        campaigns=tuple(sorted(wanted | chosen | absent)),
        seen_campaigns=tuple(sorted(names.union(habit.seen_campaigns))),
        campaign_ids=tuple(sorted(filter(None, chosen_ids))),
    )


def _which(draft: Draft, cause: str) -> Question:
    choices = {name: name for name in draft.campaigns}
    return Question(f"{cause} Which campaigns are to be read?", "campaigns", choices)
