"""Running scenarios in tests."""

from app.lab.experiment import Experiment
from app.lab.scenario import PRESETS, Scenario, read_scenario


def scenario_of(preset=None, **options):
    base = PRESETS[preset].scenario if preset else Scenario()
    return read_scenario({name: str(value) for name, value in options.items()}, base)


def rows_of(preset=None, **options):
    """By strategy or, in a sweep, by strategy and value."""
    experiment = Experiment(scenario_of(preset, **options))
    rows, is_swept = experiment.summarise(experiment.run()), experiment.scenario.sweep
    return {(row.variant.name, row.variant.value) if is_swept else row.variant.name: row for row in rows}
