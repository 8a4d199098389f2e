"""Settles what the figures are counted in: currency, unit of money and kind of conversion.

The file's own rates, and what is possible, show a wrong unit or a wrong column. Both are checked here.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from app.formats import count
from app.readers.cells import Cells, has_digit, is_blank, key, quoted
from app.readers.draft import Draft, Findings
from app.readers.numbers import DIVISORS, FLOAT_NOISE, Figures, Sample, read_amounts, split_amount
from app.readers.reading import EVERY_KIND, NO_KIND, Meaning, MoneyUnit
from app.readers.vocabulary import (
    WORDS,
    classify,
    currencies_of,
    headed_as,
    kinds_of,
    metric_of,
    split_unit,
    unit_of,
)
from app.records.ads import PER_DOLLAR
from app.records.arrays import Floats
from app.records.errors import Refusal
from app.records.results import METRICS, Metric, Results

_BARE = re.compile(r"[\d.,]*").fullmatch
_DEAREST = {Metric.CLICKS: 1_000, Metric.IMPRESSIONS: 15, Metric.CONVERSIONS: 100_000}  # in dollars, for one
_TOO_DEAR_IF_WHOLE = 0.02  # of the dearest impression, so $300 for a thousand: such amounts may be cents
_ONLY_IN_MICROS = 100  # times the dearest price
_PER_DOLLAR_IF_UNKNOWN = 100
_MOST_PER_REVENUE = 10  # of spend, where only the revenue has cents
_MANY_IMPRESSIONS = 10_000  # with fewer, whole amounts may be a typed example
_LOWEST_RETURN = {MoneyUnit.CENTS: 5, MoneyUnit.MICROS: 1_000}  # spend over revenue, if both have that unit
_FEWEST_PRICED = 20
_MICROS_IN_CENT = 10_000
_HIGHEST_ROAS = 50  # more is in per cent, without saying so
_FEWEST_STEPS = 10  # of its last digit; a ROAS of 0.02 may be a quarter off
_KINDS_NAMED = 4
_MOST_PER_CLICK = 5  # conversions; some follow a mere view
_MOST_AS_MONEY = 2  # likewise, where they have decimals as money does
_MOST_PER_IMPRESSION = 0.2  # of Meta's results, which may be any kind of action
_MANY, _MANY_RESULTS = 50, 500  # fewer may be chance
_FEWEST_BARREN = 5  # rows without conversions
_FEWEST_RISES, _FEWEST_PERIODS = 8, 5  # fewer may be a campaign that is starting up
_MOSTLY = 0.8  # of the steps from one period to the next; an ad may be paused for some
_LEAST_AGREEING = 0.85  # of the rows; a total row may work its rate out in another way
_MOST_BITS_IN_ROW, _BITS_OF_PROOF = 10, 16  # a match to one part in 2ⁿ is n bits


class Rate(NamedTuple):
    """numerator / denominator × 10 ** power"""

    name: str  # as the preview says it
    numerator: Metric
    denominator: Metric
    powers: tuple[int, ...]  # a rate may be in per cent
    # Further powers that are no fault: an API has prices in cents or micros, and reach goes by the thousand.
    harmless_shifts: tuple[int, ...] = ()


# By the list under [cells.header] that holds the rate's usual headers.
RATES = {
    "ctr": Rate("CTR", Metric.CLICKS, Metric.IMPRESSIONS, (0, 2)),
    "cpc": Rate("CPC", Metric.SPEND, Metric.CLICKS, (0,), (2, 6)),
    "cpm": Rate("CPM", Metric.SPEND, Metric.IMPRESSIONS, (3,), (2, 6)),
    "cpa": Rate("cost per result", Metric.SPEND, Metric.CONVERSIONS, (0,), (2, 3, 6)),
    "cvr": Rate("conversion rate", Metric.CONVERSIONS, Metric.CLICKS, (0, 2)),
    "roas": Rate("ROAS", Metric.REVENUE, Metric.SPEND, (0, 2)),
}


def to_whole_units(draft: Draft, stated: Sequence[str], assumed: str) -> MoneyUnit | None:
    """Divides the amounts whose header gives no unit, and returns theirs.

    `stated` is what the file says of its currency, and `assumed` the campaign's.
    """
    has_unit = {each: unit_of(header) is not MoneyUnit.WHOLE for each, header in draft.metric_headers.items()}
    if has_unit.get(Metric.SPEND) or draft.is_ours:
        return None
    unit = _unit_by_rates(draft) or draft.answers.money_unit or _unit_by_prices(draft, stated, assumed)
    if unit and unit is not MoneyUnit.WHOLE:
        spend, revenue = draft.figure(Metric.SPEND), draft.figure(Metric.REVENUE)
        spent, earned = np.nansum(spend), np.nansum(revenue)
        if not (has_unit.get(Metric.REVENUE) or earned % 1) and earned > spent / _LOWEST_RETURN[unit]:
            revenue /= DIVISORS[unit]
        spend /= DIVISORS[unit]
        draft.note(f"Amounts are in {unit}, and are divided by {DIVISORS[unit]:,}.")
    return unit


def _unit_by_rates(draft: Draft) -> MoneyUnit | None:
    """The unit in which the spend gives the file's own CPC, CPM or cost per result."""
    rates = fitting_rates(draft.sample, draft.metric_headers)
    divisors = {10**-shift for rate, shift in rates.items() if rate.numerator is Metric.SPEND}
    return None if 1 in divisors else next((unit for unit in MoneyUnit if DIVISORS[unit] in divisors), None)


