"""The JSON API under /api/v1. docs/api.md is its manual."""

from flask import Flask

from app.http.api import docs, errors, operations
from app.http.protection import csrf


def install(app: Flask) -> None:
    """Call it once the features' blueprints are registered."""
    topics = [each for each in app.blueprints.values() if isinstance(each, operations.Blueprint)]
    for topic in topics:
        csrf.exempt(topic)  # no cookie counts here, so there is nothing to forge
    app.register_blueprint(csrf.exempt(docs.blueprint))
    docs.install(app, topics)
    errors.install(app)
