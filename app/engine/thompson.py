"""These have moved to `app.engine.classic`."""

from app.engine.classic import gather

__all__ = ["gather"]