def _unit_by_prices(draft: Draft, stated: Sequence[str], assumed: str) -> MoneyUnit | None:
    """Asks for the unit where prices are absurd in the currency, unless only micros can explain them."""
    code, spend = next(iter(stated), assumed), np.nan_to_num(draft.figure(Metric.SPEND))
    per_dollar = PER_DOLLAR.get(code, 1) if code else _PER_DOLLAR_IF_UNKNOWN
    are_whole = not (spend % 1).any()
    # Without a currency they may be dong or rupiah, unless they are whole cents or an API's.
    is_sure = stated or not (spend % _MICROS_IN_CENT).any() or draft.table.of_kind("pipeline")
    is_large = np.nansum(draft.figure(Metric.IMPRESSIONS)) >= _MANY_IMPRESSIONS
    may_be_cents = are_whole and is_large and code not in ("", *WORDS["without_cents"])
    for metric, dearest in _DEAREST.items():
        bought = np.nansum(draft.figure(metric))
        times_too_dear = spend.sum() / per_dollar / max(bought, _FEWEST_PRICED) / dearest if bought else 0
        if are_whole and is_sure and times_too_dear > (_ONLY_IN_MICROS if code else 1):
            return MoneyUnit.MICROS
        if times_too_dear > (_TOO_DEAR_IF_WHOLE if may_be_cents and metric is Metric.IMPRESSIONS else 1):
            return ask_for_unit(draft, f"one {metric[:-1]} costs", spend.sum() / bought)
    revenue = np.nan_to_num(draft.figure(Metric.REVENUE))
    if are_whole and is_large and (revenue % 1).any() and spend.sum() > _MOST_PER_REVENUE * revenue.sum():
        return ask_for_unit(draft, "each 1 of revenue costs", spend.sum() / revenue.sum())
    return None


def ask_for_unit(draft: Draft, subject: str, amount: float) -> MoneyUnit:
    choices = {unit.value: f"{unit.capitalize()}: {amount / DIVISORS[unit]:,.2f}" for unit in MoneyUnit}
    facts = f"Under {quoted(draft.roles[Meaning.SPEND])}, {subject} {amount:,.2f}"
    draft.ask(f"{facts}. What are the amounts in?", "money_unit", choices)
    return MoneyUnit.WHOLE


