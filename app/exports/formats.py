"""Its names have moved."""

from app.exports import *  # noqa: F403
from app.exports.cells import *  # noqa: F403
