"""Its names have moved."""

from app.planner.projection import *  # noqa: F403
