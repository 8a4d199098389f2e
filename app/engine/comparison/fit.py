from app.engine.comparison import count

__all__ = ["count"]
