"""The method's constants. `python -m benchmarks.fit_constants` fits them on simulated accounts.

The optimum is flat, so a run of that script gives other values that do about as well.
Times are in days, and standard deviations are on the log scale. A loss is one minus an elasticity.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Constants:
    # Elasticity. Changes slower than the first three are put down to the market, not to spend.
    price_days: float = 8.74
    click_rate_days: float = 42.8
    success_days: float = 31.8
    elasticity_weight: float = 1.04  # the power to which the likelihood is raised
    loss_scale: float = 1.0  # multiplies the means of the prior's clusters
    loss_spread: float = 0.9  # and their standard deviations
    price_part: float = 0.63  # of a loss, which shows in the price of an impression
    price_part_sd: float = 0.196
    dilution: float = 0.0695  # further loss, because added traffic converts worse
    dilution_sd: float = 0.0436  # between rows
    shared_dilution_sd: float = 0.0462  # between accounts
    small_row_loss: float = 2.2  # log odds of saturation, for each e-fold that a row is smaller
    held_straightness: float = 3.59  # log odds against a loss, for a row that is held by demand

    # Rates
    spread: float = 0.33  # between rows, in successes per spend
    saturated_premium: float = 1.05  # how far a saturated row's average return is above the others'
    held_premium: float = 0.493  # the same for a row that is held by demand
    click_quality: float = 0.0685  # the power with which cheaper clicks mean cheaper successes
    evened_odds: float = 0.992  # that the marginal returns have already been evened out
    evened_spread: float = 0.0903  # between them, if so
    traffic_drift: float = 0.013  # a day
    conversion_drift: float = 0.015
    jump_chance: float = 0.002  # a day

    # Delivery
    demand_memory: float = 25.0
    demand_jump_chance: float = 0.00499  # a day
    demand_noise: float = 0.143  # this and the next two are scales of logistic distributions
    pacing_noise: float = 0.0792
    ceiling_blur: float = 0.05
    ceiling_odds: float = 0.332  # that demand is under twice a row's spend, before any evidence
    unseen_hazard: float = 0.13  # of meeting a ceiling, per e-fold beyond the most that was spent

    # Delivery, where budgets are not known
    suspected_odds: float = 0.211  # that a row is held by demand
    suspected_room: float = 1.12  # its ceiling over its recent spend, if so
    suspected_scale: float = 0.119
    demand_scatter: float = 0.198  # what demand adds to the daily scatter of spend
    scatter_memory: float = 14.8
    scatter_weight: float = 0.724  # this and the next two weigh the signs of a ceiling
    advantage_weight: float = 1.2
    growth_weight: float = 5.58

    # Decision. Prices are on the log of the return.
    move_price: float = 0.016
    step_price: float = 0.09  # more for each e-fold of the step
    relearning_price: float = 0.14  # more for the part of a step beyond a fifth
    cut_discount: float = 0.682  # a cut's price over a rise's
    rate_optimism: float = 0.3  # standard deviations
    newcomer_optimism: float = 0.2  # more for a row in its first days, which is also fresher than the rest
    curve_optimism: float = 0.591
    trial_share: float = 0.759  # of an even share
    least_stride: float = 0.0939  # of an even share: a smaller row may rise as if it were this large


FITTED = Constants()
