"""One package for each feature. Its `service` has the use cases, which other features may import."""
