"""These have moved to `app.engine.comparison`."""

from app.engine.comparison import as_shares, estimate_gain, gain_over

__all__ = ["as_shares", "estimate_gain", "gain_over"]
