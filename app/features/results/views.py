"""The Results page: typing a period, what happened so far, broken tracking, and the log of changes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import partial

from flask import Blueprint, abort, flash, json, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from app import formats
from app.engine.checks import option
from app.features.campaigns.service.changes import undo
from app.features.campaigns.service.settings import update_campaign
from app.features.imports.service import noun_of
from app.features.outcomes.service import claims_in
from app.features.results.service import pasting, trends
from app.features.results.service.recording import (
    Cell,
    Cells,
    StaleCells,
    cells_of,
    delete_results,
    enter_results,
)
from app.http import charts
from app.http.access import load_campaign, signed_in_user
from app.http.downloads import results_file
from app.http.forms import status_of
from app.http.templating import current_locale, paged
from app.ingest.answers import parse_period
from app.ingest.checks import MAX_PERIOD_NUMBER, check_value
from app.ingest.overlaps import Overlap
from app.planner import calendar, sums
from app.planner.rows import rows_at
from app.records.ads import Level
from app.records.errors import Conflict, Question, Refusal
from app.records.plans import Plan
from app.records.results import METRICS, Metric, Outcome, Period, outcome_key
from app.records.retired import without_retired
from app.records.settings import Goal, Settings, TrackingMark
from app.store.campaigns import Campaign, changes_of, find_change
from app.store.plans import latest_plan
from app.store.results import load_current, load_results, periods_with_results
from app.store.teams import Role


@dataclass
class Grid:
    start: str  # of the period that the user was shown, which they may since have changed
    seen: dict[Cell, float | None]  # what was stored for it then
    texts: dict[Cell, str]
    errors: dict[Cell, str] = field(default_factory=dict)

    @classmethod
    def showing(cls, period: Period, stored: Cells, locale: str) -> "Grid":
        texts = {cell: formats.typed(value, locale) for cell, value in stored.items()}
        return cls(period.as_text()[0], dict(stored), texts)

    @classmethod
    def posted(cls, form: Mapping[str, str]) -> "Grid":
        texts = {cell: text for name, text in form.items() if (cell := cell_named(name))}
        try:
            start, seen_cells = json.loads(form.get("seen", ""))
            seen = {(int(ad), str(key)): value and float(value) for ad, key, value in seen_cells}
        except (ValueError, TypeError):
            return cls("", {}, texts)
        return cls(str(start), seen, texts)

    @property
    def seen_field(self) -> str:
        return json.dumps([self.start, [[*cell, value] for cell, value in self.seen.items()]])

    def take_to(self, period: Period) -> None:
        """For numbers that go to another period than was shown, of which the user has seen nothing."""
        if (start := period.as_text()[0]) != self.start:
            self.start, self.seen = start, {}

    def changed_cells(self, locale: str) -> dict[Cell, float | None]:
        """What the user changed. A cell that cannot be read goes into `errors` instead."""
        changed = {}
        for cell, text in self.texts.items():
            try:
                is_own = cell[1] not in METRICS  # an own outcome's range is checked as it is stored
                value = float(formats.parse_number(text, locale, signed=is_own)) if text.strip() else None
                if value != self.seen.get(cell):
                    if not is_own:
                        check_value(Metric(cell[1]), value or 0)
                    changed[cell] = value
            except Refusal as refusal:
                self.errors[cell] = str(refusal)
        return changed

    def mark_stale(self, stored: Cells, locale: str) -> None:
        self.seen.update(stored)
        for cell, value in stored.items():
            self.errors[cell] = f"Someone saved {formats.typed(value, locale) or 'nothing'} here."

    def columns(self, settings: Settings, outcomes: Sequence[Outcome]) -> dict[str, Metric | Outcome]:
        """By key: what the goal needs, what helps it, and whatever else has a value."""
        goal, filled = settings.goal, (key for (_, key), text in self.texts.items() if text)
        wanted = {goal.success, goal.cost, outcome_key(settings.outcome), *filled}
        if goal.is_money:
            wanted |= set(METRICS[: METRICS.index(goal.success)])
        known: dict[str, Metric | Outcome] = {metric: metric for metric in METRICS}
        known |= {outcome.key: outcome for outcome in outcomes}
        return {key: column for key, column in known.items() if key in wanted}

    def half_filled(self, goal: Goal) -> int:
        """How many ads have only one of the goal's two numbers."""
        filled = [
            {ad for (ad, metric), text in self.texts.items() if metric == needed and text.strip()}
            for needed in (goal.success, goal.cost)
        ]
        return len(filled[0] ^ filled[1])


def cell_named(name: str) -> Cell | None:
    """The cell of a field such as `clicks-12`."""
    key, _, ad_id = name.rpartition("-")
    return (int(ad_id), key) if key and ad_id.isdecimal() and len(ad_id) < 12 else None


blueprint = Blueprint("results", __name__, url_prefix="/campaigns/<int:campaign_id>")

