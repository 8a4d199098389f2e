"""A plan in words: each row's label, the one line that defends it and its notes, and the plan's headline."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from decimal import Decimal
from itertools import accumulate
from math import isnan

import numpy as np

from app import formats
from app.engine.assessment import Forecast, Ranges
from app.engine.money import Move
from app.engine.numerics import ratio
from app.planner.allocating import Allocated
from app.planner.amounts import Funding, rounded
from app.planner.calendar import WEEK
from app.planner.creatives import advise
from app.planner.estimates import SERIES_PERIODS, SPENT_PART, Estimates
from app.planner.pacing import lifetime_amount
from app.planner.phrases import (
    RATE_NAMES,
    exactly,
    listed,
    noun_for,
    paragraph,
    period_noun,
    quantity,
    rate_figure,
    roughly,
)
from app.planner.sums import Sums, extent, results_in
from app.records.arrays import Floats, Ints
from app.records.messages import Figure, Text, chance, code_of, count, number, percent, say
from app.records.plans import Basis, Curve, Label, Plan, PlanRow, Range, Recent
from app.records.results import METRICS
from app.records.settings import Aim, Method, TrackingMark

NO_FORECAST = Range(0.0, 0.0, 0.0)
AVERAGE_WITHIN = 0.05  # a row that is this little behind the average still counts as ahead
NOTICEABLE_MULTIPLIER = 0.15  # either side of one
TOKEN = 0.2  # of an even share: an amount that only keeps a row under watch
TOO_FEW = 5  # successes: with fewer, a rate could easily be half or double
FEW = 10  # successes: with fewer, it could easily be half as high again
SURPRISING = 4  # successes: with so many to expect, none at all is a 1 in 50 event
FAIR_CHANCE = 0.5  # of an even chance of being best: enough to call a row a contender
FAR_BEYOND = 2  # times the most that was seen
MOST_COMPARED = 5  # times: a rate that is further off rests on next to no successes
TESTS = (Move.EXPLORING, Move.RETEST, Move.TRIAL)
CURVE_POINTS = np.array([0, 0.2, 0.5, 1, 1.5, 2])[:, None]  # as multiples of the row's size

EVENLY = 0.02  # of the largest share
WORTH_MENTIONING = Decimal("0.05")  # of the budget: actual spend is often a few per cent off its budget
SAME_SPEND = 0.01  # of what is spent now
MOST_OF_A_MOVE = Decimal("0.85")
MOST_NAMES = 2
LONGEST_NAMES = 50  # characters on each side of a move; past that, the names bury the sentence


def explained_rows(
    estimates: Estimates, allocated: Allocated, forecast: Forecast | None, set_aside: tuple[TrackingMark, ...]
) -> Iterator[PlanRow]:
    observed, settings, response = estimates.observed, estimates.settings, estimates.response
    reasons, amounts, curves = Reasons(estimates, allocated), allocated.amounts, _curves(estimates, allocated)
    rates, forecasts = _ranges(reasons.rates), _ranges(forecast.rows) if forecast else None
    spends = np.where(observed.comparable, forecast.spend, amounts).tolist() if forecast else None
    advice, recents = advise(estimates, set_aside), _recents(estimates)
    marginal = response.marginal_rates(response.means(amounts)[0])
    worths = estimates.worths_of(allocated.obeyed) * (allocated.edits == allocated.steps)
    is_set = observed.is_set | estimates.is_stepped
    for at, (row, funding) in enumerate(zip(observed.rows, observed.funding, strict=True)):
        active, tested, edit = bool(observed.active[at]), estimates.tested[at], allocated.edits[at]
        amount, holder = rounded(amounts[at], settings), funding.holder
        bid = None if edit or allocated.steps[at] else estimates.bids.get(at)  # it needs the whole budget
        multiplier, learned, margin = observed.worth.of_row(at) if observed.worth else (1.0, None, None)
        planned = PlanRow(
            key=row.key,
            name=row.name,
            ad=row.ad,
            now=rounded(estimates.present[at], settings),
            amount=amount,
            share=float(allocated.shares[at]),
            p_best=float(estimates.p_best[at]),
            classic_share=float(estimates.classic_shares[at]),
            rate=rates[at] if tested else None,
            forecast=forecasts[at] if forecasts and observed.comparable[at] else NO_FORECAST,
            label=Label.PAUSE,
            reason="" if active else say(f"inactive.{observed.states[at].name.lower()}"),
            limit=allocated.set_by[at],
            ads=advice[at],
            active=active,
            # A row that must take more all the same says so in its notes, and is not flagged as well.
            misses_target=bool(reasons.misses_target[at] and edit <= 0),
            level=row.level,
            basis=observed.amounts.bases[at] if is_set[at] else Basis.USED,
            holder=holder and replace(holder, budgets=holder.budgets[-1:], lost_shares=()),
            account=funding.account,
            account_amount=_in_account_currency(amount, funding, estimates),
            recent=recents[at],
            expected_spend=spends[at] if spends and settings.goal.is_money else None,
            marginal=float(marginal[at]) if tested else None,
            curve=curves[at] if curves and tested and active else None,
            beyond_seen=bool(reasons.beyond_seen[at]),
            has_budgets_inside=funding.has_budgets_inside,
            holds=not edit,
            worth=float(worths[at]) if forecast else 0.0,
            bid_target=bid.target if bid else None,
            spends=float(estimates.underspending[at]) if estimates.underspending[at] > 0 else None,
            multiplier=multiplier,
            multiplier_range=learned,
            margin=margin,
        )
        yield reasons.explained(planned, at) if active else planned


def _recents(estimates: Estimates) -> list[Recent | None]:
    """Each row's figures as reported, with the rate that its reason quotes where that is another."""
    observed, quoted = estimates.observed, estimates.lately
    if not (period := extent(observed.periods[quoted])):
        return [None] * len(observed.rows)
    results = results_in(observed.results, period)
    sums = Sums(results, estimates.settings, observed.row_of_ad[results.ad_index], len(observed.rows))
    names = [*map(str, METRICS), *(each.noun for each in results.outcomes)]
    shown = observed.observations.during(estimates.series)
    used, successes = (each.T.round(2).tolist() for each in (shown.exposure, shown.successes))
    has_gaps = np.count_nonzero(estimates.set_aside[quoted], axis=0)
    sound_used, sound_won = estimates.sound_totals(quoted)
    return [
        Recent(
            {name: total for name, total in zip(names, totals, strict=True) if not isnan(total)},
            tuple(used[row]),
            tuple(successes[row]),
            float(sound_won[row] / sound_used[row]) if has_gaps[row] and sound_used[row] else None,
        )
        for row, totals in enumerate(sums.values.round(2).tolist())
    ]


