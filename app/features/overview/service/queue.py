"""Its names have moved."""

from app.features.overview.service import *  # noqa: F403
