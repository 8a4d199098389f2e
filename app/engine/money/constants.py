"""The method's constants. `python -m benchmarks.fit_constants` fits them on simulated accounts.

Times are in days, and standard deviations are on the log scale. A loss is one minus an elasticity.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Constants:
    # Elasticity. Changes slower than the first three are put down to the market, not to spend.
    price_days: float = 8.0
    click_rate_days: float = 45.0
    success_days: float = 30.0
    elasticity_weight: float = 1.0  # the power to which the likelihood is raised
    loss_scale: float = 1.0  # multiplies the means of the prior's clusters
    loss_spread: float = 1.0  # and their standard deviations
    price_part: float = 0.63  # of a loss, which shows in the price of an impression
    price_part_sd: float = 0.2
    dilution: float = 0.06  # further loss, because added traffic converts worse
    dilution_sd: float = 0.05  # between rows
    shared_dilution_sd: float = 0.05  # between accounts
    small_row_loss: float = 1.3  # log odds of saturation, for each e-fold that a row is smaller
    held_straightness: float = 5.0  # log odds against a loss, for a row that is held by demand

    # Rates
    spread: float = 0.32  # between rows, in successes per spend
    saturated_premium: float = 0.95  # how far a saturated row's average return is above the others'
    held_premium: float = 0.46  # the same for a row that is held by demand
    click_quality: float = 0.055  # the power with which cheaper clicks mean cheaper successes
    evened_odds: float = 0.8  # that the marginal returns have already been evened out
    evened_spread: float = 0.08  # between them, if so
    traffic_drift: float = 0.013  # a day
    conversion_drift: float = 0.0135
    jump_chance: float = 0.002  # a day

    # Delivery
    demand_memory: float = 18.0
    demand_jump_chance: float = 0.006  # a day
    demand_noise: float = 0.13  # this and the next two are scales of logistic distributions
    pacing_noise: float = 0.08
    ceiling_blur: float = 0.043
    ceiling_odds: float = 0.26  # that demand is under twice a row's spend, before any evidence
    unseen_hazard: float = 0.2  # of meeting a ceiling, per e-fold beyond the most that was spent

    # Delivery, where budgets are not known
    suspected_odds: float = 0.2  # that a row is held by demand
    suspected_room: float = 1.15  # its ceiling over its recent spend, if so
    suspected_scale: float = 0.08
    demand_scatter: float = 0.16  # what demand adds to the daily scatter of spend
    scatter_memory: float = 20.0
    scatter_weight: float = 0.6  # this and the next two weigh the signs of a ceiling
    advantage_weight: float = 1.5
    growth_weight: float = 5.0

    # Decision. Prices are on the log of the return.
    move_price: float = 0.025
    step_price: float = 0.13  # more for each e-fold of the step
    relearning_price: float = 0.1  # more for the part of a step beyond a fifth
    cut_discount: float = 0.6  # a cut's price over a rise's
    rate_optimism: float = 0.4  # standard deviations
    curve_optimism: float = 0.8
    trial_share: float = 0.84  # of an even share
    least_stride: float = 0.13  # of an even share: a smaller row may rise as if it were this large


FITTED = Constants()