MOST_ADS_TYPED = 15  # with more, results usually come in a file, and the grid would bury the rest


@blueprint.get("/results")
def enter(campaign_id: int) -> str:
    campaign = load_campaign(campaign_id)
    period = _period(campaign, request.args) if "start" in request.args else _period_due(campaign)
    return _render(campaign, period)


@blueprint.post("/results")
def save(campaign_id: int) -> ResponseReturnValue:
    campaign = load_campaign(campaign_id, Role.EDITOR)
    grid = Grid.posted(request.form)
    try:
        period = _period(campaign, request.form)
    except Refusal as refusal:
        return _render(campaign, _period_due(campaign), grid, refusal), status_of(refusal)
    try:
        if not (moved_from := _moved_from(campaign, grid, period)):
            grid.take_to(period)
        cells = grid.changed_cells(current_locale())
        if grid.errors:
            raise Refusal("Nothing is saved yet. Correct the marked cells.")
        if not cells and not grid.seen:
            raise Refusal("Type at least one number first.")
        overlap = option(Overlap, request.form["overlap"]) if "overlap" in request.form else None
        author = signed_in_user().email
        change = enter_results(
            campaign, author, period, cells, grid.seen, moved_from=moved_from, overlap=overlap
        )
    except Refusal as refusal:
        if isinstance(refusal, StaleCells):
            grid.mark_stale(refusal.stored, current_locale())
        return _render(campaign, period, grid, refusal), status_of(refusal)
    if change is None:
        flash(f"Nothing changed: these were already the results for {formats.period(period)}.", "info")
    else:
        _confirm(campaign, period, grid, moved_from)
    if "another" in request.form:
        another = calendar.another_to_enter(period, periods_with_results(campaign), campaign.today())
        return redirect(results_url(campaign, another))
    return redirect(url_for("plans.latest", campaign_id=campaign_id))


@blueprint.post("/results/paste")
def paste(campaign_id: int) -> pasting.Answer:
    """What a pasted block would put into the grid. Nothing is stored."""
    campaign, form = load_campaign(campaign_id, Role.EDITOR), request.form
    cell = cell_named(form.get("cell", "")) or abort(400)
    columns = [
        Metric(key) for _, key in filter(None, map(cell_named, form.getlist("columns"))) if key in METRICS
    ]
    rows = rows_at(load_current(campaign, period := _period(campaign, form)).ads, Level.AD)
    return pasting.for_results(
        form.get("text", ""), cell, columns, rows, period, campaign.settings.currency, current_locale()
    )


@blueprint.post("/results/delete")
def delete(campaign_id: int) -> ResponseReturnValue:
    campaign = load_campaign(campaign_id, Role.EDITOR)
    period = _period(campaign, request.form)
    if delete_results(campaign, signed_in_user().email, period):
        flash(f"The results for {formats.period(period)} are deleted. You can undo that here.")
    else:
        flash(f"Nothing changed: there were no results for {formats.period(period)}.", "info")
    return redirect(url_for("results.changes", campaign_id=campaign_id))


@blueprint.post("/results/tracking")
def mark_tracking(campaign_id: int) -> ResponseReturnValue:
    """`tracking` is "broken" or "sound", or empty to leave those days to the method again."""
    campaign = load_campaign(campaign_id, Role.EDITOR)
    old = campaign.settings.tracking_marks
    try:
        new = _typed_mark(latest_plan(campaign).plan, old)
        marks = [each for each in old if (each.key, each.period) != (new.key, new.period)]
        marks += [new] if request.form.get("tracking") else []
        update_campaign(campaign, signed_in_user().email, {"tracking_marks": tuple(marks)})
    except Refusal as refusal:
        return _render(campaign, _period_due(campaign), tracking_refusal=refusal), status_of(refusal)
    flash("Nothing changed." if campaign.settings.tracking_marks == old else "Saved. The plan is up to date.")
    return redirect(url_for(".enter", campaign_id=campaign_id, _anchor="tracking"))


@blueprint.get("/results/trends")
def show_trends(campaign_id: int) -> str:
    campaign = load_campaign(campaign_id)
    shown = trends.trends_of(campaign)._asdict()
    return render_template("results/trends.html", campaign=campaign, charts=charts, **shown)


@blueprint.get("/results/changes")
def changes(campaign_id: int) -> str:
    campaign = load_campaign(campaign_id)
    return render_template(
        "results/changes.html", campaign=campaign, found=paged(partial(changes_of, campaign))
    )


@blueprint.post("/results/changes/<int:number>/undo")
def undo_change(campaign_id: int, number: int) -> ResponseReturnValue:
    campaign = load_campaign(campaign_id, Role.EDITOR)
    change = find_change(campaign, number) or abort(404)
    try:
        is_undone_now = undo(campaign, signed_in_user().email, change)
        flash("Undone. The plan is up to date." if is_undone_now else "That was already undone.")
    except Refusal as refusal:
        flash(str(refusal), "error")
    return redirect(url_for(".changes", campaign_id=campaign_id))