def work_out_revenue(draft: Draft) -> None:
    """Works revenue out from ROAS, in a file that has no column for it."""
    header = next((each for each in headed_as("roas", draft.sample) if each in draft.table.columns), None)
    if header is None or Meaning.REVENUE in draft.roles or Meaning.SPEND not in draft.roles:
        return
    cells = draft.table.columns[header].mapped(lambda text: text.rstrip("%x× "))
    scale = 100 if draft.sample[header].is_percent or "%" in header else 1
    roas, step = read_amounts(cells, draft.decimal_mark) / scale, min(draft.sample[header].step / scale, 0.01)
    if (roas > 0).any() and _FEWEST_STEPS * step <= np.median(roas[roas > 0]) <= _HIGHEST_ROAS:
        roas = np.nan_to_num(roas) if draft.platform else roas
        draft.figure(Metric.REVENUE)[:] = (draft.figure(Metric.SPEND) * roas).round(2)
        draft.note(f"The file has no revenue, so it is worked out as {quoted(header)} × spend.")


def with_outcomes(draft: Draft) -> Floats:
    """The figures, with a column for each of the file's other outcomes. Only money may be below zero."""
    columns = []
    for outcome, cells in draft.outcome_columns.items():
        values = read_amounts(cells, draft.decimal_mark)
        is_faulty = np.isnan(values) & cells.where(has_digit) | (values < 0) & (not outcome.is_money)
        if is_faulty.any():
            place = draft.table.place(cells, is_faulty)
            raise Refusal(f"{place} cannot be read. Mend it, or say that the column is not used.", "columns")
        columns.append(values)
    return np.column_stack([draft.figures, *columns]) if columns else draft.figures


def _row_currencies(draft: Draft) -> Cells | None:
    """Each row's currency as it is written: in a column of its own, or beside the amount."""
    if cells := draft.column(Meaning.CURRENCY):
        if (unknown := ~(cells.blank | cells.where(currencies_of))).any():
            message = f"{draft.table.place(cells, unknown)} is no currency code, such as EUR."
            draft.ask(message, "columns", {f"{cells.header}=ignore": "Leave the column out"})
        return cells.mapped(lambda text: next(iter(currencies_of(text)), "") if len(text) > 2 else text)
    amounts = (cells for metric, cells in draft.figure_columns.items() if metric.is_money)
    with_units = (cells for cells in amounts if not all(map(_BARE, cells.texts)))
    return next((cells.mapped(lambda text: split_amount(text)[1]) for cells in with_units), None)


def in_one_currency(draft: Draft) -> tuple[Draft, tuple[str, ...]]:
    """The rows that are in one currency, and what that may be, likeliest first."""
    headers = [header for metric, header in draft.metric_headers.items() if metric.is_money]
    headed = _shared(list(map(_headed, headers)))
    if not headed and any(map(_headed, headers)):
        names = " and ".join(map(quoted, headers))
        raise Refusal(f"{names} are in different currencies. Convert one, or leave it out.")
    cells = _row_currencies(draft)
    units = [unit for unit in cells.texts if currencies_of(unit)] if cells else []
    possible = _shared([currencies_of(unit) for unit in units])
    if cells and units and not possible:
        chosen = _chosen(draft, units)
        rows = cells.where(lambda unit: chosen in currencies_of(unit))
        draft.note(f"{count(int((~rows).sum()), 'row')} in another currency left out.")
        return draft.take(rows), (chosen,)
    titles = (title.rpartition(" ") for title in draft.table.titles)  # such as "Currency: EUR"
    titled = _shared([currencies_of(unit) for label, _, unit in titles if "currency" in kinds_of(label)])
    # A header says what the amounts were converted to, whatever the account's own currency.
    return draft, _shared([headed, possible]) or headed or possible or titled


def _headed(header: str) -> tuple[str, ...]:
    """The currencies at a header's end or among its remarks, as in "Cost, ₽, with VAT"."""
    return split_unit(header)[1] or _shared(list(map(currencies_of, header.rstrip(")").split(",")[1:])))


def _shared(options: list[tuple[str, ...]]) -> tuple[str, ...]:
    """The currencies that fit every mention."""
    mentions = list(filter(None, options))
    return tuple(code for code in mentions[0] if all(code in each for each in mentions)) if mentions else ()


