"""A CRM's daily sums become outcomes of the ads that they name.

Only the sums are stored. They are placed whenever results are loaded, so imports may come in any order.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from operator import attrgetter

import numpy as np

from app.records.ads import NAMES_AND_IDS, Key, Level, channel_key, fold, identity
from app.records.arrays import Flags, Floats, Ints, highest_by
from app.records.outcomes import TAG_SEPARATOR, Stage, Tally
from app.records.results import Metric, Outcome, Results
from app.records.settings import Settings

QUALIFIED, WON, WON_VALUE = Outcome("Qualified leads"), Outcome("Won deals"), Outcome("Won value", True)
LONGEST_WAIT = 30  # days from an ad's last result to a lead that it still gets
NOTICEABLE = 0.05  # of all that a CRM counts

# The first that fits a stage's name.
_STAGE_WORDS = {
    Stage.REJECTED: r"(dis|un|not )qualif|junk|spam|reject|invalid|duplicate|not interested|no fit",
    Stage.WON: r"\b(closed ?)?won\b|^customer$",
    Stage.QUALIFIED: r"qualified|\b[ms]ql\b|opportunity|scheduled|proposal|negotiat|contract sent|bought.in",
    Stage.OPEN: r"^(new|open|lead|subscriber|no stage|in progress|(attempted to )?contact(ed)?|working)$",
}

# How many parts of an ad's `identity` tell its parent at each level from every other.
_DEPTHS = {Level.CHANNEL: 1, Level.CAMPAIGN: 3, Level.GROUP: 4, Level.AD: 5}

Named = dict[str, dict[int, Key]]  # for a name or an ID: each ad that bears it, and what it names there
Daily = dict[str, dict[int, float]]  # an outcome's figures, by tag and day


@dataclass(frozen=True)
class Unmatched:
    """What a CRM counts under one tag that names no row for certain."""

    tag: str
    count: float
    is_answered: bool  # it names no ad at all, or the user has said that it is none of these


def stage_named(name: str, settings: Settings) -> Stage | None:
    """What a stage means. None for a name that only the team can explain, such as “Closed lost”."""
    said = (each.stage for each in settings.stages if fold(each.name) == fold(name))
    guessed = (stage for stage, words in _STAGE_WORDS.items() if re.search(words, fold(name)))
    return next(chain(said, guessed), None)


def unexplained_stages(results: Results, settings: Settings) -> list[str]:
    names = dict.fromkeys(each.stage for each in results.tallies if not each.is_column)
    return [name for name in names if stage_named(name, settings) is None]


def unmatched_tags(results: Results, settings: Settings) -> list[Unmatched]:
    """The tags whose figures count for no ad, the largest first."""
    return _unmatched(results.tallies, _ads_by_tag(results, settings))


def with_tallies_placed(results: Results, settings: Settings) -> Results:
    """The results, with each outcome that the CRM gives worked out afresh for the days that it spans.

    A tag's figure is shared among its ads as their conversions are. An ad that no tag names gets zero, unless
    its channel is unknown to the CRM or much is still unmatched: then its figure is missing.
    """
    if not (results.tallies and len(results) and results.periods[0].dated):
        return results
    named, by_outcome = _ads_by_tag(results, settings), _figures_by_outcome(results.tallies, settings)
    known = {each.key for each in results.outcomes}
    results = results.on_outcomes([*results.outcomes, *(new for new in by_outcome if new.key not in known)])
    values, (first, last) = results.values.copy(), results.bounds()
    is_covered = _covered_ads(results, named)[results.ad_index]
    rows_of = {tag: np.flatnonzero(np.isin(results.ad_index, ads)) for tag, ads in named.items() if ads}
    for outcome, by_tag in by_outcome.items():
        days = [day for figures in by_tag.values() for day in figures]
        placed = np.zeros(len(results))
        for tag in sorted(by_tag.keys() & rows_of.keys()):
            placed[rows_of[tag]] += _shared_out(by_tag[tag], results, rows_of[tag], first, last)
        is_spanned = (last >= min(days)) & (first <= max(days))
        column = values[:, results.column_keys.index(outcome.key)]
        column[is_spanned] = np.where(is_covered, placed.round(6), np.nan)[is_spanned]
    return replace(results, values=values)


def _figures_by_outcome(tallies: Sequence[Tally], settings: Settings) -> dict[Outcome, Daily]:
    """Each outcome's figures. A list of leads gives zero even where no lead has got as far as the outcome."""
    stages = {name: stage_named(name, settings) for name in {each.stage for each in tallies}}
    has_won = any(stages[each.stage] is Stage.WON for each in tallies if not each.is_column)
    found: dict[Outcome, Daily] = defaultdict(lambda: defaultdict(lambda: defaultdict(float)))
    for each in tallies:
        is_won = stages[each.stage] is Stage.WON
        if each.is_column:
            figures = {Outcome(each.stage, each.count is None): each.count or each.amount}
        else:
            figures = {QUALIFIED: each.count if is_won or stages[each.stage] is Stage.QUALIFIED else 0}
            if has_won:
                figures[WON] = each.count if is_won else 0
            if has_won and each.amount is not None:
                figures[WON_VALUE] = each.amount if is_won else 0
        for outcome, figure in figures.items():
            found[outcome][each.tag][each.day] += figure or 0
    return found


