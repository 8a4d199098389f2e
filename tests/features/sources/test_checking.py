"""`apportion check-connection` reads and rehearses, and its report can be shared."""

from dataclasses import replace

import pytest
from click.testing import CliRunner

from app.cli import main
from app.features.sources.service.sources import connect_by_token
from app.records.sources import Platform
from app.store.database import db
from tests.connectors.calling import LEADS
from tests.connectors.fakes import world as fake
from tests.connectors.fakes.server import AD_PLATFORMS
from tests.features.sources.connected import CREDENTIALS, SECRETS, operators_settings


@pytest.fixture
def check(shared_environment, platforms):
    def check(*arguments):
        db.session.commit()
        settings = shared_environment | operators_settings(platforms)
        return CliRunner().invoke(main, ["check-connection", *map(str, arguments)], env=settings)

    return check


@pytest.mark.parametrize("platform", Platform)
def test_it_compares_totals_changes_nothing_and_names_nothing(check, shop, owner, world, platform):
    world.campaigns[0].unlisted = fake.Figures(0, 0, 0, 10, 0)
    run = check(connect_by_token(shop.team_id, owner.user, platform, CREDENTIALS).id)
    totals = (
        "spend 2,170.00 by campaign, 2,100.00 by ad"
        if platform in AD_PLATFORMS
        else "14 counted, revenue 700.00"
    )
    assert (run.exit_code, totals in run.output, world.writes, world.switches) == (0, True, [], []), (
        run.output
    )
    private = (*SECRETS, fake.ACCOUNT_ID, fake.SHOP, "Bike shop", "Reviews", owner.user.email)
    assert [each for each in private if each in run.output] == []


@pytest.mark.parametrize(("can_apply", "exit_code"), [(True, 1), (False, 0)])
def test_a_refused_rehearsal_fails_it_only_if_budgets_are_to_be_set(
    check, connect, world, can_apply, exit_code
):
    source = connect(can_apply=can_apply)
    world.on("rehearse", "refused")
    run = check(source.connection_id)
    assert (run.exit_code, "Not allowed with …" in run.output) == (exit_code, True)


def test_an_answer_of_another_shape_names_the_field_and_the_other_steps_go_on(check, connect, world):
    source = connect()
    world.campaigns[0].name = None
    run = check(source.connection_id)
    assert (
        run.exit_code,
        "$.data[0].name" in run.output,
        "Rehearsal" in run.output or "Note" in run.output,
    ) == (1, True, True)


def test_without_a_number_it_lists_the_connections(check, connect):
    assert "no connection yet" in check().output
    source = connect()
    assert f"{source.connection_id}  Meta" in check().output


def test_no_simulation_is_offered_for_a_single_conversion(check, connect):
    source = connect(Platform.GOOGLE)
    source.selection = replace(source.selection, conversion=LEADS[Platform.GOOGLE])
    assert "Simulations  0 offered" in check(source.connection_id).output
