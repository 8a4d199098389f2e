"""The public function, with every method and with the results that real campaigns bring."""

import doctest
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

import app.engine
from app.engine import allocate
from app.records.errors import Refusal
from app.records.settings import Method

CLASSIC = [method for method in Method if method is not Method.ADAPTIVE]
AWKWARD = {
    "no periods": {"trials": np.zeros((0, 3)), "successes": np.zeros((0, 3))},
    "one ad": {"trials": [[100]], "successes": [[3]]},
    "no trials": {"trials": [[0, 0]], "successes": [[0, 0]]},
    "no successes": {"trials": [[100, 900]], "successes": [[0, 0]]},
    "only successes": {"trials": [[5, 9]], "successes": [[5, 9]]},
    "fractions": {"trials": [[100, 90.5]], "successes": [[0.25, 1.75]]},
    "more successes than trials": {"trials": [[2, 0, 50]], "successes": [[7, 1, 3]]},
    "successes on no spend": {"trials": [[0, 0]], "successes": [[2, 1]], "spend": [[0, 5]]},
    "no spend at all": {"trials": [[10, 10]], "successes": [[2, 1]], "spend": [[0, 0]]},
    "a cent": {"trials": [[0, 0]], "successes": [[9, 1]], "spend": [[0.01, 1e9]]},
    "no revenue": {"trials": [[0, 0]], "successes": [[0, 0]], "spend": [[3, 5]], "revenue": True},
    "unknown clicks": {"trials": [[9, 9]], "successes": [[1, 0]], "spend": [[3, 5]], "clicks": [[np.nan, 2]]},
    "gaps": {"trials": [[90, 90]] * 3, "successes": [[1, 4]] * 3, "ages": [400, 30, 0]},
    "huge counts": {"trials": [[1e15, 1e15]], "successes": [[1e13, 1.1e13]]},
}


def thompson(trials, successes, **options):
    return allocate(trials, successes, method="thompson", **options)


@pytest.mark.parametrize("aim", ["earn", "find_winner"])
@pytest.mark.parametrize("method", Method)
@pytest.mark.parametrize("case", AWKWARD)
@pytest.mark.filterwarnings("error")
def test_awkward_results_still_give_a_split(case, method, aim):
    shares = allocate(**AWKWARD[case], method=method, aim=aim)
    assert shares.min() >= 0
    assert shares.sum() == pytest.approx(1)


@pytest.mark.parametrize("method", Method)
def test_the_first_period_is_even_among_the_active_ads(method):
    assert allocate([], [], active=[1, 0, 1], budget=Decimal(90), method=method) == pytest.approx(
        [0.5, 0, 0.5]
    )


@pytest.mark.parametrize("method", CLASSIC)
def test_each_new_ad_gets_an_even_share(method):
    shares = allocate([[9000, 9000, 0, 0, 0]], [[90, 180, 0, 0, 0]], active=[1, 1, 1, 1, 0], method=method)
    assert shares[2:] == pytest.approx([0.25, 0.25, 0])


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(arrays(float, (3, 2, 4), elements=st.integers(0, 300)), st.permutations(range(4)), st.booleans())
def test_the_order_of_the_ads_never_matters(counts, order, paid):
    def shares(method, counts):
        spend = counts[2] if paid else None
        return allocate(counts[0] * 10, counts[1], spend=spend, method=method)

    for method in CLASSIC:
        assert shares(method, counts[..., order]) == pytest.approx(shares(method, counts)[order], abs=1e-9)


def test_a_paused_ad_changes_nothing_for_the_others():
    paused = thompson([[1000, 1000, 5]], [[10, 20, 50]], active=[True, True, False])
    assert paused == pytest.approx([0.0343, 0.9657, 0], abs=1e-4)


def test_the_prior_counts_as_results():
    assert thompson([90, 90], [4, 9], prior=(3, 21)) == pytest.approx(thompson([112, 112], [6, 11]))


@pytest.mark.parametrize("unit", [1e-4, 1, 1e6])
def test_four_against_five_conversions_on_equal_spend_is_62_percent_in_any_currency(unit):
    shares = thompson([0, 0], [4, 5], spend=[30 * unit, 30 * unit])
    assert shares[1] == pytest.approx(stats.beta(5, 6).cdf(0.5), abs=1e-5)


def test_unequal_spend_follows_gamma_distributions_with_a_prior_at_the_campaigns_rate():
    prior_spend = 400 / (11 + 41)
    expected = stats.beta(11, 41).cdf((100 + prior_spend) / (400 + 2 * prior_spend))
    assert thompson([0, 0], [10, 40], spend=[100, 300])[1] == pytest.approx(expected, abs=1e-5)


