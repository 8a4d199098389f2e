from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.engine.assessment import Belief
from app.engine.limits import (
    CHANGE_CAP,
    SMALLEST_AMOUNT,
    SMALLEST_CHANGE,
    Constraint,
    Limits,
    Target,
    constrain,
    merit,
)


def seeded(examples):
    return settings(max_examples=examples, derandomize=True, deadline=None, database=None)


def placed(shares, *constraints, total=100, merits=None, now=None, **limits):
    """Unless they are given, the earlier ads have far more merit."""
    merits = -50.0 * np.arange(len(shares)) if merits is None else np.array(merits, float)
    now = None if now is None else np.array(now, float)
    return constrain(Target(np.array(shares, float), merits, total), Limits(constraints, now, **limits))


def amounts(*args, **options):
    return placed(*args, **options).amounts.tolist()


def each(name, ads, **bounds):
    return [Constraint(name, (ad,), **bounds) for ad in range(ads)]


def test_without_limits_the_amounts_are_the_shares_rounded():
    allocation = placed([0.504, 0.333, 0.163])
    assert allocation.amounts.tolist() == [51, 33, 16]
    assert allocation.exact == pytest.approx([50.4, 33.3, 16.3], abs=1e-13)
    assert allocation.set_by == ("", "", "")


def test_what_a_maximum_frees_goes_to_the_next_best_even_if_its_share_was_zero():
    allocation = placed([1, 0, 0, 0], *each("max", 4, high=40), merits=[0, -300, -100, -200])
    assert allocation.amounts.tolist() == [40, 0, 40, 20]
    assert allocation.set_by == ("max", "", "max", "")


def test_a_long_shot_keeps_its_trial_but_does_not_inherit_what_a_limit_frees():
    assert amounts([0.97, 0, 0.03], Constraint("max", (0,), high=50)) == [50, 47, 3]


def test_equal_ads_share_what_is_freed():
    assert amounts([1, 0, 0], Constraint("max", (0,), high=50), merits=[0, -90, -90]) == [50, 25, 25]


def test_a_minimum_is_paid_for_in_proportion():
    assert amounts([0.75, 0.25, 0], Constraint("min", (2,), low=20)) == [60, 20, 20]


def test_a_group_minimum_goes_to_the_best_ad_in_the_group():
    assert amounts([1, 0, 0], Constraint("min", (1, 2), low=30)) == [70, 30, 0]


def test_limits_nest():
    channel, group, ad = (
        Constraint("c", (0, 1, 2), high=70),
        Constraint("g", (0, 1), high=50),
        Constraint("a", (0,), high=35),
    )
    assert amounts([1, 0, 0, 0], channel, group, ad) == [35, 15, 20, 30]


def test_limits_cross():
    assert amounts([1, 0, 0, 0], Constraint("a", (0, 1), high=60), Constraint("b", (0, 2), high=50)) == [
        50,
        10,
        0,
        40,
    ]


def test_limits_that_cross_three_ways_still_give_whole_amounts():
    pairs = [Constraint("pair", ads, high=33) for ads in [(0, 1), (1, 2), (0, 2)]]
    assert amounts([1 / 3, 1 / 3, 1 / 3, 0], *pairs) == [17, 16, 16, 51]


def test_with_diminishing_returns_the_last_unit_is_worth_the_same_everywhere():
    rates, elasticity = np.array([3.0, 1.2, 1.0]), 0.7
    belief = Belief(np.log(rates), np.zeros(3), 1.0, np.full(3, elasticity))
    best = rates ** (1 / (1 - elasticity))
    shares = placed(best / best.sum(), Constraint("max", (0,), high=40), merits=merit(belief)).exact / 100
    marginal = rates * shares ** (elasticity - 1)
    assert shares[0] == pytest.approx(0.4)
    assert marginal[1] == pytest.approx(marginal[2], rel=1e-6)


def test_shares_that_only_rounding_keeps_from_fitting_still_fit():
    allocation = placed([1, 0, 0, 0], *each("quarter", 4, high=101 / 4), total=101)
    assert (allocation.amounts.sum(), allocation.amounts.max(), allocation.conflicts) == (101, 26, ())


def test_what_the_maximums_have_no_room_for_stays_unplaced():
    allocation = placed([0.5, 0.5], *each("max", 2, high=30), Constraint("idle", (0,), low=1))
    [conflict] = allocation.conflicts
    assert allocation.amounts.tolist() == [30, 30]
    assert (conflict.names, conflict.room) == ({"max"}, 60)


def test_a_conflict_names_its_limits_and_no_others_and_the_maximum_holds():
    constraints = [
        Constraint("a", (0,), low=30),
        Constraint("b", (1,), low=30),
        Constraint("g", (0, 1), high=50),
    ]
    allocation = placed([0.8, 0.1, 0.1], *constraints, Constraint("bystander", (2,), low=5))
    [conflict] = allocation.conflicts
    assert (conflict.minimums, conflict.maximums) == ({"a", "b"}, {"g"})
    assert allocation.amounts[:2].sum() == 50


