"""Tells rows that sum others from rows of results, and compares the results with those sums.

Such rows are totals, subtotals, a pivot table's headings, and parents of segments.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import combinations, product

import numpy as np

from app.formats import count
from app.readers.cells import Cells, anywhere, everywhere, grouped, is_blank, key, quoted
from app.readers.dates import is_period, stamps_in
from app.readers.draft import Draft, Findings, Keys
from app.readers.numbers import UNREADABLE, readings
from app.readers.reading import Meaning
from app.readers.vocabulary import (
    WORDS,
    classify,
    is_plain_total,
    is_total_label,
    kinds_of,
    mentions,
    metric_of,
)
from app.records.arrays import Flags, Floats, Ints
from app.records.errors import Refusal
from app.records.results import METRICS, Metric

_SMALLEST_PROOF = 20  # smaller figures agree by chance
_FEWEST_SUMMED = 2  # rows; two ads may be alike
_MOST_PATTERNS = 32  # of open keys; a pivot table has one for each level
_LARGEST_TRIED = 3  # suspects, before the rows are grouped, which is slow
_LEAST_ADDING_UP = 0.9  # of one level's subtotals; a few may include deleted ads
_ADDITIVE = [METRICS.index(Metric.IMPRESSIONS), METRICS.index(Metric.SPEND)]
_ROUNDING = 0.005  # of each row's figure, where figures have fractions
_DIGITS_OF_PROOF = 8  # round figures add up by design: a control may have half the trials and successes
_GROSS_EXCESS = 1.02  # more than rounding or a late correction explains
_ROWS_WITHOUT_PROOF = 1_000  # after which rows that merely repeat are taken for no pivot table
_MOST_LEVELS = 3  # of headings
_MOST_PARTS = 8  # in a column that may say which of several reports a row is from
_NEAR_MEAN = 0.05  # days with different numbers of ads put the mean of their means a little off
_TOTAL_AGREES = "Our sums agree with the file’s own total."
_LARGER_TOTAL = "The total may include ads that are deleted or filtered out."


def find_totals(draft: Draft) -> tuple[Flags, Flags]:
    """The rows that sum others, and those of them that are proven to.

    A label alone proves little, as a campaign may be called "Total bike care". It counts if the
    row also lacks a name or a date, or if its figures are the sum of the rows that it would cover.
    """
    keys, figures, rows = draft.keys, _as_stated(draft), len(draft.table)
    labels = {cells: cells.where(is_total_label) for cells in keys.all}
    lacking = keys.unnamed | keys.undated
    totals = anywhere(list(labels.values()), rows) & lacking | _plainly_labelled(keys, labels, figures)
    anonymous = keys.unnamed & everywhere([cells.blank for cells in keys.parents], rows)
    if draft.platform:
        totals |= anonymous & _cover_their_day(keys, figures, totals | anonymous)
    proven = _adding_up(keys, labels, figures, totals)
    if (nameless := lacking & ~(totals | proven)).any():  # such as a week's line under its days
        proven |= nameless & _sums_of_neighbours(figures)
    if unlabelled := _labels_by_figures(keys, figures, ~(totals | proven)):
        labels |= {cells: labels[cells] | flags for cells, flags in unlabelled.items()}
        proven |= _adding_up(keys, labels, figures, totals | proven)
    plain = ~(totals | proven | lacking)
    # An unlabelled total need not agree with the rows, which may leave out deleted ads.
    at_least_all = ~(figures < _sums_of(figures, plain) / _GROSS_EXCESS).any(axis=1)
    bare = (anonymous if keys.names else lacking) & _at_an_edge(~plain)
    return totals | proven | bare & (at_least_all | keys.undated) & plain.any(), proven


def _as_stated(draft: Draft) -> Floats:
    """The figures that are written out. A total row leaves blank what it cannot add up."""
    stated = np.where(draft.figures == UNREADABLE, np.nan, draft.figures)
    for metric, cells in draft.figure_columns.items():
        stated[cells.blank, METRICS.index(metric)] = np.nan
    return stated


def _labels_by_figures(keys: Keys, figures: Floats, among: Flags) -> dict[Cells, Flags]:
    """The cells that stand over sums of other rows, and so may mean "total" in words that no list has."""
    figures = figures if among.all() else np.where(among[:, None], figures, 0)
    found = {cells: half for cells in keys.all if (half := _half_of_all(cells, figures)).any()}
    if keys.names and (sums := _sums_of_neighbours(figures)).any():
        names = keys.names[0]
        texts = np.array(names.texts, object)[names.codes]
        found[names] = np.isin(names.codes, names.codes[sums])
        for parent in keys.parents:  # a subtotal may be named after its campaign
            as_parent = texts == np.array(parent.texts, object)[parent.codes]
            found[names] |= as_parent & (as_parent & sums).any()
    return found


def _half_of_all(cells: Cells, figures: Floats) -> Flags:
    """The rows that share one cell and together equal all the other rows, of which there are more."""
    lead = _lead(figures)
    halves = np.abs(2 * np.bincount(cells.codes, lead) - lead.sum()) <= _ROUNDING * len(lead)
    for rows in (cells.codes == code for code in np.flatnonzero(halves)[:2]):
        sums, rest = _sums_of(figures, rows), _sums_of(figures, ~rows)
        is_fewer = np.count_nonzero(lead[rows]) < np.count_nonzero(lead[~rows])
        if is_fewer and _is_telling(sums) and _agree(sums, rest, _slack(figures, len(figures))).all():
            return rows
    return np.zeros(len(figures), bool)


def _lead(figures: Floats) -> Floats:
    """The column to search by: the first that has figures, since counts come first and add up exactly."""
    return np.nan_to_num(next((column for column in figures.T if (column > 0).any()), figures[:, 0]))


def _sums_of_neighbours(figures: Floats) -> Flags:
    """The rows that equal the sum of several rows right above or below them, too exactly for chance."""
    lead = _lead(figures)
    running, busy = np.r_[0, lead.cumsum()], np.r_[0, (lead > 0).cumsum()]
    found = np.zeros(len(figures), bool)
    running_sums = cache(lambda: [np.r_[0, np.fmax(column, 0).cumsum()] for column in figures.T])
    two_rows = np.convolve(lead, [1, 1])  # no sum is smaller than its first two rows, which rules most out
    for least, sign in ((np.r_[0, two_rows[:-2]], -1), (np.r_[two_rows[2:], 0], 1)):
        rows = np.flatnonzero((lead > 0) & (lead > least - _ROUNDING))
        near = rows + (sign > 0)
        target = running[near] + sign * lead[rows]
        far = running.searchsorted(target - _ROUNDING).clip(max=len(lead))
        hits = np.abs(running[far] - target) < _ROUNDING
        hits &= np.abs(busy[far] - busy[near]) >= _FEWEST_SUMMED
        starts, ends = np.minimum(near, far)[hits], np.maximum(near, far)[hits]
        if hits.any():
            sums = [each[ends] - each[starts] for each in running_sums()]
            allowed = _slack(figures[rows[hits]], (ends - starts)[:, None])
            for row in rows[hits][_agree(figures[rows[hits]], np.column_stack(sums), allowed).all(axis=1)]:
                found[row] |= _is_telling(figures[row], tries=len(figures))
    return found


def _is_telling(figures: Floats, tries: int = 1) -> bool:
    """Whether figures have too many digits to agree with others by chance, in so many tries."""
    return (figures > 0).sum() > 1 and _digits(figures) >= _DIGITS_OF_PROOF + len(str(tries)) - 1


def _sums_of(figures: Floats, rows: Flags) -> Floats:
    """Each metric's sum over those rows, without a copy of the figures, which would be large."""
    return np.asarray(figures.sum(axis=0, where=rows[:, None] & ~np.isnan(figures)))


