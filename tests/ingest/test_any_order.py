"""Whatever is imported in whatever order, the records stay sound, and undoing retraces every step."""

from decimal import Decimal

import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from app.features.campaigns.service import create_campaign, undo
from app.ingest.checks import check_results
from app.ingest.holders import key_of
from app.ingest.merging import Batch, MergeAnswers, merge_batches
from app.ingest.overlaps import Identity, Overlap
from app.records.ads import Ad, Budget, BudgetHolder, Delivery, Level, accounts_of, identity, place_of
from app.records.results import Results
from app.records.settings import Goal, Method, Settings
from app.store.campaigns import find_change
from app.store.results import load_results
from tests.campaigns import AUTHOR, day
from tests.ingest.tables import recorded
from tests.readers.reading import totals

RATES = {"USD": 0.5, "GBP": 2}
EXAMPLES = 60


@st.composite
def batches(draw):
    """Few names, so that they meet. Like a real file, it says the same things of all its ads."""
    channel, account = (
        draw(st.sampled_from(["", "Meta", "Google"])),
        draw(st.sampled_from(["", "", "UK", "US"])),
    )
    has_ids, has_groups, suffix = (
        draw(st.booleans()),
        draw(st.booleans()),
        draw(st.sampled_from(["", "", " 2"])),
    )
    ads = tuple(
        Ad(
            name + suffix,
            channel,
            group=f"Set {at % 2}{suffix}" * has_groups,
            ad_id=str(at) * has_ids,
            group_id=f"9{at % 2}" * (has_ids and has_groups),
            account=account,
            delivery=draw(st.sampled_from(Delivery)),
        )
        for at, name in enumerate("ABC")
        if at == 0 or draw(st.booleans())
    )
    first, days = draw(st.integers(0, 2)), draw(st.integers(1, 3))
    periods = tuple(map(day, range(first, first + days)))
    period_index, ad_index = np.indices((days, len(ads))).reshape(2, -1)
    values = np.outer(ad_index + draw(st.sampled_from([1, 1, 4])), [1000, 20, 2, 40, 90]).astype(float)
    level = draw(st.sampled_from([None, Level.GROUP if has_groups else Level.AD, Level.AD]))
    budgets = (Budget(periods[0].first, periods[-1].last, Decimal(draw(st.sampled_from([50, 60])))),)
    holders = {place_of(ad, level) for ad in ads} if level else ()
    held = tuple(BudgetHolder(level, place, budgets=budgets) for place in sorted(holders, key=identity))
    results = Results(ads, periods, ad_index, period_index, values, holders=held)
    return Batch(results, draw(st.sampled_from([(), ("EUR",), ("USD",), ("GBP",)])))


answers = st.builds(MergeAnswers, st.just(Overlap.REPLACE), st.sampled_from(Identity), st.just(RATES))
imports = st.lists(st.tuples(batches(), answers), min_size=1, max_size=4)


@settings(max_examples=EXAMPLES, derandomize=True, deadline=None)
@given(imports)
def test_the_records_stay_sound_and_the_same_batch_again_changes_nothing(steps):
    stored = Results.empty()
    for batch, answer in steps:
        stored = merge_batches(stored, [batch], answer, "EUR").results
        check_results(stored)
        assert len(set(map(identity, stored.ads))) == len(stored.ads)
        assert len(set(map(key_of, stored.holders))) == len(stored.holders)
        for ad, account in zip(stored.ads, accounts_of(stored.ads, stored.accounts), strict=True):
            assert account or not (ad.currency or ad.account)
        again = merge_batches(stored, [batch], answer, "EUR")
        assert not again.changes_anything


@settings(
    max_examples=EXAMPLES // 6, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
@given(imports)
def test_undoing_retraces_every_step(team, steps):
    chosen = Settings(Goal.CONVERSIONS_PER_SPEND, Decimal(200), currency="EUR", method=Method.EVEN)
    campaign = create_campaign(team.id, AUTHOR, "Shop", chosen)

    def state():
        stored = load_results(campaign)
        return stored.ads, set(stored.accounts), set(stored.holders), totals(stored)

    done = [(state(), recorded(campaign, [batch], answer).change) for batch, answer in steps]
    for before, number in reversed(done):
        if number:
            undo(campaign, AUTHOR, find_change(campaign, number))
        assert state() == before
