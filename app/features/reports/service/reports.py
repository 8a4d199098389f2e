"""Its names have moved."""

from app.features.reports.service import *  # noqa: F403
