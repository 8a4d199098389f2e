"""`apportion plan` and `apportion verdict`, which advise on files of results and need no database."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from decimal import Decimal
from typing import Any

import click
import msgspec

from app import formats
from app.cli.files import Files, Word, file_command
from app.exports.plans import plan_text
from app.ingest.answers import parse_period
from app.planner.calendar import suggested_lift
from app.planner.observing import observe
from app.planner.outcomes import is_profit, sold_as, suggested_role
from app.planner.phrases import listed
from app.planner.plans import plan_from
from app.planner.rows import rows_at
from app.planner.settings import check_outcome, check_settings, settings_for, steady_budget, with_implied
from app.planner.verdicts import USUAL_MARGIN, judge
from app.records.ads import Level, Status
from app.records.errors import Refusal
from app.records.messages import Text
from app.records.outcomes import Adjustment, Role
from app.records.plans import Plan
from app.records.results import History, Outcome, Period, Results, outcome_key
from app.records.retired import with_retired_gathered
from app.records.settings import (
    UNKNOWN_CURRENCY,
    Aim,
    Bound,
    Cadence,
    Discount,
    Event,
    Goal,
    Limit,
    Method,
    Settings,
)
from app.records.stages import unexplained_stages, unmatched_tags, with_tallies_placed
from app.wording import words

BUSINESS_FILE: dict[str, Any] = {"multiple": True, "type": click.Path(exists=True, dir_okay=False)}
CLASSIC_OPTIONS = {"prior", "discount", "cutoff", "cut_level"}
CONVERTERS: dict[str, Callable[[Any], Any]] = {"max_change": float, "end_date": datetime.date}


def _number(context: click.Context, option: click.Parameter, text: str | None) -> Decimal | None:
    """`1,200`, `0.25` or `25%`."""
    if text is None:
        return None
    try:
        return formats.parse_number(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except Refusal as refusal:
        raise click.BadParameter(str(refusal)) from refusal


def _events(
    context: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> list[tuple[Period, Decimal | None]]:
    """Each one's days and, if it is given, its lift."""
    events = []
    for text in texts:
        dates, has_lift, lift = text.partition("=")
        if not (days := parse_period(*dates.split("..", 1))).dated:
            raise click.BadParameter(f"“{dates}” is not a date, such as 2026-11-27.")
        events.append((days, _number(context, option, lift.rstrip("x×") if has_lift else None)))
    return events


def _number_option(flag: str, metavar: str, text: str) -> Any:
    return click.option(flag, metavar=metavar, callback=_number, help=text)


@file_command
@_number_option("--budget", "N", "Money or trials for a usual period. By default, what the rows have now.")
@click.option("--goal", type=Word(Goal), help="By default, the one nearest to money that the files allow.")
@click.option(
    "--level",
    type=Word(Level),
    help="What to split between.  [default: holder for a platform’s export, else ad]",
)
@click.option("--cadence", type=Word(Cadence), help="The period to plan for. By default, as in the files.")
@click.option("--end-date", type=click.DateTime(["%Y-%m-%d"]), help="The campaign’s last day.")
@click.option("--aim", type=Word(Aim), help="[default: earn]")
@click.option("--method", type=Word(Method), help="[default: adaptive; thompson with the next four options]")
@click.option("--discount", type=Word(Discount), help="How old results fade.  [default: none]")
@click.option(
    "--cutoff", type=int, help=f"The age at which they stop counting.  [default: {Settings.cutoff}]"
)
@click.option("--cut-level", type=float, help=f"Their weight by then.  [default: {Settings.cut_level}]")
@click.option("--prior", type=(float, float), metavar="A B", help="The Beta prior.  [default: 1 1]")
@_number_option("--min-share", "FRACTION", "The least of the budget for each row.")
@_number_option("--max-share", "FRACTION", "The most of the budget for each row.")
@_number_option("--max-change", "FRACTION", "The most that a row may move from what it has now.")
@_number_option("--min-amount", "N", "Instead of getting less than this, rows pause or take turns.")
@_number_option("--min-change", "N", "An amount stays as it is rather than move by less than this.")
@_number_option("--target", "N", "A cost per result, or a return on spend. Spend is cut to meet it.")
@_number_option("--value", "N", "What a result is worth or, for revenue, the margin. Spend only what pays.")
@click.option(
    "--event",
    "events",
    multiple=True,
    metavar="START[..END][=LIFT]",
    callback=_events,
    help="Days with so many times the usual demand and budget. By default, as a year ago.",
)
@click.option("--split-test", is_flag=True, help="The ads share an audience, and spend what they are given.")
@click.option("--edits-weekly", is_flag=True, help="Budgets are changed only once a week.")
@click.option("--running", multiple=True, metavar="AD", help="A name or ID that may get budget, though idle.")
@click.option(
    "--sales", **BUSINESS_FILE, help="The business’s own sales, from which multipliers are learned."
)
@click.option("--crm", **BUSINESS_FILE, help="A CRM’s leads, deals or daily counts.")
@click.option("--outcome", metavar="NAME", help="An outcome to plan for.  [default: the CRM’s first]")
def plan(
    files: Files, running: tuple[str, ...], sales: tuple[str, ...], crm: tuple[str, ...], **options: Any
) -> None:
    """Print the next period's split as CSV.

    Alerts go to standard error. If limits conflict, the nearest split is printed and the command fails.
    """
    goal, files = options["goal"], replace(files, business_paths=(*sales, *crm))
    loaded = files.read(needs=(goal.success, goal.cost) if goal else (), to_plan=True)
    given = {name: value for name, value in options.items() if value is not None}
    issued = plan_of(_set_running(loaded.results, running), loaded.currency or UNKNOWN_CURRENCY, given)
    if issued.rows:
        click.echo(plan_text(issued, with_multipliers=bool(sales)).encode(), nl=False)
    for alert in issued.alerts:
        _note(alert)
    if idle := [row.name for row in issued.rows if not row.active]:
        _note(f"No budget for {words(listed(idle))}: not running lately. Bring one back with --running.")
    if issued.budget_jumped:
        _note(issued.problem)
    elif issued.problem:
        raise click.ClickException(words(issued.problem))


