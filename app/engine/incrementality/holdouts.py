from app.engine.incrementality import MOST_WEEKS_BEFORE, WEEK, expected_margin, holdout_effect, schedule

__all__ = ["MOST_WEEKS_BEFORE", "WEEK", "expected_margin", "holdout_effect", "schedule"]
