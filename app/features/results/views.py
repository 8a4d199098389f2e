"""The Results page: typing a period, what happened so far, broken tracking, and the log of changes."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from flask import abort, flash, json, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from app import formats
from app.features.campaigns.service import undo, update_campaign
from app.features.imports.service import noun_of
from app.features.outcomes.service import claims_in
from app.features.results import service
from app.features.results.service import Cell, StaleCells, cells_of, delete_results, enter_results, period_due
from app.http.access import CampaignPages, signed_in_user
from app.http.downloads import results_file
from app.http.forms import Form, done, refusal_flashed
from app.http.templating import current_locale, paged
from app.ingest.answers import parse_period
from app.ingest.checks import MAX_PERIOD_NUMBER, check_figures, check_period
from app.ingest.overlaps import Overlap
from app.planner import calendar, sums
from app.planner.rows import rows_at
from app.records.ads import Level
from app.records.errors import Conflict, Question, Refusal
from app.records.plans import Plan
from app.records.results import METRICS, Metric, Outcome, Period, Results, outcome_key
from app.records.retired import without_retired
from app.records.settings import Goal, Settings, TrackingMark
from app.store.campaigns import Campaign, changes_of, find_change
from app.store.plans import latest_plan
from app.store.results import load_results, periods_with_results


class Grid(Form):
    """The cells of one period. A hidden field carries what the user was shown, to notice others' changes."""

    def __init__(self) -> None:
        super().__init__()
        self.texts = {cell: text for name, text in self.sent.items() if (cell := cell_named(name))}
        try:
            start, cells = json.loads(self.read_text("seen"))
            seen = {(int(ad), str(key)): value and float(value) for ad, key, value in cells}
        except (ValueError, TypeError):
            start, seen = "", {}
        self.start = str(start)  # of the period that was shown, which the user may since have changed
        self.seen: dict[Cell, float | None] = seen  # what was stored for it then

    def show(self, period: Period, stored: Mapping[Cell, float]) -> None:
        self.start, self.seen, locale = period.as_text()[0], dict(stored), current_locale()
        self.texts = {cell: formats.typed(value, locale) for cell, value in stored.items()}

    @property
    def seen_field(self) -> str:
        return json.dumps([self.start, [[*cell, value] for cell, value in self.seen.items()]])

    def moved_from(self, period: Period) -> Period | None:
        """Giving a saved period another date may correct the date, or use its numbers as a start."""
        if (start := period.as_text()[0]) == self.start:
            return None
        if self.seen:
            origin = _starting(self.start, period.length)
            old, new = formats.period(origin), formats.period(period)
            choices = {
                "yes": f"Move them: they were for {new} all along",
                "no": f"Keep {old} too, as it was saved",
            }
            if self.read_text("move") not in choices:
                message = f"These are the saved results for {old}, and the date is now {new}."
                raise Question(message, "move", choices)
            if self.read_text("move") == "yes":
                return origin
        self.start, self.seen = start, {}  # the user has seen nothing of the other period
        return None

    def changed_cells(self) -> dict[Cell, float | None]:
        changed, locale = {}, current_locale()
        for (ad, key), text in self.texts.items():
            with self.checking(f"{key}-{ad}"):
                is_own = key not in METRICS  # an own outcome's range is checked as it is stored
                value = float(formats.parse_number(text, locale, signed=is_own)) if text.strip() else None
                if value != self.seen.get((ad, key)):
                    changed[ad, key] = value
                    if not is_own:
                        check_figures(Metric(key), value or 0)
        if self.problems:
            raise Refusal("Nothing is saved yet. Correct the marked cells.")
        if not (changed or self.seen):
            raise Refusal("Type at least one number first.")
        return changed

    def mark_stale(self, stale: StaleCells) -> None:
        self.seen.update(stale.stored)
        for (ad, key), value in stale.stored.items():
            saved = formats.typed(value, current_locale()) or "nothing"
            self.problems[f"{key}-{ad}"] = f"Someone saved {saved} here."

    def columns(self, settings: Settings, results: Results) -> dict[str, Metric | Outcome]:
        """By key: what the goal needs, what helps it, and whatever else has a value."""
        goal, filled = settings.goal, (key for (_, key), text in self.texts.items() if text)
        wanted = {goal.success, goal.cost, outcome_key(settings.outcome), *filled}
        if goal.is_money:
            wanted |= set(METRICS[: METRICS.index(goal.success)])
        known = zip(results.column_keys, results.columns, strict=True)
        return {key: column for key, column in known if key in wanted}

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


