from app.features.sources.service.sources import allow_applying, connect_by_token  # noqa: F401
