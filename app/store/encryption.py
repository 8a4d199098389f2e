"""Encrypts secrets that must be read back, such as two-factor keys, with a key from outside the database.

The keys are those of APPORTION_ENCRYPTION_KEY and then that of the data folder's file. The first encrypts,
and any decrypts.
"""

import base64
import hashlib
import logging
import os
import secrets
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from flask import Flask, current_app
from sqlalchemy import Column, Text, select, text, tuple_
from sqlalchemy.orm import MappedColumn, mapped_column

from app.config import Config
from app.records.errors import Refusal
from app.store.database import Model, db, transaction

TOKEN_START = "gAAAAA"  # Fernet's version byte and the top of its timestamp

log = logging.getLogger(__name__)


class NoKey(Refusal):
    """Nothing can be encrypted until the operator sets a key."""


class WrongKey(Refusal):
    """The value was encrypted with a key that this server does not have."""


def encrypted_column() -> MappedColumn[Any]:
    """Holds what `encrypt` returns. Its values are encrypted afresh when the operator changes the key."""
    return mapped_column(Text, info={"encrypted": True})


def can_encrypt() -> bool:
    return bool(_keys())


def encrypt(secret: str) -> str:
    if not can_encrypt():
        raise NoKey("This cannot be stored safely until the site’s operator sets APPORTION_ENCRYPTION_KEY.")
    return _keys()[0].encrypt(secret.encode()).decode()


def decrypt(stored: str) -> str:
    """A value that was stored before the installation had a key is returned as it is."""
    if not stored.startswith(TOKEN_START):
        return stored
    if can_encrypt():
        with suppress(InvalidToken):
            return MultiFernet(_keys()).decrypt(stored).decode()
    raise WrongKey("This was encrypted with a key that the site no longer has.")


def fernet_of(key: str) -> Fernet:
    """A quick hash will do to bring any long random text to the size that Fernet needs."""
    return Fernet(base64.urlsafe_b64encode(hashlib.sha256(key.encode()).digest()))


def key_file(config: Config) -> Path:
    return config.data_folder / "encryption.key"


def load_keys(app: Flask, config: Config) -> None:
    kept = key_file(config).read_text().split() if key_file(config).exists() else []
    app.extensions["encryption"] = [fernet_of(key) for key in (*config.encryption_keys, *kept)]


def start_encrypting(app: Flask, config: Config, *, may_make_key: bool) -> None:
    """Makes a key if there is none, and brings every stored secret under the newest one.

    It never stops the server from starting: a secret that no key fits is left for when its key is back.
    """
    with app.app_context():
        if may_make_key and not can_encrypt():
            _make_key(key_file(config))
            load_keys(app, config)
        if not can_encrypt():
            log.warning(
                "Set APPORTION_ENCRYPTION_KEY. Until then nobody can turn on two-factor sign-in, connect an "
                "ad account or add a source, and two-factor keys from earlier releases stay unencrypted"
            )
        if config.is_on_sqlite:
            db.session.execute(text("PRAGMA secure_delete=ON"))  # or the clear text lingers in the file
        with transaction():
            columns = (column for table in Model.metadata.sorted_tables for column in table.c)
            unreadable = sum(_encrypt_afresh(column) for column in columns if column.info.get("encrypted"))
    if unreadable:
        advice = "Add the key that encrypted them to APPORTION_ENCRYPTION_KEY"
        log.error("Stored secrets that cannot be read: %d. %s", unreadable, advice)


def _keys() -> list[Fernet]:
    return current_app.extensions["encryption"]


def _make_key(file: Path) -> None:
    """The file appears whole, and only for the first of several servers that start at once."""
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with NamedTemporaryFile("w", dir=file.parent) as draft, suppress(FileExistsError):
        print(secrets.token_hex(32), file=draft, flush=True)
        os.fsync(draft.fileno())
        file.hardlink_to(draft.name)
        log.info("Made %s. Keep a copy of it, apart from the backups", file)


def _encrypt_afresh(column: Column[str]) -> int:
    """Returns how many of the column's values no key fits."""
    unreadable, identity = 0, column.table.primary_key.columns
    for stored, *key in db.session.execute(select(column, *identity).where(column.is_not(None))).all():
        try:
            secret = decrypt(stored)
            if can_encrypt():
                _keys()[0].decrypt(stored)
        except WrongKey:
            unreadable += 1
        except InvalidToken:  # it is in the clear, or under an older key
            unchanged = column == stored, tuple_(*identity) == tuple(key)
            db.session.execute(column.table.update().where(*unchanged).values({column: encrypt(secret)}))
    return unreadable