def test_minimums_that_just_do_not_fit_are_lowered_just_enough_and_before_a_lock():
    lock = Constraint("lock", (0,), 10_000, 10_000)
    minimums = Constraint("b", (1,), low=6000), Constraint("c", (2,), low=4100)
    assert amounts([0, 0, 1], lock, *minimums, total=20_000) == [10_000, 5941, 4059]


def test_locks_that_the_budget_cannot_pay_for_are_lowered_in_proportion():
    locks = Constraint("a", (0,), 150, 150), Constraint("b", (1,), 50, 50)
    assert amounts([0, 0, 1], *locks) == [75, 25, 0]


def test_a_conflict_of_crossing_limits_is_named_too():
    constraints = [
        Constraint("a", (0, 1), low=70),
        Constraint("b", (1, 2), low=70),
        Constraint("c", (1,), high=30),
    ]
    [conflict] = placed([1, 0, 0], *constraints, Constraint("bystander", (0,), high=90)).conflicts
    assert conflict.names == {"a", "b", "c"}


def test_a_search_that_runs_out_of_time_invents_no_conflict(monkeypatch):
    monkeypatch.setattr("app.engine.limits.MOST_SECONDS", 0)
    crossing = Constraint("left", (0, 1), high=50), Constraint("right", (1, 2), high=50)
    allocation = placed([0.1, 0.8, 0.1, 0], *crossing)
    assert allocation.conflicts == () and allocation.amounts.sum() == 100

    allocation = placed([0.5, 0.5], *each("max", 2, high=55), smallest_amount=52)
    assert [(conflict.names, conflict.is_certain) for conflict in allocation.conflicts] == [
        ({SMALLEST_AMOUNT}, False)
    ]
    assert allocation.amounts.tolist() == [50, 50]


def test_the_change_cap_holds_each_ad_near_its_last_amount():
    allocation = placed([1, 0, 0], now=[300, 300, 400], max_change=0.2, total=1000)
    assert allocation.amounts.tolist() == [360, 320, 320]
    assert allocation.set_by == (CHANGE_CAP, "", CHANGE_CAP)


def test_the_change_cap_lets_a_new_ad_in():
    assert amounts([0.7, 0, 0.3], now=[500, 500, 0], max_change=0.2, total=1000) == [420, 400, 180]


def test_the_change_cap_holds_for_an_ad_with_a_sliver_of_the_budget():
    assert amounts([1, 0], now=[9880, 120], max_change=0.2, total=10_000) == [9904, 96]
    assert amounts([0, 1], now=[9950, 50], max_change=0.2, total=10_000) == [9940, 60]


def test_each_ad_can_have_a_smallest_amount_of_its_own():
    assert amounts([0.9, 0.05, 0.05], smallest_amount=np.array([1, 2, 20])) == [95, 5, 0]


def test_the_change_cap_lets_a_loser_reach_zero_in_the_end():
    now, path = [5000, 5000], []
    for _ in range(50):
        now = amounts([1, 0], now=now, max_change=0.2, total=10_000)
        path.append(now[1])
    assert path[:2] == [4000, 3200]
    assert path[-1] == 0


def test_a_locked_ad_is_exempt_from_the_change_cap():
    allocation = placed([1, 0], Constraint("lock", (1,), 20, 20), now=[90, 10], max_change=0.2)
    assert (allocation.amounts.tolist(), allocation.conflicts) == ([80, 20], ())


def test_when_the_budget_doubles_the_cap_holds_shares_and_dead_ads_stay_dead():
    allocation = placed([1, 0, 0], now=[50, 50, 0], max_change=0.2, total=200)
    assert allocation.amounts.tolist() == [120, 80, 0]
    assert [conflict.names for conflict in allocation.conflicts] == [{CHANGE_CAP}]


def test_the_change_cap_gives_way_to_a_maximum():
    allocation = placed([1, 0], Constraint("max", (0,), high=50), now=[90, 10], max_change=0.2)
    assert allocation.amounts.tolist() == [50, 50]
    assert [conflict.names for conflict in allocation.conflicts] == [{CHANGE_CAP, "max"}]


def test_amounts_that_are_too_small_are_pooled():
    allocation = placed([0.9, 0.05, 0.03, 0.02], smallest_amount=10)
    assert allocation.amounts.tolist() == [90, 10, 0, 0]
    assert allocation.set_by == ("", *[SMALLEST_AMOUNT] * 3)


def test_a_group_with_a_minimum_pools_it_on_its_best_ad():
    assert amounts(
        [1, 0, 0, 0], Constraint("min", (1, 2, 3), low=6), merits=[0, -3, -2, -3], smallest_amount=10
    ) == [90, 0, 10, 0]


def test_equal_ads_take_turns_when_the_budget_cannot_run_them_all():
    waited, turns = np.zeros(5), np.zeros(5)
    for _ in range(10):
        given = placed([0.2] * 5, merits=[0] * 5, total=20, smallest_amount=10, waited=waited).amounts
        waited = np.where(given, 0, waited + 1)
        turns += given > 0
    assert turns.sum() == 20
    assert turns.min() >= 3