def _ranges(ranges: Ranges) -> list[Range]:
    return list(map(Range, ranges.estimate.tolist(), ranges.low.tolist(), ranges.high.tolist()))


def _in_account_currency(amount: Decimal, funding: Funding, estimates: Estimates) -> Decimal | None:
    """Convert an amount. A budget that stays as it is comes back exactly, whatever rounding has lost."""
    settings, days = estimates.settings, estimates.pace.period.length
    if not (settings.goal.is_money and funding.account and funding.account.rate):
        return None
    was_set = funding.own.amount if funding.own else None
    if was_set and rounded(float(was_set * funding.rate) * days, settings) == amount:
        return was_set * days
    return round(amount / funding.rate, formats.budget_digits(funding.account.currency))


def _curves(estimates: Estimates, allocated: Allocated) -> list[Curve] | None:
    if not estimates.model:
        return None
    points, seen = CURVE_POINTS * np.maximum(allocated.amounts, estimates.now), estimates.most_seen
    successes = estimates.model.expected(points).rows
    parts = (points, successes.estimate, successes.low, successes.high)
    return list(map(Curve, *(map(tuple, part.T.round(3).tolist()) for part in parts), seen.round(2).tolist()))


class Reasons:
    """Labels and words for the active rows. Arrays are rows, and `at` is one row's position in them."""

    def __init__(self, estimates: Estimates, allocated: Allocated) -> None:
        self.estimates, self.allocated = estimates, allocated
        self.observed, self.settings = observed, settings = estimates.observed, estimates.settings
        self.steps, self.moves = steps, moves = allocated.steps, allocated.moves
        tested, now, amounts = estimates.tested, estimates.now, allocated.amounts
        self.misses_target = estimates.missing_target(np.where(now > 0, now, amounts))
        is_far_beyond = amounts > FAR_BEYOND * estimates.most_seen
        self.beyond_seen = tested & (steps > 0) & is_far_beyond & settings.goal.is_money
        # It has long brought nothing, but no better row could spend its money.
        is_dry = estimates.long_dry & settings.takes_small_steps
        self.is_kept_by_default = is_dry & (is_dry | (estimates.underspending > 0))[observed.competing].all()

        # Small steps go by recent results, and the other methods by all.
        self.quoted = estimates.lately if settings.takes_small_steps else slice(0, estimates.judged)
        self.used, self.won = estimates.sound_totals(self.quoted)
        self.rates = estimates.response.rates(now)
        ever_used, ever_won = estimates.evidence.exposure.sum(0), estimates.evidence.successes.sum(0)
        weights = now * tested if (now * tested).any() else ever_used
        average = self.rates.estimate @ weights / (weights.sum() or 1)
        self.is_ahead = self.rates.estimate > (1 - AVERAGE_WITHIN) * average
        # It has only a few successes, and has not had the budget for more.
        self.is_new = np.maximum(ever_won, ever_used * average) < TOO_FEW * estimates.one_success
        self.is_new &= observed.comparable

        # Other rows' limits, rather than the method, moved it.
        self.is_pushed = steps * (amounts - allocated.wanted) > abs(amounts - now) / 2
        growth = float(estimates.pace.budget) / (now[observed.active].sum() or 1)
        keeps_share = abs(amounts - now * growth) < 0.02 * amounts
        self.follows_total = (moves == Move.SCALED) | (keeps_share & (moves != Move.UNPROFITABLE))
        is_a_test = np.isin(moves, TESTS) if settings.takes_small_steps else ~self.is_ahead
        is_chosen = (steps > 0) & ~self.is_pushed & ~self.follows_total & observed.comparable
        self.rises_to_learn = is_chosen & (self.is_new | is_a_test)
        self.step_rates, self.other_rates = self._step_rates()
        self.dry_spells, self.when = self._dry_spells(), self._when()

    def _step_rates(self) -> tuple[Floats, Floats]:
        """The rate on the spend that each change adds or removes, and that of all changes the other way."""
        estimates, obeyed, steps = self.estimates, self.allocated.obeyed, self.steps
        spend, successes = estimates.added_by(obeyed)
        is_spent = estimates.observed.comparable & (abs(spend) > SPENT_PART * abs(obeyed - estimates.now))
        sides = is_spent & (steps > 0), is_spent & (steps < 0)
        rising, falling = (ratio(abs(successes @ side), abs(spend @ side)) for side in sides)
        return successes / np.where(is_spent, spend, np.nan), np.where(steps > 0, falling, rising)

    def _dry_spells(self) -> Ints:
        """For how long each row has had no successes, if that is surprisingly long. Otherwise zero."""
        estimates = self.estimates
        latest = slice(max(estimates.judged - SERIES_PERIODS, 0), estimates.judged)
        sound = estimates.sound.during(latest)
        is_dry = np.logical_and.accumulate(sound.successes[::-1] == 0)[::-1] & (sound.exposure > 0)
        rates = self.won / np.where(self.used > 0, self.used, np.inf)
        is_surprising = (sound.exposure * is_dry).sum(axis=0) * rates > SURPRISING * estimates.one_success
        return (self.observed.lengths[latest] @ is_dry) * is_surprising

    def explained(self, row: PlanRow, at: int) -> PlanRow:
        """Give the row its label, its notes, and one line: what was observed, then why it gets its amount."""
        settings, label, won, dry_spell = self.settings, self._label(at), self.won[at], self.dry_spells[at]
        reason = paragraph(self._seen(at), paragraph(*_adjustments(row)), self._why(row, at))
        reason = reason if isnan(self.observed.held_out[at]) else self._under_test()
        has_few, metric = 0 < won < FEW and not settings.goal.success.is_money, str(settings.success)
        notes = paragraph(
            say("seen.few", successes=quantity(won, settings.success, settings)) if has_few else "",
            say("seen.dry_spell", metric=metric, length=self._time(dry_spell)) if dry_spell else "",
            say("why.tiring") if label is Label.TIRING else "",
            say("why.beyond_seen") if row.beyond_seen else "",
            say("why.misses_target") if self.misses_target[at] else "",
        )
        funding, spend = self.observed.funding[at], self.observed.observations.exposure[:, at]
        lifetime = lifetime_amount(row, funding, spend, self.estimates.pace.period, settings)
        return replace(row, label=label, reason=reason, notes=notes, lifetime_amount=lifetime)

    def _under_test(self) -> Text:
        test, day = self.settings.holdouts[-1], self.estimates.pace.period.start
        code = "why.test_over" if day >= test.end else "why.test_off" if test.is_off(day) else "why.test_on"
        return say(code, week=str((day - test.start).days // WEEK + 1), weeks=str(test.weeks))

    def _label(self, at: int) -> Label:
        """Scale rises, Reduce falls and Hold does neither. Learning never falls, and Tiring never rises."""
        if not self.allocated.amounts[at]:
            return Label.PAUSE
        if self.allocated.edits[at] > 0:
            return Label.LEARNING if self.rises_to_learn[at] or not self.estimates.now[at] else Label.SCALE
        if self.estimates.trend[at] < 0 and self.steps[at] <= 0:
            return Label.TIRING
        if self.allocated.edits[at] < 0:
            return Label.REDUCE
        return Label.LEARNING if self.is_new[at] or self.rises_to_learn[at] else Label.HOLD

    def _time(self, length: int) -> Figure:
        return count(length, "day" if self.estimates.pace.period.dated else "period")

    def _when(self) -> Text:
        """Name the quoted periods, if there are any."""
        is_judged = self.estimates.judged == self.estimates.finished
        if not (period := extent(self.observed.periods[self.quoted])):
            return ""
        lately = say("seen.lately" if is_judged else "seen.lately_judged", length=self._time(period.length))
        return say("seen.so_far") if is_judged and not self.quoted.start else lately

    def _seen(self, at: int) -> Text:
        estimates, settings, used, won = self.estimates, self.settings, self.used[at], self.won[at]
        if not (self.when and estimates.tested[at]):
            return say("seen.no_results") if self.observed.comparable[at] else ""
        has_gaps = estimates.set_aside[self.quoted, at].any()
        when = say("seen.while_sound", when=self.when) if has_gaps else self.when
        if not used:
            return say("seen.idle", when=when)
        if not won:
            metric = str(settings.success)
            return say("seen.no_successes", used=roughly(used, settings), when=when, metric=metric)
        rate = rate_figure(won / used, settings, observed=True)
        seen = say("seen.rate", rate_name=RATE_NAMES[settings.goal], rate=rate, when=when)
        if np.count_nonzero(self.used) < 2:
            return seen
        overall = rate_figure(self.won.sum() / self.used.sum(), settings, observed=True)
        return say("seen.rate_against", **seen.args, overall=overall)

    def _why(self, row: PlanRow, at: int) -> Text:
        observed, settings = self.observed, self.settings
        step, direction = self.steps[at], self.allocated.edits[at]
        if row.limit:
            return self._by_limit(row, at)
        if direction != step and self.estimates.is_stepped[at]:
            return say("why.stepped_too_far" if direction else "why.already_set")
        if direction != step:  # its small difference would break a limit or the budget
            cut = "why.gives_to_limits" if settings.limits else "why.follows_total"
            return say("why.takes_freed" if direction > 0 else cut)
        if not observed.comparable[at]:
            objectives = {observed.results.ads[ad].objective for ad in observed.rows[at].members}
            own = min(objectives - {"", observed.objective})
            return say("why.other_objective", own=own, main=observed.objective)
        if row.holds and self.estimates.ending_soon[at]:
            return say("why.ends", day=formats.day(date.fromordinal(int(observed.ends[at]))))
        if row.holds and at in self.estimates.bids:
            return self.estimates.bids[at].text
        if self.is_pushed[at]:
            return say("why.takes_freed" if direction > 0 else "why.gives_to_limits")
        if settings.method is Method.EVEN:
            return say("why.even")
        if direction > 0 and (not row.rate or self.moves[at] == Move.TRIAL):
            return say("why.another_trial" if row.rate else "why.trial")
        if row.holds and self.is_kept_by_default[at] and not (settings.value or settings.target):
            return say("why.nowhere_better")
        if row.spends and float(row.amount) >= row.spends:
            about = {"spent": roughly(row.spends, settings), "budget": roughly(row.now, settings)}
            if direction < 0:
                return say("why.underspends_less", **about, amount=roughly(-row.change, settings))
            code = "why.underspends_retest" if self.rises_to_learn[at] else "why.underspends_anyway"
            return say("why.underspends" if row.holds else code, **about)
        if direction and self.follows_total[at]:
            return say("why.follows_total")
        if self.is_new[at] and direction >= 0 and row.amount:
            return say("why.too_early" if row.holds else "why.too_early_more")
        return self._by_returns(row, at) if settings.takes_small_steps else self._by_chances(row, at)

    def _by_limit(self, row: PlanRow, at: int) -> Text:
        """Name the limit, and what the change cap counts from if a step has been made since."""
        said = say(_limit_code(float(row.amount), self.allocated.wanted[at], self.steps[at]), limit=row.limit)
        start = rounded(self.estimates.now[at], self.settings)
        if code_of(row.limit) == "limit.change_cap" and start != row.now:
            return paragraph(said, say("why.cap_counts_from", start=exactly(start, self.settings)))
        return said

    def _by_returns(self, row: PlanRow, at: int) -> Text:
        """Say why a method that compares what the next unit of spend earns moved a row, or did not."""
        if row.holds:
            return say("why.no_change_pays")
        settings, direction, move = self.settings, self.steps[at], self.moves[at]
        step_rate, other_rate = self.step_rates[at], self.other_rates[at]
        amount = roughly(abs(row.change), settings)
        if self.rises_to_learn[at]:
            return say("why.retests" if move == Move.RETEST else "why.explores", amount=amount)
        if direction < 0 and self.used[at] and not self.won[at]:
            return say("why.brings_little")
        if not step_rate > 0:
            return say("why.retests" if direction > 0 else "why.hardly_spent", amount=amount)
        code = "why.extra_spend" if direction > 0 else "why.last_spend"
        # Where margins differ, only what is left after them can be compared.
        margin = float(settings.value or 1) if row.margin else 1
        name = say("figure.after_margin") if row.margin else RATE_NAMES[settings.goal]
        rate = rate_figure(margin * step_rate, settings)
        other = rate_figure(margin * other_rate, settings) if other_rate > 0 else rate
        own = say("figure.adjusted", rate=rate) if settings.is_adjusted else rate
        about: dict[str, Text | Figure] = {"amount": amount, "rate_name": name, "rate": own}
        if move == Move.UNPROFITABLE and settings.value and step_rate * float(settings.value) < 1:
            return say("why.last_spend_unprofitable", **about)
        if move == Move.UNPROFITABLE and step_rate < settings.target_rate:
            return say("why.last_spend_off_target", **about)
        if other != rate and 1 < (step_rate / other_rate) ** direction < MOST_COMPARED:
            return say(f"{code}_against", **about, other=other)
        return say(code, **about)

    def _by_chances(self, row: PlanRow, at: int) -> Text:
        """Say why a method that goes by each row's chance of being the best moved a row, or did not."""
        rows = self.observed.active.sum()
        is_contender = row.p_best > FAIR_CHANCE / rows
        if self.steps[at] > 0:
            to_earn = self.is_ahead[at] and self.settings.aim is Aim.EARN
            if not (is_contender or to_earn):
                return say("why.another_look")
            return say("why.likely_best" if to_earn else "why.learns", chance=chance(row.p_best))
        if row.amount and row.holds:
            is_token = float(row.amount) < TOKEN * float(self.estimates.pace.budget) / rows
            return say("why.token" if is_token and not self.is_ahead[at] else "why.about_right")
        if not (is_contender and row.amount):
            return say("why.others_better")
        if row.p_best == self.estimates.p_best.max():
            return say("why.room_to_prove")
        return say("why.unlikely_best", chance=chance(row.p_best))


def _adjustments(row: PlanRow) -> Iterator[Text]:
    """Say why the row's reported results are not what it is judged on, unless they nearly are."""
    if row.multiplier_range and abs(row.multiplier - 1) > NOTICEABLE_MULTIPLIER:
        yield say("why.caused", multiplier=percent(row.multiplier))
    elif not row.multiplier_range and round(row.multiplier, 2) != 1:
        yield say("why.adjusted", multiplier=percent(row.multiplier))
    if row.margin:
        yield say("why.margin", margin=percent(row.margin))


def _limit_code(amount: float, wanted: float, direction: int) -> str:
    if not amount:
        return "why.limit_nothing"
    if abs(amount - wanted) < 0.01 * amount or (amount > wanted and direction > 0):
        return "why.limit_sets"
    return "why.limit_less" if amount > wanted else "why.limit_more"


def headline_of(plan: Plan) -> Text:
    """Sum up the changes in spend. Budget that is trimmed without ever having been spent is left out."""
    settings, changes = plan.settings, sorted(plan.changes, key=lambda row: (-abs(_moved(row)), row.name))
    rises, falls = [row for row in changes if _moved(row) > 0], [row for row in changes if _moved(row) < 0]
    if not any(row.now for row in plan.rows):
        return _opening(rises, plan)
    (gainers, added), (losers, taken) = _side(rises), _side(falls)
    if rises and falls:
        # No more than the named rows give and take, so that the table bears the sentence out.
        least, most = sorted((taken, added))
        amount, names = roughly(least, settings), {"losers": losers, "gainers": gainers}
        move = say("headline.move", amount=amount, **names)
        net = sum(map(_moved, changes), Decimal(0))
        if abs(net) <= min(WORTH_MENTIONING * plan.budget, least / 2):
            return move
        if abs(net) > least:  # the larger part leads
            code = "headline.add_and_move" if net > 0 else "headline.take_and_move"
            return say(code, amount=roughly(most, settings), part=amount, **names)
        code = "headline.move_and_add" if net > 0 else "headline.move_and_cut"
        return say(code, **move.args, net=roughly(abs(net), settings))
    if rises:
        return say("headline.add", amount=roughly(added, settings), gainers=gainers)
    if falls:
        return say("headline.take", amount=roughly(taken, settings), losers=losers)
    if changes:
        return say("headline.trim", names=_named(changes))
    switches = sum(len(row.switches) for row in plan.rows)
    return say("headline.switch", ads=count(switches, "ad")) if switches else say("headline.no_change")


def outlook_of(plan: Plan) -> Text:
    """What the changes are expected to bring and to cost, against changing nothing."""
    settings, gain = plan.settings, plan.gain
    if not (gain and plan.changes):
        return ""
    more = (plan.spend or 0) - (plan.spend_now or 0)
    if settings.plans_for_profit:
        gain = Range(*(each * float(settings.value or 0) - more for each in vars(gain).values()))
    size = max(abs(gain.low), abs(gain.high))
    places = 0 if size >= 10 or not size else 1 if size >= 1 else 2

    def signed(value: float) -> Text | Figure:
        shown = round(abs(value), places)
        figure = roughly(shown, settings) if settings.goal.success.is_money else number(shown, places)
        return say("figure.minus" if value < 0 else "figure.plus", figure=figure) if shown else figure

    if plan.spend is None:
        cost: Text = ""
    elif abs(more) <= SAME_SPEND * (plan.spend_now or 0):
        cost = say("outlook.same_spend")
    else:
        cost = say(f"outlook.{'more' if more > 0 else 'less'}_spend", amount=roughly(abs(more), settings))
    metric: Text = str(settings.success)
    if settings.is_adjusted:
        metric = say("outlook.adjusted", metric=metric)
    if settings.plans_for_profit:
        metric = say("outlook.profit")
    figures = {name: signed(value) for name, value in vars(gain).items()}
    return say("outlook.gain", **figures, metric=metric, period=period_noun(settings), cost=cost)


def _moved(row: PlanRow) -> Decimal:
    """A row's change, without any part of a cut that it was not spending."""
    if row.spends is None or row.change > 0:
        return row.change
    into_spend = row.amount - Decimal(row.spends)
    return into_spend if into_spend < -WORTH_MENTIONING * Decimal(row.spends) else Decimal(0)


def _side(rows: Sequence[PlanRow]) -> tuple[Text, Decimal]:
    """Name the one or two rows that make up most of a move, or else all, and say how much those move."""
    moved = list(accumulate((abs(_moved(row)) for row in rows), initial=Decimal(0)))
    needed = bisect_left(moved, MOST_OF_A_MOVE * moved[-1])
    named = rows[:needed] if needed <= MOST_NAMES else rows
    return _named(named), moved[len(named)]


def _named(rows: Sequence[PlanRow]) -> Text:
    """List the rows' names, which are never cut. Several that would bury the sentence are counted instead."""
    shown = rows[: MOST_NAMES if len(rows) <= MOST_NAMES else 1]
    if len(rows) > 1 and sum(len(row.name) for row in shown) > LONGEST_NAMES:
        return say("list.counted", rows=count(len(rows), noun_for(rows)))
    return listed([row.name for row in rows], MOST_NAMES)


def _opening(funded: Sequence[PlanRow], plan: Plan) -> Text:
    if not funded:
        return say("headline.no_room")
    total, most = exactly(sum(row.amount for row in funded), plan.settings), funded[0]
    if len(funded) == 1:
        return say("headline.give", total=total, name=most.name)
    rows = count(len(funded), noun_for(funded))
    if most.share - funded[-1].share < EVENLY * most.share:
        return say("headline.start_evenly", total=total, rows=rows)
    return say("headline.split", total=total, rows=rows, name=most.name)
