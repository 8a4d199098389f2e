"""Gives each column its meaning, from its header or else its cells, and asks where a metric is in doubt."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import partial
from itertools import chain

import numpy as np

from app.readers.cells import (
    Cells,
    grouped,
    has_digit,
    has_figure,
    is_blank,
    key,
    mostly,
    quoted,
    tells_apart,
)
from app.readers.dates import is_numbered, is_period, is_stamp, serial_stamps, span, stamps_in
from app.readers.draft import Draft
from app.readers.numbers import Figures, readings, yes_or_no
from app.readers.reading import ACCOUNT, IDENTITY, LEVELS, SEVERAL_COLUMNS, DateOrder, Meaning
from app.readers.sheets import SAMPLE_ROWS, holds_ids, holds_text
from app.readers.values import confirmed_rates
from app.readers.vocabulary import (
    WORDS,
    Tier,
    classify,
    headed_as,
    is_altered,
    kinds_of,
    mentions,
    split_metric,
    split_unit,
    tier_of,
)
from app.records.errors import Question
from app.records.results import METRICS, Metric

IMPRESSIONS, CLICKS, CONVERSIONS, SPEND, REVENUE = METRICS

_is_google_customer = re.compile(r"\d{3}-?\d{3}-?\d{4}").fullmatch
_CELLS_TO_JUDGE = 50
_RECURRING = 1.2  # dates for each ad; a few ads may merely share a name
_ASKED_FIRST = (SPEND, CONVERSIONS, CLICKS, IMPRESSIONS, REVENUE)
_MOST_NAMED = 3  # columns, in the sentence of a question
_MOST_WORDS_IN_RATE = 5
_ROWS_TO_JUDGE = 6
_STRAY = 0.5  # of the leads; fewer purchases have come by chance
_MOST_AMISS = 0.3  # of the rows
_MOST_COUNTED = 1e9  # more is an ID
_HIGHEST_CTR, _MANY_IMPRESSIONS = 0.3, 1_000
_WILDEST_ROAS = 1_000
_CHEAPEST_ORDER, _LEAST_CORRELATION = 5, 0.3


def assign_meanings(draft: Draft) -> None:
    """Fills in `draft.said_columns` and `draft.roles`. What the user said comes first."""
    roles = draft.roles
    _take_answers(draft)
    _assign_metrics(draft)
    for meaning in (*IDENTITY, Meaning.CURRENCY):
        is_split = meaning is Meaning.CHANNEL and set(IDENTITY) & set(roles)
        candidates = _filled(draft, meaning)
        _give(draft, meaning, (cells for cells in candidates if not (is_split and _are_networks(cells))))
    _give(draft, Meaning.AD, _unknown_ads(draft))
    for meaning in ACCOUNT:
        # A customer is an ad account to Google, and a visitor to everybody else.
        google = _that_are(_is_google_customer, _filled(draft, meaning)) if SPEND in roles else []
        others = [cells for cells in _filled(draft, meaning) if "visitor" not in kinds_of(cells.header)]
        _give(draft, meaning, others + google)
    if Meaning.DATE not in roles:
        starts, ends = next((pair for pair in _dates(draft) if pair[0]), ([], []))
        _give(draft, Meaning.DATE, starts)
        _give(draft, Meaning.END, ends)
    if not (draft.platform or draft.columns_for(*LEVELS[0], *LEVELS[1])):
        # Budgets are set by audience, so a campaign's audiences in one period are its groups.
        keys = [cells.alike for cells in draft.columns_for(Meaning.DATE, *IDENTITY)]
        for cells in _filled(draft, "audience")[:1]:
            if tells_apart(cells.codes, keys, ~cells.blank):
                roles[Meaning.GROUP] = cells.header


def _take_answers(draft: Draft) -> None:
    """Gives columns the meanings that the user chose, however the answer spells the header."""
    by_key = {key(header): header for header in draft.table.columns}
    for name, meaning in draft.answers.columns.items():
        if header := name if name in draft.table.columns else by_key.get(key(name)):
            draft.said_columns[header] = meaning
    for header, meaning in draft.said_columns.items():
        if meaning not in SEVERAL_COLUMNS and (first := draft.roles.setdefault(meaning, header)) != header:
            rivals = f"{quoted(first)} and {quoted(header)}"
            raise Question(f"{rivals} cannot both be the {meaning} column.", "columns")


def _give(draft: Draft, meaning: Meaning | Metric, candidates: Iterable[Cells]) -> None:
    """Gives the meaning to the first candidate, unless a column has it already."""
    for cells in candidates:
        draft.roles.setdefault(meaning, cells.header)


def _filled(draft: Draft, kind: str, tier: Tier | None = None) -> list[Cells]:
    """The free columns of a kind that have something in them."""
    found = (cells for cells in draft.free(kind) if tier in (None, tier_of(cells.header, kind)))
    return [cells for cells in found if not cells.blank.all()]


def _that_are(test: Callable[[str], object], columns: Iterable[Cells]) -> list[Cells]:
    return [cells for cells in columns if mostly(cells.texts[:_CELLS_TO_JUDGE], test)]


def _are_networks(cells: Cells) -> bool:
    """Whether a column that may hold channels has only the places where one platform shows its ads."""
    is_vague = tier_of(cells.header, Meaning.CHANNEL) is Tier.HOMEMADE
    texts = [text for text in cells.texts[:_CELLS_TO_JUDGE] if not is_blank(text)]
    places = {classify("network", text) for text in texts} - {"any"}
    return is_vague and (places == {"search"} or (places == {"meta"} and len(texts) > 1))


def is_breakdown(cells: Cells) -> bool:
    """Whether a column's header or cells show that it splits or describes an ad, and names none."""
    return (
        mentions("breakdown", cells.header)
        or classify("header", cells.header) not in ("", "id", "name")
        or mentions("trait", cells.header)
        or not set(kinds_of(cells.header)) <= {"thing", "ad"}
        or mostly(cells.texts[:_CELLS_TO_JUDGE], lambda text: classify("segment", text) or is_stamp(text))
    )


