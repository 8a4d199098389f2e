"""Reads who holds each ad's budget, how much it is, and whether it runs."""

from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal

import numpy as np

from app.readers.ads import Placed
from app.readers.cells import Cells, differing, grouped, has_digit, has_figure, is_blank, quoted, tells_apart
from app.readers.dates import span, stamps_in
from app.readers.draft import Draft
from app.readers.numbers import read_amounts
from app.readers.reading import LEVELS, DateOrder, Meaning
from app.readers.values import ask_for_unit
from app.readers.vocabulary import WORDS, classify, kinds_of
from app.records.ads import (
    NAMES_AND_IDS,
    Ad,
    Bidding,
    BidStrategy,
    Budget,
    BudgetHolder,
    BudgetKind,
    Delivery,
    Key,
    Level,
    identity,
    level_of,
    place_of,
)
from app.records.arrays import Floats, Ints, numbered
from app.records.results import Metric

_LEVELS = tuple(NAMES_AND_IDS)  # finest first
_TARGETS = (BidStrategy.TARGET_CPA, BidStrategy.TARGET_ROAS)  # each is also a kind of header
_SURER = list(Delivery)  # of several statuses, the last in this order holds
_LEAST_USE = 0.04  # if few budgets are used this far in a day, they are in cents, or for a month
_USE = 0.2, 2.5  # the usual range; a week's budget, or a month's, falls below it
_IN_CENTS, _CENTS = ("daily_budget", "lifetime_budget"), 100  # as Meta's API writes them
_MOST_USE = 10  # a platform may spend twice a daily budget, and the budget may have been cut since


def with_delivery(placed: Placed) -> tuple[Ad, ...]:
    """The ads with their objective and delivery. An ad does not run if one of its parents does not."""
    draft, aims = placed.draft, dict[int, str]()
    if cells := draft.aims:
        named = cells.mapped(lambda text: text if draft.is_ours else classify("objective", text))
        aims = {ad: named.text(row) for ad, row in placed.latest_among(np.flatnonzero(~named.blank)).items()}
    return tuple(
        replace(placed.ads[ad], objective=aims.get(ad, ""), delivery=_delivery(draft, Level.AD, row))
        for ad, row in placed.latest.items()
    )


def _delivery(draft: Draft, level: Level, row: int) -> Delivery:
    """Reads the statuses at a level and above it. A plain "Status" is the finest level's."""
    kinds = [f"{each}_status" for each in _LEVELS[_LEVELS.index(level) :]]
    if not any(each in draft.roles for finer in LEVELS[: _LEVELS.index(level)] for each in finer):
        kinds.append("status")
    if draft.is_ours:
        kinds = ["status" if level is Level.AD else "budget_status"]
    words = (classify("delivery", cells.text(row)) for cells in draft.of_kind(*kinds))
    return max(map(Delivery, filter(None, words)), key=_SURER.index, default=Delivery.UNKNOWN)


def read_holders(placed: Placed) -> tuple[BudgetHolder, ...]:
    """Finds the budget holders: always in a platform's export, and elsewhere only beside amounts."""
    draft, columns = placed.draft, placed.draft.budget_columns
    if not (draft.platform or columns or draft.table.of_kind("budget_level")):
        return ()
    amounts, setters = np.full(len(placed.ad_index), np.nan), np.zeros(len(placed.ad_index), np.int64)
    for index, cells in reversed(list(enumerate(columns))):
        values = read_amounts(cells, draft.decimal_mark)
        amounts[values > 0], setters[values > 0] = values[values > 0], index
    holders, holder_index = _holders(placed, amounts, setters)
    shown = (amounts > 0) & (holder_index >= 0)
    # Several holders of one name pass for one, unless their amounts differ.
    mixed = holder_index[shown][differing(amounts[shown], [holder_index[shown], placed.spans.first[shown]])]
    if len(mixed):
        name = quoted(holders[mixed[0]].place.name)
        draft.note(f"{name} has several budgets in one period, so none is read. Export the file with IDs.")
        amounts[np.isin(holder_index, mixed)] = np.nan
    # The last entry is for the rows that have no holder.
    is_daily = np.array([*(holder.kind is not BudgetKind.LIFETIME for holder in holders), False])
    divisor = _divisor(placed, holder_index, np.where(is_daily[holder_index], amounts, np.nan))
    if not divisor:
        draft.note(f"{quoted(columns[0].header)} is not read: its amounts do not look like daily budgets.")
        return tuple(holders) if draft.platform else ()
    if divisor > 1:
        draft.note(f"{quoted(columns[0].header)} is in cents, and is divided by {divisor}.")
    budgets = _budgets(placed, holder_index, amounts / divisor) if columns else {}
    lost = _lost_shares(placed, holder_index)
    return tuple(
        replace(holder, budgets=(*budgets.get(each, ()),), lost_shares=(*lost.get(each, ()),))
        for each, holder in enumerate(holders)
    )


