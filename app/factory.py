"""Wires the application together."""

import os
import pkgutil
from importlib import import_module
from types import ModuleType

from flask import Blueprint, Flask

from app import features
from app.config import Config, read_config, resource_folder
from app.http import access, errors, logs, protection, routes, templating
from app.store.encryption import load_keys
from app.store.schema import open_database


def create_app(config: Config | None = None) -> Flask:
    """The application, on a database that is up to date. Settings come from the environment by default."""
    config = config or read_config(os.environ)
    static = resource_folder("static")
    app = Flask(
        "app", templating.versioned_path(static), static, template_folder=resource_folder("templates")
    )
    app.config["APPORTION"] = config
    open_database(app, config)
    load_keys(app, config)
    logs.install(app)
    templating.install(app)  # earlier hooks see a response later, so compression comes last
    protection.install(app, config)
    access.install(app)
    values = (value for module in (routes, *_modules_of(features)) for value in vars(module).values())
    for blueprint in dict.fromkeys(value for value in values if isinstance(value, Blueprint)):
        app.register_blueprint(blueprint)
    errors.install(app)
    return app


def _modules_of(package: ModuleType) -> list[ModuleType]:
    """Imports all of the package, which also declares its jobs."""
    found = pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
    return [import_module(module.name) for module in found]
