"""The operator's settings, read from the environment. docs/hosting.md describes each."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import timedelta
from email.utils import parseaddr
from pathlib import Path
from urllib.parse import SplitResult, urlsplit

from flask import current_app
from platformdirs import user_data_path
from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from app.records.errors import Refusal
from app.records.sources import Credentials, Platform

PACKAGE = Path(__file__).parent
LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")
MEGABYTE = 1024 * 1024
MIN_ENCRYPTION_KEY_LENGTH = 32
WORKERS = 2  # a fixed default, since a container reports its host's cores and not its own share
CONNECTIONS_PER_PROCESS = 5  # one for each thread, and one for transient values

MINUTE, QUARTER_HOUR, HOUR = timedelta(minutes=1), timedelta(minutes=15), timedelta(hours=1)


@dataclass(frozen=True)
class RateLimit:
    requests: int  # 0 for no limit
    window: timedelta


RATE_LIMITS = {
    # For each address, with room for a whole office behind one.
    "visitor": RateLimit(1_200, MINUTE),
    "sign-in": RateLimit(300, QUARTER_HOUR),
    "sign-up": RateLimit(100, HOUR),
    "reset": RateLimit(60, HOUR),
    # For each user or key, or else for each address.
    "page": RateLimit(12_000, MINUTE),
    "calculator": RateLimit(300, MINUTE),
    "lab": RateLimit(120, MINUTE),
    "demo": RateLimit(300, HOUR),
    "report": RateLimit(120, MINUTE),
    "json": RateLimit(3_000, MINUTE),
    "api": RateLimit(60_000, MINUTE),
    "remote": RateLimit(120, QUARTER_HOUR),
    # Wrong passwords for one account, from one address and from all.
    "password": RateLimit(10, QUARTER_HOUR),
    "account": RateLimit(100, QUARTER_HOUR),
    # For each account.
    "code": RateLimit(10, QUARTER_HOUR),
    "reset-mail": RateLimit(5, HOUR),
    "invitation": RateLimit(100, HOUR),
}


@dataclass(frozen=True)
class Config:
    data_folder: Path
    database_url: URL
    workers: int
    connections_per_process: int
    public_url: SplitResult | None
    proxies: int
    https_only: bool
    sign_up_open: bool
    smtp_url: SplitResult | None = field(repr=False)
    mail_sender: str
    rate_limits: Mapping[str, RateLimit]
    trusted_hosts: tuple[str, ...] | None  # None for any
    encryption_keys: tuple[str, ...] = field(repr=False)  # newest first
    team_storage: int  # in bytes, or 0 for no limit
    runs_schedules: bool
    private_sources: frozenset[str]
    platform_apps: Mapping[Platform, Credentials]  # the OAuth clients that the operator has registered
    platform_gateway: str  # empty for none

    @property
    def is_on_sqlite(self) -> bool:
        return self.database_url.get_backend_name() == "sqlite"


def current_config() -> Config:
    return current_app.config["APPORTION"]


def resource_folder(name: str) -> Path:
    """`templates`, `static` or `migrations`: inside the package once installed, beside it in a checkout."""
    return PACKAGE / name if (PACKAGE / name).is_dir() else PACKAGE.parent / name


def read_config(environ: Mapping[str, str], *, host: str = "127.0.0.1", hosted: bool = False) -> Config:
    """The settings of a server that listens on `host`. A `hosted` one is behind a host's TLS proxy."""
    folder = Path(environ.get("APPORTION_DATA") or user_data_path("apportion")).expanduser().resolve()
    url = _public_url(environ)
    https_only = url.scheme == "https" if url else hosted
    smtp_url = _url(environ, "APPORTION_SMTP_URL", "smtp", "smtps")
    if smtp_url and not url:
        raise Refusal("APPORTION_SMTP_URL needs APPORTION_URL too: it is where the links in mail lead.")
    gateway = _url(environ, "APPORTION_PLATFORM_GATEWAY", "https", "http")
    workers = max(1, whole_number(environ, "WEB_CONCURRENCY", WORKERS))
    return Config(
        data_folder=folder,
        database_url=database_url(environ.get("DATABASE_URL"), folder),
        workers=workers,
        connections_per_process=_connections_per_process(environ, workers),
        public_url=url,
        proxies=whole_number(environ, "APPORTION_PROXIES", default=int(hosted or https_only)),
        https_only=https_only,
        sign_up_open=_switch(environ, "APPORTION_SIGN_UP", "open", "closed"),
        smtp_url=smtp_url,
        mail_sender=_mail_sender(environ, url),
        rate_limits=_rate_limits(environ),
        trusted_hosts=_trusted_hosts(url, on_loopback=host in LOOPBACK_HOSTS and not hosted),
        encryption_keys=_encryption_keys(environ),
        team_storage=whole_number(environ, "APPORTION_TEAM_STORAGE_MB", 5_000) * MEGABYTE,
        runs_schedules=_switch(environ, "APPORTION_SCHEDULES", "on", "off"),
        private_sources=frozenset(map(str.lower, _listed(environ, "APPORTION_PRIVATE_SOURCES"))),
        platform_apps={name: app for name in Platform if (app := _platform_app(environ, name))},
        platform_gateway=gateway.geturl() if gateway else "",
    )