def _holders(placed: Placed, amounts: Floats, setters: Ints) -> tuple[list[BudgetHolder], Ints]:
    """Each holder as its latest row describes it, and each row's holder, or -1 if none has its amount."""
    usual, last = _usual_level(placed, amounts), placed.spans.last
    numbers: dict[tuple[Level, Key], int] = {}
    latest: dict[int, tuple[Level, Ad, BudgetKind, int]] = {}
    holder_of_ad = np.full(len(placed.ads), -1)
    for ad, row in placed.latest.items():
        setter = placed.draft.budget_columns[setters[row]] if amounts[row] > 0 else None
        level, kind = _level_and_kind(placed.draft, placed.ads[ad], row, setter, usual)
        if level is not None:
            place = place_of(placed.ads[ad], level)
            number = holder_of_ad[ad] = numbers.setdefault((level, identity(place)), len(numbers))
            if number not in latest or last[latest[number][-1]] < last[row]:
                latest[number] = level, place, kind, row
    holder_of_ad[np.isin(holder_of_ad, [at for at in latest if latest[at][2] is BudgetKind.ELSEWHERE])] = -1
    return [_described(placed, *each) for each in latest.values()], holder_of_ad[placed.ad_index]


def _described(placed: Placed, level: Level, place: Ad, kind: BudgetKind, row: int) -> BudgetHolder:
    """A holder with its budget's name, its bidding and its last day, from its latest row."""
    draft, is_shared = placed.draft, kind is BudgetKind.SHARED
    # An ad set's end says nothing of its campaign's.
    has_own_end = level is Level.GROUP or Meaning.GROUP not in draft.roles or draft.is_ours
    stamps = [each for each in stamps_in(_text(draft, "last_day", row)) if each.year and has_own_end]
    orders = [placed.spans.order] if placed.spans.order else DateOrder
    ends = {found.last for order in orders if (found := span(stamps, order))}
    return BudgetHolder(
        level,
        place,
        kind,
        _delivery(draft, level, row),
        budget_id=_text(draft, "budget_id", row).strip("[]") if is_shared or draft.is_ours else "",
        budget_name=_text(draft, "shared_budget", row) if is_shared else "",
        bidding=_bidding(draft, row),
        ends_on=ends.pop() if len(ends) == 1 else None,
    )


def _bidding(draft: Draft, row: int) -> Bidding | None:
    strategy = classify("bidding", _text(draft, "bid_strategy", row))
    if strategy in ("", BidStrategy.MAXIMISE):  # Google's "Maximize conversions" may have a target
        strategy = next((each for each in _TARGETS if has_figure(_text(draft, each, row))), strategy)
    if not strategy:
        return None
    has_target = strategy in (*_TARGETS, BidStrategy.BID_CAP)
    text = (_text(draft, strategy, row) or _text(draft, "bid", row)) if has_target else ""
    cells = Cells("", [text.rstrip("% ")], np.zeros(1, int))
    target = read_amounts(cells, draft.decimal_mark)[0] / (100 if "%" in text else 1)
    is_limited = classify("limit", _text(draft, "status_reasons", row)) == "target"
    return Bidding(BidStrategy(strategy), _decimal(target) if target > 0 else None, is_limited)


def _text(draft: Draft, kind: str, row: int) -> str:
    """A row's first cell with something in it, among the columns of one kind."""
    return next((text for cells in draft.table.of_kind(kind) if not is_blank(text := cells.text(row))), "")


def _has(ad: Ad, level: Level) -> bool:
    return any(getattr(ad, field) for field in NAMES_AND_IDS[level])


def _usual_level(placed: Placed, amounts: Floats) -> Level:
    """Where the platform sets budgets or, in another file, the highest level whose ads show one amount."""
    if placed.draft.platform:
        return Level.GROUP if placed.draft.platform in WORDS["budgets_on_groups"] else Level.CAMPAIGN
    for level in (Level.CAMPAIGN, Level.GROUP):
        if all(_has(ad, level) for ad in placed.ads):
            places = numbered(place_of(ad, level) for ad in placed.ads)[placed.ad_index]
            if not tells_apart(amounts, [places, placed.spans.first], amounts > 0):
                return level
    return Level.AD


def _level_and_kind(
    draft: Draft, ad: Ad, row: int, setter: Cells | None, usual: Level
) -> tuple[Level | None, BudgetKind]:
    """Where an ad's budget is set, and its kind. `setter` is the column with an amount in its latest row."""
    is_campaign = level_of(ad) is Level.CAMPAIGN
    headed = kinds_of(setter.header) if setter else {}
    words = [cells.text(row) for cells in draft.budget_columns if "group_budget" in kinds_of(cells.header)]
    if draft.is_ours:
        text = next((cells.text(row) for cells in draft.table.of_kind("budget_level")), usual)
        level = Level(text) if text in _LEVELS else None
    elif not setter and any(not (is_blank(text) or has_digit(text)) for text in words):
        # "Using campaign budget" in any language or, in a report on campaigns, "Using ad set budget".
        level = Level.GROUP if is_campaign else Level.CAMPAIGN
    elif "group_budget" in headed and not is_campaign:
        level = Level.GROUP
    elif "campaign_budget" in headed or not (draft.platform or setter):
        level = Level.CAMPAIGN if setter else None
    else:
        level = usual if _has(ad, usual) else Level.CAMPAIGN
    if level is not None and not _has(ad, level):
        return next((each for each in _LEVELS[1:] if _has(ad, each)), None), BudgetKind.ELSEWHERE
    types = [cells.text(row) for cells in draft.table.of_kind("budget_type")]
    is_shared = _text(draft, "shared_budget", row) not in ("", ad.campaign)
    named = (classify("budget", text) for text in (*types, setter.header if setter else ""))
    kind = BudgetKind(next(filter(None, named), BudgetKind.UNKNOWN))
    return level, BudgetKind.SHARED if is_shared else kind


