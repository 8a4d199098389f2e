"""Pulling results from platforms, and setting budgets on them."""
