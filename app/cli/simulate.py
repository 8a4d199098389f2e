"""`apportion simulate`: compares strategies on simulated campaigns, and prints the table as CSV."""

import sys

import click

from app.exports.cells import csv_text
from app.lab.accounts import comparison
from app.lab.accounts.kinds import KINDS
from app.lab.experiment import Experiment, Tally
from app.lab.presets import PRESETS
from app.lab.scenario import PARAMETERS, Kind, Parameter, Scenario, read_scenario, write_scenario
from app.lab.strategies import STRATEGIES
from app.lab.summary import conclude, csv_rows, summarise
from app.records.errors import Refusal


def _option(parameter: Parameter) -> click.Option:
    flag, text = parameter.name.replace("_", "-"), f"{parameter.label}. {parameter.hint}"
    if parameter.kind is Kind.SWITCH:
        return click.Option([f"--{flag}/--no-{flag}"], default=None, help=text)
    default = write_scenario(Scenario())[parameter.name]
    metavar = "LIST" if parameter.is_list else "N"
    return click.Option([f"--{flag}"], metavar=metavar, help=f"{text}  [default: {default or 'none'}]")


@click.command(params=[_option(parameter) for parameter in PARAMETERS.values()])
@click.option("--strategies", metavar="LIST", help=f"From {', '.join(STRATEGIES)}.")
@click.option("--sweep", metavar="OPTION", help="Repeat with several values of one option, such as max-p.")
@click.option("--values", metavar="LIST", help="The values to sweep.")
@click.option("--preset", type=click.Choice(PRESETS), metavar="NAME", help=f"One of {', '.join(PRESETS)}.")
@click.option("--account", metavar="KIND", help=f"Simulate ad accounts instead. One of {', '.join(KINDS)}.")
def simulate(preset: str | None, account: str | None, **options: str | bool | None) -> None:
    """Compare strategies on simulated campaigns. Other options change the preset, if there is one."""
    texts = {name: str(value) for name, value in options.items() if value is not None}
    if account:
        _simulate_accounts(account, texts | ({"preset": preset} if preset else {}))
    else:
        _simulate_campaigns(read_scenario(texts, PRESETS[preset].scenario if preset else Scenario()))


def _simulate_campaigns(scenario: Scenario) -> None:
    experiment = Experiment(scenario)
    tally = _run_with_progress(experiment)
    click.echo(csv_text(csv_rows(experiment, tally)), nl=False)
    if sys.stderr.isatty():
        click.echo(conclude(experiment.scenario, summarise(experiment, tally)), err=True)


def _simulate_accounts(kind: str, texts: dict[str, str]) -> None:
    if others := sorted(texts.keys() - {"runs", "seed"}):
        raise Refusal(f"--account takes only --runs and --seed, not --{others[0].replace('_', '-')}.")
    scenario = read_scenario(texts, Scenario(runs=comparison.RUNS))
    scores = comparison.compare(kind.replace("-", "_"), scenario.runs, scenario.seed)
    click.echo(csv_text(comparison.csv_rows(scores)), nl=False)


def _run_with_progress(experiment: Experiment) -> Tally:
    runs = experiment.scenario.runs
    hidden = runs <= experiment.batch_runs or not sys.stderr.isatty()
    with click.progressbar(
        length=runs, label="Simulating", show_pos=True, file=sys.stderr, hidden=hidden
    ) as bar:
        for tally in experiment.progress():
            bar.update(tally.runs - bar.pos)
    return tally
