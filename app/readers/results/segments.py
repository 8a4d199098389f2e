"""Finds segment rows whose figures are also in a parent row, as Google's conversion actions are."""

import numpy as np

from app.readers.cells import Cells, grouped
from app.readers.results.sums import agree, slack, sum_by
from app.readers.results.totals import Keys
from app.readers.vocabulary import WORDS, key
from app.records.arrays import Flags, Floats, Ints

_SEGMENTS = set(map(key, WORDS["segments"]))


def find_segments(keys: Keys, figures: Floats) -> tuple[Cells, Flags] | None:
    """The column that splits parent rows, and the rows that it splits them into.

    A parent leaves that column blank. It is the parent that is kept, as segments may lack the
    metrics that cannot be split. `figures` is rows × METRICS.
    """
    partly_blank = [cells for cells in keys.others if cells.blank.any() and not cells.blank.all()]
    if not partly_blank:
        return None
    identity = [cells.codes for cells in keys.all if cells not in keys.others]
    result, firsts = grouped(identity, len(figures))
    for cells in partly_blank if len(firsts) < len(figures) else ():
        shared = [other.codes for other in keys.others if not other.blank[cells.blank].all()]
        family = grouped([result, *shared], len(figures))[0]
        if (segments := _under_parents(cells, family, figures)).any():
            return cells, segments
    return None


def _under_parents(cells: Cells, family: Ints, figures: Floats) -> Flags:
    families = int(family.max()) + 1
    segments = ~cells.blank & (np.bincount(family[cells.blank], minlength=families) > 0)[family]
    sizes = np.bincount(family[segments], minlength=families)
    whole, parts = (
        np.nan_to_num(sum_by(family[rows], figures[rows], families)[sizes > 0])
        for rows in (cells.blank, segments)
    )
    allowed = slack(figures, sizes[sizes > 0, None])
    if key(cells.header) in _SEGMENTS:
        return segments & (parts <= whole + allowed).all()
    # Any other column may be a remark, so the figures must prove it.
    is_split = parts.any(axis=0)
    is_proven = segments.sum() > 1 and is_split.any() and whole[:, ~is_split].any()
    return segments & (is_proven and agree(whole, parts, allowed)[:, is_split].all())
