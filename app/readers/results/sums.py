"""Adds figures up, and checks our sums against the file's own total."""

from collections.abc import Mapping

import numpy as np

from app.readers.reading import Remarks
from app.records.arrays import Flags, Floats, Ints
from app.records.errors import Question
from app.records.results import METRICS, Metric

_ROUNDING = 0.005  # of each row's figure, where figures have fractions
DIGITS_OF_PROOF = 8  # round figures add up by design: a control may have half the trials and successes
GROSS_EXCESS = 1.02  # more than rounding or a late correction explains


def sum_by(group: Ints, figures: Floats, groups: int) -> Floats:
    """Each group's sums, as groups × METRICS. A sum of nothing but missing figures is missing."""
    sums = np.full((groups, figures.shape[1]), np.nan)
    for index, column in enumerate(figures.T):
        known = ~np.isnan(column)
        present = np.bincount(group[known], minlength=groups) > 0
        sums[present, index] = np.bincount(group[known], column[known], groups)[present]
    return sums


def slack(figures: Floats, rows: Ints | int) -> Floats:
    """How far each metric's sum over that many rows may be from a total of the unrounded figures."""
    has_fractions = [(np.floor(column) < column).any() for column in figures.T]
    whole = [0.5 if metric.is_money else 0.0 for metric in METRICS]
    return np.where(has_fractions, _ROUNDING, whole) * (rows + 1) + 1e-6


def agree(stated: Floats, ours: Floats, allowed: Floats) -> Flags:
    return ~(np.abs(stated - ours) > allowed)


def significant_digits(figures: Floats) -> int:
    return sum(len(f"{figure:.2f}".replace(".", "").strip("0")) for figure in figures[figures > 0])


def check_totals(
    stated: Floats, results: Floats, headers: Mapping[Metric, str], trust_rows: bool, remarks: Remarks
) -> None:
    """Compares the results with the file's total rows. Both are rows × METRICS.

    A file may total the listed rows, the whole account and each kind of campaign, so it is enough
    that one of its totals agrees, or all of them together.
    """
    stated = np.where(np.isfinite(stated), stated, np.nan)
    stated = stated[~np.isnan(stated).all(axis=1)]
    if not len(stated):
        return
    ours = np.array([np.nansum(column) for column in results.T]).round(6)
    largest = np.fmax.reduce(stated)
    together = sum_by(np.zeros(len(stated), np.int64), stated, 1)[0]
    candidates = np.vstack([stated, together, largest])
    agrees = agree(candidates, ours, slack(results, len(results)))
    if agrees.all(axis=1).any():
        remarks.confirmations.append("Our sums agree with the file’s own total.")
        return
    closest = int(np.nansum(np.abs(candidates - ours) / np.maximum(ours, 1), axis=1).argmin())
    differences = " and ".join(
        f"{ours[index]:,.15g} under “{headers[METRICS[index]]}”, "
        f"where its total is {candidates[closest, index]:,.15g}"
        for index in np.flatnonzero(~agrees[closest])[:2]
    )
    if (ours > together * GROSS_EXCESS).any() and not trust_rows:
        raise Question(
            f"The file’s rows come to {differences}. "
            "Some may be in it twice, or the total may be out of date.",
            "trust_rows",
            {"yes": "The rows are right"},
        )
    remarks.warnings.append(
        f"The file’s rows come to {differences}. The total may include ads that are deleted or filtered out."
    )
