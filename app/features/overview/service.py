"""Looks across campaigns: Home's queue of what to do, the pacing board, and the daily digest of the queue.

Each reads the campaigns' stored summaries, in a fixed number of queries.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from decimal import Decimal

from app import formats
from app.config import current_config
from app.connectors.http import describe, post_message
from app.features.campaigns.service import checked_time_zone, update_campaign
from app.features.reports.service import month_to_mail
from app.features.sources.service.automatic import Standing, standings_of
from app.features.sources.service.sources import guarded_http, source_troubles
from app.jobs import Pool, job, next_morning, periodic
from app.mail import send_mail
from app.planner.amounts import rounded
from app.planner.calendar import WEEK, overdue
from app.planner.pacing import month_of, month_window, with_month_budget
from app.planner.phrases import roughly
from app.planner.summary import summarise
from app.records.ads import PER_DOLLAR
from app.records.errors import Refusal
from app.records.messages import code_of, count, say
from app.records.reports import Action, PaceStatus, Pacing, Summary, Task
from app.records.results import Period
from app.records.settings import Settings
from app.store import reports as store
from app.store.campaigns import Campaign, campaigns_of
from app.store.database import db, transaction
from app.store.encryption import decrypt, encrypt
from app.store.plans import StoredPlan, add_missing_summary, latest_plan, latest_plans, summaries_of
from app.store.reports import Digest
from app.store.results import load_history
from app.store.teams import Team, User, grant, memberships_of
from app.wording import words

ORDER = list(Action)

AMOUNTS = ("Budget", "Spent", "Left", "Needed a day", "Projected end")
COLUMNS = ("Client", "Campaign", "Period", "Currency", *AMOUNTS, "Pace", "Next month")
WHOLE_RUNS = "Total budgets, each over its own dates"

Amounts = tuple[Decimal | None, ...]  # as `AMOUNTS` names them

DIGEST_HOUR = 8  # two hours after the morning's pulls
MOST_TASKS = 40


@dataclass(frozen=True)
class Item:
    campaign: Campaign
    plan: StoredPlan  # the latest, without its rows
    summary: Summary
    tasks: tuple[Task, ...]  # the largest stake first
    standing: Standing

    def note_on(self, task: Task) -> str:
        is_held = task.action is Action.APPLY_PLAN and self.standing.held_back
        return f"Not applied by itself: {self.standing.held_back}" if is_held else ""

    @property
    def action(self) -> Action:
        return self.tasks[0].action if self.tasks else Action.NONE


def overview_of(campaigns: Sequence[Campaign]) -> list[Item]:
    """List the campaigns by their largest stake, then by name. Archived ones come last, with no tasks."""
    plans, summaries = latest_plans(campaigns), summaries_for(campaigns)
    standings, failed = standings_of(campaigns), source_troubles(campaigns)
    options, items = store.stored_options(campaigns), []
    for campaign in campaigns:
        plan, summary, standing = plans[campaign.id], summaries[campaign.id], standings[campaign.id]
        week, today = WEEK * summary.daily_spend, campaign.today()
        tasks = [Task(Action.FINISH_APPLYING, standing.trouble, week)] if standing.trouble else []
        tasks += [Task(Action.FIX_SOURCE, trouble, week) for trouble in failed.get(campaign.id, ())]
        tasks += _own_tasks(summary, campaign.settings, plan, today, standing.is_paused)
        if month := month_to_mail(options.get(campaign.id), summary.latest, today):
            tasks.append(Task(Action.APPROVE_REPORT, say("overview.report", month=f"{month.start:%B}")))
        tasks.sort(key=lambda task: _rank(campaign, task))
        items.append(Item(campaign, plan, summary, () if campaign.is_archived else tuple(tasks), standing))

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


@dataclass(frozen=True)
class BoardRow:
    """A campaign in the month that it plans for, or in the run of its total budget."""

    team: Team
    campaign: Campaign
    pacing: Pacing
    missing: Period | None  # the days whose results are overdue, and so in none of the figures

    @property
    def month(self) -> date:
        return self.pacing.period.start.replace(day=1)

    @property
    def next_month(self) -> date:
        return date.fromordinal(month_of(self.month.toordinal()).last + 1)

    @property
    def period_name(self) -> str:
        is_total = self.campaign.settings.budget_is_total
        return formats.period(self.pacing.period, year=True) if is_total else f"{self.month:%B %Y}"

    @property
    def amounts(self) -> Amounts:
        pacing, settings = self.pacing, self.campaign.settings
        needed, end = pacing.needed_a_day, pacing.projected.estimate if pacing.projected else None
        estimates = (None if each is None else rounded(float(each), settings) for each in (needed, end))
        return pacing.budget, pacing.spent, pacing.left, *estimates

    @property
    def stated(self) -> dict[date, Decimal | None]:
        """The amounts of this month and the next, or a total. None where nobody has stated one."""
        settings, pacing = self.campaign.settings, self.pacing
        if settings.budget_is_total:
            return {self.month: pacing.budget}
        if not settings.monthly or pacing.budget is None:
            return dict.fromkeys((self.month, self.next_month))
        following = rounded(month_window(month_of(self.next_month.toordinal()), 0, settings).budget, settings)
        return {self.month: pacing.budget - pacing.carried_over, self.next_month: following}


def board_of(teams: Sequence[Team]) -> list[BoardRow]:
    """The teams' running campaigns that split money over dated periods, by team and name."""
    by_id = {team.id: team for team in teams}
    paced = [each for each in campaigns_of(by_id) if each.settings.goal.is_money and not each.is_archived]
    summaries, plans, rows = summaries_for(paced), latest_plans(paced), []
    for campaign in paced:
        if pacing := summaries[campaign.id].pacing:
            missing = overdue(plans[campaign.id].period, campaign.today()) if pacing.days_left else None
            rows.append(BoardRow(by_id[campaign.team_id or 0], campaign, pacing, missing))
    return sorted(rows, key=lambda row: (row.team.name.casefold(), row.team.id, row.campaign.name.casefold()))