def _shared_out(figures: dict[int, float], results: Results, rows: Ints, first: Ints, last: Ints) -> Floats:
    """Each day's figure goes to the rows of that day or, where the ads did not run, of the latest before."""
    if not len(rows):
        return np.zeros(0)
    days, amounts = np.array(list(figures)), np.array(list(figures.values()), float)
    starts, period_of_row = np.unique(first[rows], return_inverse=True)
    period = starts.searchsorted(days, "right") - 1
    ends = highest_by(period_of_row, last[rows], len(starts))
    fits = (period >= 0) & (days <= ends[period] + LONGEST_WAIT) & (days <= last.max())
    conversions, spend = results.column(Metric.CONVERSIONS)[rows], results.column(Metric.SPEND)[rows]
    weights = np.nan_to_num(conversions) + 1e-9 * np.nan_to_num(spend) + 1e-15
    shares = weights / np.bincount(period_of_row, weights)[period_of_row]
    return np.bincount(period[fits], amounts[fits], len(starts))[period_of_row] * shares


def _ads_by_tag(results: Results, settings: Settings) -> dict[str, list[int] | None]:
    """For each tag, the positions of its ads. None where that is not certain."""
    paths = [identity(ad) for ad in results.ads]
    places = {str(ad.id): at for at, ad in enumerate(results.ads)}
    said: dict[str, list[int] | None] = {}
    for each in settings.tag_matches:
        if each.covers is None:
            said[fold(each.tag)] = []
        elif each.key in places:
            path = paths[places[each.key]][: _DEPTHS[each.covers]]
            said[fold(each.tag)] = [at for at, own in enumerate(paths) if own[: len(path)] == path]
    former = [(places[key], each.former) for each in results.aliases if (key := str(each.ad_id)) in places]
    named: Named = defaultdict(dict)
    for at, ad in (*former, *enumerate(results.ads)):
        for level, fields in NAMES_AND_IDS.items():
            for text in filter(None, attrgetter(*fields)(ad)):
                named[_slug(text)][at] = paths[at][: _DEPTHS[level]]
    tags = {each.tag for each in results.tallies}
    return {tag: said.get(fold(tag), _ads_named(tag, named) if tag else []) for tag in tags}


def _slug(name: str) -> str:
    """Names are the same as anywhere else, and also as a UTM tag spells them: `solar_leads`."""
    return re.sub(r"(%20|[\s_+-])+", " ", fold(name)).strip()


def _ads_named(tag: str, named: Named) -> list[int] | None:
    """The ads that fit every part of the tag that is known, if those lie in one ad, group or campaign."""
    texts = [tag] if _slug(tag) in named else tag.split(TAG_SEPARATOR)
    parts = [named[slug] for slug in map(_slug, texts) if slug in named]
    ads = sorted(set.intersection(*map(set, parts))) if parts else []
    return ads if ads and all(len({part[at] for at in ads}) == 1 for part in parts) else None


def _unmatched(tallies: Sequence[Tally], named: dict[str, list[int] | None]) -> list[Unmatched]:
    counts: dict[str, float] = defaultdict(float)
    for each in tallies:
        if not named[each.tag]:
            counts[each.tag] += each.count or 0
    found = [Unmatched(tag, count, named[tag] is not None) for tag, count in counts.items()]
    return sorted(found, key=lambda each: (-each.count, each.tag))


def _covered_ads(results: Results, named: dict[str, list[int] | None]) -> Flags:
    """The ads for which the CRM's silence means zero."""
    is_named = np.zeros(len(results.ads), bool)
    is_named[[at for ads in named.values() for at in ads or ()]] = True
    in_doubt = sum(each.count for each in _unmatched(results.tallies, named) if not each.is_answered)
    if in_doubt > NOTICEABLE * sum(each.count or 0 for each in results.tallies if each.tag):
        return is_named
    channels = np.array([channel_key(ad.channel) for ad in results.ads])
    return np.isin(channels, channels[is_named])