blueprint = CampaignPages("results")

MOST_ADS_TYPED = 15  # with more, results usually come in a file, and the grid would bury the rest


@blueprint.get("/results")
def enter(campaign: Campaign) -> str:
    query = Form(request.args)
    return _render(campaign, _period(campaign, query) if query.has("start") else None)


@blueprint.post("/results")
def save(campaign: Campaign) -> ResponseReturnValue:
    grid, period = Grid(), None
    with grid.handling(in_place=True):
        period = _period(campaign, grid)
        origin, overlap = grid.moved_from(period), grid.read_as("overlap", Overlap)
        author, cells = signed_in_user().email, grid.changed_cells()
        if enter_results(campaign, author, period, cells, grid.seen, moved_from=origin, overlap=overlap):
            _confirm(campaign.settings.goal, period, grid, origin)
        else:
            flash(f"Nothing changed: these were already the results for {formats.period(period)}.", "info")
        if grid.has("another"):
            another = calendar.another_to_enter(period, periods_with_results(campaign), campaign.today())
            return redirect(results_url(campaign, another))
        return redirect(url_for("plans.latest"))
    if isinstance(grid.refusal, StaleCells):
        grid.mark_stale(grid.refusal)
    return _render(campaign, period, grid), grid.http_status


@blueprint.post("/results/paste")
def paste(campaign: Campaign) -> service.Pasted:
    """What a pasted block would put into the grid. Nothing is stored."""
    form = Form()
    cell, period = cell_named(form.read_text("cell")) or abort(400), _period(campaign, form)
    row = filter(None, map(cell_named, form.read_list("columns")))
    columns = [Metric(key) for _, key in row if key in METRICS]
    return service.paste_period(campaign, period, form.read_text("text"), cell, columns, current_locale())


@blueprint.post("/results/delete")
def delete(campaign: Campaign) -> ResponseReturnValue:
    change = delete_results(campaign, signed_in_user().email, period := _period(campaign, Form()))
    message = f"The results for {formats.period(period)} are deleted. You can undo that here."
    return done(url_for(".changes"), message, changed=change)


@blueprint.post("/results/tracking")
def mark_tracking(campaign: Campaign) -> ResponseReturnValue:
    """`tracking` is "broken" or "sound", or empty to leave those days to the method again."""
    form = Form()
    with form.handling(in_place=True):
        plan, old = latest_plan(campaign).plan, campaign.settings.tracking_marks
        levels = {"": plan.settings.level} | {mark.key: mark.level for mark in old}
        levels |= {row.key: row.level for row in plan.rows}
        if (key := form.read_text("key")) not in levels:
            raise Conflict("That row is no longer in the plan. Choose another.")
        period = parse_period(form.read_text("from"), form.read_text("to"))
        tracking = form.read_text("tracking")
        marks = [each for each in old if (each.key, each.period) != (key, period)]
        marks += [TrackingMark(levels[key], key, period, tracking == "broken")] if tracking else []
        change = update_campaign(campaign, signed_in_user().email, {"tracking_marks": tuple(marks)})
        address = url_for(".enter", _anchor="tracking")
        return done(address, "Saved. The plan is up to date.", changed=change)
    return _render(campaign, None, tracking=form), form.http_status


