"""Times the lab: beside a plain loop, at its stated sizes, and through its command and its pages."""

import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from threading import Event, Thread

import numpy as np
from scipy import stats

from app.lab.experiment import Experiment
from app.lab.scenario import BASIC, PRESETS, SECOND_ARTICLE
from benchmarks.inputs import shop_results
from benchmarks.installation import Installation, installation
from benchmarks.measure import duration, median_seconds, peak_megabytes, print_table, seconds

DRAWS = 100  # joint draws a period, as in the first article
BANDIT = replace(BASIC, strategies=("thompson",))
LAB_VISITORS = 3


def plain_run(*, freeze: bool) -> float:
    """One run of the bandit, a variate at a time. The article makes a distribution for each (`freeze`)."""
    rng, ads = np.random.default_rng(0), len(BANDIT.rates)
    trials, successes, shares = np.zeros(ads), np.zeros(ads), np.full(ads, 1 / ads)
    for period in range(BANDIT.periods):
        if period:
            beliefs = list(zip(1 + successes, 1 + trials - successes, strict=True))
            draws = [
                [stats.beta(a, b).rvs() if freeze else stats.beta.rvs(a, b) for a, b in beliefs]
                for _ in range(DRAWS)
            ]
            shares = np.bincount(np.argmax(draws, 1), minlength=ads) / DRAWS
        shown = np.rint(shares * BANDIT.trials).astype(int)
        trials, successes = trials + shown, successes + rng.binomial(shown, BANDIT.rates)
    return float(successes.sum())


def against_a_plain_loop() -> Iterator[list[str]]:
    ours = median_seconds(Experiment(BANDIT).run) / BANDIT.runs
    yield ["The lab", duration(ours), ""]
    for name, freeze in (("`beta(a, b).rvs()`, as the article does", True), ("`beta.rvs(a, b)`", False)):
        plain = median_seconds(partial(plain_run, freeze=freeze))
        yield [f"A loop of {name}", duration(plain), f"{plain / ours:,.0f}×"]


def by_preset() -> Iterator[list[object]]:
    for name in ("basic", "fifty", *SECOND_ARTICLE, "shop"):
        experiment = Experiment(PRESETS[name].scenario)
        command = [sys.executable, "-m", "app", "simulate", "--preset", name]
        in_library = seconds(lambda experiment=experiment: experiment.summarise(experiment.run()))
        as_command = seconds(partial(subprocess.run, command, check=True, capture_output=True))
        memory = peak_megabytes(partial(experiment.run, seconds=0))
        yield [name, experiment.scenario.runs, duration(in_library), duration(as_command), f"{memory:.0f} MB"]


def pages(site: Installation) -> Iterator[list[str]]:
    first = {name: seconds(partial(site.request, "GET", f"/lab/run?preset={name}")) for name in PRESETS}
    slowest = max(first, key=first.__getitem__)
    yield ["A preset's first charts, median", duration(float(np.median(list(first.values()))))]
    yield [f"A preset's first charts, slowest ({slowest})", duration(first[slowest])]
    url = f"/campaigns/{site.add_campaign(shop_results(50, 90))}"
    mine = partial(site.request, "GET", f"{url}/simulate", follow_redirects=True)
    yield ["Simulate my campaign at 50 × 90, first charts", duration(seconds(mine))]
    plan = partial(site.request, "GET", url)
    yield ["Its plan page", duration(median_seconds(plan))]
    yield [
        f"The same while {LAB_VISITORS} visitors use this worker's lab",
        duration(_beside_the_lab(site, plan)),
    ]


def _beside_the_lab(site: Installation, action: partial) -> float:
    done = Event()

    def visit() -> None:
        while not done.is_set():
            if b"The lab is busy" in site.app.test_client().get("/lab/run?preset=shop").data:
                done.wait(1.5)  # as the page's script does

    visitors = [Thread(target=visit) for _ in range(LAB_VISITORS)]
    for visitor in visitors:
        visitor.start()
    time = median_seconds(action)
    done.set()
    for visitor in visitors:
        visitor.join()
    return time


def main() -> None:
    print_table(["The basic case's bandit", "One run", "The lab's lead"], against_a_plain_loop())
    print_table(["Preset", "Runs", "Library", "Command", "Peak memory"], by_preset())
    with installation() as site:
        print_table(["Page", "Time"], pages(site))


if __name__ == "__main__":
    main()
