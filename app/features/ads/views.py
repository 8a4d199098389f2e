"""The Ads page: which to pause, whether a test has a winner, and each ad by itself."""

from flask import abort, render_template, request, url_for
from flask.typing import ResponseReturnValue
from wtforms import StringField, TextAreaField
from wtforms.validators import DataRequired

from app import formats
from app.features.ads import service
from app.features.results.service import rates_of_ad
from app.http.access import CampaignPages, ad_in, signed_in_user
from app.http.forms import Form, done
from app.planner import sums
from app.planner.activity import State
from app.planner.observing import observe
from app.planner.rows import rows_at
from app.planner.verdicts import USUAL_MARGIN, is_test
from app.records.ads import Ad, Level, Status
from app.records.errors import Question
from app.records.retired import without_retired
from app.store.campaigns import Campaign
from app.store.plans import previous_plan
from app.store.results import history_of, load_results

blueprint = CampaignPages("ads")

MARGINS = (0.01, 0.02, USUAL_MARGIN, 0.1, 0.2)


class ParentsForm(Form):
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
def index(campaign: Campaign) -> ResponseReturnValue:
    return _index_page(campaign, NewAdsForm())


@blueprint.post("/ads")
def add(campaign: Campaign) -> ResponseReturnValue:
    form = NewAdsForm()
    if form.validate():
        parents = (form.channel.data, form.campaign.data, form.group.data)
        names = filter(str.strip, form.name.data.splitlines())
        ads = [Ad(name, *parents, account=form.account.data) for name in names]
        with form.handling():
            added, new = service.add_ads(campaign, signed_in_user().email, ads)
            return done(url_for(".index"), _added(new, len(set(added)) - new))
    return _index_page(campaign, form)


@blueprint.get("/ads/<int:ad_id>")
def show(campaign: Campaign, ad_id: int) -> ResponseReturnValue:
    ad = ad_in(campaign, ad_id)
    return _ad_page(campaign, ad, AdForm(obj=ad))


@blueprint.post("/ads/<int:ad_id>")
def edit(campaign: Campaign, ad_id: int) -> ResponseReturnValue:
    ad = ad_in(campaign, ad_id)
    form = AdForm(obj=ad)
    with form.handling():
        change = service.update_ad(campaign, signed_in_user().email, ad_id, form.data)
        return done(url_for(".show", ad_id=ad_id), "Saved.", changed=change)
    return _ad_page(campaign, ad, form)


@blueprint.post("/ads/status")
def set_status(campaign: Campaign) -> ResponseReturnValue:
    """The button that was pressed is named for the new status, and holds the ad's ID."""
    form = Form()
    status = next(filter(form.has, Status), None) or abort(400)
    ad_id = form.read_as(status, int) or abort(400)
    change = service.update_ad(campaign, signed_in_user().email, ad_id, {"status": status})
    name = ad_in(campaign, ad_id).name
    state, step = ("paused in", "Pause") if status is Status.PAUSED else ("back in", "Resume")
    message = f"“{name}” is {state} the plan. {step} it on its platform too: nothing has changed there."
    return done(url_for(".index"), message, changed=change)


@blueprint.post("/ads/<int:ad_id>/merge")
def merge(campaign: Campaign, ad_id: int) -> ResponseReturnValue:
    form = Form()
    merged_id = form.read_as("merged_id", int) or abort(400, "Choose the ad to merge into this one.")
    overlap = form.read_as("overlap", service.Shared)
    try:
        left_out = service.merge_ads(campaign, signed_in_user().email, ad_id, merged_id, overlap)
    except Question as question:
        page = {"campaign": campaign, "ad_id": ad_id, "merged_id": merged_id, "question": question}
        return render_template("ads/merge.html", **page), 409
    note = f" {formats.count(left_out, 'result')} of the other ad left out." if left_out else ""
    message = f"Merged.{note} You can undo this under Results › Who changed what."
    return done(url_for(".show", ad_id=ad_id), message)


@blueprint.post("/ads/<int:ad_id>/delete")
def delete(campaign: Campaign, ad_id: int) -> ResponseReturnValue:
    ad = ad_in(campaign, ad_id)
    service.remove_ad(campaign, signed_in_user().email, ad_id)
    return done(url_for(".index"), f"“{ad.name}” is removed.")


@blueprint.get("/verdict")
def show_verdict(campaign: Campaign) -> ResponseReturnValue:
    form, verdict = Form(request.args), None
    with form.handling(in_place=True):
        span = sums.parse_span(form.read_text("from"), form.read_text("to"))
        verdict = service.verdict_of(campaign, span, request.args.get("margin", USUAL_MARGIN, type=float))
    return form.page("ads/verdict.html", campaign=campaign, margins=MARGINS, verdict=verdict)


def _added(new: int, known: int) -> str:
    if not new:
        return f"Nothing changed: the campaign already has {'that ad' if known == 1 else 'those ads'}."
    skipped = f" The campaign already had {known:,}." if known else ""
    return f"Added {formats.count(new, 'ad')}.{skipped} The plan is up to date."


def _index_page(campaign: Campaign, form: NewAdsForm) -> ResponseReturnValue:
    everything, settings = load_results(campaign), campaign.settings
    history = history_of(campaign, everything)
    previous, ad_ids = previous_plan(campaign), [ad.id for ad in history.results.ads]
    states = dict(zip(ad_ids, observe(history, settings, previous).activity.states, strict=True))
    results = everything if "all" in request.args else without_retired(everything, settings)
    rows = previous.rows if previous else ()
    return form.page(
        "ads/index.html",
        campaign=campaign,
        creatives=service.creatives_of(history, settings, previous),
        verdict=service.verdict_of(campaign, None, USUAL_MARGIN) if is_test(settings, results) else None,
        scaled={row.ad.id for row in rows if row.change > 0 and row.level is Level.AD},
        results=results,
        sums=sums.by_ad(results, settings),
        states=[states.get(ad.id, State.STOPPED) for ad in results.ads],
        retired=len(everything.ads) - len(results.ads),
    )


def _ad_page(campaign: Campaign, ad: Ad, form: AdForm) -> ResponseReturnValue:
    everything, settings = load_results(campaign), campaign.settings
    results = everything.of_ad(ad.id)
    near = without_retired(everything, campaign.settings, sums.extent(results.periods)).ads
    return form.page(
        "ads/show.html",
        campaign=campaign,
        ad=ad,
        results=results,
        sums=sums.by_period(results, settings),
        total=sums.overall(results, settings),
        paths=rates_of_ad(campaign, everything, ad.id) if len(results) and ad.id else None,
        others=[row for row in rows_at(near, Level.AD) if row.ad.id != ad.id],
    )
