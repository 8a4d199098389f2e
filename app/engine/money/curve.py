"""The response curve: straight near zero, then bending, with one parameter for how soon.

It is the constant-elasticity-of-substitution function with exponent −½, halfway between a power law
and Michaelis–Menten. Spend and results are relative to a point at which the elasticity is given.
"""

import numpy as np

from app.records.arrays import Floats


def response(spend: Floats, elasticity: Floats) -> Floats:
    return spend / _crowding(spend, elasticity) ** 2


def slope(spend: Floats, elasticity: Floats) -> Floats:
    crowding = _crowding(spend, elasticity)
    return elasticity / (crowding * crowding * crowding)


def elasticity_at(spend: Floats, elasticity: Floats) -> Floats:
    """The same curve is described by this elasticity, relative to the point at this spend."""
    return elasticity / _crowding(spend, elasticity)


def _crowding(spend: Floats, elasticity: Floats) -> Floats:
    return elasticity + (1 - elasticity) * np.sqrt(spend)
