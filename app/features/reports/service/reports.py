"""The report on a span of a campaign, what a team adds to it, and the links that share it."""

from collections.abc import Iterator
from dataclasses import replace
from io import BytesIO

import numpy as np
from PIL import Image, ImageOps

from app import formats
from app.engine.gain import estimate_gain
from app.engine.verdict import can_judge, scores_against_average
from app.features.ads.service.verdicts import days_in_each, verdict_on
from app.features.reports.service.gains import Issued, gains_of
from app.ingest.names import tidy_name
from app.planner import phrases
from app.planner.calendar import shifted
from app.planner.observing import Observed
from app.planner.sums import (
    adjusted_successes,
    comparable,
    cut,
    extent,
    figures_by,
    joined,
    positions,
    results_in,
    total_of,
    totals_by_period,
)
from app.records.errors import Conflict, Refusal
from app.records.messages import Figure, Text, money, say
from app.records.plans import Plan
from app.records.reports import Brand, Comment, Gain, Grade, Report, ReportRow, Totals
from app.records.results import History, Period, Results
from app.records.settings import Cadence, Settings
from app.records.verdicts import Verdict
from app.store.campaigns import Campaign
from app.store.database import db, transaction
from app.store.reports import (
    MAX_BRAND_NAME_LENGTH,
    ReportLink,
    brand_of,
    comments_of,
    drop_link,
    links_of,
    save_brand,
    save_comment,
)
from app.store.teams import grant
from app.store.users import User, digest, new_secret

USUAL_LENGTHS = {Cadence.DAY: 30, Cadence.WEEK: 28, Cadence.NUMBER: 10}
CLEAR_SCORE = 1.96  # 97.5% sure, on rates that already allow for luck


def make_report(
    history: History,
    settings: Settings,
    previous: Plan | None = None,
    *,
    span: Period | None = None,
    issued: Issued | None = None,
) -> Report | None:
    """None if the span has no results. By default it is the latest month or so.

    The latest plan, as `previous`, tells an ad that was rested from one that has stopped.
    """
    observed = comparable(history, settings, previous)
    span = span or _usual_span(observed, settings)
    each = totals_by_period(history.results, settings.goal, observed.periods)
    totals = total_of(each, span) if span else None
    if span is None or totals is None:
        return None
    kept = positions(observed.periods, span)
    inside, so_far = cut(observed, kept), cut(observed, slice(kept.stop))
    verdict, gain = verdict_on(inside, settings), _gain_over_even(so_far, kept.start)
    gains = gains_of(so_far, issued or Issued(), kept.start)
    results = results_in(history.results, replace(inside.periods[0], last=inside.periods[-1].last))
    shown = replace(span, first=shifted(span, -1).first)
    marks = previous.set_aside if previous else ()
    broken = joined(sorted(mark.period for mark in marks if mark.period.overlaps(shown)))
    return Report(
        settings=settings,
        headline=_headline(totals, settings),
        totals=totals,
        before=total_of(each, shifted(span, -1)),
        periods=each[kept],
        rows=_rows(results, inside, verdict, settings),
        gain=gain,
        gain_summary=_even_summary(gain, settings),
        verdict=verdict,
        gain_from_plans=gains.from_plans,
        gain_if_followed=gains.if_followed,
        plans=gains.plans,
        has_broken_tracking=bool(broken),
        adjusted_successes=float(adjusted_successes(results, settings).sum())
        if settings.adjustments
        else None,
        notes=tuple(_notes(totals, broken, settings)),
    )


def _usual_span(observed: Observed, settings: Settings) -> Period | None:
    whole = extent(observed.periods)
    if whole is None:
        return None
    first = max(whole.first, whole.last - USUAL_LENGTHS[settings.cadence] + 1)
    return extent(observed.periods[positions(observed.periods, replace(whole, first=first))])


def _gain_over_even(so_far: Observed, since: int) -> Gain | None:
    seen = so_far.observations
    if seen.successes[since:].any() and can_judge(seen, np.ones_like(so_far.active)):
        return estimate_gain(seen, so_far.active, since)
    return None


def _rows(results: Results, inside: Observed, verdict: Verdict, settings: Settings) -> tuple[ReportRow, ...]:
    compared = np.count_nonzero(inside.observations.exposure.sum(0))
    scores = np.zeros(len(inside.rows))
    if compared > 1:
        scores = scores_against_average(inside.observations, days_in_each(inside.periods))
    if compared == 2:
        # One is above their average only if it beats the other, which is the verdict's to say.
        scores = np.sign(scores) * CLEAR_SCORE * (verdict.winner is not None)
    figures = figures_by(results, settings.goal, inside.row_of_ad[results.ad_index], len(inside.rows))
    adjusted = np.bincount(inside.row_of_ad, adjusted_successes(results, settings), len(inside.rows)).tolist()
    rows = [
        ReportRow(
            key=row.key,
            name=row.name,
            grade=_grade(score, row.name == verdict.winner),
            multiplier=round(won / its["successes"], 6) if its["successes"] else 1.0,
            **its,
        )
        for row, score, its, won in zip(inside.rows, scores.tolist(), figures, adjusted, strict=True)
        if any(its.values())
    ]
    return tuple(
        sorted(
            rows,
            key=lambda row: (
                list(Grade).index(row.grade),
                row.name != verdict.winner,
                -(row.rate or 0),
                row.name,
            ),
        )
    )


def _grade(score: float, has_won: bool) -> Grade:
    if score <= -CLEAR_SCORE:
        return Grade.LOSER
    return Grade.WINNER if has_won or score >= CLEAR_SCORE else Grade.UNDECIDED