def test_a_change_that_is_too_small_is_not_made():
    allocation = placed([0.6, 0.28, 0.12], now=[40, 50, 10], smallest_change=5)
    assert allocation.amounts[2] == 10
    assert allocation.set_by[2] == SMALLEST_CHANGE


def test_a_small_change_that_a_limit_calls_for_does_not_move_the_other_ads():
    shares, now = [0.40, 0.33, 0.12, 0.15], [42, 30, 28, 0]
    assert amounts(shares, Constraint("max", (0,), high=40), now=now, smallest_change=5)[:2] == [40, 30]


def test_one_ad_takes_up_a_small_gap_between_budget_and_spend():
    assert amounts([0.35, 0.33, 0.32], now=[33, 33, 33], smallest_change=5) == [34, 33, 33]


@st.composite
def problems(draw, most_ads, totals, crossing):
    ads, total = draw(st.integers(1, most_ads)), draw(totals)
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    shares = rng.dirichlet(np.full(ads, draw(st.sampled_from([0.02, 1]))))
    constraints = []
    for number in range(draw(st.integers(0, 5))):
        size = 2 ** draw(st.integers(0, 3))
        block = draw(st.integers(0, ads - 1)) // size
        members = rng.permutation(ads)[:size] if crossing else np.flatnonzero(np.arange(ads) // size == block)
        value = int(rng.random() * total)
        bounds = draw(st.sampled_from([(value // 2, np.inf), (0, value), (value // 2, value // 2)]))
        constraints.append(Constraint(str(number), tuple(sorted(members.tolist())), *bounds))
    smallest = draw(st.sampled_from([0, 0, total // 4, total // 10]))
    return Target(shares, rng.normal(0, 20, ads), total), Limits(tuple(constraints), smallest_amount=smallest)


def holds(split, limits, names=None):
    """`split` is anything × ads. With `names`, only those limits are checked."""
    good = np.ones(split.shape[:-1], bool)
    for constraint in limits.constraints:
        if names is None or constraint.name in names:
            got = split[..., list(constraint.ads)].sum(-1)
            good &= (constraint.low <= got) & (got <= constraint.high)
    if names is None or SMALLEST_AMOUNT in names:
        good &= ((split == 0) | (split >= limits.smallest_amount)).all(-1)
    return good


def every_split(target):
    splits = np.array(list(product(range(target.total + 1), repeat=len(target.shares))))
    return splits[splits.sum(1) == target.total]


@pytest.mark.parametrize("crossing", [False, True])
@seeded(120)
@given(data=st.data())
def test_either_all_limits_hold_or_those_named_really_cannot(crossing, data):
    target, limits = data.draw(problems(4, st.integers(1, 9), crossing))
    allocation = constrain(target, limits)
    if allocation.conflicts:
        assert not holds(every_split(target), limits, allocation.conflicts[0].names).any()
    else:
        assert holds(allocation.amounts, limits)
        assert allocation.amounts.sum() == target.total


@seeded(100)
@given(problems(30, st.sampled_from([7, 40_000, 10**9 + 7, 10**14]), crossing=False), st.booleans())
def test_amounts_are_exact_at_any_size_and_no_maximum_is_ever_broken(problem, capped):
    target, limits = problem
    now = np.round(np.roll(target.shares, 1) * target.total)
    if capped:
        limits = Limits(limits.constraints, now, 0.3, limits.smallest_amount, target.total // 50)
    allocation = constrain(target, limits)
    rooms = [
        conflict.room
        for conflict in allocation.conflicts
        if not conflict.minimums and CHANGE_CAP not in conflict.names
    ]
    assert allocation.amounts.sum() == min([target.total, *rooms])
    assert allocation.amounts.min() >= 0
    assert all(
        allocation.amounts[list(constraint.ads)].sum() <= constraint.high for constraint in limits.constraints
    )
    assert allocation.conflicts or holds(allocation.amounts, limits)


@seeded(80)
@given(problems(4, st.integers(1, 9), crossing=False))
def test_when_all_is_wanted_on_the_best_ad_no_split_earns_more(problem):
    target, limits = problem[0], Limits(problem[1].constraints)
    rank = np.argsort(np.argsort(target.merit))
    allocation = constrain(Target((rank == rank.max()) * 1.0, 100.0 * rank, target.total), limits)
    possible = every_split(target)[holds(every_split(target), limits)]
    assert bool(allocation.conflicts) == (len(possible) == 0)
    assert allocation.conflicts or allocation.amounts @ rank == (possible @ rank).max()


@seeded(60)
@given(problems(12, st.just(100_003), crossing=False), st.randoms(use_true_random=False))
def test_the_order_of_the_ads_does_not_matter(problem, random):
    target, limits = problem[0], Limits(problem[1].constraints)
    order = random.sample(range(len(target.shares)), len(target.shares))
    constraints = tuple(
        f._replace(ads=tuple(sorted(order.index(ad) for ad in f.ads))) for f in limits.constraints
    )
    shuffled = constrain(Target(target.shares[order], target.merit[order], target.total), Limits(constraints))
    assert shuffled.amounts.tolist() == constrain(target, limits).amounts[order].tolist()
