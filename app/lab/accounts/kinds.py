"""These have moved to `app.lab.market`."""

from app.lab.market import KINDS

__all__ = ["KINDS"]
