"""Moved to the package itself."""

from app.features.results.service import cells_of, delete_results, enter_results, record

__all__ = ["cells_of", "delete_results", "enter_results", "record"]