def _cover_their_day(keys: Keys, figures: Floats, totals: Flags) -> Flags:
    """The rows that are large enough to be a total of the results with their date."""
    if keys.date is None or not (totals & ~keys.undated).any():
        return np.ones(len(figures), bool)
    sums = sum_by(keys.date.codes[~totals], figures[~totals], len(keys.date.distinct))
    covers = ~totals
    covers[totals] = ~(figures[totals] < sums[keys.date.codes[totals]] / _GROSS_EXCESS).any(axis=1)
    return covers


def _at_an_edge(flags: Flags) -> Flags:
    """The flagged rows that form an unbroken run from the table's head or foot."""
    return np.logical_and.accumulate(flags) | np.logical_and.accumulate(flags[::-1])[::-1]


def _plainly_labelled(keys: Keys, labels: Mapping[Cells, Flags], figures: Floats) -> Flags:
    """The rows whose label shows them to be totals although they have a name, and need not add up.

    At the table's head or foot, a label such as "Account total" is enough. One that may be a name, such as
    "Bikes total", must also lack the words that all results have, as Microsoft's totals do. A single blank
    cell shows that only beside a network, as in "Search total", or in a row as large as all the results.
    """
    rows = len(figures)
    totals, edge = np.zeros(rows, bool), _at_an_edge(anywhere(list(labels.values()), rows))
    for cells, labelled in labels.items():
        if not labelled.any() or labelled.all():
            continue
        # "Total" as a campaign or a status, beside a named ad, is left to the arithmetic.
        if cells in keys.names or not (keys.names or cells in keys.others[1:]):
            totals |= cells.where(lambda text: is_plain_total(text, alone=True))
        apart = labelled & ~np.isin(cells.codes, cells.codes[~edge])
        totals |= apart & cells.where(is_plain_total)
        others = (other for other in keys.all if other is not cells and len(other.distinct) > 1)
        blanks = [other.blank for other in others if not other.blank[~edge].any()]
        wordless = apart & ~totals & everywhere(blanks, rows)
        is_small = (figures[wordless] < _sums_of(figures, ~edge) / _GROSS_EXCESS).any()
        is_doubtful = is_small and not cells.where(lambda text: classify("total", text))[wordless].all()
        if len(blanks) * wordless.sum() >= (2 if is_doubtful else 1):
            totals |= wordless
    return totals


