"""Amounts become rows, each with a label, the one line that defends it, and what else is worth knowing."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from decimal import Decimal

import numpy as np

from app import formats
from app.engine.assessment import Forecast, Ranges
from app.engine.money import Move
from app.planner import recent
from app.planner.allocating import Allocated
from app.planner.amounts import Funding
from app.planner.creatives import advise
from app.planner.estimates import SPENT_PART, Estimates, SpendResponse, ratio
from app.planner.phrases import RATE_NAMES, paragraph, quantity, rate_figure, roughly
from app.planner.rounding import from_units, rounded
from app.planner.sums import extent
from app.records.arrays import Floats, Ints
from app.records.messages import Figure, Text, chance, count, percent, say
from app.records.plans import Curve, Label, PlanRow, Range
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


def explained_rows(
    estimates: Estimates, allocated: Allocated, forecast: Forecast | None, set_aside: tuple[TrackingMark, ...]
) -> Iterator[PlanRow]:
    observed, settings, response = estimates.observed, estimates.settings, estimates.response
    reasons, amounts = Reasons(estimates, allocated), allocated.amounts
    rates, forecasts = _ranges(reasons.rates), _ranges(forecast.rows) if forecast else None
    spends = np.where(observed.comparable, forecast.spend, amounts).tolist() if forecast else None
    advice, recents, curves = (
        advise(estimates, set_aside),
        recent.recents_of(estimates),
        _curves(estimates, amounts),
    )
    marginal, worths = response.slope(response.means(amounts)[0]), estimates.worths_of(allocated.obeyed)
    for at, (row, funding) in enumerate(zip(observed.rows, observed.funding, strict=True)):
        active, tested, direction = (
            bool(observed.active[at]),
            estimates.tested[at],
            int(allocated.directions[at]),
        )
        amount, holder = from_units(int(allocated.units[at]), settings), funding.holder
        label = reasons.label(at) if active else Label.PAUSE
        multiplier, learned, margin = observed.worth.of_row(at) if observed.worth else (1.0, None, None)
        yield PlanRow(
            key=row.key,
            name=row.name,
            ad=row.ad,
            now=rounded(estimates.now[at], settings),
            amount=amount,
            share=float(allocated.shares[at]),
            p_best=float(estimates.p_best[at]),
            classic_share=float(estimates.classic_shares[at]),
            rate=rates[at] if tested else None,
            forecast=forecasts[at] if forecasts and observed.comparable[at] else NO_FORECAST,
            label=label,
            reason=reasons.reason(at) if active else say(f"inactive.{observed.states[at].name.lower()}"),
            notes=reasons.notes(at, label) if active else "",
            limit=allocated.set_by[at],
            ads=advice[at],
            active=active,
            # A row that must take more all the same says so in its notes, and is not flagged as well.
            misses_target=bool(reasons.misses_target[at]) and direction <= 0,
            level=row.level,
            basis=observed.bases[at],
            holder=holder and replace(holder, budgets=holder.budgets[-1:], lost_shares=()),
            account=funding.account,
            account_amount=_in_account_currency(amount, funding, estimates),
            recent=recents[at],
            expected_spend=spends[at] if spends and settings.goal.is_money else None,
            marginal=float(marginal[at]) if tested else None,
            curve=curves[at] if curves and tested and active else None,
            beyond_seen=bool(reasons.beyond_seen[at]),
            has_budgets_inside=funding.has_budgets_inside,
            holds=not direction,
            worth=float(worths[at]) if forecast else 0.0,
            bid_target=reasons.bids[at].target if at in reasons.bids and not direction else None,
            spends=float(reasons.spends[at]) if reasons.spends[at] > 0 else None,
            multiplier=multiplier,
            multiplier_range=learned,
            margin=margin,
        )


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


def _curves(estimates: Estimates, amounts: Floats) -> list[Curve] | None:
    if not isinstance(estimates.response, SpendResponse):
        return None
    points, seen = CURVE_POINTS * np.maximum(amounts, estimates.now), recent.most_seen(estimates)
    _, successes = estimates.response.expected(points)
    parts = (points, successes.estimate, successes.low, successes.high)
    return list(map(Curve, *(map(tuple, part.T.round(3).tolist()) for part in parts), seen.round(2).tolist()))


class Reasons:
    """Words for the active rows. Arrays are rows, and each method speaks of the row at one position."""

    def __init__(self, estimates: Estimates, allocated: Allocated) -> None:
        self.estimates, self.allocated, self.settings = estimates, allocated, estimates.settings
        observed, tested, now, amounts = (
            estimates.observed,
            estimates.tested,
            estimates.now,
            allocated.amounts,
        )
        self.bids, self.spends = recent.bid_advice(estimates), recent.underspending(estimates)
        self.is_ending = recent.ending_soon(estimates)
        self.misses_target = estimates.missing_target(np.where(now > 0, now, amounts))
        is_far_beyond = (allocated.directions > 0) & (amounts > FAR_BEYOND * recent.most_seen(estimates))
        self.beyond_seen = tested & is_far_beyond & self.settings.goal.is_money
        # It has long brought nothing, but no better row could spend its money.
        is_dry = recent.long_dry(estimates) & self.settings.takes_small_steps
        self.is_kept_by_default = is_dry & (is_dry | (self.spends > 0))[observed.competing].all()

        # Small steps go by recent results, and the other methods by all.
        self.quoted = (
            recent.lately(estimates) if self.settings.takes_small_steps else slice(0, estimates.judged)
        )
        self.used, self.won = recent.sound_totals(estimates, self.quoted)
        self.rates = estimates.response.rates(now)
        ever_used, ever_won = estimates.evidence.exposure.sum(0), estimates.evidence.successes.sum(0)
        weights = now * tested if (now * tested).any() else ever_used
        average = self.rates.estimate @ weights / (weights.sum() or 1)
        self.is_ahead = self.rates.estimate > (1 - AVERAGE_WITHIN) * average
        # It has only a few successes, and has not had the budget for more.
        self.is_new = np.maximum(ever_won, ever_used * average) < TOO_FEW * estimates.one_success

        budget, moves, rises = float(estimates.pace.budget), allocated.moves, allocated.directions > 0
        # Other rows' limits, rather than the method, moved it.
        self.is_pushed = allocated.directions * (amounts - allocated.wanted) > abs(amounts - now) / 2
        keeps_share = abs(amounts - now * (budget / (now[observed.active].sum() or budget))) < 0.02 * amounts
        self.follows_total = (moves == Move.SCALED) | keeps_share & (moves != Move.UNPROFITABLE)
        is_a_test = np.isin(moves, TESTS) if self.settings.takes_small_steps else ~self.is_ahead
        is_chosen = rises & ~self.is_pushed & ~self.follows_total & observed.comparable
        self.rises_to_learn = is_chosen & (self.is_new | is_a_test)
        self.step_rates, self.other_rates = self._step_rates()
        self.dry_spells = self._dry_spells()

    def _step_rates(self) -> tuple[Floats, Floats]:
        """The rate on the spend that each change adds or removes, and that of all changes the other way."""
        estimates, obeyed, directions = self.estimates, self.allocated.obeyed, self.allocated.directions
        spend, successes = estimates.added_by(obeyed)
        is_spent = estimates.observed.comparable & (abs(spend) > SPENT_PART * abs(obeyed - estimates.now))
        sides = is_spent & (directions > 0), is_spent & (directions < 0)
        rising, falling = (ratio(successes @ side, spend @ side) for side in sides)
        return successes / np.where(is_spent, spend, np.nan), np.where(directions > 0, falling, rising)

    def _dry_spells(self) -> Ints:
        """For how long each row has had no successes, if that is surprisingly long. Otherwise zero."""
        estimates = self.estimates
        latest = slice(max(estimates.judged - recent.SERIES_PERIODS, 0), estimates.judged)
        sound = estimates.sound.during(latest)
        is_dry = np.logical_and.accumulate(sound.successes[::-1] == 0)[::-1] & (sound.exposure > 0)
        expected = (
            (sound.exposure * is_dry).sum(axis=0) * self.won / np.where(self.used > 0, self.used, np.inf)
        )
        return (estimates.observed.lengths[latest] @ is_dry) * (expected > SURPRISING * estimates.one_success)

    def label(self, at: int) -> Label:
        """Scale rises, Reduce falls and Hold does neither. Learning never falls, and Tiring never rises."""
        estimates, direction = self.estimates, self.allocated.directions[at]
        if not self.allocated.amounts[at]:
            return Label.PAUSE
        if direction > 0:
            return Label.LEARNING if self.rises_to_learn[at] or not estimates.now[at] else Label.SCALE
        if estimates.trend[at] < 0:
            return Label.TIRING
        if direction < 0:
            return Label.REDUCE
        return Label.LEARNING if self.is_new[at] and estimates.observed.comparable[at] else Label.HOLD

    def reason(self, at: int) -> Text:
        """One line: what was observed, then why the row gets its amount."""
        seen = self._seen(at) if self.estimates.observed.comparable[at] else ""
        return paragraph(seen, self._adjustments(at), self._why(at))

    def notes(self, at: int, label: Label) -> Text:
        settings, won, dry_spell = self.settings, self.won[at], self.dry_spells[at]
        has_few = 0 < won < FEW and not settings.goal.success.is_money
        return paragraph(
            say("seen.few", successes=quantity(won, settings.success, settings)) if has_few else "",
            say("seen.dry_spell", metric=str(settings.success), length=self._time(dry_spell))
            if dry_spell
            else "",
            say("why.tiring") if label is Label.TIRING else "",
            say("why.beyond_seen") if self.beyond_seen[at] else "",
            say("why.misses_target") if self.misses_target[at] else "",
        )

    def _time(self, length: int) -> Figure:
        return count(length, "day" if self.estimates.pace.period.dated else "period")

    def _seen(self, at: int) -> Text:
        estimates, settings, used, won = self.estimates, self.settings, self.used[at], self.won[at]
        period = extent(estimates.observed.periods[self.quoted])
        if not (period and estimates.tested[at]):
            return say("seen.no_results")
        if estimates.judged < estimates.finished:
            when = say("seen.lately_judged", length=self._time(period.length))
        else:
            when = (
                say("seen.lately", length=self._time(period.length))
                if self.quoted.start
                else say("seen.so_far")
            )
        if estimates.set_aside[self.quoted, at].any():
            when = say("seen.while_sound", when=when)
        if not used:
            return say("seen.idle", when=when)
        if not won:
            return say(
                "seen.no_successes", used=roughly(used, settings), when=when, metric=str(settings.success)
            )
        rate = rate_figure(won / used, settings, observed=True)
        seen = say("seen.rate", rate_name=RATE_NAMES[settings.goal], rate=rate, when=when)
        if np.count_nonzero(self.used) < 2:
            return seen
        overall = rate_figure(self.won.sum() / self.used.sum(), settings, observed=True)
        return say("seen.rate_against", **seen.args, overall=overall)

    def _adjustments(self, at: int) -> Text:
        """Why the row's reported results are not what it is judged on. Empty where they nearly are."""
        if not (worth := self.estimates.observed.worth):
            return ""
        multiplier, learned, margin = worth.of_row(at)
        is_told = abs(multiplier - 1) > NOTICEABLE_MULTIPLIER if learned else round(multiplier, 2) != 1
        caused = say("why.caused" if learned else "why.adjusted", multiplier=percent(multiplier))
        return paragraph(
            caused if is_told else "", say("why.margin", margin=percent(margin)) if margin else ""
        )

    def _why(self, at: int) -> Text:
        observed, allocated, settings = self.estimates.observed, self.allocated, self.settings
        direction, amount, tested = allocated.directions[at], allocated.amounts[at], self.estimates.tested[at]
        if allocated.set_by[at]:
            return say(_limit_code(amount, allocated.wanted[at], direction), limit=allocated.set_by[at])
        if not observed.comparable[at]:
            objectives = {observed.results.ads[ad].objective for ad in observed.rows[at].members}
            return say(
                "why.other_objective", own=min(objectives - {"", observed.objective}), main=observed.objective
            )
        if not direction and self.is_ending[at]:
            return say("why.ends", day=formats.day(date.fromordinal(int(observed.ends[at]))))
        if not direction and at in self.bids:
            return self.bids[at].text
        if self.is_pushed[at]:
            return say("why.takes_freed" if direction > 0 else "why.gives_to_limits")
        if settings.method is Method.EVEN:
            return say("why.even")
        if direction > 0 and (not tested or allocated.moves[at] == Move.TRIAL):
            return say("why.another_trial" if tested else "why.trial")
        if not direction and self.is_kept_by_default[at] and not (settings.value or settings.target):
            return say("why.nowhere_better")
        if amount >= self.spends[at]:
            return self._underspending(at)
        if direction and self.follows_total[at]:
            return say("why.follows_total")
        if self.is_new[at] and direction >= 0 and amount:
            return say("why.too_early_more" if direction else "why.too_early")
        return self._by_returns(at) if settings.takes_small_steps else self._by_chances(at)

    def _underspending(self, at: int) -> Text:
        settings, now, direction = self.settings, self.estimates.now[at], self.allocated.directions[at]
        about = {"spent": roughly(self.spends[at], settings), "budget": roughly(now, settings)}
        if direction < 0:
            return say(
                "why.underspends_less", **about, amount=roughly(now - self.allocated.amounts[at], settings)
            )
        if direction > 0:
            return say(
                "why.underspends_retest" if self.rises_to_learn[at] else "why.underspends_anyway", **about
            )
        return say("why.underspends", **about)

    def _by_returns(self, at: int) -> Text:
        """Why a method that compares what the next unit of spend earns moved a row, or did not."""
        settings, direction, move = self.settings, self.allocated.directions[at], self.allocated.moves[at]
        step_rate, other_rate, worth = (
            self.step_rates[at],
            self.other_rates[at],
            self.estimates.observed.worth,
        )
        if not direction:
            return say("why.no_change_pays")
        amount = roughly(abs(self.allocated.amounts[at] - self.estimates.now[at]), settings)
        if self.rises_to_learn[at]:
            return say("why.retests" if move == Move.RETEST else "why.explores", amount=amount)
        if direction < 0 and self.used[at] and not self.won[at]:
            return say("why.brings_little")
        if not step_rate > 0:
            return say("why.retests" if direction > 0 else "why.hardly_spent", amount=amount)
        code = "why.extra_spend" if direction > 0 else "why.last_spend"
        name: Text = RATE_NAMES[settings.goal]
        margin = 1.0
        if worth and worth.margins is not None:  # only what is left after them can be compared
            name, margin = say("figure.after_margin"), float(settings.value or 1)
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

    def _by_chances(self, at: int) -> Text:
        """The same for a method that goes by each row's chance of being the best."""
        estimates, direction, amount = (
            self.estimates,
            self.allocated.directions[at],
            self.allocated.amounts[at],
        )
        p_best, rows = float(estimates.p_best[at]), estimates.observed.active.sum()
        is_contender = p_best > FAIR_CHANCE / rows
        if direction > 0:
            to_earn = self.is_ahead[at] and self.settings.aim is Aim.EARN
            if not (is_contender or to_earn):
                return say("why.another_look")
            return say("why.likely_best" if to_earn else "why.learns", chance=chance(p_best))
        if amount and not direction:
            is_token = amount < TOKEN * float(estimates.pace.budget) / rows and not self.is_ahead[at]
            return say("why.token" if is_token else "why.about_right")
        if not (is_contender and amount):
            return say("why.others_better")
        if p_best == estimates.p_best.max():
            return say("why.room_to_prove")
        return say("why.unlikely_best", chance=chance(p_best))


def _limit_code(amount: float, wanted: float, direction: int) -> str:
    if not amount:
        return "why.limit_nothing"
    if abs(amount - wanted) < 0.01 * amount or (amount > wanted and direction > 0):
        return "why.limit_sets"
    return "why.limit_less" if amount > wanted else "why.limit_more"
