"""The lab's pages and charts. Each request simulates for a moment, and hands its runs to the browser.

So any instance can carry on, nothing is stored, and no request holds a worker for long.
"""

from base64 import b64decode, b64encode
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from threading import BoundedSemaphore
from typing import Any, NamedTuple

import numpy as np
from flask import Blueprint, Response, abort, current_app, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from itsdangerous import BadSignature, Signer

from app.exports.cells import csv_file
from app.features.lab.service import scenario_of
from app.http.access import current_user, load_campaign, my_teams
from app.http.charts import Spec, points
from app.http.forms import Form
from app.http.protection import public_url
from app.http.templating import current_locale
from app.lab import presets
from app.lab.accounts import RUNS, Score, compare
from app.lab.experiment import ON_THE_PAGE, Experiment, Figure, Path, Tally
from app.lab.market import KINDS
from app.lab.scenario import (
    PARAMETERS,
    SWEEPABLE,
    Scenario,
    read_scenario,
    strategy_names,
    write_briefly,
    write_scenario,
)
from app.lab.strategies import STRATEGIES
from app.lab.summary import Summary, conclude, csv_rows, summarise
from app.records.arrays import Floats
from app.records.errors import Refusal
from app.store.campaigns import campaigns_of

VISITOR_STEPS = 20
OPTIMUM: Spec = {"colour": -1, "dashed": True}  # grey
PERCENT = {"format": "percent"}
WHOLE_SHARE = PERCENT | {"min": 0, "max": 1}


class Chart(NamedTuple):
    title: str
    note: str
    spec: Spec


def charts_of(scenario: Scenario, rows: list[Summary], tally: Tally) -> list[Chart]:
    means = tally.paths / tally.runs  # rows × Path × periods
    if scenario.sweep:
        return _of_a_sweep(scenario, rows, means)
    if scenario.by_visitor:
        return [_trade_off(scenario, rows), _significance(rows)]
    looks, successes = [_look(row, rows) for row in rows], means[:, Path.SUCCESSES].cumsum(-1)
    split = _lines(looks, means[:, Path.BEST_SHARE], WHOLE_SHARE)
    return [
        Chart("Successes so far", "The mean of all runs.", _lines(looks, successes, {})),
        Chart("Against the optimum", "Expected successes so far.", _lines(looks, _relative(means), PERCENT)),
        Chart("The split", "The share given to the ad that is truly best.", split),
        *([_trade_off(scenario, rows)] if _tested(rows) else []),
    ]


def gain_chart(scores: list[Score]) -> Spec:
    """Each policy's gain over the first of the scores, which is the chart's zero. The last is the optimum."""
    looks = [{"name": each.title} | (OPTIMUM if each is scores[-1] else {}) for each in scores[1:]]
    return _lines(looks, np.array([each.path for each in scores[1:]]), PERCENT, "Day")


def _lines(looks: list[Spec], lines: Floats, y: Spec, x: str = "Period", labels: Sequence[str] = ()) -> Spec:
    """A line chart. Without labels, its points are numbered from one."""
    series = [look | {"values": points(line)} for look, line in zip(looks, lines, strict=True)]
    labels = labels or [str(point + 1) for point in range(lines.shape[-1])]
    return {"labels": labels, "series": series, "x": {"title": x}, "y": y}


def _trade_off(scenario: Scenario, rows: list[Summary]) -> Chart:
    series = [
        _look(row, rows) | {"x": points([row.wait]), "values": points([row.relative.estimate])}
        for row in _tested(rows)
    ]
    axes = {"x": {"title": _time_title(scenario), "min": 0}, "y": PERCENT | {"title": "Of the optimum"}}
    note = "Higher and further left is better. A run without a decision counts in full."
    return Chart("Earning against learning", note, {"type": "scatter", "series": series, **axes})


def _significance(rows: list[Summary]) -> Chart:
    longest = max(row.figures[Figure.TRIALS].max() for row in rows)
    step = np.ceil(longest / VISITOR_STEPS / 10) * 10
    visitors = step * np.arange(1, np.ceil(longest / step) + 1)
    reached = np.array([(row.figures[Figure.TIME, :, None] <= visitors).mean(0) for row in rows])
    looks, labels = [_look(row, rows) for row in rows], [f"{count:.0f}" for count in visitors]
    spec = _lines(looks, reached, WHOLE_SHARE, "Visitors", labels)
    return Chart("Significance", "The part of the runs that have reached it.", spec)


