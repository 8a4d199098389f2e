"""What to do across many campaigns, ranked by the money at stake, in a fixed number of queries."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta

from app import formats
from app.features.overview.service.summaries import summarise
from app.features.reports.service.reports import month_to_mail
from app.features.sources.service.automatic import done_by_itself, why_plans_wait
from app.features.sources.service.sources import apply_troubles, paused_for_the_month, source_troubles
from app.planner.calendar import WEEK, overdue
from app.planner.phrases import roughly
from app.records.ads import PER_DOLLAR
from app.records.messages import code_of, count, say
from app.records.reports import Action, PaceStatus, Summary, Task
from app.records.settings import Settings
from app.store.campaigns import Campaign
from app.store.database import transaction
from app.store.plans import StoredPlan, add_missing_summary, latest_plan, latest_plans, summaries_of
from app.store.reports import stored_options
from app.store.results import load_history

ORDER = list(Action)


@dataclass(frozen=True)
class Item:
    campaign: Campaign
    plan: StoredPlan  # the latest, without its rows
    summary: Summary
    tasks: tuple[Task, ...]  # the largest stake first
    held_back: str  # why its plan was not applied by itself
    done_by_itself: str

    def note_on(self, task: Task) -> str:
        is_held = task.action is Action.APPLY_PLAN and self.held_back
        return f"Not applied by itself: {self.held_back}" if is_held else ""

    @property
    def action(self) -> Action:
        return self.tasks[0].action if self.tasks else Action.NONE


def overview_of(campaigns: Sequence[Campaign]) -> list[Item]:
    """The largest stake comes first, then each by name. Archived ones come last, with no tasks."""
    plans, summaries, options = latest_plans(campaigns), summaries_for(campaigns), stored_options(campaigns)
    stopped, failed = apply_troubles(campaigns), source_troubles(campaigns)
    waiting, done = why_plans_wait(campaigns), done_by_itself(campaigns)
    paused, items = paused_for_the_month(campaigns), []
    for campaign in campaigns:
        plan, summary, today = plans[campaign.id], summaries[campaign.id], campaign.today()
        week = WEEK * summary.daily_spend
        tasks = [Task(Action.FINISH_APPLYING, stopped[campaign.id], week)] if campaign.id in stopped else []
        tasks += [Task(Action.FIX_SOURCE, trouble, week) for trouble in failed.get(campaign.id, ())]
        tasks += _own_tasks(summary, campaign.settings, plan, today, campaign.id in paused)
        if month := month_to_mail(options.get(campaign.id), summary.latest, today):
            tasks.append(Task(Action.APPROVE_REPORT, say("overview.report", month=f"{month.start:%B}")))
        tasks.sort(key=lambda task: _rank(campaign, task))
        told = waiting.get(campaign.id, ""), done.get(campaign.id, "")
        items.append(Item(campaign, plan, summary, () if campaign.is_archived else tuple(tasks), *told))

    def place(item: Item) -> tuple[object, ...]:
        first = item.tasks[0] if item.tasks else Task(Action.NONE, "")
        return item.campaign.is_archived, _rank(item.campaign, first), item.campaign.name.casefold()

    return sorted(items, key=place)


def queue_of(items: Sequence[Item]) -> list[tuple[Item, Task]]:
    """Every task, the largest stake first."""
    tasks = [(item, task) for item in items for task in item.tasks]
    return sorted(tasks, key=lambda pair: _rank(pair[0].campaign, pair[1]))


def _rank(campaign: Campaign, task: Task) -> tuple[float, int]:
    return -task.at_stake / PER_DOLLAR.get(campaign.settings.currency, 1), ORDER.index(task.action)


def _own_tasks(
    summary: Summary, settings: Settings, plan: StoredPlan, today: date, is_paused: bool
) -> Iterator[Task]:
    """A campaign that has ended asks for nothing, and a plan whose period is over is not offered."""
    if settings.end_date and settings.end_date < today and plan.period.first > settings.end_date.toordinal():
        return
    missing = overdue(plan.period, today)
    if not summary.latest:
        yield Task(Action.ADD_RESULTS, say("overview.no_results"))
    elif missing:
        unseen = min(missing.length, WEEK) * summary.daily_spend
        yield Task(Action.ADD_RESULTS, say("overview.missing", period=formats.period(missing)), unseen)
    waiting = None if missing or plan.applied_at or is_paused else summary.plan_task
    pace = _pace_task(summary, settings, today, is_being_corrected=waiting is not None)
    if pace and is_paused and summary.pacing and summary.pacing.status is PaceStatus.UNDER:
        cause = "Budgets are still paused to protect the month, which now has money to spare."
        pace = Task(Action.FINISH_APPLYING, cause, pace.at_stake)
    if pace:
        yield pace
    is_used_up = pace and code_of(pace.cause) == "overview.used_up"  # which is why there is no plan to fix
    is_explained = is_used_up or (is_paused and summary.pacing and (summary.pacing.left or 0) <= 0)
    yield from (each for each in summary.findings if not (is_explained and each.action is Action.FIX_PLAN))
    if waiting:
        left = waiting.at_stake * (1 - len(plan.done) / max(plan.change_count, 1))
        yield replace(waiting, at_stake=left)


def _pace_task(summary: Summary, settings: Settings, today: date, is_being_corrected: bool) -> Task | None:
    """A daily budget may have changed during the month, so only a monthly or total one can be missed."""
    pacing = summary.pacing
    if not (pacing and pacing.projected and pacing.left is not None) or pacing.period.end < today:
        return None
    if not (settings.monthly or settings.budget_is_total):
        return None
    miss = abs(pacing.projected.estimate - float(pacing.left + pacing.spent))
    about = {"miss": roughly(miss, settings), "left": roughly(abs(pacing.left), settings)}
    end, stake = formats.day(pacing.period.end), miss if settings.goal.is_money else 0.0
    if (days := pacing.runs_out_in) is not None:
        day = formats.day(pacing.period.end - timedelta(pacing.days_left - 1 - days))
        code = "overview.runs_out" if pacing.left > 0 else "overview.used_up"
        cause = say(code, day=day, days=count(pacing.days_left, "day"), end=end, **about)
        return Task(Action.CHECK_PACING, cause, stake)
    if pacing.status is PaceStatus.OVER:
        return Task(Action.CHECK_PACING, say("overview.over", end=end, **about), stake)
    if pacing.status is PaceStatus.UNDER and not is_being_corrected:
        # Money that is not spent is not lost, so only the coming week's part of it counts.
        stake = stake * WEEK / max(pacing.days_left, WEEK)
        return Task(Action.CHECK_PACING, say("overview.under", end=end, **about), stake)
    return None


def summaries_for(campaigns: Sequence[Campaign]) -> dict[int, Summary]:
    """The campaigns' summaries, by campaign ID. One that is missing is made and stored."""
    found = summaries_of(campaigns)
    for campaign in campaigns:
        if campaign.id not in found:
            found[campaign.id] = summarise(
                load_history(campaign), latest_plan(campaign).plan, campaign.settings
            )
            with transaction():
                add_missing_summary(campaign, found[campaign.id])
    return found
