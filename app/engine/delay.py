from app.engine.counts import judged_parts

__all__ = ["judged_parts"]
