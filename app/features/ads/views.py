"""The Ads page: which to pause, whether a test has a winner, and each ad by itself."""

from dataclasses import asdict

from flask import Blueprint, abort, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from flask_wtf import FlaskForm
from wtforms import StringField, TextAreaField
from wtforms.validators import DataRequired

from app import formats
from app.features.ads.service.ads import Shared, add_ads, merge_ads, remove_ad, update_ad
from app.features.ads.service.creatives import creatives_of
from app.features.ads.service.verdicts import USUAL_MARGIN, is_test, verdict_of
from app.features.results.service import trends
from app.http import charts
from app.http.access import ad_in, load_campaign, signed_in_user
from app.http.forms import form_status, refusals_shown_in
from app.planner import sums
from app.planner.activity import State
from app.planner.observing import observe
from app.planner.rows import rows_at
from app.planner.sums import parse_span
from app.records.ads import TEXT_FIELDS, Ad, Level, Status
from app.records.errors import Question, Refusal
from app.records.retired import without_retired
from app.store.campaigns import Campaign
from app.store.plans import previous_plan
from app.store.results import history_of, load_results
from app.store.teams import Role

blueprint = Blueprint("ads", __name__, url_prefix="/campaigns/<int:campaign_id>")

MARGINS = (0.01, 0.02, USUAL_MARGIN, 0.1, 0.2)


class ParentsForm(FlaskForm):
    channel = StringField("Channel", default="")
    campaign = StringField("Platform campaign", default="")
    group = StringField("Group (ad set)", default="")
    account = StringField("Ad account", default="")


class NewAdsForm(ParentsForm):
    name = TextAreaField("Names", [DataRequired("Type at least one name.")], description="One on each line.")


class AdForm(ParentsForm):
    name = StringField("Name", default="")
    ad_id = StringField("Ad ID", default="")
    group_id = StringField("Group ID", default="")
    campaign_id = StringField("Platform campaign ID", default="")
    account_id = StringField("Ad account ID", default="")


@blueprint.get("/ads")
def index(campaign_id: int) -> str:
    return _render_index(load_campaign(campaign_id), NewAdsForm())


@blueprint.post("/ads")
def add(campaign_id: int) -> ResponseReturnValue:
    campaign, form = load_campaign(campaign_id, Role.EDITOR), NewAdsForm()
    if form.validate():
        parents = (form.channel.data, form.campaign.data, form.group.data)
        names = filter(str.strip, form.name.data.splitlines())
        ads = [Ad(name, *parents, account=form.account.data) for name in names]
        with refusals_shown_in(form):
            added = add_ads(campaign, signed_in_user().email, ads)
            flash(_added(added.new, len(set(added.ads)) - added.new))
            return redirect(url_for(".index", campaign_id=campaign_id))
    return _render_index(campaign, form), form_status(form)


@blueprint.get("/ads/<int:ad_id>")
def show(campaign_id: int, ad_id: int) -> str:
    campaign = load_campaign(campaign_id)
    ad = ad_in(campaign, ad_id)
    return _render_ad(campaign, ad, AdForm(data=asdict(ad)))


@blueprint.post("/ads/<int:ad_id>")
def edit(campaign_id: int, ad_id: int) -> ResponseReturnValue:
    campaign = load_campaign(campaign_id, Role.EDITOR)
    ad = ad_in(campaign, ad_id)
    form = AdForm(data=asdict(ad))
    with refusals_shown_in(form):
        edited = update_ad(
            campaign, signed_in_user().email, ad_id, {name: form[name].data for name in TEXT_FIELDS}
        )
        flash("Saved." if edited.change else "Nothing changed.")
        return redirect(url_for(".show", campaign_id=campaign_id, ad_id=ad_id))
    return _render_ad(campaign, ad, form), form_status(form)


@blueprint.post("/ads/status")
def set_status(campaign_id: int) -> ResponseReturnValue:
    """The button that was pressed is named for the new status, and holds the ad's ID."""
    campaign = load_campaign(campaign_id, Role.EDITOR)
    for status in Status:
        if ad_id := request.form.get(status, type=int):
            ad, change = update_ad(campaign, signed_in_user().email, ad_id, {"status": status})
            state, step = ("paused in", "Pause") if status is Status.PAUSED else ("back in", "Resume")
            done = (
                f"“{ad.name}” is {state} the plan. {step} it on its platform too: nothing has changed there."
            )
            flash(done if change else "Nothing changed.")
    return redirect(url_for(".index", campaign_id=campaign_id))


