"""Reported and adjusted figures side by side, and the roles that names suggest."""

import re
from dataclasses import dataclass, replace

from app.planner.creatives import WINDOW
from app.planner.rows import Row, multipliers, rows_at
from app.planner.sums import extent, figures_by, joined, latest_results, together
from app.records.ads import Level
from app.records.outcomes import Adjustment, Role
from app.records.reports import Figures
from app.records.results import Period, Results
from app.records.settings import Settings

# Starting points for the user's own judgement. They are not measured.
USUAL_MULTIPLIERS = {Role.PROSPECTING: 1.0, Role.BRAND: 0.3, Role.RETARGETING: 0.5}

_ROLE_WORDS = {
    Role.RETARGETING: r"re ?(target|market)\w*|rmkt?|rtg|rlsa|abandon\w*|(web)?site visitors",
    Role.BRAND: r"(brand(ed)?|trademark|marke|marca|marque)(?! (awareness|lift|video|new|reach)\b)",
}
_DENIED = r"\b(non?|not|ex|excl\w*|without|ohne|sin|hors) (re )?\w+"


@dataclass(frozen=True)
class Line:
    """A channel, or a row of the plan."""

    level: Level
    key: str
    name: str
    own: Adjustment | None
    suggested_role: Role | None  # from its name, where it has no adjustment of its own
    reported: Figures
    adjusted: Figures  # each ad counts by the nearest adjustment above it


@dataclass(frozen=True)
class Adjusted:
    span: Period | None
    reported: Figures
    adjusted: Figures
    lines: tuple[Line, ...]  # channels first, and the largest first


def adjusted_figures(results: Results, settings: Settings) -> Adjusted:
    """Over the last four weeks. Every stored adjustment has a line while its subject is there."""
    results = latest_results(results, WINDOW)
    reported = [
        Figures(**each) for each in figures_by(results, settings.goal, results.ad_index, len(results.ads))
    ]
    factors = multipliers(results.ads, settings.adjustments).tolist()
    adjusted = [
        replace(each, successes=each.successes * factor, successes_alone=each.successes_alone * factor)
        for each, factor in zip(reported, factors, strict=True)
    ]
    stored = {(each.level, each.key): each for each in settings.adjustments}

    def line(row: Row) -> Line:
        own = next((stored[row.level, key] for key in row.keys if (row.level, key) in stored), None)
        figures = (together([each[at] for at in row.members]) for each in (reported, adjusted))
        return Line(row.level, row.key, row.name, own, None if own else _suggested_role(row), *figures)

    lines: dict[tuple[Level, str], Line] = {}
    for level in {Level.CHANNEL, settings.level, *(each.level for each in settings.adjustments)}:
        for each in map(line, rows_at(results.ads, level, results.holders)):
            if each.own or level is settings.level or each.level is Level.CHANNEL:
                lines.setdefault((each.level, each.key), each)
    ordered = sorted(
        lines.values(), key=lambda each: (each.level is not Level.CHANNEL, -each.reported.exposure, each.key)
    )
    return Adjusted(extent(joined(results.periods)), together(reported), together(adjusted), tuple(ordered))


def _suggested_role(row: Row) -> Role | None:
    names = (row.ad.name, row.ad.group, row.ad.campaign)
    return None if row.level is Level.CHANNEL else next(filter(None, map(role_in, names)), None)


def role_in(name: str) -> Role | None:
    """`Search_Brand_DE` is brand search; `Non-brand` and `Brand awareness` are not."""
    words = " ".join(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()))
    words = re.sub(_DENIED, "", words)
    return next(
        (role for role, pattern in _ROLE_WORDS.items() if re.search(rf"\b({pattern})\b", words)), None
    )