@blueprint.get("/download/results")
def download(campaign_id: int) -> ResponseReturnValue:
    return results_file(load_campaign(campaign_id))


@blueprint.app_template_global()
def results_url(campaign: Campaign, period: Period) -> str:
    return url_for("results.enter", campaign_id=campaign.id, start=period.as_text()[0], length=period.length)


def _period(campaign: Campaign, values: Mapping[str, str]) -> Period:
    dated, start = campaign.settings.cadence.is_dated, values.get("start", "").strip()
    try:
        first = date.fromisoformat(start).toordinal() if dated else int(start)
        length = int(values.get("length") or _period_due(campaign).length)
    except ValueError:
        raise Refusal(f"“{start[:40]}” is not a {'date' if dated else 'whole number'}.", "period") from None
    if (
        not 0 < length <= MAX_PERIOD_NUMBER
        or not (length if dated else -1) < first < date.max.toordinal() - 2 * length
    ):
        raise Refusal(f"“{start[:40]}” is out of range.", "period")
    return Period(first, first + length - 1, dated)


def _period_due(campaign: Campaign) -> Period:
    return calendar.period_to_enter(
        periods_with_results(campaign), campaign.settings.cadence, campaign.today()
    )


def _moved_from(campaign: Campaign, grid: Grid, period: Period) -> Period | None:
    """Giving a saved period another date may correct the date, or use its numbers as a start."""
    origin = grid.seen and _period(campaign, {"start": grid.start, "length": str(period.length)})
    if not origin or origin == period:
        return None
    if request.form.get("move") not in ("yes", "no"):
        old, new = formats.period(origin), formats.period(period)
        choices = {
            "yes": f"Move them: they were for {new} all along",
            "no": f"Keep {old} too, as it was saved",
        }
        raise Question(f"These are the saved results for {old}, and the date is now {new}.", "move", choices)
    return origin if request.form["move"] == "yes" else None


def _confirm(campaign: Campaign, period: Period, grid: Grid, moved_from: Period | None) -> None:
    goal, when = campaign.settings.goal, formats.period(period)
    flash(
        f"Moved the results from {formats.period(moved_from)} to {when}."
        if moved_from
        else f"Saved the results for {when}."
    )
    if half := grid.half_filled(goal):
        flash(
            f"For {formats.count(half, 'ad')}, either {goal.cost} or {goal.success} is empty. "
            "Empty is not zero, so the plan leaves that result out. Type 0 where there was none.",
            "warning",
        )


def _typed_mark(plan: Plan, marks: tuple[TrackingMark, ...]) -> TrackingMark:
    form = request.form
    levels = {"": plan.settings.level} | {mark.key: mark.level for mark in marks}
    levels |= {row.key: row.level for row in plan.rows}
    if (key := form.get("key", "")) not in levels:
        raise Conflict("That row is no longer in the plan. Choose another.")
    period = parse_period(form.get("from", ""), form.get("to", ""))
    return TrackingMark(levels[key], key, period, form.get("tracking") == "broken")


def _found_broken(plan: Plan, marks: tuple[TrackingMark, ...]) -> list[TrackingMark]:
    """The days that the method set aside, without those that the user marked."""
    return [
        days
        for days in plan.set_aside
        if not any(
            mark.is_broken and mark.key in ("", days.key) and mark.period.overlaps(days.period)
            for mark in marks
        )
    ]


def _render(
    campaign: Campaign,
    period: Period,
    grid: Grid | None = None,
    refusal: Refusal | None = None,
    tracking_refusal: Refusal | None = None,
) -> str:
    results, plan = load_results(campaign), latest_plan(campaign).plan
    stored, rows = (
        list(results.periods),
        rows_at(without_retired(results, campaign.settings, period).ads, Level.AD),
    )
    earlier, later = calendar.shifted(period, -1), calendar.shifted(period, 1)
    return render_template(
        "results/enter.html",
        campaign=campaign,
        period=period,
        grid=grid or Grid.showing(period, cells_of(results, period), current_locale()),
        refusal=refusal,
        rows=rows,
        is_folded=len(rows) > MOST_ADS_TYPED and "start" not in request.values,
        noun=noun_of(row.ad for row in rows),
        is_stored=period in stored,
        latest=max(stored, default=None),
        earlier=earlier if earlier.first > 0 else None,
        later=later if not later.dated or later.start <= campaign.today() else None,
        gaps=calendar.gaps(stored),
        results=results,
        claims=claims_in(results, campaign.settings),
        sums=sums.by_period(results, campaign.settings),
        total=sums.overall(results, campaign.settings),
        charts=charts,
        found=_found_broken(plan, campaign.settings.tracking_marks),
        names={"": "Everywhere"} | {row.key: row.name for row in plan.rows},
        tracking_refusal=tracking_refusal,
    )
