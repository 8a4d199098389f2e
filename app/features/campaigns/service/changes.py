"""Its names have moved."""

import sys

from app.features.campaigns.service import *  # noqa: F403

sys.modules[__name__] = sys.modules["app.features.campaigns.service"]