@blueprint.post("/ads/<int:ad_id>/merge")
def merge(campaign_id: int, ad_id: int) -> ResponseReturnValue:
    campaign = load_campaign(campaign_id, Role.EDITOR)
    merged_id = request.form.get("merged_id", type=int) or abort(400, "Choose the ad to merge into this one.")
    try:
        merged = merge_ads(
            campaign, signed_in_user().email, ad_id, merged_id, request.form.get("overlap", type=Shared)
        )
    except Question as question:
        return render_template(
            "ads/merge.html", campaign=campaign, ad_id=ad_id, merged_id=merged_id, question=question
        ), 409
    left_out = (
        f" {formats.count(merged.left_out, 'result')} of the other ad left out." if merged.left_out else ""
    )
    flash(f"Merged.{left_out} You can undo this under Results › Who changed what.")
    return redirect(url_for(".show", campaign_id=campaign_id, ad_id=ad_id))


@blueprint.post("/ads/<int:ad_id>/delete")
def delete(campaign_id: int, ad_id: int) -> ResponseReturnValue:
    campaign = load_campaign(campaign_id, Role.EDITOR)
    ad = ad_in(campaign, ad_id)
    remove_ad(campaign, signed_in_user().email, ad_id)
    flash(f"“{ad.name}” is removed.")
    return redirect(url_for(".index", campaign_id=campaign_id))


@blueprint.get("/verdict")
def show_verdict(campaign_id: int) -> ResponseReturnValue:
    campaign = load_campaign(campaign_id)
    margin = request.args.get("margin", USUAL_MARGIN, type=float)
    page = {"campaign": campaign, "margins": MARGINS}
    try:
        span = parse_span(request.args.get("from", ""), request.args.get("to", ""))
        verdict = verdict_of(campaign, span, margin)
    except Refusal as refusal:
        return render_template("ads/verdict.html", **page, refusal=refusal), 400
    return render_template("ads/verdict.html", **page, verdict=verdict)


def _added(new: int, known: int) -> str:
    if not new:
        return f"Nothing changed: the campaign already has {'that ad' if known == 1 else 'those ads'}."
    skipped = f" The campaign already had {known:,}." if known else ""
    return f"Added {formats.count(new, 'ad')}.{skipped} The plan is up to date."


def _render_index(campaign: Campaign, form: NewAdsForm) -> str:
    everything, settings = load_results(campaign), campaign.settings
    history = history_of(campaign, everything)
    previous, ad_ids = previous_plan(campaign), [ad.id for ad in history.results.ads]
    states = dict(zip(ad_ids, observe(history, settings, previous).activity.states, strict=True))
    results = everything if "all" in request.args else without_retired(everything, settings)
    return render_template(
        "ads/index.html",
        campaign=campaign,
        form=form,
        creatives=creatives_of(history, settings, previous),
        verdict=verdict_of(campaign, None, USUAL_MARGIN) if is_test(campaign.settings, results) else None,
        scaled={row.ad.id for row in previous.rows if row.change > 0 and row.level is Level.AD}
        if previous
        else (),
        results=results,
        sums=sums.by_ad(results, settings),
        states=[states.get(ad.id, State.STOPPED) for ad in results.ads],
        retired=len(everything.ads) - len(results.ads),
    )


def _render_ad(campaign: Campaign, ad: Ad, form: AdForm) -> str:
    everything, settings = load_results(campaign), campaign.settings
    results = everything.of_ad(ad.id)
    near = without_retired(everything, campaign.settings, sums.extent(results.periods)).ads
    return render_template(
        "ads/show.html",
        campaign=campaign,
        ad=ad,
        form=form,
        results=results,
        sums=sums.by_period(results, settings),
        total=sums.overall(results, settings),
        paths=trends.rates_of_ad(campaign, everything, ad.id) if len(results) and ad.id else None,
        others=[row for row in rows_at(near, Level.AD) if row.ad.id != ad.id],
        charts=charts,
    )
