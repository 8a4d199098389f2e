"""Turn off one part of the method for money at a time, and print each judge's loss.

    python -m benchmarks.ablation [--runs 16] [FOLDER ...]

A loss is the geometric mean over the judge's kinds of account. `judges.py` says what a folder holds.
"""

import argparse
from dataclasses import replace

import numpy as np

from app.engine.constants import FITTED
from benchmarks.judges import judges_in

OFF = 1e-4
WITHOUT: dict[str, dict[str, float]] = {
    "Nothing": {},
    "Learning the curves": {"slope_weight": OFF},
    "Budgets as the instrument, and demand": {"shared_scatter": 1 / OFF},
    "Impressions": {"impression_part_sd": 1 / OFF},
    "A high return as a sign of saturation": {"evened_chance": 0},
    "Clicks as a stand-in for successes": {"carry": 0, "cheapness": 0},
    "The account's day": {"day_sd": OFF},
    "New rows' freshness": {"freshness": 0},
    "Heavy tails": {"tail_weight": 0, "outlier_chance": 0, "saturation_floor": 0},
    "Ceilings": {"ceiling_hazard": OFF**3, "held_odds": 0},
    "Exploring": {"optimism": 0, "curiosity": 0},
    "Prices on moving": {"step_price": 0, "relearning_price": 0},
    "Rest, and the cost of an edit": {"rest_price": 0, "edit_cost": OFF**2, "edit_part": 0},
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*")
    parser.add_argument("--runs", type=int, default=16)
    options = parser.parse_args()
    judges = judges_in(options.folders)
    print("| Without", *judges, sep=" | ", end=" |\n|---|" + "---|" * len(judges) + "\n")
    for name, changes in WITHOUT.items():
        constants = replace(FITTED, **changes)
        losses = (
            np.mean([judge(constants, seed) for seed in range(options.runs)], 0) for judge in judges.values()
        )
        print(
            f"| {name}",
            *(f"{np.exp(np.log(each).mean()):.3g}" for each in losses),
            sep=" | ",
            end=" |\n",
            flush=True,
        )
