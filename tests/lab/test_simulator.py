"""Worlds, strategies and both ways of playing them."""

from dataclasses import replace
from datetime import date
from decimal import Decimal

import numpy as np
import pytest

from app.engine import allocate
from app.engine.classic import pairwise_z
from app.engine.observations import Observations
from app.lab.experiment import Experiment, conclude
from app.lab.market import FIRST_DAY, planned_amounts
from app.lab.split_tests import STRATEGIES, Figure, Path, Situation, World, play_by_period, play_by_visitor
from app.records.results import Metric
from app.records.settings import Goal, Settings
from tests.lab.runs import rows_of, scenario_of

EVERYTHING = {
    "rates": "1%,2%,4%",
    "deviation": 0.2,
    "drift": 0.02,
    "day_effect": 0.2,
    "fatigue": 0.02,
    "new_ads": 1,
    "prices": 0.3,
    "delay": 1.5,
    "saturation": 0.2,
    "doubt": 0.1,
}


def world_of(runs=2000, **options):
    return World(scenario_of(**options), runs, np.random.default_rng(0), np.random.default_rng(0))


def watched(name, runs=2, **options):
    """Each situation that a strategy met, as it was then, with the shares that it chose."""
    seen = []

    def decide(situation):
        shares = STRATEGIES[name].decide(situation)
        past = situation.observations
        spend = None if past.spend is None else past.spend.copy()
        seen.append((past.trials.copy(), past.successes.copy(), spend, situation.active, shares))
        return shares

    strategy = replace(STRATEGIES[name], decide=decide)
    play_by_period(scenario_of(**options), strategy, runs, *np.random.default_rng(0).spawn(2))
    return seen


@pytest.mark.parametrize("name", STRATEGIES)
@pytest.mark.filterwarnings("error")
def test_every_strategy_splits_the_whole_budget_between_live_ads(name):
    for *_, active, shares in watched(name, periods=5, **EVERYTHING):
        assert shares.sum(-1) == pytest.approx(1)
        assert not shares[~active].any()


@pytest.mark.parametrize("name", ["thompson", "thompson_degressive", "hybrid", "epsilon_greedy", "adaptive"])
def test_a_strategy_chooses_what_a_live_campaign_would(name):
    trials, successes, spend, active, shares = watched(name, periods=5, **EVERYTHING | {"delay": 0})[-1]
    options = {"active": active[1], "budget": 2000, "periods_left": 1, **STRATEGIES[name].settings}
    assert shares[1] == pytest.approx(
        allocate(trials[:, 1], successes[:, 1], spend=spend[:, 1], split_test=True, **options), abs=1e-5
    )


@pytest.mark.parametrize("rates", ["0,0", "1,1", "0,1"])
@pytest.mark.parametrize("trials", [1, 10**9])
@pytest.mark.filterwarnings("error")
def test_extreme_scenarios_give_finite_figures(rates, trials):
    options = {
        "strategies": ",".join(STRATEGIES),
        "runs": 1,
        "periods": 2,
        "saturation": 0.5,
        "verdict": "on",
    }
    for row in rows_of(rates=rates, trials=trials, **options).values():
        assert np.isfinite([row.successes.estimate, row.relative.estimate, row.regret.estimate]).all()


def test_even_and_optimum_earn_what_arithmetic_says():
    rows = rows_of(strategies="optimum,even", runs=2000)
    assert rows["optimum"].successes.estimate == pytest.approx(840, abs=2)
    assert rows["even"].successes.high - rows["even"].successes.low == pytest.approx(2.563 * 26.3, rel=0.1)
    assert (rows["optimum"].regret.estimate, rows["even"].regret.estimate) == pytest.approx((0, 140))


def test_a_seed_repeats_the_result_and_another_does_not():
    first, again, other = (rows_of(seed=seed, runs=20)["thompson"].successes for seed in (1, 1, 2))
    assert first == again != other


def test_every_strategy_meets_the_same_worlds():
    rows = rows_of(strategies="even,thompson,ucb", runs=20, **EVERYTHING)
    possible = [row.figures[Figure.POSSIBLE] for row in rows.values()]
    assert len(set(possible[0])) == 20
    assert (possible[0] == possible[1:]).all()


def test_carrying_on_from_earlier_runs_gives_the_same_outcome():
    experiment = Experiment(scenario_of(runs=9))
    experiment.batch_runs = 4
    part = experiment.run(seconds=0)
    whole, resumed = experiment.run(), experiment.run(part)
    assert (part.runs, resumed.runs) == (4, 9)
    assert np.array_equal(whole.figures, resumed.figures, equal_nan=True)
    assert len(set(whole.figures[-1, Figure.EXPECTED])) == 9


def test_deviation_and_day_effects_have_the_size_that_was_asked_for():
    world = world_of(deviation=0.2, day_effect=0.3)
    assert (world.noisy_rates / world.rates).std() == pytest.approx(0.2, rel=0.02)
    assert np.log(world.rates[..., 0]).std() == pytest.approx(0.3, rel=0.02)
    assert np.allclose(world.rates[..., 1] / world.rates[..., 0], 1.5)


@pytest.mark.parametrize(("trait", "ends"), [("drift", (0.95, 1.05)), ("fatigue", (0.95, 1))])
def test_rates_move_by_up_to_the_given_step(trait, ends):
    rates = world_of(**{trait: 0.05}).rates
    steps = rates[9] / rates[8]
    assert (steps.min(), steps.max()) == pytest.approx(ends, abs=0.001)


