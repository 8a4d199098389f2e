import numpy as np
import pytest

from app.engine.observations import Observations
from app.features.reports.service.gains import follow

OWN, ADVISED = [50, 30, 20], [35, 30, 35]


def followed(spend, plans, *, applied=None, are_budgets=False, noise=0.0):
    """Two weeks at the user's own split come first. `plans` and `applied` are for the days after."""
    spend = np.array([[*OWN, 0][: len(spend[0])]] * 14 + spend, float)
    budgets = spend.copy() if are_budgets else None
    spend *= np.random.default_rng(0).lognormal(0, noise, spend.shape)
    planned, marked = np.zeros((2, *spend.shape))
    planned[14:], marked[14:] = plans, applied or 0
    return follow(Observations(0 * spend, spend / 10, spend, budgets=budgets), planned, marked)


@pytest.mark.parametrize(
    "evidence", [{"are_budgets": True}, {"noise": 0.1}, {"applied": ADVISED, "noise": 0.1}]
)
def test_a_plan_that_was_carried_out_is_followed(evidence):
    found = followed([ADVISED] * 14, ADVISED, **evidence)
    assert found.followed.tolist() == [False] * 14 + [True] * 14
    assert found.before[-1] == pytest.approx(np.array(OWN) / 100, abs=0.03)
    assert found.adherence[14:].mean() > 0.9


@pytest.mark.parametrize(
    "evidence", [{"are_budgets": True}, {"noise": 0.1}, {"applied": ADVISED, "noise": 0.1}]
)
def test_a_budget_that_never_moved_followed_nothing_whatever_was_marked(evidence):
    assert not followed([OWN] * 14, ADVISED, **evidence).followed.any()


def test_a_plan_that_was_corrected_was_followed_in_part():
    partly = [41, 30, 29]
    assert followed([partly] * 7, ADVISED, applied=partly).adherence[14:] == pytest.approx(0.6)


def test_a_change_of_the_users_own_is_not_credited_to_the_plans_that_then_hold_it():
    own = [10, 70, 20]
    found = followed([ADVISED] * 7 + [own] * 7, [ADVISED] * 8 + [own] * 6, are_budgets=True)
    assert found.followed[14:].tolist() == [True] * 7 + [False] * 7


def test_a_row_that_the_user_stopped_leaves_the_split_before_and_one_that_a_plan_rested_stays():
    stopped = followed([ADVISED] * 3 + [[50, 0, 50]] * 3, [ADVISED] * 4 + [[50, 0, 50]] * 2, are_budgets=True)
    rested = followed([[60, 0, 40]] * 6, [60, 0, 40], are_budgets=True)
    assert (stopped.before[-1, 1], rested.before[-1, 1]) == (0, pytest.approx(0.3))


def test_a_new_row_would_have_kept_the_share_that_it_started_with():
    days = [[*ADVISED, 0]] * 3 + [[30, 30, 30, 10]] + [[20, 20, 20, 40]] * 3
    assert followed(days, days, are_budgets=True).before[-1, 3] == pytest.approx(0.1, abs=0.01)


def test_a_day_whose_budgets_are_unknown_is_compared_by_spend_with_spend():
    spend = np.array([[10, 30, 20]] * 14 + [[10, 20, 30]] * 3, float)
    budgets = spend + np.array([40, 0, 0])
    planned = budgets * (np.arange(17) >= 14)[:, None]
    budgets[-1] = np.nan
    found = follow(Observations(0 * spend, spend / 10, spend, budgets=budgets), planned, 0 * planned)
    assert found.before[-2:] * found.totals[-2:, None] == pytest.approx(
        np.array([[50, 30, 20], [10, 30, 20]])
    )