def _unknown_ads(draft: Draft) -> list[Cells]:
    """The columns that may hold the ads of a sheet which names them in no known way."""
    named, things = set(IDENTITY) & set(draft.roles), _filled(draft, "thing")
    if named - {Meaning.CHANNEL}:
        is_open = Meaning.AD_ID not in named and not draft.platform
        return [cells for cells in things if is_open and key(cells.header) == "name"]
    if draft.table.of_kind("headline"):
        return []
    if named or things:
        return things
    # A lone column of words will do, or the only one that is no breakdown.
    unknown = [each for each in draft.unknown_columns if not (draft.platform or _that_are(is_period, [each]))]
    words = [cells for cells in unknown if holds_text(cells.distinct)]
    names = words if len(words) == 1 else [cells for cells in words if not is_breakdown(cells)]
    if len(names) == 1 and not any(holds_ids(each.header, each.distinct) for each in {*unknown} - {*names}):
        return names
    return [cells for kind in ACCOUNT for cells in _filled(draft, kind) if len(cells.distinct) > 1]


def _dates(draft: Draft) -> Iterator[tuple[list[Cells], list[Cells]]]:
    """Columns that may start and end the periods, likeliest first: days, ranges, weeks, months, numbers."""
    days, usual_days = _filled(draft, "date"), _filled(draft, "date", Tier.USUAL)
    longer = [cells for kind in ("week", "week_ending", "month", "period") for cells in _filled(draft, kind)]
    ends = _that_are(_is_date, _filled(draft, "end", Tier.USUAL))
    yield _that_are(_is_date, days), []
    yield _that_are(_is_date, _filled(draft, "start", Tier.USUAL)), ends
    if not _that_are(is_numbered, days):
        yield _that_are(_is_date, longer), ends
    yield _that_are(is_numbered, [*usual_days, *longer, *days]), []
    # Start and End are the results' own, unless they show themselves to be the campaign's.
    starts = _that_are(has_digit, _filled(draft, "start", Tier.FALLBACK))[:1]
    ends = [cells for cells in draft.table.of_kind("end") if cells.header not in draft.said_columns][:1]
    if starts and _are_periods(draft, starts[0], ends):
        yield starts, ends
    # A date column that cannot be read is still taken, so that its cells are reported and not added up.
    yield [*usual_days, *longer], []
    # Under an unknown header, dates are the periods if the ads recur under them, or two are the file's range.
    dates = _that_are(has_digit, _that_are(stamps_in, draft.unknown_columns))
    is_range = len(dates) > 1 and len(dates[0].distinct) == 1 and _ends_periods(*dates[:2])
    if starts := [cells for cells in dates if _recur(draft, cells)] or dates[:is_range]:
        yield starts, [cells for cells in dates if cells is not starts[0] and _ends_periods(starts[0], cells)]


