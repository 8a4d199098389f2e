"""Its names have moved."""

from app.planner.verdicts import *  # noqa: F403
