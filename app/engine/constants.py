"""Every set number of the method for money. `python -m benchmarks.fit_constants` fits `Constants`.

Times are in days. Standard deviations, steps and prices are on the log scale unless marked.
"""

from dataclasses import dataclass, replace

TINY = 1e-12
WEEK = 7
LARGEST_LOG = 7  # log amounts and log variances are cut off here, so that nothing overflows


@dataclass(frozen=True)
class Constants:
    # The curve: successes = rate × spend × (spend + knee) ** -saturation
    knee: float = 0.31  # over the row's usual spend
    usual_days: float = 30.0  # the memory of that usual spend
    saturation: float = 0.40  # the prior mean; this and the next five are not logs
    saturation_sd: float = 0.22  # between rows
    saturation_floor: float = 0.055  # of the prior's peak: any row may be saturated, or straight
    account_saturation_sd: float = 0.15  # between accounts
    click_part: float = 0.84  # of the saturation, which shows in the clicks
    click_part_sd: float = 0.13
    impression_part: float = 0.65  # the same for impressions, in accounts where they show it at all
    impression_part_sd: float = 0.4
    slope_weight: float = 1.5  # the power to which each slope's likelihood is raised
    shared_scatter: float = 0.05  # the correlation of rows' daily spend at which that is half an experiment
    demand_part: float = 0.63  # of a move in spend that no budget explains, where it is no experiment

    # The rate
    spread: float = 0.3  # between rows
    evened_spread: float = 0.1  # between marginal returns, where somebody has evened them out
    evened_chance: float = 0.2  # that somebody has
    outlier_chance: float = 0.05  # that a row is unlike the others
    cheapness: float = 0.13  # the power with which cheaper clicks mean cheaper successes
    freshness: float = 0.3  # how much better a row is in its first weeks
    carry: float = 0.68  # the power with which a row's change in clicks passes to its successes
    traffic_noise: float = 0.155  # of one row on one day, beyond counting noise
    success_noise: float = 0.11
    day_sd: float = 0.6  # of what all rows share on one day
    week_sd: float = 0.073  # of a row's move that lasts some days
    month_sd: float = 0.1  # and of one that lasts some weeks
    persistence: float = 0.7  # the part of the former that holds for the coming week
    tail_weight: float = 0.1  # of a move's own size in its variance: 1 / (1 + degrees of freedom)
    pseudo_count: float = 5.0  # added to a count before its log is taken

    # Delivery
    sharpness: float = 12.0  # of the soft minimum of budget and ceiling
    quiet_sharpness: float = 4.0  # the same on a quiet weekday, whose ceiling is known less well
    quiet_room: float = 1.5  # that ceiling over the spend, for a row that used all of its budget
    ceiling_hazard: float = 0.22  # of meeting a ceiling, for each e-fold of spend
    held_odds: float = 0.25  # that a row whose budget is not known is at its ceiling
    held_power: float = 2.0  # with which those odds rise with its rate: a cheap row would have been raised
    ceiling_jump: float = 0.0065  # the chance each day
    pacing_noise: float = 0.165  # of a day's spend around its budget, until the account shows its own
    demand_noise: float = 0.115  # more for a row at its ceiling
    shortfall: float = 0.35  # the mean part of a budget that loose pacing leaves, over the pacing noise
    budget_step: float = 0.095  # the daily change in a budget that is not known

    # The decision. Prices are parts of the going marginal return.
    optimism: float = 0.45  # standard deviations of a rate
    curiosity: float = 0.7  # standard deviations of a curve, for each e-fold from the spend that was seen
    trial_share: float = 1.0  # of an even share, for a new row
    step_price: float = 0.1  # for each e-fold of the step
    relearning_price: float = 0.075  # more for the part of a step beyond a fifth
    rest_price: float = 0.1  # more for a row that was just changed
    edit_cost: float = 5e-4  # the part of an even share's worth that an edit must gain
    edit_part: float = 0.1  # and the part of what the plan's best edit gains
    # These three were chosen, not fitted.
    least_step: float = 0.25  # times a row's amount, unless the total forces more
    most_step: float = 1.5
    learning_days: float = 7.0  # for which a row must have run before it can be cut so far