def plan_of(results: Results, currency: str, given: dict[str, Any]) -> Plan:
    """`given` has the options that were given, by name."""
    settings = _settings(results, currency, dict(given))
    results = with_tallies_placed(results, settings)
    settings = _with_suggested_roles(results, _with_outcome(results, settings, "goal" in given))
    check_settings(settings)
    results = with_retired_gathered(results, settings)
    observed = observe(History(results), settings)
    if "budget" not in given:
        settings = replace(settings, budget=steady_budget(observed, settings), budget_is_guessed=True)
    return plan_from(observed, settings)


def _with_outcome(results: Results, settings: Settings, has_goal: bool) -> Settings:
    for each in unmatched_tags(results, settings):
        _note(f"{formats.number(each.count)} of the CRM’s leads, tagged “{each.tag}”, count for no ad.")
    for name in unexplained_stages(results, settings):
        _note(f"Leads at the stage “{name}” are not counted as qualified.")
    name = settings.outcome or (results.outcomes[0].name if results.tallies and results.outcomes else "")
    if not name:
        return settings
    outcome = next((each for each in results.outcomes if each.key == outcome_key(name)), Outcome(name))
    value = settings.value or (Decimal(1) if outcome.is_money and is_profit(name) else None)
    goal = settings.goal if has_goal else Goal.of(outcome)
    settings = replace(settings, goal=goal, outcome=outcome.name, value=value)
    check_outcome(results, settings)
    return settings


def _with_suggested_roles(results: Results, settings: Settings) -> Settings:
    if not results.sales:
        return settings
    rows = rows_at(results.ads, settings.level, results.holders)
    roles = {row: suggested_role(row) or Role.PROSPECTING for row in rows}
    for role in (Role.BRAND, Role.RETARGETING):
        if names := [row.name for row in roles if roles[row] is role]:
            _note(f"By name, the role of {words(listed(names, len(names)))} is {role}.")
    _note("Every row whose name suggests no other role is taken to be prospecting.")
    if not sold_as(results, settings):
        _note("The sales teach nothing, since they and the results share no orders or revenue.")
    adjustments = tuple(Adjustment(row.level, row.key, role=role) for row, role in roles.items())
    return replace(settings, adjustments=adjustments)


def _set_running(results: Results, names: tuple[str, ...]) -> Results:
    """Let these ads get budget, since files cannot tell a rested ad from one that was stopped."""
    ads = list(results.ads)
    for name in names:
        wanted = name.casefold()
        named = [at for at, ad in enumerate(ads) if wanted in (ad.name.casefold(), ad.ad_id.casefold())]
        if not named:
            raise Refusal(f"The files have no ad called “{name}”.")
        for at in named:
            ads[at] = replace(ads[at], status=Status.RUNNING)
    return replace(results, ads=tuple(ads))


def _settings(results: Results, currency: str, given: dict[str, Any]) -> Settings:
    """Most options are settings of the same name. The others are taken out of `given`, or converted."""
    natural = settings_for(results, currency, given.pop("goal", None), given.pop("level", None))
    events, limits = [], []
    for days, lift in given.pop("events", ()):
        weight = suggested_lift(results, natural.goal, days) if lift is None else float(lift)
        events.append(Event(days.start, days.end, weight))
    for bound in (Bound.MIN, Bound.MAX):
        if (share := given.pop(f"{bound}_share", None)) is not None:
            if share > 1:
                raise Refusal(f"--{bound}-share is a fraction from 0 to 1, such as 0.25, not {share}.")
            limits.append(Limit(natural.level, "", bound, share, is_share=True))
    given |= {name: convert(given[name]) for name, convert in CONVERTERS.items() if name in given}
    tuned = [name for name in CLASSIC_OPTIONS & given.keys() if given[name] != getattr(Settings, name)]
    if tuned and given.setdefault("method", Method.THOMPSON) is Method.ADAPTIVE:
        _note(f"--{min(tuned).replace('_', '-')} has no effect, as the adaptive method learns its own.")
    return replace(natural, limits=tuple(limits), day_weights=tuple(events), **with_implied(given))


def _note(text: Text) -> None:
    click.echo(f"Note: {words(text)}", err=True)


@file_command
@click.option("--goal", type=Word(Goal), help="By default, the natural one.")
@click.option("--level", type=Word(Level), default="ad", help="What to compare.")
@click.option("--margin", default=USUAL_MARGIN, show_default=True, help="How near the best counts as close.")
def verdict(files: Files, goal: Goal | None, level: Level, margin: float) -> None:
    """Say whether these files' results show a winner, as JSON."""
    loaded = files.read()
    settings = settings_for(loaded.results, loaded.currency or Settings.currency, goal, level)
    found = judge(History(loaded.results), settings, margin=margin)
    fields = msgspec.to_builtins(found) | {"goal": settings.goal, "span": found.span and found.span.as_text()}
    click.echo(msgspec.json.format(msgspec.json.encode(fields)))