def _is_date(text: str) -> bool:
    return bool(stamps_in(text) or serial_stamps(text))


def _are_periods(draft: Draft, start: Cells, ends: list[Cells]) -> bool:
    if ends and (start.where(_is_date) & ~ends[0].where(has_digit)).any():
        return False
    if not ends and len(start.distinct) > 1 and not _recur(draft, start):
        return False
    stamps = [stamps_in(text) for cells in (start, *ends) for text in cells.texts]
    for order in DateOrder:
        whole, days = span(draft.stated, order), [day.first for each in stamps if (day := span(each, order))]
        if whole and all(whole.first <= day <= whole.last + 1 for day in days):  # it may end at midnight
            return True
    return len(draft.stated) != 2


def _ends_periods(start: Cells, end: Cells) -> bool:
    """Whether each start has an end of its own, and the first row's lies no earlier."""
    pairs = len(grouped([start.codes, end.codes], len(start.codes))[1])
    first_row = stamps_in(start.text(0)) + stamps_in(end.text(0))
    is_in_order = any(span(first_row, order) for order in DateOrder)
    return is_in_order and pairs == len(start.distinct) == len(end.distinct)


def _recur(draft: Draft, dates: Cells) -> bool:
    """Whether ads have rows under several of these dates, as they would not under the day they began."""
    identity, rows = [cells.alike for cells in draft.columns_for(*IDENTITY)], len(draft.table)
    return len(grouped([*identity, dates.codes], rows)[1]) > _RECURRING * len(grouped(identity, rows)[1])


def _assign_metrics(draft: Draft) -> None:
    """Assigns plain headers first, then ambiguous ones such as Sales, then those with a metric's word."""
    roles = draft.roles
    for metric in (IMPRESSIONS, SPEND, CLICKS, CONVERSIONS, REVENUE):
        candidates = [cells for cells in draft.free(metric) if metric.is_money or not _is_rate(cells, draft)]
        if metric not in roles and candidates:
            roles[metric] = _best(draft, metric, candidates)
    _assign_ambiguous(draft)
    if set(draft.metric_headers) == {IMPRESSIONS}:  # a test of subject lines
        _give(draft, CONVERSIONS, draft.free("opens"))
    if set(draft.metric_headers) - {REVENUE} == {CONVERSIONS}:  # trials may be a total, or failures
        is_test = key(roles[CONVERSIONS]) in map(key, WORDS["successes"])
        free = (cells for header, cells in draft.table.columns.items() if is_test and draft.is_free(header))
        totals = [cells for cells in free if key(cells.header) in WORDS["total"]]
        _give(draft, IMPRESSIONS, totals + draft.free("failures"))
    others = _worded(draft)
    for cells in () if draft.platform else draft.free("budget"):  # nobody sets each row's budget to the cent
        figures = draft.sample.get(cells.header)
        if figures and len(figures.values) >= _ROWS_TO_JUDGE and not (figures.is_whole or figures.is_setting):
            others.setdefault(SPEND, cells.header)
    for metric, header in others.items():
        if metric not in roles and draft.is_free(header):
            roles[metric] = header
            draft.note(f"The reader takes {quoted(header)} as {metric}.")
    if _are_visits(draft):
        del roles[IMPRESSIONS]


def _assign_ambiguous(draft: Draft) -> None:
    """Settles what Interactions, Sales and Value mean in this file."""
    roles = draft.roles
    for cells in draft.free("interactions")[:1] if CLICKS not in roles and draft.platform != "Meta" else ():
        if _include_views(draft, cells):
            draft.note(f"{quoted(cells.header)} includes views, so it is not read as clicks.")
        else:
            roles[CLICKS] = cells.header
    for cells in draft.free("sales")[:1]:
        metric = CONVERSIONS if _are_counts(draft, cells) else REVENUE
        held = roles.get(metric)
        if not held or (key(held) == "checkouts" and held not in draft.said_columns):
            roles[metric] = cells.header  # a checkout comes before the sale
    for cells in (cells for cells in draft.free("value") if cells.header in draft.sample):
        # Beside a type of action it counts those. Otherwise it is revenue, where it cannot be what was spent.
        is_earned = SPEND in roles or (CONVERSIONS in roles and tier_of(cells.header, "value") is Tier.USUAL)
        if draft.table.of_kind("result_type"):
            roles.setdefault(CONVERSIONS, cells.header)
        elif is_earned and not draft.platform:
            roles.setdefault(REVENUE, cells.header)


