from app.engine.limits import change_constraints, keeps

__all__ = ["change_constraints", "keeps"]
