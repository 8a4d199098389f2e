"""Its names have moved."""

from app.features.budgets.service import *  # noqa: F403
