"""The daily digest: Home's queue, by mail or at a team's webhook."""

from collections.abc import Callable, Sequence

from app import formats
from app.config import current_config
from app.connectors.http import describe, post_message
from app.features.campaigns.service.settings import checked_time_zone
from app.features.overview.service.queue import Item, overview_of, queue_of
from app.features.sources.service.sources import guarded_http
from app.jobs import next_morning
from app.records.errors import Refusal
from app.records.messages import code_of
from app.records.reports import Action, Task
from app.store import reports as store
from app.store.campaigns import Campaign, campaigns_of
from app.store.database import db, transaction
from app.store.encryption import decrypt, encrypt
from app.store.reports import Digest, MailDigest, WebhookDigest
from app.store.teams import Team, User, grant, memberships_of
from app.wording import words

DIGEST_HOUR = 8  # two hours after the morning's pulls
MOST_TASKS = 40

SendMail = Callable[[str, str, str], bool]  # recipient, subject and text; whether it was taken


@transaction()
def subscribe(user: User, time_zone: str) -> None:
    _schedule(store.mail_digest_of(user.id) or MailDigest(user_id=user.id), time_zone)


def set_webhook(team: Team, user: User, url: str, time_zone: str) -> None:
    """An address is kept only once a message has arrived there."""
    url = url.strip()
    checked_time_zone(time_zone)
    guarded_http().check(url)
    sealed = encrypt(url)
    post_message(guarded_http(), url, f"Apportion will post the daily digest of {team.name} here.")
    with transaction():
        digest = store.webhook_digest_of(team.id) or WebhookDigest(team_id=team.id)
        digest.label, digest.address = describe(url), sealed
        grant(digest, user)
        _schedule(digest, time_zone)


@transaction()
def unsubscribe(digest: Digest | None) -> bool:
    """Whether there was one."""
    if digest:
        db.session.delete(digest)
    return digest is not None


def _schedule(digest: Digest, time_zone: str) -> None:
    checked_time_zone(time_zone)
    digest.time_zone, digest.due_at, digest.problem = time_zone, next_morning(DIGEST_HOUR, time_zone), ""
    db.session.add(digest)


def send_digest(way: str, digest_id: int, send_mail: SendMail) -> None:
    """The day's turn is taken before anything is sent, so it is sent at most once."""
    digest = db.session.get(store.TABLES[way], digest_id)
    with transaction():
        if not (digest and store.claim_digest(digest, next_morning(DIGEST_HOUR, digest.time_zone))):
            return
    problem = ""
    try:
        if isinstance(digest, MailDigest):
            user = db.session.get_one(User, digest.user_id)
            if not send_mail(user.email, *compose_for([each.team for each in memberships_of(user.id)])):
                problem = "The mail server did not take the message."
        elif isinstance(digest, WebhookDigest) and not digest.is_stopped:
            subject, text = compose(campaigns_of([digest.team_id]))
            post_message(guarded_http(), decrypt(digest.address), f"{subject}\n\n{text}")
    except Refusal as refusal:
        problem = str(refusal)
    with transaction():
        store.note_delivery(store.TABLES[way], digest_id, problem)


def compose_for(teams: Sequence[Team]) -> tuple[str, str]:
    """The digest of one person. With several teams, each task names its client."""
    return compose(campaigns_of(team.id for team in teams), teams if teams[1:] else ())


def compose(campaigns: Sequence[Campaign], clients: Sequence[Team] = ()) -> tuple[str, str]:
    """The subject and the text. The name of one of `clients` goes before those of its campaigns."""
    items = overview_of([campaign for campaign in campaigns if not campaign.is_archived])
    prefixes = {team.id: f"{team.name}: " for team in clients}
    names = {each.id: prefixes.get(each.team_id or 0, "") + each.name for each in campaigns}
    done = [f"{names[item.campaign.id]}: {item.done_by_itself}" for item in items if item.done_by_itself]
    done = ["", *done] if done else []
    if not (queue := queue_of(items)):
        calm, counted = (
            "Nothing needs you" if done else "All is in order",
            formats.count(len(items), "campaign"),
        )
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