def _chosen(draft: Draft, units: list[str]) -> str:
    answer = draft.answers.only_currency
    if answer and any(answer in currencies_of(unit) for unit in units):
        return answer
    codes = sorted({currencies_of(unit)[0] for unit in units})
    message = f"The file has amounts in {' and '.join(codes)}, which cannot be added up. Which should count?"
    draft.ask(message, "only_currency", {code: f"Only the rows in {code}" for code in codes})
    return codes[0]


def count_conversions(draft: Draft) -> list[str] | None:
    """Keeps the results that are conversions, and returns their kinds if the file names any."""
    cells, conversions = draft.column(Meaning.CONVERSIONS), draft.figure(Metric.CONVERSIONS)
    if cells is None:
        return None
    rivals = [each.header for each in draft.table.of_kind(Meaning.CONVERSIONS) if each.has_figures]
    if others := ", ".join(quoted(rival) for rival in rivals if rival not in draft.roles.values()):
        draft.note(f"Conversions are read from {quoted(cells.header)}. The file also has {others}.")
    known = kinds_of(cells.header)
    types = draft.aims if "results" in known else draft.result_types
    if not types or not ({"results", "value"} & set(known) or not (known or kinds_of(types.header))):
        return None
    kinds = types.mapped(lambda text: "" if is_blank(text) else text)
    sums = np.bincount(kinds.codes, np.nan_to_num(conversions), len(kinds.texts))
    spent = np.bincount(kinds.codes, np.nan_to_num(draft.figure(Metric.SPEND)), len(kinds.texts))
    dearest_first = np.lexsort((-sums, -spent))
    found = {kinds.texts[code]: sums[code] for code in dearest_first if sums[code] and kinds.texts[code]}
    in_all = found | {kind: 0.0 for kind in draft.habit.counted_kinds if kind not in found}  # files so far
    wanted = draft.answers.result_types or _plain_choice(draft, types.header, in_all)
    if not wanted and (len(in_all) > 1 or any(classify("objective", kind) == "reach" for kind in found)):
        _ask_for_kinds(draft, cells.header, in_all)
    if wanted and NO_KIND in wanted:
        draft.note(f"{quoted(cells.header)} is not read: it counts {', '.join(map(quoted, found))}.")
        conversions[:] = np.nan
        return []
    counted = [kind for kind in found if not wanted or kind in wanted or EVERY_KIND in wanted]
    if counted:
        draft.note(f"{quoted(cells.header)} counts {', '.join(map(quoted, counted))}.")
    if left_out := [kind for kind in found if kind not in counted]:
        said = draft.note if counted else draft.warn
        said(f"Results of another kind are not counted: {', '.join(map(quoted, left_out))}.")
    conversions[kinds.where(left_out.__contains__)] = 0
    return counted


def _plain_choice(draft: Draft, header: str, found: Collection[str]) -> tuple[str, ...]:
    """The kinds of result to count without asking, or none if the user must choose."""
    aims = {classify("objective", kind) for kind in found}
    known = [kind for kind in found if metric_of(kind) is Metric.CONVERSIONS]
    if key(header).endswith("actiontype"):  # each ad has a row for every action, so they rank as headers do
        return tuple(sorted(known, key=lambda kind: kinds_of(kind)[Metric.CONVERSIONS])[:1])
    if aims == {"reach"} and Meaning.CLICKS in draft.roles:
        return (NO_KIND,)
    return (EVERY_KIND,) if aims == {"leads"} or (aims == {"purchases"} and known == [*found]) else ()


def _ask_for_kinds(draft: Draft, header: str, found: dict[str, float]) -> None:
    named = ", ".join(map(quoted, list(found)[:_KINDS_NAMED]))
    choices = {kind: f"{kind} ({total:,.0f})" for kind, total in found.items()}
    message = f"counts {named}: people who saw an ad, not who acted. Are those conversions?"
    if len(found) > 1:
        message = f"mixes different kinds of result ({named}). Which count as conversions?"
        choices[EVERY_KIND] = "All of them"
    draft.ask(f"{quoted(header)} {message}", "result_types", choices | {NO_KIND: "None of these"})