def totals_of(rows: Sequence[BoardRow]) -> dict[tuple[str, str], Amounts]:
    """By currency and period. Spend that has a budget is never added to spend that has none."""
    alike = defaultdict(list)
    for row in rows:
        period = WHOLE_RUNS if row.campaign.settings.budget_is_total else row.period_name
        period += "" if row.pacing.budget is not None else ", without a budget"
        alike[row.campaign.settings.currency, period].append(row.amounts)
    return {key: tuple(map(_sum_of_known, zip(*each, strict=True))) for key, each in sorted(alike.items())}


def table_of(rows: Sequence[BoardRow]) -> Iterator[tuple[str | Decimal | None, ...]]:
    """The lines under `COLUMNS`, for a download."""
    for row in rows:
        named = (row.team.name, row.campaign.name, row.period_name, row.campaign.settings.currency)
        yield *named, *row.amounts, row.pacing.status.replace("_", " "), row.stated.get(row.next_month)
    for (currency, period), amounts in totals_of(rows).items():
        yield "Total", None, period, currency, *amounts, None, None


def _sum_of_known(amounts: Amounts) -> Decimal | None:
    known = [amount for amount in amounts if amount is not None]
    return sum(known, Decimal(0)) if known else None


def set_month_budgets(row: BoardRow, author: str, amounts: Mapping[date, Decimal]) -> int | None:
    """Set these months' amounts, or a total budget. Return the change's number, if any."""
    campaign, settings = row.campaign, row.campaign.settings
    if settings.budget_is_total:
        settings = replace(settings, budget=amounts[row.month])
    elif row.stated[row.month] is None and row.month not in amounts:
        raise Refusal(f"It has no monthly budget yet. Give the amount for {row.period_name} too.")
    else:
        for month, amount in sorted(amounts.items()):
            settings = with_month_budget(settings, month, amount)
    changes = {"budget": settings.budget, "monthly": settings.monthly, "budget_is_guessed": False}
    return update_campaign(campaign, author, changes, campaign.revision)


@transaction()
def subscribe(user: User, time_zone: str) -> None:
    _schedule(store.digest_of(user_id=user.id) or Digest(user_id=user.id), time_zone)


