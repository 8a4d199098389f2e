"""Old import path."""

from app.readers.values import RATES

__all__ = ["RATES"]