def running_totals(results: Results) -> Findings:
    """Finds figures that never fall but at a month's start, as totals to date do. Real days scatter."""
    if len(results.periods) < _FEWEST_PERIODS:
        return
    order = np.lexsort((results.period_index, results.ad_index))
    months = np.array([each.start.month if each.dated else 0 for each in results.periods])
    runs_on = (np.diff(results.ad_index[order]) == 0) & (np.diff(months[results.period_index[order]]) == 0)
    rising = 0
    for column in results.values.T[: len(METRICS)]:
        steps = np.diff(column[order])[runs_on]
        if (steps < 0).any():
            return
        rising += (steps > 0).sum() >= max(_FEWEST_RISES, _MOSTLY * len(steps))
    if rising > 1:
        yield "Every figure only ever rises, as running totals do. If so, give each period’s own figures."


def fitting_rates(sample: Sample, chosen: Mapping[Metric, str]) -> dict[Rate, int]:
    """The file's rates that follow from these columns, each with the power of ten by which it is off."""
    found = {}
    for name, rate in RATES.items():
        top, bottom = (sample.get(chosen.get(each, "")) for each in (rate.numerator, rate.denominator))
        powers = [_power(sample[each], top, bottom) for each in headed_as(name, sample) if top and bottom]
        if shifts := [each - usual for each in powers if each is not None for usual in rate.powers]:
            found[rate] = min(shifts, key=abs)
    return found


def confirmed_rates(sample: Sample, chosen: Mapping[Metric, str]) -> set[Rate]:
    return {rate for rate, shift in fitting_rates(sample, chosen).items() if not shift}


def _power(rate: Figures, numerator: Figures, denominator: Figures) -> int | None:
    """The n for which rate = numerator / denominator × 10ⁿ within the file's rounding, if there is one."""
    rows = (denominator.values > 0) & ((numerator.values > 0) | (rate.values > 0))
    stated, ratios = rate.values[rows], numerator.values[rows] / denominator.values[rows]
    if not (both := (stated > 0) & (ratios > 0)).any():
        return None
    power = round(float(np.median(np.log10(stated[both] / ratios[both]))))
    expected = ratios * 10.0**power
    # A whole step, as some platforms cut the digits off.
    allowed = rate.step + expected * (numerator.error[rows] + denominator.error[rows] + FLOAT_NOISE)
    agrees = np.abs(stated - expected) <= allowed
    # A rate that recurs, or a division by one, proves nothing more.
    telling = np.flatnonzero(agrees & (denominator.values[rows] != 1))
    telling = telling[np.unique(stated[telling], return_index=True)[1]]
    bits = np.log2(np.clip(stated[telling] / allowed[telling], 1, 2**_MOST_BITS_IN_ROW)).sum()
    return power if agrees.mean() >= _LEAST_AGREEING and bits >= _BITS_OF_PROOF else None


def against_rates(draft: Draft, unit: MoneyUnit | None) -> Findings:
    """Notes the file's rates that bear the columns out, and finds those that fit other units or columns."""
    chosen, sample = draft.metric_headers, draft.sample
    is_in_whole_units = {unit, *map(unit_of, chosen.values())} <= {None, MoneyUnit.WHOLE}
    confirmed = confirmed_rates(sample, chosen)
    sure = {metric for rate in confirmed for metric in (rate.numerator, rate.denominator)}
    for rate, shift in fitting_rates(sample, chosen).items():
        one, other = sorted((rate.numerator, rate.denominator), key=METRICS.index)
        own = f"the file’s own {rate.name}"
        if not shift:
            draft.table.remarks.confirmations.append(f"{one.capitalize()} and {other} agree with {own}.")
        elif is_in_whole_units and not (shift in rate.harmless_shifts or {one, other} <= sure):
            both = f"{quoted(chosen[one])} and {quoted(chosen[other])}"
            yield f"{both} are {10 ** abs(shift):,} times off {own}. One of them may be in another unit."
    for one, other in combinations(chosen, 2):
        swapped = chosen | {one: chosen[other], other: chosen[one]}
        funnel = [sample[header].total for each in METRICS[:3] if (header := swapped.get(each, "")) in sample]
        gained = confirmed_rates(sample, swapped) if funnel == sorted(funnel, reverse=True) else set()
        if gained > confirmed:
            swap = f"{quoted(chosen[one])} holds the {other} and {quoted(chosen[other])} the {one}"
            yield f"The file’s own {min(gained - confirmed).name} fits only if {swap}. If so, say that."
            return