def _headline(totals: Totals, settings: Settings) -> Text:
    used = phrases.roughly(totals.exposure, settings)
    won = _roughly_won(totals.successes, settings)
    if totals.exposure_alone or totals.successes_alone:
        code = "brought_at_least" if totals.exposure_alone else "brought_on_at_least"
        return say(f"report.{code}", used=used, won=won)
    if not totals.rate:
        return say("report.brought_none", used=used, metric=settings.goal.success.value)
    if settings.goal.is_cost:
        price, one = (
            money(round(1 / totals.rate, 2), settings.currency),
            settings.goal.success.removesuffix("s"),
        )
        return say("report.brought_at_cost", used=used, won=won, price=price, one=one)
    return say("report.brought", used=used, won=won, performance=phrases.performance(totals.rate, settings))


def _notes(totals: Totals, broken: list[Period], settings: Settings) -> Iterator[Text]:
    goal = settings.goal
    if totals.exposure_alone:
        used = phrases.roughly(totals.exposure_alone, settings)
        yield say("report.blank_successes", metric=goal.success.value, used=used)
    if totals.successes_alone:
        won = phrases.quantity(totals.successes_alone, goal.success, settings)
        yield say("report.blank_exposure", metric=goal.cost.value, won=won)
    if broken:
        yield say("report.set_aside", days=phrases.listed([formats.period(each) for each in broken]))


def _even_summary(gain: Gain | None, settings: Settings) -> Text:
    if gain is None:
        return say("report.nothing_to_compare")
    if gain.low == gain.high == 0:
        return say("report.even")
    if gain.low <= 0 <= gain.high:
        return say("report.near_even")
    amount = _roughly_won(abs(gain.estimate), settings)
    return say("report.above_even" if gain.low > 0 else "report.below_even", amount=amount)


def _roughly_won(successes: float, settings: Settings) -> Text | Figure:
    return phrases.quantity(
        round(successes) if successes >= 10 else successes, settings.goal.success, settings
    )


LOGO_FORMATS = ("PNG", "JPEG", "WEBP")  # an SVG may hold scripts
MAX_LOGO_BYTES = 2_000_000
MAX_LOGO_PIXELS = 16_000_000
LOGO_SIZE = (600, 150)  # as stored: sharp in print at the size that the report shows it
MAX_COMMENT_LENGTH, MAX_COMMENT_LINES = 500, 4  # what fits on the sheet
MAX_COMMENTS = 500


def set_brand(team_id: int, name: str, logo: bytes | None, *, keep_logo: bool = True) -> bool:
    """Return whether anything changed. Without a new logo, the old one stays or goes as `keep_logo` says."""
    name = tidy_name(name, "name", MAX_BRAND_NAME_LENGTH)
    old = brand_of(team_id) or Brand()
    brand = Brand(name, as_logo(logo) if logo else old.logo if keep_logo else None)
    with transaction():
        save_brand(team_id, brand)
    return brand != old


def as_logo(picture: bytes) -> bytes:
    """Drawn anew as a small PNG, so that nothing but its pixels reaches a reader."""
    if len(picture) > MAX_LOGO_BYTES:
        raise Refusal(f"A logo can be up to {MAX_LOGO_BYTES // 10**6} MB.", "logo")
    try:
        with Image.open(BytesIO(picture), formats=LOGO_FORMATS) as image:
            if image.width * image.height > MAX_LOGO_PIXELS:
                raise Image.DecompressionBombError
            logo = ImageOps.exif_transpose(image).convert("RGBA")
    except Image.DecompressionBombError:
        raise Refusal(f"A logo can have up to {MAX_LOGO_PIXELS // 10**6} megapixels.", "logo") from None
    except (OSError, ValueError, SyntaxError):
        raise Refusal("That file is not a whole PNG, JPEG or WebP picture.", "logo") from None
    logo.thumbnail(LOGO_SIZE)
    logo.info.clear()
    logo.save(stored := BytesIO(), "PNG")
    return stored.getvalue()


def set_comment(campaign: Campaign, span: Period, text: str) -> bool:
    """Return whether anything changed. An empty text removes it."""
    lines = [line for each in text.splitlines() if (line := tidy_name(each, "text", len(each)))]
    comment = Comment(span, "\n".join(lines))
    if len(comment.text) > MAX_COMMENT_LENGTH or len(lines) > MAX_COMMENT_LINES:
        most = f"{MAX_COMMENT_LENGTH} characters in {MAX_COMMENT_LINES} paragraphs"
        raise Refusal(f"To fit on the sheet, a comment can have up to {most}.", "text")
    stored = {other.span: other.text for other in comments_of(campaign)}
    if lines and span not in stored and len(stored) >= MAX_COMMENTS:
        raise Refusal(f"A campaign can have {MAX_COMMENTS} comments. Empty an old one first.", "text")
    with transaction():
        save_comment(campaign, comment)
    return comment.text != stored.get(span, "")


MAX_LINKS = 200  # for one campaign: a weekly report for four years


@transaction()
def share_report(campaign: Campaign, span: Period, maker: User) -> str:
    """Returns the link's secret, which cannot be had again."""
    if len(links_of(campaign)) >= MAX_LINKS:
        raise Refusal(f"A campaign can have {MAX_LINKS} links. Revoke some that are no longer needed.")
    secret = new_secret()
    link = ReportLink(campaign=campaign, digest=digest(secret), author=maker.email)
    link.span_first, link.span_last, link.span_dated = span.first, span.last, span.dated
    grant(link, maker)
    db.session.add(link)
    return secret


@transaction()
def revoke_link(campaign: Campaign, link_id: int) -> None:
    if not drop_link(campaign, link_id):
        raise Conflict("That link had been revoked already.")