def _of_a_sweep(scenario: Scenario, rows: list[Summary], means: Floats) -> list[Chart]:
    parameter = PARAMETERS[scenario.sweep]
    labels = [parameter.write_number(value) for value in scenario.values]
    places: dict[str, list[int]] = defaultdict(list)
    for place, row in enumerate(rows):
        places[row.variant.name].append(place)

    def across(figures: list[float], axis: Spec) -> Spec:
        by_value = [{rows[place].variant.value: figures[place] for place in own} for own in places.values()]
        lines = np.array([[each.get(value, np.nan) for value in scenario.values] for each in by_value])
        looks = [_look(rows[own[0]], rows) for own in places.values()]
        return _lines(looks, lines, axis, parameter.label, labels)

    earned = across([row.relative.estimate for row in rows], PERCENT)
    waited = across([np.nan if row.variant.strategy.knows_truth else row.wait for row in rows], {"min": 0})
    charts = [
        Chart("Against the optimum", "Expected successes in the whole run.", earned),
        Chart(_time_title(scenario), "A run without a decision counts in full.", waited),
    ]
    for name, own in places.items():
        if name not in ("optimum", "even") and not scenario.by_visitor:
            looks = [{"name": parameter.write_number(rows[place].variant.value)} for place in own]
            note = "Expected successes so far against the optimum, at each value."
            spec = _lines(looks, _relative(means[own]), PERCENT)
            charts.append(Chart(rows[own[0]].variant.strategy.title, note, spec))
    return charts


def _relative(means: Floats) -> Floats:
    expected, possible = (means[:, path].cumsum(-1) for path in (Path.EXPECTED, Path.POSSIBLE))
    return np.divide(expected, possible, out=np.full(possible.shape, np.nan), where=possible > 0)


def _look(row: Summary, rows: list[Summary]) -> Spec:
    """A strategy has one colour in every chart. The optimum is grey, and limits are dashed."""
    variant = row.variant
    if variant.strategy.knows_truth:
        return {"name": variant.strategy.title} | OPTIMUM
    names = list(dict.fromkeys(each.variant.name for each in _tested(rows)))
    return {"name": variant.strategy.title, "colour": names.index(variant.name), "dashed": variant.is_limited}


def _tested(rows: list[Summary]) -> list[Summary]:
    return [row for row in rows if not row.variant.strategy.knows_truth]


def _time_title(scenario: Scenario) -> str:
    return "Visitors to significance" if scenario.by_visitor else "Periods to a decision"


blueprint = Blueprint("lab", __name__)

# The form's headings, by the parameter that stands first under each.
HEADINGS = {
    "rates": "The campaign",
    "deviation": "Noise and change",
    "ads": "More ads",
    "max_p": "The strategies’ settings",
    "min_share": "Limits",
    "seed": "How to simulate",
}
STEP_SECONDS = 0.5  # after which a request starts no further batch
# One of a worker's threads at a time may simulate. The others stay free for campaigns.
bench = BoundedSemaphore(1)
_compared = lru_cache(maxsize=64)(compare)  # it makes hundreds of plans, and a seed always gives the same


@blueprint.get("/lab")
def show() -> str:
    mine = campaigns_of(team.id for team in my_teams()) if current_user() else []
    campaigns = [each for each in mine if not each.is_archived]
    return _render(
        "lab/index.html",
        write_scenario(Scenario()),
        presets=presets.GROUPS,
        kinds=KINDS,
        campaigns=campaigns,
    )


@blueprint.route("/lab/run", methods=["GET", "POST"])
def run() -> ResponseReturnValue:
    try:
        experiment = _experiment()
        tally = _runs_so_far(experiment)
    except Refusal as refusal:
        typed = write_scenario(Scenario()) | _typed()
        return _render("lab/refused.html", typed, refusal=refusal), 400
    with _turn() as has_turn:
        if has_turn:
            tally = experiment.run(tally, STEP_SECONDS)
    return _result_page(experiment, tally, is_waiting=not has_turn)


@blueprint.get("/lab/account")
def account() -> ResponseReturnValue:
    name = request.args.get("kind", "mixed")
    if name not in KINDS:
        abort(404)
    seed = read_scenario({"seed": request.args.get("seed", "")}, Scenario()).seed
    with _turn() as has_turn:
        scores = _compared(name, RUNS, seed) if has_turn else []
    return render_template(
        "lab/account.html",
        name=name,
        kind=KINDS[name],
        kinds=KINDS,
        seed=seed,
        runs=RUNS,
        scores=scores,
        spec=scores and gain_chart(scores),
    )