def impossible_sizes(draft: Draft) -> Findings:
    """Finds more clicks than impressions, and amounts that look like the conversions or their revenue."""
    impressions, clicks, conversions, spend, revenue = draft.figures.T
    if excess := _excess(clicks, impressions, 1, _MANY):
        yield f"{quoted(draft.roles[Meaning.CLICKS])} comes to {excess} impressions. It may be swapped."
    for meaning, amounts in ((Meaning.SPEND, spend), (Meaning.REVENUE, revenue)):
        are_like_counts = 0 < np.nansum(amounts) < np.nansum(conversions) and not np.nansum(amounts % 1)
        if are_like_counts and np.nansum(conversions % 1):
            money, counts = (quoted(draft.roles[each]) for each in (meaning, Meaning.CONVERSIONS))
            yield f"{counts} has decimals, while {money} has none and is smaller. They may be swapped."
    barren = conversions == 0
    if barren.sum() >= _FEWEST_BARREN and ((spend == 0) & (revenue > 0))[barren].all():
        yield f"{quoted(draft.roles[Meaning.SPEND])} is zero wherever nothing converts, as revenue would be."


def ask_about_needs(draft: Draft, needs: set[Metric]) -> None:
    if lacking := [metric for metric in METRICS if metric in needs and np.isnan(draft.figure(metric)).all()]:
        choices = {metric.value: f"Import it without {metric}" for metric in lacking}
        draft.ask(f"The file has no {' or '.join(lacking)}, which the goal needs.", "without", choices)


def ask_about_conversions(draft: Draft, kinds: Sequence[str] | None) -> None:
    """Asks about conversions that look like reach, views or money. `kinds` are those that the file names."""
    headers = draft.metric_headers
    header = headers.get(Metric.CONVERSIONS)
    follow_clicks = {classify("objective", kind) for kind in kinds or ()} <= {"purchases", "leads"}
    if header is None or header in draft.said_columns or not follow_clicks:
        return
    impressions, clicks, conversions, spend, _ = draft.figures.T
    is_vague = "results" in kinds_of(header) and not kinds
    # An account may count several actions for a click, so a platform's header is trusted further.
    is_trusted = (draft.platform or Metric.REVENUE in headers) and not kinds
    may_be_money = (conversions % 1 > 0).any() and not is_trusted
    has_rate = any(Metric.CONVERSIONS in rate for rate in confirmed_rates(draft.sample, headers))
    # Each campaign has its own kind of result, so one that counts reach may hide among the others.
    most = _MOST_PER_IMPRESSION if is_vague else 1
    rows = conversions > (most * impressions if is_vague else -1)
    as_reach = _excess(conversions[rows], impressions[rows], most, _MANY_RESULTS)
    too_many = _excess(conversions, clicks, _MOST_AS_MONEY if may_be_money else _MOST_PER_CLICK, _MANY)
    if as_reach and (np.nansum(spend) or not is_vague) and conversions[rows].sum() > np.nansum(clicks[rows]):
        finding = f"{as_reach} impressions, as reach or views would"
    elif too_many and not (is_vague or has_rate):
        finding = f"{too_many} clicks" + (", and has decimals, as money would" if may_be_money else "")
    else:
        return
    choices = {f"{header}=conversions": "Yes", f"{header}=ignore": "No: leave it out"}
    if Metric.REVENUE not in headers:
        choices[f"{header}=revenue"] = "No: it is revenue"
    draft.ask(f"{quoted(header)} comes to {finding}. Does it hold conversions?", "columns", choices)


def _excess(counts: Floats, bases: Floats, most_each: float, fewest: int) -> str:
    """Both sums in words, if the counts exceed `fewest` and come to over `most_each` for each base."""
    both = ~np.isnan(counts + bases)
    total, base = counts.sum(where=both), bases.sum(where=both)
    return f"{total:,.0f} on {base:,.0f}" if base and total > max(most_each * base, fewest) else ""