def _is_rate(cells: Cells, draft: Draft) -> bool:
    """Whether a count's header stands over a rate, as "Conversion" may."""
    below_one = (str(cell).startswith(("0.", "0,")) for cell in cells.distinct if has_figure(str(cell)))
    may_be_rate = not draft.platform and key(cells.header) in map(key, WORDS["count_or_rate"])
    return _is_percent(cells) or (may_be_rate and cells.has_figures and all(below_one))


def _is_percent(cells: Cells) -> bool:
    return cells.has_figures and all("%" in str(cell) for cell in cells.distinct if has_figure(str(cell)))


def _best(draft: Draft, metric: Metric, candidates: list[Cells]) -> str:
    """The best header that has figures. For campaigns that aim at leads, leads outrank a few purchases."""
    filled = [cells for cells in candidates if not cells.blank.all()]
    if metric in (CONVERSIONS, REVENUE):
        # A lead campaign leaves Purchases at zero. But a 0 under Conversions is not overruled by All conv.
        usual = [cells for cells in filled if tier_of(cells.header, metric) is Tier.USUAL]
        filled = [cells for cells in usual or filled if cells.has_figures] or filled
    elif filled and not filled[0].has_figures:  # zeros are true, unless the file's rates go by another
        chosen = draft.metric_headers
        rated = [(each, confirmed_rates(draft.sample, chosen | {metric: each.header})) for each in filled]
        filled = [each for each, rates in rated if any(metric in rate for rate in rates)] or filled
    best, totals = (filled or candidates)[0].header, {each: draft.sample[each].total for each in draft.sample}
    aimed_at = _aimed_at(draft, [cells.header for cells in candidates]) if metric is CONVERSIONS else []
    return next((each for each in aimed_at if totals.get(best, 0) < _STRAY * totals.get(each, 0)), best)


def _aimed_at(draft: Draft, headers: list[str]) -> list[str]:
    """The headers that count leads, or messages, in a file whose campaigns all aim at that."""
    columns = draft.table.of_kind("result_type", "objective")[:1]
    aims = {classify("objective", text) for cells in columns for text in cells.texts} - {""}
    fitting = [each for each in headers if classify("objective", each) in aims or "results" in kinds_of(each)]
    return fitting if aims in ({"leads"}, {"messages"}) else []


def _sampled(draft: Draft) -> dict[Metric, Figures]:
    """The sample of each metric that has a column with figures."""
    headers, sample = draft.metric_headers, draft.sample
    return {metric: sample[header] for metric, header in headers.items() if header in sample}


def _include_views(draft: Draft, interactions: Cells) -> bool:
    """Whether Google's interactions include views of videos, and so are more than clicks."""
    types, acted = draft.table.of_kind("campaign_type"), draft.sample.get(interactions.header)
    if acted and (shown := _sampled(draft).get(IMPRESSIONS)):
        is_judged = shown.values > _MANY_IMPRESSIONS
        if (acted.values > _HIGHEST_CTR * shown.values)[is_judged].any():
            return True
    videos = (each.where(partial(mentions, "video")) & interactions.where(has_figure) for each in types)
    return any(map(np.any, videos)) or any(mentions("cpv", header) for header in draft.sample)


def _worded(draft: Draft) -> dict[Metric, str]:
    """Each missing metric's header, if only one mentions it and a shared label or its figures fit."""
    sole, sample = dict[Metric, str](), draft.sample
    for metric in (each for each in METRICS if each not in draft.roles):
        header, *rivals = headed_as(metric, sample) or [""]
        if header in draft.table.columns and not (rivals or is_altered(header.replace("_", " "))):
            sole[metric] = header
    if len(sole) > 1 and len({(split_metric(each) or [each])[0].casefold() for each in sole.values()}) == 1:
        return sole  # they share a label, as fb_spend and fb_clicks do
    totals = {metric: figures.total for metric, figures in _sampled(draft).items()}
    most = totals.get(CLICKS, totals.get(IMPRESSIONS, 0) * _HIGHEST_CTR)
    return {
        metric: header
        for metric, header in sole.items()
        if (metric is CONVERSIONS and sample[header].is_whole and sample[header].total <= most)
        or (metric is REVENUE and totals and mentions(CONVERSIONS, header))
    }


