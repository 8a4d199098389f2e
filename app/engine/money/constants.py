"""The method's constants. `python -m benchmarks.fit_constants` fits them on simulated accounts.

Times are in days, and standard deviations are on the log scale.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Constants:
    # Elasticity
    price_days: float = 8.0  # slower changes in price are put down to the market, not to spend
    click_rate_days: float = 45.0
    success_days: float = 30.0
    elasticity_weight: float = 1.0  # of the likelihood
    loss_scale: float = 1.0  # of the prior's clusters
    loss_spread: float = 1.0
    price_part: float = 0.63  # of the loss, which shows in the price of an impression
    price_part_sd: float = 0.2
    dilution: float = 0.06  # further loss, because added traffic converts worse
    dilution_sd: float = 0.05
    shared_dilution_sd: float = 0.05
    held_straightness: float = 5.0
    small_row_loss: float = 1.3  # how much likelier a small row is to be saturated

    # Rates
    spread: float = 0.347  # between rows, in successes per spend
    saturated_premium: float = 0.95  # a saturated row's average return is above the others'
    held_premium: float = 0.463  # and so is that of a row held by demand
    click_quality: float = 0.0547  # how much of a cheaper click carries through to cheaper successes
    traffic_drift: float = 0.0124
    conversion_drift: float = 0.0135
    evened_odds: float = 1.0
    evened_spread: float = 0.08
    anchor_memory: float = 10.0
    jump_chance: float = 0.00214  # a day

    # Delivery
    demand_memory: float = 18.2
    demand_jump_chance: float = 0.006
    demand_noise: float = 0.137  # scales of logistic distributions
    pacing_noise: float = 0.0805
    ceiling_odds: float = 0.263  # that demand is under twice a row's spend, before any evidence
    ceiling_blur: float = 0.0426
    unseen_hazard: float = 0.217  # of meeting a ceiling, per e-fold beyond the most that was spent
    level_memory: float = 3.53

    # Delivery, where budgets are not known
    suspected_odds: float = 0.2
    suspected_room: float = 1.15  # a suspected ceiling, over the row's recent spend
    suspected_scale: float = 0.08
    demand_scatter: float = 0.16
    scatter_memory: float = 20.0
    scatter_weight: float = 0.6
    advantage_weight: float = 1.5
    growth_weight: float = 5.0

    # Decision. Prices are fractions of what the account's next unit of budget earns.
    move_price: float = 0.0283
    step_price: float = 0.162  # more for each e-fold of the step
    relearning_price: float = 0.137  # more for the part of a step beyond a fifth
    least_gain: float = 0.000771  # of the account's results, for a plan to change anything
    rate_optimism: float = 0.52  # standard deviations
    curve_optimism: float = 0.523
    optimism_decay: float = 0.1
    cut_discount: float = 1.0
    uncertain_price: float = 0.01
    exact_price: float = 0.1
    exact_optimism: float = 1.8
    exact_quality: float = 0.2
    click_quality_sd: float = 0.12
    trial_share: float = 0.838  # of an even share
    least_stride: float = 0.13  # of an even share: a smaller row may rise as if it were this large


FITTED = Constants()
