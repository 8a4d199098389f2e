"""The results page: type, correct or delete one period."""

from collections.abc import Mapping
from datetime import date

from flask import Blueprint, abort, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from app import formats
from app.campaigns.entry import MAX_PERIOD_NUMBER, StaleCells, cells_of, delete_results, enter_results
from app.campaigns.imports import noun_of
from app.engine.checks import option
from app.ingest.overlaps import Overlap
from app.planner import calendar
from app.planner.observing.rows import rows_at
from app.records.ads import Level
from app.records.errors import Question, Refusal
from app.records.results import Period
from app.store.ads import load_ads
from app.store.campaigns import Campaign
from app.store.results import load_results, periods_with_results
from app.store.teams import Role
from app.web import pasting
from app.web.access import load_campaign, signed_in_user
from app.web.fields import status_of
from app.web.results_grid import Grid, cell_named
from app.web.templating import current_locale

blueprint = Blueprint("results", __name__, url_prefix="/campaigns/<int:campaign_id>/results")

MOST_ADS_TYPED = 50  # with more, results come in a file, and the grid would only slow the page


@blueprint.get("")
def enter(campaign_id: int) -> str:
    campaign = load_campaign(campaign_id, Role.EDITOR)
    period = _period(campaign, request.args) if "start" in request.args else _period_due(campaign)
    stored = cells_of(load_results(campaign, during=period), period)
    return _render(campaign, period, Grid.showing(period, stored, current_locale()))


@blueprint.post("")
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


@blueprint.post("/paste")
def paste(campaign_id: int) -> pasting.Answer:
    """What a pasted block would put into the grid. Nothing is stored."""
    campaign, form = load_campaign(campaign_id, Role.EDITOR), request.form
    cell = cell_named(form.get("cell", "")) or abort(400)
    columns = [metric for _, metric in filter(None, map(cell_named, form.getlist("columns")))]
    rows, period = rows_at(load_ads(campaign.id), Level.AD), _period(campaign, form)
    return pasting.for_results(
        form.get("text", ""), cell, columns, rows, period, campaign.settings.currency, current_locale()
    )


@blueprint.post("/delete")
def delete(campaign_id: int) -> ResponseReturnValue:
    campaign = load_campaign(campaign_id, Role.EDITOR)
    period = _period(campaign, request.form)
    if delete_results(campaign, signed_in_user().email, period):
        flash(f"The results for {formats.period(period)} are deleted. You can undo that here.")
    else:
        flash(f"Nothing changed: there were no results for {formats.period(period)}.", "info")
    return redirect(url_for("history.changes", campaign_id=campaign_id))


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


def _render(campaign: Campaign, period: Period, grid: Grid, refusal: Refusal | None = None) -> str:
    stored, rows = periods_with_results(campaign), rows_at(load_ads(campaign.id), Level.AD)
    earlier, later = calendar.shifted(period, -1), calendar.shifted(period, 1)
    return render_template(
        "results/enter.html",
        campaign=campaign,
        period=period,
        grid=grid,
        refusal=refusal,
        rows=rows,
        is_folded=len(rows) > MOST_ADS_TYPED and "start" not in request.values,
        noun=noun_of(row.ad for row in rows),
        is_stored=period in stored,
        latest=max(stored, default=None),
        earlier=earlier if earlier.first > 0 else None,
        later=later if not later.dated or later.start <= campaign.today() else None,
        gaps=calendar.gaps(stored),
    )