def _divisor(placed: Placed, holder_index: Ints, amounts: Floats) -> int | None:
    """The divisor that puts daily budgets in the spend's unit, or None if the amounts cannot be daily."""
    draft, spans = placed.draft, placed.spans
    spend = draft.figure(Metric.SPEND)
    shown = (amounts > 0) & (spend > 0)
    if draft.is_ours or not shown.any():
        return 1
    header, is_called_daily = draft.budget_columns[0].header, bool(draft.table.of_kind("budget_type"))
    group, firsts = grouped([holder_index[shown], spans.first[shown]], int(shown.sum()))
    use = np.bincount(group, spend[shown]) / amounts[shown][firsts]
    daily_use = float(np.median(use / (spans.last - spans.first + 1)[shown][firsts]))
    if header.endswith(_IN_CENTS) and not (amounts % 1 > 0).any() and _USE[0] < _CENTS * daily_use < _USE[1]:
        return _CENTS
    if not (draft.platform or is_called_daily) and (spans.last > spans.first).any():
        return None
    if spans.dated and daily_use > _MOST_USE:
        if Meaning.DATE not in draft.roles and not draft.answers.period:  # the date may be the download's
            draft.ask(f"The spend is {daily_use:,.0f} times the daily budgets. For which days?", "period")
        elif not (draft.answers.money_unit or (spend % 1 > 0).any()):
            ask_for_unit(draft, "for each 1 of daily budget, a day’s spend is", daily_use)
    least = _LEAST_USE if draft.platform or classify("budget", header) else _USE[0]
    return 1 if is_called_daily or np.quantile(use, 0.75) >= least else None


def _by_period(placed: Placed, holder_index: Ints, values: Floats) -> Iterator[tuple[int, int, int, float]]:
    """Each holder's first known value in each period, with the period's ends, in order."""
    rows = np.flatnonzero(~np.isnan(values) & (holder_index >= 0))
    rows = rows[np.unique(holder_index[rows] << 32 | placed.spans.first[rows], return_index=True)[1]]
    columns = holder_index, placed.spans.first, placed.spans.last, values
    return zip(*(column[rows].tolist() for column in columns), strict=True)


def _budgets(placed: Placed, holder_index: Ints, amounts: Floats) -> dict[int, list[Budget]]:
    """Each holder's dated amounts. If none ever changes they are today's, and count for the last day."""
    known = (amounts > 0) & (holder_index >= 0)
    current = dict(zip(holder_index[known].tolist(), amounts[known].tolist(), strict=True))
    today = np.array([current.get(each, np.nan) for each in range(holder_index.max() + 2)])
    if (amounts == today[holder_index])[known].all() and not placed.draft.is_ours:
        day = int(placed.spans.last.max())
        return {holder: [Budget(day, day, _decimal(amount))] for holder, amount in current.items()}
    runs: dict[int, list[Budget]] = {}
    for holder, first, last, amount in _by_period(placed, holder_index, amounts):
        first = last if placed.draft.is_ours else first  # we write the budget on a period's last day
        earlier, budget = runs.setdefault(holder, []), Budget(first, last, _decimal(amount))
        if earlier and earlier[-1].last + 1 >= first and earlier[-1].amount == budget.amount:
            earlier[-1] = Budget(earlier[-1].first, max(last, earlier[-1].last), budget.amount)
        elif not earlier or earlier[-1].last < first:
            earlier.append(budget)
    return runs


def _decimal(amount: float) -> Decimal:
    return Decimal(f"{amount:.15g}")


def _lost_shares(placed: Placed, holder_index: Ints) -> dict[int, list[tuple[int, float]]]:
    """Each holder's impression share lost to budget, from cells such as "12.5%", "> 90%" or "0.125"."""
    lost: dict[int, list[tuple[int, float]]] = {}
    for cells in placed.draft.table.of_kind("lost_share")[:1]:
        shares = read_amounts(cells.mapped(lambda text: text.strip("<> %")), placed.draft.decimal_mark)
        in_percent = "%" in cells.header + "".join(cells.texts) or (shares > 1).any()
        for holder, _, last, share in _by_period(placed, holder_index, shares / (100 if in_percent else 1)):
            lost.setdefault(holder, []).append((last, round(share, 6)))
    return lost