def database_url(text: str | None, data_folder: Path) -> URL:
    if not text:
        return URL.create("sqlite", database=str(data_folder / "apportion.sqlite3"))
    try:
        url = make_url(text)
        if url.get_backend_name() in ("postgres", "postgresql"):
            return url.set(drivername="postgresql+psycopg")
    except (ArgumentError, ValueError):
        pass
    raise Refusal(
        "DATABASE_URL must look like postgresql://user:password@host/database. "
        "For SQLite, leave it unset and name a folder in APPORTION_DATA."
    )


def whole_number(environ: Mapping[str, str], name: str, default: int) -> int:
    text = environ.get(name) or str(default)
    if not text.isdecimal():
        raise Refusal(f"{name} must be a whole number, not “{text}”.")
    return int(text)


def _connections_per_process(environ: Mapping[str, str], workers: int) -> int:
    processes = workers + 1  # one more runs the jobs
    total = whole_number(environ, "APPORTION_DATABASE_CONNECTIONS", CONNECTIONS_PER_PROCESS * processes)
    if total < 2 * processes:
        raise Refusal(
            f"APPORTION_DATABASE_CONNECTIONS must be at least {2 * processes}: two for each of {processes} "
            "processes. A lower WEB_CONCURRENCY needs fewer."
        )
    return total // processes


def _url(environ: Mapping[str, str], name: str, *schemes: str) -> SplitResult | None:
    if not environ.get(name):
        return None
    try:
        url = urlsplit(environ[name].rstrip("/"))
        if url.scheme in schemes and url.hostname and url.port != 0:
            return url
    except ValueError:
        pass
    raise Refusal(f"{name} must look like {' or '.join(f'{scheme}://host[:port]' for scheme in schemes)}.")


def _public_url(environ: Mapping[str, str]) -> SplitResult | None:
    url = _url(environ, "APPORTION_URL", "https", "http")
    if url and (url.path or url.query or url.fragment):
        raise Refusal("APPORTION_URL cannot have a path: give the app a host name of its own.")
    return url


def _mail_sender(environ: Mapping[str, str], url: SplitResult | None) -> str:
    sender = (
        environ.get("APPORTION_MAIL_FROM") or f"Apportion <apportion@{url.hostname if url else 'localhost'}>"
    )
    if "@" not in parseaddr(sender)[1]:
        raise Refusal("APPORTION_MAIL_FROM must look like “Apportion <plans@example.com>”.")
    return sender


def _trusted_hosts(url: SplitResult | None, on_loopback: bool) -> tuple[str, ...] | None:
    """On loopback, any other name is a web page that has pointed its own domain at this computer."""
    if url:
        return (*LOOPBACK_HOSTS, str(url.hostname))
    return LOOPBACK_HOSTS if on_loopback else None


def _switch(environ: Mapping[str, str], name: str, on: str, off: str) -> bool:
    text = (environ.get(name) or on).lower()
    if text not in (on, off):
        raise Refusal(f"{name} must be “{on}” or “{off}”, not “{text}”.")
    return text == on


def _listed(environ: Mapping[str, str], name: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, environ.get(name, "").split(","))))


def _encryption_keys(environ: Mapping[str, str]) -> tuple[str, ...]:
    keys = _listed(environ, "APPORTION_ENCRYPTION_KEY")
    if any(len(key) < MIN_ENCRYPTION_KEY_LENGTH for key in keys):
        raise Refusal(
            f"APPORTION_ENCRYPTION_KEY must be {MIN_ENCRYPTION_KEY_LENGTH} or more random characters, "
            "such as “openssl rand -hex 32” prints."
        )
    return keys


def _platform_app(environ: Mapping[str, str], platform: str) -> Credentials | None:
    names = [f"APPORTION_{platform.upper()}_APP_{part}" for part in ("ID", "SECRET")]
    client_id, client_secret = (environ.get(name, "") for name in names)
    if bool(client_id) != bool(client_secret):
        raise Refusal(f"Set both {' and '.join(names)}, or neither.")
    developer_token = environ.get(f"APPORTION_{platform.upper()}_DEVELOPER_TOKEN", "")
    return Credentials("", client_id, client_secret, developer_token) if client_id else None


def _rate_limits(environ: Mapping[str, str]) -> dict[str, RateLimit]:
    limits = {}
    for name, limit in RATE_LIMITS.items():
        variable = f"APPORTION_LIMIT_{name.upper().replace('-', '_')}"
        limits[name] = replace(limit, requests=whole_number(environ, variable, limit.requests))
    return limits
