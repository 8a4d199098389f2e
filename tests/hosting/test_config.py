import re

import pytest

from app.cli.serve import check_storage_lasts
from app.config import RATE_LIMITS, read_config
from app.records.errors import Refusal
from tests.servers import CHECKOUT


@pytest.mark.parametrize("scheme", ["postgres", "postgresql", "postgresql+psycopg2"])
def test_a_hosts_database_url_is_taken_as_it_comes(scheme):
    url = read_config(
        {"DATABASE_URL": f"{scheme}://mia:p%40ss@db.example/plans?sslmode=require"}
    ).database_url
    assert (url.drivername, url.password, url.query) == ("postgresql+psycopg", "p@ss", {"sslmode": "require"})


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DATABASE_URL", "mysql://mia:hush@db.example/plans"),
        ("DATABASE_URL", "hush"),
        ("APPORTION_URL", "plans.example.com"),
        ("APPORTION_URL", "https://example.com/plans"),
        ("APPORTION_SMTP_URL", "smtp://mia:hush@mail.example:port"),
        ("APPORTION_SMTP_URL", "smtp://mia:hush@mail.example"),
        ("APPORTION_MAIL_FROM", "Apportion"),
        ("APPORTION_SIGN_UP", "no"),
        ("APPORTION_ENCRYPTION_KEY", "hush"),
        ("APPORTION_META_APP_SECRET", "hush"),
        ("APPORTION_PROXIES", "-1"),
        ("APPORTION_LIMIT_SIGN_IN", "10/minute"),
    ],
)
def test_a_bad_setting_is_named_without_its_password(name, value):
    with pytest.raises(Refusal, match=name) as refusal:
        read_config({name: value})
    assert "hush" not in str(refusal.value)


def test_a_server_open_to_the_network_answers_any_name_and_believes_no_proxy():
    config = read_config({}, host="0.0.0.0")
    assert (config.trusted_hosts, config.proxies) == (None, 0)


@pytest.mark.parametrize(
    "variables", [{}, {"APPORTION_DATA": "data"}, {"APPORTION_DATA": "/var/apportion", "DYNO": "web.1"}]
)
def test_a_host_may_not_keep_data_on_its_throw_away_disk(variables):
    with pytest.raises(Refusal, match="throws away"):
        check_storage_lasts(read_config(variables), variables)


@pytest.mark.parametrize(
    "variables",
    [{"APPORTION_DATA": "/var/apportion"}, {"DATABASE_URL": "postgres://db.example/a", "DYNO": "1"}],
)
def test_a_host_may_keep_it_in_postgresql_or_on_a_volume(variables):
    assert check_storage_lasts(read_config(variables), variables) is None


def test_the_docs_state_every_setting_and_limit():
    hosting = (CHECKOUT / "docs/hosting.md").read_text()
    settings = "".join(page.read_text() for page in CHECKOUT.glob("docs/*.md"))
    for name in set(re.findall(r'"(APPORTION_[A-Z_]+)"', (CHECKOUT / "app/config.py").read_text())):
        assert f"`{name}`" in settings
    for name, limit in RATE_LIMITS.items():
        assert f"`{name.upper().replace('-', '_')}` {limit.requests:,} " in hosting
