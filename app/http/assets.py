"""Static files, which browsers may keep for good, and the compression of responses."""

import hashlib
from datetime import timedelta
from pathlib import Path

from flask import Flask, current_app, request
from flask_compress import Compress


def versioned_path(folder: Path) -> str:
    """A URL prefix that changes with any file. Unlike a query string, it also covers what scripts import."""
    version = hashlib.sha256()
    for file in sorted(filter(Path.is_file, folder.rglob("*"))):
        version.update(file.read_bytes())
    return f"/static/{version.hexdigest()[:10]}"


def static_url(filename: str) -> str:
    """As `url_for` would give it. A page has dozens of icons, and routing each would show in its time."""
    return f"{request.script_root}{current_app.static_url_path}/{filename}"


def install(app: Flask) -> None:
    app.config["SEND_FILE_MAX_AGE_DEFAULT"] = timedelta(days=365)
    app.add_template_global(static_url)
    Compress(app)