@blueprint.get("/results/trends")
def show_trends(campaign: Campaign) -> str:
    paths, splits, beta = service.trends_of(campaign)
    return render_template("results/trends.html", campaign=campaign, paths=paths, splits=splits, beta=beta)


@blueprint.get("/results/changes")
def changes(campaign: Campaign) -> str:
    return render_template(
        "results/changes.html", campaign=campaign, found=paged(partial(changes_of, campaign))
    )


@blueprint.post("/results/changes/<int:number>/undo")
def undo_change(campaign: Campaign, number: int) -> ResponseReturnValue:
    change = find_change(campaign, number) or abort(404)
    with refusal_flashed():
        is_undone_now = undo(campaign, signed_in_user().email, change)
        flash("Undone. The plan is up to date." if is_undone_now else "That was already undone.")
    return redirect(url_for(".changes"))


@blueprint.get("/download/results")
def download(campaign: Campaign) -> ResponseReturnValue:
    return results_file(campaign)


@blueprint.app_template_global()
def results_url(campaign: Campaign, period: Period) -> str:
    return url_for("results.enter", campaign_id=campaign.id, start=period.as_text()[0], length=period.length)


def _period(campaign: Campaign, form: Form) -> Period:
    period = _starting(form.read_text("start"), form.read_as("length", int) or period_due(campaign).length)
    check_period(period, campaign.settings.cadence)
    return period


def _starting(start: str, length: int) -> Period:
    period = parse_period(start)
    return replace(period, last=period.first + min(length, MAX_PERIOD_NUMBER) - 1)


def _confirm(goal: Goal, period: Period, grid: Grid, origin: Period | None) -> None:
    did = f"Moved the results from {formats.period(origin)} to" if origin else "Saved the results for"
    flash(f"{did} {formats.period(period)}.")
    if half := grid.half_filled(goal):
        flash(
            f"For {formats.count(half, 'ad')}, either {goal.cost} or {goal.success} is empty. "
            "Empty is not zero, so the plan leaves that result out. Type 0 where there was none.",
            "warning",
        )


def _found_broken(plan: Plan, marks: tuple[TrackingMark, ...]) -> list[TrackingMark]:
    """The days that the method set aside, without those that the user marked."""
    broken = [mark for mark in marks if mark.is_broken]
    return [
        days
        for days in plan.set_aside
        if not any(mark.key in ("", days.key) and mark.period.overlaps(days.period) for mark in broken)
    ]


def _render(
    campaign: Campaign, period: Period | None, grid: Grid | None = None, tracking: Form | None = None
) -> str:
    """Without a period it shows the one that is due, and without a grid what is stored."""
    results, plan = load_results(campaign), latest_plan(campaign).plan
    is_asked_for, period = bool(period or grid), period or period_due(campaign)
    rows = rows_at(without_retired(results, campaign.settings, period).ads, Level.AD)
    if grid is None:
        (grid := Grid()).show(period, cells_of(results, period))
    earlier, later = calendar.shifted(period, -1), calendar.shifted(period, 1)
    return render_template(
        "results/enter.html",
        campaign=campaign,
        period=period,
        grid=grid,
        rows=rows,
        is_folded=len(rows) > MOST_ADS_TYPED and not is_asked_for,
        noun=noun_of(row.ad for row in rows),
        is_stored=period in results.periods,
        latest=max(results.periods, default=None),
        earlier=earlier if earlier.first > 0 else None,
        later=later if not later.dated or later.start <= campaign.today() else None,
        gaps=calendar.gaps(results.periods),
        results=results,
        claims=claims_in(results, campaign.settings),
        sums=sums.by_period(results, campaign.settings),
        total=sums.overall(results, campaign.settings),
        found=_found_broken(plan, campaign.settings.tracking_marks),
        names={"": "Everywhere"} | {row.key: row.name for row in plan.rows},
        tracking=tracking or Form(),
    )
