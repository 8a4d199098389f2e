"""Wires the application together."""

import os
import pkgutil
from importlib import import_module
from types import ModuleType

from flask import Blueprint, Flask

from app import api, web
from app.config import Config, read_config, resource_folder
from app.store.encryption import load_keys
from app.store.startup import open_database
from app.web import access, assets, errors, logs, protection, templating


def create_app(config: Config | None = None) -> Flask:
    """The application, on a database that is up to date. Settings come from the environment by default."""
    config = config or read_config(os.environ)
    static = resource_folder("static")
    app = Flask("app", assets.versioned_path(static), static, template_folder=resource_folder("templates"))
    app.config["APPORTION"] = config
    open_database(app, config.database_url)
    load_keys(app, config)
    logs.install(app)
    assets.install(app)  # earlier hooks see a response later, so compression comes last
    protection.install(app, config)
    access.install(app)
    templating.install(app)
    for blueprint in _blueprints_in(web):
        app.register_blueprint(blueprint)
    api.install(app, _blueprints_in(api))
    errors.install(app)
    return app


def _blueprints_in(package: ModuleType) -> list[Blueprint]:
    """A topic is a module that has a `blueprint`."""
    found = pkgutil.iter_modules(package.__path__, f"{package.__name__}.")
    modules = (import_module(each.name) for each in found)
    return [module.blueprint for module in modules if hasattr(module, "blueprint")]