def splits_rows(cells: Cells) -> bool:
    """Whether a column is a breakdown by its header, or by having rows for "All"."""
    has_all = any(text.casefold() in WORDS["every"] for text in cells.texts)
    return has_all or mentions("breakdown", cells.header) or "breakdown" in kinds_of(cells.header)


def _is_open(text: str) -> bool:
    """Whether a cell stands for every value: it is blank, "All" or "All ads", but not "All weather"."""
    first_word, _, rest = text.casefold().partition(" ")
    return is_blank(text) or (first_word in WORDS["every"] and bool(not rest or kinds_of(rest)))


def _adding_up(keys: Keys, labels: Mapping[Cells, Flags], figures: Floats, known: Flags) -> Flags:
    """The subtotals: rows that leave some keys open, and equal the sum of the rows that fill them.

    Rows that leave the same keys open are subtotals all together or not at all.
    """
    rows = len(figures)
    opens = {cells: labelled | cells.where(_is_open) for cells, labelled in labels.items()}
    # A name is open only with the ID and the text beside it: a responsive ad leaves some headlines empty.
    opens |= dict.fromkeys(keys.names, everywhere([opens[cells] for cells in keys.names], rows))
    opens = {cells: flags for cells, flags in opens.items() if not flags[~known].all()}
    pattern, firsts = grouped([flags.astype(np.int8) for flags in opens.values() if flags.any()], rows)
    open_keys = [[cells for cells, flags in opens.items() if flags[row]] for row in firsts[:_MOST_PATTERNS]]
    totals = known.copy()
    # The finest subtotals go first, so that the coarser ones are compared with results alone.
    for each, left_open in sorted(enumerate(open_keys), key=lambda pair: len(pair[1])):
        suspects = (pattern == each) & ~known
        if left_open and suspects.any():
            members = ~totals & ~everywhere([opens[cells] for cells in left_open], rows)
            # Two rows may be alike by chance, and a status or a parent is often blank.
            merely_blank = all(cells.blank[firsts[each]] and cells not in keys.names for cells in left_open)
            tries = _ways_to_sum(keys, left_open, [cells for cells in opens if cells not in left_open])
            found = (_adding_up_by(by, figures, suspects, members, 1 + merely_blank) for by in tries)
            totals |= next((rows for rows in found if rows.any()), False)
    return totals & ~known


def _ways_to_sum(keys: Keys, left_open: list[Cells], filled: list[Cells]) -> Iterator[list[Cells]]:
    """The keys that a subtotal may share with its rows. It may keep a status, or the report's first date."""
    yield filled
    yield [cells for cells in filled if cells not in keys.others or splits_rows(cells)]
    over_ads = any(cells in keys.names for cells in left_open)
    if over_ads or keys.date in left_open:
        yield [cells for cells in filled if cells not in keys.others]
    if over_ads:
        yield []


