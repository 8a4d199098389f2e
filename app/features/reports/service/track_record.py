"""Its names have moved."""

from app.features.reports.figures import *  # noqa: F403
from app.features.reports.service import *  # noqa: F403
