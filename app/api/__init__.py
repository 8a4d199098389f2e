"""The JSON API under /api/v1. docs/api.md is its manual."""

from flask import Blueprint, Flask

from app.api import docs, errors, operations
from app.web.protection import csrf


def install(app: Flask, blueprints: list[Blueprint]) -> None:
    for blueprint in blueprints:
        app.register_blueprint(csrf.exempt(blueprint))  # no cookie counts here, so there is nothing to forge
    docs.install(app, [each for each in blueprints if isinstance(each, operations.Blueprint)])
    errors.install(app)
