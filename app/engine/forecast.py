from app.engine.assessment import RANGE_SDS, Belief, Ranges
from app.records.arrays import Floats

__all__ = ["RANGE_SDS"]
expected, rates = Belief.expected, Belief.rates


def forecast(belief: Belief, amounts: Floats) -> Ranges:
    return belief.forecast(amounts).rows


def total_forecast(belief: Belief, amounts: Floats) -> Ranges:
    return belief.forecast(amounts).total
