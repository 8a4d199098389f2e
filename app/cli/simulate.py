"""`apportion simulate`: compares strategies on simulated campaigns, and prints the table as CSV."""

import sys

import click

from app.exports.cells import csv_text
from app.lab import market
from app.lab.experiment import Experiment, conclude, csv_rows
from app.lab.scenario import PARAMETERS, PRESETS, Parameter, Scenario, read_scenario
from app.lab.split_tests import STRATEGIES
from app.records.errors import Refusal


def _option(parameter: Parameter) -> click.Option:
    flag, text = parameter.name.replace("_", "-"), f"{parameter.label}. {parameter.hint}"
    if parameter.is_switch:
        return click.Option([f"--{flag}/--no-{flag}"], default=None, help=text)
    default = parameter.write(parameter.default)
    metavar = "LIST" if isinstance(parameter.default, tuple) else "N"
    return click.Option([f"--{flag}"], metavar=metavar, help=f"{text}  [default: {default or 'none'}]")


@click.command(params=[_option(parameter) for parameter in PARAMETERS.values()])
@click.option("--strategies", metavar="LIST", help=f"From {', '.join(STRATEGIES)}.")
@click.option("--sweep", metavar="OPTION", help="Repeat with several values of one option, such as max-p.")
@click.option("--values", metavar="LIST", help="The values to sweep.")
@click.option("--preset", type=click.Choice(PRESETS), metavar="NAME", help=f"One of {', '.join(PRESETS)}.")
@click.option("--account", metavar="KIND", help=f"Simulate ad accounts. One of {', '.join(market.KINDS)}.")
def simulate(preset: str | None, account: str | None, **options: str | bool | None) -> None:
    """Compare strategies on simulated campaigns. Other options change the preset, if there is one."""
    texts = {name: str(value) for name, value in options.items() if value is not None}
    if account:
        _simulate_accounts(account, texts | ({"preset": preset} if preset else {}))
    else:
        _simulate_campaigns(read_scenario(texts, PRESETS[preset].scenario if preset else Scenario()))


def _simulate_campaigns(scenario: Scenario) -> None:
    experiment, is_terminal = Experiment(scenario), sys.stderr.isatty()
    hidden = scenario.runs <= experiment.batch_runs or not is_terminal
    with click.progressbar(
        length=scenario.runs, label="Simulating", show_pos=True, file=sys.stderr, hidden=hidden
    ) as bar:
        for tally in experiment.progress():
            bar.update(tally.runs - bar.pos)
    rows = experiment.summarise(tally)
    click.echo(csv_text(csv_rows(scenario, rows)), nl=False)
    if is_terminal:
        click.echo(conclude(scenario, rows), err=True)


def _simulate_accounts(kind: str, texts: dict[str, str]) -> None:
    if others := sorted(texts.keys() - {"runs", "seed"}):
        raise Refusal(f"--account takes only --runs and --seed, not --{others[0].replace('_', '-')}.")
    scenario = read_scenario(texts, Scenario(runs=market.RUNS))
    scores = market.compare(kind.replace("-", "_"), scenario.runs, scenario.seed)
    click.echo(csv_text(market.csv_rows(scores)), nl=False)