def _adding_up_by(
    shared: Sequence[Cells], figures: Floats, suspects: Flags, members: Flags, fewest: int
) -> Flags:
    """The suspects, if nearly all equal the sum of the members that share their `shared` keys.

    At least one suspect must have `fewest` members with figures.
    """
    found, stated = np.zeros(len(figures), bool), figures[suspects]
    largest = np.flatnonzero(suspects)[np.argsort(-np.nansum(stated, axis=1))[:_LARGEST_TRIED]]
    kin = (everywhere([cells.alike == cells.alike[row] for cells in shared], len(figures)) for row in largest)
    if np.nansum(stated) < _SMALLEST_PROOF or not any((members & rows).any() for rows in kin):
        return found
    group, firsts = grouped([cells.alike for cells in shared], len(figures))
    sums = np.nan_to_num(sum_by(group[members], figures[members], len(firsts))[group[suspects]])
    counts = np.bincount(group[members], minlength=len(firsts))[group[suspects]]
    by_metric = _agree(stated, sums, _slack(figures[members], counts[:, None]))
    # People who are reached or click in two places count once in a subtotal, but spend always adds up.
    agrees = np.asarray(by_metric.all(axis=1) | (by_metric & (stated > 0))[:, _ADDITIVE].all(axis=1))
    # A row of zeros adds nothing, so with it any row would be the sum of two.
    busy = np.bincount(group[members & (figures > 0).any(axis=1)], minlength=len(firsts))[group[suspects]]
    judged = (counts > 0) & ((stated > 0).any(axis=1) | (busy > 0))
    if judged.any() and agrees[judged].mean() >= _LEAST_ADDING_UP and busy.max() >= fewest:
        found[suspects] = agrees | (counts > 0)
    return found


def sum_by(group: Ints, figures: Floats, groups: int) -> Floats:
    """Each group's sums, as groups × METRICS. A sum of nothing but missing figures is missing."""
    sums = np.full((groups, figures.shape[1]), np.nan)
    for index, column in enumerate(figures.T):
        known = ~np.isnan(column)
        present = np.bincount(group[known], minlength=groups) > 0
        sums[present, index] = np.bincount(group[known], column[known], groups)[present]
    return sums


def _slack(figures: Floats, rows: Ints | int) -> Floats:
    """How far each metric's sum over that many rows may be from a total of the unrounded figures."""
    has_fractions = [(np.floor(column) < column).any() for column in figures.T]
    whole = [0.5 if metric.is_money else 0.0 for metric in METRICS]
    return np.where(has_fractions, _ROUNDING, whole) * (rows + 1) + 1e-6


def _agree(stated: Floats, ours: Floats, allowed: Floats) -> Flags:
    return ~(np.abs(stated - ours) > allowed)


def _digits(figures: Floats) -> int:
    """How many significant digits they have together."""
    return sum(len(f"{figure:.2f}".replace(".", "").strip("0")) for figure in figures[figures > 0])


def without_headings(draft: Draft) -> Draft:
    """Leaves out a compact pivot table's headings. They become the ads' parents where names recur."""
    keys = draft.keys
    if not (keys.names and (levels := _headings(keys, draft.figures))):
        return draft
    heads, names = np.any(levels, axis=0), keys.names[0]
    if names.where(lambda text: is_period(text) and stamps_in(text)).any():
        raise Refusal(
            f"Column {quoted(names.header)} holds both names and dates, as a compact pivot table does. "
            "Show the table in tabular form, so that each has a column of its own."
        )
    draft.note(f"{count(int(heads.sum()), 'heading')} of a pivot table skipped.")
    if len(names.take(~heads).distinct) < (~heads).sum() and not (keys.parents or keys.date):
        for meaning, level in zip((Meaning.CAMPAIGN, Meaning.GROUP), levels, strict=False):
            above = np.maximum.accumulate(np.where(level, np.arange(len(level)), 0))
            parents = Cells(f"{names.header} ({meaning})", names.distinct, names.codes[above])
            draft = draft.with_column(parents, meaning)
    return draft.take(~heads)