def _are_visits(draft: Draft) -> bool:
    """Whether the column taken for impressions counts visits after a click, rather than a test's trials."""
    header = draft.roles.get(IMPRESSIONS, "")
    trials, clicks = map(_sampled(draft).get, (IMPRESSIONS, CLICKS))
    if not trials or header in draft.said_columns or tier_of(header, IMPRESSIONS) is not Tier.HOMEMADE:
        return False
    if SPEND in draft.roles and mentions("visits", header):
        return not clicks or bool((_HIGHEST_CTR * trials.values < clicks.values).any())
    return bool(clicks and trials.total < clicks.total)


def _are_counts(draft: Draft, sales: Cells) -> bool:
    """Whether Sales is a count: whole, without a currency, and small beside the leads or else the clicks."""
    leads, clicks = draft.column(CONVERSIONS), draft.column(CLICKS)
    if split_unit(sales.header)[1]:
        return False
    if leads:
        return 0 < _largest(sales) <= _largest(leads) < np.inf
    return _largest(sales) <= (_largest(clicks) / 2 if clicks else _MOST_COUNTED)


def _largest(cells: Cells) -> float:
    """A column's largest count. It is infinity if a cell is a word, or an amount such as 12.5."""
    wholes = ([value for value in readings(cell) if value == np.floor(value)] for cell in cells.distinct)
    return max((min(values) for values in wholes if values), default=0)


def ask_about_metrics(draft: Draft, needs: Collection[Metric]) -> set[Metric]:
    """Asks about each metric that is missing or empty while another column may hold it.

    Returns the metrics that need no further question: those, and the ones that the user has declined.
    """
    table, chosen, said = draft.table, draft.metric_headers, draft.answers.columns
    ignored = (each for each in METRICS if said.get(each) is Meaning.IGNORE and each not in table.samples)
    declined = {*(draft.answers.without or ()), *ignored}
    # An empty column is a true reading, so it is doubted only where it decides the plan.
    doubted = {*(needs or (CLICKS, CONVERSIONS, SPEND)), *set(METRICS) - set(chosen)} - declined
    is_plain = table.sources or draft.is_ours or draft.is_test
    asked = {} if is_plain else _open_metrics(draft, doubted)
    lone = {*chain(*asked.values())}
    if len(lone) == 1 < len(asked) and chosen.keys().isdisjoint(asked):
        header = lone.pop()
        meanings = {f"{header}={each}": each.capitalize() for each in asked}
        message = f"No {next(iter(asked))} column was found. What does {quoted(header)} hold?"
        draft.ask(message, "columns", meanings | {f"{header}={Meaning.IGNORE}": "Something else"})
    else:
        for metric, rivals in asked.items():
            _ask_which_column(draft, metric, rivals)
    # A file needs something that ads achieve, unless the user has said that it holds only costs.
    is_said = table.sources or any(metric in said.values() for metric in chosen)
    if not asked and not (chosen and (is_said or set(chosen) - {SPEND, IMPRESSIONS})):
        draft.ask(
            "No column of results was found: conversions, purchases, results, clicks or revenue. "
            "Export the report with one, or say which column holds them.",
            "columns",
        )
    return declined | set(asked)


def _open_metrics(draft: Draft, doubted: set[Metric]) -> dict[Metric, list[str]]:
    """The doubted metrics that have no figures, each with the headers of the columns that may hold it."""
    if CONVERSIONS in doubted and set(draft.metric_headers) <= {REVENUE}:  # as in a log of visitors
        unread = {each: cells for each, cells in draft.table.samples.items() if not kinds_of(each)}
        outcomes = (each for each, cells in unread.items() if all(map(yes_or_no, map(str, cells))))
        if free := [each for each in outcomes if each not in draft.said_columns]:
            return {CONVERSIONS: free}
    columns = draft.figure_columns.items()
    settled = {metric for metric, cells in columns if cells.header in draft.said_columns or cells.has_figures}
    rivals = {metric: _rivals(draft, metric) for metric in _ASKED_FIRST if metric in doubted - settled}
    return {metric: headers for metric, headers in rivals.items() if headers}


def _ask_which_column(draft: Draft, metric: Metric, rivals: list[str]) -> None:
    choices = {f"{header}={metric}": quoted(header) for header in rivals}
    if empty := draft.roles.get(metric):
        message = f"{quoted(empty)} has no figures, but {quoted(rivals[0])} has. Which holds the {metric}?"
        choices[f"{empty}={metric}"] = f"{quoted(empty)}: none so far"
    else:
        named = " or ".join(map(quoted, rivals[:_MOST_NAMED])) + ", or another" * (len(rivals) > _MOST_NAMED)
        message = f"No {metric} column was found. Is it {named}?"
        choices[f"{metric}={Meaning.IGNORE}"] = "None of these"
    draft.ask(message, "columns", choices)