def test_new_ads_join_one_by_one():
    assert list(world_of(ads=4, new_ads=2, periods=7).live[:, 0].sum(-1)) == [2, 2, 3, 3, 4, 4, 4]


def test_under_saturation_no_split_beats_the_optimum():
    world = world_of(runs=1, rates="1%,2%,3%", saturation=0.25, prices=0.3)
    others = np.random.default_rng(0).dirichlet([0.5] * 3, (5000, 1))
    best, *rest = (world.bought(np.r_[[world.best_shares(0)], others]) * world.rates[0]).sum((1, 2))
    assert 0.995 * best < max(rest) <= best
    assert (world.bought(np.array(0.4)) / world.bought(np.array(0.2))).max() == pytest.approx(1.68, abs=0.01)


def test_late_conversions_arrive_at_the_given_pace_and_are_restated():
    world = world_of(delay=1)
    for _ in range(3):
        world.play(np.full((2000, 2), 0.5))
    seen = world.observations()
    assert seen.successes.sum((1, 2)) / world.won[:3].sum((1, 2)) == pytest.approx(
        [0.875, 0.75, 0.5], abs=0.01
    )
    assert seen.restatements.mean(1)[0] == pytest.approx([0, 4000, 25, 1, 4000, 37.5], rel=0.02)


def test_test_then_commit_tests_for_its_part_of_the_run_and_never_looks_again():
    shares = np.array([each[-1] for each in watched("test_then_commit", 50, rates="1%,1%", periods=8)])
    assert (shares[:2] == 0.5).all()
    assert (shares[2:] == shares[2]).all()
    assert (shares[2].max(-1) == 1).mean() > 0.8


def test_limits_add_a_row_that_keeps_them():
    scenario = scenario_of(
        rates="1%,9%", strategies="even,thompson", max_share=0.8, max_change=0.2, periods=6
    )
    experiment = Experiment(replace(scenario, runs=1))
    best_shares = experiment.run().paths[:, Path.BEST_SHARE]
    assert [variant.name for variant in experiment.variants] == ["even", "thompson", "thompson+limits"]
    assert best_shares[2, [0, 1, -1]] == pytest.approx([0.5, 0.6, 0.8], abs=1e-6)


def test_daily_looks_inflate_false_winners_but_not_under_the_verdict():
    options = {"rates": "1%,1%", "strategies": "even", "runs": 600}
    assert rows_of(periods=1, **options)["even"].wrong == pytest.approx(0.05, abs=0.025)
    assert rows_of(**options)["even"].wrong > 0.2
    assert rows_of(verdict="on", **options)["even"].wrong < 0.05


@pytest.mark.parametrize("method", ["even", "epsilon_greedy", "thompson"])
def test_blocks_of_visitors_give_exactly_what_one_visitor_at_a_time_does(method):
    scenario, rates = scenario_of(rates="20%,50%", by_visitor="on", visitors=150), np.array([0.2, 0.5])
    figures, _ = play_by_visitor(scenario, STRATEGIES[method], 4, *np.random.default_rng(0).spawn(2))
    draws = np.random.default_rng(0).spawn(2)[1].random((2, 4, 150), np.float32)
    for run, (picks, whims) in enumerate(draws.swapaxes(0, 1)):
        trials, successes, looks = np.zeros(2), np.zeros(2), 0
        for pick, whim in zip(picks, whims, strict=True):
            ad = int(pick >= allocate(trials, successes, method=method)[0])
            trials[ad] += 1
            successes[ad] += whim < rates[ad]
            looks += pairwise_z(successes, trials).p_value[0, 1] < 0.05
            if looks == 10:
                break
        assert list(figures[[Figure.TRIALS, Figure.SUCCESSES], run]) == [
            trials.sum(),
            successes.sum(),
        ]


@pytest.mark.parametrize(
    ("options", "sentence"),
    [
        (
            {"preset": "basic-rounded"},
            "Thompson earns most: 2.6% more than the split test, and 18.7% more than",
        ),
        ({"rates": "1%,1%", "strategies": "even,ucb"}, "are too close to call."),
        ({"runs": 1}, "are too close to call, at about"),
        ({"strategies": "optimum,even"}, "An even split earns 83% of the optimum"),
        (
            {"strategies": "even,ucb", "sweep": "rates", "values": "1%,2%,3%"},
            "call at 1%; UCB earns most at 2% and 3%.",
        ),
        ({"preset": "visitors", "strategies": "even,epsilon_greedy"}, "; an even split ends soonest"),
    ],
)
def test_the_conclusion_claims_only_what_the_runs_show(options, sentence):
    assert sentence in conclude(scenario_of(**options), list(rows_of(**options).values()))


def test_the_adaptive_strategy_splits_trials_as_a_campaigns_plan_does():
    trials, clicks = np.full((5, 3), 1000.0), np.array([[10.0, 14, 20]] * 5)
    active, results = np.ones((1, 3), bool), Observations(trials[:, None], clicks[:, None])
    situation = Situation(scenario_of(trials="3000", periods="365"), results, active, ~active)
    tables = {Metric.IMPRESSIONS: trials, Metric.CLICKS: clicks}
    end = date.fromordinal(FIRST_DAY + 364)
    planned = planned_amounts(
        tables, None, active[0], Settings(Goal.CLICKS_PER_IMPRESSION, Decimal(3000), end_date=end)
    )
    assert 3000 * STRATEGIES["adaptive"].decide(situation)[0] == pytest.approx(planned, abs=1)
