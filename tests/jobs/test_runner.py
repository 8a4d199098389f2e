import os
import signal
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from click.testing import CliRunner
from flask import current_app

from app.cli import main
from app.cli.serve import MAX_RESIDENT_BYTES, MEMORY_FILE
from app.jobs import FOR_EACH_TEAM, IN_EACH_SERVER, MAX_ATTEMPTS, Pool, Runner
from app.store.jobs import claim_oldest, demand, job_status
from tests.jobs.examples import add, fail, hoard, wait_for
from tests.servers import serving


def eventually(check):
    deadline = time.monotonic() + 120
    while not (found := check()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def finished(job_id):
    return eventually(lambda: (status := job_status(job_id)).finished and status)


def numbers_in(file):
    return [int(line) for line in file.read_text().split()] if file.exists() else []


def parent_of(process):
    return int(os.popen(f"ps -o ppid= -p {process}").read())


@pytest.fixture
def start_server(make_app, environment, tmp_path):
    """The test can start jobs, which only the servers that it starts will run."""
    app = make_app()
    with app.app_context(), ExitStack() as servers:
        Runner(app)
        yield lambda name, **variables: servers.enter_context(
            serving(environment | variables, tmp_path / name, "tests.jobs.examples")
        )
        (tmp_path / "go").touch()


def test_without_a_server_a_job_runs_at_once(app):
    assert job_status(add.start(1, 2, team_id=None)).result == 3
    assert job_status(fail.start("No such ad.", team_id=None)).error == "No such ad."
    with pytest.raises(KeyError):
        fail.start("", team_id=None)


def test_a_job_that_keeps_killing_its_process_is_given_up(make_app):
    with make_app().app_context():
        runner = Runner(current_app._get_current_object())
        job_id = add.start(1, 2, team_id=1)
        for _ in range(MAX_ATTEMPTS):
            assert claim_oldest(Pool.COMPUTING, 1, seconds=-1)
        next(runner.rounds())
        assert "given up" in finished(job_id).error and job_status(job_id).result is None


def test_teams_take_turns_and_a_new_job_wakes_the_runner(make_app):
    with make_app().app_context():
        runner = Runner(current_app._get_current_object())
        ids = [add.start(1, 2, team_id=team_id) for team_id in (1, 1, 1, 2)]
        rounds, order = runner.rounds(), []
        while len(order) < len(ids):
            next(rounds)
            order += [at for at, each in enumerate(ids) if job_status(each).attempts and at not in order]
        assert order == [0, 3, 1, 2]


def test_a_job_reports_its_progress_and_outcome_and_outlives_its_process(start_server, tmp_path):
    waiting = wait_for.start(str(tmp_path), team_id=1, key="only one")
    assert wait_for.start(str(tmp_path), team_id=1, key="only one") == waiting
    start_server("log")
    assert finished(add.start(1, 2, team_id=1)).result == 3
    assert "The fault is ours" in finished(fail.start("", team_id=1)).error
    eventually(lambda: job_status(waiting).stage == "Halfway there")

    os.kill(*numbers_in(tmp_path / "runs"), signal.SIGKILL)
    eventually(lambda: len(numbers_in(tmp_path / "runs")) == 2)
    (tmp_path / "go").touch()
    assert finished(waiting).error is None and len(numbers_in(tmp_path / "runs")) == 2


@pytest.mark.skipif(not MEMORY_FILE.exists(), reason="needs Linux")
def test_a_process_that_has_grown_is_replaced_once_it_is_idle(start_server):
    start_server("log")
    grown = finished(hoard.start(MAX_RESIDENT_BYTES, team_id=1)).result
    eventually(lambda: not Path(f"/proc/{grown}").exists())
    assert finished(hoard.start(0, team_id=1)).result not in (grown, None)


def test_one_teams_slow_jobs_leave_room_for_anothers(start_server, tmp_path):
    for _ in range(IN_EACH_SERVER[Pool.WAITING]):
        wait_for.start(str(tmp_path), team_id=1)
    start_server("log")
    eventually(lambda: len(numbers_in(tmp_path / "runs")) >= FOR_EACH_TEAM[Pool.WAITING])
    assert finished(fail.start("It had its turn.", team_id=2)).error == "It had its turn."
    assert len(numbers_in(tmp_path / "runs")) == FOR_EACH_TEAM[Pool.WAITING]
    (tmp_path / "go").touch()


def test_a_restore_drops_the_jobs_that_were_waiting(start_server, environment, tmp_path):
    add.start(1, 2, team_id=1)
    assert len(demand()) == 1
    for command in ("backup", "restore"):
        assert CliRunner().invoke(main, [command, str(tmp_path / "backup")], env=environment).exit_code == 0
    assert demand() == []


def test_two_instances_share_the_jobs_and_one_takes_over_from_the_other(start_server, tmp_path):
    ticks = tmp_path / "ticks"
    for name in ("first", "second"):
        start_server(name, APPORTION_SCHEDULES="on", TICKS=str(ticks))
    waiting = wait_for.start(str(tmp_path), team_id=1)
    eventually(lambda: len(set(numbers_in(ticks))) == 2)
    (worker,) = eventually(lambda: numbers_in(tmp_path / "runs"))

    supervisor = parent_of(worker)
    for process in (parent_of(supervisor), supervisor, worker):
        os.kill(process, signal.SIGKILL)
    eventually(lambda: len(numbers_in(tmp_path / "runs")) == 2)
    (tmp_path / "go").touch()
    assert finished(waiting).error is None