def _rivals(draft: Draft, metric: Metric) -> list[str]:
    """The unread columns that may hold a metric, likeliest first."""
    table, sample, platform = draft.table, draft.sample, draft.platform
    # Known headers come first. A rare kind of conversion may have no figure in the sample.
    usual = [each for each in table.of_kind(metric) if tier_of(each.header, IMPRESSIONS) is not Tier.HOMEMADE]
    unseen = (table.columns[each] for each in headed_as(metric, table.columns) if each not in sample)
    rare = [cells for cells in unseen if not holds_text(cells.distinct[:SAMPLE_ROWS])]
    known = [cells.header for cells in usual + rare if cells.has_figures and not _is_percent(cells)]
    others = {each: figures for each, figures in _sampled(draft).items() if each is not metric}
    likely = [
        header
        for header, figures in sample.items()
        if _may_be_headed(metric, header, figures, platform) and _has_shape(metric, figures, others)
        if mentions(metric, header)
        or (metric not in draft.roles and _needs_no_word(metric, figures, others, platform))
    ]
    likely.sort(key=lambda each: (not mentions(metric, each), sample[each].is_whole == metric.is_money))
    taken = {*draft.said_columns, *draft.metric_headers.values()}
    return [header for header in dict.fromkeys(known + likely) if header not in taken]


def _may_be_headed(metric: Metric, header: str, figures: Figures, platform: str) -> bool:
    if kinds := kinds_of(header):  # people do call what they spent their budget
        return metric.is_money if "value" in kinds else "budget" in kinds and metric is SPEND and not platform
    word = classify("header", header)
    if word == "rate":  # "por" also means "by", as in "Conversas por mensagem"
        is_count = metric is CONVERSIONS and figures.is_whole
        is_long = len(header.split()) > _MOST_WORDS_IN_RATE
        is_value = metric is REVENUE and is_long and mentions(CONVERSIONS, header)
        return (is_count or is_value) and mentions(metric, header) and not {"%", "/"} & set(header)
    if word == "other":  # such as "Social spend". A platform has many such figures, beside its plain ones
        return mentions(metric, header) and not (mentions("rate", header) or platform)
    return word in ("", metric) and not figures.is_percent


def _has_shape(metric: Metric, column: Figures, others: Mapping[Metric, Figures]) -> bool:
    """Whether a column's figures could be this metric, beside the columns of the others."""
    totals = {each: figures.total for each, figures in others.items()}
    if (column.values < 0).any() or (metric.is_whole and not column.is_whole):
        return False
    if metric is IMPRESSIONS:
        return column.total >= max(totals.get(CLICKS, 0), totals.get(CONVERSIONS, 0))
    if metric is SPEND:  # clicks are paid for
        clicked = others.get(CLICKS, column).values > 0
        return bool((column.values[clicked] == 0).sum() <= _MOST_AMISS * clicked.sum())
    if metric is REVENUE:
        spent = totals.get(SPEND, column.total)
        return spent / _WILDEST_ROAS <= column.total <= spent * _WILDEST_ROAS
    # Conversions after a mere view may outnumber the clicks, but not by far.
    clicks = totals.get(CLICKS, np.inf)
    return column.total <= min(totals.get(IMPRESSIONS, _MOST_COUNTED), 3 * clicks)


def _needs_no_word(metric: Metric, column: Figures, others: Mapping[Metric, Figures], platform: str) -> bool:
    """Whether to offer a column whose header lacks the metric's word. Revenue must follow conversions."""
    if (metric.is_money and column.is_setting) or (platform and metric not in (SPEND, CONVERSIONS)):
        return False
    if metric is not REVENUE:
        return True
    if (conversions := others.get(CONVERSIONS)) is None:
        return SPEND not in others
    barren = conversions.values == 0
    can_vary = len(barren) >= _ROWS_TO_JUDGE and np.ptp(conversions.values) and np.ptp(column.values)
    rises = not can_vary or np.corrcoef(column.values, conversions.values)[0, 1] >= _LEAST_CORRELATION
    is_idle_too = column.values[barren].sum() <= _MOST_AMISS * column.total
    return bool(rises and is_idle_too and column.total >= _CHEAPEST_ORDER * conversions.total)