def set_webhook(team: Team, user: User, url: str, time_zone: str) -> None:
    """Post a first message to the address, and keep it for the team's digest only if that arrives."""
    url = url.strip()
    checked_time_zone(time_zone)
    guarded_http().check(url)
    sealed = encrypt(url)
    post_message(guarded_http(), url, f"Apportion will post the daily digest of {team.name} here.")
    with transaction():
        digest = store.digest_of(team_id=team.id) or Digest(team_id=team.id)
        digest.label, digest.address = describe(url), sealed
        grant(digest, user)
        _schedule(digest, time_zone)


@transaction()
def unsubscribe(digest: Digest | None) -> bool:
    """Delete the digest, and return whether there was one."""
    if digest:
        db.session.delete(digest)
    return digest is not None


def _schedule(digest: Digest, time_zone: str) -> None:
    checked_time_zone(time_zone)
    digest.time_zone, digest.due_at, digest.problem = time_zone, next_morning(DIGEST_HOUR, time_zone), ""
    db.session.add(digest)


@periodic(timedelta(minutes=1))
def start_due_digests() -> None:
    for digest_id in store.due_digests():
        send_digest.start(digest_id, team_id=None, key=str(digest_id))


@job(Pool.WAITING)
def send_digest(digest_id: int) -> None:
    """Send a due digest. It is moved on to the next day first, so that it is sent at most once."""
    digest = db.session.get(Digest, digest_id)
    with transaction():
        if not (digest and store.claim_digest(digest, next_morning(DIGEST_HOUR, digest.time_zone))):
            return
    problem = ""
    try:
        if digest.user_id:
            user = db.session.get_one(User, digest.user_id)
            subject, text = compose_for([each.team for each in memberships_of(user.id)])
            if not send_mail(user.email, subject, "digest", text=text):
                problem = "The mail server did not take the message."
        elif digest.team_id and digest.address and not digest.is_stopped:
            subject, text = compose(campaigns_of([digest.team_id]))
            post_message(guarded_http(), decrypt(digest.address), f"{subject}\n\n{text}")
    except Refusal as refusal:
        problem = str(refusal)
    with transaction():
        store.note_delivery(digest_id, problem)


def compose_for(teams: Sequence[Team]) -> tuple[str, str]:
    """The digest of one person. With several teams, each task names its client."""
    return compose(campaigns_of(team.id for team in teams), teams if teams[1:] else ())


def compose(campaigns: Sequence[Campaign], clients: Sequence[Team] = ()) -> tuple[str, str]:
    """The subject and the text. The name of one of `clients` goes before those of its campaigns."""
    items = overview_of([campaign for campaign in campaigns if not campaign.is_archived])
    prefixes = {team.id: f"{team.name}: " for team in clients}
    names = {each.id: prefixes.get(each.team_id or 0, "") + each.name for each in campaigns}
    done = [f"{names[item.campaign.id]}: {item.standing.done}" for item in items if item.standing.done]
    done = ["", *done] if done else []
    if not (queue := queue_of(items)):
        calm = "Nothing needs you" if done else "All is in order"
        counted = formats.count(len(items), "campaign")
        return "Apportion: nothing to do today", "\n".join([f"{calm} in {counted}.", *done])
    plans = sum(task.action in (Action.APPLY_PLAN, Action.APPROVE_REPORT) for _, task in queue)
    urgent = sum(code_of(task.cause) in ("overview.runs_out", "overview.used_up") for _, task in queue)
    counts = {"about to overspend": urgent, "to look at": len(queue) - plans - urgent, "to approve": plans}
    subject = "Apportion: " + ", ".join(f"{count} {what}" for what, count in counts.items() if count)
    entries = [_entry(names[item.campaign.id], item, task) for item, task in queue[:MOST_TASKS]]
    rest = [f"… and {len(queue) - MOST_TASKS} more on Home."] if queue[MOST_TASKS:] else []
    return subject, "\n".join([*entries, *rest, *done])


def _entry(name: str, item: Item, task: Task) -> str:
    campaign, site = item.campaign, current_config().public_url
    stake = formats.money(task.rough_stake, campaign.settings.currency, whole=True)
    title = f"• {name} ({stake} at stake)" if task.at_stake >= 1 else f"• {name}"
    link = f"{site.geturl()}/campaigns/{campaign.id}" if site else ""
    return "\n  ".join(filter(None, [title, words(task.cause), item.note_on(task), link]))