def test_a_cent_without_a_conversion_does_not_take_the_budget():
    assert thompson([0, 0], [0, 50], spend=[0.01, 500])[0] < 0.5


def test_rates_above_one_can_still_be_told_apart():
    assert thompson([400, 100], [600, 300])[1] > 0.99


@pytest.mark.parametrize("orders", [None, [[2, 1], [1, np.nan], [0, 3]]])
@pytest.mark.parametrize("method", CLASSIC)
def test_the_unit_of_revenue_does_not_matter(method, orders):
    revenue, spend = np.array([[120, 40], [35, 90], [0, 210]]), np.full((3, 2), 50)
    in_euros, in_yen = (
        allocate(0 * spend, revenue * unit, spend=spend * unit, revenue=True, orders=orders, method=method)
        for unit in (1, 160)
    )
    assert in_euros == pytest.approx(in_yen, abs=1e-9)


@pytest.mark.parametrize("orders", [None, [4, 5]])
def test_a_few_large_orders_are_weak_evidence(orders):
    assert 0.5 < thompson([0, 0], [4000, 5000], spend=[900, 900], revenue=True, orders=orders)[1] < 0.63


@pytest.mark.parametrize(
    ("discount", "weight"),
    [("none", 1), ("constant", 1), ("linear", 0.85), ("degressive", 0.7), ("progressive", 0.9625)],
)
def test_a_discount_weighs_a_period_by_its_age(discount, weight):
    options = {"discount": discount, "cutoff": 16, "cut_level": 0.4, "ages": [4, 0]}
    shares = thompson([[1000, 1000]] * 2, [[20, 10], [10, 16]], **options)
    assert shares == pytest.approx(thompson([1000 * weight + 1000] * 2, [20 * weight + 10, 10 * weight + 16]))


def test_the_cutoff_keeps_exactly_so_many_periods():
    shares = thompson([[500, 500]] * 3, [[90, 0], [4, 10], [6, 10]], discount="constant", cutoff=2)
    assert shares == pytest.approx(thompson([1000, 1000], [10, 20]))


def test_an_ad_whose_results_are_all_past_the_cutoff_is_tried_like_a_new_one():
    shares = thompson([[900, 900], [0, 900]], [[1, 9], [0, 9]], ages=[20, 0], discount="linear")
    assert list(shares) == [0.5, 0.5]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"successes": [[1, 2, 3]]}, "successes is 1 × 3 .* but trials is 1 × 2"),
        ({"trials": [[1, 2], [3]]}, "rows of equal length"),
        ({"trials": [["many", 2]]}, "only numbers"),
        ({"trials": 5}, "a row for each period"),
        ({"trials": [], "successes": []}, "No ad is active"),
        ({"spend": [[1, -2]]}, r"spend\[0\]\[1\] is -2, but cannot be negative"),
        ({"successes": [[np.nan, 1]]}, "must be a finite number"),
        ({"clicks": [[np.inf, 1]]}, "must be a finite number"),
        ({"active": [False, False]}, "No ad is active"),
        ({"active": [0, 2]}, "true or false for each of the 2 ads"),
        ({"ages": [1, 0]}, "one number for each of the 1 periods"),
        ({"method": "magic"}, "no method “magic”. Choose from adaptive, thompson"),
        ({"prior": (0, 1)}, "prior must be a number from 0.01"),
        ({"prior": 1}, "two numbers"),
        ({"cutoff": 0}, "cutoff must be a number of at least 1"),
        ({"cut_level": 1.5}, "cut level must be a number from 0 to 1"),
        ({"budget": float("nan")}, "budget is nan, but must be a finite number"),
        ({"periods_left": "soon"}, "periods left must be a number"),
    ],
)
def test_bad_input_is_refused_with_its_cause(change, cause):
    with pytest.raises(Refusal, match=cause):
        allocate(**{"trials": [[10, 10]], "successes": [[1, 2]], **change})


def test_the_documented_example_is_true():
    assert doctest.testmod(app.engine) == (0, 1)


def test_importing_the_engine_loads_nothing_heavy():
    script = "import sys, app.engine; print({'flask', 'sqlalchemy', 'scipy.stats'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


@pytest.mark.parametrize(
    ("change", "cause"), [({"spend": None}, "spend is nan"), ({"next_spend": [[5]]}, "each of the 2 ads")]
)
def test_a_prediction_needs_spend_for_every_ad(change, cause):
    with pytest.raises(Refusal, match=cause):
        app.engine.predict([[10, 10]], [[1, 2]], **{"spend": [[3, 4]], "next_spend": [[5, 5]], **change})
