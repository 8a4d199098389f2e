"""Fit the constants of the method for money, and print them.

    python -m benchmarks.fit_constants [--steps 400] [FOLDER ...]

Each step nudges all constants at random, plays the nudge and its opposite on the same accounts with the same
luck, and moves towards the better one (simultaneous perturbation). The answer is the mean of the second half
of the path. The optimum is flat, so another run gives other values that do about as well. `judges.py` says
what a folder holds.
"""

import argparse
from dataclasses import asdict, replace

import numpy as np

from app.engine.constants import FITTED, Constants
from app.records.arrays import Floats
from benchmarks.judges import Judge, judges_in

CHOSEN = ("least_step", "most_step", "learning_days", "rest_price", "edit_cost", "edit_part")
FIRST_SEED = 1000  # reports use lower ones
NUDGE, LEARNING_RATE, RIDGE = 0.15, 0.03, 0.03  # on the log scale; the ridge pulls towards the start


def fitted(start: Constants, judges: list[Judge], steps: int) -> Constants:
    values = {name: value for name, value in asdict(start).items() if name not in CHOSEN}

    def constants_at(logs: Floats) -> Constants:
        return replace(
            start, **{name: float(f"{x:.2g}") for name, x in zip(values, np.exp(logs), strict=True)}
        )

    path = [np.log(list(values.values()))]
    for seed in range(FIRST_SEED, FIRST_SEED + steps):
        nudge = NUDGE * np.random.default_rng(seed).choice([-1, 1], len(values))
        up, down = constants_at(path[-1] + nudge), constants_at(path[-1] - nudge)
        difference = sum(np.log(judge(up, seed).mean() / judge(down, seed).mean()) for judge in judges)
        path.append(path[-1] - LEARNING_RATE * (difference / (2 * nudge) + RIDGE * (path[-1] - path[0])))
    return constants_at(np.mean(path[len(path) // 2 :], axis=0))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*")
    parser.add_argument("--steps", type=int, default=400)
    options = parser.parse_args()
    print(fitted(FITTED, list(judges_in(options.folders).values()), options.steps))
