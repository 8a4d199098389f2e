"""Runs a state machine: briefly and always alike, or with SEQUENCES=N on that many new random sequences."""

import os

from hypothesis import HealthCheck, Phase, settings
from hypothesis.stateful import run_state_machine_as_test

LONG_RUN = int(os.environ.get("SEQUENCES", "0"))


def run(make_machine, sequences, steps):
    chosen = settings(
        max_examples=LONG_RUN or sequences,
        stateful_step_count=2 * steps if LONG_RUN else steps,
        derandomize=not LONG_RUN,
        database=None,
        phases=[Phase.generate],  # a step takes too long for shrinking
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(make_machine, settings=chosen)
