"""The lab's pages and charts. Each request simulates for a moment, and hands its runs to the browser.

So any instance can carry on, nothing is stored, and no request holds a worker for long.
"""

from base64 import b64decode, b64encode
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from io import BytesIO
from itertools import count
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
from app.lab.experiment import ON_THE_PAGE, Experiment, Summary, Tally, conclude, csv_rows
from app.lab.market import KINDS, RUNS, Score, compare
from app.lab.scenario import (
    GROUPS,
    PARAMETERS,
    PRESETS,
    SWEEPABLE,
    Scenario,
    preset_of,
    read_scenario,
    strategy_names,
    write_briefly,
    write_scenario,
)
from app.lab.split_tests import STRATEGIES, Figure, Path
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


def charts_of(scenario: Scenario, rows: list[Summary]) -> list[Chart]:
    looks = _looks(rows)
    time = "Visitors to significance" if scenario.by_visitor else "Periods to a decision"
    if scenario.sweep:
        return _of_a_sweep(scenario, rows, looks, time)
    if scenario.by_visitor:
        return [*_trade_off(rows, looks, time), _significance(rows, looks)]
    paths = np.stack([row.mean_paths for row in rows], 1)  # Path × rows × periods
    successes, expected, possible = paths[[Path.SUCCESSES, Path.EXPECTED, Path.POSSIBLE]].cumsum(-1)
    relative = expected / np.where(possible > 0, possible, np.nan)
    split = _lines(looks, paths[Path.BEST_SHARE], WHOLE_SHARE)
    return [
        Chart("Successes so far", "The mean of all runs.", _lines(looks, successes, {})),
        Chart("Against the optimum", "Expected successes so far.", _lines(looks, relative, PERCENT)),
        Chart("The split", "The share given to the ad that is truly best.", split),
        *_trade_off(rows, looks, time),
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


def _trade_off(rows: list[Summary], looks: list[Spec], time: str) -> Iterator[Chart]:
    series = [
        look | {"x": points([row.wait]), "values": points([row.relative.estimate])}
        for row, look in zip(rows, looks, strict=True)
        if not row.variant.strategy.knows_truth
    ]
    axes = {"x": {"title": time, "min": 0}, "y": PERCENT | {"title": "Of the optimum"}}
    note = "Higher and further left is better. A run without a decision counts in full."
    if series:
        yield Chart("Earning against learning", note, {"type": "scatter", "series": series, **axes})


def _significance(rows: list[Summary], looks: list[Spec]) -> Chart:
    longest = max(row.figures[Figure.TRIALS].max() for row in rows)
    step = np.ceil(longest / VISITOR_STEPS / 10) * 10
    visitors = step * np.arange(1, np.ceil(longest / step) + 1)
    reached = np.array([(row.figures[Figure.TIME, :, None] <= visitors).mean(0) for row in rows])
    spec = _lines(looks, reached, WHOLE_SHARE, "Visitors", [f"{each:.0f}" for each in visitors])
    return Chart("Significance", "The part of the runs that have reached it.", spec)


def _of_a_sweep(scenario: Scenario, rows: list[Summary], looks: list[Spec], time: str) -> list[Chart]:
    """The rows repeat the same strategies at each value."""
    parameter = PARAMETERS[scenario.sweep]
    labels = [parameter.write_number(value) for value in scenario.values]

    def across(figures: list[float], axis: Spec) -> Spec:
        return _lines(looks, np.reshape(figures, (len(labels), -1)).T, axis, parameter.label, labels)

    earned = across([row.relative.estimate for row in rows], PERCENT)
    waited = across([np.nan if row.variant.strategy.knows_truth else row.wait for row in rows], {"min": 0})
    return [
        Chart("Against the optimum", "Expected successes in the whole run.", earned),
        Chart(time, "A run without a decision counts in full.", waited),
    ]


def _looks(rows: list[Summary]) -> list[Spec]:
    """How each strategy is drawn in every chart. The optimum is grey, and limits are dashed."""
    colours, looks = count(), []
    for variant in {row.variant.name: row.variant for row in rows}.values():
        is_optimum = variant.strategy.knows_truth
        look = OPTIMUM if is_optimum else {"colour": next(colours), "dashed": variant.is_limited}
        looks.append({"name": variant.strategy.title} | look)
    return looks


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
        presets=GROUPS,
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
    rows = csv_rows(experiment.scenario, experiment.summarise(tally))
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
    if "preset" in texts and texts["preset"] not in PRESETS:
        raise Refusal(f"There is no preset “{texts['preset']}”.")
    base = PRESETS[texts["preset"]].scenario if "preset" in texts else Scenario()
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
        return Tally(**np.load(BytesIO(b64decode(_signer(experiment).unsign(signed)))))
    except BadSignature:
        raise Refusal("The runs so far do not belong to this scenario. Simulate it again.") from None


def _result_page(experiment: Experiment, tally: Tally | None, *, is_waiting: bool) -> str:
    scenario = experiment.scenario
    return _render(
        "lab/result.html",
        write_scenario(scenario),
        scenario=scenario,
        preset=preset_of(scenario),
        query=write_briefly(scenario),
        link=public_url("lab.run", **write_briefly(scenario)),
        is_waiting=is_waiting,
        **(_findings(experiment, tally) if tally else {"runs": 0}),
    )


def _findings(experiment: Experiment, tally: Tally) -> dict[str, Any]:
    scenario, rows = experiment.scenario, experiment.summarise(tally)
    packed = BytesIO()
    np.savez_compressed(packed, figures=tally.figures, paths=tally.paths)
    return {
        "runs": tally.runs,
        "so_far": _signer(experiment).sign(b64encode(packed.getvalue())).decode(),
        "rows": rows,
        "conclusion": conclude(scenario, rows, current_locale()),
        "chart_cards": charts_of(scenario, rows),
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
