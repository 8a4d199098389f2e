"""Its names have moved."""

from app.features.campaigns.service import *  # noqa: F403