FITTED = Constants()
# The ads of a split test reach the same people, and no platform has to relearn after a change.
SPLIT_TEST = replace(
    FITTED,
    saturation=0.1,
    saturation_sd=0.1,
    cheapness=0.4,
    optimism=1.2,
    step_price=0.02,
    most_step=4,
    learning_days=1,
    **dict.fromkeys(("evened_chance", "relearning_price", "rest_price", "edit_part"), 0),
)

# These were chosen, not fitted.
SHORT_DAYS, MEDIUM_DAYS, LONG_DAYS = 2.5, 20.0, 120.0  # the three memories
MOST_PERIODS = 180  # that are read
DEMAND_DAYS = 28  # of evidence on ceilings and weekdays
OUTLIER_SDS = 3.0
QUIET = 0.7  # a quiet weekday delivers less than this part of the usual
UNFINISHED = 0.5  # a last period that spent under this part of the week's least has only begun
ACCOUNT_TAIL_WEIGHT = 0.4  # as `tail_weight`, for a move of the whole account, such as a sale
EVENT_GAIN, EVENT_GAIN_SD = 0.2, 0.4  # the power with which an event's lift raises the rate
ORDER_VALUE_SD, CLOSING_SD = 0.3, 0.7  # between rows: of an order's value; of successes per earlier stage
OVERCOUNT = 5.0  # times the usual count
OUTAGE, OUTAGE_EVIDENCE = 0.12, 9.0  # of the usual count at most, and the log odds against that by chance
TRACKING_NOISE = 0.3  # of a row's rate on one day. It is generous, since a false alarm costs trust
SETTLED_DAYS = 14  # after which a silence, or a new row's rate, is believed
RELEARNING_STEP = 0.2
MOST_FOR_TRIALS = 0.3  # of the budget, for all new rows together
RESERVE = 0.3  # of the going marginal return: a row that earns less gets no more
UNSEEN_SD = 0.2  # of a forecast, for each e-fold beyond the spend that was seen
CLEAR_SDS, NOTICEABLE = 2.0, 0.15  # a trend is claimed at so many standard deviations, and from this size
SURE = 0.95  # the chance from which a delay or a drift is claimed

# Successes as counts. The method for trials shares these and the rest.
MOST_BYPASSED = 0.2  # clicks, leads or orders are ignored if more than this part of the successes had none
HIGHEST_RATE = 0.95  # per trial
REVENUE_DISPERSION = 3.0  # successes that scatter more than this are money, even if nobody said so
ORDERS_PER_RESULT, GUESS_WEIGHT = 10, 2.0  # a first guess where no result is zero, worth so many results
REVENUE_NOISE = 0.15  # of an ad's rate in one period; scatter beyond it is put down to the size of orders
LARGE_ORDER_SDS = 4.0  # revenue further above the ad's usual holds an outlying order
PRIOR_ORDERS = 3.0  # that an ad's own rate needs to outweigh the campaign's

# Late successes. Times are in periods.
MISSING = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.85)  # candidates for the part that a first report lacks
LINGERING = (0.01, 0.3, 0.5, 0.65, 0.8, 0.9)  # and for the part of that which is still missing a period later
DELAY_CHANCE = 0.3  # of any delay, before the data is seen
DELAY_CHANCE_PER_TRIAL = 0.03  # most such goals count clicks, which are never late
SHORTFALL_PERIODS = 21  # that are searched for a shortfall
SHORTFALL_NOISE = 0.15  # how far a period's total strays for other reasons
WANDERING = (0.02, 0.05, 0.1, 0.2, 0.4)  # candidate standard deviations of a step in the rate
SHORTFALL_SATURATION_SD = 0.4  # of the power with which the rate follows the exposure
PRIOR_SUCCESSES = 6.0  # that an ad's own rate needs to outweigh the campaign's
RESTATED_SD = 0.08  # how far one period's delay strays from the curve
CORRECTIONS, MOST_CORRECTIONS = 0.03, 2  # the part of a count, and the reports, restated without any delay
TAIL_DEGREES = 4.0  # of Student's t: a corrected typo must not pass for a delay
COMPLETE_ENOUGH = 0.9  # of a period's successes
WAITS = (0, 0, 2, 4, 7, 10, 14, 21, 30, 45, 60, 90)  # candidate days until a lead is judged; 0 counts twice
