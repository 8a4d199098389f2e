"""These have moved to `app.engine`."""

from app.engine import option

__all__ = ["option"]
