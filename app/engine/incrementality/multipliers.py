from app.engine.incrementality import Measurement, Multipliers, estimate_multipliers

__all__ = ["Measurement", "Multipliers", "estimate_multipliers"]
