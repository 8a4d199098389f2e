"""Makes the comparison in `docs/methods.md`: each strategy's regret in the lab's kinds of campaign."""

from dataclasses import replace

import numpy as np

from app.lab.experiment import Experiment
from app.lab.scenario import SHOP, Scenario
from app.lab.split_tests import STRATEGIES
from app.records.arrays import Floats
from benchmarks.measure import print_table

RUNS = 60
TEN = Scenario(rates=(0.01, 0.02), ads=10, random_rates=True)
WORLDS = {
    "Two": Scenario(),
    "Ten": TEN,
    "Fifty": replace(TEN, rates=(0.01, 0.04), ads=50, trials=5000, deviation=0.5),
    "Day effects": replace(TEN, day_effect=0.4),
    "Drift": replace(TEN, drift=0.03, deviation=0.15),
    "Turnover": replace(TEN, fatigue=0.04, new_ads=5),
    "Late": replace(TEN, prices=0.3, delay=3),
    "Shop": SHOP,
}
NAMES = tuple(name for name, strategy in STRATEGIES.items() if not strategy.knows_truth)


def regrets(world: Scenario) -> Floats:
    """For each strategy, as a percentage of an even split's."""
    experiment = Experiment(replace(world, strategies=NAMES, runs=RUNS))
    regret = np.array([row.regret.estimate for row in experiment.summarise(experiment.run())])
    return 100 * regret / regret[NAMES.index("even")]


def main() -> None:
    table = np.array([regrets(world) for world in WORLDS.values()])
    overall = np.exp(np.log(table).mean(0))
    rows = (
        [STRATEGIES[NAMES[at]].title, *(f"{regret:.0f}" for regret in table[:, at]), f"**{overall[at]:.0f}**"]
        for at in overall.argsort()
    )
    print_table(["Strategy", *WORLDS, "Geometric mean"], rows)


if __name__ == "__main__":
    main()
