"""The health check, for load balancers and monitors."""

from flask import Blueprint

from app.store.faults import try_database

blueprint = Blueprint("health", __name__)


@blueprint.get("/health")
def check() -> dict[str, str]:
    """Answers 503, as any page does, while the database does not."""
    try_database()
    return {"status": "ok"}