def _headings(keys: Keys, figures: Floats) -> list[Flags]:
    """The headings of each level, highest first. Every row must fit, and the sums be too exact for chance."""
    enough = 1 if key(keys.names[0].header) in map(key, WORDS["row_labels"]) else _DIGITS_OF_PROOF
    for depth in range(_MOST_LEVELS, 0, -1):
        levels: list[Flags] = []
        rest, digits = np.ones(len(figures), bool), 0
        while len(levels) < depth and (found := _level(keys, figures, rest, depth - len(levels))):
            levels.append(found[0])
            rest, digits = rest & ~found[0], digits + found[1]
        if len(levels) == depth and digits >= enough:
            return levels
    return []


def _level(keys: Keys, figures: Floats, among: Flags, depth: int) -> tuple[Flags, int] | None:
    """The rows that each head a block, and the digits that prove it.

    Each of the `depth` levels under a heading comes to the heading's figures once.
    """
    rows = np.flatnonzero(among)
    heads, digits, start = np.zeros(len(figures), bool), 0, 0
    while start < len(rows):
        stated, size = figures[rows[start]], _block_size(figures, rows[start:], depth)
        block = rows[start : start + size + 1]
        if not size or (start > _ROWS_WITHOUT_PROOF and not digits):
            return None
        if keys.date and len(set(keys.date.codes[block].tolist())) > 1:
            return None
        # Two ads may be alike, and a row of zeros adds nothing.
        if (figures[block[1:]] > 0).any(axis=1).sum() > depth:
            digits += _digits(stated)
        heads[rows[start]] = True
        start += size + 1
    return heads, digits


def _block_size(figures: Floats, rows: np.ndarray, depth: int) -> int:
    """How many rows after the first come to `depth` times its figures, with any zeros at their end."""
    stated, reach = depth * figures[rows[0]], 16
    while True:
        below = np.nan_to_num(figures[rows[1:reach]])
        sums, allowed = below.cumsum(axis=0), _slack(below, np.arange(1, len(below) + 1)[:, None])
        if reach >= len(rows) or (sums[-1] > stated + allowed[-1]).any():
            return int(np.flatnonzero(_agree(stated, sums, allowed).all(axis=1)).max(initial=-1)) + 1
        reach *= 8


def without_segments(draft: Draft) -> Draft:
    """Leaves out the rows into which a column splits a parent row, which leaves that column blank.

    It is the parent that is kept, as segments may lack the metrics that cannot be split.
    """
    keys = draft.keys
    for cells in (each for each in keys.others if each.blank.any() and not each.blank.all()):
        shared = [each for each in keys.all if each not in keys.others or not each.blank[cells.blank].all()]
        family = grouped([each.alike for each in shared], len(draft.table))[0]
        if (segments := _under_parents(cells, family, draft.figures)).any():
            skipped = f"{count(int(segments.sum()), 'row')} by {quoted(cells.header)} skipped"
            draft.note(f"{skipped}, as the rows that leave it blank hold the same figures.")
            return draft.take(~segments)
    return draft


def _under_parents(cells: Cells, family: Ints, figures: Floats) -> Flags:
    families = int(family.max()) + 1
    segments = ~cells.blank & (np.bincount(family[cells.blank], minlength=families) > 0)[family]
    sizes = np.bincount(family[segments], minlength=families)
    whole, parts = (
        np.nan_to_num(sum_by(family[rows], figures[rows], families)[sizes > 0])
        for rows in (cells.blank, segments)
    )
    allowed = _slack(figures, sizes[sizes > 0, None])
    if key(cells.header) in map(key, WORDS["segments"]):
        return segments & (parts <= whole + allowed).all()
    # Any other column may be a remark, so the figures must prove it.
    is_split = parts.any(axis=0)
    is_proven = segments.sum() > 1 and is_split.any() and whole[:, ~is_split].any()
    return segments & (is_proven and _agree(whole, parts, allowed)[:, is_split].all())


def check_sums(results: Draft, totals: Draft, is_proven: bool) -> None:
    """Compares the results with the total rows and the summary, and looks for rows that count twice."""
    if len(totals.table):
        results.note(f"{count(totals.table.file_rows, 'total row')} skipped.")
        is_scoped = any(
            ":" in text and is_total_label(text) for each in totals.keys.all for text in each.texts
        )
        results.doubt(_against_totals(results, _as_stated(totals), is_proven, is_scoped))
    results.doubt(_against_totals(results, _summarised(results)), _double_counting(results))


