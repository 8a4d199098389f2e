"""Moved to the package itself."""

from app.features.results.service import FITTED_PERIODS, rates_of_ad

__all__ = ["FITTED_PERIODS", "rates_of_ad"]
