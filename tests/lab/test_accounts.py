"""Simulated ad accounts: the simulator, the page and the command."""

import csv

import numpy as np
import pytest
from click.testing import CliRunner

from app.cli import main
from app.features.lab import views
from app.lab.market import KINDS, PAST, compare


@pytest.mark.parametrize("kind", KINDS)
def test_no_split_beats_the_optimum(kind):
    rng = np.random.default_rng(0)
    account = KINDS[kind].draw(rng, 1)
    splits = rng.dirichlet(np.full(account.size.size, 3), (200, 1)) * account.total[PAST]
    assert account.expected(PAST, splits).sum(-1).max() <= account.best_possible[0, 0] * 1.001


def test_the_optimum_can_be_reached():
    account = KINDS["tiny"].draw(np.random.default_rng(0), 3)
    splits = np.random.default_rng(0).dirichlet(np.ones(3), (20_000, 1)) * account.total[PAST]
    assert account.expected(PAST, splits).sum(-1).max(0) == pytest.approx(account.best_possible[0], rel=0.005)


def test_following_the_plans_clearly_beats_leaving_the_budgets_alone():
    leave, adaptive, optimum = compare("mixed", runs=3)
    assert adaptive.regret < leave.regret / 2
    assert 0 == leave.gain.estimate < adaptive.gain.estimate < optimum.gain.estimate
    assert adaptive.moved < 0.025


def test_budgets_that_are_already_right_come_to_little_harm():
    assert compare("well_set", runs=3)[1].gain.estimate > -0.015


def test_the_page_and_the_command_agree(anonymous, monkeypatch):
    monkeypatch.setattr(views, "RUNS", 1)
    printed = CliRunner().invoke(main, ["simulate", "--account", "tiny", "--seed", "3", "--runs", "1"]).stdout
    gain = float(list(csv.DictReader(printed.splitlines()))[1]["gain"])
    page = anonymous.get("/lab/account?kind=tiny&seed=3").text
    assert f"brings {abs(gain):.1%} {'more' if gain >= 0 else 'fewer'}" in page
    assert "Leave the budgets alone" in page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("bogus", "no kind of account"),
        ("tiny --drift 0.1", "not --drift"),
        ("tiny --runs 5000", "up to 1,000"),
    ],
)
def test_the_command_names_what_is_wrong(options, message):
    result = CliRunner().invoke(main, ["simulate", "--account", *options.split()])
    assert result.exit_code == 1
    assert message in result.stderr


def test_the_page_refuses_an_unknown_kind_or_seed_and_never_waits(anonymous):
    assert anonymous.get("/lab/account?kind=bogus").status_code == 404
    assert anonymous.get("/lab/account?seed=x").status_code == 400
    with views.bench:
        assert "The lab is busy" in anonymous.get("/lab/account").text