def _against_totals(
    draft: Draft, stated: Floats, is_proven: bool = False, is_scoped: bool = False
) -> Findings:
    """Compares the results with the file's total rows, as rows × METRICS. Subtotals may be proven already.

    A file may total the listed rows, the whole account and each kind of campaign, so it is enough that one
    of its totals agrees, or all together. A total that `is_scoped`, as "Total: Account" is, may be larger.
    """
    figures, stated = draft.figures, stated[~np.isnan(stated).all(axis=1)]
    if not len(stated):
        return
    ours = _sums_of(figures, np.ones(len(figures), bool)).round(6)
    together = sum_by(np.zeros(len(stated), np.int64), stated, 1)[0]
    candidates = np.vstack([stated, together, np.fmax.reduce(stated)])
    agrees = _agree(candidates, ours, _slack(figures, len(figures)))
    if agrees.all(axis=1).any() and _TOTAL_AGREES not in draft.table.remarks.confirmations:
        draft.table.remarks.confirmations.append(_TOTAL_AGREES)
    if agrees.all(axis=1).any() or is_proven:
        return
    closest = int(np.nansum(np.abs(candidates - ours) / np.maximum(ours, 1), axis=1).argmin())
    total, headers = candidates[closest], [draft.metric_headers.get(metric, "") for metric in METRICS]
    differences = " and ".join(
        f"{ours[at]:,.15g} under {quoted(headers[at])}, where its total is {total[at]:,.15g}"
        for at in np.flatnonzero(~agrees[closest])[:2]
    )
    finding = f"The file’s rows come to {differences}."
    # A total counts people once, and has no sum for results of several kinds.
    adds_up = [not ("results" in kinds_of(each) or mentions("unique", each)) for each in headers]
    judged = ~agrees[closest] & adds_up
    if (ours > (together if is_scoped else total) * _GROSS_EXCESS)[judged].any():
        yield f"{finding} Some may be in it twice, or the total may be out of date."
    elif (ours * _GROSS_EXCESS < total)[judged].any() and not (is_scoped or draft.habit.has_larger_total):
        yield f"{finding} Rows may be missing. {_LARGER_TOTAL}"
    else:
        draft.note(f"{finding} {_LARGER_TOTAL}")


def _summarised(draft: Draft) -> Floats:
    """Figures such as "Total spend, 36.75" above or below the table, as one total row."""
    stated = np.full((1, len(METRICS)), np.nan)
    for (metric, header), (label, cell) in product(draft.metric_headers.items(), draft.table.summary):
        if metric_of(label) is metric and (is_total_label(label) or key(label) == key(header)):
            ours, values = np.nansum(draft.figure(metric)), filter(np.isfinite, readings(cell, True))
            stated[0, METRICS.index(metric)] = min(values, key=lambda each: abs(each - ours), default=np.nan)
    return stated


def _double_counting(draft: Draft) -> Findings:
    """Looks for a row that is the sum of others, and for two sets of rows that hold the same results."""
    for row in draft.table.numbers[_sums_of_neighbours(draft.figures)][:1]:
        yield f"Row {row} equals the sum of the rows next to it. If it is a subtotal, delete such rows."
    for names in draft.keys.names[:1]:
        derived = names.where(lambda text: text.casefold() in WORDS["derived"])
        if derived.any() and not derived.all():
            own, others = (_sums_of(draft.figures, rows) / rows.sum() for rows in (derived, ~derived))
            if np.allclose(own, others, rtol=_NEAR_MEAN, atol=0.5):
                row = draft.table.numbers[derived.argmax()]
                yield f"Row {row} is the average of the others. If it is no ad, delete such rows."
    for cells in (each for each in draft.keys.others if 1 < len(each.distinct) <= _MOST_PARTS):
        parts = np.nan_to_num(sum_by(cells.codes, draft.figures, len(cells.distinct)))
        sizes, allowed = np.bincount(cells.codes), _slack(parts, len(draft.figures))
        for one, other in combinations(range(len(parts)), 2):
            are_equal = _agree(parts[one], parts[other], allowed).all() and _is_telling(parts[one])
            if are_equal and sizes[one] != sizes[other]:
                both = f"{quoted(cells.texts[one])} and {quoted(cells.texts[other])}"
                yield f"{both} under {quoted(cells.header)} come to the same figures, so may count twice."
                return