@blueprint.post("/lab/run.csv")
def download() -> Response:
    experiment = _experiment()
    tally = _runs_so_far(experiment)
    if tally is None:
        raise Refusal("There are no runs to download. Simulate first.")
    rows = csv_rows(experiment.scenario, summarise(experiment, tally))
    headers = {"Content-Disposition": "attachment; filename=simulation.csv"}
    return Response(csv_file(rows), mimetype="text/csv", headers=headers)


@blueprint.get("/campaigns/<int:campaign_id>/simulate")
def campaign(campaign_id: int) -> ResponseReturnValue:
    real = load_campaign(campaign_id)
    try:
        scenario = scenario_of(real)
    except Refusal as refusal:
        flash(str(refusal), "error")
        return redirect(url_for("plans.latest", campaign_id=real.id))
    flash(
        f"These campaigns are like “{real.name}”: its rates, noise and budget, run again from the first day. "
        f"The lab counts the budget in trials, and calls {real.settings.goal.success} successes."
    )
    return redirect(url_for("lab.run", **write_briefly(scenario)))


@contextmanager
def _turn() -> Iterator[bool]:
    """Whether this request may simulate. It never waits."""
    has_turn = bench.acquire(blocking=False)
    try:
        yield has_turn
    finally:
        if has_turn:
            bench.release()


def _typed() -> dict[str, str]:
    """The form has a tick box for each strategy, and a link has them all in one list."""
    return request.args.to_dict() | {
        name: ",".join(request.args.getlist(name)) for name in ["strategies"] if name in request.args
    }


def _experiment() -> Experiment:
    texts = _typed()
    if "preset" in texts and texts["preset"] not in presets.PRESETS:
        raise Refusal(f"There is no preset “{texts['preset']}”.")
    base = presets.PRESETS[texts["preset"]].scenario if "preset" in texts else Scenario()
    return Experiment(read_scenario(texts, base, current_locale()), ON_THE_PAGE)


def _signer(experiment: Experiment) -> Signer:
    """Runs are taken back only as they were handed out, and only for the same question."""
    return Signer(
        current_app.secret_key or b"",
        salt=f"lab {write_briefly(experiment.scenario)} {experiment.batch_runs}",
    )


def _runs_so_far(experiment: Experiment) -> Tally | None:
    if not (signed := Form().read_text("so_far")):
        return None
    try:
        return Tally.from_bytes(b64decode(_signer(experiment).unsign(signed)))
    except BadSignature:
        raise Refusal("The runs so far do not belong to this scenario. Simulate it again.") from None


def _result_page(experiment: Experiment, tally: Tally | None, *, is_waiting: bool) -> str:
    scenario = experiment.scenario
    return _render(
        "lab/result.html",
        write_scenario(scenario),
        scenario=scenario,
        preset=presets.PRESETS.get(presets.matching(scenario) or ""),
        query=write_briefly(scenario),
        link=public_url("lab.run", **write_briefly(scenario)),
        is_waiting=is_waiting,
        **(_findings(experiment, tally) if tally else {"runs": 0}),
    )


def _findings(experiment: Experiment, tally: Tally) -> dict[str, Any]:
    scenario, rows = experiment.scenario, summarise(experiment, tally)
    return {
        "runs": tally.runs,
        "so_far": _signer(experiment).sign(b64encode(tally.to_bytes())).decode(),
        "rows": rows,
        "reported": presets.reported(scenario),
        "conclusion": conclude(scenario, rows, current_locale()),
        "charts": charts_of(scenario, rows, tally),
    }


def _render(template: str, texts: dict[str, str], **context: Any) -> str:
    """Every page has the form, filled with `texts`."""
    groups: dict[str, list] = {}
    for name, parameter in PARAMETERS.items():
        if name in HEADINGS:
            group = groups[HEADINGS[name]] = []
        group.append(parameter)
    return render_template(
        template,
        texts=texts,
        GROUPS=groups,
        PARAMETERS=PARAMETERS,
        SWEEPABLE=SWEEPABLE,
        strategies=STRATEGIES,
        chosen=strategy_names(texts["strategies"]),
        **context,
    )
