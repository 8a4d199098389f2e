"""These have moved to `app.planner.amounts`."""

from app.planner.amounts import rounded

__all__ = ["rounded"]
