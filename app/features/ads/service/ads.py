"""Its names have moved."""

from app.features.ads.service import *  # noqa: F403
